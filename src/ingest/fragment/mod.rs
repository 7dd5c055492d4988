//! Parts of jobs, whose other parts may be in other files or in a later import.

mod attempts;
pub(super) mod yarn;

use std::collections::BTreeMap;

use self::yarn::YarnApplication;
use crate::model::time::Zone;
use crate::model::{Job, JobError, Source};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fragment {
    /// Lines about one application, from a ResourceManager's rotated files.
    Yarn(Box<YarnApplication>),
    /// Attempts that each have a log or a record of their own, by number. There is at least one.
    Attempts(BTreeMap<String, Job>),
}

impl Fragment {
    pub fn source(&self) -> Source {
        match self {
            Self::Yarn(application) => application.source.clone(),
            Self::Attempts(attempts) => {
                attempts::in_order(attempts).pop().map(|job| job.source.clone()).unwrap_or_default()
            }
        }
    }

    /// Adds what `other` knows. Neither the order of parts nor repeats make a difference.
    pub fn absorb(&mut self, other: Self) {
        match (self, other) {
            (Self::Yarn(ours), Self::Yarn(theirs)) => ours.absorb(*theirs),
            (Self::Attempts(ours), Self::Attempts(theirs)) => attempts::absorb(ours, theirs),
            _ => {}
        }
    }

    pub fn to_job(&self) -> Result<Job, JobError> {
        match self {
            Self::Yarn(application) => application.to_job(),
            Self::Attempts(attempts) => attempts::join(&attempts::in_order(attempts)),
        }
    }

    /// Records the zone that its log was read in.
    pub(super) fn set_zone(&mut self, zone: &Option<Zone>) {
        match self {
            Self::Yarn(application) => application.zone.clone_from(zone),
            Self::Attempts(attempts) => {
                attempts.values_mut().for_each(|job| job.timezone.clone_from(zone));
            }
        }
    }
}

//! Parts of jobs, whose other parts may be in other files or in a later import.

pub(super) mod yarn;

use std::collections::BTreeMap;

use self::yarn::YarnApplication;
use crate::model::{Job, JobError, Source, Status};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fragment {
    /// Lines about one application, from a ResourceManager's rotated files.
    Yarn(Box<YarnApplication>),
    /// Attempts that each have a log of their own, by the id that the log gives them. There is at
    /// least one.
    Attempts(BTreeMap<String, Job>),
}

impl Fragment {
    pub fn source(&self) -> Source {
        match self {
            Self::Yarn(application) => application.source.clone(),
            Self::Attempts(attempts) => {
                attempts.values().next_back().map(|job| job.source.clone()).unwrap_or_default()
            }
        }
    }

    /// Adds what `other` knows. Neither the order of parts nor repeats make a difference.
    pub fn absorb(&mut self, other: Self) {
        match (self, other) {
            (Self::Yarn(ours), Self::Yarn(theirs)) => ours.absorb(*theirs),
            (Self::Attempts(ours), Self::Attempts(theirs)) => {
                // Of two logs of one attempt, the one that goes further is kept.
                let reach = |job: &Job| (job.status() != Status::Incomplete, job.finish_ms);
                for (id, attempt) in theirs {
                    if ours.get(&id).is_none_or(|known| reach(&attempt) > reach(known)) {
                        ours.insert(id, attempt);
                    }
                }
            }
            _ => {}
        }
    }

    pub fn to_job(&self) -> Result<Job, JobError> {
        match self {
            Self::Yarn(application) => application.to_job(),
            Self::Attempts(attempts) => {
                let last = attempts.values().max_by_key(|attempt| attempt.submit_ms);
                let submit_ms = attempts.values().map(|attempt| attempt.submit_ms).min();
                Job { submit_ms: submit_ms.unwrap_or(0), ..last.cloned().unwrap_or_default() }
                    .holding(attempts.values().flat_map(Job::spans))
            }
        }
    }
}

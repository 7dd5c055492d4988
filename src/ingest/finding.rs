//! What a reader finds in a log: a whole job, or a part of one.

use super::fragment::Fragment;
use crate::model::{Job, RunId};

/// A job as one log describes it. It has an identity, a run, or both.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FoundJob {
    /// Its pipeline and run, where the log names them.
    pub run: Option<RunId>,
    /// Whether that run is left out of estimates, where the log says.
    pub excluded: Option<bool>,
    pub job: Job,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Finding {
    Whole(Box<FoundJob>),
    Part { identity: String, cluster: Option<String>, fragment: Fragment },
}

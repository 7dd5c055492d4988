//! What reading one log has to tell the user.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that was not imported, or that deserves a look.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Flaw)]
pub(crate) struct LogProblem {
    pub file: String,
    /// Counted from 1. Null where the whole file is meant.
    pub line: Option<u64>,
    pub reason: String,
}

/// How the reason ends for which a job that waits in its queue is left out.
pub(super) const NOT_STARTED: &str = "has not started";

impl LogProblem {
    /// Whether it is only about a job that a later log will have.
    pub fn is_waiting_job(&self) -> bool {
        self.reason.ends_with(NOT_STARTED)
    }
}

impl std::fmt::Display for LogProblem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file, self.reason),
            None => write!(f, "{}: {}", self.file, self.reason),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct LogReport {
    pub file: String,
    /// Why nothing was taken from it, if nothing was.
    pub refused: Option<String>,
    /// It was refused only because it has no job that has started.
    pub has_no_jobs: bool,
    pub skipped: u64,
    pub reasons: Vec<LogProblem>,
    pub warnings: BTreeSet<String>,
    /// The offset and length of each batch of its findings in the spool.
    pub(super) chunks: Vec<(u64, usize)>,
}

impl LogReport {
    /// How many lines were skipped. A log that was refused counts as one.
    pub fn all_skipped(&self) -> u64 {
        self.skipped + u64::from(self.refused.is_some())
    }

    /// Why the log was refused, or why its lines were skipped.
    pub fn problems(&self) -> impl Iterator<Item = LogProblem> {
        self.refused.iter().map(|reason| self.about(reason)).chain(self.reasons.iter().cloned())
    }

    pub fn warnings(&self) -> impl Iterator<Item = LogProblem> {
        self.warnings.iter().map(|warning| self.about(warning))
    }

    /// A problem with the whole log, and not with one line.
    pub fn about(&self, reason: &str) -> LogProblem {
        LogProblem { file: self.file.clone(), line: None, reason: reason.into() }
    }
}

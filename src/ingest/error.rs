//! The two ways in which reading fails: one line is skipped, or the whole log is refused.

use std::fmt::Display;
use std::io;

use crate::model::JobError;

/// Why one line, row or event was left out. The rest of its log is still read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(super) struct SkippedLine(String);

impl SkippedLine {
    pub fn new(reason: impl Display) -> Self {
        Self(reason.to_string())
    }
}

impl From<String> for SkippedLine {
    fn from(reason: String) -> Self {
        Self(reason)
    }
}

impl From<&str> for SkippedLine {
    fn from(reason: &str) -> Self {
        Self::new(reason)
    }
}

impl From<JobError> for SkippedLine {
    fn from(error: JobError) -> Self {
        Self::new(error)
    }
}

/// Why nothing is taken from a log.
#[derive(Debug, thiserror::Error)]
pub(super) enum UnreadableLog {
    #[error("{0}")]
    Content(String),
    #[error("{0}")]
    Io(#[from] io::Error),
}

impl UnreadableLog {
    pub fn new(reason: impl Display) -> Self {
        Self::Content(reason.to_string())
    }
}

/// A value from a file, quoted and cut to a length that suits a message.
pub(super) fn quoted(value: &str) -> String {
    let cut = value.floor_char_boundary(60);
    format!("{:?}{}", &value[..cut], if cut < value.len() { "..." } else { "" })
}

//! Why a use case failed.

use crate::engine::Refusal;
use crate::estimate::EstimateError;
use crate::model::RunId;
use crate::plan::Denial;
use crate::store::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no pipeline {0:?}")]
    UnknownPipeline(String),
    #[error("pipeline {:?} has no run {:?}", .0.pipeline, .0.run)]
    UnknownRun(RunId),
    /// No file of an import had anything readable.
    #[error("{0}")]
    Unreadable(String),
    #[error("no estimate for {pipeline:?}: {cause}")]
    NoEstimate { pipeline: String, cause: EstimateError },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "these queues leave no place for {0}. Use the earlier --config, or first cancel or \
         finish that with a command that has no --config"
    )]
    QueueInUse(String),
    #[error(
        "this needs a token, and {0}. The server writes one beside its database, to \
         <database>.token; give that as SKYLINE_TOKEN, or as `Authorization: Bearer`"
    )]
    NeedsToken(&'static str),
    #[error("the server is busy; try again shortly")]
    Busy,
    /// Nothing was changed.
    #[error("{0}")]
    Storage(String),
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Self {
        Self::Refused(denial.into())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Storage(format!("database: {error}"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

//! Why a use case failed.

use std::io::ErrorKind;

use crate::engine::EngineError;
use crate::estimate::EstimateError;
use crate::ingest::UnreadableFragment;
use crate::model::{InvalidInput, Millis, RunId, TokenId};
use crate::plan::CalendarError;
use crate::store::StoreError;
use crate::words::length;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Invalid(#[from] InvalidInput),
    /// A part of a route's path is not the kind of id that belongs there.
    #[error("there is no such route")]
    UnknownRoute,
    #[error("there is no pipeline {0:?}")]
    UnknownPipeline(String),
    #[error("pipeline {:?} has no run {:?}", .0.pipeline, .0.run)]
    UnknownRun(RunId),
    #[error("{0:?} has no deadline")]
    NoDeadline(String),
    /// No file of an import had anything readable.
    #[error("{0}")]
    Unreadable(String),
    #[error("no estimate for {pipeline:?}: {cause}")]
    NoEstimate { pipeline: String, cause: EstimateError },
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(
        "these queues leave no place for {0}. Use the earlier --config, or first cancel or \
         finish that with a command that has no --config"
    )]
    QueueInUse(String),
    #[error(
        "this needs a token, and {0}. Give one from `skyline tokens create`, or the server's own \
         <database>.token, as SKYLINE_TOKEN, as `Authorization: Bearer`, or as a browser's password"
    )]
    NeedsToken(&'static str),
    #[error("{0}")]
    NotAllowed(String),
    #[error("there is no source {0:?}")]
    UnknownSource(String),
    #[error("there is no token {0}")]
    UnknownToken(TokenId),
    #[error(
        "the server's clock has stepped back by {}, so it takes no new work until that has caught \
         up. If the clock is right now, restart the server",
        length(*.0)
    )]
    ClockBehind(Millis),
    #[error("{0}")]
    Locked(String),
    #[error("{0}")]
    DiskFull(String),
    #[error("the server is busy; try again shortly")]
    Busy,
    /// Nothing was changed.
    #[error("{0}")]
    Storage(String),
}

impl Error {
    pub fn invalid(message: impl ToString) -> Self {
        InvalidInput::new(message).into()
    }
}

impl From<CalendarError> for Error {
    fn from(error: CalendarError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            StoreError::Locked => Self::Locked,
            StoreError::Full => Self::DiskFull,
            _ => Self::Storage,
        };
        kind(format!("the database: {error}"))
    }
}

impl From<UnreadableFragment> for Error {
    fn from(error: UnreadableFragment) -> Self {
        Self::Storage(format!("the database: {error}"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::DiskFull(error.to_string()),
            _ => Self::Storage(error.to_string()),
        }
    }
}

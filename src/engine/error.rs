//! Why the engine turned a command down.

use crate::model::{ApplicationId, ContainerId, InvalidInput, MaintenanceId, ReservationId};
use crate::plan::CalendarError;
use crate::scheduler::{InvalidRequest, JoinError, Unfit};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum EngineError {
    #[error(transparent)]
    Invalid(#[from] InvalidInput),
    #[error(transparent)]
    Request(#[from] InvalidRequest),
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error("there is no node {0:?}")]
    UnknownNode(String),
    #[error("these queues leave no place for {0}")]
    InUse(String),
    #[error(transparent)]
    Calendar(#[from] CalendarError),
    #[error("reservation {0} belongs to another user")]
    NotOwn(ReservationId),
    #[error("there is no maintenance window {0} that has not ended")]
    UnknownMaintenance(MaintenanceId),
    #[error("there is no application {0}")]
    UnknownApplication(ApplicationId),
    #[error("application {0} has ended")]
    ApplicationOver(ApplicationId),
    #[error("application {0} holds no container {1}")]
    UnknownContainer(ApplicationId, ContainerId),
}

impl EngineError {
    pub(super) fn in_use(by: impl ToString) -> Self {
        Self::InUse(by.to_string())
    }
}

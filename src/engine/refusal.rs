//! Why the engine turned a command down.

use crate::model::{ApplicationId, ContainerId, MaintenanceId, ReservationId};
use crate::plan::Denial;
use crate::scheduler::{JoinError, Unfit};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error("there is no node {0:?}")]
    UnknownNode(String),
    #[error("these queues leave no place for {0}")]
    InUse(String),
    #[error(transparent)]
    Denied(#[from] Denial),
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

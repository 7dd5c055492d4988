//! Why the engine turned a command down.

use crate::model::{ApplicationId, ContainerId, ReservationId};
use crate::plan::NoRoom;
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
    #[error("queue {0:?} is not reservable")]
    NotReservable(String),
    #[error("no room in queue {queue:?}: {cause}")]
    NoRoom { queue: String, cause: NoRoom },
    #[error("there is no reservation {0}")]
    UnknownReservation(ReservationId),
    #[error("reservation {0} has ended or was cancelled")]
    ReservationOver(ReservationId),
    #[error("there is no application {0}")]
    UnknownApplication(ApplicationId),
    #[error("application {0} has ended")]
    ApplicationOver(ApplicationId),
    #[error("application {0} holds no container {1}")]
    UnknownContainer(ApplicationId, ContainerId),
}

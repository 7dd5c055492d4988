//! Why the engine turned a command down.

use crate::model::{ApplicationId, ContainerId, ReservationId, Resources};
use crate::plan::NoRoom;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no queue {queue:?}; the queues are {}", known.join(", "))]
    UnknownQueue { queue: String, known: Vec<String> },
    #[error("queue {0:?} is not reservable")]
    NotReservable(String),
    #[error("no room in queue {queue:?}: {cause}")]
    NoRoom { queue: String, cause: NoRoom },
    #[error("even when empty, the nodes it may use cannot hold {containers} × ({size})")]
    FitsNoNode { containers: u64, size: Resources },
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

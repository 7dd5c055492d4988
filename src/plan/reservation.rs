//! Capacity booked in a queue's plan.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Placement;
use crate::model::{Millis, ReservationId, Resources, Skyline};

/// What was asked for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Definition {
    pub pipeline: String,
    pub queue: String,
    pub user: Option<String>,
    pub arrival_ms: Millis,
    pub deadline_ms: Millis,
    pub placement: Placement,
    /// Counted from the booking's start.
    pub skyline: Skyline,
    pub container_sizes: Vec<Resources>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reservation {
    pub id: ReservationId,
    pub definition: Definition,
    pub accepted_ms: Millis,
    /// Where it is placed. The whole skyline lies between the arrival and the deadline.
    pub start_ms: Millis,
    /// An application has joined it, so it no longer moves.
    pub claimed: bool,
    pub cancelled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ReservationState {
    /// Not started yet, or passed unused while a late application could still claim it.
    Booked,
    Active,
    Ended,
    Cancelled,
}

impl Reservation {
    pub fn end_ms(&self) -> Millis {
        self.start_ms + self.definition.skyline.span().end
    }

    /// When it stops mattering. Until it is claimed, it can still move back towards its deadline.
    pub fn closes_ms(&self) -> Millis {
        if self.claimed { self.end_ms() } else { self.definition.deadline_ms }
    }

    pub fn state(&self, now: Millis) -> ReservationState {
        if self.cancelled {
            ReservationState::Cancelled
        } else if now >= self.closes_ms() {
            ReservationState::Ended
        } else if (self.start_ms..self.end_ms()).contains(&now) {
            ReservationState::Active
        } else {
            ReservationState::Booked
        }
    }
}

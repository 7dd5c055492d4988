//! What happens to reservations, for the people who count on them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::ReservationId;
use crate::model::time::Timestamp;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[schema(as = EventKind)]
pub(crate) enum PlanEventKind {
    Booked,
    Updated,
    Cancelled,
    Skipped,
    Moved,
    Resized,
    Extended,
    Restored,
    Unused,
    GrowthRefused,
    Dropped,
    AtRisk,
    DeadlineMissed,
}

impl PlanEventKind {
    /// Whether somebody should look into it.
    pub fn is_warning(self) -> bool {
        matches!(self, Self::GrowthRefused | Self::Dropped | Self::AtRisk | Self::DeadlineMissed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Notice)]
pub(crate) struct PlanEvent {
    pub at: Timestamp,
    pub kind: PlanEventKind,
    pub reservation: ReservationId,
    /// The occurrences that it is about. Empty if it is about the reservation as a whole.
    pub occurrences: Vec<u32>,
    pub detail: String,
}

//! What happens to reservations, runs and watched sources, for the people who count on them.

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
    NoLongerAtRisk,
    RunFailed,
    OutOfMemory,
    SourceQuiet,
    SourceBack,
}

impl PlanEventKind {
    /// Whether the calendar gives events of this kind. The later kinds come only from elsewhere.
    pub fn is_from_the_plan(self) -> bool {
        self <= Self::DeadlineMissed
    }

    /// Whether somebody should look into it.
    pub fn is_warning(self) -> bool {
        matches!(
            self,
            Self::GrowthRefused
                | Self::Dropped
                | Self::AtRisk
                | Self::DeadlineMissed
                | Self::RunFailed
                | Self::OutOfMemory
                | Self::SourceQuiet
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Notice)]
pub(crate) struct PlanEvent {
    pub at: Timestamp,
    pub kind: PlanEventKind,
    /// 0 if it is about no reservation.
    pub reservation: ReservationId,
    #[serde(default)]
    pub pipeline: Option<String>,
    /// The occurrences that it is about. Empty if it is about the reservation as a whole.
    pub occurrences: Vec<u32>,
    pub detail: String,
}

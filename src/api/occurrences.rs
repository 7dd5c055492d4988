//! How each occurrence of a reservation stands, and how they have gone in all.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::time::Timestamp;
use crate::model::{Millis, Resources, Skyline, Sums, word};
use crate::plan::{Booking, BookingStatus};
use crate::scheduler::Outcome;
use crate::store::BookingRow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OccurrenceState {
    /// Not started yet, or passed while a late application could still join it.
    Booked,
    Active,
    /// Its run is over, or its deadline has passed.
    Ended,
    /// It has no room. It is booked again if room comes free in time.
    Dropped,
    Skipped,
    Cancelled,
}

impl OccurrenceState {
    /// Whether it has, or had, a place in the plan.
    pub fn is_placed(self) -> bool {
        !matches!(self, Self::Dropped | Self::Skipped)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// Its run succeeded by the deadline.
    Met,
    Late,
    /// An application failed or was killed, and none tried it again successfully.
    Failed,
    /// No application joined it.
    Unused,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Occurrence)]
pub(crate) struct OccurrenceView {
    /// From 1, or 0 for a one-off reservation.
    pub occurrence: u32,
    pub state: OccurrenceState,
    pub arrival: Timestamp,
    pub deadline: Timestamp,
    /// Where it is placed. The first application to join it can move it within its window.
    pub start: Timestamp,
    pub end: Timestamp,
    /// Counted from `start`.
    pub skyline: Skyline,
    pub container_sizes: Vec<Resources>,
    /// It is smaller than the estimate, which does not fit.
    pub undersized: bool,
    /// Its run fell behind, and it was made longer.
    pub extended: bool,
    /// Its run is behind, and there is no room to make it longer.
    pub at_risk: bool,
    /// Null until it is known.
    pub result: Option<Verdict>,
}

impl OccurrenceView {
    pub(super) fn new(row @ BookingRow { booking, .. }: &BookingRow, now: Millis) -> Self {
        let state = match booking.status {
            BookingStatus::Placed if booking.closed => OccurrenceState::Ended,
            BookingStatus::Placed if (booking.start_ms..booking.end_ms()).contains(&now) => {
                OccurrenceState::Active
            }
            BookingStatus::Placed => OccurrenceState::Booked,
            BookingStatus::Finished => OccurrenceState::Ended,
            BookingStatus::Dropped => OccurrenceState::Dropped,
            BookingStatus::Skipped => OccurrenceState::Skipped,
            BookingStatus::Cancelled => OccurrenceState::Cancelled,
        };
        Self {
            occurrence: booking.id.occurrence,
            state,
            arrival: Timestamp(booking.window.start),
            deadline: Timestamp(booking.window.end),
            start: Timestamp(booking.start_ms),
            end: Timestamp(booking.end_ms()),
            skyline: booking.shape.skyline.clone(),
            container_sizes: booking.shape.sizes(),
            undersized: booking.undersized,
            extended: booking.extended,
            at_risk: booking.at_risk,
            result: verdict(row),
        }
    }

    /// Its state, and whatever is amiss.
    pub fn summary(&self) -> String {
        let flags = [
            (self.undersized, "undersized"),
            (self.extended, "extended"),
            (self.at_risk, "at risk"),
        ];
        let flags = flags.into_iter().filter(|(set, _)| *set).map(|(_, name)| name.into());
        let words = [word(self.state)].into_iter().chain(flags).chain(self.result.map(word));
        words.collect::<Vec<_>>().join(", ")
    }
}

fn verdict(BookingRow { booking, finish, .. }: &BookingRow) -> Option<Verdict> {
    let Booking { status, closed, joined, late, window, .. } = booking;
    match finish {
        _ if *status == BookingStatus::Cancelled
            || !(*closed || *status == BookingStatus::Finished) =>
        {
            None
        }
        _ if !joined => (*status == BookingStatus::Placed).then_some(Verdict::Unused),
        _ if *late => Some(Verdict::Late),
        Some((at, _)) if *at > window.end => Some(Verdict::Late),
        Some((_, Outcome::Succeeded)) => Some(Verdict::Met),
        _ => Some(Verdict::Failed),
    }
}

/// Over the occurrences whose result is known.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct ReservationRecord {
    /// Occurrences that an application joined.
    pub runs: u32,
    pub deadlines_met: u32,
    pub deadlines_missed: u32,
    pub failed: u32,
    pub unused: u32,
    /// Occurrences, past or to come, that have no room.
    pub dropped: u32,
    /// Amount times seconds. What an early finish freed does not count.
    pub reserved: Sums,
    /// The same for what its applications held, borrowed room included.
    pub used: Sums,
}

impl ReservationRecord {
    pub(super) fn add(&mut self, row: &BookingRow) {
        self.dropped += u32::from(row.booking.status == BookingStatus::Dropped);
        let Some(verdict) = verdict(row) else { return };
        self.runs += u32::from(verdict != Verdict::Unused);
        *match verdict {
            Verdict::Met => &mut self.deadlines_met,
            Verdict::Late => &mut self.deadlines_missed,
            Verdict::Failed => &mut self.failed,
            Verdict::Unused => &mut self.unused,
        } += 1;
        for (when, level) in row.booking.guarantee().steps() {
            self.reserved.add(level, (when.end - when.start) as f64 / 1000.0);
        }
        self.used.add_all(&row.used);
    }
}

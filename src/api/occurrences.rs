//! How each occurrence of a reservation stands, and how they have gone in all.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::time::{HOUR, Timestamp};
use crate::model::{Millis, Resources, Skyline, Sums, word};
use crate::plan::{BookingStatus, PlacedStep, Reservation};
use crate::service::observed::{self, LiveRuns, Observed};
use crate::service::{Result, Service};
use crate::store::{BookingRow, Tx};
use crate::workflow::Verdict;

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
    /// A run has joined it, so it can no longer be skipped or moved.
    #[serde(default)]
    pub joined: bool,
    /// The run in its pipeline's history that belongs to it, wherever that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Its run fell behind, and it was made longer.
    pub extended: bool,
    /// It will probably be late, or its run is behind and there is no room to make it longer.
    pub at_risk: bool,
    /// From our own scheduler or from imported runs. Null until it is known.
    pub result: Option<Verdict>,
    /// Only if it is booked by step. Each comes after those that it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<BookedStep>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct BookedStep {
    pub step: String,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl OccurrenceView {
    /// Judged by whatever has run for them, here or elsewhere. Each comes with what its run was
    /// allocated, as amount times seconds.
    pub(super) fn judged(
        tx: &Tx,
        service: &Service,
        owner: &Reservation,
        rows: &[BookingRow],
    ) -> Result<Vec<(Self, Sums)>> {
        let now = service.clock.now();
        let mut all: Vec<_> =
            rows.iter().map(|row| (Self::new(row, now), row.used.clone())).collect();
        let Some(pipeline) = &owner.definition.pipeline else { return Ok(all) };
        // A run may be submitted a little before its arrival.
        let near =
            rows.iter().zip(&mut all).filter(|(row, _)| row.booking.window.start <= now + HOUR);
        let near: Vec<_> = near
            .map(|(row, view)| (observed::occurrence_of(owner, &row.booking), row, view))
            .collect();
        let submissions = near.iter().map(|(occurrence, ..)| occurrence.span());
        let Some(submitted) = submissions.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
        else {
            return Ok(all);
        };
        let seen = Observed::load(tx, &service.config, pipeline, submitted, &LiveRuns::new(), now)?;
        let open = tx.deadline_states(pipeline, now)?;
        for (occurrence, row, (view, allocated)) in near {
            let logged = seen.judge(&occurrence);
            view.result = seen.verdict(&owner.definition, row, &logged);
            view.run = logged.run;
            let state = open.get(&(occurrence.arrival_ms, owner.id));
            view.at_risk |=
                state.is_some_and(|state| state.at_risk) && view.result != Some(Verdict::Met);
            if !observed::ran_here(row) {
                *allocated = seen.allocated(&occurrence);
            }
        }
        Ok(all)
    }

    /// Judged only by the applications that joined it.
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
        let step = |PlacedStep { name, when }: &PlacedStep| {
            let [start, end] = [when.start, when.end].map(|at| Timestamp(booking.start_ms + at));
            BookedStep { step: name.clone(), start, end }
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
            joined: booking.joined,
            run: None,
            extended: booking.extended,
            at_risk: booking.at_risk,
            result: observed::verdict_here(row, None),
            steps: booking.shape.steps.iter().map(step).collect(),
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

/// Over the occurrences whose result is known.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct ReservationRecord {
    /// Occurrences that had a run, here or elsewhere.
    pub runs: u32,
    pub deadlines_met: u32,
    pub deadlines_missed: u32,
    pub failed: u32,
    pub unused: u32,
    /// Occurrences whose logs are here, and have no run.
    #[serde(default)]
    pub missing: u32,
    /// Occurrences, past or to come, that have no room.
    pub dropped: u32,
    /// Amount times seconds. What an early finish freed does not count.
    pub reserved: Sums,
    /// The same for what its applications held, borrowed room included.
    pub used: Sums,
}

impl ReservationRecord {
    pub(super) fn add(&mut self, row: &BookingRow, result: Option<Verdict>, allocated: &Sums) {
        self.dropped += u32::from(row.booking.status == BookingStatus::Dropped);
        let Some(verdict) = result else { return };
        self.runs += u32::from(!matches!(verdict, Verdict::Unused | Verdict::Missing));
        *match verdict {
            Verdict::Met => &mut self.deadlines_met,
            Verdict::Late => &mut self.deadlines_missed,
            Verdict::Failed => &mut self.failed,
            Verdict::Unused => &mut self.unused,
            Verdict::Missing => &mut self.missing,
        } += 1;
        for (when, level) in row.booking.guarantee().steps() {
            self.reserved.add(level, (when.end - when.start) as f64 / 1000.0);
        }
        self.used.add_all(allocated);
    }
}

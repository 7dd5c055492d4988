//! Shows, cancels, skips and moves reservations.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Caller, Error, OccurrenceView, Page, PageQuery, Record, Result, Service};
use crate::engine::Refusal;
use crate::model::time::Timestamp;
use crate::model::{BookingId, Recurrence, ReservationId};
use crate::plan::{Demand, Denial, Interpreter, Placement, Reservation, Stage};
use crate::store::{BookingRow, ReservationFilter, Tx};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Reservation)]
pub(crate) struct ReservationView {
    /// Null after a dry run.
    pub id: Option<ReservationId>,
    pub name: Option<String>,
    pub pipeline: Option<String>,
    pub queue: String,
    pub label: Option<String>,
    pub user: Option<String>,
    pub priority: i32,
    pub placement: Placement,
    pub or_less: bool,
    pub accepted: Timestamp,
    pub key: Option<String>,
    pub stages: Option<Vec<Stage>>,
    pub interpreter: Option<Interpreter>,
    pub jobs: u32,
    /// It is resized as its pipeline's estimate changes.
    pub follow: bool,
    pub repeat: Option<Recurrence>,
    /// The first arrival that is beyond the horizon, and so is not booked yet.
    pub booked_until: Option<Timestamp>,
    /// The occurrence that is under way or next, or else the last.
    #[serde(flatten)]
    pub current: OccurrenceView,
    /// Only where one reservation is asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
}

impl ReservationView {
    pub(super) fn new(reservation: &Reservation, current: &BookingRow) -> Self {
        let definition = &reservation.definition;
        let (interpreter, stages) = match &definition.need.usual {
            Demand::Stages(interpreter, stages) => (Some(*interpreter), Some(stages.clone())),
            Demand::Whole(_) => (None, None),
        };
        Self {
            id: Some(reservation.id),
            name: definition.name.clone(),
            pipeline: definition.pipeline.clone(),
            queue: definition.queue.clone(),
            label: definition.label.clone(),
            user: definition.user.clone(),
            priority: definition.priority,
            placement: definition.placement,
            or_less: definition.or_less,
            accepted: Timestamp(reservation.accepted_ms),
            key: definition.key.as_ref().map(|key| key.name.clone()),
            stages,
            interpreter,
            jobs: definition.need.jobs,
            follow: definition.follows.is_some(),
            repeat: definition.recurrence().cloned(),
            booked_until: reservation.next_arrival_ms.map(Timestamp),
            current: current.into(),
            record: None,
        }
    }

    pub fn title(&self) -> &str {
        self.name.as_deref().or(self.pipeline.as_deref()).unwrap_or("unnamed")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub(crate) struct WhichReservations {
    /// Include those that have ended or were cancelled
    #[arg(long)]
    pub all: bool,
    /// Only those of this pipeline
    #[arg(long)]
    pub pipeline: Option<String>,
    /// Only those in this queue
    #[arg(long)]
    pub queue: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub(crate) struct WhichOccurrences {
    /// Include those whose deadline has passed
    #[arg(long)]
    pub all: bool,
}

/// Either `skipped`, or a new `arrival` and `deadline`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OccurrenceChange {
    pub skipped: Option<bool>,
    pub arrival: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
}

impl Service {
    /// Cancelling one that is already over does nothing.
    pub fn cancel(&self, by: &Caller, id: ReservationId) -> Result<()> {
        match self.cancel_open(by, id) {
            Err(Error::Refused(Refusal::Denied(Denial::Over(_)))) => Ok(()),
            outcome => outcome,
        }
    }

    pub fn cancel_open(&self, by: &Caller, id: ReservationId) -> Result<()> {
        self.require_booker(by, id)?;
        self.change(by.did("cancel", format!("reservation {id}")), move |engine| engine.cancel(id))
    }

    pub fn change_occurrence(
        &self,
        by: &Caller,
        id: BookingId,
        change: OccurrenceChange,
    ) -> Result<OccurrenceView> {
        self.require_booker(by, id.reservation)?;
        let window = match change {
            OccurrenceChange { skipped: Some(_), arrival: None, deadline: None } => None,
            OccurrenceChange { skipped: None, arrival: Some(from), deadline: Some(to) } => {
                Some(from.0..to.0)
            }
            _ => {
                return Err(Error::Invalid(
                    "give either skipped, or an arrival and a deadline".into(),
                ));
            }
        };
        let subject = format!("reservation {}, occurrence {}", id.reservation, id.occurrence);
        let action = if window.is_some() { "move" } else { "unskip" };
        match change.skipped == Some(true) {
            true => self.change(by.did("skip", subject), move |engine| engine.skip(id)),
            false => {
                self.change(by.did(action, subject), move |engine| engine.reschedule(id, window))
            }
        }?;
        let rows = self.store.read(|tx| tx.bookings(id.reservation, id.occurrence, true, 1))?;
        Ok(rows.first().ok_or(Denial::UnknownOccurrence(id))?.into())
    }

    pub fn reservation(&self, id: ReservationId) -> Result<ReservationView> {
        self.start_engine()?;
        self.store.read(|tx| {
            let mut record = Record::default();
            tx.bookings(id, 0, true, u32::MAX as usize)?.iter().for_each(|row| record.add(row));
            let reservation = tx.reservation(id)?.ok_or(Denial::Unknown(id))?;
            Ok(ReservationView { record: Some(record), ..view(tx, &reservation)? })
        })
    }

    pub fn reservations(
        &self,
        which: &WhichReservations,
        page: &PageQuery,
    ) -> Result<Page<ReservationView>> {
        self.start_engine()?;
        let WhichReservations { all, pipeline, queue } = which.clone();
        let filter = ReservationFilter { open: !all, pipeline, queue };
        self.store.read(|tx| {
            let fetch = |from, limit| Ok(tx.reservations(&filter, from, limit)?);
            page.fetch(|found: &Reservation| found.id, fetch)?.try_map(|found| view(tx, &found))
        })
    }

    pub fn occurrences(
        &self,
        id: ReservationId,
        which: &WhichOccurrences,
        page: &PageQuery,
    ) -> Result<Page<OccurrenceView>> {
        self.start_engine()?;
        self.stored_reservation(id)?;
        let fetch =
            |from, limit| Ok(self.store.read(|tx| tx.bookings(id, from, which.all, limit))?);
        page.fetch(|row: &BookingRow| row.booking.id.occurrence, fetch)?
            .try_map(|row| Ok((&row).into()))
    }

    pub fn reservation_with_key(&self, key: &str) -> Result<Option<ReservationId>> {
        Ok(self.store.read(|tx| tx.reservation_with_key(key))?.map(|found| found.id))
    }

    /// A number that has not been returned before.
    pub fn next_yarn_id(&self) -> Result<i64> {
        Ok(self.store.write(|tx| tx.next_yarn_id())?)
    }

    pub(super) fn require_booker(&self, by: &Caller, id: ReservationId) -> Result<()> {
        let owner = || Ok(self.stored_reservation(id)?.definition.user.clone());
        by.require_owner(|| format!("reservation {id}"), owner)
    }

    pub(super) fn stored_reservation(&self, id: ReservationId) -> Result<Reservation> {
        Ok(self.store.read(|tx| tx.reservation(id))?.ok_or(Denial::Unknown(id))?)
    }
}

fn view(tx: &Tx, reservation: &Reservation) -> Result<ReservationView> {
    Ok(ReservationView::new(reservation, &tx.current_booking(reservation.id)?.unwrap_or_default()))
}

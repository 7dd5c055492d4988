//! Shows, cancels, skips and moves reservations.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::occurrences::{OccurrenceView, ReservationRecord};
use super::page::{Page, PageQuery};
use super::request::{Json, Path, Query};
use super::use_case::Method::{Delete, Get, Patch};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::{Command, EngineError};
use crate::model::time::Timestamp;
use crate::model::{BookingId, Recurrence, ReservationId};
use crate::plan::{CalendarError, Demand, Interpreter, Placement, Reservation, Stage};
use crate::service::{Caller, Error, Result, Rights, Service, names};
use crate::store::{BookingRow, ReservationFilter, Store, Tx};

pub(super) const USE_CASES: &[&dyn Endpoint] =
    &[&LIST_RESERVATIONS, &GET_RESERVATION, &CANCEL, &LIST_OCCURRENCES, &CHANGE_OCCURRENCE];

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
    /// Each step of its pipeline has a place of its own.
    #[serde(default)]
    pub by_step: bool,
    pub repeat: Option<Recurrence>,
    /// The first arrival that is beyond the horizon, and so is not booked yet.
    pub booked_until: Option<Timestamp>,
    /// The occurrence that is under way or next, or else the last.
    #[serde(flatten)]
    pub current: OccurrenceView,
    /// Only where one reservation is asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<ReservationRecord>,
    /// Only in the reply to booking: why its detected schedule, or its steps, may be wrong.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Only in the reply to booking: the occurrences that have no room or too little, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortfalls: Vec<String>,
    /// The request that this answers has just made it.
    #[serde(skip)]
    pub is_new: bool,
}

impl ReservationView {
    pub(super) fn new(reservation: &Reservation, current: OccurrenceView) -> Self {
        let definition = &reservation.definition;
        let (interpreter, stages) = match &definition.need.usual {
            Demand::Stages(interpreter, stages) => (Some(*interpreter), Some(stages.clone())),
            Demand::Whole(_) | Demand::Steps(_) => (None, None),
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
            follow: definition.follows(),
            by_step: matches!(definition.need.usual, Demand::Steps(_)),
            repeat: definition.recurrence().cloned(),
            booked_until: reservation.next_arrival_ms.map(Timestamp),
            current,
            record: None,
            warnings: Vec::new(),
            shortfalls: Vec::new(),
            is_new: false,
        }
    }

    pub fn title(&self) -> &str {
        self.name.as_deref().or(self.pipeline.as_deref()).unwrap_or("unnamed")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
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

pub(crate) const LIST_RESERVATIONS: UseCase<
    (Query<WhichReservations>, Query<PageQuery>),
    Page<ReservationView>,
> = UseCase {
    name: "list_reservations",
    route: Route(Get, "/reservations"),
    rights: Rights::READ,
    about: "List reservations",
    reply: Success::Ok("In order of id"),
    run: |service, _, (Query(WhichReservations { all, pipeline, queue }), Query(page))| {
        service.engine.catch_up()?;
        let pipeline = names::resolve_any(&service.store, pipeline)?;
        let filter = ReservationFilter { open: !all, pipeline, queue };
        service.store.read(|tx| {
            let fetch = |from, limit| Ok(tx.reservations(&filter, from, limit)?);
            page.fetch(|found: &Reservation| found.id, fetch)?
                .try_map(|found| view(tx, service, &found))
        })
    },
};

pub(crate) const GET_RESERVATION: UseCase<Path<ReservationId>, ReservationView> = UseCase {
    name: "get_reservation",
    route: Route(Get, "/reservations/{id}"),
    rights: Rights::READ,
    about: "Get a reservation",
    reply: Success::Ok("With its record"),
    run: |service, _, Path(id)| {
        service.engine.catch_up()?;
        service.store.read(|tx| {
            let reservation = tx.reservation(id)?.ok_or(CalendarError::Unknown(id))?;
            let record = record_of(tx, service, &reservation)?;
            let view = view(tx, service, &reservation)?;
            Ok(ReservationView { record: Some(record), ..view })
        })
    },
};

pub(crate) const CANCEL: UseCase<Path<ReservationId>, ()> = UseCase {
    name: "cancel",
    route: Route(Delete, "/reservations/{id}"),
    rights: Rights::WRITE,
    about: "Cancel a reservation\n\n\
            Its applications go on as ordinary work. Cancelling twice is harmless.",
    reply: Success::NoContent("Its capacity is free"),
    run: |service, by, Path(id)| match cancel_open(service, by, id) {
        Err(Error::Engine(EngineError::Calendar(CalendarError::Over(_)))) => Ok(()),
        outcome => outcome,
    },
};

type OccurrencesRequest = (Path<ReservationId>, Query<WhichOccurrences>, Query<PageQuery>);

pub(crate) const LIST_OCCURRENCES: UseCase<OccurrencesRequest, Page<OccurrenceView>> = UseCase {
    name: "list_occurrences",
    route: Route(Get, "/reservations/{id}/occurrences"),
    rights: Rights::READ,
    about: "List a reservation's occurrences",
    reply: Success::Ok("Up to the horizon"),
    run: |service @ Service { store, engine, .. }, _, (Path(id), Query(which), Query(page))| {
        engine.catch_up()?;
        let owner = stored(store, id)?;
        store.read(|tx| {
            let fetch = |from, limit| Ok(tx.bookings(id, from, which.all, limit)?);
            let Page { items, next } =
                page.fetch(|row: &BookingRow| row.booking.id.occurrence, fetch)?;
            let judged = OccurrenceView::judged(tx, service, &owner, &items)?;
            Ok(Page { items: judged.into_iter().map(|(view, _)| view).collect(), next })
        })
    },
};

type OccurrenceChangeRequest = (Path<ReservationId>, Path<u32>, Json<OccurrenceChange>);

pub(crate) const CHANGE_OCCURRENCE: UseCase<OccurrenceChangeRequest, OccurrenceView> = UseCase {
    name: "change_occurrence",
    route: Route(Patch, "/reservations/{id}/occurrences/{occurrence}"),
    rights: Rights::WRITE,
    about: "Skip or move one occurrence",
    reply: Success::Ok("As it is now"),
    run: |service, by, (Path(reservation), Path(occurrence), Json(change))| {
        require_owner(&service.store, by, reservation)?;
        let id = BookingId { reservation, occurrence };
        let command = match (change.skipped, change.arrival, change.deadline) {
            (Some(true), None, None) => Command::Skip(id),
            (Some(false), None, None) => Command::Unskip(id),
            (None, Some(from), Some(to)) => Command::Move(id, from.0..to.0),
            _ => return Err(Error::invalid("give either skipped, or an arrival and a deadline")),
        };
        service.engine.execute(by, command)?;
        let rows = service.store.read(|tx| tx.bookings(reservation, occurrence, true, 1))?;
        let row = rows.first().ok_or(CalendarError::UnknownOccurrence(id))?;
        Ok(OccurrenceView::new(row, service.clock.now()))
    },
};

/// Unlike [`CANCEL`], it fails for a reservation that is already over.
pub(crate) fn cancel_open(service: &Service, by: &Caller, id: ReservationId) -> Result<()> {
    require_owner(&service.store, by, id)?;
    service.engine.execute(by, Command::Cancel(id)).map(drop)
}

/// Unlike a reservation's current occurrence, this is never one that was dropped.
pub(crate) fn next_placed(service: &Service, id: ReservationId) -> Result<Option<OccurrenceView>> {
    let row = service.store.read(|tx| tx.next_placed_booking(id))?;
    Ok(row.map(|row| OccurrenceView::new(&row, service.clock.now())))
}

pub(super) fn require_owner(store: &Store, by: &Caller, id: ReservationId) -> Result<()> {
    let owner = || Ok(stored(store, id)?.definition.user.clone());
    by.require_owner(|| format!("reservation {id}"), owner)
}

pub(super) fn stored(store: &Store, id: ReservationId) -> Result<Reservation> {
    Ok(store.read(|tx| tx.reservation(id))?.ok_or(CalendarError::Unknown(id))?)
}

/// A page at a time, so that a long life takes no more memory than a short one.
fn record_of(tx: &Tx, service: &Service, reservation: &Reservation) -> Result<ReservationRecord> {
    const PAGE: usize = 200;
    let (mut record, mut from) = (ReservationRecord::default(), 0);
    loop {
        let rows = tx.bookings(reservation.id, from, true, PAGE)?;
        let judged = OccurrenceView::judged(tx, service, reservation, &rows)?;
        for (row, (view, allocated)) in rows.iter().zip(judged) {
            record.add(row, view.result, &allocated);
        }
        match rows.get(PAGE - 1) {
            Some(last) => from = last.booking.id.occurrence + 1,
            None => return Ok(record),
        }
    }
}

fn view(tx: &Tx, service: &Service, reservation: &Reservation) -> Result<ReservationView> {
    let current = [tx.current_booking(reservation.id)?.unwrap_or_default()];
    let (current, _) = OccurrenceView::judged(tx, service, reservation, &current)?.remove(0);
    Ok(ReservationView::new(reservation, current))
}

//! A queue's plan, and the feed of events.

use std::ops::Range;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::occurrences::OccurrenceView;
use super::page::{Page, PageQuery};
use super::request::Query;
use super::reservations;
use super::use_case::Method::Get;
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::{Engine, EngineError};
use crate::model::time::{DAY, INSTANTS, Timestamp};
use crate::model::{Millis, ReservationId, Resources, Skyline, invalid};
use crate::plan::{
    Booking, BookingStatus, CalendarError, Maintenance, PlanEvent, PlanEventKind, PlanExcerpt,
    Reservation,
};
use crate::service::{Error, Result, Rights, Service, names};
use crate::store::BookingRow;

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&GET_PLAN, &LIST_EVENTS];

const MAX_BOOKINGS: usize = 1000;
const MAX_POINTS: usize = 4000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
pub(crate) struct WhichPlan {
    /// By default the only queue, or the one named `default`.
    pub queue: Option<String>,
    pub label: Option<String>,
    /// By default now.
    #[param(inline)]
    pub from: Option<Timestamp>,
    /// By default a day later.
    #[param(inline)]
    pub to: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Plan)]
pub(crate) struct PlanView {
    pub queue: String,
    pub label: Option<String>,
    pub from: Timestamp,
    pub to: Timestamp,
    pub capacity: Resources,
    /// Counted from `from`. Past 4,000 points it is thinned out, with every peak kept.
    pub booked: Skyline,
    /// What maintenance takes out of the capacity, counted from `from`.
    pub closed: Skyline,
    /// The first 1,000 whose deadline has not passed, in order of start.
    pub bookings: Vec<PlanEntry>,
    pub booking_count: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct PlanEntry {
    pub reservation: ReservationId,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(flatten)]
    pub booking: OccurrenceView,
}

impl PlanEntry {
    fn new(owner: &Reservation, booking: Booking, now: Millis) -> Self {
        let booking = OccurrenceView::new(&BookingRow { booking, ..BookingRow::default() }, now);
        let name = owner.definition.title().into();
        Self {
            reservation: owner.id,
            name,
            user: owner.definition.user.clone(),
            booking: OccurrenceView { result: None, ..booking },
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(default)]
pub(crate) struct WhichEvents {
    /// Only those about this reservation
    #[arg(long, value_name = "ID")]
    #[param(inline)]
    pub reservation: Option<ReservationId>,
    /// Only those about this pipeline
    #[arg(long)]
    pub pipeline: Option<String>,
    /// Only those that somebody should look into
    #[arg(long)]
    pub warnings: bool,
    /// Only those after the event with this id
    #[arg(long, value_name = "ID")]
    pub after: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Event)]
pub(crate) struct EventView {
    pub id: i64,
    /// Somebody should look into it.
    pub warning: bool,
    #[serde(flatten)]
    pub event: PlanEvent,
}

pub(crate) const GET_PLAN: UseCase<Query<WhichPlan>, PlanView> = UseCase {
    name: "get_plan",
    route: Route(Get, "/plan"),
    rights: Rights::READ,
    about: "Get a queue's plan",
    reply: Success::Ok("What is booked over some time"),
    run: |service, _, Query(which)| plan(service, which),
};

pub(crate) const LIST_EVENTS: UseCase<(Query<WhichEvents>, Query<PageQuery>), Page<EventView>> =
    UseCase {
        name: "list_events",
        route: Route(Get, "/events"),
        rights: Rights::READ,
        about: "List what has happened to reservations, runs and watched sources",
        reply: Success::Ok("Oldest first"),
        run: |Service { store, engine, .. }, _, (Query(which), Query(page))| {
            engine.catch_up()?;
            let kinds = PlanEventKind::value_variants().iter().copied();
            let kinds: Vec<_> = kinds.filter(|kind| kind.is_warning() || !which.warnings).collect();
            let pipeline = names::resolve_any(store, which.pipeline)?;
            let first = which.after.unwrap_or(0).saturating_add(1);
            let fetch = |from: i64, limit| {
                let (from, pipeline) = (from.max(first), pipeline.as_deref());
                Ok(store.read(|tx| tx.events(from, which.reservation, pipeline, &kinds, limit))?)
            };
            page.fetch(|(id, _): &(i64, PlanEvent)| *id, fetch)?.try_map(|(id, event)| {
                Ok(EventView { id, warning: event.kind.is_warning(), event })
            })
        },
    };

fn plan(service: &Service, WhichPlan { queue, label, from, to }: WhichPlan) -> Result<PlanView> {
    let now = service.clock.now();
    let from = from.unwrap_or(Timestamp(now));
    let to = to.unwrap_or(Timestamp((from.0 + DAY).min(*INSTANTS.end())));
    if to <= from {
        return Err(Error::Invalid(invalid!("the end, {to}, is not after the start")));
    }
    let (queue, excerpt) = service.engine.read(|engine| {
        let queue = reservable(engine, queue, &label)?;
        let excerpt = engine.calendar().excerpt(&queue, &label, from.0..to.0, MAX_BOOKINGS);
        Ok::<_, EngineError>((queue, excerpt))
    })??;
    let PlanExcerpt { capacity, load, closed, bookings, count } = excerpt;
    let bookings =
        bookings.into_iter().map(|(owner, booking)| PlanEntry::new(&owner, booking, now));
    let [booked, closed] =
        [load, closed].map(|own| own.shifted(-from.0).unwrap_or_default().thinned(MAX_POINTS));
    Ok(PlanView {
        queue,
        label,
        from,
        to,
        capacity,
        booked,
        closed,
        bookings: bookings.collect(),
        booking_count: count,
    })
}

/// Each reservable queue, in each partition that it may use.
pub(crate) fn plans(service: &Service) -> Result<Vec<(String, Option<String>)>> {
    service.engine.read(|engine| {
        let plans = engine.scheduler().reservable();
        plans.map(|(queue, label, ..)| (queue.into(), label.clone())).collect()
    })
}

/// The bookings that are dropped, undersized or behind, with the earliest deadline first. Each comes
/// with its cause.
pub(crate) fn at_risk(
    service: &Service,
    skipped: u32,
    limit: usize,
) -> Result<Vec<(PlanEntry, Option<String>)>> {
    let troubled = service.store.read(|tx| tx.troubled_bookings(skipped, limit))?;
    let entry = |booking: Booking| {
        let id = booking.id;
        let cause = if booking.at_risk && booking.status == BookingStatus::Placed {
            service.store.read(|tx| tx.last_detail_of_booking(id, PlanEventKind::AtRisk))?
        } else {
            service.engine.read(|engine| engine.calendar().why_short_of_room(id))?
        };
        let owner = reservations::stored(&service.store, id.reservation)?;
        Ok((PlanEntry::new(&owner, booking, service.clock.now()), cause))
    };
    troubled.into_iter().map(entry).collect()
}

/// The maintenance windows that overlap some time, and have not ended.
pub(crate) fn maintenance_within(
    service: &Service,
    when: Range<Timestamp>,
) -> Result<Vec<Maintenance>> {
    service.engine.read(|engine| {
        let all = engine.maintenance().values();
        all.filter(|one| one.start < when.end && when.start < one.end).cloned().collect()
    })
}

/// The queue that is named, or the default one, if it has a plan.
pub(crate) fn reservable_queue(service: &Service, queue: Option<String>) -> Result<String> {
    Ok(service.engine.read(|engine| reservable(engine, queue, &None))??)
}

fn reservable(
    engine: &Engine,
    queue: Option<String>,
    label: &Option<String>,
) -> Result<String, EngineError> {
    let queue = queue.unwrap_or_else(|| engine.scheduler().default_queue().into());
    engine.scheduler().check_queue(&queue, label.as_deref())?;
    match engine.calendar().capacity(&queue, label) {
        Some(_) => Ok(queue),
        None => Err(CalendarError::NotReservable(queue).into()),
    }
}

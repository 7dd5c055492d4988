//! A queue's plan, the maintenance that takes from it, and the feed of events.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Caller, Error, OccurrenceView, Page, PageQuery, Result, Role, Service, now};
use crate::engine::{Engine, Refusal};
use crate::model::time::{DAY, INSTANTS, Timestamp};
use crate::model::{MaintenanceId, ReservationId, Resources, Skyline};
use crate::plan::{Agenda, Booking, Denial, Maintenance, Notice, NoticeKind, Reservation};
use crate::store::BookingRow;

const MAX_BOOKINGS: usize = 1000;
const MAX_POINTS: usize = 4000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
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
    #[serde(flatten)]
    pub booking: OccurrenceView,
}

impl PlanEntry {
    fn new(owner: &Reservation, booking: Booking) -> Self {
        let booking = OccurrenceView::from(&BookingRow { booking, ..BookingRow::default() });
        let name = owner.definition.title().into();
        Self { reservation: owner.id, name, booking: OccurrenceView { result: None, ..booking } }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = MaintenanceWindow)]
pub(crate) struct MaintenanceView {
    pub id: MaintenanceId,
    #[serde(flatten)]
    pub window: Maintenance,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub(crate) struct WhichEvents {
    /// Only those about this reservation
    #[arg(long, value_name = "ID")]
    #[param(inline)]
    pub reservation: Option<ReservationId>,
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
    pub notice: Notice,
}

impl Service {
    pub fn plan(&self, WhichPlan { queue, label, from, to }: WhichPlan) -> Result<PlanView> {
        let from = from.unwrap_or(Timestamp(now()));
        let to = to.unwrap_or(Timestamp((from.0 + DAY).min(*INSTANTS.end())));
        if to <= from {
            return Err(Error::Invalid(format!("the end, {to}, is not after the start")));
        }
        let (queue, agenda) = self.query(|engine| {
            let queue = reservable(engine, queue, &label)?;
            let agenda = engine.calendar().agenda(&queue, &label, from.0..to.0, MAX_BOOKINGS);
            Ok::<_, Refusal>((queue, agenda))
        })??;
        let Agenda { capacity, load, closed, bookings, count } = agenda;
        let bookings = bookings.into_iter().map(|(owner, booking)| PlanEntry::new(&owner, booking));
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
    pub fn plans(&self) -> Result<Vec<(String, Option<String>)>> {
        self.query(|engine| {
            let plans = engine.scheduler().reservable();
            plans.map(|(queue, label, ..)| (queue.into(), label.clone())).collect()
        })
    }

    /// The bookings that are dropped, undersized or behind, with the earliest deadline first.
    pub fn at_risk(&self, limit: usize) -> Result<Vec<PlanEntry>> {
        let entry = |booking: Booking| {
            Ok(PlanEntry::new(&self.stored_reservation(booking.id.reservation)?, booking))
        };
        self.store.read(|tx| tx.troubled_bookings(limit))?.into_iter().map(entry).collect()
    }

    /// The queue that is named, or the default one, if it has a plan.
    pub fn reservable_queue(&self, queue: Option<String>) -> Result<String> {
        Ok(self.query(|engine| reservable(engine, queue, &None))??)
    }

    pub fn add_maintenance(&self, by: &Caller, window: Maintenance) -> Result<MaintenanceView> {
        by.require(Role::Admin)?;
        let by = by.clone();
        self.command(move |engine, audit| {
            let id = engine.add_maintenance(window.clone())?;
            audit.push(by.did("add-maintenance", format!("window {id}")));
            Ok(MaintenanceView { id, window })
        })
    }

    pub fn remove_maintenance(&self, by: &Caller, id: MaintenanceId) -> Result<()> {
        by.require(Role::Admin)?;
        let entry = by.did("remove-maintenance", format!("window {id}"));
        self.change(entry, move |engine| engine.remove_maintenance(id))
    }

    /// The windows that have not ended.
    pub fn maintenance(&self, page: &PageQuery) -> Result<Page<MaintenanceView>> {
        let fetch = |from: MaintenanceId, limit| {
            self.query(|engine| {
                let windows = engine.maintenance().range(from..).take(limit);
                windows
                    .map(|(id, window)| MaintenanceView { id: *id, window: window.clone() })
                    .collect()
            })
        };
        page.fetch(|view: &MaintenanceView| view.id, fetch)
    }

    /// Oldest first.
    pub fn events(&self, which: &WhichEvents, page: &PageQuery) -> Result<Page<EventView>> {
        self.start_engine()?;
        let kinds = NoticeKind::value_variants().iter().copied();
        let kinds: Vec<_> = kinds.filter(|kind| kind.is_warning() || !which.warnings).collect();
        let first = which.after.unwrap_or(0).saturating_add(1);
        let fetch = |from: i64, limit| {
            Ok(self
                .store
                .read(|tx| tx.notices(from.max(first), which.reservation, &kinds, limit))?)
        };
        page.fetch(|(id, _): &(i64, Notice)| *id, fetch)?
            .try_map(|(id, notice)| Ok(EventView { id, warning: notice.kind.is_warning(), notice }))
    }
}

fn reservable(
    engine: &Engine,
    queue: Option<String>,
    label: &Option<String>,
) -> Result<String, Refusal> {
    let queue = queue.unwrap_or_else(|| engine.scheduler().default_queue().into());
    engine.scheduler().check_queue(&queue, label.as_deref())?;
    match engine.calendar().capacity(&queue, label) {
        Some(_) => Ok(queue),
        None => Err(Denial::NotReservable(queue).into()),
    }
}

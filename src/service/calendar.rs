//! A queue's plan, the maintenance that takes from it, and the feed of events.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Error, OccurrenceView, Page, PageQuery, Result, Service, now};
use crate::engine::{Engine, Refusal};
use crate::model::time::{DAY, INSTANTS, Timestamp};
use crate::model::{MaintenanceId, Millis, ReservationId, Resources, Skyline};
use crate::plan::{Agenda, Denial, Maintenance, Notice, NoticeKind};
use crate::store::BookingRow;

const MAX_BOOKINGS: usize = 1000;
const MAX_POINTS: Millis = 4000;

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
        let own_label = label.clone();
        let (queue, agenda) = self.command(move |engine| {
            let queue = reservable(engine, queue, &own_label)?;
            let agenda = engine.calendar().agenda(&queue, &own_label, from.0..to.0, MAX_BOOKINGS);
            Ok((queue, agenda))
        })?;
        let Agenda { capacity, load, closed, bookings, count } = agenda;
        let bookings = bookings.into_iter().map(|(reservation, booking)| PlanEntry {
            reservation: reservation.id,
            name: reservation.definition.title().into(),
            booking: OccurrenceView {
                result: None,
                ..(&BookingRow { booking, ..BookingRow::default() }).into()
            },
        });
        let [booked, closed] =
            [load, closed].map(|own| thinned(own.shifted(-from.0).unwrap_or_default()));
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

    /// The queue that is named, or the default one, if it has a plan.
    pub fn reservable_queue(&self, queue: Option<String>) -> Result<String> {
        self.command(|engine| reservable(engine, queue, &None))
    }

    pub fn add_maintenance(&self, window: Maintenance) -> Result<MaintenanceView> {
        self.command(|engine| {
            Ok(MaintenanceView { id: engine.add_maintenance(window.clone())?, window })
        })
    }

    pub fn remove_maintenance(&self, id: MaintenanceId) -> Result<()> {
        self.command(move |engine| engine.remove_maintenance(id))
    }

    /// The windows that have not ended.
    pub fn maintenance(&self, page: &PageQuery) -> Result<Page<MaintenanceView>> {
        let fetch = |from: MaintenanceId, limit| {
            self.query(move |engine| {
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

fn thinned(skyline: Skyline) -> Skyline {
    if skyline.points().len() <= MAX_POINTS as usize {
        return skyline;
    }
    let step = skyline.span().end / MAX_POINTS + 1;
    let points =
        (0..=MAX_POINTS).map(|at| (at * step, skyline.window_max(at * step..(at + 1) * step)));
    Skyline::from_points(points).expect("the last step is past the end")
}

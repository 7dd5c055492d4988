//! Exports, and the record of what has been booked in other systems.

mod advice;

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use self::advice::{Advice, queue_of};
use super::request::{Json, Query};
use super::reservations;
use super::use_case::Method::{Get, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::Command;
use crate::estimate::Options;
use crate::export::slurm::SlurmLimits;
use crate::export::{Booked, Circumstances, Export, Slot, Subject, Target, plain};
use crate::model::time::{Duration, SECOND, Timestamp};
use crate::model::{BookingId, ReservationId, Run, check_name, invalid};
use crate::plan::{Booking, BookingStatus, CalendarError, Definition};
use crate::service::{Error, Result, Rights, Service, names};
use crate::store::{Delivery, Tx};
use crate::words::count;

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&EXPORT, &GET_DELIVERIES, &SET_DELIVERIES];

/// The most that one target is kept up to date with.
const MAX_DELIVERIES: usize = 10_000;

/// Either a `pipeline` or a `reservation`.
#[derive(Clone, Debug, Serialize, Deserialize, IntoParams, clap::Args)]
pub(crate) struct WhatToExport {
    #[param(inline)]
    pub target: Target,
    /// The pipeline whose estimate is exported
    #[arg(required_unless_present = "reservation")]
    pub pipeline: Option<String>,
    /// Export a booking of this reservation instead
    #[arg(long, value_name = "ID")]
    #[param(inline)]
    pub reservation: Option<ReservationId>,
    /// Which of its occurrences (default: the current or next)
    #[arg(long, value_name = "N")]
    pub occurrence: Option<u32>,
    /// When the estimate's run arrives. Without it, nothing is booked in Slurm
    #[arg(long, value_name = "TIME")]
    #[param(inline)]
    pub arrival: Option<Timestamp>,
    /// When that run is due (default: twice the estimate's length after the arrival)
    #[arg(long, value_name = "TIME")]
    #[param(inline)]
    pub deadline: Option<Timestamp>,
    /// YARN's queue (default: the reservation's, or the newest run's)
    #[arg(long)]
    pub queue: Option<String>,
    /// Slurm's user (default: the reservation's, or the newest run's)
    #[arg(long)]
    pub user: Option<String>,
    /// Export the settings of only this step
    #[arg(long)]
    pub step: Option<String>,
    /// How many of Slurm's CPUs make one core, as `sinfo --format %Z` shows (default: 1)
    #[arg(long, value_name = "N")]
    #[param(value_type = Option<u32>, minimum = 1)]
    pub threads_per_core: Option<NonZeroU32>,
    /// The MaxTime of Slurm's partition, like 2d, which no time limit is to exceed
    #[arg(long, value_name = "DURATION")]
    #[param(inline)]
    pub max_time: Option<Duration>,
}

impl From<Target> for WhatToExport {
    fn from(target: Target) -> Self {
        let (pipeline, reservation, occurrence, arrival, deadline, queue, user) =
            Default::default();
        let (step, threads_per_core, max_time) = Default::default();
        Self {
            target,
            pipeline,
            reservation,
            occurrence,
            arrival,
            deadline,
            queue,
            user,
            step,
            threads_per_core,
            max_time,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
pub(crate) struct WhichDeliveries {
    /// Any text that stands for one cluster.
    pub target: String,
    /// List the bookings that arrive up to this time.
    #[param(inline)]
    pub until: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Deliveries {
    /// How the name of each of this database's bookings begins.
    pub prefix: String,
    /// The bookings that are placed and whose deadline has not passed.
    pub booked: Vec<Subject>,
    /// What the target had when it was last looked at.
    pub delivered: Vec<Delivery>,
    /// Other targets that were last seen to have bookings that are still to end.
    pub elsewhere: Vec<String>,
}

/// All that a target has booked for us.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct DeliveryList(pub Vec<Delivery>);

pub(crate) const EXPORT: UseCase<(Query<WhatToExport>, Query<Options>), Export> = UseCase {
    name: "export",
    route: Route(Get, "/export"),
    rights: Rights::READ,
    about: "Export an estimate or a booking",
    reply: Success::Ok("It in the target's terms"),
    run: |service, _, (Query(mut what), Query(options))| {
        what.pipeline = names::resolve_any(&service.store, what.pipeline)?;
        export(service, what, &options)
    },
};

pub(crate) const GET_DELIVERIES: UseCase<Query<WhichDeliveries>, Deliveries> = UseCase {
    name: "get_deliveries",
    route: Route(Get, "/deliveries"),
    rights: Rights::READ,
    about: "Get what another cluster should have booked, and what it last had",
    reply: Success::Ok("Up to 10,000 bookings"),
    run: |service, _, Query(which)| deliveries(service, &which),
};

pub(crate) const SET_DELIVERIES: UseCase<(Query<WhichDeliveries>, Json<DeliveryList>), ()> =
    UseCase {
        name: "set_deliveries",
        route: Route(Put, "/deliveries"),
        rights: Rights::ADMIN,
        about: "Record what another cluster has booked",
        reply: Success::NoContent("It replaces the earlier record"),
        run: |service, by, (Query(WhichDeliveries { target, .. }), Json(DeliveryList(all)))| {
            check_name("target", &target)?;
            let change = by.did("apply", format!("{} in {target:?}", count(all.len(), "booking")));
            let applied = service.store.write(|tx| {
                tx.set_deliveries(&target, &all)?;
                tx.audit(service.clock.now(), &change)?;
                tx.applied_bookings()
            })?;
            service.engine.execute(by, Command::Applied(applied)).map(drop)
        },
    };

fn export(service: &Service, what: WhatToExport, options: &Options) -> Result<Export> {
    let WhatToExport { target, occurrence, arrival, deadline, threads_per_core, max_time, .. } =
        what;
    let sizing = Options {
        right_size: options.right_size,
        kill_risk: options.kill_risk,
        ..Options::default()
    };
    let (mut subject, mut advice) = match (&what.pipeline, what.reservation) {
        (Some(pipeline), None) if occurrence.is_none() => {
            let mut advice = Advice::new(service, Some(pipeline), options)?;
            let subject = match estimated(service, pipeline, options, arrival, deadline) {
                Err(why @ Error::NoEstimate { .. }) if arrival.or(deadline).is_none() => {
                    advice.newest_as_subject().ok_or(why)?
                }
                outcome => outcome?,
            };
            (subject, advice)
        }
        (None, Some(id)) if arrival.or(deadline).is_none() && *options == sizing => {
            service.engine.catch_up()?;
            let definition = reservations::stored(&service.store, id)?.definition;
            // Its jobs are sized as its estimate was, unless the request says otherwise.
            let options = options.or(&definition.sizing.clone().unwrap_or_default().options);
            let advice = Advice::new(service, definition.pipeline.as_deref(), &options)?;
            (booked(service, id, &definition, occurrence)?, advice)
        }
        _ => {
            return Err(Error::Invalid(
                "give a pipeline, or else a reservation, which has its own times and estimate"
                    .into(),
            ));
        }
    };
    subject = subject.like(advice.newest.as_ref());
    (subject.queue, subject.user) =
        (what.queue.unwrap_or(subject.queue), what.user.or(subject.user));
    if let Some(wanted) = &what.step {
        let known: Vec<_> = advice.steps.iter().map(|step| step.name.clone()).collect();
        advice.steps.retain(|step| step.name == *wanted);
        if advice.steps.is_empty() {
            return Err(Error::Invalid(invalid!("there is no step {wanted:?} among {known:?}")));
        }
    }
    let name = subject.slot.as_ref().map(|slot| &slot.name);
    let delivered =
        name.map(|name| service.store.read(|tx| tx.delivered_with_id(name))).transpose()?;
    let booked_as =
        delivered.flatten().and_then(|Delivery { id, queue, obstacle, start, end, .. }| {
            Some(Booked { id: id?, queue, obstacle, start, end })
        });
    let circumstances = Circumstances {
        now: Timestamp(service.clock.now()),
        booked_as,
        steps: advice.steps,
        right_size: advice.right_size,
        slurm: SlurmLimits { threads_per_core, max_time },
    };
    let export = target.export(&subject, circumstances).map_err(Error::invalid)?;
    Ok(Export { warnings: advice.warnings, ..export })
}

fn deliveries(
    service: &Service,
    WhichDeliveries { target, until }: &WhichDeliveries,
) -> Result<Deliveries> {
    service.engine.catch_up()?;
    service.store.read(|tx| {
        let prefix = prefix(tx)?;
        let rows =
            tx.placed_bookings(until.map_or(service.clock.now(), |at| at.0), MAX_DELIVERIES + 1)?;
        if rows.len() > MAX_DELIVERIES {
            let message = invalid!("more than {MAX_DELIVERIES} bookings arrive by then");
            return Err(Error::Invalid(message));
        }
        let mut booked = Vec::new();
        for own in rows.chunk_by(|a, b| a.id.reservation == b.id.reservation) {
            let id = own[0].id.reservation;
            let definition = tx.reservation(id)?.ok_or(CalendarError::Unknown(id))?.definition;
            // A server that is given itself as a target must not copy its copies.
            if !definition.title().starts_with(&prefix) {
                let newest = newest_run(tx, definition.pipeline.as_deref())?;
                let subject =
                    |booking| subject(&prefix, &definition, booking).like(newest.as_ref());
                booked.extend(own.iter().map(subject));
            }
        }
        let (delivered, elsewhere) =
            (tx.deliveries(target)?, tx.other_targets(target, service.clock.now())?);
        Ok(Deliveries { prefix, booked, delivered, elsewhere })
    })
}

fn estimated(
    service: &Service,
    pipeline: &str,
    options: &Options,
    arrival: Option<Timestamp>,
    deadline: Option<Timestamp>,
) -> Result<Subject> {
    let options = Options { at: options.at.or(arrival), ..options.clone() };
    let estimate = service.estimator.estimate(pipeline, &service.estimator.settings(&options)?)?;
    let length = estimate.skyline.span().end;
    let slot = arrival.or(deadline.map(|_| Timestamp(service.clock.now()))).map(|arrival| Slot {
        name: plain(&format!("{}-{}", arrival.0 / SECOND, pipeline)),
        arrival,
        start: arrival,
        deadline: deadline.unwrap_or(Timestamp(arrival.0 + 2 * length)),
    });
    if slot.as_ref().is_some_and(|slot| slot.deadline.0 - slot.arrival.0 < length) {
        let message = "the estimate is longer than the time from the arrival to the deadline";
        return Err(Error::Invalid(message.into()));
    }
    let newest = service.store.read(|tx| newest_run(tx, Some(pipeline)))?;
    Ok(Subject {
        title: pipeline.into(),
        queue: queue_of(newest.as_ref()),
        skyline: estimate.skyline,
        container_sizes: estimate.container_sizes,
        slot,
        ..Subject::default()
    })
}

fn booked(
    service: &Service,
    reservation: ReservationId,
    definition: &Definition,
    occurrence: Option<u32>,
) -> Result<Subject> {
    let (prefix, row) = service.store.read(|tx| {
        let row = match occurrence {
            Some(number) => tx.bookings(reservation, number, true, 1)?.pop(),
            None => tx.current_booking(reservation)?,
        };
        Ok::<_, Error>((prefix(tx)?, row))
    })?;
    let asked = |booking: &Booking| occurrence.is_none_or(|n| n == booking.id.occurrence);
    let missing = BookingId { reservation, occurrence: occurrence.unwrap_or_default() };
    let booking = row
        .map(|row| row.booking)
        .filter(asked)
        .ok_or(CalendarError::UnknownOccurrence(missing))?;
    if booking.status != BookingStatus::Placed || booking.closed {
        let message = invalid!("that occurrence of reservation {reservation} holds no capacity");
        return Err(Error::Invalid(message));
    }
    Ok(subject(&prefix, definition, &booking))
}

fn newest_run(tx: &Tx, pipeline: Option<&str>) -> Result<Option<Run>> {
    let runs = pipeline.map(|name| tx.included_runs(name, 1)).transpose()?;
    Ok(runs.and_then(|mut runs| runs.pop()))
}

/// It sets this database's bookings apart from another's on the same cluster.
fn prefix(tx: &Tx) -> Result<String> {
    Ok(format!("skyline-{}-", tx.tag()?))
}

fn subject(prefix: &str, definition: &Definition, booking: &Booking) -> Subject {
    Subject {
        title: definition.title().into(),
        queue: definition.queue.clone(),
        user: definition.user.clone(),
        skyline: booking.shape.skyline.clone(),
        container_sizes: booking.shape.sizes(),
        undersized: booking.undersized,
        slot: Some(Slot {
            name: Delivery::name(prefix, booking.id),
            arrival: Timestamp(booking.window.start),
            start: Timestamp(booking.start_ms),
            deadline: Timestamp(booking.window.end),
        }),
        ..Subject::default()
    }
}

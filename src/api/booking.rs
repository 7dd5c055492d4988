//! Turns a request for a reservation into its definition, and books that.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::{PartialSchema, ToSchema};

use super::idempotency;
use super::occurrences::OccurrenceView;
pub(crate) use super::repeat::Repeat;
use super::request::{Description, DryRun, Json, Message, Part, Path};
use super::reservations::{self, GET_RESERVATION, ReservationView};
use super::use_case::Method::{Post, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::{Command, Reply};
use crate::estimate::Options;
use crate::model::time::{Duration, Timestamp};
use crate::model::{Millis, Recurrence, ReservationId, Resources, Skyline, Window};
use crate::plan::{
    Accepted, CalendarError, Definition, Demand, IdempotencyKey, Interpreter, Need, Placement,
    Reservation, Sizing, Stage, Timing,
};
use crate::service::{Caller, Error, Result, Rights, Service, following, names};
use crate::store::BookingRow;

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&RESERVE, &UPDATE_RESERVATION];

/// It books `stages`, or a `skyline`, or else the estimate of its `pipeline`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReservationRequest {
    /// Its runs join the reservation by this name.
    pub pipeline: Option<String>,
    pub name: Option<String>,
    /// By default the only queue, or the one named `default`.
    pub queue: Option<String>,
    /// The partition to book in.
    pub label: Option<String>,
    pub user: Option<String>,
    /// When capacity is lost, the lowest is dropped first. By default 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// The earliest that the run can start; by default now. With `repeat`, when that begins.
    pub arrival: Option<Timestamp>,
    /// The latest that it may end. With `repeat`, only its distance from `arrival` counts.
    pub deadline: Option<Timestamp>,
    pub repeat: Option<Repeat>,
    pub placement: Option<Placement>,
    /// If the estimate or skyline does not fit, book as much of its beginning as does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub or_less: Option<bool>,
    /// How to make the estimate.
    pub estimate: Options,
    /// Set to false to keep today's estimate, whatever later runs do.
    pub follow: Option<bool>,
    /// Book each step of the pipeline with its own estimate, after the steps that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_step: Option<bool>,
    pub skyline: Option<Skyline>,
    /// The containers of a `skyline`, so that they can be checked against the nodes.
    pub container_sizes: Vec<Resources>,
    pub stages: Option<Vec<Stage>>,
    pub interpreter: Option<Interpreter>,
    /// How many applications make up a run. The booking is freed once that many have succeeded. By
    /// default as many as in the pipeline's recent runs, or one for each stage.
    pub jobs: Option<u32>,
    /// A name of your own for this request. Sending it again returns the same reservation. Other
    /// users' keys are apart from yours.
    pub key: Option<String>,
}

/// The `Idempotency-Key` header, which stands for a request's `key`.
#[derive(Default)]
pub(crate) struct KeyHeader(Option<String>);

impl Part for KeyHeader {
    fn write(self, message: &mut Message) {
        message.idempotency_key = self.0;
    }

    fn read(message: &mut Message) -> Result<Self> {
        Ok(Self(message.idempotency_key.take()))
    }

    fn describe(description: &mut Description) {
        let parameter = ParameterBuilder::new()
            .name("Idempotency-Key")
            .parameter_in(ParameterIn::Header)
            .description(Some("Stands for `key`"))
            .schema(Some(String::schema()));
        description.add_parameter(parameter.build());
    }
}

pub(crate) const RESERVE: UseCase<(DryRun, Json<ReservationRequest>, KeyHeader), ReservationView> =
    UseCase {
        name: "reserve",
        route: Route(Post, "/reservations"),
        rights: Rights::WRITE,
        about: "Make a reservation\n\n\
            If there is no room, the reply is 409 with a `shortfall`, the `competing` \
            reservations and the `earliest_start` that would work.",
        reply: Success::Created {
            about: "Booked",
            otherwise: Some("A dry run, or a key sent again"),
            id: |booked| booked.id.filter(|_| booked.is_new).map(|id| id.0),
        },
        run: |service, by, (DryRun(dry_run), Json(mut request), KeyHeader(header))| {
            if header.is_some_and(|key| *request.key.get_or_insert(key.clone()) != key) {
                return invalid("key and Idempotency-Key differ");
            }
            request.user = by.user_or(request.user);
            let key = key_of(&request);
            match key.as_ref().map(|key| made_with(service, key)).transpose()?.flatten() {
                Some(earlier) => GET_RESERVATION.call(service, by, Path(earlier)),
                None => book(service, by, request, key, None, dry_run),
            }
        },
    };

pub(crate) const UPDATE_RESERVATION: UseCase<
    (Path<ReservationId>, DryRun, Json<ReservationRequest>),
    ReservationView,
> = UseCase {
    name: "update",
    route: Route(Put, "/reservations/{id}"),
    rights: Rights::WRITE,
    about: "Update a reservation\n\n\
            The body gives its times anew. Whatever else the body leaves out stays as it is. If \
            the result does not fit, the old bookings stay.",
    reply: Success::Ok("As it is now"),
    run: |service, by, (Path(id), DryRun(dry_run), Json(mut request))| {
        reservations::require_owner(&service.store, by, id)?;
        // It stays its owner's, unless an admin names another.
        request.user = request.user.filter(|_| by.is_admin());
        let (key, old) = (key_of(&request), reservations::stored(&service.store, id)?);
        book(service, by, request, key, Some(&old), dry_run)
    },
};

/// Gives a request a key that follows from what it asks for. Sending it again then books nothing more,
/// until what it booked is cancelled.
pub(crate) fn at_most_once(
    service: &Service,
    by: &Caller,
    request: ReservationRequest,
) -> Result<ReservationRequest> {
    let digest = idempotency::digest(serde_json::to_value(&request).expect("it is plain data"));
    let is_spent = |earlier: &Reservation| {
        let owner = earlier.definition.key.as_ref().map(|key| &key.user);
        earlier.cancelled && owner == Some(&by.user_or(None))
    };
    let key = |number: u32| format!("console-{digest:.24}-{number}");
    let mut number = 0;
    while service.store.read(|tx| tx.reservations_with_key(&key(number)))?.iter().any(is_spent) {
        number += 1;
    }
    Ok(ReservationRequest { key: Some(key(number)), ..request })
}

fn invalid<T>(message: impl ToString) -> Result<T> {
    Err(Error::invalid(message))
}

fn key_of(request: &ReservationRequest) -> Option<IdempotencyKey> {
    let (user, name) = (request.user.clone(), request.key.clone()?);
    let digest = idempotency::digest(serde_json::to_value(request).expect("it is plain data"));
    Some(IdempotencyKey { user, name, digest })
}

/// The engine checks keys too, but knows only those of reservations that are not over.
fn made_with(service: &Service, key: &IdempotencyKey) -> Result<Option<ReservationId>> {
    for earlier in service.store.read(|tx| tx.reservations_with_key(&key.name))? {
        match earlier.definition.key.as_ref().filter(|theirs| theirs.user == key.user) {
            Some(theirs) if theirs == key => return Ok(Some(earlier.id)),
            Some(_) => return Err(CalendarError::KeyReused(earlier.id).into()),
            None => {}
        }
    }
    Ok(None)
}

/// Makes a reservation, or updates the one that it `replaces`.
fn book(
    service: &Service,
    by: &Caller,
    request: ReservationRequest,
    key: Option<IdempotencyKey>,
    replaces: Option<&Reservation>,
    dry_run: bool,
) -> Result<ReservationView> {
    service.check_clock()?;
    let (old, mut warnings) = (replaces.map(|old| &*old.definition), Vec::new());
    let definition = define(service, request, key, old, &mut warnings)?;
    // This is read first, since nothing may fail once the reservation is made.
    let deadline = (definition.pipeline.as_ref())
        .map_or(Ok(None), |pipeline| service.store.read(|tx| tx.deadline(pipeline)))?;
    let (replaces, definition) = (replaces.map(|old| old.id), definition.into());
    let reply = service.engine.execute(by, Command::Reserve { replaces, definition, dry_run })?;
    let Reply::Reservation(accepted) = reply else { unreachable!("Reserve answers with one") };
    let Accepted { reservation, first, repeated, shortfalls } = *accepted;
    warnings.extend(deadline.and_then(|deadline| past_deadline(&deadline, &first.window)));
    let first = BookingRow { booking: first, ..BookingRow::default() };
    let view = ReservationView::new(&reservation, OccurrenceView::new(&first, service.clock.now()));
    let is_new = replaces.is_none() && !repeated;
    let id = view.id.filter(|_| !(dry_run && is_new));
    Ok(ReservationView { id, is_new: is_new && !dry_run, warnings, shortfalls, ..view })
}

/// A booking goes by its own window, which may end after the deadline that is set on its pipeline.
fn past_deadline(deadline: &Recurrence, window: &Range<Millis>) -> Option<String> {
    let due = Timestamp(deadline.deadline_near(window.clone()).filter(|due| window.contains(due))?);
    Some(format!("it may be placed to end after the pipeline's own deadline of {due}"))
}

/// What the request leaves out comes from the `old` definition, or else is the default.
fn define(
    service: &Service,
    mut request: ReservationRequest,
    key: Option<IdempotencyKey>,
    old: Option<&Definition>,
    warnings: &mut Vec<String>,
) -> Result<Definition> {
    request.check()?;
    let names_no_need = request.pipeline.is_none() && !request.gives_its_need();
    request.pipeline = names::resolve_any(&service.store, request.pipeline)?
        .or(old.and_then(|old| old.pipeline.clone()));
    let timing = timing(service, &request, old.and_then(Definition::recurrence), warnings)?;
    let queue = match request.queue.take().or(old.map(|old| old.queue.clone())) {
        Some(queue) => queue,
        None => service.engine.read(|engine| engine.scheduler().default_queue().into())?,
    };
    let (need, sizing) = match old {
        Some(old) if names_no_need && old.sizing.is_none() => {
            (Need { jobs: request.jobs.unwrap_or(old.need.jobs), ..old.need.clone() }, None)
        }
        _ => need(service, &request, &queue, &timing, old, warnings)?,
    };
    let is_whole = matches!(need.usual, Demand::Whole(_));
    Ok(Definition {
        name: request.name.or(old.and_then(|old| old.name.clone())),
        pipeline: request.pipeline,
        queue,
        label: request.label.or(old.and_then(|old| old.label.clone())),
        user: request.user.or(old.and_then(|old| old.user.clone())),
        priority: request.priority.or(old.map(|old| old.priority)).unwrap_or_default(),
        placement: request.placement.or(old.map(|old| old.placement)).unwrap_or_default(),
        or_less: is_whole && request.or_less.or(old.map(|old| old.or_less)).unwrap_or(false),
        timing,
        need,
        sizing,
        key,
    })
}

impl ReservationRequest {
    fn gives_its_need(&self) -> bool {
        self.skyline.is_some() || self.stages.is_some()
    }

    fn check(&self) -> Result<()> {
        if self.gives_its_need()
            && (self.estimate != Options::default() || self.follow == Some(true))
        {
            invalid("a skyline or stages are booked as given, with no estimate to set or follow")
        } else if (self.interpreter.is_some() && self.stages.is_none())
            || (!self.container_sizes.is_empty() && self.skyline.is_none())
        {
            invalid("interpreter goes with stages, and container_sizes with a skyline")
        } else if self.by_step == Some(true) && self.gives_its_need() {
            invalid("by_step books a pipeline's own steps, so it takes no skyline or stages")
        } else if self.or_less == Some(true)
            && (self.stages.is_some() || self.by_step == Some(true))
        {
            invalid("stages and steps are booked whole, so or_less does not go with them")
        } else {
            Ok(())
        }
    }
}

fn timing(
    service: &Service,
    request: &ReservationRequest,
    old: Option<&Recurrence>,
    warnings: &mut Vec<String>,
) -> Result<Timing> {
    let now = service.clock.now();
    let arrival = request.arrival.unwrap_or(Timestamp(now));
    let Some(repeat) = request.repeat.clone() else {
        let Some(deadline) = request.deadline else {
            return invalid("it needs a deadline, or to repeat");
        };
        return Ok(Timing::Once { arrival_ms: arrival.0, deadline_ms: deadline.0 });
    };
    let new = repeat.recurrence(service, request.pipeline.as_deref(), arrival, warnings)?;
    let window = match (new.window, request.deadline) {
        (window, None) => window,
        // A deadline on its own would mean a length only by accident of when it was sent.
        (None, Some(deadline)) if request.arrival.is_some() => {
            let length = Duration::try_from(deadline.0 - arrival.0);
            Some(Window::Within(length.or_else(|_| {
                invalid("the deadline must be after the arrival, by ten years at most")
            })?))
        }
        _ => {
            return invalid("to repeat, give one of by, within, or an arrival with a deadline");
        }
    };
    // An update that does not say when it begins goes on as it was.
    let goes_on = old.filter(|old| old.pattern == new.pattern && request.arrival.is_none());
    Ok(Timing::Repeats(Recurrence {
        window,
        from: goes_on.map_or(new.from, |old| old.from),
        ..new
    }))
}

fn need(
    service: &Service,
    request: &ReservationRequest,
    queue: &str,
    timing: &Timing,
    old: Option<&Definition>,
    warnings: &mut Vec<String>,
) -> Result<(Need, Option<Sizing>)> {
    let jobs = request.jobs.or(old.and_then(Definition::jobs_given));
    let demand = match (&request.skyline, &request.stages, &request.pipeline) {
        (Some(skyline), None, _) => Demand::whole(skyline, request.container_sizes.clone()),
        (None, Some(stages), _) => {
            Demand::stages(request.interpreter.unwrap_or_default(), stages.clone())
        }
        (None, None, Some(pipeline)) => {
            let old = old.and_then(|old| old.sizing.as_ref());
            let sizing = Sizing {
                options: request
                    .estimate
                    .or(old.map_or(&service.config.estimates, |old| &old.options)),
                jobs,
                follows: request.follow.or(old.map(|old| old.follows)).unwrap_or(true),
                by_step: request.by_step.or(old.map(|old| old.by_step)).unwrap_or(false),
                shares_margin: service
                    .engine
                    .read(|engine| engine.scheduler().cluster().shares_margins(queue))?,
            };
            return Ok((
                following::estimated_need(service, pipeline, &sizing, timing, warnings)?,
                Some(sizing),
            ));
        }
        _ => return invalid("it needs a pipeline to estimate, or either a skyline or stages"),
    };
    let demand = demand?;
    Ok((Need { jobs: jobs.unwrap_or(demand.usual_jobs()), ..demand.into() }, None))
}

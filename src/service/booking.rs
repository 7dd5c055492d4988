//! Turns a request for a reservation into its definition, and books that.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::following::Source;
use super::{Caller, Error, ReservationView, Result, Role, ScheduleOptions, Service, clock, now};
use crate::estimate::Options;
use crate::model::time::{Duration, Timestamp, Zone};
use crate::model::{Clock, Cron, Pattern, Recurrence, ReservationId, Resources, Skyline, Window};
use crate::plan::{Definition, Demand, Denial, Interpreter, Key, Need, Placement, Stage, Timing};
use crate::store::BookingRow;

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
    /// When capacity is lost, the lowest is dropped first.
    pub priority: i32,
    /// The earliest that the run can start; by default now. With `repeat`, when that begins.
    pub arrival: Option<Timestamp>,
    /// The latest that it may end. With `repeat`, only its distance from `arrival` counts.
    pub deadline: Option<Timestamp>,
    pub repeat: Option<Repeat>,
    pub placement: Option<Placement>,
    /// If the estimate or skyline does not fit, book as much of its beginning as does.
    pub or_less: bool,
    /// How to make the estimate.
    pub estimate: Options,
    /// Set to false to keep today's estimate, whatever later runs do.
    pub follow: Option<bool>,
    pub skyline: Option<Skyline>,
    /// The containers of a `skyline`, so that they can be checked against the nodes.
    pub container_sizes: Vec<Resources>,
    pub stages: Option<Vec<Stage>>,
    pub interpreter: Option<Interpreter>,
    /// How many applications make up a run. The booking is freed once that many have succeeded. By
    /// default as many as in the pipeline's recent runs, or one for each stage.
    pub jobs: Option<u32>,
    /// A name of your own for this request. Sending it again returns the same reservation.
    pub key: Option<String>,
}

/// With neither `cron` nor `every`, it is the schedule that was detected for the pipeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Repeat {
    /// Arrive at these times, like "0 2 * * *"
    #[arg(long, value_name = "LINE", conflicts_with = "every")]
    pub cron: Option<Cron>,
    /// Arrive at this fixed period, like 6h, counted from the first arrival
    #[arg(long, value_name = "DURATION")]
    pub every: Option<Duration>,
    /// The zone of the clock times, like Europe/London (default: UTC)
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<Zone>,
    /// Each is due at this time of day, like 06:00 (default: when the next arrives)
    #[arg(long, value_name = "HH:MM", conflicts_with = "within")]
    pub by: Option<Clock>,
    /// Each is due this long after it arrives
    #[arg(long, value_name = "DURATION")]
    pub within: Option<Duration>,
    /// No arrival after this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    pub until: Option<Timestamp>,
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}

impl Service {
    /// Makes a reservation, or with `replaces` updates one. Also returns whether it is a new one.
    pub fn reserve(
        &self,
        by: &Caller,
        replaces: Option<ReservationId>,
        mut request: ReservationRequest,
        dry_run: bool,
    ) -> Result<(ReservationView, bool)> {
        by.require(Role::Write)?;
        clock::check()?;
        request.user = match replaces {
            // It stays its owner's, unless an admin names another.
            Some(id) => {
                self.require_booker(by, id).map(|()| request.user.filter(|_| by.is_admin()))?
            }
            None => by.user_or(request.user),
        };
        let digest = hex::encode(Sha256::digest(serde_json::to_vec(&request).unwrap_or_default()));
        let key = request.key.take().map(|name| Key { name, digest });
        // The engine knows only the keys of reservations that are not over.
        let earlier = key
            .as_ref()
            .filter(|_| replaces.is_none())
            .map(|key| self.store.read(|tx| tx.reservation_with_key(&key.name)));
        if let Some(earlier) = earlier.transpose()?.flatten() {
            let same =
                (earlier.definition.key == key).then_some(()).ok_or(Denial::KeyReused(earlier.id));
            return same
                .map_err(Into::into)
                .and_then(|()| Ok((self.reservation(earlier.id)?, false)));
        }
        let old =
            replaces.map(|id| self.stored_reservation(id)).transpose()?.map(|old| old.definition);

        let timing = self.timing(&request, old.as_deref().and_then(Definition::recurrence))?;
        let (need, follows) = self.need(&request, &timing)?;
        let ReservationRequest {
            name,
            pipeline,
            queue,
            label,
            user,
            priority,
            placement,
            or_less,
            ..
        } = request;
        let by = by.clone();
        let accepted = self.command(move |engine, audit| {
            let queue = queue.or(old.as_ref().map(|old| old.queue.clone()));
            let definition = Definition {
                name,
                pipeline,
                queue: queue.unwrap_or_else(|| engine.scheduler().default_queue().into()),
                label: label.or(old.as_ref().and_then(|old| old.label.clone())),
                user: user.or(old.and_then(|old| old.user.clone())),
                priority,
                placement: placement.unwrap_or_default(),
                timing,
                need,
                or_less,
                follows,
                key,
            };
            let title = definition.title().to_owned();
            let accepted = engine.reserve(replaces, definition, dry_run)?;
            if !dry_run && !accepted.repeated {
                let action = if replaces.is_some() { "update" } else { "reserve" };
                audit.push(
                    by.did(action, format!("reservation {}, {title:?}", accepted.reservation.id)),
                );
            }
            Ok(accepted)
        })?;
        let is_new = replaces.is_none() && !accepted.repeated;
        let first = BookingRow { booking: accepted.first, ..BookingRow::default() };
        let view = ReservationView::new(&accepted.reservation, &first);
        Ok((
            ReservationView { id: view.id.filter(|_| !(dry_run && is_new)), ..view },
            is_new && !dry_run,
        ))
    }

    fn timing(&self, request: &ReservationRequest, old: Option<&Recurrence>) -> Result<Timing> {
        let arrival = request.arrival.unwrap_or(Timestamp(now()));
        let Some(repeat) = request.repeat.clone() else {
            let Some(deadline) = request.deadline else {
                return invalid("it needs a deadline, or to repeat");
            };
            return Ok(Timing::Once { arrival_ms: arrival.0, deadline_ms: deadline.0 });
        };
        let timezone = repeat.timezone.unwrap_or(Zone::UTC);
        let (pattern, from) = match (repeat.cron, repeat.every, &request.pipeline) {
            (Some(cron), None, _) => (Pattern::Cron(cron), arrival),
            (None, Some(period), _) => (Pattern::Every(period), arrival),
            (None, None, Some(pipeline)) => {
                let options = ScheduleOptions { timezone: Some(timezone.clone()) };
                let Some(schedule) = self.pipeline(pipeline, &options)?.schedule else {
                    return invalid(format!(
                        "{pipeline:?} has no schedule to go by; give cron or every"
                    ));
                };
                match schedule.pattern(&timezone) {
                    (Pattern::Every(period), due) => {
                        let later = (arrival.0 - due)
                            .max(0)
                            .unsigned_abs()
                            .div_ceil(period.0.unsigned_abs());
                        (Pattern::Every(period), Timestamp(due + later as i64 * period.0))
                    }
                    (cron, _) => (cron, arrival),
                }
            }
            _ => return invalid("to repeat, it needs either cron or every"),
        };
        let window = match (repeat.within, repeat.by, request.deadline) {
            (None, None, None) => None,
            (Some(length), None, None) => Some(Window::Within(length)),
            (None, Some(clock), None) => Some(Window::By(clock)),
            // A deadline on its own would mean a length only by accident of when it was sent.
            (None, None, Some(deadline)) if request.arrival.is_some() => {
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
        let from = old
            .filter(|old| old.pattern == pattern && request.arrival.is_none())
            .map_or(from, |old| old.from);
        Ok(Timing::Repeats(Recurrence { pattern, timezone, window, from, until: repeat.until }))
    }

    /// Also returns how to keep it up to date, if it is to follow an estimate.
    fn need(
        &self,
        request: &ReservationRequest,
        timing: &Timing,
    ) -> Result<(Need, Option<serde_json::Value>)> {
        let ReservationRequest {
            skyline,
            container_sizes,
            stages,
            interpreter,
            estimate,
            jobs,
            ..
        } = request;
        let estimated = skyline.is_none() && stages.is_none();
        if !estimated && (*estimate != Options::default() || request.follow == Some(true)) {
            return invalid(
                "a skyline or stages are booked as given, with no estimate to set or follow",
            );
        } else if (interpreter.is_some() && stages.is_none())
            || (!container_sizes.is_empty() && skyline.is_none())
        {
            return invalid("interpreter goes with stages, and container_sizes with a skyline");
        }
        if request.or_less && stages.is_some() {
            return invalid("stages are booked whole, so or_less does not go with them");
        }
        let (demand, usual_jobs) = match (skyline, stages, &request.pipeline) {
            (Some(skyline), None, _) => (Demand::whole(skyline, container_sizes.clone()), 1),
            (None, Some(stages), _) => {
                let interpreter = interpreter.unwrap_or_default();
                let jobs = if interpreter == Interpreter::Any { 1 } else { stages.len() as u32 };
                (Demand::stages(interpreter, stages.clone()), jobs)
            }
            (None, None, Some(pipeline)) => {
                let source = Source { estimate: estimate.clone(), jobs: *jobs };
                let follows =
                    serde_json::to_value(&source).ok().filter(|_| request.follow != Some(false));
                return Ok((self.estimated_need(pipeline, &source, timing)?, follows));
            }
            _ => return invalid("it needs a pipeline to estimate, or either a skyline or stages"),
        };
        Ok((
            Need { jobs: jobs.unwrap_or(usual_jobs), ..demand.map_err(Error::Invalid)?.into() },
            None,
        ))
    }
}

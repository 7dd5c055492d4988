//! Looks at the deadlines that are open or just past, and gives an event for each change.
//!
//! A deadline is a pipeline's own, one from downstream, or a booking's. What was last said of each is
//! in the database, so a restart neither repeats an event nor loses one.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use super::standings::{self, RECENT, Standing};
use super::{Caller, Result, Service, deadlines, dependencies, observed};
use crate::engine::Command;
use crate::model::time::{DAY, MINUTE, SECOND, Timestamp};
use crate::model::{Millis, ReservationId, Status};
use crate::plan::{PlanEvent, StepProgress};
use crate::store::Tx;
use crate::workflow::Occurrence;

/// How long the state of a deadline is kept, for the metrics.
pub(crate) const REMEMBERED: Millis = 7 * DAY;
/// An open deadline is looked at so many times in its window, with pauses between these two.
const LOOKS: Millis = 200;
const PAUSES: [Millis; 2] = [SECOND, 30 * SECOND];

/// For each pipeline, what it was last looked at with, and when to look again if that is unchanged.
#[derive(Default)]
pub(crate) struct Monitor(Mutex<HashMap<String, (Inputs, Millis)>>);

/// Whatever calls for another look as soon as it changes.
#[derive(Clone, Copy, Default, PartialEq)]
struct Inputs {
    revision: Option<i64>,
    bookings: u32,
    /// When it was given a deadline apart from any booking.
    deadline_since: Option<Millis>,
}

impl Monitor {
    pub fn look(&self, service: &Service) -> Result<()> {
        let mut looks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = service.clock.now();
        let mut all = service.store.read(|tx| inputs(tx, service, now))?;
        // One that has lost its deadline gets a last look, which clears its warnings.
        let gone: Vec<_> = looks.extract_if(|pipeline, _| !all.contains_key(pipeline)).collect();
        all.retain(|name, is| looks.get(name).is_none_or(|(was, next)| was != is || *next <= now));
        all.extend(gone.into_iter().map(|(pipeline, _)| (pipeline, Inputs::default())));
        if all.is_empty() {
            return Ok(());
        }
        let live = observed::live_runs(service)?;
        for (pipeline, inputs) in all {
            let since = inputs.deadline_since.unwrap_or(0);
            let (standings, arrival) = service
                .store
                .read(|tx| standings::of(tx, &service.config, &pipeline, since, &live, now))?;
            let looks_due = standings.iter().filter_map(|one| next_look(&one.occurrence, now));
            let next = looks_due.chain(arrival).fold(now + MINUTE, Millis::min);
            announce(service, &pipeline, &standings, now)?;
            standings.iter().try_for_each(|standing| follow_run(service, standing))?;
            if inputs != Inputs::default() {
                looks.insert(pipeline, (inputs, next));
            }
        }
        Ok(())
    }

    /// For when a deadline or a dependency has changed.
    pub fn look_again(&self) {
        let mut looks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        looks.values_mut().for_each(|(_, next)| *next = 0);
    }
}

fn inputs(tx: &Tx, service: &Service, now: Millis) -> Result<BTreeMap<String, Inputs>> {
    let mut all = BTreeMap::<_, Inputs>::new();
    for (pipeline, since) in deadlines::pipelines(tx, &dependencies::links(tx, &service.config)?)? {
        all.entry(pipeline).or_default().deadline_since = Some(since);
    }
    for (pipeline, bookings) in tx.booked_pipelines(now - RECENT, now)? {
        all.entry(pipeline).or_default().bookings = bookings;
    }
    for (pipeline, inputs) in &mut all {
        inputs.revision = tx.revision(pipeline)?;
    }
    Ok(all)
}

/// `None` once its deadline is over. Logs of the time just before that come just after it.
fn next_look(
    &Occurrence { arrival_ms, deadline_ms, .. }: &Occurrence,
    now: Millis,
) -> Option<Millis> {
    let next = now + ((deadline_ms - arrival_ms) / LOOKS).clamp(PAUSES[0], PAUSES[1]);
    (now < deadline_ms + MINUTE)
        .then(|| if now < deadline_ms { next.min(deadline_ms) } else { next })
}

fn announce(service: &Service, pipeline: &str, standings: &[Standing], now: Millis) -> Result<()> {
    let mut known = service.store.read(|tx| tx.deadline_states(pipeline, now - RECENT))?;
    let mut changes = Vec::new();
    for standing in standings {
        let reservation = standing.booking.map_or(ReservationId::NONE, |id| id.reservation);
        let key = (standing.occurrence.arrival_ms, reservation);
        let old = known.remove(&key).unwrap_or_default();
        let new = standing.state(old, now);
        changes.extend((old != new).then_some((key, old, new, standing)));
    }
    // What is left and still to come has been removed, skipped or cancelled.
    known.retain(|_, state| state.deadline_ms > now);
    if changes.is_empty() && known.is_empty() {
        return Ok(());
    }
    service.store.write(|tx| {
        known.keys().try_for_each(|gone| tx.set_deadline_state(pipeline, *gone, None))?;
        for (key @ (_, reservation), old, new, standing) in changes {
            tx.set_deadline_state(pipeline, key, Some(new))?;
            let Some((kind, detail)) = standing.news(old, new) else { continue };
            tx.save_plan_event(&PlanEvent {
                at: Timestamp(now),
                kind,
                reservation,
                pipeline: Some(pipeline.into()),
                occurrences: standing.booking.iter().map(|id| id.occurrence).collect(),
                detail,
            })?;
        }
        Ok(())
    })
}

/// Keeps a booking in step with its run.
fn follow_run(service: &Service, standing: &Standing) -> Result<()> {
    if let Some(id) = standing.booking.filter(|_| standing.frees_room) {
        return service.engine.execute(&Caller::local(), Command::EndEarly(id)).map(drop);
    }
    let booking = standing.booking.filter(|_| standing.moves_steps);
    let Some((id, timeline)) = booking.zip(standing.judgement.timeline.as_ref()) else {
        return Ok(());
    };
    let started =
        timeline.steps().filter(|(_, step)| !step.has_failed()).filter_map(|(name, step)| {
            let end_ms = (step.status == Status::Succeeded).then_some(step.end_ms);
            Some((name.into(), StepProgress { start_ms: step.last_start_ms?, end_ms }))
        });
    service.engine.execute(&Caller::local(), Command::Progress(id, started.collect())).map(drop)
}

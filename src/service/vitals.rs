//! How the engine's thread is doing, for `/healthz`, the metrics and the log.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus::{Histogram, HistogramOpts};

use crate::clock::Clock;
use crate::engine::Changes;
use crate::model::Millis;
use crate::model::time::{MINUTE, SECOND};
use crate::plan::PlanEventKind;
use crate::scheduler::{Event, NodeRecord};

/// A transaction that takes longer has stalled.
const MAX_TURN: Millis = 5 * SECOND;
/// Storing an import of millions of runs takes less.
const MAX_WAIT_FOR_WRITER: Millis = 5 * MINUTE;
const BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unhealthy {
    #[error("the scheduler has stalled")]
    Stalled,
    #[error("the scheduler's last transaction failed; it is trying again")]
    Failing,
}

pub(crate) struct Vitals {
    pub queue_seconds: Histogram,
    pub commit_seconds: Histogram,
    pub panics: AtomicU64,
    /// How many sums the last recount found to be wrong.
    pub mismatches: AtomicU64,
    clock: Clock,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The monotonic time by which the thread should be done with what it is doing.
    done_by: Option<Millis>,
    failed: bool,
    replanning: Option<Replanning>,
}

struct Replanning {
    since: Millis,
    /// How many bookings were moved, dropped and restored.
    counts: [usize; 3],
}

impl Vitals {
    pub(super) fn new(clock: Clock) -> Self {
        let histogram = |name, help| {
            let options = HistogramOpts::new(name, help).buckets(BUCKETS.into());
            Histogram::with_opts(options).expect("its name and buckets are valid")
        };
        Self {
            queue_seconds: histogram(
                "skyline_engine_queue_seconds",
                "How long commands waited for the engine.",
            ),
            commit_seconds: histogram(
                "skyline_engine_commit_seconds",
                "How long each transaction held the engine, until it was on disk.",
            ),
            panics: AtomicU64::default(),
            mismatches: AtomicU64::default(),
            clock,
            state: Mutex::default(),
        }
    }

    /// It waits for neither the engine nor the database.
    pub fn health(&self) -> Result<(), Unhealthy> {
        match *self.state() {
            State { done_by: Some(at), .. } if self.clock.monotonic() > at => {
                Err(Unhealthy::Stalled)
            }
            State { failed: true, .. } => Err(Unhealthy::Failing),
            _ => Ok(()),
        }
    }

    pub(super) fn on_wait_for_writer(&self) {
        self.state().done_by = Some(self.clock.monotonic() + MAX_WAIT_FOR_WRITER);
    }

    pub(super) fn on_turn_begun(&self) {
        self.state().done_by = Some(self.clock.monotonic() + MAX_TURN);
    }

    pub(super) fn on_turn_ended(&self, failed: bool) {
        let mut state = self.state();
        (state.done_by, state.failed) = (None, failed);
    }

    pub(super) fn on_recount(&self, mismatches: &[String]) {
        self.mismatches.store(mismatches.len() as u64, Ordering::Relaxed);
        if let Some(first) = mismatches.first() {
            let count = mismatches.len();
            tracing::error!("{count} sums are wrong, which a restart puts right: {first}");
        }
    }

    /// Logs what a commit did to nodes, and what was done to the plan once that is complete.
    pub(super) fn log(&self, changes: &Changes, has_backlog: bool) {
        for event in &changes.events {
            match event {
                Event::Node(NodeRecord { spec, lost: true, .. }) => {
                    tracing::warn!("node {:?} is lost", spec.name);
                }
                Event::Node(NodeRecord { spec, draining, .. }) => {
                    let state = if *draining { "draining" } else { "active" };
                    tracing::info!("node {:?} is {state}, with {}", spec.name, spec.capacity);
                }
                _ => {}
            }
        }
        let now = self.clock.monotonic();
        let earlier = self.state().replanning.take();
        let mut replanning = earlier.unwrap_or(Replanning { since: now, counts: [0; 3] });
        let kinds = [PlanEventKind::Moved, PlanEventKind::Dropped, PlanEventKind::Restored];
        for (kind, count) in kinds.into_iter().zip(&mut replanning.counts) {
            let events = changes.calendar.events.iter().filter(|event| event.kind == kind);
            *count += events.map(|event| event.occurrences.len()).sum::<usize>();
        }
        if has_backlog {
            self.state().replanning = Some(replanning);
        } else if let Replanning { since, counts: counts @ [moved, dropped, restored] } = replanning
            && counts != [0; 3]
        {
            tracing::info!(
                "replanned in {} ms: {moved} bookings moved, {dropped} dropped, {restored} restored",
                now - since
            );
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

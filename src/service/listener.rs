//! The clock by which agents' silence is measured.
//!
//! It counts only time in which a heartbeat would have been heard. So it takes no notice of the wall
//! clock, and stands still while the process is paused or keeps a heartbeat waiting.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::clock::Clock;
use crate::model::Millis;

/// How often a server reads it, which is how a pause shows.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// The most that a gap between two readings counts for, and the longest that a heartbeat may wait.
const PATIENCE: Millis = 400;

#[derive(Clone)]
pub(super) struct Listener {
    clock: Clock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    listened_ms: Millis,
    /// This and the next are monotonic times.
    read_ms: Millis,
    /// How many of the heartbeats that are being answered came at each time.
    waiting: BTreeMap<Millis, usize>,
    /// The nodes that have reports in the engine's queue.
    queued: HashSet<String>,
}

/// A heartbeat counts as waiting until this is dropped.
pub(super) struct Waiting<'a>(&'a Listener, Millis);

/// A node's one place in the engine's queue, until this is dropped.
pub(super) struct Place(Listener, String);

impl Listener {
    pub fn new(clock: Clock) -> Self {
        let state = State { read_ms: clock.monotonic(), ..State::default() };
        Self { clock, state: Arc::new(Mutex::new(state)) }
    }

    pub fn now(&self) -> Millis {
        self.read().listened_ms
    }

    pub fn begin_heartbeat(&self) -> Waiting<'_> {
        let mut state = self.read();
        let came = state.read_ms;
        *state.waiting.entry(came).or_default() += 1;
        Waiting(self, came)
    }

    pub fn take_place(&self, node: &str) -> Option<Place> {
        let is_free = self.read().queued.insert(node.into());
        is_free.then(|| Place(self.clone(), node.into()))
    }

    fn read(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.monotonic();
        let gap = now - std::mem::replace(&mut state.read_ms, now);
        if state.waiting.first_key_value().is_none_or(|(came, _)| now - came <= PATIENCE) {
            state.listened_ms += gap.min(PATIENCE);
        }
        state
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let waiting = &mut self.0.read().waiting;
        match waiting.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = waiting.remove(&self.1),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.read().queued.remove(&self.1);
    }
}

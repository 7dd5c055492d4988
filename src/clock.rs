//! The clock, which is handed to whatever needs the time so that tests can set it.
//!
//! When its source steps back, it stands still until that has caught up. It follows only a step
//! back that undoes an earlier jump ahead, which it knows by a monotonic source. A new process
//! believes the system, or a clock that was once wrongly years ahead would stop the server for good.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::model::Millis;
use crate::model::time::MINUTE;

/// A smaller step is simply waited out.
pub(crate) const LARGE_STEP: Millis = MINUTE;

type Source = Arc<dyn Fn() -> Millis + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Clock {
    wall: Source,
    monotonic: Source,
    /// How far the first was ahead of the second at the start.
    origin: Millis,
    latest: Arc<AtomicI64>,
}

impl Clock {
    pub fn new(
        wall: impl Fn() -> Millis + Send + Sync + 'static,
        monotonic: impl Fn() -> Millis + Send + Sync + 'static,
    ) -> Self {
        let origin = wall() - monotonic();
        Self {
            wall: Arc::new(wall),
            monotonic: Arc::new(monotonic),
            origin,
            latest: Arc::default(),
        }
    }

    /// The machine's. Only the command line and the agent call this.
    pub fn system() -> &'static Self {
        static SYSTEM: LazyLock<Clock> = LazyLock::new(|| {
            let started = Instant::now();
            let wall = || {
                let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
                since_epoch.map_or(0, |since| since.as_millis() as Millis)
            };
            Clock::new(wall, move || started.elapsed().as_millis() as Millis)
        });
        &SYSTEM
    }

    pub fn now(&self) -> Millis {
        let time = (self.wall)();
        let latest = self.latest.fetch_max(time, Ordering::Relaxed).max(time);
        if latest - time > LARGE_STEP && time > self.without_steps() - LARGE_STEP {
            self.latest.store(time, Ordering::Relaxed);
            return time;
        }
        latest
    }

    /// For measuring how long something takes. It counts from no particular time.
    pub fn monotonic(&self) -> Millis {
        (self.monotonic)()
    }

    /// The time, less any large jump ahead since the start. It is for what cannot be undone.
    pub fn surely_passed(&self) -> Millis {
        self.now().min(self.without_steps() + LARGE_STEP)
    }

    /// How far its source has stepped back, and so how long it will stand still.
    pub fn stepped_back(&self) -> Millis {
        self.now() - (self.wall)()
    }

    fn without_steps(&self) -> Millis {
        self.origin + self.monotonic()
    }
}

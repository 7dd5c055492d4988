//! The clock, which is handed to whatever needs the time so that tests can set it.
//!
//! Its time never runs backwards: when its source steps back, it stands still until that has caught
//! up. A new process believes the system, or a clock that was once wrongly years ahead would stop
//! the server for good.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::model::Millis;

#[derive(Clone)]
pub(crate) struct Clock {
    source: Arc<dyn Fn() -> Millis + Send + Sync>,
    latest: Arc<AtomicI64>,
}

impl Clock {
    pub fn new(source: impl Fn() -> Millis + Send + Sync + 'static) -> Self {
        Self { source: Arc::new(source), latest: Arc::default() }
    }

    /// The machine's. Only the command line and the agent call this.
    pub fn system() -> &'static Self {
        static SYSTEM: LazyLock<Clock> = LazyLock::new(|| {
            Clock::new(|| {
                let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
                since_epoch.map_or(0, |since| since.as_millis() as Millis)
            })
        });
        &SYSTEM
    }

    pub fn now(&self) -> Millis {
        let time = (self.source)();
        self.latest.fetch_max(time, Ordering::Relaxed).max(time)
    }

    /// How far its source has stepped back, and so how long it will stand still.
    pub fn stepped_back(&self) -> Millis {
        self.now() - (self.source)()
    }
}

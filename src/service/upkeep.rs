//! What a server does unasked: it resizes reservations, looks at deadlines and sources, and prunes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::listener::TICK;
use super::{Caller, Error, Result, Service, failed_runs, following, monitor, retention, sources};
use crate::model::Millis;
use crate::model::time::{HOUR, MINUTE};

const PERIOD: Duration = Duration::from_secs(1);
const PRUNING_PERIOD: Millis = HOUR;
const RECOUNT_PERIOD: Millis = MINUTE;

/// What one round needs to know of those before it.
#[derive(Default)]
pub(crate) struct Upkeep {
    last_ms: Millis,
    /// Monotonic times.
    prune_at: Millis,
    recount_at: Millis,
}

/// Runs for a server's whole life. A lasting error is logged when it begins, not every second.
pub(crate) fn run(service: &Service) -> ! {
    let (mut upkeep, mut failing) = (Upkeep::default(), false);
    let started_ms = service.clock.now();
    loop {
        std::thread::sleep(PERIOD);
        let round = || upkeep.run_once(service).and(sources::notice_quiet(service, started_ms));
        let outcome = catch_unwind(AssertUnwindSafe(round))
            .unwrap_or_else(|_| Err(Error::Storage("upkeep met a bug, and goes on".into())));
        if let (Err(error), false) = (&outcome, failing) {
            tracing::error!("{error}");
        }
        failing = outcome.is_err();
    }
}

/// Runs for a server's whole life too, on a thread that waits for nothing else.
pub(crate) fn listen(service: &Service) -> ! {
    loop {
        std::thread::sleep(TICK);
        service.engine.listen();
    }
}

/// Brings reservations and events up to date with the history and the time.
pub(crate) fn keep_up(service: &Service) -> Result<()> {
    following::follow_estimates(service)?;
    failed_runs::announce(service)?;
    service.monitor.look(service)
}

impl Upkeep {
    pub fn run_once(&mut self, service: &Service) -> Result<()> {
        service.check_clock()?;
        let (now, monotonic) = (service.clock.now(), service.clock.monotonic());
        if now < std::mem::replace(&mut self.last_ms, now) {
            tracing::warn!("the clock was ahead and has been put right; bookings are restored");
            service.engine.load()?;
            service.monitor.look_again();
        }
        if self.recount_at <= monotonic {
            self.recount_at = monotonic + RECOUNT_PERIOD;
            service.engine.recount()?;
        }
        keep_up(service)?;
        if self.prune_at <= monotonic {
            self.prune_at = monotonic + PRUNING_PERIOD;
            let before = service.clock.surely_passed() - monitor::REMEMBERED;
            service.store.write(|tx| tx.forget_announcements(before))?;
            retention::prune(service, &Caller::local(), service.config.retention, false)?;
        }
        Ok(())
    }
}

//! What a server does unasked: it resizes reservations, and prunes.

use std::time::{Duration, Instant};

use super::{Caller, Result, Service, following, retention};

const PERIOD: Duration = Duration::from_secs(1);
const PRUNING_PERIOD: Duration = Duration::from_secs(3600);

/// Runs for a server's whole life. A lasting error is logged when it begins, not every second.
pub(crate) fn run(service: &Service) -> ! {
    let (mut pruned, mut failing) = (None::<Instant>, false);
    loop {
        std::thread::sleep(PERIOD);
        let outcome = run_once(service, &mut pruned);
        if let (Err(error), false) = (&outcome, failing) {
            tracing::error!("{error}");
        }
        failing = outcome.is_err();
    }
}

fn run_once(service: &Service, pruned: &mut Option<Instant>) -> Result<()> {
    service.check_clock()?;
    following::follow_estimates(service)?;
    if pruned.is_none_or(|last| last.elapsed() > PRUNING_PERIOD) {
        *pruned = Some(Instant::now());
        retention::prune(service, &Caller::local(), service.config.retention, false)?;
    }
    Ok(())
}

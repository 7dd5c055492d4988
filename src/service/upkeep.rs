//! What a server does unasked.

use std::time::{Duration, Instant};

use super::{Caller, Result, Service, clock};

const PERIOD: Duration = Duration::from_secs(1);
const PRUNING_PERIOD: Duration = Duration::from_secs(3600);

impl Service {
    /// For a server's whole life. A lasting trouble is logged when it begins, not every second.
    pub fn keep_up(&self) -> ! {
        let (mut pruned, mut troubled) = (None::<Instant>, false);
        loop {
            std::thread::sleep(PERIOD);
            let outcome = self.do_chores(&mut pruned);
            if let (Err(error), false) = (&outcome, troubled) {
                tracing::error!("{error}");
            }
            troubled = outcome.is_err();
        }
    }

    fn do_chores(&self, pruned: &mut Option<Instant>) -> Result<()> {
        clock::check()?;
        self.follow_estimates()?;
        if pruned.is_none_or(|last| last.elapsed() > PRUNING_PERIOD) {
            *pruned = Some(Instant::now());
            self.prune_by(&Caller::local(), self.config.retention, false)?;
        }
        Ok(())
    }
}

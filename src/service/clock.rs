//! The only reading of the clock.
//!
//! Within a process, time never runs backwards: when the system's clock steps back, it stands still
//! until that has caught up. A new process believes the system, or a clock that was once wrongly
//! years ahead would stop the server for good.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Error, Result};
use crate::model::Millis;
use crate::model::time::{MINUTE, Timestamp};

static LATEST: AtomicI64 = AtomicI64::new(0);

pub(crate) fn now() -> Millis {
    let system = system();
    LATEST.fetch_max(system, Ordering::Relaxed).max(system)
}

/// While time stands still for long, new work would be booked and started at the wrong times.
pub(super) fn check() -> Result<()> {
    let behind = now() - system();
    if behind > MINUTE { Err(Error::ClockBehind(behind)) } else { Ok(()) }
}

/// `seen` is when the plan last changed.
pub(super) fn warn_if_future(seen: Millis) {
    if seen > now() + MINUTE {
        tracing::warn!(
            "the plan has seen the time {}. If the clock was ahead then, bookings before it have \
             ended; restore a backup, or cancel those reservations and make them again",
            Timestamp(seen)
        );
    }
}

fn system() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

//! Counts the imports, backtests and calibrations that are under way.
//!
//! While there are any, a request for one estimate takes the cached one even if its calibration is
//! out of date, and does not queue behind them for a new one.

use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default)]
pub(super) struct BulkWork(AtomicUsize);

/// The work counts until this is dropped.
pub(super) struct UnderWay<'a>(&'a BulkWork);

impl BulkWork {
    pub fn begin(&self) -> UnderWay<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        UnderWay(self)
    }

    pub fn is_under_way(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A pool with one thread for each core.
pub(super) fn thread_pool(name: &'static str) -> std::io::Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().thread_name(move |index| format!("{name}-{index}"));
    pool.build().map_err(std::io::Error::other)
}

//! Sizes a container's cores from its CPU time.
//!
//! A log gives only the mean number of busy cores. A mean of 4 may be four threads throughout, or
//! one thread and then a short phase on every core, which fewer cores would lengthen. So a run is
//! taken to be of the second kind, as in Amdahl's law.

use super::samples::Sample;
use crate::model::Resource;

/// Cores are cut only as far as no run would take more than this many times as long.
pub(super) const MAX_SLOWDOWN: f64 = 1.25;
/// Fewer measured runs than this do not show how busy a job can be.
const MIN_RUNS: usize = 3;

/// One run's use of its cores.
#[derive(Clone, Copy)]
pub(super) struct CoreUse {
    allocated: f64,
    busy: f64,
}

impl CoreUse {
    pub fn of(sample: &Sample) -> Option<Self> {
        let allocated = Resource::Vcores.to_float(sample.requested.get(&Resource::Vcores));
        let busy = sample.busy_cores.filter(|_| allocated > 0.0)?;
        Some(Self { allocated, busy: busy.min(allocated) })
    }

    /// How many times as long it is expected to take on `cores`.
    pub fn slowdown(self, cores: f64) -> f64 {
        1.0 + self.parallel_share() * (self.allocated / cores - 1.0).max(0.0)
    }

    /// The most that it could be, if all its CPU time was on every core, and the rest was waiting.
    pub fn worst_slowdown(self, cores: f64) -> f64 {
        1.0 + self.busy * (1.0 / cores - 1.0 / self.allocated).max(0.0)
    }

    /// The share of its time in which every core was busy.
    fn parallel_share(self) -> f64 {
        if self.busy > 1.0 { (self.busy - 1.0) / (self.allocated - 1.0) } else { 0.0 }
    }

    fn fewest_cores(self) -> f64 {
        let parallel = self.parallel_share();
        (parallel * self.allocated / (parallel + MAX_SLOWDOWN - 1.0)).ceil().max(1.0)
    }
}

/// Whole cores, and never more than the newest run asked for. `None` without evidence.
pub(super) fn advise(samples: &[Sample]) -> Option<f64> {
    let newest = samples.last().filter(|newest| !newest.cores_are_fixed)?;
    let measured: Vec<_> =
        samples.iter().filter(|one| one.succeeded).filter_map(CoreUse::of).collect();
    let requested = Resource::Vcores.to_float(newest.requested.get(&Resource::Vcores));
    let fewest = measured.iter().map(|one| one.fewest_cores()).reduce(f64::max)?;
    (measured.len() >= MIN_RUNS && requested > 0.0).then_some(fewest.min(requested))
}

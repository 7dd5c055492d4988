//! The few figures about a pipeline's next run that a scheduler decides by.

use super::quantile;
use crate::model::{Job, Millis, Resource, Resources, Run};

/// Unlike an estimate, it promises nothing, and one earlier run is enough for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RunProfile {
    /// Of a median run, as [`bulk`] times milliseconds.
    pub area: f64,
    /// How long a slow run takes.
    pub length_ms: Millis,
    /// Few runs have a shorter job than the first, and few a longer one than the second.
    pub shortest_job_ms: Millis,
    pub longest_job_ms: Millis,
}

impl RunProfile {
    /// How many of the newest runs it is made from.
    pub const RUNS: usize = 20;

    /// `history` is oldest first.
    pub fn of(history: &[Run]) -> Option<Self> {
        let usable = history.iter().rev().filter(|run| run.is_whole() && !run.excluded);
        let runs: Vec<_> = usable.take(Self::RUNS).collect();
        let over_runs =
            |share, figure: fn(&Run) -> f64| quantile(runs.iter().map(|run| figure(run)), share);
        (!runs.is_empty()).then(|| Self {
            area: over_runs(0.5, area),
            length_ms: over_runs(0.95, |run| (run.end_ms() - run.start_ms()) as f64) as Millis,
            shortest_job_ms: over_runs(0.1, |run| job_lengths(run).fold(f64::MAX, f64::min))
                as Millis,
            longest_job_ms: over_runs(0.9, |run| job_lengths(run).fold(1.0, f64::max)) as Millis,
        })
    }
}

/// One number for how large a container is: the geometric mean of its memory and vcores.
pub(crate) fn bulk(size: &Resources) -> f64 {
    let [memory, vcores] = [Resource::Memory, Resource::Vcores].map(|one| size.get(&one).max(1));
    (memory as f64 * vcores as f64).sqrt()
}

fn area(run: &Run) -> f64 {
    let held = |when: std::ops::Range<Millis>, count| (when.end - when.start) as f64 * count as f64;
    run.spans().map(|span| bulk(&span.size) * held(span.when, span.count)).sum()
}

fn job_lengths(run: &Run) -> impl Iterator<Item = f64> {
    let started = run.jobs.iter().filter(|job| !job.containers.is_empty());
    started.map(|job: &Job| (job.end_ms() - job.start_ms) as f64)
}

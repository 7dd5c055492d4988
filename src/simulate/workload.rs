//! Turns a logged run into what a replay asks for, and when.
//!
//! A log gives the number of containers over time, and not which waited for which. So the oldest
//! container is taken to end first, and each is taken to depend on all that had ended before it
//! began. A run that never waits then holds exactly what it held in the log.

use std::collections::VecDeque;

use crate::model::{Containers, Job, Millis, Resources, Run};

/// Equal containers of one job that are asked for together.
#[derive(Debug)]
pub(super) struct Wave {
    pub job: usize,
    /// From the run's first container.
    pub at: Millis,
    pub size: Resources,
    /// When they end, on the same clock, and how many do.
    pub ends: Vec<(Millis, u64)>,
}

impl Wave {
    pub fn containers(&self) -> u64 {
        self.ends.iter().map(|(_, count)| count).sum()
    }

    /// When the container with this index ends.
    pub fn end_of(&self, mut index: u64) -> Millis {
        let own = self
            .ends
            .iter()
            .find(|(_, count)| index.checked_sub(*count).map(|later| index = later).is_none());
        own.map_or(self.at, |(end, _)| *end)
    }
}

#[derive(Debug)]
pub(super) struct LoggedRun<'a> {
    pub run: &'a Run,
    pub submit_ms: Millis,
    /// How long it takes if it never waits.
    pub length: Millis,
    /// In order of time.
    pub waves: Vec<Wave>,
}

impl<'a> LoggedRun<'a> {
    pub fn new(run: &'a Run) -> Self {
        let start = run.start_ms();
        let of_job = |(index, job): (usize, &'a Job)| {
            let held = if job.wanted.is_empty() { &job.containers } else { &job.wanted };
            held.iter().flat_map(move |held| waves(index, job.start_ms - start, held))
        };
        let mut waves: Vec<_> = run.jobs.iter().enumerate().flat_map(of_job).collect();
        waves.sort_by_key(|wave| wave.at);
        let ends = waves.iter().flat_map(|wave| &wave.ends).map(|(end, _)| *end);
        Self { run, submit_ms: run.submit_ms(), length: ends.max().unwrap_or(0), waves }
    }

    /// Each wave's containers, with how long they are held.
    pub fn held(&self) -> impl Iterator<Item = (&Resources, f64)> {
        self.waves.iter().map(|wave| {
            let each = wave.ends.iter().map(|(end, count)| (end - wave.at) as f64 * *count as f64);
            (&wave.size, each.sum())
        })
    }
}

fn waves(job: usize, offset: Millis, held: &Containers) -> Vec<Wave> {
    let (mut waves, mut running, mut before) = (Vec::new(), VecDeque::new(), 0);
    for &(at, count) in held.counts.points() {
        let at = offset + at;
        if count > before {
            running.push_back((waves.len(), count - before));
            waves.push(Wave { job, at, size: held.size.clone(), ends: Vec::new() });
        }
        let mut ending = before.saturating_sub(count);
        while ending > 0
            && let Some((wave, left)) = running.pop_front()
        {
            let ended = left.min(ending);
            waves[wave].ends.push((at, ended));
            ending -= ended;
            if ended < left {
                running.push_front((wave, left - ended));
            }
        }
        before = count;
    }
    waves
}

//! Rewrites past runs as they would have gone with other sizes, for estimates and replays.

use std::collections::BTreeMap;

use super::cores::CoreUse;
use super::kills::RAISE;
use super::memory::MemoryAdvice;
use super::samples::{Group, Sample, Steps};
use crate::model::{
    Amount, Attempt, Cause, Job, JobError, Millis, Resource, Resources, Run, Span, Status,
};

/// The amounts of one kind of container that there is evidence for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Resize {
    pub memory: MemoryAdvice,
    pub cores: Option<f64>,
}

/// How the containers of one kind would have fared in one attempt.
#[derive(Clone, Debug)]
pub(super) struct Outcome {
    pub size: Resources,
    /// How many times as long they would have taken.
    pub slowdown: f64,
    /// How many times they would have been killed for memory, and retried with more.
    pub kills: u32,
}

impl Resize {
    /// With the new size, taking it to be enough.
    pub fn assumed(&self, sample: &Sample) -> Outcome {
        let mut size = sample.requested.clone();
        if let Some(mb) = self.memory.memory_mb {
            size = size.with(&Resource::Memory, mb);
        }
        if let Some(cores) = self.cores {
            size = size.with(&Resource::Vcores, (cores * 1000.0) as u64);
        }
        let slowdown =
            CoreUse::of(sample).zip(self.cores).map_or(1.0, |(used, cores)| used.slowdown(cores));
        Outcome { size, slowdown, kills: 0 }
    }

    /// With only the new amounts that this run could have taken, and its own measurements can judge.
    pub fn tested(&self, sample: &Sample) -> Outcome {
        let takes_memory = sample.memory.allocated.is_some() && !sample.memory_is_fixed;
        let kills = self.memory.kills_of(sample).filter(|_| takes_memory);
        let memory = if kills.is_some() { self.memory } else { MemoryAdvice::default() };
        let cores = self.cores.filter(|_| sample.busy_cores.is_some() && !sample.cores_are_fixed);
        Outcome { kills: kills.unwrap_or(0), ..Self { memory, cores }.assumed(sample) }
    }
}

impl Outcome {
    /// Its size after so many kills.
    pub fn size_after(&self, kills: u32) -> Resources {
        let mb = self
            .size
            .get(&Resource::Memory)
            .saturating_mul(RAISE.saturating_pow(kills.min(self.kills)));
        self.size.clone().with(&Resource::Memory, mb)
    }
}

/// The whole run is slowed as its slowest container is, so its jobs stay in order. A killed attempt
/// is taken to last as long as a whole one.
pub(super) fn resized(
    run: Run,
    steps: Steps,
    mut outcome: impl FnMut(&Job, &Group) -> Outcome,
) -> Result<Run, JobError> {
    let run = run.unthrottled();
    let mut by_size = |job: &Job| {
        let mut outcomes = BTreeMap::<Resources, Outcome>::new();
        for group in steps.groups(job) {
            let new = outcome(job, &group);
            // A job's counts do not tell apart two kinds of one size, so both get the larger.
            let known = outcomes.entry(group.size).or_insert_with(|| new.clone());
            known.size = known.size.upper(&new.size);
            (known.slowdown, known.kills) =
                (known.slowdown.max(new.slowdown), known.kills.max(new.kills));
        }
        outcomes
    };
    let outcomes: Vec<_> = run.jobs.iter().map(&mut by_size).collect();
    let slowdown =
        outcomes.iter().flat_map(BTreeMap::values).map(|one| one.slowdown).fold(1.0, f64::max);
    let origin = run.start_ms();
    let slowed = |time: Millis| origin + ((time - origin) as f64 * slowdown).ceil() as Millis;

    let resize = |(job, outcomes): (&Job, &BTreeMap<Resources, Outcome>)| {
        let length = slowed(job.end_ms()) - slowed(job.start_ms);
        let attempt = |kills: u32| {
            let delay = length * Millis::from(kills);
            job.clone().holding(job.spans().map(|Span { when, size, count }| Span {
                when: slowed(when.start) + delay..slowed(when.end) + delay,
                size: outcomes.get(&size).map_or(size, |outcome| outcome.size_after(kills)),
                count,
            }))
        };
        let kills = outcomes.values().map(|one| one.kills).max().unwrap_or(0);
        let killed = Attempt {
            status: Status::Failed,
            cause: Some(Cause::OutOfMemory),
            ..Attempt::default()
        };
        (1..=kills).try_fold(attempt(0)?, |mut earlier, kills| {
            earlier.attempts.last = killed.clone();
            earlier.retried_as(attempt(kills)?)
        })
    };
    let jobs = run.jobs.iter().zip(&outcomes).map(resize).collect::<Result<_, _>>()?;
    Ok(Run { jobs, ..run })
}

//! When each step of a run was submitted, started and ended.

use std::collections::{BTreeMap, HashMap};

use super::quantile;
use super::usual::UsualSteps;
use crate::grouping::without_tries;
use crate::model::{Job, Millis, Run, Status};

#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub submit_ms: Millis,
    steps: BTreeMap<String, StepTimes>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StepTimes {
    pub status: Status,
    pub submit_ms: Millis,
    /// Of its first attempt, and of its last. `None` while it waits in a queue.
    pub start_ms: Option<Millis>,
    pub last_start_ms: Option<Millis>,
    /// While it is incomplete, the last that was heard of it.
    pub end_ms: Millis,
    pub input_bytes: Option<f64>,
}

/// The parts of a step's time, from when those before it had ended.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StepDurations {
    /// Until it was submitted. It is negative if it started before it should have.
    pub gap: Millis,
    /// In a queue.
    pub wait: Millis,
    /// Until its last attempt started.
    pub retries: Millis,
    pub work: Millis,
    pub input_bytes: Option<f64>,
}

impl Timeline {
    pub(super) fn of(run: &Run, usual: &UsualSteps) -> Self {
        let steps = usual.jobs_by_step(run).into_iter();
        let steps = steps.filter_map(|(name, jobs)| Some((name.into(), StepTimes::of(jobs)?)));
        Self { submit_ms: run.submit_ms(), steps: steps.collect() }
    }

    /// This and a later run for the same occurrence, whose steps replace this one's.
    pub(super) fn then(mut self, later: Self) -> Self {
        for (name, new) in later.steps {
            self.steps.entry(name).and_modify(|old| *old = old.retried_as(new)).or_insert(new);
        }
        self
    }

    pub fn step(&self, name: &str) -> Option<&StepTimes> {
        self.steps.get(name)
    }

    pub fn steps(&self) -> impl Iterator<Item = (&str, &StepTimes)> {
        self.steps.iter().map(|(name, times)| (name.as_str(), times))
    }

    /// The first to fail, since those after it may have been called off.
    pub fn failed_step(&self) -> Option<&str> {
        let failed = self.steps().filter(|(_, step)| step.has_failed());
        failed.min_by_key(|(_, step)| (step.start_ms.is_none(), step.end_ms)).map(|(name, _)| name)
    }

    pub fn end_ms(&self) -> Millis {
        self.steps.values().map(|step| step.end_ms).fold(self.submit_ms, Millis::max)
    }

    /// The steps that have not succeeded, and the usual ones that have not been seen.
    pub(super) fn unfinished<'a>(&'a self, usual: &'a UsualSteps) -> impl Iterator<Item = &'a str> {
        let seen = self.steps().filter(|(_, times)| times.status != Status::Succeeded);
        let unseen = usual.needed_at(self.submit_ms).filter(|name| !self.steps.contains_key(*name));
        seen.map(|(name, _)| name).chain(unseen)
    }

    pub(super) fn is_complete(&self, usual: &UsualSteps) -> bool {
        self.unfinished(usual).next().is_none()
    }
}

impl StepTimes {
    /// A job that failed is retried by the next of the same name. An array's tasks all have one name,
    /// so one of those is a retry only if it was submitted after the failure.
    fn of(mut jobs: Vec<&Job>) -> Option<Self> {
        jobs.sort_by_key(|job| job.submit_ms);
        let (mut settled, mut failures) = (Vec::new(), HashMap::<_, Vec<Self>>::new());
        for job in jobs {
            let failures = failures.entry(job.name.as_deref().map(without_tries)).or_default();
            let is_retried = |failed: &mut Self| match job.details.contains_key("array") {
                true => failed.end_ms <= job.submit_ms,
                false => job.name.is_some() && failed.submit_ms < job.submit_ms,
            };
            let times = Self::from(job);
            let times =
                failures.pop_if(is_retried).map_or(times, |failed| failed.retried_as(times));
            if times.has_failed() { failures.push(times) } else { settled.push(times) }
        }
        settled.extend(failures.into_values().flatten());
        settled.sort_by_key(|times| (times.end_ms, times.submit_ms));
        settled.into_iter().reduce(Self::beside)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Killed)
    }

    fn retried_as(self, retry: Self) -> Self {
        Self { submit_ms: self.submit_ms, start_ms: self.start_ms.or(retry.start_ms), ..retry }
    }

    /// Only the job that ends last can have delayed the step by its retries.
    fn beside(self, other: Self) -> Self {
        let start_ms = self.start_ms.into_iter().chain(other.start_ms).min();
        let last = if self.end_ms > other.end_ms { self } else { other };
        let retries = last.last_start_ms.zip(last.start_ms).map_or(0, |(last, first)| last - first);
        Self {
            status: self.status.worse(other.status),
            submit_ms: self.submit_ms.min(other.submit_ms),
            start_ms,
            last_start_ms: start_ms.map(|start| start + retries),
            end_ms: last.end_ms,
            input_bytes: self.input_bytes.into_iter().chain(other.input_bytes).reduce(|a, b| a + b),
        }
    }

    /// `None` if it has not started.
    pub(super) fn since(&self, ready: Millis) -> Option<StepDurations> {
        let start = self.start_ms?;
        let (queued, last_start) =
            (self.submit_ms.max(ready).min(start), self.last_start_ms.unwrap_or(self.end_ms));
        Some(StepDurations {
            gap: queued - ready,
            wait: start - queued,
            retries: last_start - start,
            work: self.end_ms - last_start,
            input_bytes: self.input_bytes,
        })
    }
}

impl From<&Job> for StepTimes {
    fn from(job: &Job) -> Self {
        let status = if job.is_ignored_failure() { Status::Succeeded } else { job.status() };
        let held = !job.containers.is_empty();
        let end_ms = match status {
            Status::Succeeded if held => job.end_ms(),
            _ => job.end_ms().max(job.finish_ms),
        };
        // One that succeeded with no containers was too short to hold any.
        let start_ms =
            held.then_some(job.start_ms).or((status == Status::Succeeded).then_some(end_ms));
        let last_start = job.attempts.last.start_ms.filter(|_| !job.attempts.earlier.is_empty());
        Self {
            status,
            submit_ms: job.submit_ms,
            start_ms,
            last_start_ms: start_ms.map(|first| last_start.unwrap_or(first).clamp(first, end_ms)),
            end_ms,
            input_bytes: job.input_bytes.filter(|bytes| *bytes > 0.0),
        }
    }
}

impl StepDurations {
    pub fn total(self) -> Millis {
        self.gap + self.wait + self.retries + self.work
    }

    /// Each part's median, or zero if there are none.
    pub fn median(all: &[Self]) -> Self {
        let median = |part: fn(&Self) -> Millis| quantile(all.iter().map(part), 0.5);
        let input = crate::estimate::quantile(all.iter().filter_map(|one| one.input_bytes), 0.5);
        Self {
            gap: median(|one| one.gap),
            wait: median(|one| one.wait),
            retries: median(|one| one.retries),
            work: median(|one| one.work),
            input_bytes: Some(input).filter(|bytes| *bytes > 0.0),
        }
    }
}

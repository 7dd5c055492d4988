//! Puts a job together from its tries.
//!
//! Airflow's list has every try but no sizes, and a task's own report has one try with its size. And
//! a task that has ended runs again when it is cleared. So no record replaces another whole: they are
//! combined try by try, in whatever order they come.

use std::collections::BTreeMap;

use crate::ingest::details::LACKS;
use crate::model::{Attempt, Attempts, Job, JobError, Resources, Span, Status};

/// The detail that gives the number of each of a job's attempts, like `1,3`.
const NUMBERS: &str = "tries";
/// The detail that says that a job's submission is only its run's.
pub(super) const NOT_SCHEDULED: &str = "not_scheduled";

pub(super) type Tries = BTreeMap<u32, Attempt>;

/// What a try counts as if nobody has said, so that it still has a start and an end.
pub(super) fn unknown_size() -> Resources {
    Resources::new(0, 1000)
}

/// The record that has got further wins, or else the new one. The other gives what only it knows.
pub(super) fn add(tries: &mut Tries, number: u32, new: Attempt) {
    let progress = |one: &Attempt| match one.status {
        _ if one.start_ms.is_none() => (false, None),
        Status::Incomplete => (false, one.end_ms),
        _ => (true, None),
    };
    let (mut kept, other) = match tries.remove(&number) {
        Some(old) if progress(&old) > progress(&new) => (old, new),
        old => (new, old.unwrap_or_default()),
    };
    if kept.used.is_empty() && kept.start_ms.is_some() {
        kept.used = other.used;
    }
    if kept.status == other.status {
        kept.cause = kept.cause.or(other.cause);
    }
    tries.insert(number, kept);
}

/// Sets a job's attempts, containers and end.
pub(super) fn with_tries(mut job: Job, mut tries: Tries) -> Result<Job, JobError> {
    // A try that never started matters only as long as it is the last word.
    let newest = tries.keys().next_back().copied();
    tries.retain(|number, one| one.start_ms.is_some() || Some(*number) == newest);
    let numbers: Vec<_> = tries.keys().map(u32::to_string).collect();
    job.details.insert(NUMBERS.into(), numbers.join(","));
    let mut earlier: Vec<_> = tries.into_values().collect();
    let span = |one: &Attempt| {
        let size = one.used.first().map_or_else(unknown_size, |used| used.size.clone());
        Some(Span { when: one.start_ms?..one.end_ms?, size, count: 1 })
    };
    let spans: Vec<_> = earlier.iter().filter_map(span).collect();
    job.details.remove(LACKS);
    if spans.iter().any(|span| span.size == unknown_size() && !span.when.is_empty()) {
        job.note(LACKS, "its size, so it counts as 1 vcore and 0 MB");
    }
    job.finish_ms = spans.iter().map(|span| span.when.end).fold(job.submit_ms, Ord::max);
    let last = earlier.pop().unwrap_or_default();
    job.attempts = Attempts { earlier, last };
    job.holding(spans)
}

/// `None` for a job that a user has edited out of shape.
fn tries_of(job: &Job) -> Option<Tries> {
    let numbers = job.details.get(NUMBERS)?.split(',').map(|number| number.parse().ok());
    let numbers: Vec<u32> = numbers.collect::<Option<_>>()?;
    (numbers.len() == job.attempts.iter().count())
        .then(|| numbers.into_iter().zip(job.attempts.iter().cloned()).collect())
}

pub(super) fn combine(stored: &Job, new: &Job) -> Option<Job> {
    let (mut tries, later) = (tries_of(stored)?, tries_of(new)?);
    // A retry that was awaited never comes if the task is marked as done or failed meanwhile.
    if new.status() != Status::Incomplete {
        tries.retain(|_, one| one.start_ms.is_some());
    }
    later.into_iter().for_each(|(number, one)| add(&mut tries, number, one));

    let mut job = new.clone();
    job.user = job.user.or_else(|| stored.user.clone());
    job.queue = job.queue.or_else(|| stored.queue.clone());
    job.details = stored.details.clone().into_iter().chain(job.details).collect();
    let scheduled =
        [stored, new].into_iter().filter(|one| !one.details.contains_key(NOT_SCHEDULED));
    if let Some(first) = scheduled.map(|one| one.submit_ms).min() {
        job.submit_ms = first;
        job.details.remove(NOT_SCHEDULED);
    }
    with_tries(job, tries).ok()
}

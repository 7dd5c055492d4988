//! Adds up the attempts of one job.

use std::collections::BTreeMap;

use crate::ingest::details::{LACKS, SUBMITTED_MS, submitted_ms};
use crate::model::{Attempts, Job, JobError, Millis, Status};

/// Adds attempts. Of two logs of one attempt, the one that shows more is kept.
pub(super) fn absorb(known: &mut BTreeMap<String, Job>, more: BTreeMap<String, Job>) {
    let reach = |job: &Job| {
        (job.status() != Status::Incomplete, !job.details.contains_key(LACKS), job.finish_ms)
    };
    for (id, mut attempt) in more {
        let old = known.get(&id);
        if old.is_none_or(|old| reach(&attempt) >= reach(old)) {
            attempt.timezone = attempt.timezone.or_else(|| old?.timezone.clone());
            known.insert(id, attempt);
        }
    }
}

/// Oldest first.
pub(super) fn in_order(attempts: &BTreeMap<String, Job>) -> Vec<&Job> {
    let mut ordered: Vec<_> = attempts.values().collect();
    ordered.sort_by_key(|attempt| (&attempt.identity, attempt.finish_ms));
    ordered
}

/// One job that arrived with the first attempt, holds what all of them held, and is otherwise
/// described by the last.
pub(super) fn join(ordered: &[&Job]) -> Result<Job, JobError> {
    let (Some(first), Some(last)) = (ordered.first(), ordered.last()) else {
        return Ok(Job::default());
    };
    let (mut spans, mut tries) = (Vec::new(), Vec::new());
    for (index, attempt) in ordered.iter().enumerate() {
        // The record after a resize keeps the job's original start, and so repeats time that is
        // already counted. So does one that carries on where an exported job was cut off.
        let repeated = ordered[..index].last().filter(|previous| {
            attempt.start_ms < submitted_ms(attempt) || !previous.attempts.earlier.is_empty()
        });
        let from = repeated.map_or(Millis::MIN, |previous| previous.finish_ms);
        spans.extend(attempt.spans().map(|mut span| {
            span.when.start = span.when.start.max(from).min(span.when.end);
            span
        }));
        let own =
            if ordered.len() > 1 { attempt.dated_attempts() } else { attempt.attempts.clone() };
        tries.extend(own.iter().cloned().map(|mut one| {
            one.start_ms = one.start_ms.map(|start| start.max(from)).min(one.end_ms);
            one
        }));
    }
    let last_try = tries.pop().unwrap_or_default();
    // Whatever its own log says, an attempt that was followed by another has ended, and not well.
    for earlier in &mut tries {
        earlier.status = match earlier.status {
            Status::Succeeded => Status::Failed,
            Status::Incomplete => Status::Killed,
            ended => ended,
        };
    }
    let mut job = Job {
        identity: first.identity.clone(),
        submit_ms: first.submit_ms,
        timezone: ordered.iter().find_map(|attempt| attempt.timezone.clone()),
        attempts: Attempts { earlier: tries, last: last_try },
        ..(*last).clone()
    };
    job.details.remove(SUBMITTED_MS);
    job.note(SUBMITTED_MS, first.details.get(SUBMITTED_MS).map_or("", String::as_str));
    job.holding(spans)
}

//! Decides which of two records of one job is kept.
//!
//! A complete record beats an incomplete one, then the more exact source wins, and then the record
//! that lacks nothing. Whichever loses still gives the facts that only it has.

use std::cmp::Ordering;

use super::details::{LACKS, OF_ONE_RECORD, SUBMITTED_MS, submitted_ms};
use super::formats::{exactness, named};
use crate::model::spark::DRIVER;
use crate::model::time::{HOUR, MINUTE};
use crate::model::{Attempt, Attempts, Job, MeasuredUse, Millis, Resource, Resources, Status};

const WITHOUT_ZONE: &str = "some of these jobs were imported earlier with --timezone, and keep \
    that zone; give it again, since new jobs are read as UTC, or give --timezone UTC to replace it";
const LESS_COMPLETE: &str = "some of these jobs were imported earlier from a fuller log, or with \
    their Hadoop configuration, and keep the sizes that it gave";

/// Which of two records of equal rank is kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnTie {
    KeepStored,
    TakeNew,
}

pub(crate) struct Reconciled {
    /// What the history should hold.
    pub job: Job,
    /// How the new record ranks against the stored one.
    pub order: Ordering,
    /// The two rank equally and hold different containers, and the stored one was kept.
    pub conflict: bool,
    /// Why the new record was not taken as it stood, where the user would expect it to be.
    pub warning: Option<&'static str>,
}

pub(crate) fn reconcile(stored: &Job, mut new: Job, on_tie: OnTie) -> Reconciled {
    let format = named(new.source.as_str()).filter(|_| new.source == stored.source);
    if let Some(job) = format.and_then(|format| (format.combine)(stored, &new)) {
        return Reconciled { job, order: Ordering::Equal, conflict: false, warning: None };
    }
    let mut order = rank(&new).cmp(&rank(stored));
    let mut warning = None;
    if new.source == stored.source {
        let lacks_zone = new.timezone.is_none();
        if lacks_zone && move_into_zone(&mut new, stored) {
            warning = Some(WITHOUT_ZONE);
        }
        // An export without the Eligible column must not move the arrival back.
        if new.submit_ms == submitted_ms(stored) && !new.details.contains_key(SUBMITTED_MS) {
            new.submit_ms = stored.submit_ms;
            new.note(SUBMITTED_MS, stored.details.get(SUBMITTED_MS).map_or("", String::as_str));
        }
        if lacks_zone && order.is_eq() && has_better_times(stored, &new) {
            (order, warning) = (Ordering::Less, Some(WITHOUT_ZONE));
        }
        if order.is_lt() && new.details.contains_key(LACKS) && new.containers != stored.containers {
            warning = warning.or(Some(LESS_COMPLETE));
        }
    }
    let takes_new = order.is_gt() || (order.is_eq() && on_tie == OnTie::TakeNew);
    let conflict = order.is_eq() && !takes_new && new.containers != stored.containers;
    let job = match takes_new {
        false => filled(stored.clone(), &new),
        true if stored.identity.is_some() => filled(new, stored),
        // A user's own record replaces the old one outright, so that a value can be removed.
        true => Job { timezone: new.timezone.or_else(|| stored.timezone.clone()), ..new },
    };
    Reconciled { job, order, conflict, warning }
}

/// Of two incomplete records that are otherwise equal, the one that goes further is higher.
fn rank(job: &Job) -> impl Ord + use<> {
    let complete = job.status() != Status::Incomplete;
    (
        complete,
        job.identity.is_some().then(|| exactness(&job.source)),
        !job.details.contains_key(LACKS),
        if complete { 0 } else { job.finish_ms },
    )
}

/// If `new` shows the local times of `stored` as though they were UTC, corrects them.
fn move_into_zone(new: &mut Job, stored: &Job) -> bool {
    let Some(zone) = &stored.timezone else { return false };
    let (local, submitted) = (submitted_ms(new), submitted_ms(stored));
    if local == submitted || zone.wall(submitted) != local {
        return false;
    }
    if new.details.contains_key(SUBMITTED_MS) {
        new.note(SUBMITTED_MS, &submitted.to_string());
    }
    // The end moves with the start, so that the job keeps its length.
    let shift = zone.instant(new.start_ms, stored.start_ms) - new.start_ms;
    new.submit_ms = zone.instant(new.submit_ms, stored.submit_ms);
    new.start_ms += shift;
    new.finish_ms += shift;
    true
}

/// Whether two records differ in a way that the zone which `new` lacks would explain.
fn has_better_times(stored: &Job, new: &Job) -> bool {
    let times = |job: &Job| [job.start_ms, job.finish_ms, job.end_ms()];
    match stored.timezone {
        Some(_) => times(stored) != times(new),
        // Early databases do not record the zone, and then only the shift shows that there was one.
        None => {
            stored.identity.is_some()
                && stored.containers == new.containers
                && is_zone_offset(new.start_ms - stored.start_ms)
                && new.start_ms - stored.start_ms == submitted_ms(new) - submitted_ms(stored)
        }
    }
}

/// Whether some zone's clock is this far from UTC, and is not on UTC.
pub(super) fn is_zone_offset(shift: Millis) -> bool {
    shift != 0 && shift.abs() <= 14 * HOUR && shift % (15 * MINUTE) == 0
}

/// One record, with what only the other knows.
pub(crate) fn filled(mut job: Job, other: &Job) -> Job {
    job.identity = job.identity.or_else(|| other.identity.clone());
    job.name = job.name.or_else(|| other.name.clone());
    job.step = job.step.or_else(|| other.step.clone());
    job.user = job.user.or_else(|| other.user.clone());
    job.queue = job.queue.or_else(|| other.queue.clone());
    job.timezone = job.timezone.or_else(|| other.timezone.clone());
    job.input_bytes = job.input_bytes.or(other.input_bytes);
    if job.status() == other.status() {
        job.attempts.last.cause = job.attempts.last.cause.or(other.attempts.last.cause);
    }
    if other.status() != Status::Incomplete {
        keep_measured_use(&mut job, other);
    }
    let shared = other.details.iter().filter(|(key, _)| !OF_ONE_RECORD.contains(&key.as_str()));
    for (key, value) in shared {
        job.details.entry(key.clone()).or_insert_with(|| value.clone());
    }
    for (key, value) in &other.launch {
        job.launch.entry(key.clone()).or_insert_with(|| value.clone());
    }
    job
}

/// The ResourceManager knows best what was allocated, and only a job's own log what was used.
fn keep_measured_use(job: &mut Job, other: &Job) {
    let tells_use = |attempt: &Attempt| {
        let is_measured = |used: &MeasuredUse| used.peak_memory_mb.or(used.cpu_ms).is_some();
        attempt.used.iter().any(|used| used.role.is_some() || is_measured(used))
    };
    // The ResourceManager measures nothing, so its record has such use from an earlier import.
    let supersedes = job.source.as_str() == "yarn-rm"
        && other.source != job.source
        && !other.details.contains_key(LACKS);
    let sizes: Vec<_> = job.containers.iter().map(|held| &held.size).collect();
    let Attempts { earlier, last } = &mut job.attempts;
    let are_paired = earlier.len() == other.attempts.earlier.len();
    let earlier = earlier.iter_mut().zip(&other.attempts.earlier).filter(|_| are_paired);
    for (attempt, other) in earlier.chain([(last, &other.attempts.last)]) {
        attempt.time_limit_ms = attempt.time_limit_ms.or(other.time_limit_ms);
        if !tells_use(attempt) || supersedes && tells_use(other) {
            let kept = other.used.iter().map(|used| as_allocated(used, &sizes)).collect();
            attempt.used = with_kills(kept, &attempt.used);
        }
    }
}

/// Adds the kills for memory that another record shows. One without a role ended the whole attempt,
/// so it was that of the application's master.
fn with_kills(mut all: Vec<MeasuredUse>, others: &[MeasuredUse]) -> Vec<MeasuredUse> {
    for killed in others.iter().filter(|used| used.out_of_memory) {
        let is_master =
            |used: &MeasuredUse| matches!(used.role.as_deref(), Some("master" | DRIVER));
        let alike = all.iter_mut().filter(|used| used.size == killed.size);
        match alike.max_by_key(|used| (used.role == killed.role, is_master(used))) {
            Some(used) => used.out_of_memory = true,
            None => all.push(killed.clone()),
        }
    }
    all
}

/// With the one of `sizes` that the cluster rounded its request up to.
fn as_allocated(used: &MeasuredUse, sizes: &[&Resources]) -> MeasuredUse {
    let mut used = used.clone();
    let asked_mb = used.size.get(&Resource::Memory);
    let added_mb = |size: &Resources| size.get(&Resource::Memory).checked_sub(asked_mb);
    let larger =
        sizes.iter().filter_map(|size| Some((added_mb(size)?, **size != used.size, *size)));
    if let Some((added_mb, _, size)) = larger.min().filter(|_| asked_mb > 0) {
        used.size = size.clone();
        used.jvm.iter_mut().for_each(|jvm| jvm.overhead_mb += added_mb);
    }
    used
}

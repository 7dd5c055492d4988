//! Joins the records that a batch system writes for each attempt of a job.
//!
//! Such a record's identity is `CLUSTER ID@SUBMISSION`. Records with one id are not always one job:
//! ids are reused, and every run of a scrontab entry has the same. So the records of an id are put
//! in order, and each is compared with the one before it. The result depends only on the set of
//! records, never on the order in which they were imported. A job has its first attempt's identity.

use std::ops::Range;

use super::details::submitted_ms;
use super::formats;
use super::fragment::Fragment;
use super::precedence::{OnTie, Reconciled, is_zone_offset, reconcile};
use crate::model::time::{DAY, HOUR, MINUTE};
use crate::model::{Cause, Job, JobError, Millis, Status};

/// The longest gap between an interrupted attempt and the next one that we know of. It allows for
/// attempts that no import has shown.
const LONGEST_GAP: Millis = 14 * DAY;
/// A job that failed by itself is requeued by hand or by its exit code, and starts again this soon.
const LONGEST_GAP_AFTER_FAILURE: Millis = 12 * HOUR;
/// Slurm holds a requeued job for about two minutes. One that is held longer has a start time.
const LONGEST_REQUEUE_DELAY: Millis = 5 * MINUTE;

/// If `job` is the record of one attempt, the range that holds every identity with its id.
pub(crate) fn identities_with_same_id(job: &Job) -> Option<Range<String>> {
    formats::named(job.source.as_str()).filter(|format| format.record_per_attempt)?;
    let (id, _) = job.identity.as_ref()?.rsplit_once('@')?;
    // `A` is the character after `@`.
    job.attempts.earlier.is_empty().then(|| format!("{id}@")..format!("{id}A"))
}

/// The records of one job, oldest first. There is at least one.
pub(crate) struct AttemptChain(Vec<Job>);

impl AttemptChain {
    pub fn has(&self, identity: &Option<String>) -> bool {
        self.0.iter().any(|attempt| attempt.identity == *identity)
    }

    /// The job, and if it has several records, the fragment that keeps them for later imports.
    pub fn to_job(&self) -> Result<(Job, Option<Fragment>), JobError> {
        if let [only] = &self.0[..] {
            return Ok((only.clone(), None));
        }
        let numbered = self.0.iter().enumerate().map(|(n, job)| (n.to_string(), job.clone()));
        let fragment = Fragment::Attempts(numbered.collect());
        Ok((fragment.to_job()?, Some(fragment)))
    }
}

/// Adds a record to the `known` ones with its id, or improves the one of the same attempt.
/// Returns the jobs that they now form, and what became of the record.
pub(crate) fn add_attempt(
    mut known: Vec<Job>,
    new: Job,
    on_tie: OnTie,
) -> (Vec<AttemptChain>, Reconciled) {
    let since_submission = |job: &Job| job.finish_ms - submitted_ms(job);
    let same = (0..known.len())
        .filter(|at| is_same_attempt(&known[*at], &new))
        .min_by_key(|at| since_submission(&known[*at]).abs_diff(since_submission(&new)));
    let outcome = match (known.iter().find(|joined| includes(joined, &new)), same) {
        (Some(joined), _) => reconcile(joined, joined.clone(), OnTie::KeepStored),
        (None, Some(at)) => {
            let new = Job { identity: known[at].identity.clone(), ..new };
            let outcome = reconcile(&known[at], new, on_tie);
            known[at] = outcome.job.clone();
            outcome
        }
        (None, None) => {
            known.push(new.clone());
            let order = std::cmp::Ordering::Greater;
            Reconciled { job: new, order, conflict: false, warning: None }
        }
    };
    known.sort_by(|a, b| (&a.identity, a.finish_ms).cmp(&(&b.identity, b.finish_ms)));
    (known.chunk_by(continues).map(|chain| AttemptChain(chain.to_vec())).collect(), outcome)
}

/// A job that came from `runs --json` is already joined, and its attempts cannot be taken apart.
fn includes(joined: &Job, attempt: &Job) -> bool {
    !joined.attempts.earlier.is_empty()
        && submitted_ms(joined) <= submitted_ms(attempt)
        && attempt.finish_ms <= joined.finish_ms
}

fn is_same_attempt(known: &Job, new: &Job) -> bool {
    match submitted_ms(new) - submitted_ms(known) {
        // PBS and Grid Engine keep the submission time when they run a job again.
        0 => !ended_before(known, new) && !ended_before(new, known),
        _ if known.identity == new.identity => true,
        // sacct's text has local times and its JSON has epochs, so their identities differ.
        shift => {
            known.source != new.source
                && is_zone_offset(shift)
                && (new.start_ms - known.start_ms == shift || known.containers.is_empty())
        }
    }
}

fn ended_before(first: &Job, second: &Job) -> bool {
    let was_waiting = first.status() == Status::Incomplete && first.containers.is_empty();
    first.status() != Status::Succeeded
        && !was_waiting
        && first.start_ms < second.start_ms
        && first.finish_ms <= second.start_ms
        && first.finish_ms < second.finish_ms
}

/// Whether `next` is another attempt of the job that `previous` was an attempt of.
fn continues(previous: &Job, next: &Job) -> bool {
    let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
    let has_start_time = |job: &Job| job.submit_ms - submitted_ms(job) > LONGEST_REQUEUE_DELAY;
    let gap = submitted_ms(next) - previous.finish_ms;
    // A job can be renamed, so a new name means a reused id only after a pause.
    let is_other_work = differ(&previous.name, &next.name) && gap > LONGEST_REQUEUE_DELAY;
    if previous.identity == next.identity {
        return true;
    } else if differ(&previous.user, &next.user) || is_other_work {
        return false;
    }
    match (previous.status(), previous.attempts.last.cause) {
        (Status::Succeeded, _) => false,
        (Status::Incomplete, _)
        | (Status::Killed, None)
        | (_, Some(Cause::Preempted | Cause::NodeFailure)) => {
            // Only a scrontab entry is given a start time again and again.
            gap <= LONGEST_GAP && !(has_start_time(previous) && has_start_time(next))
        }
        _ => {
            // A frequent scrontab entry is held only briefly, but always until a whole minute.
            let is_due =
                |job: &Job| job.submit_ms > submitted_ms(job) && job.submit_ms % MINUTE == 0;
            let is_next_run = has_start_time(next) || (is_due(previous) && is_due(next));
            next.start_ms - previous.finish_ms <= LONGEST_GAP_AFTER_FAILURE && !is_next_run
        }
    }
}

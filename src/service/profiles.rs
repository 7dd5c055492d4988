//! Tells the scheduler what is known of a pipeline's next run: its deadline, and how its last ones went.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::{Result, Service, deadlines};
use crate::estimate::RunProfile;
use crate::model::Millis;
use crate::model::time::{SECOND, Timestamp};
use crate::scheduler::Submission;
use crate::store::Tx;

/// Each run that ends changes its pipeline. So a full history is read again at most this often.
const RENEWAL: Millis = 10 * SECOND;
const MAX_CACHED: usize = 10_000;

#[derive(Default)]
pub(crate) struct Profiles(Mutex<HashMap<String, Cached>>);

#[derive(Clone, Copy)]
struct Cached {
    revision: Option<i64>,
    /// Until then it serves any revision.
    fresh_until: Millis,
    profile: Option<RunProfile>,
}

/// Adds its pipeline's profile to a submission, and that pipeline's deadline unless it has its own.
pub(crate) fn inform(service: &Service, submission: Submission) -> Result<Submission> {
    if submission.pipeline.is_none() && submission.reservation.is_none() {
        return Ok(submission);
    }
    let now = service.clock.now();
    service.store.read(|tx| {
        let pipeline = match (submission.pipeline.clone(), submission.reservation) {
            (None, Some(id)) => tx.reservation(id)?.and_then(|own| own.definition.pipeline.clone()),
            (named, _) => named,
        };
        let Some(pipeline) = pipeline else { return Ok(submission) };
        let due = deadlines::of(tx, &service.config, &pipeline, now)?.of_run(&pipeline, now);
        Ok(Submission {
            profile: service.profiles.of(tx, &pipeline, now)?,
            deadline: submission.deadline.or(due.map(|due| Timestamp(due.deadline_ms))),
            ..submission
        })
    })
}

impl Profiles {
    fn of(&self, tx: &Tx, pipeline: &str, now: Millis) -> Result<Option<RunProfile>> {
        let all = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (revision, known) = (tx.revision(pipeline)?, all().get(pipeline).copied());
        if let Some(known) = known.filter(|own| own.revision == revision || now < own.fresh_until) {
            return Ok(known.profile);
        }
        let runs = tx.included_runs(pipeline, RunProfile::RUNS)?;
        let fresh_until = if runs.len() < RunProfile::RUNS { now } else { now + RENEWAL };
        let profile =
            RunProfile::of(&runs.into_iter().map(|run| run.unthrottled()).collect::<Vec<_>>());
        let mut all = all();
        if all.len() >= MAX_CACHED {
            all.clear();
        }
        all.insert(pipeline.into(), Cached { revision, fresh_until, profile });
        Ok(profile)
    }
}

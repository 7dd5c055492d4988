//! Decides what a finding does to the history: it adds a job, improves one, or changes nothing.

use std::collections::HashMap;

use super::Result;
use crate::ingest::{Finding, FoundJob, Fragment, Rules, exactness};
use crate::model::{Job, RunId, Source, Status};
use crate::store::{HistoryEdit, StoredJob};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Unchanged,
    Updated,
    Added,
}

/// What became of one finding.
pub(super) enum Merged {
    /// The job's row, and the run and name that it now has.
    Job(i64, RunId, Option<String>),
    /// It was left out, for this reason.
    Skipped(String),
}

pub(super) struct Merger<'a, 'tx> {
    history: &'a mut HistoryEdit<'tx>,
    rules: &'a Rules,
    /// The run that every job goes to, whatever its log says.
    target: Option<&'a RunId>,
    /// For each job's row, the greatest effect that this import has had on it.
    pub effects: HashMap<i64, Effect>,
}

impl<'a, 'tx> Merger<'a, 'tx> {
    pub fn new(
        history: &'a mut HistoryEdit<'tx>,
        rules: &'a Rules,
        target: Option<&'a RunId>,
    ) -> Self {
        Self { history, rules, target, effects: HashMap::new() }
    }

    pub fn merge(&mut self, finding: Finding) -> Result<Merged> {
        match finding {
            Finding::Whole(record) => self.whole(*record),
            Finding::Part { identity, cluster, fragment } => self.part(identity, cluster, fragment),
        }
    }

    fn whole(&mut self, mut record: FoundJob) -> Result<Merged> {
        record.run = self.target.cloned().or(record.run);
        let stored = match (&record.job.identity, &record.run) {
            (Some(identity), _) => self.history.job_with_identity(identity)?,
            (None, Some(run)) => self.history.job_in_run(run, &record.job.id)?,
            (None, None) => None,
        };
        let Some(stored) = stored else { return self.save(record, None, true) };

        let repeated = stored.row.is_some_and(|row| self.effects.contains_key(&row));
        let order = rank(&record.job).cmp(&rank(&stored.job));
        if order.is_eq() && repeated && record.job.containers != stored.job.containers {
            let (id, run) = (&record.job.id, &stored.run.run);
            return Ok(Merged::Skipped(format!(
                "job {id:?} of run {run:?} comes twice, and differs; the first is kept"
            )));
        }
        if let Some(identity) = record
            .job
            .identity
            .as_ref()
            .filter(|_| order.is_gt() && record.job.status() != Status::Incomplete)
        {
            self.history.set_fragment(identity, &record.job.source, None)?;
        }
        self.save(record, Some(stored), order.is_gt() || (order.is_eq() && !repeated))
    }

    /// A job that was pieced together keeps its pieces, since more of them may come.
    fn part(
        &mut self,
        identity: String,
        cluster: Option<String>,
        mut fragment: Fragment,
    ) -> Result<Merged> {
        let source = fragment.source();
        let stored = self.history.job_with_identity(&identity)?;
        let earlier = self.fragment(&identity, &source)?;
        let same_source = stored.as_ref().filter(|stored| stored.job.source == source);
        let extends = same_source.is_some() && earlier.is_some();
        let redundant = earlier.is_none()
            && same_source.is_some_and(|stored| stored.job.status() != Status::Incomplete);
        if let Some(mut earlier) = earlier {
            earlier.absorb(fragment);
            fragment = earlier;
        }
        let job = match fragment.to_job() {
            Ok(job) => Job { identity: Some(identity.clone()), cluster, ..job },
            Err(error) => return Ok(Merged::Skipped(format!("{identity}: {error}"))),
        };
        let record = FoundJob { run: self.target.cloned(), excluded: None, job };
        let wins =
            extends || stored.as_ref().is_none_or(|stored| rank(&record.job) > rank(&stored.job));
        let merged = self.save(record, stored, wins)?;
        let text = (!redundant).then(|| fragment.encode());
        self.history.set_fragment(&identity, &source, text.as_deref())?;
        Ok(merged)
    }

    fn fragment(&self, identity: &str, source: &Source) -> Result<Option<Fragment>> {
        let text = self.history.fragment(identity, source)?;
        Ok(text.map(|text| Fragment::decode(source, &text)).transpose()?)
    }

    fn save(&mut self, record: FoundJob, stored: Option<StoredJob>, wins: bool) -> Result<Merged> {
        let FoundJob { run, excluded, job } = record;
        let job = match &stored {
            Some(stored) if !wins => filled(stored.job.clone(), &job),
            Some(stored) if stored.job.identity.is_some() => filled(job, &stored.job),
            _ => job,
        };
        let given = run.or_else(|| {
            stored.as_ref().filter(|stored| stored.placed).map(|stored| stored.run.clone())
        });
        // An exported job that is where the rules would put it stays free to be regrouped.
        let derived = job.identity.as_ref().map(|_| self.rules.place(&job));
        let merged = StoredJob {
            row: stored.as_ref().and_then(|stored| stored.row),
            placed: given.is_some() && (given != derived || self.target.is_some()),
            run: given.or(derived).unwrap_or_default(),
            job,
        };
        let (row, effect) = match merged.row {
            Some(row) if stored.as_ref() == Some(&merged) => (row, Effect::Unchanged),
            Some(_) => (self.history.put(&merged)?, Effect::Updated),
            None => (self.history.put(&merged)?, Effect::Added),
        };
        if let Some(excluded) = excluded {
            self.history.set_excluded(&merged.run, excluded)?;
        }
        let greatest = self.effects.entry(row).or_insert(effect);
        *greatest = effect.max(*greatest);
        Ok(Merged::Job(row, merged.run, merged.job.name))
    }
}

/// Of two records of one job, the higher is kept: complete before incomplete, then the more exact
/// source, then the incomplete one that goes further.
fn rank(job: &Job) -> impl Ord + use<> {
    let complete = job.status() != Status::Incomplete;
    (
        complete,
        job.identity.is_some().then(|| exactness(&job.source)),
        if complete { 0 } else { job.finish_ms },
    )
}

/// One record, with what only the other knows.
fn filled(mut job: Job, other: &Job) -> Job {
    job.identity = job.identity.or_else(|| other.identity.clone());
    job.name = job.name.or_else(|| other.name.clone());
    job.user = job.user.or_else(|| other.user.clone());
    job.queue = job.queue.or_else(|| other.queue.clone());
    job.input_bytes = job.input_bytes.or(other.input_bytes);
    for (key, value) in &other.details {
        job.details.entry(key.clone()).or_insert_with(|| value.clone());
    }
    job
}

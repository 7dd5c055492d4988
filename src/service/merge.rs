//! Decides what a finding does to the history: it adds a job, improves one, or changes nothing.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::extent::LogExtent;
use super::regrouping::{Newcomer, Regrouper};
use super::{Result, names};
use crate::ingest::{self, Finding, FoundJob, Fragment, OnTie};
use crate::model::{Job, RunId, Source, Status};
use crate::store::{HistoryEdit, StoredJob};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

pub(super) struct Merger<'a, 'tx, 'rules> {
    history: &'a mut HistoryEdit<'tx>,
    regrouper: &'a mut Regrouper<'rules>,
    /// The run that every job goes to, whatever its log says.
    target: Option<&'a RunId>,
    /// For each job's row, what this import has done to it in all.
    pub effects: HashMap<i64, Effect>,
    pub extent: LogExtent,
    warnings: BTreeSet<&'static str>,
}

impl<'a, 'tx, 'rules> Merger<'a, 'tx, 'rules> {
    pub fn new(
        history: &'a mut HistoryEdit<'tx>,
        regrouper: &'a mut Regrouper<'rules>,
        target: Option<&'a RunId>,
    ) -> Self {
        let (effects, extent) = Default::default();
        Self { history, regrouper, target, effects, extent, warnings: BTreeSet::new() }
    }

    pub fn merge(&mut self, finding: Finding) -> Result<Merged> {
        match finding {
            Finding::Whole(found) => match ingest::identities_with_same_id(&found.job) {
                Some(same_id) if found.run.is_none() => self.attempt(found.job, same_id),
                _ => self.whole(*found),
            },
            Finding::Part { identity, cluster, fragment } => self.part(identity, cluster, fragment),
        }
    }

    /// What the user should know about the findings that were merged since the last call.
    pub fn take_warnings(&mut self) -> impl Iterator<Item = &'static str> + use<> {
        std::mem::take(&mut self.warnings).into_iter()
    }

    fn whole(&mut self, mut found: FoundJob) -> Result<Merged> {
        // An export may be older than a regrouping, which importing it must not undo.
        let is_exported = found.job.identity.is_some() && self.target.is_none();
        let name = if is_exported { names::current } else { names::spelling };
        found.run = match self.target.cloned().or(found.run) {
            Some(id) => Some(RunId { pipeline: name(self.history.tx, id.pipeline)?, ..id }),
            None => None,
        };
        let stored = match (&found.job.identity, &found.run) {
            (Some(identity), _) => self.history.job_with_identity(identity)?,
            (None, Some(run)) => self.history.job_in_run(run, &found.job.id)?,
            (None, None) => None,
        };
        let Some(stored) = stored else { return self.save(found, None) };

        let outcome = ingest::reconcile(&stored.job, found.job, self.on_tie(&stored));
        self.warnings.extend(outcome.warning);
        if outcome.conflict {
            return Ok(comes_twice(&stored));
        }
        let job = outcome.job;
        // A complete record makes the pieces of the same log unnecessary.
        if let Some(identity) = &job.identity
            && outcome.order.is_gt()
            && job.status() != Status::Incomplete
        {
            self.history.set_fragment(identity, &job.source, None)?;
        }
        self.save(FoundJob { job, ..found }, Some(stored))
    }

    /// A later import replaces an earlier one, but within one import the first record stands.
    fn on_tie(&self, stored: &StoredJob) -> OnTie {
        let repeated = stored.row.is_some_and(|row| self.effects.contains_key(&row));
        if repeated { OnTie::KeepStored } else { OnTie::TakeNew }
    }

    /// One attempt of a batch job. It may start a job, extend one, or join its two neighbours.
    fn attempt(&mut self, job: Job, same_id: Range<String>) -> Result<Merged> {
        let identity = job.identity.as_deref().unwrap_or_default();
        let mut neighbours = self.history.jobs_around(identity, &same_id.start..&same_id.end)?;
        if neighbours.is_empty() {
            return self.save(self.found(job), None);
        }
        let mut known = Vec::new();
        for stored in &neighbours {
            known.extend(self.attempts_of(&stored.job)?);
        }
        let twin = neighbours.iter().find(|stored| {
            stored.job.identity == job.identity && stored.job.attempts.earlier.is_empty()
        });
        let on_tie = twin.map_or(OnTie::TakeNew, |twin| self.on_tie(twin));
        let (chains, outcome) = ingest::add_attempt(known, job, on_tie);
        self.warnings.extend(outcome.warning);
        if let Some(twin) = twin.filter(|_| outcome.conflict) {
            return Ok(comes_twice(twin));
        }
        let jobs: Vec<_> = match chains.iter().map(|chain| chain.to_job()).collect() {
            Ok(jobs) => jobs,
            Err(error) => return Ok(Merged::Skipped(format!("job {}: {error}", outcome.job.id))),
        };

        let mut merged = Merged::Skipped(format!("job {} has no attempts", outcome.job.id));
        for (chain, (job, fragment)) in chains.iter().zip(jobs) {
            let rows: Vec<_> =
                neighbours.extract_if(.., |stored| chain.has(&stored.job.identity)).collect();
            let has_new = chain.has(&outcome.job.identity);
            if has_new || !matches!(&rows[..], [same] if same.job == job) {
                let saved = self.save_joined(job, fragment, rows)?;
                merged = if has_new { saved } else { merged };
            }
        }
        Ok(merged)
    }

    /// The records that a stored job was joined from.
    fn attempts_of(&self, job: &Job) -> Result<Vec<Job>> {
        let joined = job.identity.as_ref().filter(|_| !job.attempts.earlier.is_empty());
        match joined.map(|identity| self.fragment(identity, &job.source)).transpose()?.flatten() {
            Some(Fragment::Attempts(attempts)) => Ok(attempts.into_values().collect()),
            _ => Ok(vec![job.clone()]),
        }
    }

    /// Stores a job in one of the `rows` that held its attempts, and removes the others. It takes
    /// the first, unless another is in an excluded run, so that the exclusion lasts.
    fn save_joined(
        &mut self,
        job: Job,
        attempts: Option<Fragment>,
        mut rows: Vec<StoredJob>,
    ) -> Result<Merged> {
        for old in rows.iter().map(|stored| &stored.job) {
            let is_stale = !old.attempts.earlier.is_empty() || old.identity != job.identity;
            if let Some(identity) = old.identity.as_ref().filter(|_| is_stale) {
                self.history.set_fragment(identity, &old.source, None)?;
            }
        }
        for (index, row) in rows.iter().filter_map(|stored| stored.row).enumerate().skip(1) {
            if self.history.is_excluded(row)? {
                rows.swap(0, index);
                break;
            }
        }
        let mut rows = rows.into_iter();
        let kept = rows.next();
        for row in rows.filter_map(|stored| stored.row) {
            self.history.remove_job(row)?;
            self.effects.remove(&row);
        }
        let identity = job.identity.clone();
        let merged = self.save(self.found(job), kept)?;
        if let Some((identity, attempts)) = identity.zip(attempts) {
            self.history.set_fragment(&identity, &attempts.source(), Some(&attempts.encode()))?;
        }
        Ok(merged)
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
        let job = match &stored {
            None => job,
            Some(stored) if extends => ingest::filled(job, &stored.job),
            Some(stored) => ingest::reconcile(&stored.job, job, OnTie::KeepStored).job,
        };
        let merged = self.save(self.found(job), stored)?;
        let text = (!redundant).then(|| fragment.encode());
        self.history.set_fragment(&identity, &source, text.as_deref())?;
        Ok(merged)
    }

    fn fragment(&self, identity: &str, source: &Source) -> Result<Option<Fragment>> {
        let text = self.history.fragment(identity, source)?;
        Ok(text.map(|text| Fragment::decode(source, &text)).transpose()?)
    }

    /// A job whose log does not name its run.
    fn found(&self, job: Job) -> FoundJob {
        FoundJob { run: self.target.cloned(), excluded: None, job }
    }

    fn save(&mut self, found: FoundJob, stored: Option<StoredJob>) -> Result<Merged> {
        let FoundJob { run, excluded, job } = found;
        let (tx, old_run) = (self.history.tx, stored.as_ref().map(|stored| &stored.run));
        let newcomer = match (&run, &stored) {
            (Some(given), _) if Some(given) != old_run => Some(Newcomer::Suggested),
            (_, None) => Some(Newcomer::Unplaced),
            (_, Some(old)) => {
                (old.job.name.is_none() && job.name.is_some()).then_some(Newcomer::Named)
            }
        };
        let was_placed = stored.as_ref().map(|stored| stored.placed);
        let merged = StoredJob {
            row: stored.as_ref().and_then(|stored| stored.row),
            placed: job.identity.is_none() || self.target.is_some() || was_placed == Some(true),
            run: run.or(old_run.cloned()).unwrap_or_else(Regrouper::waiting_run),
            job,
        };
        let (row, effect) = match merged.row {
            Some(row) if stored.as_ref() == Some(&merged) => (row, Effect::Unchanged),
            Some(_) => (self.put(&merged, newcomer)?, Effect::Updated),
            None => (self.put(&merged, newcomer)?, Effect::Added),
        };
        if merged.placed && was_placed == Some(false) {
            tx.stop_grouping(row)?;
        }
        if let Some(excluded) = excluded {
            self.history.set_excluded(&merged.run, excluded)?;
        }
        // A job that this import has added stays added, however often it is then updated.
        let so_far = self.effects.entry(row).or_insert(effect);
        if *so_far == Effect::Unchanged {
            *so_far = effect;
        }
        self.extent.add(row, &merged.job);
        Ok(Merged::Job(row, merged.run, merged.job.name))
    }

    fn put(&mut self, stored: &StoredJob, newcomer: Option<Newcomer>) -> Result<i64> {
        if stored.placed {
            return Ok(self.history.put(stored)?);
        }
        self.regrouper.prepare(self.history.tx)?;
        let row = self.history.put(stored)?;
        self.regrouper.add(self.history.tx, row, &stored.job, newcomer)?;
        Ok(row)
    }
}

fn comes_twice(stored: &StoredJob) -> Merged {
    let (id, run) = (&stored.job.id, &stored.run.run);
    Merged::Skipped(format!(
        "job {id:?} of run {run:?} comes twice, and differs; the first is kept"
    ))
}

//! Changes jobs, and keeps their runs and pipelines in step.
//!
//! After [`Tx::edit_history`], every run has a job, every pipeline has a run, and each pipeline
//! that changed has a new revision, which is what makes its estimates stale.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rusqlite::{Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::jobs::{MORE, job_from, select_jobs};
use super::records::{Cached, Word};
use super::{Result, StoreError, Tx};
use crate::model::{Job, Run, RunId, Source};

/// A job with its place in the history.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredJob {
    /// `None` until it is first stored.
    pub row: Option<i64>,
    pub run: RunId,
    /// Its run was given, not derived from its name.
    pub placed: bool,
    pub job: Job,
}

pub(crate) struct HistoryEdit<'a> {
    tx: &'a Tx<'a>,
    /// Runs whose summary may be out of date.
    stale_runs: BTreeSet<i64>,
    changed_pipelines: BTreeSet<i64>,
    new_runs: usize,
}

impl Tx<'_> {
    pub fn edit_history<T, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut HistoryEdit) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut edit = HistoryEdit {
            tx: self,
            stale_runs: BTreeSet::new(),
            changed_pipelines: BTreeSet::new(),
            new_runs: 0,
        };
        let result = work(&mut edit)?;
        edit.settle()?;
        Ok(result)
    }
}

fn select_stored_jobs(condition: &str) -> String {
    select_jobs(
        ", jobs.id, placed, pipelines.name, runs.name",
        &format!(
            "JOIN runs ON runs.id = run_id JOIN pipelines ON pipelines.id = pipeline_id
             WHERE {condition}"
        ),
    )
}

impl HistoryEdit<'_> {
    pub fn job_with_identity(&self, identity: &str) -> Result<Option<StoredJob>> {
        static SQL: LazyLock<String> = LazyLock::new(|| select_stored_jobs("identity = ?"));
        Ok(self.jobs(&SQL, [identity])?.pop())
    }

    pub fn job_in_run(&self, run: &RunId, job: &str) -> Result<Option<StoredJob>> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            select_stored_jobs("pipelines.name = ? AND runs.name = ? AND job = ?")
        });
        Ok(self.jobs(&SQL, [&run.pipeline, &run.run, job])?.pop())
    }

    /// A batch of the jobs whose run is derived from their name, in order of row.
    pub fn unplaced_jobs(&self, after_row: i64) -> Result<Vec<StoredJob>> {
        self.jobs(
            &select_stored_jobs("jobs.id > ? AND NOT placed ORDER BY jobs.id LIMIT 1000"),
            [after_row],
        )
    }

    fn jobs(&self, sql: &str, params: impl Params) -> Result<Vec<StoredJob>> {
        self.tx.all(sql, params, |row| {
            Ok(StoredJob {
                job: job_from(row)?,
                row: row.get(MORE)?,
                placed: row.get(MORE + 1)?,
                run: RunId { pipeline: row.get(MORE + 2)?, run: row.get(MORE + 3)? },
            })
        })
    }

    /// Adds a job, or replaces and perhaps moves the one in its row. Returns the row.
    pub fn put(&mut self, stored: &StoredJob) -> Result<i64> {
        let StoredJob { row, run, placed, job } = stored;
        let mut excluded = false;
        if let Some(row) = row {
            let old_run: i64 = self.tx.value("SELECT run_id FROM jobs WHERE id = ?", [row])?;
            excluded = self.tx.value("SELECT excluded FROM runs WHERE id = ?", [old_run])?;
            self.stale_runs.insert(old_run);
        }
        let run = self.run_for(run, job, excluded)?;
        self.tx.save_job(*row, run, *placed, job)
    }

    /// Removes a run's jobs, and the run too unless it gets others. False if there is no such run.
    pub fn clear_run(&mut self, id: &RunId) -> Result<bool> {
        let Some(run) = self.touch(id)? else { return Ok(false) };
        self.clear_row(run).map(|()| true)
    }

    pub(super) fn clear_row(&mut self, run: i64) -> Result<()> {
        self.stale_runs.insert(run);
        self.tx.execute("DELETE FROM jobs WHERE run_id = ?", [run]).map(drop)
    }

    pub fn set_excluded(&mut self, id: &RunId, excluded: bool) -> Result<()> {
        let changed = self.tx.first(
            "UPDATE runs SET excluded = ?1
             WHERE excluded != ?1 AND name = ?2
                 AND pipeline_id = (SELECT id FROM pipelines WHERE name = ?3)
             RETURNING id",
            params![excluded, id.run, id.pipeline],
            |row| row.get::<_, i64>(0),
        )?;
        self.stale_runs.extend(changed);
        Ok(())
    }

    pub fn fragment<T: DeserializeOwned>(
        &self,
        identity: &str,
        source: Source,
    ) -> Result<Option<T>> {
        self.tx.first(
            "SELECT body FROM fragments WHERE identity = ? AND source = ?",
            params![identity, Word(source)],
            |row| Ok(row.get::<_, Cached<T>>(0)?.0),
        )
    }

    /// Stores or drops a fragment of a job that is already stored.
    pub fn set_fragment(
        &self,
        identity: &str,
        source: Source,
        body: Option<&impl Serialize>,
    ) -> Result<()> {
        match body {
            Some(body) => self.tx.execute(
                "INSERT OR REPLACE INTO fragments (identity, source, body) VALUES (?, ?, ?)",
                params![identity, Word(source), Cached(body)],
            ),
            None => self.tx.execute(
                "DELETE FROM fragments WHERE identity = ? AND source = ?",
                params![identity, Word(source)],
            ),
        }
        .map(drop)
    }

    pub fn set_rules(&self, patterns: &[String]) -> Result<()> {
        self.tx.execute("DELETE FROM rules", [])?;
        let add = |pattern| {
            self.tx.execute("INSERT INTO rules (pattern) VALUES (?)", [pattern]).map(drop)
        };
        patterns.iter().try_for_each(add)
    }

    /// Finds a run, and notes that it is about to change.
    fn touch(&mut self, id: &RunId) -> Result<Option<i64>> {
        let run = self.tx.first(
            "SELECT runs.id FROM pipelines JOIN runs ON pipeline_id = pipelines.id
             WHERE pipelines.name = ? AND runs.name = ?",
            [&id.pipeline, &id.run],
            |row| row.get(0),
        )?;
        self.stale_runs.extend(run);
        Ok(run)
    }

    /// The row of a run that is about to get `job`. A new run is summarised from that job at once.
    fn run_for(&mut self, id: &RunId, job: &Job, excluded: bool) -> Result<i64> {
        if let Some(run) = self.touch(id)? {
            return Ok(run);
        }
        let tx = self.tx;
        let pipeline =
            match tx.first("SELECT id FROM pipelines WHERE name = ?", [&id.pipeline], |row| {
                row.get(0)
            })? {
                Some(pipeline) => pipeline,
                None => tx.value(
                    "INSERT INTO pipelines (name, revision) VALUES (?, 0) RETURNING id",
                    [&id.pipeline],
                )?,
            };
        self.changed_pipelines.insert(pipeline);
        self.new_runs += 1;
        let whole = Run::would_be_whole(std::slice::from_ref(job));
        tx.execute(
            "INSERT INTO runs (pipeline_id, name, excluded, submit_ms, whole)
             VALUES (?, ?, ?, ?, ?)",
            params![pipeline, id.run, excluded, job.submit_ms, whole],
        )?;
        Ok(tx.last_row())
    }

    fn settle(self) -> Result<()> {
        let Self { tx, stale_runs, mut changed_pipelines, new_runs } = self;
        let changed_runs = (new_runs + stale_runs.len()) as i64;
        for run in stale_runs {
            changed_pipelines.insert(tx.value("SELECT pipeline_id FROM runs WHERE id = ?", [run])?);
            let jobs = tx.jobs_of_run(run)?;
            match jobs.first() {
                Some(first) => tx.execute(
                    "UPDATE runs SET (submit_ms, whole) = (?, ?) WHERE id = ?",
                    params![first.submit_ms, Run::would_be_whole(&jobs), run],
                ),
                None => tx.execute("DELETE FROM runs WHERE id = ?", [run]),
            }?;
        }
        if !changed_pipelines.is_empty() {
            tx.execute("UPDATE state SET history_revision = history_revision + ?", [changed_runs])?;
        }
        for pipeline in changed_pipelines {
            tx.execute(
                "UPDATE pipelines SET revision = (SELECT history_revision FROM state) WHERE id = ?",
                [pipeline],
            )?;
            tx.execute(
                "DELETE FROM pipelines
                 WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE pipeline_id = ?1)",
                [pipeline],
            )?;
        }
        Ok(())
    }
}

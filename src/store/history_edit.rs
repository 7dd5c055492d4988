//! Changes jobs, and keeps their runs and pipelines in step.
//!
//! After [`Tx::edit_history`], every run has a job, every pipeline has a run, and each pipeline
//! that changed has a new revision, which is what makes its estimates stale.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use rusqlite::{Params, Row, params};

use super::jobs::{MORE, job_from, select_jobs};
use super::{Result, StoreError, Tx};
use crate::model::{Job, Millis, Run, RunId, Source};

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
    pub tx: &'a Tx<'a>,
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

pub(super) fn select_stored_jobs(condition: &str) -> String {
    select_jobs(
        ", jobs.id, placed, pipelines.name, runs.name",
        &format!(
            "JOIN runs ON runs.id = run_id JOIN pipelines ON pipelines.id = pipeline_id
             WHERE {condition}"
        ),
    )
}

pub(super) fn stored_job_from(row: &Row) -> rusqlite::Result<StoredJob> {
    Ok(StoredJob {
        job: job_from(row)?,
        row: row.get(MORE)?,
        placed: row.get(MORE + 1)?,
        run: RunId { pipeline: row.get(MORE + 2)?, run: row.get(MORE + 3)? },
    })
}

/// The columns of `runs` that follow from a run's jobs.
#[derive(Clone, Copy)]
pub(crate) struct RunSummary {
    pub submit_ms: Millis,
    whole: bool,
}

impl From<&Job> for RunSummary {
    fn from(only: &Job) -> Self {
        Self { submit_ms: only.submit_ms, whole: Run::would_be_whole(std::slice::from_ref(only)) }
    }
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

    /// Of the jobs whose identity is in a range: the last up to `identity`, and the first after it.
    pub fn jobs_around(&self, identity: &str, within: Range<&String>) -> Result<Vec<StoredJob>> {
        static SQL: LazyLock<[String; 2]> = LazyLock::new(|| {
            [
                "identity >= ? AND identity <= ? ORDER BY identity DESC",
                "identity < ? AND identity > ? ORDER BY identity",
            ]
            .map(|condition| select_stored_jobs(&format!("{condition} LIMIT 1")))
        });
        let mut around = self.jobs(&SQL[0], [within.start, identity])?;
        around.extend(self.jobs(&SQL[1], [within.end, identity])?);
        Ok(around)
    }

    fn jobs(&self, sql: &str, params: impl Params) -> Result<Vec<StoredJob>> {
        self.tx.all(sql, params, stored_job_from)
    }

    /// Adds a job, or replaces and perhaps moves the one in its row. Returns the row.
    pub fn put(&mut self, stored: &StoredJob) -> Result<i64> {
        let StoredJob { row, run, placed, job } = stored;
        let excluded = row.map_or(Ok(false), |row| self.leave_run(row))?;
        let run = self.run_for(run, job.into(), excluded)?;
        self.tx.save_job(*row, run, *placed, job)
    }

    /// `summary` is of that job alone.
    pub fn move_job(&mut self, row: i64, to: &RunId, summary: RunSummary) -> Result<()> {
        let excluded = self.leave_run(row)?;
        let run = self.run_for(to, summary, excluded)?;
        self.tx.execute("UPDATE jobs SET run_id = ? WHERE id = ?", [run, row]).map(drop)
    }

    pub fn remove_job(&mut self, row: i64) -> Result<()> {
        self.leave_run(row)?;
        self.tx.execute("DELETE FROM jobs WHERE id = ?", [row]).map(drop)
    }

    /// Whether a job's run is excluded.
    pub fn is_excluded(&self, job: i64) -> Result<bool> {
        let sql = "SELECT excluded FROM jobs JOIN runs ON runs.id = run_id WHERE jobs.id = ?";
        self.tx.value(sql, [job])
    }

    /// Notes that a job's run is about to change, and returns whether that run is excluded.
    fn leave_run(&mut self, job: i64) -> Result<bool> {
        let sql =
            "SELECT run_id, excluded FROM jobs JOIN runs ON runs.id = run_id WHERE jobs.id = ?";
        let (run, excluded) = self.tx.first(sql, [job], |row| row.try_into())?.unzip();
        self.stale_runs.extend::<Option<i64>>(run);
        Ok(excluded.unwrap_or(false))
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

    /// What is known of a job whose log comes in pieces, in the form that `ingest` gave it.
    pub fn fragment(&self, identity: &str, source: &Source) -> Result<Option<String>> {
        let sql = "SELECT body FROM fragments WHERE identity = ? AND source = ?";
        self.tx.first(sql, [identity, source.as_str()], |row| row.get(0))
    }

    /// Stores or drops a fragment of a job that is already stored.
    pub fn set_fragment(&self, identity: &str, source: &Source, body: Option<&str>) -> Result<()> {
        match body {
            Some(body) => self.tx.execute(
                "INSERT OR REPLACE INTO fragments (identity, source, body) VALUES (?, ?, ?)",
                [identity, source.as_str(), body],
            ),
            None => self.tx.execute(
                "DELETE FROM fragments WHERE identity = ? AND source = ?",
                [identity, source.as_str()],
            ),
        }
        .map(drop)
    }

    pub fn set_rules(&self, patterns: &[String]) -> Result<()> {
        // A job's family depends on the rules.
        self.tx.execute("UPDATE state SET families_code_version = NULL", [])?;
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

    /// The row of a run that is about to get a job. A new run is summarised as that job is.
    /// A job that comes from an `excluded` run brings the exclusion with it.
    fn run_for(&mut self, id: &RunId, summary: RunSummary, excluded: bool) -> Result<i64> {
        if let Some(run) = self.touch(id)? {
            if excluded {
                self.set_excluded(id, true)?;
            }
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
        tx.execute(
            "INSERT INTO runs (pipeline_id, name, excluded, submit_ms, whole)
             VALUES (?, ?, ?, ?, ?)",
            params![pipeline, id.run, excluded, summary.submit_ms, summary.whole],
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

//! Reads pipelines, runs and jobs.

use std::ops::Range;

use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};

use super::records::{JsonColumn, WordColumn};
use super::{Result, Tx};
use crate::estimate::EXTRA_RUNS_FOR_WEEKENDS;
use crate::grouping;
use crate::model::time::{DAY, Zone};
use crate::model::{Millis, Run, RunId};

/// It is 15 days, so that wherever it begins it has two whole weekends in it.
pub(super) const TWO_WEEKENDS: Millis = 15 * DAY;

/// A pipeline's revision, and its pin as it is stored.
pub(crate) type PipelineVersion = (i64, Option<String>);

pub(crate) struct PipelineRow {
    pub name: String,
    pub runs: i64,
    pub last_submit_ms: Millis,
}

/// A place in the list of runs, which is ordered by these three. The default is before them all.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunCursor(String, Millis, String);

impl From<&Run> for RunCursor {
    fn from(run: &Run) -> Self {
        Self(run.id.pipeline.clone(), run.submit_ms(), run.id.run.clone())
    }
}

impl Tx<'_> {
    /// In order of name, from the first that is `from` or later.
    pub fn pipelines(&self, from: &str, limit: usize) -> Result<Vec<PipelineRow>> {
        self.all(
            "SELECT pipelines.name, count(*), max(submit_ms)
             FROM pipelines CROSS JOIN runs ON pipeline_id = pipelines.id
             WHERE pipelines.name >= ? GROUP BY pipelines.name ORDER BY pipelines.name LIMIT ?",
            params![from, limit as i64],
            |row| {
                Ok(PipelineRow {
                    name: row.get(0)?,
                    runs: row.get(1)?,
                    last_submit_ms: row.get(2)?,
                })
            },
        )
    }

    pub fn pipeline(&self, name: &str) -> Result<Option<PipelineRow>> {
        Ok(self.pipelines(name, 1)?.pop().filter(|row| row.name == name))
    }

    /// The history revision at which a pipeline last changed; `None` if there is no such pipeline.
    pub fn revision(&self, pipeline: &str) -> Result<Option<i64>> {
        self.first("SELECT revision FROM pipelines WHERE name = ?", [pipeline], |row| row.get(0))
    }

    /// Every pipeline, by name.
    pub fn versions(&self) -> Result<Vec<(String, PipelineVersion)>> {
        let sql = "SELECT name, revision, pinned FROM pipelines ORDER BY name";
        self.all(sql, [], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))
    }

    /// Newest first.
    pub fn newest_runs(&self, pipeline: &str, limit: usize) -> Result<Vec<Run>> {
        self.older_runs(pipeline, 0, limit)
    }

    /// The same, after so many of the newest.
    pub fn older_runs(&self, pipeline: &str, skipped: u32, limit: usize) -> Result<Vec<Run>> {
        let clause =
            "pipelines.name = ? ORDER BY runs.submit_ms DESC, runs.name DESC LIMIT ? OFFSET ?";
        self.runs_where(clause, params![pipeline, limit as i64, skipped])
    }

    /// The newest runs that no user has excluded, oldest first.
    pub fn included_runs(&self, pipeline: &str, limit: usize) -> Result<Vec<Run>> {
        let mut runs = self.runs_where(
            "pipelines.name = ? AND NOT excluded
             ORDER BY runs.submit_ms DESC, runs.name DESC LIMIT ?",
            params![pipeline, limit as i64],
        )?;
        runs.reverse();
        Ok(runs)
    }

    /// The runs that were submitted within some time, and so many from before it. Oldest first.
    pub fn runs_around(
        &self,
        pipeline: &str,
        when: Range<Millis>,
        earlier: usize,
    ) -> Result<Vec<Run>> {
        let mut runs = self.runs_where(
            "pipelines.name = ? AND runs.submit_ms < ?
             ORDER BY runs.submit_ms DESC, runs.name DESC LIMIT ?",
            params![pipeline, when.start, earlier as i64],
        )?;
        runs.reverse();
        runs.extend(self.runs_where(
            "pipelines.name = ? AND runs.submit_ms >= ? AND runs.submit_ms < ?
             ORDER BY runs.submit_ms, runs.name",
            params![pipeline, when.start, when.end],
        )?);
        Ok(runs)
    }

    /// The pipelines whose last run before `submitted` ended within some time, or has one of `jobs`.
    pub fn pipelines_ending(
        &self,
        submitted: Millis,
        ended: Range<Millis>,
        jobs: &Vec<String>,
    ) -> Result<Vec<String>> {
        self.all(
            "SELECT name FROM pipelines WHERE EXISTS (
                 SELECT 1 FROM jobs
                 WHERE run_id = (SELECT id FROM runs WHERE pipeline_id = pipelines.id AND submit_ms < ?1
                                 ORDER BY submit_ms DESC LIMIT 1)
                 AND (finish_ms >= ?2 AND finish_ms < ?3 OR EXISTS (
                     SELECT 1 FROM json_each(?4) WHERE value IN (job, details ->> 'array'))))",
            params![submitted, ended.start, ended.end, JsonColumn(jobs)],
            |row| row.get(0),
        )
    }

    /// When a pipeline's newest runs were submitted, oldest first.
    pub fn submissions(&self, pipeline: &str, limit: usize) -> Result<Vec<Millis>> {
        let mut times = self.all(
            "SELECT submit_ms FROM pipelines CROSS JOIN runs ON pipeline_id = pipelines.id
             WHERE pipelines.name = ? ORDER BY submit_ms DESC LIMIT ?",
            params![pipeline, limit as i64],
            |row| row.get(0),
        )?;
        times.reverse();
        Ok(times)
    }

    /// The zone that the logs of a pipeline's newest runs were read in, if the user named one.
    pub fn timezone(&self, pipeline: &str) -> Result<Option<Zone>> {
        self.timezone_of_newest(pipeline, 30)
    }

    /// The same, of only so many runs.
    pub fn timezone_of_newest(&self, pipeline: &str, runs: u32) -> Result<Option<Zone>> {
        self.first(
            "SELECT timezone FROM (
                 SELECT runs.id, submit_ms FROM pipelines CROSS JOIN runs ON pipeline_id = pipelines.id
                 WHERE pipelines.name = ? ORDER BY submit_ms DESC LIMIT ?) AS newest
             CROSS JOIN jobs ON run_id = newest.id CROSS JOIN job_extras ON job_id = jobs.id
             WHERE timezone IS NOT NULL ORDER BY newest.submit_ms DESC LIMIT 1",
            params![pipeline, runs],
            |row| Ok(row.get::<_, WordColumn<_>>(0)?.0),
        )
    }

    pub fn run(&self, id: &RunId) -> Result<Option<Run>> {
        Ok(self.runs_where("pipelines.name = ? AND runs.name = ?", [&id.pipeline, &id.run])?.pop())
    }

    /// The runs from `cursor` on, of one pipeline or of all.
    pub fn runs(
        &self,
        pipeline: Option<&str>,
        cursor: &RunCursor,
        limit: usize,
    ) -> Result<Vec<Run>> {
        let RunCursor(at, submit_ms, run) = cursor;
        let mut runs = self.runs_where(
            "pipelines.name = ?1 AND (runs.submit_ms, runs.name) >= (?2, ?3)
             ORDER BY runs.submit_ms, runs.name LIMIT ?4",
            params![pipeline.unwrap_or(at), submit_ms, run, limit as i64],
        )?;
        if pipeline.is_none() {
            runs.extend(self.runs_where(
                "pipelines.name > ? ORDER BY pipelines.name, runs.submit_ms, runs.name LIMIT ?",
                params![at, (limit - runs.len()) as i64],
            )?);
        }
        Ok(runs)
    }

    /// The most jobs that any of a pipeline's newest whole runs has.
    pub fn most_jobs(&self, pipeline: &str, runs: usize) -> Result<u32> {
        self.value(
            "SELECT coalesce(max((SELECT count(*) FROM jobs WHERE run_id = newest.id)), 0) FROM (
                 SELECT runs.id FROM runs JOIN pipelines ON pipelines.id = pipeline_id
                 WHERE pipelines.name = ? AND whole AND NOT excluded
                 ORDER BY submit_ms DESC LIMIT ?) AS newest",
            params![pipeline, runs as i64],
        )
    }

    /// The `last` runs that show their whole demand, and as many of the others, oldest first.
    /// Counting them apart keeps a string of failures from pushing the good runs out.
    ///
    /// Where those cover less than two weekends, more are added, so that weekends can be compared.
    pub fn recent_runs(&self, pipeline: &str, last: usize) -> Result<Vec<Run>> {
        let newest = |whole: bool, since: Millis, skip: usize, count: usize| {
            self.runs_where(
                "pipelines.name = ? AND whole = ? AND NOT excluded AND runs.submit_ms >= ?
                 ORDER BY runs.submit_ms DESC, runs.name DESC LIMIT ? OFFSET ?",
                params![pipeline, whole, since, count as i64, skip as i64],
            )
        };
        let mut runs = newest(true, 0, 0, last)?;
        let since = runs.first().map_or(0, |run| run.submit_ms() - TWO_WEEKENDS);
        runs.extend(newest(true, since, last, EXTRA_RUNS_FOR_WEEKENDS)?);
        runs.extend(newest(false, 0, 0, last)?);
        runs.sort_by_cached_key(|run| (run.submit_ms(), run.id.run.clone()));
        Ok(runs)
    }

    /// Up to `limit` of the pipelines that have three usable runs, in a scrambled but fixed order.
    pub fn sample_pipelines(&self, limit: usize) -> Result<Vec<String>> {
        self.all(
            "SELECT name FROM pipelines
             WHERE EXISTS (SELECT 1 FROM runs WHERE pipeline_id = pipelines.id
                           AND whole AND NOT excluded LIMIT 1 OFFSET 2)
             ORDER BY id * 2654435761 % 4294967296 LIMIT ?",
            [limit as i64],
            |row| row.get(0),
        )
    }

    fn runs_where(&self, clause: &str, params: impl Params) -> Result<Vec<Run>> {
        let heads: Vec<(i64, String, String, bool)> = self.all(
            &format!(
                "SELECT runs.id, pipelines.name, runs.name, excluded
                 FROM pipelines CROSS JOIN runs ON pipeline_id = pipelines.id WHERE {clause}"
            ),
            params,
            |row| row.try_into(),
        )?;
        let with_jobs = |(row, pipeline, run, excluded)| {
            let mut run =
                Run { id: RunId { pipeline, run }, excluded, jobs: self.jobs_of_run(row)? };
            grouping::name_steps(&mut run);
            Ok(run)
        };
        heads.into_iter().map(with_jobs).collect()
    }

    /// Users' patterns for grouping jobs, in the order that they are tried.
    pub fn rules(&self) -> Result<Vec<String>> {
        self.all("SELECT pattern FROM rules ORDER BY position", [], |row| row.get(0))
    }
}

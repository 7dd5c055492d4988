//! What grouping keeps: each job's family and reason, and the names that pipelines used to have.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rusqlite::params;

use super::format::CODE_VERSION;
use super::history_edit::{StoredJob, select_stored_jobs, stored_job_from};
use super::records::WordColumn;
use super::retention::OPEN;
use super::{Result, Tx};
use crate::grouping::GroupingReason;
use crate::model::{Job, RunId};

impl Tx<'_> {
    /// Gives every job that is not placed its family, unless this build has done so under these rules.
    pub fn renew_families(&self, family_of: impl Fn(&Job) -> String) -> Result<()> {
        let sql =
            "UPDATE state SET families_code_version = ?1 WHERE families_code_version IS NOT ?1";
        if self.execute(sql, [CODE_VERSION])? == 0 {
            return Ok(());
        }
        let sql = select_stored_jobs("jobs.id > ? AND NOT placed ORDER BY jobs.id LIMIT 1000");
        let mut after = 0;
        loop {
            let batch = self.all(&sql, [after], stored_job_from)?;
            if batch.is_empty() {
                return Ok(());
            }
            for StoredJob { row, job, .. } in batch {
                after = row.unwrap_or_default();
                self.set_family(after, &family_of(&job))?;
            }
        }
    }

    pub fn families(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT family FROM grouped_jobs", [], |row| row.get(0))
    }

    pub fn family_of(&self, job: i64) -> Result<Option<String>> {
        self.first("SELECT family FROM grouped_jobs WHERE job_id = ?", [job], |row| row.get(0))
    }

    pub fn set_family(&self, job: i64, family: &str) -> Result<()> {
        let sql = "INSERT INTO grouped_jobs (job_id, family) VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET family = ?2";
        self.execute(sql, params![job, family]).map(drop)
    }

    /// Leaves a job in the run that it is in, for good.
    pub fn stop_grouping(&self, job: i64) -> Result<()> {
        self.execute("UPDATE jobs SET placed = 1 WHERE id = ?", [job])?;
        self.execute("DELETE FROM grouped_jobs WHERE job_id = ?", [job]).map(drop)
    }

    /// `keep` takes what is needed of each job, since a family may be too large to hold whole.
    pub fn family<T>(&self, family: &str, mut keep: impl FnMut(StoredJob) -> T) -> Result<Vec<T>> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            select_stored_jobs("jobs.id IN (SELECT job_id FROM grouped_jobs WHERE family = ?)")
        });
        self.all(&SQL, [family], |row| stored_job_from(row).map(&mut keep))
    }

    pub fn grouping_reason(&self, job: i64) -> Result<Option<GroupingReason>> {
        let sql = "SELECT reason FROM grouped_jobs WHERE job_id = ? AND reason IS NOT NULL";
        self.first(sql, [job], |row| Ok(row.get::<_, WordColumn<_>>(0)?.0))
    }

    pub fn set_grouping_reason(&self, job: i64, reason: GroupingReason) -> Result<()> {
        let sql = "UPDATE grouped_jobs SET reason = ?2 WHERE job_id = ?1 AND reason IS NOT ?2";
        self.execute(sql, params![job, WordColumn(reason)]).map(drop)
    }

    /// For a run's jobs that have one, by identity.
    pub fn grouping_reasons(&self, run: &RunId) -> Result<HashMap<String, GroupingReason>> {
        let reasons = self.all(
            "SELECT identity, reason FROM pipelines CROSS JOIN runs ON pipeline_id = pipelines.id
             CROSS JOIN jobs ON run_id = runs.id CROSS JOIN grouped_jobs ON job_id = jobs.id
             WHERE pipelines.name = ? AND runs.name = ? AND reason IS NOT NULL",
            [&run.pipeline, &run.run],
            |row| Ok((row.get(0)?, row.get::<_, WordColumn<_>>(1)?.0)),
        );
        reasons.map(HashMap::from_iter)
    }

    /// Those that are pinned, or that an open reservation names.
    pub fn pipelines_in_use(&self) -> Result<HashSet<String>> {
        let sql = format!(
            "SELECT name FROM pipelines WHERE pinned IS NOT NULL
             UNION SELECT pipeline FROM reservations WHERE pipeline IS NOT NULL AND {OPEN}
             UNION SELECT pipeline FROM deadlines
             UNION SELECT pipeline FROM dependencies
             UNION SELECT value FROM dependencies, json_each(after) WHERE step = ''"
        );
        self.all(&sql, [], |row| row.get(0)).map(HashSet::from_iter)
    }

    pub fn pipelines_of_format_1(&self) -> Result<HashSet<String>> {
        let sql = "SELECT name FROM pipelines WHERE grouped_by_format_1";
        self.all(sql, [], |row| row.get(0)).map(HashSet::from_iter)
    }

    /// From now on they are regrouped like any others.
    pub fn release_pipelines_of_format_1(&self) -> Result<()> {
        self.execute("UPDATE pipelines SET grouped_by_format_1 = 0", []).map(drop)
    }

    /// Lets the name of a pipeline that is gone, and the names that led to it, stand for another.
    pub fn add_former_name(&self, name: &str, pipeline: &str) -> Result<()> {
        self.execute(
            "UPDATE former_names SET pipeline = ?2 WHERE pipeline = ?1",
            [name, pipeline],
        )?;
        let sql = "INSERT OR REPLACE INTO former_names (name, pipeline) VALUES (?, ?)";
        self.execute(sql, [name, pipeline]).map(drop)
    }

    /// The pipeline that a former name stands for. A name that is still booked stands for itself,
    /// or its applications would no longer find their reservation.
    pub fn pipeline_formerly(&self, name: &str) -> Result<Option<String>> {
        let sql = format!(
            "SELECT pipelines.name FROM former_names AS former
             JOIN pipelines ON pipelines.name = former.pipeline
             WHERE former.name = ?1
                 AND NOT EXISTS (SELECT 1 FROM reservations WHERE pipeline = ?1 AND {OPEN})"
        );
        self.first(&sql, [name], |row| row.get(0))
    }
}

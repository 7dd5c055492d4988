//! A job to and from its rows in `jobs` and `job_extras`.

use std::sync::LazyLock;

use rusqlite::{Row, named_params};

use super::records::{JsonColumn, WordColumn};
use super::{Result, Tx};
use crate::model::{Attempt, Attempts, Job, Status};

/// What [`job_from`] reads, at the start of a row. It reads by position, since a million jobs may
/// be read at once.
const COLUMNS: [&str; 21] = [
    "job",
    "identity",
    "cluster",
    "jobs.name",
    "user",
    "queue",
    "source",
    "status",
    "jobs.submit_ms",
    "start_ms",
    "finish_ms",
    "input_bytes",
    "gang",
    "throttled",
    "details",
    "containers",
    "wanted",
    "step",
    "attempts",
    "launch",
    "timezone",
];

/// The position of the first of the `more` columns of [`select_jobs`].
pub(super) const MORE: usize = COLUMNS.len();

/// A query for [`job_from`]. `more` is empty, or further columns after a comma.
pub(super) fn select_jobs(more: &str, joins_and_conditions: &str) -> String {
    format!(
        "SELECT {}{more} FROM jobs LEFT JOIN job_extras ON job_id = jobs.id {joins_and_conditions}",
        COLUMNS.join(", ")
    )
}

pub(super) fn job_from(row: &Row) -> rusqlite::Result<Job> {
    let WordColumn::<Status>(status) = row.get(7)?;
    let mut earlier = row.get::<_, Option<JsonColumn<Vec<_>>>>(18)?.map_or(Vec::new(), |all| all.0);
    let last = earlier.pop().unwrap_or(Attempt { status, ..Attempt::default() });
    Ok(Job {
        id: row.get(0)?,
        identity: row.get(1)?,
        cluster: row.get(2)?,
        name: row.get(3)?,
        user: row.get(4)?,
        queue: row.get(5)?,
        source: row.get::<_, String>(6)?.into(),
        submit_ms: row.get(8)?,
        start_ms: row.get(9)?,
        finish_ms: row.get(10)?,
        input_bytes: row.get(11)?,
        gang: row.get(12)?,
        throttled: row.get(13)?,
        details: row.get::<_, JsonColumn<_>>(14)?.0,
        containers: row.get::<_, JsonColumn<_>>(15)?.0,
        wanted: row.get::<_, JsonColumn<_>>(16)?.0,
        timezone: row.get::<_, Option<WordColumn<_>>>(20)?.map(|zone| zone.0),
        step: row.get(17)?,
        attempts: Attempts { earlier, last },
        launch: row.get::<_, Option<JsonColumn<_>>>(19)?.map(|launch| launch.0).unwrap_or_default(),
    })
}

impl Tx<'_> {
    /// In order of submission.
    pub(super) fn jobs_of_run(&self, run: i64) -> Result<Vec<Job>> {
        static SQL: LazyLock<String> =
            LazyLock::new(|| select_jobs("", "WHERE run_id = ? ORDER BY submit_ms, job"));
        self.all(&SQL, [run], job_from)
    }

    /// Adds a job to a run, or replaces the one in `row`. Returns its row.
    pub(super) fn save_job(
        &self,
        row: Option<i64>,
        run: i64,
        placed: bool,
        job: &Job,
    ) -> Result<i64> {
        // Naming every field makes a new one an error here until it is stored.
        let Job {
            id,
            identity,
            cluster,
            name,
            step,
            user,
            queue,
            source,
            attempts,
            submit_ms,
            start_ms,
            finish_ms,
            input_bytes,
            gang,
            throttled,
            details,
            launch,
            timezone,
            containers,
            wanted,
        } = job;
        let sql = match row {
            Some(_) => {
                "UPDATE jobs SET
                     (run_id, identity, placed, job, cluster, name, user, queue, source, status,
                      submit_ms, start_ms, finish_ms, input_bytes, gang, throttled, details,
                      containers, wanted)
                   = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,
                      ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20)
                 WHERE id = ?1"
            }
            None => {
                "INSERT INTO jobs
                     (id, run_id, identity, placed, job, cluster, name, user, queue, source, status,
                      submit_ms, start_ms, finish_ms, input_bytes, gang, throttled, details,
                      containers, wanted)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            }
        };
        self.execute(
            sql,
            rusqlite::params![
                row,
                run,
                identity,
                placed,
                id,
                cluster,
                name,
                user,
                queue,
                source.as_str(),
                WordColumn(job.status()),
                submit_ms,
                start_ms,
                finish_ms,
                input_bytes,
                gang,
                throttled,
                JsonColumn(details),
                JsonColumn(containers),
                JsonColumn(wanted),
            ],
        )?;
        let saved = row.unwrap_or_else(|| self.last_row());
        if step.is_some()
            || timezone.is_some()
            || !launch.is_empty()
            || *attempts != job.status().into()
        {
            self.execute(
                "INSERT OR REPLACE INTO job_extras (job_id, step, attempts, launch, timezone)
                 VALUES (:job, :step, :attempts, :launch, :timezone)",
                named_params! {
                    ":job": saved,
                    ":step": step,
                    ":attempts": JsonColumn(&attempts.iter().cloned().collect::<Vec<_>>()),
                    ":launch": JsonColumn(launch),
                    ":timezone": timezone.clone().map(WordColumn),
                },
            )?;
        } else if row.is_some() {
            self.execute("DELETE FROM job_extras WHERE job_id = ?", [saved])?;
        }
        Ok(saved)
    }
}

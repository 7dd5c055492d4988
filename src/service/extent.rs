//! The stretch of time that an import's jobs show its logs to cover.
//!
//! Logs hold the jobs that ended in some stretch, so one long job says nothing about the time since
//! it was submitted. They cover every pipeline from the first finish on, and each pipeline from its
//! own first submission if that is earlier.

use std::ops::Range;

use super::Result;
use super::sources::LoggedTime;
use crate::model::time::Timestamp;
use crate::model::{Job, Millis, Status};
use crate::store::{CoveredSpan, Tx};

#[derive(Debug, Default)]
pub(super) struct LogExtent {
    /// From the first finish to the last. `None` without jobs.
    finishes: Option<Range<Millis>>,
    /// The row and submission of at least each job that was submitted before the first finish.
    pub early_jobs: Vec<(i64, Millis)>,
    shows_running: bool,
}

impl LogExtent {
    pub fn add(&mut self, row: i64, job: &Job) {
        let finish = job.finish_ms.max(job.end_ms());
        let known = self.finishes.get_or_insert(finish..finish);
        *known = known.start.min(finish)..known.end.max(finish);
        if job.submit_ms < known.start {
            self.early_jobs.push((row, job.submit_ms));
        }
        self.shows_running |= job.status() == Status::Incomplete;
    }

    /// What is covered for every pipeline.
    pub fn time(&self) -> Option<LoggedTime> {
        let Range { start, end } = self.finishes.clone()?;
        Some(LoggedTime {
            from: Timestamp(start),
            to: Timestamp(end),
            shows_running: self.shows_running,
        })
    }
}

/// What an import covers, once its jobs are in their pipelines.
#[derive(Default)]
pub(super) struct Covered {
    pub time: Option<LoggedTime>,
    /// Each that has one of its jobs, with the time from which it is covered.
    pub pipelines: Vec<(String, Millis)>,
}

impl Covered {
    pub fn save(&self, tx: &Tx, now: Millis) -> Result<()> {
        let Some(LoggedTime { to, shows_running, .. }) = self.time else { return Ok(()) };
        for (pipeline, from) in &self.pipelines {
            tx.cover_pipeline(
                pipeline,
                &CoveredSpan { when: *from..to.0.min(now), shows_running },
            )?;
        }
        Ok(())
    }
}

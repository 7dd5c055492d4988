//! Infers how an application ended, which its event log does not reliably say.
//!
//! Before Spark 4 there is no exit code, and since then an uncaught exception can still log 0.
//! Databricks stops a job's cluster without logging an end at all.

use memchr::memmem;

use super::kills::MemoryKill;
use crate::ingest::diagnostics;
use crate::model::{Attempt, Cause, Status};

/// What the events so far show about how the application is going.
#[derive(Default)]
pub(super) struct EndingSigns {
    /// `Some` once the application's end is logged, with its exit code if that is.
    pub end: Option<Option<i64>>,
    /// The last line could not be read, so the log may be a copy of one still being written.
    pub is_cut_off: bool,
    running_jobs: u32,
    any_job_ended: bool,
    /// The last job or query to end did so with an error.
    last_failed: bool,
    /// That error was the driver's own `OutOfMemoryError`.
    last_ran_out: bool,
    cause: Option<Cause>,
}

impl EndingSigns {
    pub fn on_job_start(&mut self) {
        self.running_jobs = self.running_jobs.saturating_add(1);
    }

    pub fn on_job_end(&mut self, event: &[u8]) {
        let has = |text: &str| memmem::find(event, text.as_bytes()).is_some();
        self.running_jobs = self.running_jobs.saturating_sub(1);
        self.any_job_ended = true;
        if !has("\"JobFailed\"") {
            (self.last_failed, self.last_ran_out, self.cause) = (false, false, None);
        // Adaptive execution cancels the jobs that a new plan no longer needs.
        } else if !has("has replanned the query") {
            self.on_failure(event);
        }
    }

    /// A job or a query ended with an error.
    pub fn on_failure(&mut self, event: &[u8]) {
        self.last_failed = true;
        // An error that comes from an executor is reported as the failure of its stage.
        self.last_ran_out = MemoryKill::in_message(event) == Some(MemoryKill::Heap)
            && memmem::find(event, b"stage failure").is_none();
        self.on_executor_removed(event);
    }

    /// A lost executor fails nothing by itself, but may explain a failure that follows.
    pub fn on_executor_removed(&mut self, event: &[u8]) {
        let for_memory = MemoryKill::in_message(event).map(|_| Cause::OutOfMemory);
        let other = || diagnostics::cause(event).filter(|cause| *cause != Cause::OutOfMemory);
        self.cause = for_memory.or_else(other).or(self.cause);
    }

    pub fn driver_ran_out(&self) -> bool {
        self.last_ran_out
    }

    /// How it ended, and what that was inferred from.
    pub fn infer(&self, is_databricks_job: bool) -> (Attempt, &'static str) {
        let looks_done = self.any_job_ended && self.running_jobs == 0 && !self.is_cut_off;
        let (status, evidence) = match (self.end, self.last_failed) {
            (Some(Some(code)), _) if code != 0 => (Status::Failed, "its exit code is not 0"),
            (Some(Some(_)), true) => {
                (Status::Failed, "its last job or query failed, despite exit code 0")
            }
            (Some(Some(_)), false) => {
                (Status::Succeeded, "its exit code is 0, and its last job did not fail")
            }
            (Some(None), true) => (Status::Failed, "its last job or query failed"),
            (Some(None), false) => (Status::Succeeded, "it ended, and its last job did not fail"),
            (None, _) if !(is_databricks_job && looks_done) => {
                (Status::Incomplete, "its log has no end")
            }
            (None, true) => {
                (Status::Failed, "Databricks logs no end, and its last job or query failed")
            }
            (None, false) => {
                (Status::Succeeded, "Databricks logs no end, and its last job succeeded")
            }
        };
        let cause = self.cause.filter(|_| status == Status::Failed);
        (Attempt { status, cause, ..Attempt::default() }, evidence)
    }
}

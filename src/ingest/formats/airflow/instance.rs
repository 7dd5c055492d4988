//! One record of a task instance, and the tries that it tells of.

use serde::Deserialize;

use super::tries::unknown_size;
use crate::ingest::error::SkippedLine;
use crate::model::time::{SECOND, Timestamp};
use crate::model::{Attempt, Cause, MeasuredUse, Millis, Resource, Resources, Status};

#[derive(Deserialize)]
pub(super) struct TaskInstance {
    pub dag_id: String,
    pub dag_run_id: String,
    pub task_id: String,
    map_index: Option<i32>,
    try_number: u16,
    /// Null until it is scheduled, and again once it has been cleared.
    #[serde(deserialize_with = "Option::deserialize")]
    state: Option<State>,
    scheduled_when: Option<Timestamp>,
    queued_when: Option<Timestamp>,
    start_date: Option<Timestamp>,
    end_date: Option<Timestamp>,
    /// In seconds.
    duration: Option<f32>,
    pub unixname: Option<String>,
    pub pool: Option<String>,
    pub operator: Option<String>,
    #[serde(default)]
    pub skyline: Additions,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    #[serde(alias = "scheduled")]
    Queued,
    #[serde(alias = "deferred", alias = "up_for_reschedule", alias = "awaiting_input")]
    #[serde(alias = "restarting")]
    Running,
    UpForRetry,
    Success,
    Failed,
    UpstreamFailed,
    #[serde(alias = "removed")]
    Skipped,
}

/// What our Python package adds.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Additions {
    pub upstream: Option<Vec<String>>,
    /// When it was in this state.
    seen: Option<Timestamp>,
    memory_mb: Option<f64>,
    vcores: Option<f64>,
    peak_memory_mb: Option<u32>,
    cpu_ms: Option<u64>,
    cause: Option<Cause>,
}

impl TaskInstance {
    /// The one instance that stands for a mapped task until it is expanded becomes the first of
    /// many, so those two have the same id.
    pub fn job_id(&self) -> String {
        match self.map_index {
            Some(index @ 1..) => format!("{}[{index}]", self.task_id),
            _ => self.task_id.clone(),
        }
    }

    /// When it was first ready to run.
    pub fn arrival(&self) -> Option<Millis> {
        let times = [self.scheduled_when, self.queued_when, self.start_date, self.end_date];
        times.into_iter().flatten().map(|time| time.0).min()
    }

    /// Each with its number. Airflow counts a try when it schedules it, so one that waits for that,
    /// or was settled without it, has the next number. Such a try has no times: the record's are
    /// those of the one before.
    pub fn tries(&self) -> Result<Vec<(u32, Attempt)>, SkippedLine> {
        let number = u32::from(self.try_number);
        let undated = |number, status| (number, Attempt { status, ..Attempt::default() });
        let ended = |status| match number == 0 || self.start_date == self.end_date {
            true => Ok(undated(number + 1, status)),
            false => self.ran(status).map(|attempt| (number, attempt)),
        };
        Ok(match self.state {
            None => vec![undated(number + 1, Status::Incomplete)],
            Some(State::Queued) => vec![undated(number.max(1), Status::Incomplete)],
            Some(State::Running) => vec![(number.max(1), self.ran(Status::Incomplete)?)],
            Some(State::UpForRetry) => {
                vec![(number, self.ran(Status::Failed)?), undated(number + 1, Status::Incomplete)]
            }
            Some(State::UpstreamFailed) => vec![undated(number + 1, Status::Killed)],
            Some(State::Failed) => vec![ended(Status::Failed)?],
            // A skip is no failure: the run goes on as its DAG intends.
            Some(State::Success | State::Skipped) => vec![ended(Status::Succeeded)?],
        })
    }

    fn ran(&self, status: Status) -> Result<Attempt, SkippedLine> {
        let Additions { seen, peak_memory_mb, cpu_ms, cause, .. } = self.skyline;
        let cause = cause.filter(|_| status == Status::Failed);
        let Some(Timestamp(start)) = self.start_date else {
            return Ok(Attempt { status, cause, ..Attempt::default() });
        };
        let so_far = self.duration.map(|seconds| (seconds * SECOND as f32) as Millis);
        let so_far = start.saturating_add(so_far.unwrap_or(0).max(0));
        let end = match (status, self.end_date) {
            // However briefly it has been seen, it has started.
            (Status::Incomplete, _) => seen.map_or(so_far, |seen| seen.0).max(start + 1),
            (_, Some(end)) if end.0 < start => return Err("it ends before it starts".into()),
            (_, end) => end.map_or(so_far, |end| end.0),
        };
        let size = self.size()?;
        let is_told = size.is_some() || peak_memory_mb.is_some() || cpu_ms.is_some();
        let used = is_told.then(|| MeasuredUse {
            size: size.unwrap_or_else(unknown_size),
            peak_memory_mb: peak_memory_mb.map(u64::from),
            cpu_ms,
            ..MeasuredUse::default()
        });
        let (start_ms, end_ms, used) = (Some(start), Some(end), used.into_iter().collect());
        Ok(Attempt { status, cause, start_ms, end_ms, used, ..Attempt::default() })
    }

    fn size(&self) -> Result<Option<Resources>, SkippedLine> {
        let Some((memory, vcores)) = self.skyline.memory_mb.zip(self.skyline.vcores) else {
            return Ok(None);
        };
        let amount = |kind: Resource, value| kind.amount_of(value).map_err(SkippedLine::new);
        Ok(Some(Resources::new(
            amount(Resource::Memory, memory)?,
            amount(Resource::Vcores, vcores)?,
        )))
    }
}

//! One row of a trace, which is one attempt of one task.

use std::collections::BTreeMap;
use std::ops::Range;

use csv::StringRecord;

use super::layout::Layout;
use crate::ingest::cells::{CellError, Cells, MB};
use crate::ingest::error::{SkippedLine, quoted};
use crate::model::nextflow::ERROR_ACTION;
use crate::model::time::{DAY, HOUR, MAX_DURATION, MINUTE, SECOND};
use crate::model::{Attempt, Cause, MeasuredUse, Millis, Resource, Resources, Status};

/// Nextflow samples a task's memory as it starts and then each second, so a shorter task may have
/// been seen only before it had done anything.
const MIN_SAMPLED: Millis = 2 * SECOND;
/// Lengths for people are rounded to this.
pub(super) const ROUNDING: Millis = SECOND;

/// The exit status after SIGKILL, which is what the kernel sends when memory runs out.
const KILLED: i64 = 137;
/// The exit status after SIGUSR2, by which Slurm, LSF and Grid Engine announce the time limit.
const WARNED: i64 = 140;
/// Nextflow asks Slurm for that signal 30 seconds early, and Slurm may be a minute earlier still.
const WARNING_AHEAD: Millis = 90 * SECOND;

/// The fields that say how a task was launched, and what was done when it failed.
const LAUNCH: [&str; 4] = ["cpus", "memory", "time", ERROR_ACTION];

pub(super) struct TraceRow {
    pub line: u64,
    /// Its hash, or else the best that the trace has to tell it from the run's other rows.
    pub id: String,
    /// Its digits. With the id, they tell it from other runs' rows, in whatever zone it is read.
    pub time_as_written: String,
    pub process: String,
    /// The process with the task's tag or number.
    pub name: String,
    pub queue: Option<String>,
    /// It counts from 1.
    pub number: Option<u32>,
    /// It was not run: its row repeats that of an earlier run.
    pub is_cached: bool,
    pub submit_ms: Option<Millis>,
    /// `None` if it never started, or had not ended.
    pub when: Option<Range<Millis>>,
    pub size: Resources,
    pub attempt: Attempt,
    pub launch: BTreeMap<String, String>,
}

impl TraceRow {
    /// `near` is a time from a neighbouring row, for the hour that repeats when clocks change.
    pub fn read(
        row: &StringRecord,
        layout: &Layout,
        cells: &mut Cells,
        line: u64,
        near: Millis,
    ) -> Result<Self, CellError> {
        let cell = |field| layout.cell(row, field);
        let mut time = |field| cell(field).map(|text| cells.time(field, text, near)).transpose();
        let [submit, start, complete] = [time("submit"), time("start"), time("complete")];
        let mut length = |field| cell(field).map(|text| length(field, text, cells)).transpose();
        let times = Times {
            submit: submit?,
            start: start?,
            complete: complete?,
            duration: length("duration")?,
            realtime: length("realtime")?,
        };
        let (when, time_limit_ms) = (times.held(), length("time")?.filter(|limit| *limit > 0));
        let elapsed = when.as_ref().map_or(0, |when| when.end - when.start);

        let mut megabytes = |field| -> Result<_, CellError> {
            let bytes = cell(field).map(|text| cells.bytes(field, text, 1.0)).transpose()?;
            let amount = Resource::Memory.amount_of((bytes.unwrap_or(0.0) / MB).ceil());
            Ok(Some(amount.map_err(SkippedLine::new)?).filter(|mb| *mb > 0))
        };
        let (memory_mb, peak_mb) =
            (megabytes("memory")?, megabytes("peak_rss")?.or(megabytes("rss")?));
        let mut number = |field| {
            cell(field).map(|text| cells.number(field, text.trim_end_matches('%'))).transpose()
        };
        let millicores = Resource::Vcores.amount_of(number("cpus")?.unwrap_or(1.0));
        let size = Resources::new(memory_mb.unwrap_or(0), millicores.map_err(SkippedLine::new)?);
        let ran_ms = Some(times.realtime.unwrap_or(elapsed)).filter(|ran| *ran >= MIN_SAMPLED);
        let cpu_ms = number("%cpu")?.zip(ran_ms).map(|(percent, ran)| percent * ran as f64 / 100.0);
        let used = MeasuredUse {
            size: size.clone(),
            peak_memory_mb: peak_mb.filter(|_| ran_ms.is_some()),
            cpu_ms: cpu_ms.map(|cpu_ms| cpu_ms as u64).filter(|cpu_ms| *cpu_ms > 0),
            ..MeasuredUse::default()
        };

        let exit = cell("exit").and_then(|exit| exit.parse().ok());
        let (status, cause) = match (cell("status"), exit) {
            (Some("COMPLETED" | "CACHED"), _) | (None, None | Some(0)) => (Status::Succeeded, None),
            (Some("FAILED") | None, _) => failure(exit, elapsed, time_limit_ms),
            (Some("ABORTED"), _) => (Status::Killed, None),
            (Some("NEW" | "SUBMITTED" | "RUNNING"), _) => (Status::Incomplete, None),
            (Some(other), _) => {
                return Err(
                    format!("status is {}, which Nextflow does not write", quoted(other)).into()
                );
            }
        };

        let process = cell("process").or(cell("name").and_then(|name| name.split('(').next()));
        let process = process.ok_or("the row names no process")?.trim_end();
        let first_time = cell("submit").or(cell("start")).or(cell("complete")).unwrap_or("");
        let tagged = cell("tag").map(|tag| format!("{process} ({tag})"));
        let kept = |field: &'static str| Some((field.to_owned(), cell(field)?.to_owned()));
        Ok(Self {
            line,
            id: cell("hash")
                .or(cell("task_id"))
                .map_or_else(|| format!("line-{line}"), String::from),
            time_as_written: first_time.chars().filter(char::is_ascii_digit).collect(),
            process: process.into(),
            name: cell("name").map(String::from).or(tagged).unwrap_or_else(|| process.into()),
            queue: cell("queue").map(String::from),
            number: cell("attempt").and_then(|number| number.parse().ok()),
            is_cached: cell("status") == Some("CACHED"),
            submit_ms: times.submit.or(when.as_ref().map(|when| when.start)).or(times.start),
            when,
            size,
            attempt: Attempt {
                status,
                cause,
                time_limit_ms,
                used: vec![used],
                ..Attempt::default()
            },
            launch: LAUNCH.into_iter().filter_map(kept).collect(),
        })
    }
}

/// `duration` counts from the submission, and `realtime` is how long the task's script ran.
struct Times {
    submit: Option<Millis>,
    start: Option<Millis>,
    complete: Option<Millis>,
    duration: Option<Millis>,
    realtime: Option<Millis>,
}

impl Times {
    /// `start` is when Nextflow noticed the start, which on a cluster can be a minute late.
    fn held(&self) -> Option<Range<Millis>> {
        let plus = |time: Option<Millis>, length: Option<Millis>| Some(time? + length?);
        let end = (self.complete)
            .or(plus(self.submit, self.duration))
            .or(plus(self.start.or(self.submit), self.realtime))?;
        let by_realtime = self.realtime.map(|realtime| end - realtime);
        let queued = self.submit.or(self.duration.map(|duration| end - duration));
        let start = self.start.into_iter().chain(by_realtime).min().or(queued)?;
        Some(start.max(queued.unwrap_or(start)).min(end)..end)
    }
}

/// Executors stop a task at its time limit with any signal, or leave it without an exit status.
fn failure(exit: Option<i64>, elapsed: Millis, limit: Option<Millis>) -> (Status, Option<Cause>) {
    let timed_out = match exit {
        Some(WARNED) => limit.is_none_or(|limit| elapsed + WARNING_AHEAD >= limit),
        None | Some(129..) => {
            limit.is_some_and(|limit| elapsed + ROUNDING.min(limit / 10) >= limit)
        }
        Some(_) => false,
    };
    match timed_out {
        true => (Status::Killed, Some(Cause::Timeout)),
        false => (Status::Failed, (exit == Some(KILLED)).then_some(Cause::OutOfMemory)),
    }
}

/// Milliseconds, or a length like `250ms`, `13.9s` or `1d 2h 3m 4s`.
fn length(field: &str, text: &str, cells: &mut Cells) -> Result<Millis, CellError> {
    let part = |part: &str| {
        let (number, unit) = part.split_at(part.find(char::is_alphabetic)?);
        let units = [("ms", 1), ("s", SECOND), ("m", MINUTE), ("h", HOUR), ("d", DAY)];
        let (_, unit) = units.into_iter().find(|(name, _)| *name == unit)?;
        Some(number.replace(',', ".").parse::<f64>().ok()? * unit as f64)
    };
    let millis = match text.contains(char::is_alphabetic) {
        true => text.split_whitespace().map(part).sum::<Option<f64>>(),
        false => Some(cells.number(field, text)?).filter(|millis| millis.fract() == 0.0),
    };
    (millis.filter(|millis| (0.0..=MAX_DURATION as f64).contains(millis)))
        .map(|millis| millis.round() as Millis)
        .ok_or_else(|| {
            format!("{field} is {}; expected a length, like 1m 30s", quoted(text)).into()
        })
}

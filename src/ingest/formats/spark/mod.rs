//! A Spark event log: one JSON event a line, for one attempt of one application.
//!
//! Nearly all of a log is task events, from which only a few numbers are picked. A line is parsed
//! only when its event is one of the few that tell of containers or settings.

mod application;
mod ending;
mod kills;
mod metrics;
mod properties;
mod scan;
mod sizes;

use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::Regex;
use serde::Deserialize;

use self::application::{SparkAttempt, SparkEvent};
use self::scan::{after, number_after, text_after};
use crate::ingest::collector::Findings;
use crate::ingest::error::UnreadableLog;
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition, RolledPart};
use crate::ingest::input::Input;
use crate::ingest::lines;

#[derive(Deserialize)]
struct QueryEnd {
    #[serde(rename = "errorMessage")]
    error: String,
}

pub(super) const FORMAT: LogFormat = LogFormat {
    rolled_part,
    ..LogFormat::new(
        "spark",
        "a Spark event log",
        Recognition::Signature(
            r#"^\{ .{0,400} "Event" \ ?:\ ? "(SparkListener|org\.apache|DBCEvent)"#,
        ),
        Exactness::APPLICATION,
        read,
    )
};

/// Spark numbers the parts of a rolled log. Databricks dates them, and leaves the newest bare.
fn rolled_part(name: &str) -> Option<RolledPart> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern!(
            r"(?x) ^(?<folder>.*[/\\])?
              ( events_ (?<number>\d+) _ (?<app>[^/\\.]+) [^/\\]*
              | eventlog (?<date>-\d{4}-[^/\\]*)? (\.gz)? )$"
        )
    });
    let part = NAME.captures(name)?;
    let text = |group| part.name(group).map_or("", |found| found.as_str());
    let number = text("number").parse().unwrap_or(u64::from(text("date").is_empty()));
    let log = format!("{}{}", text("folder"), text("app"));
    Some(RolledPart { log, position: (number, text("date").into()) })
}

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let (mut attempt, mut mixed) = (SparkAttempt::default(), false);
    let [event, task_end, job_end, error] =
        ["\"Event\"", "\"Finish Time\"", "\"Completion Time\"", "\"errorMessage\""]
            .map(Finder::new);
    let lacks = what_is_missing(log.parts);
    if let Some(lacks) = lacks {
        findings.warn(format!("it lacks {lacks}, so its skyline may be too low"));
    }
    lines::each(log.stream, findings, |line, findings| {
        const DAMAGED: &str = "the event is cut off or damaged";
        let kind = text_after(line, &event).filter(|_| line.trim_ascii_end().ends_with(b"}"));
        attempt.signs.is_cut_off = kind.is_none();
        let kind = kind.ok_or(DAMAGED)?;
        let kind = kind.strip_prefix("org.apache.spark.sql.execution.ui.").unwrap_or(kind);
        let Some(kind) = kind.strip_prefix("SparkListener") else { return Ok(()) };
        let mut seen = None;
        match kind {
            // Logs that were concatenated.
            "LogStart" if attempt.has_started() => {
                std::mem::take(&mut attempt).report(lacks, findings)?
            }
            "TaskEnd" => {
                seen = number_after(line, &task_end);
                attempt.metrics.on_task_end(line);
            }
            "StageExecutorMetrics" | "ExecutorMetricsUpdate" => attempt.metrics.on_samples(line),
            "StageCompleted" => {
                attempt.input_bytes += input_bytes(line).unwrap_or(0.0);
                attempt.metrics.on_stage_completed(line);
            }
            "JobStart" => attempt.signs.on_job_start(),
            "JobEnd" => {
                seen = number_after(line, &job_end);
                attempt.signs.on_job_end(line);
            }
            "SQLExecutionEnd" => {
                let ended = error.find(line).and_then(|_| serde_json::from_slice(line).ok());
                if ended.is_some_and(|QueryEnd { error }| !error.is_empty()) {
                    attempt.signs.on_failure(line);
                }
            }
            "EnvironmentUpdate" => {
                attempt.settings = serde_json::from_slice(line).map_err(|_| DAMAGED)?;
            }
            "ApplicationStart"
            | "ApplicationEnd"
            | "ResourceProfileAdded"
            | "ExecutorAdded"
            | "ExecutorRemoved"
            | "BlockManagerAdded"
            | "BlockManagerRemoved" => {
                // The parser's own message could quote a password.
                let event: SparkEvent = serde_json::from_slice(line).map_err(|_| DAMAGED)?;
                seen = event.time;
                mixed |= kind == "ApplicationStart" && attempt.is_other_than(&event);
                if kind == "ExecutorRemoved" {
                    attempt.signs.on_executor_removed(line);
                    attempt.metrics.on_executor_removed(line);
                }
                attempt.note(kind, event);
            }
            _ => {}
        }
        attempt.last_seen = attempt.last_seen.max(seen.unwrap_or(0));
        Ok(())
    })?;

    if mixed {
        return Err(UnreadableLog::new(
            "it mixes the events of two applications; import each one's files apart",
        ));
    }
    attempt.report(lacks, findings).map_err(UnreadableLog::new)
}

/// What the names of a rolled log's files show to be missing from it.
fn what_is_missing(parts: &[Input]) -> Option<&'static str> {
    let numbers = parts.iter().filter_map(|part| rolled_part(&part.name));
    let numbers: Vec<_> = numbers.map(|part| part.position.0).collect();
    if parts.iter().any(|part| part.name.trim_end_matches(".gz").ends_with(".compact")) {
        Some("the executors that had ended when Spark compacted it")
    } else {
        numbers.windows(2).any(|pair| pair[1] - pair[0] > 1).then_some("some of its numbered files")
    }
}

fn input_bytes(stage: &[u8]) -> Option<f64> {
    let metric = after(stage, &Finder::new("\"internal.metrics.input.bytesRead\""))?;
    number_after::<u64>(metric, &Finder::new("\"Value\"")).map(|bytes| bytes as f64)
}

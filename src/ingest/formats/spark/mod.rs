//! A Spark event log: one JSON event a line, for one attempt of one application.
//!
//! Nearly all of a log is task events, which say nothing about containers. A line is parsed only
//! when its event's name is one of the few that matter.

mod ending;
mod properties;
mod sizes;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use regex::Regex;
use serde::Deserialize;

use self::ending::EndingSigns;
use self::properties::SparkProperties;
use self::sizes::{ExecutorInfo, ResourceProfile};
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition, RolledPart};
use crate::ingest::fragment::Fragment;
use crate::ingest::input::Input;
use crate::ingest::{details, lines};
use crate::model::{Job, Millis, Span, check_name};

/// The fields that we use, from all kinds of event.
#[derive(Deserialize)]
struct SparkEvent {
    #[serde(rename = "Timestamp")]
    time: Option<Millis>,
    #[serde(rename = "App ID")]
    id: Option<String>,
    #[serde(rename = "App Attempt ID")]
    attempt: Option<String>,
    #[serde(rename = "App Name")]
    name: Option<String>,
    #[serde(rename = "User")]
    user: Option<String>,
    #[serde(rename = "ExitCode")]
    exit_code: Option<i64>,
    #[serde(rename = "Executor ID")]
    executor: Option<String>,
    #[serde(rename = "Executor Info")]
    info: Option<ExecutorInfo>,
    #[serde(rename = "Block Manager ID")]
    block_manager: Option<Box<SparkEvent>>,
    #[serde(rename = "Resource Profile Id")]
    profile_id: Option<i64>,
    #[serde(rename = "Executor Resource Requests")]
    profile: Option<ResourceProfile>,
}

#[derive(Deserialize)]
struct QueryEnd {
    #[serde(rename = "errorMessage")]
    error: String,
}

struct Executor {
    info: ExecutorInfo,
    added: Option<Millis>,
    removed: Option<Millis>,
}

#[derive(Default)]
struct SparkAttempt {
    start: Option<SparkEvent>,
    end: Option<Millis>,
    last_seen: Millis,
    signs: EndingSigns,
    input_bytes: f64,
    settings: SparkProperties,
    profiles: HashMap<i64, ResourceProfile>,
    executors: BTreeMap<String, Executor>,
    /// Before Spark 1.3, these are the only sign of executors.
    block_managers: BTreeMap<String, Executor>,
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
        let kind = value_after(line, &event).filter(|_| line.trim_ascii_end().ends_with(b"}"));
        attempt.signs.is_cut_off = kind.is_none();
        let kind = kind.ok_or(DAMAGED)?;
        let kind = kind.strip_prefix("org.apache.spark.sql.execution.ui.").unwrap_or(kind);
        let Some(kind) = kind.strip_prefix("SparkListener") else { return Ok(()) };
        let number =
            |finder: &Finder| value_after(line, finder).and_then(|digits| digits.parse().ok());
        let mut seen = None;
        match kind {
            // Logs that were concatenated.
            "LogStart" if attempt.start.is_some() => {
                std::mem::take(&mut attempt).report(lacks, findings)?
            }
            "TaskEnd" => seen = number(&task_end),
            "StageCompleted" => attempt.input_bytes += input_bytes(line).unwrap_or(0.0),
            "JobStart" => attempt.signs.on_job_start(),
            "JobEnd" => {
                seen = number(&job_end);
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
                let is_another =
                    |start: &SparkEvent| (&start.id, &start.attempt) != (&event.id, &event.attempt);
                mixed |=
                    kind == "ApplicationStart" && attempt.start.as_ref().is_some_and(is_another);
                if kind == "ExecutorRemoved" {
                    attempt.signs.on_executor_removed(line);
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

/// The plain string or number that follows a key.
fn value_after<'a>(json: &'a [u8], key: &Finder) -> Option<&'a str> {
    let rest = &json[key.find(json)? + key.needle().len()..];
    let rest = &rest[rest.iter().position(|byte| !b": \"".contains(byte))?..];
    str::from_utf8(&rest[..memchr::memchr3(b'"', b',', b'}', rest)?]).ok()
}

fn input_bytes(stage: &[u8]) -> Option<f64> {
    let metric = &stage[memmem::find(stage, b"\"internal.metrics.input.bytesRead\"")?..];
    value_after(metric, &Finder::new("\"Value\""))?.parse::<u64>().ok().map(|bytes| bytes as f64)
}

impl SparkAttempt {
    fn note(&mut self, kind: &str, event: SparkEvent) {
        let (executors, id) = match event.block_manager.as_ref() {
            Some(manager) => (&mut self.block_managers, manager.executor.clone()),
            None => (&mut self.executors, event.executor.clone()),
        };
        match (kind, id) {
            ("ApplicationStart", _) => self.start = self.start.take().or(Some(event)),
            ("ApplicationEnd", _) => {
                self.end = event.time;
                self.signs.end = event.time.map(|_| event.exit_code);
            }
            ("ResourceProfileAdded", _) => {
                self.profiles.extend(event.profile_id.zip(event.profile))
            }
            ("ExecutorAdded" | "BlockManagerAdded", Some(id)) => {
                let info = event.info.unwrap_or_default();
                executors.entry(id).or_insert(Executor { info, added: event.time, removed: None });
            }
            (_, Some(id)) => {
                if let Some(executor) = executors.get_mut(&id) {
                    executor.removed = executor.removed.or(event.time);
                }
            }
            _ => {}
        }
    }

    fn report(mut self, lacks: Option<&str>, findings: &mut Findings) -> Result<(), SkippedLine> {
        let number = self.start.as_mut().and_then(|start| start.attempt.take());
        let mut job = self.into_job()?;
        job.note(details::LACKS, lacks.unwrap_or_default());
        let id = job.id.clone();
        match number {
            Some(number) => findings.fragment(&id, Fragment::Attempts([(number, job)].into())),
            None => findings.job(&id, job)?,
        }
        Ok(())
    }

    fn into_job(self) -> Result<Job, SkippedLine> {
        let (start, started) = (self.start.and_then(|start| start.time.map(|time| (start, time))))
            .ok_or("it has no ApplicationStart event; for a rolled log, import the whole folder")?;
        let id = start.id.unwrap_or_else(|| format!("spark-{started}"));
        check_name("the application's id", &id).map_err(SkippedLine::new)?;
        let ended = self.end.unwrap_or(self.last_seen).max(started);
        let manager = self.settings.manager(&id);
        let span = |from: Millis, to: Option<Millis>, size| Span {
            when: from..to.unwrap_or(ended).min(ended).max(from),
            size,
            count: 1,
        };

        let mut executors = self.executors;
        if executors.is_empty() {
            executors = self.block_managers;
            executors.retain(|id, _| !id.contains("driver") || manager.is_local());
        }
        let executors = executors.into_iter().map(|(id, Executor { info, added, removed })| {
            let profile = info.profile.and_then(|id| self.profiles.get(&id));
            let size = match id.contains("driver") {
                true => self.settings.local_size(&info),
                false => self.settings.executor_size(manager, &info, profile),
            };
            span(added.unwrap_or(started), removed, size)
        });
        let spans: Vec<_> = executors
            .chain(self.settings.master_size(manager).map(|size| span(started, None, size)))
            .collect();

        let (attempt, evidence) = self.signs.infer(self.settings.is_databricks_job());
        let mut job = Job {
            id,
            name: start.name,
            user: start.user,
            source: FORMAT.source(),
            attempts: attempt.into(),
            submit_ms: started,
            finish_ms: ended,
            input_bytes: Some(self.input_bytes).filter(|bytes| *bytes > 0.0),
            ..Job::default()
        };
        self.settings.describe(&mut job);
        job.note(details::STATUS_FROM, evidence);
        Ok(job.holding(spans)?)
    }
}

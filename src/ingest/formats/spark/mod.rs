//! A Spark event log: one JSON event a line, for one attempt of one application.
//!
//! Nearly all of a log is task events, which say nothing about containers. A line is parsed only
//! when its event's name is one of the few that matter.

mod sizes;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use regex::Regex;
use serde::Deserialize;

use self::sizes::{ExecutorInfo, ResourceProfile, SparkProperties};
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition, RolledPart};
use crate::ingest::fragment::Fragment;
use crate::ingest::lines;
use crate::model::{Job, Millis, Span, Status, check_name};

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
    #[serde(rename = "Spark Properties")]
    settings: Option<SparkProperties>,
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

struct Executor {
    info: ExecutorInfo,
    added: Option<Millis>,
    removed: Option<Millis>,
}

#[derive(Default)]
struct SparkAttempt {
    start: Option<SparkEvent>,
    end: Option<(Millis, Option<i64>)>,
    last_seen: Millis,
    last_job_failed: bool,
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
    let (event, task_end) = (Finder::new("\"Event\""), Finder::new("\"Finish Time\""));
    lines::each(log.stream, findings, |line, findings| {
        const DAMAGED: &str = "the event is cut off or damaged";
        let kind = value_after(line, &event)
            .filter(|_| line.trim_ascii_end().ends_with(b"}"))
            .ok_or(DAMAGED)?;
        let Some(kind) = kind.strip_prefix("SparkListener") else { return Ok(()) };
        let number =
            |finder: &Finder| value_after(line, finder).and_then(|digits| digits.parse().ok());
        let mut seen = None;
        match kind {
            // Logs that were concatenated.
            "LogStart" if attempt.start.is_some() => {
                std::mem::take(&mut attempt).hand_over(findings)?
            }
            "TaskEnd" => seen = number(&task_end),
            "StageCompleted" => attempt.input_bytes += input_bytes(line).unwrap_or(0.0),
            "JobEnd" => {
                seen = number(&Finder::new("\"Completion Time\""));
                attempt.last_job_failed = memmem::find(line, b"\"JobFailed\"").is_some();
            }
            "ApplicationStart"
            | "ApplicationEnd"
            | "EnvironmentUpdate"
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
    attempt.hand_over(findings).map_err(UnreadableLog::new)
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
            ("ApplicationEnd", _) => self.end = event.time.map(|time| (time, event.exit_code)),
            ("EnvironmentUpdate", _) => self.settings = event.settings.unwrap_or_default(),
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

    fn hand_over(mut self, findings: &mut Findings) -> Result<(), SkippedLine> {
        let number = self.start.as_mut().and_then(|start| start.attempt.take());
        let job = self.into_job()?;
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
        let ended = self.end.map_or(self.last_seen, |(time, _)| time).max(started);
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

        // Before Spark 4 the log has no exit code, and the last job is the best sign of failure.
        let status = match self.end {
            None => Status::Incomplete,
            Some((_, Some(0))) => Status::Succeeded,
            Some((_, None)) if !self.last_job_failed => Status::Succeeded,
            Some(_) => Status::Failed,
        };
        let mut job = Job {
            id,
            name: start.name,
            user: start.user,
            source: FORMAT.source(),
            attempts: status.into(),
            submit_ms: started,
            finish_ms: ended,
            input_bytes: Some(self.input_bytes).filter(|bytes| *bytes > 0.0),
            ..Job::default()
        };
        self.settings.describe(&mut job);
        Ok(job.holding(spans)?)
    }
}

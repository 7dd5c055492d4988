//! The Standard Workload Format: `;` header lines, then 18 numbers a job, with -1 for unknown.
//!
//! Memory and CPU time are means over a job's processors, each of which is a container here.

use crate::ingest::batch::gang_use;
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::lines;
use crate::model::time::MAX_DURATION;
use crate::model::{Attempt, Cause, Job, Millis, Resources, Span, Status};

/// For a log that records no memory.
const DEFAULT_MB_PER_PROCESSOR: u64 = 1024;

pub(super) const FORMAT: LogFormat = LogFormat::new(
    "swf",
    "an SWF workload",
    Recognition::Signature(
        r"^;\ *(UnixStartTime|MaxProcs|MaxJobs): | ^[\ \t]* \d+ ([\ \t]+-?[\d.]+){17} [\ \t\r]*$",
    ),
    Exactness::SUMMARY,
    read,
);

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let mut origin = 0.0;
    lines::each(log.stream, findings, |line, findings| {
        let line = String::from_utf8_lossy(line);
        if let Some(header) = line.trim_start().strip_prefix(';') {
            if let Some(seconds) = header.trim().strip_prefix("UnixStartTime:") {
                origin = number(seconds.trim())?.unwrap_or(0.0);
            }
            return Ok(());
        }
        let fields = line.split_whitespace().map(number).collect::<Result<Vec<_>, _>>()?;
        let [
            id,
            submit,
            wait,
            seconds,
            processors,
            cpu_seconds,
            used_kb,
            asked_processors,
            asked_seconds,
            asked_kb,
            status,
            user,
            _,
            executable,
            queue,
            _,
            _,
            _,
        ] = fields[..]
        else {
            return Err(format!("the line has {} fields; expected 18", fields.len()).into());
        };
        let status = match status.map(|status| status as u8) {
            Some(0) => Status::Failed,
            // The pieces of a job that was swapped out. Another line sums them up.
            Some(2..=4) => return Ok(()),
            Some(5) => Status::Killed,
            _ => Status::Succeeded,
        };
        let (id, submit) = id.zip(submit).ok_or("the job has no id or no submission time")?;
        let known = |value: &f64| *value > 0.0;
        let (seconds, processors) = seconds
            .zip(processors.or(asked_processors).filter(known))
            .ok_or("the job never started")?;
        let memory_mb = asked_kb.filter(known).or(used_kb.filter(known)).map_or_else(
            || {
                findings.warn(format!(
                    "jobs with no memory on record get {DEFAULT_MB_PER_PROCESSOR} MB a processor"
                ));
                DEFAULT_MB_PER_PROCESSOR
            },
            |kb| (kb / 1024.0).ceil() as u64,
        );

        let millis = |seconds: f64| ((origin + submit + seconds) * 1000.0).round() as Millis;
        let when = millis(wait.unwrap_or(0.0))..millis(wait.unwrap_or(0.0) + seconds);
        let label = |letter, value: Option<f64>| value.map(|value| format!("{letter}{value}"));
        // There are no names, so one is made of what tells a user's programs apart.
        let name = match executable {
            Some(_) => vec![label('u', user), label('e', executable)],
            None => vec![label('u', user), label('p', Some(processors)), label('t', asked_seconds)],
        };
        let finish_ms = when.end;
        let spans =
            [Span { when, size: Resources::new(memory_mb, 1000), count: processors as u64 }];
        let limit = asked_seconds.filter(known);
        let timed_out = status != Status::Succeeded && limit.is_some_and(|limit| seconds >= limit);
        let attempt = Attempt {
            status,
            cause: timed_out.then_some(Cause::Timeout),
            time_limit_ms: limit.map(|limit| ((limit * 1000.0) as Millis).min(MAX_DURATION)),
            used: gang_use(
                &spans,
                used_kb.map(|kb| kb / 1024.0),
                cpu_seconds.map(|each| each * processors * 1000.0),
            ),
            ..Attempt::default()
        };
        let job = Job {
            id: id.to_string(),
            name: Some(name.into_iter().flatten().collect::<Vec<_>>().join("-")),
            user: label('u', user),
            queue: label('q', queue),
            source: FORMAT.source(),
            attempts: attempt.into(),
            submit_ms: millis(0.0),
            finish_ms,
            gang: true,
            ..Job::default()
        };
        let job = job.holding(spans)?;
        findings.job(&format!("{id}@{}", job.submit_ms), job)
    })
}

fn number(field: &str) -> Result<Option<f64>, SkippedLine> {
    let number = field.parse::<f64>().ok().filter(|number| number.is_finite());
    let number = number.ok_or_else(|| format!("{} is not a number", quoted(field)))?;
    Ok((number >= 0.0).then_some(number))
}

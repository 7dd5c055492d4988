//! A job, as extracts and fragments hold it.
//!
//! Sizes and counts are in the forms that the HTTP API fixes, so they need no records of their own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::time::Zone;
use crate::model::{
    Attempt, Attempts, Cause, Containers, Job, JvmMemory, MeasuredUse, Resources, Source, Status,
    StepFunction,
};

#[derive(Serialize, Deserialize)]
pub(in crate::ingest) struct LoggedJobRecord {
    job: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    source: Option<String>,
    #[serde(flatten)]
    last_attempt: AttemptRecord,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_attempts: Vec<AttemptRecord>,
    submit_ms: i64,
    start_ms: i64,
    finish_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    timezone: Option<Zone>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_bytes: Option<f64>,
    #[serde(default)]
    gang: bool,
    #[serde(default)]
    throttled: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    details: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    launch: BTreeMap<String, String>,
    containers: Vec<CountsRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    wanted: Vec<CountsRecord>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StatusWord {
    #[default]
    Succeeded,
    Killed,
    Failed,
    Incomplete,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CauseWord {
    OutOfMemory,
    Timeout,
    Preempted,
    NodeFailure,
}

#[derive(Serialize, Deserialize)]
struct AttemptRecord {
    #[serde(default)]
    status: StatusWord,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<CauseWord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt_start_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt_end_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_limit_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    used: Vec<LoggedUseRecord>,
}

#[derive(Serialize, Deserialize)]
struct LoggedUseRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    size: Resources,
    peak_memory_mb: Option<u64>,
    cpu_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    out_of_memory: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    jvm: Option<LoggedJvmRecord>,
}

#[derive(Serialize, Deserialize)]
struct LoggedJvmRecord {
    heap_mb: u64,
    overhead_mb: u64,
    peak_heap_mb: Option<u64>,
    peak_overhead_mb: Option<u64>,
    heap_exhausted: bool,
}

#[derive(Serialize, Deserialize)]
struct CountsRecord {
    size: Resources,
    counts: StepFunction<u64>,
}

/// Converts both ways between a working type and a record that has the same variants or fields.
/// `with` names an optional field that has a record of its own.
macro_rules! mirror {
    ($working:ident, $record:ident: $($variant:ident)|+) => {
        mirror!(@enum $working, $record, $($variant)+);
        mirror!(@enum $record, $working, $($variant)+);
    };
    ($working:ident, $record:ident { $($field:ident),+ } $(with $part:ident)?) => {
        mirror!(@struct $working, $record, $($field)+, $($part)?);
        mirror!(@struct $record, $working, $($field)+, $($part)?);
    };
    (@enum $from:ident, $to:ident, $($variant:ident)+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value { $($from::$variant => Self::$variant),+ }
            }
        }
    };
    (@struct $from:ident, $to:ident, $($field:ident)+, $($part:ident)?) => {
        impl From<$from> for $to {
            fn from($from { $($field,)+ $($part)? }: $from) -> Self {
                Self { $($field,)+ $($part: $part.map(Into::into))? }
            }
        }
    };
}

mirror!(Status, StatusWord: Succeeded | Killed | Failed | Incomplete);
mirror!(Cause, CauseWord: OutOfMemory | Timeout | Preempted | NodeFailure);
mirror!(MeasuredUse, LoggedUseRecord { role, size, peak_memory_mb, cpu_ms, held_ms, out_of_memory } with jvm);
mirror!(
    JvmMemory,
    LoggedJvmRecord { heap_mb, overhead_mb, peak_heap_mb, peak_overhead_mb, heap_exhausted }
);
mirror!(Containers, CountsRecord { size, counts });

fn each_into<A: Into<B>, B>(all: Vec<A>) -> Vec<B> {
    all.into_iter().map(Into::into).collect()
}

impl From<Attempt> for AttemptRecord {
    fn from(Attempt { status, cause, start_ms, end_ms, time_limit_ms, used }: Attempt) -> Self {
        Self {
            status: status.into(),
            cause: cause.map(Into::into),
            attempt_start_ms: start_ms,
            attempt_end_ms: end_ms,
            time_limit_ms,
            used: each_into(used),
        }
    }
}

impl From<AttemptRecord> for Attempt {
    fn from(record: AttemptRecord) -> Self {
        Self {
            status: record.status.into(),
            cause: record.cause.map(Into::into),
            start_ms: record.attempt_start_ms,
            end_ms: record.attempt_end_ms,
            time_limit_ms: record.time_limit_ms,
            used: each_into(record.used),
        }
    }
}

impl From<Job> for LoggedJobRecord {
    fn from(job: Job) -> Self {
        Self {
            job: job.id,
            identity: job.identity,
            cluster: job.cluster,
            name: job.name,
            step: job.step,
            user: job.user,
            queue: job.queue,
            source: Some(job.source.as_str().into()),
            last_attempt: job.attempts.last.into(),
            earlier_attempts: each_into(job.attempts.earlier),
            submit_ms: job.submit_ms,
            start_ms: job.start_ms,
            finish_ms: job.finish_ms,
            timezone: job.timezone,
            input_bytes: job.input_bytes,
            gang: job.gang,
            throttled: job.throttled,
            details: job.details,
            launch: job.launch,
            containers: each_into(job.containers),
            wanted: each_into(job.wanted),
        }
    }
}

impl From<LoggedJobRecord> for Job {
    fn from(record: LoggedJobRecord) -> Self {
        let last = record.last_attempt.into();
        Self {
            id: record.job,
            identity: record.identity,
            cluster: record.cluster,
            name: record.name,
            step: record.step,
            user: record.user,
            queue: record.queue,
            source: record.source.map(Source::from).unwrap_or_default(),
            attempts: Attempts { earlier: each_into(record.earlier_attempts), last },
            submit_ms: record.submit_ms,
            start_ms: record.start_ms,
            finish_ms: record.finish_ms,
            timezone: record.timezone,
            input_bytes: record.input_bytes,
            gang: record.gang,
            throttled: record.throttled,
            details: record.details,
            launch: record.launch,
            containers: each_into(record.containers),
            wanted: each_into(record.wanted),
        }
    }
}

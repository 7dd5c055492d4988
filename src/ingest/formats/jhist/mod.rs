//! A MapReduce job history: a line that names the encoding, a line of Avro schema, then events.
//!
//! No event carries a container's size. It is the ratio of two counters, which only successful jobs
//! have, or else a setting in the job's `_conf.xml`.

mod conf;
mod tasks;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use apache_avro::reader::datum::GenericDatumReader;
use regex::Regex;
use serde::Deserialize;

use self::conf::JobConf;
use self::tasks::{Counters, TaskAttempt, measured_use};
use crate::ingest::codec::AVRO_BINARY;
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::{details, diagnostics, lines};
use crate::model::mapreduce::{MAP, MASTER, MapReduceRole, REDUCE, is_reservations_queue};
use crate::model::{
    Attempt, Attempts, Cause, Job, MeasuredUse, Millis, Resource, Resources, Span, Status,
};

/// Caps a schema, a conf, and any one allocation that a length in an Avro event can ask for.
const MAX_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct HistoryEvent<T> {
    #[serde(rename = "type")]
    kind: String,
    event: T,
}

/// The fields that we use, from all kinds of event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventFields {
    jobid: Option<String>,
    job_name: Option<String>,
    user_name: Option<String>,
    job_queue_name: Option<String>,
    workflow_id: Option<AvroText>,
    workflow_name: Option<AvroText>,
    attempt_id: Option<String>,
    submit_time: Option<Millis>,
    start_time: Option<Millis>,
    finish_time: Option<Millis>,
    uberized: bool,
    /// Why a task or the job failed.
    error: Option<AvroText>,
    diagnostics: Option<AvroText>,
    total_counters: Option<Counters>,
    /// Those of one task attempt.
    counters: Option<Counters>,
    phys_mem_kbytes: Vec<i64>,
}

/// Avro's JSON wraps a member of a union in its type's name.
#[derive(Deserialize)]
#[serde(untagged)]
enum AvroText {
    Bare(String),
    Wrapped { string: String },
}

#[derive(Default)]
struct JobHistory {
    job: Job,
    ended: bool,
    uberized: bool,
    master_start: Option<Millis>,
    /// Each attempt of the job starts a master.
    masters: usize,
    /// That of the last failure that named one.
    cause: Option<Cause>,
    /// By id.
    attempts: HashMap<String, TaskAttempt>,
    counters: Counters,
}

pub(super) const FORMAT: LogFormat = LogFormat {
    companion: conf_name,
    ..LogFormat::new(
        "jhist",
        "a MapReduce job history",
        Recognition::Signature(r"\A Avro-(Json|Binary)"),
        Exactness::APPLICATION,
        read,
    )
};

/// The name of the `_conf.xml` that belongs to a `.jhist`.
fn conf_name(history: &str) -> Option<String> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern!(r"^(.*job_\d+_\d+)[^/\\]*\.jhist[^/\\]*$"));
    NAME.captures(history).map(|name| format!("{}_conf.xml", &name[1]))
}

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let mut history = JobHistory::default();
    if log.head.starts_with(AVRO_BINARY) {
        read_binary(log.stream, &mut history, findings)?;
    } else {
        let mut header_lines = 0..2;
        lines::each(log.stream, findings, |line, _| {
            if header_lines.next().is_none() {
                let HistoryEvent::<BTreeMap<String, EventFields>> { kind, event } =
                    serde_json::from_slice(line).map_err(|_| "the event is cut off or damaged")?;
                event.into_values().for_each(|fields| history.note(&kind, fields));
            }
            Ok(())
        })?;
    }
    if history.job.id.is_empty() {
        return Err(UnreadableLog::new("it has no event that names its job"));
    }
    let conf =
        log.companion.map_or(Ok(JobConf::default()), JobConf::read).unwrap_or_else(|cause| {
            findings.warn(format!("its _conf.xml is ignored: {cause}"));
            JobConf::default()
        });
    let job = history.into_job(&conf).map_err(UnreadableLog::new)?;
    findings.job(&job.id.replacen("job_", "application_", 1), job).map_err(UnreadableLog::new)
}

fn read_binary(
    stream: &mut dyn BufRead,
    history: &mut JobHistory,
    findings: &mut Findings,
) -> Result<(), UnreadableLog> {
    apache_avro::util::max_allocation_bytes(MAX_BYTES);
    let schema = stream.take(MAX_BYTES as u64).lines().nth(1).transpose()?.unwrap_or_default();
    let unreadable = |_| UnreadableLog::new("its Avro schema, on line 2, cannot be read");
    let schema = apache_avro::Schema::parse_str(&schema).map_err(unreadable)?;
    let reader = GenericDatumReader::builder(&schema).build().map_err(unreadable)?;
    // Each event counts as a line.
    findings.line = 2;
    loop {
        match stream.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(_) => {}
            Err(error) => return findings.broke_off(error),
        }
        let mut limited = stream.take(MAX_BYTES as u64);
        let value =
            reader.read_value(&mut limited).ok().filter(|_| limited.limit() < MAX_BYTES as u64);
        let json = value.and_then(|value| serde_json::Value::try_from(value).ok());
        match json.and_then(|json| serde_json::from_value::<HistoryEvent<EventFields>>(json).ok()) {
            Some(HistoryEvent { kind, event }) => history.note(&kind, event),
            None => return findings.broke_off(io::Error::other("an event cannot be decoded")),
        }
        findings.line += 1;
    }
}

impl JobHistory {
    fn note(&mut self, kind: &str, fields: EventFields) {
        let job = &mut self.job;
        job.id = fields.jobid.unwrap_or(std::mem::take(&mut job.id));
        job.name = fields.job_name.or(job.name.take());
        job.user = fields.user_name.or(job.user.take());
        let queue = fields.job_queue_name.filter(|queue| !is_reservations_queue(queue));
        job.queue = queue.or(job.queue.take());
        job.submit_ms = fields.submit_time.filter(|time| *time > 0).unwrap_or(job.submit_ms);
        if !self.ended {
            job.finish_ms =
                job.finish_ms.max(fields.finish_time.or(fields.start_time).unwrap_or(0));
        }
        for (key, text) in [("execution", fields.workflow_id), ("workflow", fields.workflow_name)] {
            if let Some(AvroText::Bare(text) | AvroText::Wrapped { string: text }) = text {
                job.note(key, &text);
            }
        }
        for AvroText::Bare(message) | AvroText::Wrapped { string: message } in
            fields.error.into_iter().chain(fields.diagnostics).filter(|_| kind.ends_with("FAILED"))
        {
            self.cause = diagnostics::cause(message.as_bytes()).or(self.cause);
            if let Some(attempt) =
                fields.attempt_id.as_ref().and_then(|id| self.attempts.get_mut(id))
            {
                attempt.note_failure(&message);
            }
        }
        self.masters += usize::from(kind == "AM_STARTED");
        self.uberized |= fields.uberized;
        if let Some(counters) = fields.total_counters {
            self.counters = counters;
        }

        match (kind, fields.attempt_id) {
            ("AM_STARTED", _) => self.master_start = self.master_start.or(fields.start_time),
            ("JOB_FINISHED" | "JOB_KILLED" | "JOB_FAILED" | "JOB_ERROR", _) => {
                self.ended = true;
                job.finish_ms = fields.finish_time.unwrap_or(job.finish_ms);
                job.attempts.last.status = match kind {
                    "JOB_FINISHED" => Status::Succeeded,
                    "JOB_KILLED" => Status::Killed,
                    _ => Status::Failed,
                };
            }
            ("MAP_ATTEMPT_STARTED" | "REDUCE_ATTEMPT_STARTED", Some(id)) => {
                let start = fields.start_time.filter(|start| *start > 0);
                let attempt = start.map(|start| TaskAttempt::new(kind.starts_with("MAP"), start));
                self.attempts.extend(attempt.map(|attempt| (id, attempt)));
            }
            // Some attempts never start.
            (_, Some(id)) => {
                let Some(attempt) = self.attempts.get_mut(&id) else { return };
                attempt.end = attempt.end.or(fields.finish_time);
                if let Some(counters) = fields.counters.filter(|_| kind.ends_with("FINISHED")) {
                    attempt.note_success(&counters, &fields.phys_mem_kbytes);
                }
            }
            _ => {}
        }
    }

    /// `counter` is how the job's counters name the role's tasks.
    fn task_size(&self, conf: &JobConf, role: &MapReduceRole, counter: &str) -> Resources {
        let per_millisecond = |name| {
            let ratio = self.counters.get(&format!("{name}_MILLIS_{counter}"))?
                / self.counters.get(&format!("MILLIS_{counter}"))?;
            Some(ratio.round()).filter(|ratio| (1.0..1e9).contains(ratio)).map(|ratio| ratio as u64)
        };
        let memory = per_millisecond("MB").unwrap_or_else(|| conf.memory_mb(role));
        let vcores = per_millisecond("VCORES").or(conf.amount(role.vcores)).unwrap_or(1);
        let gpus = conf.amount(&format!("mapreduce.{}.resource.yarn.io/gpu", role.name));
        Resources::new(memory, 1000 * vcores).with(&Resource::from_key("gpu"), gpus.unwrap_or(0))
    }

    /// What its containers held, and what each kind of them used.
    fn containers(&self, conf: &JobConf) -> (Vec<Span>, Vec<MeasuredUse>) {
        let unit_mb = conf.amount("yarn.scheduler.minimum-allocation-mb").unwrap_or(1024);
        let master_size = Resources::new(
            conf.memory_mb(&MASTER).next_multiple_of(unit_mb),
            1000 * conf.amount(MASTER.vcores).unwrap_or(1),
        );
        let finish = self.job.finish_ms;
        let span = |start: Millis, end: Option<Millis>, size: &Resources| Span {
            when: start..end.unwrap_or(finish).max(start),
            size: size.clone(),
            count: 1,
        };
        let (mut spans, mut used) = (Vec::new(), Vec::new());
        // An uberized job runs its tasks inside the master, and their counters overlap.
        let (inside, apart): (Vec<_>, Vec<_>) = self.attempts.values().partition(|_| self.uberized);
        for (role, counter, is_map) in [(&MAP, "MAPS", true), (&REDUCE, "REDUCES", false)] {
            let size = self.task_size(conf, role, counter);
            let own: Vec<_> = apart.iter().copied().filter(|task| task.is_map == is_map).collect();
            spans.extend(own.iter().map(|task| span(task.start, task.end, &size)));
            if !own.is_empty() {
                used.push(measured_use(role.name, &size, conf.heap_mb(role), &own));
            }
        }
        if let Some(Span { when, .. }) = self.master_start.map(|at| span(at, None, &master_size)) {
            let inside: Vec<_> = inside.into_iter().map(TaskAttempt::unmeasured).collect();
            let inside: Vec<_> = inside.iter().collect();
            used.push(MeasuredUse {
                held_ms: Some(when.end.saturating_sub(when.start)),
                ..measured_use(MASTER.name, &master_size, conf.heap_mb(&MASTER), &inside)
            });
            spans.push(Span { when, size: master_size, count: 1 });
        }
        (spans, used)
    }

    fn into_job(mut self, conf: &JobConf) -> Result<Job, SkippedLine> {
        let (spans, used) = self.containers(conf);
        for (key, setting) in [
            ("execution", "hive.query.id"),
            ("execution", "pig.script.id"),
            ("execution", "oozie.job.id"),
            ("signature", "pig.logical.plan.signature"),
            (details::SCRIPT, "mapred.mapper.class"),
            (details::SCRIPT, "mapreduce.job.map.class"),
            (details::DIRECTORY, "mapreduce.job.working.dir"),
        ] {
            self.job.note(key, conf.text(setting).unwrap_or_default());
        }
        if conf.is_missing() {
            self.job.note(details::LACKS, "its _conf.xml, so some sizes are Hadoop's defaults");
        }
        let status = if self.ended { self.job.status() } else { Status::Incomplete };
        let cause = self.cause.filter(|_| status == Status::Failed);
        let failed = Attempt { status: Status::Failed, ..Attempt::default() };
        let job = Job {
            launch: conf.launch(),
            source: FORMAT.source(),
            attempts: Attempts {
                earlier: vec![failed; self.masters.saturating_sub(1)],
                last: Attempt { status, cause, used, ..Attempt::default() },
            },
            finish_ms: self.job.finish_ms.max(self.job.submit_ms),
            input_bytes: ["BYTES_READ", "HDFS_BYTES_READ"]
                .iter()
                .find_map(|name| self.counters.get(name)),
            ..self.job
        };
        Ok(job.holding(spans)?)
    }
}

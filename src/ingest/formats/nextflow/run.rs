//! Makes one run of a trace's rows: a job for each task, with an attempt for each of its rows.

use std::collections::{BTreeSet, HashMap};

use super::FORMAT;
use super::row::{ROUNDING, TraceRow};
use crate::ingest::collector::Findings;
use crate::ingest::details;
use crate::ingest::error::SkippedLine;
use crate::model::nextflow::{ERROR_ACTION, RESUMED, RETRY};
use crate::model::time::Timestamp;
use crate::model::{Attempt, Attempts, Cause, Job, Millis, Span, Status};

/// What all the jobs of a run share.
struct Execution {
    workflow: String,
    submit_ms: Millis,
    is_resumed: bool,
}

/// `workflow` is the user's name for the pipeline.
pub(super) fn report(mut rows: Vec<TraceRow>, workflow: Option<&str>, findings: &mut Findings) {
    let first = |cached| {
        rows.iter().filter(|row| row.is_cached == cached).filter_map(|row| row.submit_ms).min()
    };
    let Some(submit_ms) = first(false).or(first(true)) else { return };
    let execution = Execution {
        workflow: workflow.map_or_else(|| guess_workflow(&rows, findings), String::from),
        submit_ms,
        is_resumed: rows.iter().any(|row| row.is_cached),
    };
    if execution.is_resumed {
        findings.warn(
            "it was resumed, so it shows only a part of the workflow; it helps to size tasks, and \
             estimates leave it out",
        );
    }
    rows.sort_by_key(|row| (row.submit_ms, row.line));
    for task in into_tasks(rows) {
        findings.line = task[0].line;
        if let Err(reason) = execution.report(task, findings) {
            findings.skip(reason);
        }
    }
}

/// A trace does not name its workflow. Many keep their processes in one outer scope, such as
/// `NFCORE_RNASEQ`. The others are known only by having the same processes.
fn guess_workflow(rows: &[TraceRow], findings: &mut Findings) -> String {
    let processes: BTreeSet<_> = rows.iter().map(|row| row.process.as_str()).collect();
    let scopes = processes.iter().map(|process| Some(process.split_once(':')?.0));
    let scopes: BTreeSet<_> = scopes.collect();
    if let (1, Some(Some(scope))) = (scopes.len(), scopes.first()) {
        return (*scope).into();
    }
    findings.warn(
        "a trace does not name its workflow, so only runs with the same processes share a \
         pipeline; name it with --workflow",
    );
    let mut checksum = flate2::Crc::new();
    processes.iter().for_each(|process| checksum.update(format!("{process}\n").as_bytes()));
    format!("nextflow-{}-{:08x}", processes.first().unwrap_or(&""), checksum.sum())
}

/// A retry has a new id and hash, so it is known by its name, and by coming after a failure.
fn into_tasks(rows: Vec<TraceRow>) -> Vec<Vec<TraceRow>> {
    let mut tasks = Vec::<Vec<TraceRow>>::new();
    // By name, the tasks whose latest attempt failed.
    let mut failed = HashMap::<String, Vec<usize>>::new();
    for row in rows {
        let namesakes = failed.entry(row.name.clone()).or_default();
        let is_retried = |task: &usize| tasks[*task].last().is_some_and(|last| retries(&row, last));
        let task = match namesakes.iter().position(is_retried) {
            Some(at) => namesakes.remove(at),
            None => {
                tasks.push(Vec::new());
                tasks.len() - 1
            }
        };
        let has_failed =
            row.attempt.status == Status::Failed || row.attempt.cause == Some(Cause::Timeout);
        if has_failed && row.launch.get(ERROR_ACTION).is_none_or(|action| action == RETRY) {
            namesakes.push(task);
        }
        tasks[task].push(row);
    }
    tasks
}

fn retries(row: &TraceRow, failed: &TraceRow) -> bool {
    let ended = failed.when.as_ref().map(|when| when.end - ROUNDING);
    // A task that lost its spot instance is tried again under the same number.
    let keeps_number = failed.launch.contains_key(ERROR_ACTION);
    let follows =
        |(next, last): (u32, u32)| next == last.saturating_add(1) || keeps_number && next == last;
    !row.is_cached && row.submit_ms >= ended && row.number.zip(failed.number).is_none_or(follows)
}

impl Execution {
    fn report(&self, mut task: Vec<TraceRow>, findings: &mut Findings) -> Result<(), SkippedLine> {
        for row in task.iter_mut().filter(|row| row.is_cached) {
            // Its time and CPU were spent in the run that made it.
            (row.when, row.submit_ms) = (None, None);
            row.attempt.used.iter_mut().for_each(|used| used.cpu_ms = None);
        }
        let (first, last) = (&task[0], &task[task.len() - 1]);
        let submit_ms = first.submit_ms.unwrap_or(self.submit_ms);
        let attempt = |row: &TraceRow| {
            let never = row.submit_ms.unwrap_or(submit_ms);
            let when = (task.len() > 1).then(|| row.when.clone().unwrap_or(never..never));
            let (start_ms, end_ms) = when.map(|when| (when.start, when.end)).unzip();
            Attempt { start_ms, end_ms, ..row.attempt.clone() }
        };
        let earlier = task[..task.len() - 1].iter().map(attempt).collect();
        let mut job = Job {
            id: first.id.clone(),
            name: Some(first.name.clone()),
            step: Some(first.process.clone()),
            queue: last.queue.clone(),
            source: FORMAT.source(),
            attempts: Attempts { earlier, last: attempt(last) },
            submit_ms,
            finish_ms: last.when.as_ref().map_or(submit_ms, |when| when.end),
            launch: first.launch.clone(),
            ..Job::default()
        };
        // The directives are those that it began with, and the action is the one that ended it.
        job.launch.remove(ERROR_ACTION);
        if let Some(action) = last.launch.get(ERROR_ACTION) {
            job.launch.insert(ERROR_ACTION.into(), action.clone());
        }
        job.note("workflow", &self.workflow);
        job.note("execution", &Timestamp(self.submit_ms).to_string());
        if first.is_cached {
            // This makes it give way to the row that it repeats, which has the same key.
            job.note(details::LACKS, "its allocation, since it was cached");
        } else if self.is_resumed {
            job.note(RESUMED, "true");
        }
        let spans = task.iter().filter_map(|row| {
            Some(Span { when: row.when.clone()?, size: row.size.clone(), count: 1 })
        });
        let key = format!("nextflow/{}/{}/{}", first.process, first.id, first.time_as_written);
        findings.job(&key, job.holding(spans)?)
    }
}

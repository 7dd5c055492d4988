//! Airflow's task instances, as its REST API gives them: any number of replies, one after another.
//!
//! A DAG is a pipeline, a DAG run a run, a task a step, and a try an attempt. Airflow knows neither
//! what a task was allocated nor what it used. Our Python package adds what it can, under the key
//! `skyline` of an instance.

mod instance;
mod tries;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use self::instance::TaskInstance;
use crate::ingest::collector::Findings;
use crate::ingest::details::LACKS;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::model::{Job, Millis, RunId};

pub(super) const FORMAT: LogFormat = LogFormat {
    combine: tries::combine,
    ..LogFormat::new(
        "airflow",
        "Airflow's JSON list of task instances",
        Recognition::Signature(
            r#"\A \s* \{ (?s:.*) "(task_instances|downstream_task_ids)" \s* : \s* \["#,
        ),
        Exactness::SUMMARY,
        read,
    )
};

/// A reply of `.../taskInstances`, `.../tries` or `.../tasks`.
#[derive(Deserialize)]
struct Reply {
    task_instances: Option<Vec<Box<RawValue>>>,
    tasks: Option<Vec<Task>>,
    total_entries: Option<usize>,
}

#[derive(Deserialize)]
struct Task {
    task_id: String,
    downstream_task_ids: Option<Vec<String>>,
}

/// For each run, the records of each of its jobs.
type Runs = BTreeMap<(String, String), BTreeMap<String, Vec<TaskInstance>>>;

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let (mut runs, mut tasks) = (Runs::new(), Vec::new());
    let (mut count, mut promised) = (0, 0);
    for reply in serde_json::Deserializer::from_reader(log.stream).into_iter::<Reply>() {
        let reply = match reply {
            Ok(Reply { task_instances: None, tasks: None, .. }) => {
                return Err(UnreadableLog::new(
                    "one of its replies has no task_instances or tasks",
                ));
            }
            Ok(reply) => reply,
            Err(error) => {
                findings.line = (error.line() as u64).saturating_sub(1);
                // The parser's own message could quote a password.
                findings.broke_off(match error.is_data() {
                    true => std::io::Error::other("it is not a list of task instances"),
                    false => error.into(),
                })?;
                findings.line = 0;
                break;
            }
        };
        tasks.extend(reply.tasks.into_iter().flatten());
        let Some(instances) = reply.task_instances else { continue };
        promised = promised.max(reply.total_entries.unwrap_or(0));
        for item in instances {
            count += 1;
            match serde_json::from_str::<TaskInstance>(item.get()) {
                Ok(one) => {
                    let run = runs.entry((one.dag_id.clone(), one.dag_run_id.clone())).or_default();
                    run.entry(one.job_id()).or_default().push(one);
                }
                Err(_) => findings.skip(format!(
                    "task instance {count} lacks a key, or has a wrong type, time or state"
                )),
            }
        }
    }
    if count < promised {
        findings.warn(format!(
            "it has {count} of {promised} task instances, so runs may lack tasks; fetch every page"
        ));
    }
    let upstream = upstream_of(tasks, &runs, findings);
    for ((dag, run), jobs) in runs {
        // A run that is only queued has no time yet.
        let Some(began) = jobs.values().flatten().filter_map(TaskInstance::arrival).min() else {
            continue;
        };
        for (id, records) in jobs {
            let found = RunId::new(&dag, &run).map_err(SkippedLine::new).and_then(|run| {
                let job = job(&id, &records, began, &upstream, findings)?;
                findings.job_in_run(run, job)
            });
            if let Err(reason) = found {
                findings.skip(format!("task {} of run {}: {reason}", quoted(&id), quoted(&run)));
            }
        }
    }
    Ok(())
}

/// What each task waits for. A list of tasks does not name its DAG, so there must be only one.
fn upstream_of(
    tasks: Vec<Task>,
    runs: &Runs,
    findings: &mut Findings,
) -> BTreeMap<String, Vec<String>> {
    let mut upstream = BTreeMap::<_, Vec<_>>::new();
    let dag = |run: Option<&(String, String)>| run.map(|(dag, _)| dag.clone());
    if !tasks.is_empty() && dag(runs.keys().next()) != dag(runs.keys().next_back()) {
        findings
            .warn("its tasks are ignored, since it has several DAGs; give each a file of its own");
        return upstream;
    }
    for Task { task_id, downstream_task_ids } in tasks {
        for later in downstream_task_ids.into_iter().flatten() {
            upstream.entry(later).or_default().push(task_id.clone());
        }
        upstream.entry(task_id).or_default();
    }
    upstream
}

/// `records` is not empty. A task that waits for others arrives when its run `began`, until it has a
/// time of its own.
fn job(
    id: &str,
    records: &[TaskInstance],
    began: Millis,
    upstream: &BTreeMap<String, Vec<String>>,
    findings: &mut Findings,
) -> Result<Job, SkippedLine> {
    let last = &records[records.len() - 1];
    let arrival = records.iter().filter_map(TaskInstance::arrival).min();
    let mut job = Job {
        id: id.into(),
        step: Some(last.task_id.clone()).filter(|step| step != id),
        user: last.unixname.clone(),
        queue: last.pool.clone(),
        source: FORMAT.source(),
        submit_ms: arrival.unwrap_or(began),
        ..Job::default()
    };
    if arrival.is_none() {
        job.note(tries::NOT_SCHEDULED, "true");
    }
    job.note("operator", last.operator.as_deref().unwrap_or_default());
    if let Some(names) = last.skyline.upstream.as_ref().or(upstream.get(&last.task_id)) {
        job.state_after(names.iter().collect::<BTreeSet<_>>());
    }
    let mut all = tries::Tries::new();
    for record in records {
        record.tries()?.into_iter().for_each(|(number, one)| tries::add(&mut all, number, one));
    }
    let job = tries::with_tries(job, all)?;
    if job.details.contains_key(LACKS) {
        findings.warn(
            "Airflow does not know what a task is allocated, so each counts as 1 vcore and 0 MB \
             unless it has reported its size",
        );
    }
    Ok(job)
}

//! The five routes of Hadoop's resource estimator, with its JSON.
//!
//! Its skylines count whole seconds from a job's submission, and whole vcores.

use std::collections::BTreeMap;
use std::path::Component;

use actix_web::http::StatusCode;
use actix_web::web::{Json, Path, ServiceConfig};
use actix_web::{HttpResponse, delete, get, post};
use serde_json::{Value, json};

use super::history::run_id;
use super::{Problem, Reply, Shared, call};
use crate::ingest::Input;
use crate::model::time::SECOND;
use crate::model::{Millis, Resource, Resources, RunId, Skyline};
use crate::service::{self, Error, ImportOptions, PageQuery, RunView, Service};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((translate, history, delete_history, estimate, stored_estimate));
}

#[post("/translator/{path:.+}")]
async fn translate(state: Shared, path: Path<String>) -> Result<HttpResponse, Problem> {
    let forbidden = |detail| Problem::new(StatusCode::FORBIDDEN, "outside_log_root", detail);
    let root = state
        .log_root
        .as_ref()
        .ok_or_else(|| forbidden("start the server with --log-root to allow this"))?;
    let outside = || forbidden("only files below --log-root may be read");
    // Checked as written first, so that the reply never shows whether a file outside exists.
    let written = root.join(&*path);
    if !written.starts_with(root) || written.components().any(|part| part == Component::ParentDir) {
        return Err(outside());
    }
    let file = written.canonicalize().ok().filter(|file| file.is_file());
    let file = file.ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, "unknown_file", format!("there is no file {path:?}"))
    })?;
    if !file.starts_with(root) {
        return Err(outside());
    }
    let inputs = vec![Input::file(path.into_inner(), file)];
    let report =
        call(&state, |service| service.import(inputs, &ImportOptions::default(), &|_| {})).await?;
    // Hadoop's reply has no body to carry these.
    for problem in report.reasons.iter().chain(&report.warnings) {
        tracing::warn!("{:?}", problem.to_string());
    }
    Ok(HttpResponse::NoContent().finish())
}

#[get("/skylinestore/history/{pipeline}/{run}")]
async fn history(state: Shared, path: Path<(String, String)>) -> Reply<Value> {
    let id = run_id(path);
    let everything = id.pipeline == "*";
    let pairs = call(&state, move |service| match matching(service, &id) {
        Err(Error::UnknownPipeline(_) | Error::UnknownRun(_)) => Ok(Vec::new()),
        found => found,
    });
    Ok(Json(match pairs.await? {
        pairs if !pairs.is_empty() => pairs.into(),
        _ if everything => json!({}),
        _ => Value::Null,
    }))
}

#[delete("/skylinestore/history/{pipeline}/{run}")]
async fn delete_history(
    state: Shared,
    path: Path<(String, String)>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| match service.delete_run(&run_id(path)) {
        Err(Error::UnknownRun(_)) => Ok(()),
        outcome => outcome,
    })
    .await?;
    Ok(HttpResponse::NoContent().finish())
}

#[get("/estimator/{pipeline}")]
async fn estimate(state: Shared, pipeline: Path<String>) -> Reply<Value> {
    let estimate = call(&state, move |service| service.hadoop_estimate(&pipeline)).await?;
    Ok(Json(allocation(&estimate.skyline, 0)))
}

#[get("/skylinestore/estimation/{pipeline}")]
async fn stored_estimate(state: Shared, pipeline: Path<String>) -> Reply<Option<Value>> {
    let stored = call(&state, move |service| service.stored_hadoop_estimate(&pipeline)).await?;
    Ok(Json(stored.map(|stored| allocation(&stored.skyline, 0))))
}

/// The `[id, jobs]` pairs of the runs that an id with wildcards matches.
fn matching(service: &Service, id: &RunId) -> service::Result<Vec<Value>> {
    if id.pipeline != "*" && id.run != "*" {
        return Ok(vec![pair(&service.run(id)?)]);
    }
    let pipeline = Some(id.pipeline.as_str()).filter(|name| *name != "*");
    let (mut pairs, mut query) = (Vec::new(), PageQuery::default());
    loop {
        let page = service.runs(pipeline, &query)?;
        pairs.extend(page.items.iter().filter(|run| id.run == "*" || run.run == id.run).map(pair));
        query.cursor = page.next;
        if query.cursor.is_none() {
            return Ok(pairs);
        }
    }
}

fn pair(run: &RunView) -> Value {
    let jobs = run.jobs.iter().map(|view| {
        let job = &view.job;
        let commonest = job.containers.iter().max_by_key(|held| held.counts.peak());
        json!({
            "jobId": job.id,
            "jobInputDataSize": job.input_bytes.unwrap_or(0.0),
            "jobSubmissionTime": job.submit_ms,
            "jobFinishTime": job.finish_ms,
            "containerSpec": resource(&commonest.map(|held| held.size.clone()).unwrap_or_default()),
            "skylineList": allocation(&view.skyline, (job.start_ms - job.submit_ms).max(0)),
        })
    });
    json!([{"pipelineId": run.pipeline, "runId": run.run}, jobs.collect::<Vec<_>>()])
}

fn resource(resources: &Resources) -> Value {
    json!({"memory": resources.get(&Resource::Memory), "vcores": resources.get(&Resource::Vcores).div_ceil(1000)})
}

/// A skyline that begins after `delay`, with each second at the most that it holds.
fn allocation(skyline: &Skyline, delay: Millis) -> Value {
    let seconds = skyline
        .points()
        .iter()
        .map(|(at, _)| (at + delay) / SECOND)
        .flat_map(|second| [second, second + 1]);
    let level = |second: Millis| {
        resource(&skyline.window_max(second * SECOND - delay..(second + 1) * SECOND - delay))
    };
    let mut points: Vec<_> = seconds
        .map(|second| (second, level(second)))
        .collect::<BTreeMap<_, _>>()
        .into_iter()
        .collect();
    points.dedup_by(|later, earlier| later.1 == earlier.1);
    let points: serde_json::Map<_, _> =
        points.into_iter().map(|(second, level)| (second.to_string(), level)).collect();
    json!({"resourceAllocation": points})
}

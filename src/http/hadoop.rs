//! The five routes of Hadoop's resource estimator, with its JSON.
//!
//! Its skylines count whole seconds from a job's submission, and whole vcores.

use std::collections::BTreeMap;
use std::path::Component;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::{Bytes, Json, Path, ServiceConfig};
use actix_web::{HttpResponse, delete, get, post};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::problem::Problem;
use super::state::Shared;
use crate::api::history::{self, DELETE_RUN, GET_RUN, RunView};
use crate::api::logs::{IMPORT_LOGS, NewRules};
use crate::api::{self, Page, PageQuery};
use crate::ingest::Input;
use crate::model::time::SECOND;
use crate::model::{Millis, Resource, Resources, RunId, Skyline};
use crate::service::{self, Caller, Error, Service, names};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((translate, get_history, delete_history, estimate, stored_estimate));
}

#[post("/translator/{path:.+}")]
async fn translate(state: Shared, by: Caller, path: Path<String>) -> Result<HttpResponse, Problem> {
    let forbidden = |detail| Problem::new(StatusCode::FORBIDDEN, "outside_log_root", detail);
    let root = state
        .options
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
    let report = state.call(by, &IMPORT_LOGS, (inputs.into(), NewRules(Vec::new()))).await?;
    // Hadoop's reply has no body to carry these.
    for problem in report.reasons.iter().chain(&report.warnings) {
        tracing::warn!("{:?}", problem.to_string());
    }
    Ok(HttpResponse::NoContent().finish())
}

/// It is streamed, since `*/*` is the whole history.
#[get("/skylinestore/history/{pipeline}/{run}")]
async fn get_history(
    state: Shared,
    by: Caller,
    path: Path<RunId>,
) -> Result<HttpResponse, Problem> {
    let id = path.into_inner();
    let none = if id.pipeline == "*" { json!({}) } else { Value::Null };
    let fetch = move |cursor| {
        let (state, by, id) = (state.clone(), by.clone(), id.clone());
        async move { state.run(move |service| matching(service, &by, &id, cursor)).await }
    };
    let first = fetch(None).await?;
    if first.items.is_empty() {
        return Ok(HttpResponse::Ok().json(none));
    }
    let text = |before: &str, Page { items, next }: &Page<String>| {
        let before = if items.is_empty() { "" } else { before };
        Bytes::from(format!("{before}{}{}", items.join(","), if next.is_none() { "]" } else { "" }))
    };
    let start = stream::iter([Ok(text("[", &first))]);
    let rest = stream::try_unfold(first.next, move |cursor| {
        let page = cursor.map(|cursor| fetch(Some(cursor)));
        async move {
            let Some(page) = page else { return Ok::<_, Problem>(None) };
            page.await.map(|page| Some((text(",", &page), page.next)))
        }
    });
    Ok(HttpResponse::Ok().content_type(ContentType::json()).streaming(start.chain(rest)))
}

#[delete("/skylinestore/history/{pipeline}/{run}")]
async fn delete_history(
    state: Shared,
    by: Caller,
    path: Path<(String, String)>,
) -> Result<HttpResponse, Problem> {
    let (pipeline, run) = path.into_inner();
    state
        .run(move |service| {
            match DELETE_RUN.call(service, &by, (api::Path(pipeline), api::Path(run))) {
                Err(Error::UnknownRun(_)) => Ok(()),
                outcome => outcome,
            }
        })
        .await?;
    Ok(HttpResponse::NoContent().finish())
}

#[get("/estimator/{pipeline}")]
async fn estimate(state: Shared, pipeline: Path<String>) -> Result<Json<Value>, Problem> {
    let estimate = state
        .run(move |service| {
            service
                .estimator
                .hadoop_estimate(&names::resolve(&service.store, pipeline.into_inner())?)
        })
        .await?;
    Ok(Json(allocation(&estimate.skyline, 0)))
}

#[get("/skylinestore/estimation/{pipeline}")]
async fn stored_estimate(
    state: Shared,
    pipeline: Path<String>,
) -> Result<Json<Option<Value>>, Problem> {
    let stored = state
        .run(move |service| {
            service
                .estimator
                .stored_hadoop_estimate(&names::resolve(&service.store, pipeline.into_inner())?)
        })
        .await?;
    Ok(Json(stored.map(|stored| allocation(&stored.skyline, 0))))
}

/// The next `[id, jobs]` pairs of the runs that an id with wildcards matches, as JSON. Only the
/// last page can be empty.
fn matching(
    service: &Service,
    by: &Caller,
    id: &RunId,
    mut cursor: Option<String>,
) -> service::Result<Page<String>> {
    let pipeline = Some(id.pipeline.as_str()).filter(|name| *name != "*");
    loop {
        let found = match pipeline.is_some() && id.run != "*" {
            true => GET_RUN
                .call(service, by, (api::Path(id.pipeline.clone()), api::Path(id.run.clone())))
                .map(|run| Page { items: vec![run], next: None }),
            false => history::runs(&service.store, pipeline, &PageQuery { cursor, limit: None }),
        };
        let Page { items, next } = match found {
            Err(Error::UnknownPipeline(_) | Error::UnknownRun(_)) => {
                Page { items: Vec::new(), next: None }
            }
            found => found?,
        };
        let wanted = items.iter().filter(|run| id.run == "*" || run.run == id.run);
        let items: Vec<_> = wanted.map(|run| pair(run).to_string()).collect();
        if !items.is_empty() || next.is_none() {
            return Ok(Page { items, next });
        }
        cursor = next;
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
    json!({
        "memory": resources.get(&Resource::Memory),
        "vcores": crate::export::vcores(resources),
    })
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

//! Applications, as YARN lists them.

use actix_web::get;
use actix_web::http::StatusCode;
use actix_web::web::{Json, Path, ServiceConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cluster::cluster_id;
use super::parameters::{Parameters, find_queue};
use super::replies::{YarnReply, memory, words, wrapped};
use crate::api::applications::{self, ApplicationView};
use crate::export::vcores;
use crate::http::problem::Problem;
use crate::http::state::Shared;
use crate::model::{ApplicationId, Millis, Resource, Resources, Span, invalid};
use crate::scheduler::ApplicationState::{self, Failed, Killed, Pending, Running, Succeeded};
use crate::service::Error;
use crate::store::ApplicationFilter;

/// The newest this many are listed at most. YARN forgets all but as many ended ones.
const MAX_LISTED: usize = 10_000;
const TYPE: &str = "SKYLINE";
const STATES: &[&str] =
    &["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"];
const FINAL_STATUSES: &[&str] = &["UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED"];

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((list, get_one, get_state));
}

/// YARN's state and final status.
fn names(state: ApplicationState) -> (&'static str, &'static str) {
    match state {
        Pending => ("ACCEPTED", "UNDEFINED"),
        Running => ("RUNNING", "UNDEFINED"),
        Succeeded => ("FINISHED", "SUCCEEDED"),
        Failed => ("FAILED", "FAILED"),
        Killed => ("KILLED", "KILLED"),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WhichApps {
    state: Option<String>,
    states: Option<String>,
    final_status: Option<String>,
    name: Option<String>,
    user: Option<String>,
    queue: Option<String>,
    limit: Option<std::num::NonZeroUsize>,
    started_time_begin: Option<Millis>,
    started_time_end: Option<Millis>,
    finished_time_begin: Option<Millis>,
    finished_time_end: Option<Millis>,
    application_types: Option<String>,
    application_tags: Option<String>,
}

impl WhichApps {
    fn filter(self) -> Result<ApplicationFilter, Problem> {
        let states =
            [words(self.state.as_deref(), STATES)?, words(self.states.as_deref(), STATES)?]
                .concat();
        let statuses = words(self.final_status.as_deref(), FINAL_STATUSES)?;
        let allows = |words: &[String], name: &str| {
            words.is_empty() || words.iter().any(|word| word == name)
        };
        // Every application here has the one type, and no tags.
        let types = self.application_types.unwrap_or_default().to_uppercase();
        let ours = (types.is_empty() || types.split(',').any(|kind| kind.trim() == TYPE))
            && self.application_tags.is_none();
        let wanted = [Pending, Running, Succeeded, Failed, Killed].into_iter().filter(|state| {
            ours && allows(&states, names(*state).0) && allows(&statuses, names(*state).1)
        });
        let range = |begin: Option<Millis>, end: Option<Millis>| {
            let range = begin.unwrap_or(0)..=end.unwrap_or(Millis::MAX);
            match range.is_empty() || *range.start() < 0 {
                true => Err(Problem::invalid("a range of times is negative or runs backwards")),
                false => Ok(begin.or(end).map(|_| range)),
            }
        };
        Ok(ApplicationFilter {
            states: Some(wanted.collect()),
            name: self.name,
            user: self.user,
            queue: self.queue.filter(|queue| !queue.is_empty()),
            submitted: range(self.started_time_begin, self.started_time_end)?,
            finished: range(self.finished_time_begin, self.finished_time_end)?,
            ..ApplicationFilter::default()
        })
    }
}

#[get("/apps")]
async fn list(state: Shared, Parameters(which): Parameters<WhichApps>) -> YarnReply {
    let limit = which.limit.map_or(MAX_LISTED, |limit| limit.get().min(MAX_LISTED));
    let mut filter = which.filter()?;
    let apps = state.run(move |service| {
        if let Some(queue) = &mut filter.queue {
            let unknown = || Error::Invalid(invalid!("Unknown queue: {queue}"));
            *queue = find_queue(service, queue)?.ok_or_else(unknown)?;
        }
        let cluster = service.store.read(|tx| tx.created_ms())?;
        let (found, now) = (applications::newest(service, &filter, limit)?, service.clock.now());
        Ok(found.iter().map(|(view, spans)| app(cluster, view, spans, now)).collect())
    });
    Ok(Json(wrapped("apps", "app", apps.await?)))
}

#[get("/apps/{id}")]
async fn get_one(state: Shared, id: Path<String>) -> YarnReply {
    Ok(Json(json!({"app": find(&state, &id).await?})))
}

#[get("/apps/{id}/state")]
async fn get_state(state: Shared, id: Path<String>) -> YarnReply {
    Ok(Json(json!({"state": find(&state, &id).await?["state"]})))
}

async fn find(state: &Shared, name: &str) -> Result<Value, Problem> {
    let parts = name.strip_prefix("application_").and_then(|rest| rest.split_once('_'));
    let (cluster, id): (Millis, ApplicationId) = parts
        .and_then(|(cluster, id)| cluster.parse().ok().zip(id.parse().ok()))
        .ok_or_else(|| Problem::invalid(format!("{name:?} is not an application id")))?;
    if cluster != cluster_id(state).await? {
        let detail = format!("{name} is not from this cluster");
        return Err(Problem::new(StatusCode::NOT_FOUND, "unknown_application", detail));
    }
    let (view, spans) = state.run(move |service| applications::with_spans(service, id)).await?;
    Ok(app(cluster, &view, &spans, state.service.clock.now()))
}

fn app(cluster: Millis, view: &ApplicationView, spans: &[Span], now: Millis) -> Value {
    let held = view.containers.iter().map(|one| &one.resources).sum::<Resources>();
    let seconds = |resource: Resource| {
        let area = |Span { when, size, count }: &Span| {
            (when.end - when.start) as f64 * resource.to_float(size.get(&resource)) * *count as f64
        };
        (spans.iter().map(area).sum::<f64>() / 1000.0) as u64
    };
    // As in YARN, an application that has ended holds -1 of everything.
    let live = |amount: u64| if view.finished.is_some() { -1 } else { amount as i64 };
    let (state, final_status) = names(view.state);
    json!({
        "id": format!("application_{cluster}_{:04}", view.id.0),
        "clusterId": cluster,
        "user": view.user.as_deref().unwrap_or_default(),
        "name": view.name,
        "queue": view.queue,
        "state": state,
        "finalStatus": final_status,
        "progress": if view.finished.is_some() { 100.0 } else { 0.0 },
        "diagnostics": view.failure.as_ref().map_or("", |failure| &failure.detail),
        "trackingUrl": format!("/api/v1/applications/{}", view.id),
        "applicationType": TYPE,
        "applicationTags": "",
        "priority": view.priority,
        "startedTime": view.submitted.0,
        "launchTime": view.started.map_or(0, |at| at.0),
        "finishedTime": view.finished.map_or(0, |at| at.0),
        "elapsedTime": view.finished.map_or(now, |at| at.0) - view.submitted.0,
        "allocatedMB": live(memory(&held)),
        "allocatedVCores": live(vcores(&held)),
        "runningContainers": live(view.containers.len() as u64),
        "memorySeconds": seconds(Resource::Memory),
        "vcoreSeconds": seconds(Resource::Vcores),
    })
}

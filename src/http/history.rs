//! Pipelines, runs, and the rules that group jobs into them.

use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, delete, get, patch, post};

use super::query::Mode;
use super::{Problem, Reply, Shared, call};
use crate::model::RunId;
use crate::service::{
    Caller, Page, PageQuery, PipelineView, Regroup, RegroupReport, RunChange, RunView,
    ScheduleOptions,
};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((
        list_pipelines,
        get_pipeline,
        list_all_runs,
        list_runs,
        get_run,
        change_run,
        delete_run,
        list_rules,
        regroup,
    ));
}

pub(super) fn run_id(path: Path<(String, String)>) -> RunId {
    let (pipeline, run) = path.into_inner();
    RunId { pipeline, run }
}

/// List pipelines
#[utoipa::path(
    tag = "history",
    params(ScheduleOptions, PageQuery),
    responses((status = 200, description = "In order of name", body = Page<PipelineView>)),
)]
#[get("/pipelines")]
async fn list_pipelines(
    state: Shared,
    options: Query<ScheduleOptions>,
    page: Query<PageQuery>,
) -> Reply<Page<PipelineView>> {
    call(&state, move |service| service.pipelines(&options, &page)).await.map(Json)
}

/// Get a pipeline
#[utoipa::path(
    tag = "history",
    params(ScheduleOptions),
    responses((status = 200, description = "The pipeline and its schedule", body = PipelineView)),
)]
#[get("/pipelines/{name}")]
async fn get_pipeline(
    state: Shared,
    name: Path<String>,
    options: Query<ScheduleOptions>,
) -> Reply<PipelineView> {
    call(&state, move |service| service.pipeline(&name, &options)).await.map(Json)
}

/// List every run
#[utoipa::path(
    tag = "history",
    params(PageQuery),
    responses((status = 200, description = "By pipeline, then oldest first", body = Page<RunView>)),
)]
#[get("/runs")]
async fn list_all_runs(state: Shared, page: Query<PageQuery>) -> Reply<Page<RunView>> {
    call(&state, move |service| service.runs(None, &page)).await.map(Json)
}

/// List a pipeline's runs
#[utoipa::path(
    tag = "history",
    params(PageQuery),
    responses((status = 200, description = "Oldest first", body = Page<RunView>)),
)]
#[get("/pipelines/{name}/runs")]
async fn list_runs(
    state: Shared,
    name: Path<String>,
    page: Query<PageQuery>,
) -> Reply<Page<RunView>> {
    call(&state, move |service| service.runs(Some(&name), &page)).await.map(Json)
}

/// Get a run
#[utoipa::path(
    tag = "history",
    responses((status = 200, description = "The run and its jobs", body = RunView)),
)]
#[get("/pipelines/{name}/runs/{run}")]
async fn get_run(state: Shared, path: Path<(String, String)>) -> Reply<RunView> {
    call(&state, move |service| service.run(&run_id(path))).await.map(Json)
}

/// Exclude a run from estimates, or include it again
#[utoipa::path(
    tag = "history",
    responses((status = 200, description = "The run afterwards", body = RunView)),
)]
#[patch("/pipelines/{name}/runs/{run}")]
async fn change_run(
    state: Shared,
    by: Caller,
    path: Path<(String, String)>,
    body: Json<RunChange>,
) -> Reply<RunView> {
    call(&state, move |service| service.change_run(&by, &run_id(path), &body)).await.map(Json)
}

/// Delete a run
#[utoipa::path(tag = "history", responses((status = 204, description = "Deleted, with its jobs")))]
#[delete("/pipelines/{name}/runs/{run}")]
async fn delete_run(
    state: Shared,
    by: Caller,
    path: Path<(String, String)>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.delete_run(&by, &run_id(path))).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List the grouping rules
#[utoipa::path(
    tag = "history",
    responses((
        status = 200,
        description = "In the order that they are tried",
        body = Page<String>,
    )),
)]
#[get("/rules")]
async fn list_rules(state: Shared) -> Reply<Page<String>> {
    Ok(Json(Page { items: call(&state, |service| service.rules()).await?, next: None }))
}

/// Regroup the history
///
/// Puts every job whose log named no pipeline where the rules now place it.
#[utoipa::path(
    tag = "history",
    params(Mode),
    responses((status = 200, description = "What moved", body = RegroupReport)),
)]
#[post("/regroup")]
async fn regroup(
    state: Shared,
    by: Caller,
    mode: Query<Mode>,
    body: Json<Regroup>,
) -> Reply<RegroupReport> {
    call(&state, move |service| service.regroup(&by, body.0, mode.dry_run)).await.map(Json)
}

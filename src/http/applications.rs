//! Applications and their containers.

use actix_web::http::header::LOCATION;
use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, delete, get, post};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Problem, Reply, Shared, call};
use crate::model::{ApplicationId, ContainerId};
use crate::scheduler::Submission;
use crate::service::{
    ApplicationView, Caller, ContainerRecord, Explanation, Finish, MoreRequests, OutputChunk, Page,
    PageQuery, WhichApplications,
};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((submit, list_applications, get_application, ask, release, finish));
    config.service((explain, list_containers, output));
}

/// Submit an application
///
/// It gets containers as room allows. An agent runs a request's `command`, which needs a token.
/// Without one, the caller starts its own work in them.
#[utoipa::path(
    tag = "applications",
    responses((status = 201, description = "Accepted", body = ApplicationView)),
)]
#[post("/applications")]
async fn submit(
    state: Shared,
    by: Caller,
    body: Json<Submission>,
) -> Result<HttpResponse, Problem> {
    let accepted = call(&state, move |service| service.submit(&by, body.0)).await?;
    Ok(HttpResponse::Created()
        .insert_header((LOCATION, format!("/api/v1/applications/{}", accepted.id)))
        .json(accepted))
}

/// List applications
#[utoipa::path(
    tag = "applications",
    params(WhichApplications, PageQuery),
    responses((status = 200, description = "In order of id", body = Page<ApplicationView>)),
)]
#[get("/applications")]
async fn list_applications(
    state: Shared,
    which: Query<WhichApplications>,
    page: Query<PageQuery>,
) -> Reply<Page<ApplicationView>> {
    call(&state, move |service| service.applications(which.0, &page)).await.map(Json)
}

/// Get an application
#[utoipa::path(
    tag = "applications",
    params(("id" = ApplicationId, Path)),
    responses((
        status = 200,
        description = "Its state and live containers",
        body = ApplicationView,
    )),
)]
#[get("/applications/{id}")]
async fn get_application(state: Shared, id: Path<ApplicationId>) -> Reply<ApplicationView> {
    call(&state, move |service| service.application(*id)).await.map(Json)
}

/// Ask for more containers
#[utoipa::path(
    tag = "applications",
    params(("id" = ApplicationId, Path)),
    responses((status = 200, description = "The application afterwards", body = ApplicationView)),
)]
#[post("/applications/{id}/requests")]
async fn ask(
    state: Shared,
    by: Caller,
    id: Path<ApplicationId>,
    body: Json<MoreRequests>,
) -> Reply<ApplicationView> {
    call(&state, move |service| service.ask(&by, *id, body.0)).await.map(Json)
}

/// Release a container
#[utoipa::path(
    tag = "applications",
    params(("id" = ApplicationId, Path), ("container" = ContainerId, Path)),
    responses((status = 204, description = "Its room is free")),
)]
#[delete("/applications/{id}/containers/{container}")]
async fn release(
    state: Shared,
    by: Caller,
    path: Path<(ApplicationId, ContainerId)>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.release(&by, path.0, path.1)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Finish or kill an application
///
/// Its containers are released. If it has a pipeline and ever ran, it joins that history.
#[utoipa::path(
    tag = "applications",
    params(("id" = ApplicationId, Path)),
    responses((status = 200, description = "The application afterwards", body = ApplicationView)),
)]
#[post("/applications/{id}/finish")]
async fn finish(
    state: Shared,
    by: Caller,
    id: Path<ApplicationId>,
    body: Json<Finish>,
) -> Reply<ApplicationView> {
    call(&state, move |service| service.finish(&by, *id, body.0)).await.map(Json)
}

/// Explain why an application waits
#[utoipa::path(
    tag = "applications",
    params(("id" = ApplicationId, Path)),
    responses((status = 200, description = "A reason for each request", body = Explanation)),
)]
#[get("/applications/{id}/explain")]
async fn explain(state: Shared, id: Path<ApplicationId>) -> Reply<Explanation> {
    call(&state, move |service| service.explain(*id)).await.map(Json)
}

/// List an application's containers
///
/// It includes those that have ended, with their exit status and peak memory.
#[utoipa::path(
    tag = "applications",
    params(("id" = ApplicationId, Path), PageQuery),
    responses((status = 200, description = "In order of id", body = Page<ContainerRecord>)),
)]
#[get("/applications/{id}/containers")]
async fn list_containers(
    state: Shared,
    id: Path<ApplicationId>,
    page: Query<PageQuery>,
) -> Reply<Page<ContainerRecord>> {
    call(&state, move |service| service.containers(*id, &page)).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct After {
    /// The `id` of the last chunk that was read.
    after: Option<i64>,
}

/// Read what an application's commands printed
#[utoipa::path(
    tag = "applications",
    security(("token" = [])),
    params(("id" = ApplicationId, Path), After, PageQuery),
    responses((status = 200, description = "At most 64 chunks", body = Page<OutputChunk>)),
)]
#[get("/applications/{id}/output")]
async fn output(
    state: Shared,
    by: Caller,
    id: Path<ApplicationId>,
    from: Query<After>,
    page: Query<PageQuery>,
) -> Reply<Page<OutputChunk>> {
    let chunks =
        call(&state, move |service| service.output(&by, *id, from.after.unwrap_or(0), &page));
    chunks.await.map(Json)
}

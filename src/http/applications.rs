//! Applications, and the nodes that they run on.

use actix_web::http::header::LOCATION;
use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, delete, get, post};

use super::{Problem, Reply, Shared, call};
use crate::model::{ApplicationId, ContainerId};
use crate::scheduler::{Node, Submission};
use crate::service::{ApplicationView, Finish, MoreRequests, Page, PageQuery};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((submit, list_applications, get_application, ask, release, finish, list_nodes));
}

/// Submit an application
///
/// It gets containers as room allows, and the caller starts its own work in them.
#[utoipa::path(
    tag = "applications",
    responses((status = 201, description = "Accepted", body = ApplicationView)),
)]
#[post("/applications")]
async fn submit(state: Shared, body: Json<Submission>) -> Result<HttpResponse, Problem> {
    let accepted = call(&state, move |service| service.submit(body.0)).await?;
    Ok(HttpResponse::Created()
        .insert_header((LOCATION, format!("/api/v1/applications/{}", accepted.id)))
        .json(accepted))
}

/// List applications
#[utoipa::path(
    tag = "applications",
    params(PageQuery),
    responses((status = 200, description = "In order of id", body = Page<ApplicationView>)),
)]
#[get("/applications")]
async fn list_applications(state: Shared, page: Query<PageQuery>) -> Reply<Page<ApplicationView>> {
    call(&state, move |service| service.applications(&page)).await.map(Json)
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
    id: Path<ApplicationId>,
    body: Json<MoreRequests>,
) -> Reply<ApplicationView> {
    call(&state, move |service| service.ask(*id, body.0)).await.map(Json)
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
    path: Path<(ApplicationId, ContainerId)>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.release(path.0, path.1)).await?;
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
    id: Path<ApplicationId>,
    body: Json<Finish>,
) -> Reply<ApplicationView> {
    call(&state, move |service| service.finish(*id, body.0)).await.map(Json)
}

/// List nodes
#[utoipa::path(
    tag = "applications",
    params(PageQuery),
    responses((
        status = 200,
        description = "As they were declared, with their free room",
        body = Page<Node>,
    )),
)]
#[get("/nodes")]
async fn list_nodes(state: Shared, page: Query<PageQuery>) -> Reply<Page<Node>> {
    call(&state, move |service| service.nodes(&page)).await.map(Json)
}

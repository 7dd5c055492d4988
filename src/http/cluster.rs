//! Nodes, their agents, and queues.

use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, delete, get, patch, post};

use super::{Problem, Reply, Shared, call};
use crate::scheduler::{NodeView, QueueMetrics};
use crate::service::{Caller, Heartbeat, NodeChange, Orders, Page, PageQuery, Reloaded};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((list_nodes, get_node, change_node, remove_node, heartbeat));
    config.service((list_queues, get_queue, reload));
}

/// List nodes
#[utoipa::path(
    tag = "cluster",
    params(PageQuery),
    responses((status = 200, description = "In order of name", body = Page<NodeView>)),
)]
#[get("/nodes")]
async fn list_nodes(state: Shared, page: Query<PageQuery>) -> Reply<Page<NodeView>> {
    call(&state, move |service| service.nodes(&page)).await.map(Json)
}

/// Get a node
#[utoipa::path(
    tag = "cluster",
    params(("name" = String, Path)),
    responses((status = 200, description = "Its state and its room", body = NodeView)),
)]
#[get("/nodes/{name}")]
async fn get_node(state: Shared, name: Path<String>) -> Reply<NodeView> {
    call(&state, move |service| service.node(name.into_inner())).await.map(Json)
}

/// Drain a node, or put it back in service
#[utoipa::path(
    tag = "cluster",
    params(("name" = String, Path)),
    responses((status = 200, description = "The node afterwards", body = NodeView)),
)]
#[patch("/nodes/{name}")]
async fn change_node(
    state: Shared,
    by: Caller,
    name: Path<String>,
    body: Json<NodeChange>,
) -> Reply<NodeView> {
    call(&state, move |service| service.change_node(&by, name.into_inner(), body.0)).await.map(Json)
}

/// Forget an agent's node
///
/// Its containers are asked for again. Stop the agent first, or it joins again.
#[utoipa::path(
    tag = "cluster",
    params(("name" = String, Path)),
    responses((status = 204, description = "It is gone")),
)]
#[delete("/nodes/{name}")]
async fn remove_node(
    state: Shared,
    by: Caller,
    name: Path<String>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.remove_node(&by, name.into_inner())).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Send an agent's heartbeat
///
/// The first one registers the node.
#[utoipa::path(
    tag = "cluster",
    security(("token" = [])),
    responses((status = 200, description = "What should be running", body = Orders)),
)]
#[post("/heartbeats")]
async fn heartbeat(state: Shared, by: Caller, body: Json<Heartbeat>) -> Reply<Orders> {
    state.heartbeats.run(&state, move |service| service.heartbeat(&by, body.0)).await.map(Json)
}

/// List queues with their metrics
#[utoipa::path(
    tag = "cluster",
    params(PageQuery),
    responses((
        status = 200,
        description = "`root` first, and each queue before those below it",
        body = Page<QueueMetrics>,
    )),
)]
#[get("/queues")]
async fn list_queues(state: Shared, page: Query<PageQuery>) -> Reply<Page<QueueMetrics>> {
    call(&state, move |service| service.queues(&page)).await.map(Json)
}

/// Get a queue with its metrics
#[utoipa::path(
    tag = "cluster",
    params(("name" = String, Path)),
    responses((status = 200, description = "`root` is the whole cluster", body = QueueMetrics)),
)]
#[get("/queues/{name}")]
async fn get_queue(state: Shared, name: Path<String>) -> Reply<QueueMetrics> {
    call(&state, move |service| service.queue(name.into_inner())).await.map(Json)
}

/// Read the config files again
///
/// It takes their queues, nodes and scheduler settings. If they are wrong, nothing changes.
#[utoipa::path(
    tag = "cluster",
    responses((status = 200, description = "How many there are now", body = Reloaded)),
)]
#[post("/reload")]
async fn reload(state: Shared, by: Caller) -> Reply<Reloaded> {
    call(&state, move |service| service.reload(&by)).await.map(Json)
}

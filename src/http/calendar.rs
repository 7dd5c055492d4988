//! Plans, maintenance windows and events.

use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, delete, get, post};

use super::{Problem, Reply, Shared, call};
use crate::model::MaintenanceId;
use crate::plan::Maintenance;
use crate::service::{
    Caller, EventView, MaintenanceView, Page, PageQuery, PlanView, WhichEvents, WhichPlan,
};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((get_plan, list_events, add_maintenance, list_maintenance, remove_maintenance));
}

/// Get a queue's plan
#[utoipa::path(
    tag = "reservations",
    params(WhichPlan),
    responses((status = 200, description = "What is booked over some time", body = PlanView)),
)]
#[get("/plan")]
async fn get_plan(state: Shared, which: Query<WhichPlan>) -> Reply<PlanView> {
    call(&state, move |service| service.plan(which.0)).await.map(Json)
}

/// List what has happened to reservations
#[utoipa::path(
    tag = "reservations",
    params(WhichEvents, PageQuery),
    responses((status = 200, description = "Oldest first", body = Page<EventView>)),
)]
#[get("/events")]
async fn list_events(
    state: Shared,
    which: Query<WhichEvents>,
    page: Query<PageQuery>,
) -> Reply<Page<EventView>> {
    call(&state, move |service| service.events(&which, &page)).await.map(Json)
}

/// Add a maintenance window
///
/// Bookings that it leaves no room for are moved, or else dropped.
#[utoipa::path(
    tag = "cluster",
    responses((status = 201, description = "Added", body = MaintenanceView)),
)]
#[post("/maintenance")]
async fn add_maintenance(
    state: Shared,
    by: Caller,
    body: Json<Maintenance>,
) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Created()
        .json(call(&state, move |service| service.add_maintenance(&by, body.0)).await?))
}

/// List the maintenance windows that have not ended
#[utoipa::path(
    tag = "cluster",
    params(PageQuery),
    responses((status = 200, description = "In order of id", body = Page<MaintenanceView>)),
)]
#[get("/maintenance")]
async fn list_maintenance(state: Shared, page: Query<PageQuery>) -> Reply<Page<MaintenanceView>> {
    call(&state, move |service| service.maintenance(&page)).await.map(Json)
}

/// Remove a maintenance window
#[utoipa::path(
    tag = "cluster",
    params(("id" = MaintenanceId, Path)),
    responses((status = 204, description = "Its nodes can be booked again")),
)]
#[delete("/maintenance/{id}")]
async fn remove_maintenance(
    state: Shared,
    by: Caller,
    id: Path<MaintenanceId>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.remove_maintenance(&by, *id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

//! Exports, and the record that `skyline apply` keeps.

use actix_web::web::{Json, Query, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, get, put};

use super::query::parameters;
use super::{Problem, Reply, Shared, call};
use crate::estimate::Options;
use crate::export::Export;
use crate::service::{Caller, Deliveries, Delivery, WhatToExport, WhichDeliveries};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((export, get_deliveries, set_deliveries));
}

/// Export an estimate or a booking
#[utoipa::path(
    tag = "exports",
    params(WhatToExport, Options),
    responses((status = 200, description = "It in the target's terms", body = Export)),
)]
#[get("/export")]
async fn export(state: Shared, request: HttpRequest) -> Reply<Export> {
    let (what, options): (WhatToExport, Options) = parameters(&request)?;
    call(&state, move |service| service.export(what, &options)).await.map(Json)
}

/// Get what another cluster should have booked, and what it last had
#[utoipa::path(
    tag = "exports",
    params(WhichDeliveries),
    responses((status = 200, description = "Up to 10,000 bookings", body = Deliveries)),
)]
#[get("/deliveries")]
async fn get_deliveries(state: Shared, which: Query<WhichDeliveries>) -> Reply<Deliveries> {
    call(&state, move |service| service.deliveries(&which)).await.map(Json)
}

/// Record what another cluster has booked
#[utoipa::path(
    tag = "exports",
    params(WhichDeliveries),
    responses((status = 204, description = "It replaces the earlier record")),
)]
#[put("/deliveries")]
async fn set_deliveries(
    state: Shared,
    by: Caller,
    which: Query<WhichDeliveries>,
    all: Json<Vec<Delivery>>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.set_deliveries(&by, &which.target, &all)).await?;
    Ok(HttpResponse::NoContent().finish())
}

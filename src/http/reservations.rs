//! Reservations.

use actix_web::http::header::LOCATION;
use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, delete, get, post};

use super::{Problem, Reply, Shared, call};
use crate::model::ReservationId;
use crate::service::{Page, PageQuery, ReservationRequest, ReservationView, WhichReservations};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((reserve, list_reservations, get_reservation, cancel));
}

/// Reserve a pipeline's estimate
///
/// If there is no room, the reply is 409 with a `shortfall`.
#[utoipa::path(
    tag = "reservations",
    responses((status = 201, description = "Booked", body = ReservationView)),
)]
#[post("/reservations")]
async fn reserve(state: Shared, body: Json<ReservationRequest>) -> Result<HttpResponse, Problem> {
    let booked = call(&state, move |service| service.reserve(body.0)).await?;
    Ok(HttpResponse::Created()
        .insert_header((LOCATION, format!("/api/v1/reservations/{}", booked.id)))
        .json(booked))
}

/// List reservations
#[utoipa::path(
    tag = "reservations",
    params(WhichReservations, PageQuery),
    responses((status = 200, description = "In order of id", body = Page<ReservationView>)),
)]
#[get("/reservations")]
async fn list_reservations(
    state: Shared,
    which: Query<WhichReservations>,
    page: Query<PageQuery>,
) -> Reply<Page<ReservationView>> {
    call(&state, move |service| service.reservations(&which, &page)).await.map(Json)
}

/// Get a reservation
#[utoipa::path(
    tag = "reservations",
    params(("id" = ReservationId, Path)),
    responses((status = 200, description = "The reservation", body = ReservationView)),
)]
#[get("/reservations/{id}")]
async fn get_reservation(state: Shared, id: Path<ReservationId>) -> Reply<ReservationView> {
    call(&state, move |service| service.reservation(*id)).await.map(Json)
}

/// Cancel a reservation
///
/// Its applications go on as ordinary work. Cancelling twice is harmless.
#[utoipa::path(
    tag = "reservations",
    params(("id" = ReservationId, Path)),
    responses((status = 204, description = "Its capacity is free")),
)]
#[delete("/reservations/{id}")]
async fn cancel(state: Shared, id: Path<ReservationId>) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.cancel(*id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

//! Reservations and their occurrences.

use actix_web::http::header::LOCATION;
use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, delete, get, patch, post, put};

use super::query::Mode;
use super::{Problem, Reply, Shared, call};
use crate::model::{BookingId, ReservationId};
use crate::service::{
    Caller, OccurrenceChange, OccurrenceView, Page, PageQuery, ReservationRequest, ReservationView,
    WhichOccurrences, WhichReservations,
};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((reserve, list_reservations, get_reservation, update, cancel));
    config.service((list_occurrences, change_occurrence));
}

/// Make a reservation
///
/// If there is no room, the reply is 409 with a `shortfall`, the `competing` reservations and the
/// `earliest_start` that would work.
#[utoipa::path(
    tag = "reservations",
    params(Mode, ("Idempotency-Key" = Option<String>, Header, description = "Stands for `key`")),
    responses(
        (status = 201, description = "Booked", body = ReservationView),
        (status = 200, description = "A dry run, or a key sent again", body = ReservationView),
    ),
)]
#[post("/reservations")]
async fn reserve(
    state: Shared,
    by: Caller,
    request: HttpRequest,
    mode: Query<Mode>,
    Json(mut body): Json<ReservationRequest>,
) -> Result<HttpResponse, Problem> {
    if let Some(key) = request.headers().get("idempotency-key") {
        let key = key.to_str().map_err(Problem::invalid)?;
        if body.key.get_or_insert(key.into()) != key {
            return Err(Problem::invalid("key and Idempotency-Key differ"));
        }
    }
    let (booked, is_new) =
        call(&state, move |service| service.reserve(&by, None, body, mode.dry_run)).await?;
    Ok(match booked.id.filter(|_| is_new) {
        Some(id) => HttpResponse::Created()
            .insert_header((LOCATION, format!("/api/v1/reservations/{id}")))
            .json(booked),
        None => HttpResponse::Ok().json(booked),
    })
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
    responses((status = 200, description = "With its record", body = ReservationView)),
)]
#[get("/reservations/{id}")]
async fn get_reservation(state: Shared, id: Path<ReservationId>) -> Reply<ReservationView> {
    call(&state, move |service| service.reservation(*id)).await.map(Json)
}

/// Update a reservation
///
/// The body replaces what it asks for. If that does not fit, the old bookings stay.
#[utoipa::path(
    tag = "reservations",
    params(("id" = ReservationId, Path), Mode),
    responses((status = 200, description = "As it is now", body = ReservationView)),
)]
#[put("/reservations/{id}")]
async fn update(
    state: Shared,
    by: Caller,
    id: Path<ReservationId>,
    mode: Query<Mode>,
    body: Json<ReservationRequest>,
) -> Reply<ReservationView> {
    let updated =
        call(&state, move |service| service.reserve(&by, Some(*id), body.0, mode.dry_run));
    Ok(Json(updated.await?.0))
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
async fn cancel(
    state: Shared,
    by: Caller,
    id: Path<ReservationId>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.cancel(&by, *id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List a reservation's occurrences
#[utoipa::path(
    tag = "reservations",
    params(("id" = ReservationId, Path), WhichOccurrences, PageQuery),
    responses((status = 200, description = "Up to the horizon", body = Page<OccurrenceView>)),
)]
#[get("/reservations/{id}/occurrences")]
async fn list_occurrences(
    state: Shared,
    id: Path<ReservationId>,
    which: Query<WhichOccurrences>,
    page: Query<PageQuery>,
) -> Reply<Page<OccurrenceView>> {
    call(&state, move |service| service.occurrences(*id, &which, &page)).await.map(Json)
}

/// Skip or move one occurrence
#[utoipa::path(
    tag = "reservations",
    params(("id" = ReservationId, Path), ("occurrence" = u32, Path)),
    responses((status = 200, description = "As it is now", body = OccurrenceView)),
)]
#[patch("/reservations/{id}/occurrences/{occurrence}")]
async fn change_occurrence(
    state: Shared,
    by: Caller,
    path: Path<(ReservationId, u32)>,
    body: Json<OccurrenceChange>,
) -> Reply<OccurrenceView> {
    let id = BookingId { reservation: path.0, occurrence: path.1 };
    call(&state, move |service| service.change_occurrence(&by, id, body.0)).await.map(Json)
}

//! The pages of plans and reservations, and their forms.

use actix_web::web::{self, Form, ServiceConfig};
use actix_web::{get, post};

use super::replies::{PageReply, go_to, respond, show};
use crate::api::calendar::{self, GET_PLAN, WhichPlan};
use crate::api::exports::{EXPORT, WhatToExport};
use crate::api::reservations::{
    self, CANCEL, CHANGE_OCCURRENCE, GET_RESERVATION, LIST_OCCURRENCES, LIST_RESERVATIONS,
    OccurrenceChange, WhichOccurrences, WhichReservations,
};
use crate::api::{Json, PageQuery, Path, Query};
use crate::console::Viewer;
use crate::console::plan::{self, PlanPage, PlanQuery, RISKS};
use crate::console::reservation::{self, ReservationPage};
use crate::estimate::Options;
use crate::export::Target;
use crate::http::state::Shared;
use crate::model::ReservationId;
use crate::service::{Caller, Error, Result, Service};

const PER_PAGE: usize = 20;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((show_plan, list_reservations, show_reservation, cancel, skip));
}

#[get("/plan")]
async fn show_plan(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(query): web::Query<PlanQuery>,
) -> PageReply {
    show(&state, viewer, move |service, viewer| {
        let now = service.clock.now();
        let window = query.window(&viewer.zone, now)?;
        let plans = calendar::plans(service)?;
        let none = || Error::Invalid("no queue is reservable, so there is no plan".into());
        let (queue, label) = match &query.queue {
            Some(queue) => (queue.clone(), query.label.clone()),
            None => plans.first().cloned().ok_or_else(none)?,
        };
        let which =
            WhichPlan { queue: Some(queue), label, from: Some(window.start), to: Some(window.end) };
        let view = PlanPage {
            plan: GET_PLAN.call(service, &by, Query(which))?,
            booked: query.booked.and_then(|id| GET_RESERVATION.call(service, &by, Path(id)).ok()),
            at_risk: calendar::at_risk(service, query.risks_skipped, RISKS)?,
            at_risk_count: service.store.read(|tx| tx.count_troubled_bookings())?,
            maintenance: calendar::maintenance_within(service, window)?,
            plans,
            query,
        };
        Ok(plan::page(&view, viewer, now))
    })
    .await
}

#[get("/reservations")]
async fn list_reservations(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(which): web::Query<WhichReservations>,
    web::Query(page): web::Query<PageQuery>,
) -> PageReply {
    let page = PageQuery { limit: Some(PER_PAGE), ..page };
    show(&state, viewer, move |service, viewer| {
        let found = LIST_RESERVATIONS.call(service, &by, (Query(which.clone()), Query(page)))?;
        Ok(reservation::list(&found, &which, &viewer.zone))
    })
    .await
}

#[get("/reservations/{id}")]
async fn show_reservation(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    id: web::Path<ReservationId>,
    web::Query(page): web::Query<PageQuery>,
) -> PageReply {
    show(&state, viewer, move |service, viewer| {
        Ok(reservation::page(&gather(service, &by, *id, page)?, viewer, service.clock.now()))
    })
    .await
}

#[post("/reservations/{id}/cancel")]
async fn cancel(state: Shared, by: Caller, id: web::Path<ReservationId>) -> PageReply {
    let id = *id;
    state.call(by, &CANCEL, Path(id)).await?;
    go_to(format!("/reservations/{id}"))
}

/// A refusal is shown on the reservation's page.
#[post("/reservations/{id}/occurrences/{number}")]
async fn skip(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    path: web::Path<(ReservationId, u32)>,
    web::Query(page): web::Query<PageQuery>,
    Form(change): Form<OccurrenceChange>,
) -> PageReply {
    let (id, occurrence) = *path;
    let request = (Path(id), Path(occurrence), Json(change));
    let Err(problem) = state.call(by.clone(), &CHANGE_OCCURRENCE, request).await else {
        return go_to(reservation::link_to_occurrences(id, &page));
    };
    let view = state.run(move |service| gather(service, &by, id, page)).await?;
    let view = ReservationPage { refusal: Some(problem.detail.clone()), ..view };
    Ok(respond(
        problem.head(),
        reservation::page(&view, &viewer, state.service.clock.now()),
        &viewer,
    ))
}

fn gather(
    service: &Service,
    by: &Caller,
    id: ReservationId,
    page: PageQuery,
) -> Result<ReservationPage> {
    let next_placed = reservations::next_placed(service, id)?;
    let export = |&target: &Target| {
        let occurrence = next_placed.as_ref().map(|next| next.occurrence);
        let what = WhatToExport { reservation: Some(id), occurrence, ..target.into() };
        EXPORT.call(service, by, (Query(what), Query(Options::default()))).ok()
    };
    let limited = PageQuery { limit: Some(PER_PAGE), ..page.clone() };
    let listed = (Path(id), Query(WhichOccurrences::default()), Query(limited));
    Ok(ReservationPage {
        reservation: GET_RESERVATION.call(service, by, Path(id))?,
        occurrences: LIST_OCCURRENCES.call(service, by, listed)?,
        exports: Target::ALL.iter().filter_map(export).collect(),
        next_placed,
        page,
        refusal: None,
    })
}

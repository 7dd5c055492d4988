//! The pages of plans and reservations, and their forms.

use actix_web::web::{self, Form, ServiceConfig};
use actix_web::{get, post};

use super::replies::{PageReply, Viewer, go_to};
use crate::api::calendar::{self, GET_PLAN, WhichPlan};
use crate::api::exports::{EXPORT, WhatToExport};
use crate::api::reservations::{
    CANCEL, CHANGE_OCCURRENCE, GET_RESERVATION, LIST_OCCURRENCES, OccurrenceChange,
    WhichOccurrences,
};
use crate::api::{Json, PageQuery, Path, Query};
use crate::console::{plan, reservation};
use crate::estimate::Options;
use crate::export::Target;
use crate::http::problem::Problem;
use crate::http::state::Shared;
use crate::model::ReservationId;
use crate::service::{Caller, Error};

const LISTED: usize = 20;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((show_plan, show_reservation, cancel, skip));
}

#[get("/plan")]
async fn show_plan(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(query): web::Query<plan::PlanQuery>,
) -> PageReply {
    let now = state.service.clock.now();
    let window = query.window(&viewer.0, now).map_err(Problem::invalid)?;
    let view = state.run(move |service| {
        let plans = calendar::plans(service)?;
        let none = || Error::Invalid("no queue is reservable, so there is no plan".into());
        let (queue, label) = match &query.queue {
            Some(queue) => (queue.clone(), query.label.clone()),
            None => plans.first().cloned().ok_or_else(none)?,
        };
        let (from, to) = (Some(window.start), Some(window.end));
        let plan = GET_PLAN.call(
            service,
            &by,
            Query(WhichPlan { queue: Some(queue), label, from, to }),
        )?;
        Ok(plan::PlanPage { query, plans, plan, at_risk: calendar::at_risk(service, LISTED)? })
    });
    viewer.show(plan::page(&view.await?, &viewer.0, now))
}

#[get("/reservations/{id}")]
async fn show_reservation(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    id: web::Path<ReservationId>,
) -> PageReply {
    let view = state.run(move |service| {
        let export = |&target: &Target| {
            let what = WhatToExport { reservation: Some(*id), ..target.into() };
            EXPORT.call(service, &by, (Query(what), Query(Options::default()))).ok()
        };
        let listed =
            (Path(*id), Query(WhichOccurrences::default()), Query(PageQuery::first(LISTED)));
        Ok(reservation::ReservationPage {
            reservation: GET_RESERVATION.call(service, &by, Path(*id))?,
            occurrences: LIST_OCCURRENCES.call(service, &by, listed)?.items,
            exports: Target::ALL.iter().filter_map(export).collect(),
        })
    });
    viewer.show(reservation::page(&view.await?, &viewer.0, state.service.clock.now()))
}

#[post("/reservations/{id}/cancel")]
async fn cancel(state: Shared, by: Caller, id: web::Path<ReservationId>) -> PageReply {
    let id = *id;
    state.call(by, &CANCEL, Path(id)).await?;
    go_to(format!("/reservations/{id}"))
}

#[post("/reservations/{id}/occurrences/{number}")]
async fn skip(
    state: Shared,
    by: Caller,
    path: web::Path<(ReservationId, u32)>,
    Form(change): Form<OccurrenceChange>,
) -> PageReply {
    let (reservation, occurrence) = *path;
    state.call(by, &CHANGE_OCCURRENCE, (Path(reservation), Path(occurrence), Json(change))).await?;
    go_to(format!("/reservations/{reservation}#occurrences"))
}

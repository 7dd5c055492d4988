//! The pages of plans and reservations, and their forms.

use actix_web::web::{Form, Path, Query, ServiceConfig};
use actix_web::{get, post};

use super::{Reply, Viewer, go_to};
use crate::console::{plan, reservation};
use crate::estimate::Options;
use crate::export::Target;
use crate::http::{Problem, Shared, call};
use crate::model::{BookingId, ReservationId};
use crate::service::{
    Caller, Error, OccurrenceChange, PageQuery, WhatToExport, WhichOccurrences, WhichPlan,
};

const LISTED: usize = 20;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((show_plan, show_reservation, cancel, skip));
}

#[get("/plan")]
async fn show_plan(state: Shared, viewer: Viewer, Query(query): Query<plan::Query>) -> Reply {
    let window = query.window(&viewer.0).map_err(Problem::invalid)?;
    let view = call(&state, move |service| {
        let plans = service.plans()?;
        let none = || Error::Invalid("no queue is reservable, so there is no plan".into());
        let (queue, label) = match &query.queue {
            Some(queue) => (queue.clone(), query.label.clone()),
            None => plans.first().cloned().ok_or_else(none)?,
        };
        let (from, to) = (Some(window.start), Some(window.end));
        let plan = service.plan(WhichPlan { queue: Some(queue), label, from, to })?;
        Ok(plan::View { query, plans, plan, at_risk: service.at_risk(LISTED)? })
    });
    viewer.show(plan::page(&view.await?, &viewer.0))
}

#[get("/reservations/{id}")]
async fn show_reservation(state: Shared, viewer: Viewer, id: Path<ReservationId>) -> Reply {
    let view = call(&state, move |service| {
        let export = |target: Target| {
            let what = WhatToExport { reservation: Some(*id), ..target.into() };
            service.export(what, &Options::default()).ok()
        };
        Ok(reservation::View {
            reservation: service.reservation(*id)?,
            occurrences: service
                .occurrences(*id, &WhichOccurrences::default(), &PageQuery::first(LISTED))?
                .items,
            exports: Target::ALL.into_iter().filter_map(export).collect(),
        })
    });
    viewer.show(reservation::page(&view.await?, &viewer.0))
}

#[post("/reservations/{id}/cancel")]
async fn cancel(state: Shared, by: Caller, id: Path<ReservationId>) -> Reply {
    let id = *id;
    call(&state, move |service| service.cancel(&by, id)).await?;
    go_to(format!("/reservations/{id}"))
}

#[post("/reservations/{id}/occurrences/{number}")]
async fn skip(
    state: Shared,
    by: Caller,
    path: Path<(ReservationId, u32)>,
    Form(change): Form<OccurrenceChange>,
) -> Reply {
    let (reservation, occurrence) = *path;
    let id = BookingId { reservation, occurrence };
    call(&state, move |service| service.change_occurrence(&by, id, change)).await?;
    go_to(format!("/reservations/{reservation}#occurrences"))
}

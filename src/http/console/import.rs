//! The pages that upload logs, and that regroup their jobs.

use actix_web::web::{Form, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, get, post};

use super::replies::{PageReply, respond, show};
use crate::api::logs::{IMPORT_LOGS, LIST_RULES, Logs, NewRules, REGROUP, Regroup};
use crate::api::request::Part;
use crate::api::{DryRun, Json};
use crate::console::{Viewer, grouping, import};
use crate::http::problem::Problem;
use crate::http::state::Shared;
use crate::http::{endpoints, upload};
use crate::service::Caller;
use crate::service::importer::ImportReport;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((show_form, send_form, show_rules, regroup));
}

#[get("/import")]
async fn show_form(viewer: Viewer) -> HttpResponse {
    respond(HttpResponse::Ok(), import::page(false, None, &viewer), &viewer)
}

#[post("/import")]
async fn send_form(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    request: HttpRequest,
    body: Payload,
) -> HttpResponse {
    let (head, outcome) = match import_body(&state, by, &request, body).await {
        Ok(report) => (HttpResponse::Ok(), Ok(report)),
        Err(problem) => (problem.head(), Err(problem.detail)),
    };
    respond(head, import::page(false, Some(outcome), &viewer), &viewer)
}

#[get("/grouping")]
async fn show_rules(state: Shared, by: Caller, viewer: Viewer) -> PageReply {
    show(&state, viewer, move |service, viewer| {
        Ok(grouping::page(&LIST_RULES.call(service, &by, ())?.items.join("\n"), None, viewer))
    })
    .await
}

#[post("/grouping")]
async fn regroup(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    Form(form): Form<grouping::Form>,
) -> HttpResponse {
    let request = (DryRun(!form.apply), Json(Regroup { rules: Some(form.rules()) }));
    let (head, outcome) = match state.call(by, &REGROUP, request).await {
        Ok(report) => (HttpResponse::Ok(), Ok(report)),
        Err(problem) => (problem.head(), Err(problem.detail)),
    };
    respond(head, grouping::page(&form.rules, Some(outcome), &viewer), &viewer)
}

async fn import_body(
    state: &Shared,
    by: Caller,
    request: &HttpRequest,
    body: Payload,
) -> Result<ImportReport, Problem> {
    let (logs, rules): (Logs, NewRules) = Part::read(&mut endpoints::head_of(request)?)?;
    let files = upload::receive(request, body).await?;
    let import = state.run(move |service| {
        IMPORT_LOGS.call(service, &by, (Logs { upload: files.into(), ..logs }, rules))
    });
    import.await
}

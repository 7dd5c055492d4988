//! The page that uploads logs.

use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse, get, post};

use super::replies::{PageReply, Viewer, respond};
use crate::api::logs::{IMPORT_LOGS, Logs, NewRules};
use crate::api::request::Part;
use crate::console::import;
use crate::http::problem::Problem;
use crate::http::state::Shared;
use crate::http::{endpoints, upload};
use crate::service::Caller;
use crate::service::importer::ImportReport;

#[get("/import")]
pub(super) async fn show(viewer: Viewer) -> PageReply {
    viewer.show(import::page(false, None))
}

#[post("/import")]
pub(super) async fn send_form(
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
    respond(head, import::page(false, Some(outcome)), &viewer.0)
}

async fn import_body(
    state: &Shared,
    by: Caller,
    request: &HttpRequest,
    body: Payload,
) -> Result<ImportReport, Problem> {
    let (logs, rules): (Logs, NewRules) = Part::read(&mut endpoints::head_of(request)?)?;
    let (folder, files) = upload::receive(request, body).await?;
    let import = state.run(move |service| {
        let _kept_until_read = folder;
        IMPORT_LOGS.call(service, &by, (Logs { upload: files.into(), ..logs }, rules))
    });
    import.await
}

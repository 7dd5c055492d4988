//! The console's routes. Each gathers a view from the service, and has `crate::console` draw it.

mod pipelines;
mod plan;

use std::fmt;
use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::http::header::{self, ContentType};
use actix_web::web::{self, ServiceConfig};
use actix_web::{
    FromRequest, HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError, get, post,
};

use super::{Problem, Shared, call, logs};
use crate::console::{POLICY, Page, cluster, import};
use crate::model::time::Zone;
use crate::service::Caller;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service((show_import, upload, show_cluster))
        .configure(pipelines::routes)
        .configure(plan::routes);
}

/// The browser's zone, which the page's script puts in a cookie.
struct Viewer(Zone);

impl FromRequest for Viewer {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let zone = request.cookie("skyline_zone").and_then(|cookie| cookie.value().parse().ok());
        ready(Ok(Self(zone.unwrap_or(Zone::UTC))))
    }
}

impl Viewer {
    fn show(&self, page: Page) -> Reply {
        Ok(respond(HttpResponse::Ok(), page, &self.0))
    }
}

fn respond(mut head: HttpResponseBuilder, page: Page, zone: &Zone) -> HttpResponse {
    head.content_type(ContentType::html())
        .insert_header((
            header::CONTENT_SECURITY_POLICY,
            format!("{}; frame-ancestors 'none'", *POLICY),
        ))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .body(page.served(zone))
}

fn go_to(location: String) -> Reply {
    Ok(HttpResponse::SeeOther().insert_header((header::LOCATION, location)).finish())
}

type Reply = Result<HttpResponse, ErrorPage>;

/// A problem, for people.
#[derive(Debug)]
pub(super) struct ErrorPage(Problem);

impl<E: Into<Problem>> From<E> for ErrorPage {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl fmt::Display for ErrorPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ResponseError for ErrorPage {
    fn error_response(&self) -> HttpResponse {
        respond(self.0.head(), Page::problem(&self.0.title, &self.0.detail), &Zone::UTC)
    }
}

#[get("/import")]
async fn show_import(viewer: Viewer) -> Reply {
    viewer.show(import::page(false, None))
}

#[post("/import")]
async fn upload(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    request: HttpRequest,
    body: web::Payload,
) -> HttpResponse {
    let (head, outcome) = match logs::import(&state, by, &request, body, None).await {
        Ok(report) => (HttpResponse::Ok(), Ok(report.0)),
        Err(problem) => (problem.head(), Err(problem.detail)),
    };
    respond(head, import::page(false, Some(outcome)), &viewer.0)
}

/// `/cluster` is YARN's.
#[get("/queues")]
async fn show_cluster(state: Shared, viewer: Viewer) -> Reply {
    let zone = viewer.0.clone();
    let page = call(&state, move |service| {
        let live = service.live_applications(cluster::APPLICATIONS)?;
        Ok(cluster::page(&service.overview()?, &live, &zone))
    });
    viewer.show(page.await?)
}

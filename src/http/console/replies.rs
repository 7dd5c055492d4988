//! How pages and their errors are sent.

use std::fmt;
use std::future::{Ready, ready};

use actix_web::dev::{Payload, RequestHead, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, ContentType};
use actix_web::{
    FromRequest, HttpMessage, HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError,
};

use crate::console::{HtmlPage, POLICY, Viewer};
use crate::http::problem::Problem;
use crate::http::state::Shared;
use crate::model::time::Zone;
use crate::service::{self, Service};

/// Where programs call, which get no page whatever they accept.
const API_PATHS: [&str; 3] = ["/api/", "/ws/", "/resourceestimator"];

pub(super) type PageReply = Result<HttpResponse, ErrorPage>;

impl FromRequest for Viewer {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Ok(viewer_of(request)))
    }
}

/// The page's script puts the browser's zone in a cookie.
fn viewer_of(request: &HttpRequest) -> Viewer {
    let zone = request.cookie("skyline_zone").and_then(|cookie| cookie.value().parse().ok());
    Viewer { zone: zone.unwrap_or(Zone::UTC), caller: request.extensions().get().cloned() }
}

/// Draws a page where that may block, and sends it.
pub(super) async fn show(
    state: &Shared,
    viewer: Viewer,
    draw: impl FnOnce(&Service, &Viewer) -> service::Result<HtmlPage> + Send + 'static,
) -> PageReply {
    let own = viewer.clone();
    let page = state.run(move |service| draw(service, &own)).await?;
    Ok(respond(HttpResponse::Ok(), page, &viewer))
}

pub(super) fn respond(
    mut head: HttpResponseBuilder,
    page: HtmlPage,
    viewer: &Viewer,
) -> HttpResponse {
    head.content_type(ContentType::html())
        .insert_header((
            header::CONTENT_SECURITY_POLICY,
            format!("{}; frame-ancestors 'none'", *POLICY),
        ))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .body(page.served(viewer))
}

pub(super) fn go_to(location: String) -> PageReply {
    Ok(HttpResponse::SeeOther().insert_header((header::LOCATION, location)).finish())
}

pub(in crate::http) fn accepts_pages(request: &RequestHead) -> bool {
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    accepted.is_some_and(|types| types.starts_with("text/html"))
}

pub(in crate::http) fn problem_page(request: &HttpRequest, problem: &Problem) -> HttpResponse {
    let detail = match problem.code.as_str() {
        "unknown_route" => "there is no page at this address",
        _ if problem.detail.starts_with("Query deserialize error") => {
            "this address lacks a part, or has one that the page does not take"
        }
        _ => &problem.detail,
    };
    respond(problem.head(), HtmlPage::problem(&problem.title, detail), &viewer_of(request))
}

/// Puts the error of a page, or of any request that a browser made outside the API, in the frame.
pub(in crate::http) fn with_error_page(response: ServiceResponse) -> ServiceResponse {
    let request = response.request();
    let is_browsing = || {
        accepts_pages(request.head())
            && !API_PATHS.iter().any(|path| request.path().starts_with(path))
    };
    let problem = response.response().error().and_then(|error| {
        let of_a_page = error.as_error::<ErrorPage>().map(|page| &page.0);
        of_a_page.or(error.as_error::<Problem>().filter(|_| is_browsing()))
    });
    match problem.map(|problem| problem_page(request, problem)) {
        Some(page) => response.into_response(page),
        None => response,
    }
}

/// A problem that [`with_error_page`] will show to people.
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
    fn status_code(&self) -> StatusCode {
        self.0.status_code()
    }
}

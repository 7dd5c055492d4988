//! How pages and their errors are sent.

use std::fmt;
use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::http::header::{self, ContentType};
use actix_web::{FromRequest, HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError};

use crate::console::{HtmlPage, POLICY};
use crate::http::problem::Problem;
use crate::model::time::Zone;

/// The browser's zone, which the page's script puts in a cookie.
pub(super) struct Viewer(pub Zone);

impl FromRequest for Viewer {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let zone = request.cookie("skyline_zone").and_then(|cookie| cookie.value().parse().ok());
        ready(Ok(Self(zone.unwrap_or(Zone::UTC))))
    }
}

impl Viewer {
    pub(super) fn show(&self, page: HtmlPage) -> PageReply {
        Ok(respond(HttpResponse::Ok(), page, &self.0))
    }
}

pub(super) fn respond(mut head: HttpResponseBuilder, page: HtmlPage, zone: &Zone) -> HttpResponse {
    head.content_type(ContentType::html())
        .insert_header((
            header::CONTENT_SECURITY_POLICY,
            format!("{}; frame-ancestors 'none'", *POLICY),
        ))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .body(page.served(zone))
}

pub(super) fn go_to(location: String) -> PageReply {
    Ok(HttpResponse::SeeOther().insert_header((header::LOCATION, location)).finish())
}

pub(super) type PageReply = Result<HttpResponse, ErrorPage>;

/// A problem, for people.
#[derive(Debug)]
pub(in crate::http) struct ErrorPage(Problem);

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
        respond(self.0.head(), HtmlPage::problem(&self.0.title, &self.0.detail), &Zone::UTC)
    }
}

//! Finds out who is calling, and from where.
//!
//! It checks the least that any route needs, before a body is read. Use cases check the rest.

use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::http::{StatusCode, header};
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::problem::Problem;
use super::state::{Shared, is_heartbeat};
use crate::outbound::names_loopback;
use crate::service::{Caller, Error, Rights, Service, tokens};

/// Leaves the [`Caller`] in the request, for its handler to extract.
pub(super) async fn admit(state: &Shared, request: &HttpRequest) -> Result<(), Problem> {
    let changes = !request.method().is_safe();
    if changes && is_from_another_origin(request) {
        let detail = "a page from another origin may not change anything";
        return Err(Problem::new(StatusCode::FORBIDDEN, "foreign_origin", detail));
    }
    let caller = identify(state, request).await?;
    match changes {
        true if is_heartbeat(request) => caller.require(Rights::AGENT),
        true => caller.require(Rights::WRITE),
        false => caller.require(Rights::READ),
    }?;
    request.extensions_mut().insert(caller);
    Ok(())
}

async fn identify(state: &Shared, request: &HttpRequest) -> Result<Caller, Problem> {
    let origin = request.peer_addr().map(|peer| peer.ip().to_string()).unwrap_or_default();
    if let Some(secret) = token(request) {
        let check = move |service: &Service| tokens::authenticate(&service.store, &secret, origin);
        return state.authentication.run(check).await;
    }
    let proxied = ["forwarded", "x-forwarded-for"].iter().any(|name| text(request, name).is_some());
    if state.options.require_tokens || proxied {
        return Err(Error::NeedsToken("none was given").into());
    }
    // Otherwise a page could point its own name at 127.0.0.1, and so be of the same origin.
    if text(request, header::HOST.as_str()).is_some_and(|host| !names_loopback(host)) {
        let detail = "without a token, this server answers only to localhost and its address";
        return Err(Problem::new(StatusCode::FORBIDDEN, "foreign_host", detail));
    }
    Ok(Caller::anonymous(origin))
}

/// A bearer token, or the password of basic authentication. That is how a browser sends it: unlike
/// a cookie, it never reaches another port of the same host.
fn token(request: &HttpRequest) -> Option<String> {
    let (scheme, value) = text(request, header::AUTHORIZATION.as_str())?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
        return pair.split_once(':').map(|(_, password)| password.trim().into());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into())
}

fn is_from_another_origin(request: &HttpRequest) -> bool {
    let host = text(request, header::HOST.as_str());
    text(request, header::ORIGIN.as_str())
        .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, own)| Some(own) != host))
}

/// A value that is not text counts as empty, which matches nothing.
fn text<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

impl FromRequest for Caller {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(request.extensions().get().cloned().ok_or_else(|| Problem::internal("no caller")))
    }
}

//! Serves every use case at its route.

use std::sync::Arc;

use actix_web::http::header::{ContentLength, ContentType, LOCATION};
use actix_web::http::{Method, StatusCode};
use actix_web::web::{self, Payload, ServiceConfig};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, guard};

use super::load::MAX_JSON_BYTES;
use super::problem::{Problem, no_route};
use super::state::Shared;
use super::upload;
use crate::api::request::{BodyKind, Description, Message};
use crate::api::{self, Endpoint, Response, Route};
use crate::service::{Caller, Error};

pub(super) fn routes(config: &mut ServiceConfig) {
    for (_, endpoint) in api::endpoints() {
        let (Route(method, path), description) = (endpoint.route(), Arc::new(endpoint.describe()));
        let method = Method::from_bytes(method.as_str().as_bytes()).expect("it is a standard one");
        let resource =
            web::resource(format!("{}{path}", Route::PREFIX)).guard(guard::Method(method));
        config.service(resource.to(move |state, by, request, body| {
            serve(endpoint, description.clone(), state, by, request, body)
        }));
    }
}

async fn serve(
    endpoint: &'static dyn Endpoint,
    description: Arc<Description>,
    state: Shared,
    by: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, Problem> {
    let accept = |message| {
        endpoint.accept(message).map_err(|error| match error {
            Error::UnknownRoute => no_route(&request),
            error => error.into(),
        })
    };
    let mut message = head_of(&request)?;
    refuse_unknown_keys(&message, &description)?;
    match description.body {
        BodyKind::None => {}
        BodyKind::Json => message.json = Some(json_of(&request, body).await?),
        BodyKind::Upload => {
            // A wrong parameter is refused before gigabytes have been sent.
            drop(accept(message.clone())?);
            message.upload = Some(upload::receive(&request, body).await?.into());
        }
    }
    let call = accept(message)?;
    let done = state.traffic_of(&request).lane.run(move |service| call(service, &by));
    let Response { status, location, json } = done.await?;
    let mut response =
        HttpResponse::build(StatusCode::from_u16(status).map_err(Problem::internal)?);
    if let Some(location) = location {
        response.insert_header((LOCATION, location));
    }
    Ok(match json {
        Some(json) => response.content_type(ContentType::json()).body(json),
        None => response.finish(),
    })
}

/// All of a request but its body.
pub(super) fn head_of(request: &HttpRequest) -> Result<Message, Problem> {
    let segments = request.match_info().load();
    let key = request.headers().get("idempotency-key").map(|key| key.to_str().map(String::from));
    Ok(Message {
        segments: segments.map_err(|_| no_route(request))?,
        query: serde_urlencoded::from_str(request.query_string()).map_err(Problem::invalid)?,
        idempotency_key: key.transpose().map_err(Problem::invalid)?,
        ..Message::default()
    })
}

/// `?dry_run=true` must never be ignored.
fn refuse_unknown_keys(message: &Message, description: &Description) -> Result<(), Problem> {
    let is_known = |key: &str| description.query_keys().any(|known| known == key);
    let Some((key, _)) = message.query.iter().find(|(key, _)| !is_known(key)) else {
        return Ok(());
    };
    let known = description.query_keys().collect::<Vec<_>>().join(", ");
    let known = if known.is_empty() { "none" } else { &known };
    Err(Problem::invalid(format!("unknown parameter {key:?}; this route takes {known}")))
}

async fn json_of(request: &HttpRequest, body: Payload) -> Result<Vec<u8>, Problem> {
    let too_large = || Problem::too_large(format!("a JSON body may be {MAX_JSON_BYTES} bytes"));
    if request.get_header::<ContentLength>().is_some_and(|length| length.0 > MAX_JSON_BYTES) {
        return Err(too_large());
    }
    let bytes = body.to_bytes_limited(MAX_JSON_BYTES).await.map_err(|_| too_large())?;
    bytes.map(Vec::from).map_err(Problem::invalid)
}

//! The OpenAPI document, and its viewer.

use std::sync::LazyLock;

use actix_web::web::{self, ServiceConfig};
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, HttpMethod, OpenApi, Ref, ResponseBuilder, Server};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::problem::Problem;
use crate::api::request::Description;
use crate::api::{self, Method, Route};

/// The document without its operations.
#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Skyline"), components(schemas(Problem)), security((), ("token" = [])))]
struct Frame;

static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| {
    let mut document = Frame::openapi();
    document.servers = Some(vec![Server::new("/")]);
    let components = document.components.get_or_insert_default();
    components
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let problem = ResponseBuilder::new()
        .description("What went wrong, with a stable `code`")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for (tag, endpoint) in api::endpoints() {
        let Description { mut operation, schemas, .. } = endpoint.describe();
        components.schemas.extend(schemas);
        operation.tags = Some(vec![tag.into()]);
        operation.responses.responses.insert("default".into(), problem.clone().into());
        let Route(method, path) = endpoint.route();
        let method = match method {
            Method::Get => HttpMethod::Get,
            Method::Post => HttpMethod::Post,
            Method::Put => HttpMethod::Put,
            Method::Patch => HttpMethod::Patch,
            Method::Delete => HttpMethod::Delete,
        };
        document.paths.add_path_operation(
            format!("{}{path}", Route::PREFIX),
            vec![method],
            operation,
        );
    }
    document
});

pub(super) fn viewer(config: &mut ServiceConfig) {
    // The validator would send the document's address to a third party.
    let viewer = SwaggerUi::new("/api/v1/docs/{_:.*}")
        .url("/api/v1/openapi.json", DOCUMENT.clone())
        .config(Config::default().validator_url("none"));
    config.service(viewer).service(web::redirect("/api/v1/docs", "/api/v1/docs/"));
}

//! The OpenAPI document, and its viewer.

use std::sync::LazyLock;

use actix_web::HttpRequest;
use actix_web::http::Method;
use actix_web::web::{self, ServiceConfig};
use utoipa::openapi::path::{Parameter, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, ResponseBuilder, Server};
use utoipa::{Modify, OpenApi};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{
    Problem, applications, calendar, cluster, estimates, exports, history, logs, operations,
    reservations,
};
use crate::scheduler::ApplicationState;

#[derive(OpenApi)]
#[openapi(
    info(title = "Skyline"),
    paths(
        logs::upload_logs,
        logs::replace_run,
        history::list_pipelines,
        history::get_pipeline,
        history::list_all_runs,
        history::list_runs,
        history::get_run,
        history::change_run,
        history::delete_run,
        history::list_rules,
        history::regroup,
        estimates::get_estimate,
        estimates::list_estimates,
        estimates::pin,
        estimates::unpin,
        estimates::backtest,
        exports::export,
        exports::get_deliveries,
        exports::set_deliveries,
        reservations::reserve,
        reservations::list_reservations,
        reservations::get_reservation,
        reservations::update,
        reservations::cancel,
        reservations::list_occurrences,
        reservations::change_occurrence,
        calendar::get_plan,
        calendar::list_events,
        calendar::add_maintenance,
        calendar::list_maintenance,
        calendar::remove_maintenance,
        applications::submit,
        applications::list_applications,
        applications::get_application,
        applications::ask,
        applications::release,
        applications::finish,
        applications::explain,
        applications::list_containers,
        applications::output,
        cluster::list_nodes,
        cluster::get_node,
        cluster::change_node,
        cluster::remove_node,
        cluster::heartbeat,
        cluster::list_queues,
        cluster::get_queue,
        cluster::reload,
        operations::create_token,
        operations::list_tokens,
        operations::revoke_token,
        operations::audit,
        operations::prune,
    ),
    components(schemas(Problem, ApplicationState)),
    security((), ("token" = [])),
    modifiers(&Common),
)]
struct Api;

static DOCUMENT: LazyLock<utoipa::openapi::OpenApi> = LazyLock::new(Api::openapi);

/// Adds what every operation shares: its prefix, and its errors.
struct Common;

impl Modify for Common {
    fn modify(&self, api: &mut utoipa::openapi::OpenApi) {
        let problem = ResponseBuilder::new()
            .description("What went wrong, with a stable `code`")
            .content(
                "application/problem+json",
                Content::new(Some(Ref::from_schema_name("Problem"))),
            )
            .build();
        let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        api.components.get_or_insert_default().add_security_scheme("token", token);
        api.servers = Some(vec![Server::new("/")]);
        for (path, mut item) in std::mem::take(&mut api.paths.paths) {
            for operation in
                [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]
                    .into_iter()
                    .flatten()
            {
                operation.responses.responses.insert("default".into(), problem.clone().into());
            }
            api.paths.paths.insert(format!("/api/v1{path}"), item);
        }
    }
}

pub(super) fn viewer(config: &mut ServiceConfig) {
    // The validator would send the document's address to a third party.
    let viewer = SwaggerUi::new("/api/v1/docs/{_:.*}")
        .url("/api/v1/openapi.json", DOCUMENT.clone())
        .config(Config::default().validator_url("none"));
    config.service(viewer).service(web::redirect("/api/v1/docs", "/api/v1/docs/"));
}

/// The query keys of a request's operation, if the document has that.
pub(super) fn query_keys(request: &HttpRequest) -> Option<Vec<&'static str>> {
    let item = DOCUMENT.paths.paths.get(&request.match_pattern()?)?;
    let operation = match *request.method() {
        Method::GET => &item.get,
        Method::POST => &item.post,
        Method::PUT => &item.put,
        Method::PATCH => &item.patch,
        Method::DELETE => &item.delete,
        _ => &None,
    };
    let all = operation.as_ref()?.parameters.iter().flatten();
    let key = |parameter: &'static _| match parameter {
        RefOr::T(Parameter { name, parameter_in: ParameterIn::Query, .. }) => Some(name.as_str()),
        _ => None,
    };
    Some(all.filter_map(key).collect())
}

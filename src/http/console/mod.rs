//! The console's routes. Each gathers a view from use cases, and has `crate::console` draw it.

mod cluster;
mod import;
mod pipelines;
mod plan;
mod replies;

use actix_web::web::ServiceConfig;
pub(super) use replies::ErrorPage;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((import::show, import::send_form, cluster::show));
    config.configure(pipelines::routes).configure(plan::routes);
}

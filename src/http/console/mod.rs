//! The console's routes. Each gathers a view from use cases, and has `crate::console` draw it.

mod cluster;
mod import;
mod lists;
mod pipeline;
mod plan;
mod replies;
mod sign_out;

use actix_web::web::ServiceConfig;
pub(super) use lists::LargestSavings;
pub(super) use replies::{accepts_pages, problem_page, with_error_page};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(sign_out::sign_out);
    config.configure(cluster::routes).configure(import::routes).configure(lists::routes);
    config.configure(pipeline::routes).configure(plan::routes);
}

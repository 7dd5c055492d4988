//! YARN's ResourceManager routes, under `/ws/v1/cluster`, with its JSON and its errors.

mod applications;
mod cluster;
mod definitions;
mod parameters;
mod replies;
mod reservations;

use actix_web::HttpRequest;
use actix_web::middleware::NormalizePath;
use actix_web::web::{self, ServiceConfig};
pub(super) use replies::RemoteException;

use self::replies::YarnReply;
use super::load::MAX_JSON_BYTES;
use super::problem::{Problem, no_route};

pub(super) fn routes(config: &mut ServiceConfig) {
    let json = web::JsonConfig::default()
        .limit(MAX_JSON_BYTES)
        .content_type_required(false)
        .error_handler(|error, _| RemoteException::from(Problem::from(error)).into());
    // Clients look for the active ResourceManager at `/cluster`.
    config.route("/cluster", web::get().to(cluster::info)).service(
        web::scope("/ws/v1/cluster")
            .wrap(NormalizePath::trim())
            .app_data(json)
            .configure(cluster::routes)
            .configure(applications::routes)
            .configure(reservations::routes)
            .default_service(web::to(async |request: HttpRequest| {
                YarnReply::Err(no_route(&request).into())
            })),
    );
}

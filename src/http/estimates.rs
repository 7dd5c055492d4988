//! Estimates.

use actix_web::get;
use actix_web::web::{Json, Path, Query, ServiceConfig};

use super::{Problem, Reply, Shared, call};
use crate::estimate::Options;
use crate::service::{EstimateEntry, EstimateView, Page, PageQuery};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((get_estimate, list_estimates));
}

/// Get a pipeline's estimate
///
/// It is stored, and made again only when the history or the options change.
#[utoipa::path(
    tag = "estimates",
    params(Options),
    responses((status = 200, description = "The skyline predicted for its next run", body = EstimateView)),
)]
#[get("/pipelines/{name}/estimate")]
async fn get_estimate(
    state: Shared,
    name: Path<String>,
    options: Query<Options>,
) -> Reply<EstimateView> {
    call(&state, move |service| service.estimate(&name, &options)).await.map(Json)
}

/// List every pipeline's estimate
#[utoipa::path(
    tag = "estimates",
    params(Options, PageQuery),
    responses((status = 200, description = "With a reason for each pipeline that has none", body = Page<EstimateEntry>)),
)]
#[get("/estimates")]
async fn list_estimates(
    state: Shared,
    query: Query<Vec<(String, String)>>,
    page: Query<PageQuery>,
) -> Reply<Page<EstimateEntry>> {
    let options = without_paging(query.0)?;
    call(&state, move |service| service.estimates(&options, &page)).await.map(Json)
}

/// Options refuse unknown keys, so that a mistyped one is not silently ignored.
fn without_paging(mut query: Vec<(String, String)>) -> Result<Options, Problem> {
    query.retain(|(key, _)| key != "cursor" && key != "limit");
    serde_urlencoded::from_str(&serde_urlencoded::to_string(query).map_err(Problem::invalid)?)
        .map_err(Problem::invalid)
}

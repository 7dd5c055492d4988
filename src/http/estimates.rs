//! Estimates, pins and backtests.

use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, delete, get, put};

use super::query::parameters;
use super::{Problem, Reply, Shared, call};
use crate::estimate::Options;
use crate::service::{
    Backtest, BacktestOptions, Caller, EstimateEntry, EstimateView, Page, PageQuery,
};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((get_estimate, list_estimates, pin, unpin, backtest));
}

/// Get a pipeline's estimate
///
/// It is stored, and made again only when the history or the options change.
#[utoipa::path(
    tag = "estimates",
    params(Options),
    responses((
        status = 200,
        description = "The skyline predicted for its next run",
        body = EstimateView,
    )),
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
    responses((
        status = 200,
        description = "With a reason for each pipeline that has none",
        body = Page<EstimateEntry>,
    )),
)]
#[get("/estimates")]
async fn list_estimates(state: Shared, request: HttpRequest) -> Reply<Page<EstimateEntry>> {
    let (page, options): (PageQuery, Options) = parameters(&request)?;
    call(&state, move |service| service.estimates(&options, &page)).await.map(Json)
}

/// Pin a pipeline's estimate
///
/// The estimate that these options give now is served and booked from here on, whatever the history
/// or the options, unless the bare LP is asked for.
#[utoipa::path(
    tag = "estimates",
    params(Options),
    responses((status = 200, description = "The pinned estimate", body = EstimateView)),
)]
#[put("/pipelines/{name}/pin")]
async fn pin(
    state: Shared,
    by: Caller,
    name: Path<String>,
    options: Query<Options>,
) -> Reply<EstimateView> {
    call(&state, move |service| service.pin(&by, &name, &options)).await.map(Json)
}

/// Unpin a pipeline's estimate
#[utoipa::path(
    tag = "estimates",
    responses((status = 204, description = "It follows the history again")),
)]
#[delete("/pipelines/{name}/pin")]
async fn unpin(state: Shared, by: Caller, name: Path<String>) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.unpin(&by, &name)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Backtest estimates
///
/// Predicts past runs from those that had ended before each was submitted, beside simple rules.
#[utoipa::path(
    tag = "estimates",
    params(BacktestOptions, Options),
    responses((status = 200, description = "How each rule would have done", body = Backtest)),
)]
#[get("/backtest")]
async fn backtest(state: Shared, request: HttpRequest) -> Reply<Backtest> {
    let (which, options): (BacktestOptions, Options) = parameters(&request)?;
    call(&state, move |service| service.backtest(&which, &options)).await.map(Json)
}

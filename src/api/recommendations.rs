//! Recommends what pipelines should ask for.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page::{Page, PageQuery};
use super::request::{Path, Query};
use super::use_case::Method::Get;
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::estimate::Options;
use crate::service::{Result, Rights, Service, names};
use crate::sizing::{self, Recommendation, SizingSettings};
use crate::store::PipelineRow;

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&GET_RECOMMENDATION, &LIST_RECOMMENDATIONS];

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
pub(crate) struct RecommendOptions {
    /// The size of the next run's input, which is used where it predicts memory or time
    #[arg(long, value_name = "BYTES")]
    pub input_bytes: Option<f64>,
    /// The highest chance of a kill that recommended memory may have (default: 0.05)
    #[arg(long, value_name = "P")]
    pub kill_risk: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = PipelineRecommendation)]
pub(crate) struct RecommendationView {
    pub pipeline: String,
    #[serde(flatten)]
    pub recommendation: Recommendation,
}

pub(crate) const GET_RECOMMENDATION: UseCase<
    (Path<String>, Query<RecommendOptions>),
    RecommendationView,
> = UseCase {
    name: "get_recommendation",
    route: Route(Get, "/pipelines/{name}/recommendation"),
    rights: Rights::READ,
    about: "Get a pipeline's recommendation\n\n\
            It answers from the first run on, and reflects every import that has been answered.",
    reply: Success::Ok("For each kind of container, what was requested, used and is recommended"),
    run: |service, _, (Path(pipeline), Query(options))| {
        let pipeline = names::existing(&service.store, pipeline)?;
        recommend(service, &pipeline, &options.settings(service)?)
    },
};

pub(crate) const LIST_RECOMMENDATIONS: UseCase<
    (Query<RecommendOptions>, Query<PageQuery>),
    Page<RecommendationView>,
> = UseCase {
    name: "list_recommendations",
    route: Route(Get, "/recommendations"),
    rights: Rights::READ,
    about: "List every pipeline's recommendation",
    reply: Success::Ok("In order of name"),
    run: |service, _, (Query(options), Query(page))| {
        let settings = options.settings(service)?;
        let fetch =
            |from: String, limit| Ok(service.store.read(|tx| tx.pipelines(&from, limit))?);
        let Page { items, next } = page.fetch(|row: &PipelineRow| row.name.clone(), fetch)?;
        let names: Vec<_> = items.into_iter().map(|row| row.name).collect();
        let all = service.estimator.solve_each(&names, |name| recommend(service, name, &settings));
        Ok(Page { items: all.into_iter().collect::<Result<_>>()?, next })
    },
};

impl RecommendOptions {
    /// The config fills in what is not given.
    pub fn settings(&self, service: &Service) -> Result<SizingSettings> {
        let Self { input_bytes, kill_risk } = *self;
        let options =
            Options { input_bytes, kill_risk, right_size: Some(true), ..Options::default() };
        Ok(service.estimator.settings(&options)?.sizing())
    }
}

/// A recommendation, and the same divided by step as an export needs it.
pub(crate) fn advice_by_step(
    service: &Service,
    pipeline: &str,
    settings: &SizingSettings,
) -> Result<(Recommendation, Vec<sizing::StepAdvice>)> {
    let history = service.store.read(|tx| tx.included_runs(pipeline, sizing::RECENT_RUNS))?;
    let recommendation = sizing::recommend(&history, settings);
    Ok((recommendation.clone(), sizing::by_step(&history, recommendation)))
}

fn recommend(
    service: &Service,
    pipeline: &str,
    settings: &SizingSettings,
) -> Result<RecommendationView> {
    let history = service.store.read(|tx| tx.included_runs(pipeline, sizing::RECENT_RUNS))?;
    Ok(RecommendationView {
        pipeline: pipeline.into(),
        recommendation: sizing::recommend(&history, settings),
    })
}

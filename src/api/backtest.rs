//! Backtests one pipeline, or the whole history.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::request::Query;
use super::use_case::Method::Get;
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::estimate::backtest::{self, Scores};
use crate::estimate::{Calibration, EstimateError, Model, Options, Settings};
use crate::model::invalid;
use crate::service::{Error, Result, Rights, Service, names};
use crate::sizing::right_sized_in_turn;

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&BACKTEST];

const DEFAULT_RUNS: usize = 40;
const MAX_RUNS: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
pub(crate) struct BacktestOptions {
    /// The pipeline to backtest (default: all)
    pub pipeline: Option<String>,
    /// How many of each pipeline's newest runs to predict (default: 40)
    #[arg(long, value_name = "N")]
    pub runs: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Backtest {
    pub confidence: f64,
    pub max_slowdown: f64,
    #[serde(flatten)]
    pub total: Scores,
    /// Those with a run that could be predicted.
    pub pipelines: Vec<PipelineScores>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct PipelineScores {
    pub pipeline: String,
    #[serde(flatten)]
    pub scores: Scores,
}

pub(crate) const BACKTEST: UseCase<(Query<BacktestOptions>, Query<Options>), Backtest> = UseCase {
    name: "backtest",
    route: Route(Get, "/backtest"),
    rights: Rights::READ,
    about: "Backtest estimates\n\n\
            Predicts past runs from those that had ended before each was submitted, beside \
            simple rules.",
    reply: Success::Ok("How each rule would have done"),
    run: |service, _, (Query(mut which), Query(options))| {
        which.pipeline = names::resolve_any(&service.store, which.pipeline)?;
        backtest(service, &which, &options)
    },
};

fn backtest(
    service @ Service { store, estimator, .. }: &Service,
    which: &BacktestOptions,
    options: &Options,
) -> Result<Backtest> {
    let settings = Settings { input_bytes: None, ..estimator.settings(options)? };
    let count = which.runs.unwrap_or(DEFAULT_RUNS);
    if !(1..=MAX_RUNS).contains(&count) {
        return Err(Error::Invalid(invalid!("runs is {count}; expected 1 to {MAX_RUNS}")));
    } else if settings.model == Model::Lp {
        return Err(Error::Invalid(
            "every backtest already shows the bare LP; choose another model".into(),
        ));
    }
    // One pipeline's estimates borrow from the others, so a sample of those is predicted too.
    let mut names = store.read(|tx| {
        let Some(name) = &which.pipeline else {
            return Ok(tx.sample_pipelines(i32::MAX as usize)?);
        };
        tx.revision(name)?.ok_or_else(|| Error::UnknownPipeline(name.clone()))?;
        Ok::<_, Error>(
            tx.sample_pipelines(Calibration::PIPELINES)?
                .into_iter()
                .chain([name.clone()])
                .collect(),
        )
    })?;
    names.sort();
    names.dedup();

    let (mut pipelines, mut total) = score(service, names, count, &settings)?;
    pipelines.retain(|one| which.pipeline.as_ref().is_none_or(|name| *name == one.pipeline));
    if which.pipeline.is_some() {
        total = pipelines.first().map(|one| one.scores.clone()).unwrap_or_default();
    }
    Ok(Backtest {
        confidence: settings.confidence,
        max_slowdown: settings.max_slowdown,
        total,
        pipelines,
    })
}

/// The scores of each pipeline with a run that could be predicted, and of all together.
pub(super) fn score(
    Service { store, estimator, .. }: &Service,
    names: Vec<String>,
    count: usize,
    settings: &Settings,
) -> Result<(Vec<PipelineScores>, Scores)> {
    let predict = |pipeline: &String| {
        let history = store.read(|tx| tx.recent_runs(pipeline, count + settings.last))?;
        let history = match settings.right_size {
            true => {
                right_sized_in_turn(&history, &settings.sizing()).map_err(EstimateError::Scaled)
            }
            false => Ok(history),
        };
        (history.and_then(|history| backtest::predict(&history, count, settings)))
            .map_err(|cause| Error::NoEstimate { pipeline: pipeline.clone(), cause })
    };
    let predictions = estimator.solve_each(&names, predict);
    let predictions = predictions.into_iter().collect::<Result<Vec<_>>>()?;
    let (each, total) = backtest::score(&predictions, settings.confidence);
    let scored = names.into_iter().zip(each).filter(|(_, scores)| scores.runs > 0);
    Ok((scored.map(|(pipeline, scores)| PipelineScores { pipeline, scores }).collect(), total))
}

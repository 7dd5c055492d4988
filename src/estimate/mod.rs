//! Predicts a pipeline's next run from its past ones.

mod bare;
mod lp;
mod settings;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use lp::Solver;
pub(crate) use settings::{Model, Options, Settings};

use crate::model::time::Duration;
use crate::model::{Resources, Run, Skyline, SkylineError, Status};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Estimate {
    pub skyline: Skyline,
    pub container_sizes: Vec<Resources>,
    pub model: Model,
    pub solver: Solver,
    pub interval: Duration,
    /// The runs that it was made from, oldest first.
    pub runs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum EstimateError {
    #[error("an estimate needs {needed} successful runs, and there are {found}")]
    TooFewRuns { found: usize, needed: usize },
    #[error(
        "{runs} runs of {intervals} intervals are too many for the solver, which takes {most} \
         intervals with that many runs: choose a longer interval or fewer runs"
    )]
    TooLarge { runs: usize, intervals: usize, most: usize },
    #[error("the solver failed: {0}")]
    Solver(String),
    #[error(transparent)]
    Skyline(#[from] SkylineError),
}

/// Estimates the run that follows `history`, which is oldest first.
pub(crate) fn estimate(history: &[Run], settings: &Settings) -> Result<Estimate, EstimateError> {
    let usable = |run: &&Run| run.status() == Status::Succeeded && run.spans().next().is_some();
    let runs: Vec<_> = history.iter().filter(usable).collect();
    if runs.len() < settings.min_runs {
        return Err(EstimateError::TooFewRuns { found: runs.len(), needed: settings.min_runs });
    }
    let bare::Solved { skyline, container_sizes, interval, solver } = bare::solve(&runs, settings)?;
    let runs = runs.iter().map(|run| run.id.run.clone()).collect();
    Ok(Estimate { skyline, container_sizes, model: Model::Lp, solver, interval, runs })
}

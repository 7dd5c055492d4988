//! Predicts a pipeline's next run from its past ones. `docs/estimates.md` explains the method.
//!
//! 1. [`selection`] picks the past runs that resemble the next one.
//! 2. [`shapes`] fits a few shapes to them: rectangles, a quantile at each moment, and the optimum
//!    of the [`lp`]. Any shape can be made longer or shorter, and so have any area.
//! 3. [`candidates`] replays each past run in each shape, to find its *required area*: the least
//!    area that the run stays within.
//! 4. [`risk`] turns the required areas into one shape and area for each *safety level*. A higher
//!    level spends more area to avoid a miss, which is a run that does not stay within it.
//! 5. [`calibration`] finds the lowest safety level that keeps the asked confidence, from the
//!    *trials* of all pipelines. A trial is a past run, predicted from the runs before it.
//!
//! [`forecast`] joins the first four steps. Their constants are all in [`tuning`].

pub(crate) mod backtest;
mod bare;
mod calibration;
mod candidates;
mod curve;
mod evidence;
mod forecast;
mod grid;
mod kills;
mod lp;
mod profile;
mod replay;
mod risk;
mod selection;
mod settings;
mod shapes;
mod statistics;
mod trim;
mod tuning;
mod units;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use calibration::{Calibration, CalibrationTrial};
pub(crate) use evidence::{Evidence, OnTimeRecord, area, peak_rectangle};
pub(crate) use lp::Solver;
pub(crate) use profile::{RunProfile, bulk};
pub(crate) use settings::{Model, Options, Settings};
pub(crate) use statistics::{Regression, quantile};
pub(crate) use tuning::MIN_EFFECT;

use self::candidates::Candidates;
use self::evidence::why_no_confidence;
use self::forecast::Forecast;
use self::kills::Kills;
use self::selection::SelectedRuns;
use self::units::usual_sizes;
use crate::model::time::{Duration, Zone, weekday};
use crate::model::{JobError, Resources, Run, Schedule, Skyline, SkylineError};

/// How many runs to pass to [`estimate`] beyond the `last` newest. This is 15 days of hourly runs,
/// so that two weekends can be compared with the weekdays around them.
pub(crate) const EXTRA_RUNS_FOR_WEEKENDS: usize = 15 * 24;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Estimate {
    pub skyline: Skyline,
    pub container_sizes: Vec<Resources>,
    /// The model that gave its shape.
    pub model: Model,
    /// The solver of its LPs.
    pub solver: Solver,
    /// The length of the cells that it was fitted on. Null for a rectangle.
    pub interval: Option<Duration>,
    /// The share of next runs that will stay within it. Null if the history cannot back
    /// what was asked, and `warnings` then says why.
    pub confidence: Option<f64>,
    pub max_slowdown: f64,
    pub evidence: Evidence,
    /// What was done to the history, such as leaving out weekends.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// A user has fixed it, so it follows neither history nor options.
    pub pinned: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum EstimateError {
    #[error("an estimate needs {needed} successful runs, and there are {found}")]
    TooFewRuns { found: usize, needed: usize },
    #[error(
        "scaling to an input size needs {needed} successful runs with a \
         known one, and there are {found}"
    )]
    TooFewInputs { found: usize, needed: usize },
    #[error(
        "{runs} runs of {intervals} intervals are too many for the solver, which takes {most} \
         intervals with that many runs: choose a longer interval or fewer runs"
    )]
    TooLarge { runs: usize, intervals: usize, most: usize },
    #[error("scaled up that far, {0}")]
    Scaled(JobError),
    #[error("the solver failed: {0}")]
    Solver(String),
    #[error(transparent)]
    Skyline(#[from] SkylineError),
}

/// Estimates the run that follows `history`, which is oldest first.
pub(crate) fn estimate(
    history: &[Run],
    settings: &Settings,
    calibration: &Calibration,
) -> Result<Estimate, EstimateError> {
    if settings.model == Model::Lp {
        bare::estimate(history, settings)
    } else {
        calibrated_estimate(history, settings, calibration)
    }
}

/// What one pipeline adds to a calibration. Its runs are not adjusted for a change or for growth,
/// because the misses that come before one is noticed must count too.
pub(crate) fn trials(history: &[Run], settings: &Settings) -> Vec<CalibrationTrial> {
    let candidates = SelectedRuns::comparable(history, next_weekday(history), settings)
        .and_then(|runs| Candidates::fit(&runs.succeeded, settings));
    candidates.map(|candidates| candidates.trials().collect()).unwrap_or_default()
}

fn calibrated_estimate(
    history: &[Run],
    settings: &Settings,
    calibration: &Calibration,
) -> Result<Estimate, EstimateError> {
    let weekday = settings.weekday.or_else(|| next_weekday(history));
    let forecast = Forecast::new(history, weekday, settings)?;
    let candidates = &forecast.candidates;
    let pooled =
        calibration.level_for(settings.confidence, candidates.runs(), candidates.is_noisy());
    let safety = candidates.level_covering_own_runs(pooled.safety, settings.confidence);
    let skyline = forecast.skyline(safety)?;

    let SelectedRuns { succeeded, unsuccessful, mut notes, warning } = forecast.runs;
    let choice = candidates.choose(safety);
    if skyline != candidates.skyline(choice)? {
        notes.push("it is larger because of runs that failed or broke off".into());
    }
    let shape = &candidates.shapes[choice.shape];
    let unseen: OnTimeRecord = candidates.trials().map(|trial| !trial.is_late(safety)).collect();
    let kills = Kills::of(&succeeded, &unsuccessful);
    let doubts: Vec<_> = (warning.into_iter())
        .chain(why_no_confidence(settings.confidence, succeeded.len(), pooled.record, unseen))
        .chain(kills.why_no_confidence(settings.confidence))
        .collect();
    if settings.right_size {
        notes.push("it holds only once the job asks for the sizes that `recommend` gives".into());
    }
    let rectangle = match shape.model {
        Model::Rectangle => skyline.clone(),
        _ => candidates.skyline(candidates.choose_rectangle(safety))?,
    };
    Ok(Estimate {
        evidence: Evidence {
            unseen: OnTimeRecord { runs: unseen.runs + kills.lost_runs, ..unseen },
            pooled: pooled.record,
            ..Evidence::of(&skyline, &rectangle, &succeeded)?
        },
        container_sizes: usual_sizes(&[unsuccessful, succeeded].concat(), &skyline),
        skyline,
        model: shape.model,
        solver: settings.shape_solver(),
        interval: shape.interval().map(|millis| Duration(millis.ceil() as i64)),
        confidence: doubts.is_empty().then_some(settings.confidence),
        max_slowdown: settings.max_slowdown,
        notes,
        warnings: kills.warnings().chain(doubts).collect(),
        pinned: false,
    })
}

/// The day of the week of the next run, if the pipeline has a schedule.
fn next_weekday(history: &[Run]) -> Option<usize> {
    let submissions: Vec<_> = history.iter().map(Run::submit_ms).collect();
    let schedule = Schedule::detect(&submissions, &Zone::UTC, 0);
    schedule.map(|schedule| weekday(schedule.next.0))
}

#[cfg(test)]
mod tests;

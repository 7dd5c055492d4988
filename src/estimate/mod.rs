//! Predicts a pipeline's next run from its past ones. `docs/estimates.md` explains the method.
//!
//! ```text
//! history -> relevant runs -> shapes -> each run's need -> risk of each size -> estimate
//!                                            |                    ^
//!                                            +-> trials -> calibration (of all pipelines)
//! ```

mod axes;
pub(crate) mod backtest;
mod bare;
mod calibration;
mod curve;
mod evidence;
mod forecast;
mod grid;
mod lower;
mod lp;
mod outlook;
mod relevant;
mod replay;
mod risk;
mod settings;
mod shapes;
mod statistics;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use calibration::{Calibration, Trial};
pub(crate) use evidence::{Evidence, Record, area, peak_rectangle};
pub(crate) use lp::Solver;
pub(crate) use settings::{Model, Options, Settings};

use self::axes::usual_sizes;
use self::evidence::{doubt_about, is_on_time};
use self::forecast::Forecast;
use self::outlook::Outlook;
use self::relevant::Relevant;
use crate::model::time::{Duration, Zone, weekday};
use crate::model::{JobError, Resources, Run, Schedule, Skyline, SkylineError};

/// How many runs beyond the newest are worth giving, so that two weekends can be compared.
pub(crate) const HOURLY_FORTNIGHT: usize = 15 * 24;

/// The bare LP's record takes a solve for each run, so it is kept to this much work.
const RECORD_CELLS: usize = 10_000;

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
    /// The share of next runs that it promises to keep on time. Null if the history cannot back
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
        bare_estimate(history, settings)
    } else {
        calibrated_estimate(history, settings, calibration)
    }
}

/// What one pipeline adds to a calibration. Its history is taken with its changes, since the misses
/// that come before a change is noticed count too.
pub(crate) fn trials(history: &[Run], settings: &Settings) -> Vec<Trial> {
    let forecast = Relevant::alike(history, next_weekday(history), settings)
        .and_then(|runs| Forecast::new(&runs.whole, settings));
    forecast.map(|forecast| forecast.trials().collect()).unwrap_or_default()
}

fn calibrated_estimate(
    history: &[Run],
    settings: &Settings,
    calibration: &Calibration,
) -> Result<Estimate, EstimateError> {
    let outlook =
        Outlook::new(history, settings.weekday.or_else(|| next_weekday(history)), settings)?;
    let verdict = calibration.verdict(
        settings.confidence,
        outlook.forecast.runs(),
        outlook.forecast.risks.spread,
    );
    let caution = outlook.forecast.own_caution(verdict.caution, settings.confidence);
    let skyline = outlook.skyline(caution)?;
    let Outlook { relevant: Relevant { whole, partial, mut notes, doubt }, forecast, .. } = outlook;
    let choice = forecast.choose(caution);
    if skyline != forecast.skyline(choice)? {
        notes.push("it is larger because of runs that failed or broke off".into());
    }
    let shape = &forecast.shapes[choice.shape];
    let unseen: Record = forecast.trials().map(|trial| !trial.is_late(caution)).collect();
    let warnings: Vec<_> = doubt
        .into_iter()
        .chain(doubt_about(settings.confidence, whole.len(), verdict, unseen))
        .collect();
    let rectangle = match shape.model {
        Model::Rectangle => skyline.clone(),
        _ => forecast.skyline(forecast.rectangle(caution))?,
    };
    Ok(Estimate {
        evidence: Evidence {
            unseen,
            pooled: Record { runs: verdict.trials, on_time: verdict.on_time },
            ..Evidence::of(&skyline, &rectangle, &whole)?
        },
        container_sizes: usual_sizes(&[partial, whole].concat(), &skyline),
        skyline,
        model: shape.model,
        solver: settings.tuning_solver(),
        interval: shape.interval().map(|millis| Duration(millis.ceil() as i64)),
        confidence: warnings.is_empty().then_some(settings.confidence),
        max_slowdown: settings.max_slowdown,
        notes,
        warnings,
        pinned: false,
    })
}

fn bare_estimate(history: &[Run], settings: &Settings) -> Result<Estimate, EstimateError> {
    let Relevant { whole: runs, notes, doubt, .. } = match settings.input_bytes {
        Some(_) => Relevant::alike(history, None, settings)?,
        None => Relevant::newest(history, settings)?,
    };
    let bare::Solved { skyline, interval, solver, cells } = bare::solve(&runs, settings)?;

    let quick = Settings {
        solver: Solver::Flow,
        interval: Some(interval),
        from_submission: false,
        ..settings.clone()
    };
    let predicted = (settings.min_runs..runs.len()).rev().take(RECORD_CELLS / cells);
    let on_time = |next: usize| {
        is_on_time(&runs[next], &bare::solve(&runs[..next], &quick)?.skyline, settings.max_slowdown)
    };
    Ok(Estimate {
        evidence: Evidence {
            unseen: predicted.map(on_time).collect::<Result<_, _>>()?,
            ..Evidence::of(&skyline, &peak_rectangle(&runs)?, &runs)?
        },
        container_sizes: usual_sizes(&runs, &skyline),
        skyline,
        model: Model::Lp,
        solver,
        interval: Some(interval),
        confidence: None,
        max_slowdown: settings.max_slowdown,
        notes,
        warnings: doubt
            .into_iter()
            .chain(["the bare LP has no margin, so it promises nothing".into()])
            .collect(),
        pinned: false,
    })
}

/// By the pipeline's schedule. Without one, the estimate is for any day.
fn next_weekday(history: &[Run]) -> Option<usize> {
    let submissions: Vec<_> = history.iter().map(Run::submit_ms).collect();
    let schedule = Schedule::detect(&submissions, &Zone::UTC, 0);
    schedule.map(|schedule| weekday(schedule.next.0))
}

#[cfg(test)]
mod tests;

//! Predicts past runs as they could have been predicted at the time, beside some simple rules.
//!
//! A prediction sees only the runs that had ended when its run was submitted. So does the
//! calibration, which grows as the runs of all pipelines go by in order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::evidence::{area, is_on_time, peak_rectangle};
use super::forecast::Forecast;
use super::grid::Grid;
use super::risk::SAFETY_LEVELS;
use super::selection::SelectedRuns;
use super::units::Units;
use super::{Calibration, CalibrationTrial, EstimateError, Model, Settings, Solver, bare};
use crate::model::time::{Timestamp, weekday};
use crate::model::{Millis, Run, Skyline, Status};

/// Runs with less history than this are predicted, which teaches the calibration, but not scored.
pub(crate) const WARM_UP_RUNS: usize = 5;

const RULES: [&str; 5] = ["skyline", "bare-lp", "peak-rectangle", "pointwise-quantile", "last-run"];
const QUANTILE_CELLS: usize = 50;

/// One run, and how each rule did on it.
pub(crate) struct Prediction {
    submit_ms: Millis,
    end_ms: Millis,
    /// The run's own area.
    used: f64,
    /// False during the warm-up.
    scored: bool,
    trial: CalibrationTrial,
    /// The lowest safety level that the pipeline's own runs call for.
    least_safety: usize,
    /// Our estimate's area and model at each safety level.
    at_level: Vec<(f32, Model)>,
    /// For the other rules: whether it stayed within its estimate, and the area.
    rivals: [(bool, f64); RULES.len() - 1],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Score {
    /// `skyline` for our estimate, or the name of a simple rule.
    pub rule: String,
    /// The share of runs that stayed within their estimates.
    pub on_time: f64,
    /// Over several pipelines, the geometric mean.
    pub reserved_over_used: f64,
    /// Against `peak-rectangle`.
    pub saving: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Scores {
    /// How many runs were predicted.
    pub runs: usize,
    /// The first submission among them. Null if there were none.
    pub from: Option<Timestamp>,
    /// Their last end.
    pub to: Option<Timestamp>,
    /// How often each model gave our estimate.
    pub models: BTreeMap<String, usize>,
    pub rules: Vec<Score>,
}

/// Predicts each of a pipeline's newest `count` successful runs.
pub(crate) fn predict(
    history: &[Run],
    count: usize,
    settings: &Settings,
) -> Result<Vec<Prediction>, EstimateError> {
    let history: Vec<_> = history.iter().cloned().map(Run::unthrottled).collect();
    let succeeded = |run: &&Run| run.status() == Status::Succeeded && run.spans().next().is_some();
    let mut predictions = Vec::new();
    for run in history.iter().rev().filter(succeeded).take(count) {
        let ended = |earlier: &&Run| earlier.id != run.id && earlier.end_ms() <= run.submit_ms();
        match predict_one(&history.iter().filter(ended).cloned().collect::<Vec<_>>(), run, settings)
        {
            Err(EstimateError::TooFewRuns { .. }) => {}
            prediction => predictions.push(prediction?),
        }
    }
    Ok(predictions)
}

fn predict_one(
    earlier: &[Run],
    run: &Run,
    settings: &Settings,
) -> Result<Prediction, EstimateError> {
    let judge = |estimate: &Skyline| {
        Ok::<_, EstimateError>((is_on_time(run, estimate, settings.max_slowdown)?, area(estimate)))
    };
    let forecast = Forecast::new(earlier, Some(weekday(run.submit_ms())), settings)?;
    let candidates = &forecast.candidates;
    // Neighbouring levels often make the same choice, which is then replayed only once.
    let mut outcomes = Vec::with_capacity(SAFETY_LEVELS);
    for safety in 0..SAFETY_LEVELS {
        let choice = forecast.choices(safety);
        let known =
            outcomes.last().filter(|(last, _)| *last == choice).map(|(_, outcome)| Ok(*outcome));
        outcomes.push((choice, known.unwrap_or_else(|| judge(&forecast.skyline(safety)?))?));
    }

    let runs = SelectedRuns::newest(earlier, settings)?.succeeded;
    let lp = Settings {
        solver: Solver::Flow,
        alpha: Settings::BARE_ALPHA,
        interval: None,
        ..settings.clone()
    };
    Ok(Prediction {
        submit_ms: run.submit_ms(),
        end_ms: run.end_ms(),
        used: area(&run.skyline()?),
        trial: CalibrationTrial::new(candidates.runs(), candidates.is_noisy(), |safety| {
            !outcomes[safety].1.0
        }),
        least_safety: candidates.level_covering_own_runs(0, settings.confidence),
        at_level: outcomes
            .iter()
            .map(|(choice, (_, area))| (*area as f32, candidates.shapes[choice.0.shape].model))
            .collect(),
        rivals: [
            judge(&bare::solve(&runs, &lp)?.skyline)?,
            judge(&peak_rectangle(&runs)?)?,
            judge(&pointwise_quantile(&runs, settings.confidence)?)?,
            judge(&runs[runs.len() - 1].skyline()?)?,
        ],
        scored: runs.len() >= WARM_UP_RUNS,
    })
}

fn pointwise_quantile(runs: &[Run], share: f64) -> Result<Skyline, EstimateError> {
    let (units, demands) = Units::with_demands(runs, Run::start_ms)?;
    let width = demands.iter().map(|run| run.length()).fold(0.0, f64::max) / QUANTILE_CELLS as f64;
    Ok(units.skyline(
        &Grid::new(&demands.iter().collect::<Vec<_>>(), QUANTILE_CELLS, width, &[1.0])
            .quantile(share),
    )?)
}

/// Sums over one pipeline's runs.
#[derive(Clone, Default)]
struct PipelineTotals {
    runs: usize,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    used: f64,
    models: BTreeMap<String, usize>,
    /// For each rule: runs within their estimates, and area.
    rules: [(usize, f64); RULES.len()],
}

/// Scores each pipeline's predictions, and all of them together.
pub(crate) fn score(pipelines: &[Vec<Prediction>], confidence: f64) -> (Vec<Scores>, Scores) {
    let all = pipelines
        .iter()
        .enumerate()
        .flat_map(|(pipeline, all)| all.iter().map(move |one| (pipeline, one)));
    let mut by_submission: Vec<_> = all.collect();
    by_submission.sort_by_key(|(_, prediction)| prediction.submit_ms);
    let mut by_end = by_submission.clone();
    by_end.sort_by_key(|(_, prediction)| prediction.end_ms);

    let mut unfinished = by_end.into_iter().map(|(_, prediction)| prediction).peekable();
    let mut calibration = Calibration::default();
    let mut sums = vec![PipelineTotals::default(); pipelines.len()];
    for (pipeline, prediction) in
        by_submission.into_iter().filter(|(_, prediction)| prediction.scored)
    {
        while let Some(ended) = unfinished.next_if(|other| other.end_ms < prediction.submit_ms) {
            calibration.add(ended.trial);
        }
        let Prediction { submit_ms, end_ms, trial, used, at_level, rivals, .. } = prediction;
        let safety = calibration
            .level_for(confidence, trial.history, trial.noisy)
            .safety
            .max(prediction.least_safety);
        let (area, model) = at_level[safety];
        let sums = &mut sums[pipeline];
        (sums.runs, sums.used) = (sums.runs + 1, sums.used + used);
        sums.from.get_or_insert(Timestamp(*submit_ms));
        sums.to = sums.to.max(Some(Timestamp(*end_ms)));
        *sums.models.entry(model.to_string()).or_default() += 1;
        let outcomes = [(!trial.is_late(safety), f64::from(area))].into_iter().chain(*rivals);
        for (sum, (on_time, area)) in sums.rules.iter_mut().zip(outcomes) {
            *sum = (sum.0 + usize::from(on_time), sum.1 + area);
        }
    }
    (sums.chunks(1).map(summarise).collect(), summarise(&sums))
}

fn summarise(pipelines: &[PipelineTotals]) -> Scores {
    let pipelines: Vec<_> = pipelines.iter().filter(|sums| sums.runs > 0).collect();
    let mut scores = Scores {
        runs: pipelines.iter().map(|sums| sums.runs).sum(),
        from: pipelines.iter().filter_map(|sums| sums.from).min(),
        to: pipelines.iter().filter_map(|sums| sums.to).max(),
        ..Scores::default()
    };
    for (model, count) in pipelines.iter().flat_map(|sums| &sums.models) {
        *scores.models.entry(model.clone()).or_default() += count;
    }
    let cost = |rule: usize| {
        (pipelines.iter().map(|sums| (sums.rules[rule].1 / sums.used).ln()).sum::<f64>()
            / pipelines.len() as f64)
            .exp()
    };
    let rectangle = RULES.iter().position(|rule| *rule == "peak-rectangle").map_or(f64::NAN, cost);
    let score = |(index, rule): (usize, &&str)| Score {
        rule: (*rule).into(),
        on_time: pipelines.iter().map(|sums| sums.rules[index].0).sum::<usize>() as f64
            / scores.runs as f64,
        reserved_over_used: cost(index),
        saving: 1.0 - cost(index) / rectangle,
    };
    let rules = RULES.iter().enumerate().filter(|_| scores.runs > 0).map(score).collect();
    Scores { rules, ..scores }
}

//! What backs an estimate, and the measures that it is judged by.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::EstimateError;
use super::tuning::{CLAIM_P_VALUE, MIN_RUNS_TO_CLAIM};
use super::units::Units;
use crate::model::{Amount, Resources, Run, Skyline, SkylineError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Evidence {
    /// The runs that it was made from, oldest first.
    pub runs: Vec<String>,
    /// This pipeline's runs, each predicted from those before it.
    pub unseen: OnTimeRecord,
    /// The same for all pipelines, where their histories were about as long.
    pub pooled: OnTimeRecord,
    /// Its area over that of the mean run.
    pub reserved_over_used: f64,
    /// The share that it saves against a peak rectangle of the same confidence or, for the bare LP,
    /// the rectangle around all runs.
    pub saving: f64,
}

/// How many runs were predicted, and how many of them stayed within their estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Record)]
pub(crate) struct OnTimeRecord {
    pub runs: u32,
    pub on_time: u32,
}

impl FromIterator<bool> for OnTimeRecord {
    fn from_iter<I: IntoIterator<Item = bool>>(on_time: I) -> Self {
        let add = |sum: Self, on_time| Self {
            runs: sum.runs + 1,
            on_time: sum.on_time + u32::from(on_time),
        };
        on_time.into_iter().fold(Self::default(), add)
    }
}

/// Why a confidence cannot be claimed, if it cannot.
pub(super) fn why_no_confidence(
    confidence: f64,
    runs: usize,
    pooled: OnTimeRecord,
    own: OnTimeRecord,
) -> Option<String> {
    let allowed = 1.0 - confidence;
    let trials_needed = (1.0 / allowed - 1.0 - 1e-9).ceil();
    let misses_too_often = chance_of_misses(own, allowed) < CLAIM_P_VALUE;
    if runs < MIN_RUNS_TO_CLAIM {
        Some(format!(
            "the history is too short to promise anything: that takes \
             {MIN_RUNS_TO_CLAIM} runs, and it has {runs}"
        ))
    } else if f64::from(pooled.runs) < trials_needed {
        Some(format!(
            "the history is too short to check a confidence of {confidence}: that takes \
             {trials_needed} predicted runs among all pipelines, and there are {}",
            pooled.runs
        ))
    } else if f64::from(pooled.runs - pooled.on_time) > allowed * f64::from(pooled.runs) + 1.0 {
        Some(format!(
            "no margin reaches a confidence of {confidence}: {} of {} runs ended within their estimate",
            pooled.on_time, pooled.runs
        ))
    } else {
        misses_too_often.then(|| {
            format!(
                "this pipeline is hard to predict: only {} of {} runs ended within their estimate",
                own.on_time, own.runs
            )
        })
    }
}

/// The binomial chance of at least this many misses, if each run misses at `rate`.
fn chance_of_misses(OnTimeRecord { runs, on_time }: OnTimeRecord, rate: f64) -> f64 {
    let fewer = (0..runs - on_time).scan((1.0 - rate).powi(runs as i32), |chance, misses| {
        let next = *chance * f64::from(runs - misses) / f64::from(misses + 1) * rate / (1.0 - rate);
        Some(std::mem::replace(chance, next))
    });
    1.0 - fewer.sum::<f64>()
}

impl Evidence {
    pub(super) fn of(
        skyline: &Skyline,
        rectangle: &Skyline,
        runs: &[Run],
    ) -> Result<Self, SkylineError> {
        let used = runs.iter().map(|run| Ok(area(&run.skyline()?))).sum::<Result<f64, _>>()?
            / runs.len() as f64;
        let rounded = |ratio: f64| (ratio * 1000.0).round() / 1000.0;
        Ok(Self {
            runs: runs.iter().map(|run| run.id.run.clone()).collect(),
            unseen: OnTimeRecord::default(),
            pooled: OnTimeRecord::default(),
            reserved_over_used: rounded(area(skyline) / used),
            saving: rounded(1.0 - area(skyline) / area(rectangle)),
        })
    }
}

/// The geometric mean of the areas of memory and vcores, or else of whatever there is.
pub(crate) fn area(skyline: &Skyline) -> f64 {
    let logs: Vec<_> = skyline
        .peak()
        .iter()
        .take(2)
        .map(|(resource, _)| (skyline.area(&resource) as f64).ln())
        .collect();
    if logs.is_empty() { 0.0 } else { (logs.iter().sum::<f64>() / logs.len() as f64).exp() }
}

/// The highest peak for the longest length: what people book without an estimator.
pub(crate) fn peak_rectangle<'a>(
    runs: impl IntoIterator<Item = &'a Run>,
) -> Result<Skyline, SkylineError> {
    let (mut peak, mut length) = (Resources::default(), 0);
    for skyline in runs.into_iter().map(Run::skyline) {
        let skyline = skyline?;
        (peak, length) = (peak.upper(&skyline.peak()), length.max(skyline.span().end));
    }
    Skyline::from_intervals([(0..length, peak)])
}

/// Replays a run inside an estimate.
pub(super) fn is_on_time(
    run: &Run,
    estimate: &Skyline,
    max_slowdown: f64,
) -> Result<bool, EstimateError> {
    let units = Units::of([run]);
    Ok(units.demand(run, run.start_ms())?.is_on_time(&units.curve(estimate), max_slowdown))
}

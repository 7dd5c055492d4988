//! Finds the safety level that keeps a confidence, from the misses of all pipelines together.
//!
//! One pipeline's ten runs cannot certify 95%, since the largest of n is exceeded about once in
//! n + 1. So every pipeline's runs are predicted from those before them, at every safety level, and
//! the misses are pooled. They are counted by how much history there was, and by whether it was
//! steady or noisy.

use serde::{Deserialize, Serialize};

use super::OnTimeRecord;
use super::risk::SAFETY_LEVELS;
use super::tuning::{
    CLASS_MISS_LIMIT, LEAST_MISS_BUDGET, MISS_TARGET, PRIOR_DECAY, PRIOR_MISS_RATE, PRIOR_TRIALS,
    SIMILAR_HISTORY_FACTOR,
};

/// Histories of more runs than this count as this many.
const MAX_HISTORY: usize = 30;

/// One past run, predicted from those before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CalibrationTrial {
    /// How many runs it was predicted from.
    pub(super) history: usize,
    /// Whether those runs were noisy.
    pub(super) noisy: bool,
    /// Bit `n` is set if it was late at safety level `n`.
    misses: u64,
}

impl CalibrationTrial {
    pub(super) fn new(history: usize, noisy: bool, is_late: impl Fn(usize) -> bool) -> Self {
        let misses = (0..SAFETY_LEVELS).map(|safety| u64::from(is_late(safety)) << safety).sum();
        Self { history, noisy, misses }
    }

    pub(super) fn is_late(&self, safety: usize) -> bool {
        self.misses >> safety & 1 == 1
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct MissCounts {
    trials: u32,
    /// At each safety level. Empty until something is added.
    misses: Vec<u32>,
}

impl MissCounts {
    fn add(&mut self, trials: u32, misses: impl Iterator<Item = u32>) {
        self.trials += trials;
        self.misses.resize(SAFETY_LEVELS, 0);
        self.misses.iter_mut().zip(misses).for_each(|(sum, more)| *sum += more);
    }
}

/// For each length of history, the misses of steady pipelines and then those of noisy ones. One
/// calibration serves every confidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calibration([[MissCounts; 2]; MAX_HISTORY]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct CalibratedLevel {
    pub safety: usize,
    /// The trials that it was chosen on.
    pub record: OnTimeRecord,
}

impl FromIterator<CalibrationTrial> for Calibration {
    fn from_iter<I: IntoIterator<Item = CalibrationTrial>>(trials: I) -> Self {
        let mut calibration = Self::default();
        trials.into_iter().for_each(|trial| calibration.add(trial));
        calibration
    }
}

impl Calibration {
    /// How many to sample. About 8,000 trials measure a miss rate of 5% to a quarter of a point.
    pub const PIPELINES: usize = 300;

    pub(super) fn add(&mut self, trial: CalibrationTrial) {
        let misses = (0..SAFETY_LEVELS).map(|safety| u32::from(trial.is_late(safety)));
        self.0[trial.history.clamp(1, MAX_HISTORY) - 1][usize::from(trial.noisy)].add(1, misses);
    }

    /// The lowest safety level that has kept `confidence`, for a history of this length and class.
    ///
    /// Each class first gets a floor, which keeps its own misses within a limit. The shared level
    /// then keeps the confidence over both classes, with neither below its floor.
    pub(super) fn level_for(
        &self,
        confidence: f64,
        history: usize,
        noisy: bool,
    ) -> CalibratedLevel {
        let allowed = 1.0 - confidence;
        let classes = self.similar_trials(history, allowed);
        let floors = classes.each_ref().map(|class| {
            lowest_level(allowed * CLASS_MISS_LIMIT, class.trials, |safety| class.misses[safety])
        });
        let misses = |safety: usize| {
            classes.iter().zip(floors).map(|(class, floor)| class.misses[safety.max(floor)]).sum()
        };
        let trials = classes[0].trials + classes[1].trials;
        let shared = lowest_level(allowed, trials, misses);
        CalibratedLevel {
            safety: shared.max(floors[usize::from(noisy)]),
            record: OnTimeRecord { runs: trials, on_time: trials - misses(shared) },
        }
    }

    /// Each class's trials on histories of about this length. If they are too few to expect even
    /// one miss at the `allowed` rate, those on shorter histories are added until they are enough.
    fn similar_trials(&self, history: usize, allowed: f64) -> [MissCounts; 2] {
        let history = history.min(MAX_HISTORY);
        let longest = MAX_HISTORY.min(history * SIMILAR_HISTORY_FACTOR);
        let mut classes = <[MissCounts; 2]>::default();
        for (index, counts) in self.0[..longest].iter().enumerate().rev() {
            let enough = f64::from(classes[0].trials + classes[1].trials) * allowed >= 1.0;
            if index < history / SIMILAR_HISTORY_FACTOR && enough {
                break;
            }
            for (sum, counts) in classes.iter_mut().zip(counts) {
                sum.add(counts.trials, counts.misses.iter().copied());
            }
        }
        classes
    }
}

/// The lowest safety level at which the trials, with the prior's, miss at most the `allowed` share.
fn lowest_level(allowed: f64, trials: u32, misses: impl Fn(usize) -> u32) -> usize {
    let highest = SAFETY_LEVELS - 1;
    let budget = allowed * (MISS_TARGET * f64::from(trials) + PRIOR_TRIALS);
    // Some runs are late at any size. If they use up the budget, a higher level would only waste.
    let budget = budget.max(f64::from(misses(highest)) + LEAST_MISS_BUDGET * budget);
    let prior = |safety: usize| PRIOR_TRIALS * PRIOR_MISS_RATE * PRIOR_DECAY.powi(safety as i32);
    (0..highest)
        .find(|safety| f64::from(misses(*safety)) + prior(*safety) <= budget)
        .unwrap_or(highest)
}

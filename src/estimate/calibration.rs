//! Turns a confidence into a caution, from the misses of all pipelines together.
//!
//! Ten runs cannot certify 95%, since the largest of n is exceeded about once in n + 1. So every
//! pipeline's runs are predicted from those before them, at every caution, and the misses are
//! pooled. They are kept apart by how much history there was and by how noisy it was.

use serde::{Deserialize, Serialize};

use super::risk::{CAUTIONS, MOST_SPREAD};

/// Histories of more runs than this count as this many.
const LONGEST: usize = 30;
/// Steady and noisy histories.
const CLASSES: usize = 2;
/// No class may miss more than this multiple of what is allowed, however well the others do.
const WORST_CLASS: f64 = 1.5;
/// The part of the allowed misses that calibration aims for.
const MISS_TARGET: f64 = 0.9;
/// How many trials [`usual_miss_rate`] is worth, which is all there is to go on at first.
const IMAGINED_TRIALS: f64 = 20.0;

/// One run, predicted from those before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trial {
    pub(super) history: usize,
    pub(super) spread: f64,
    /// Bit `c` is set if it was late at caution `c`.
    misses: u64,
}

impl Trial {
    pub(super) fn new(history: usize, spread: f64, is_late: impl Fn(usize) -> bool) -> Self {
        let misses = (0..CAUTIONS).map(|caution| u64::from(is_late(caution)) << caution).sum();
        Self { history, spread, misses }
    }

    pub(super) fn is_late(&self, caution: usize) -> bool {
        self.misses >> caution & 1 == 1
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    trials: u32,
    /// At each caution. Empty while there are no trials.
    misses: Vec<u32>,
}

impl Tally {
    fn add(&mut self, trials: u32, misses: impl Iterator<Item = u32>) {
        self.trials += trials;
        self.misses.resize(CAUTIONS, 0);
        self.misses.iter_mut().zip(misses).for_each(|(sum, more)| *sum += more);
    }
}

/// One calibration serves every confidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calibration([[Tally; CLASSES]; LONGEST]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Verdict {
    pub caution: usize,
    /// How many trials it rests on, and how many of them were on time.
    pub trials: u32,
    pub on_time: u32,
}

fn class(spread: f64) -> usize {
    usize::from(spread >= MOST_SPREAD)
}

impl FromIterator<Trial> for Calibration {
    fn from_iter<I: IntoIterator<Item = Trial>>(trials: I) -> Self {
        let mut calibration = Self::default();
        trials.into_iter().for_each(|trial| calibration.add(trial));
        calibration
    }
}

impl Calibration {
    /// How many to sample. About 8,000 trials measure a miss rate of 5% to a quarter of a point.
    pub const PIPELINES: usize = 300;

    pub(super) fn add(&mut self, trial: Trial) {
        let misses = (0..CAUTIONS).map(|caution| u32::from(trial.is_late(caution)));
        self.0[trial.history.clamp(1, LONGEST) - 1][class(trial.spread)].add(1, misses);
    }

    /// The least caution that has kept `confidence`, for a history of this length and spread.
    pub(super) fn verdict(&self, confidence: f64, history: usize, spread: f64) -> Verdict {
        let history = history.min(LONGEST);
        let mut classes = <[Tally; CLASSES]>::default();
        let trials = |classes: &[Tally]| classes.iter().map(|tally| tally.trials).sum::<u32>();
        for (index, tallies) in self.0[..LONGEST.min(2 * history)].iter().enumerate().rev() {
            if index < history / 2 && f64::from(trials(&classes)) * (1.0 - confidence) >= 1.0 {
                break;
            }
            for (sum, tally) in classes.iter_mut().zip(tallies) {
                sum.add(tally.trials, tally.misses.iter().copied());
            }
        }
        let allowed = 1.0 - confidence;
        let floors = classes.each_ref().map(|class| {
            least_caution(allowed * WORST_CLASS, class.trials, |caution| class.misses[caution])
        });
        let misses = |caution: usize| {
            classes.iter().zip(floors).map(|(class, floor)| class.misses[caution.max(floor)]).sum()
        };
        let trials = trials(&classes);
        let shared = least_caution(allowed, trials, misses);
        Verdict {
            caution: shared.max(floors[class(spread)]),
            trials,
            on_time: trials - misses(shared),
        }
    }
}

fn least_caution(allowed: f64, trials: u32, misses: impl Fn(usize) -> u32) -> usize {
    let budget = allowed * (MISS_TARGET * f64::from(trials) + IMAGINED_TRIALS);
    // Some runs are late at any size. If they use up the budget, more caution would only waste.
    let budget = budget.max(f64::from(misses(CAUTIONS - 1)) + budget / 4.0);
    let fails = |caution: &usize| {
        f64::from(misses(*caution)) + IMAGINED_TRIALS * usual_miss_rate(*caution) > budget
    };
    (0..CAUTIONS).find(|caution| !fails(caution)).unwrap_or(CAUTIONS - 1)
}

/// About how often runs are late at a caution, on public traces.
fn usual_miss_rate(caution: usize) -> f64 {
    0.4 * 0.92f64.powi(caution as i32)
}

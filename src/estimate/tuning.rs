//! Every constant of the estimator that is a matter of judgement.
//!
//! *Gain* is how much worse the score on public traces is without the mechanism, in percent of
//! cost. It is the least of six means, each with one trace left out, so that no single trace can
//! earn it. `docs/figures.md` defines the score and has the whole table. A *guard* gains nothing
//! on those traces, and stays because a named kind of history goes wrong without it.
//!
//! Limits, grids and solver tolerances are not tuning, and stay with their code.

// Fitting shapes

/// How many equal cells a shape has, unless the user chooses an interval. More cells take longer
/// to fit.
pub(super) const CELLS: f64 = 40.0;

/// Shapes are fitted on each run and on a copy that takes this many times as long, because the
/// stages of two runs never line up exactly. Gain: 0.6.
pub(super) const STRETCH: f64 = 1.15;

/// The LP's default `alpha` where a margin is added afterwards, so that the shape itself can be
/// leaner. Gain over Hadoop's 0.1: 1.0.
pub(super) const TUNED_ALPHA: f64 = 0.3;

/// The LP's shape is trimmed in at most this many passes, each of which leaves this share of a
/// cell's level. Gain: 0.5.
pub(super) const TRIM_PASSES: usize = 8;
pub(super) const TRIM_FACTOR: f64 = 0.88;

/// The share of runs that the `quantile` model covers in each cell. It defines that model, which
/// gains on one trace only.
pub(super) const SHAPE_QUANTILE: f64 = 0.9;

/// An estimate that is `r` times as long as the median run holds each level until `r` to this
/// power times its usual end, because a slow run is partly slow throughout. Gain: 13.6.
pub(super) const HOLD_EXPONENT: f64 = 0.3;

/// The folds of the cross-validation that tests each run against a shape fitted without it.
pub(super) const FOLDS: usize = 5;

// Choosing a shape and its area

/// A run weighs half as much as one that is this many runs newer. Gain: 0.2.
pub(super) const HALF_LIFE_RUNS: f64 = 7.0;

/// No estimate has less area than this quantile of what past runs required. The spread of those
/// areas is measured from here too. Gain over the median: 0.5.
pub(super) const BASE_QUANTILE: f64 = 0.75;

/// A pipeline whose required areas spread this much, in logs, is *noisy*. Smoothing uses no wider
/// spread, since that comes from separate kinds of run. Gain: 0.1.
///
/// Smoothing also assumes one extra run with this spread, so that a short history does not look
/// steady by luck. Gain: 0.7.
pub(super) const NOISY_SPREAD: f64 = 0.15;

/// The chance of a miss is raised to this power before it is weighed against area. At 1, the
/// cheapest way to a good average is to give up on the hardest pipelines.
/// Gain over 1: -0.1, which is marginal. It stays for 3.9 and 6.5 on two of the traces.
pub(super) const MISS_EXPONENT: i32 = 2;

// Calibrating

/// A history is calibrated on the trials whose history was within this factor of its length,
/// because short histories miss more. Gain: 1.5.
pub(super) const SIMILAR_HISTORY_FACTOR: usize = 2;

/// A calibration starts from this many assumed trials, which miss at a rate of
/// `PRIOR_MISS_RATE * PRIOR_DECAY ^ safety level`. They are all that a new database has.
/// Gain: 1.0.
pub(super) const PRIOR_TRIALS: f64 = 20.0;
pub(super) const PRIOR_MISS_RATE: f64 = 0.4;
pub(super) const PRIOR_DECAY: f64 = 0.92;

/// Past trials may use only this part of the misses that the confidence allows. The safety level
/// is chosen on those trials, so they flatter it. This is insurance and no gain: it lowers misses
/// by 0.6 points, for 2.5% of cost.
pub(super) const MISS_TARGET: f64 = 0.9;

/// Steady pipelines together, and noisy ones together, may each miss at most this multiple of the
/// allowed share. A guard: among many steady pipelines, noisy ones missed three times that share.
pub(super) const CLASS_MISS_LIMIT: f64 = 1.5;

/// An estimate may be late for at most this multiple of the allowed share of its pipeline's own
/// past runs. A guard: steady neighbours would otherwise excuse missing a weekly long run.
pub(super) const OWN_MISS_LIMIT: f64 = 2.0;

/// Where some runs are late at any size, the others may still use this part of the allowed misses.
/// A guard: where container sizes vary, chasing such runs made estimates far larger.
pub(super) const LEAST_MISS_BUDGET: f64 = 0.25;

// Following the history. These are guards: the traces have no failed runs or input sizes, and
// the rest makes no difference on them.

/// A difference of less than this, in logs, is not acted on.
pub(crate) const MIN_EFFECT: f64 = 0.15;

/// The t statistic above which a weekend's difference, or growth, is taken to be real.
pub(super) const MIN_T_STATISTIC: f64 = 4.0;

/// How many days of each kind it takes to compare weekends with weekdays. Three span two weekends.
pub(super) const MIN_DAYS_OF_EACH_KIND: usize = 3;

/// How many runs it takes to show steady growth.
pub(super) const MIN_RUNS_FOR_GROWTH: usize = 8;

/// How many runs it takes, on each side of a change, to show that it lasts.
pub(super) const MIN_RUNS_FOR_CHANGE: usize = 3;

/// In looking for a change, this share of the runs at either extreme is ignored as outliers.
pub(super) const OUTLIER_SHARE: f64 = 0.1;

/// A failed run raises the estimate only if it would miss at this safety level, where the prior
/// has about one miss in ten runs.
pub(super) const FAILED_RUN_SAFETY_LEVEL: usize = 18;

// Claiming a confidence. These decide what is said about an estimate, and never its size.

/// With fewer runs, other pipelines' misses say too little about this one.
pub(super) const MIN_RUNS_TO_CLAIM: usize = 5;

/// A pipeline whose own misses are less likely than this, by a binomial test, claims nothing.
pub(super) const CLAIM_P_VALUE: f64 = 0.025;

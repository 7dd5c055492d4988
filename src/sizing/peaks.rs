//! Forecasts a run's peak, of memory or of time, as the chance that it exceeds any given limit.
//!
//! 1. Each *trend* predicts the peak from the input size: not at all, as a power law, or as a line.
//! 2. A past run's *residual* is the logarithm of its peak over the trend. Recent runs weigh more,
//!    and so do those whose input was near the next one's.
//! 3. Only high residuals can kill a run, so a heavy tail is fitted to the highest of them. This is
//!    the peaks-over-threshold method, with a prior that keeps a short history cautious.
//! 4. The trends' chances are mixed, by how little each would have held on the past runs.
//!
//! `docs/figures.md` says how the constants were chosen.

/// A run this many runs old weighs half as much as the newest.
const HALF_LIFE: f64 = 60.0;
/// The share of runs, and the fewest, that count as near the next one in input size.
const NEAR_SHARE: f64 = 0.2;
const NEAR_RUNS: f64 = 8.0;
/// The share of residuals that the tail is fitted to.
const TAIL_SHARE: f64 = 0.2;
/// The prior counts as this many residuals in the tail.
const PRIOR_RUNS: f64 = 2.0;
/// Their excess is a base, a share of all residuals' spread, and a part that fades with more runs.
const PRIOR_BASE: f64 = 0.02;
const PRIOR_SPREAD: f64 = 0.05;
const PRIOR_FIRST_RUN: f64 = 0.25;
/// Any of n + 1 runs may set a record. This share of records are jumps that no spread foretells.
const JUMP_SHARE: f64 = 0.3;
/// The mean size of such a jump, on the scale of residuals.
const JUMP_SIZE: f64 = 0.5;
/// On heavy-tailed peaks, the fitted chance is up to this many times too low. A stated chance must
/// hold for those too.
const CAUTION: f64 = 1.6;
/// A kill costs this many times the run's memory: the lost attempt, the retry and the user's time.
const KILL_COST: f64 = 6.0;
/// A trend's weight falls with this power of its cost.
const SHARPNESS: i32 = 40;
/// Fewer different input sizes than this show no trend.
const MIN_INPUT_SIZES: usize = 4;
/// Limits are tried in steps of this much, on the scale of residuals.
const STEP: f64 = 0.005;

/// What one past run needed. Both amounts are positive.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peak {
    pub amount: f64,
    pub input_bytes: Option<f64>,
}

/// Fitted once, to forecast runs of any input size.
pub(super) struct PeakModel {
    /// Each run's weight by its age.
    weights: Vec<f64>,
    /// The logarithm of each run's input size and the run's index, in order. Empty without trends.
    inputs: Vec<(f64, usize)>,
    /// The first is the flat one.
    fits: Vec<Fit>,
}

pub(super) struct PeakForecast {
    /// With shares that add up to 1.
    tails: Vec<(f64, Tail)>,
    /// Most of the weight is on trends that follow the input size.
    pub follows_input: bool,
    /// It follows the input size beyond those that were seen.
    pub extrapolates: bool,
}

#[derive(Clone, Copy)]
enum Trend {
    Flat,
    PowerLaw(Line),
    Linear(Line),
}

struct Fit {
    trend: Trend,
    /// The lowest past peak. No trend predicts less.
    least: f64,
    /// Each run's residual and index, highest first. Each is from the trend of all the other runs.
    residuals: Vec<(f64, usize)>,
    /// What its limits would have held on those runs, kills included.
    cost: f64,
}

/// A weighted least-squares line.
#[derive(Clone, Copy)]
struct Line {
    mean: (f64, f64),
    slope: f64,
    weight: f64,
    /// The weighted sum of squares of x about its mean.
    spread: f64,
}

/// The upper part of a distribution of logarithms.
#[derive(Clone, Copy)]
struct Tail {
    threshold: f64,
    /// The chance of exceeding the threshold.
    share: f64,
    /// How many values exceeded it, and by how much in all, with the prior's.
    count: f64,
    excess: f64,
    record: f64,
    /// How many runs of equal weight would tell as much.
    runs: f64,
}

impl PeakModel {
    /// `peaks` is oldest first. Trends are fitted only if every run has an input size.
    pub fn fit(peaks: &[Peak]) -> Option<Self> {
        let least = peaks.iter().map(|peak| peak.amount).reduce(f64::min)?;
        let weights: Vec<_> =
            (0..peaks.len()).rev().map(|age| (-(age as f64) / HALF_LIFE).exp2()).collect();
        let sizes: Vec<_> = peaks.iter().map_while(|peak| peak.input_bytes).collect();
        let mut inputs: Vec<_> = sizes.iter().map(|bytes| bytes.ln()).zip(0..).collect();
        inputs.sort_by(|a, b| a.0.total_cmp(&b.0));

        let fit = |trend, guesses: Vec<f64>| Fit::new(trend, least, peaks, &guesses, &weights);
        let mut fits = vec![fit(Trend::Flat, vec![least; peaks.len()])];
        if sizes.len() == peaks.len()
            && inputs.chunk_by(|a, b| a.0 == b.0).count() >= MIN_INPUT_SIZES
        {
            let points =
                || sizes.iter().zip(peaks).zip(&weights).map(|((x, y), w)| (*x, y.amount, *w));
            let logs: Vec<_> = points().map(|(x, y, w)| (x.ln(), y.ln(), w)).collect();
            fits.extend(Line::rising(&logs).map(|line| {
                fit(Trend::PowerLaw(line), logs.iter().map(|at| line.without(*at).exp()).collect())
            }));
            // Large peaks scatter more, and would otherwise decide the line alone.
            let plain: Vec<_> = points().map(|(x, y, w)| (x, y, w / y)).collect();
            fits.extend(Line::rising(&plain).map(|line| {
                fit(Trend::Linear(line), plain.iter().map(|at| line.without(*at)).collect())
            }));
        } else {
            inputs.clear();
        }
        Some(Self { weights, inputs, fits })
    }

    pub fn forecast(&self, input_bytes: Option<f64>) -> PeakForecast {
        let input = input_bytes.filter(|bytes| *bytes > 0.0 && !self.inputs.is_empty());
        let (fits, weights) = match input {
            Some(bytes) => (&self.fits[..], self.weights_near(bytes.ln())),
            None => (&self.fits[..1], self.weights.clone()),
        };
        let cheapest = fits.iter().map(|fit| fit.cost).fold(f64::INFINITY, f64::min);
        let merit = |fit: &Fit| (cheapest / fit.cost).powi(SHARPNESS);
        let total: f64 = fits.iter().map(merit).sum();
        let tail = |fit: &Fit| {
            Tail::fit(&fit.residuals, &weights).shifted(fit.guess(input.unwrap_or_default()).ln())
        };
        let follows_input = merit(&fits[0]) < total / 2.0;
        let largest_seen = self.inputs.last().map(|(log, _)| *log);
        PeakForecast {
            tails: fits.iter().map(|fit| (merit(fit) / total, tail(fit))).collect(),
            follows_input,
            extrapolates: follows_input && input.map(f64::ln) > largest_seen,
        }
    }

    /// Whether giving an input size would change a forecast much.
    pub fn follows_input(&self) -> bool {
        self.fits[1..].iter().any(|fit| fit.cost < self.fits[0].cost)
    }

    /// Each run's weight, lessened by how many runs had an input nearer to this one.
    fn weights_near(&self, log_input: f64) -> Vec<f64> {
        let distance = |(log, run): &(f64, usize)| ((log - log_input).abs(), *run);
        let mut nearest: Vec<_> = self.inputs.iter().map(distance).collect();
        nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
        let near = NEAR_RUNS.max(NEAR_SHARE * nearest.len() as f64);
        let (mut weights, mut nearer) = (self.weights.clone(), 0.0);
        for tied in nearest.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|(_, run)| weights[*run] /= 1.0 + (nearer / near).powi(2));
            nearer += tied.len() as f64;
        }
        weights
    }
}

impl PeakForecast {
    pub fn chance_above(&self, limit: f64) -> f64 {
        (CAUTION * self.chance_above_log(limit.ln())).min(1.0)
    }

    /// The limit that holds least, kills included, of those that are exceeded no more than `risk`.
    pub fn limit(&self, risk: f64) -> f64 {
        let cost = |log: f64| log.exp() * (1.0 + KILL_COST * self.chance_above_log(log));
        let least = self.least_log_limit(risk / CAUTION);
        let (mut best, mut log) = ((cost(least), least), least + STEP);
        // A limit costs at least itself, so none beyond the best cost can be better.
        while log.exp() < best.0 {
            best = std::cmp::min_by(best, (cost(log), log), |a, b| a.0.total_cmp(&b.0));
            log += STEP;
        }
        best.1.exp()
    }

    fn least_log_limit(&self, risk: f64) -> f64 {
        let mut low = self.tails.iter().map(|(_, tail)| tail.threshold).fold(f64::MAX, f64::min);
        let mut high = f64::from(u32::MAX).powi(2).ln().max(low);
        while high - low > STEP {
            let middle = f64::midpoint(low, high);
            if self.chance_above_log(middle) > risk { low = middle } else { high = middle }
        }
        high
    }

    fn chance_above_log(&self, log: f64) -> f64 {
        self.tails.iter().map(|(share, tail)| share * tail.chance_above(log)).sum()
    }
}

impl Fit {
    fn new(trend: Trend, least: f64, peaks: &[Peak], guesses: &[f64], weights: &[f64]) -> Self {
        let guesses = || guesses.iter().map(|guess| guess.max(least));
        let residuals = peaks.iter().zip(guesses()).map(|(peak, guess)| (peak.amount / guess).ln());
        let mut residuals: Vec<_> = residuals.zip(0..).collect();
        residuals.sort_by(|a, b| b.0.total_cmp(&a.0));
        let tails = vec![(1.0, Tail::fit(&residuals, weights))];
        let alone = PeakForecast { tails, follows_input: false, extrapolates: false };
        let margin = alone.limit(super::DEFAULT_KILL_RISK);
        let cost = peaks.iter().zip(guesses()).zip(weights).map(|((peak, guess), weight)| {
            let limit = guess * margin;
            weight * limit * if limit < peak.amount { 1.0 + KILL_COST } else { 1.0 }
        });
        Self { trend, least, residuals, cost: cost.sum() }
    }

    fn guess(&self, input_bytes: f64) -> f64 {
        self.least.max(match self.trend {
            Trend::Flat => self.least,
            Trend::PowerLaw(line) => line.at(input_bytes.ln()).exp(),
            Trend::Linear(line) => line.at(input_bytes),
        })
    }
}

impl Line {
    /// Through points of x, y and weight. A need that falls as the input grows is taken for chance.
    fn rising(points: &[(f64, f64, f64)]) -> Option<Self> {
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            points.iter().map(|&(x, y, weight)| weight * term(x, y)).sum()
        };
        let weight = sum(&|_, _| 1.0);
        let mean = (sum(&|x, _| x) / weight, sum(&|_, y| y) / weight);
        let spread = sum(&|x, _| (x - mean.0).powi(2));
        let slope = sum(&|x, y| (x - mean.0) * (y - mean.1)) / spread;
        (slope > 0.0 && slope.is_finite()).then_some(Self { mean, slope, weight, spread })
    }

    fn at(&self, x: f64) -> f64 {
        self.mean.1 + self.slope * (x - self.mean.0)
    }

    /// What the line through all the other points gives for one of its own.
    fn without(&self, (x, y, weight): (f64, f64, f64)) -> f64 {
        let leverage = weight * (1.0 / self.weight + (x - self.mean.0).powi(2) / self.spread);
        y - (y - self.at(x)) / (1.0 - leverage.min(0.9))
    }
}

impl Tail {
    /// `residuals` is highest first, each with its index in `weights`.
    fn fit(residuals: &[(f64, usize)], weights: &[f64]) -> Self {
        let total: f64 = weights.iter().sum();
        let runs = total * total / weights.iter().map(|weight| weight * weight).sum::<f64>();
        let weighted =
            || residuals.iter().map(|(value, run)| (*value, weights[*run] * runs / total));
        let mean = weighted().map(|(value, weight)| weight * value).sum::<f64>() / runs;
        let squares = weighted().map(|(value, weight)| weight * (value - mean).powi(2));
        let spread = (squares.sum::<f64>() / runs).sqrt();

        let (mut count, mut sum, mut taken) = (0.0, 0.0, 0);
        for (value, weight) in weighted().take(residuals.len() - 1) {
            if count > (TAIL_SHARE * runs).max(2.0) - 1e-9 {
                break;
            }
            (count, sum, taken) = (count + weight, sum + weight * value, taken + 1);
        }
        let threshold = residuals[taken].0;
        let prior = PRIOR_BASE + PRIOR_SPREAD * spread + PRIOR_FIRST_RUN / (runs * runs);
        Self {
            threshold,
            share: (count + 0.5) / (runs + 1.0),
            count: count + PRIOR_RUNS,
            excess: sum - count * threshold + PRIOR_RUNS * prior,
            record: residuals[0].0,
            runs,
        }
    }

    fn shifted(self, by: f64) -> Self {
        Self { threshold: self.threshold + by, record: self.record + by, ..self }
    }

    /// Excesses are exponential with an uncertain mean, which makes their tail a power law.
    fn chance_above(&self, log: f64) -> f64 {
        if log <= self.threshold {
            return 1.0;
        }
        let fitted =
            self.share * (1.0 + (log - self.threshold) / self.excess).powf(-self.count - 1.0);
        let any_record = (-(log - self.record).max(0.0) / JUMP_SIZE).exp() / (self.runs + 1.0);
        let most = if log > self.record { any_record } else { 1.0 };
        (fitted + JUMP_SHARE * any_record).min(most)
    }
}

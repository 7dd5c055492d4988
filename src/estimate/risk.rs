//! Chooses a shape and a size from the needs of past runs.
//!
//! The chance that the next run needs more than some area is smoothed from the past needs, with
//! heavy tails, and with more weight on recent runs. The choice minimises
//!
//! ```text
//! (chance of a miss)^2 + price * area / usual area
//! ```
//!
//! so that capacity goes where it prevents the most misses. Without the square, the cheapest way to
//! a good average would be to give up on noisy pipelines. Calibration sets the price.

use super::statistics::quantile;

/// How many prices there are to choose from. A higher *caution* is a lower price.
pub(super) const CAUTIONS: usize = 64;

/// A run counts half as much as one that is this many runs newer.
const HALF_LIFE: f64 = 7.0;

/// A wider spread comes from separate kinds of run, which blurring would not describe. This is
/// also the spread of one imagined run, which keeps a short history from looking steady by luck.
pub(super) const MOST_SPREAD: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Choice {
    pub shape: usize,
    pub log_area: f64,
}

/// What each size of each shape would risk.
pub(super) struct Risks {
    /// The squared chance of a miss and the relative area, for each choice that is the best at
    /// some price. They are the lower convex hull, cheapest first.
    options: Vec<(f64, f64, Choice)>,
    /// How widely the needs scatter, as a share of the usual one.
    pub spread: f64,
}

impl Risks {
    /// Takes each shape's number and its needs, oldest run first.
    pub fn new<'a>(shapes: impl Iterator<Item = (usize, &'a [f64])>) -> Self {
        let mut distinct: Vec<(usize, &[f64], f64)> = Vec::new();
        for (shape, needs) in shapes {
            let finite = || needs.iter().copied().filter(|need| need.is_finite());
            if finite().next().is_some() && distinct.iter().all(|(_, other, _)| *other != needs) {
                distinct.push((shape, needs, quantile(finite(), 0.75)));
            }
        }
        let usual = distinct.iter().map(|(.., anchor)| *anchor).fold(f64::INFINITY, f64::min);

        let mut risks = Self { options: Vec::new(), spread: f64::INFINITY };
        for (shape, needs, anchor) in distinct {
            let count = needs.len() as f64;
            let weights: Vec<_> =
                (0..needs.len()).rev().map(|age| 0.5f64.powf(age as f64 / HALF_LIFE)).collect();
            let total: f64 = weights.iter().sum();
            let spread = quantile(needs.iter().map(|need| (need - anchor).abs()), 0.5 + 1e-6);
            let blur = (spread.min(MOST_SPREAD) * count + MOST_SPREAD) / (count + 1.0);
            risks.spread = risks.spread.min(spread);
            risks.options.extend(offsets().map(|offset| {
                let log_area = anchor + offset;
                let misses = needs
                    .iter()
                    .zip(&weights)
                    .map(|(need, weight)| weight * tail((log_area - need) / blur));
                (
                    (misses.sum::<f64>() / total).powi(2),
                    (log_area - usual).exp(),
                    Choice { shape, log_area },
                )
            }));
        }
        risks.options.sort_by(|a, b| a.1.total_cmp(&b.1));
        risks.options.dedup_by(|dearer, cheaper| dearer.0 >= cheaper.0);
        for next in std::mem::take(&mut risks.options) {
            while let [.., a, b] = risks.options[..]
                && (a.0 - b.0) * (next.1 - b.1) < (b.0 - next.0) * (b.1 - a.1)
            {
                risks.options.pop();
            }
            risks.options.push(next);
        }
        risks
    }

    /// `None` if no shape serves any run.
    pub fn choose(&self, caution: usize) -> Option<Choice> {
        let price = 2.0 * 0.8f64.powi(caution as i32);
        let loss = |at: usize| self.options[at].0 + price * self.options[at].1;
        // Along the hull the loss falls and then rises.
        let (mut low, mut high) = (0, self.options.len().checked_sub(1)?);
        while low < high {
            let middle = low.midpoint(high);
            if loss(middle + 1) < loss(middle) { low = middle + 1 } else { high = middle }
        }
        Some(self.options[low].2)
    }
}

/// The chance that Student's t with two degrees of freedom exceeds `z`.
fn tail(z: f64) -> f64 {
    let z = z.max(-1e6);
    0.5 - z / (2.0 * (2.0 + z * z).sqrt())
}

/// The log areas that are tried, from the upper quartile of the needs: close together near it.
fn offsets() -> impl Iterator<Item = f64> {
    (0..96).map(|step| (f64::from(step) / 48.0).powi(2))
}

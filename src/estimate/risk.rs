//! Chooses a shape and its area, from the areas that past runs required.
//!
//! The chance that the next run requires more than some area is a kernel estimate over the logs of
//! the past required areas. The kernel has heavy tails, and recent runs weigh more. The choice
//! minimises
//!
//! ```text
//! (chance of a miss)^2 + price * area / usual area
//! ```
//!
//! so that capacity goes where it prevents the most misses. Each *safety level* is one price: the
//! higher the level, the lower the price, and so the larger the estimate.

use super::statistics::quantile;
use super::tuning::{BASE_QUANTILE, HALF_LIFE_RUNS, MISS_EXPONENT, NOISY_SPREAD};

pub(super) const SAFETY_LEVELS: usize = 64;

/// The price of area at a safety level. The levels span six orders of magnitude.
fn price(safety: usize) -> f64 {
    2.0 * 0.8f64.powi(safety as i32)
}

/// The margins that are tried, as logs: from none to about fifty times, closer together when small.
fn margins() -> impl Iterator<Item = f64> {
    (0..96).map(|step| (f64::from(step) / 48.0).powi(2))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ShapeChoice {
    /// An index into the pipeline's shapes.
    pub shape: usize,
    pub log_area: f64,
}

#[derive(Clone, Copy)]
struct FrontierPoint {
    choice: ShapeChoice,
    /// The chance of a miss, to the power of [`MISS_EXPONENT`].
    risk: f64,
    /// As a multiple of the usual area.
    area: f64,
}

/// The choices that are the best at some price.
pub(super) struct RiskFrontier {
    /// The lower convex hull of risk against area, smallest area first.
    points: Vec<FrontierPoint>,
    /// The median distance of the log required areas from their base, in the steadiest shape.
    spread: f64,
}

impl RiskFrontier {
    /// `required` has each shape's log required areas, oldest run first. Only the given `shapes`
    /// and the first `runs` count.
    pub fn new(required: &[Vec<f64>], shapes: &[usize], runs: usize) -> Self {
        // Margins are added to each shape's base area. A shape that suits no run, or that repeats
        // an earlier one, is skipped.
        let mut distinct: Vec<(usize, &[f64], f64)> = Vec::new();
        for &shape in shapes {
            let areas = &required[shape][..runs];
            let finite = || areas.iter().copied().filter(|area| area.is_finite());
            if finite().next().is_some() && distinct.iter().all(|(_, other, _)| *other != areas) {
                distinct.push((shape, areas, quantile(finite(), BASE_QUANTILE)));
            }
        }
        let usual = distinct.iter().map(|(.., base)| *base).fold(f64::INFINITY, f64::min);
        let weights: Vec<_> =
            (0..runs).rev().map(|age| 0.5f64.powf(age as f64 / HALF_LIFE_RUNS)).collect();
        let (count, total_weight) = (runs as f64, weights.iter().sum::<f64>());

        let (mut points, mut least_spread) = (Vec::new(), f64::INFINITY);
        for (shape, areas, base) in distinct {
            let spread = quantile(areas.iter().map(|area| (area - base).abs()), 0.5 + 1e-6);
            least_spread = least_spread.min(spread);
            let bandwidth = (spread.min(NOISY_SPREAD) * count + NOISY_SPREAD) / (count + 1.0);
            points.extend(margins().map(|margin| {
                let log_area = base + margin;
                let miss =
                    |(area, weight): (&f64, &f64)| weight * tail((log_area - area) / bandwidth);
                let chance = areas.iter().zip(&weights).map(miss).sum::<f64>() / total_weight;
                FrontierPoint {
                    choice: ShapeChoice { shape, log_area },
                    risk: chance.powi(MISS_EXPONENT),
                    area: (log_area - usual).exp(),
                }
            }));
        }
        Self { points: lower_hull(points), spread: least_spread }
    }

    pub fn is_noisy(&self) -> bool {
        self.spread >= NOISY_SPREAD
    }

    /// `None` if no run stays within any shape.
    pub fn choose(&self, safety: usize) -> Option<ShapeChoice> {
        let price = price(safety);
        let loss = |at: usize| self.points[at].risk + price * self.points[at].area;
        // Along the hull the loss falls and then rises.
        let (mut low, mut high) = (0, self.points.len().checked_sub(1)?);
        while low < high {
            let middle = low.midpoint(high);
            if loss(middle + 1) < loss(middle) { low = middle + 1 } else { high = middle }
        }
        Some(self.points[low].choice)
    }
}

fn lower_hull(mut points: Vec<FrontierPoint>) -> Vec<FrontierPoint> {
    points.sort_by(|a, b| a.area.total_cmp(&b.area));
    points.dedup_by(|larger, smaller| larger.risk >= smaller.risk);
    let mut hull: Vec<FrontierPoint> = Vec::new();
    for next in points {
        while let [.., a, b] = hull[..]
            && (a.risk - b.risk) * (next.area - b.area) < (b.risk - next.risk) * (b.area - a.area)
        {
            hull.pop();
        }
        hull.push(next);
    }
    hull
}

/// The chance that Student's t with two degrees of freedom exceeds `z`.
fn tail(z: f64) -> f64 {
    let z = z.max(-1e6);
    0.5 - z / (2.0 * (2.0 + z * z).sqrt())
}

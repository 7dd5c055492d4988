//! The shapes that an estimate can have, and how each is made longer or shorter.
//!
//! A shape yields an estimate of any length, and a longer one contains every shorter one. So each
//! run has a smallest estimate that it stays within, whose area is the run's *required area*.

use super::curve::Curve;
use super::grid::Grid;
use super::replay::RunDemand;
use super::statistics::quantile;
use super::trim::trim;
use super::tuning::{CELLS, HOLD_EXPONENT, SHAPE_QUANTILE, STRETCH};
use super::{EstimateError, Model, Settings};

/// The most cells that a user's interval can make.
const MAX_CELLS: f64 = 240.0;
/// The highest `max_slowdown` that a user can ask for. No run gains from a longer estimate.
const MAX_SLOWDOWN: f64 = 8.0;

#[derive(Clone, Debug)]
pub(super) struct FittedShape {
    pub model: Model,
    cells: Curve,
    median_length: f64,
}

impl FittedShape {
    /// Two rectangles and then, if `shaped`, the quantile and the LP. The order is always the same.
    pub fn fit(
        runs: &[&RunDemand],
        shaped: bool,
        settings: &Settings,
    ) -> Result<Vec<Self>, EstimateError> {
        let length = |share| quantile(runs.iter().map(|run| run.length()), share);
        let median_length = length(0.5);
        let shape = |model, cells| Self { model, cells, median_length };

        let peak =
            |dimension, share| quantile(runs.iter().map(|run| run.wanted.peak(dimension)), share);
        let rectangle = |height: &dyn Fn(usize) -> f64| {
            shape(
                Model::Rectangle,
                Curve::from_cells(runs[0].wanted.dimensions, 1, median_length, |_, dimension| {
                    height(dimension)
                }),
            )
        };
        let mut shapes = vec![
            rectangle(&|dimension| peak(dimension, 1.0)),
            // A gang or a single container cannot run in less than it asks for, and the next may be
            // the largest yet. So this one is as far above the highest peak as the median is below.
            rectangle(&|dimension| 2.0 * peak(dimension, 1.0) - peak(dimension, 0.5)),
        ];
        if !shaped {
            return Ok(shapes);
        }

        let span = length(1.0) * STRETCH;
        let width = settings
            .interval
            .map_or(span / CELLS, |interval| (interval.0 as f64).max(span / MAX_CELLS));
        let grid =
            Grid::new(runs, (span / width - 1e-9).ceil().max(1.0) as usize, width, &[1.0, STRETCH]);
        let containers = grid.usual_container();
        // Each cell must fit a container. The last cells hold only stretched copies, so they take
        // the container of the last cell that a real run reaches.
        let last = (0..containers.count())
            .rfind(|cell| containers.level(*cell).iter().any(|room| *room > 0.0));
        let floor =
            grid.curve(|cell, dimension| containers.level(cell.min(last.unwrap_or(0)))[dimension]);
        let usable = |cells: Curve| {
            grid.curve(|cell, dimension| {
                cells.level(cell)[dimension].max(floor.level(cell)[dimension])
            })
        };

        let mut tuned = usable(grid.lp(settings.alpha, settings.beta, settings.shape_solver())?);
        trim(&mut tuned, &floor, runs, settings.max_slowdown);
        shapes.extend([
            shape(Model::Quantile, usable(grid.quantile(SHAPE_QUANTILE))),
            shape(Model::TunedLp, tuned),
        ]);
        Ok(shapes)
    }

    /// The length of one cell, unless it is a rectangle.
    pub fn interval(&self) -> Option<f64> {
        (self.model != Model::Rectangle).then(|| self.cells.when(0).end)
    }

    /// The log area of the estimate that is twice the median length.
    pub fn fallback_area(&self) -> f64 {
        self.with_length(2.0 * self.median_length).log_area()
    }

    /// The estimate of a given length. Each cell starts at its usual time, but in an estimate that
    /// is longer than the median run it ends later. Where cells overlap, the highest level holds.
    fn with_length(&self, length: f64) -> Curve {
        let (count, dimensions, width) =
            (self.cells.count(), self.cells.dimensions, self.cells.when(0).end);
        let held_width = width * (length / self.median_length).max(1.0).powf(HOLD_EXPONENT);
        // The cells from `oldest` to `newest` are in force. The last cell lasts to the end.
        let end = |cell: usize, width: f64| {
            if cell + 1 < count { (cell + 1) as f64 * width } else { length }
        };
        let (mut oldest, mut newest) = (0, 0);
        let mut estimate = Curve::new(dimensions);
        while estimate.length() < length {
            let (expires, joins) = (end(oldest, held_width), end(newest, width));
            let level = |dimension: usize| {
                (oldest..=newest).map(|cell| self.cells.level(cell)[dimension]).fold(0.0, f64::max)
            };
            estimate.push(expires.min(joins).min(length), (0..dimensions).map(level));
            if joins <= expires && newest + 1 < count { newest += 1 } else { oldest += 1 }
        }
        estimate
    }

    /// The log area of the smallest estimate that a run stays within; infinite if there is none.
    ///
    /// The run is replayed in `held_out`, which is this shape as fitted without it. A rectangle
    /// takes over that estimate's length and not its area: one very wide run can make it far taller
    /// than `held_out`, and the same area would then be far too short.
    pub fn required_area(&self, held_out: &Self, run: &RunDemand, max_slowdown: f64) -> f64 {
        let on_time = |estimate: &Curve| run.is_on_time(estimate, max_slowdown);
        match held_out.shortest_that(
            run.length(),
            MAX_SLOWDOWN * run.length().max(held_out.median_length),
            on_time,
        ) {
            Some(estimate) if self.model == Model::Rectangle => {
                self.with_length(estimate.length()).log_area()
            }
            Some(estimate) => estimate.log_area(),
            None => f64::INFINITY,
        }
    }

    /// The smallest estimate that has a given log area, within a thousandfold of the median length.
    pub fn with_area(&self, log_area: f64) -> Curve {
        let (shortest, longest) = (self.median_length / 1000.0, self.median_length * 1000.0);
        self.shortest_that(shortest, longest, |estimate| estimate.log_area() >= log_area)
            .unwrap_or_else(|| self.with_length(longest))
    }

    /// The shortest estimate that is `enough`, by bisection to a fifth of a percent.
    fn shortest_that(
        &self,
        mut low: f64,
        mut high: f64,
        enough: impl Fn(&Curve) -> bool,
    ) -> Option<Curve> {
        let attempt = |length| Some(self.with_length(length)).filter(&enough);
        if let Some(shortest) = attempt(low) {
            return Some(shortest);
        }
        let mut best = attempt(high)?;
        while high > low * 1.002 {
            let middle = (low * high).sqrt();
            match attempt(middle) {
                Some(estimate) => (best, high) = (estimate, middle),
                None => low = middle,
            }
        }
        Some(best)
    }
}

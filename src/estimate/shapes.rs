//! The shapes that compete for a pipeline, and how each is made larger or smaller.
//!
//! A shape yields an estimate of any length, and a longer one contains every shorter one. So each
//! run has a least estimate in which it is on time, whose area is the run's *need*.

use super::curve::Curve;
use super::grid::Grid;
use super::lower::lower;
use super::replay::Demand;
use super::statistics::quantile;
use super::{Model, Settings};

const CELLS: f64 = 40.0;
/// For an interval that the user chose.
const MAX_CELLS: f64 = 240.0;
/// Each run is joined by a copy that is this much slower, since stages never line up exactly.
const STRETCH: f64 = 1.15;

/// An estimate longer than the usual run is for a slow run, and a slow run is partly slow
/// throughout. So each level is held longer too, by this power of the excess.
const HOLD_POWER: f64 = 0.3;

#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub model: Model,
    cells: Curve,
    usual_length: f64,
}

impl Shape {
    /// The candidates, in an order that does not depend on the runs. The first are rectangles.
    pub fn fit(runs: &[&Demand], shaped: bool, settings: &Settings) -> Result<Vec<Self>, String> {
        let length = |share| quantile(runs.iter().map(|run| run.length()), share);
        let usual_length = length(0.5);
        let shape = |model, cells| Self { model, cells, usual_length };

        let peak = |axis, share| quantile(runs.iter().map(|run| run.wanted.peak(axis)), share);
        let rectangle = |height: &dyn Fn(usize) -> f64| {
            shape(
                Model::Rectangle,
                Curve::from_cells(runs[0].wanted.axes, 1, usual_length, |_, axis| height(axis)),
            )
        };
        let mut shapes = vec![
            rectangle(&|axis| peak(axis, 1.0)),
            // Where widths vary, the next run may be the widest yet.
            rectangle(&|axis| 2.0 * peak(axis, 1.0) - peak(axis, 0.5)),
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
        // The last cells hold only stretched copies, and keep the room of the cell before them.
        let last = (0..containers.count())
            .rfind(|cell| containers.level(*cell).iter().any(|room| *room > 0.0));
        let floor = grid.curve(|cell, axis| containers.level(cell.min(last.unwrap_or(0)))[axis]);
        let usable = |cells: Curve| {
            grid.curve(|cell, axis| cells.level(cell)[axis].max(floor.level(cell)[axis]))
        };

        let mut tuned = usable(grid.lp(settings.alpha, settings.beta, settings.tuning_solver())?);
        lower(&mut tuned, &floor, runs, settings.max_slowdown);
        shapes.extend([
            shape(Model::Quantile, usable(grid.quantile(0.9))),
            shape(Model::TunedLp, tuned),
        ]);
        Ok(shapes)
    }

    /// The length of one cell, unless it is a rectangle.
    pub fn interval(&self) -> Option<f64> {
        (self.model != Model::Rectangle).then(|| self.cells.when(0).end)
    }

    /// The log area of the estimate that is twice the usual length.
    pub fn doubled_area(&self) -> f64 {
        self.sized(2.0 * self.usual_length).log_area()
    }

    /// The estimate of a given length.
    fn sized(&self, length: f64) -> Curve {
        let (count, axes, width) = (self.cells.count(), self.cells.axes, self.cells.when(0).end);
        let held_width = width * (length / self.usual_length).max(1.0).powf(HOLD_POWER);
        // The cells from `oldest` to `newest` are in force. The last one never runs out.
        let end = |cell: usize, width: f64| {
            if cell + 1 < count { (cell + 1) as f64 * width } else { length }
        };
        let (mut oldest, mut newest) = (0, 0);
        let mut estimate = Curve::new(axes);
        while estimate.length() < length {
            let (expires, joins) = (end(oldest, held_width), end(newest, width));
            let level = |axis: usize| {
                (oldest..=newest).map(|cell| self.cells.level(cell)[axis]).fold(0.0, f64::max)
            };
            estimate.push(expires.min(joins).min(length), (0..axes).map(level));
            if joins <= expires && newest + 1 < count { newest += 1 } else { oldest += 1 }
        }
        estimate
    }

    /// The log area of the least estimate in which a run is on time; infinite if there is none.
    ///
    /// The run is replayed in `unseen`, which is this shape as fitted without it. Two rectangles
    /// can differ greatly in height, so for them it is the length that carries over.
    pub fn need(&self, unseen: &Self, run: &Demand, max_slowdown: f64) -> f64 {
        let serves = |estimate: &Curve| run.is_on_time(estimate, max_slowdown);
        match unseen.least(run.length(), 8.0 * run.length().max(unseen.usual_length), serves) {
            Some(estimate) if self.model == Model::Rectangle => {
                self.sized(estimate.length()).log_area()
            }
            Some(estimate) => estimate.log_area(),
            None => f64::INFINITY,
        }
    }

    /// The least estimate that has a given log area, within a thousandfold of the usual length.
    pub fn with_area(&self, log_area: f64) -> Curve {
        let (shortest, longest) = (self.usual_length / 1000.0, self.usual_length * 1000.0);
        self.least(shortest, longest, |estimate| estimate.log_area() >= log_area)
            .unwrap_or_else(|| self.sized(longest))
    }

    /// Bisects the length, to a fifth of a percent.
    fn least(&self, mut low: f64, mut high: f64, enough: impl Fn(&Curve) -> bool) -> Option<Curve> {
        let sized = |length| Some(self.sized(length)).filter(&enough);
        if let Some(shortest) = sized(low) {
            return Some(shortest);
        }
        let mut best = sized(high)?;
        while high > low * 1.002 {
            let middle = (low * high).sqrt();
            match sized(middle) {
                Some(estimate) => (best, high) = (estimate, middle),
                None => low = middle,
            }
        }
        Some(best)
    }
}

//! Runs cut into equal cells, and the shapes that are read off them.

use super::curve::Curve;
use super::lp::{Problem, Solver};
use super::replay::Demand;
use super::statistics::quantile;

pub(super) struct Grid {
    axes: usize,
    cells: usize,
    width: f64,
    /// For each copy of a run, its highest demand in each cell.
    peaks: Vec<Curve>,
    /// For each run, its largest container in each cell.
    largest: Vec<Curve>,
    smallest: Vec<f64>,
}

impl Grid {
    /// Holds each run once for each stretch of time.
    pub fn new(runs: &[&Demand], cells: usize, width: f64, stretches: &[f64]) -> Self {
        let axes = runs[0].wanted.axes;
        let copies = stretches
            .iter()
            .flat_map(|stretch| runs.iter().map(|run| run.wanted.peaks(cells, width, *stretch)));
        Self {
            axes,
            cells,
            width,
            peaks: copies.collect(),
            largest: runs.iter().map(|run| run.largest.peaks(cells, width, 1.0)).collect(),
            smallest: (0..axes)
                .map(|axis| quantile(runs.iter().map(|run| run.smallest[axis]), 0.0))
                .collect(),
        }
    }

    /// The LP's optimum on each axis.
    pub fn lp(&self, alpha: f64, beta: f64, solver: Solver) -> Result<Curve, String> {
        let solve = |axis: usize| {
            let demand = self
                .peaks
                .iter()
                .map(|run| run.steps().map(|(_, level)| level[axis] as u64).collect());
            Problem { demand: demand.collect(), unit: self.smallest[axis] as u64, alpha, beta }
                .solve(solver)
        };
        let levels = (0..self.axes).map(solve).collect::<Result<Vec<_>, _>>()?;
        Ok(self.curve(|cell, axis| levels[axis][cell] as f64))
    }

    /// In each cell, what `share` of all the runs stay within.
    pub fn quantile(&self, share: f64) -> Curve {
        self.curve(|cell, axis| quantile(self.peaks.iter().map(|run| run.level(cell)[axis]), share))
    }

    /// In each cell, the largest container that the runs active then usually hold. A step with less
    /// room than this is of no use.
    pub fn usual_container(&self) -> Curve {
        self.curve(|cell, axis| {
            let active = self
                .largest
                .iter()
                .map(|run| run.level(cell))
                .filter(|level| level.iter().any(|amount| *amount > 0.0));
            quantile(active.map(|level| level[axis]), 0.5 + 1e-6)
        })
    }

    pub fn curve(&self, level: impl Fn(usize, usize) -> f64) -> Curve {
        Curve::from_cells(self.axes, self.cells, self.width, level)
    }
}

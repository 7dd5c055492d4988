//! Cuts runs into cells of equal length, and finds each cell's level from the runs' peaks in it.

use super::EstimateError;
use super::curve::Curve;
use super::lp::{LinearProgram, Solver};
use super::replay::RunDemand;
use super::statistics::quantile;

pub(super) struct Grid {
    dimensions: usize,
    cells: usize,
    width: f64,
    /// For each copy of a run, its highest demand in each cell.
    peaks: Vec<Curve>,
    /// For each run, its largest container in each cell.
    largest: Vec<Curve>,
    /// In each dimension, the smallest container of any run.
    smallest: Vec<f64>,
}

impl Grid {
    /// Holds one copy of each run for each of `stretches`, made that many times as long.
    pub fn new(runs: &[&RunDemand], cells: usize, width: f64, stretches: &[f64]) -> Self {
        let dimensions = runs[0].wanted.dimensions;
        let copies = stretches
            .iter()
            .flat_map(|stretch| runs.iter().map(|run| run.wanted.peaks(cells, width, *stretch)));
        Self {
            dimensions,
            cells,
            width,
            peaks: copies.collect(),
            largest: runs.iter().map(|run| run.largest.peaks(cells, width, 1.0)).collect(),
            smallest: (0..dimensions)
                .map(|dimension| quantile(runs.iter().map(|run| run.smallest[dimension]), 0.0))
                .collect(),
        }
    }

    /// The LP's optimum in each dimension.
    pub fn lp(&self, alpha: f64, beta: f64, solver: Solver) -> Result<Curve, EstimateError> {
        let solve = |dimension: usize| {
            let demand = self
                .peaks
                .iter()
                .map(|run| run.steps().map(|(_, level)| level[dimension] as u64).collect());
            LinearProgram {
                demand: demand.collect(),
                unit: self.smallest[dimension] as u64,
                alpha,
                beta,
            }
            .solve(solver)
        };
        let levels = (0..self.dimensions).map(solve).collect::<Result<Vec<_>, _>>()?;
        Ok(self.curve(|cell, dimension| levels[dimension][cell] as f64))
    }

    /// In each cell, what `share` of all the runs stay within.
    pub fn quantile(&self, share: f64) -> Curve {
        self.curve(|cell, dimension| {
            quantile(self.peaks.iter().map(|run| run.level(cell)[dimension]), share)
        })
    }

    /// In each cell, the largest container that the runs active then usually hold. A step with less
    /// room than this is of no use.
    pub fn usual_container(&self) -> Curve {
        self.curve(|cell, dimension| {
            let active = self
                .largest
                .iter()
                .map(|run| run.level(cell))
                .filter(|level| level.iter().any(|amount| *amount > 0.0));
            quantile(active.map(|level| level[dimension]), 0.5 + 1e-6)
        })
    }

    pub fn curve(&self, level: impl Fn(usize, usize) -> f64) -> Curve {
        Curve::from_cells(self.dimensions, self.cells, self.width, level)
    }
}

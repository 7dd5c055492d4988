//! The linear program that gives an estimate its shape (Morpheus, Jyothi et al., OSDI 2016).
//!
//! There are N runs and K intervals, and `c[i][k]` is run i's highest demand within interval k.
//! The program finds the levels `x[k] >= 0` that minimise the sum over runs of
//!
//! ```text
//! alpha * sum_k max(0, x[k] - c[i][k])             reserved and not used
//! + (1 - alpha) * debt[i]                          work still undone at the end
//! + beta / C[i] * sum_k max(0, c[i][k] - x[k])     shortfall at any moment
//! ```
//!
//! `C[i]` is the run's total in containers. Work that finds no room is carried forward, so with
//! `X[j]` and `S[i][j]` as the sums of `x` and `c[i]` from j to the end, `debt[i]` is the least
//! `D >= 0` with `D + X[j] >= S[i][j]` for every j.
//!
//! Both solvers keep `x[k]` between the lowest and the highest `c[.][k]`, which loses nothing:
//! raising a level to the lowest demand is free, and capacity above the highest serves only work
//! that could have been served earlier for no more.

mod flow;
mod general;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::EstimateError;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Solver {
    /// `general` where it is quick, otherwise `flow`
    #[default]
    Auto,
    /// The simplex method, through good_lp
    General,
    /// A network simplex written for this LP
    Flow,
}

/// The most runs times intervals that `auto` gives to the general solver.
const QUICK_FOR_GENERAL: usize = 1000;

impl Solver {
    /// The most runs times intervals that it accepts.
    pub fn max_cells(self) -> usize {
        if self == Self::General { 12_000 } else { 2_000_000 }
    }

    /// The solver that a problem of this size gets.
    pub fn choose(self, cells: usize) -> Self {
        match self {
            Self::Auto if cells <= QUICK_FOR_GENERAL => Self::General,
            Self::Auto => Self::Flow,
            chosen => chosen,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct LinearProgram {
    /// `c`: at least one run, and the same number of intervals in each.
    pub demand: Vec<Vec<u64>>,
    /// The amount that counts as one container in `C`.
    pub unit: u64,
    pub alpha: f64,
    pub beta: f64,
}

/// The cost of one interval's level, apart from debt: convex, and linear between the demands.
struct Ladder {
    /// The distinct demands, rising.
    levels: Vec<u64>,
    /// The slope between each level and the next.
    slopes: Vec<f64>,
}

impl LinearProgram {
    /// An optimal `x`. Whole demands give a whole optimum.
    pub fn solve(&self, solver: Solver) -> Result<Vec<u64>, EstimateError> {
        let cells = self.demand.len() * self.intervals();
        match solver.choose(cells) {
            chosen if cells > chosen.max_cells() => Err(EstimateError::Solver(format!(
                "it takes {} runs times intervals, and this is {cells}",
                chosen.max_cells()
            ))),
            Solver::General => general::solve(self),
            _ => Ok(flow::solve(self)),
        }
    }

    fn intervals(&self) -> usize {
        self.demand[0].len()
    }

    /// What a unit of shortfall costs in each run: `beta / C[i]`.
    fn weights(&self) -> Vec<f64> {
        let weight = |run: &Vec<u64>| match run.iter().sum::<u64>() {
            0 => 0.0,
            total => self.beta * self.unit as f64 / total as f64,
        };
        self.demand.iter().map(weight).collect()
    }

    /// `S`, with a last column of zeros.
    fn remaining(&self) -> Vec<Vec<i64>> {
        let sums = |run: &Vec<u64>| {
            let mut sums = vec![0; run.len() + 1];
            for (k, demand) in run.iter().enumerate().rev() {
                sums[k] = sums[k + 1] + *demand as i64;
            }
            sums
        };
        self.demand.iter().map(sums).collect()
    }

    fn ladders(&self) -> Vec<Ladder> {
        let weights = self.weights();
        let ladder = |k: usize| {
            let mut runs: Vec<_> = self.demand.iter().map(|run| run[k]).zip(&weights).collect();
            runs.sort_by_key(|(demand, _)| *demand);
            let mut slope = -weights.iter().sum::<f64>();
            let (levels, mut slopes): (Vec<_>, Vec<_>) = (runs.chunk_by(|a, b| a.0 == b.0))
                .map(|equal| {
                    slope += equal.iter().map(|(_, weight)| self.alpha + *weight).sum::<f64>();
                    (equal[0].0, slope)
                })
                .unzip();
            slopes.pop();
            Ladder { levels, slopes }
        };
        (0..self.intervals()).map(ladder).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// The objective as Morpheus states it, with debt carried from interval to interval.
    fn objective(program: &LinearProgram, x: &[u64]) -> f64 {
        let cost = |(run, weight): (&Vec<u64>, f64)| {
            let (mut unused, mut short, mut debt) = (0, 0, 0u64);
            for (demand, level) in run.iter().zip(x) {
                unused += level.saturating_sub(*demand);
                short += demand.saturating_sub(*level);
                debt = (debt + demand).saturating_sub(*level);
            }
            program.alpha * unused as f64
                + (1.0 - program.alpha) * debt as f64
                + weight * short as f64
        };
        program.demand.iter().zip(program.weights()).map(cost).sum()
    }

    fn programs(runs: usize, intervals: usize, most: u64) -> impl Strategy<Value = LinearProgram> {
        let demand = (1..=intervals).prop_flat_map(move |intervals| {
            let level = prop_oneof![1 => Just(0), 4 => 0..=most];
            prop::collection::vec(prop::collection::vec(level, intervals), 1..=runs)
        });
        let share = || prop_oneof![Just(0.0), Just(0.1), Just(1.0), 0.0..1.0];
        (demand, share(), share()).prop_map(|(demand, alpha, beta)| LinearProgram {
            demand,
            unit: 1,
            alpha,
            beta,
        })
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn no_other_levels_cost_less(program in programs(4, 4, 3)) {
            let intervals = program.intervals() as u32;
            let every = (0..6u64.pow(intervals))
                .map(|n| (0..intervals).map(|k| n / 6u64.pow(k) % 6).collect::<Vec<_>>());
            let least = every.map(|x| objective(&program, &x)).fold(f64::INFINITY, f64::min);
            for solver in [Solver::General, Solver::Flow] {
                let reached = objective(&program, &program.solve(solver).unwrap());
                prop_assert!(reached <= least + 1e-9, "{solver:?}: {reached} > {least}");
            }
        }

        #[test]
        fn the_solvers_reach_the_same_objective(program in programs(12, 20, 500)) {
            let [general, flow] = [Solver::General, Solver::Flow]
                .map(|solver| objective(&program, &program.solve(solver).unwrap()));
            prop_assert!((general - flow).abs() <= 1e-7 * (1.0 + flow), "{general} != {flow}");
        }
    }
}

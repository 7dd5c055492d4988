//! Lowers a shape, cell by cell, while past runs still replay on time.
//!
//! A run may be slowed a little, and a short peak or a rare one is the cheapest place to spend
//! that. Each sweep takes a small share off each cell, so that the first cells do not use up all
//! the allowance. A cell is tested without replaying whole runs: a pass backwards gives the
//! progress that each run must have made by the end of each cell, and a pass forwards what it has
//! made.

use super::curve::Curve;
use super::replay::{Demand, Progress};

const SWEEPS: usize = 8;
/// What one sweep leaves of a cell.
const KEEP: f64 = 0.88;

/// `shape` and `floor` have the same cells. Runs that are late to begin with are ignored.
pub(super) fn lower(shape: &mut Curve, floor: &Curve, runs: &[&Demand], max_slowdown: f64) {
    let runs: Vec<_> =
        runs.iter().copied().filter(|run| run.is_on_time(shape, max_slowdown)).collect();
    if runs.is_empty() {
        return;
    }
    for _ in 0..SWEEPS {
        if !sweep(shape, floor, &runs, max_slowdown) {
            return;
        }
    }
}

fn sweep(shape: &mut Curve, floor: &Curve, runs: &[&Demand], max_slowdown: f64) -> bool {
    let cells = shape.count();
    let whens: Vec<_> = (0..cells).map(|cell| shape.when(cell)).collect();
    let time = |run: &Demand, cell: usize| {
        (whens[cell].end.min(run.length() * max_slowdown) - whens[cell].start).max(0.0)
    };
    let due = |run: &&Demand| {
        let (mut due, mut at) = (vec![0.0; cells], run.finish());
        for cell in (0..cells).rev() {
            due[cell] = at.done;
            at = run.retreat(at, shape.level(cell), time(run, cell));
        }
        due
    };
    let due: Vec<_> = runs.iter().map(due).collect();

    let mut progress = vec![Progress::default(); runs.len()];
    let mut lowered = false;
    for cell in 0..cells {
        let level = shape.level_mut(cell);
        for axis in 0..level.len() {
            let before = level[axis];
            level[axis] = (before * KEEP).floor().max(floor.level(cell)[axis]).min(before);
            let keeps_up = |((run, at), due): ((&&Demand, &Progress), &Vec<f64>)| {
                run.advance(*at, level, time(run, cell)).reaches(due[cell])
            };
            if level[axis] < before && runs.iter().zip(&progress).zip(&due).all(keeps_up) {
                lowered = true;
            } else {
                level[axis] = before;
            }
        }
        for (run, at) in runs.iter().zip(&mut progress) {
            *at = run.advance(*at, level, time(run, cell));
        }
    }
    lowered
}

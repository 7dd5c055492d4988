//! Lowers a shape, cell by cell, for as long as past runs still stay within it.
//!
//! A run may be slowed a little, and a short or rare peak is the cheapest place to slow it. Each
//! pass takes a small share off each cell, so that the first cells do not use up all the slowdown.
//!
//! A cell is tested without replaying whole runs. A replay backwards gives the position that each
//! run must have reached by the end of each cell, and one forwards gives where it really is.

use super::curve::Curve;
use super::replay::{ReplayPosition, RunDemand};
use super::tuning::{TRIM_FACTOR, TRIM_PASSES};

/// No level goes below `floor`, which has the same cells. Runs that are late already are ignored.
pub(super) fn trim(shape: &mut Curve, floor: &Curve, runs: &[&RunDemand], max_slowdown: f64) {
    let runs: Vec<_> =
        runs.iter().copied().filter(|run| run.is_on_time(shape, max_slowdown)).collect();
    if runs.is_empty() {
        return;
    }
    for _ in 0..TRIM_PASSES {
        if !trim_once(shape, floor, &runs, max_slowdown) {
            return;
        }
    }
}

/// Returns whether any cell was lowered.
fn trim_once(shape: &mut Curve, floor: &Curve, runs: &[&RunDemand], max_slowdown: f64) -> bool {
    let cells = shape.count();
    let spans: Vec<_> = (0..cells).map(|cell| shape.when(cell)).collect();
    let time = |run: &RunDemand, cell: usize| {
        (spans[cell].end.min(run.length() * max_slowdown) - spans[cell].start).max(0.0)
    };
    let due = |run: &&RunDemand| {
        let (mut due, mut at) = (vec![0.0; cells], run.end());
        for cell in (0..cells).rev() {
            due[cell] = at.done;
            at = run.rewind(at, shape.level(cell), time(run, cell));
        }
        due
    };
    let due: Vec<_> = runs.iter().map(due).collect();

    let mut positions = vec![ReplayPosition::default(); runs.len()];
    let mut trimmed = false;
    for cell in 0..cells {
        let level = shape.level_mut(cell);
        for dimension in 0..level.len() {
            let before = level[dimension];
            level[dimension] =
                (before * TRIM_FACTOR).floor().max(floor.level(cell)[dimension]).min(before);
            let keeps_up = |((run, at), due): ((&&RunDemand, &ReplayPosition), &Vec<f64>)| {
                run.advance(*at, level, time(run, cell)).reaches(due[cell])
            };
            if level[dimension] < before && runs.iter().zip(&positions).zip(&due).all(keeps_up) {
                trimmed = true;
            } else {
                level[dimension] = before;
            }
        }
        for (run, at) in runs.iter().zip(&mut positions) {
            *at = run.advance(*at, level, time(run, cell));
        }
    }
    trimmed
}

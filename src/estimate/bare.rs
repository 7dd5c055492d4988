//! The bare LP's estimate, with no margin.

use super::axes::Axes;
use super::grid::Grid;
use super::{EstimateError, Settings, Solver};
use crate::model::time::{DAY, Duration, HOUR, MINUTE, SECOND};
use crate::model::{Millis, Run, Skyline};

/// Without a given interval, the longest run is cut into at most this many.
const AUTOMATIC_INTERVALS: Millis = 60;
const MAX_INTERVALS: usize = 20_000;

pub(super) struct Solved {
    pub skyline: Skyline,
    pub interval: Duration,
    pub solver: Solver,
    /// Runs times intervals.
    pub cells: usize,
}

pub(super) fn solve(runs: &[Run], settings: &Settings) -> Result<Solved, EstimateError> {
    let origin = |run: &Run| {
        if settings.from_submission { run.submit_ms().min(run.start_ms()) } else { run.start_ms() }
    };
    let longest = runs.iter().map(|run| run.end_ms() - origin(run)).max().unwrap_or(0);
    let interval = settings.interval.map_or_else(|| round_interval(longest), |interval| interval.0);
    let intervals = (longest as u64).div_ceil(interval as u64) as usize;
    let cells = intervals.saturating_mul(runs.len());
    if intervals > MAX_INTERVALS || cells > settings.solver.max_cells() {
        let most = MAX_INTERVALS.min(settings.solver.max_cells() / runs.len());
        return Err(EstimateError::TooLarge { runs: runs.len(), intervals, most });
    }
    let solver = settings.solver.choose(cells);

    let (axes, demands) = Axes::with_demands(runs, origin)?;
    let grid = Grid::new(&demands.iter().collect::<Vec<_>>(), intervals, interval as f64, &[1.0]);
    let levels = grid.lp(settings.alpha, settings.beta, solver).map_err(EstimateError::Solver)?;
    let containers = grid.usual_container();
    let usable = grid.curve(|cell, axis| match levels.level(cell) {
        level if level.iter().any(|amount| *amount > 0.0) => {
            level[axis].max(containers.level(cell)[axis])
        }
        _ => 0.0,
    });
    Ok(Solved { skyline: axes.skyline(&usable)?, interval: Duration(interval), solver, cells })
}

/// The shortest round interval that cuts `longest` into few enough pieces.
fn round_interval(longest: Millis) -> Millis {
    let least = (longest + AUTOMATIC_INTERVALS - 1) / AUTOMATIC_INTERVALS;
    let multiples = |unit| [1, 2, 5, 10, 15, 20, 30].map(|count: Millis| count * unit);
    let mut round =
        [100, 200, 500].into_iter().chain([SECOND, MINUTE, HOUR].into_iter().flat_map(multiples));
    round.find(|interval| *interval >= least).unwrap_or((least / DAY + 1) * DAY)
}

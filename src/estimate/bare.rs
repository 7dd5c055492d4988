//! The bare LP's estimate: the LP's optimum as it is, with no margin and no promise.

use super::evidence::is_on_time;
use super::grid::Grid;
use super::selection::SelectedRuns;
use super::units::{Units, usual_sizes};
use super::{Estimate, EstimateError, Evidence, Model, Settings, Solver, peak_rectangle};
use crate::model::time::{DAY, Duration, HOUR, MINUTE, SECOND};
use crate::model::{Millis, Run, Skyline};

/// Without a given interval, the longest run is cut into at most this many.
const AUTOMATIC_INTERVALS: Millis = 60;
const MAX_INTERVALS: usize = 20_000;
/// `evidence.unseen` takes one solve for each run that it counts. It stops when those add up to
/// this many runs times intervals.
const RECORD_CELLS: usize = 10_000;

pub(super) struct BareSolution {
    pub skyline: Skyline,
    pub interval: Duration,
    pub solver: Solver,
    /// Runs times intervals.
    pub cells: usize,
}

pub(super) fn estimate(history: &[Run], settings: &Settings) -> Result<Estimate, EstimateError> {
    let SelectedRuns { succeeded: runs, notes, warning, .. } = match settings.input_bytes {
        Some(_) => SelectedRuns::comparable(history, None, settings)?,
        None => SelectedRuns::newest(history, settings)?,
    };
    let BareSolution { skyline, interval, solver, cells } = solve(&runs, settings)?;

    let quick = Settings {
        solver: Solver::Flow,
        interval: Some(interval),
        from_submission: false,
        ..settings.clone()
    };
    let predicted = (settings.min_runs..runs.len()).rev().take(RECORD_CELLS / cells);
    let on_time = |next: usize| {
        is_on_time(&runs[next], &solve(&runs[..next], &quick)?.skyline, settings.max_slowdown)
    };
    Ok(Estimate {
        evidence: Evidence {
            unseen: predicted.map(on_time).collect::<Result<_, _>>()?,
            ..Evidence::of(&skyline, &peak_rectangle(&runs)?, &runs)?
        },
        container_sizes: usual_sizes(&runs, &skyline),
        skyline,
        model: Model::Lp,
        solver,
        interval: Some(interval),
        confidence: None,
        max_slowdown: settings.max_slowdown,
        notes,
        warnings: warning
            .into_iter()
            .chain(["the bare LP has no margin, so it promises nothing".into()])
            .collect(),
        pinned: false,
    })
}

pub(super) fn solve(runs: &[Run], settings: &Settings) -> Result<BareSolution, EstimateError> {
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

    let (units, demands) = Units::with_demands(runs, origin)?;
    let grid = Grid::new(&demands.iter().collect::<Vec<_>>(), intervals, interval as f64, &[1.0]);
    let levels = grid.lp(settings.alpha, settings.beta, solver)?;
    let containers = grid.usual_container();
    let usable = grid.curve(|cell, dimension| match levels.level(cell) {
        level if level.iter().any(|amount| *amount > 0.0) => {
            level[dimension].max(containers.level(cell)[dimension])
        }
        _ => 0.0,
    });
    Ok(BareSolution {
        skyline: units.skyline(&usable)?,
        interval: Duration(interval),
        solver,
        cells,
    })
}

/// The shortest round interval that cuts `longest` into few enough pieces.
fn round_interval(longest: Millis) -> Millis {
    let least = (longest + AUTOMATIC_INTERVALS - 1) / AUTOMATIC_INTERVALS;
    let multiples = |unit| [1, 2, 5, 10, 15, 20, 30].map(|count: Millis| count * unit);
    let mut round =
        [100, 200, 500].into_iter().chain([SECOND, MINUTE, HOUR].into_iter().flat_map(multiples));
    round.find(|interval| *interval >= least).unwrap_or((least / DAY + 1) * DAY)
}

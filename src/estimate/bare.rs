//! The bare LP's estimate: the door between skylines and the solver's slots.

use std::collections::{BTreeMap, BTreeSet};

use super::lp::Problem;
use super::{EstimateError, Settings, Solver};
use crate::model::time::{DAY, Duration, HOUR, MINUTE, SECOND};
use crate::model::{Amount, Millis, Resource, Resources, Run, Skyline, Span, Steps};

/// Without a given interval, the longest run is cut into at most this many.
const AUTOMATIC_INTERVALS: Millis = 60;
const MAX_INTERVALS: usize = 20_000;

pub(super) struct Solved {
    pub skyline: Skyline,
    pub container_sizes: Vec<Resources>,
    pub interval: Duration,
    pub solver: Solver,
}

pub(super) fn solve(runs: &[&Run], settings: &Settings) -> Result<Solved, EstimateError> {
    let origin = |run: &Run| {
        if settings.from_submission { run.submit_ms().min(run.start_ms()) } else { run.start_ms() }
    };
    let skylines = runs.iter().map(|run| Span::sum(run.spans(), origin(run)));
    let skylines = skylines.collect::<Result<Vec<_>, _>>()?;
    let longest = skylines.iter().map(|skyline| skyline.span().end).max().unwrap_or(0);
    let interval = settings.interval.map_or_else(|| round_interval(longest), |interval| interval.0);
    let intervals = (longest as u64).div_ceil(interval as u64) as usize;
    let cells = intervals.saturating_mul(runs.len());
    if intervals > MAX_INTERVALS || cells > settings.solver.max_cells() {
        let most = MAX_INTERVALS.min(settings.solver.max_cells() / runs.len());
        return Err(EstimateError::TooLarge { runs: runs.len(), intervals, most });
    }
    let solver = settings.solver.choose(cells);

    let slots = |k: usize| k as Millis * interval..(k as Millis + 1) * interval;
    let peaks: Vec<Vec<_>> = (skylines.iter())
        .map(|skyline| (0..intervals).map(|k| skyline.window_max(slots(k))).collect())
        .collect();
    let sizes: BTreeSet<_> =
        runs.iter().flat_map(|run| run.spans()).map(|span| span.size).collect();
    let resources: BTreeSet<Resource> =
        sizes.iter().flat_map(|size| size.iter().map(|(r, _)| r)).collect();

    // Each resource is solved in the largest grain that divides all its container sizes. With one
    // size, that is the container, and every resource poses the same problem.
    let mut levels = vec![Resources::default(); intervals];
    let mut solved: Option<(Problem, Vec<u64>)> = None;
    for resource in resources {
        let amounts = || sizes.iter().map(|size| size.get(&resource)).filter(|amount| *amount > 0);
        let grain = amounts().fold(0, gcd);
        let problem = Problem {
            demand: peaks
                .iter()
                .map(|run| run.iter().map(|peak| peak.get(&resource) / grain).collect())
                .collect(),
            unit: amounts().min().unwrap_or(grain) / grain,
            alpha: settings.alpha,
            beta: settings.beta,
        };
        let x = match solved {
            Some((same, x)) if same.demand == problem.demand && same.unit == problem.unit => x,
            _ => problem.solve(solver).map_err(EstimateError::Solver)?,
        };
        for (level, grains) in levels.iter_mut().zip(&x) {
            *level = std::mem::take(level).with(&resource, grains * grain);
        }
        solved = Some((problem, x));
    }

    // A step is of use only if it has room for the containers that runs usually hold then.
    let largest: Vec<_> =
        runs.iter().map(|run| largest_container(run, origin(run))).collect::<Result<_, _>>()?;
    for (k, level) in
        levels.iter_mut().enumerate().filter(|(_, level)| **level != Resources::default())
    {
        *level = level.upper(&usual(largest.iter().map(|run| run.window_max(slots(k)))));
    }
    let steps = levels.into_iter().enumerate().map(|(k, level)| (slots(k), level));
    Ok(Solved {
        skyline: Skyline::from_intervals(steps)?,
        container_sizes: usual_sizes(runs),
        interval: Duration(interval),
        solver,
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

/// The largest container that a run holds at each time, resource by resource.
fn largest_container(run: &Run, origin: Millis) -> Result<Skyline, EstimateError> {
    let mut largest = Skyline::default();
    for job in &run.jobs {
        for held in &job.containers {
            let size =
                |count: u64| if count > 0 { held.size.clone() } else { Resources::default() };
            let points = held.counts.points().iter();
            largest.raise_to(&Steps::from_points(
                points.map(|(at, count)| (job.start_ms - origin + at, size(*count))),
            )?);
        }
    }
    Ok(largest)
}

/// The upper median of each resource, among the amounts that are not nothing.
fn usual(amounts: impl Iterator<Item = Resources>) -> Resources {
    let amounts: Vec<_> = amounts.filter(|amount| *amount != Resources::default()).collect();
    let any = amounts.iter().fold(Resources::default(), |all, amount| all.upper(amount));
    let median = |(resource, _)| {
        let mut values: Vec<_> = amounts.iter().map(|amount| amount.get(&resource)).collect();
        (resource, *values.select_nth_unstable(amounts.len() / 2).1)
    };
    any.iter().map(median).collect()
}

/// The sizes of the newest run, and those that at least half of the runs held.
fn usual_sizes(runs: &[&Run]) -> Vec<Resources> {
    let mut votes = BTreeMap::new();
    for (age, run) in runs.iter().rev().enumerate() {
        let sizes = run.jobs.iter().flat_map(|job| &job.containers).map(|held| &held.size);
        for size in sizes.collect::<BTreeSet<_>>() {
            *votes.entry(size).or_insert(0) += if age == 0 { runs.len() } else { 1 };
        }
    }
    votes
        .into_iter()
        .filter(|(_, votes)| 2 * votes >= runs.len())
        .map(|(size, _)| size.clone())
        .collect()
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

//! Turns runs into plain numbers for the solver and for replay, and turns the answers back.
//!
//! A pipeline with one container size has one dimension, counted in containers. With several sizes,
//! each resource is a dimension, counted in the largest amount that divides all of them. Either way
//! whole numbers are amounts that can be booked.

use std::collections::{BTreeMap, BTreeSet};

use super::curve::Curve;
use super::replay::RunDemand;
use crate::model::{Amount, Millis, Resource, Resources, Run, Skyline, SkylineError};

pub(super) struct Units {
    /// One unit of each dimension.
    units: Vec<Resources>,
}

impl Units {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let sizes: BTreeSet<_> = runs.into_iter().flat_map(sizes).collect();
        if sizes.len() == 1 {
            return Self { units: sizes.into_iter().cloned().collect() };
        }
        let mut divisors = BTreeMap::<Resource, u64>::new();
        for (resource, amount) in sizes.iter().flat_map(|size| size.iter()) {
            let divisor = divisors.entry(resource).or_default();
            *divisor = gcd(*divisor, amount);
        }
        Self {
            units: divisors.into_iter().map(|divisor| Resources::from_iter([divisor])).collect(),
        }
    }

    /// The units of some runs, and each run's demand in them, counted from its `origin`.
    pub fn with_demands(
        runs: &[Run],
        origin: impl Fn(&Run) -> Millis,
    ) -> Result<(Self, Vec<RunDemand>), SkylineError> {
        let units = Self::of(runs);
        let demands =
            runs.iter().map(|run| units.demand(run, origin(run))).collect::<Result<_, _>>()?;
        Ok((units, demands))
    }

    /// What one of its runs asks for over time, counted from `origin`.
    pub fn demand(&self, run: &Run, origin: Millis) -> Result<RunDemand, SkylineError> {
        let mut largest = Skyline::default();
        let mut indivisible = Vec::new();
        for job in &run.jobs {
            for held in job.per_size(origin, |size, count| size.times(count.min(1))) {
                largest.raise_to(&held?);
            }
            for held in &job.containers {
                indivisible.push(
                    held.size
                        .times(if job.gang { held.counts.peak() } else { 1 })
                        .ok_or(SkylineError::Overflow)?,
                );
            }
        }
        let smallest = self.units.iter().map(|unit| {
            indivisible
                .iter()
                .map(|amount| unit.count_in(amount))
                .filter(|units| *units > 0)
                .min()
                .unwrap_or(1) as f64
        });
        let wanted = run.skyline_from(origin)?;
        let is_one_gang = matches!(&run.jobs[..], [job] if job.gang);
        Ok(RunDemand {
            rigid: is_one_gang || wanted == largest,
            wanted: self.curve(&wanted),
            largest: self.curve(&largest),
            smallest: smallest.collect(),
        })
    }

    /// A skyline that begins at zero or later, in whole units.
    pub fn curve(&self, skyline: &Skyline) -> Curve {
        let mut curve = Curve::new(self.units.len());
        let mut level = Resources::default();
        for (at, next) in skyline.points() {
            curve.push(*at as f64, self.units.iter().map(|unit| unit.count_in(&level) as f64));
            level = next.clone();
        }
        curve
    }

    /// Times round up, so that no step is booked shorter than it was meant.
    pub fn skyline(&self, curve: &Curve) -> Result<Skyline, SkylineError> {
        let steps = curve.steps().map(|(when, level)| {
            let mut parts =
                self.units.iter().zip(level).map(|(unit, count)| unit.times(*count as u64));
            let total =
                parts.try_fold(Resources::default(), |total, part| total.checked_add(&part?));
            Ok((
                when.start.ceil() as Millis..when.end.ceil() as Millis,
                total.ok_or(SkylineError::Overflow)?,
            ))
        });
        Skyline::from_intervals(steps.collect::<Result<Vec<_>, _>>()?)
    }
}

fn sizes(run: &Run) -> impl Iterator<Item = &Resources> {
    run.jobs.iter().flat_map(|job| &job.containers).map(|held| &held.size)
}

/// The container sizes to report with an estimate. Each fits within its peak, and was held by the
/// newest run that had such a size, or else by at least half of the runs.
pub(super) fn usual_sizes(runs: &[Run], estimate: &Skyline) -> Vec<Resources> {
    let peak = estimate.peak();
    let mut votes = BTreeMap::new();
    for run in runs.iter().rev() {
        let weight = if votes.is_empty() { runs.len() } else { 1 };
        for size in sizes(run).filter(|size| size.fits_in(&peak)).collect::<BTreeSet<_>>() {
            *votes.entry(size).or_insert(0) += weight;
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

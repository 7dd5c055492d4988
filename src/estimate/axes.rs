//! Turns runs into plain numbers for the solver and for replay, and turns the answers back.
//!
//! A pipeline with one container size has one axis, counted in containers. With several sizes, each
//! resource is an axis, counted in the largest amount that divides all of them. Either way whole
//! numbers are amounts that can be booked.

use std::collections::{BTreeMap, BTreeSet};

use super::curve::Curve;
use super::replay::Demand;
use crate::model::{Amount, Millis, Resource, Resources, Run, Skyline, SkylineError};

pub(super) struct Axes {
    /// One unit of each axis.
    units: Vec<Resources>,
}

impl Axes {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let sizes: BTreeSet<_> = runs.into_iter().flat_map(sizes).collect();
        if sizes.len() == 1 {
            return Self { units: sizes.into_iter().cloned().collect() };
        }
        let mut grains = BTreeMap::<Resource, u64>::new();
        for (resource, amount) in sizes.iter().flat_map(|size| size.iter()) {
            let grain = grains.entry(resource).or_default();
            *grain = gcd(*grain, amount);
        }
        Self { units: grains.into_iter().map(|grain| Resources::from_iter([grain])).collect() }
    }

    /// The axes of some runs, and each run on them, counted from its `origin`.
    pub fn with_demands(
        runs: &[Run],
        origin: impl Fn(&Run) -> Millis,
    ) -> Result<(Self, Vec<Demand>), SkylineError> {
        let axes = Self::of(runs);
        let demands =
            runs.iter().map(|run| axes.demand(run, origin(run))).collect::<Result<_, _>>()?;
        Ok((axes, demands))
    }

    /// What one of its runs asks for over time, counted from `origin`.
    pub fn demand(&self, run: &Run, origin: Millis) -> Result<Demand, SkylineError> {
        let mut largest = Skyline::default();
        let mut pieces = Vec::new();
        for job in &run.jobs {
            for held in job.per_size(origin, |size, count| size.times(count.min(1))) {
                largest.raise_to(&held?);
            }
            for held in &job.containers {
                pieces.push(
                    held.size
                        .times(if job.gang { held.counts.peak() } else { 1 })
                        .ok_or(SkylineError::Overflow)?,
                );
            }
        }
        let smallest = self.units.iter().map(|unit| {
            pieces
                .iter()
                .map(|piece| unit.count_in(piece))
                .filter(|units| *units > 0)
                .min()
                .unwrap_or(1) as f64
        });
        let wanted = run.skyline_from(origin)?;
        let is_one_gang = matches!(&run.jobs[..], [job] if job.gang);
        Ok(Demand {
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

/// Of the sizes that `estimate` has room for: those of the last run to hold any, and those that at
/// least half of the runs held.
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

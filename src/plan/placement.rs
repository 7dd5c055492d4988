//! Finds where a demand goes on top of a load.
//!
//! There is one search: for the earliest arrangement under a ceiling. The latest is the same search
//! with time running backwards, and the lowest cost is a bisection over the ceiling.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::packing::Counts;
use super::stages::Waves;
use super::{Demand, Interpreter, Shape, Stage, StepDemand, stages, steps};
use crate::model::{Amount, Millis, Resources, Skyline, Span};

/// Where in its window a reservation goes.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Placement {
    /// The first start that fits
    Earliest,
    /// The last start that fits
    Latest,
    /// The earliest of the starts that keep the plan's peak lowest, which leaves room for more
    #[default]
    LowestCost,
    /// From its arrival or not at all, for a run that will not wait for its booking
    OnArrival,
}

/// A shape, and the time that it is counted from.
pub(super) type Placed = (Millis, Arc<Shape>);

/// The most halvings in one bisection.
const PRECISION: u32 = 12;

/// A demand with no choice left among stages.
#[derive(Clone, Copy)]
pub(super) enum Placeable<'a> {
    Whole(&'a Arc<Shape>),
    /// With the nodes that they have to fit.
    Stages(Interpreter, &'a [Stage], &'a Counts),
    Steps(&'a [StepDemand]),
}

/// What a search finds. Making a [`Shape`] of it is left until it is known to be the best.
enum SearchOutcome {
    Start(Millis),
    Spans(Vec<Span>),
    StepStarts(Vec<Millis>),
}

impl<'a> Placeable<'a> {
    /// The alternatives, in order of preference.
    pub fn choices(demand: &'a Demand, nodes: &'a Counts) -> Vec<Self> {
        match demand {
            Demand::Whole(shape) => vec![Self::Whole(shape)],
            Demand::Stages(Interpreter::Any, stages) => {
                stages.chunks(1).map(|one| Self::Stages(Interpreter::All, one, nodes)).collect()
            }
            Demand::Stages(interpreter, stages) => vec![Self::Stages(*interpreter, stages, nodes)],
            Demand::Steps(steps) => vec![Self::Steps(steps)],
        }
    }

    pub fn place(
        self,
        load: &Skyline,
        window: Range<Millis>,
        capacity: &Resources,
        placement: Placement,
    ) -> Option<Placed> {
        let found = match placement {
            Placement::Earliest | Placement::OnArrival => {
                self.earliest(load, window, capacity, Waves::Staggered)?
            }
            Placement::Latest => self.latest(load, window, capacity)?,
            Placement::LowestCost => self
                .lowest(load, window.clone(), capacity, 1.0)
                .or_else(|| self.earliest(load, window, capacity, Waves::Staggered))?,
        };
        Some(self.placed(found))
    }

    /// Whether it needs more waves than are ever arranged, even with all of `capacity`.
    pub fn has_too_many_waves(self, capacity: &Resources) -> bool {
        let Self::Stages(Interpreter::All | Interpreter::Order, all, nodes) = self else {
            return false;
        };
        let waves = all.iter().map(|stage| {
            stage
                .gangs()
                .checked_div(stages::width(stage, nodes).min(stage.gang().count_in(capacity)))
        });
        waves.flatten().sum::<u64>() > stages::MAX_WAVES as u64
    }

    /// The arrangement that goes least over the capacity, if the window is long enough for any.
    pub fn nearest_miss(
        self,
        load: &Skyline,
        window: Range<Millis>,
        capacity: &Resources,
    ) -> Option<Placed> {
        let unlimited = load.peak().plus(&self.extent().1).map(|amount| amount.min(Resources::MAX));
        let first = self.earliest(load, window.clone(), &unlimited, Waves::Staggered)?;
        Some(self.placed(self.lowest(load, window, capacity, f64::MAX).unwrap_or(first)))
    }

    fn earliest(
        self,
        load: &Skyline,
        window: Range<Millis>,
        ceiling: &Resources,
        waves: Waves,
    ) -> Option<SearchOutcome> {
        match self {
            Self::Whole(shape) => {
                first_fit(load, &shape.skyline, window, ceiling).map(SearchOutcome::Start)
            }
            Self::Stages(interpreter, all, nodes) => {
                stages::arrange(interpreter, all, nodes, load, window, ceiling, waves)
                    .map(SearchOutcome::Spans)
            }
            Self::Steps(all) => {
                steps::earliest(all, load, window, ceiling).map(SearchOutcome::StepStarts)
            }
        }
    }

    fn latest(
        self,
        load: &Skyline,
        window: Range<Millis>,
        ceiling: &Resources,
    ) -> Option<SearchOutcome> {
        let mirror = |when: Range<Millis>| -when.end..-when.start;
        match self {
            Self::Whole(shape) => {
                first_fit(&load.mirrored(), &shape.skyline.mirrored(), mirror(window), ceiling)
                    .map(|at| SearchOutcome::Start(-at))
            }
            Self::Steps(all) => {
                steps::latest(all, load, window, ceiling).map(SearchOutcome::StepStarts)
            }
            Self::Stages(interpreter, all, nodes) => {
                let backwards: Vec<_> = all.iter().rev().cloned().collect();
                let spans = stages::arrange(
                    interpreter,
                    &backwards,
                    nodes,
                    &load.mirrored(),
                    mirror(window),
                    ceiling,
                    Waves::Staggered,
                )?;
                Some(SearchOutcome::Spans(
                    spans
                        .into_iter()
                        .map(|span| Span { when: mirror(span.when), ..span })
                        .collect(),
                ))
            }
        }
    }

    /// The arrangement under the lowest ceiling that admits one, to within a container. Ceilings
    /// are multiples of the capacity, up to `most`. `None` means that none is better than the
    /// earliest.
    fn lowest(
        self,
        load: &Skyline,
        window: Range<Millis>,
        capacity: &Resources,
        most: f64,
    ) -> Option<SearchOutcome> {
        let (least, widest, unit) = self.extent();
        let level = |amount: Resources| amount.dominant_share(capacity);
        let (mut oldest_kept, mut peak) = (load.at(window.start), Resources::default());
        for (_, booked) in load.points().iter().filter(|(at, _)| *at < window.end) {
            (oldest_kept, peak) = (oldest_kept.lower(booked), peak.upper(booked));
        }
        let tolerance = level(unit) * 0.95;
        let mut low = level(oldest_kept.plus(&least)) - tolerance;
        let mut high = level(peak.plus(&widest)).min(most);
        let mut best = None;
        for _ in 0..PRECISION {
            if high - low <= tolerance {
                break;
            }
            let middle = low.midpoint(high);
            match self.earliest(load, window.clone(), &capacity.scaled(middle), Waves::Apart) {
                Some(found) => (best, high) = (Some(found), middle),
                None => low = middle,
            }
        }
        best
    }

    /// The least and the most that its peak can be, and the smallest difference that matters.
    fn extent(self) -> (Resources, Resources, Resources) {
        let smallest =
            |sizes: &mut dyn Iterator<Item = &Resources>| sizes.cloned().reduce(|a, b| a.lower(&b));
        match self {
            Self::Whole(shape) => {
                let unit =
                    smallest(&mut shape.containers.iter().map(|containers| &containers.size));
                (shape.skyline.peak(), shape.skyline.peak(), unit.unwrap_or_default())
            }
            Self::Steps(all) => {
                let peaks = || all.iter().map(|step| step.shape.skyline.peak());
                let least = peaks().fold(Resources::default(), |most, peak| most.upper(&peak));
                let sizes = all.iter().flat_map(|step| &step.shape.containers);
                let unit = smallest(&mut sizes.map(|containers| &containers.size));
                (least, peaks().sum(), unit.unwrap_or_default())
            }
            Self::Stages(_, all, _) => {
                let nothing = Resources::default;
                let least = all.iter().fold(nothing(), |most, stage| most.upper(&stage.gang()));
                let widest = all.iter().fold(nothing(), |sum, stage| {
                    sum.plus(&stage.resources.map(|each| each * stage.containers))
                });
                (
                    least,
                    widest,
                    smallest(&mut all.iter().map(|stage| &stage.resources)).unwrap_or_default(),
                )
            }
        }
    }

    fn placed(self, found: SearchOutcome) -> Placed {
        match (found, self) {
            (SearchOutcome::Start(start), Self::Whole(shape)) => (start, shape.clone()),
            (SearchOutcome::Spans(spans), _) => {
                let (start, shape) = Shape::of(&spans);
                (start, shape.into())
            }
            (SearchOutcome::StepStarts(starts), Self::Steps(all)) => {
                let (start, shape) = Shape::of_steps(all, &starts);
                (start, shape.into())
            }
            _ => unreachable!("each kind of demand has its own kind of outcome"),
        }
    }
}

/// The first time from which `shape` lies within `window` and, with `load`, within `ceiling`.
///
/// A clash between a step of the shape and a step of the load rules out every start until the two
/// have passed each other, so the search jumps from clash to clash and never visits single times.
pub(super) fn first_fit(
    load: &Skyline,
    shape: &Skyline,
    window: Range<Millis>,
    ceiling: &Resources,
) -> Option<Millis> {
    let steps = || shape.steps().filter(|(_, needed)| **needed != Resources::default());
    if !steps().all(|(_, needed)| needed.fits_in(ceiling)) {
        return None;
    }
    let mut start = window.start - shape.span().start;
    while start + shape.span().end <= window.end {
        let past_clash = steps().find_map(|(step, needed)| {
            let room = ceiling.minus(needed);
            let mut below = load.overlapping(start + step.start..start + step.end);
            below.rfind(|(_, load)| !load.fits_in(&room)).map(|(clash, _)| clash.end - step.start)
        });
        match past_clash {
            Some(later) => start = later,
            None => return Some(start),
        }
    }
    None
}

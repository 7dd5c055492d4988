//! A skyline together with the containers that make it up.

use std::collections::BTreeMap;
use std::ops::Range;

use super::StepDemand;
use crate::model::{Containers, Millis, Resources, Skyline, Span, StepFunction};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shape {
    pub skyline: Skyline,
    /// What must pack onto the nodes. It may be less than the skyline, or nothing if no size is
    /// known.
    pub containers: Vec<Containers>,
    /// Empty unless it is booked by step.
    pub steps: Vec<PlacedStep>,
    /// The part of the skyline that it [shares](super::pooling) with other bookings, if any.
    pub margin: Skyline,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PlacedStep {
    pub name: String,
    /// Counted as the skyline is.
    pub when: Range<Millis>,
}

impl Shape {
    /// A sum does not say how many there are of several sizes. So each step is taken to have one of
    /// each larger size that it has room for, and the rest in the smallest.
    pub fn new(skyline: Skyline, mut sizes: Vec<Resources>) -> Self {
        let peak = skyline.peak();
        sizes.sort_by_key(|size| {
            (std::cmp::Reverse(size.dominant_share(&peak).to_bits()), size.clone())
        });
        sizes.dedup();
        let mut rest = skyline.clone();
        let mut containers = Vec::new();
        for (at, size) in sizes.iter().enumerate() {
            let most = if at + 1 < sizes.len() { 1 } else { u64::MAX };
            let counts = rest.map(|level| size.count_in(level).min(most));
            rest = rest
                .map(|level| if size.fits_in(level) { level.minus(size) } else { level.clone() });
            containers.push(Containers { size: size.clone(), counts });
        }
        Self { skyline, containers, ..Self::default() }
    }

    /// The sum of `spans`, which fit a plan, and the start that it is counted from.
    pub fn of(spans: &[Span]) -> (Millis, Self) {
        let start = spans.iter().map(|span| span.when.start).min().unwrap_or_default();
        let when = |span: &Span| span.when.start - start..span.when.end - start;
        let levels = spans.iter().map(|span| (when(span), span.size.map(|each| each * span.count)));
        let held = spans.iter().map(|span| Span { when: when(span), ..span.clone() });
        (start, Self::from_parts(levels, held, Vec::new()))
    }

    /// The sum of `steps` from their `starts`, which fit a plan, and the start that it is counted from.
    pub(super) fn of_steps(steps: &[StepDemand], starts: &[Millis]) -> (Millis, Self) {
        let origin = starts.iter().copied().min().unwrap_or_default();
        let placed = || steps.iter().zip(starts).map(|(step, start)| (step, start - origin));
        let named = placed().map(|(step, at)| PlacedStep {
            name: step.name.clone(),
            when: at..at + step.length_ms,
        });
        let parts = placed().map(|(step, at)| (&step.shape, at, 0..step.length_ms));
        (origin, Self::sum(parts, named.collect()))
    }

    /// The sum of a part of each of some shapes, each moved later by some time.
    pub(super) fn sum<'a>(
        parts: impl Iterator<Item = (&'a Self, Millis, Range<Millis>)>,
        steps: Vec<PlacedStep>,
    ) -> Self {
        let (mut levels, mut held) = (Vec::new(), Vec::new());
        for (shape, by, part) in parts {
            let moved = |when: Range<Millis>| when.start + by..when.end + by;
            let skyline = shape.skyline.clipped(part.clone());
            levels.extend(skyline.steps().map(|(when, level)| (moved(when), level.clone())));
            for Containers { size, counts } in &shape.containers {
                let span = |(when, &count)| Span { when: moved(when), size: size.clone(), count };
                held.extend(counts.clipped(part.clone()).steps().map(span));
            }
        }
        Self::from_parts(levels.into_iter(), held.into_iter(), steps)
    }

    fn from_parts(
        levels: impl Iterator<Item = (Range<Millis>, Resources)>,
        held: impl Iterator<Item = Span>,
        steps: Vec<PlacedStep>,
    ) -> Self {
        let mut by_size = BTreeMap::<_, Vec<_>>::new();
        held.for_each(|span| by_size.entry(span.size).or_default().push((span.when, span.count)));
        let containers = by_size.into_iter().map(|(size, own)| Containers {
            size,
            counts: StepFunction::from_intervals(own).unwrap_or_default(),
        });
        let skyline = Skyline::from_intervals(levels).expect("what fits a plan cannot overflow");
        Self { skyline, containers: containers.collect(), steps, ..Self::default() }
    }

    pub fn sizes(&self) -> Vec<Resources> {
        self.containers.iter().map(|containers| containers.size.clone()).collect()
    }

    /// Another skyline, made of the same sizes. It shares no margin.
    pub fn with(&self, skyline: Skyline) -> Self {
        Self { steps: self.steps.clone(), ..Self::new(skyline, self.sizes()) }
    }

    pub fn length(&self) -> Millis {
        self.skyline.span().end
    }
}

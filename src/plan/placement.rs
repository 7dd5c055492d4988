//! Searches for the start of a skyline, which is placed as one piece.
//!
//! A clash between a step of the shape and a step of the load rules out every start until the two
//! have passed each other, so the searches jump from clash to clash and never visit single times.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Millis, Resources, Skyline};

/// Where in its window a reservation goes.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Placement {
    Earliest,
    Latest,
    /// The earliest of the starts that keep the plan's peak lowest, which leaves room for more
    #[default]
    LowestCost,
}

/// Peaks are compared in this many parts of the capacity.
const LEVELS: u64 = 4096;

pub(super) struct Search<'a> {
    pub load: &'a Skyline,
    pub shape: &'a Skyline,
    pub starts: RangeInclusive<Millis>,
}

impl Search<'_> {
    /// The first start at which load and shape together stay within `ceiling`.
    pub fn earliest(&self, ceiling: &Resources) -> Option<Millis> {
        self.jump(*self.starts.start(), ceiling, |step, clashes| {
            clashes.next_back().map(|clash| clash.end - step.start)
        })
    }

    /// The last start at which load and shape together stay within `ceiling`.
    pub fn latest(&self, ceiling: &Resources) -> Option<Millis> {
        self.jump(*self.starts.end(), ceiling, |step, clashes| {
            clashes.next().map(|clash| clash.start - step.end)
        })
    }

    /// The start under the lowest ceiling that admits one, found by bisection.
    ///
    /// The ceiling may pass the capacity, which finds the nearest miss when nothing fits.
    pub fn lowest_peak(&self, capacity: &Resources) -> Millis {
        let (mut low, mut high) = (0, 2 * LEVELS);
        let mut best = *self.starts.start();
        while low < high {
            let level = low.midpoint(high);
            match self.earliest(&capacity.map(|amount| amount * level / LEVELS)) {
                Some(start) => (best, high) = (start, level),
                None => low = level + 1,
            }
        }
        best
    }

    /// Moves `start` to wherever `past` says, until no step has a clash left.
    fn jump(
        &self,
        mut start: Millis,
        ceiling: &Resources,
        past: impl Fn(
            &Range<Millis>,
            &mut dyn DoubleEndedIterator<Item = Range<Millis>>,
        ) -> Option<Millis>,
    ) -> Option<Millis> {
        if !self.shape.peak().fits_in(ceiling) {
            return None;
        }
        while self.starts.contains(&start) {
            let moved = self.shape.steps().find_map(|(step, needed)| {
                let room = ceiling.minus(needed);
                let mut clashes = (self.load.overlapping(start + step.start..start + step.end))
                    .filter(|(_, load)| *needed != Resources::default() && !load.fits_in(&room))
                    .map(|(when, _)| when);
                past(&step, &mut clashes)
            });
            match moved {
                Some(next) => start = next,
                None => return Some(start),
            }
        }
        None
    }
}

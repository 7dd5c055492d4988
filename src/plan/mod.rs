//! A queue's calendar: how much is booked at each time, and where a new skyline fits.

mod placement;
mod reservation;

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use placement::Placement;
pub(crate) use reservation::{Definition, Reservation, ReservationState};

use crate::model::time::{Duration, Timestamp};
use crate::model::{Millis, Resource, Resources, Skyline};

/// What is missing from a plan for a skyline to fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Shortfall {
    /// `memory_mb`, `vcores` or a named resource. The amounts are in its unit.
    pub resource: String,
    pub from: Timestamp,
    pub to: Timestamp,
    #[schema(value_type = f64)]
    pub needed: serde_json::Number,
    #[schema(value_type = f64)]
    pub available: serde_json::Number,
    #[schema(value_type = f64)]
    pub short_by: serde_json::Number,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, from, to, needed, available, short_by } = self;
        write!(f, "{resource} is short by {short_by} from {from} to {to}")?;
        write!(f, " ({needed} needed, {available} free)")
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum NoRoom {
    #[error("it lasts {needed}, but only {available} is left between its arrival and its deadline")]
    Window { needed: Duration, available: Duration },
    #[error("{0}")]
    Short(Box<Shortfall>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    capacity: Resources,
    load: Skyline,
}

impl Plan {
    pub fn new(capacity: Resources) -> Self {
        Self { capacity, load: Skyline::default() }
    }

    pub fn capacity(&self) -> &Resources {
        &self.capacity
    }

    /// Finds a start that keeps `shape` within `window` and within the capacity.
    ///
    /// If there is none, the shortfall is that of the start which comes closest.
    pub fn place(
        &self,
        shape: &Skyline,
        window: Range<Millis>,
        placement: Placement,
    ) -> Result<Millis, NoRoom> {
        let length = shape.span().end;
        if window.end - window.start < length {
            let available = Duration((window.end - window.start).max(0));
            return Err(NoRoom::Window { needed: Duration(length), available });
        }
        let search = placement::Search {
            load: &self.load,
            shape,
            starts: window.start..=window.end - length,
        };
        let found = match placement {
            Placement::Earliest => search.earliest(&self.capacity),
            Placement::Latest => search.latest(&self.capacity),
            Placement::LowestCost => None,
        };
        let start = found.unwrap_or_else(|| search.lowest_peak(&self.capacity));
        self.check(shape, start).map(|()| start)
    }

    pub fn load(&self) -> &Skyline {
        &self.load
    }

    pub fn resize(&mut self, capacity: Resources) {
        self.capacity = capacity;
    }

    /// Adds `shape`, beginning at a start that [`Self::place`] gave.
    pub fn book(&mut self, shape: &Skyline, start: Millis) {
        (shape.shifted(start).and_then(|booking| self.load.add_steps(&booking)))
            .expect("a load within the capacity cannot overflow");
    }

    /// Undoes a [`Self::book`] with the same arguments.
    pub fn release(&mut self, shape: &Skyline, start: Millis) {
        (shape.shifted(start).and_then(|booking| self.load.remove_steps(&booking)))
            .expect("only what was booked is released");
    }

    /// Reports the shortfall that is largest as a share of the capacity, at its first occurrence.
    fn check(&self, shape: &Skyline, start: Millis) -> Result<(), NoRoom> {
        let mut worst: Option<(f64, Resource, Range<Millis>, &Resources, u64)> = None;
        for (step, needed) in shape.steps() {
            let step = start + step.start..start + step.end;
            let free = self.capacity.minus(&self.load.window_max(step.clone()));
            for (resource, short) in needed.minus(&free).iter() {
                let share = short as f64 / self.capacity.get(&resource) as f64;
                if worst.as_ref().is_none_or(|(most, ..)| share > *most) {
                    let free = free.get(&resource);
                    worst = Some((share, resource, step.clone(), needed, free));
                }
            }
        }
        let Some((_, resource, step, needed, free)) = worst else { return Ok(()) };
        let (needed, fullest) = (needed.get(&resource), self.capacity.get(&resource) - free);
        let when = (self.load.overlapping(step.clone()))
            .find(|(_, load)| fullest > 0 && load.get(&resource) == fullest)
            .map_or(step.clone(), |(when, _)| when.start.max(step.start)..when.end.min(step.end));
        Err(NoRoom::Short(Box::new(Shortfall {
            resource: resource.key().into(),
            from: Timestamp(when.start),
            to: Timestamp(when.end),
            needed: resource.to_number(needed),
            available: resource.to_number(free),
            short_by: resource.to_number(needed - free),
        })))
    }
}

#[cfg(test)]
mod tests;

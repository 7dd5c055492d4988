//! Why something cannot be booked, and what would work.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::stages::MAX_WAVES;
use crate::model::time::{Duration, Timestamp};
use crate::model::{Millis, ReservationId, Resource, Resources, Skyline};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Limit {
    /// The queue's capacity.
    Capacity,
    /// The same, while some nodes are under maintenance.
    Maintenance,
    /// The sum has room, but the containers do not pack onto the nodes.
    Nodes,
    /// What one user may book at a time.
    User,
    /// What one user may book on average. The amounts are averages over the interval.
    UserAverage,
}

impl Limit {
    /// What follows "so much is free".
    pub fn qualifier(self) -> &'static str {
        match self {
            Self::Capacity => "",
            Self::Maintenance => " during maintenance",
            Self::Nodes => " in whole containers on the nodes",
            Self::User => " within the limit for one user",
            Self::UserAverage => " within the average for one user",
        }
    }
}

/// What is missing for a booking to fit.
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
    pub limit: Limit,
}

impl Shortfall {
    pub(super) fn new(
        limit: Limit,
        resource: &Resource,
        when: Range<Millis>,
        needed: u64,
        free: u64,
    ) -> Self {
        Self {
            resource: resource.key().into(),
            from: Timestamp(when.start),
            to: Timestamp(when.end),
            needed: resource.to_number(needed),
            available: resource.to_number(free),
            short_by: resource.to_number(needed.saturating_sub(free)),
            limit,
        }
    }

    /// One of its amounts, with a unit.
    pub fn describe(&self, amount: &serde_json::Number) -> String {
        let resource = Resource::from_key(&self.resource);
        resource.describe(amount.as_f64().and_then(|n| resource.amount_of(n).ok()).unwrap_or(0))
    }

    /// Where `shape` from `start` and `load` exceed `capacity` by most, as a share of it.
    pub(super) fn worst(
        limit: Limit,
        load: &Skyline,
        shape: &Skyline,
        start: Millis,
        capacity: &Resources,
    ) -> Option<Self> {
        let mut worst: Option<(f64, Resource, Range<Millis>, u64)> = None;
        for (step, needed) in shape.steps().filter(|(_, needed)| **needed != Resources::default()) {
            let step = start + step.start..start + step.end;
            for (resource, short) in
                load.window_max(step.clone()).plus(needed).minus(capacity).iter()
            {
                let share = short as f64 / capacity.get(&resource) as f64;
                if worst.as_ref().is_none_or(|(most, ..)| share > *most) {
                    worst = Some((share, resource.clone(), step.clone(), needed.get(&resource)));
                }
            }
        }
        let (_, resource, step, needed) = worst?;
        let fullest = load.window_max(step.clone()).get(&resource);
        let when = (load.overlapping(step.clone()))
            .find(|(_, load)| fullest > 0 && load.get(&resource) == fullest)
            .map_or(step.clone(), |(when, _)| when.start.max(step.start)..when.end.min(step.end));
        Some(Self::new(
            limit,
            &resource,
            when,
            needed,
            capacity.get(&resource).saturating_sub(fullest),
        ))
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, needed, available, short_by, limit, .. } = self;
        let [needed, available, short_by] = [needed, available, short_by].map(|n| self.describe(n));
        let within = limit.qualifier();
        write!(f, "it is short by {short_by} from {from} to {to}")?;
        write!(f, " ({needed} needed, {available} free{within})")
    }
}

/// Why a plan has no place for a demand.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum NoPlace {
    #[error("it lasts {needed}, but only {available} is left between its arrival and its deadline")]
    Window { needed: Duration, available: Duration },
    #[error("it lasts {needed}, but {pipeline:?}, which it depends on, is booked until {until}")]
    Upstream { needed: Duration, pipeline: String, until: Timestamp },
    #[error("its gangs would run in more than {MAX_WAVES} waves; book fewer, longer ones")]
    Waves,
    #[error("{0}")]
    Short(Box<Shortfall>),
}

/// A booking that holds what is short, when it is short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Competitor {
    pub reservation: ReservationId,
    pub occurrence: u32,
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) struct NoRoom {
    pub queue: String,
    /// Of the occurrence that does not fit, if the reservation recurs.
    pub arrival: Option<Timestamp>,
    pub miss: NoPlace,
    /// The largest first.
    pub competing: Vec<Competitor>,
    /// Its own other occurrences hold some of that room.
    pub overlaps_itself: bool,
    /// The first start from its arrival on at which it would fit, were its deadline later.
    pub earliest: Option<Range<Timestamp>>,
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no room in queue {:?}", self.queue)?;
        self.arrival
            .iter()
            .try_for_each(|at| write!(f, " for the occurrence that arrives at {at}"))?;
        write!(f, ": {}", self.miss)?;
        if self.overlaps_itself {
            write!(f, "; its own occurrences overlap")?;
        }
        for (at, Competitor { reservation, name, .. }) in self.competing.iter().enumerate() {
            let lead = if at == 0 { "; it competes with reservation" } else { "," };
            write!(f, "{lead} {reservation} ({name})")?;
        }
        match &self.earliest {
            Some(Range { start, end }) => {
                write!(f, "; the earliest that it could run is {start} to {end}")
            }
            None if self.miss == NoPlace::Waves => Ok(()),
            None => write!(f, "; it fits at no later time either"),
        }
    }
}

//! A reservation is what was asked for. A booking is where one of its occurrences went.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Demand, Placement, Shape};
use crate::estimate::Options;
use crate::model::time::{Timestamp, weekday};
use crate::model::{
    BookingId, InvalidInput, Millis, Recurrence, ReservationId, Skyline, check_name, invalid,
};

/// A caller's own name for a request, which makes sending it again harmless.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IdempotencyKey {
    /// Who gave it. Two users may choose the same name.
    pub user: Option<String>,
    pub name: String,
    /// Tells a retry from another request under the same name.
    pub digest: String,
}

impl IdempotencyKey {
    /// What sets it apart from every other key.
    pub fn identity(&self) -> (Option<String>, String) {
        (self.user.clone(), self.name.clone())
    }
}

/// How a need was worked out from a pipeline's estimate.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sizing {
    /// Those of the request, and then of the config at the time. No later config changes them.
    pub options: Options,
    /// The jobs in a run, if the user gave a number.
    pub jobs: Option<u32>,
    /// The need is worked out again whenever the pipeline's history changes.
    pub follows: bool,
    /// Each step has an estimate and a place of its own.
    pub by_step: bool,
    /// Its queue had a shared margin when it was made or last updated.
    pub shares_margin: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Timing {
    Once { arrival_ms: Millis, deadline_ms: Millis },
    Repeats(Recurrence),
}

/// What a run needs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Need {
    pub usual: Demand,
    /// Where it differs, by the day of the arrival in UTC, from 0 for Monday.
    pub on_days: BTreeMap<usize, Demand>,
    /// Once this many applications have succeeded, the run is over.
    pub jobs: u32,
}

impl Need {
    /// A run is taken to have as many jobs as the largest of this many recent ones.
    pub const RECENT_RUNS: usize = 3;

    /// About how many change points its most detailed day has, and at least one.
    pub(super) fn points(&self) -> usize {
        let points = |demand: &Demand| match demand {
            Demand::Whole(shape) => shape.skyline.points().len(),
            Demand::Stages(_, stages) => 2 * stages.len(),
            Demand::Steps(steps) => {
                steps.iter().map(|step| step.shape.skyline.points().len()).sum()
            }
        };
        self.on_days.values().chain([&self.usual]).map(points).fold(1, usize::max)
    }

    pub fn at(&self, arrival_ms: Millis) -> &Demand {
        self.on_days.get(&weekday(arrival_ms)).unwrap_or(&self.usual)
    }
}

impl From<Demand> for Need {
    fn from(usual: Demand) -> Self {
        Self { usual, on_days: BTreeMap::new(), jobs: 1 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Definition {
    pub name: Option<String>,
    pub pipeline: Option<String>,
    pub queue: String,
    pub label: Option<String>,
    pub user: Option<String>,
    /// When capacity is lost, the lowest is dropped first.
    pub priority: i32,
    pub placement: Placement,
    pub timing: Timing,
    pub need: Need,
    /// Where the need does not fit, its beginning is better than nothing.
    pub or_less: bool,
    /// `None` where the need was given as a skyline or as stages.
    pub sizing: Option<Sizing>,
    pub key: Option<IdempotencyKey>,
}

impl Definition {
    pub fn check(&self) -> Result<(), InvalidInput> {
        let key = self.key.as_ref().map(|key| key.name.clone());
        for (what, name) in [
            ("name", &self.name),
            ("pipeline", &self.pipeline),
            ("user", &self.user),
            ("key", &key),
        ] {
            name.iter().try_for_each(|name| check_name(what, name))?;
        }
        match &self.timing {
            _ if self.need.jobs == 0 => Err("jobs is 0; expected 1 or more".into()),
            Timing::Once { .. } => Ok(()),
            Timing::Repeats(recurrence) => recurrence.check(),
        }
    }

    pub fn recurrence(&self) -> Option<&Recurrence> {
        match &self.timing {
            Timing::Once { .. } => None,
            Timing::Repeats(recurrence) => Some(recurrence),
        }
    }

    /// Whether it is resized as its pipeline's estimate changes.
    pub fn follows(&self) -> bool {
        self.sizing.as_ref().is_some_and(|sizing| sizing.follows)
    }

    /// The number of jobs in a run, if the user gave one.
    pub fn jobs_given(&self) -> Option<u32> {
        match &self.sizing {
            Some(sizing) => sizing.jobs,
            None => Some(self.need.jobs).filter(|jobs| *jobs != self.need.usual.usual_jobs()),
        }
    }

    /// What to call it.
    pub fn title(&self) -> &str {
        self.name.as_deref().or(self.pipeline.as_deref()).unwrap_or("unnamed")
    }

    pub(super) fn user(&self) -> &str {
        self.user.as_deref().unwrap_or_default()
    }
}

pub(super) fn check_window(window: &Range<Millis>, now: Millis) -> Result<(), InvalidInput> {
    match Timestamp(window.end) {
        deadline if window.is_empty() => {
            Err(invalid!("the deadline, {deadline}, is not after the arrival"))
        }
        deadline if deadline.0 <= now => Err(invalid!("the deadline, {deadline}, has passed")),
        _ => Ok(()),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reservation {
    pub id: ReservationId,
    pub definition: Arc<Definition>,
    pub accepted_ms: Millis,
    pub cancelled: bool,
    /// The number of its newest occurrence.
    pub last_occurrence: u32,
    /// The arrival of the first occurrence that is still beyond the horizon.
    pub next_arrival_ms: Option<Millis>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BookingStatus {
    Placed,
    /// Its run is over, and the rest was freed.
    Finished,
    /// It has no room. It is placed again as soon as there is some.
    #[default]
    Dropped,
    Skipped,
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Booking {
    pub id: BookingId,
    /// From its arrival to its deadline. The whole shape lies within it.
    pub window: Range<Millis>,
    pub status: BookingStatus,
    pub start_ms: Millis,
    /// Counted from `start_ms`. It is in the plan while the status is placed or finished.
    pub shape: Arc<Shape>,
    /// What its run needs does not fit, so it has the beginning of that, or an earlier estimate.
    pub undersized: bool,
    /// An application has joined it, so it no longer moves once it has begun.
    pub joined: bool,
    pub jobs_done: u32,
    pub extended: bool,
    /// Its run is behind, and there was no room to extend it.
    pub at_risk: bool,
    /// Its deadline has passed.
    pub closed: bool,
    /// Applications were still live at its deadline.
    pub late: bool,
}

impl Booking {
    pub fn end_ms(&self) -> Millis {
        self.start_ms + self.shape.length()
    }

    pub fn in_plan(&self) -> bool {
        matches!(self.status, BookingStatus::Placed | BookingStatus::Finished)
    }

    pub fn has_begun(&self, now: Millis) -> bool {
        self.joined && self.start_ms <= now
    }

    /// What it promises its applications, in absolute time.
    pub fn guarantee(&self) -> Skyline {
        self.shape
            .skyline
            .shifted(self.start_ms)
            .ok()
            .filter(|_| self.in_plan())
            .unwrap_or_default()
    }
}

//! What a simulation found.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::engine::EngineError;
use crate::model::{Millis, Resources, Skyline};
use crate::plan::{CalendarError, Limit, NoPlace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Policy {
    /// No reservations.
    None,
    /// The highest peak of the recent runs, for as long as the longest.
    Peak,
    Skyline,
    /// No reservations. Work with a deadline has a queue of its own, which preempts all others.
    Priority,
}

impl Policy {
    pub const ALL: [Self; 4] = [Self::None, Self::Peak, Self::Skyline, Self::Priority];

    /// Whether it books, and tells the scheduler of deadlines and earlier runs.
    pub(super) fn uses_history(self) -> bool {
        matches!(self, Self::Peak | Self::Skyline)
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Simulation {
    pub cluster: Size,
    /// Runs that were replayed, with or without a deadline.
    pub replayed: usize,
    /// Runs with a deadline that they would miss even on the empty cluster.
    pub impossible: usize,
    /// The first 1,000 of those.
    pub impossible_runs: Vec<ImpossibleRun>,
    /// Runs that were not replayed, because the cluster could never run them.
    pub left_out: usize,
    /// The first 1,000 of those, each with the job that does not fit and why.
    pub left_out_runs: Vec<String>,
    pub warnings: Vec<String>,
    pub policies: Vec<Results>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct ImpossibleRun {
    pub pipeline: String,
    pub run: String,
    /// With no waiting. If it is within the window, the cluster is too narrow for it.
    pub length_ms: Millis,
    /// From its submission to its deadline.
    pub window_ms: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Size {
    pub nodes: usize,
    pub capacity: Resources,
    /// Mean demand over capacity, in the scarcer resource.
    pub load: f64,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Results {
    pub policy: Policy,
    /// Runs with a deadline that can be met.
    pub runs: usize,
    /// Of those, the ones that ended after it.
    pub missed: usize,
    /// Of those too, the ones whose booking was refused.
    pub refused: usize,
    pub refusals: BTreeMap<Shortage, usize>,
    /// The area that was asked for over the area that those runs were allocated, as a geometric mean.
    pub reserved_over_used: Option<f64>,
    /// The share of the scarcer resource that did work which was not lost, until the last run
    /// ended.
    pub utilisation: f64,
    /// Containers that made way for others.
    pub preempted: u64,
    /// Work that was preempted or on a failed node, as a share of all that there was to do.
    pub work_lost: f64,
    pub best_effort: Waits,
    /// Null if no job had a preference.
    pub locality: Option<Locality>,
    /// Null unless it was searched for, or if no cluster is large enough.
    pub smallest: Option<Size>,
    /// Those that missed a deadline, the worst first.
    pub pipelines: Vec<Misses>,
    /// What all runs held, and what those with a deadline did.
    #[serde(skip)]
    pub usage: [Skyline; 2],
}

/// Why a booking was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shortage {
    /// It is longer than the time to its deadline.
    Time,
    /// The plan, or its user's part of that, is too full.
    Capacity,
    /// Its containers do not fit on the nodes.
    Nodes,
}

impl From<&EngineError> for Shortage {
    fn from(refusal: &EngineError) -> Self {
        match refusal {
            EngineError::Calendar(CalendarError::NoRoom(no_room)) => match &no_room.miss {
                NoPlace::Window { .. } | NoPlace::Upstream { .. } => Self::Time,
                NoPlace::Short(short) if short.limit == Limit::Nodes => Self::Nodes,
                _ => Self::Capacity,
            },
            _ => Self::Nodes,
        }
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Misses {
    pub pipeline: String,
    pub runs: usize,
    pub missed: usize,
    pub refused: usize,
}

/// Of the runs without a deadline.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct Waits {
    pub runs: usize,
    /// From submission to the first container.
    pub mean_wait_ms: Millis,
    pub p95_wait_ms: Millis,
    /// How much later they ended than if they had never waited.
    pub mean_delay_ms: Millis,
}

/// Shares of all containers.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Locality {
    pub node_local: f64,
    pub rack_local: f64,
    pub off_switch: f64,
}

/// To four places, so that the last bits of a sum never show.
pub(super) fn rounded(share: f64) -> f64 {
    (share * 1e4).round() / 1e4
}

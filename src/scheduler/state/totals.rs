//! Counters of what has happened to each account's applications and containers.

use derive_more::AddAssign;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::LocalityLevel;
use crate::model::{Millis, Sums};
use crate::scheduler::{Container, Exit, Outcome};

/// Counted since the server started, with what was live then.
#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign, Serialize, Deserialize, ToSchema)]
#[schema(as = Counts)]
pub(crate) struct EventCounts {
    pub applications_submitted: u64,
    pub applications_succeeded: u64,
    pub applications_failed: u64,
    pub applications_killed: u64,
    /// How many have got a first container, and how long they waited for it in all.
    pub applications_started: u64,
    pub first_container_wait_ms: u64,
    pub containers_allocated: u64,
    /// On a host that the request named.
    pub containers_node_local: u64,
    /// In a rack that it named, or in that of a host that it named.
    pub containers_rack_local: u64,
    /// Anywhere else, or without a preference.
    pub containers_off_switch: u64,
    /// Ended for any reason, including the two below.
    pub containers_released: u64,
    pub containers_preempted: u64,
    pub containers_lost: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Totals {
    #[serde(flatten)]
    pub counts: EventCounts,
    /// The sizes of the preempted containers, by resource.
    pub preempted: Sums,
    /// Their sizes times the seconds that they had run, which is the work that was lost.
    pub preempted_seconds: Sums,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.counts += other.counts;
        self.preempted.add_all(&other.preempted);
        self.preempted_seconds.add_all(&other.preempted_seconds);
    }

    pub(super) fn count_start(&mut self, waited: Millis) {
        self.counts.applications_started += 1;
        self.counts.first_container_wait_ms += waited.max(0).unsigned_abs();
    }

    pub(super) fn count_finished(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Succeeded => &mut self.counts.applications_succeeded,
            Outcome::Failed => &mut self.counts.applications_failed,
            Outcome::Killed => &mut self.counts.applications_killed,
        } += 1;
    }

    pub(super) fn count_allocated(&mut self, locality: LocalityLevel) {
        self.counts.containers_allocated += 1;
        *match locality {
            LocalityLevel::Host => &mut self.counts.containers_node_local,
            LocalityLevel::Rack => &mut self.counts.containers_rack_local,
            LocalityLevel::Anywhere => &mut self.counts.containers_off_switch,
        } += 1;
    }

    pub(super) fn count_ended(&mut self, container: &Container, at: Millis, exit: Exit) {
        self.counts.containers_released += 1;
        self.counts.containers_lost += u64::from(exit == Exit::Lost);
        if exit == Exit::Preempted {
            self.counts.containers_preempted += 1;
            let seconds = (at - container.start_ms).max(0) as f64 / 1000.0;
            self.preempted.add(&container.resources, 1.0);
            self.preempted_seconds.add(&container.resources, seconds);
        }
    }
}

//! What a deadline means for an application, going by its pipeline's earlier runs.
//!
//! An application is *urgent* while it has a deadline that it can still meet.

use super::{Application, Request};
use crate::estimate::bulk;
use crate::model::Millis;

/// Work stops waiting while it has this many times what a slow run needs.
const CAUTION: f64 = 1.5;

/// The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// The bits of its run's area times the time that it was given. So small runs go first, which
    /// lets most finish when not all can, and of equal ones that with least slack.
    Urgent(u64),
    Ordinary,
}

impl Application {
    /// From when it can no longer meet its deadline. Starting too late does not change that.
    pub(super) fn hopeless_ms(&self) -> Option<Millis> {
        let deadline = self.deadline_ms?;
        let last_chance = deadline - self.profile.map_or(0, |profile| profile.shortest_job_ms);
        Some(if self.start_ms.is_some_and(|at| at < last_chance) { deadline } else { last_chance })
    }

    pub(super) fn is_urgent(&self, now: Millis) -> bool {
        self.hopeless_ms() > Some(now)
    }

    pub(super) fn urgency(&self, now: Millis) -> Urgency {
        let Some(deadline) = self.deadline_ms.filter(|_| self.is_urgent(now)) else {
            return Urgency::Ordinary;
        };
        let allowed = (deadline - self.submit_ms).max(1);
        // With no history, its first request is taken to last for half of that time.
        let guess = |first: &Request| {
            let length = first.duration_ms.unwrap_or(allowed / 2);
            bulk(&first.resources) * first.containers as f64 * length as f64
        };
        let area = self.profile.map(|profile| profile.area);
        let area = area.or_else(|| Some(guess(&self.asks.first()?.request))).unwrap_or_default();
        Urgency::Urgent((area * allowed as f64).to_bits())
    }

    /// How long a request's containers should run: as it states, or else as earlier jobs did.
    pub(super) fn expected_ms(&self, request: &Request) -> Option<Millis> {
        request.duration_ms.or(self.profile.map(|profile| profile.longest_job_ms))
    }

    /// Until when a request can wait for room, and a slow run still meet the deadline. It is the
    /// submission if nothing is known of its length.
    pub(super) fn latest_start_ms(&self, request: &Request) -> Option<Millis> {
        let (deadline, run) = (self.deadline_ms?, self.profile.map(|profile| profile.length_ms));
        let needed = self.expected_ms(request).max(run);
        Some(needed.map_or(self.submit_ms, |needed| deadline - (needed as f64 * CAUTION) as Millis))
    }
}

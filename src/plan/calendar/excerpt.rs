//! The calendar as others see it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Calendar;
use crate::model::{Millis, Resources, Skyline};
use crate::plan::{Booking, PlanEventKind, Reservation};

/// The scheduler looks no further ahead than this many rises.
const MAX_RISES: usize = 1000;

/// One plan over some time.
pub(crate) struct PlanExcerpt {
    pub capacity: Resources,
    /// What is booked, and what maintenance takes out, in absolute time.
    pub load: Skyline,
    pub closed: Skyline,
    /// The first few whose deadline has not passed, in order of start, and how many there are.
    pub bookings: Vec<(Reservation, Booking)>,
    pub count: usize,
}

/// The bookings that are still to run. Each counts once, in the worst state that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct StateCounts {
    pub placed: u64,
    pub undersized: u64,
    pub at_risk: u64,
    pub dropped: u64,
}

/// What there is to alert on.
#[derive(Debug, Default)]
pub(crate) struct BookingCounts {
    /// For each reservable queue.
    pub bookings: BTreeMap<String, StateCounts>,
    /// Since the server started. Each occurrence counts.
    pub events: BTreeMap<PlanEventKind, u64>,
}

impl Calendar {
    pub fn capacity(&self, queue: &str, label: &Option<String>) -> Option<&Resources> {
        let partition =
            self.partitions.get(label).filter(|p| p.supply.queues.contains_key(queue))?;
        Some(&partition.plans[queue].capacity)
    }

    /// Each moment within `window` at which a booking rises, with all that its partition has then.
    pub fn rises(&self, label: Option<&str>, window: Range<Millis>) -> Vec<(Millis, Resources)> {
        let partition = self.partitions.get(&label.map(String::from));
        partition
            .into_iter()
            .flat_map(|partition| partition.rises(window.clone()))
            .take(MAX_RISES)
            .collect()
    }

    /// The queue must have a [`Self::capacity`].
    pub fn excerpt(
        &self,
        queue: &str,
        label: &Option<String>,
        window: Range<Millis>,
        most: usize,
    ) -> PlanExcerpt {
        let plan = &self.partitions[label].plans[queue];
        let shown = |booking: &&Booking| {
            let when = if booking.in_plan() {
                booking.start_ms..booking.end_ms()
            } else {
                booking.window.clone()
            };
            let owner = || &self.reservations[&booking.id.reservation].definition;
            when.start < window.end
                && window.start < when.end
                && (&*owner().queue, &owner().label) == (queue, label)
        };
        let near = self.open.overlapping(window.clone()).map(|id| &self.bookings[&id]);
        let mut bookings: Vec<_> = near.filter(shown).collect();
        bookings.sort_by_key(|booking| (booking.start_ms, booking.id));
        let whole = |booking: &&Booking| {
            (self.reservations[&booking.id.reservation].clone(), (*booking).clone())
        };
        PlanExcerpt {
            capacity: plan.capacity.clone(),
            load: plan.load.window(window.clone()),
            closed: plan.closed.clipped(window.clone()),
            count: bookings.len(),
            bookings: bookings.iter().take(most).map(whole).collect(),
        }
    }

    /// Each plan whose load at this moment is not the sum of its bookings, in words.
    pub fn mismatches(&self) -> Vec<String> {
        let mut sums = BTreeMap::<_, Resources>::new();
        let near = self.open.overlapping(self.now..self.now + 1).filter_map(|id| self.booking(id));
        for (owner, booking) in near.filter(|(_, booking)| booking.in_plan()) {
            let sum = sums.entry((&owner.label, &owner.queue)).or_default();
            *sum = sum.plus(&booking.shape.skyline.at(self.now - booking.start_ms));
        }
        let mut found = Vec::new();
        for (label, partition) in &self.partitions {
            for (queue, plan) in &partition.plans {
                let (load, sum) = (plan.load.at(self.now), sums.remove(&(label, queue)));
                if load != sum.unwrap_or_default() {
                    found.push(format!("the plan of {queue:?} holds {load}, unlike its bookings"));
                }
            }
        }
        found
    }

    pub fn booking_counts(&self) -> BookingCounts {
        let queues = self.partitions.values().flat_map(|partition| partition.supply.queues.keys());
        let states = |queue| self.states.get(queue).copied().unwrap_or_default();
        let bookings = queues.map(|queue| (queue.clone(), states(queue))).collect();
        BookingCounts { bookings, events: self.event_counts.clone() }
    }
}

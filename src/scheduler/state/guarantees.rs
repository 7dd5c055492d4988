//! What each booking guarantees its live applications, and how much of that they use.
//!
//! Invariant: a booking is here exactly while it has a live application.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use super::{AskView, PartitionId, Sign};
use crate::model::{Amount, ApplicationId, BookingId, Millis, Resources, Skyline};
use crate::scheduler::Application;

#[derive(Debug, Default)]
pub(crate) struct Guarantee {
    /// In absolute time. It is empty once the booking is over, which leaves ordinary work.
    pub skyline: Skyline,
    pub partition: PartitionId,
    pub used: Resources,
    /// What preemption is making room for.
    promised: Resources,
    applications: BTreeSet<(Reverse<i32>, ApplicationId)>,
}

impl Guarantee {
    /// In order of priority, and then of age.
    pub fn applications(&self) -> impl Iterator<Item = ApplicationId> {
        self.applications.iter().map(|(_, id)| *id)
    }

    /// What is booked at some time, beyond what is used now.
    pub fn unused_at(&self, at: Millis) -> Resources {
        self.skyline.at(at).minus(&self.used)
    }

    /// How many more of an ask's containers it covers at some time, beyond those promised.
    pub fn owed(&self, ask: AskView, at: Millis) -> u64 {
        ask.unpromised_in(&self.unused_at(at).minus(&self.promised))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Guarantees {
    by_booking: BTreeMap<BookingId, Guarantee>,
}

impl Index<BookingId> for Guarantees {
    type Output = Guarantee;

    fn index(&self, id: BookingId) -> &Guarantee {
        &self.by_booking[&id]
    }
}

impl Guarantees {
    pub fn get(&self, id: BookingId) -> Option<&Guarantee> {
        self.by_booking.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (BookingId, &Guarantee)> {
        self.by_booking.iter().map(|(id, guarantee)| (*id, guarantee))
    }

    /// When an ask's booking starts, if that is still to come. Until then the ask does not even
    /// borrow, since the estimate holds only if the run starts with the booking.
    pub fn future_start(&self, ask: AskView, now: Millis) -> Option<Millis> {
        Some(self[ask.booking?].skyline.span().start).filter(|start| *start > now)
    }

    /// How much of what runs in a partition is within bookings.
    pub fn covered(&self, partition: PartitionId, now: Millis) -> Resources {
        let own = self.by_booking.values().filter(|guarantee| guarantee.partition == partition);
        own.map(|guarantee| guarantee.used.lower(&guarantee.skyline.at(now))).sum()
    }

    pub(super) fn join(&mut self, application: &Application) {
        if let Some(id) = application.booking {
            let member = (Reverse(application.priority), application.id);
            self.by_booking.entry(id).or_default().applications.insert(member);
        }
    }

    pub(super) fn leave(&mut self, application: &Application) {
        let Some(id) = application.booking else { return };
        let members = &mut self.by_booking.entry(id).or_default().applications;
        members.remove(&(Reverse(application.priority), application.id));
        if members.is_empty() {
            self.by_booking.remove(&id);
        }
    }

    pub(super) fn set(&mut self, id: BookingId, partition: PartitionId, skyline: Skyline) {
        if let Some(guarantee) = self.by_booking.get_mut(&id) {
            (guarantee.partition, guarantee.skyline) = (partition, skyline);
        }
    }

    pub(super) fn count_used(&mut self, id: Option<BookingId>, amount: &Resources, sign: Sign) {
        if let Some(guarantee) = id.and_then(|id| self.by_booking.get_mut(&id)) {
            sign.apply(&mut guarantee.used, amount);
        }
    }

    pub(super) fn count_promised(&mut self, id: Option<BookingId>, amount: &Resources, sign: Sign) {
        if let Some(guarantee) = id.and_then(|id| self.by_booking.get_mut(&id)) {
            sign.apply(&mut guarantee.promised, amount);
        }
    }
}

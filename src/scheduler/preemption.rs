//! Clears room for work that is owed it: notice, a grace period, and then eviction.
//!
//! The room is held from the notice on. A container is evicted only if its room is still needed
//! when the time comes, and otherwise its notice is withdrawn.

use std::collections::BTreeMap;

use super::nodes::{Locality, NodeIx, Spots};
use super::offer::total;
use super::victims::Survey;
use super::{AskId, Event, Exit, Scheduler};
use crate::model::{BookingId, ContainerId, Millis, Resources};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    Booking(BookingId),
    Starved,
}

/// Room on one node, and who must leave for it.
#[derive(Debug, Default)]
pub(super) struct Site {
    pub node: NodeIx,
    pub count: u64,
    pub victims: Vec<ContainerId>,
}

#[derive(Debug)]
pub(super) struct Clearing {
    pub ask: AskId,
    pub cause: Cause,
    pub due_ms: Millis,
    /// Cheapest first.
    pub sites: Vec<Site>,
}

impl Clearing {
    pub fn count(&self) -> u64 {
        self.sites.iter().map(|site| site.count).sum()
    }

    fn spots(&self) -> impl Iterator<Item = (NodeIx, u64)> {
        self.sites.iter().map(|site| (site.node, site.count))
    }

    /// Keeps the cheapest `count` containers.
    fn truncate(&mut self, mut count: u64) {
        self.sites.retain_mut(|site| {
            site.count = site.count.min(count);
            count -= site.count;
            site.count > 0
        });
    }
}

impl Scheduler {
    /// Sets about clearing room for up to `count` containers of an ask, and returns for how many.
    pub(super) fn clear(
        &mut self,
        survey: &mut Survey,
        ask: AskId,
        cause: Cause,
        count: u64,
    ) -> u64 {
        if count == 0 {
            return 0;
        }
        let sites = survey.find(self, ask, cause, count);
        let clearing = Clearing { ask, cause, due_ms: survey.at, sites };
        let found = clearing.count();
        for victim in clearing.sites.iter().flat_map(|site| &site.victims) {
            if !self.noticed.contains(victim) {
                self.notify(*victim, Some(clearing.due_ms));
            }
        }
        self.keep_clearing(clearing);
        found
    }

    /// Starts what room has been cleared for, and evicts the containers whose notice is up.
    pub(super) fn serve_clearings(&mut self) {
        // Each clearing is first served on its own nodes, where it yields only to older ones. After
        // that it may use free room anywhere, which spares some of its victims.
        for mut clearing in self.lift_clearings(|_| true) {
            clearing.truncate(self.still_owed(&clearing));
            self.start_on_sites(&mut clearing, false);
            self.keep_clearing(clearing);
        }
        for mut clearing in std::mem::take(&mut self.clearings) {
            self.start_elsewhere(&mut clearing);
            self.clearings.push(clearing);
        }

        let now = self.now;
        for mut clearing in self.lift_clearings(|_| true) {
            if clearing.due_ms <= now {
                clearing.truncate(self.still_owed(&clearing));
                self.start_on_sites(&mut clearing, true);
            } else {
                self.keep_clearing(clearing);
            }
        }
        self.withdraw_notices();
    }

    /// Takes some clearings out of the books, oldest first.
    pub(super) fn lift_clearings(&mut self, which: impl Fn(&Clearing) -> bool) -> Vec<Clearing> {
        let lifted: Vec<_> = self.clearings.extract_if(.., |clearing| which(clearing)).collect();
        lifted.iter().for_each(|clearing| self.promise(clearing, false));
        lifted
    }

    fn keep_clearing(&mut self, clearing: Clearing) {
        if clearing.count() > 0 {
            self.promise(&clearing, true);
            self.pass_at(clearing.due_ms);
            self.clearings.push(clearing);
        }
    }

    /// For a clearing that is not counted as promised.
    fn still_owed(&self, clearing: &Clearing) -> u64 {
        let owed = match clearing.cause {
            Cause::Booking(id) => {
                self.owed_by_booking(clearing.ask, id, clearing.due_ms.max(self.now))
            }
            Cause::Starved => self.owed_by_queue(clearing.ask),
        };
        if clearing.count() < self.ask_of(clearing.ask).0.least() { 0 } else { owed }
    }

    /// How many of a clearing's containers could start now, if they had room.
    fn startable(&self, clearing: &Clearing) -> u64 {
        let (ask, progress) = self.ask_of(clearing.ask);
        match clearing.cause {
            Cause::Booking(_) if self.booking_begins(clearing.ask).is_some() => 0,
            Cause::Booking(_) => u64::MAX,
            Cause::Starved => {
                let rooms = self.queues.headroom(progress.share);
                rooms
                    .map(|(_, room)| ask.request.resources.count_in(&room))
                    .min()
                    .unwrap_or(u64::MAX)
            }
        }
    }

    /// With `evict`, victims go one by one for as long as their room is lacking.
    fn start_on_sites(&mut self, clearing: &mut Clearing, evict: bool) {
        let request = self.ask_of(clearing.ask).0.request.clone();
        let mut spots = Spots::new();
        for at in 0..clearing.sites.len() {
            let site = &clearing.sites[at];
            let ready = |scheduler: &Self| {
                let room = request.resources.count_in(&scheduler.nodes[site.node].free());
                room.min(site.count).min(scheduler.startable(clearing) - total(&spots))
            };
            for victim in site.victims.iter().filter(|_| evict) {
                if ready(self) < site.count {
                    self.evict(*victim, Exit::Preempted);
                }
            }
            spots.push((site.node, ready(self)));
        }
        if total(&spots) >= self.ask_of(clearing.ask).0.least() {
            self.start(clearing.ask, &spots);
            clearing.sites.iter_mut().zip(spots).for_each(|(site, (_, count))| site.count -= count);
            clearing.sites.retain(|site| site.count > 0);
        }
    }

    fn start_elsewhere(&mut self, clearing: &mut Clearing) {
        // A gang may start partly on its own sites.
        let gang = self.ask_of(clearing.ask).0.request.gang;
        if gang {
            self.promise(clearing, false);
        }
        let (ask, progress) = self.ask_of(clearing.ask);
        let count = clearing.count().min(self.startable(clearing));
        let spots = self.nodes.find(progress.partition, &ask.request, Locality::Anywhere, count);
        let found = total(&spots) >= ask.least();
        if found {
            if !gang {
                self.promise(clearing, false);
            }
            self.start(clearing.ask, &spots);
            clearing.truncate(clearing.count() - total(&spots));
        }
        if gang || found {
            self.promise(clearing, true);
        }
    }

    /// Counts a clearing as held on its nodes and as promised to its ask, or stops doing so.
    fn promise(&mut self, clearing: &Clearing, promised: bool) {
        self.mark_held(clearing.ask, clearing.spots(), promised);
        let count = clearing.count();
        let room = self.ask_of(clearing.ask).0.request.resources.map(|amount| amount * count);
        let change =
            |sum: &mut Resources| *sum = if promised { sum.plus(&room) } else { sum.minus(&room) };
        let progress = self.progress(clearing.ask);
        progress.promised =
            if promised { progress.promised + count } else { progress.promised - count };
        let (share, account) = (progress.share, progress.account);
        change(&mut self.queues.shares[share].promised);
        change(&mut self.queues.accounts[account].kept);
        if let Cause::Booking(id) = clearing.cause {
            change(&mut self.bookings.entry(id).or_default().promised);
        }
    }

    /// Leaves each notice at the time of the first clearing that still counts on it.
    fn withdraw_notices(&mut self) {
        let mut needed = BTreeMap::new();
        for clearing in &self.clearings {
            for victim in clearing.sites.iter().flat_map(|site| &site.victims) {
                needed.entry(*victim).or_insert(clearing.due_ms);
            }
        }
        let noticed = self.noticed.clone();
        noticed.into_iter().for_each(|id| self.notify(id, needed.get(&id).copied()));
    }

    fn notify(&mut self, id: ContainerId, due: Option<Millis>) {
        let Some(placed) = self.containers.get_mut(&id) else { return };
        // One that ends by itself in time need not be told.
        let preempt_ms = due.filter(|due| placed.expires_ms().is_none_or(|end| end > *due));
        if std::mem::replace(&mut placed.container.preempt_ms, preempt_ms) != preempt_ms {
            self.events.push(Event::Noticed { container: id, preempt_ms });
        }
        if due.is_some() {
            self.noticed.insert(id)
        } else {
            self.noticed.remove(&id)
        };
    }
}

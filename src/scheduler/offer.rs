//! What an ask may have as ordinary work at this moment, or why it must wait.
//!
//! The pass acts on the answer, and `explain` puts the same answer into words.

use super::nodes::{Locality, Spots};
use super::queues::ShareIx;
use super::{Ask, AskId, PartitionIx, Progress, Rises, Scheduler};
use crate::model::{Amount, Millis, Resources};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wait {
    /// Its booking has not begun.
    Booking {
        until: Millis,
    },
    /// Room is being cleared for all that it waits for.
    Preemption,
    /// Its queue, or one above it, is at its maximum.
    QueueLimit(ShareIx),
    UserLimit,
    NoRoom,
    /// There is room, but further away than it accepts so far.
    Locality {
        until: Millis,
    },
    /// It would still be running when bookings need the room.
    Rise {
        at: Millis,
        until: Millis,
    },
}

impl Wait {
    /// Whether room that is held for another ask could be the cause.
    pub fn may_be_for_a_hold(self) -> bool {
        matches!(self, Self::NoRoom | Self::QueueLimit(_) | Self::UserLimit)
    }
}

impl Scheduler {
    /// Room for up to `most` containers, or for a whole gang.
    pub(super) fn offer(&self, id: AskId, most: u64, rises: Rises) -> Result<Spots, Wait> {
        let (ask, progress) = self.ask_of(id);
        let (size, least) = (&ask.request.resources, ask.least());
        let mut count = (ask.waiting - progress.promised).min(most.max(least));
        let mut limit = |allowed: u64, wait| {
            count = count.min(allowed);
            if count < least { Err(wait) } else { Ok(()) }
        };
        limit(u64::MAX, Wait::Preemption)?;
        if let Some(until) = self.booking_begins(id) {
            return Err(Wait::Booking { until });
        }
        limit(self.queues.user_allowance(progress.account, size, least), Wait::UserLimit)?;
        for (share, room) in self.queues.headroom(progress.share) {
            limit(
                size.count_in(&room.minus(&self.queues.shares[share].held)),
                Wait::QueueLimit(share),
            )?;
        }

        if ask.request.has_places() && !self.nodes.has_room(progress.partition, size) {
            return Err(Wait::NoRoom);
        }
        let (reach, widens) = self.reach(ask, progress);
        let find = |reach, count| {
            let spots = self.nodes.find(progress.partition, &ask.request, reach, count);
            (total(&spots) >= least).then_some(spots)
        };
        let Some(spots) = find(reach, count) else {
            let elsewhere = widens.filter(|_| find(Locality::Anywhere, least).is_some());
            return Err(elsewhere.map_or(Wait::NoRoom, |until| Wait::Locality { until }));
        };
        match self.clear_of_rises(id, total(&spots), rises)? {
            all if all == total(&spots) => Ok(spots),
            fewer => find(reach, fewer).ok_or(Wait::NoRoom),
        }
    }

    /// Delay scheduling: how far an ask will go, and when that widens. The clock starts when it
    /// first passes up room, so time spent behind other work does not use up its patience.
    fn reach(&self, ask: &Ask, progress: &Progress) -> (Locality, Option<Millis>) {
        if ask.request.has_places() && !ask.request.is_strict() {
            let timing = &self.cluster.timing;
            let mut until = progress.waits.locality.unwrap_or(self.now);
            for (reach, delay) in
                [(Locality::Host, timing.host_delay), (Locality::Rack, timing.rack_delay)]
            {
                let mut nodes = self.nodes.suitable(progress.partition, &ask.request, reach);
                if nodes.any(|node| self.nodes[node].is_active()) {
                    until += delay.0;
                }
                if self.now < until {
                    return (reach, Some(until));
                }
            }
        }
        (Locality::Anywhere, None)
    }

    /// How many of `count` containers could run to the end of their duration, beside what is booked
    /// at each rise on the way and the work that is already running.
    ///
    /// Work without a duration is taken to run for ever. But an ask defers to it for only as long
    /// as its own duration, or stating a duration could mean never getting a turn.
    fn clear_of_rises(&self, id: AskId, mut count: u64, rises: Rises) -> Result<u64, Wait> {
        let (ask, progress) = self.ask_of(id);
        let Some(duration) = ask.request.duration_ms else { return Ok(count) };
        let size = &ask.request.resources;
        let share = &self.queues.shares[progress.share];
        // Bookings take from borrowers, and from the unreserved work of their own queue.
        let own = size.count_in(&share.guaranteed.minus(&share.used));
        let safe = if share.settings.reservable { 0 } else { own.min(count) };
        if safe == count {
            return Ok(count);
        }
        let partition = &self.queues.partitions[progress.partition];
        let rises = rises(partition.label.as_deref(), self.now + 1..self.now + duration);
        if rises.is_empty() {
            return Ok(count);
        }

        let defers_until = progress.waits.rise.unwrap_or(self.now) + duration;
        let mut running = match self.now < defers_until {
            true => {
                self.queues.shares[partition.root].used.minus(&self.covered(progress.partition))
            }
            false => partition.timed.clone(),
        };
        let mut endings = self.due.each_ref().map(|due| due.iter().peekable());
        for (at, booked) in rises {
            let room = |running: &Resources| {
                size.count_in(&partition.capacity.minus(&booked.plus(running))).max(safe)
            };
            for ending in &mut endings {
                while room(&running) < count
                    && let Some((_, container)) = ending.next_if(|(due, _)| *due <= at)
                {
                    let placed = &self.containers[container];
                    if placed.booking.is_none()
                        && self.nodes[placed.node].partition == progress.partition
                    {
                        running = running.minus(&placed.container.resources);
                    }
                }
            }
            count = count.min(room(&running));
            if count < ask.least() {
                let until = if self.now < defers_until { at.min(defers_until) } else { at };
                return Err(Wait::Rise { at, until });
            }
        }
        Ok(count)
    }

    /// How much of what runs in a partition is within bookings.
    fn covered(&self, partition: PartitionIx) -> Resources {
        let bookings = self.bookings.values().filter(|booked| booked.partition == partition);
        bookings.map(|booked| booked.used.lower(&booked.skyline.at(self.now))).sum()
    }

    /// Starts the clocks that a wait depends on, and arranges a pass for when it is over.
    pub(super) fn note_wait(&mut self, id: AskId, wait: Wait) {
        let now = self.now;
        match wait {
            Wait::Locality { until } => {
                self.progress(id).waits.locality.get_or_insert(now);
                self.pass_at(until);
            }
            Wait::Rise { until, .. } => {
                self.progress(id).waits.rise.get_or_insert(now);
                self.pass_at(until);
            }
            _ => {}
        }
    }
}

pub(super) fn total(spots: &Spots) -> u64 {
    spots.iter().map(|(_, count)| count).sum()
}

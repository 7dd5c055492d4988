//! Proposes where an ask's containers could start now as ordinary work, or says what blocks them.
//!
//! The pass acts on the answer, and `explain` puts the same answer into words.

use crate::model::{Millis, Resources};
use crate::scheduler::Rises;
use crate::scheduler::state::{
    Allocator, AskId, AskView, ClusterState, LocalityLevel, Placements, QueueId, total,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Blocker {
    BookingNotStarted,
    /// Preemption is already making room for all that it waits for.
    Preempting,
    /// This queue, which is its own or one above it, is at its maximum.
    QueueLimit(QueueId),
    UserLimit,
    NoRoom,
    /// There is room, but further away than it accepts before `until`.
    Locality {
        until: Millis,
    },
    /// It would still be running `at` a time when bookings need the room. It is worth trying again
    /// from `until`.
    BookingRise {
        at: Millis,
        until: Millis,
    },
}

impl Blocker {
    /// Whether another ask's hold could be the cause.
    pub(super) fn may_be_a_hold(self) -> bool {
        matches!(self, Self::NoRoom | Self::QueueLimit(_) | Self::UserLimit)
    }

    /// Starts the timer that this wait depends on, and asks for a pass when the wait is over.
    pub(super) fn start_timer(self, state: &mut Allocator, id: AskId) {
        let now = state.now();
        match self {
            Self::Locality { until } => {
                state.update_timers(id, |timers| _ = timers.passed_up_room.get_or_insert(now));
                state.request_pass(until);
            }
            Self::BookingRise { until, .. } => {
                state.update_timers(id, |timers| _ = timers.deferred_to_booking.get_or_insert(now));
                state.request_pass(until);
            }
            _ => {}
        }
    }
}

/// Nodes for up to `most` containers of an ask, or for the whole of a gang.
pub(crate) fn propose(
    state: &ClusterState,
    id: AskId,
    most: u64,
    rises: Rises,
) -> Result<Placements, Blocker> {
    let (ask, nodes) = (state.ask(id), state.nodes());
    let count = within_limits(state, ask, most)?;
    if ask.request.has_places() && !nodes.has_room(ask.partition, ask.size) {
        return Err(Blocker::NoRoom);
    }
    let (level, relaxes_at) = allowed_locality(state, ask);
    let find = |level, count| state.find_room(ask, level, count);
    let Some(found) = find(level, count) else {
        let until = relaxes_at.filter(|_| find(LocalityLevel::Anywhere, ask.least).is_some());
        return Err(until.map_or(Blocker::NoRoom, |until| Blocker::Locality { until }));
    };
    let count = total(&found[0].1).min(count);
    match fit_beside_bookings(state, ask, count, rises)? {
        all if all == count => Ok(found),
        fewer => find(level, fewer).ok_or(Blocker::NoRoom),
    }
}

/// How many of `most` containers could start if the nodes had room.
fn within_limits(state: &ClusterState, ask: AskView, most: u64) -> Result<u64, Blocker> {
    let queues = state.queues();
    let mut count = most.max(ask.least);
    let mut limit = |allowed: u64, blocker| {
        count = count.min(allowed);
        if count < ask.least { Err(blocker) } else { Ok(()) }
    };
    limit(ask.waiting - ask.promised, Blocker::Preempting)?;
    if state.guarantees().future_start(ask, state.now()).is_some() {
        return Err(Blocker::BookingNotStarted);
    }
    limit(queues.user_allowance(ask.account, ask.size, ask.least), Blocker::UserLimit)?;
    for (queue, room) in queues.headroom(ask.queue) {
        limit(ask.size.count_in(&room.minus(&queues[queue].held)), Blocker::QueueLimit(queue))?;
    }
    Ok(count)
}

/// Delay scheduling: how far from its hosts an ask will go now, and when it will go further. The
/// delay counts from when it first passed up room, so time spent behind other work is not counted.
fn allowed_locality(state: &ClusterState, ask: AskView) -> (LocalityLevel, Option<Millis>) {
    if ask.request.has_places() && !ask.request.is_strict() {
        let (nodes, timing) = (state.nodes(), &state.config().timing);
        let mut until = state.pending().timers(ask.id).passed_up_room.unwrap_or(state.now());
        for (level, delay) in
            [(LocalityLevel::Host, timing.host_delay), (LocalityLevel::Rack, timing.rack_delay)]
        {
            if nodes.suitable(ask.partition, ask.request, level).any(|id| nodes[id].is_active()) {
                until += delay.0;
            }
            if state.now() < until {
                return (level, Some(until));
            }
        }
    }
    (LocalityLevel::Anywhere, None)
}

/// How many of `count` containers could run to the end of their duration, beside what is booked at
/// each rise on the way and the work that is already running.
///
/// Running work with no expected end is taken to run for ever. But an ask waits on account of such
/// work for only as long as its own duration, or stating a duration could mean never starting. One
/// that states none goes by earlier jobs. It waits no longer than that in all, and not if it is urgent.
fn fit_beside_bookings(
    state: &ClusterState,
    ask: AskView,
    mut count: u64,
    rises: Rises,
) -> Result<u64, Blocker> {
    let Some(duration) = ask.expected_ms else { return Ok(count) };
    let (now, queues, containers) = (state.now(), state.queues(), state.containers());
    let defers_until = state.pending().timers(ask.id).deferred_to_booking.unwrap_or(now) + duration;
    let is_urgent = || state.applications()[ask.id.application].application.is_urgent(now);
    if ask.request.duration_ms.is_none() && (now >= defers_until || is_urgent()) {
        return Ok(count);
    }
    // Bookings take only from borrowers and from the unreserved work of their own queue. So what
    // fits in the guarantee of any other queue is safe.
    let queue = &queues[ask.queue];
    let guaranteed = ask.size.count_in(&queue.guaranteed.minus(&queue.used));
    let safe = if queue.settings.reservable { 0 } else { guaranteed.min(count) };
    if safe == count {
        return Ok(count);
    }
    let partition = &queues[ask.partition];
    let rises = rises(partition.label.as_deref(), now + 1..now + duration);
    if rises.is_empty() {
        return Ok(count);
    }

    let mut running = match now < defers_until {
        true => queues[partition.root].used.minus(&state.guarantees().covered(ask.partition, now)),
        false => containers.unreserved_timed(ask.partition),
    };
    let mut endings = containers.by_due_time().map(|due| due.iter().peekable());
    for (at, booked) in rises {
        let room = |running: &Resources| {
            ask.size.count_in(&partition.capacity.active.minus(&booked.plus(running))).max(safe)
        };
        for ending in &mut endings {
            while room(&running) < count
                && let Some((_, id)) = ending.next_if(|(due, _)| *due <= at)
            {
                let ended = &containers[*id];
                if ended.booking.is_none() && ended.partition == ask.partition {
                    running = running.minus(ended.size());
                }
            }
        }
        count = count.min(room(&running));
        if count < ask.least {
            let until = if now < defers_until { at.min(defers_until) } else { at };
            return Err(Blocker::BookingRise { at, until });
        }
    }
    Ok(count)
}

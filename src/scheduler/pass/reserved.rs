//! Gives the applications of each booking its skyline, ahead of all other work.
//!
//! Room that a booking does not use is lent, and is taken back only for containers that have been
//! asked for. An estimate is meant to be more than most runs need, so making room for all of it
//! would mostly throw work away for nothing.

use super::holds::Holds;
use super::preemption::{PreemptionCause, Preemptions, may_search_for_victims};
use super::victims::VictimSearch;
use crate::model::{BookingId, Millis, Resources};
use crate::scheduler::state::{Allocator, AskId, ClusterState, LocalityLevel};

/// Starts what is booked for now in room that is free or merely held. It does not wait for
/// locality.
pub(super) fn start_in_free_room(state: &mut Allocator, holds: &mut Holds) {
    let now = state.now();
    for (booking, id) in covered_asks(state, now) {
        start_covered(state, booking, id);
        let guarantee = &state.guarantees()[booking];
        if guarantee.owed(state.ask(id), now) > 0 && holds.iter().next().is_some() {
            holds.cancel_on_nodes_of(state, guarantee.partition);
            start_covered(state, booking, id);
        }
    }
}

/// Gives notice to whatever is in the way of what is booked one grace period from now.
pub(super) fn give_notice(state: &mut Allocator, holds: &mut Holds, preemptions: &mut Preemptions) {
    let (now, grace) = (state.now(), state.config().timing.preemption_grace.0);
    let mut search = None;
    for (booking, id) in covered_asks(state, now + grace) {
        let ask = state.ask(id);
        let owed = state.guarantees()[booking].owed(ask, now + grace);
        let partition = ask.partition;
        if owed > 0 && may_search_for_victims(state, id) {
            holds.cancel_on_nodes_of(state, partition);
            let search = search.get_or_insert_with(|| VictimSearch::new(state, now + grace));
            preemptions.begin_or_retry(state, search, id, PreemptionCause::Booking(booking), owed);
        }
    }

    // Look again when a skyline changes, and one grace period before that.
    let changes = state.guarantees().iter().flat_map(|(_, guarantee)| {
        let skyline = &guarantee.skyline;
        [skyline.next_change(now), skyline.next_change(now + grace).map(|at| at - grace)]
    });
    if let Some(at) = changes.flatten().min() {
        state.request_pass(at);
    }
}

/// What a booking's applications will have or wait for at some time, as far as is known now.
pub(crate) fn expected_demand(state: &ClusterState, booking: BookingId, at: Millis) -> Resources {
    let mut sum = Resources::default();
    for id in state.guarantees().get(booking).into_iter().flat_map(|own| own.applications()) {
        for live in state.containers_of(id) {
            if live.due_ms().is_none_or(|due| due > at) {
                sum = sum.plus(live.size());
            }
        }
        for ask in &state.applications()[id].application.asks {
            if ask.request.duration_ms.is_none_or(|duration| state.now() + duration > at) {
                sum = sum.plus(&ask.request.resources.map(|each| each.saturating_mul(ask.waiting)));
            }
        }
    }
    sum
}

fn start_covered(state: &mut Allocator, booking: BookingId, id: AskId) {
    let ask = state.ask(id);
    let count = ask.unpromised_in(&state.guarantees()[booking].unused_at(state.now()));
    if let Some(placements) = state.find_room(ask, LocalityLevel::Anywhere, count) {
        state.start_all(&placements);
    }
}

/// The waiting asks that fit in what their booking has unused at some time, in order of priority
/// within each booking.
fn covered_asks(state: &ClusterState, at: Millis) -> Vec<(BookingId, AskId)> {
    let mut asks = Vec::new();
    for (booking, guarantee) in state.guarantees().iter() {
        let unused = guarantee.unused_at(at);
        for application in guarantee.applications() {
            for indexes in state.pending().of_application(application) {
                // The asks of a class are equal, so once one does not fit, the rest do not either.
                let mut room = unused.clone();
                for &index in indexes {
                    let ask = state.ask(AskId { application, index });
                    let count = ask.size.count_in(&room).min(ask.waiting);
                    if count < ask.least {
                        break;
                    }
                    asks.push((booking, ask.id));
                    room = room.minus(&ask.room_for(count));
                }
            }
        }
    }
    asks
}

//! Makes room for work that is owed it: notice, a grace period, and then eviction.
//!
//! The room is set aside from the notice on. A victim is evicted only if its room is still needed
//! when the time comes, and otherwise its notice is withdrawn.
//!
//! Invariants:
//! - A preemption is counted as promised exactly while it is in [`Preemptions`].
//! - No preemption is due more than one grace period ahead, or before an older one.
//! - After a pass, the containers with notice are the victims that some preemption counts on.

use std::collections::{BTreeMap, BTreeSet};

use super::deadlines::owed_for_deadline;
use super::starvation::owed_by_queue;
use super::victims::VictimSearch;
use crate::model::time::SECOND;
use crate::model::{BookingId, ContainerId, Millis, Resources};
use crate::scheduler::state::{
    Allocator, AskId, AskView, ClusterState, LocalityLevel, NodeCounts, NodeId, Placements, Sign,
    total,
};

/// How soon to search again after preemption could not find enough room.
const RETRY_DELAY: Millis = SECOND;

/// Whether the last search for an ask that failed was long enough ago. If not, asks for a pass then.
pub(super) fn may_search_for_victims(state: &mut Allocator, id: AskId) -> bool {
    let retry_ms = state.pending().timers(id).preemption_failed.map(|at| at + RETRY_DELAY);
    retry_ms.filter(|at| *at > state.now()).map(|later| state.request_pass(later)).is_none()
}

/// Why an ask is owed room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PreemptionCause {
    Booking(BookingId),
    StarvedQueue,
    Deadline,
}

impl PreemptionCause {
    fn booking(self) -> Option<BookingId> {
        match self {
            Self::Booking(id) => Some(id),
            Self::StarvedQueue | Self::Deadline => None,
        }
    }
}

/// Room for `count` containers on one node, and who must leave for it.
#[derive(Debug)]
pub(super) struct NodeClaim {
    /// That of its preemption, or a member of that.
    pub ask: AskId,
    pub node: NodeId,
    pub count: u64,
    /// It includes the members of their gangs on other nodes.
    pub victims: Vec<ContainerId>,
}

impl NodeClaim {
    /// What its node will have idle once the victims have left. That is nothing if the node is gone
    /// or no longer takes the ask.
    fn room_without_victims(&self, state: &ClusterState, ask: AskView) -> Resources {
        match state.nodes().get(self.node) {
            Some(node) if node.accepts(ask.partition, ask.request) => {
                let leaving = self.victims.iter().filter(|id| node.containers.contains(id));
                leaving.fold(node.idle(), |room, id| room.plus(state.containers()[*id].size()))
            }
            _ => Resources::default(),
        }
    }
}

/// Room that is being made for one ask.
#[derive(Debug)]
pub(crate) struct Preemption {
    pub ask: AskId,
    /// When the victims' notice is up.
    pub due_ms: Millis,
    cause: PreemptionCause,
    /// Cheapest first.
    claims: Vec<NodeClaim>,
}

impl Preemption {
    /// How many containers it makes room for, where a joint ask counts as one.
    pub fn count(&self) -> u64 {
        let count = self.claims.iter().map(|claim| claim.count).sum();
        if self.ask.is_joint() { u64::min(count, 1) } else { count }
    }

    /// Where the containers are to go.
    pub fn placements(&self) -> Placements {
        let of_member = |claims: &[NodeClaim]| {
            (claims[0].ask, claims.iter().map(|claim| (claim.node, claim.count)).collect())
        };
        self.claims.chunk_by(|a, b| a.ask == b.ask).map(of_member).collect()
    }

    fn victims(&self) -> impl Iterator<Item = ContainerId> {
        self.claims.iter().flat_map(|claim| &claim.victims).copied()
    }

    fn count_as_promised(&self, state: &mut Allocator, sign: Sign) {
        for (ask, nodes) in self.placements() {
            state.count_promise(ask, nodes.into_iter(), self.cause.booking(), sign);
        }
    }

    /// Keeps the claims for the cheapest `count` containers.
    fn truncate(&mut self, mut count: u64) {
        if count >= self.count() {
            return;
        }
        self.claims.retain_mut(|claim| {
            claim.count = claim.count.min(count);
            count -= claim.count;
            claim.count > 0
        });
    }

    /// Gives up what the ask is no longer owed. It must not be counted as promised meanwhile.
    fn truncate_to_owed(&mut self, state: &ClusterState) {
        let ask = state.ask(self.ask);
        self.truncate(match self.cause {
            _ if self.count() < ask.least => 0,
            PreemptionCause::Booking(id) => {
                state.guarantees()[id].owed(ask, self.due_ms.max(state.now()))
            }
            PreemptionCause::StarvedQueue => owed_by_queue(state.queues(), ask),
            PreemptionCause::Deadline => owed_for_deadline(state, ask),
        });
    }

    /// How many of its containers could start now, if they had room.
    fn startable(&self, state: &ClusterState) -> u64 {
        let ask = state.ask(self.ask);
        match self.cause {
            PreemptionCause::Booking(_) => {
                state.guarantees().future_start(ask, state.now()).map_or(u64::MAX, |_| 0)
            }
            PreemptionCause::StarvedQueue | PreemptionCause::Deadline => {
                let headroom = state.queues().headroom(ask.queue);
                headroom.map(|(_, room)| ask.size.count_in(&room)).min().unwrap_or(u64::MAX)
            }
        }
    }

    /// Starts what fits on the claimed nodes. With `evict`, victims go one by one for as long as
    /// room is lacking. It must not be counted as promised meanwhile.
    fn start_on_claimed_nodes(&mut self, state: &mut Allocator, evict: bool) {
        if self.ask.is_joint() {
            return self.start_together(state, evict);
        }
        let size = state.ask(self.ask).size.clone();
        let mut nodes = NodeCounts::new();
        for claim in &self.claims {
            let ready = |state: &ClusterState| {
                let room = size.count_in(&state.nodes()[claim.node].free());
                room.min(claim.count).min(self.startable(state) - total(&nodes))
            };
            for victim in claim.victims.iter().filter(|_| evict) {
                if ready(state) < claim.count {
                    state.preempt(*victim);
                }
            }
            nodes.push((claim.node, ready(state)));
        }
        if total(&nodes) >= state.ask(self.ask).least {
            state.start(self.ask, &nodes);
            self.claims.iter_mut().zip(nodes).for_each(|(claim, (_, count))| claim.count -= count);
            self.claims.retain(|claim| claim.count > 0);
        }
    }

    /// Starts a joint ask on its claimed nodes or on any others. With `evict`, all its victims go if
    /// there is no room without that.
    fn start_together(&mut self, state: &mut Allocator, evict: bool) {
        let room = |state: &ClusterState| {
            let count = self.count().min(self.startable(state));
            let mut claimed = BTreeMap::<NodeId, Resources>::new();
            let claims_fit = self.claims.iter().all(|claim| {
                let sum = claimed.entry(claim.node).or_default();
                *sum = sum.plus(&state.ask(claim.ask).room_for(claim.count));
                sum.fits_in(&state.nodes()[claim.node].free())
            });
            let anywhere = || state.find_room(state.ask(self.ask), LocalityLevel::Anywhere, count);
            (count > 0 && claims_fit).then(|| self.placements()).or_else(anywhere)
        };
        if evict && room(state).is_none() {
            self.victims().for_each(|victim| state.preempt(victim));
        }
        if let Some(placements) = room(state) {
            state.start_all(&placements);
            self.claims.clear();
        }
    }

    /// Starts what fits in free room on any node, which spares the dearest victims. It must be
    /// counted as promised, and still is afterwards.
    fn start_elsewhere(&mut self, state: &mut Allocator) {
        // A gang may start partly on its claimed nodes, so their room has to count as free.
        let gang = state.ask(self.ask).request.gang;
        if gang {
            self.count_as_promised(state, Sign::Minus);
        }
        let (ask, count) = (state.ask(self.ask), self.count().min(self.startable(state)));
        let nodes =
            state.nodes().find_room(ask.partition, ask.request, LocalityLevel::Anywhere, count);
        let found = total(&nodes) >= ask.least;
        if found {
            if !gang {
                self.count_as_promised(state, Sign::Minus);
            }
            state.start(self.ask, &nodes);
            self.truncate(self.count() - total(&nodes));
        }
        if gang || found {
            self.count_as_promised(state, Sign::Plus);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Preemptions {
    /// Oldest first.
    all: Vec<Preemption>,
}

impl Preemptions {
    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Preemption> {
        self.all.iter()
    }

    /// Finds victims for up to `count` containers of an ask, and gives them notice. Returns for how
    /// many containers there will be room.
    pub(super) fn begin(
        &mut self,
        state: &mut Allocator,
        search: &mut VictimSearch,
        ask: AskId,
        cause: PreemptionCause,
        count: u64,
    ) -> u64 {
        let claims = search.propose(state, ask, cause, count);
        let preemption = Preemption { ask, due_ms: search.due_ms(), cause, claims };
        for victim in preemption.victims() {
            if !state.containers().victims().contains(&victim) {
                state.set_notice(victim, Some(preemption.due_ms));
            }
        }
        let found = preemption.count();
        self.put(state, preemption);
        found
    }

    /// The same, and if that is not for all of them, has a later pass search again. Only a booking, whose
    /// room is promised, is worth a pass of its own.
    pub(super) fn begin_or_retry(
        &mut self,
        state: &mut Allocator,
        search: &mut VictimSearch,
        ask: AskId,
        cause: PreemptionCause,
        count: u64,
    ) {
        let (now, is_booked) = (state.now(), cause.booking().is_some());
        let mut missing = count - self.begin(state, search, ask, cause, count);
        if missing > 0 && is_booked && self.give_way_to(state, ask, cause, missing) {
            *search = VictimSearch::new(state, search.due_ms());
            missing -= self.begin(state, search, ask, cause, missing);
        }
        if missing > 0 {
            state.update_timers(ask, |timers| timers.preemption_failed = Some(now));
            if is_booked {
                state.request_pass(now + RETRY_DELAY);
            }
        }
    }

    /// Cancels the preemptions that are for no booking, if a booking's ask would then find room.
    fn give_way_to(
        &mut self,
        state: &mut Allocator,
        ask: AskId,
        cause: PreemptionCause,
        count: u64,
    ) -> bool {
        let is_lesser = |other: &Preemption| other.cause.booking().is_none();
        let lesser = || self.all.iter().filter(|other| is_lesser(other));
        if lesser().next().is_none() {
            return false;
        }
        lesser().for_each(|other| other.count_as_promised(state, Sign::Minus));
        let due_ms = state.now() + state.config().timing.preemption_grace.0;
        let helps = !VictimSearch::new(state, due_ms).propose(state, ask, cause, count).is_empty();
        lesser().for_each(|other| other.count_as_promised(state, Sign::Plus));
        if helps {
            self.cancel_if(state, |_, other| is_lesser(other));
            state.repeat_pass();
        }
        helps
    }

    /// Starts what there is now room for, and evicts the victims whose notice is up.
    pub(super) fn serve(&mut self, state: &mut Allocator) {
        if self.all.is_empty() && state.containers().victims().is_empty() {
            return;
        }
        // Each is first served on its own nodes, where it yields only to older ones.
        for mut preemption in self.take_if(state, |_, _| true) {
            preemption.truncate_to_owed(state);
            preemption.start_on_claimed_nodes(state, false);
            self.put(state, preemption);
        }
        let single = self.all.iter_mut().filter(|preemption| !preemption.ask.is_joint());
        single.for_each(|preemption| preemption.start_elsewhere(state));
        for mut preemption in self.take_if(state, |_, _| true) {
            if preemption.due_ms <= state.now() {
                preemption.truncate_to_owed(state);
                preemption.start_on_claimed_nodes(state, true);
            } else {
                self.put(state, preemption);
            }
        }
        self.update_notices(state);
    }

    /// The next pass withdraws the notices that are then no longer needed.
    pub fn cancel_if(
        &mut self,
        state: &mut Allocator,
        unwanted: impl Fn(&ClusterState, &Preemption) -> bool,
    ) {
        self.take_if(state, unwanted);
    }

    /// After the config or some nodes have changed, gives up only the room that those nodes can no
    /// longer provide. The rest stays due when it was, unless the grace period is now shorter.
    pub fn review(&mut self, state: &mut Allocator, changed: &BTreeSet<NodeId>) {
        let latest_ms = state.now() + state.config().timing.preemption_grace.0;
        self.cancel_if(state, |_, Preemption { ask, claims, .. }| {
            ask.is_joint() && claims.iter().any(|claim| changed.contains(&claim.node))
        });
        // What older preemptions have claimed on the changed nodes.
        let mut claimed = BTreeMap::<NodeId, Resources>::new();
        for preemption in &mut self.all {
            let ask = state.ask(preemption.ask);
            let mut given_up = NodeCounts::new();
            for claim in preemption.claims.iter_mut().filter(|claim| changed.contains(&claim.node))
            {
                let claimed = claimed.entry(claim.node).or_default();
                let room = claim.room_without_victims(state, ask).minus(claimed);
                let kept = claim.count.min(ask.size.count_in(&room));
                *claimed = claimed.plus(&ask.room_for(kept));
                given_up.push((claim.node, claim.count - kept));
                claim.count = kept;
            }
            preemption.claims.retain(|claim| claim.count > 0);
            preemption.due_ms = preemption.due_ms.min(latest_ms);
            if !given_up.is_empty() {
                let booking = preemption.cause.booking();
                state.count_promise(preemption.ask, given_up.into_iter(), booking, Sign::Minus);
            }
        }
        // Room for part of a gang is of no use.
        self.cancel_if(state, |state, preemption| {
            preemption.count() < state.ask(preemption.ask).least.max(1)
        });
    }

    /// Drops a preemption that has no claims left.
    fn put(&mut self, state: &mut Allocator, preemption: Preemption) {
        if preemption.count() > 0 {
            preemption.count_as_promised(state, Sign::Plus);
            state.request_pass(preemption.due_ms);
            self.all.push(preemption);
        }
    }

    fn take_if(
        &mut self,
        state: &mut Allocator,
        wanted: impl Fn(&ClusterState, &Preemption) -> bool,
    ) -> Vec<Preemption> {
        let taken: Vec<_> =
            self.all.extract_if(.., |preemption| wanted(state, preemption)).collect();
        taken.iter().for_each(|preemption| preemption.count_as_promised(state, Sign::Minus));
        taken
    }

    /// Sets each notice to the time of the first preemption that still counts on that victim, and
    /// withdraws it if there is none.
    fn update_notices(&self, state: &mut Allocator) {
        let mut due = BTreeMap::new();
        for preemption in &self.all {
            for victim in preemption.victims() {
                due.entry(victim).or_insert(preemption.due_ms);
            }
        }
        for victim in state.containers().victims().clone() {
            state.set_notice(victim, due.get(&victim).copied());
        }
    }
}

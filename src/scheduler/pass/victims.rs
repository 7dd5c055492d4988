//! Proposes which containers to preempt, so that the least work is lost.
//!
//! A container's cost is its share of the partition times its age, and more if it is urgent. A gang's is
//! the sum over its members. Each node bids its cheapest way to fit more containers, and the lowest bid is taken
//! until there is enough room. No victim is chosen unless it helps to fit a whole container.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use super::counted_places::{CountedPlaces, Place};
use super::preemption::{NodeClaim, PreemptionCause};
use crate::model::{BookingId, ContainerId, Millis, Resources};
use crate::scheduler::NodeSpec;
use crate::scheduler::state::{
    AskClass, AskId, AskView, ClusterState, NodeId, QueueId, SchedulerContainer,
};

/// How many more nodes than it needs a request with locality chooses among.
const SPARE_NODES: usize = 32;

/// How many times as dear urgent work is, since losing it may also lose a deadline.
const URGENT_WEIGHT: f64 = 10.0;

/// Whose containers may be taken. What a booking covers never is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum VictimTier {
    /// Those of queues that use more than their guarantee.
    #[default]
    Borrowers,
    /// Anyone's: a booking's last resort, where the borrowed room is on the wrong nodes.
    Unreserved,
}

/// The tier, and then the cost for each container gained, as bits that sort as the cost does.
type BidPrice = (VictimTier, u64);

/// One node's way to fit `count` more containers.
struct NodeBid {
    price: BidPrice,
    count: u64,
    victims: Vec<ContainerId>,
}

/// Something with a guarantee, which victims are counted against.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum VictimOwner {
    Queue(QueueId),
    Booking(BookingId),
}

/// What each owner is about to lose.
type Losses = BTreeMap<VictimOwner, Resources>;

/// The room that one ask is owed.
struct RoomOwed<'a> {
    state: &'a ClusterState,
    ask: AskView<'a>,
    /// For how many containers room has yet to be found.
    missing: u64,
    /// How much more its queue will use once it has all the room.
    incoming: Resources,
    cause: PreemptionCause,
    last_tier: VictimTier,
    /// A queue above it whose maximum is in the way. Only victims below that queue help.
    full_ancestor: Option<QueueId>,
}

/// A node as it will be when the grace period is over.
#[derive(Default)]
struct FutureNode {
    /// What will be used or held.
    load: Resources,
    /// What its victims leave that nobody has been promised yet.
    vacated: Resources,
    leaving: Vec<ContainerId>,
    /// The containers that no booking covers, with their costs, dearest first. The first list goes
    /// by cost for their size, and the second by cost alone. Either may give the better bid.
    candidates: [Vec<(f64, ContainerId)>; 2],
}

/// A search on behalf of one ask after another, where each builds on the victims chosen so far. It
/// is valid for as long as no container starts or ends.
#[derive(Default)]
pub(super) struct VictimSearch {
    due_ms: Millis,
    /// The victims so far, including those that had notice before.
    leaving: BTreeSet<ContainerId>,
    losses: Losses,
    future_nodes: BTreeMap<NodeId, FutureNode>,
    gang_costs: BTreeMap<AskId, f64>,
    /// The class of the last ask, and the nodes that may bid for it.
    class: Option<Arc<AskClass>>,
    bidders: BTreeSet<NodeId>,
    /// Each bidder under a price that is no higher than its bid. Only the lowest is worked out.
    lower_bounds: BinaryHeap<Reverse<(BidPrice, NodeId)>>,
}

impl VictimSearch {
    /// For room that is needed at `due_ms`.
    pub fn new(state: &ClusterState, due_ms: Millis) -> Self {
        let (leaving, mut losses) = (state.containers().victims().clone(), Losses::new());
        leaving.iter().for_each(|id| add_loss(&mut losses, state, &state.containers()[*id]));
        Self { due_ms, leaving, losses, ..Self::default() }
    }

    pub fn due_ms(&self) -> Millis {
        self.due_ms
    }

    /// Room for up to `count` containers of an ask. For a gang or a joint ask, it is all or nothing.
    pub fn propose(
        &mut self,
        state: &ClusterState,
        id: AskId,
        cause: PreemptionCause,
        count: u64,
    ) -> Vec<NodeClaim> {
        let (ask, mut claims) = (state.ask(id), Vec::new());
        for member in state.members(ask) {
            let wanted = if id.is_joint() { member.waiting } else { count };
            let own = self.propose_for(state, member, cause, wanted);
            let found: u64 = own.iter().map(|claim| claim.count).sum();
            if found < wanted && (ask.request.gang || id.is_joint()) {
                *self = Self::new(state, self.due_ms);
                return Vec::new();
            }
            claims.extend(own);
        }
        // A claim counts on all who leave its node, including those chosen for another ask.
        for claim in &mut claims {
            claim.victims.clone_from(&self.future_nodes[&claim.node].leaving);
        }
        claims
    }

    fn propose_for(
        &mut self,
        state: &ClusterState,
        ask: AskView,
        cause: PreemptionCause,
        count: u64,
    ) -> Vec<NodeClaim> {
        let id = ask.id;
        let starved = cause == PreemptionCause::StarvedQueue;
        let mut headroom = state.queues().headroom(ask.queue).filter(|_| starved);
        let full = headroom.find(|(_, room)| ask.size.count_in(room) < ask.least);
        let mut owed = RoomOwed {
            state,
            ask,
            missing: count,
            incoming: ask.room_for(count),
            cause,
            last_tier: if starved { VictimTier::Borrowers } else { VictimTier::Unreserved },
            full_ancestor: full.map(|(queue, _)| queue),
        };
        // A member of a joint ask has no class.
        if self.class.is_none() || self.class.as_ref() != state.pending().class(id) {
            self.class = state.pending().class(id).cloned();
            self.bidders = match starved && ask.request.has_places() && ask.least == 1 {
                true => self.nearest_bidders(&owed),
                false => state.nodes().usable(ask.partition, ask.request).collect(),
            };
            self.lower_bounds =
                self.bidders.iter().map(|node| Reverse((BidPrice::default(), *node))).collect();
        }

        let (mut claims, mut positions) = (Vec::new(), BTreeMap::new());
        while owed.missing > 0
            && let Some(Reverse((bound, node))) = self.lower_bounds.pop()
        {
            let Some(bid) = self.bid(&owed, node) else { continue };
            if bid.price > bound {
                self.lower_bounds.push(Reverse((bid.price, node)));
                continue;
            }
            let position = *positions.entry(node).or_insert_with(|| {
                claims.push(NodeClaim { ask: id, node, count: 0, victims: Vec::new() });
                claims.len() - 1
            });
            claims[position].count += bid.count;
            owed.missing -= bid.count;
            self.accept(&owed, node, bid);
        }
        claims
    }

    /// The nodes at the nearest places that have a bid. The request states the same demand at its
    /// hosts, their racks and anywhere, so the wider places are left for a later search.
    fn nearest_bidders(&mut self, owed: &RoomOwed) -> BTreeSet<NodeId> {
        let (nodes, request) = (owed.state.nodes(), owed.ask.request);
        let (near, mut counted) = (nodes.near_racks(request), CountedPlaces::default());
        let bidders = nodes.usable(owed.ask.partition, request).filter(|node| {
            let NodeSpec { name, rack, .. } = &nodes[*node].record.spec;
            let place = match rack {
                _ if request.hosts.contains(name) => Place::Host { rack },
                _ if near.contains(rack.as_str()) => Place::Rack(rack),
                _ => Place::Anywhere,
            };
            counted.is_new(place) && self.bid(owed, *node).is_some() && counted.count(place)
        });
        bidders.take(owed.missing as usize + SPARE_NODES).collect()
    }

    fn accept(&mut self, owed: &RoomOwed, node: NodeId, bid: NodeBid) {
        let state = owed.state;
        for victim in bid.victims {
            if self.leaving.contains(&victim) {
                continue;
            }
            for member in state.gang_of(victim) {
                let live = &state.containers()[member];
                let future = self.future_node(state, live.node);
                future.load = future.load.minus(live.size());
                future.vacated = future.vacated.plus(live.size());
                future.leaving.push(member);
                if live.node != node {
                    self.future_node(state, node).leaving.push(member);
                    self.invite_new_bid(live.node);
                }
                self.leaving.insert(member);
                add_loss(&mut self.losses, state, live);
            }
        }
        let (room, future) = (owed.ask.room_for(bid.count), self.future_node(state, node));
        future.load = future.load.plus(&room);
        future.vacated = future.vacated.minus(&room);
        self.invite_new_bid(node);
    }

    fn invite_new_bid(&mut self, node: NodeId) {
        if self.bidders.contains(&node) {
            self.lower_bounds.push(Reverse((BidPrice::default(), node)));
        }
    }

    /// The cheapest way to fit at least one more container on a node.
    fn bid(&mut self, owed: &RoomOwed, node: NodeId) -> Option<NodeBid> {
        self.future_node(owed.state, node);
        for candidates in &mut self.future_nodes.get_mut(&node)?.candidates {
            while candidates.pop_if(|(_, id)| self.leaving.contains(id)).is_some() {}
        }
        let tiers = [VictimTier::Borrowers, VictimTier::Unreserved].into_iter();
        tiers.filter(|tier| *tier <= owed.last_tier).find_map(|tier| {
            let lists = self.future_nodes[&node].candidates.iter();
            let bids = lists.filter_map(|candidates| self.bid_from(owed, node, tier, candidates));
            bids.min_by_key(|bid| bid.price)
        })
    }

    /// Takes candidates from the cheap end of a list until a container fits, and then spares those
    /// that turn out not to be needed.
    fn bid_from(
        &self,
        owed: &RoomOwed,
        node: NodeId,
        tier: VictimTier,
        candidates: &[(f64, ContainerId)],
    ) -> Option<NodeBid> {
        let (state, size, future) = (owed.state, owed.ask.size, &self.future_nodes[&node]);
        let fitting = |freed: &Resources| {
            let room = state.nodes()[node].capacity().minus(&future.load.minus(freed));
            let headroom = owed.full_ancestor.map(|_| size.count_in(&future.vacated.plus(freed)));
            size.count_in(&room).min(headroom.unwrap_or(u64::MAX)).min(owed.missing)
        };
        let (mut freed, mut chosen, mut losses) = (Resources::default(), Vec::new(), Losses::new());
        let staying = candidates.iter().rev().filter(|(_, id)| !self.leaving.contains(id));
        let mut candidates = staying.map(|(cost, id)| (*cost, &state.containers()[*id]));
        while fitting(&freed) == 0 {
            let (cost, live) =
                candidates.find(|(_, live)| self.may_take(owed, tier, live, &losses))?;
            add_loss(&mut losses, state, live);
            freed = freed.plus(live.size());
            chosen.push((cost, live));
        }
        let count = fitting(&freed);
        chosen.reverse();
        chosen.retain(|(_, live)| {
            let without = freed.minus(live.size());
            let needed = fitting(&without) < count;
            if !needed {
                freed = without;
            }
            needed
        });
        // Each member of a gang has the cost of the whole, so it is paid once.
        let costs: BTreeMap<_, _> = chosen
            .iter()
            .map(|(cost, live)| (live.gang().ok_or(live.container.id), *cost))
            .collect();
        let cost = costs.values().fold(0.0, |sum, cost| sum + cost) / count as f64;
        let victims = chosen.iter().map(|(_, live)| live.container.id).collect();
        Some(NodeBid { price: (tier, cost.to_bits()), count, victims })
    }

    /// `more` are the losses of the bid that is being made, on top of those already accepted.
    fn may_take(
        &self,
        owed: &RoomOwed,
        tier: VictimTier,
        live: &SchedulerContainer,
        more: &Losses,
    ) -> bool {
        let queues = owed.state.queues();
        let leaf = queues[live.account].queue;
        let is_over_guarantee = |id: QueueId| {
            let mut used = queues[id].used.plus(&queues[id].promised);
            if id == owed.ask.queue {
                used = used.plus(&owed.incoming);
            }
            self.is_excess(live, VictimOwner::Queue(id), used.minus(&queues[id].guaranteed), more)
        };
        // Its queue must be over at every level up to where the two queues' branches meet. Within
        // its own branch, a queue has first call on what its siblings leave.
        let below_meeting_point =
            |id: &QueueId| *id == leaf || queues.lineage(owed.ask.queue).all(|own| own != *id);
        let is_borrowed =
            || queues.lineage(leaf).take_while(below_meeting_point).all(is_over_guarantee);
        let makes_way = match owed.cause {
            PreemptionCause::Deadline => {
                let other = &owed.state.applications()[live.container.application].application;
                leaf == owed.ask.queue
                    && other.priority <= owed.ask.priority
                    && !other.is_urgent(owed.state.now())
            }
            _ => tier == VictimTier::Unreserved || is_borrowed(),
        };
        makes_way
            && self.is_unreserved(owed.state, live, more)
            && owed.full_ancestor.is_none_or(|full| queues.lineage(leaf).any(|id| id == full))
    }

    /// Whether a container has no booking, or will be beyond what its booking covers.
    fn is_unreserved(
        &self,
        state: &ClusterState,
        live: &SchedulerContainer,
        more: &Losses,
    ) -> bool {
        live.booking.is_none_or(|id| {
            let guarantee = &state.guarantees()[id];
            let excess = guarantee.used.minus(&guarantee.skyline.at(self.due_ms));
            self.is_excess(live, VictimOwner::Booking(id), excess, more)
        })
    }

    /// Whether a container uses a resource of which its owner, after its losses, still has an
    /// excess.
    fn is_excess(
        &self,
        live: &SchedulerContainer,
        owner: VictimOwner,
        excess: Resources,
        more: &Losses,
    ) -> bool {
        let losses = [&self.losses, more].into_iter().filter_map(|losses| losses.get(&owner));
        let excess = losses.fold(excess, |excess, lost| excess.minus(lost));
        excess.iter().any(|(resource, _)| live.size().get(&resource) > 0)
    }

    /// Worked out when a node is first looked at.
    fn future_node(&mut self, state: &ClusterState, id: NodeId) -> &mut FutureNode {
        if !self.future_nodes.contains_key(&id) {
            let node = &state.nodes()[id];
            let mut future = FutureNode { load: node.used.plus(&node.held), ..Default::default() };
            let whole = &state.queues()[node.partition].capacity.known;
            let mut staying = Vec::new();
            for &container in &node.containers {
                let live = &state.containers()[container];
                if self.leaving.contains(&container) {
                    future.load = future.load.minus(live.size());
                    future.leaving.push(container);
                } else if self.is_unreserved(state, live, &Losses::new()) {
                    let cost = self.cost(state, live, whole);
                    staying.push((cost, container, live.size().dominant_share(whole)));
                }
            }
            // At equal cost, the youngest is taken first.
            for (candidates, per_size) in future.candidates.iter_mut().zip([true, false]) {
                staying.sort_by_key(|&(cost, container, size)| {
                    let key: f64 = if per_size { cost / size } else { cost };
                    (Reverse(key.to_bits()), container)
                });
                *candidates = staying.iter().map(|(cost, id, _)| (*cost, *id)).collect();
            }
            self.future_nodes.insert(id, future);
        }
        self.future_nodes.entry(id).or_default()
    }

    /// The work that would be lost with a container and its gang.
    fn cost(&mut self, state: &ClusterState, live: &SchedulerContainer, whole: &Resources) -> f64 {
        let own_cost = |live: &SchedulerContainer| {
            let ends_in_time = live.expires_ms().is_some_and(|end| end <= self.due_ms);
            let age = if ends_in_time { 0 } else { self.due_ms - live.container.start_ms + 1 };
            let application = &state.applications()[live.container.application].application;
            let weight = if application.is_urgent(self.due_ms) { URGENT_WEIGHT } else { 1.0 };
            // Above zero, so that free room is always used first.
            live.size().dominant_share(whole) * (age as f64 + 1e-3) * weight
        };
        let Some(gang) = live.gang() else { return own_cost(live) };
        *self.gang_costs.entry(gang).or_insert_with(|| {
            let members = state.gang_of(live.container.id).into_iter();
            members.map(|id| own_cost(&state.containers()[id])).sum()
        })
    }
}

/// Counts a victim against its booking, its queue and each queue above that.
fn add_loss(losses: &mut Losses, state: &ClusterState, live: &SchedulerContainer) {
    let queues = state.queues().lineage(state.queues()[live.account].queue);
    for owner in queues.map(VictimOwner::Queue).chain(live.booking.map(VictimOwner::Booking)) {
        let lost = losses.entry(owner).or_default();
        *lost = lost.plus(live.size());
    }
}

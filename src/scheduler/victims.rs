//! Chooses who makes way, so that the least work is lost.
//!
//! Lost work is a container's share of the partition times its age, and for a gang the sum over its
//! members. Each node offers its cheapest way to fit more containers, and the best offer is taken
//! until there is enough. Nothing is taken unless it helps to make room for a whole container.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use super::lines::Kind;
use super::nodes::NodeIx;
use super::preemption::{Cause, Site};
use super::queues::ShareIx;
use super::visited::{Place, Visited};
use super::{AskId, NodeSpec, Placed, Scheduler};
use crate::model::{BookingId, ContainerId, Millis, Resources};

/// How many more nodes than it needs a request with locality chooses among.
const SPARE_NODES: usize = 32;

/// Whose containers may be taken. A booking's own are never taken while its skyline covers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Among {
    /// Those of queues that use more than their guarantee.
    #[default]
    Borrowers,
    /// Anyone's: a booking's last resort, where the borrowed room is on the wrong nodes.
    Unreserved,
}

/// Whom it takes from, and the bits of the work lost for each container gained.
type Price = (Among, u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Share(ShareIx),
    Booking(BookingId),
}

/// What each owner is about to lose.
type Losses = BTreeMap<Owner, Resources>;

/// The work that is owed room.
struct Need<'a> {
    scheduler: &'a Scheduler,
    size: &'a Resources,
    missing: u64,
    share: ShareIx,
    /// What its queue will use beyond today, once this is met.
    incoming: Resources,
    widest: Among,
    /// The queue above it whose maximum is in the way. Only room taken from below that one helps.
    under: Option<ShareIx>,
}

struct Offer {
    price: Price,
    count: u64,
    victims: Vec<ContainerId>,
}

/// A node as it will be when the grace period is over.
#[derive(Default)]
struct Prospect {
    /// What will be used or held.
    load: Resources,
    /// What its victims leave that nobody has been promised yet.
    vacated: Resources,
    leaving: Vec<ContainerId>,
    /// The containers that no booking covers, with their cost, dearest first: by cost for their
    /// size, and by cost alone.
    candidates: [Vec<(f64, ContainerId)>; 2],
}

/// One round of choices. It is valid for as long as no container starts or ends.
#[derive(Default)]
pub(super) struct Survey {
    /// When the room is needed.
    pub at: Millis,
    leaving: BTreeSet<ContainerId>,
    losses: Losses,
    prospects: BTreeMap<NodeIx, Prospect>,
    gang_costs: BTreeMap<AskId, f64>,
    /// The nodes for the last kind of ask, by a price that is no higher than their offer.
    kind: Option<Arc<Kind>>,
    nodes: BTreeSet<NodeIx>,
    prices: BinaryHeap<Reverse<(Price, NodeIx)>>,
}

impl Survey {
    pub fn new(scheduler: &Scheduler, at: Millis) -> Self {
        let mut survey = Self { at, leaving: scheduler.noticed.clone(), ..Self::default() };
        for id in &scheduler.noticed {
            lose(&mut survey.losses, scheduler, &scheduler.containers[id]);
        }
        survey
    }

    /// Room for up to `count` containers of an ask, or for all of a gang or none.
    pub fn find(
        &mut self,
        scheduler: &Scheduler,
        id: AskId,
        cause: Cause,
        count: u64,
    ) -> Vec<Site> {
        let (ask, progress) = scheduler.ask_of(id);
        let size = &ask.request.resources;
        let starved = cause == Cause::Starved;
        let mut limits = scheduler.queues.headroom(progress.share).filter(|_| starved);
        let mut need = Need {
            scheduler,
            size,
            missing: count,
            share: progress.share,
            incoming: size.map(|amount| amount * count),
            widest: if starved { Among::Borrowers } else { Among::Unreserved },
            under: limits.find(|(_, room)| size.count_in(room) < ask.least()).map(|(at, _)| at),
        };
        if self.kind != progress.kind {
            self.kind = progress.kind.clone();
            self.nodes = match starved && ask.request.has_places() && !ask.request.gang {
                true => self.nearest(&need, id),
                false => scheduler.active_nodes(ask, progress).collect(),
            };
            self.prices =
                self.nodes.iter().map(|node| Reverse((Price::default(), *node))).collect();
        }

        let mut sites = Vec::new();
        let mut positions = BTreeMap::new();
        while need.missing > 0
            && let Some(Reverse((known, node))) = self.prices.pop()
        {
            let Some(offer) = self.offer(&need, node) else { continue };
            if offer.price > known {
                self.prices.push(Reverse((offer.price, node)));
                continue;
            }
            need.missing -= offer.count;
            let at = *positions.entry(node).or_insert(sites.len());
            sites.resize_with(sites.len().max(at + 1), || Site { node, ..Site::default() });
            sites[at].count += offer.count;
            self.take(&need, node, offer);
        }
        if ask.request.gang && need.missing > 0 {
            *self = Self::new(scheduler, self.at);
            return Vec::new();
        }
        // A site counts on all who leave its node, including those chosen for another ask.
        for site in &mut sites {
            site.victims.clone_from(&self.prospects[&site.node].leaving);
        }
        sites
    }

    /// The nodes at the nearest places that have anything to give. The request states the same
    /// demand at its hosts, their racks and anywhere, so the wider ones wait for a later round.
    fn nearest(&mut self, need: &Need, id: AskId) -> BTreeSet<NodeIx> {
        let nodes = &need.scheduler.nodes;
        let (ask, progress) = need.scheduler.ask_of(id);
        let (near, mut visited) = (nodes.near_racks(&ask.request), Visited::default());
        let giving = need.scheduler.active_nodes(ask, progress).filter(|node| {
            let NodeSpec { name, rack, .. } = &nodes[*node].record.spec;
            let place = match rack {
                _ if ask.request.hosts.contains(name) => Place::Host { rack },
                _ if near.contains(rack.as_str()) => Place::Rack(rack),
                _ => Place::Anywhere,
            };
            visited.is_new(place) && self.offer(need, *node).is_some() && visited.visit(place)
        });
        giving.take(need.missing as usize + SPARE_NODES).collect()
    }

    fn take(&mut self, need: &Need, node: NodeIx, offer: Offer) {
        let scheduler = need.scheduler;
        for victim in offer.victims {
            if self.leaving.contains(&victim) {
                continue;
            }
            for member in scheduler.gang_of(victim) {
                let placed = &scheduler.containers[&member];
                let prospect = self.prospect(scheduler, placed.node);
                prospect.load = prospect.load.minus(&placed.container.resources);
                prospect.vacated = prospect.vacated.plus(&placed.container.resources);
                prospect.leaving.push(member);
                if placed.node != node {
                    self.prospect(scheduler, node).leaving.push(member);
                    self.reprice(placed.node);
                }
                self.leaving.insert(member);
                lose(&mut self.losses, scheduler, placed);
            }
        }
        let room = need.size.map(|amount| amount * offer.count);
        let prospect = self.prospect(scheduler, node);
        (prospect.load, prospect.vacated) =
            (prospect.load.plus(&room), prospect.vacated.minus(&room));
        self.reprice(node);
    }

    fn reprice(&mut self, node: NodeIx) {
        if self.nodes.contains(&node) {
            self.prices.push(Reverse((Price::default(), node)));
        }
    }

    /// The cheapest way to fit at least one more container on a node.
    fn offer(&mut self, need: &Need, node: NodeIx) -> Option<Offer> {
        self.prospect(need.scheduler, node);
        for candidates in &mut self.prospects.get_mut(&node)?.candidates {
            while candidates.pop_if(|(_, id)| self.leaving.contains(id)).is_some() {}
        }
        let tiers = [Among::Borrowers, Among::Unreserved].into_iter();
        tiers.filter(|among| *among <= need.widest).find_map(|among| {
            let offers = (0..2).filter_map(|order| self.offer_in_order(need, node, among, order));
            offers.min_by_key(|offer| offer.price)
        })
    }

    fn offer_in_order(
        &self,
        need: &Need,
        node: NodeIx,
        among: Among,
        order: usize,
    ) -> Option<Offer> {
        let (scheduler, prospect) = (need.scheduler, &self.prospects[&node]);
        let fitting = |freed: &Resources| {
            let room = scheduler.nodes[node].capacity().minus(&prospect.load.minus(freed));
            let headroom = need.under.map(|_| need.size.count_in(&prospect.vacated.plus(freed)));
            need.size.count_in(&room).min(headroom.unwrap_or(u64::MAX)).min(need.missing)
        };
        let (mut freed, mut chosen, mut losses) = (Resources::default(), Vec::new(), Losses::new());
        let staying =
            prospect.candidates[order].iter().rev().filter(|(_, id)| !self.leaving.contains(id));
        let mut candidates = staying.map(|(cost, id)| (*cost, &*scheduler.containers[id]));
        while fitting(&freed) == 0 {
            let (cost, placed) =
                candidates.find(|(_, placed)| self.may_take(need, among, placed, &losses))?;
            lose(&mut losses, scheduler, placed);
            freed = freed.plus(&placed.container.resources);
            chosen.push((cost, placed));
        }
        let count = fitting(&freed);
        chosen.reverse();
        chosen.retain(|(_, placed)| {
            let without = freed.minus(&placed.container.resources);
            let needed = fitting(&without) < count;
            freed = if needed { freed.clone() } else { without };
            needed
        });
        // A gang's cost is that of all its members, so it is paid once.
        let costs: BTreeMap<_, _> = (chosen.iter())
            .map(|(cost, placed)| (placed.gang().ok_or(placed.container.id), *cost))
            .collect();
        let cost = costs.values().fold(0.0, |sum, cost| sum + cost) / count as f64;
        let victims = chosen.iter().map(|(_, placed)| placed.container.id).collect();
        Some(Offer { price: (among, cost.to_bits()), count, victims })
    }

    /// `more` are losses on top of those already settled.
    fn may_take(&self, need: &Need, among: Among, placed: &Placed, more: &Losses) -> bool {
        let queues = &need.scheduler.queues;
        let at = queues.accounts[placed.account].share;
        let is_over = |at: ShareIx| {
            let share = &queues.shares[at];
            let incoming = Some(&need.incoming).filter(|_| at == need.share).into_iter();
            let used =
                incoming.fold(share.used.plus(&share.promised), |used, more| used.plus(more));
            self.is_excess(placed, Owner::Share(at), used.minus(&share.guaranteed), more)
        };
        // It must be over at every level up to where the two queues' branches meet. Within its own
        // branch, a queue has first call on what its siblings leave.
        let apart =
            |above: &ShareIx| *above == at || queues.lineage(need.share).all(|own| own != *above);
        let borrowed = || queues.lineage(at).take_while(apart).all(is_over);
        self.is_uncovered(need.scheduler, placed, more)
            && (among == Among::Unreserved || borrowed())
            && need.under.is_none_or(|under| queues.lineage(at).any(|above| above == under))
    }

    fn is_uncovered(&self, scheduler: &Scheduler, placed: &Placed, more: &Losses) -> bool {
        placed.booking.is_none_or(|id| {
            let booked = &scheduler.bookings[&id];
            let excess = booked.used.minus(&booked.skyline.at(self.at));
            self.is_excess(placed, Owner::Booking(id), excess, more)
        })
    }

    /// Whether a container has some of what is left of an owner's `excess` after its losses.
    fn is_excess(&self, placed: &Placed, owner: Owner, excess: Resources, more: &Losses) -> bool {
        let losses = [&self.losses, more].into_iter().filter_map(|losses| losses.get(&owner));
        let excess = losses.fold(excess, |excess, lost| excess.minus(lost));
        excess.iter().any(|(resource, _)| placed.container.resources.get(&resource) > 0)
    }

    fn prospect(&mut self, scheduler: &Scheduler, at: NodeIx) -> &mut Prospect {
        if !self.prospects.contains_key(&at) {
            let node = &scheduler.nodes[at];
            let mut prospect = Prospect { load: node.used.plus(&node.held), ..Prospect::default() };
            let whole = &scheduler.queues.partitions[node.partition].potential;
            let mut staying = Vec::new();
            for id in &node.containers {
                let placed = &scheduler.containers[id];
                if self.leaving.contains(id) {
                    prospect.load = prospect.load.minus(&placed.container.resources);
                    prospect.leaving.push(*id);
                } else if self.is_uncovered(scheduler, placed, &Losses::new()) {
                    let cost = self.cost(scheduler, placed, whole);
                    staying.push((cost, *id, placed.container.resources.dominant_share(whole)));
                }
            }
            // Of equals, the youngest goes first.
            for (candidates, by_size) in prospect.candidates.iter_mut().zip([1, 0]) {
                let key = |(cost, _, size): &(f64, _, f64)| {
                    Reverse((cost / size.powi(by_size)).to_bits())
                };
                staying.sort_by_key(|candidate| (key(candidate), candidate.1));
                *candidates = staying.iter().map(|(cost, id, _)| (*cost, *id)).collect();
            }
            self.prospects.insert(at, prospect);
        }
        self.prospects.entry(at).or_default()
    }

    fn cost(&mut self, scheduler: &Scheduler, placed: &Placed, whole: &Resources) -> f64 {
        let own = |placed: &Placed| {
            let ends_in_time = placed.expires_ms().is_some_and(|end| end <= self.at);
            let age = if ends_in_time { 0 } else { self.at - placed.container.start_ms + 1 };
            // Above zero, so that free room is always used first.
            placed.container.resources.dominant_share(whole) * (age as f64 + 1e-3)
        };
        let members = || scheduler.gang_of(placed.container.id).into_iter();
        match placed.gang() {
            Some(gang) => *(self.gang_costs.entry(gang))
                .or_insert_with(|| members().map(|id| own(&scheduler.containers[&id])).sum()),
            None => own(placed),
        }
    }
}

fn lose(losses: &mut Losses, scheduler: &Scheduler, placed: &Placed) {
    let shares = scheduler.queues.lineage(scheduler.queues.accounts[placed.account].share);
    for owner in shares.map(Owner::Share).chain(placed.booking.map(Owner::Booking)) {
        let lost = losses.entry(owner).or_default();
        *lost = lost.plus(&placed.container.resources);
    }
}

//! Keeps small containers from starving a large one, or a gang.
//!
//! When later work is about to overtake an ask that found no room, the ask holds the nodes that
//! should be free soonest. Room that falls free there is kept for it, and so is its place under the
//! limits of its queue and its user. Work that will end before the hold can be met may still use
//! that room, which is backfill.

use super::nodes::{Locality, Node, NodeIx, Nodes, Spots};
use super::offer::Wait;
use super::queues::ShareIx;
use super::{Ask, AskId, PartitionIx, Progress, Rises, Scheduler};
use crate::model::time::MINUTE;
use crate::model::{Amount, ContainerId, Millis, Resource, Resources};

/// While a hold waits for a container whose end is not known, work this short may use its room. So
/// it does not idle that room for ever, and is met at most this long after it could have been.
const GAMBLE: Millis = 5 * MINUTE;

/// Each leaf has one hold of each sort, so that an ask which waits for a particular node or for a
/// limit does not leave the others unprotected.
pub(super) type Slot = (ShareIx, Sort);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    AnyNode,
    /// For strict locality, or a named resource.
    SomeNodes,
    /// It holds no node, since only a limit is in its way.
    Limit,
}

#[derive(Debug)]
pub(super) struct Hold {
    pub ask: AskId,
    /// For one container, or one gang. No other hold is on these nodes.
    pub spots: Spots,
    pub amount: Resources,
    /// It cannot be met before this, going by the durations of the containers in its way.
    pub ready_ms: Millis,
    /// The oldest container in its way that has no duration.
    unknown: Option<ContainerId>,
    /// When to choose its nodes again.
    review_ms: Millis,
    /// The most that was idle on any of its nodes when the pass began.
    idle: Resources,
}

/// A moment at which a node should have room for more containers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Opening {
    expected_ms: Millis,
    /// How many containers must end first.
    endings: usize,
    node: NodeIx,
    count: u64,
    /// The last of those ends that is known, and the oldest container whose end is not.
    known_ms: Millis,
    unknown: Option<ContainerId>,
}

impl Scheduler {
    /// Lets each ask with a hold try again, ahead of all ordinary work.
    pub(super) fn serve_holds(&mut self, rises: Rises) {
        for slot in self.holds.keys().copied().collect::<Vec<_>>() {
            let Some(hold) = self.lift_hold(slot) else { continue };
            if self.ask_of(hold.ask).0.waiting == 0 {
                continue;
            }
            match self.offer(hold.ask, 1, rises) {
                Ok(spots) => self.start(hold.ask, &spots),
                Err(wait @ Wait::Locality { .. }) => {
                    self.note_wait(hold.ask, wait);
                    self.place_hold(slot, hold);
                }
                Err(wait) => match self.slot(hold.ask, wait) {
                    Some(same) if same == slot && self.now < hold.review_ms => {
                        self.place_hold(slot, hold)
                    }
                    Some(other) => _ = self.hold(hold.ask, other),
                    None => {}
                },
            }
        }
    }

    /// The sort of hold that would help an ask which waits for this reason.
    pub(super) fn slot(&self, id: AskId, wait: Wait) -> Option<Slot> {
        let (ask, progress) = self.ask_of(id);
        let named =
            || ask.request.resources.iter().any(|(kind, _)| matches!(kind, Resource::Named(_)));
        let sort = match wait {
            Wait::NoRoom if ask.request.is_strict() || named() => Sort::SomeNodes,
            Wait::NoRoom => Sort::AnyNode,
            Wait::QueueLimit(_) | Wait::UserLimit => Sort::Limit,
            _ => return None,
        };
        Some((progress.share, sort))
    }

    /// Gives an ask a hold. Fails if the slot is taken, or if waiting would never let it start.
    pub(super) fn hold(&mut self, id: AskId, slot: Slot) -> bool {
        let (ask, progress) = self.ask_of(id);
        let amount = ask.request.resources.map(|each| each * ask.least());
        if self.holds.contains_key(&slot)
            || self.holds_of(slot.0).any(|(_, hold)| hold.ask == id)
            || !amount.fits_in(&self.queues.shares[slot.0].maximum)
        {
            return false;
        }
        let now = self.now;
        let idle = Resources::default();
        let mut hold = Hold {
            ask: id,
            spots: Vec::new(),
            amount,
            ready_ms: now,
            unknown: None,
            review_ms: Millis::MAX,
            idle,
        };
        if slot.1 != Sort::Limit {
            let nodes = self.active_nodes(ask, progress);
            let unheld = nodes.filter(|node| self.nodes[*node].held == Resources::default());
            let mut openings: Vec<_> = unheld.flat_map(|node| self.openings(node, ask)).collect();
            openings.sort_unstable();
            let (mut missing, mut openings) = (ask.least(), openings.into_iter());
            while missing > 0 {
                let Some(opening) = openings.next() else { return false };
                hold.spots.push((opening.node, opening.count.min(missing)));
                missing = missing.saturating_sub(opening.count);
                hold.ready_ms = hold.ready_ms.max(opening.known_ms);
                hold.unknown = hold.unknown.into_iter().chain(opening.unknown).min();
            }
            // The nodes may turn out to run services that never end, so the choice is reviewed.
            // Reviews grow further apart, or the hold could move on for ever just before it is met.
            let waited = now - *self.progress(id).waits.overtaken.get_or_insert(now);
            hold.review_ms = now + waited.max(MINUTE);
        }
        self.place_hold(slot, hold);
        true
    }

    /// Backfill: an offer that includes the held room which is not needed before the ask ends.
    pub(super) fn offer_held_room(&mut self, id: AskId, most: u64, rises: Rises) -> Option<Spots> {
        let duration = self.ask_of(id).0.request.duration_ms?;
        let slots: Vec<_> = self.holds_with_room(id, duration).collect();
        if slots.is_empty() {
            return None;
        }
        let lifted: Vec<_> =
            slots.into_iter().filter_map(|slot| Some((slot, self.lift_hold(slot)?))).collect();
        let offer = self.offer(id, most, rises);
        lifted.into_iter().for_each(|(slot, hold)| self.place_hold(slot, hold));
        if let Err(wait) = offer {
            self.note_wait(id, wait);
        }
        offer.ok()
    }

    /// The holds that may have idle room for an ask, and can spare it for `duration`.
    pub(super) fn holds_with_room(
        &self,
        id: AskId,
        duration: Millis,
    ) -> impl Iterator<Item = Slot> {
        let spares = move |hold: &Hold| {
            self.now + duration <= hold.ready_ms
                || (duration <= GAMBLE
                    && hold.unknown.is_some_and(|id| self.containers.contains_key(&id)))
        };
        let fits = move |share: ShareIx, hold: &Hold| {
            let (ask, progress) = self.ask_of(id);
            let size = &ask.request.resources;
            self.queues.shares[share].partition == progress.partition
                && size.fits_in(&hold.idle)
                && size.count_in(&self.idle(progress.partition)) >= ask.least()
        };
        self.holds
            .iter()
            .filter(move |(slot, hold)| spares(hold) && fits(slot.0, hold))
            .map(|(slot, _)| *slot)
    }

    /// Whether any hold is on a node that has this much idle.
    pub(super) fn any_hold_with(&self, size: &Resources) -> bool {
        self.holds.values().any(|hold| !hold.spots.is_empty() && size.fits_in(&hold.idle))
    }

    /// Holds give way to an ask of higher priority in their queue, if that can start in their room
    /// or take a hold of its own.
    pub(super) fn outrank_holds(
        &mut self,
        id: AskId,
        wait: Wait,
        most: u64,
        rises: Rises,
    ) -> Result<Spots, Wait> {
        let priority = |id: AskId| self.applications[&id.application].application.priority;
        let share = self.ask_of(id).1.share;
        let own = self.holds_of(share);
        let lower: Vec<_> = own
            .filter(|(_, hold)| priority(hold.ask) < priority(id))
            .map(|(slot, _)| *slot)
            .collect();
        if lower.is_empty() {
            return Err(wait);
        }
        let lifted: Vec<_> =
            lower.into_iter().filter_map(|slot| Some((slot, self.lift_hold(slot)?))).collect();
        let offer = self.offer(id, most, rises);
        let slot = offer.as_ref().err().and_then(|wait| self.slot(id, *wait));
        let slot = slot.filter(|slot| lifted.iter().any(|(lifted, _)| lifted == slot));
        if offer.is_ok() || slot.is_some_and(|slot| self.hold(id, slot)) {
            self.reconsider();
        } else {
            lifted.into_iter().for_each(|(slot, hold)| self.place_hold(slot, hold));
        }
        offer
    }

    pub(super) fn drop_holds_of(&mut self, unwanted: impl Fn(AskId) -> bool) {
        self.drop_holds(|hold, _| unwanted(hold.ask));
    }

    pub(super) fn drop_holds_on(&mut self, unwanted: impl Fn(&Node) -> bool) {
        self.drop_holds(|hold, nodes| hold.spots.iter().any(|(at, _)| unwanted(&nodes[*at])));
    }

    /// An ask that is still waiting gets a new one before anything overtakes it.
    fn drop_holds(&mut self, unwanted: impl Fn(&Hold, &Nodes) -> bool) {
        let holds = self.holds.iter().filter(|(_, hold)| unwanted(hold, &self.nodes));
        for slot in holds.map(|(slot, _)| *slot).collect::<Vec<_>>() {
            self.lift_hold(slot);
        }
    }

    fn holds_of(&self, leaf: ShareIx) -> impl Iterator<Item = (&Slot, &Hold)> {
        self.holds.range((leaf, Sort::AnyNode)..=(leaf, Sort::Limit))
    }

    /// The nodes that an ask could run on if their containers ended, nearest first.
    pub(super) fn active_nodes<'a>(
        &'a self,
        ask: &'a Ask,
        progress: &Progress,
    ) -> impl Iterator<Item = NodeIx> {
        let nodes = self.nodes.suitable(progress.partition, &ask.request, Locality::Anywhere);
        nodes.filter(|node| self.nodes[*node].is_active())
    }

    /// Adds an ask's containers to what is held on some nodes, or takes them off again.
    pub(super) fn mark_held(
        &mut self,
        id: AskId,
        spots: impl Iterator<Item = (NodeIx, u64)>,
        held: bool,
    ) {
        let size = self.ask_of(id).0.request.resources.clone();
        for (node, count) in spots {
            let room = size.map(|amount| amount * count);
            self.nodes.change(node, |node| {
                node.held = if held { node.held.plus(&room) } else { node.held.minus(&room) };
            });
        }
    }

    fn place_hold(&mut self, slot: Slot, mut hold: Hold) {
        self.mark_held(hold.ask, hold.spots.iter().copied(), true);
        self.queues.keep(self.ask_of(hold.ask).1.account, |kept| kept.plus(&hold.amount));
        let idle = hold.spots.iter().map(|(node, _)| self.nodes[*node].idle());
        hold.idle = idle.fold(Resources::default(), |most, idle| most.upper(&idle));
        if !hold.spots.is_empty() {
            self.pass_at(hold.review_ms.max(self.now + 1));
        }
        self.holds.insert(slot, hold);
    }

    fn lift_hold(&mut self, slot: Slot) -> Option<Hold> {
        let hold = self.holds.remove(&slot)?;
        self.mark_held(hold.ask, hold.spots.iter().copied(), false);
        self.queues.keep(self.ask_of(hold.ask).1.account, |kept| kept.minus(&hold.amount));
        Some(hold)
    }

    /// When room for an ask should open on a node. A container without a duration is expected to
    /// run for as long again as it already has, and at least a minute.
    fn openings(&self, at: NodeIx, ask: &Ask) -> Vec<Opening> {
        let node = &self.nodes[at];
        let endings = node.containers.iter().map(|id| {
            let placed = &self.containers[id];
            let guess = self.now + MINUTE.max(self.now - placed.container.start_ms);
            (
                placed.due_ms().unwrap_or(guess),
                placed.due_ms().ok_or(*id),
                &placed.container.resources,
            )
        });
        let nothing = Resources::default();
        let mut endings: Vec<_> = endings.chain([(Millis::MIN, Ok(self.now), &nothing)]).collect();
        endings.sort_unstable();

        let (mut room, mut known_ms, mut opened) = (node.idle(), self.now, 0);
        let (mut openings, mut unknown) = (Vec::new(), None);
        for (endings, (expected_ms, due, size)) in endings.into_iter().enumerate() {
            (room, known_ms) = (room.plus(size), known_ms.max(due.unwrap_or(known_ms)));
            unknown = unknown.into_iter().chain(due.err()).min();
            let count = ask.request.resources.count_in(&room).min(ask.least()) - opened;
            if count > 0 {
                openings.push(Opening { expected_ms, endings, node: at, count, known_ms, unknown });
                opened += count;
            }
        }
        openings
    }

    /// No less than what is idle on a partition's active nodes.
    fn idle(&self, partition: PartitionIx) -> Resources {
        let partition = &self.queues.partitions[partition];
        partition.potential.minus(&self.queues.shares[partition.root].used)
    }
}

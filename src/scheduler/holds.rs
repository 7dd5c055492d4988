//! Keeps small containers from starving a large one, or a gang.
//!
//! When later work is about to overtake an ask that found no room, the ask holds the nodes that
//! should be free soonest. Room that falls free there is kept for it. Work that will end before the
//! hold can be met may still use that room, which is backfill.

use super::nodes::{Locality, Node, NodeIx, Spots};
use super::offer::Wait;
use super::queues::ShareIx;
use super::{Ask, AskId, PartitionIx, Progress, Rises, Scheduler};
use crate::model::time::MINUTE;
use crate::model::{Amount, Millis, Resources};

#[derive(Debug)]
pub(super) struct Hold {
    pub ask: AskId,
    /// For one container, or one gang. No other hold is on these nodes.
    pub spots: Spots,
    /// It cannot be met before this, going by the durations of the containers in its way.
    pub ready_ms: Millis,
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
    /// The last of those ends that is known.
    known_ms: Millis,
}

impl Scheduler {
    /// Lets each ask with a hold try again, ahead of all ordinary work.
    pub(super) fn serve_holds(&mut self, rises: Rises) {
        for share in self.holds.keys().copied().collect::<Vec<_>>() {
            let Some(hold) = self.lift_hold(share) else { continue };
            if self.ask_of(hold.ask).0.waiting == 0 {
                continue;
            }
            match self.offer(hold.ask, 1, rises) {
                Ok(spots) => self.start(hold.ask, &spots),
                Err(Wait::NoRoom) if hold.review_ms <= self.now => _ = self.hold(hold.ask),
                Err(Wait::NoRoom) => self.place_hold(share, hold),
                Err(wait @ Wait::Locality { .. }) => {
                    self.note_wait(hold.ask, wait);
                    self.place_hold(share, hold);
                }
                Err(_) => {}
            }
        }
    }

    /// Gives an ask a hold, and returns whether there were nodes for it.
    pub(super) fn hold(&mut self, id: AskId) -> bool {
        let (ask, progress) = self.ask_of(id);
        let nodes = self.active_nodes(ask, progress);
        let unheld = nodes.filter(|node| self.nodes[*node].held == Resources::default());
        let mut openings: Vec<_> = unheld.flat_map(|node| self.openings(node, ask)).collect();
        openings.sort_unstable();

        let (mut missing, mut spots, mut ready_ms) = (ask.least(), Spots::new(), self.now);
        for opening in openings {
            if missing > 0 {
                spots.push((opening.node, opening.count.min(missing)));
                missing = missing.saturating_sub(opening.count);
                ready_ms = ready_ms.max(opening.known_ms);
            }
        }
        if missing > 0 {
            return false;
        }
        // The nodes may turn out to run services that never end, so the choice is reviewed. The
        // reviews grow further apart, or the hold could move on for ever just before it is met.
        let (share, now) = (progress.share, self.now);
        let waited = now - *self.progress(id).waits.overtaken.get_or_insert(now);
        let review_ms = now + waited.max(MINUTE);
        self.place_hold(
            share,
            Hold { ask: id, spots, ready_ms, review_ms, idle: Resources::default() },
        );
        true
    }

    /// Backfill: an offer that includes the held room which is not needed before the ask ends.
    pub(super) fn offer_held_room(
        &mut self,
        id: AskId,
        most: u64,
        rises: Rises,
    ) -> Result<Spots, Wait> {
        let duration = self.ask_of(id).0.request.duration_ms.ok_or(Wait::NoRoom)?;
        let shares: Vec<_> = self.holds_with_room(id, self.now + duration).collect();
        if shares.is_empty() {
            return Err(Wait::NoRoom);
        }
        let lifted: Vec<_> =
            shares.into_iter().filter_map(|share| Some((share, self.lift_hold(share)?))).collect();
        let offer = self.offer(id, most, rises);
        lifted.into_iter().for_each(|(share, hold)| self.place_hold(share, hold));
        offer
    }

    /// The holds that may have idle room for an ask, and cannot be met before `until`.
    pub(super) fn holds_with_room(
        &self,
        id: AskId,
        until: Millis,
    ) -> impl Iterator<Item = ShareIx> {
        let fits = move |share: ShareIx, hold: &Hold| {
            let (ask, progress) = self.ask_of(id);
            let size = &ask.request.resources;
            self.queues.shares[share].partition == progress.partition
                && size.fits_in(&hold.idle)
                && size.count_in(&self.idle(progress.partition)) >= ask.least()
        };
        let lasting = self.holds.iter().filter(move |(_, hold)| hold.ready_ms >= until);
        lasting.filter(move |(share, hold)| fits(**share, hold)).map(|(share, _)| *share)
    }

    /// A hold gives way to an ask of higher priority in its queue, if that can start in its room or
    /// take a hold of its own.
    pub(super) fn outrank_hold(
        &mut self,
        id: AskId,
        most: u64,
        rises: Rises,
    ) -> Result<Spots, Wait> {
        let priority = |id: AskId| self.applications[&id.application].application.priority;
        let share = self.ask_of(id).1.share;
        let outranked =
            self.holds.get(&share).is_some_and(|hold| priority(hold.ask) < priority(id));
        let lifted = outranked.then(|| self.lift_hold(share)).flatten().ok_or(Wait::NoRoom)?;
        let offer = self.offer(id, most, rises);
        if offer.is_ok() || (offer == Err(Wait::NoRoom) && self.hold(id)) {
            self.reconsider();
        } else {
            self.place_hold(share, lifted);
        }
        offer
    }

    /// Drops the holds for which `unwanted` is true of the ask and any of the nodes. An ask that is
    /// still waiting gets a new one before anything overtakes it.
    pub(super) fn drop_holds(&mut self, unwanted: impl Fn(AskId, &Node) -> bool) {
        let holds = self.holds.iter().filter(|(_, hold)| {
            hold.spots.iter().any(|(node, _)| unwanted(hold.ask, &self.nodes[*node]))
        });
        for share in holds.map(|(share, _)| *share).collect::<Vec<_>>() {
            self.lift_hold(share);
        }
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

    fn place_hold(&mut self, share: ShareIx, mut hold: Hold) {
        self.mark_held(hold.ask, hold.spots.iter().copied(), true);
        let idle = hold.spots.iter().map(|(node, _)| self.nodes[*node].idle());
        hold.idle = idle.fold(Resources::default(), |most, idle| most.upper(&idle));
        self.pass_at(hold.review_ms.max(self.now + 1));
        self.holds.insert(share, hold);
    }

    fn lift_hold(&mut self, share: ShareIx) -> Option<Hold> {
        let hold = self.holds.remove(&share)?;
        self.mark_held(hold.ask, hold.spots.iter().copied(), false);
        Some(hold)
    }

    /// When room for an ask should open on a node. A container without a duration is expected to
    /// run for as long again as it already has.
    fn openings(&self, at: NodeIx, ask: &Ask) -> Vec<Opening> {
        let node = &self.nodes[at];
        let endings = node.containers.iter().map(|id| {
            let placed = &self.containers[id];
            let guess = 2 * self.now - placed.container.start_ms;
            (placed.due_ms().unwrap_or(guess), placed.due_ms(), &placed.container.resources)
        });
        let nothing = Resources::default();
        let mut endings: Vec<_> = endings.chain([(Millis::MIN, None, &nothing)]).collect();
        endings.sort_unstable();

        let (mut room, mut known_ms, mut opened) = (node.idle(), self.now, 0);
        let mut openings = Vec::new();
        for (endings, (expected_ms, due, size)) in endings.into_iter().enumerate() {
            (room, known_ms) = (room.plus(size), known_ms.max(due.unwrap_or(known_ms)));
            let count = ask.request.resources.count_in(&room).min(ask.least()) - opened;
            if count > 0 {
                openings.push(Opening { expected_ms, endings, node: at, count, known_ms });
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

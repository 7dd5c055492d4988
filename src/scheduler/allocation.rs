//! Serves the queues: a container at a time, to the first ask of the queue that has least.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use super::holds::Slot;
use super::lines::{Cursor, Kind};
use super::offer::Wait;
use super::queues::ShareIx;
use super::{AskId, Order, Rises, Scheduler};
use crate::model::{Amount, Resources};

/// How many asks of one line a pass steps over, looking for one that is short enough for a gap.
const DEPTH: usize = 100;

/// The next ask to try in a line, with how many have been stepped over.
type Head = Reverse<(Cursor, usize, Arc<Kind>)>;

#[derive(Default)]
struct Leaf {
    heads: BinaryHeap<Head>,
    /// No more of any resource than the smallest of its waiting containers needs.
    smallest: Option<Resources>,
}

#[derive(Default)]
struct Pass {
    leaves: BTreeMap<ShareIx, Leaf>,
    /// The first ask to wait that each slot would help. It gets a hold if it is overtaken.
    first_waiting: BTreeMap<Slot, Option<(AskId, Wait)>>,
    starved: BTreeSet<ShareIx>,
    met_user_limit: bool,
}

impl Scheduler {
    /// Returns the leaves that were denied room within their guarantee.
    pub(super) fn serve_queues(&mut self, rises: Rises) -> BTreeSet<ShareIx> {
        let mut pass = Pass::default();
        for (kind, turns) in &self.lines {
            let leaf = pass.leaves.entry(kind.share).or_default();
            leaf.heads.extend(turns.first().map(|turn| Reverse(((*turn, 0), 0, kind.clone()))));
            leaf.smallest = Some(kind.size.lower(leaf.smallest.as_ref().unwrap_or(&kind.size)));
        }
        while let Some(leaf) = self.neediest(&pass) {
            if !self.serve_leaf(leaf, &mut pass, rises) {
                pass.leaves.remove(&leaf);
            } else if pass.met_user_limit {
                // Users' parts grow as the queue does, and as other users stop competing.
                self.reconsider();
            }
        }
        pass.starved
    }

    fn neediest(&self, pass: &Pass) -> Option<ShareIx> {
        let mut leaves = pass.leaves.keys().copied();
        if leaves.len() == 1 {
            leaves.next()
        } else {
            leaves.min_by_key(|at| self.queues.rank(*at))
        }
    }

    /// Starts the first ask of a leaf that can start, and returns whether there was one.
    fn serve_leaf(&mut self, leaf: ShareIx, pass: &mut Pass, rises: Rises) -> bool {
        // With nobody to take turns with, an ask gets all that it can at once.
        let settings = &self.queues.shares[leaf].settings;
        let alone = pass.leaves.len() == 1 && settings.order == Order::Fifo;
        let most = if alone { u64::MAX } else { 1 };

        let Leaf { mut heads, smallest } = pass.leaves.remove(&leaf).unwrap_or_default();
        // Where nothing can start, the first few are enough to learn who is starved or needs a
        // hold.
        let partition = self.queues.shares[leaf].partition;
        let full =
            |size: &Resources| !self.nodes.has_room(partition, size) && !self.any_hold_with(size);
        let mut tries = if heads.len() > DEPTH && smallest.as_ref().is_some_and(full) {
            DEPTH
        } else {
            usize::MAX
        };
        let mut started = false;
        while !started
            && tries > 0
            && let Some(Reverse((known, skipped, kind))) = heads.pop()
        {
            let Some(cursor) = self.next_in_line(&kind, known) else { continue };
            if cursor != known {
                heads.push(Reverse((cursor, skipped, kind)));
                continue;
            }
            tries -= 1;
            let id = AskId { application: cursor.0.application, index: cursor.1 };
            match self.try_start(id, most, pass, rises) {
                Ok(()) => {
                    started = true;
                    heads.push(Reverse((cursor, skipped, kind)));
                }
                Err(wait) => {
                    self.note_blocked(id, wait, pass);
                    if skipped < DEPTH && self.others_may_start(id, wait) {
                        heads.push(Reverse(((cursor.0, cursor.1 + 1), skipped + 1, kind)));
                    }
                }
            }
        }
        pass.leaves.insert(leaf, Leaf { heads, smallest });
        started
    }

    fn try_start(
        &mut self,
        id: AskId,
        most: u64,
        pass: &mut Pass,
        rises: Rises,
    ) -> Result<(), Wait> {
        let mut offer = self.offer(id, most, rises);
        if let Err(wait) = offer
            && wait.may_be_for_a_hold()
        {
            offer = self.outrank_holds(id, wait, most, rises);
        }
        if offer.is_ok() && self.hold_for_overtaken(id, pass) {
            offer = self.offer(id, most, rises);
        }
        if let Err(wait) = offer
            && wait.may_be_for_a_hold()
        {
            offer = self.offer_held_room(id, most, rises).ok_or(wait);
        }
        offer.map(|spots| self.start(id, &spots))
    }

    /// Gives holds to those that an ask is about to overtake, and returns whether any got one. One
    /// that waits for a limit is overtaken only by work under the same limit.
    fn hold_for_overtaken(&mut self, by: AskId, pass: &mut Pass) -> bool {
        let mut held = false;
        for (slot, first) in &mut pass.first_waiting {
            let overtaken = first.take_if(|(id, wait)| {
                let (own, other) = (self.ask_of(by).1, self.ask_of(*id).1);
                match wait {
                    Wait::QueueLimit(_) => own.share == other.share,
                    Wait::UserLimit => own.account == other.account,
                    _ => own.partition == other.partition,
                }
            });
            held |= overtaken.is_some_and(|(id, _)| self.hold(id, *slot));
        }
        held
    }

    fn note_blocked(&mut self, id: AskId, wait: Wait, pass: &mut Pass) {
        self.note_wait(id, wait);
        pass.met_user_limit |= wait == Wait::UserLimit;
        let Some(slot) = self.slot(id, wait) else { return };
        // One that waits for a node to come back must not use up the slot.
        let (ask, progress) = self.ask_of(id);
        if !(pass.first_waiting.contains_key(&slot) || self.holds.contains_key(&slot))
            && self.active_nodes(ask, progress).next().is_some()
        {
            pass.first_waiting.insert(slot, Some((id, wait)));
        }
        if !pass.starved.contains(&slot.0) && self.owed_by_queue(id) > 0 {
            pass.starved.insert(slot.0);
        }
    }

    /// Whether the asks behind one that waits could fare better.
    fn others_may_start(&self, id: AskId, wait: Wait) -> bool {
        match wait {
            Wait::Booking { .. } => false,
            _ if wait.may_be_for_a_hold() => self.holds_with_room(id, 1).next().is_some(),
            _ => true,
        }
    }
}

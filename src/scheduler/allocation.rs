//! Serves the queues: a container at a time, to the first ask of the queue that has least.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use super::lines::{Cursor, Kind};
use super::offer::Wait;
use super::queues::ShareIx;
use super::{AskId, Order, Rises, Scheduler};

/// How many asks of one line a pass steps over, looking for one that is short enough for a gap.
const DEPTH: usize = 100;

/// The next ask to try in a line, with how many have been stepped over.
type Head = Reverse<(Cursor, usize, Arc<Kind>)>;

/// For each leaf that was denied room within its guarantee, the lines that were.
pub(super) type Starved = BTreeMap<ShareIx, Vec<Arc<Kind>>>;

#[derive(Default)]
struct Pass {
    leaves: BTreeMap<ShareIx, BinaryHeap<Head>>,
    /// The first ask of each leaf that found no room. It gets a hold if it is overtaken.
    first_without_room: BTreeMap<ShareIx, Option<AskId>>,
    starved: Starved,
    met_user_limit: bool,
}

impl Scheduler {
    pub(super) fn serve_queues(&mut self, rises: Rises) -> Starved {
        let mut pass = Pass::default();
        for (kind, turns) in &self.lines {
            let head = turns.first().map(|turn| Reverse(((*turn, 0), 0, kind.clone())));
            pass.leaves.entry(kind.share).or_default().extend(head);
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

        let mut heads = pass.leaves.remove(&leaf).unwrap_or_default();
        let mut started = false;
        while !started && let Some(Reverse((known, skipped, kind))) = heads.pop() {
            let Some(cursor) = self.next_in_line(&kind, known) else { continue };
            if cursor != known {
                heads.push(Reverse((cursor, skipped, kind)));
                continue;
            }
            let id = AskId { application: cursor.0.application, index: cursor.1 };
            match self.try_start(id, most, pass, rises) {
                Ok(()) => {
                    started = true;
                    heads.push(Reverse((cursor, skipped, kind)));
                }
                Err(wait) => {
                    self.note_blocked(id, &kind, wait, pass);
                    if skipped < DEPTH && self.others_may_start(id, wait) {
                        heads.push(Reverse(((cursor.0, cursor.1 + 1), skipped + 1, kind)));
                    }
                }
            }
        }
        pass.leaves.insert(leaf, heads);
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
        if offer == Err(Wait::NoRoom) {
            offer = self.outrank_hold(id, most, rises);
        }
        if offer.is_ok() {
            let overtaken = pass.first_without_room.values_mut().filter_map(Option::take);
            if overtaken.filter(|ask| self.hold(*ask)).count() > 0 {
                offer = self.offer(id, most, rises);
            }
        }
        if offer == Err(Wait::NoRoom) {
            offer = self.offer_held_room(id, most, rises);
        }
        offer.map(|spots| self.start(id, &spots))
    }

    fn note_blocked(&mut self, id: AskId, kind: &Arc<Kind>, wait: Wait, pass: &mut Pass) {
        self.note_wait(id, wait);
        pass.met_user_limit |= wait == Wait::UserLimit;
        if wait == Wait::NoRoom && !pass.first_without_room.contains_key(&kind.share) {
            // One that waits for a node to come back must not use up the leaf's only hold.
            let (ask, progress) = self.ask_of(id);
            if !self.holds.contains_key(&kind.share)
                && self.active_nodes(ask, progress).next().is_some()
            {
                pass.first_without_room.insert(kind.share, Some(id));
            }
        }
        if matches!(wait, Wait::NoRoom | Wait::QueueLimit(_)) && self.owed_by_queue(id) > 0 {
            let lines = pass.starved.entry(kind.share).or_default();
            if !lines.contains(kind) {
                lines.push(kind.clone());
            }
        }
    }

    /// Whether the asks behind one that waits could fare better.
    fn others_may_start(&self, id: AskId, wait: Wait) -> bool {
        match wait {
            Wait::Preemption | Wait::Locality { .. } | Wait::Rise { .. } => true,
            Wait::NoRoom => self.holds_with_room(id, self.now + 1).next().is_some(),
            Wait::Booking { .. } | Wait::QueueLimit(_) | Wait::UserLimit => false,
        }
    }
}

//! Shares out free room among the queues: a container at a time, to the first ask that can start
//! in the queue that has least of its guarantee.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use super::holds::{HoldKey, Holds};
use super::placement::{Blocker, propose};
use super::starvation::owed_by_queue;
use crate::model::{Amount, Resources};
use crate::scheduler::state::{Allocator, AskClass, AskId, AskRank, AskView, QueueId};
use crate::scheduler::{QueueOrder, Rises};

/// How many blocked asks of one class a pass steps over, looking for one that is short enough to
/// backfill. It is also how many classes are tried in a queue whose nodes are all full.
const SEARCH_DEPTH: usize = 100;

/// The next ask to try in one class. The lowest rank sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClassCursor {
    rank: AskRank,
    /// How many blocked asks it has stepped over.
    skipped: usize,
    class: Arc<AskClass>,
}

/// What is left to try in one leaf.
#[derive(Default)]
struct LeafCursors {
    classes: BinaryHeap<Reverse<ClassCursor>>,
    /// The least of each resource that any of its waiting containers needs.
    smallest: Option<Resources>,
}

/// One round over the queues, until none can start anything.
struct AllocationRound<'a, 'state> {
    state: &'a mut Allocator<'state>,
    holds: &'a mut Holds,
    rises: Rises<'a>,
    /// The leaves that may still be able to start something.
    leaves: BTreeMap<QueueId, LeafCursors>,
    /// For each key, the first blocked ask that such a hold would help. It gets the hold when it is
    /// overtaken, and the entry is then `None`.
    first_blocked: BTreeMap<HoldKey, Option<(AskId, Blocker)>>,
    starved: BTreeSet<QueueId>,
    met_user_limit: bool,
}

/// Returns the leaves that were denied room within their guarantee.
pub(super) fn serve_queues(
    state: &mut Allocator,
    holds: &mut Holds,
    rises: Rises,
) -> BTreeSet<QueueId> {
    let mut leaves = BTreeMap::<_, LeafCursors>::new();
    for (class, first) in state.pending().classes() {
        let leaf = leaves.entry(class.queue).or_default();
        leaf.classes.push(Reverse(ClassCursor {
            rank: (first, 0),
            skipped: 0,
            class: class.clone(),
        }));
        leaf.smallest = Some(class.size.lower(leaf.smallest.as_ref().unwrap_or(&class.size)));
    }
    let mut round = AllocationRound {
        state,
        holds,
        rises,
        leaves,
        first_blocked: BTreeMap::new(),
        starved: BTreeSet::new(),
        met_user_limit: false,
    };
    while let Some(leaf) = round.neediest_leaf() {
        if round.serve_leaf(leaf) && round.met_user_limit {
            // A user's limit grows as the queue does, and as other users stop waiting.
            round.state.repeat_pass();
        }
    }
    round.starved
}

impl AllocationRound<'_, '_> {
    fn neediest_leaf(&self) -> Option<QueueId> {
        let mut leaves = self.leaves.keys().copied();
        if leaves.len() == 1 {
            leaves.next()
        } else {
            leaves.min_by_key(|leaf| self.state.queues().serving_key(*leaf))
        }
    }

    /// Starts the first ask of a leaf that can start. If there is none, it returns false and the
    /// leaf is out of the round.
    fn serve_leaf(&mut self, leaf: QueueId) -> bool {
        let LeafCursors { mut classes, smallest } = self.leaves.remove(&leaf).unwrap_or_default();
        let queue = &self.state.queues()[leaf];
        // With nobody to take turns with, an ask gets all that it can at once.
        let alone = self.leaves.is_empty() && queue.settings.order == QueueOrder::Fifo;
        let most = if alone { u64::MAX } else { 1 };
        // Where nothing fits, the first few classes are enough to learn who is starved or needs a
        // hold.
        let no_room_for = |size: &Resources| {
            !self.state.nodes().has_room(queue.partition, size) && !self.holds.any_with_idle(size)
        };
        let full = classes.len() > SEARCH_DEPTH && smallest.as_ref().is_some_and(no_room_for);
        let mut tries = if full { SEARCH_DEPTH } else { usize::MAX };

        while tries > 0
            && let Some(Reverse(mut cursor)) = classes.pop()
        {
            let pending = self.state.pending();
            let Some(rank) = pending.next_in_class(&cursor.class, cursor.rank) else { continue };
            if rank != cursor.rank {
                // That ask was served or has moved back. Ranks only grow during a round, so it is
                // enough to sort the cursor in again.
                classes.push(Reverse(ClassCursor { rank, ..cursor }));
                continue;
            }
            tries -= 1;
            let id = AskId { application: rank.0.application, index: rank.1 };
            let Err(blocker) = self.try_start(id, most) else {
                classes.push(Reverse(cursor));
                self.leaves.insert(leaf, LeafCursors { classes, smallest });
                return true;
            };
            self.note_blocked(id, blocker);
            if cursor.skipped < SEARCH_DEPTH && self.later_asks_may_start(id, blocker) {
                cursor.rank.1 += 1;
                cursor.skipped += 1;
                classes.push(Reverse(cursor));
            }
        }
        false
    }

    fn try_start(&mut self, id: AskId, most: u64) -> Result<(), Blocker> {
        let rises = self.rises;
        let mut proposal = propose(self.state, id, most, rises);
        if let Err(blocker) = proposal
            && blocker.may_be_a_hold()
        {
            proposal = self.holds.propose_over_lower_priority(self.state, id, blocker, most, rises);
        }
        if proposal.is_ok() && self.hold_for_overtaken(id) {
            proposal = propose(self.state, id, most, rises);
        }
        if let Err(blocker) = proposal
            && blocker.may_be_a_hold()
        {
            proposal = self.holds.propose_backfill(self.state, id, most, rises).ok_or(blocker);
        }
        proposal.map(|placements| self.state.start_all(&placements))
    }

    /// Gives holds to the asks that `by` is about to overtake, and returns whether any got one. An
    /// ask that waits for a limit is overtaken only by work under the same limit.
    fn hold_for_overtaken(&mut self, by: AskId) -> bool {
        let mut held = false;
        for (key, first) in &mut self.first_blocked {
            let overtaken = first.take_if(|(id, blocker)| {
                let (later, earlier) = (self.state.ask(by), self.state.ask(*id));
                match blocker {
                    Blocker::QueueLimit(_) => later.queue == earlier.queue,
                    Blocker::UserLimit => later.account == earlier.account,
                    _ => later.partition == earlier.partition,
                }
            });
            held |= overtaken.is_some_and(|(id, _)| self.holds.try_hold(self.state, id, *key));
        }
        held
    }

    fn note_blocked(&mut self, id: AskId, blocker: Blocker) {
        blocker.start_timer(self.state, id);
        self.met_user_limit |= blocker == Blocker::UserLimit;
        let ask = self.state.ask(id);
        let Some(key) = HoldKey::against(ask, blocker) else { return };
        // An ask whose nodes are all down must not use up the queue's one hold of this kind.
        let has_nodes =
            |one: AskView| self.state.nodes().usable(one.partition, one.request).next().is_some();
        if !(self.first_blocked.contains_key(&key) || self.holds.contains(key))
            && self.state.members(ask).into_iter().all(has_nodes)
        {
            self.first_blocked.insert(key, Some((id, blocker)));
        }
        if !self.starved.contains(&ask.queue) && owed_by_queue(self.state.queues(), ask) > 0 {
            self.starved.insert(ask.queue);
        }
    }

    /// Whether the asks behind a blocked one in its class could fare better. They differ from it
    /// only in their duration and in how long they have waited.
    fn later_asks_may_start(&self, id: AskId, blocker: Blocker) -> bool {
        match blocker {
            Blocker::BookingNotStarted => false,
            _ if blocker.may_be_a_hold() => {
                self.holds.open_to_backfill(self.state, id, 1).next().is_some()
            }
            _ => true,
        }
    }
}

//! Takes a queue's guarantee back from the queues that borrowed it.
//!
//! A leaf is starved while it is denied room within its guarantee and another leaf is borrowing.
//! Once that has lasted for `starvation_timeout`, borrowers get notice.
//!
//! Invariant: [`Starvation`] has a timer for each leaf that was starved in the last pass.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::holds::Holds;
use super::placement::{Blocker, propose};
use super::preemption::{PreemptionCause, Preemptions};
use super::victims::VictimSearch;
use crate::model::time::SECOND;
use crate::model::{Millis, Resources};
use crate::scheduler::state::{
    Allocator, ApplicationRank, AskId, AskView, ClusterState, QueueId, Queues,
};
use crate::scheduler::{QueueOrder, Rises};

/// The most classes of ask that one search finds victims for, since each may look at every node.
const MAX_CLASSES: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Starvation {
    /// When each starved leaf's timeout began.
    since_ms: BTreeMap<QueueId, Millis>,
}

impl Starvation {
    /// When borrowers will next get notice on behalf of a leaf, if it is starved.
    pub fn notice_ms(&self, state: &ClusterState, leaf: QueueId) -> Option<Millis> {
        Some(self.since_ms.get(&leaf)? + state.config().timing.starvation_timeout.0)
    }

    /// After the queues have changed, forgets those that are gone.
    pub fn review(&mut self, queues: &Queues) {
        self.since_ms.retain(|leaf, _| queues.contains(*leaf));
    }

    /// `denied` are the leaves that this pass could not give room within their guarantee.
    pub(super) fn give_notice(
        &mut self,
        state: &mut Allocator,
        holds: &mut Holds,
        preemptions: &mut Preemptions,
        mut denied: BTreeSet<QueueId>,
        rises: Rises,
    ) {
        let (now, timeout) = (state.now(), state.config().timing.starvation_timeout.0);
        let before = std::mem::take(&mut self.since_ms);
        let queues = state.queues();
        denied.retain(|leaf| {
            queues.iter().any(|(id, other)| other.is_leaf && borrows_from(queues, id, *leaf))
        });
        for leaf in denied {
            let mut since = before.get(&leaf).copied().unwrap_or(now);
            if now >= since + timeout {
                // A search visits every container, so it is never repeated at once.
                let found = preempt_for(state, holds, preemptions, leaf, rises);
                let pause = if found { SECOND } else { timeout.max(SECOND) };
                since = now + pause - timeout;
            }
            self.since_ms.insert(leaf, since);
            state.request_pass(since + timeout);
        }
    }
}

/// How many more of an ask's containers are within its queue's guarantee and its user's limit.
pub(crate) fn owed_by_queue(queues: &Queues, ask: AskView) -> u64 {
    let allowed = queues.user_allowance(ask.account, ask.size, ask.least);
    let owed = ask.unpromised_in(&queues[ask.queue].unused_guarantee()).min(allowed);
    if owed < ask.least { 0 } else { owed }
}

/// Whether `other` shares a partition with a starved leaf, and is over its own guarantee or holds
/// room to go over it.
fn borrows_from(queues: &Queues, other: QueueId, starved: QueueId) -> bool {
    let queue = &queues[other];
    other != starved
        && queue.partition == queues[starved].partition
        && !queue.used.plus(&queue.held).fits_in(&queue.guaranteed)
}

/// Begins preemptions for what a starved leaf is owed. Returns whether it found any room.
fn preempt_for(
    state: &mut Allocator,
    holds: &mut Holds,
    preemptions: &mut Preemptions,
    leaf: QueueId,
    rises: Rises,
) -> bool {
    let quotas = divide_guarantee(state, leaf, rises);
    // The room that the leaf and the borrowers hold may be the room that is needed.
    let cancelled = holds.cancel_if(state, |state, hold| {
        let queue = state.ask(hold.ask).queue;
        queue == leaf || borrows_from(state.queues(), queue, leaf)
    });
    if cancelled {
        state.repeat_pass();
    }

    let due_ms = state.now() + state.config().timing.preemption_grace.0;
    let mut search = VictimSearch::new(state, due_ms);
    // For each class so far, whether its last search found room.
    let (mut classes, mut found_any) = (BTreeMap::new(), false);
    for (id, quota) in quotas {
        let class = state.pending().class(id).cloned();
        let count = owed_by_queue(state.queues(), state.ask(id)).min(quota);
        if count > 0 && classes.get(&class).copied().unwrap_or(classes.len() < MAX_CLASSES) {
            let cause = PreemptionCause::StarvedQueue;
            let found = preemptions.begin(state, &mut search, id, cause, count) > 0;
            classes.insert(class, found);
            found_any |= found;
        }
    }
    found_any
}

/// Divides what is left of a leaf's guarantee among its asks, as a pass would if the nodes had
/// room. Returns how many containers each gets, in the order in which they get their first.
fn divide_guarantee(state: &ClusterState, leaf: QueueId, rises: Rises) -> Vec<(AskId, u64)> {
    let (queues, queue) = (state.queues(), &state.queues()[leaf]);
    let fair = queue.settings.order == QueueOrder::Fair;
    // Each application with its asks, the first one last, and what it would be using.
    let entry = |(rank, mut asks): (ApplicationRank, Vec<AskId>)| {
        asks.sort_by_key(|id| Reverse(id.index));
        Reverse((rank, asks, state.applications()[rank.application].used.clone()))
    };
    let mut applications: BinaryHeap<_> =
        asks_owed_room(state, leaf, rises).into_iter().map(entry).collect();

    let mut room = queue.unused_guarantee();
    let (mut order, mut quotas) = (Vec::new(), BTreeMap::<AskId, u64>::new());
    let mut by_user = BTreeMap::<_, Resources>::new();
    while let Some(Reverse((mut rank, mut asks, mut used))) = applications.pop() {
        let Some(&id) = asks.last() else { continue };
        let ask = state.ask(id);
        let (quota, user_got) =
            (quotas.entry(id).or_default(), by_user.entry(ask.account).or_default());
        let user_room = ask.room_for(queues.user_allowance(ask.account, ask.size, ask.least));
        let possible = (ask.size.count_in(&room))
            .min(ask.size.count_in(&user_room.minus(user_got)))
            .min(ask.waiting - ask.promised - *quota);
        if possible < ask.least {
            asks.pop();
        } else {
            let count = if fair { ask.least } else { possible };
            let amount = ask.room_for(count);
            order.extend((*quota == 0).then_some(id));
            *quota += count;
            *user_got = user_got.plus(&amount);
            room = room.minus(&amount);
            used = used.plus(&amount);
            if fair {
                rank = rank.with_share(used.dominant_share(&queues[ask.partition].capacity.known));
            }
        }
        applications.push(Reverse((rank, asks, used)));
    }
    order.into_iter().map(|id| (id, quotas[&id])).collect()
}

/// The asks of a leaf that are within its guarantee and lack only room, by application.
fn asks_owed_room(
    state: &ClusterState,
    leaf: QueueId,
    rises: Rises,
) -> BTreeMap<ApplicationRank, Vec<AskId>> {
    let pending = state.pending();
    let lacks_room = |id: AskId| {
        let blocker = propose(state, id, 1, rises).err();
        matches!(blocker, Some(Blocker::NoRoom | Blocker::QueueLimit(_) | Blocker::Preempting))
    };
    let mut asks = BTreeMap::<_, Vec<_>>::new();
    for (class, _) in pending.classes().filter(|(class, _)| class.queue == leaf) {
        if pending.in_class(class).next().is_some_and(lacks_room) {
            let owed = |id: &AskId| owed_by_queue(state.queues(), state.ask(*id)) > 0;
            for id in pending.in_class(class).filter(owed) {
                asks.entry(pending.rank(id.application)).or_default().push(id);
            }
        }
    }
    asks
}

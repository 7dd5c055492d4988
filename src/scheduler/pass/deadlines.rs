//! What deadlines add to a pass, beyond putting [urgent](crate::scheduler::urgency) work first.

use super::holds::{HoldKey, Holds};
use super::placement::{Blocker, propose};
use super::preemption::{PreemptionCause, Preemptions, may_search_for_victims};
use super::victims::VictimSearch;
use crate::scheduler::Rises;
use crate::scheduler::state::{Allocator, AskView, ClusterState, QueueId};

/// Ordinary work goes ahead of urgent work while it has less than this share of what its queue uses.
const ORDINARY_SHARE: f64 = 0.1;
/// How many of a queue's urgent applications a pass considers preempting for.
const SEARCH_DEPTH: usize = 100;

/// Keeps urgent work from starving the rest of its queue.
pub(super) fn serve_ordinary_share(state: &mut Allocator, holds: &mut Holds, rises: Rises) {
    for leaf in state.pending().queues_with_urgent_work().collect::<Vec<_>>() {
        while lacks_ordinary_share(state, leaf)
            && let Some(id) = state.pending().first_ordinary(leaf)
        {
            match propose(state, id, 1, rises) {
                Ok(placements) => state.start_all(&placements),
                Err(blocker) => {
                    let key = HoldKey::against(state.ask(id), blocker);
                    key.into_iter().for_each(|key| _ = holds.try_hold(state, id, key));
                    break;
                }
            }
        }
    }
}

/// Makes room for urgent work that cannot wait any longer, and could not start bit by bit.
pub(super) fn give_notice(
    state: &mut Allocator,
    holds: &mut Holds,
    preemptions: &mut Preemptions,
    rises: Rises,
) {
    let (now, grace) = (state.now(), state.config().timing.preemption_grace.0);
    let mut search = None;
    let first_in = |leaf| state.pending().urgent_asks(leaf).take(SEARCH_DEPTH);
    for id in state.pending().queues_with_urgent_work().flat_map(first_in).collect::<Vec<_>>() {
        let (ask, application) = (state.ask(id), &state.applications()[id.application].application);
        let owed = owed_for_deadline(state, ask);
        if owed == 0 || !application.is_urgent(now + grace) {
            continue;
        }
        let partition = ask.partition;
        let notice_ms = application.latest_start_ms(ask.request).map(|at| at - grace);
        if let Some(later) = notice_ms.filter(|at| *at > now) {
            state.request_pass(later);
        } else if propose(state, id, 1, rises) == Err(Blocker::NoRoom)
            && may_search_for_victims(state, id)
        {
            if holds.cancel_on_nodes_of(state, partition) {
                state.repeat_pass();
                search = None;
            }
            let search = search.get_or_insert_with(|| VictimSearch::new(state, now + grace));
            preemptions.begin_or_retry(state, search, id, PreemptionCause::Deadline, owed);
        }
    }
}

/// How many containers of an ask may take room from ordinary work for the sake of its deadline.
///
/// That is only ever a gang, or an application's first container. More would throw much work away,
/// for containers that are first in line whenever any room falls free. And it is only in a reservable
/// queue, where work already makes way for deadlines.
pub(super) fn owed_for_deadline(state: &ClusterState, ask: AskView) -> u64 {
    let (queues, live) = (state.queues(), &state.applications()[ask.id.application]);
    let may_preempt = queues[ask.queue].settings.reservable
        && live.application.is_urgent(state.now())
        && (ask.request.gang || live.containers.is_empty())
        && ask.promised == 0
        && ask.least <= queues.user_allowance(ask.account, ask.size, ask.least);
    if may_preempt { ask.least.min(ask.waiting) } else { 0 }
}

fn lacks_ordinary_share(state: &ClusterState, leaf: QueueId) -> bool {
    let queue = &state.queues()[leaf];
    let ordinary = queue.used.minus(&queue.used_urgently);
    queue.used != ordinary && ordinary.dominant_share(&queue.used) < ORDINARY_SHARE
}

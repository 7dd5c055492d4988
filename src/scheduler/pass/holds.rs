//! Keeps small containers from starving a large one, or a gang.
//!
//! When later work is about to overtake an ask that found no room, the ask holds the nodes that
//! should be free soonest. Room that falls free there is kept for it, and so is its place under the
//! limits of its queue and its user. Work that will end before the hold can be met may still use
//! that room, which is backfill.
//!
//! Invariants:
//! - A hold is for one container, one gang or one joint ask, and an ask has at most one hold.
//! - A hold is counted on its nodes and its account exactly while it is in [`Holds`].
//! - Cancelling a hold is safe: an ask that still waits gets another before it is overtaken.

use std::collections::BTreeMap;

use super::placement::{Blocker, propose};
use crate::model::time::MINUTE;
use crate::model::{Amount, ContainerId, Millis, Resource, Resources};
use crate::scheduler::Rises;
use crate::scheduler::state::{
    Allocator, AskId, AskView, ClusterState, NodeCounts, NodeId, PartitionId, Placements, QueueId,
    Sign,
};

/// While a hold waits for a container whose end is not known, work this short may use its room. So
/// the room does not stand idle for ever, and the hold is met at most this much later.
const SHORT_BACKFILL: Millis = 5 * MINUTE;

/// How often, between two commands, an ask may displace holds of lower priority without starting
/// anything. Each time causes another pass. One ask's hold can change which kind the other needs,
/// so without a bound two asks could trade holds for ever.
const MAX_DISPLACEMENTS: u32 = 3;

/// Each leaf has at most one hold of each kind, so that an ask which waits for a particular node or
/// for a limit does not leave the others unprotected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HoldKey {
    pub queue: QueueId,
    kind: HoldKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum HoldKind {
    AnyNode,
    /// For strict locality, or a named resource.
    SomeNodes,
    /// It holds no node, since only a limit is in its way.
    Limit,
}

impl HoldKey {
    /// The hold that would help an ask against this blocker, if any would.
    pub fn against(ask: AskView, blocker: Blocker) -> Option<Self> {
        let named = || ask.size.iter().any(|(resource, _)| matches!(resource, Resource::Named(_)));
        let kind = match blocker {
            Blocker::NoRoom if ask.request.is_strict() || named() => HoldKind::SomeNodes,
            Blocker::NoRoom => HoldKind::AnyNode,
            Blocker::QueueLimit(_) | Blocker::UserLimit => HoldKind::Limit,
            _ => return None,
        };
        Some(Self { queue: ask.queue, kind })
    }
}

#[derive(Debug)]
pub(crate) struct Hold {
    pub ask: AskId,
    /// No other hold is on these nodes.
    pub placements: Placements,
    /// It cannot be met before this, going by the expected ends of the containers in its way.
    pub ready_ms: Millis,
    /// What it sets aside under the limits of its queue and user.
    amount: Resources,
    /// The oldest container in its way whose end is not known.
    open_ended: Option<ContainerId>,
    /// When to choose its nodes again.
    review_ms: Millis,
    /// The most that was idle on any of its nodes when it was last put in place.
    most_idle: Resources,
}

impl Hold {
    /// None for a hold under a limit.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.placements.iter().flat_map(|(_, nodes)| nodes).map(|(node, _)| *node)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Holds {
    by_key: BTreeMap<HoldKey, Hold>,
    /// How often each ask has displaced holds while waiting for a given number of containers.
    displacements: BTreeMap<(AskId, u64), u32>,
}

impl Holds {
    pub fn iter(&self) -> impl Iterator<Item = &Hold> {
        self.by_key.values()
    }

    /// Call this before each series of passes. See [`MAX_DISPLACEMENTS`].
    pub fn reset_displacements(&mut self) {
        self.displacements.clear();
    }

    pub(super) fn contains(&self, key: HoldKey) -> bool {
        self.by_key.contains_key(&key)
    }

    /// Whether any hold is on a node that has this much idle.
    pub(super) fn any_with_idle(&self, size: &Resources) -> bool {
        self.iter().any(|hold| !hold.placements.is_empty() && size.fits_in(&hold.most_idle))
    }

    /// Returns whether any hold was cancelled.
    pub fn cancel_if(
        &mut self,
        state: &mut Allocator,
        unwanted: impl Fn(&ClusterState, &Hold) -> bool,
    ) -> bool {
        let holds = self.by_key.iter().filter(|(_, hold)| unwanted(state, hold));
        let keys = holds.map(|(key, _)| *key).collect();
        !self.take_all(state, keys).is_empty()
    }

    /// Gives up the room that is held on a partition's nodes, since work with a deadline needs it.
    /// Returns whether there was any.
    pub(super) fn cancel_on_nodes_of(
        &mut self,
        state: &mut Allocator,
        partition: PartitionId,
    ) -> bool {
        self.cancel_if(state, |state, hold| {
            hold.nodes().any(|node| state.nodes()[node].partition == partition)
        })
    }

    /// After nodes or queues have changed, cancels the holds that waiting could no longer meet.
    pub fn review(&mut self, state: &mut Allocator) {
        self.cancel_if(state, |state, hold| {
            let could_host = |(member, nodes): &(AskId, NodeCounts)| {
                let ask = state.ask(*member);
                nodes.iter().all(|(node, count)| {
                    state.nodes().get(*node).is_some_and(|node| {
                        node.accepts(ask.partition, ask.request)
                            && ask.room_for(*count).fits_in(node.capacity())
                    })
                })
            };
            let maximum = &state.queues()[state.ask(hold.ask).queue].maximum;
            !(hold.amount.fits_in(maximum) && hold.placements.iter().all(could_host))
        });
    }

    /// Lets each ask with a hold try again, ahead of all ordinary work.
    pub(super) fn serve(&mut self, state: &mut Allocator, rises: Rises) {
        for key in self.by_key.keys().copied().collect::<Vec<_>>() {
            let Some(hold) = self.take(state, key) else { continue };
            if state.ask(hold.ask).waiting == 0 {
                continue;
            }
            match propose(state, hold.ask, 1, rises) {
                Ok(placements) => state.start_all(&placements),
                Err(blocker @ Blocker::Locality { .. }) => {
                    blocker.start_timer(state, hold.ask);
                    self.put(state, key, hold);
                }
                Err(blocker) => match HoldKey::against(state.ask(hold.ask), blocker) {
                    Some(same) if same == key && state.now() < hold.review_ms => {
                        self.put(state, key, hold)
                    }
                    Some(other) => _ = self.try_hold(state, hold.ask, other),
                    None => {}
                },
            }
        }
    }

    /// Gives an ask a hold. Fails if the key is taken, or if waiting would never let it start.
    pub(super) fn try_hold(&mut self, state: &mut Allocator, id: AskId, key: HoldKey) -> bool {
        if self.contains(key) || self.in_queue(key.queue).any(|(_, hold)| hold.ask == id) {
            return false;
        }
        let Some(hold) = propose_hold(state, state.ask(id), key.kind) else { return false };
        if key.kind != HoldKind::Limit {
            let now = state.now();
            state.update_timers(id, |timers| _ = timers.first_held.get_or_insert(now));
        }
        self.put(state, key, hold);
        true
    }

    /// Proposes nodes for an ask with an expected length, counting as free the held room that is not
    /// needed before it ends.
    pub(super) fn propose_backfill(
        &mut self,
        state: &mut Allocator,
        id: AskId,
        most: u64,
        rises: Rises,
    ) -> Option<Placements> {
        let duration = state.ask(id).expected_ms?;
        let keys: Vec<_> = self.open_to_backfill(state, id, duration).collect();
        if keys.is_empty() {
            return None;
        }
        let taken = self.take_all(state, keys);
        let proposal = propose(state, id, most, rises);
        taken.into_iter().for_each(|(key, hold)| self.put(state, key, hold));
        proposal.inspect_err(|blocker| blocker.start_timer(state, id)).ok()
    }

    /// The holds that may have idle room for an ask, and can spare it for `duration`.
    pub(super) fn open_to_backfill(
        &self,
        state: &ClusterState,
        id: AskId,
        duration: Millis,
    ) -> impl Iterator<Item = HoldKey> {
        let can_spare = move |hold: &Hold| {
            let open_ended = || hold.open_ended.and_then(|id| state.containers().get(id)).is_some();
            state.now() + duration <= hold.ready_ms || (duration <= SHORT_BACKFILL && open_ended())
        };
        let has_room = move |key: &HoldKey, hold: &Hold| {
            let (ask, queues) = (state.ask(id), state.queues());
            let partition = &queues[ask.partition];
            // No less than what is idle on the partition's active nodes.
            let idle = || partition.capacity.known.minus(&queues[partition.root].used);
            queues[key.queue].partition == ask.partition
                && ask.size.fits_in(&hold.most_idle)
                && ask.size.count_in(&idle()) >= ask.least
        };
        let open =
            self.by_key.iter().filter(move |(key, hold)| can_spare(hold) && has_room(key, hold));
        open.map(|(key, _)| *key)
    }

    /// Proposes nodes for a blocked ask, counting as free what is held for asks of lower priority
    /// in its queue. Those holds are cancelled if it can then start, or take one of their places.
    pub(super) fn propose_over_lower_priority(
        &mut self,
        state: &mut Allocator,
        id: AskId,
        blocker: Blocker,
        most: u64,
        rises: Rises,
    ) -> Result<Placements, Blocker> {
        let AskView { queue, priority, waiting, .. } = state.ask(id);
        let lower =
            self.in_queue(queue).filter(|(_, hold)| state.ask(hold.ask).priority < priority);
        let lower: Vec<_> = lower.map(|(key, _)| *key).collect();
        if lower.is_empty() || self.displacements.get(&(id, waiting)) == Some(&MAX_DISPLACEMENTS) {
            return Err(blocker);
        }
        let taken = self.take_all(state, lower);
        let proposal = propose(state, id, most, rises);
        let key = proposal.as_ref().err().and_then(|next| HoldKey::against(state.ask(id), *next));
        let key = key.filter(|key| taken.iter().any(|(taken, _)| taken == key));
        if proposal.is_ok() || key.is_some_and(|key| self.try_hold(state, id, key)) {
            *self.displacements.entry((id, waiting)).or_default() += 1;
            state.repeat_pass();
        } else {
            taken.into_iter().for_each(|(key, hold)| self.put(state, key, hold));
        }
        proposal
    }

    fn in_queue(&self, queue: QueueId) -> impl Iterator<Item = (&HoldKey, &Hold)> {
        let key = |kind| HoldKey { queue, kind };
        self.by_key.range(key(HoldKind::AnyNode)..=key(HoldKind::Limit))
    }

    fn put(&mut self, state: &mut Allocator, key: HoldKey, mut hold: Hold) {
        state.count_hold(hold.ask, &hold.placements, &hold.amount, Sign::Plus);
        let idle = hold.nodes().map(|node| state.nodes()[node].idle());
        hold.most_idle = idle.fold(Resources::default(), |most, idle| most.upper(&idle));
        if !hold.placements.is_empty() {
            state.request_pass(hold.review_ms.max(state.now() + 1));
        }
        self.by_key.insert(key, hold);
    }

    fn take(&mut self, state: &mut Allocator, key: HoldKey) -> Option<Hold> {
        let hold = self.by_key.remove(&key)?;
        state.count_hold(hold.ask, &hold.placements, &hold.amount, Sign::Minus);
        Some(hold)
    }

    fn take_all(&mut self, state: &mut Allocator, keys: Vec<HoldKey>) -> Vec<(HoldKey, Hold)> {
        keys.into_iter().filter_map(|key| Some((key, self.take(state, key)?))).collect()
    }
}

/// A moment at which a node should have room for more containers. The best sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Opening {
    expected_ms: Millis,
    /// How many containers must end first.
    endings: usize,
    node: NodeId,
    count: u64,
    /// The last of those ends that is known.
    known_ms: Millis,
    /// The oldest of those containers whose end is not known.
    open_ended: Option<ContainerId>,
}

/// Chooses the nodes that should have room soonest. `None` if the ask could never start.
fn propose_hold(state: &ClusterState, ask: AskView, kind: HoldKind) -> Option<Hold> {
    let (now, nodes) = (state.now(), state.nodes());
    let mut hold = Hold {
        ask: ask.id,
        placements: Vec::new(),
        ready_ms: now,
        amount: ask.room_for(ask.least),
        open_ended: None,
        review_ms: Millis::MAX,
        most_idle: Resources::default(),
    };
    if !hold.amount.fits_in(&state.queues()[ask.queue].maximum) {
        return None;
    } else if kind == HoldKind::Limit {
        return Some(hold);
    }

    // What earlier members of a joint ask will take on each node.
    let mut taken = BTreeMap::<NodeId, Resources>::new();
    for member in state.members(ask) {
        let usable = nodes.usable(member.partition, member.request);
        let unheld = usable.filter(|node| nodes[*node].held == Resources::default());
        let on_node =
            |node| openings(state, node, member, taken.get(&node).cloned().unwrap_or_default());
        let mut openings: Vec<_> = unheld.flat_map(on_node).collect();
        openings.sort_unstable();
        let (mut missing, mut openings, mut chosen) =
            (member.least, openings.into_iter(), Vec::new());
        while missing > 0 {
            let opening = openings.next()?;
            let (count, taken) =
                (opening.count.min(missing), taken.entry(opening.node).or_default());
            *taken = taken.plus(&member.room_for(count));
            chosen.push((opening.node, count));
            missing -= count;
            hold.ready_ms = hold.ready_ms.max(opening.known_ms);
            hold.open_ended = hold.open_ended.into_iter().chain(opening.open_ended).min();
        }
        hold.placements.push((member.id, chosen));
    }
    // The nodes may turn out to run services that never end, so the choice is reviewed. Reviews
    // grow further apart, or the hold could keep moving on just before it is met.
    let waited = now - state.pending().timers(ask.id).first_held.unwrap_or(now);
    hold.review_ms = now + waited.max(MINUTE);
    Some(hold)
}

/// When room for an ask should open on a node, beside what is `taken`. A container whose end is not known
/// is expected to run for as long again as it already has, and at least a minute.
fn openings(state: &ClusterState, node: NodeId, ask: AskView, taken: Resources) -> Vec<Opening> {
    let now = state.now();
    // For each container: its expected end, its known end or else its id, and its size.
    let ends = state.nodes()[node].containers.iter().map(|id| {
        let live = &state.containers()[*id];
        let guess = now + MINUTE.max(now - live.container.start_ms);
        // One that has outrun its pipeline's earlier jobs could go on for any time.
        let end = live.due_ms().or(live.expected_end_ms.filter(|end| *end > now));
        (end.unwrap_or(guess), end.ok_or(*id), live.size())
    });
    // The first entry frees nothing, and stands for the room that is idle already.
    let nothing = Resources::default();
    let mut ends: Vec<_> = ends.chain([(Millis::MIN, Ok(now), &nothing)]).collect();
    ends.sort_unstable();

    let (mut room, mut known_ms, mut opened) = (state.nodes()[node].idle(), now, 0);
    let (mut openings, mut open_ended) = (Vec::new(), None);
    for (endings, (expected_ms, due, size)) in ends.into_iter().enumerate() {
        (room, known_ms) = (room.plus(size), known_ms.max(due.unwrap_or(known_ms)));
        open_ended = open_ended.into_iter().chain(due.err()).min();
        let count = ask.size.count_in(&room.minus(&taken)).min(ask.least) - opened;
        if count > 0 {
            openings.push(Opening { expected_ms, endings, node, count, known_ms, open_ended });
            opened += count;
        }
    }
    openings
}

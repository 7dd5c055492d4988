//! The only changes that a scheduling pass can make.

use std::ops::Deref;

use super::pending::WaitTimers;
use super::{AskId, ClusterState, NodeCounts, NodeId, Placements, Sign, total};
use crate::model::{BookingId, ContainerId, Millis, Resources};
use crate::scheduler::{Container, Event, Exit};

/// Lets a stage of the pass read the whole state, and apply what it has decided. Through it nobody
/// can add or end an application, or change a node or a queue.
pub(crate) struct Allocator<'a>(&'a mut ClusterState);

impl Deref for Allocator<'_> {
    type Target = ClusterState;

    fn deref(&self) -> &ClusterState {
        self.0
    }
}

impl<'a> Allocator<'a> {
    pub fn new(state: &'a mut ClusterState) -> Self {
        Self(state)
    }

    pub fn start_all(&mut self, placements: &Placements) {
        placements.iter().for_each(|(id, nodes)| self.start(*id, nodes));
    }

    /// Starts containers of an ask in room that is known to be free. A gang must be whole.
    pub fn start(&mut self, id: AskId, nodes: &NodeCounts) {
        let (state, count) = (&mut *self.0, total(nodes));
        if count == 0 {
            return;
        }
        let (now, ask) = (state.now, state.ask(id));
        let (size, asked_ms, all) = (ask.size.clone(), ask.asked_ms, count == ask.waiting);
        match state.applications[id.application].application.start_ms {
            Some(start) if now > start.max(asked_ms) => state.mark_throttled(id.application),
            Some(_) => {}
            None => {
                let live = state.applications.mark_started(id.application, now);
                state.queues.totals_mut(live.account).count_start(now - live.application.submit_ms);
                state.events.push(Event::Application(live.application.clone()));
                state.wait_apart(id.application);
            }
        }
        let indexes = state.applications.take_waiting(id, count);
        if all {
            state.stop_waiting(id);
        }
        let nodes = nodes.iter().flat_map(|(node, count)| (0..*count).map(|_| *node));
        for (node, index) in nodes.zip(indexes) {
            let container = Container {
                id: state.containers.next_id(),
                application: id.application,
                ask: id.index,
                index,
                node: state.nodes[node].name.clone(),
                resources: size.clone(),
                start_ms: now,
                preempt_ms: None,
            };
            state.events.push(Event::Started(container.clone()));
            state.add_container(container, node);
        }
        state.rerank(id.application);
    }

    /// Tells a container that it must leave at `due`, or with `None` withdraws the notice.
    pub fn set_notice(&mut self, id: ContainerId, due: Option<Millis>) {
        if let Some(&Container { preempt_ms, .. }) = self.0.containers.set_notice(id, due) {
            self.0.events.push(Event::Noticed { container: id, preempt_ms });
        }
    }

    /// Ends a container and the rest of its gang, and asks for replacements.
    pub fn preempt(&mut self, id: ContainerId) {
        self.0.evict(id, Exit::Preempted);
    }

    /// Sets aside a hold's room on its nodes, and `amount` under the limits of the ask's queue and
    /// user. [`Sign::Minus`] gives them back.
    pub fn count_hold(&mut self, id: AskId, held: &Placements, amount: &Resources, sign: Sign) {
        for (member, nodes) in held {
            let member = self.0.applications.ask(*member);
            for (node, count) in nodes {
                self.0.nodes.count_held(*node, &member.room_for(*count), sign);
            }
        }
        self.0.queues.count_held(self.0.applications.ask(id).account, amount, sign);
    }

    /// Sets aside the room that a preemption is making, and counts it as promised to the ask, its
    /// queue and the booking that it is owed by. [`Sign::Minus`] undoes that.
    pub fn count_promise(
        &mut self,
        id: AskId,
        nodes: impl Iterator<Item = (NodeId, u64)>,
        booking: Option<BookingId>,
        sign: Sign,
    ) {
        let state = &mut *self.0;
        let (ask, mut containers) = (state.applications.ask(id), 0);
        for (node, count) in nodes {
            state.nodes.count_held(node, &ask.room_for(count), sign);
            containers += count;
        }
        let room = ask.room_for(containers);
        state.queues.count_promised(ask.account, &room, sign);
        state.guarantees.count_promised(booking, &room, sign);
        state.applications.count_promised(id, containers, sign);
    }

    /// Does nothing if the ask no longer waits.
    pub fn update_timers(&mut self, id: AskId, update: impl FnOnce(&mut WaitTimers)) {
        if let Some(timers) = self.0.pending.timers_mut(id) {
            update(timers);
        }
    }

    /// Makes sure that there is a pass at this time or sooner.
    pub fn request_pass(&mut self, at: Millis) {
        self.0.request_pass(at);
    }

    /// Asks for another pass straight after this one.
    pub fn repeat_pass(&mut self) {
        self.0.request_pass(self.0.now);
    }
}

//! The live containers: when they are due to end, and which have notice of preemption.
//!
//! Invariants:
//! - Ids only grow, so a higher id is a younger container.
//! - The sets and sums hold live containers only.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{AccountId, AskId, NodeId, PartitionId, Sign};
use crate::model::{BookingId, ContainerId, Millis, Resources};
use crate::scheduler::{Container, Request};

/// A container, with what the scheduler keeps about it while it is live.
#[derive(Debug)]
pub(crate) struct SchedulerContainer {
    pub container: Container,
    pub request: Arc<Request>,
    pub node: NodeId,
    pub partition: PartitionId,
    pub account: AccountId,
    pub booking: Option<BookingId>,
    /// When its duration is up, or else when earlier jobs suggest that it will end.
    pub expected_end_ms: Option<Millis>,
    /// Its application was urgent when it started.
    pub urgent: bool,
}

impl SchedulerContainer {
    pub fn size(&self) -> &Resources {
        &self.container.resources
    }

    /// Its ask, if that is a gang.
    pub fn gang(&self) -> Option<AskId> {
        self.request.gang.then(|| AskId::from(&self.container))
    }

    /// When its duration is up.
    pub fn due_ms(&self) -> Option<Millis> {
        Some(self.container.start_ms + self.request.duration_ms?)
    }

    /// When the scheduler will end it. One with a command ends only when its agent says so.
    pub fn expires_ms(&self) -> Option<Millis> {
        self.due_ms().filter(|_| self.request.command.is_none())
    }
}

type ByDueTime = BTreeSet<(Millis, ContainerId)>;

#[derive(Debug, Default)]
pub(crate) struct LiveContainers {
    /// Hashed, because each placement makes many look-ups. No choice may depend on its order.
    by_id: FxHashMap<ContainerId, Box<SchedulerContainer>>,
    /// Those with a duration and no command.
    expiring: ByDueTime,
    /// The others that have an expected end.
    expected: ByDueTime,
    /// What those with an expected end and no booking use.
    unreserved_timed: BTreeMap<PartitionId, Resources>,
    /// Those that a preemption expects to leave.
    victims: BTreeSet<ContainerId>,
    last_id: ContainerId,
}

impl Index<ContainerId> for LiveContainers {
    type Output = SchedulerContainer;

    fn index(&self, id: ContainerId) -> &SchedulerContainer {
        &self.by_id[&id]
    }
}

impl LiveContainers {
    pub(super) fn new(last_id: ContainerId) -> Self {
        Self { last_id, ..Self::default() }
    }

    pub fn get(&self, id: ContainerId) -> Option<&SchedulerContainer> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    /// The next container that the scheduler has to end, and when.
    pub fn next_expiry(&self) -> Option<(Millis, ContainerId)> {
        self.expiring.first().copied()
    }

    /// All containers with an expected end, in two sets that are each in order of that.
    pub fn by_due_time(&self) -> [&ByDueTime; 2] {
        [&self.expiring, &self.expected]
    }

    /// What a partition's containers with an expected end and no booking use.
    pub fn unreserved_timed(&self, partition: PartitionId) -> Resources {
        self.unreserved_timed.get(&partition).cloned().unwrap_or_default()
    }

    /// Those that a preemption expects to leave.
    pub fn victims(&self) -> &BTreeSet<ContainerId> {
        &self.victims
    }

    pub(super) fn next_id(&mut self) -> ContainerId {
        self.last_id.0 += 1;
        self.last_id
    }

    pub(super) fn insert(&mut self, live: SchedulerContainer) {
        self.count_duration(&live, Sign::Plus);
        self.by_id.insert(live.container.id, Box::new(live));
    }

    pub(super) fn remove(&mut self, id: ContainerId) -> Option<Box<SchedulerContainer>> {
        let live = self.by_id.remove(&id)?;
        self.count_duration(&live, Sign::Minus);
        self.victims.remove(&id);
        Some(live)
    }

    /// Makes a container a victim that must leave at `due`, or with `None` spares it. Returns the
    /// container if its `preempt_ms` has changed.
    pub(super) fn set_notice(
        &mut self,
        id: ContainerId,
        due: Option<Millis>,
    ) -> Option<&Container> {
        let live = self.by_id.get_mut(&id)?;
        let sign = if due.is_some() { Sign::Plus } else { Sign::Minus };
        sign.apply_to_set(&mut self.victims, id);
        // One that ends in time anyway need not be told.
        let preempt_ms = due.filter(|due| live.expires_ms().is_none_or(|end| end > *due));
        let before = std::mem::replace(&mut live.container.preempt_ms, preempt_ms);
        (before != preempt_ms).then_some(&live.container)
    }

    fn count_duration(&mut self, live: &SchedulerContainer, sign: Sign) {
        let Some(due) = live.expected_end_ms else { return };
        let set = if live.expires_ms().is_some() { &mut self.expiring } else { &mut self.expected };
        sign.apply_to_set(set, (due, live.container.id));
        if live.booking.is_none() {
            sign.apply(self.unreserved_timed.entry(live.partition).or_default(), live.size());
        }
    }
}

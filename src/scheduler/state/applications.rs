//! The applications that have not ended, and how far each of their asks has been served.
//!
//! Invariants:
//! - An application's `used` is the sum of its `containers`.
//! - No two live containers of an ask have the same index, and a replacement takes the index of
//!   the container that was lost.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{AccountId, PartitionId, QueueId, Sign};
use crate::model::{ApplicationId, BookingId, ContainerId, Millis, Resources};
use crate::scheduler::{Application, Ask, Container, MAX_REQUESTS, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AskId {
    pub application: ApplicationId,
    /// Which of the application's asks, from 0.
    pub index: usize,
}

impl AskId {
    /// The [joint ask](super::together) of an application. No real ask has its index.
    pub fn joint(application: ApplicationId) -> Self {
        Self { application, index: MAX_REQUESTS }
    }

    pub fn is_joint(self) -> bool {
        self.index == MAX_REQUESTS
    }
}

impl From<&Container> for AskId {
    fn from(container: &Container) -> Self {
        Self { application: container.application, index: container.ask }
    }
}

/// An application, with what the scheduler keeps about it while it is live.
#[derive(Debug)]
pub(crate) struct SchedulerApplication {
    pub application: Application,
    /// Where metrics count it: in the partition of its first request.
    pub account: AccountId,
    pub containers: BTreeSet<ContainerId>,
    pub used: Resources,
    /// One for each of `application.asks`.
    asks: Vec<AskState>,
    joint_ask: Option<Box<Ask>>,
}

impl SchedulerApplication {
    /// Every account that it is counted in, some more than once.
    pub fn accounts(&self) -> impl Iterator<Item = AccountId> {
        self.asks.iter().map(|ask| ask.account).chain([self.account])
    }
}

#[derive(Debug)]
struct AskState {
    account: AccountId,
    queue: QueueId,
    partition: PartitionId,
    promised: u64,
    agent_losses: u64,
}

/// All that decisions about one ask need to know of it.
#[derive(Clone, Copy)]
pub(crate) struct AskView<'a> {
    pub id: AskId,
    pub request: &'a Arc<Request>,
    /// Of one container.
    pub size: &'a Resources,
    pub asked_ms: Millis,
    /// How long each container should run: as its request states, or else as earlier jobs did.
    pub expected_ms: Option<Millis>,
    /// How many containers it still waits for.
    pub waiting: u64,
    /// How many of those preemption is making room for.
    pub promised: u64,
    /// The fewest that can start: one, or the whole of a gang.
    pub least: u64,
    pub account: AccountId,
    pub queue: QueueId,
    pub partition: PartitionId,
    pub booking: Option<BookingId>,
    pub priority: i32,
}

impl AskView<'_> {
    /// The room that `count` of its containers take.
    pub fn room_for(&self, count: u64) -> Resources {
        self.size.map(|each| each.saturating_mul(count))
    }

    /// How many of its waiting containers fit in `room`, leaving out those already promised. Part
    /// of a gang counts as none.
    pub fn unpromised_in(&self, room: &Resources) -> u64 {
        let count = self.size.count_in(room).min(self.waiting - self.promised);
        if count < self.least { 0 } else { count }
    }
}

#[derive(Debug, Default)]
pub(crate) struct LiveApplications {
    /// Hashed, because each placement makes many look-ups. No choice may depend on its order.
    by_id: FxHashMap<ApplicationId, Box<SchedulerApplication>>,
}

impl Index<ApplicationId> for LiveApplications {
    type Output = SchedulerApplication;

    fn index(&self, id: ApplicationId) -> &SchedulerApplication {
        &self.by_id[&id]
    }
}

impl LiveApplications {
    pub fn get(&self, id: ApplicationId) -> Option<&SchedulerApplication> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &SchedulerApplication> {
        self.by_id.values().map(Box::as_ref)
    }

    #[inline]
    pub fn ask(&self, id: AskId) -> AskView<'_> {
        let SchedulerApplication { application, asks, joint_ask, .. } = &self[id.application];
        let (ask, state, promised) = match joint_ask {
            Some(joint) if id.is_joint() => {
                (&**joint, &asks[0], asks[0].promised.min(joint.waiting))
            }
            _ => (&application.asks[id.index], &asks[id.index], asks[id.index].promised),
        };
        AskView {
            id,
            request: &ask.request,
            size: &ask.request.resources,
            asked_ms: ask.asked_ms,
            expected_ms: application.expected_ms(&ask.request),
            waiting: ask.waiting,
            promised,
            least: ask.min_containers(),
            account: state.account,
            queue: state.queue,
            partition: state.partition,
            booking: application.booking,
            priority: application.priority,
        }
    }

    /// For an application that has no asks yet.
    pub(super) fn insert(&mut self, application: Application, account: AccountId) {
        let live = SchedulerApplication {
            application,
            account,
            containers: BTreeSet::new(),
            used: Resources::default(),
            asks: Vec::new(),
            joint_ask: None,
        };
        self.by_id.insert(live.application.id, Box::new(live));
    }

    pub(super) fn remove(&mut self, id: ApplicationId) -> Option<Box<SchedulerApplication>> {
        self.by_id.remove(&id)
    }

    pub(super) fn add_ask(
        &mut self,
        application: ApplicationId,
        ask: Ask,
        (partition, queue, account): (PartitionId, QueueId, AccountId),
    ) -> AskId {
        let live = self.get_mut(application);
        let index = live.asks.len();
        if index == 0 {
            // Most applications never make a second.
            live.asks.reserve_exact(1);
            live.application.asks.reserve_exact(1);
        }
        live.asks.push(AskState { account, queue, partition, promised: 0, agent_losses: 0 });
        live.application.asks.push(ask);
        AskId { application, index }
    }

    pub(super) fn set_joint_ask(&mut self, id: ApplicationId, ask: Ask) {
        self.get_mut(id).joint_ask = Some(ask.into());
    }

    /// Returns whether there was one. It stays, served, for the sake of any hold that it has.
    pub(super) fn end_joint_ask(&mut self, id: ApplicationId) -> bool {
        self.get_mut(id).joint_ask.as_mut().map(|joint| joint.waiting = 0).is_some()
    }

    /// Takes `count` containers off what an ask waits for, and returns their indexes.
    pub(super) fn take_waiting(&mut self, id: AskId, count: u64) -> Vec<u64> {
        let ask = &mut self.get_mut(id.application).application.asks[id.index];
        let mut unused = ask.request.containers - ask.waiting + ask.again.len() as u64..;
        ask.waiting -= count;
        (0..count).filter_map(|_| ask.again.pop().or_else(|| unused.next())).collect()
    }

    /// Makes an ask wait for a replacement of the container that had `index`.
    pub(super) fn ask_again(&mut self, id: AskId, index: u64) {
        let ask = &mut self.get_mut(id.application).application.asks[id.index];
        ask.again.push(index);
        ask.waiting += 1;
    }

    pub(super) fn count_container(&mut self, container: &Container, sign: Sign) {
        let live = self.get_mut(container.application);
        sign.apply(&mut live.used, &container.resources);
        sign.apply_to_set(&mut live.containers, container.id);
    }

    pub(super) fn count_promised(&mut self, id: AskId, count: u64, sign: Sign) {
        let promised = &mut self.get_mut(id.application).asks[id.index].promised;
        *promised = if sign == Sign::Plus { *promised + count } else { *promised - count };
    }

    /// Returns how many of the ask's containers agents have now reported lost.
    pub(super) fn count_agent_loss(&mut self, id: AskId) -> u64 {
        let losses = &mut self.get_mut(id.application).asks[id.index].agent_losses;
        *losses += 1;
        *losses
    }

    pub(super) fn mark_started(&mut self, id: ApplicationId, now: Millis) -> &SchedulerApplication {
        let live = self.get_mut(id);
        live.application.start_ms = Some(now);
        live
    }

    /// Returns the application, unless it was marked before.
    pub(super) fn mark_throttled(&mut self, id: ApplicationId) -> Option<&Application> {
        let application = &mut self.get_mut(id).application;
        (!std::mem::replace(&mut application.throttled, true)).then_some(application)
    }

    fn get_mut(&mut self, id: ApplicationId) -> &mut SchedulerApplication {
        self.by_id.get_mut(&id).expect("containers and asks belong to live applications")
    }
}

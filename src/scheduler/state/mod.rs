//! What runs where, and what waits.
//!
//! [`ClusterState`] is made of parts that each own one kind of thing. Anyone may read them, but
//! only this module can change them, because most changes must reach several parts at once. There
//! are three kinds of change:
//!
//! - Applications arrive, ask and end, in this file.
//! - A scheduling pass applies its proposals, through the [`Allocator`].
//! - Nodes and queues change, in [`topology`].
//!
//! Invariants across the parts:
//! - A live container is counted once each on its node, account, application and guarantee.
//! - The containers of a node fit its capacity, and a lost node has none.
//! - A gang's containers start together, and are preempted or lost together.
//! - Every change that must survive a restart is reported as an [`Event`].

mod allocator;
mod applications;
mod containers;
mod fit;
mod guarantees;
mod nodes;
mod pending;
mod queues;
mod table;
mod together;
mod topology;
mod totals;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) use self::allocator::Allocator;
use self::applications::LiveApplications;
pub(super) use self::applications::{AskId, AskView};
use self::containers::LiveContainers;
pub(super) use self::containers::SchedulerContainer;
use self::guarantees::Guarantees;
pub(super) use self::nodes::{LocalityLevel, Node, NodeCounts, NodeFlag, NodeId, Nodes, total};
use self::pending::PendingAsks;
pub(super) use self::pending::{ApplicationRank, AskClass, AskRank};
pub(super) use self::queues::{
    AccountId, PartitionId, PartitionLabels, PartitionQueue, QueueId, Queues,
};
pub(super) use self::together::{hardest_first, joint_request};
pub(super) use self::topology::NodeUpdate;
pub(super) use self::totals::Totals;
use super::{
    Application, Ask, Cluster, Container, Event, Exit, Failure, Outcome, QueueOrder, Request,
};
use crate::model::time::MINUTE;
use crate::model::{ApplicationId, BookingId, ContainerId, Millis, Resources, Skyline};

/// Nodes for the containers of one ask, or of each member of a joint ask.
pub(crate) type Placements = Vec<(AskId, NodeCounts)>;

/// Whether something is being added to the sums and sets that count it, or taken out of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    #[inline]
    fn apply(self, sum: &mut Resources, amount: &Resources) {
        *sum = match self {
            Self::Plus => sum.plus(amount),
            Self::Minus => sum.minus(amount),
        };
    }

    fn apply_to_set<T: Ord>(self, set: &mut BTreeSet<T>, member: T) {
        match self {
            Self::Plus => set.insert(member),
            Self::Minus => set.remove(&member),
        };
    }
}

#[derive(Debug, Default)]
pub(crate) struct ClusterState {
    now: Millis,
    config: Cluster,
    nodes: Nodes,
    queues: Queues,
    applications: LiveApplications,
    containers: LiveContainers,
    pending: PendingAsks,
    guarantees: Guarantees,
    /// When another pass could start something, if nothing else happens.
    next_pass: Option<Millis>,
    /// When idle users were last looked for.
    swept_ms: Millis,
    events: Vec<Event>,
}

impl ClusterState {
    /// Queues with no nodes and no work.
    pub fn new(
        config: Cluster,
        labels: PartitionLabels,
        last_container: ContainerId,
        now: Millis,
    ) -> Self {
        let (queues, containers) =
            (Queues::new(&config, labels), LiveContainers::new(last_container));
        Self { now, config, queues, containers, ..Self::default() }
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    pub fn config(&self) -> &Cluster {
        &self.config
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    pub fn applications(&self) -> &LiveApplications {
        &self.applications
    }

    pub fn containers(&self) -> &LiveContainers {
        &self.containers
    }

    pub fn pending(&self) -> &PendingAsks {
        &self.pending
    }

    pub fn guarantees(&self) -> &Guarantees {
        &self.guarantees
    }

    pub fn next_pass(&self) -> Option<Millis> {
        self.next_pass
    }

    #[inline]
    pub fn ask(&self, id: AskId) -> AskView<'_> {
        self.applications.ask(id)
    }

    /// The live containers of an application, oldest first.
    pub fn containers_of(&self, id: ApplicationId) -> impl Iterator<Item = &SchedulerContainer> {
        let ids = self.applications.get(id).into_iter().flat_map(|live| &live.containers);
        ids.map(|id| &self.containers[*id])
    }

    /// An application's own asks that wait for containers, in order.
    pub fn waiting_asks(&self, application: ApplicationId) -> impl Iterator<Item = AskId> {
        let asks = self.applications[application].application.asks.iter().enumerate();
        asks.filter(|(_, ask)| ask.waiting > 0).map(move |(index, _)| AskId { application, index })
    }

    /// A container with the others of its gang, or none if it has ended.
    pub fn gang_of(&self, id: ContainerId) -> Vec<ContainerId> {
        let Some(live) = self.containers.get(id) else { return Vec::new() };
        let Some(gang) = live.gang() else { return vec![id] };
        let all = self.containers_of(gang.application).map(|other| &other.container);
        all.filter(|other| other.ask == gang.index).map(|other| other.id).collect()
    }

    pub fn set_time(&mut self, now: Millis) {
        self.now = now;
    }

    /// Keeps the accounts from growing with every user that there has ever been.
    pub fn forget_idle_users(&mut self) {
        if self.now - self.swept_ms >= MINUTE {
            self.swept_ms = self.now;
            let busy = self.applications.iter().flat_map(|live| live.accounts()).collect();
            self.queues.close_idle_accounts(&busy, self.now);
        }
    }

    /// Returns whether a pass is due, and if so takes it to have begun.
    pub fn begin_pass(&mut self) -> bool {
        while let Some(hopeless) = self.pending.first_lapsed(self.now) {
            self.rerank(hopeless);
        }
        self.next_pass.take_if(|at| *at <= self.now).is_some()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn submit(&mut self, application: Application, requests: Vec<Request>) {
        let id = application.id;
        self.events.push(Event::Application(application.clone()));
        self.add_application(application, requests.first());
        self.add_requests(id, requests);
        self.wait_together(id);
    }

    pub fn add_requests(&mut self, id: ApplicationId, requests: Vec<Request>) {
        for request in requests {
            let ask = Ask {
                waiting: request.containers,
                request: Arc::new(request),
                asked_ms: self.now,
                again: Vec::new(),
            };
            let index = self.add_ask(id, ask.clone()).index;
            self.events.push(Event::Asked { application: id, index, ask });
        }
    }

    /// Takes in an application that was live before a restart. Its notices of preemption are
    /// withdrawn, and a container whose node is gone or too small is lost, with its gang.
    pub fn restore(&mut self, mut application: Application, containers: Vec<Container>) {
        let (id, asks) = (application.id, std::mem::take(&mut application.asks));
        self.add_application(application, asks.first().map(|ask| &*ask.request));
        asks.into_iter().for_each(|ask| _ = self.add_ask(id, ask));
        self.wait_together(id);
        let mut broken_gangs = BTreeSet::new();
        for mut container in containers {
            let ask = self.ask(AskId::from(&container));
            let node = self.nodes.named(&container.node).filter(|id| {
                let node = &self.nodes[*id];
                node.can_run(ask.partition, ask.request)
                    && container.resources.fits_in(&node.capacity().minus(&node.used))
            });
            let Some(node) = node else {
                broken_gangs.extend(ask.request.gang.then_some(ask.id));
                let (at, exit) = (self.now, Exit::Lost);
                let totals = self.queues.totals_mut(ask.account);
                totals.count_allocated(LocalityLevel::Anywhere);
                totals.count_ended(&container, at, exit);
                self.events.push(Event::Ended { container: container.id, at, exit });
                self.ask_again(&container);
                continue;
            };
            if container.preempt_ms.take().is_some() {
                self.events.push(Event::Noticed { container: container.id, preempt_ms: None });
            }
            self.add_container(container, node);
        }
        for gang in broken_gangs {
            let member = self.containers_of(id).find(|member| member.gang() == Some(gang));
            if let Some(member) = member.map(|member| member.container.id) {
                self.evict(member, Exit::Lost);
            }
        }
        self.rerank(id);
    }

    /// Sets what a booking guarantees its live applications, in absolute time.
    pub fn set_guarantee(&mut self, id: BookingId, label: Option<&str>, skyline: Skyline) {
        self.guarantees.set(id, self.queues.partition(label).unwrap_or_default(), skyline);
        self.request_pass(self.now);
    }

    /// Ends a live application and its containers. It must have no holds or preemptions left.
    pub fn finish(
        &mut self,
        id: ApplicationId,
        at: Millis,
        outcome: Outcome,
        failure: Option<Failure>,
    ) {
        for index in 0..self.applications[id].application.asks.len() {
            self.stop_waiting(AskId { application: id, index });
        }
        self.stop_waiting(AskId::joint(id));
        while let Some(&container) = self.applications[id].containers.first() {
            self.end_container(container, at, Exit::Released);
        }
        let Some(live) = self.applications.remove(id) else { return };
        let mut application = live.application;
        self.guarantees.leave(&application);
        self.queues.note_busy(live.account, self.now);
        self.queues.totals_mut(live.account).count_finished(outcome);
        application.throttled |= application.waiting() > 0;
        (application.finish, application.failure) = (Some((at, outcome)), failure.map(Box::new));
        self.events.push(Event::Application(application));
        self.request_pass(self.now);
    }

    /// Ends a container and asks for no replacement. Returns it, if it was live.
    pub fn end_container(&mut self, id: ContainerId, at: Millis, exit: Exit) -> Option<Container> {
        let live = self.containers.remove(id)?;
        self.count_container(&live, Sign::Minus);
        self.queues.totals_mut(live.account).count_ended(&live.container, at, exit);
        self.rerank(live.container.application);
        self.events.push(Event::Ended { container: id, at, exit });
        self.request_pass(self.now);
        Some(live.container)
    }

    /// Ends a container and the rest of its gang, and asks for replacements.
    pub fn evict(&mut self, id: ContainerId, exit: Exit) {
        for member in self.gang_of(id) {
            if let Some(container) = self.end_container(member, self.now, exit) {
                self.ask_again(&container);
            }
        }
    }

    /// Returns how many of the ask's containers agents have now reported lost.
    pub fn count_agent_loss(&mut self, ask: AskId) -> u64 {
        self.applications.count_agent_loss(ask)
    }

    fn request_pass(&mut self, at: Millis) {
        self.next_pass = Some(self.next_pass.map_or(at, |sooner| sooner.min(at)));
    }

    fn add_application(&mut self, application: Application, first: Option<&Request>) {
        let label = first.and_then(|request| request.label.as_deref());
        let (.., account) = open_account(&mut self.queues, &application, label);
        self.queues.totals_mut(account).counts.applications_submitted += 1;
        self.guarantees.join(&application);
        self.applications.insert(application, account);
    }

    fn add_ask(&mut self, id: ApplicationId, ask: Ask) -> AskId {
        let application = &self.applications[id].application;
        let account = open_account(&mut self.queues, application, ask.request.label.as_deref());
        let ask = self.applications.add_ask(id, ask, account);
        self.start_waiting(ask);
        self.request_pass(self.now);
        ask
    }

    /// For a container that fits its node. The caller reranks its application.
    fn add_container(&mut self, container: Container, node: NodeId) {
        let AskView { request, partition, account, booking, expected_ms, .. } =
            self.ask((&container).into());
        let request = request.clone();
        self.queues.totals_mut(account).count_allocated(self.nodes.locality(node, &request));
        let expected_end_ms = expected_ms.map(|length| container.start_ms + length);
        let urgent =
            self.applications[container.application].application.is_urgent(container.start_ms);
        let live = SchedulerContainer {
            container,
            request,
            node,
            partition,
            account,
            booking,
            expected_end_ms,
            urgent,
        };
        self.count_container(&live, Sign::Plus);
        self.containers.insert(live);
    }

    fn count_container(&mut self, live: &SchedulerContainer, sign: Sign) {
        self.nodes.count_container(live.node, live.container.id, live.size(), sign);
        self.queues.count_used(live.account, live.size(), sign);
        if live.urgent {
            self.queues.count_urgent(live.account, live.size(), sign);
        }
        self.applications.count_container(&live.container, sign);
        self.guarantees.count_used(live.booking, live.size(), sign);
    }

    fn ask_again(&mut self, lost: &Container) {
        let id = AskId::from(lost);
        self.applications.ask_again(id, lost.index);
        // A gang's class depends on how many containers it waits for.
        if self.ask(id).request.gang || self.pending.class(id).is_none() {
            self.stop_waiting(id);
            self.start_waiting(id);
        }
        self.mark_throttled(id.application);
    }

    fn start_waiting(&mut self, id: AskId) {
        let ask = self.applications.ask(id);
        let is_member = self.applications[id.application].application.waits_together();
        if ask.waiting > 0 && (id.is_joint() || !is_member) {
            self.queues.count_waiting_ask(ask.account, Sign::Plus);
            self.pending.insert(ask);
            self.rerank(id.application);
        }
    }

    fn stop_waiting(&mut self, id: AskId) {
        if let Some(account) = self.pending.remove(id) {
            self.queues.count_waiting_ask(account, Sign::Minus);
        }
    }

    /// Moves a waiting application to its place in its queue, which depends on its urgency, and in a
    /// fair queue on its share of the partition.
    fn rerank(&mut self, id: ApplicationId) {
        if self.pending.has_application(id) {
            let live = &self.applications[id];
            let queue = &self.queues[self.queues[live.account].queue];
            let by_share = queue.settings.order == QueueOrder::Fair && !live.containers.is_empty();
            let whole = &self.queues[queue.partition].capacity.known;
            let share = by_share.then(|| live.used.dominant_share(whole));
            self.pending.set_rank(&live.application, share, self.now);
        }
    }

    fn mark_throttled(&mut self, id: ApplicationId) {
        self.events.extend(self.applications.mark_throttled(id).cloned().map(Event::Application));
    }
}

/// Where an application's work with this label is counted.
fn open_account(
    queues: &mut Queues,
    application: &Application,
    label: Option<&str>,
) -> (PartitionId, QueueId, AccountId) {
    let queue = queues.named(&application.queue, label).expect("the queue and label were checked");
    let account = queues.open_account(queue, application.user.as_deref().unwrap_or_default());
    (queues[queue].partition, queue, account)
}

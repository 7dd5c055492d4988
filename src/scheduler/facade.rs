//! The scheduler as the engine sees it. It decides nothing itself: it passes each command and
//! question to the parts that it concerns, in the order that their invariants need.

use std::collections::BTreeSet;

use super::agents::{Heartbeats, MAX_LOSSES};
use super::explain::Explainer;
use super::membership::{self, HeartbeatEffect};
use super::pass::{self, Holds, Preemptions, Starvation};
use super::state::{Allocator, AskId, ClusterState, NodeFlag, NodeId, NodeUpdate, Queues};
use super::{
    Application, Assignment, Cluster, Container, Ending, Event, Exit, Failure, JoinError,
    NodeRecord, NodeSpec, NodeView, Outcome, Queue, QueueMetrics, Request, Rises, Unfit, Waiting,
    admission, metrics,
};
use crate::model::{ApplicationId, BookingId, ContainerId, Millis, Resources, Skyline};

#[derive(Debug, Default)]
pub(crate) struct Scheduler {
    state: ClusterState,
    holds: Holds,
    preemptions: Preemptions,
    starvation: Starvation,
    heartbeats: Heartbeats,
    /// Nodes or queues have changed since [`Self::take_topology_changed`].
    resized: bool,
}

/// Starting, and the passing of time.
impl Scheduler {
    /// Containers whose node is gone or too small are lost. Fails if an application's queue is
    /// gone.
    pub fn restore(
        cluster: Cluster,
        records: Vec<NodeRecord>,
        applications: Vec<(Application, Vec<Container>)>,
        last_container: ContainerId,
        now: Millis,
    ) -> Result<Self, admission::StrandedApplication> {
        let live = || applications.iter().map(|(application, _)| application);
        let labels = live().flat_map(|live| &live.asks).map(|ask| ask.request.label.clone());
        let nodes = membership::on_restart(&cluster, records);
        let state = ClusterState::new(cluster, labels.collect(), last_container, now);
        admission::check_applications(state.queues(), live())?;

        let mut scheduler = Self { state, ..Self::default() };
        scheduler.update_topology(None, nodes);
        for (application, containers) in applications {
            scheduler.state.restore(application, containers);
        }
        Ok(scheduler)
    }

    /// Moves time on, and ends the containers whose time is up.
    pub fn advance(&mut self, now: Millis) {
        self.state.set_time(now);
        while let Some((due, container)) = self.state.containers().next_expiry()
            && due <= now
        {
            self.release(container, due);
        }
        self.state.forget_idle_users();
    }

    /// Starts whatever may start. It costs nothing unless something has changed.
    pub fn schedule(&mut self, rises: Rises) {
        let Self { state, holds, preemptions, starvation, .. } = self;
        holds.reset_displacements();
        while state.begin_pass() {
            pass::run(&mut Allocator::new(state), holds, preemptions, starvation, rises);
        }
    }

    /// When there is next something to do, if no command comes.
    pub fn next_wake(&self) -> Option<Millis> {
        let expiry = self.state.containers().next_expiry().map(|(due, _)| due);
        let timeout =
            self.heartbeats.oldest_ms().map(|at| at + self.cluster().timing.node_timeout.0);
        [self.state.next_pass(), expiry, timeout].into_iter().flatten().min()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.state.take_events()
    }

    /// Whether nodes or queues have changed since the last call.
    pub fn take_topology_changed(&mut self) -> bool {
        std::mem::take(&mut self.resized)
    }
}

/// Commands about applications.
impl Scheduler {
    /// The requests must have passed [`Self::check`].
    pub fn submit(&mut self, application: Application, requests: Vec<Request>) {
        self.state.submit(application, requests);
    }

    /// Adds requests, which must have passed [`Self::check`], to a live application.
    pub fn ask(&mut self, id: ApplicationId, requests: Vec<Request>) {
        self.state.add_requests(id, requests);
    }

    /// Sets what a booking promises its applications, in absolute time, if it has any.
    pub fn set_guarantee(&mut self, id: BookingId, label: Option<&str>, skyline: Skyline) {
        self.state.set_guarantee(id, label, skyline);
    }

    /// Ends a container whose work is done. An application whose containers all end by themselves
    /// succeeds with the last of them.
    pub fn release(&mut self, container: ContainerId, at: Millis) {
        let Some(ended) = self.state.end_container(container, at, Exit::Released) else { return };
        let live = &self.state.applications()[ended.application];
        if live.containers.is_empty()
            && !self.state.pending().has_application(ended.application)
            && live.application.asks.iter().all(|ask| ask.request.ends_by_itself())
        {
            self.finish(ended.application, at, Outcome::Succeeded, None);
        }
    }

    /// Ends a live application, and releases all that it has.
    pub fn finish(
        &mut self,
        id: ApplicationId,
        at: Millis,
        outcome: Outcome,
        failure: Option<Failure>,
    ) {
        let state = &mut Allocator::new(&mut self.state);
        self.holds.cancel_if(state, |_, hold| hold.ask.application == id);
        self.preemptions.cancel_if(state, |_, preemption| preemption.ask.application == id);
        self.state.finish(id, at, outcome, failure);
    }

    /// Ends a live container as its agent reports. A command that fails ends its application.
    pub fn report_ending(&mut self, id: ContainerId, ending: Ending) {
        let Some(container) = self.container(id).cloned() else { return };
        let (now, ask) = (self.state.now(), AskId::from(&container));
        let at = (now - Millis::from(ending.ago_ms)).max(container.start_ms);
        let allowed_losses = MAX_LOSSES * self.state.ask(ask).request.containers;
        let retry = ending.exit == Exit::Preempted
            || (ending.exit == Exit::Lost && self.state.count_agent_loss(ask) <= allowed_losses);
        if ending.exit == Exit::Released {
            self.release(id, at);
        } else if retry {
            self.state.evict(id, ending.exit);
        } else {
            self.state.end_container(id, at, ending.exit);
            // If the application has other containers, they ran until now.
            let at = if self.containers_of(ask.application).next().is_some() { now } else { at };
            self.finish(ask.application, at, Outcome::Failed, Some(ending.failure(&container)));
        }
    }
}

/// Commands about nodes and queues.
impl Scheduler {
    /// Fails, and changes nothing, if a live application's queue would be gone.
    pub fn reconfigure(&mut self, cluster: Cluster) -> Result<(), admission::StrandedApplication> {
        let queues = Queues::new(&cluster, self.state.queues().labels());
        admission::check_applications(&queues, self.applications())?;
        let nodes = membership::on_reload(&cluster, self.state.nodes());
        self.update_topology(Some(cluster), nodes);
        Ok(())
    }

    /// Notes a heartbeat. The node joins or returns if need be, and replaces a declared one.
    pub fn heartbeat(&mut self, spec: NodeSpec, agent: String) -> Result<(), JoinError> {
        match membership::on_heartbeat(&self.state, spec, agent)? {
            HeartbeatEffect::Unchanged(node) => self.heartbeats.record(node, self.state.now()),
            HeartbeatEffect::Returned(node, agent) => {
                self.heartbeats.record(node, self.state.now());
                self.set_node_flag(node, NodeFlag::Returned(agent));
            }
            HeartbeatEffect::Joined(record, nodes) => {
                self.state.report_node_event(Event::Node(record));
                self.update_topology(None, nodes);
            }
        }
        Ok(())
    }

    /// Adds the new nodes among the senders of some heartbeats, which then have less to do.
    pub fn join_together<'a>(&mut self, senders: impl Iterator<Item = (&'a NodeSpec, &'a str)>) {
        let nodes = membership::on_first_heartbeats(&self.state, senders);
        if !nodes.records.is_empty() {
            nodes
                .records
                .iter()
                .for_each(|new| self.state.report_node_event(Event::Node(new.clone())));
            self.update_topology(None, nodes);
        }
    }

    /// Forgets an agent's node, whose containers are asked for again.
    pub fn remove_node(&mut self, name: &str) {
        self.state.report_node_event(Event::NodeRemoved(name.into()));
        let nodes = membership::on_agent_removed(self.cluster(), self.state.nodes(), name);
        self.update_topology(None, nodes);
    }

    /// Stops or resumes giving a node new containers. Returns whether it exists.
    pub fn drain(&mut self, name: &str, draining: bool) -> bool {
        let node = self.state.nodes().named(name);
        node.map(|node| self.set_node_flag(node, NodeFlag::Draining(draining))).is_some()
    }

    /// Says which nodes are in a maintenance window.
    pub fn set_maintenance(&mut self, in_maintenance: impl Fn(&NodeSpec) -> bool) {
        let changes = self.state.nodes().iter().filter_map(|(id, node)| {
            let wanted = in_maintenance(&node.record.spec);
            (wanted != node.in_maintenance).then_some((id, NodeFlag::InMaintenance(wanted)))
        });
        for (node, flag) in changes.collect::<Vec<_>>() {
            self.set_node_flag(node, flag);
        }
    }

    /// Gives up on the agents that have been silent for too long.
    pub fn lose_silent_nodes(&mut self) {
        let since = self.state.now() - self.cluster().timing.node_timeout.0;
        while let Some(node) = self.heartbeats.pop_silent(since) {
            self.set_node_flag(node, NodeFlag::Lost(true));
        }
    }

    /// Loses a declared node as if its agent had gone silent, or brings it back.
    pub fn set_node_lost(&mut self, name: &str, down: bool) {
        if let Some(node) = self.state.nodes().named(name) {
            self.set_node_flag(node, NodeFlag::Lost(down));
        }
    }

    /// Notes a heartbeat at `now`, if it leaves its node as it is. Returns whether it does.
    pub fn hear(&mut self, spec: &NodeSpec, agent: &str, now: Millis) -> bool {
        let node = membership::unchanged(self.state.nodes(), spec, agent);
        node.map(|node| self.heartbeats.record(node, now)).is_some()
    }

    /// Sets how much of the time so far is not to count as any agent's silence.
    pub fn set_unheard(&mut self, unheard_ms: Millis) {
        self.heartbeats.unheard_ms = unheard_ms;
    }

    fn update_topology(&mut self, config: Option<Cluster>, nodes: NodeUpdate) {
        let changed = self.state.update_topology(config, nodes);
        self.heartbeats.reset(self.state.nodes(), &changed, self.state.now());
        self.review_after_change(&changed);
    }

    fn set_node_flag(&mut self, node: NodeId, flag: NodeFlag) {
        if self.state.set_node_flag(node, flag) {
            self.review_after_change(&[node].into());
        }
    }

    /// Every change to nodes or queues ends here, so that each part drops what the change has made
    /// impossible and keeps the rest.
    fn review_after_change(&mut self, changed: &BTreeSet<NodeId>) {
        let state = &mut Allocator::new(&mut self.state);
        self.holds.review(state);
        self.preemptions.review(state, changed);
        self.starvation.review(state.queues());
        self.resized = true;
    }
}

/// Questions.
impl Scheduler {
    pub fn cluster(&self) -> &Cluster {
        self.state.config()
    }

    pub fn application(&self, id: ApplicationId) -> Option<&Application> {
        self.state.applications().get(id).map(|live| &live.application)
    }

    /// The live ones, oldest first.
    pub fn applications(&self) -> Vec<&Application> {
        let mut all: Vec<_> =
            self.state.applications().iter().map(|live| &live.application).collect();
        all.sort_unstable_by_key(|application| application.id);
        all
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.state.containers().get(id).map(|live| &live.container)
    }

    /// The live containers of an application.
    pub fn containers_of(&self, id: ApplicationId) -> impl Iterator<Item = &Container> {
        self.state.containers_of(id).map(|live| &live.container)
    }

    /// What a booking's applications will have or wait for at some time, as far as is known.
    pub fn expected_demand(&self, id: BookingId, at: Millis) -> Resources {
        pass::expected_demand(&self.state, id, at)
    }

    /// Why a live application's first waiting requests wait. It is true just after a pass.
    pub fn explain(&self, id: ApplicationId, rises: Rises) -> Vec<Waiting> {
        let Self { state, holds, preemptions, starvation, .. } = self;
        Explainer { state, holds, preemptions, starvation, rises }.explain(id)
    }

    /// Every queue, each before those below it.
    pub fn metrics(&self) -> Vec<QueueMetrics> {
        metrics::measure(&self.state, &self.holds, &self.preemptions)
    }

    /// In order of name, from `first` on.
    pub fn nodes(&self, first: &str) -> impl Iterator<Item = NodeView> {
        self.state.nodes().by_name(first).map(|id| self.node_view(id))
    }

    /// In no particular order.
    pub fn records(&self) -> impl Iterator<Item = &NodeRecord> {
        self.state.nodes().iter().map(|(_, node)| &node.record)
    }

    /// Each sum that differs from a recount of the containers, in words.
    pub fn mismatches(&self) -> Vec<String> {
        super::recount::mismatches(&self.state)
    }

    pub fn node(&self, name: &str) -> Option<NodeView> {
        self.state.nodes().named(name).map(|id| self.node_view(id))
    }

    /// How many agents are sending heartbeats.
    pub fn agents(&self) -> usize {
        self.heartbeats.live_agents()
    }

    /// The containers with a command on a node.
    pub fn assignments(&self, name: &str) -> impl Iterator<Item = Assignment> {
        let nodes = self.state.nodes();
        let ids = nodes.named(name).into_iter().flat_map(|id| &nodes[id].containers);
        let all = ids.map(|id| &self.state.containers()[*id]);
        all.filter(|live| live.request.command.is_some()).map(|live| Assignment {
            container: live.container.clone(),
            request: live.request.clone(),
        })
    }

    /// The queue for a caller who names none.
    pub fn default_queue(&self) -> &str {
        admission::default_queue(self.state.queues())
    }

    /// Each reservable queue, in each partition that it may use, with its fraction of that.
    pub fn reservable(&self) -> impl Iterator<Item = (&str, &Option<String>, f64, &Queue)> {
        let queues = self.state.queues();
        queues.iter().filter(|(_, queue)| queue.settings.reservable).map(|(_, queue)| {
            let label = &queues[queue.partition].label;
            (queue.name.as_str(), label, queue.guaranteed_fraction, &queue.settings)
        })
    }

    /// Whether a queue takes work with this label.
    pub fn check_queue(&self, queue: &str, label: Option<&str>) -> Result<(), Unfit> {
        admission::find_leaf(self.state.queues(), queue, label).map(drop)
    }

    /// Whether a request could start on the nodes that are known, were they all up and empty.
    pub fn check_nodes(&self, queue: &str, request: &Request) -> Result<(), Unfit> {
        let leaf = admission::find_leaf(self.state.queues(), queue, request.label.as_deref())?;
        admission::check_nodes(&self.state, leaf, request)
    }

    /// The same, and within its queue's maximum.
    pub fn check(&self, queue: &str, request: &Request) -> Result<(), Unfit> {
        let leaf = admission::find_leaf(self.state.queues(), queue, request.label.as_deref())?;
        admission::check_nodes(&self.state, leaf, request)?;
        admission::check_maximum(self.state.queues(), leaf, request)
    }

    /// The same for requests that have each passed [`Self::check`], and must start together.
    pub fn check_together(&self, queue: &str, requests: &[Request]) -> Result<(), Unfit> {
        admission::check_together(&self.state, queue, requests)
    }

    /// How many of a request's containers the nodes could run at once, were they empty.
    pub fn max_concurrent(&self, request: &Request) -> u64 {
        let partition = self.state.queues().partition(request.label.as_deref()).unwrap_or_default();
        admission::room_by_node(&self.state, partition, request).sum()
    }

    fn node_view(&self, id: NodeId) -> NodeView {
        NodeView::new(&self.state.nodes()[id], self.heartbeats.last_ms(id))
    }
}

//! Nodes join, drain, go silent and return, and their agents say how commands ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cluster::MAX_NODES;
use super::nodes::{Node, NodeIx};
use super::{
    AskId, Container, Event, Exit, Failure, NodeRecord, NodeSpec, Outcome, Request, Scheduler,
};
use crate::model::time::Timestamp;
use crate::model::{Amount, ContainerId, Millis, Resource, Resources};

/// How often, for each container of a request, an agent may lose one before the request is taken
/// to be the cause.
const MAX_LOSSES: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeState {
    Active,
    /// It takes no new containers, and still has some.
    Draining,
    Drained,
    /// It is in a maintenance window, and takes no new containers.
    Maintenance,
    /// Its agent has gone silent.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Node)]
pub(crate) struct NodeView {
    #[serde(flatten)]
    pub spec: NodeSpec,
    pub state: NodeState,
    /// When its agent was last heard, or the server started; null if it is only declared.
    pub heard: Option<Timestamp>,
    pub containers: usize,
    pub used: Resources,
    /// Kept for containers that do not fit yet.
    pub held: Resources,
    /// What a new container could have.
    pub free: Resources,
}

impl From<&Node> for NodeView {
    fn from(node: &Node) -> Self {
        let state = match node.record {
            NodeRecord { lost: true, .. } => NodeState::Lost,
            _ if node.closed => NodeState::Maintenance,
            NodeRecord { draining: false, .. } => NodeState::Active,
            _ if node.containers.is_empty() => NodeState::Drained,
            _ => NodeState::Draining,
        };
        Self {
            spec: node.record.spec.clone(),
            state,
            heard: node.record.agent.as_ref().map(|_| Timestamp(node.heard_ms)),
            containers: node.containers.len(),
            used: node.used.clone(),
            held: node.held.clone(),
            free: node.free(),
        }
    }
}

/// A container whose command an agent should be running.
pub(crate) struct Assignment {
    pub container: Container,
    pub request: Arc<Request>,
}

/// How a command ended, as its agent saw it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Ending {
    pub exit: Exit,
    pub exit_code: Option<i32>,
    pub peak_memory_mb: u32,
    /// How long ago it was. The agent's clock is not trusted for more than that.
    pub ago_ms: u32,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum JoinError {
    #[error("another agent is running as node {0:?}; give this one a different --name")]
    Taken(String),
    #[error("the cluster cannot take more nodes, or more of some resource")]
    Full,
}

impl Scheduler {
    /// In order of name, from `first` on.
    pub fn nodes(&self, first: &str) -> impl Iterator<Item = NodeView> {
        self.nodes.from(first).map(NodeView::from)
    }

    pub fn node(&self, name: &str) -> Option<NodeView> {
        self.nodes.named(name).map(|at| (&self.nodes[at]).into())
    }

    /// How many agents are sending heartbeats.
    pub fn agents(&self) -> usize {
        self.heard.len()
    }

    /// Notes a heartbeat. The node joins or returns if need be, and replaces a declared one.
    pub fn hear(&mut self, spec: NodeSpec, agent: String) -> Result<(), JoinError> {
        let known = self.nodes.named(&spec.name).map(|at| (at, &self.nodes[at].record));
        let draining = known.is_some_and(|(_, before)| before.draining);
        let record = NodeRecord { spec, agent: Some(agent), draining, lost: false };
        match known {
            Some((at, before)) if *before == record => self.set_heard(at),
            Some((_, NodeRecord { agent: other @ Some(_), lost: false, .. }))
                if *other != record.agent =>
            {
                return Err(JoinError::Taken(record.spec.name));
            }
            Some((at, before)) if before.agent.is_some() && before.spec == record.spec => {
                self.change_node(at, |before| *before = record);
                self.set_heard(at);
            }
            _ => self.join(record)?,
        }
        Ok(())
    }

    /// The containers with a command on a node.
    pub fn assignments(&self, name: &str) -> impl Iterator<Item = Assignment> {
        let ids = self.nodes.named(name).into_iter().flat_map(|at| &self.nodes[at].containers);
        ids.map(|id| &self.containers[id]).filter(|placed| placed.request.command.is_some()).map(
            |placed| Assignment {
                container: placed.container.clone(),
                request: placed.request.clone(),
            },
        )
    }

    /// Ends a live container as its agent reports. A command that fails ends its application.
    pub fn report(&mut self, id: ContainerId, ending: Ending) {
        let Some(container) = self.container(id) else { return };
        let at = (self.now - Millis::from(ending.ago_ms)).max(container.start_ms);
        let exit_code = ending.exit_code.filter(|code| *code != 0).unwrap_or(1);
        let ask = AskId { application: container.application, index: container.ask };
        let (containers, losses) =
            (self.ask_of(ask).0.request.containers, self.ask_of(ask).1.losses);
        let what = match ending.exit {
            Exit::Released => return self.release(id, at),
            Exit::Preempted => return self.evict(id, ending.exit),
            Exit::Lost if losses < MAX_LOSSES * containers => {
                self.progress(ask).losses += 1;
                return self.evict(id, ending.exit);
            }
            Exit::Lost => "lost its supervisor, as too many did before it".into(),
            Exit::Failed => format!("exited with status {exit_code}"),
            Exit::TimedOut => "was stopped for outrunning its duration".into(),
            Exit::OutOfMemory => format!(
                "was stopped for using {} MB of its {} MB",
                ending.peak_memory_mb,
                container.resources.get(&Resource::Memory)
            ),
        };
        let detail = format!("container {id} on {} {what}", container.node);
        let failure = Failure { container: id, exit: ending.exit, exit_code, detail };
        let application = container.application;
        self.end(id, at, ending.exit);
        // The application's other containers ran until now.
        let others = self.containers_of(application).next().is_some();
        self.finish(
            application,
            if others { self.now } else { at },
            Outcome::Failed,
            Some(failure),
        );
    }

    /// Stops or resumes giving a node new containers. Returns whether it exists.
    pub fn drain(&mut self, name: &str, draining: bool) -> bool {
        let found = self.nodes.named(name);
        found.map(|at| self.change_node(at, |record| record.draining = draining)).is_some()
    }

    /// Says which nodes are in a maintenance window.
    pub fn close_nodes(&mut self, closed: impl Fn(&NodeSpec) -> bool) {
        for at in 0..self.nodes.all().len() {
            let closed = closed(&self.nodes[at].record.spec);
            if closed != self.nodes[at].closed {
                self.change_state(at, |node| node.closed = closed);
            }
        }
    }

    /// Forgets an agent's node, whose containers are asked for again.
    pub fn remove_node(&mut self, name: &str) {
        self.events.push(Event::NodeRemoved(name.into()));
        let records = self.records().filter(|record| record.spec.name != name).collect();
        self.rebuild(self.cluster.clone(), records);
    }

    /// Gives up on the agents that have been silent for too long.
    pub fn lose_silent_nodes(&mut self) {
        let last = self.now - self.cluster.timing.node_timeout.0;
        while let Some(&(_, at)) = self.heard.first().filter(|(heard, _)| *heard <= last) {
            self.heard.pop_first();
            self.set_lost(at, true);
        }
    }

    /// Loses a declared node as if its agent had gone silent, or brings it back.
    pub fn fail(&mut self, name: &str, down: bool) {
        self.nodes.named(name).into_iter().for_each(|at| self.set_lost(at, down));
    }

    /// Counts every agent as just heard, after a time in which nobody was listening.
    pub fn excuse_silence(&mut self) {
        self.heard.clone().into_iter().for_each(|(_, at)| self.set_heard(at));
    }

    fn set_lost(&mut self, at: NodeIx, lost: bool) {
        self.change_node(at, |record| record.lost = lost);
        while let Some(&container) = self.nodes[at].containers.first() {
            self.evict(container, Exit::Lost);
        }
    }

    fn join(&mut self, record: NodeRecord) -> Result<(), JoinError> {
        let NodeSpec { name, label, capacity, .. } = &record.spec;
        let mut partitions = self.queues.partitions.iter();
        let total = partitions.try_fold(capacity.clone(), |sum, p| sum.checked_add(&p.potential));
        if total.is_none() || self.nodes.all().len() >= MAX_NODES {
            return Err(JoinError::Full);
        }
        self.events.push(Event::Node(record.clone()));
        let standing_in = self.cluster.stand_in && self.records().all(|r| r.agent.is_none());
        match self.queues.partition(label.as_deref()) {
            Some(partition) if self.nodes.named(name).is_none() && !standing_in => {
                self.add_nodes(vec![Node::new(record, partition, self.now)]);
            }
            _ => {
                let others = self.records().filter(|other| other.spec.name != *name);
                let records = others.chain([record.clone()]).collect();
                self.rebuild(self.cluster.clone(), records);
            }
        }
        Ok(())
    }

    pub(super) fn add_nodes(&mut self, nodes: Vec<Node>) {
        for (at, node) in (self.nodes.all().len()..).zip(&nodes) {
            let partition = &mut self.queues.partitions[node.partition];
            partition.potential = partition.potential.plus(node.capacity());
            partition.capacity = partition.capacity.plus(&node.idle());
            if node.record.agent.is_some() && !node.record.lost {
                self.heard.insert((node.heard_ms, at));
            }
        }
        self.nodes.extend(nodes);
        // Every share of the whole has shrunk, and a pass counts on turns only growing.
        let ids: Vec<_> = self.applications.keys().copied().collect();
        ids.into_iter().for_each(|id| self.retake_turn(id));
        self.resize();
    }

    /// For changes that leave its spec as it is.
    fn change_node(&mut self, at: NodeIx, change: impl FnOnce(&mut NodeRecord)) {
        self.change_state(at, |node| change(&mut node.record));
        self.events.push(Event::Node(self.nodes[at].record.clone()));
    }

    fn change_state(&mut self, at: NodeIx, change: impl FnOnce(&mut Node)) {
        let was_active = self.nodes[at].is_active();
        self.nodes.change(at, change);
        let node = &self.nodes[at];
        let total = &mut self.queues.partitions[node.partition].capacity;
        match (was_active, node.is_active()) {
            (false, true) => *total = total.plus(node.capacity()),
            (true, false) => *total = total.minus(node.capacity()),
            _ => return,
        }
        self.drop_holds_on(|node| !node.is_active());
        self.lift_clearings(|clearing| clearing.sites.iter().any(|site| site.node == at));
        self.resize();
    }

    fn resize(&mut self) {
        self.queues.resize();
        self.resized = true;
        self.reconsider();
    }

    fn set_heard(&mut self, at: NodeIx) {
        let now = self.now;
        self.heard.remove(&(self.nodes[at].heard_ms, at));
        self.heard.insert((now, at));
        self.nodes.change(at, |node| node.heard_ms = now);
    }
}

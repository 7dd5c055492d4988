//! What agents tell the scheduler: that they are alive, and how their commands ended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::state::{NodeId, Nodes};
use super::{Container, Exit, Failure, Request};
use crate::model::{Millis, Resource};

/// How often, for each container of a request, agents may lose one before the request is taken to
/// be the cause.
pub(super) const MAX_LOSSES: u64 = 5;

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
    /// Zero if it was never measured.
    pub peak_memory_mb: u32,
    /// The user and system time of all its processes. Null if it was not measured.
    #[serde(default)]
    pub cpu_ms: Option<u64>,
    /// How long ago it was. The agent's clock is not trusted for more than that.
    pub ago_ms: u32,
}

impl Ending {
    /// Describes an ending that fails the container's application.
    pub(super) fn failure(self, container: &Container) -> Failure {
        let exit_code = self.exit_code.filter(|code| *code != 0).unwrap_or(1);
        let what = match self.exit {
            Exit::Lost => "lost its supervisor, as too many did before it".into(),
            Exit::TimedOut => "was stopped for outrunning its duration".into(),
            Exit::OutOfMemory => format!(
                "was stopped for using {} MB of its {} MB",
                self.peak_memory_mb,
                container.resources.get(&Resource::Memory)
            ),
            _ => format!("exited with status {exit_code}"),
        };
        let detail = format!("container {} on {} {what}", container.id, container.node);
        Failure { container: container.id, exit: self.exit, exit_code, detail }
    }
}

/// When each agent was last heard.
///
/// Silence is measured in listening time, which is the time less `unheard_ms`.
///
/// Invariant: every node with an agent has a time, and is watched unless it has timed out.
#[derive(Debug, Default)]
pub(super) struct Heartbeats {
    /// The time, and the listening time.
    last_ms: BTreeMap<NodeId, (Millis, Millis)>,
    /// By listening time, the longest silent first.
    watched: BTreeSet<(Millis, NodeId)>,
    pub unheard_ms: Millis,
}

impl Heartbeats {
    /// `None` for a node without an agent.
    pub fn last_ms(&self, node: NodeId) -> Option<Millis> {
        self.last_ms.get(&node).map(|(at, _)| *at)
    }

    /// When the longest silence began, had we been listening ever since.
    pub fn oldest_ms(&self) -> Option<Millis> {
        self.watched.first().map(|(at, _)| at + self.unheard_ms)
    }

    pub fn live_agents(&self) -> usize {
        self.watched.len()
    }

    pub fn record(&mut self, node: NodeId, now: Millis) {
        self.forget(node);
        self.last_ms.insert(node, (now, now - self.unheard_ms));
        self.watched.insert((now - self.unheard_ms, node));
    }

    /// Returns a node that has not been heard after `since`, and stops watching it.
    pub fn pop_silent(&mut self, since: Millis) -> Option<NodeId> {
        self.oldest_ms().filter(|at| *at <= since)?;
        self.watched.pop_first().map(|(_, node)| node)
    }

    /// Starts afresh with the nodes that are new, different or gone.
    pub fn reset(&mut self, nodes: &Nodes, changed: &BTreeSet<NodeId>, now: Millis) {
        for &id in changed {
            self.forget(id);
            match nodes.get(id).filter(|node| node.has_agent()) {
                Some(node) if node.record.lost => _ = self.last_ms.insert(id, (now, now)),
                Some(_) => self.record(id, now),
                None => {}
            }
        }
    }

    fn forget(&mut self, node: NodeId) {
        if let Some((_, at)) = self.last_ms.remove(&node) {
            self.watched.remove(&(at, node));
        }
    }
}

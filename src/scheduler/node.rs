//! A node as it is declared, stored and shown.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::state::Node;
use crate::model::time::Timestamp;
use crate::model::{InvalidInput, Millis, Resource, Resources, check_name, invalid};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct NodeSpec {
    pub name: String,
    pub rack: String,
    /// Its partition. Only requests with the same label run on it.
    pub label: Option<String>,
    pub capacity: Resources,
}

impl NodeSpec {
    pub fn check(&self) -> Result<(), InvalidInput> {
        check_name("a node's name", &self.name)?;
        check_name("a rack", &self.rack)?;
        self.label.iter().try_for_each(|label| check_name("a label", label))?;
        if [Resource::Memory, Resource::Vcores].iter().any(|needed| self.capacity.get(needed) == 0)
        {
            return Err(invalid!("node {:?} needs memory_mb and vcores above zero", self.name));
        }
        Ok(())
    }
}

/// What must be remembered of a node across a restart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeRecord {
    pub spec: NodeSpec,
    /// The id of the agent that runs it.
    pub agent: Option<String>,
    pub draining: bool,
    pub lost: bool,
}

impl From<NodeSpec> for NodeRecord {
    fn from(spec: NodeSpec) -> Self {
        Self { spec, agent: None, draining: false, lost: false }
    }
}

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

impl NodeView {
    pub(super) fn new(node: &Node, heard_ms: Option<Millis>) -> Self {
        let state = match node.record {
            NodeRecord { lost: true, .. } => NodeState::Lost,
            _ if node.in_maintenance => NodeState::Maintenance,
            NodeRecord { draining: false, .. } => NodeState::Active,
            _ if node.containers.is_empty() => NodeState::Drained,
            _ => NodeState::Draining,
        };
        Self {
            spec: node.record.spec.clone(),
            state,
            heard: heard_ms.map(Timestamp),
            containers: node.containers.len(),
            used: node.used.clone(),
            held: node.held.clone(),
            free: node.free(),
        }
    }
}

//! Proposes which nodes the cluster should have, given its config and its agents.
//!
//! Every agent has a node. So has every name that the config declares, unless an agent has taken
//! it. Declared nodes that only stand in for a cluster are left out while there is any agent.

use std::collections::BTreeSet;

use super::cluster::MAX_NODES;
use super::state::{ClusterState, NodeId, NodeUpdate, Nodes};
use super::{Cluster, NodeRecord, NodeSpec};
use crate::model::{Amount, Resources};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum JoinError {
    #[error("another agent is running as node {0:?}; give this one a different --name")]
    Taken(String),
    #[error("the cluster cannot take more nodes, or more of some resource")]
    Full,
}

/// What a heartbeat means for the sender's node.
pub(super) enum HeartbeatEffect {
    Unchanged(NodeId),
    /// The node was lost and is back as it was, though its agent may be another.
    Returned(NodeId, String),
    /// The node is new, was only declared, or has a new rack, label or capacity.
    Joined(NodeRecord, NodeUpdate),
}

/// The sender's node, if a heartbeat leaves it as it is.
pub(super) fn unchanged(nodes: &Nodes, spec: &NodeSpec, agent: &str) -> Option<NodeId> {
    nodes.named(&spec.name).filter(|id| {
        let before = &nodes[*id].record;
        !before.lost && before.agent.as_deref() == Some(agent) && before.spec == *spec
    })
}

pub(super) fn on_heartbeat(
    state: &ClusterState,
    spec: NodeSpec,
    agent: String,
) -> Result<HeartbeatEffect, JoinError> {
    let nodes = state.nodes();
    if let Some(id) = unchanged(nodes, &spec, &agent) {
        return Ok(HeartbeatEffect::Unchanged(id));
    }
    let known = nodes.named(&spec.name).map(|id| (id, &nodes[id].record));
    if let Some((id, before @ NodeRecord { agent: Some(owner), .. })) = known {
        if !before.lost && *owner != agent {
            return Err(JoinError::Taken(spec.name));
        } else if before.lost && before.spec == spec {
            return Ok(HeartbeatEffect::Returned(id, agent));
        }
    }

    if total_with(state, &spec.capacity).is_none() || nodes.count() >= MAX_NODES {
        return Err(JoinError::Full);
    }
    let mut update = NodeUpdate::default();
    if has_stand_ins(state) {
        update = declared_nodes(state.config(), nodes, [spec.name.as_str()].into());
    }
    let draining = known.is_some_and(|(_, before)| before.draining);
    let record = NodeRecord { spec, agent: Some(agent), draining, lost: false };
    update.records.push(record.clone());
    Ok(HeartbeatEffect::Joined(record, update))
}

/// The senders that would simply add a node, all in one update, since each update sorts every node.
/// Any that is left out meets its fate in [`on_heartbeat`].
pub(super) fn on_first_heartbeats<'a>(
    state: &ClusterState,
    senders: impl Iterator<Item = (&'a NodeSpec, &'a str)>,
) -> NodeUpdate {
    let (nodes, mut update) = (state.nodes(), NodeUpdate::default());
    let (mut names, mut added) = (BTreeSet::new(), Resources::default());
    for (spec, agent) in senders.filter(|(spec, _)| nodes.named(&spec.name).is_none()) {
        let more =
            added.checked_add(&spec.capacity).filter(|more| total_with(state, more).is_some());
        let has_room = nodes.count() + names.len() < MAX_NODES && !has_stand_ins(state);
        let Some(more) = more.filter(|_| has_room) else { break };
        if names.insert(&spec.name) {
            added = more;
            update.records.push(NodeRecord { agent: Some(agent.into()), ..spec.clone().into() });
        }
    }
    update
}

pub(super) fn on_reload(config: &Cluster, nodes: &Nodes) -> NodeUpdate {
    declared_nodes(config, nodes, agent_names(nodes).collect())
}

/// If the config declares the agent's name, its node becomes a declared one again.
pub(super) fn on_agent_removed(config: &Cluster, nodes: &Nodes, name: &str) -> NodeUpdate {
    declared_nodes(config, nodes, agent_names(nodes).filter(|other| *other != name).collect())
}

/// A stored record is either an agent's node, or says whether a declared node is draining.
pub(super) fn on_restart(config: &Cluster, stored: Vec<NodeRecord>) -> NodeUpdate {
    let (mut agents, declared): (Vec<_>, Vec<_>) =
        stored.into_iter().partition(|record| record.agent.is_some());
    agents.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
    let names = agents.iter().map(|record| record.spec.name.as_str()).collect();
    let mut update = declared_nodes(config, &Nodes::default(), names);

    let draining = declared.iter().filter(|record| record.draining);
    let draining: BTreeSet<_> = draining.map(|record| &record.spec.name).collect();
    for record in &mut update.records {
        record.draining = draining.contains(&record.spec.name);
    }
    update.records.extend(agents);
    update
}

/// `None` if that is more than can be counted.
fn total_with(state: &ClusterState, more: &Resources) -> Option<Resources> {
    let mut capacities = state.queues().partitions().map(|(_, partition)| &partition.capacity);
    capacities.try_fold(more.clone(), |sum, all| sum.checked_add(&all.known))
}

fn has_stand_ins(state: &ClusterState) -> bool {
    state.config().stand_in && agent_names(state.nodes()).next().is_none()
}

fn agent_names(nodes: &Nodes) -> impl Iterator<Item = &str> {
    nodes.iter().filter(|(_, node)| node.has_agent()).map(|(_, node)| &*node.name)
}

/// Makes all nodes but those of `agents` match the config. A declared node keeps its state.
fn declared_nodes(config: &Cluster, nodes: &Nodes, agents: BTreeSet<&str>) -> NodeUpdate {
    let specs = config.expand().filter(|_| !config.stand_in || agents.is_empty());
    let record = |spec: NodeSpec| match nodes.named(&spec.name).map(|id| &nodes[id].record) {
        Some(&NodeRecord { agent: None, draining, lost, .. }) => {
            NodeRecord { spec, agent: None, draining, lost }
        }
        _ => spec.into(),
    };
    let records: Vec<_> =
        specs.filter(|spec| !agents.contains(spec.name.as_str())).map(record).collect();

    let declared: BTreeSet<_> = records.iter().map(|record| record.spec.name.as_str()).collect();
    let unwanted = |name: &str| !agents.contains(name) && !declared.contains(name);
    let remove = nodes.iter().filter(|(_, node)| unwanted(&node.name)).map(|(id, _)| id).collect();
    NodeUpdate { records, remove }
}

//! The nodes and queues that a config file declares.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Node;
use crate::model::{Amount, Resource, Resources, check_name};

const MAX_NODES: u64 = 100_000;

/// One or more equal nodes. They count as capacity without an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeGroup {
    pub name: String,
    /// With a count, the nodes are named `name-1` to `name-count`.
    pub count: Option<u32>,
    pub rack: Option<String>,
    pub resources: Resources,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Queue {
    /// Its percentage of the cluster, which is what its plan may book.
    pub capacity: f64,
    #[serde(default)]
    pub reservable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub nodes: Vec<NodeGroup>,
    pub queues: BTreeMap<String, Queue>,
}

impl Cluster {
    pub fn check(&self) -> Result<(), String> {
        let count: u64 = self.nodes.iter().map(|group| u64::from(group.count.unwrap_or(1))).sum();
        if !(1..=MAX_NODES).contains(&count) {
            return Err(format!("there are {count} nodes; expected 1 to {MAX_NODES}"));
        }
        self.nodes.iter().try_for_each(|group| check_name("a node's name", &group.name))?;
        let mut names = BTreeSet::new();
        let mut total = Resources::default();
        for Node { name, capacity, .. } in self.expand() {
            if capacity.get(&Resource::Memory) == 0 || capacity.get(&Resource::Vcores) == 0 {
                return Err(format!("node {name:?} needs memory_mb and vcores above zero"));
            }
            total = total.checked_add(&capacity).ok_or("the nodes' resources are too large")?;
            if let Some(name) = names.replace(name) {
                return Err(format!("two nodes are named {name:?}"));
            }
        }
        for (name, Queue { capacity, .. }) in &self.queues {
            check_name("a queue's name", name)?;
            if !(0.0..=100.0).contains(capacity) {
                return Err(format!("queue {name:?} has capacity {capacity}; expected 0 to 100"));
            }
        }
        let percent: f64 = self.queues.values().map(|queue| queue.capacity).sum();
        if percent > 100.0 + 1e-9 {
            return Err(format!("the queues' capacities add up to {percent}, which is over 100"));
        }
        Ok(())
    }

    /// Every node, empty.
    pub fn expand(&self) -> impl Iterator<Item = Node> {
        self.nodes.iter().flat_map(|group| {
            (1..=group.count.unwrap_or(1)).map(|number| Node {
                name: group
                    .count
                    .map_or(group.name.clone(), |_| format!("{}-{number}", group.name)),
                rack: group.rack.clone().unwrap_or_else(|| "/default-rack".into()),
                capacity: group.resources.clone(),
                free: group.resources.clone(),
            })
        })
    }

    /// Each reservable queue with its share of the nodes, rounded down.
    pub fn reservable(&self) -> impl Iterator<Item = (&String, Resources)> {
        const PARTS: u128 = 100_000_000;
        let total = self.expand().fold(Resources::default(), |sum, node| sum.plus(&node.capacity));
        self.queues.iter().filter(|(_, queue)| queue.reservable).map(move |(name, queue)| {
            let parts = (queue.capacity / 100.0 * PARTS as f64).round() as u128;
            (name, total.map(|amount| (u128::from(amount) * parts / PARTS) as u64))
        })
    }
}

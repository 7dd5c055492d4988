//! Changes to the nodes and queues, made in place.
//!
//! Only containers that can no longer run where they are get touched. Everything else keeps its
//! ids, its place in its queue, its timers and its notices of preemption.

use std::collections::BTreeSet;

use super::{ClusterState, NodeFlag, NodeId, PartitionId};
use crate::model::{ContainerId, Resources};
use crate::scheduler::{Cluster, Event, Exit, NodeRecord};

/// Nodes to add, replace and remove, all at once.
#[derive(Debug, Default)]
pub(crate) struct NodeUpdate {
    /// Each replaces the node of its name, if there is one.
    pub records: Vec<NodeRecord>,
    pub remove: Vec<NodeId>,
}

impl ClusterState {
    /// Updates the nodes, and the queues too if there is a new config. That must have a place for
    /// every live application.
    ///
    /// Returns the nodes that are new, different or gone. The caller must review the holds and
    /// preemptions on those before anything else changes.
    pub fn update_topology(
        &mut self,
        config: Option<Cluster>,
        NodeUpdate { records, remove }: NodeUpdate,
    ) -> BTreeSet<NodeId> {
        let reloaded = config.map(|config| self.config = config).is_some();
        let mut labels = self.queues.labels();
        let known_labels = labels.len();
        labels.extend(records.iter().map(|record| record.spec.label.clone()));
        if reloaded || labels.len() > known_labels {
            self.queues.configure(&self.config, labels);
        }

        let had_nodes = self.partitions_with_nodes();
        remove.iter().for_each(|node| self.evict_all(*node));
        let records = records.into_iter().map(|record| {
            let partition = self.queues.partition(record.spec.label.as_deref());
            (record, partition.expect("its partition was just added"))
        });
        let changed = self.nodes.update(records, &remove);
        changed.iter().for_each(|node| self.evict_misfits(*node));
        if reloaded || !had_nodes.is_subset(&self.partitions_with_nodes()) {
            self.remove_unused_partitions();
        }
        self.resize_queues();

        // Shares are parts of the cluster's size, and a reload may also change a queue's order.
        let moved: Vec<_> = match reloaded {
            true => self.pending.applications().collect(),
            false => self.pending.ranked_by_share().collect(),
        };
        moved.into_iter().for_each(|id| self.rerank(id));
        changed
    }

    /// A node that is lost loses its containers. Returns whether the node has started or stopped
    /// being active, in which case the caller must review the holds and preemptions on it.
    pub fn set_node_flag(&mut self, node: NodeId, flag: NodeFlag) -> bool {
        // The engine keeps maintenance windows, and applies them again after a restart.
        let stored = !matches!(flag, NodeFlag::InMaintenance(_));
        let changed = self.nodes.set_flag(node, flag);
        if changed {
            self.resize_queues();
        }
        if stored {
            self.events.push(Event::Node(self.nodes[node].record.clone()));
        }
        if self.nodes[node].record.lost {
            self.evict_all(node);
        }
        changed
    }

    /// For an agent's node that joins or is removed. Declared nodes are stored with the config.
    pub fn report_node_event(&mut self, event: Event) {
        self.events.push(event);
    }

    fn resize_queues(&mut self) {
        self.queues.resize(|id| self.nodes.capacity_of(id).cloned().unwrap_or_default());
        self.request_pass(self.now);
    }

    fn evict_all(&mut self, node: NodeId) {
        while let Some(&container) = self.nodes[node].containers.first() {
            self.evict(container, Exit::Lost);
        }
    }

    /// Evicts the containers that a node can no longer run or has no room for. Those of older
    /// applications are the first to stay.
    fn evict_misfits(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(id) else { return };
        let mut containers: Vec<_> = node.containers.iter().copied().collect();
        containers.sort_by_key(|id| self.containers[*id].container.application);
        let (mut kept, mut room) = (Vec::<ContainerId>::new(), node.capacity().clone());
        for container in containers {
            let Some(live) = self.containers.get(container) else { continue };
            if self.nodes[id].can_run(live.partition, &live.request) && live.size().fits_in(&room) {
                room = room.minus(live.size());
                kept.push(container);
                continue;
            }
            let is_gang = live.request.gang;
            self.evict(container, Exit::Lost);
            if is_gang {
                // Members that were kept have gone too.
                let staying = kept.iter().filter_map(|id| self.containers.get(*id));
                let used: Resources = staying.map(|live| live.size()).sum();
                room = self.nodes[id].capacity().minus(&used);
            }
        }
    }

    fn partitions_with_nodes(&self) -> BTreeSet<PartitionId> {
        let all = self.queues.partitions().map(|(id, _)| id);
        all.filter(|id| self.nodes.capacity_of(*id).is_some()).collect()
    }

    /// A label stays while a node, a live application or a queue's settings have it.
    fn remove_unused_partitions(&mut self) {
        let mut used = self.partitions_with_nodes();
        if used.len() == self.queues.partitions().count() {
            return;
        }
        used.extend(self.guarantees.iter().map(|(_, guarantee)| guarantee.partition));
        let asks = self.applications.iter().flat_map(|live| &live.application.asks);
        used.extend(asks.filter_map(|ask| self.queues.partition(ask.request.label.as_deref())));
        let labels = used.into_iter().map(|id| self.queues[id].label.clone()).collect();
        self.queues.configure(&self.config, labels);
    }
}

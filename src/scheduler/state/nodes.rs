//! The nodes, their room, and the search for nodes that fit a request.
//!
//! Nodes are searched in order of partition, then of whether they have an agent, then of rack.
//! Every set of nodes that a request can name is therefore a host, or one or two ranges of that
//! order.
//!
//! Invariants:
//! - A node keeps its [`NodeId`] for as long as its name is in the cluster, whatever else changes.
//! - The two [`FitTree`]s and each partition's capacity agree with the nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, Range};
use std::sync::Arc;

use super::fit::FitTree;
use super::table::{IdTable, table_id};
use super::{PartitionId, Sign};
use crate::model::{ContainerId, Resources};
use crate::scheduler::{NodeRecord, NodeSpec, Request};

table_id!(NodeId);

/// A number of containers on each of some nodes.
pub(crate) type NodeCounts = Vec<(NodeId, u64)>;

pub(crate) fn total(counts: &NodeCounts) -> u64 {
    counts.iter().map(|(_, count)| count).sum()
}

/// How near a node is to the hosts and racks that a request names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LocalityLevel {
    Host,
    Rack,
    Anywhere,
}

/// A change to whether a node takes new containers.
#[derive(Debug)]
pub(crate) enum NodeFlag {
    Draining(bool),
    Lost(bool),
    /// It is no longer lost, and has this agent in place of its last.
    Returned(String),
    InMaintenance(bool),
}

#[derive(Debug)]
pub(crate) struct Node {
    pub record: NodeRecord,
    /// Shared with its containers.
    pub name: Arc<str>,
    pub partition: PartitionId,
    pub containers: BTreeSet<ContainerId>,
    pub used: Resources,
    /// Room set aside by holds and preemptions. It may overlap `used`, since they wait for
    /// containers to leave.
    pub held: Resources,
    pub in_maintenance: bool,
    /// Within a rack, the node with the lower number is filled first.
    sequence: u64,
    /// Its place in the search order.
    position: usize,
}

impl Node {
    /// Whether it takes new containers.
    pub fn is_active(&self) -> bool {
        !(self.record.draining || self.record.lost || self.in_maintenance)
    }

    pub fn has_agent(&self) -> bool {
        self.record.agent.is_some()
    }

    pub fn capacity(&self) -> &Resources {
        &self.record.spec.capacity
    }

    /// What no container uses, or nothing if it is not active.
    pub fn idle(&self) -> Resources {
        if self.is_active() { self.capacity().minus(&self.used) } else { Resources::default() }
    }

    /// What is neither used nor held.
    pub fn free(&self) -> Resources {
        self.idle().minus(&self.held)
    }

    /// Whether a container that is already here may stay, room aside.
    pub fn can_run(&self, partition: PartitionId, request: &Request) -> bool {
        self.partition == partition && (self.has_agent() || request.command.is_none())
    }

    /// Whether a new container may start here, room aside.
    pub fn accepts(&self, partition: PartitionId, request: &Request) -> bool {
        let named = || request.hosts.contains(&*self.name) || request.racks.contains(self.rack());
        self.is_active() && self.can_run(partition, request) && (!request.is_strict() || named())
    }

    fn rack(&self) -> &str {
        &self.record.spec.rack
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PartitionCapacity {
    /// Of the nodes that take new containers.
    pub active: Resources,
    /// Of all nodes, since one that is lost or draining may come back.
    pub known: Resources,
}

#[derive(Debug, Default)]
struct PartitionNodes {
    /// The positions of its nodes without an agent, and of those with one.
    ranges: [Range<usize>; 2],
    capacity: PartitionCapacity,
}

#[derive(Debug, Default)]
pub(crate) struct Nodes {
    all: IdTable<NodeId, Node>,
    by_name: BTreeMap<Arc<str>, NodeId>,
    search_order: Vec<NodeId>,
    /// Only those that have nodes.
    partitions: BTreeMap<PartitionId, PartitionNodes>,
    /// Each node's free room and capacity, by position.
    free: FitTree,
    capacity: FitTree,
    last_sequence: u64,
}

impl Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.all[id]
    }
}

impl Nodes {
    /// Adds each record as a node, or updates the node of that name, and then removes some nodes.
    /// Within a rack, the records are filled in the order given, after all other nodes.
    ///
    /// Returns the nodes that are new, different or gone.
    pub(super) fn update(
        &mut self,
        records: impl Iterator<Item = (NodeRecord, PartitionId)>,
        remove: &[NodeId],
    ) -> BTreeSet<NodeId> {
        let mut changed = BTreeSet::new();
        for (record, partition) in records {
            self.last_sequence += 1;
            let Some(id) = self.named(&record.spec.name) else {
                changed.insert(self.insert(record, partition));
                continue;
            };
            let node = &mut self.all[id];
            changed.extend((node.record != record).then_some(id));
            (node.record, node.partition, node.sequence) = (record, partition, self.last_sequence);
        }
        for node in remove.iter().filter_map(|id| self.all.remove(*id)) {
            self.by_name.remove(&node.name);
        }
        changed.extend(remove);
        self.reindex();
        changed
    }

    /// Returns whether that changed if the node is active.
    pub(super) fn set_flag(&mut self, id: NodeId, flag: NodeFlag) -> bool {
        let was_active = self[id].is_active();
        self.edit(id, |node| match flag {
            NodeFlag::Draining(on) => node.record.draining = on,
            NodeFlag::Lost(on) => node.record.lost = on,
            NodeFlag::Returned(agent) => {
                (node.record.lost, node.record.agent) = (false, Some(agent))
            }
            NodeFlag::InMaintenance(on) => node.in_maintenance = on,
        });
        let node = &self.all[id];
        let changed = node.is_active() != was_active;
        if changed {
            let capacity = &mut self.partitions.entry(node.partition).or_default().capacity;
            let sign = if was_active { Sign::Minus } else { Sign::Plus };
            sign.apply(&mut capacity.active, node.capacity());
        }
        changed
    }

    pub(super) fn count_container(
        &mut self,
        id: NodeId,
        container: ContainerId,
        size: &Resources,
        sign: Sign,
    ) {
        self.edit(id, |node| {
            sign.apply(&mut node.used, size);
            sign.apply_to_set(&mut node.containers, container);
        });
    }

    /// Skips a node that was just removed, whose holds are cancelled afterwards.
    pub(super) fn count_held(&mut self, id: NodeId, room: &Resources, sign: Sign) {
        if self.get(id).is_some() {
            self.edit(id, |node| sign.apply(&mut node.held, room));
        }
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.all.get(id)
    }

    pub fn named(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn count(&self) -> usize {
        self.by_name.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.all.iter()
    }

    /// In order of name, from `first` on.
    pub fn by_name(&self, first: &str) -> impl Iterator<Item = NodeId> {
        self.by_name.range(Arc::from(first)..).map(|(_, id)| *id)
    }

    /// `None` if the partition has no nodes.
    pub fn capacity_of(&self, partition: PartitionId) -> Option<&PartitionCapacity> {
        self.partitions.get(&partition).map(|nodes| &nodes.capacity)
    }

    /// Whether any node of a partition has this much free.
    pub fn has_room(&self, partition: PartitionId, size: &Resources) -> bool {
        let mut ranges = self.ranges(partition).iter();
        ranges.any(|range| self.free.fitting(range.clone(), size).next().is_some())
    }

    /// Free room for up to `wanted` containers, no further away than `level`. Nodes are filled in
    /// order, which keeps the later ones whole for large containers.
    pub fn find_room(
        &self,
        partition: PartitionId,
        request: &Request,
        level: LocalityLevel,
        mut wanted: u64,
    ) -> NodeCounts {
        let mut nodes = self.fitting(&self.free, partition, request, level);
        let mut counts = Vec::new();
        while wanted > 0
            && let Some(node) = nodes.next()
        {
            let count = request.resources.count_in(self.free.get(self[node].position)).min(wanted);
            counts.push((node, count));
            wanted -= count;
        }
        counts
    }

    /// Free room for all the containers of each request, in the order given.
    pub fn find_room_together<'a>(
        &self,
        partition: PartitionId,
        requests: impl Iterator<Item = &'a Request>,
    ) -> Option<Vec<NodeCounts>> {
        self.pack(&self.free, partition, requests)
    }

    /// Whether there would be such room, were all nodes active and empty.
    pub fn could_hold_together<'a>(
        &self,
        partition: PartitionId,
        requests: impl Iterator<Item = &'a Request>,
    ) -> bool {
        self.pack(&self.capacity, partition, requests).is_some()
    }

    /// The nodes no further away than `level` that could run one of a request's containers, were
    /// they active and empty. The nearest come first.
    pub fn suitable<'a>(
        &'a self,
        partition: PartitionId,
        request: &'a Request,
        level: LocalityLevel,
    ) -> impl Iterator<Item = NodeId> {
        self.fitting(&self.capacity, partition, request, level)
    }

    /// The active nodes that could run one of a request's containers, were they empty.
    pub fn usable<'a>(
        &'a self,
        partition: PartitionId,
        request: &'a Request,
    ) -> impl Iterator<Item = NodeId> {
        let nodes = self.suitable(partition, request, LocalityLevel::Anywhere);
        nodes.filter(|node| self[*node].is_active())
    }

    pub fn locality(&self, node: NodeId, request: &Request) -> LocalityLevel {
        let NodeSpec { name, rack, .. } = &self[node].record.spec;
        if request.hosts.contains(name) {
            LocalityLevel::Host
        } else if self.near_racks(request).contains(rack.as_str()) {
            LocalityLevel::Rack
        } else {
            LocalityLevel::Anywhere
        }
    }

    /// The racks that a request names, and unless it is strict those of its hosts.
    pub fn near_racks<'a>(&'a self, request: &'a Request) -> BTreeSet<&'a str> {
        if !request.has_places() {
            return BTreeSet::new();
        }
        let hosts = request.hosts.iter().filter(|_| !request.is_strict());
        let racks = hosts.filter_map(|name| Some(self[self.named(name)?].rack()));
        racks.chain(request.racks.iter().map(String::as_str)).collect()
    }

    fn insert(&mut self, record: NodeRecord, partition: PartitionId) -> NodeId {
        let name: Arc<str> = record.spec.name.as_str().into();
        let id = self.all.insert(Node {
            record,
            name: name.clone(),
            partition,
            containers: BTreeSet::new(),
            used: Resources::default(),
            held: Resources::default(),
            in_maintenance: false,
            sequence: self.last_sequence,
            position: 0,
        });
        self.by_name.insert(name, id);
        self.search_order.push(id);
        id
    }

    /// For changes that leave a node's capacity and position as they are.
    fn edit(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let node = &mut self.all[id];
        change(node);
        self.free.set(node.position, node.free());
    }

    /// Sorts the nodes, and works out all that depends on their positions and capacities.
    fn reindex(&mut self) {
        self.search_order.retain(|id| self.all.get(*id).is_some());
        self.search_order.sort_by_key(|id| {
            let node = &self.all[*id];
            (node.partition, node.has_agent(), node.rack(), node.sequence)
        });
        self.partitions.clear();
        for (position, id) in self.search_order.iter().enumerate() {
            let node = &mut self.all[*id];
            node.position = position;
            let PartitionNodes { ranges, capacity } =
                self.partitions.entry(node.partition).or_default();
            let range = &mut ranges[usize::from(node.has_agent())];
            *range = position - range.len()..position + 1;
            capacity.known = capacity.known.plus(node.capacity());
            if node.is_active() {
                capacity.active = capacity.active.plus(node.capacity());
            }
        }
        let nodes = || self.search_order.iter().map(|id| &self.all[*id]);
        self.free = FitTree::new(nodes().map(Node::free));
        self.capacity = FitTree::new(nodes().map(|node| node.capacity().clone()));
    }

    fn ranges(&self, partition: PartitionId) -> &[Range<usize>] {
        self.partitions.get(&partition).map_or(&[], |nodes| &nodes.ranges)
    }

    fn pack<'a>(
        &self,
        tree: &FitTree,
        partition: PartitionId,
        requests: impl Iterator<Item = &'a Request>,
    ) -> Option<Vec<NodeCounts>> {
        let mut left = BTreeMap::new();
        let place = |request: &Request| {
            let mut nodes = self.fitting(tree, partition, request, LocalityLevel::Anywhere);
            let (mut counts, mut missing) = (NodeCounts::new(), request.containers);
            while missing > 0 {
                let node = nodes.next()?;
                let room =
                    left.entry(node).or_insert_with(|| tree.get(self[node].position).clone());
                let count = request.resources.count_in(room).min(missing);
                *room = room.minus(&request.resources.map(|each| each * count));
                counts.extend((count > 0).then_some((node, count)));
                missing -= count;
            }
            Some(counts)
        };
        requests.map(place).collect()
    }

    /// The nodes whose entry in `tree` has room for one container: the request's hosts, then the
    /// rest of its racks, then all others.
    fn fitting<'a>(
        &'a self,
        tree: &'a FitTree,
        partition: PartitionId,
        request: &'a Request,
        level: LocalityLevel,
    ) -> impl Iterator<Item = NodeId> {
        let size = &request.resources;
        // A command needs an agent, which leaves only the second range.
        let skipped = usize::from(request.command.is_some());
        let ranges = self.ranges(partition).get(skipped..).unwrap_or_default();
        let hosts = request.hosts.iter().filter_map(|name| self.named(name)).filter(move |node| {
            let position = self[*node].position;
            ranges.iter().any(|range| range.contains(&position)) && size.fits_in(tree.get(position))
        });

        let near = self.near_racks(request);
        let racks = near.iter().filter(|_| level >= LocalityLevel::Rack);
        let racks: Vec<_> =
            racks.flat_map(|rack| ranges.iter().map(|range| self.in_rack(range, rack))).collect();
        let anywhere =
            if level == LocalityLevel::Anywhere && !request.is_strict() { ranges } else { &[] };

        let within = move |range| {
            let nodes = tree.fitting(range, size).map(|position| self.search_order[position]);
            nodes.filter(|node| !request.hosts.contains(&*self[*node].name))
        };
        let far = move |node: &NodeId| !near.contains(self[*node].rack());
        (hosts.chain(racks.into_iter().flat_map(within)))
            .chain(anywhere.iter().cloned().flat_map(within).filter(far))
    }

    /// The part of one of a partition's ranges that is in a rack.
    fn in_rack(&self, range: &Range<usize>, rack: &str) -> Range<usize> {
        let nodes = &self.search_order[range.clone()];
        let before = nodes.partition_point(|node| self[*node].rack() < rack);
        let through = nodes.partition_point(|node| self[*node].rack() <= rack);
        range.start + before..range.start + through
    }
}

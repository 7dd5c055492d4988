//! The nodes, their room, and the choice among them.
//!
//! Nodes are indexed in order of partition, then of whether they have an agent, then of rack. Every
//! set of nodes that a request can name is therefore a host, or one or two ranges of the index.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fit::FitTree;
use super::{PartitionIx, Request};
use crate::model::{ContainerId, Millis, Resource, Resources, check_name};

pub(super) type NodeIx = usize;

/// So many containers on each of some nodes.
pub(super) type Spots = Vec<(NodeIx, u64)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct NodeSpec {
    pub name: String,
    pub rack: String,
    /// Its partition. Only requests with the same label run on it.
    pub label: Option<String>,
    pub capacity: Resources,
}

impl NodeSpec {
    pub fn check(&self) -> Result<(), String> {
        check_name("a node's name", &self.name)?;
        check_name("a rack", &self.rack)?;
        self.label.iter().try_for_each(|label| check_name("a label", label))?;
        if [Resource::Memory, Resource::Vcores].iter().any(|needed| self.capacity.get(needed) == 0)
        {
            return Err(format!("node {:?} needs memory_mb and vcores above zero", self.name));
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

/// How near a node is to the hosts and racks of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Locality {
    Host,
    Rack,
    Anywhere,
}

#[derive(Debug)]
pub(super) struct Node {
    pub record: NodeRecord,
    /// Shared with its containers.
    pub name: Arc<str>,
    pub partition: PartitionIx,
    pub containers: BTreeSet<ContainerId>,
    pub used: Resources,
    /// The sum of its holds, which may count on containers that have yet to leave.
    pub held: Resources,
    pub heard_ms: Millis,
    /// It is in a maintenance window.
    pub closed: bool,
    position: usize,
}

impl Node {
    pub fn new(record: NodeRecord, partition: PartitionIx, now: Millis) -> Self {
        Self {
            name: record.spec.name.as_str().into(),
            record,
            partition,
            containers: BTreeSet::new(),
            used: Resources::default(),
            held: Resources::default(),
            heard_ms: now,
            closed: false,
            position: 0,
        }
    }

    /// Whether it takes new containers.
    pub fn is_active(&self) -> bool {
        !(self.record.draining || self.record.lost || self.closed)
    }

    pub fn capacity(&self) -> &Resources {
        &self.record.spec.capacity
    }

    /// What no container uses.
    pub fn idle(&self) -> Resources {
        if self.is_active() { self.capacity().minus(&self.used) } else { Resources::default() }
    }

    /// What is neither used nor held.
    pub fn free(&self) -> Resources {
        self.idle().minus(&self.held)
    }

    fn group(&self) -> (PartitionIx, bool, &str) {
        (self.partition, self.record.agent.is_some(), &self.record.spec.rack)
    }
}

#[derive(Debug, Default)]
pub(super) struct Nodes {
    all: Vec<Node>,
    by_name: BTreeMap<Arc<str>, NodeIx>,
    order: Vec<NodeIx>,
    /// For each partition, the positions of its nodes without an agent and with one.
    ranges: BTreeMap<PartitionIx, [Range<usize>; 2]>,
    free: FitTree,
    /// Of every known node, since one that is lost or draining may come back.
    capacity: FitTree,
}

impl Index<NodeIx> for Nodes {
    type Output = Node;

    fn index(&self, node: NodeIx) -> &Node {
        &self.all[node]
    }
}

impl Nodes {
    pub fn extend(&mut self, nodes: impl IntoIterator<Item = Node>) {
        for node in nodes {
            self.by_name.insert(node.name.clone(), self.all.len());
            self.order.push(self.all.len());
            self.all.push(node);
        }
        self.order.sort_by_key(|at| self.all[*at].group());
        self.ranges.clear();
        for (position, at) in self.order.iter().enumerate() {
            let node = &mut self.all[*at];
            node.position = position;
            let (partition, agent, _) = node.group();
            let range = &mut self.ranges.entry(partition).or_default()[usize::from(agent)];
            *range = position - range.len()..position + 1;
        }
        self.free = FitTree::new(self.order.iter().map(|at| self.all[*at].free()));
        self.capacity = FitTree::new(self.order.iter().map(|at| self.all[*at].capacity().clone()));
    }

    pub fn all(&self) -> &[Node] {
        &self.all
    }

    pub fn named(&self, name: &str) -> Option<NodeIx> {
        self.by_name.get(name).copied()
    }

    /// In order of name, from `first` on.
    pub fn from(&self, first: &str) -> impl Iterator<Item = &Node> {
        self.by_name.range(Arc::from(first)..).map(|(_, at)| &self.all[*at])
    }

    /// The only way to change a node, which keeps the index true.
    pub fn change(&mut self, node: NodeIx, change: impl FnOnce(&mut Node)) {
        let node = &mut self.all[node];
        change(node);
        self.free.set(node.position, node.free());
    }

    /// Whether any node of a partition has this much free.
    pub fn has_room(&self, partition: PartitionIx, size: &Resources) -> bool {
        let mut ranges = self.ranges.get(&partition).into_iter().flatten();
        ranges.any(|range| self.free.fitting(range.clone(), size).next().is_some())
    }

    /// Free room for up to `wanted` containers, no further away than `reach`. Nodes are filled in
    /// order, which keeps the later ones whole for large containers.
    pub fn find(
        &self,
        partition: PartitionIx,
        request: &Request,
        reach: Locality,
        mut wanted: u64,
    ) -> Spots {
        let mut nodes = self.fitting(&self.free, partition, request, reach);
        let mut spots = Vec::new();
        while wanted > 0
            && let Some(node) = nodes.next()
        {
            let count = request.resources.count_in(self.free.get(self[node].position)).min(wanted);
            spots.push((node, count));
            wanted -= count;
        }
        spots
    }

    /// The nodes within `reach` that could hold one of a request's containers, were they empty.
    pub fn suitable<'a>(
        &'a self,
        partition: PartitionIx,
        request: &'a Request,
        reach: Locality,
    ) -> impl Iterator<Item = NodeIx> {
        self.fitting(&self.capacity, partition, request, reach)
    }

    /// Whether empty nodes could hold `needed` of a request's containers at once.
    pub fn could_hold(&self, partition: PartitionIx, request: &Request, needed: u64) -> bool {
        let mut room = 0u64;
        self.suitable(partition, request, Locality::Anywhere).any(|node| {
            room = room.saturating_add(request.resources.count_in(self[node].capacity()));
            room >= needed
        })
    }

    pub fn locality(&self, node: NodeIx, request: &Request) -> Locality {
        let NodeSpec { name, rack, .. } = &self[node].record.spec;
        if request.hosts.contains(name) {
            Locality::Host
        } else if self.near_racks(request).contains(rack.as_str()) {
            Locality::Rack
        } else {
            Locality::Anywhere
        }
    }

    /// The racks that a request names, and unless it is strict those of its hosts.
    pub fn near_racks<'a>(&'a self, request: &'a Request) -> BTreeSet<&'a str> {
        let hosts = request.hosts.iter().filter(|_| !request.is_strict());
        let racks = hosts.filter_map(|name| Some(&self[self.named(name)?].record.spec.rack));
        racks.chain(&request.racks).map(String::as_str).collect()
    }

    /// The nodes whose entry in `tree` has room for one container, nearest first.
    fn fitting<'a>(
        &'a self,
        tree: &'a FitTree,
        partition: PartitionIx,
        request: &'a Request,
        reach: Locality,
    ) -> impl Iterator<Item = NodeIx> {
        let size = &request.resources;
        let ranges = (self.ranges.get(&partition))
            .map_or(&[][..], |ranges| &ranges[usize::from(request.command.is_some())..]);
        let hosts = request.hosts.iter().filter_map(|name| self.named(name)).filter(move |node| {
            let position = self[*node].position;
            ranges.iter().any(|range| range.contains(&position)) && size.fits_in(tree.get(position))
        });

        let near = self.near_racks(request);
        let racks = near.iter().filter(|_| reach >= Locality::Rack);
        let racks: Vec<_> =
            racks.flat_map(|rack| ranges.iter().map(|range| self.rack(range, rack))).collect();
        let anywhere =
            if reach == Locality::Anywhere && !request.is_strict() { ranges } else { &[] };

        let within = move |range| {
            let nodes = tree.fitting(range, size).map(|position| self.order[position]);
            nodes.filter(|node| !request.hosts.contains(&*self[*node].name))
        };
        let far = move |node: &NodeIx| !near.contains(self[*node].group().2);
        (hosts.chain(racks.into_iter().flat_map(within)))
            .chain(anywhere.iter().cloned().flat_map(within).filter(far))
    }

    /// The part of one of `ranges` that is in a rack.
    fn rack(&self, range: &Range<usize>, rack: &str) -> Range<usize> {
        let nodes = &self.order[range.clone()];
        let before = nodes.partition_point(|node| self[*node].group().2 < rack);
        let through = nodes.partition_point(|node| self[*node].group().2 <= rack);
        range.start + before..range.start + through
    }
}

//! The nodes, their free room, and the choice among them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Request;
use crate::model::Resources;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Node {
    pub name: String,
    pub rack: String,
    pub capacity: Resources,
    pub free: Resources,
}

#[derive(Debug)]
pub(super) struct Nodes {
    all: Vec<Node>,
    by_name: BTreeMap<String, usize>,
}

impl Nodes {
    pub fn new(all: Vec<Node>) -> Self {
        let by_name = all.iter().enumerate().map(|(at, node)| (node.name.clone(), at)).collect();
        Self { all, by_name }
    }

    pub fn all(&self) -> &[Node] {
        &self.all
    }

    /// The nodes that may run a request, best first: its hosts, their racks, then anywhere.
    pub fn candidates<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a Node> {
        let anywhere = request.hosts.is_empty() && request.racks.is_empty();
        let relaxed = request.relax_locality.unwrap_or(true);
        let hosts = || {
            request.hosts.iter().filter_map(|name| self.by_name.get(name)).map(|at| &self.all[*at])
        };
        let near: BTreeSet<_> =
            hosts().filter(|_| relaxed).map(|node| &node.rack).chain(&request.racks).collect();
        let far = near.clone();
        let others = |wanted: bool| {
            let nodes = if wanted { &self.all[..] } else { &[] };
            nodes.iter().filter(|node| !request.hosts.contains(&node.name))
        };
        hosts()
            .chain(others(!anywhere).filter(move |node| near.contains(&node.rack)))
            .chain(others(anywhere || relaxed).filter(move |node| !far.contains(&node.rack)))
    }

    /// Whether empty nodes could hold one container of a request, or all of a gang.
    pub fn could_hold(&self, request: &Request) -> bool {
        let needed = if request.gang { request.containers } else { 1 };
        let mut room = self.candidates(request).scan(0u64, |room, node| {
            *room = room.saturating_add(request.resources.count_in(&node.capacity));
            Some(*room)
        });
        room.any(|room| room >= needed)
    }

    /// A node's name for each of up to `wanted` containers that fit now. Nodes are filled in
    /// order, which keeps the later ones whole for large containers.
    pub fn find_room(&self, request: &Request, wanted: u64) -> Vec<String> {
        let slots = self.candidates(request).flat_map(|node| {
            (0..request.resources.count_in(&node.free)).map(|_| node.name.clone())
        });
        slots.take(wanted as usize).collect()
    }

    /// Takes room on a node, if it exists and has that much.
    pub fn take(&mut self, name: &str, size: &Resources) -> bool {
        let node = self.by_name.get(name).map(|at| &mut self.all[*at]);
        node.filter(|node| size.fits_in(&node.free))
            .map(|node| node.free = node.free.minus(size))
            .is_some()
    }

    pub fn give_back(&mut self, name: &str, size: &Resources) {
        let node = &mut self.all[self.by_name[name]];
        node.free = node.free.plus(size);
    }
}

//! Times at which some nodes cannot be booked.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::time::Timestamp;
use crate::model::{InvalidInput, Millis, StepFunction, check_name, invalid};

/// With neither nodes nor racks, it takes out the whole cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Maintenance {
    pub start: Timestamp,
    pub end: Timestamp,
    #[serde(default)]
    pub nodes: BTreeSet<String>,
    #[serde(default)]
    pub racks: BTreeSet<String>,
    pub reason: Option<String>,
}

impl Maintenance {
    pub fn check(&self, now: Millis) -> Result<(), InvalidInput> {
        self.reason.iter().try_for_each(|reason| check_name("reason", reason))?;
        match self.end {
            end if end <= self.start => Err(invalid!("the end, {end}, is not after the start")),
            end if end.0 <= now => Err(invalid!("the end, {end}, has passed")),
            _ => Ok(()),
        }
    }
}

/// The times of some windows, by what they take out.
#[derive(Default)]
pub(crate) struct MaintenanceIndex<'a> {
    everywhere: Vec<Range<Millis>>,
    by_node: BTreeMap<&'a str, Vec<Range<Millis>>>,
    by_rack: BTreeMap<&'a str, Vec<Range<Millis>>>,
}

/// A node's name and its rack, each only if some window names it.
type NodeGroup<'a> = (Option<&'a str>, Option<&'a str>);

impl<'a> MaintenanceIndex<'a> {
    pub fn new(windows: impl Iterator<Item = &'a Maintenance>) -> Self {
        let mut index = Self::default();
        for Maintenance { start, end, nodes, racks, .. } in windows {
            if nodes.is_empty() && racks.is_empty() {
                index.everywhere.push(start.0..end.0);
            }
            for (names, by_name) in [(nodes, &mut index.by_node), (racks, &mut index.by_rack)] {
                names.iter().for_each(|name| by_name.entry(name).or_default().push(start.0..end.0));
            }
        }
        index
    }

    pub fn covers(&self, node: &str, rack: &str) -> bool {
        !self.everywhere.is_empty() || self.group_of(node, rack) != (None, None)
    }

    /// The nodes of a group are away at the same times.
    pub fn group_of(&self, node: &str, rack: &str) -> NodeGroup<'a> {
        let [node, rack] = [(&self.by_node, node), (&self.by_rack, rack)]
            .map(|(by_name, name)| by_name.get_key_value(name).map(|(name, _)| *name));
        (node, rack)
    }

    /// `count` while a group is away, and otherwise zero.
    pub fn away(&self, (node, rack): NodeGroup<'a>, count: u64) -> StepFunction<u64> {
        let named = [node.map(|node| &self.by_node[node]), rack.map(|rack| &self.by_rack[rack])];
        let all = named.into_iter().flatten().flatten().chain(&self.everywhere);
        let windows = StepFunction::from_intervals(all.map(|when| (when.clone(), 1)));
        windows.unwrap_or_default().map(|windows: &u64| (*windows).min(1) * count)
    }
}

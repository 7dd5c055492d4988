//! The nodes, queues and timing that a config file declares.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::NodeSpec;
use crate::model::time::{Delay, Duration, SECOND};
use crate::model::{Amount, BookingLimits, Resources, check_name};

pub(super) const MAX_NODES: usize = 100_000;
const MAX_QUEUES: usize = 1000;
const MAX_DEPTH: usize = 16;

/// The queue that stands for the whole cluster.
pub(crate) const ROOT: &str = "root";
pub(crate) const DEFAULT_RACK: &str = "/default-rack";

/// One or more equal nodes. They count as capacity without an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeGroup {
    pub name: String,
    /// With a count, the nodes are named `name-1` to `name-count`.
    pub count: Option<u32>,
    pub rack: Option<String>,
    pub label: Option<String>,
    pub resources: Resources,
}

/// How a queue ranks applications of equal priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum QueueOrder {
    /// The first submitted.
    #[default]
    Fifo,
    /// The one that holds the smallest share of its dominant resource.
    Fair,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Queue {
    pub parent: Option<String>,
    /// What it is guaranteed, as a percentage of its parent's guarantee.
    pub capacity: f64,
    /// What it may borrow up to, as a percentage of its parent's maximum.
    pub max_capacity: Option<f64>,
    /// Its `capacity` in labelled partitions. See [`Cluster::percent`].
    #[serde(default)]
    pub labels: BTreeMap<String, f64>,
    #[serde(default)]
    pub order: QueueOrder,
    /// The most that one user may hold, as a multiple of the guarantee.
    pub user_limit_factor: Option<f64>,
    /// Users who compete get equal parts of the queue, but no less than this.
    pub min_user_percent: Option<f64>,
    #[serde(default)]
    pub reservable: bool,
    #[serde(default)]
    pub booking_limits: BookingLimits,
}

impl Queue {
    pub fn parent(&self) -> &str {
        self.parent.as_deref().unwrap_or(ROOT)
    }

    fn check(&self, has_children: bool) -> Result<(), String> {
        let percents = [
            ("capacity", Some(self.capacity)),
            ("max_capacity", self.max_capacity),
            ("min_user_percent", self.min_user_percent),
            ("booking_limits.instantaneous", self.booking_limits.instantaneous),
            ("booking_limits.average", self.booking_limits.average),
        ];
        let labels = self.labels.iter().map(|(label, percent)| (label.as_str(), Some(*percent)));
        for (key, percent) in percents.into_iter().chain(labels) {
            check_name("a label", key)?;
            if let Some(percent) = percent.filter(|percent| !(0.0..=100.0).contains(percent)) {
                return Err(format!("{key} is {percent}; expected 0 to 100"));
            }
        }
        if let Some(most) = self.max_capacity.filter(|most| *most < self.capacity) {
            return Err(format!("max_capacity is {most}, which is below its capacity"));
        }
        if let Some(factor) = self.user_limit_factor.filter(|f| !(f.is_finite() && *f > 0.0)) {
            return Err(format!("user_limit_factor is {factor}; expected a number above 0"));
        }
        if self.booking_limits.window.0 > BookingLimits::MAX_WINDOW {
            return Err("booking_limits.window may be 35 days at most".into());
        }
        let for_leaves = self.reservable
            || self.order != QueueOrder::default()
            || self.user_limit_factor.or(self.min_user_percent).is_some();
        if has_children && for_leaves {
            return Err("only a queue without children has an order, user limits or a plan".into());
        }
        Ok(())
    }
}

/// How long the scheduler waits for things.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timing {
    /// From a container's notice to its preemption.
    pub preemption_grace: Delay,
    /// From when a queue is denied its guarantee until borrowers get notice.
    pub starvation_timeout: Delay,
    /// For a named host, before settling for its rack.
    pub host_delay: Delay,
    /// For a rack, before settling for any node.
    pub rack_delay: Delay,
    /// For a heartbeat, before the node is lost.
    pub node_timeout: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            preemption_grace: Delay(5 * SECOND),
            starvation_timeout: Delay(10 * SECOND),
            host_delay: Delay(3 * SECOND),
            rack_delay: Delay(3 * SECOND),
            node_timeout: Duration(30 * SECOND),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub nodes: Vec<NodeGroup>,
    /// Nobody declared the nodes. They stand in for real ones until an agent joins.
    pub stand_in: bool,
    pub queues: BTreeMap<String, Queue>,
    pub timing: Timing,
}

impl Cluster {
    pub fn check(&self) -> Result<(), String> {
        self.check_nodes()?;
        self.check_queues()?;
        match self.timing.node_timeout {
            timeout if timeout.0 < SECOND => {
                Err(format!("node_timeout is {timeout}; expected 1s or more"))
            }
            _ => Ok(()),
        }
    }

    pub fn expand(&self) -> impl Iterator<Item = NodeSpec> {
        self.nodes.iter().flat_map(|group| {
            (1..=group.count.unwrap_or(1)).map(|number| NodeSpec {
                name: group
                    .count
                    .map_or(group.name.clone(), |_| format!("{}-{number}", group.name)),
                rack: group.rack.clone().unwrap_or_else(|| DEFAULT_RACK.into()),
                label: group.label.clone(),
                capacity: group.resources.clone(),
            })
        })
    }

    pub fn children(&self, parent: &str) -> impl Iterator<Item = (&String, &Queue)> {
        self.queues.iter().filter(move |(_, queue)| queue.parent() == parent)
    }

    /// The labels that queues name, some perhaps more than once.
    pub(super) fn labels(&self) -> impl Iterator<Item = &String> {
        self.queues.values().flat_map(|queue| queue.labels.keys())
    }

    /// A queue's percentage of its parent in a partition, or `None` if it may not use it.
    ///
    /// Siblings split a partition by their `capacity`, unless some of them name its label. Then it
    /// is theirs alone.
    pub fn percent(&self, queue: &Queue, label: Option<&str>) -> Option<f64> {
        let named = |label: &&str| {
            self.children(queue.parent()).any(|(_, sibling)| sibling.labels.contains_key(*label))
        };
        label.filter(named).map_or(Some(queue.capacity), |label| queue.labels.get(label).copied())
    }

    fn check_nodes(&self) -> Result<(), String> {
        let count: u64 = self.nodes.iter().map(|group| u64::from(group.count.unwrap_or(1))).sum();
        if !(1..=MAX_NODES as u64).contains(&count) {
            return Err(format!("there are {count} nodes; expected 1 to {MAX_NODES}"));
        }
        self.nodes.iter().try_for_each(|group| check_name("a node's name", &group.name))?;
        let mut names = BTreeSet::new();
        let mut total = Resources::default();
        for node in self.expand() {
            node.check()?;
            total =
                total.checked_add(&node.capacity).ok_or("the nodes' resources are too large")?;
            if let Some(name) = names.replace(node.name) {
                return Err(format!("two nodes are named {name:?}"));
            }
        }
        Ok(())
    }

    fn check_queues(&self) -> Result<(), String> {
        if self.queues.len() > MAX_QUEUES {
            return Err(format!("there are more than {MAX_QUEUES} queues"));
        } else if self.queues.contains_key(ROOT) {
            return Err(format!("no queue may be named {ROOT:?}, which is the whole cluster"));
        }
        let mut sums = BTreeMap::<_, f64>::new();
        for (name, queue) in &self.queues {
            check_name("a queue's name", name)?;
            let parent = queue.parent();
            let mut lineage = std::iter::successors(Some(queue), |q| self.queues.get(q.parent()));
            let checked = if parent != ROOT && !self.queues.contains_key(parent) {
                Err(format!("its parent, {parent:?}, is not a queue"))
            } else if lineage.nth(MAX_DEPTH).is_some() {
                Err(format!("its parents form a loop, or go more than {MAX_DEPTH} deep"))
            } else {
                queue.check(self.children(name).next().is_some())
            };
            checked.map_err(|error| format!("queue {name:?}: {error}"))?;
            *sums.entry((parent, None)).or_default() += queue.capacity;
            for (label, percent) in &queue.labels {
                *sums.entry((parent, Some(label))).or_default() += percent;
            }
        }
        // Three thirds may be written as 33.33, 33.33 and 33.34.
        match sums.into_iter().find(|(_, sum)| *sum > 100.0 + 1e-9) {
            Some(((parent, label), sum)) => Err(format!(
                "the capacities under {parent:?}{} add up to {sum}, which is over 100",
                label.map(|label| format!(" for label {label:?}")).unwrap_or_default()
            )),
            None => Ok(()),
        }
    }
}

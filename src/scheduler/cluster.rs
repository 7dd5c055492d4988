//! The nodes, queues and timing that a config file declares.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::NodeSpec;
use crate::model::time::{Delay, Duration, SECOND};
use crate::model::{Amount, BookingLimits, InvalidInput, Resources, check_name};

pub(super) const MAX_NODES: usize = 100_000;
const MAX_QUEUES: usize = 1000;
const MAX_DEPTH: usize = 16;

/// The queue that stands for the whole cluster.
pub(crate) const ROOT: &str = "root";
pub(crate) const DEFAULT_RACK: &str = "/default-rack";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidCluster {
    /// A name is empty or too long, or [`NodeSpec::check`] refused a node.
    #[error("{0}")]
    Entry(InvalidInput),
    #[error("there are {0} nodes; expected 1 to {MAX_NODES}")]
    NodeCount(u64),
    #[error("the nodes' resources are too large")]
    TooLarge,
    #[error("two nodes are named {0:?}")]
    DuplicateNode(String),
    #[error("there are more than {MAX_QUEUES} queues")]
    TooManyQueues,
    #[error("no queue may be named {ROOT:?}, which is the whole cluster")]
    QueueNamedRoot,
    #[error("queue {0:?}: {1}")]
    Queue(String, InvalidQueue),
    #[error(
        "the capacities under {parent:?}{} add up to {sum}, which is over 100",
        label.as_ref().map(|label| format!(" for label {label:?}")).unwrap_or_default()
    )]
    OverCommitted { parent: String, label: Option<String>, sum: f64 },
    #[error("node_timeout is {0}; expected 1s or more")]
    NodeTimeout(Duration),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidQueue {
    #[error("its parent, {0:?}, is not a queue")]
    UnknownParent(String),
    #[error("its parents form a loop, or go more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("{0}")]
    LabelName(InvalidInput),
    #[error("{key} is {percent}; expected 0 to 100")]
    Percent { key: String, percent: f64 },
    #[error("max_capacity is {0}, which is below its capacity")]
    MaximumBelowCapacity(f64),
    #[error("user_limit_factor is {0}; expected a number above 0")]
    UserLimitFactor(f64),
    #[error("booking_limits.window may be 35 days at most")]
    BookingWindow,
    #[error("booking_limits.shared_margin is {0}; expected a confidence from 0.5 to 0.9999")]
    SharedMargin(f64),
    #[error("only a queue without children has an order, user limits or a plan")]
    LeafSettingsOnParent,
}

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

    fn check(&self, has_children: bool) -> Result<(), InvalidQueue> {
        let percents = [
            ("capacity", Some(self.capacity)),
            ("max_capacity", self.max_capacity),
            ("min_user_percent", self.min_user_percent),
            ("booking_limits.instantaneous", self.booking_limits.instantaneous),
            ("booking_limits.average", self.booking_limits.average),
        ];
        let labels = self.labels.iter().map(|(label, percent)| (label.as_str(), Some(*percent)));
        for (key, percent) in percents.into_iter().chain(labels) {
            check_name("a label", key).map_err(InvalidQueue::LabelName)?;
            if let Some(percent) = percent.filter(|percent| !(0.0..=100.0).contains(percent)) {
                return Err(InvalidQueue::Percent { key: key.into(), percent });
            }
        }
        if let Some(most) = self.max_capacity.filter(|most| *most < self.capacity) {
            return Err(InvalidQueue::MaximumBelowCapacity(most));
        }
        if let Some(factor) = self.user_limit_factor.filter(|f| !(f.is_finite() && *f > 0.0)) {
            return Err(InvalidQueue::UserLimitFactor(factor));
        }
        if self.booking_limits.window.0 > BookingLimits::MAX_WINDOW {
            return Err(InvalidQueue::BookingWindow);
        }
        let shared_margin = self.booking_limits.shared_margin;
        if let Some(confidence) = shared_margin.filter(|own| !(0.5..=0.9999).contains(own)) {
            return Err(InvalidQueue::SharedMargin(confidence));
        }
        let for_leaves = self.reservable
            || self.order != QueueOrder::default()
            || self.user_limit_factor.or(self.min_user_percent).is_some();
        if has_children && for_leaves {
            return Err(InvalidQueue::LeafSettingsOnParent);
        }
        Ok(())
    }
}

/// How long the scheduler waits for things.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timeouts {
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

impl Timeouts {
    fn check(&self) -> Result<(), InvalidCluster> {
        match self.node_timeout {
            timeout if timeout.0 < SECOND => Err(InvalidCluster::NodeTimeout(timeout)),
            _ => Ok(()),
        }
    }
}

impl Default for Timeouts {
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
    pub timing: Timeouts,
}

impl Cluster {
    pub fn check(&self) -> Result<(), InvalidCluster> {
        self.check_nodes()?;
        self.check_queues()?;
        self.timing.check()
    }

    /// Every declared node, in the order of the config.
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

    pub fn shares_margins(&self, queue: &str) -> bool {
        self.queues.get(queue).is_some_and(|queue| queue.booking_limits.shared_margin.is_some())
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

    fn check_nodes(&self) -> Result<(), InvalidCluster> {
        let count: u64 = self.nodes.iter().map(|group| u64::from(group.count.unwrap_or(1))).sum();
        if !(1..=MAX_NODES as u64).contains(&count) {
            return Err(InvalidCluster::NodeCount(count));
        }
        for group in &self.nodes {
            check_name("a node's name", &group.name).map_err(InvalidCluster::Entry)?;
        }
        let mut names = BTreeSet::new();
        let mut total = Resources::default();
        for node in self.expand() {
            node.check().map_err(InvalidCluster::Entry)?;
            total = total.checked_add(&node.capacity).ok_or(InvalidCluster::TooLarge)?;
            if let Some(name) = names.replace(node.name) {
                return Err(InvalidCluster::DuplicateNode(name));
            }
        }
        Ok(())
    }

    fn check_queues(&self) -> Result<(), InvalidCluster> {
        if self.queues.len() > MAX_QUEUES {
            return Err(InvalidCluster::TooManyQueues);
        } else if self.queues.contains_key(ROOT) {
            return Err(InvalidCluster::QueueNamedRoot);
        }
        let mut sums = BTreeMap::<_, f64>::new();
        for (name, queue) in &self.queues {
            check_name("a queue's name", name).map_err(InvalidCluster::Entry)?;
            let parent = queue.parent();
            let mut lineage = std::iter::successors(Some(queue), |q| self.queues.get(q.parent()));
            let checked = if parent != ROOT && !self.queues.contains_key(parent) {
                Err(InvalidQueue::UnknownParent(parent.into()))
            } else if lineage.nth(MAX_DEPTH).is_some() {
                Err(InvalidQueue::TooDeep)
            } else {
                queue.check(self.children(name).next().is_some())
            };
            checked.map_err(|error| InvalidCluster::Queue(name.clone(), error))?;
            *sums.entry((parent, None)).or_default() += queue.capacity;
            for (label, percent) in &queue.labels {
                *sums.entry((parent, Some(label))).or_default() += percent;
            }
        }
        // Three thirds may be written as 33.33, 33.33 and 33.34.
        match sums.into_iter().find(|(_, sum)| *sum > 100.0 + 1e-9) {
            Some(((parent, label), sum)) => Err(InvalidCluster::OverCommitted {
                parent: parent.into(),
                label: label.cloned(),
                sum,
            }),
            None => Ok(()),
        }
    }
}

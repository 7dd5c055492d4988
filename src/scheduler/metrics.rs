//! What each queue, partition and user has, waits for, and has had.
//!
//! Totals are counted on the leaves' accounts as things happen. Everything else is read from the
//! state when it is asked for, and summed up the tree then, so no level can disagree with another.

use std::collections::BTreeMap;

use derive_more::AddAssign;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::QueueOrder;
use super::pass::{Holds, Preemptions};
use super::state::{
    AccountId, ClusterState, PartitionId, PartitionQueue, QueueId, Queues, Totals, total,
};
use crate::model::time::MINUTE;
use crate::model::{Amount, Resources};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Usage {
    pub containers: u64,
    pub resources: Resources,
}

impl Usage {
    fn add(&mut self, containers: u64, resources: &Resources) {
        self.containers += containers;
        self.resources = self.resources.plus(resources).map(|amount| amount.min(Resources::MAX));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign, Serialize, Deserialize, ToSchema)]
pub(crate) struct Applications {
    /// Without a first container so far.
    pub pending: u64,
    pub running: u64,
    /// Waiting for containers, whether they have some or not.
    pub active: u64,
    /// The running ones, by the time since their submission.
    pub running_under_1h: u64,
    pub running_1h_to_5h: u64,
    pub running_5h_to_24h: u64,
    pub running_over_24h: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Metrics {
    pub applications: Applications,
    /// Users who wait for containers.
    pub active_users: usize,
    pub allocated: Usage,
    pub pending: Usage,
    /// Room kept on nodes for containers that do not fit yet. YARN calls this reserved.
    pub held: Usage,
    /// Free room that the limits would let it take.
    pub available: Resources,
    pub totals: Totals,
}

impl Metrics {
    fn add(&mut self, other: &Self) {
        self.applications += other.applications;
        self.allocated.add(other.allocated.containers, &other.allocated.resources);
        self.pending.add(other.pending.containers, &other.pending.resources);
        self.held.add(other.held.containers, &other.held.resources);
        self.available = self.available.plus(&other.available);
        self.totals.add(&other.totals);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct UserMetrics {
    /// Null for work that names no user.
    pub user: Option<String>,
    #[serde(flatten)]
    pub metrics: Metrics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct PartitionMetrics {
    /// Null for the nodes without a label.
    pub label: Option<String>,
    /// The guarantee and the maximum, as percentages of the partition.
    pub absolute_capacity: f64,
    pub absolute_max_capacity: f64,
    /// What is allocated of the dominant resource, as a percentage of the partition.
    pub absolute_used_capacity: f64,
    pub guaranteed: Resources,
    pub maximum: Resources,
    #[serde(flatten)]
    pub metrics: Metrics,
    pub users: Vec<UserMetrics>,
}

/// A queue, with everything below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Queue)]
pub(crate) struct QueueMetrics {
    pub queue: String,
    /// Null for `root`.
    pub parent: Option<String>,
    pub leaf: bool,
    pub order: QueueOrder,
    pub reservable: bool,
    /// Over all partitions.
    #[serde(flatten)]
    pub metrics: Metrics,
    pub users: Vec<UserMetrics>,
    /// The partitions that it may use, the unlabelled one first.
    pub partitions: Vec<PartitionMetrics>,
}

type ByUser<'a> = BTreeMap<&'a str, Metrics>;

/// Every queue, each before those below it.
pub(super) fn measure(
    state: &ClusterState,
    holds: &Holds,
    preemptions: &Preemptions,
) -> Vec<QueueMetrics> {
    let queues = state.queues();
    let mut by_queue = BTreeMap::<QueueId, ByUser>::new();
    for (account, metrics) in measure_accounts(state, holds, preemptions) {
        let account = &queues[account];
        for id in queues.lineage(account.queue) {
            by_queue.entry(id).or_default().entry(&account.user).or_default().add(&metrics);
        }
    }
    let mut former_users = BTreeMap::<QueueId, Totals>::new();
    for (leaf, queue) in queues.iter() {
        let lineage = queues.lineage(leaf);
        lineage.for_each(|id| former_users.entry(id).or_default().add(&queue.former_users));
    }
    let mut free = BTreeMap::<PartitionId, Resources>::new();
    for (_, node) in state.nodes().iter() {
        let sum = free.entry(node.partition).or_default();
        *sum = sum.plus(&node.free());
    }

    let measure_queue = |queue: &PartitionQueue| {
        let partitions = queues.partitions().filter_map(|(partition_id, partition)| {
            let id = queues.named(&queue.name, partition.label.as_deref())?;
            let free = free.get(&partition_id).cloned().unwrap_or_default();
            let users = by_queue.remove(&id).unwrap_or_default();
            let mut partition = measure_partition(queues, id, users, free);
            partition.metrics.totals.add(&former_users[&id]);
            Some(partition)
        });
        let partitions: Vec<_> = partitions.collect();
        let (mut metrics, mut users) = (Metrics::default(), ByUser::new());
        for partition in &partitions {
            metrics.add(&partition.metrics);
            for UserMetrics { user, metrics } in &partition.users {
                users.entry(user.as_deref().unwrap_or_default()).or_default().add(metrics);
            }
        }
        let users = list_users(&mut metrics, users);
        QueueMetrics {
            queue: queue.name.clone(),
            parent: queue.parent.map(|id| queues[id].name.clone()),
            leaf: queue.is_leaf,
            order: queue.settings.order,
            reservable: queue.settings.reservable,
            metrics,
            users,
            partitions,
        }
    };
    queues.unlabelled().map(measure_queue).collect()
}

/// One queue in one partition, whose nodes have `free` room in all.
fn measure_partition(
    queues: &Queues,
    id: QueueId,
    mut users: ByUser,
    free: Resources,
) -> PartitionMetrics {
    let (queue, partition) = (&queues[id], &queues[queues[id].partition]);
    let available = queues.headroom(id).fold(free, |least, (_, room)| least.lower(&room));
    let limit = queues.user_limit(id, &Resources::default());
    let mut metrics = Metrics::default();
    for user in users.values_mut() {
        metrics.add(user);
        let left = limit.as_ref().map(|limit| limit.minus(&user.allocated.resources));
        user.available = left.map_or(available.clone(), |left| left.lower(&available));
    }
    metrics.available = available;
    PartitionMetrics {
        label: partition.label.clone(),
        absolute_capacity: queue.guaranteed_fraction * 100.0,
        absolute_max_capacity: queue.max_fraction * 100.0,
        absolute_used_capacity: queue.used.dominant_share(&partition.capacity.active) * 100.0,
        guaranteed: queue.guaranteed.clone(),
        maximum: queue.maximum.clone(),
        users: list_users(&mut metrics, users),
        metrics,
    }
}

fn measure_accounts(
    state: &ClusterState,
    holds: &Holds,
    preemptions: &Preemptions,
) -> BTreeMap<AccountId, Metrics> {
    let mut accounts = BTreeMap::new();
    for (id, account) in state.queues().accounts() {
        let totals = account.totals.clone();
        let containers = totals.counts.containers_allocated - totals.counts.containers_released;
        let allocated = Usage { containers, resources: account.used.clone() };
        accounts.insert(id, Metrics { allocated, totals, ..Metrics::default() });
    }
    for live in state.applications().iter() {
        let application = &live.application;
        let counts = &mut accounts.entry(live.account).or_default().applications;
        counts.active += u64::from(state.pending().has_application(application.id));
        counts.running += u64::from(application.start_ms.is_some());
        *match (state.now() - application.submit_ms) / MINUTE {
            _ if application.start_ms.is_none() => &mut counts.pending,
            ..60 => &mut counts.running_under_1h,
            60..300 => &mut counts.running_1h_to_5h,
            300..1440 => &mut counts.running_5h_to_24h,
            1440.. => &mut counts.running_over_24h,
        } += 1;
    }
    for id in state.pending().applications().flat_map(|id| state.waiting_asks(id)) {
        let ask = state.ask(id);
        let pending = &mut accounts.entry(ask.account).or_default().pending;
        pending.add(ask.waiting, &ask.room_for(ask.waiting));
    }
    let held = holds.iter().flat_map(|hold| hold.placements.clone());
    for (id, nodes) in held.chain(preemptions.iter().flat_map(|one| one.placements())) {
        let (ask, count) = (state.ask(id), total(&nodes));
        accounts.entry(ask.account).or_default().held.add(count, &ask.room_for(count));
    }
    accounts
}

/// Lists the users, and counts the active ones into `whole`.
fn list_users(whole: &mut Metrics, users: ByUser) -> Vec<UserMetrics> {
    let entry = |(user, mut metrics): (&str, Metrics)| {
        metrics.active_users = usize::from(metrics.pending.containers > 0);
        whole.active_users += metrics.active_users;
        UserMetrics { user: Some(user.into()).filter(|_| !user.is_empty()), metrics }
    };
    users.into_iter().map(entry).collect()
}

//! What each queue, partition and user has, waits for, and has had.
//!
//! Totals are counted on the leaves' accounts as things happen. Everything else is read off the
//! books when it is asked for, and summed up the tree then, so no level can disagree with another.

use std::collections::BTreeMap;

use derive_more::AddAssign;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::nodes::Locality;
use super::offer::total;
use super::queues::{Account, Share, ShareIx};
use super::{AskId, Container, Exit, Order, Outcome, Scheduler};
use crate::model::time::MINUTE;
use crate::model::{Amount, Millis, Resources, Sums};

/// Counted since the server started, with what was live then.
#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign, Serialize, Deserialize, ToSchema)]
pub(crate) struct Counts {
    pub applications_submitted: u64,
    pub applications_succeeded: u64,
    pub applications_failed: u64,
    pub applications_killed: u64,
    /// How many have got a first container, and how long they waited for it in all.
    pub applications_started: u64,
    pub first_container_wait_ms: u64,
    pub containers_allocated: u64,
    /// On a host that the request named.
    pub containers_node_local: u64,
    /// In a rack that it named, or in that of a host that it named.
    pub containers_rack_local: u64,
    /// Anywhere else, or without a preference.
    pub containers_off_switch: u64,
    /// Ended for any reason, including the two below.
    pub containers_released: u64,
    pub containers_preempted: u64,
    pub containers_lost: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Totals {
    #[serde(flatten)]
    pub counts: Counts,
    /// The sizes of the preempted containers, by resource.
    pub preempted: Sums,
    /// Their sizes times the seconds that they had run, which is the work that was lost.
    pub preempted_seconds: Sums,
}

impl Totals {
    pub(super) fn count_start(&mut self, waited: Millis) {
        self.counts.applications_started += 1;
        self.counts.first_container_wait_ms += waited.max(0).unsigned_abs();
    }

    pub(super) fn count_finished(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Succeeded => &mut self.counts.applications_succeeded,
            Outcome::Failed => &mut self.counts.applications_failed,
            Outcome::Killed => &mut self.counts.applications_killed,
        } += 1;
    }

    pub(super) fn count_allocated(&mut self, locality: Locality) {
        self.counts.containers_allocated += 1;
        *match locality {
            Locality::Host => &mut self.counts.containers_node_local,
            Locality::Rack => &mut self.counts.containers_rack_local,
            Locality::Anywhere => &mut self.counts.containers_off_switch,
        } += 1;
    }

    pub(super) fn count_ended(&mut self, container: &Container, at: Millis, exit: Exit) {
        self.counts.containers_released += 1;
        self.counts.containers_lost += u64::from(exit == Exit::Lost);
        if exit == Exit::Preempted {
            self.counts.containers_preempted += 1;
            let seconds = (at - container.start_ms).max(0) as f64 / 1000.0;
            self.preempted.add(&container.resources, 1.0);
            self.preempted_seconds.add(&container.resources, seconds);
        }
    }

    /// For a container that was live, but has no node to go back to.
    pub(super) fn count_lost_on_arrival(&mut self) {
        self.count_allocated(Locality::Anywhere);
        self.counts.containers_released += 1;
        self.counts.containers_lost += 1;
    }

    /// After live work was entered again: `earlier` has counted all of it, apart from new losses.
    pub(super) fn go_on_from(&mut self, earlier: Self) {
        let lost = std::mem::replace(self, earlier).counts.containers_lost;
        self.counts.containers_released += lost;
        self.counts.containers_lost += lost;
    }
}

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
        self.totals.counts += other.totals.counts;
        self.totals.preempted.add_all(&other.totals.preempted);
        self.totals.preempted_seconds.add_all(&other.totals.preempted_seconds);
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
    pub order: Order,
    pub reservable: bool,
    /// Over all partitions.
    #[serde(flatten)]
    pub metrics: Metrics,
    pub users: Vec<UserMetrics>,
    /// The partitions that it may use, the unlabelled one first.
    pub partitions: Vec<PartitionMetrics>,
}

type ByUser<'a> = BTreeMap<&'a str, Metrics>;

impl Scheduler {
    /// Every queue, each before those below it.
    pub fn metrics(&self) -> Vec<QueueMetrics> {
        let shares = &self.queues.shares;
        let mut by_share = vec![ByUser::new(); shares.len()];
        for (account, metrics) in self.queues.accounts.iter().zip(self.measure_accounts()) {
            for at in self.queues.lineage(account.share) {
                by_share[at].entry(&account.user).or_default().add(&metrics);
            }
        }
        let mut free = vec![Resources::default(); self.queues.partitions.len()];
        for node in self.nodes.all() {
            free[node.partition] = free[node.partition].plus(&node.free());
        }

        let queue = |share: &Share| {
            let labels = self.queues.partitions.iter().map(|partition| partition.label.as_deref());
            let partitions: Vec<_> = (labels
                .filter_map(|label| self.queues.share(&share.queue, label)))
            .map(|at| self.partition_metrics(at, &by_share[at], &free[shares[at].partition]))
            .collect();
            let (mut metrics, mut users) = (Metrics::default(), ByUser::new());
            for partition in &partitions {
                metrics.add(&partition.metrics);
                for UserMetrics { user, metrics } in &partition.users {
                    users.entry(user.as_deref().unwrap_or_default()).or_default().add(metrics);
                }
            }
            let users = list(&mut metrics, users);
            QueueMetrics {
                queue: share.queue.clone(),
                parent: share.parent.map(|at| shares[at].queue.clone()),
                leaf: share.is_leaf,
                order: share.settings.order,
                reservable: share.settings.reservable,
                metrics,
                users,
                partitions,
            }
        };
        shares.iter().take_while(|share| share.partition == 0).map(queue).collect()
    }

    fn partition_metrics(&self, at: ShareIx, users: &ByUser, free: &Resources) -> PartitionMetrics {
        let share = &self.queues.shares[at];
        let partition = &self.queues.partitions[share.partition];
        let available =
            self.queues.headroom(at).fold(free.clone(), |least, (_, room)| least.lower(&room));
        let limit = self.queues.user_limit(at, &Resources::default());
        let (mut metrics, mut users) = (Metrics::default(), users.clone());
        for user in users.values_mut() {
            metrics.add(user);
            let left = limit.as_ref().map(|limit| limit.minus(&user.allocated.resources));
            user.available = left.map_or(available.clone(), |left| left.lower(&available));
        }
        metrics.available = available;
        PartitionMetrics {
            label: partition.label.clone(),
            absolute_capacity: share.fractions.0 * 100.0,
            absolute_max_capacity: share.fractions.1 * 100.0,
            absolute_used_capacity: share.used.dominant_share(&partition.capacity) * 100.0,
            guaranteed: share.guaranteed.clone(),
            maximum: share.maximum.clone(),
            users: list(&mut metrics, users),
            metrics,
        }
    }

    fn measure_accounts(&self) -> Vec<Metrics> {
        let start = |account: &Account| {
            let Counts { containers_allocated, containers_released, .. } = account.totals.counts;
            let containers = containers_allocated - containers_released;
            let allocated = Usage { containers, resources: account.used.clone() };
            Metrics { allocated, totals: account.totals.clone(), ..Metrics::default() }
        };
        let mut accounts: Vec<_> = self.queues.accounts.iter().map(start).collect();
        for live in self.applications.values() {
            let counts = &mut accounts[live.account].applications;
            counts.active += u64::from(!live.waiting.is_empty());
            counts.running += u64::from(live.application.start_ms.is_some());
            *match (self.now - live.application.submit_ms) / MINUTE {
                _ if live.application.start_ms.is_none() => &mut counts.pending,
                ..60 => &mut counts.running_under_1h,
                60..300 => &mut counts.running_1h_to_5h,
                300..1440 => &mut counts.running_5h_to_24h,
                1440.. => &mut counts.running_over_24h,
            } += 1;
        }
        let mut count = |id: AskId, containers: Option<u64>| {
            let (ask, progress) = self.ask_of(id);
            let Metrics { pending, held, .. } = &mut accounts[progress.account];
            let (usage, containers) =
                containers.map_or((pending, ask.waiting), |count| (held, count));
            usage.add(
                containers,
                &ask.request.resources.map(|each| each.saturating_mul(containers)),
            );
        };
        self.lines.keys().flat_map(|kind| self.line(kind)).for_each(|id| count(id, None));
        self.holds.values().for_each(|hold| count(hold.ask, Some(total(&hold.spots))));
        self.clearings.iter().for_each(|clearing| count(clearing.ask, Some(clearing.count())));
        accounts
    }
}

/// Lists the users, and counts the active ones into `whole`.
fn list(whole: &mut Metrics, users: ByUser) -> Vec<UserMetrics> {
    let entry = |(user, mut metrics): (&str, Metrics)| {
        metrics.active_users = usize::from(metrics.pending.containers > 0);
        whole.active_users += metrics.active_users;
        UserMetrics { user: Some(user.into()).filter(|_| !user.is_empty()), metrics }
    };
    users.into_iter().map(entry).collect()
}

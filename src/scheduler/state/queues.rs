//! The tree of queues in each partition: what each is guaranteed, uses, and may still take.
//!
//! A partition is the nodes with one label, or with none. Each has its own copy of the tree, and
//! each user has an account in every leaf that they have lately used.
//!
//! Invariants:
//! - A partition, queue or account keeps its id for as long as it exists, across reloads.
//! - A queue's `used` and `held` are the sums over the accounts at and below it.
//! - The partition without a label always exists, has every queue, and has the default id.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use super::nodes::PartitionCapacity;
use super::table::{IdTable, table_id};
use super::{Sign, Totals};
use crate::model::{Amount, Millis, Resources};
use crate::scheduler::{Cluster, Queue, ROOT};

table_id!(PartitionId);
table_id! {
    /// One queue in one partition.
    QueueId
}
table_id!(AccountId);

/// So many accounts without live work stay open, for their metrics.
const IDLE_ACCOUNTS: usize = 100;

pub(crate) type PartitionLabels = BTreeSet<Option<String>>;

#[derive(Debug, Default)]
pub(crate) struct NodePartition {
    pub label: Option<String>,
    pub capacity: PartitionCapacity,
    pub root: QueueId,
    /// The queues that may use it.
    queues: BTreeMap<String, QueueId>,
}

/// One queue's part of one partition.
#[derive(Debug, Default)]
pub(crate) struct PartitionQueue {
    pub name: String,
    pub settings: Queue,
    pub partition: PartitionId,
    pub parent: Option<QueueId>,
    pub is_leaf: bool,
    /// The guarantee and the maximum as fractions of the partition, and as amounts.
    pub guaranteed_fraction: f64,
    pub max_fraction: f64,
    pub guaranteed: Resources,
    pub maximum: Resources,
    pub used: Resources,
    /// What holds have set aside. It counts towards the maximum.
    pub held: Resources,
    /// What preemption is making room for. Only a leaf has any.
    pub promised: Resources,
    /// The part of `used` that was given to urgent work. Only a leaf has any.
    pub used_urgently: Resources,
    /// What was counted on the accounts that have been closed.
    pub former_users: Totals,
    /// How many of its users wait for containers.
    waiting_users: usize,
    /// Its place in [`Queues::iter`], which breaks ties between queues.
    position: usize,
    /// By user. Work without one has the empty name.
    accounts: BTreeMap<String, AccountId>,
}

impl PartitionQueue {
    /// What is left of its guarantee, counting what preemption is about to give it.
    pub fn unused_guarantee(&self) -> Resources {
        self.guaranteed.minus(&self.used.plus(&self.promised))
    }
}

/// One user's part of a leaf.
#[derive(Debug, Default)]
pub(crate) struct Account {
    pub queue: QueueId,
    pub user: String,
    pub used: Resources,
    pub totals: Totals,
    held: Resources,
    promised: Resources,
    waiting_asks: usize,
    /// When it was last seen with a live application.
    busy_ms: Millis,
}

impl Account {
    /// What is held or promised for it. That counts towards the user's limit.
    pub fn set_aside(&self) -> Resources {
        self.held.plus(&self.promised)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Queues {
    partitions: IdTable<PartitionId, NodePartition>,
    queues: IdTable<QueueId, PartitionQueue>,
    accounts: IdTable<AccountId, Account>,
    /// In order of label.
    partition_order: Vec<PartitionId>,
    /// Each partition's tree in turn, depth first, with siblings in order of name.
    queue_order: Vec<QueueId>,
}

impl Queues {
    /// Trees with no capacity and no work.
    pub fn new(config: &Cluster, labels: PartitionLabels) -> Self {
        let mut queues = Self::default();
        queues.configure(config, labels);
        queues
    }

    /// Makes the trees match a config. There will be a partition for each of `labels`, for each
    /// label that a queue names, and for no label.
    ///
    /// What stays keeps its id and its accounts. What goes must have no live work. Call
    /// [`Self::resize`] afterwards.
    pub(super) fn configure(&mut self, config: &Cluster, mut labels: PartitionLabels) {
        labels.extend(config.labels().map(|label| Some(label.clone())).chain([None]));
        let mut partition_order = Vec::new();
        self.queue_order.clear();
        for label in labels {
            let partition = self.partition(label.as_deref()).unwrap_or_else(|| {
                self.partitions.insert(NodePartition { label, ..NodePartition::default() })
            });
            partition_order.push(partition);
            let whole = Queue { capacity: 100.0, ..Queue::default() };
            self.partitions[partition].root =
                self.configure_queue(config, partition, None, (ROOT, &whole), 100.0);
        }
        self.partition_order = partition_order;

        let kept: BTreeSet<_> = self.queue_order.iter().copied().collect();
        self.queues.retain(|id, _| kept.contains(&id));
        self.accounts.retain(|_, account| kept.contains(&account.queue));
        self.partitions.retain(|_, partition| kept.contains(&partition.root));
        for partition in self.partitions.values_mut() {
            partition.queues.retain(|_, id| kept.contains(id));
        }

        // A leaf may have a new parent, so the sums are added up the trees again.
        for queue in self.queues.values_mut() {
            (queue.used, queue.held) = Default::default();
        }
        for (_, account) in self.accounts.iter() {
            update_lineage(&mut self.queues, account.queue, |queue| {
                queue.used = queue.used.plus(&account.used);
                queue.held = queue.held.plus(&account.held);
            });
        }
    }

    /// Adds or updates a queue that is guaranteed `percent` of its parent, and those below it.
    fn configure_queue(
        &mut self,
        config: &Cluster,
        partition: PartitionId,
        parent: Option<QueueId>,
        (name, settings): (&str, &Queue),
        percent: f64,
    ) -> QueueId {
        let (guaranteed, maximum) =
            parent.map_or((1.0, 1.0), |id| (self[id].guaranteed_fraction, self[id].max_fraction));
        let id = *self.partitions[partition].queues.entry(name.into()).or_insert_with(|| {
            self.queues.insert(PartitionQueue {
                name: name.into(),
                partition,
                ..Default::default()
            })
        });
        let queue = &mut self.queues[id];
        queue.settings = settings.clone();
        queue.parent = parent;
        queue.is_leaf = config.children(name).next().is_none();
        queue.guaranteed_fraction = guaranteed * percent / 100.0;
        queue.max_fraction = maximum * settings.max_capacity.unwrap_or(100.0).max(percent) / 100.0;
        queue.position = self.queue_order.len();
        self.queue_order.push(id);
        for (child, settings) in config.children(name) {
            if let Some(percent) = config.percent(settings, self[partition].label.as_deref()) {
                self.configure_queue(config, partition, Some(id), (child, settings), percent);
            }
        }
        id
    }

    /// Works out every guarantee and maximum from the capacity of each partition.
    pub(super) fn resize(&mut self, capacity_of: impl Fn(PartitionId) -> PartitionCapacity) {
        for id in &self.partition_order {
            self.partitions[*id].capacity = capacity_of(*id);
        }
        for queue in self.queues.values_mut() {
            let capacity = &self.partitions[queue.partition].capacity.active;
            queue.guaranteed = capacity.scaled(queue.guaranteed_fraction);
            queue.maximum = capacity.scaled(queue.max_fraction);
        }
    }

    /// Finds a user's account in a leaf, and opens it if it is new.
    pub(super) fn open_account(&mut self, queue: QueueId, user: &str) -> AccountId {
        if let Some(account) = self[queue].accounts.get(user) {
            return *account;
        }
        let id = self.accounts.insert(Account { queue, user: user.into(), ..Account::default() });
        self.queues[queue].accounts.insert(user.into(), id);
        id
    }

    /// Closes all but the last few to be used of the accounts that are not `busy`.
    pub(super) fn close_idle_accounts(&mut self, busy: &BTreeSet<AccountId>, now: Millis) {
        busy.iter().for_each(|id| self.accounts[*id].busy_ms = now);
        let idle = self.accounts.iter().filter(|(id, _)| !busy.contains(id));
        let mut idle: Vec<_> = idle.map(|(id, account)| (account.busy_ms, id)).collect();
        idle.sort_unstable();
        for (_, id) in idle.into_iter().rev().skip(IDLE_ACCOUNTS) {
            let account = self.accounts.remove(id).expect("it was just listed");
            let queue = &mut self.queues[account.queue];
            queue.accounts.remove(&account.user);
            queue.former_users.add(&account.totals);
        }
    }

    pub(super) fn note_busy(&mut self, account: AccountId, now: Millis) {
        self.accounts[account].busy_ms = now;
    }

    pub(super) fn count_used(&mut self, account: AccountId, amount: &Resources, sign: Sign) {
        let account = &mut self.accounts[account];
        sign.apply(&mut account.used, amount);
        update_lineage(&mut self.queues, account.queue, |queue| {
            sign.apply(&mut queue.used, amount)
        });
    }

    pub(super) fn count_urgent(&mut self, account: AccountId, amount: &Resources, sign: Sign) {
        sign.apply(&mut self.queues[self.accounts[account].queue].used_urgently, amount);
    }

    pub(super) fn count_held(&mut self, account: AccountId, amount: &Resources, sign: Sign) {
        let account = &mut self.accounts[account];
        sign.apply(&mut account.held, amount);
        update_lineage(&mut self.queues, account.queue, |queue| {
            sign.apply(&mut queue.held, amount)
        });
    }

    pub(super) fn count_promised(&mut self, account: AccountId, amount: &Resources, sign: Sign) {
        let account = &mut self.accounts[account];
        sign.apply(&mut account.promised, amount);
        sign.apply(&mut self.queues[account.queue].promised, amount);
    }

    pub(super) fn count_waiting_ask(&mut self, account: AccountId, sign: Sign) {
        let Account { queue, waiting_asks, .. } = &mut self.accounts[account];
        let waiting_users = &mut self.queues[*queue].waiting_users;
        *waiting_users -= usize::from(*waiting_asks > 0);
        *waiting_asks = if sign == Sign::Plus { *waiting_asks + 1 } else { *waiting_asks - 1 };
        *waiting_users += usize::from(*waiting_asks > 0);
    }

    pub(super) fn totals_mut(&mut self, account: AccountId) -> &mut Totals {
        &mut self.accounts[account].totals
    }

    /// In order of label, so the one without a label comes first.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &NodePartition)> {
        self.partition_order.iter().map(|id| (*id, &self[*id]))
    }

    pub fn labels(&self) -> PartitionLabels {
        self.partitions().map(|(_, partition)| partition.label.clone()).collect()
    }

    pub fn partition(&self, label: Option<&str>) -> Option<PartitionId> {
        let mut all = self.partitions();
        all.find(|(_, partition)| partition.label.as_deref() == label).map(|(id, _)| id)
    }

    /// Every queue in every partition, each before those below it.
    pub fn iter(&self) -> impl Iterator<Item = (QueueId, &PartitionQueue)> {
        self.queue_order.iter().map(|id| (*id, &self[*id]))
    }

    /// Every queue once, as it is in the partition without a label.
    pub fn unlabelled(&self) -> impl Iterator<Item = &PartitionQueue> {
        let all = self.iter().map(|(_, queue)| queue);
        all.take_while(|queue| queue.partition == PartitionId::default())
    }

    pub fn contains(&self, id: QueueId) -> bool {
        self.queues.get(id).is_some()
    }

    /// `None` if there is no such queue or partition, or the queue may not use the partition.
    pub fn named(&self, name: &str, label: Option<&str>) -> Option<QueueId> {
        self[self.partition(label)?].queues.get(name).copied()
    }

    pub fn accounts(&self) -> impl Iterator<Item = (AccountId, &Account)> {
        self.accounts.iter()
    }

    /// A queue, and then each one above it.
    pub fn lineage(&self, queue: QueueId) -> impl Iterator<Item = QueueId> {
        std::iter::successors(Some(queue), |id| self[*id].parent)
    }

    /// The leaf with the lowest key is served first: at each level of the tree, that is the queue
    /// which uses the least of its guarantee.
    pub fn serving_key(&self, leaf: QueueId) -> Vec<(u64, usize)> {
        let key = |id: QueueId| {
            let queue = &self[id];
            let share = queue.used.dominant_share(&self[queue.partition].capacity.active);
            // The small terms put a queue that is guaranteed nothing behind all others.
            (((share + 1e-9) / queue.guaranteed_fraction.max(1e-15)).to_bits(), queue.position)
        };
        let mut keys: Vec<_> = self.lineage(leaf).map(key).collect();
        keys.reverse();
        keys
    }

    /// What is left under each maximum that is set on a queue or above it, nearest first.
    pub fn headroom(&self, queue: QueueId) -> impl Iterator<Item = (QueueId, Resources)> {
        let capped = self.lineage(queue).filter(|id| {
            let queue = &self[*id];
            queue.parent.is_some_and(|parent| queue.max_fraction < self[parent].max_fraction)
        });
        capped.map(|id| (id, self[id].maximum.minus(&self[id].used)))
    }

    /// The most that one user may have once `more` is added to a leaf, if it sets a limit.
    pub fn user_limit(&self, leaf: QueueId, more: &Resources) -> Option<Resources> {
        let PartitionQueue { settings, guaranteed, used, waiting_users, .. } = &self[leaf];
        let cap = settings.user_limit_factor.map(|factor| guaranteed.scaled(factor));
        let part = settings.min_user_percent.filter(|_| *waiting_users > 1).map(|percent| {
            // The whole grows as the queue borrows, and a user may take one more container while
            // below their part of it. So users with equal parts never block each other.
            let fraction = f64::max(percent / 100.0, 1.0 / *waiting_users as f64);
            let whole = guaranteed.upper(&used.plus(more));
            let part = whole.minus(&whole.scaled(1.0 - fraction));
            part.plus(&more.map(|amount| amount.saturating_sub(1)))
        });
        cap.into_iter().chain(part).reduce(|cap, part| cap.lower(&part))
    }

    /// How many more containers of a size the user limit allows. A user who has nothing may always
    /// start `least`, or a container or gang larger than the limit would wait for ever.
    pub fn user_allowance(&self, account: AccountId, size: &Resources, least: u64) -> u64 {
        let account = &self[account];
        let limit = self.user_limit(account.queue, &size.times(least).unwrap_or_default());
        limit.map_or(u64::MAX, |limit| {
            let taken = account.used.plus(&account.set_aside());
            let first = if taken == Resources::default() { least } else { 0 };
            size.count_in(&limit.minus(&taken)).max(first)
        })
    }
}

/// Applies `update` to a leaf and to each queue above it.
fn update_lineage(
    queues: &mut IdTable<QueueId, PartitionQueue>,
    leaf: QueueId,
    update: impl Fn(&mut PartitionQueue),
) {
    let mut next = Some(leaf);
    while let Some(id) = next {
        let queue = &mut queues[id];
        update(queue);
        next = queue.parent;
    }
}

impl Index<PartitionId> for Queues {
    type Output = NodePartition;

    fn index(&self, id: PartitionId) -> &NodePartition {
        &self.partitions[id]
    }
}

impl Index<QueueId> for Queues {
    type Output = PartitionQueue;

    fn index(&self, id: QueueId) -> &PartitionQueue {
        &self.queues[id]
    }
}

impl Index<AccountId> for Queues {
    type Output = Account;

    fn index(&self, id: AccountId) -> &Account {
        &self.accounts[id]
    }
}

//! The tree of queues in each partition: what each is guaranteed, uses, and may still take.

use std::collections::BTreeMap;

use super::metrics::Totals;
use super::{Cluster, PartitionIx, Queue, ROOT};
use crate::model::{Amount, Resources};

pub(super) type ShareIx = usize;
pub(super) type AccountIx = usize;

/// One queue's part of one partition.
#[derive(Debug, Default)]
pub(super) struct Share {
    pub queue: String,
    pub settings: Queue,
    pub partition: PartitionIx,
    pub parent: Option<ShareIx>,
    pub is_leaf: bool,
    /// The guarantee and the maximum, as fractions of the partition.
    pub fractions: (f64, f64),
    pub guaranteed: Resources,
    pub maximum: Resources,
    /// By its containers, and those of the queues below it.
    pub used: Resources,
    /// What preemption is making room for.
    pub promised: Resources,
    /// What holds keep under its maximum, and those of the queues below it.
    pub held: Resources,
    /// How many of its users wait for containers.
    pub competing: usize,

    /// By user. Work without one has the empty name.
    accounts: BTreeMap<String, AccountIx>,
}

/// One user's part of a leaf's share.
#[derive(Debug, Default)]
pub(super) struct Account {
    pub share: ShareIx,
    pub user: String,
    pub used: Resources,
    /// What is held or promised for it, which counts towards its limit.
    pub kept: Resources,
    pub waiting_asks: usize,
    pub totals: Totals,
}

/// The nodes with one label, or with none.
#[derive(Debug, Default)]
pub(super) struct Partition {
    pub label: Option<String>,
    /// Of the active nodes.
    pub capacity: Resources,
    /// Of all nodes, including those that may come back.
    pub potential: Resources,
    /// What unreserved containers with a duration use.
    pub timed: Resources,
    pub root: ShareIx,
    shares: BTreeMap<String, ShareIx>,
}

#[derive(Debug, Default)]
pub(super) struct Queues {
    pub partitions: Vec<Partition>,
    /// Each parent comes before its children.
    pub shares: Vec<Share>,
    pub accounts: Vec<Account>,
}

impl Queues {
    pub fn new(cluster: &Cluster, labels: impl IntoIterator<Item = Option<String>>) -> Self {
        let mut queues = Self::default();
        for (partition, label) in labels.into_iter().enumerate() {
            let root = queues.shares.len();
            queues.partitions.push(Partition { label, root, ..Partition::default() });
            let whole = Queue { capacity: 100.0, ..Queue::default() };
            let share = Share {
                queue: ROOT.into(),
                settings: whole,
                fractions: (1.0, 1.0),
                partition,
                ..Share::default()
            };
            queues.grow(cluster, share);
        }
        queues
    }

    /// Adds a share, and those below it.
    fn grow(&mut self, cluster: &Cluster, share: Share) {
        let (at, name, partition) = (self.shares.len(), share.queue.clone(), share.partition);
        let (guarantee, maximum) = share.fractions;
        self.partitions[partition].shares.insert(name.clone(), at);
        self.shares.push(Share { is_leaf: cluster.children(&name).next().is_none(), ..share });
        for (child, settings) in cluster.children(&name) {
            let label = self.partitions[partition].label.as_deref();
            let Some(percent) = cluster.percent(settings, label) else { continue };
            let most = settings.max_capacity.unwrap_or(100.0).max(percent);
            let share = Share {
                queue: child.clone(),
                settings: settings.clone(),
                partition,
                parent: Some(at),
                fractions: (guarantee * percent / 100.0, maximum * most / 100.0),
                ..Share::default()
            };
            self.grow(cluster, share);
        }
    }

    /// Works out the amounts again, after a partition's capacity has changed.
    pub fn resize(&mut self) {
        for share in &mut self.shares {
            let capacity = &self.partitions[share.partition].capacity;
            share.guaranteed = capacity.scaled(share.fractions.0);
            share.maximum = capacity.scaled(share.fractions.1);
        }
    }

    pub fn partition(&self, label: Option<&str>) -> Option<PartitionIx> {
        self.partitions.iter().position(|partition| partition.label.as_deref() == label)
    }

    pub fn share(&self, queue: &str, label: Option<&str>) -> Option<ShareIx> {
        self.partitions[self.partition(label)?].shares.get(queue).copied()
    }

    /// Opens the account if it is new.
    pub fn account(&mut self, share: ShareIx, user: &str) -> AccountIx {
        if let Some(account) = self.shares[share].accounts.get(user) {
            return *account;
        }
        self.shares[share].accounts.insert(user.into(), self.accounts.len());
        self.accounts.push(Account { share, user: user.into(), ..Account::default() });
        self.accounts.len() - 1
    }

    /// A share, and then each one above it.
    pub fn lineage(&self, share: ShareIx) -> impl Iterator<Item = ShareIx> {
        std::iter::successors(Some(share), |at| self.shares[*at].parent)
    }

    /// Applies `change` to what an account uses, and to what each queue above it does.
    pub fn charge(&mut self, account: AccountIx, change: impl Fn(&Resources) -> Resources) {
        let account = &mut self.accounts[account];
        account.used = change(&account.used);
        let mut next = Some(account.share);
        while let Some(share) = next.map(|at| &mut self.shares[at]) {
            share.used = change(&share.used);
            next = share.parent;
        }
    }

    /// The same for what a hold keeps.
    pub fn keep(&mut self, account: AccountIx, change: impl Fn(&Resources) -> Resources) {
        let account = &mut self.accounts[account];
        account.kept = change(&account.kept);
        let leaf = account.share;
        for at in self.lineage(leaf).collect::<Vec<_>>() {
            self.shares[at].held = change(&self.shares[at].held);
        }
    }

    pub fn count_waiting(&mut self, account: AccountIx, change: isize) {
        let account = &mut self.accounts[account];
        let competing = &mut self.shares[account.share].competing;
        *competing -= usize::from(account.waiting_asks > 0);
        account.waiting_asks = account.waiting_asks.saturating_add_signed(change);
        *competing += usize::from(account.waiting_asks > 0);
    }

    /// Leaves are served in this order: at each level, the queue that has least of its guarantee.
    pub fn rank(&self, leaf: ShareIx) -> Vec<(u64, ShareIx)> {
        let fill = |at: ShareIx| {
            let Share { used, partition, fractions, .. } = &self.shares[at];
            let part = used.dominant_share(&self.partitions[*partition].capacity);
            // The small terms put a queue that is guaranteed nothing behind all others.
            (((part + 1e-9) / fractions.0.max(1e-15)).to_bits(), at)
        };
        let mut rank: Vec<_> = self.lineage(leaf).map(fill).collect();
        rank.reverse();
        rank
    }

    /// What is left under each maximum that is set on a share or above it, nearest first.
    pub fn headroom(&self, share: ShareIx) -> impl Iterator<Item = (ShareIx, Resources)> {
        let most = |at: ShareIx| self.shares[at].fractions.1;
        let capped = self.lineage(share).filter(move |at| {
            self.shares[*at].parent.is_some_and(|parent| most(*at) < most(parent))
        });
        capped.map(|at| (at, self.shares[at].maximum.minus(&self.shares[at].used)))
    }

    /// The most that one user may hold once `more` is added, if the queue sets a limit.
    pub fn user_limit(&self, share: ShareIx, more: &Resources) -> Option<Resources> {
        let Share { settings, guaranteed, used, competing, .. } = &self.shares[share];
        let cap = settings.user_limit_factor.map(|factor| guaranteed.scaled(factor));
        let part = settings.min_user_percent.filter(|_| *competing > 1).map(|percent| {
            // The whole grows as the queue borrows, and a user may take one more while below their
            // part of it. So users with equal parts never stop each other.
            let fraction = f64::max(percent / 100.0, 1.0 / *competing as f64);
            let whole = guaranteed.upper(&used.plus(more));
            let part = whole.minus(&whole.scaled(1.0 - fraction));
            part.plus(&more.map(|amount| amount.saturating_sub(1)))
        });
        cap.into_iter().chain(part).reduce(|cap, part| cap.lower(&part))
    }

    /// How many more containers an account may take. A user who holds nothing may always start the
    /// `least` that is of any use, or a large container would wait for ever.
    pub fn user_allowance(&self, account: AccountIx, size: &Resources, least: u64) -> u64 {
        let Account { share, used, kept, .. } = &self.accounts[account];
        let used = &used.plus(kept);
        let first = if *used == Resources::default() { least } else { 0 };
        (self.user_limit(*share, &size.times(least).unwrap_or_default()))
            .map_or(u64::MAX, |limit| size.count_in(&limit.minus(used)).max(first))
    }
}

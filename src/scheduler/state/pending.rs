//! The asks that wait for containers, grouped into classes of equal asks.
//!
//! Whatever blocks the first ask of a class nearly always blocks the rest. So a pass costs as much
//! as there are classes, however many asks wait.
//!
//! Invariants:
//! - An ask is here exactly while it waits for at least one container, or a joint ask stands in for it.
//! - An application has the same [`ApplicationRank`] in every class, and no class is empty.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{AccountId, AskId, AskView, QueueId};
use crate::model::{ApplicationId, BookingId, Millis, Resources};
use crate::scheduler::Application;
use crate::scheduler::urgency::Urgency;

/// All that decides whether an ask has room, apart from its duration and how long it has waited.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AskClass {
    pub queue: QueueId,
    account: AccountId,
    booking: Option<BookingId>,
    pub size: Resources,
    least: u64,
    needs_agent: bool,
    strict: bool,
    hosts: BTreeSet<String>,
    racks: BTreeSet<String>,
    /// A joint ask is in a class of its own.
    joint: Option<ApplicationId>,
}

impl From<AskView<'_>> for AskClass {
    fn from(ask: AskView) -> Self {
        Self {
            queue: ask.queue,
            account: ask.account,
            booking: ask.booking,
            size: ask.size.clone(),
            least: ask.least,
            needs_agent: ask.request.command.is_some(),
            strict: ask.request.is_strict(),
            hosts: ask.request.hosts.clone(),
            racks: ask.request.racks.clone(),
            joint: ask.id.is_joint().then_some(ask.id.application),
        }
    }
}

/// An application's place in its queue. The lowest is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ApplicationRank {
    priority: Reverse<i32>,
    urgency: Urgency,
    /// In a fair queue, the bits of its dominant share, which sort as the share does. Else zero.
    share: u64,
    pub application: ApplicationId,
}

impl ApplicationRank {
    pub fn with_share(self, share: f64) -> Self {
        Self { share: share.to_bits(), ..self }
    }
}

/// An ask's place in its queue: its application's rank, and then its own index.
pub(crate) type AskRank = (ApplicationRank, usize);

/// When things happened to an ask during its present wait.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WaitTimers {
    /// It first passed up room in the hope of a nearer node.
    pub passed_up_room: Option<Millis>,
    /// It was first kept back because it would run into a booking.
    pub deferred_to_booking: Option<Millis>,
    /// It first got a hold on nodes.
    pub first_held: Option<Millis>,
    /// Preemption last failed to find all the room that it is owed.
    pub preemption_failed: Option<Millis>,
}

#[derive(Debug)]
struct PendingApplication {
    rank: ApplicationRank,
    /// While it is urgent: until when, and its queue.
    urgent: Option<(Millis, QueueId)>,
    /// The indexes of its waiting asks.
    by_class: BTreeMap<Arc<AskClass>, BTreeSet<usize>>,
}

#[derive(Debug, Default)]
pub(crate) struct PendingAsks {
    classes: BTreeMap<Arc<AskClass>, BTreeSet<ApplicationRank>>,
    applications: FxHashMap<ApplicationId, PendingApplication>,
    asks: FxHashMap<AskId, (Arc<AskClass>, WaitTimers)>,
    /// The applications whose rank depends on the size of the cluster.
    ranked_by_share: BTreeSet<ApplicationId>,
    /// The urgent applications of each queue that has any, and the same by when they cease to be.
    urgent: BTreeMap<QueueId, BTreeSet<ApplicationRank>>,
    lapses: BTreeSet<(Millis, ApplicationId)>,
}

impl PendingAsks {
    pub fn has_application(&self, id: ApplicationId) -> bool {
        self.applications.contains_key(&id)
    }

    /// For an application that waits.
    pub fn rank(&self, id: ApplicationId) -> ApplicationRank {
        self.applications[&id].rank
    }

    /// The indexes of an application's waiting asks, in one set for each class.
    pub fn of_application(&self, id: ApplicationId) -> impl Iterator<Item = &BTreeSet<usize>> {
        self.applications.get(&id).into_iter().flat_map(|pending| pending.by_class.values())
    }

    pub fn class(&self, id: AskId) -> Option<&Arc<AskClass>> {
        self.asks.get(&id).map(|(class, _)| class)
    }

    pub fn timers(&self, id: AskId) -> WaitTimers {
        self.asks.get(&id).map(|(_, timers)| *timers).unwrap_or_default()
    }

    /// Each class, with the rank of its first application.
    pub fn classes(&self) -> impl Iterator<Item = (&Arc<AskClass>, ApplicationRank)> {
        self.classes.iter().filter_map(|(class, ranks)| Some((class, *ranks.first()?)))
    }

    /// Every ask of a class, in order.
    pub fn in_class(&self, class: &AskClass) -> impl Iterator<Item = AskId> {
        self.classes.get(class).into_iter().flatten().flat_map(move |rank| {
            let indexes = &self.applications[&rank.application].by_class[class];
            indexes.iter().map(|index| AskId { application: rank.application, index: *index })
        })
    }

    /// The first ask of a class that is at `from` or behind it.
    pub fn next_in_class(&self, class: &AskClass, from: AskRank) -> Option<AskRank> {
        self.classes.get(class)?.range(from.0..).find_map(|rank| {
            let first = if *rank == from.0 { from.1 } else { 0 };
            let indexes = &self.applications[&rank.application].by_class[class];
            indexes.range(first..).next().map(|index| (*rank, *index))
        })
    }

    /// How many applications go before a waiting ask's own in its class.
    pub fn applications_ahead(&self, id: AskId) -> usize {
        let ahead = |class| self.classes[class].range(..self.rank(id.application)).count();
        self.class(id).map_or(0, |class| ahead(&**class))
    }

    pub fn queues_with_urgent_work(&self) -> impl Iterator<Item = QueueId> {
        self.urgent.keys().copied()
    }

    /// The first waiting ask of each of a queue's urgent applications, in order.
    pub fn urgent_asks(&self, queue: QueueId) -> impl Iterator<Item = AskId> {
        self.urgent.get(&queue).into_iter().flatten().filter_map(|rank| {
            let index = *self.of_application(rank.application).flat_map(BTreeSet::first).min()?;
            Some(AskId { application: rank.application, index })
        })
    }

    /// A queue's first ask that is not urgent, among those of the highest priority that waits there.
    pub fn first_ordinary(&self, queue: QueueId) -> Option<AskId> {
        let own = || self.classes().filter(|(class, _)| class.queue == queue);
        let from = ApplicationRank {
            priority: own().map(|(_, first)| first.priority).min()?,
            urgency: Urgency::Ordinary,
            share: 0,
            application: ApplicationId(0),
        };
        let (rank, index) =
            own().filter_map(|(class, _)| self.next_in_class(class, (from, 0))).min()?;
        (rank.priority == from.priority).then_some(AskId { application: rank.application, index })
    }

    /// An application that is ranked as urgent, and no longer is.
    pub(super) fn first_lapsed(&self, now: Millis) -> Option<ApplicationId> {
        self.lapses.first().filter(|(at, _)| *at <= now).map(|(_, id)| *id)
    }

    /// In no particular order.
    pub fn applications(&self) -> impl Iterator<Item = ApplicationId> {
        self.applications.keys().copied()
    }

    pub(super) fn ranked_by_share(&self) -> impl Iterator<Item = ApplicationId> {
        self.ranked_by_share.iter().copied()
    }

    /// An application that was not waiting has no urgency or share until [`Self::set_rank`].
    pub(super) fn insert(&mut self, ask: AskView) {
        let AskId { application, index } = ask.id;
        let class = Arc::new(AskClass::from(ask));
        let pending = self.applications.entry(application).or_insert(PendingApplication {
            rank: ApplicationRank {
                priority: Reverse(ask.priority),
                urgency: Urgency::Ordinary,
                share: 0,
                application,
            },
            urgent: None,
            by_class: BTreeMap::new(),
        });
        self.classes.entry(class.clone()).or_default().insert(pending.rank);
        pending.by_class.entry(class.clone()).or_default().insert(index);
        self.asks.insert(ask.id, (class, WaitTimers::default()));
    }

    /// Returns the account of the ask, if it was waiting.
    pub(super) fn remove(&mut self, id: AskId) -> Option<AccountId> {
        let (class, _) = self.asks.remove(&id)?;
        let pending = self.applications.get_mut(&id.application)?;
        if remove_member(&mut pending.by_class, &class, &id.index) {
            remove_member(&mut self.classes, &class, &pending.rank);
        }
        if pending.by_class.is_empty() {
            self.set_urgent(id.application, None);
            self.applications.remove(&id.application);
            self.ranked_by_share.remove(&id.application);
        }
        Some(class.account)
    }

    /// Moves an application to the place that its urgency and its dominant `share` give it. It has
    /// no share if it has no containers, or its queue is not fair.
    pub(super) fn set_rank(&mut self, application: &Application, share: Option<f64>, now: Millis) {
        let (id, urgency) = (application.id, application.urgency(now));
        match share {
            Some(_) => self.ranked_by_share.insert(id),
            None => self.ranked_by_share.remove(&id),
        };
        self.set_urgent(id, None);
        let pending = self.applications.get_mut(&id).expect("it waits");
        let rank = ApplicationRank { urgency, ..pending.rank.with_share(share.unwrap_or(0.0)) };
        if rank != pending.rank {
            for class in pending.by_class.keys() {
                let ranks = self.classes.get_mut(class).expect("it waits in that class");
                ranks.remove(&pending.rank);
                ranks.insert(rank);
            }
            pending.rank = rank;
        }
        if urgency != Urgency::Ordinary {
            let queue = pending.by_class.keys().next().map(|class| class.queue);
            self.set_urgent(id, application.hopeless_ms().zip(queue));
        }
    }

    fn set_urgent(&mut self, id: ApplicationId, urgent: Option<(Millis, QueueId)>) {
        let pending = self.applications.get_mut(&id).expect("it waits");
        if let Some((until, queue)) = std::mem::replace(&mut pending.urgent, urgent) {
            self.lapses.remove(&(until, id));
            remove_member(&mut self.urgent, &queue, &pending.rank);
        }
        if let Some((until, queue)) = urgent {
            self.lapses.insert((until, id));
            self.urgent.entry(queue).or_default().insert(pending.rank);
        }
    }

    pub(super) fn timers_mut(&mut self, id: AskId) -> Option<&mut WaitTimers> {
        self.asks.get_mut(&id).map(|(_, timers)| timers)
    }
}

/// Takes a member out of one of some sets, and drops that set if this empties it. Returns whether it
/// did.
fn remove_member<K: Ord, T: Ord>(sets: &mut BTreeMap<K, BTreeSet<T>>, key: &K, member: &T) -> bool {
    let emptied = sets.get_mut(key).is_some_and(|set| set.remove(member) && set.is_empty());
    if emptied {
        sets.remove(key);
    }
    emptied
}

//! Fits work to a cluster: a new request, all that was live before a restart, or all that is live
//! when the queues or nodes are replaced.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::{Locality, Node};
use super::queues::{Queues, Share};
use super::{
    Application, Ask, AskId, Cluster, Container, Event, Exit, NodeRecord, Queue, ROOT, Request,
    Scheduler,
};
use crate::model::{ContainerId, Millis, Resources};

/// Why a request could never start.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error("there is no queue {queue:?}; the queues are {}", known.join(", "))]
    UnknownQueue { queue: String, known: Vec<String> },
    #[error("queue {0:?} has queues below it; use one of those")]
    NotALeaf(String),
    #[error("queue {queue:?} may not use nodes labelled {label:?}, or there are none")]
    Label { queue: String, label: String },
    #[error("no node that it may use has an agent to run its command; start `skyline agent`")]
    NoAgent,
    #[error(
        "no node of its partition is one of its hosts or in one of its racks; see `skyline nodes`"
    )]
    Places,
    #[error("even when empty, the nodes it may use cannot hold {containers} × ({size})")]
    Nodes { containers: u64, size: Resources },
    #[error("{containers} × ({size}) is more than the maximum of queue {queue:?}, {maximum}")]
    Maximum { containers: u64, size: Resources, queue: String, maximum: Resources },
}

impl Scheduler {
    /// Containers whose node is gone or too small are lost. Fails if an application's queue is.
    pub fn restore(
        cluster: Cluster,
        records: Vec<NodeRecord>,
        applications: Vec<(Application, Vec<Container>)>,
        last_container: ContainerId,
        now: Millis,
    ) -> Result<Self, String> {
        let live = applications.iter().map(|(application, _)| application);
        let mut scheduler = Self::empty(cluster, records, live.clone(), now);
        live.into_iter().try_for_each(|application| scheduler.check_application(application))?;
        scheduler.last_container = last_container;
        applications
            .into_iter()
            .for_each(|(application, held)| scheduler.take_up(application, held));
        Ok(scheduler)
    }

    /// Fails, and changes nothing, if a live application's queue would be gone.
    pub fn reconfigure(&mut self, cluster: Cluster) -> Result<(), String> {
        let live = self.applications();
        let trial = Self::empty(cluster, self.records().collect(), live.iter().copied(), self.now);
        live.into_iter().try_for_each(|application| trial.check_application(application))?;
        self.rebuild(trial.cluster, self.records().collect());
        Ok(())
    }

    /// The queue for a caller who names none: the only leaf, or else the one named `default`.
    pub fn default_queue(&self) -> &str {
        let mut leaves = self.leaves();
        leaves.next().filter(|_| leaves.next().is_none()).unwrap_or("default")
    }

    pub fn check_queue(&self, queue: &str, label: Option<&str>) -> Result<(), Unfit> {
        match self.queues.share(queue, label) {
            Some(share) if self.queues.shares[share].is_leaf => Ok(()),
            Some(_) => Err(Unfit::NotALeaf(queue.into())),
            None if queue == ROOT || self.cluster.queues.contains_key(queue) => {
                Err(Unfit::Label { queue: queue.into(), label: label.unwrap_or_default().into() })
            }
            None => Err(Unfit::UnknownQueue {
                queue: queue.into(),
                known: self.leaves().map(String::from).collect(),
            }),
        }
    }

    /// Whether a request could start on the nodes that are known, were they all up and empty.
    pub fn check_nodes(&self, queue: &str, request: &Request) -> Result<(), Unfit> {
        let (share, containers) = (self.share_for(queue, request)?, request.least());
        if !self.nodes.could_hold(share.partition, request, containers) {
            let any_size = Request { resources: Resources::default(), ..request.clone() };
            let none = |request: &Request| {
                self.nodes.suitable(share.partition, request, Locality::Anywhere).next().is_none()
            };
            return Err(
                if request.is_strict() && none(&Request { command: None, ..any_size.clone() }) {
                    Unfit::Places
                } else if request.command.is_some() && none(&any_size) {
                    Unfit::NoAgent
                } else {
                    Unfit::Nodes { containers, size: request.resources.clone() }
                },
            );
        }
        Ok(())
    }

    /// The same, and within its queue's maximum.
    pub fn check(&self, queue: &str, request: &Request) -> Result<(), Unfit> {
        self.check_nodes(queue, request)?;
        let (share, containers, size) =
            (self.share_for(queue, request)?, request.least(), &request.resources);
        let maximum = self.queues.partitions[share.partition].potential.scaled(share.fractions.1);
        if size.count_in(&maximum) < containers {
            return Err(Unfit::Maximum {
                containers,
                size: size.clone(),
                queue: queue.into(),
                maximum,
            });
        }
        Ok(())
    }

    /// How many of a request's containers the nodes could hold at once, were they empty.
    pub fn width(&self, request: &Request) -> u64 {
        let partition = self.queues.partition(request.label.as_deref()).unwrap_or_default();
        let nodes = self.nodes.suitable(partition, request, Locality::Anywhere);
        nodes.map(|at| request.resources.count_in(self.nodes[at].capacity())).sum()
    }

    /// Each reservable queue, in each partition that it may use, with its fraction of that.
    pub fn reservable(&self) -> impl Iterator<Item = (&str, &Option<String>, f64, &Queue)> {
        self.queues.shares.iter().filter(|share| share.settings.reservable).map(|share| {
            let label = &self.queues.partitions[share.partition].label;
            (share.queue.as_str(), label, share.fractions.0, &share.settings)
        })
    }

    pub(super) fn records(&self) -> impl Iterator<Item = NodeRecord> {
        self.nodes.all().iter().map(|node| node.record.clone())
    }

    /// Moves all live work to new queues and nodes. The totals go on counting.
    pub(super) fn rebuild(&mut self, cluster: Cluster, records: Vec<NodeRecord>) {
        let new = Self::empty(cluster, records, self.applications().into_iter(), self.now);
        let mut old = std::mem::replace(self, new);
        (self.last_container, self.events) = (old.last_container, old.take_events());
        for application in old.applications() {
            self.take_up(application.clone(), old.containers_of(application.id).cloned().collect());
        }
        for (id, booked) in std::mem::take(&mut old.bookings) {
            self.guarantee(
                id,
                old.queues.partitions[booked.partition].label.as_deref(),
                booked.skyline,
            );
        }
        for (_, at) in std::mem::take(&mut self.heard) {
            let before = old.nodes.named(&self.nodes[at].name).map(|at| &old.nodes[at]);
            let same = before.filter(|before| before.record == self.nodes[at].record);
            let heard_ms = same.map_or(self.now, |before| before.heard_ms);
            self.nodes.change(at, |node| node.heard_ms = heard_ms);
            self.heard.insert((heard_ms, at));
        }
        for account in old.queues.accounts {
            let share = &old.queues.shares[account.share];
            let label = old.queues.partitions[share.partition].label.as_deref();
            if let Some(share) = self.queues.share(&share.queue, label) {
                let at = self.queues.account(share, &account.user);
                self.queues.accounts[at].totals.go_on_from(account.totals);
            }
        }
    }

    /// Queues and nodes without work. A record adds an agent's node, or marks a declared one.
    fn empty<'a>(
        cluster: Cluster,
        records: Vec<NodeRecord>,
        applications: impl Iterator<Item = &'a Application>,
        now: Millis,
    ) -> Self {
        let (agents, marks): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|r| r.agent.is_some());
        let draining: BTreeSet<_> =
            marks.iter().filter(|r| r.draining).map(|r| &r.spec.name).collect();
        let agents: BTreeMap<_, _> = agents.into_iter().map(|r| (r.spec.name.clone(), r)).collect();
        let declared = (cluster.expand().filter(|_| !cluster.stand_in || agents.is_empty()))
            .filter(|spec| !agents.contains_key(&spec.name))
            .map(|spec| NodeRecord { draining: draining.contains(&spec.name), ..spec.into() });
        let records: Vec<_> = declared.chain(agents.values().cloned()).collect();

        let asked = applications.flat_map(|live| &live.asks).map(|ask| ask.request.label.clone());
        let named =
            cluster.queues.values().flat_map(|queue| queue.labels.keys().cloned().map(Some));
        let on_nodes = records.iter().map(|record| record.spec.label.clone());
        let labels: BTreeSet<_> = on_nodes.chain(named).chain(asked).chain([None]).collect();
        let queues = Queues::new(&cluster, labels);

        let node = |record: NodeRecord| {
            let partition = queues.partition(record.spec.label.as_deref()).unwrap_or_default();
            Node::new(record, partition, now)
        };
        let nodes = records.into_iter().map(node).collect();
        let mut scheduler = Self { now, cluster, queues, ..Self::default() };
        scheduler.add_nodes(nodes);
        scheduler
    }

    fn check_application(&self, application: &Application) -> Result<(), String> {
        let mut labels =
            application.asks.iter().map(|ask| ask.request.label.as_deref()).chain([None]);
        (labels.try_for_each(|label| self.check_queue(&application.queue, label)))
            .map_err(|unfit| format!("application {}: {unfit}", application.id))
    }

    fn take_up(&mut self, mut application: Application, containers: Vec<Container>) {
        let (id, asks) = (application.id, std::mem::take(&mut application.asks));
        self.admit(application, asks.first().and_then(|ask| ask.request.label.as_deref()));
        asks.into_iter().for_each(|ask| _ = self.add_ask(id, ask));
        let mut broken_gangs = BTreeSet::new();
        for mut container in containers {
            let ask = AskId { application: id, index: container.ask };
            let (Ask { request, .. }, progress) = self.ask_of(ask);
            let node = self.nodes.named(&container.node).filter(|at| {
                let node = &self.nodes[*at];
                node.partition == progress.partition
                    && (node.record.agent.is_some() || request.command.is_none())
                    && container.resources.fits_in(&node.capacity().minus(&node.used))
            });
            let Some(node) = node else {
                broken_gangs.extend(request.gang.then_some(ask.index));
                let totals = &mut self.queues.accounts
                    [self.applications[&id].progress[ask.index].account]
                    .totals;
                totals.count_lost_on_arrival();
                self.events.push(Event::Ended {
                    container: container.id,
                    at: self.now,
                    exit: Exit::Lost,
                });
                self.ask_again(ask, container.index);
                continue;
            };
            if container.preempt_ms.take().is_some() {
                self.events.push(Event::Noticed { container: container.id, preempt_ms: None });
            }
            self.enter(container, node);
        }
        for ask in broken_gangs {
            let member = self.containers_of(id).find(|member| member.ask == ask).map(|m| m.id);
            member.into_iter().for_each(|member| self.evict(member, Exit::Lost));
        }
        self.retake_turn(id);
    }

    fn share_for(&self, queue: &str, request: &Request) -> Result<&Share, Unfit> {
        let label = request.label.as_deref();
        self.check_queue(queue, label)?;
        Ok(&self.queues.shares[self.queues.share(queue, label).unwrap_or_default()])
    }

    /// The live ones, oldest first.
    pub fn applications(&self) -> Vec<&Application> {
        let mut all: Vec<_> = self.applications.values().map(|live| &live.application).collect();
        all.sort_unstable_by_key(|application| application.id);
        all
    }

    fn leaves(&self) -> impl Iterator<Item = &str> {
        let shares = self.queues.shares.iter().take_while(|share| share.partition == 0);
        shares.filter(|share| share.is_leaf).map(|share| share.queue.as_str())
    }
}

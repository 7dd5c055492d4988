//! Fits live work to a cluster: after a restart, or when the queues or nodes are replaced.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::Node;
use super::queues::Queues;
use super::{Application, Ask, AskId, Cluster, Container, Event, Exit, NodeRecord, Scheduler};
use crate::model::{ContainerId, Millis};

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

    /// The live ones, oldest first.
    pub fn applications(&self) -> Vec<&Application> {
        let mut all: Vec<_> = self.applications.values().map(|live| &live.application).collect();
        all.sort_unstable_by_key(|application| application.id);
        all
    }
}

//! What must hold after every step, worked out from the events alone.

use super::*;
use crate::scheduler::ApplicationState::{Failed, Killed, Pending, Running, Succeeded};
use crate::scheduler::{Metrics, NodeState};

fn sum<'a>(containers: impl Iterator<Item = &'a Container>) -> Resources {
    containers.map(|container| &container.resources).sum()
}

impl World {
    pub fn recount(&self) {
        assert_eq!(self.engine.mismatches(), [""; 0]);
        for node in self.engine.scheduler.nodes("") {
            let used = sum(self.containers.values().filter(|held| *held.node == node.spec.name));
            assert!(used.fits_in(&node.spec.capacity), "{node:?} is overfilled");
            assert_eq!(used, node.used);
            assert!(node.state != NodeState::Lost || node.containers == 0);
        }
        for application in self.applications.values().filter(|live| live.finish.is_none()) {
            self.check_asks(application);
        }
        let queues = self.engine.scheduler.metrics();
        for queue in &queues {
            self.check_metrics(&queue.metrics, &queue.queue, None, None);
            for user in &queue.users {
                self.check_metrics(&user.metrics, &queue.queue, None, Some(&user.user));
            }
            for partition in &queue.partitions {
                let label = Some(&partition.label);
                self.check_metrics(&partition.metrics, &queue.queue, label, None);
                for user in &partition.users {
                    self.check_metrics(&user.metrics, &queue.queue, label, Some(&user.user));
                }
            }
        }
        let nodes = self.engine.scheduler.nodes("");
        let (held, free) = nodes.fold((slots(0), slots(0)), |(held, free), node| {
            (held.plus(&node.held), free.plus(&node.free))
        });
        assert_eq!(
            (&held, &free),
            (&queues[0].metrics.held.resources, &queues[0].metrics.available)
        );
    }

    fn check_asks(&self, application: &Application) {
        let waits = self.engine.explain(application.id).unwrap();
        for (index, ask) in application.asks.iter().enumerate() {
            let own: Vec<_> = self.live(application.id).filter(|held| held.ask == index).collect();
            assert!(!ask.request.gang || own.is_empty() || ask.waiting == 0, "a gang is split");
            let is_left_out = index < application.together && ask.waiting > ask.again.len() as u64;
            assert!(!is_left_out || application.start_ms.is_none(), "it did not start together");
            let numbers: BTreeSet<_> = own.iter().map(|held| held.index).collect();
            assert!(numbers.len() == own.len() && numbers.last() < Some(&ask.request.containers));
            for container in own {
                let node = self.engine.scheduler.node(&container.node).unwrap();
                assert_eq!(node.spec.label, ask.request.label);
                let named = ask.request.hosts.contains(&node.spec.name)
                    || ask.request.racks.contains(&node.spec.rack);
                assert!(named || !ask.request.is_strict());
            }
            let wait = waits.iter().find(|wait| wait.request == index);
            assert_eq!(wait.map_or(0, |wait| wait.containers), ask.waiting);
            assert!(wait.is_none_or(|wait| wait.reason != Reason::InLine), "{wait:?} could start");
        }
    }

    /// `None` stands for every partition, or every user.
    fn check_metrics(
        &self,
        metrics: &Metrics,
        queue: &str,
        label: Option<&Option<String>>,
        user: Option<&Option<String>>,
    ) {
        let queues = &self.engine.scheduler.cluster().queues;
        let counts = |application: &Application, ask: usize| {
            let above = |name: &&str| queues.get(*name).map(|queue| queue.parent());
            std::iter::successors(Some(&*application.queue), above).any(|name| name == queue)
                && label.is_none_or(|label| *label == application.asks[ask].request.label)
                && user.is_none_or(|user| *user == application.user)
        };
        let ours = |held: &&Container| counts(&self.applications[&held.application], held.ask);
        let live = || self.containers.values().filter(ours);
        assert_eq!(metrics.allocated.containers, live().count() as u64);
        assert_eq!(metrics.allocated.resources, sum(live()));

        let (mut pending, mut users) = ((0, slots(0)), BTreeSet::new());
        for application in self.applications.values().filter(|live| live.finish.is_none()) {
            for (index, ask) in application.asks.iter().enumerate() {
                if ask.waiting > 0 && counts(application, index) {
                    let resources = ask.request.resources.times(ask.waiting).unwrap();
                    pending = (pending.0 + ask.waiting, pending.1.plus(&resources));
                    users.insert(&application.user);
                }
            }
        }
        assert_eq!((metrics.pending.containers, metrics.pending.resources.clone()), pending);
        assert_eq!(metrics.active_users, users.len());

        let totals = &metrics.totals.counts;
        let applications =
            || self.applications.values().filter(|application| counts(application, 0));
        let in_state = |state| applications().filter(|own| own.state() == state).count() as u64;
        assert_eq!(
            [Pending, Running, Succeeded, Failed, Killed].map(in_state),
            [
                metrics.applications.pending,
                metrics.applications.running,
                totals.applications_succeeded,
                totals.applications_failed,
                totals.applications_killed,
            ]
        );
        assert_eq!(totals.applications_submitted, applications().count() as u64);

        let ended = || self.ended.iter().filter(|(container, ..)| ours(&container));
        let by = |cause| ended().filter(move |(.., exit)| *exit == cause);
        assert_eq!(
            [totals.containers_released, totals.containers_preempted, totals.containers_lost],
            [ended().count(), by(Exit::Preempted).count(), by(Exit::Lost).count()]
                .map(|n| n as u64)
        );
        let by_locality = totals.containers_node_local
            + totals.containers_rack_local
            + totals.containers_off_switch;
        assert_eq!(
            [totals.containers_allocated, by_locality],
            [(live().count() + ended().count()) as u64; 2]
        );
        let lost_work = by(Exit::Preempted).map(|(container, at, _)| {
            container.resources.get(&crate::model::Resource::Memory) as f64
                * (at - container.start_ms) as f64
                / 1000.0
        });
        let counted = metrics.totals.preempted_seconds.0.get("memory_mb").unwrap_or(&0.0);
        assert!((lost_work.sum::<f64>() - counted).abs() < 1e-3);
    }
}

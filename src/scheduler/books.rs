//! The lives of applications and containers, entered in every book that counts them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::lines::Turn;
use super::nodes::NodeIx;
use super::{
    Application, Ask, AskId, Container, Event, Exit, Failure, Live, Outcome, Placed, Progress,
    Request, Scheduler,
};
use crate::model::{ApplicationId, ContainerId, Millis, Resources};

impl Scheduler {
    /// The requests must have passed [`Self::check`].
    pub fn submit(&mut self, application: Application, requests: Vec<Request>) {
        let id = application.id;
        self.events.push(Event::Application(application.clone()));
        self.admit(application, requests.first().and_then(|first| first.label.as_deref()));
        self.ask(id, requests);
    }

    /// Adds requests, which must have passed [`Self::check`], to a live application.
    pub fn ask(&mut self, id: ApplicationId, requests: Vec<Request>) {
        for request in requests {
            let ask = Ask {
                waiting: request.containers,
                request: Arc::new(request),
                asked_ms: self.now,
                again: Vec::new(),
            };
            let index = self.add_ask(id, ask.clone());
            self.events.push(Event::Asked { application: id, index, ask });
        }
    }

    /// Ends a container whose work is done. An application whose containers all end by themselves
    /// succeeds with the last of them.
    pub fn release(&mut self, container: ContainerId, at: Millis) {
        let Some(id) = self.end(container, at, Exit::Released) else { return };
        let live = &self.applications[&id];
        if live.containers.is_empty()
            && live.waiting.is_empty()
            && live.application.asks.iter().all(|ask| ask.request.ends_by_itself())
        {
            self.finish(id, at, Outcome::Succeeded, None);
        }
    }

    /// Ends a live application, and releases what it holds.
    pub fn finish(
        &mut self,
        id: ApplicationId,
        at: Millis,
        outcome: Outcome,
        failure: Option<Failure>,
    ) {
        self.drop_holds_of(|ask| ask.application == id);
        self.lift_clearings(|clearing| clearing.ask.application == id);
        while let Some(&container) = self.live(id).containers.first() {
            self.end(container, at, Exit::Released);
        }
        for index in 0..self.live(id).progress.len() {
            self.leave_line(AskId { application: id, index });
        }
        let Some(live) = self.applications.remove(&id) else { return };
        let Live { mut application, account, .. } = *live;
        self.leave_booking(&application);
        self.queues.accounts[account].totals.count_finished(outcome);
        application.throttled |= application.waiting() > 0;
        (application.finish, application.failure) = (Some((at, outcome)), failure.map(Box::new));
        self.events.push(Event::Application(application));
        self.reconsider();
    }

    /// Takes a container away, with the rest of its gang. They are asked for again.
    pub(super) fn evict(&mut self, container: ContainerId, exit: Exit) {
        for member in self.gang_of(container) {
            let Container { application, ask, index, .. } = self.containers[&member].container;
            self.end(member, self.now, exit);
            self.ask_again(AskId { application, index: ask }, index);
        }
    }

    /// A container with the others of its gang, or none if it has ended.
    pub(super) fn gang_of(&self, id: ContainerId) -> Vec<ContainerId> {
        match self.containers.get(&id).map(Box::as_ref) {
            Some(Placed { container, request, .. }) if request.gang => {
                let all = self.containers_of(container.application);
                all.filter(|other| other.ask == container.ask).map(|other| other.id).collect()
            }
            Some(_) => vec![id],
            None => Vec::new(),
        }
    }

    /// Starts containers of an ask in room that is known to be there.
    pub(super) fn start(&mut self, id: AskId, spots: &[(NodeIx, u64)]) {
        let now = self.now;
        let ask = &mut self.live(id.application).application.asks[id.index];
        let (size, asked_ms) = (ask.request.resources.clone(), ask.asked_ms);
        let nodes = spots.iter().flat_map(|(node, count)| (0..*count).map(|_| *node));
        let mut waiting = ask.waiting;
        let mut fresh = ask.request.containers - waiting + ask.again.len() as u64..;
        let starts: Vec<_> =
            nodes.zip(std::iter::from_fn(|| ask.again.pop().or_else(|| fresh.next()))).collect();
        if starts.is_empty() {
            return;
        }
        waiting -= starts.len() as u64;
        self.set_waiting(id, waiting);

        let Live { application, account, .. } = self.live(id.application);
        match application.start_ms {
            Some(start) if now > start.max(asked_ms) => self.mark_throttled(id.application),
            Some(_) => {}
            None => {
                application.start_ms = Some(now);
                let (started, account) = (application.clone(), *account);
                self.queues.accounts[account].totals.count_start(now - started.submit_ms);
                self.events.push(Event::Application(started));
            }
        }
        for (node, index) in starts {
            self.last_container.0 += 1;
            let container = Container {
                id: self.last_container,
                application: id.application,
                ask: id.index,
                index,
                node: self.nodes[node].name.clone(),
                resources: size.clone(),
                start_ms: now,
                preempt_ms: None,
            };
            self.events.push(Event::Started(container.clone()));
            self.enter(container, node);
        }
        self.retake_turn(id.application);
    }

    /// Enters an application that has no asks yet.
    pub(super) fn admit(&mut self, application: Application, label: Option<&str>) {
        let Application { id, priority, ref queue, .. } = application;
        let share = self.queues.share(queue, label).expect("the queue was checked");
        let account = self.queues.account(share, application.user.as_deref().unwrap_or_default());
        self.queues.accounts[account].totals.counts.applications_submitted += 1;
        self.join_booking(&application);
        let live = Live {
            application,
            progress: Vec::new(),
            account,
            turn: Turn { priority: Reverse(priority), share: 0, application: id },
            waiting: Default::default(),
            containers: Default::default(),
            used: Resources::default(),
        };
        self.applications.insert(id, Box::new(live));
    }

    pub(super) fn add_ask(&mut self, id: ApplicationId, ask: Ask) -> usize {
        let Live { application, progress, .. } =
            &mut **self.applications.get_mut(&id).expect("it is live");
        let share = (self.queues.share(&application.queue, ask.request.label.as_deref()))
            .expect("the label was checked");
        let account = self.queues.account(share, application.user.as_deref().unwrap_or_default());
        let (partition, index) = (self.queues.shares[share].partition, progress.len());
        if index == 0 {
            // Most applications never make a second.
            progress.reserve_exact(1);
            application.asks.reserve_exact(1);
        }
        progress.push(Progress { account, share, partition, ..Progress::default() });
        application.asks.push(ask);
        self.join_line(AskId { application: id, index });
        self.reconsider();
        index
    }

    /// Enters a container that fits its node.
    pub(super) fn enter(&mut self, container: Container, node: NodeIx) {
        let live = &self.applications[&container.application];
        let placed = Placed {
            request: live.application.asks[container.ask].request.clone(),
            account: live.progress[container.ask].account,
            booking: live.application.booking,
            container,
            node,
        };
        let locality = self.nodes.locality(node, &placed.request);
        self.queues.accounts[placed.account].totals.count_allocated(locality);
        self.post(&placed, true);
        self.containers.insert(placed.container.id, Box::new(placed));
    }

    /// Returns the application of the container, if that was live.
    pub(super) fn end(&mut self, id: ContainerId, at: Millis, exit: Exit) -> Option<ApplicationId> {
        let placed = self.containers.remove(&id)?;
        self.post(&placed, false);
        self.noticed.remove(&id);
        self.queues.accounts[placed.account].totals.count_ended(&placed.container, at, exit);
        self.retake_turn(placed.container.application);
        self.events.push(Event::Ended { container: id, at, exit });
        self.reconsider();
        Some(placed.container.application)
    }

    pub(super) fn ask_again(&mut self, id: AskId, index: u64) {
        let ask = &mut self.live(id.application).application.asks[id.index];
        ask.again.push(index);
        let waiting = ask.waiting + 1;
        self.set_waiting(id, waiting);
        self.mark_throttled(id.application);
    }

    /// Adds a container to every sum and set that counts it, or takes it out of them.
    fn post(&mut self, placed: &Placed, live: bool) {
        fn toggle<T: Ord>(set: &mut BTreeSet<T>, member: T, present: bool) {
            if present {
                set.insert(member)
            } else {
                set.remove(&member)
            };
        }
        let Container { id, application, ref resources, .. } = placed.container;
        let change =
            |sum: &Resources| if live { sum.plus(resources) } else { sum.minus(resources) };
        self.nodes.change(placed.node, |node| {
            node.used = change(&node.used);
            toggle(&mut node.containers, id, live);
        });
        self.queues.charge(placed.account, change);
        let application = self.live(application);
        application.used = change(&application.used);
        toggle(&mut application.containers, id, live);
        if let Some(booked) = placed.booking.and_then(|id| self.bookings.get_mut(&id)) {
            booked.used = change(&booked.used);
        }
        if let Some(due) = placed.due_ms() {
            toggle(&mut self.due[usize::from(placed.request.command.is_some())], (due, id), live);
            let share = self.queues.accounts[placed.account].share;
            let partition = &mut self.queues.partitions[self.queues.shares[share].partition];
            if placed.booking.is_none() {
                partition.timed = change(&partition.timed);
            }
        }
    }

    fn mark_throttled(&mut self, id: ApplicationId) {
        let application = &mut self.live(id).application;
        if !std::mem::replace(&mut application.throttled, true) {
            let changed = application.clone();
            self.events.push(Event::Application(changed));
        }
    }
}

//! Keeps the books of nodes, applications and containers.
//!
//! A node's free room is always its capacity less its live containers. Every change is reported as
//! an [`Event`], from which the state can be restored.

mod allocation;
mod application;
mod cluster;
mod nodes;
mod preemption;
mod unhindered;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub(crate) use allocation::{Guarantee, Guarantees};
pub(crate) use application::{
    Application, ApplicationState, Ask, Container, Exit, Outcome, Request, Submission,
};
pub(crate) use cluster::{Cluster, NodeGroup, Queue};
pub(crate) use nodes::Node;
pub(crate) use unhindered::unhindered;

use crate::model::{ApplicationId, ContainerId, Millis, ReservationId, Resources};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event {
    /// It was submitted, started, was throttled or ended. Its asks are reported apart.
    Application(Application),
    Asked {
        application: ApplicationId,
        index: usize,
        ask: Ask,
    },
    Started(Container),
    Ended {
        container: ContainerId,
        at: Millis,
        exit: Exit,
    },
}

#[derive(Debug)]
struct Live {
    application: Application,
    containers: BTreeSet<ContainerId>,
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    nodes: nodes::Nodes,
    applications: BTreeMap<ApplicationId, Live>,
    containers: BTreeMap<ContainerId, Container>,
    /// Applications that may want containers, in the order that they are served.
    waiting: BTreeSet<(Reverse<i32>, ApplicationId)>,
    /// When each container with a duration ends.
    expiries: BTreeSet<(Millis, ContainerId)>,
    /// For each reservation with live applications: how many, and what they hold.
    reserved: BTreeMap<ReservationId, (usize, Resources)>,
    last_container: ContainerId,
    events: Vec<Event>,
}

impl Scheduler {
    pub fn new(cluster: &Cluster, last_container: ContainerId) -> Self {
        Self {
            nodes: nodes::Nodes::new(cluster.expand().collect()),
            applications: BTreeMap::new(),
            containers: BTreeMap::new(),
            waiting: BTreeSet::new(),
            expiries: BTreeSet::new(),
            reserved: BTreeMap::new(),
            last_container,
            events: Vec::new(),
        }
    }

    /// Takes up an application from before a restart. Containers without room are lost.
    pub fn restore(&mut self, application: Application, containers: Vec<Container>, now: Millis) {
        let id = application.id;
        self.admit(application);
        for container in containers {
            if self.nodes.take(&container.node, &container.resources) {
                self.track(container);
            } else {
                self.events.push(Event::Ended {
                    container: container.id,
                    at: now,
                    exit: Exit::Lost,
                });
                self.ask_again(id, container.ask);
            }
        }
    }

    pub fn submit(&mut self, application: Application) {
        self.admit(application.clone());
        self.events.push(Event::Application(application));
    }

    /// Adds requests to a live application.
    pub fn ask(&mut self, id: ApplicationId, requests: Vec<Request>, now: Millis) {
        let Some(Live { application, .. }) = self.applications.get_mut(&id) else { return };
        for request in requests {
            let ask = Ask { waiting: request.containers, request, asked_ms: now };
            let index = application.asks.len();
            application.asks.push(ask.clone());
            self.events.push(Event::Asked { application: id, index, ask });
        }
        self.waiting.insert((Reverse(application.priority), id));
    }

    /// Ends a live container. One that was not given back is asked for again.
    pub fn end(&mut self, id: ContainerId, at: Millis, exit: Exit) {
        let Some(container) = self.containers.remove(&id) else { return };
        self.nodes.give_back(&container.node, &container.resources);
        if let Some(due) = self.due(&container) {
            self.expiries.remove(&(due, id));
        }
        let live = self.live(container.application);
        live.containers.remove(&id);
        if let Some((_, held)) =
            live.application.reservation.and_then(|id| self.reserved.get_mut(&id))
        {
            *held = held.minus(&container.resources);
        }
        self.events.push(Event::Ended { container: id, at, exit });
        if exit != Exit::Released {
            self.ask_again(container.application, container.ask);
        }
    }

    /// Ends a live application, and releases what it holds.
    pub fn finish(&mut self, id: ApplicationId, at: Millis, outcome: Outcome) {
        let held = self.applications.get(&id).map(|live| live.containers.clone());
        for container in held.into_iter().flatten() {
            self.end(container, at, Exit::Released);
        }
        let Some(Live { mut application, .. }) = self.applications.remove(&id) else { return };
        self.waiting.remove(&(Reverse(application.priority), id));
        if let Some(reservation) = application.reservation {
            self.reserved.entry(reservation).or_default().0 -= 1;
            self.reserved.retain(|_, (applications, _)| *applications > 0);
        }
        application.throttled |= application.waiting() > 0;
        application.finish = Some((at, outcome));
        self.events.push(Event::Application(application));
    }

    /// Ends the containers whose time is up. An application whose requests all have a duration
    /// succeeds with its last container.
    pub fn expire(&mut self, now: Millis) {
        while let Some(&(due, container)) = self.expiries.first().filter(|(due, _)| *due <= now) {
            let id = self.containers[&container].application;
            self.end(container, due, Exit::Released);
            let Live { application, containers } = &self.applications[&id];
            let done = |ask: &Ask| ask.waiting == 0 && ask.request.duration_ms.is_some();
            if containers.is_empty() && application.asks.iter().all(done) {
                self.finish(id, due, Outcome::Succeeded);
            }
        }
    }

    pub fn next_expiry(&self) -> Option<Millis> {
        self.expiries.first().map(|(due, _)| *due)
    }

    pub fn nodes(&self) -> &[Node] {
        self.nodes.all()
    }

    /// Whether a request could ever start, were the nodes empty.
    pub fn could_hold(&self, request: &Request) -> bool {
        self.nodes.could_hold(request)
    }

    pub fn application(&self, id: ApplicationId) -> Option<&Application> {
        self.applications.get(&id).map(|live| &live.application)
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(&id)
    }

    /// The reservations that have live applications.
    pub fn reservations(&self) -> impl Iterator<Item = ReservationId> {
        self.reserved.keys().copied()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn live(&mut self, id: ApplicationId) -> &mut Live {
        self.applications.get_mut(&id).expect("containers and asks belong to live applications")
    }

    fn admit(&mut self, application: Application) {
        self.waiting.insert((Reverse(application.priority), application.id));
        if let Some(reservation) = application.reservation {
            self.reserved.entry(reservation).or_default().0 += 1;
        }
        self.applications.insert(application.id, Live { application, containers: BTreeSet::new() });
    }

    /// Enters a container whose room is already taken on its node.
    fn track(&mut self, container: Container) {
        self.expiries.extend(self.due(&container).map(|due| (due, container.id)));
        let live = self.live(container.application);
        live.containers.insert(container.id);
        if let Some((_, held)) =
            live.application.reservation.and_then(|id| self.reserved.get_mut(&id))
        {
            *held = held.plus(&container.resources);
        }
        self.containers.insert(container.id, container);
    }

    fn request(&self, container: &Container) -> &Request {
        &self.applications[&container.application].application.asks[container.ask].request
    }

    fn due(&self, container: &Container) -> Option<Millis> {
        Some(container.start_ms + self.request(container).duration_ms?)
    }

    fn ask_again(&mut self, id: ApplicationId, ask: usize) {
        let application = &mut self.live(id).application;
        application.asks[ask].waiting += 1;
        let turn = (Reverse(application.priority), id);
        self.waiting.insert(turn);
        self.mark_throttled(id);
    }

    fn mark_throttled(&mut self, id: ApplicationId) {
        let application = &mut self.live(id).application;
        if !std::mem::replace(&mut application.throttled, true) {
            let changed = application.clone();
            self.events.push(Event::Application(changed));
        }
    }
}

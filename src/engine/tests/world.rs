//! An engine, and a second set of books that is kept only from its events.

use std::collections::BTreeMap;

use super::*;
use crate::plan::{Booking, Definition, Demand, PlanEvent, Reservation};
use crate::scheduler::{Ending, NodeSpec, QueueMetrics};
use crate::testing::once;

/// Nodes `a` and `b`, in racks of their own, with four slots each.
const NODES: &str = r#"
nodes = [
    { name = "a", rack = "/a", resources = { memory_mb = 4096, vcores = 4 } },
    { name = "b", rack = "/b", resources = { memory_mb = 4096, vcores = 4 } },
]"#;
const QUEUE: &str = "queues.batch = { capacity = 100, reservable = true }";

/// Fills in the nodes and the queue above, where `toml` has none.
pub fn cluster(toml: &str) -> Cluster {
    let mut table: toml::Table = toml.parse().unwrap();
    let defaults = format!("{NODES}\n{QUEUE}\nstand_in = false\ntiming = {{}}");
    for (key, value) in defaults.parse::<toml::Table>().unwrap() {
        table.entry(key).or_insert(value);
    }
    let cluster: Cluster = table.try_into().unwrap();
    cluster.check().unwrap();
    cluster
}

pub fn request(containers: u64) -> Request {
    Request { containers, resources: slots(1), ..Request::default() }
}

pub fn timed(containers: u64, seconds: Millis) -> Request {
    Request { duration_ms: Some(seconds * SECOND), ..request(containers) }
}

pub struct World {
    pub engine: Engine,
    pub applications: BTreeMap<ApplicationId, Application>,
    /// The live ones.
    pub containers: BTreeMap<ContainerId, Container>,
    pub ended: Vec<(Container, Millis, Exit)>,
    pub reservations: BTreeMap<ReservationId, Reservation>,
    pub bookings: BTreeMap<BookingId, Booking>,
    pub plan_events: Vec<PlanEvent>,
    pub records: BTreeMap<String, NodeRecord>,
}

impl World {
    pub fn new() -> Self {
        Self::with("")
    }

    pub fn with(toml: &str) -> Self {
        Self {
            engine: Engine::restore(cluster(toml), Snapshot::default(), 0).unwrap(),
            applications: BTreeMap::new(),
            containers: BTreeMap::new(),
            ended: Vec::new(),
            reservations: BTreeMap::new(),
            bookings: BTreeMap::new(),
            plan_events: Vec::new(),
            records: BTreeMap::new(),
        }
    }

    pub fn settle(&mut self) {
        let Changes { calendar, events, .. } = self.engine.settle();
        self.reservations.extend(calendar.reservations);
        self.plan_events.extend(calendar.events);
        for (id, booking) in calendar.bookings {
            self.bookings.remove(&id);
            self.bookings.extend(booking.map(|booking| (id, booking)));
        }

        events.into_iter().for_each(|event| self.apply(event));
        assert!(self.engine.next_wake().is_none_or(|wake| wake > self.engine.now));
        self.recount();
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Application(changed) => {
                let asks = self.applications.remove(&changed.id).map(|before| before.asks);
                self.applications
                    .insert(changed.id, Application { asks: asks.unwrap_or_default(), ..changed });
            }
            Event::Asked { application, ask, .. } => {
                self.applications.get_mut(&application).unwrap().asks.push(ask)
            }
            Event::Started(container) => {
                let ask = &mut self.applications.get_mut(&container.application).unwrap().asks
                    [container.ask];
                ask.waiting -= 1;
                ask.again.retain(|index| *index != container.index);
                self.containers.insert(container.id, container);
            }
            Event::Noticed { container, preempt_ms } => {
                self.containers.get_mut(&container).unwrap().preempt_ms = preempt_ms;
            }
            Event::Ended { container, at, exit } => {
                let container = self.containers.remove(&container).unwrap();
                if matches!(exit, Exit::Preempted | Exit::Lost) {
                    let ask = &mut self.applications.get_mut(&container.application).unwrap().asks
                        [container.ask];
                    ask.waiting += 1;
                    ask.again.push(container.index);
                }
                self.ended.push((container, at, exit));
            }
            Event::Node(record) => drop(self.records.insert(record.spec.name.clone(), record)),
            Event::NodeRemoved(name) => drop(self.records.remove(&name)),
        }
    }

    /// Replaces the engine with one that knows only what the events said.
    pub fn restart(&mut self) {
        let now = self.engine.now;
        let bookings =
            self.bookings.iter().map(|(id, booking)| (*id, Some(booking.clone()))).collect();
        let live = self.applications.values().filter(|application| application.finish.is_none());
        let snapshot = Snapshot {
            links: Default::default(),
            slice: Default::default(),
            applied: Default::default(),
            nodes: self.records.values().cloned().collect(),
            maintenance: self.engine.maintenance.clone(),
            calendar: CalendarRecords {
                reservations: self.reservations.clone(),
                bookings,
                events: Vec::new(),
            },
            last_maintenance: self.engine.last_maintenance,
            applications: live
                .map(|live| (live.clone(), self.live(live.id).cloned().collect()))
                .collect(),
            last_reservation: self.reservations.keys().max().copied().unwrap_or_default(),
            last_application: self.engine.last_application,
            last_container: (self.containers.keys().copied())
                .chain(self.ended.iter().map(|(container, ..)| container.id))
                .max()
                .unwrap_or_default(),
        };
        self.engine =
            Engine::restore(self.engine.scheduler.cluster().clone(), snapshot, now).unwrap();
        // The totals count from here.
        self.applications.retain(|_, application| application.finish.is_none());
        self.ended.clear();
        self.settle();
    }

    /// Wakes whenever the engine asks to, as the server does.
    pub fn until_ms(&mut self, end: Millis) {
        while let Some(wake) = self.engine.next_wake().filter(|wake| *wake < end) {
            self.engine.advance(wake);
            self.settle();
        }
        let idle = self.engine.next_wake() != Some(end);
        self.engine.advance(end);
        if idle {
            assert_eq!(
                self.engine.settle(),
                Changes::default(),
                "it should have asked to be woken"
            );
        } else {
            self.settle();
        }
    }

    pub fn until(&mut self, second: Millis) {
        self.until_ms(second * SECOND);
    }

    pub fn try_reserve(
        &mut self,
        skyline: Skyline,
        size: Resources,
        (arrival, deadline): (Millis, Millis),
        placement: Placement,
    ) -> Result<ReservationId, EngineError> {
        let demand = Demand::whole(&skyline, vec![size]).unwrap();
        self.book(Definition { placement, ..once(demand, arrival..deadline) })
    }

    pub fn book(&mut self, definition: Definition) -> Result<ReservationId, EngineError> {
        let accepted = self.engine.reserve(None, definition, false);
        self.settle();
        accepted.map(|accepted| accepted.reservation.id)
    }

    /// Books steps of `(seconds, slots)` at exactly one time.
    pub fn reserve(&mut self, start: Millis, steps: &[(Millis, u64)]) -> ReservationId {
        let window = (start, start + steps.iter().map(|(seconds, _)| seconds).sum::<Millis>());
        self.try_reserve(shape(steps), slots(1), window, Placement::Earliest).unwrap()
    }

    pub fn try_submit(
        &mut self,
        who: Submission,
        request: Request,
    ) -> Result<ApplicationId, EngineError> {
        let id =
            self.engine.submit(Submission { name: "work".into(), requests: vec![request], ..who });
        self.settle();
        id
    }

    pub fn submit(&mut self, request: Request) -> ApplicationId {
        self.try_submit(Submission::default(), request).unwrap()
    }

    pub fn submit_in(&mut self, reservation: ReservationId, request: Request) -> ApplicationId {
        self.try_submit(
            Submission { reservation: Some(reservation), ..Submission::default() },
            request,
        )
        .unwrap()
    }

    /// `place` is a queue, or `user@queue`.
    pub fn submit_to(&mut self, place: &str, request: Request) -> ApplicationId {
        let (user, queue) =
            place.split_once('@').map_or((None, place), |(u, q)| (Some(u.into()), q));
        self.try_submit(
            Submission { queue: Some(queue.into()), user, ..Submission::default() },
            request,
        )
        .unwrap()
    }

    pub fn finish(&mut self, id: ApplicationId) {
        self.engine.finish(id, Outcome::Succeeded).unwrap();
        self.settle();
    }

    /// Gives back an application's oldest container.
    pub fn release_one(&mut self, id: ApplicationId) {
        let container = self.live(id).next().unwrap().id;
        self.engine.release(id, container).unwrap();
        self.settle();
    }

    /// From an agent with four slots.
    pub fn heartbeat(&mut self, name: &str, ended: &[(ContainerId, Exit)]) {
        let node =
            NodeSpec { name: name.into(), rack: "/agents".into(), label: None, capacity: slots(4) };
        let report = |(id, exit): &(ContainerId, Exit)| {
            let start_ms = self.containers.get(id).map_or(0, |container| container.start_ms);
            (
                *id,
                start_ms,
                Ending {
                    exit: *exit,
                    exit_code: Some(3),
                    peak_memory_mb: 1,
                    cpu_ms: None,
                    ago_ms: 0,
                },
            )
        };
        let ended: Vec<_> = ended.iter().map(report).collect();
        self.engine.heartbeat(node, format!("agent of {name}"), ended).unwrap();
        self.settle();
    }

    pub fn live(&self, id: ApplicationId) -> impl Iterator<Item = &Container> {
        self.containers.values().filter(move |container| container.application == id)
    }

    pub fn nodes_of(&self, id: ApplicationId) -> Vec<&str> {
        self.live(id).map(|container| &*container.node).collect()
    }

    pub fn held<const N: usize>(&self, ids: [ApplicationId; N]) -> [usize; N] {
        ids.map(|id| self.live(id).count())
    }

    pub fn noticed(&self) -> usize {
        self.containers.values().filter(|container| container.preempt_ms.is_some()).count()
    }

    pub fn preempted(&self) -> usize {
        self.ended.iter().filter(|(.., exit)| *exit == Exit::Preempted).count()
    }

    pub fn reason(&self, id: ApplicationId) -> Reason {
        self.engine.explain(id).unwrap()[0].reason
    }

    pub fn metrics(&self, queue: &str) -> QueueMetrics {
        self.engine.scheduler.metrics().into_iter().find(|own| own.queue == queue).unwrap()
    }

    /// What is booked at this moment.
    pub fn booked(&self, id: BookingId) -> Resources {
        self.bookings[&id].guarantee().at(self.engine.now)
    }

    pub fn start_second(&self, reservation: ReservationId) -> Millis {
        self.bookings[&BookingId { reservation, occurrence: 0 }].start_ms / SECOND
    }
}

//! Scenarios on a virtual clock. The books are recounted from the events after every step.

use proptest::prelude::*;

use super::*;
use crate::model::time::SECOND;
use crate::model::{Job, Skyline};
use crate::scheduler::{ApplicationState, Ask, NodeGroup, Queue, unhindered};
use crate::testing::{seeded, shape, slots};

/// Two racks of one node, with four slots each.
fn cluster() -> Cluster {
    let node = |name: &str| NodeGroup {
        name: name.into(),
        count: None,
        rack: Some(format!("/{name}")),
        resources: slots(4),
    };
    let queue = Queue { capacity: 100.0, reservable: true };
    Cluster { nodes: vec![node("a"), node("b")], queues: [("batch".into(), queue)].into() }
}

fn request(containers: u64) -> Request {
    Request { containers, resources: slots(1), ..Request::default() }
}

struct World {
    engine: Engine,
    applications: BTreeMap<ApplicationId, Application>,
    containers: BTreeMap<ContainerId, Container>,
    preempted: usize,
}

impl World {
    fn new() -> Self {
        let snapshot = Snapshot {
            reservations: Vec::new(),
            applications: Vec::new(),
            last_reservation: ReservationId(0),
            last_application: ApplicationId(0),
            last_container: ContainerId(0),
        };
        let engine = Engine::restore(&cluster(), snapshot, 0).unwrap();
        Self { engine, applications: BTreeMap::new(), containers: BTreeMap::new(), preempted: 0 }
    }

    fn settle(&mut self) {
        for event in self.engine.take_changes().events {
            match event {
                Event::Application(changed) => drop(self.applications.insert(changed.id, changed)),
                Event::Started(container) => drop(self.containers.insert(container.id, container)),
                Event::Ended { container, exit, .. } => {
                    self.containers.remove(&container).unwrap();
                    self.preempted += usize::from(exit == Exit::Preempted);
                }
                Event::Asked { .. } => {}
            }
        }
        for node in self.engine.nodes() {
            let held = self.containers.values().filter(|held| held.node == node.name);
            assert_eq!(
                held.fold(node.free.clone(), |sum, held| sum.plus(&held.resources)),
                node.capacity
            );
        }
    }

    /// Wakes whenever the engine asks to, as the server does.
    fn until(&mut self, second: Millis) {
        while let Some(wake) = self.engine.next_wake().filter(|wake| *wake < second * SECOND) {
            self.engine.advance(wake);
        }
        self.engine.advance(second * SECOND);
        self.settle();
    }

    fn reserve(
        &mut self,
        steps: &[(Millis, u64)],
        (arrival, deadline): (Millis, Millis),
        placement: Placement,
    ) -> Result<ReservationId, Refusal> {
        let definition = Definition {
            pipeline: "etl".into(),
            queue: "batch".into(),
            user: None,
            arrival_ms: arrival * SECOND,
            deadline_ms: deadline * SECOND,
            placement,
            skyline: shape(steps),
            container_sizes: vec![slots(1)],
        };
        self.engine.reserve(definition).map(|reservation| reservation.id)
    }

    fn try_submit(
        &mut self,
        reservation: Option<ReservationId>,
        request: Request,
    ) -> Result<ApplicationId, Refusal> {
        let (name, queue, requests) = ("work".into(), None, vec![request]);
        let id = self.engine.submit(Submission {
            name,
            queue,
            reservation,
            requests,
            ..Submission::default()
        });
        self.settle();
        id
    }

    fn submit(&mut self, reservation: Option<ReservationId>, request: Request) -> ApplicationId {
        self.try_submit(reservation, request).unwrap()
    }

    fn nodes_of(&self, id: ApplicationId) -> Vec<&str> {
        let held = self.containers.values().filter(|container| container.application == id);
        held.map(|container| container.node.as_str()).collect()
    }

    fn held(&self, id: ApplicationId) -> usize {
        self.nodes_of(id).len()
    }

    fn start_second(&self, id: ReservationId) -> Millis {
        self.engine.reservations[&id].start_ms / SECOND
    }
}

#[test]
fn reserved_work_follows_its_skyline_ahead_of_unreserved_work() {
    let mut world = World::new();
    let filler = world.submit(None, request(8));
    let booking = world.reserve(&[(10, 2), (10, 5)], (0, 60), Placement::Earliest).unwrap();
    let reserved = world.submit(Some(booking), request(7));
    assert_eq!((world.held(reserved), world.held(filler)), (2, 6));
    world.until(10);
    assert_eq!((world.held(reserved), world.held(filler), world.preempted), (5, 3, 5));
    assert!(world.applications[&reserved].throttled);

    world.engine.finish(reserved, Outcome::Succeeded).unwrap();
    world.settle();
    assert_eq!(world.held(filler), 8, "what was preempted is asked for again");
}

#[test]
fn applications_go_on_as_ordinary_work_when_their_reservation_is_over() {
    let mut world = World::new();
    let ending = world.reserve(&[(10, 1)], (0, 10), Placement::Earliest).unwrap();
    let cancelled = world.reserve(&[(99, 1)], (0, 99), Placement::Earliest).unwrap();
    let (first, second) =
        (world.submit(Some(ending), request(3)), world.submit(Some(cancelled), request(3)));
    world.until(10);
    assert_eq!((world.held(first), world.held(second)), (3, 1));
    world.engine.cancel(cancelled).unwrap();
    assert_eq!(world.try_submit(Some(ending), request(1)), Err(Refusal::ReservationOver(ending)));
    assert_eq!(world.held(second), 3);
}

#[test]
fn an_early_application_moves_its_booking_forward_only_where_there_is_room() {
    let mut world = World::new();
    world.reserve(&[(20, 8)], (0, 20), Placement::Earliest).unwrap();
    let booking = world.reserve(&[(10, 4)], (0, 100), Placement::Latest).unwrap();
    assert_eq!(world.start_second(booking), 90);
    let early = world.submit(Some(booking), request(4));
    assert_eq!((world.start_second(booking), world.held(early)), (20, 0));
    world.until(20);
    assert_eq!(world.held(early), 4);
    assert!(!world.applications[&early].throttled, "waiting to start is not throttling");
}

#[test]
fn a_late_application_moves_its_booking_back_as_far_as_the_deadline_allows() {
    for (submitted, start) in [(30, 30), (95, 90)] {
        let mut world = World::new();
        let booking = world.reserve(&[(10, 4)], (0, 100), Placement::Earliest).unwrap();
        world.until(submitted);
        let late = world.submit(Some(booking), request(8));
        assert_eq!((world.start_second(booking), world.held(late)), (start, 4));
    }
}

#[test]
fn timed_containers_run_in_waves_and_end_their_application() {
    let mut world = World::new();
    let id = world.submit(None, Request { duration_ms: Some(10 * SECOND), ..request(20) });
    world.until(29);
    assert_eq!((world.applications[&id].state(), world.held(id)), (ApplicationState::Running, 4));
    world.until(99);
    assert_eq!(world.applications[&id].finish, Some((30 * SECOND, Outcome::Succeeded)));
}

#[test]
fn a_throttled_application_wanted_its_work_as_wide_as_the_cluster_allows() {
    let mut world = World::new();
    let booking = world.reserve(&[(99, 2)], (0, 99), Placement::Earliest).unwrap();
    let id = world.submit(Some(booking), Request { duration_ms: Some(10 * SECOND), ..request(12) });
    world.until(99);
    let application = &world.applications[&id];
    assert_eq!(application.finish, Some((60 * SECOND, Outcome::Succeeded)));

    let width = |ask: &Ask| world.engine.width("batch", &ask.request.resources);
    let wanted =
        Job::default().holding(unhindered(application, vec![vec![10 * SECOND; 12]], width));
    assert_eq!(wanted.unwrap().skyline(0).unwrap(), shape(&[(10, 8), (10, 4)]));
}

#[test]
fn a_gang_starts_and_is_preempted_whole() {
    let mut world = World::new();
    let small = world.submit(None, Request { duration_ms: Some(5 * SECOND), ..request(2) });
    let gang = world.submit(None, Request { gang: true, ..request(8) });
    assert_eq!((world.held(small), world.held(gang)), (2, 0));
    world.until(5);
    assert_eq!(world.held(gang), 8);
    let booking = world.reserve(&[(10, 1)], (0, 60), Placement::Earliest).unwrap();
    let reserved = world.submit(Some(booking), request(1));
    assert_eq!((world.held(reserved), world.held(gang)), (1, 0));
}

#[test]
fn preemption_spares_containers_whose_room_would_not_help() {
    let mut world = World::new();
    let on =
        |host: &str, containers| Request { hosts: [host.into()].into(), ..request(containers) };
    let large = world.submit(None, Request { resources: slots(3), ..on("a", 1) });
    let elsewhere = world.submit(None, on("b", 4));
    let young = world.submit(None, on("a", 1));
    let booking = world.reserve(&[(10, 3)], (0, 60), Placement::Earliest).unwrap();
    let strict = Request { resources: slots(3), relax_locality: Some(false), ..on("a", 1) };
    let reserved = world.submit(Some(booking), strict);
    assert_eq!([reserved, large, elsewhere, young].map(|id| world.held(id)), [1, 0, 4, 1]);
}

#[test]
fn locality_is_a_preference_unless_it_is_strict() {
    let mut world = World::new();
    let on_b = Request { racks: ["/b".into()].into(), ..request(3) };
    let strict = Request { relax_locality: Some(false), ..on_b.clone() };
    let (first, second, third) =
        (world.submit(None, on_b.clone()), world.submit(None, on_b), world.submit(None, strict));
    assert_eq!(world.nodes_of(first), ["b", "b", "b"]);
    assert_eq!(world.nodes_of(second), ["b", "a", "a"]);
    assert_eq!(world.held(third), 0);
}

#[test]
fn a_reservation_must_fit_the_nodes_and_not_only_their_sum() {
    let size = Resources::new(2500, 1000);
    let definition = |containers| Definition {
        pipeline: "etl".into(),
        queue: "batch".into(),
        user: None,
        arrival_ms: 0,
        deadline_ms: SECOND,
        placement: Placement::Earliest,
        skyline: Skyline::from_intervals([(0..SECOND, size.times(containers).unwrap())]).unwrap(),
        container_sizes: vec![size.clone()],
    };
    let mut engine = World::new().engine;
    assert!(matches!(
        engine.reserve(definition(3)),
        Err(Refusal::FitsNoNode { containers: 3, .. })
    ));
    assert!(engine.reserve(definition(2)).is_ok());
}

#[test]
fn what_can_never_run_is_refused_at_submission() {
    let mut world = World::new();
    let too_wide = Request { resources: slots(5), ..request(1) };
    let too_many = Request { gang: true, ..request(9) };
    for request in [too_wide, too_many] {
        assert!(matches!(world.try_submit(None, request), Err(Refusal::FitsNoNode { .. })));
    }
    assert!(matches!(world.try_submit(None, request(1_000_000_000)), Err(Refusal::Invalid(_))));
    assert!(world.applications.is_empty());
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_reservation_gets_what_it_booked_and_wants(
        steps in prop::collection::vec((any::<bool>(), 1..7u64, 1..7u64, 1..9i64, 0..4i64), 1..30),
    ) {
        let mut world = World::new();
        let mut second = 0;
        for (reserved, booked, asked, length, pause) in steps {
            let steps = [(length, booked), (length, 7 - booked)];
            let booking = reserved.then(|| world.reserve(&steps, (second, second + 30), Placement::LowestCost));
            let duration_ms = Some(length * 1500);
            world.submit(booking.and_then(Result::ok), Request { duration_ms, ..request(asked) });
            second += pause;
            world.until(second);

            for id in world.applications.keys() {
                let Some(application) = world.engine.scheduler.application(*id) else { continue };
                let open = application.reservation.and_then(|id| world.engine.reservations.get(&id));
                let Some(Reservation { definition, start_ms, .. }) = open else { continue };
                let booked = slots(1).count_in(&definition.skyline.at(second * SECOND - start_ms));
                prop_assert!(application.waiting() == 0 || world.held(*id) as u64 >= booked);
            }
        }
    }
}

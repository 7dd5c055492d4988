//! Applications whose first requests start all at once.

use super::*;

/// A driver of one slot, and executors of two.
fn spark(executors: u64, seconds: Option<Millis>) -> Vec<Request> {
    let duration_ms = seconds.map(|seconds| seconds * SECOND);
    let driver = Request { duration_ms, ..request(1) };
    vec![driver.clone(), Request { containers: executors, resources: slots(2), ..driver }]
}

impl World {
    fn try_together(
        &mut self,
        who: Submission,
        requests: Vec<Request>,
    ) -> Result<ApplicationId, EngineError> {
        let id = self.engine.submit(Submission {
            name: "spark".into(),
            together: true,
            requests,
            ..who
        });
        self.settle();
        id
    }

    fn together(&mut self, requests: Vec<Request>) -> ApplicationId {
        self.try_together(Submission::default(), requests).unwrap()
    }
}

#[test]
fn no_driver_starts_without_its_executors() {
    let mut world = World::new();
    let all = [(); 4].map(|()| world.together(spark(3, Some(10))));
    for (turn, expected) in
        [[4, 0, 0, 0], [0, 4, 0, 0], [0, 0, 4, 0], [0, 0, 0, 4]].iter().enumerate()
    {
        world.until(10 * turn as Millis + 1);
        assert_eq!(&world.held(all), expected);
        world.restart();
    }
}

#[test]
fn later_requests_wait_for_the_first_and_then_go_alone() {
    let mut world = World::new();
    let (other, spark) = (world.submit(request(2)), world.together(spark(3, None)));
    world.engine.ask(spark, vec![request(2)]).unwrap();
    world.settle();
    assert_eq!((world.held([spark]), world.reason(spark)), ([0], Reason::NoRoom));
    assert!(world.engine.explain(spark).unwrap()[0].detail.contains("start together"));
    world.finish(other);
    assert_eq!(world.held([spark]), [5]);
}

#[test]
fn a_stream_of_small_work_does_not_starve_it() {
    let mut world = World::new();
    world.submit(timed(4, 7));
    let spark = world.together(spark(3, None));
    for second in 1..12 {
        world.submit(timed(1, 9));
        world.until(second);
    }
    assert_eq!(world.applications[&spark].start_ms, Some(7 * SECOND));
}

#[test]
fn a_booking_or_a_guarantee_makes_room_for_all_of_it_at_once() {
    let queues =
        "queues = { batch = { capacity = 90, reservable = true }, rest = { capacity = 10 } }";
    for (is_booked, second) in [(true, 5), (false, 15)] {
        let mut world = World::with(queues);
        let other = world.submit_to("rest", request(8));
        let reservation = is_booked.then(|| world.reserve(0, &[(60, 5)]));
        let who = Submission { reservation, queue: Some("batch".into()), ..Submission::default() };
        let spark = world.try_together(who, spark(2, None)).unwrap();
        world.until(second - 1);
        assert_eq!((world.held([spark]), world.noticed()), ([0], 5));
        world.until(second);
        assert_eq!(world.held([spark, other]), [3, 3]);
    }
}

#[test]
fn what_could_never_start_together_is_refused() {
    let refusal = World::new().try_together(Submission::default(), spark(4, None));
    assert_eq!(refusal, Err(Unfit::NodesTogether.into()));
    let mut capped = World::with("queues.batch = { capacity = 50, max_capacity = 50 }");
    let refusal = capped.try_together(Submission::default(), spark(2, None));
    assert!(matches!(refusal, Err(EngineError::Unfit(Unfit::Maximum { .. }))));
}

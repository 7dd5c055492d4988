//! Reserved work: lending, taking back, backfill and alignment.

use super::*;
use crate::model::Resource;

#[test]
fn lent_room_is_taken_back_in_time_for_each_rise() {
    let mut world = World::new();
    let filler = world.submit(request(8));
    let booking = world.reserve(20, &[(10, 2), (10, 5)]);
    let reserved = world.submit_in(booking, request(7));
    world.until(14);
    assert_eq!((world.noticed(), world.reason(reserved)), (0, Reason::ReservationNotStarted));
    world.until(15);
    assert_eq!((world.noticed(), world.held([reserved, filler])), (2, [0, 8]));
    world.until(20);
    assert_eq!((world.noticed(), world.held([reserved, filler])), (0, [2, 6]));
    world.until(29);
    assert_eq!((world.noticed(), world.reason(reserved)), (3, Reason::Preempting));
    world.until(30);
    assert_eq!((world.preempted(), world.held([reserved, filler])), (5, [5, 3]));

    world.finish(reserved);
    assert_eq!(world.held([filler]), [8], "what was preempted is asked for again");
}

#[test]
fn demand_that_comes_unannounced_waits_no_longer_than_the_grace_period() {
    let mut world = World::new();
    let filler = world.submit(request(8));
    let booking = world.reserve(0, &[(60, 3)]);
    world.until(10);
    assert_eq!(world.noticed(), 0, "room that nobody asks for stays lent");
    let reserved = world.submit_in(booking, request(3));
    world.release_one(filler);
    assert_eq!((world.held([reserved]), world.noticed()), ([1], 3));
    world.until(15);
    assert_eq!((world.held([reserved, filler]), world.preempted()), ([3, 5], 2));
}

#[test]
fn notice_is_withdrawn_when_the_room_is_no_longer_wanted() {
    let mut world = World::new();
    let filler = world.submit(request(8));
    let booking = world.reserve(0, &[(60, 3)]);
    let reserved = world.submit_in(booking, request(3));
    assert_eq!(world.noticed(), 3);
    world.finish(reserved);
    assert_eq!(world.noticed(), 0);
    world.until(60);
    assert_eq!((world.held([filler]), world.preempted()), ([8], 0));
}

#[test]
fn the_work_that_is_lost_is_the_least_that_makes_room() {
    let mut world = World::with("timing.preemption_grace = '0s'");
    let old = world.submit(request(4));
    world.until(100);
    let small = world.submit(request(1));
    world.until(150);
    let large = world.submit(Request { resources: slots(3), ..request(1) });
    world.until(200);
    // One slot for 100 s is less than three for 50 s, though the large one is younger.
    let first = world.reserve(200, &[(60, 1)]);
    world.submit_in(first, request(1));
    assert_eq!(world.held([old, small, large]), [4, 0, 1]);
    let second = world.reserve(200, &[(60, 3)]);
    world.submit_in(second, request(3));
    assert_eq!(world.held([old, small, large]), [4, 0, 0]);
}

#[test]
fn a_container_that_ends_in_time_by_itself_is_waited_for() {
    let mut world = World::new();
    let (ending, young) = (world.submit(timed(4, 20)), world.submit(request(4)));
    world.until(18);
    let booking = world.reserve(18, &[(60, 4)]);
    let reserved = world.submit_in(booking, request(4));
    assert_eq!(world.noticed(), 0);
    world.until(20);
    assert_eq!((world.held([reserved, ending, young]), world.preempted()), ([4, 0, 4], 0));
}

#[test]
fn preemption_spares_containers_whose_room_would_not_help() {
    let mut world = World::new();
    let on = |host: &str, count| Request { hosts: [host.into()].into(), ..request(count) };
    let large = world.submit(Request { resources: slots(3), ..on("a", 1) });
    let (elsewhere, young) = (world.submit(on("b", 4)), world.submit(on("a", 1)));
    let booking = world.reserve(0, &[(10, 3)]);
    let strict = Request { resources: slots(3), relax_locality: Some(false), ..on("a", 1) };
    let reserved = world.submit_in(booking, strict);
    world.until(5);
    assert_eq!(world.held([reserved, large, elsewhere, young]), [1, 0, 4, 1]);
}

#[test]
fn a_booking_takes_from_borrowers_before_queues_within_their_guarantee() {
    let queues = "queues = { batch = { capacity = 50, reservable = true }, web.capacity = 50 }";
    let mut world = World::with(queues);
    let own = world.submit_to("batch", request(4));
    world.until(100);
    let younger = world.submit_to("web", request(4));
    let booking = world.reserve(100, &[(60, 2)]);
    let reserved = world.submit_in(booking, request(2));
    world.until(105);
    assert_eq!(world.held([reserved, own, younger]), [2, 2, 4]);
}

#[test]
fn reserved_work_borrows_idle_room_and_gives_that_back_first() {
    let mut world = World::new();
    let (first, second) = (world.reserve(0, &[(60, 2)]), world.reserve(0, &[(60, 6)]));
    let greedy = world.submit_in(first, request(8));
    assert_eq!(world.held([greedy]), [8]);
    let other = world.submit_in(second, request(8));
    world.until(30);
    assert_eq!((world.held([greedy, other]), world.preempted()), ([2, 6], 6));
}

#[test]
fn work_with_a_duration_starts_only_where_it_can_finish() {
    let mut world = World::new();
    let booking = world.reserve(30, &[(10, 6)]);
    let long = world.submit(timed(4, 60));
    assert_eq!(world.reason(long), Reason::WouldBePreempted);
    let short = world.submit(timed(6, 30));
    assert_eq!(world.held([long, short]), [2, 6]);
    let reserved = world.submit_in(booking, timed(6, 10));
    world.until(30);
    assert_eq!(world.held([long, reserved]), [2, 6]);
    world.until(40);
    assert_eq!((world.held([long]), world.preempted()), ([4], 0));
}

#[test]
fn stating_a_duration_does_not_mean_waiting_for_ever() {
    let mut world = World::new();
    (1..20).for_each(|number| _ = world.reserve(number * 20, &[(5, 2)]));
    world.submit(request(7));
    let honest = world.submit(timed(1, 50));
    world.until(49);
    assert_eq!(world.held([honest]), [0]);
    world.until(50);
    assert_eq!(world.held([honest]), [1]);
}

#[test]
fn applications_go_on_as_ordinary_work_when_their_reservation_is_over() {
    let mut world = World::new();
    let (ending, cancelled) = (world.reserve(0, &[(10, 4)]), world.reserve(0, &[(99, 4)]));
    let (first, second) =
        (world.submit_in(ending, request(4)), world.submit_in(cancelled, request(4)));
    world.until(10);
    world.engine.cancel(cancelled).unwrap();
    let late = Submission { reservation: Some(ending), ..Submission::default() };
    assert_eq!(world.try_submit(late, request(1)), Err(CalendarError::Over(ending).into()));
    assert_eq!(world.held([first, second]), [4, 4]);

    let next = world.reserve(10, &[(60, 8)]);
    let reserved = world.submit_in(next, request(8));
    world.until(15);
    assert_eq!(world.held([first, second, reserved]), [0, 0, 8]);
}

#[test]
fn a_run_that_overruns_is_not_preempted_while_its_booking_can_be_extended() {
    let mut world =
        World::with("queues = { batch = { capacity = 50, reservable = true }, web.capacity = 50 }");
    let booking =
        world.try_reserve(shape(&[(100, 4)]), slots(1), (0, 300), Placement::Earliest).unwrap();
    let slow = world.submit_in(booking, request(4));
    let other = world.submit_to("web", request(4));
    world.until(200);
    let rival =
        world.try_reserve(shape(&[(50, 4)]), slots(1), (0, 300), Placement::Earliest).unwrap();
    let waiting = world.submit_in(rival, request(4));
    let start = world.start_second(rival);
    world.until(start - 1);
    assert!(start > 200 && world.held([slow, waiting]) == [4, 0]);
    world.until(start + 1);
    assert_eq!(world.held([slow, waiting, other]), [0, 4, 4]);
}

#[test]
fn an_application_joins_the_reservation_that_is_open_for_its_pipeline() {
    let mut world = World::new();
    let booking = world.reserve(1000, &[(10, 4)]);
    let joined = [0, 999].map(|second| {
        world.until(second);
        let of_pipeline = Submission { pipeline: Some("etl".into()), ..Submission::default() };
        let id = world.try_submit(of_pipeline, request(1)).unwrap();
        world.applications[&id].booking.map(|joined| joined.reservation)
    });
    assert_eq!(joined, [None, Some(booking)]);
}

#[test]
fn an_early_application_moves_its_booking_forward_only_where_there_is_room() {
    let mut world = World::new();
    world.reserve(0, &[(20, 8)]);
    let booking =
        world.try_reserve(shape(&[(10, 4)]), slots(1), (0, 100), Placement::Latest).unwrap();
    assert_eq!(world.start_second(booking), 90);
    let early = world.submit_in(booking, request(4));
    assert_eq!((world.start_second(booking), world.held([early])), (20, [0]));
    world.until(20);
    assert_eq!(world.held([early]), [4]);
    assert!(!world.applications[&early].throttled, "waiting to start is not throttling");
}

#[test]
fn a_late_application_moves_its_booking_back_as_far_as_the_deadline_allows() {
    for (submitted, start) in [(30, 30), (95, 90)] {
        let mut world = World::new();
        let booking =
            world.try_reserve(shape(&[(10, 4)]), slots(1), (0, 100), Placement::Earliest).unwrap();
        world.until(submitted);
        let late = world.submit_in(booking, request(4));
        assert_eq!((world.start_second(booking), world.held([late])), (start, [4]));
    }
}

#[test]
fn a_reservation_must_fit_the_nodes_and_not_only_their_sum() {
    let size = slots(1).with(&Resource::Memory, 2500);
    let mut world = World::new();
    let mut reserve = |containers| {
        let skyline = Skyline::from_intervals([(0..SECOND, size.times(containers).unwrap())]);
        world.try_reserve(skyline.unwrap(), size.clone(), (0, 1), Placement::Earliest)
    };
    assert!(reserve(3).unwrap_err().to_string().contains("in whole containers on the nodes"));
    assert!(reserve(2).is_ok());
}

//! How deadlines and earlier runs decide who starts, and who makes way.

use super::*;
use crate::estimate::RunProfile;
use crate::model::time::Timestamp;
use crate::testing::run;

/// Its pipeline's one earlier run held `count` slots for so many seconds.
fn known(seconds: Millis, count: u64) -> Submission {
    let profile = RunProfile::of(&[run(0, &[(seconds, count)])]);
    Submission { profile, ..Submission::default() }
}

fn due(second: Millis, who: Submission) -> Submission {
    Submission { deadline: Some(Timestamp(second * SECOND)), ..who }
}

fn gang(containers: u64) -> Request {
    Request { gang: true, ..request(containers) }
}

impl World {
    fn submit_as(&mut self, who: Submission, request: Request) -> ApplicationId {
        self.try_submit(who, request).unwrap()
    }

    fn explanation(&self, id: ApplicationId) -> String {
        self.engine.explain(id).unwrap().remove(0).detail
    }
}

#[test]
fn the_smallest_run_that_can_meet_its_deadline_goes_first_unless_another_has_priority() {
    let mut world = World::new();
    world.submit(request(4));
    let in_the_way = world.submit(request(4));
    let ordinary = world.submit(request(1));
    let hopeless = world.submit_as(due(50, known(60, 1)), request(1));
    let large = world.submit_as(due(900, known(200, 1)), request(1));
    let small = world.submit_as(due(900, known(100, 1)), request(1));
    let tight = world.submit_as(due(600, known(100, 1)), request(1));
    let important =
        world.submit_as(Submission { priority: 1, ..Submission::default() }, request(1));
    assert!(world.explanation(hopeless).contains("by its earlier runs it needs at least 1m"));
    assert!(world.explanation(ordinary).contains("deadline goes first"));
    world.restart();
    for next in [important, tight, small, large] {
        world.release_one(in_the_way);
        assert_eq!(world.held([next]), [1]);
    }
    world.finish(large);
    world.finish(small);
    assert_eq!(world.held([ordinary, hopeless]), [1, 1]);
}

#[test]
fn work_that_passes_its_deadline_loses_its_place() {
    let mut world = World::with("queues.batch = { capacity = 100 }");
    let in_the_way = world.submit(request(8));
    let (ordinary, late) =
        (world.submit(request(1)), world.submit_as(due(10, known(1, 1)), request(1)));
    world.until(20);
    world.release_one(in_the_way);
    assert_eq!((world.held([ordinary, late]), world.preempted()), ([1, 0], 0));
}

#[test]
fn ordinary_work_keeps_a_share_however_much_is_urgent() {
    let mut world = World::new();
    let urgent = world.submit_as(due(9000, known(10, 1000)), timed(1000, 10));
    let ordinary = world.submit(request(8));
    world.until(35);
    assert_eq!(world.held([urgent, ordinary]), [7, 1]);
}

#[test]
fn a_gang_waits_for_as_long_as_its_deadline_allows_and_then_preempts() {
    let mut world = World::new();
    let important =
        world.submit_as(Submission { priority: 1, ..Submission::default() }, request(2));
    let ordinary = world.submit(request(6));
    let urgent = world.submit_as(due(1000, known(100, 4)), gang(4));
    world.until(844);
    assert_eq!(world.noticed(), 0);
    world.until(850);
    assert_eq!(world.held([important, ordinary, urgent]), [2, 2, 4]);
}

#[test]
fn work_that_can_start_bit_by_bit_preempts_for_one_container_only() {
    let mut world = World::new();
    let ordinary = world.submit(request(8));
    let urgent = world.submit_as(due(100, Submission::default()), request(4));
    world.until(60);
    assert_eq!(world.held([ordinary, urgent]), [7, 1]);
}

#[test]
fn a_booking_takes_from_ordinary_work_before_younger_urgent_work() {
    let mut world = World::new();
    let ordinary = world.submit(request(4));
    world.until(20);
    let urgent = world.submit_as(due(900, known(100, 4)), request(4));
    let reservation = world.reserve(20, &[(60, 2)]);
    world.submit_in(reservation, request(2));
    world.until(25);
    assert_eq!(world.held([ordinary, urgent]), [2, 4]);
}

#[test]
fn earlier_runs_let_work_backfill_and_never_end_it() {
    let mut world = World::new();
    world.submit_as(known(3600, 4), request(4));
    world.submit(gang(8));
    let long = world.submit_as(known(7200, 1), request(1));
    let (unknown, short) = (world.submit(request(1)), world.submit_as(known(1800, 1), request(1)));
    assert_eq!(world.held([long, unknown, short]), [0, 0, 1]);
    world.until(2000);
    assert_eq!(world.held([short]), [1]);
}

#[test]
fn work_that_would_probably_be_preempted_waits_but_no_longer_than_it_would_run() {
    let mut world = World::new();
    world.reserve(50, &[(10, 8)]);
    world.reserve(120, &[(10, 8)]);
    let (short, long) =
        (world.submit_as(known(40, 1), request(1)), world.submit_as(known(100, 1), request(1)));
    let urgent = world.submit_as(due(900, known(100, 1)), request(1));
    assert_eq!(
        (world.held([short, long, urgent]), world.reason(long)),
        ([1, 0, 1], Reason::WouldBePreempted)
    );
    assert!(world.explanation(long).contains("by its earlier runs it may take 1m 40s"));
    world.until(110);
    assert_eq!(world.applications[&long].start_ms, Some(100 * SECOND));
}

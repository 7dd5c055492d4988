//! Bookings after they are made: lost capacity, new estimates, and runs that are early or late.

use super::PlanEventKind::*;
use super::*;

fn resize(calendar: &mut Calendar, capacity: u64) {
    calendar.set_supply([(None, supply(1, capacity, BookingLimits::default()))].into());
    calendar.replan();
}

#[test]
fn lost_capacity_moves_what_it_can_and_then_drops_the_lowest_priority_and_newest() {
    let mut calendar = calendar(10);
    for (priority, deadline) in [(0, 100), (-1, 10), (0, 10), (0, 10), (1, 10)] {
        calendar
            .reserve(Definition { priority, ..once(whole(&[(10, 2)]), 0..deadline) }, false)
            .unwrap();
    }
    resize(&mut calendar, 8);
    assert_eq!(
        (calendar.starts(), calendar.told()),
        (vec![Some(10), Some(0), Some(0), Some(0), Some(0)], vec![(Moved, 1)])
    );
    resize(&mut calendar, 4);
    assert_eq!(
        (calendar.starts(), calendar.told()),
        (vec![Some(10), None, Some(0), None, Some(0)], vec![(Dropped, 4), (Dropped, 2)])
    );
    resize(&mut calendar, 6);
    assert_eq!(calendar.told(), [(Restored, 4)]);
    calendar.cancel(ReservationId(3)).unwrap();
    calendar.replan();
    assert_eq!(calendar.told(), [(Cancelled, 3), (Restored, 2)]);
}

#[test]
fn a_high_priority_takes_the_place_of_a_low_one_that_the_loss_did_not_touch() {
    let mut calendar = calendar(4);
    calendar.book(whole(&[(10, 4)]), 10..20).unwrap();
    calendar.reserve(Definition { priority: 1, ..once(whole(&[(10, 4)]), 0..20) }, false).unwrap();
    let away = [(slots(4), crate::model::StepFunction::constant(0..10 * SECOND, 1))].into();
    calendar.set_supply([(None, Supply { away, ..supply(1, 4, BookingLimits::default()) })].into());
    assert_eq!(calendar.starts(), [None, Some(10)]);
    assert_eq!(limit_of(calendar.book(whole(&[(5, 1)]), 0..5).unwrap_err()), Limit::Maintenance);
}

#[test]
fn a_booking_that_cannot_grow_stays_and_grows_when_there_is_room() {
    let mut calendar = calendar(8);
    let sizing = crate::testing::following();
    let id = calendar
        .reserve(Definition { sizing, ..once(whole(&[(100, 4)]), 0..110) }, false)
        .unwrap()
        .reservation
        .id;
    let other = calendar.book(whole(&[(100, 3)]), 0..100).unwrap().id.reservation;
    let follow = |calendar: &mut Calendar, steps: &[_]| {
        calendar.follow(id, whole(steps).into()).unwrap();
        calendar.replan();
        let booked = calendar.bookings_of(id).next().unwrap().guarantee();
        (booked, calendar.told())
    };
    assert_eq!(
        follow(&mut calendar, &[(101, 4)]),
        (shape(&[(100, 4)]), vec![]),
        "that is not material"
    );
    assert_eq!(follow(&mut calendar, &[(100, 5)]), (shape(&[(100, 5)]), vec![(Resized, 1)]));
    assert_eq!(follow(&mut calendar, &[(100, 6)]), (shape(&[(100, 5)]), vec![(GrowthRefused, 1)]));
    calendar.cancel(other).unwrap();
    assert_eq!(
        follow(&mut calendar, &[(100, 6)]),
        (shape(&[(100, 6)]), vec![(Cancelled, 2), (Resized, 1)])
    );
}

#[test]
fn the_last_job_to_succeed_frees_the_rest() {
    let mut calendar = calendar(4);
    let mut definition = once(whole(&[(100, 4)]), 0..100);
    definition.need.jobs = 2;
    let id = calendar.reserve(definition, false).unwrap().first.id;
    for (second, succeeded, freed) in [(10, true, false), (20, false, false), (30, true, true)] {
        calendar.join(id);
        calendar.pass(second * SECOND);
        calendar.leave(id, succeeded);
        assert_eq!(calendar.reserve(once(whole(&[(50, 4)]), 0..100), true).is_ok(), freed);
    }
    assert_eq!(
        calendar.current_booking("etl", |_| true),
        None,
        "another run is not part of this one"
    );
}

#[test]
fn a_run_that_is_behind_keeps_its_level_and_delays_the_rest_while_there_is_room() {
    let mut calendar = calendar(4);
    let id = calendar.book(whole(&[(50, 4), (50, 1)]), 0..200).unwrap().id;
    calendar.book(whole(&[(10, 3)]), 65..75).unwrap();
    calendar.join(id);
    let mut extend_if_behind = |second: Millis, wanted| {
        calendar.pass(second * SECOND);
        calendar.extend_if_behind(id, second * SECOND, || slots(wanted));
        (calendar.booking(id).unwrap().1.guarantee(), calendar.told())
    };
    assert_eq!(extend_if_behind(50, 1), (shape(&[(50, 4), (50, 1)]), vec![]));
    assert_eq!(extend_if_behind(50, 9), (shape(&[(60, 4), (50, 1)]), vec![(Extended, 1)]));
    assert_eq!(extend_if_behind(65, 4), (shape(&[(60, 4), (50, 1)]), vec![(AtRisk, 1)]));
    calendar.pass(200 * SECOND);
    assert_eq!(calendar.told(), [(Unused, 2), (DeadlineMissed, 1)]);
}

#[test]
fn a_dropped_booking_outlasts_its_partition_and_a_restart() {
    let mut calendar = calendar(4);
    let supplies = |label: Option<&str>| {
        [(label.map(String::from), supply(1, 4, BookingLimits::default()))].into()
    };
    calendar.set_supply(supplies(Some("gpu")));
    calendar
        .reserve(Definition { label: Some("gpu".into()), ..once(whole(&[(10, 4)]), 0..10) }, false)
        .unwrap();
    calendar.set_supply(supplies(None));
    let mut calendar = Calendar::restore(calendar.take_changes(), ReservationId(1), 0);
    for (label, start) in [(None, None), (Some("gpu"), Some(0))] {
        calendar.set_supply(supplies(label));
        calendar.replan();
        assert_eq!(calendar.starts(), [start]);
    }
}

#[test]
fn with_or_less_the_beginning_that_fits_is_booked_and_grows_when_it_can() {
    let mut calendar = calendar(4);
    let or_less = |seconds| Definition { or_less: true, ..once(whole(&[(seconds, 4)]), 0..80) };
    let length = |booking: &Booking| (booking.shape.length() / SECOND, booking.undersized);
    assert_eq!(length(&calendar.reserve(or_less(200), true).unwrap().first), (80, true));
    assert_eq!(length(&calendar.reserve(or_less(80), true).unwrap().first), (80, false));

    calendar.book(whole(&[(45, 1)]), 0..45).unwrap();
    assert_eq!(length(&calendar.reserve(or_less(80), false).unwrap().first), (30, true));
    assert_eq!(limit_of(calendar.reserve(or_less(80), false).unwrap_err()), Limit::Capacity);
    calendar.cancel(ReservationId(1)).unwrap();
    calendar.pass(0);
    assert_eq!(length(calendar.bookings_of(ReservationId(2)).next().unwrap()), (80, false));
}

#[test]
fn a_booking_that_keeps_its_run_waiting_moves_up_when_another_run_ends_early() {
    let mut calendar = calendar(4);
    let [first, second] = [(); 2].map(|()| calendar.book(whole(&[(100, 4)]), 0..500).unwrap().id);
    [first, second].into_iter().for_each(|id| calendar.join(id));
    calendar.pass(30 * SECOND);
    assert_eq!(calendar.starts(), [Some(0), Some(100)]);
    calendar.leave(first, true);
    calendar.pass(30 * SECOND);
    assert_eq!(calendar.starts(), [None, Some(30)]);
}

#[test]
fn the_counts_of_bookings_follow_each_change() {
    let mut calendar = calendar(8);
    let placed_and_dropped = |calendar: &Calendar| {
        let counts = calendar.booking_counts().bookings["batch"];
        (counts.placed, counts.dropped)
    };
    let booked = [(); 3].map(|()| calendar.book(whole(&[(60, 2)]), 60..120).unwrap().id);
    calendar.book(whole(&[(60, 4)]), 60..120).unwrap_err();
    assert_eq!(placed_and_dropped(&calendar), (3, 0));
    resize(&mut calendar, 4);
    assert_eq!(placed_and_dropped(&calendar), (2, 1));
    calendar.cancel(booked[0].reservation).unwrap();
    calendar.pass(SECOND);
    assert_eq!(placed_and_dropped(&calendar), (2, 0));
    calendar.pass(120 * SECOND);
    assert_eq!(placed_and_dropped(&calendar), (0, 0));
}

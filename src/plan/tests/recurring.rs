//! Reservations that repeat.

use super::*;
use crate::model::time::{DAY, HOUR, Timestamp};
use crate::testing::{at, repeating};

fn at_time(now: &str) -> Calendar {
    calendar_with(supply(1, 4, BookingLimits::default()), at(now))
}

/// The whole cluster for an hour, with no slack.
fn daily(hour: u8, zone: &str) -> Definition {
    repeating(whole(&[(3600, 4)]), &format!("0 {hour} * * *"), zone, HOUR)
}

#[test]
fn two_reservations_that_collide_only_after_a_clock_change_are_caught() {
    // 02:00 in London is 01:00 UTC in summer, and 02:00 UTC in winter.
    for (hour, near, far, first_clash) in [
        (1, "2027-03-10T12:00:00Z", "2027-01-10T12:00:00Z", "2027-03-28T01:00:00Z"),
        (2, "2027-10-10T12:00:00Z", "2027-08-10T12:00:00Z", "2027-10-31T02:00:00Z"),
    ] {
        let mut calendar = at_time(near);
        calendar.reserve(daily(hour, "UTC"), false).unwrap();
        let refusal = no_room(calendar.reserve(daily(2, "Europe/London"), false).unwrap_err());
        assert_eq!(
            (refusal.arrival, refusal.competing.len()),
            (Some(Timestamp(at(first_clash))), 1)
        );

        // Beyond the horizon it is accepted, and the newer one hears of it 35 days ahead.
        let mut calendar = at_time(far);
        calendar.reserve(daily(hour, "UTC"), false).unwrap();
        calendar.reserve(daily(2, "Europe/London"), false).unwrap();
        calendar.pass(at(first_clash) - 35 * DAY - 1);
        assert!(calendar.told().iter().all(|(kind, _)| !kind.is_warning()));
        calendar.pass(at(first_clash) - 35 * DAY);
        assert_eq!(calendar.told(), [(PlanEventKind::Dropped, 2)]);
        let dropped = calendar.bookings_of(ReservationId(2)).next_back().unwrap();
        assert_eq!(
            (dropped.status, dropped.window.start),
            (BookingStatus::Dropped, at(first_clash))
        );
    }
}

#[test]
fn the_horizon_rolls_on_and_leaves_out_what_passed_while_no_server_ran() {
    let mut calendar = at_time("2027-01-01T00:00:00Z");
    let id = calendar.reserve(daily(2, "UTC"), false).unwrap().reservation.id;
    calendar.pass(at("2027-06-01T12:00:00Z"));
    let arrivals: Vec<_> = calendar.bookings_of(id).map(|booking| booking.window.start).collect();
    assert_eq!(
        arrivals,
        (0..35).map(|day| at("2027-06-02T02:00:00Z") + day * DAY).collect::<Vec<_>>()
    );
}

#[test]
fn a_short_period_is_booked_a_thousand_ahead() {
    let mut calendar = at_time("2027-01-01T00:00:00Z");
    let id = calendar
        .reserve(repeating(whole(&[(1, 1)]), "* * * * *", "UTC", SECOND), false)
        .unwrap()
        .reservation
        .id;
    for _ in 0..3 {
        calendar.pass(calendar.next_wake().unwrap());
        assert_eq!(calendar.bookings_of(id).count(), 1000);
    }
    assert!(calendar.bookings_of(id).next().unwrap().id.occurrence > 1);
}

#[test]
fn one_occurrence_is_skipped_or_moved_and_stays_so_through_an_update() {
    let mut calendar = at_time("2027-01-01T00:00:00Z");
    let reservation = calendar.reserve(daily(2, "UTC"), false).unwrap().reservation.id;
    let [first, second, third] = [1, 2, 3].map(|occurrence| BookingId { reservation, occurrence });
    let [one, two] = [first, second].map(|id| calendar.booking(id).unwrap().1.window.clone());
    assert!(matches!(calendar.reschedule(third, Some(two)), Err(CalendarError::NoRoom(_))));
    calendar.skip(first).unwrap();
    calendar.reschedule(third, Some(one.clone())).unwrap();
    assert!(matches!(calendar.reschedule(first, None), Err(CalendarError::NoRoom(_))));

    calendar
        .update(
            reservation,
            Definition { need: whole(&[(60, 1)]).into(), ..daily(2, "UTC") },
            false,
        )
        .unwrap();
    let [first, third] = [first, third].map(|id| calendar.booking(id).unwrap().1.clone());
    assert_eq!(
        (first.status, third.window, third.shape.length()),
        (BookingStatus::Skipped, one, 60 * SECOND)
    );
}

#[test]
fn a_new_schedule_leaves_the_running_occurrence_alone() {
    let mut calendar = at_time("2027-01-01T02:00:00Z");
    let running = calendar.reserve(daily(2, "UTC"), false).unwrap().first;
    calendar.join(running.id);
    calendar.update(running.id.reservation, daily(5, "UTC"), false).unwrap();
    let starts: Vec<_> =
        calendar.bookings_of(running.id.reservation).map(|b| b.start_ms).take(2).collect();
    assert_eq!(starts, [running.start_ms, at("2027-01-01T05:00:00Z")]);
}

#[test]
fn weekends_get_their_own_size() {
    let mut definition = daily(2, "UTC");
    definition.need.on_days.extend([5, 6].map(|day| (day, whole(&[(60, 1)]))));
    let mut calendar = at_time("2027-01-01T00:00:00Z");
    let id = calendar.reserve(definition, false).unwrap().reservation.id;
    let lengths: Vec<_> =
        calendar.bookings_of(id).take(4).map(|b| b.shape.length() / SECOND).collect();
    assert_eq!(lengths, [3600, 60, 60, 3600]);
}

#[test]
fn a_day_of_maintenance_costs_one_occurrence_and_a_new_priority_moves_nothing() {
    let day = at("2027-01-10T00:00:00Z");
    let away = [(slots(4), crate::model::StepFunction::constant(day..day + DAY, 1))].into();
    let supply = Supply { away, ..supply(1, 4, BookingLimits::default()) };
    let mut calendar = calendar_with(supply, at("2027-01-01T00:00:00Z"));
    let id = calendar.reserve(daily(2, "UTC"), false).unwrap().reservation.id;
    assert_eq!(calendar.told(), [(PlanEventKind::Dropped, 1)]);

    calendar.pass(at("2027-01-01T02:30:00Z"));
    let before: Vec<_> = calendar.bookings_of(id).cloned().collect();
    calendar.update(id, Definition { priority: 9, ..daily(2, "UTC") }, false).unwrap();
    assert!(calendar.bookings_of(id).eq(&before));
}

//! Long work on a full plan, a few steps at a time. Work is counted, and not timed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::model::time::{DAY, HOUR, MINUTE, Timestamp};
use crate::model::{Pattern, Recurrence, Skyline, Window};
use crate::testing::repeating;

const STEPS_IN_A_SLICE: usize = 50;
const RESERVATIONS: usize = 85;
const HOURS: usize = 24;

fn nodes(count: u64) -> BTreeMap<Option<String>, Supply> {
    [(None, supply(count, 8, BookingLimits::default()))].into()
}

fn periodic(demand: Demand, period: Millis, within: Millis, until: Option<Millis>) -> Definition {
    let definition = repeating(demand, "0 * * * *", "UTC", within);
    let recurrence = Recurrence {
        pattern: Pattern::Every(crate::model::time::Duration(period)),
        window: Some(Window::Within(crate::model::time::Duration(within))),
        until: until.map(Timestamp),
        ..definition.recurrence().unwrap().clone()
    };
    Definition { timing: Timing::Repeats(recurrence), ..definition }
}

/// Twelve nodes, on which every hour is about 84% booked.
fn full_calendar() -> Calendar {
    let mut calendar = calendar_with(supply(12, 8, BookingLimits::default()), 0);
    let mut random = fastrand::Rng::with_seed(1);
    while calendar.reservations().count() < RESERVATIONS {
        let demand = whole(&[(random.i64(600..1680), random.u64(2..5))]);
        let hourly = periodic(demand, HOUR, HOUR, Some((HOURS as Millis - 1) * HOUR));
        _ = calendar.reserve(Definition { priority: random.i32(0..3), ..hourly }, false);
    }
    calendar.take_changes();
    calendar
}

/// Returns the steps that are left of the slice, for the test to renew.
fn slice(calendar: &mut Calendar) -> Arc<AtomicUsize> {
    let left = Arc::new(AtomicUsize::new(STEPS_IN_A_SLICE));
    let own = left.clone();
    calendar.set_slice(Slice::until(move || {
        own.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_err()
    }));
    left
}

fn bookings(calendar: &Calendar) -> Vec<Booking> {
    calendar.reservations().flat_map(|own| calendar.bookings_of(own.id)).cloned().collect()
}

fn peak_until(calendar: &Calendar, end: Millis) -> Resources {
    let sum = Skyline::sum(bookings(calendar).iter().map(Booking::guarantee).collect());
    sum.unwrap().window_max(0..end)
}

#[test]
fn a_repair_goes_in_small_slices_from_the_next_hour_on_and_ends_as_it_would_at_once() {
    let (mut at_once, mut sliced) = (full_calendar(), full_calendar());
    at_once.set_supply(nodes(10));
    at_once.replan();

    let left = slice(&mut sliced);
    sliced.set_supply(nodes(10));
    let (mut slices, mut first_hour_took, mut events) = (0, None, Vec::new());
    loop {
        let changes = sliced.take_changes();
        assert!(changes.bookings.len() <= STEPS_IN_A_SLICE + RESERVATIONS);
        events.extend(changes.events);
        slices += 1;
        if first_hour_took.is_none() && sliced.repaired_until().is_none_or(|at| at >= HOUR) {
            first_hour_took = Some(slices);
            assert!(peak_until(&sliced, HOUR).fits_in(&slots(80)));
            assert!(!peak_until(&sliced, DAY).fits_in(&slots(80)), "the rest is still to come");
        }
        if !sliced.has_backlog() {
            break;
        }
        assert_eq!(sliced.next_wake(), Some(0));
        left.store(STEPS_IN_A_SLICE, Ordering::Relaxed);
        sliced.replan();
    }
    assert!(first_hour_took <= Some(3), "{first_hour_took:?}");
    assert!(slices * STEPS_IN_A_SLICE < 3 * RESERVATIONS * HOURS / 2, "{slices} slices");
    assert!(peak_until(&sliced, DAY).fits_in(&slots(80)));
    assert_eq!(bookings(&sliced), bookings(&at_once));

    let mut told = BTreeMap::<_, Vec<&PlanEvent>>::new();
    events
        .iter()
        .for_each(|event| told.entry((event.reservation, event.kind)).or_default().push(event));
    assert!(told.values().all(|events| events.len() <= 2));
    let dropped: Vec<_> = bookings(&sliced).into_iter().filter(|own| !own.in_plan()).collect();
    assert!(!dropped.is_empty());
    for Booking { id, .. } in dropped {
        let events = &told[&(id.reservation, PlanEventKind::Dropped)];
        assert!(events.iter().any(|event| event.occurrences.contains(&id.occurrence)));
    }
}

#[test]
fn commands_and_further_changes_may_come_between_any_two_slices() {
    let (mut calendar, mut random) = (full_calendar(), fastrand::Rng::with_seed(2));
    let (left, mut now, mut count) = (slice(&mut calendar), 0, 12);
    for round in 0.. {
        left.store(STEPS_IN_A_SLICE, Ordering::Relaxed);
        let id = random.choice(bookings(&calendar)).unwrap().id;
        match random.u8(..20) {
            _ if round >= 100 && !calendar.has_backlog() => break,
            _ if round >= 100 => {}
            0 | 1 => count = random.u64(5..=10),
            2 => _ = calendar.cancel(id.reservation),
            3..6 => _ = calendar.skip(id),
            6..9 => _ = calendar.book(whole(&[(600, 4)]), now / SECOND..now / SECOND + 7200),
            9..12 => now += 10 * MINUTE,
            _ => {}
        }
        calendar.set_supply(nodes(count));
        calendar.pass(now);
        calendar.take_changes();
        let sound = now..calendar.repaired_until().unwrap_or(2 * DAY).max(now);
        let sum = Skyline::sum(bookings(&calendar).iter().map(Booking::guarantee).collect());
        assert!(sum.unwrap().clipped(sound).peak().fits_in(&slots(8 * count)), "round {round}");
    }
}

#[test]
fn the_horizon_rolls_on_a_few_reservations_at_a_time() {
    let mut calendar = calendar(100);
    for _ in 0..STEPS_IN_A_SLICE + 10 {
        calendar.reserve(periodic(whole(&[(60, 1)]), DAY, DAY, None), false).unwrap();
    }
    let (left, before) = (slice(&mut calendar), bookings(&calendar).len());
    calendar.pass(DAY);
    assert_eq!((bookings(&calendar).len(), calendar.next_wake()), (before - 10, Some(DAY)));
    left.store(STEPS_IN_A_SLICE, Ordering::Relaxed);
    calendar.pass(DAY);
    assert_eq!((bookings(&calendar).len(), calendar.next_wake()), (before, Some(2 * DAY)));
}

#[test]
fn a_calendar_is_no_larger_after_a_year_than_after_a_month() {
    let mut calendar = calendar(4);
    calendar.reserve(periodic(whole(&[(60, 2), (60, 1)]), 6 * HOUR, HOUR, None), false).unwrap();
    let mut size_after = |days: Range<Millis>| {
        for now in (days.start * DAY..days.end * DAY).step_by(3 * HOUR as usize) {
            calendar.pass(now);
            if let Some(id) = calendar.current_booking("etl", |_| true) {
                calendar.join(id);
                calendar.pass(now + MINUTE);
                calendar.leave(id, true);
            }
            calendar.take_changes();
        }
        // Everything that it holds, whatever that is, without the digits that grow with the time.
        format!("{calendar:?}").chars().filter(|each| !each.is_ascii_digit()).count()
    };
    let (month, year) = (size_after(0..30), size_after(30..365));
    assert!(year <= month * 101 / 100, "from {month} to {year}");
}

#[test]
fn a_run_joins_its_own_occurrence_although_the_windows_of_several_are_open() {
    let mut calendar = calendar(100);
    let each_minute = periodic(whole(&[(30, 1)]), MINUTE, 10 * MINUTE, Some(HOUR));
    let id = calendar.reserve(each_minute, false).unwrap().reservation.id;
    for (second, occurrence) in [(0, 1), (20, 1), (53, 1), (54, 2), (60, 2), (301, 6)] {
        calendar.pass(second * SECOND);
        let joined = [calendar.booking_to_join(id).ok(), calendar.current_booking("etl", |_| true)];
        assert_eq!(joined.map(|id| id.unwrap().occurrence), [occurrence; 2], "at {second} s");
    }
}

//! Fitting more into a full plan: by moving bookings, and by sharing their margins.

use super::*;
use crate::testing::run;

/// Two bookings that could go anywhere in the first minute fill its first twenty seconds.
fn with_two_flexible() -> Calendar {
    let mut calendar = calendar(4);
    (0..2).for_each(|_| _ = calendar.book(whole(&[(20, 2)]), 0..60).unwrap());
    calendar.set_time(-SECOND);
    calendar.told();
    calendar
}

#[test]
fn flexible_bookings_make_way_and_no_more_of_them_than_must() {
    let mut calendar = with_two_flexible();
    calendar.book(whole(&[(20, 2)]), 0..20).unwrap();
    assert_eq!(calendar.starts(), [Some(20), Some(0), Some(0)]);
    let changed = calendar.changed().map(|id| id.reservation.0).collect::<Vec<_>>();
    assert_eq!((changed, calendar.told()), (vec![1, 3], vec![(PlanEventKind::Moved, 1)]));
}

#[test]
fn a_refusal_or_a_dry_run_moves_nothing() {
    let mut calendar = with_two_flexible();
    let before = calendar.partitions.clone();
    assert!(calendar.book(whole(&[(45, 4)]), 0..45).is_err());
    assert!(calendar.reserve(once(whole(&[(20, 4)]), 0..20), true).is_ok());
    assert_eq!((calendar.starts(), calendar.told()), (vec![Some(0); 2], vec![]));
    assert_eq!(calendar.partitions, before);
}

#[test]
fn what_was_applied_elsewhere_or_has_been_joined_stays_put() {
    let mut calendar = with_two_flexible();
    let [first, second] =
        [1, 2].map(|id| BookingId { reservation: ReservationId(id), occurrence: 0 });
    calendar.set_applied([first].into());
    assert!(calendar.reserve(once(whole(&[(20, 2)]), 0..20), true).is_ok());
    calendar.join(second);
    assert!(calendar.book(whole(&[(20, 2)]), 0..20).is_err());
}

#[test]
fn a_booking_on_arrival_starts_then_or_is_refused() {
    let mut calendar = calendar(4);
    calendar.book(whole(&[(20, 3)]), 0..20).unwrap();
    let mut book = |count| {
        let definition = once(whole(&[(10, count)]), 0..600);
        calendar.reserve(Definition { placement: Placement::OnArrival, ..definition }, false)
    };
    assert_eq!(no_room(book(2).unwrap_err()).earliest.unwrap().start.0, 20 * SECOND);
    assert_eq!(book(1).unwrap().first.start_ms, 0);
}

/// How many bookings of one slot fit on a hundred, if a run needs its slot with a chance of a quarter.
fn admitted(shared_margin: Option<f64>) -> usize {
    let limits = BookingLimits { shared_margin, ..BookingLimits::default() };
    let mut calendar = calendar_with(supply(1, 100, limits), 0);
    let runs = [1, 1, 1, 60].map(|seconds| run(0, &[(seconds, 1)]));
    let demand = whole(&[(60, 1)]);
    let demand = if shared_margin.is_some() { demand.sharing_margin(runs.iter()) } else { demand };
    // They start a second apart, since every run needs its first second.
    let count =
        (0..).take_while(|n| calendar.book(demand.clone(), n % 30..n % 30 + 60).is_ok()).count();
    calendar.set_supply([(None, supply(1, 100, limits))].into());
    assert!(calendar.mismatches().is_empty() && calendar.starts().iter().all(Option::is_some));
    count
}

#[test]
fn shared_margins_admit_more_and_keep_their_confidence() {
    let [alone, bold, careful] = [None, Some(0.9), Some(0.999)].map(admitted);
    assert!(alone == 100 && careful > 200 && bold > careful, "{alone} {bold} {careful}");
    let mut random = fastrand::Rng::with_seed(1);
    let mut is_short = || (0..bold).filter(|_| random.u8(..4) == 0).count() > 100;
    assert!((0..1000).filter(|_| is_short()).count() < 100);
}

//! What is accepted, where it goes, and what a refusal says.

use super::*;
use crate::model::time::Duration;
use crate::model::{Resource, Skyline};

#[test]
fn a_refusal_names_the_nearest_miss_its_competitors_and_the_first_start_that_works() {
    let mut calendar = calendar(8);
    calendar.book(whole(&[(60, 8), (60, 3), (60, 8)]), 0..180).unwrap();
    calendar.book(whole(&[(60, 2)]), 60..120).unwrap();
    assert_eq!(
        calendar.book(whole(&[(30, 4)]), 0..180).unwrap_err().to_string(),
        "no room in queue \"batch\": it is short by 1 GiB from 1970-01-01T00:01:00Z to \
         1970-01-01T00:01:30Z (4 GiB needed, 3 GiB free); it competes with reservation 1 (etl), 2 (etl); \
         the earliest that it could run is 1970-01-01T00:03:00Z to 1970-01-01T00:03:30Z"
    );
}

#[test]
fn a_resource_that_the_queue_lacks_is_short_for_good() {
    let gpu = Skyline::constant(0..SECOND, slots(1).with(&Resource::from_key("gpu"), 2));
    let refusal =
        no_room(calendar(8).book(Demand::whole(&gpu, Vec::new()).unwrap(), 0..1).unwrap_err());
    assert!(
        refusal.miss.to_string().starts_with("it is short by 2 gpu") && refusal.earliest.is_none()
    );
}

#[test]
fn each_interpreter_arranges_its_stages() {
    let stages = [stage(12, 12, 10), stage(6, 2, 10), stage(1, 1, 5)];
    for (interpreter, from, expected) in [
        (Interpreter::Any, 0, shape(&[(10, 4), (10, 2)])),
        (Interpreter::All, 1, shape(&[(5, 5), (5, 4), (10, 2)])),
        (Interpreter::Order, 1, shape(&[(10, 4), (10, 2), (5, 1)])),
        (Interpreter::OrderNoGap, 1, shape(&[(10, 4), (10, 2), (5, 1)])),
    ] {
        let demand = Demand::stages(interpreter, stages[from..].into()).unwrap();
        assert_eq!(
            calendar(5).book(demand, 0..100).unwrap().guarantee(),
            expected,
            "{interpreter:?}"
        );
    }
}

#[test]
fn stages_in_order_may_straddle_other_work_but_those_without_gaps_may_not() {
    let stages = vec![stage(4, 4, 10), stage(4, 4, 10)];
    let ends = [Interpreter::Order, Interpreter::OrderNoGap].map(|interpreter| {
        let mut calendar = calendar(4);
        calendar.book(whole(&[(10, 1)]), 10..20).unwrap();
        let booking =
            calendar.book(Demand::stages(interpreter, stages.clone()).unwrap(), 0..100).unwrap();
        (booking.start_ms / SECOND, booking.end_ms() / SECOND)
    });
    assert_eq!(ends, [(0, 30), (20, 40)]);
}

#[test]
fn the_lowest_cost_spreads_gangs_out_and_the_latest_ends_at_the_deadline() {
    let demand = Demand::stages(Interpreter::All, vec![stage(8, 1, 10)]).unwrap();
    let placed = [Placement::LowestCost, Placement::Latest].map(|placement| {
        let definition = Definition { placement, ..once(demand.clone(), 0..40) };
        calendar(6).reserve(definition, false).unwrap().first.guarantee()
    });
    assert_eq!(placed, [shape(&[(40, 2)]), shape(&[(20, 0), (10, 2), (10, 6)])]);
}

#[test]
fn the_containers_of_all_bookings_must_pack_onto_the_nodes() {
    let mut calendar = calendar_with(supply(2, 8, BookingLimits::default()), 0);
    let of_size = |size, containers| {
        Demand::stages(
            Interpreter::All,
            vec![Stage { resources: slots(size), ..stage(containers, 1, 10) }],
        )
        .unwrap()
    };
    calendar.book(of_size(5, 2), 0..10).unwrap();
    assert_eq!(limit_of(calendar.book(of_size(4, 1), 0..10).unwrap_err()), Limit::Nodes);
    calendar.book(of_size(3, 2), 0..10).unwrap();
    let narrowed = calendar.book(of_size(5, 3), 0..100).unwrap();
    assert_eq!(narrowed.guarantee(), shape(&[(10, 0), (10, 10), (10, 5)]));
}

fn as_user(user: &str, demand: Demand, window: Range<Millis>) -> Definition {
    Definition { user: Some(user.into()), ..once(demand, window) }
}

#[test]
fn one_user_may_book_only_so_much_at_a_time() {
    let limits = BookingLimits { instantaneous: Some(50.0), ..BookingLimits::default() };
    let mut calendar = calendar_with(supply(1, 8, limits), 0);
    let mut book = |user, window| calendar.reserve(as_user(user, whole(&[(10, 3)]), window), false);
    book("ann", 0..10).unwrap();
    assert_eq!(limit_of(book("ann", 0..10).unwrap_err()), Limit::User);
    assert_eq!(
        ["ann", "bob"].map(|user| book(user, 0..100).unwrap().first.start_ms),
        [10 * SECOND, 0]
    );
}

#[test]
fn the_average_for_one_user_counts_the_past_and_an_update_counts_once() {
    let limits = BookingLimits {
        average: Some(25.0),
        window: Duration(100 * SECOND),
        ..BookingLimits::default()
    };
    let mut calendar = calendar_with(supply(1, 8, limits), 0);
    let all_of_it = |user, window| as_user(user, whole(&[(25, 8)]), window);
    let id = calendar.reserve(all_of_it("ann", 0..25), false).unwrap().reservation.id;
    calendar.update(id, all_of_it("ann", 5..30), false).unwrap();
    calendar.pass(50 * SECOND);
    assert_eq!(
        limit_of(calendar.reserve(all_of_it("ann", 50..75), false).unwrap_err()),
        Limit::UserAverage
    );
    calendar.reserve(all_of_it("bob", 50..75), false).unwrap();
    calendar.reserve(all_of_it("ann", 105..130), false).unwrap();
}

#[test]
fn a_key_books_once_and_cannot_be_used_for_something_else() {
    let mut calendar = calendar(8);
    let mut book = |digest: &str| {
        let key = Some(IdempotencyKey { user: None, name: "mine".into(), digest: digest.into() });
        let accepted =
            calendar.reserve(Definition { key, ..once(whole(&[(10, 1)]), 0..10) }, false);
        accepted.map(|accepted| (accepted.reservation.id.0, accepted.repeated))
    };
    assert_eq!(
        ["a", "a", "b"].map(&mut book),
        [Ok((1, false)), Ok((1, true)), Err(CalendarError::KeyReused(ReservationId(1)))]
    );
}

#[test]
fn absurd_stages_are_refused_by_name() {
    let error = |stage| Demand::stages(Interpreter::All, vec![stage]).unwrap_err().to_string();
    assert!(error(stage(1_000_000_000, 1, 1)).contains("expected 1 to 1000000"));
    assert!(error(stage(10, 3, 1)).contains("not whole gangs of 3"));
    assert!(error(stage(10, 0, 1)).contains("not whole gangs of 0"));
    assert!(error(stage(1, 1, 0)).contains("it lasts 0 ms"));
}

#[test]
fn a_stage_that_the_nodes_narrow_does_not_narrow_the_next() {
    let mut calendar = calendar_with(supply(2, 8, BookingLimits::default()), 0);
    let stages = vec![Stage { resources: slots(5), ..stage(3, 1, 10) }, stage(16, 16, 10)];
    let booking =
        calendar.book(Demand::stages(Interpreter::Order, stages).unwrap(), 0..100).unwrap();
    assert_eq!(booking.guarantee(), shape(&[(10, 10), (10, 5), (10, 16)]));
}

#[test]
fn too_many_waves_are_not_blamed_on_the_capacity() {
    let demand = Demand::stages(Interpreter::All, vec![stage(10_000, 1, 1)]).unwrap();
    assert_eq!(no_room(calendar(2).book(demand, 0..1_000_000).unwrap_err()).miss, NoPlace::Waves);
}

#[test]
fn a_booking_goes_past_the_stretch_in_which_its_users_average_is_used_up() {
    let limits = BookingLimits {
        average: Some(25.0),
        window: Duration(96 * SECOND),
        ..BookingLimits::default()
    };
    let mut calendar = calendar_with(supply(1, 8, limits), 0);
    calendar.book(whole(&[(24, 8)]), 0..24).unwrap();
    let refusal = no_room(calendar.book(whole(&[(10, 8)]), 0..50).unwrap_err());
    let start = calendar.book(whole(&[(10, 8)]), 0..500).unwrap().start_ms;
    assert_eq!((start / SECOND, refusal.earliest.map(|when| when.start.0)), (96, Some(start)));
}

#[test]
fn many_sizes_merge_into_few_that_are_little_larger() {
    let sizes: Vec<_> = (0..3000).map(|n| Resources::new(1000 + n, 1000 << (n % 3))).collect();
    let merged = merged_upward(sizes.clone());
    assert!(Demand::whole(&shape(&[(10, 100)]), merged.clone()).is_ok());
    let is_close =
        |size: &Resources, to: &Resources| size.fits_in(to) && to.fits_in(&size.scaled(1.1));
    assert!(sizes.iter().all(|size| merged.iter().any(|to| is_close(size, to))));
    assert_eq!(merged_upward(sizes[..100].to_vec()), sizes[..100]);
}

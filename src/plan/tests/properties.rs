//! What holds for any requests. Time is in whole seconds, so checks can simply visit each one.

use proptest::prelude::*;

use super::*;
use crate::model::time::{Duration, Timestamp, Zone};
use crate::model::{Pattern, Recurrence, Skyline, Window};
use crate::testing::seeded;

const END: Millis = 60;

fn skylines() -> impl Strategy<Value = Demand> {
    (1..5u64, prop::collection::vec((1..4i64, 0..5u64), 0..3))
        .prop_map(|(first, rest)| whole(&[(1, first)].into_iter().chain(rest).collect::<Vec<_>>()))
}

/// Each stage has a size of its own, which tells its containers from the others'.
fn staged() -> impl Strategy<Value = Demand> {
    let interpreters =
        [Interpreter::Any, Interpreter::All, Interpreter::Order, Interpreter::OrderNoGap];
    let stages = prop::collection::vec((1..4u64, 1..3u64, 1..4i64), 1..4);
    (prop::sample::select(interpreters.to_vec()), stages).prop_map(|(interpreter, stages)| {
        let stage = |(at, (gangs, size, seconds)): (u64, (u64, u64, Millis))| Stage {
            resources: Resources::new(1024 - at, 1000),
            ..stage(gangs * size, size, seconds)
        };
        Demand::stages(interpreter, (0u64..).zip(stages).map(stage).collect()).unwrap()
    })
}

fn definitions() -> impl Strategy<Value = Definition> {
    let placements =
        prop::sample::select(vec![Placement::Earliest, Placement::Latest, Placement::LowestCost]);
    let repeats = prop::bool::weighted(0.2);
    (
        prop_oneof![skylines(), staged()],
        0..20i64,
        1..20i64,
        placements,
        0..2i32,
        any::<bool>(),
        repeats,
    )
        .prop_map(|(demand, arrival, length, placement, priority, ann, repeats)| {
            let mut definition = once(demand, arrival..arrival + length);
            if repeats {
                definition.timing = Timing::Repeats(Recurrence {
                    pattern: Pattern::Every(Duration(10 * SECOND)),
                    timezone: Zone::UTC,
                    window: Some(Window::Within(Duration(length * SECOND))),
                    from: Timestamp(arrival * SECOND),
                    until: Some(Timestamp(40 * SECOND)),
                });
            }
            Definition { placement, priority, user: ann.then(|| "ann".into()), ..definition }
        })
}

fn limited(nodes: u64) -> Supply {
    let limits = BookingLimits {
        instantaneous: Some(75.0),
        average: Some(60.0),
        window: Duration(10 * SECOND),
        shared_margin: None,
    };
    supply(nodes, 4, limits)
}

fn all_bookings(calendar: &Calendar) -> Vec<Booking> {
    calendar.reservations().flat_map(|own| calendar.bookings_of(own.id)).cloned().collect()
}

/// Booked vcores in each second, summed from the bookings.
fn vcores(bookings: impl IntoIterator<Item = Booking>) -> Vec<u64> {
    let sum =
        Skyline::sum(bookings.into_iter().map(|booking| booking.guarantee()).collect()).unwrap();
    (0..END).map(|second| Resources::new(0, 1000).count_in(&sum.at(second * SECOND))).collect()
}

fn check_satisfies(booking: &Booking, demand: &Demand) {
    assert!(booking.window.start <= booking.start_ms && booking.end_ms() <= booking.window.end);
    let Demand::Stages(interpreter, stages) = demand else {
        return assert_eq!(Demand::Whole(booking.shape.clone()), *demand);
    };
    let spans = stages.iter().filter_map(|stage| {
        let counts =
            &booking.shape.containers.iter().find(|own| own.size == stage.resources)?.counts;
        // Taking whole gangs off the front must leave nothing.
        let mut left = counts.clone();
        for _ in 0..stage.gangs() {
            let start = left.span().start;
            left.remove_steps(&crate::model::StepFunction::constant(
                start..start + stage.duration_ms,
                stage.gang_size(),
            ))
            .unwrap();
        }
        assert!(left.is_empty());
        assert!(*interpreter != Interpreter::OrderNoGap || counts.window_min(counts.span()) > 0);
        Some(counts.span())
    });
    let spans: Vec<_> = spans.collect();
    assert_eq!(spans.len(), if *interpreter == Interpreter::Any { 1 } else { stages.len() });
    assert!(spans.windows(2).all(|pair| match interpreter {
        Interpreter::Order => pair[0].end <= pair[1].start,
        Interpreter::OrderNoGap => pair[0].end == pair[1].start,
        _ => true,
    }));
}

fn for_all<S: Strategy>(cases: S, check: impl Fn(S::Value)) {
    let passes = |case| {
        check(case);
        Ok(())
    };
    proptest::test_runner::TestRunner::new(seeded(96)).run(&cases, passes).unwrap();
}

#[test]
fn a_skyline_goes_where_a_search_of_every_start_puts_it() {
    let cases = prop::collection::vec((skylines(), 0..12i64, 0..10i64), 1..14);
    for_all(cases, |requests| {
        let mut calendar = calendar(6);
        for (demand, arrival, slack) in requests {
            let Demand::Whole(shape) = &demand else { unreachable!() };
            calendar.set_applied(all_bookings(&calendar).iter().map(|fixed| fixed.id).collect());
            let load = vcores(all_bookings(&calendar));
            let own = vcores([Booking {
                shape: shape.clone(),
                status: BookingStatus::Placed,
                ..Booking::default()
            }]);
            let peak = |start: &Millis| {
                own.iter()
                    .zip(&load[*start as usize..])
                    .filter(|(own, _)| **own > 0)
                    .map(|(a, b)| a + b)
                    .max()
            };
            let fitting: Vec<_> =
                (arrival..=arrival + slack).filter(|start| peak(start) <= Some(6)).collect();
            let window = arrival..arrival + slack + shape.length() / SECOND;
            for (placement, expected) in [
                (Placement::Earliest, fitting.first()),
                (Placement::Latest, fitting.last()),
                (Placement::LowestCost, fitting.iter().min_by_key(|start| peak(start))),
            ] {
                let definition = Definition { placement, ..once(demand.clone(), window.clone()) };
                let placed = calendar.reserve(definition, placement != Placement::LowestCost);
                assert_eq!(placed.ok().map(|own| own.first.start_ms / SECOND), expected.copied());
            }
        }
    });
}

#[test]
fn what_is_accepted_satisfies_its_definition_and_cancelling_leaves_nothing_behind() {
    let cases = prop::collection::vec((definitions(), definitions()), 1..16);
    for_all(cases, |requests| {
        let mut calendar = calendar_with(limited(2), 0);
        let (empty, mut accepted) = (calendar.partitions.clone(), Vec::new());
        for (definition, update) in requests {
            let before = calendar.partitions.clone();
            let foreseen = calendar.reserve(definition.clone(), true);
            assert_eq!(&calendar.partitions, &before);
            let outcome = calendar.reserve(definition, false);
            assert_eq!(&outcome, &foreseen);
            let Ok(Accepted { reservation, .. }) = outcome else {
                assert_eq!(&calendar.partitions, &before);
                continue;
            };
            accepted.push(reservation.id);

            let old = (calendar.partitions.clone(), all_bookings(&calendar));
            if calendar.update(reservation.id, update, false).is_err() {
                assert_eq!(&(calendar.partitions.clone(), all_bookings(&calendar)), &old);
            }
            assert!(vcores(all_bookings(&calendar)).iter().all(|booked| *booked <= 8));
            for user in [None, Some("ann".into())] {
                let own = all_bookings(&calendar)
                    .into_iter()
                    .filter(|b| calendar.booking(b.id).unwrap().0.user == user);
                let own = vcores(own);
                assert!(own.iter().all(|booked| *booked <= 6));
                assert!(own.windows(10).all(|stretch| stretch.iter().sum::<u64>() <= 48));
            }
        }
        for booking in all_bookings(&calendar) {
            assert_eq!(booking.status, BookingStatus::Placed);
            check_satisfies(&booking, &calendar.booking(booking.id).unwrap().0.need.usual);
        }
        for id in accepted {
            calendar.cancel(id).unwrap();
            assert_eq!(calendar.mismatches(), [""; 0]);
        }
        assert_eq!(calendar.partitions, empty);
    });
}

#[test]
fn the_plan_is_never_overbooked_and_nothing_is_dropped_or_moved_in_silence() {
    let cases = prop::collection::vec(
        (definitions(), 0..8u8, 1..4u64, any::<prop::sample::Index>()),
        1..30,
    );
    for_all(cases, |steps| {
        let (mut calendar, mut nodes, mut now) = (calendar_with(limited(3), 0), 3, 0);
        for (definition, action, count, which) in steps {
            _ = calendar.reserve(definition, false);
            let before = all_bookings(&calendar);
            calendar.take_changes();
            let Some(chosen) = (!before.is_empty()).then(|| which.get(&before).id) else {
                continue;
            };
            match action {
                0..=2 => nodes = count,
                3 => now += count as Millis,
                4 => calendar.join(chosen),
                5 => calendar.leave(chosen, true),
                6 => _ = calendar.extend_if_behind(chosen, (now + 2) * SECOND, || slots(count)),
                _ => _ = calendar.skip(chosen),
            }
            calendar.set_supply([(None, limited(nodes))].into());
            calendar.pass(now * SECOND);

            let booked = vcores(all_bookings(&calendar));
            assert!(booked[now.min(END) as usize..].iter().all(|booked| *booked <= 4 * nodes));
            let changes = calendar.take_changes();
            for old in before.iter().filter(|old| old.id != chosen || action < 4) {
                if calendar.booking(old.id).is_some_and(|(_, new)| new != old) {
                    let about = |told: &PlanEvent| {
                        told.reservation == old.id.reservation
                            && told.occurrences.contains(&old.id.occurrence)
                    };
                    assert!(
                        changes.events.iter().any(about) && changes.bookings.contains_key(&old.id)
                    );
                }
            }
        }
    });
}

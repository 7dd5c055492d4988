use proptest::prelude::*;

use super::*;
use crate::model::time::SECOND;
use crate::testing::{seeded, shape, slots};

const CAPACITY: u64 = 6;

fn shapes() -> impl Strategy<Value = Skyline> {
    (1..5u64, prop::collection::vec((1..4i64, 0..5u64), 0..3))
        .prop_map(|(first, rest)| shape(&[(1, first)].into_iter().chain(rest).collect::<Vec<_>>()))
}

/// The highest load, in slots, while `shape` would run from `start`.
fn peak_with(plan: &Plan, shape: &Skyline, start: Millis) -> u64 {
    let busy = shape.steps().filter(|(_, needed)| **needed != slots(0));
    let peaks = busy.map(|(step, needed)| {
        plan.load.window_max(start + step.start..start + step.end).plus(needed)
    });
    peaks.map(|peak| slots(1).count_in(&peak)).max().unwrap()
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn placements_match_a_search_of_every_start(
        requests in prop::collection::vec((shapes(), 0..12i64, 0..10i64), 1..14),
    ) {
        let mut plan = Plan::new(slots(CAPACITY));
        let mut booked = Vec::new();
        for (shape, arrival, slack) in requests {
            let window = arrival * SECOND..(arrival + slack) * SECOND + shape.span().end;
            let starts = (arrival..=arrival + slack).map(|second| second * SECOND);
            let fitting: Vec<_> = starts.filter(|s| peak_with(&plan, &shape, *s) <= CAPACITY).collect();
            let lowest = fitting.iter().min_by_key(|start| peak_with(&plan, &shape, **start));
            let place = |placement| plan.place(&shape, window.clone(), placement).ok();
            prop_assert_eq!(place(Placement::Earliest), fitting.first().copied());
            prop_assert_eq!(place(Placement::Latest), fitting.last().copied());
            prop_assert_eq!(place(Placement::LowestCost), lowest.copied());

            if let Some(&start) = lowest {
                booked.push((plan.clone(), shape.clone(), start));
                plan.book(&shape, start);
            }
            prop_assert!(plan.load.peak().fits_in(&plan.capacity));
        }
        for (before, shape, start) in booked.into_iter().rev() {
            plan.release(&shape, start);
            prop_assert_eq!(&plan, &before);
        }
    }
}

#[test]
fn a_refusal_describes_the_nearest_miss() {
    let mut plan = Plan::new(Resources::new(64 * 1024, 8000));
    plan.book(&shape(&[(60, 8), (60, 5), (60, 8)]), 0);
    let refusal = plan.place(&shape(&[(30, 4)]), 0..180 * SECOND, Placement::Earliest);
    assert_eq!(
        refusal.unwrap_err().to_string(),
        "vcores is short by 1 from 1970-01-01T00:01:00Z to 1970-01-01T00:01:30Z (4 needed, 3 free)"
    );
}

#[test]
fn a_resource_that_the_queue_lacks_is_short() {
    let gpu = slots(1).with(&Resource::from_key("gpu"), 2);
    let shape = Skyline::from_intervals([(0..SECOND, gpu)]).unwrap();
    let refusal = Plan::new(slots(8)).place(&shape, 0..SECOND, Placement::LowestCost);
    assert!(refusal.unwrap_err().to_string().starts_with("gpu is short by 2"));
}

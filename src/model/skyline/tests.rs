//! Holds every operation to the same operation on a dense array.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

const SLOTS: Millis = 24;

type Intervals = Vec<(Range<Millis>, Resources)>;
/// Memory, vcores and GPUs in each millisecond.
type Dense = Vec<[u64; 3]>;

fn kinds() -> [Resource; 3] {
    [Resource::Memory, Resource::Vcores, Resource::from_key("gpu")]
}

fn parts(resources: &Resources) -> [u64; 3] {
    kinds().map(|kind| resources.get(&kind))
}

fn window() -> impl Strategy<Value = Range<Millis>> {
    (0..SLOTS, 0..SLOTS).prop_map(|(a, b)| a.min(b)..a.max(b))
}

fn intervals() -> impl Strategy<Value = Intervals> {
    let amount = [0..3u64, 0..3, 0..2].prop_map(|parts| kinds().into_iter().zip(parts).collect());
    prop::collection::vec((window(), amount), 0..8)
}

fn dense(intervals: &Intervals) -> Dense {
    let total = |time, part: usize| {
        intervals.iter().filter(|(when, _)| when.contains(&time)).map(|(_, r)| parts(r)[part]).sum()
    };
    (0..SLOTS).map(|time| [0, 1, 2].map(|part| total(time, part))).collect()
}

fn zip(a: &Dense, b: &Dense, join: fn(u64, u64) -> Option<u64>) -> Option<Dense> {
    let slot = |a: &[u64; 3], b: &[u64; 3]| {
        Some([join(a[0], b[0])?, join(a[1], b[1])?, join(a[2], b[2])?])
    };
    a.iter().zip(b).map(|(a, b)| slot(a, b)).collect()
}

/// Reads a skyline back, after checking that its encoding is canonical.
fn read(skyline: &Skyline) -> Dense {
    assert_eq!(Skyline::from_points(skyline.points().to_vec()).as_ref(), Ok(skyline));
    (0..SLOTS).map(|time| parts(&skyline.at(time))).collect()
}

fn build(intervals: &Intervals) -> Skyline {
    Skyline::from_intervals(intervals.clone()).unwrap()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn adding_then_removing_intervals_retraces_its_steps(intervals in intervals()) {
        let mut skyline = Skyline::default();
        for (when, amount) in intervals.clone() {
            skyline.add_steps(&StepFunction::constant(when, amount)).unwrap();
        }
        prop_assert_eq!(&skyline, &build(&intervals));
        let apart = intervals.iter().map(|interval| build(&vec![interval.clone()]));
        prop_assert_eq!(&skyline, &Skyline::sum(apart.collect()).unwrap());
        for (index, (when, amount)) in intervals.iter().cloned().enumerate() {
            prop_assert_eq!(read(&skyline), dense(&intervals[index..].to_vec()));
            skyline.remove_steps(&StepFunction::constant(when, amount)).unwrap();
        }
        prop_assert!(skyline.is_empty());
    }

    #[test]
    fn sum_difference_and_maximum_are_pointwise(a in intervals(), b in intervals()) {
        let (mut sum, mut difference, mut most) = (build(&a), build(&a), build(&a));
        sum.add_steps(&build(&b)).unwrap();
        most.raise_to(&build(&b));
        let removed = difference.remove_steps(&build(&b));

        let (a, b) = (dense(&a), dense(&b));
        prop_assert_eq!(Some(read(&sum)), zip(&a, &b, u64::checked_add));
        prop_assert_eq!(Some(read(&most)), zip(&a, &b, |a, b| Some(a.max(b))));
        let expected = zip(&a, &b, u64::checked_sub);
        prop_assert_eq!(removed.is_ok(), expected.is_some());
        prop_assert_eq!(read(&difference), expected.unwrap_or(a));
    }

    #[test]
    fn windows_area_and_peak_match_a_scan(intervals in intervals(), window in window()) {
        let (skyline, dense) = (build(&intervals), dense(&intervals));
        for (part, kind) in kinds().iter().enumerate() {
            let all = || dense.iter().map(|slot| slot[part]);
            let within = || all().take(window.end as usize).skip(window.start as usize);
            prop_assert_eq!(skyline.window_min(window.clone()).get(kind), within().min().unwrap_or(0));
            prop_assert_eq!(skyline.window_max(window.clone()).get(kind), within().max().unwrap_or(0));
            prop_assert_eq!(Some(skyline.peak().get(kind)), all().max());
            prop_assert_eq!(skyline.area(kind), u128::from(all().sum::<u64>()));
        }
    }

    #[test]
    fn shifting_and_json_keep_every_value(intervals in intervals(), by in -50..50i64) {
        let shifted = build(&intervals).shifted(by).unwrap();
        let values: Dense = (0..SLOTS).map(|time| parts(&shifted.at(time + by))).collect();
        prop_assert_eq!(values, dense(&intervals));
        let json = serde_json::to_string(&shifted).unwrap();
        prop_assert_eq!(serde_json::from_str::<Skyline>(&json).unwrap(), shifted);
    }
}

#[test]
fn overflow_is_an_error_that_changes_nothing() {
    let full = Skyline::from_intervals([(5..10, Resources::new(Resources::MAX, 0))]).unwrap();
    let mut skyline = full.clone();
    assert_eq!(
        skyline.add_steps(&Skyline::constant(0..6, Resources::new(1, 0))),
        Err(SkylineError::Overflow)
    );
    assert_eq!(skyline.shifted(Millis::MAX), Err(SkylineError::Overflow));
    assert_eq!(skyline, full);
}

#[test]
fn malformed_change_points_are_refused() {
    assert_eq!(StepFunction::from_points([(0, 1u64)]), Err(SkylineError::Endless));
    assert_eq!(StepFunction::from_points([(5, 1u64), (5, 0)]), Err(SkylineError::OutOfOrder));
}

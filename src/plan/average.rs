//! The limit on what one user books on average.

use std::cmp::Reverse;

use super::{Limit, Shortfall};
use crate::model::{Millis, Resources, Skyline, StepFunction};

/// The stretch of `length` over which `new`, on top of `old`, takes the mean furthest past `limit`.
pub(super) fn excess(
    old: &Skyline,
    new: &Skyline,
    limit: &Resources,
    length: Millis,
) -> Option<Shortfall> {
    // An area over a sliding stretch is largest where one of its ends is on a change point.
    let points = old.points().iter().chain(new.points());
    let starts: Vec<_> = points.flat_map(|(at, _)| [*at, at - length]).collect();
    new.peak().iter().find_map(|(resource, _)| {
        let [old, new] =
            [old, new].map(|skyline| area_before(skyline.map(|level| level.get(&resource))));
        let stretch = |from: &Millis| {
            let [old, new] = [&old, &new].map(|area| area(from + length) - area(*from));
            (new > 0).then_some((old + new, new, Reverse(*from)))
        };
        let (both, new, from) = starts.iter().filter_map(stretch).max()?;
        let left = (u128::from(limit.get(&resource)) * length as u128).saturating_sub(both - new);
        let [needed, free] =
            [new.div_ceil(length as u128), left / length as u128].map(|mean| mean as u64);
        (new > left).then(|| {
            Shortfall::new(Limit::UserAverage, &resource, from.0..from.0 + length, needed, free)
        })
    })
}

/// For any time, the area under `steps` up to it.
fn area_before(steps: StepFunction<u64>) -> impl Fn(Millis) -> u128 {
    let area =
        |from: Millis, to: Millis, level: u64| u128::from(to.abs_diff(from)) * u128::from(level);
    let mut sums = vec![0];
    steps.steps().for_each(|(when, level)| {
        sums.push(sums[sums.len() - 1] + area(when.start, when.end, *level))
    });
    move |time| match steps.points().partition_point(|(at, _)| *at <= time).checked_sub(1) {
        Some(last) => sums[last] + area(steps.points()[last].0, time, steps.points()[last].1),
        None => 0,
    }
}

//! Arranges the steps of a workflow, each after those that it waits for.
//!
//! This is list scheduling. Steps are taken with the least slack first, and each goes at the first
//! time that it fits. So the critical path has first pick, and the others pack into their slack.

use std::cmp::Reverse;
use std::ops::Range;

use super::Shape;
use super::placement::first_fit;
use crate::model::{Millis, Resources, Skyline};

/// A step as it is asked for. In a list, each comes after all that it waits for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepDemand {
    pub name: String,
    /// By their places in the list.
    pub after: Vec<usize>,
    /// From when those have ended until it may start.
    pub delay_ms: Millis,
    pub length_ms: Millis,
    /// It lies within the length, and is zero for a step that holds no containers.
    pub shape: Shape,
    /// It is running, so it goes at the start of the window or not at all.
    pub has_begun: bool,
}

/// How long all of them take with unlimited room.
pub(super) fn shortest(steps: &[StepDemand]) -> Millis {
    let whole = |(step, tail): (&StepDemand, Millis)| step.delay_ms + step.length_ms + tail;
    steps.iter().zip(tails(steps)).map(whole).max().unwrap_or(0)
}

/// Each step's start, as early as `ceiling` allows.
pub(super) fn earliest(
    steps: &[StepDemand],
    load: &Skyline,
    window: Range<Millis>,
    ceiling: &Resources,
) -> Option<Vec<Millis>> {
    let tails = tails(steps);
    let mut order: Vec<_> = (0..steps.len()).collect();
    order.sort_by_key(|at| (!steps[*at].has_begun, Reverse(steps[*at].length_ms + tails[*at])));
    let (mut load, mut starts) = (load.clone(), vec![window.start; steps.len()]);
    for at in order {
        let StepDemand { after, delay_ms, length_ms, shape, has_begun, .. } = &steps[at];
        let ends = after.iter().map(|before| starts[*before] + steps[*before].length_ms);
        let ready = ends.fold(window.start, Millis::max) + delay_ms;
        let (held, latest) = (shape.skyline.span(), window.end - tails[at] - length_ms);
        starts[at] =
            first_fit(&load, &shape.skyline, ready + held.start..latest + held.end, ceiling)
                .filter(|start| !has_begun || *start == ready)?;
        for (when, level) in shape.skyline.steps() {
            load.add_small(starts[at] + when.start..starts[at] + when.end, level);
        }
    }
    Some(starts)
}

/// The same from the latest start that leaves room, found by bisection.
pub(super) fn latest(
    steps: &[StepDemand],
    load: &Skyline,
    window: Range<Millis>,
    ceiling: &Resources,
) -> Option<Vec<Millis>> {
    let from = |start| earliest(steps, load, start..window.end, ceiling);
    let (mut low, mut high) = (window.start, window.end - shortest(steps) + 1);
    let (mut best, mut tried) = (from(low)?, high - 1);
    while tried > low {
        match from(tried) {
            Some(starts) => (best, low) = (starts, tried),
            None => high = tried,
        }
        tried = low.midpoint(high);
    }
    Some(best)
}

/// For each step, the least that those after it take.
fn tails(steps: &[StepDemand]) -> Vec<Millis> {
    let mut tails = vec![0; steps.len()];
    for (at, step) in steps.iter().enumerate().rev() {
        let own = step.delay_ms + step.length_ms + tails[at];
        step.after.iter().for_each(|before| tails[*before] = own.max(tails[*before]));
    }
    tails
}

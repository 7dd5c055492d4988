//! A step function that may have millions of points, and is changed in a few at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::{Amount, Millis, Steps};

/// Neighbours differ, as in [`Steps`], so undoing a change restores it exactly.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Load<A>(BTreeMap<Millis, A>);

impl<A: Amount> Load<A> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at(&self, time: Millis) -> A {
        self.0.range(..=time).next_back().map(|(_, value)| value.clone()).unwrap_or_default()
    }

    /// When it is zero for good.
    pub fn end(&self) -> Option<Millis> {
        self.0.last_key_value().map(|(at, _)| *at)
    }

    /// The change points after the start of `window` and before its end.
    pub fn changes(&self, window: Range<Millis>) -> impl Iterator<Item = (&Millis, &A)> {
        self.0.range(window.start + 1..window.end.max(window.start + 1))
    }

    pub fn max(&self, window: Range<Millis>) -> A {
        self.changes(window.clone())
            .fold(self.at(window.start), |most, (_, value)| most.upper(value))
    }

    /// A copy of the part within `window`.
    pub fn window(&self, window: Range<Millis>) -> Steps<A> {
        if window.is_empty() {
            return Steps::default();
        }
        let mut points = vec![(window.start, self.at(window.start))];
        points.extend(self.changes(window.clone()).map(|(at, value)| (*at, value.clone())));
        points.push((window.end, A::default()));
        Steps::from_points(points).expect("the points are in order")
    }

    /// Adds `steps`, counted from `start`, or takes them away again. Nothing before `floor` changes.
    pub fn post(&mut self, steps: &Steps<A>, start: Millis, floor: Millis, add: bool) {
        for (when, amount) in steps.steps() {
            let when = floor.max(start + when.start)..start + when.end;
            if when.is_empty() {
                continue;
            }
            for edge in [when.start, when.end] {
                self.0.insert(edge, self.at(edge));
            }
            for (_, value) in self.0.range_mut(when.clone()) {
                let changed =
                    if add { value.checked_add(amount) } else { value.checked_sub(amount) };
                *value = changed.expect("only what fits is booked, and only that is released");
            }
            for edge in [when.start, when.end] {
                let mut back = self.0.range(..=edge).rev().map(|(_, value)| value);
                if back.next() == Some(back.next().unwrap_or(&A::default())) {
                    self.0.remove(&edge);
                }
            }
        }
    }

    /// Makes it zero before `floor`.
    pub fn forget_before(&mut self, floor: Millis) {
        let value = self.at(floor);
        self.0 = self.0.split_off(&(floor + 1));
        if value != A::default() {
            self.0.insert(floor, value);
        }
    }
}

//! Run-length-encoded step functions of time.
//!
//! Intervals are half-open, and a function is zero outside them. The encoding is canonical: change
//! points are strictly ordered, neighbours differ, the first is not zero and the last is. Two
//! functions are therefore equal exactly when their encodings are.

use std::ops::Range;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{ArrayBuilder, ObjectBuilder, RefOr, Schema, Type};

use super::{Millis, Resource, Resources};

/// What a step function holds. The default value is zero.
pub(crate) trait Amount: Clone + Default + PartialEq {
    /// The sum, or `None` on overflow.
    fn checked_add(&self, other: &Self) -> Option<Self>;
    /// The difference, or `None` if any part would fall below zero.
    fn checked_sub(&self, other: &Self) -> Option<Self>;
    /// The larger of the two in every part.
    #[must_use]
    fn upper(&self, other: &Self) -> Self;
    /// The smaller of the two in every part.
    #[must_use]
    fn lower(&self, other: &Self) -> Self;
}

impl Amount for u64 {
    fn checked_add(&self, other: &Self) -> Option<Self> {
        u64::checked_add(*self, *other)
    }

    fn checked_sub(&self, other: &Self) -> Option<Self> {
        u64::checked_sub(*self, *other)
    }

    fn upper(&self, other: &Self) -> Self {
        *self.max(other)
    }

    fn lower(&self, other: &Self) -> Self {
        *self.min(other)
    }
}

/// Why an operation was refused. It then changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SkylineError {
    /// An amount or a time left its range.
    #[error("an amount or a time is too large")]
    Overflow,
    /// More was taken away than was there.
    #[error("an amount would fall below zero")]
    Negative,
    /// An interval or a list of change points ran backwards.
    #[error("times are out of order")]
    OutOfOrder,
    /// A list of change points did not return to zero.
    #[error("the last change point is not zero")]
    Endless,
}

/// An amount over time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StepFunction<A> {
    points: Vec<(Millis, A)>,
}

/// Resources over time.
pub(crate) type Skyline = StepFunction<Resources>;

impl<A: Amount> StepFunction<A> {
    /// Builds the function from the value that it takes at each time, in order of time.
    pub fn from_points(
        points: impl IntoIterator<Item = (Millis, A)>,
    ) -> Result<Self, SkylineError> {
        let mut points: Vec<_> = points.into_iter().collect();
        if !points.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(SkylineError::OutOfOrder);
        }
        if points.last().is_some_and(|(_, value)| *value != A::default()) {
            return Err(SkylineError::Endless);
        }
        points.dedup_by(|later, earlier| later.1 == earlier.1);
        if points.first().is_some_and(|(_, value)| *value == A::default()) {
            points.remove(0);
        }
        Ok(Self { points })
    }

    /// The sum of intervals given in any order, in `O(n log n)`.
    pub fn from_intervals(
        intervals: impl IntoIterator<Item = (Range<Millis>, A)>,
    ) -> Result<Self, SkylineError> {
        let mut edges = Vec::new();
        for (when, amount) in intervals {
            if when.start > when.end {
                return Err(SkylineError::OutOfOrder);
            } else if when.start < when.end {
                edges.extend([(when.start, true, amount.clone()), (when.end, false, amount)]);
            }
        }
        // Ends sort before starts, so that touching intervals never overflow together.
        edges.sort_unstable_by_key(|(at, starts, _)| (*at, *starts));
        let mut points = Vec::new();
        let mut level = A::default();
        for moment in edges.chunk_by(|a, b| a.0 == b.0) {
            for (_, starts, amount) in moment {
                level = if *starts { add(&level, amount)? } else { subtract(&level, amount)? };
            }
            points.push((moment[0].0, level.clone()));
        }
        Self::from_points(points)
    }

    /// The sum of many, added in pairs so that no point is visited often.
    pub fn sum(mut parts: Vec<Self>) -> Result<Self, SkylineError> {
        if parts.len() < 2 {
            return Ok(parts.pop().unwrap_or_default());
        }
        let rest = Self::sum(parts.split_off(parts.len() / 2))?;
        let mut sum = Self::sum(parts)?;
        sum.add_steps(&rest).map(|()| sum)
    }

    /// The change points: each time, with the value that holds from then on.
    pub fn points(&self) -> &[(Millis, A)] {
        &self.points
    }

    /// Each interval between two change points, with its value.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (Range<Millis>, &A)> {
        self.points.windows(2).map(|pair| (pair[0].0..pair[1].0, &pair[0].1))
    }

    /// The steps that overlap `window`, uncut.
    pub fn overlapping(
        &self,
        window: Range<Millis>,
    ) -> impl DoubleEndedIterator<Item = (Range<Millis>, &A)> {
        let first = self.after(window.start).saturating_sub(1);
        let last =
            (self.points.partition_point(|(at, _)| *at < window.end) + 1).min(self.points.len());
        let points = if window.is_empty() { &[] } else { &self.points[first..last] };
        points.windows(2).map(|pair| (pair[0].0..pair[1].0, &pair[0].1))
    }

    /// Whether it is zero everywhere.
    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    /// From the first change point to the last; `0..0` if there are none.
    pub fn span(&self) -> Range<Millis> {
        match (self.points.first(), self.points.last()) {
            (Some(first), Some(last)) => first.0..last.0,
            _ => 0..0,
        }
    }

    /// The value at one time.
    pub fn at(&self, time: Millis) -> A {
        self.points[..self.after(time)].last().map(|(_, value)| value.clone()).unwrap_or_default()
    }

    /// The first change point after `time`.
    pub fn next_change(&self, time: Millis) -> Option<Millis> {
        self.points.get(self.after(time)).map(|(at, _)| *at)
    }

    /// The highest value of each part, at any time.
    pub fn peak(&self) -> A {
        self.window_max(self.span())
    }

    /// The highest value of each part within `window`.
    pub fn window_max(&self, window: Range<Millis>) -> A {
        let mut most = A::default();
        for (_, value) in self.overlapping(window) {
            most = most.upper(value);
        }
        most
    }

    /// The lowest value of each part within `window`; zero for an empty one.
    pub fn window_min(&self, window: Range<Millis>) -> A {
        if window.is_empty() || window.end > self.span().end {
            return A::default();
        }
        let first = self.at(window.start);
        self.overlapping(window).fold(first, |least, (_, value)| least.lower(value))
    }

    /// Becomes the sum of the two.
    pub fn add_steps(&mut self, other: &Self) -> Result<(), SkylineError> {
        self.merge(other, add)
    }

    /// Becomes the difference of the two.
    pub fn remove_steps(&mut self, other: &Self) -> Result<(), SkylineError> {
        self.merge(other, subtract)
    }

    /// Becomes the pointwise maximum of the two.
    pub fn raise_to(&mut self, other: &Self) {
        let Ok(()) = self.merge(other, |a, b| Ok::<_, std::convert::Infallible>(a.upper(b)));
    }

    /// The same function, `by` later.
    pub fn shifted(&self, by: Millis) -> Result<Self, SkylineError> {
        let points =
            self.points.iter().map(|(at, value)| Some((at.checked_add(by)?, value.clone())));
        Ok(Self { points: points.collect::<Option<_>>().ok_or(SkylineError::Overflow)? })
    }

    /// For points that are in order and end at zero, where only the first and the last may change
    /// nothing.
    pub fn trimmed(mut points: Vec<(Millis, A)>) -> Self {
        if points[points.len() - 2].1 == A::default() {
            points.pop();
        }
        if points[0].1 == A::default() {
            points.remove(0);
        }
        Self { points }
    }

    /// [`Self::add_steps`] in place, for an amount and an interval that are not nothing and a sum
    /// that is known to be in range.
    pub fn add_small(&mut self, when: Range<Millis>, amount: &A) {
        let [first, last] = [when.start, when.end].map(|edge| {
            let at = self.points.partition_point(|(at, _)| *at < edge);
            if self.points.get(at).is_none_or(|(at, _)| *at != edge) {
                self.points.insert(at, (edge, self.at(edge)));
            }
            at
        });
        for (_, value) in &mut self.points[first..last] {
            *value = value.checked_add(amount).expect("the sum is in range");
        }
        for at in [last, first] {
            if at > 0 && self.points[at].1 == self.points[at - 1].1 {
                self.points.remove(at);
            }
        }
    }

    /// The same within `window`, and zero outside it.
    pub fn clipped(&self, window: Range<Millis>) -> Self {
        let inside = self
            .overlapping(window.clone())
            .map(|(when, value)| (when.start.max(window.start), value.clone()));
        let end = (self.span().end.min(window.end), A::default());
        Self::from_points(inside.chain([end])).expect("steps stay in order")
    }

    /// The same function with time running backwards from zero.
    pub fn mirrored(&self) -> Self {
        let steps = self.steps().rev().map(|(when, value)| (-when.end, value.clone()));
        Self {
            points: steps.chain(self.points.first().map(|(at, _)| (-at, A::default()))).collect(),
        }
    }

    /// With about `most` points, if it has more. It is nowhere lower, so no peak is lost.
    pub fn thinned(&self, most: usize) -> Self {
        if self.points().len() <= most {
            return self.clone();
        }
        let Range { start, end } = self.span();
        let step = (end - start) / most as Millis + 1;
        let edges = (0..=most as Millis).map(|n| end.min(start + n * step));
        let mut points: Vec<_> = edges.map(|at| (at, self.window_max(at..at + step))).collect();
        points.dedup_by_key(|(at, _)| *at);
        Self::from_points(points).expect("the last point is at the end")
    }

    /// Applies `change` to each value. It must leave zero as zero.
    pub fn map<B: Amount>(&self, change: impl Fn(&A) -> B) -> StepFunction<B> {
        StepFunction::from_points(self.points.iter().map(|(at, value)| (*at, change(value))))
            .expect("zero stays zero")
    }

    /// One amount throughout an interval.
    pub fn constant(when: Range<Millis>, amount: A) -> Self {
        let nothing = when.is_empty() || amount == A::default();
        Self {
            points: if nothing {
                Vec::new()
            } else {
                vec![(when.start, amount), (when.end, A::default())]
            },
        }
    }

    /// The number of change points at or before `time`.
    fn after(&self, time: Millis) -> usize {
        self.points.partition_point(|(at, _)| *at <= time)
    }

    /// Joins `other` in, visiting only the points within its span: `join(x, 0)` must be `x`.
    fn merge<E>(&mut self, other: &Self, join: impl Fn(&A, &A) -> Result<A, E>) -> Result<(), E> {
        if other.is_empty() {
            return Ok(());
        }
        let span = other.span();
        let touched = self.points.partition_point(|(at, _)| *at < span.start)..self.after(span.end);
        let zero = A::default();
        let before = self.points[..touched.start].last().map_or(&zero, |(_, value)| value);
        let mut ours = self.points[touched.clone()].iter().peekable();
        let mut theirs = other.points.iter().peekable();
        let (mut our_value, mut their_value) = (before, &zero);
        let mut merged: Vec<(Millis, A)> = Vec::with_capacity(touched.len() + other.points.len());
        while let Some(at) = ours.peek().into_iter().chain(theirs.peek()).map(|p| p.0).min() {
            our_value = ours.next_if(|p| p.0 == at).map_or(our_value, |p| &p.1);
            their_value = theirs.next_if(|p| p.0 == at).map_or(their_value, |p| &p.1);
            let value = join(our_value, their_value)?;
            if value != *merged.last().map_or(before, |(_, value)| value) {
                merged.push((at, value));
            }
        }
        self.points.splice(touched, merged);
        Ok(())
    }
}

fn add<A: Amount>(a: &A, b: &A) -> Result<A, SkylineError> {
    a.checked_add(b).ok_or(SkylineError::Overflow)
}

fn subtract<A: Amount>(a: &A, b: &A) -> Result<A, SkylineError> {
    a.checked_sub(b).ok_or(SkylineError::Negative)
}

impl Skyline {
    /// One resource's amount times milliseconds. This cannot overflow.
    pub fn area(&self, resource: &Resource) -> u128 {
        let area = |(when, level): (Range<Millis>, &Resources)| {
            u128::from(when.end.abs_diff(when.start)) * u128::from(level.get(resource))
        };
        self.steps().map(area).sum()
    }
}

#[derive(Serialize, Deserialize)]
struct Point<R> {
    at_ms: Millis,
    resources: R,
}

impl Serialize for Skyline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_seq(self.points.iter().map(|(at, resources)| Point { at_ms: *at, resources }))
    }
}

impl<'de> Deserialize<'de> for Skyline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let points = Vec::<Point<Resources>>::deserialize(deserializer)?;
        Self::from_points(points.into_iter().map(|point| (point.at_ms, point.resources)))
            .map_err(D::Error::custom)
    }
}

impl utoipa::PartialSchema for Skyline {
    fn schema() -> RefOr<Schema> {
        let point = ObjectBuilder::new()
            .property("at_ms", ObjectBuilder::new().schema_type(Type::Integer))
            .property("resources", Resources::schema())
            .required("at_ms")
            .required("resources");
        let description = "Resources over time, as change points that end at zero.";
        ArrayBuilder::new().description(Some(description)).items(point).into()
    }
}

impl utoipa::ToSchema for Skyline {
    fn name() -> std::borrow::Cow<'static, str> {
        "Skyline".into()
    }
}

/// Counts are written as `[at_ms, count]` pairs, since they make up most of a stored history.
impl Serialize for StepFunction<u64> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.points.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StepFunction<u64> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_points(Vec::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests;

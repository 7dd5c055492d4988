//! A step function that may have millions of points, and is changed in a few at a time.
//!
//! The points are kept in short sorted runs. So a change moves little memory, and reading a
//! stretch, which is most of the cost of a placement, is a scan of a few slices.

use std::ops::Range;

use crate::model::{Amount, Millis, StepFunction};

const MAX_RUN: usize = 64;

/// Neighbours differ, as in [`StepFunction`], so undoing a change restores it exactly.
#[derive(Clone, Debug, Default)]
pub(super) struct Load<A> {
    /// None is empty.
    runs: Vec<Vec<(Millis, A)>>,
    /// The first time of each run, which keeps the search among them within the cache.
    firsts: Vec<Millis>,
}

impl<A: PartialEq> PartialEq for Load<A> {
    fn eq(&self, other: &Self) -> bool {
        self.runs.iter().flatten().eq(other.runs.iter().flatten())
    }
}

impl<A: Amount> Load<A> {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn at(&self, time: Millis) -> A {
        let (run, after) = self.locate(time);
        after.checked_sub(1).map(|at| self.runs[run][at].1.clone()).unwrap_or_default()
    }

    /// When it is zero for good.
    pub fn end(&self) -> Option<Millis> {
        self.runs.last()?.last().map(|(at, _)| *at)
    }

    /// The change points after the start of `window` and before its end.
    pub fn changes(&self, window: Range<Millis>) -> impl Iterator<Item = &(Millis, A)> {
        self.slices(window).flatten()
    }

    pub fn max(&self, window: Range<Millis>) -> A {
        self.changes(window.clone())
            .fold(self.at(window.start), |most, (_, value)| most.upper(value))
    }

    /// A copy of the part within `window`.
    pub fn window(&self, window: Range<Millis>) -> StepFunction<A> {
        if window.is_empty() {
            return StepFunction::default();
        }
        let mut points = Vec::with_capacity(4 * MAX_RUN);
        points.push((window.start, self.at(window.start)));
        self.slices(window.clone()).for_each(|slice| points.extend_from_slice(slice));
        points.push((window.end, A::default()));
        StepFunction::trimmed(points)
    }

    /// Adds `steps`, counted from `start`, or takes them away again. Nothing before `oldest_kept`
    /// changes.
    pub fn apply_load(
        &mut self,
        steps: &StepFunction<A>,
        start: Millis,
        oldest_kept: Millis,
        add: bool,
    ) {
        let edges = || steps.points().iter().map(|(at, _)| oldest_kept.max(start + at));
        edges().for_each(|edge| self.split_at(edge));
        for (when, amount) in steps.steps() {
            let when = oldest_kept.max(start + when.start)..start + when.end;
            let (run, after) = self.locate(when.start);
            let mut from = after - 1;
            for points in self.runs[run..].iter_mut().take_while(|points| points[0].0 < when.end) {
                for (_, value) in points[std::mem::take(&mut from)..]
                    .iter_mut()
                    .take_while(|(at, _)| *at < when.end)
                {
                    let changed =
                        if add { value.checked_add(amount) } else { value.checked_sub(amount) };
                    *value = changed.expect("only what fits is booked, and only that is released");
                }
            }
        }
        edges().for_each(|edge| self.join_at(edge));
    }

    /// Makes it zero before `oldest_kept`.
    pub fn forget_before(&mut self, oldest_kept: Millis) {
        self.split_at(oldest_kept);
        let (run, after) = self.locate(oldest_kept);
        self.runs[run].drain(..after - 1);
        self.runs.drain(..run);
        self.firsts.splice(..=run, [oldest_kept]);
        self.join_at(oldest_kept);
    }

    /// The last run that begins by `time`, and how many of its points are by then.
    fn locate(&self, time: Millis) -> (usize, usize) {
        let run = self.firsts.partition_point(|first| *first <= time).saturating_sub(1);
        // A run is seldom in the cache, and then a scan is quicker than a bisection.
        let by_then = self.runs.get(run).into_iter().flatten().take_while(|(at, _)| *at <= time);
        (run, by_then.count())
    }

    fn slices(&self, window: Range<Millis>) -> impl Iterator<Item = &[(Millis, A)]> {
        let ((first, from), (last, to)) =
            (self.locate(window.start), self.locate((window.end - 1).max(window.start)));
        (first..self.runs.len().min(last + 1)).map(move |run| {
            let points = if run == last { &self.runs[run][..to] } else { &self.runs[run] };
            if run == first { &points[from..] } else { points }
        })
    }

    /// Makes sure that there is a point at `time`.
    fn split_at(&mut self, time: Millis) {
        if self.is_empty() {
            (self.runs, self.firsts) = (vec![Vec::new()], vec![time]);
        }
        let (run, after) = self.locate(time);
        let points = &mut self.runs[run];
        let before = points[..after].last();
        if before.is_none_or(|(at, _)| *at < time) {
            points
                .insert(after, (time, before.map(|(_, value)| value.clone()).unwrap_or_default()));
            self.firsts[run] = points[0].0;
            if points.len() >= MAX_RUN {
                let later = points.split_off(MAX_RUN / 2);
                self.firsts.insert(run + 1, later[0].0);
                self.runs.insert(run + 1, later);
            }
        }
    }

    /// Removes the point at `time`, if there is one and it changes nothing.
    fn join_at(&mut self, time: Millis) {
        let (run, after) = self.locate(time);
        let Some(at) = after.checked_sub(1) else { return };
        let (own, points) = (&self.runs[run][at], &self.runs[run][..at]);
        let same =
            points.last().map_or_else(|| own.1 == self.at(time - 1), |before| own.1 == before.1);
        if same && own.0 == time {
            self.runs[run].remove(at);
            match self.runs[run].first() {
                Some((first, _)) => self.firsts[run] = *first,
                None => _ = (self.runs.remove(run), self.firsts.remove(run)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(16))]

        #[test]
        fn a_load_is_the_sum_of_what_was_posted_since_its_floor(
            posts in prop::collection::vec((0..900i64, 1..90i64, 1..3u64, 0..12u8), 1..200),
        ) {
            let (mut load, mut oldest_kept, mut sum) = (Load::default(), 0, StepFunction::default());
            let mut posted = Vec::new();
            for (start, length, amount, action) in posts {
                let steps = StepFunction::from_intervals([(0..length, amount), (5..9, 1)]).unwrap();
                load.apply_load(&steps, start, oldest_kept, true);
                steps.steps().for_each(|(when, level)| if *level > 0 {
                    sum.add_small(start + when.start..start + when.end, level);
                });
                posted.push((steps, start));
                if action == 0 {
                    oldest_kept += 31;
                    load.forget_before(oldest_kept);
                } else if action < 3 {
                    let (steps, start) = posted.swap_remove(0);
                    load.apply_load(&steps, start, oldest_kept, false);
                    sum.remove_steps(&steps.shifted(start).unwrap()).unwrap();
                }
                let kept = sum.clipped(oldest_kept..1000);
                prop_assert_eq!(load.runs.concat(), kept.points());
                let when = start..start + length;
                prop_assert_eq!(load.window(when.clone()), kept.clipped(when.clone()));
                prop_assert_eq!(load.max(when.clone()), kept.window_max(when));
            }
        }
    }
}

//! Plays a past run inside an estimate.
//!
//! A run that gets less than it wants slows down in proportion, where only whole containers count,
//! and it never catches up. It *stays within* the estimate if it ends before that, and in a given
//! multiple of its own length. More capacity at any moment never makes a run later.

use super::curve::Curve;

/// Absorbs rounding in sums of milliseconds.
const SLACK_MS: f64 = 1e-3;

/// A run as replay sees it.
#[derive(Clone, Debug)]
pub(super) struct RunDemand {
    /// What it asks for over time, when nothing slows it.
    pub wanted: Curve,
    /// The largest container that it holds at each time.
    pub largest: Curve,
    /// In each dimension, its smallest container or gang.
    pub smallest: Vec<f64>,
    /// It is one container or one gang at a time, so it cannot run on part of its need.
    pub rigid: bool,
}

/// How far a replayed run has come.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReplayPosition {
    /// The step of its demand that it is in.
    step: usize,
    /// The time that it would have taken to get here at full speed.
    pub done: f64,
}

impl RunDemand {
    pub fn length(&self) -> f64 {
        self.wanted.length()
    }

    pub fn is_on_time(&self, estimate: &Curve, max_slowdown: f64) -> bool {
        let deadline = self.length() * max_slowdown;
        let mut progress = ReplayPosition::default();
        for (when, level) in estimate.steps().take_while(|(when, _)| when.start < deadline) {
            progress = self.advance(progress, level, when.end.min(deadline) - when.start);
            if progress.reaches(self.length()) {
                return true;
            }
        }
        false
    }

    /// The position after running for `time` with `level` booked.
    pub fn advance(&self, mut at: ReplayPosition, level: &[f64], mut time: f64) -> ReplayPosition {
        while at.step < self.wanted.count() {
            let (left, speed) =
                (self.wanted.when(at.step).end - at.done, self.speed(at.step, level));
            if left > time * speed + SLACK_MS {
                at.done += time * speed;
                break;
            }
            time = (time - left / speed).max(0.0);
            at = ReplayPosition { step: at.step + 1, done: self.wanted.when(at.step).end };
        }
        at
    }

    /// The inverse of [`Self::advance`]: the earliest position from which it reaches `at`.
    pub fn rewind(&self, mut at: ReplayPosition, level: &[f64], mut time: f64) -> ReplayPosition {
        loop {
            let (start, speed) = (self.wanted.when(at.step).start, self.speed(at.step, level));
            let behind = at.done - start;
            if behind > time * speed || at.step == 0 {
                return ReplayPosition { done: at.done - time * speed, ..at };
            }
            time -= if behind > 0.0 { behind / speed } else { 0.0 };
            at = ReplayPosition { step: at.step - 1, done: start };
        }
    }

    pub fn end(&self) -> ReplayPosition {
        ReplayPosition { step: self.wanted.count() - 1, done: self.length() }
    }

    /// The share of full speed that a step runs at, in its scarcest dimension.
    fn speed(&self, step: usize, level: &[f64]) -> f64 {
        let dimensions = self.wanted.level(step).iter().zip(level).zip(&self.smallest);
        dimensions.fold(1.0, |speed: f64, ((wanted, has), piece)| match has >= wanted {
            true => speed,
            false if self.rigid => 0.0,
            // Truncating is a floor here, and much cheaper than one.
            false => speed.min((has / piece) as i64 as f64 * piece / wanted),
        })
    }
}

impl ReplayPosition {
    pub fn reaches(self, done: f64) -> bool {
        self.done + SLACK_MS >= done
    }
}

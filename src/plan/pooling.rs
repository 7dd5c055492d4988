//! Lets bookings share their margins, since few need theirs at once.
//!
//! A booking's *margin* is what it has beyond its runs' mean. If runs are independent, Hoeffding's
//! inequality bounds how far their sum exceeds the sum of the means: at confidence `c`, by
//! `sqrt(ln(1 / (1 - c)) / 2 * sum of each booking's square)`. That much is kept as the shared margin,
//! and the rest of the margins may be booked again.

use std::ops::Range;

use super::Shape;
use super::load::Load;
use crate::model::{Amount, Millis, Resource, Resources, Skyline};

/// A coarse mean keeps a shape small, and is nowhere below the true one.
const MEAN_POINTS: usize = 32;
/// Named resources come in too few units to share.
const POOLED: [Resource; 2] = [Resource::Memory, Resource::Vcores];

/// What `skyline` has beyond the mean of some `runs`.
pub(crate) fn margin(skyline: &Skyline, runs: Vec<Skyline>) -> Skyline {
    let count = runs.len() as u64;
    let Some(sum) = Skyline::sum(runs).ok().filter(|_| count > 0) else {
        return Skyline::default();
    };
    let mean = sum.map(|sum| sum.map(|amount| amount.div_ceil(count))).thinned(MEAN_POINTS);
    without(skyline, &mean)
        .map(|spare| POOLED.map(|one| (one.clone(), spare.get(&one))).into_iter().collect())
}

/// What is left of `all` after taking `part`, stopping at zero.
pub(super) fn without(all: &Skyline, part: &Skyline) -> Skyline {
    let mut rest = all.clone();
    rest.raise_to(part);
    rest.remove_steps(part).expect("it is nowhere lower");
    rest
}

/// The bookings of one plan that share their margins.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Pool {
    margins: Load<Resources>,
    squares: Load<Squares>,
}

impl Pool {
    pub fn apply_load(&mut self, shape: &Shape, start: Millis, oldest_kept: Millis, add: bool) {
        if !shape.margin.is_empty() {
            self.margins.apply_load(&shape.margin, start, oldest_kept, add);
            self.squares.apply_load(&shape.skyline.map(Squares::of), start, oldest_kept, add);
        }
    }

    pub fn forget_before(&mut self, oldest_kept: Millis) {
        self.margins.forget_before(oldest_kept);
        self.squares.forget_before(oldest_kept);
    }

    /// How much of what is booked will not be needed, with this confidence at each moment.
    pub fn spare(&self, window: Range<Millis>, confidence: f64) -> Skyline {
        let factor = -(1.0 - confidence).ln() / 2.0;
        let shared = self.squares.window(window.clone()).map(|Squares(sums)| {
            let roots = sums.map(|sum| (factor * sum as f64).sqrt().ceil() as u64);
            POOLED.into_iter().zip(roots).collect()
        });
        without(&self.margins.window(window), &shared)
    }
}

/// One for each of [`POOLED`].
#[derive(Clone, Debug, Default, PartialEq)]
struct Squares([u128; 2]);

impl Squares {
    fn of(level: &Resources) -> Self {
        Self(POOLED.map(|resource| u128::from(level.get(&resource)).pow(2)))
    }

    fn zip(&self, other: &Self, join: fn(u128, u128) -> Option<u128>) -> Option<Self> {
        Some(Self([join(self.0[0], other.0[0])?, join(self.0[1], other.0[1])?]))
    }
}

impl Amount for Squares {
    fn checked_add(&self, other: &Self) -> Option<Self> {
        self.zip(other, u128::checked_add)
    }

    fn checked_sub(&self, other: &Self) -> Option<Self> {
        self.zip(other, u128::checked_sub)
    }

    fn upper(&self, other: &Self) -> Self {
        Self([0, 1].map(|at| self.0[at].max(other.0[at])))
    }

    fn lower(&self, other: &Self) -> Self {
        Self([0, 1].map(|at| self.0[at].min(other.0[at])))
    }
}

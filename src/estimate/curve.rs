//! A skyline in plain numbers: steps from time zero, each with a level on every axis.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Curve {
    pub axes: usize,
    /// When each step ends, in milliseconds.
    ends: Vec<f64>,
    levels: Vec<f64>,
}

impl Curve {
    pub fn new(axes: usize) -> Self {
        Self { axes, ends: Vec::new(), levels: Vec::new() }
    }

    /// Equal cells, where `level(cell, axis)` gives the amounts.
    pub fn from_cells(
        axes: usize,
        cells: usize,
        width: f64,
        level: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let mut curve = Self::new(axes);
        for cell in 0..cells {
            curve.push((cell + 1) as f64 * width, (0..axes).map(|axis| level(cell, axis)));
        }
        curve
    }

    /// Adds a step, unless it would have no length.
    pub fn push(&mut self, end: f64, level: impl IntoIterator<Item = f64>) {
        if end > self.length() {
            self.ends.push(end);
            self.levels.extend(level);
        }
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn length(&self) -> f64 {
        self.ends.last().copied().unwrap_or(0.0)
    }

    pub fn when(&self, step: usize) -> Range<f64> {
        step.checked_sub(1).map_or(0.0, |before| self.ends[before])..self.ends[step]
    }

    pub fn level(&self, step: usize) -> &[f64] {
        &self.levels[step * self.axes..][..self.axes]
    }

    pub fn level_mut(&mut self, step: usize) -> &mut [f64] {
        &mut self.levels[step * self.axes..][..self.axes]
    }

    pub fn steps(&self) -> impl Iterator<Item = (Range<f64>, &[f64])> {
        (0..self.count()).map(|step| (self.when(step), self.level(step)))
    }

    pub fn peak(&self, axis: usize) -> f64 {
        self.steps().map(|(_, level)| level[axis]).fold(0.0, f64::max)
    }

    pub fn area(&self, axis: usize) -> f64 {
        self.steps().map(|(when, level)| (when.end - when.start) * level[axis]).sum()
    }

    /// The logarithm of the geometric mean of its areas, so that every resource counts alike
    /// whatever its unit.
    pub fn log_area(&self) -> f64 {
        (0..self.axes).map(|axis| self.area(axis).max(1.0).ln()).sum::<f64>() / self.axes as f64
    }

    /// The highest level within each of some equal cells, after stretching time by `stretch`.
    pub fn peaks(&self, cells: usize, width: f64, stretch: f64) -> Self {
        let mut peaks = Self::from_cells(self.axes, cells, width, |_, _| 0.0);
        for (when, level) in self.steps() {
            let touched = (when.start * stretch / width) as usize
                ..(when.end * stretch / width).ceil() as usize;
            for cell in touched.start..touched.end.min(cells) {
                peaks
                    .level_mut(cell)
                    .iter_mut()
                    .zip(level)
                    .for_each(|(peak, level)| *peak = peak.max(*level));
            }
        }
        peaks
    }
}

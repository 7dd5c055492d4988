//! A skyline in floating point, for fitting and replay: steps from time zero, each with a level in
//! every dimension. [`super::units`] says what the dimensions are, and converts both ways.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Curve {
    pub dimensions: usize,
    /// When each step ends, in milliseconds.
    ends: Vec<f64>,
    /// Step after step, one level for each dimension.
    levels: Vec<f64>,
}

impl Curve {
    pub fn new(dimensions: usize) -> Self {
        Self { dimensions, ends: Vec::new(), levels: Vec::new() }
    }

    /// Equal cells, where `level(cell, dimension)` gives the amounts.
    pub fn from_cells(
        dimensions: usize,
        cells: usize,
        width: f64,
        level: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let mut curve = Self::new(dimensions);
        for cell in 0..cells {
            curve.push(
                (cell + 1) as f64 * width,
                (0..dimensions).map(|dimension| level(cell, dimension)),
            );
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
        &self.levels[step * self.dimensions..][..self.dimensions]
    }

    pub fn level_mut(&mut self, step: usize) -> &mut [f64] {
        &mut self.levels[step * self.dimensions..][..self.dimensions]
    }

    pub fn steps(&self) -> impl Iterator<Item = (Range<f64>, &[f64])> {
        (0..self.count()).map(|step| (self.when(step), self.level(step)))
    }

    pub fn peak(&self, dimension: usize) -> f64 {
        self.steps().map(|(_, level)| level[dimension]).fold(0.0, f64::max)
    }

    pub fn area(&self, dimension: usize) -> f64 {
        self.steps().map(|(when, level)| (when.end - when.start) * level[dimension]).sum()
    }

    /// The logarithm of the geometric mean of its areas, so that every resource counts alike
    /// whatever its unit.
    pub fn log_area(&self) -> f64 {
        (0..self.dimensions).map(|dimension| self.area(dimension).max(1.0).ln()).sum::<f64>()
            / self.dimensions as f64
    }

    /// The highest level within each of some equal cells, after stretching time by `stretch`.
    pub fn peaks(&self, cells: usize, width: f64, stretch: f64) -> Self {
        let mut peaks = Self::from_cells(self.dimensions, cells, width, |_, _| 0.0);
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

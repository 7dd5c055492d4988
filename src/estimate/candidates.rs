//! A pipeline's candidate shapes, with the area that each past run required of each.
//!
//! A run is measured against a shape that was fitted without it, so a shape that only memorises its
//! runs does not win.

use super::calibration::CalibrationTrial;
use super::replay::RunDemand;
use super::risk::{RiskFrontier, SAFETY_LEVELS, ShapeChoice};
use super::shapes::FittedShape;
use super::tuning::{FOLDS, OWN_MISS_LIMIT};
use super::units::Units;
use super::{EstimateError, Model, Settings};
use crate::model::{Run, Skyline};

pub(super) struct Candidates {
    units: Units,
    /// Fitted on every run.
    pub shapes: Vec<FittedShape>,
    /// For each shape, the log of each run's required area, oldest run first.
    required: Vec<Vec<f64>>,
    /// The shapes that the settings allow, as indices.
    allowed: Vec<usize>,
    frontier: RiskFrontier,
}

impl Candidates {
    /// `runs` is oldest first, and not empty.
    pub fn fit(runs: &[Run], settings: &Settings) -> Result<Self, EstimateError> {
        let (units, demands) = Units::with_demands(runs, Run::start_ms)?;
        let mostly_rigid = 2 * demands.iter().filter(|run| run.rigid).count() >= runs.len();
        let shaped = !mostly_rigid && settings.model != Model::Rectangle;
        let fit = |runs: Vec<&RunDemand>| FittedShape::fit(&runs, shaped, settings);

        let shapes = fit(demands.iter().collect())?;
        let mut required = vec![vec![0.0; runs.len()]; shapes.len()];
        let mut measure = |training: Vec<&RunDemand>, tested: Vec<usize>| {
            for ((shape, held_out), areas) in shapes.iter().zip(fit(training)?).zip(&mut required) {
                for &run in &tested {
                    areas[run] =
                        shape.required_area(&held_out, &demands[run], settings.max_slowdown);
                }
            }
            Ok::<_, EstimateError>(())
        };
        if shaped && runs.len() > 1 {
            for fold in 0..runs.len().min(FOLDS) {
                let (tested, others): (Vec<_>, Vec<_>) =
                    (0..runs.len()).partition(|run| run % FOLDS == fold);
                measure(others.into_iter().map(|run| &demands[run]).collect(), tested)?;
            }
        } else {
            // Rectangles are cheap enough to fit for each run on just those before it. The first
            // two runs have too few before them, so they are measured against their own.
            for run in 0..runs.len() {
                measure(demands.iter().take(run.max(2)).collect(), vec![run])?;
            }
        }
        let is_allowed = |shape: &usize| {
            !shaped || [Model::Auto, shapes[*shape].model].contains(&settings.model)
        };
        let allowed: Vec<_> = (0..shapes.len()).filter(is_allowed).collect();
        let frontier = RiskFrontier::new(&required, &allowed, runs.len());
        Ok(Self { units, shapes, required, allowed, frontier })
    }

    /// Each run from the third on, predicted from the required areas of those before it.
    pub fn trials(&self) -> impl Iterator<Item = CalibrationTrial> {
        (2..self.runs()).map(|run| {
            let frontier = RiskFrontier::new(&self.required, &self.allowed, run);
            CalibrationTrial::new(run, frontier.is_noisy(), |safety| {
                let choice = frontier.choose(safety);
                choice.is_none_or(|choice| self.required[choice.shape][run] > choice.log_area)
            })
        })
    }

    pub fn choose(&self, safety: usize) -> ShapeChoice {
        self.frontier.choose(safety).unwrap_or_else(|| self.choose_rectangle(safety))
    }

    /// The choice at the same safety level, if only rectangles were allowed.
    pub fn choose_rectangle(&self, safety: usize) -> ShapeChoice {
        let is_rectangle = |shape: &usize| self.shapes[*shape].model == Model::Rectangle;
        let rectangles: Vec<_> = (0..self.shapes.len()).filter(is_rectangle).collect();
        // There is no choice if no run fits a rectangle that was fitted on the others.
        RiskFrontier::new(&self.required, &rectangles, self.runs())
            .choose(safety)
            .unwrap_or(ShapeChoice { shape: 0, log_area: self.shapes[0].fallback_area() })
    }

    /// The lowest safety level, from `pooled` up, at which few of the pipeline's own runs are late.
    ///
    /// The pooled level keeps the confidence only on average. It would rather miss a rare long run,
    /// which takes much area to cover, and make up for it on steady pipelines.
    pub fn level_covering_own_runs(&self, pooled: usize, confidence: f64) -> usize {
        let tolerated =
            (OWN_MISS_LIMIT * (1.0 - confidence) * self.runs() as f64 + 1e-9).max(1.0) as usize;
        let late = |safety: usize| {
            let ShapeChoice { shape, log_area } = self.choose(safety);
            self.required[shape].iter().filter(|area| area.is_finite() && **area > log_area).count()
        };
        (pooled..SAFETY_LEVELS).find(|safety| late(*safety) <= tolerated).unwrap_or(pooled)
    }

    pub fn runs(&self) -> usize {
        self.required[0].len()
    }

    pub fn is_noisy(&self) -> bool {
        self.frontier.is_noisy()
    }

    pub fn skyline(&self, choice: ShapeChoice) -> Result<Skyline, EstimateError> {
        Ok(self.units.skyline(&self.shapes[choice.shape].with_area(choice.log_area))?)
    }
}

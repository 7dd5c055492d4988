//! A pipeline's candidate shapes, with what each past run needed of them.
//!
//! A run's need is always measured against shapes that were fitted without it, so a shape that only
//! memorises its runs does not win.

use super::axes::Axes;
use super::calibration::Trial;
use super::replay::Demand;
use super::risk::{Choice, Risks};
use super::shapes::Shape;
use super::{EstimateError, Model, Settings};
use crate::model::{Millis, Run, Skyline, Status};

const FOLDS: usize = 5;

pub(super) struct Forecast {
    axes: Axes,
    /// Fitted on every run.
    pub shapes: Vec<Shape>,
    /// For each shape, each run's need.
    needs: Vec<Vec<f64>>,
    /// The shapes that the settings allow.
    allowed: Vec<usize>,
    pub risks: Risks,
    /// When each run was submitted.
    times: Vec<Millis>,
    max_slowdown: f64,
}

impl Forecast {
    /// `runs` show their whole demand, and there is at least one.
    pub fn new(runs: &[Run], settings: &Settings) -> Result<Self, EstimateError> {
        let axes = Axes::of(runs);
        let demands = runs
            .iter()
            .map(|run| axes.demand(run, run.start_ms()))
            .collect::<Result<Vec<_>, _>>()?;
        let mostly_rigid = 2 * demands.iter().filter(|run| run.rigid).count() >= runs.len();
        let shaped = !mostly_rigid && settings.model != Model::Rectangle;
        let fit =
            |runs: Vec<&Demand>| Shape::fit(&runs, shaped, settings).map_err(EstimateError::Solver);

        let shapes = fit(demands.iter().collect())?;
        let mut needs = vec![vec![0.0; runs.len()]; shapes.len()];
        let folds = runs.len().min(FOLDS);
        for fold in 0..folds {
            let others = (0..runs.len()).filter(|run| run % folds != fold || folds == 1);
            for (shape, needs) in
                fit(others.map(|run| &demands[run]).collect())?.iter().zip(&mut needs)
            {
                for run in (fold..runs.len()).step_by(folds) {
                    needs[run] = shape.need(&demands[run], settings.max_slowdown);
                }
            }
        }
        let wanted = |shape: &usize| {
            !shaped || [Model::Auto, shapes[*shape].model].contains(&settings.model)
        };
        let allowed: Vec<_> = (0..shapes.len()).filter(wanted).collect();
        let risks = Risks::new(allowed.iter().map(|shape| (*shape, &needs[*shape][..])));
        let times = runs.iter().map(Run::submit_ms).collect();
        Ok(Self { axes, shapes, needs, allowed, risks, times, max_slowdown: settings.max_slowdown })
    }

    /// Each run from the third on, predicted from the needs of those before it.
    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        (2..self.times.len()).map(|history| {
            let risks = Risks::new(
                self.allowed.iter().map(|shape| (*shape, &self.needs[*shape][..history])),
            );
            Trial::new(history, risks.spread, |caution| {
                risks
                    .choose(caution)
                    .is_none_or(|choice| self.needs[choice.shape][history] > choice.log_area)
            })
        })
    }

    pub fn choose(&self, caution: usize) -> Choice {
        self.risks.choose(caution).unwrap_or_else(|| self.rectangle(caution))
    }

    /// What a rectangle would have to be, at the same caution.
    pub fn rectangle(&self, caution: usize) -> Choice {
        let rectangles = self.shapes.iter().take_while(|shape| shape.model == Model::Rectangle);
        let risks =
            Risks::new(rectangles.zip(&self.needs).map(|(_, needs)| &needs[..]).enumerate());
        // Where no run fits the rectangle of the others, there is nothing to measure.
        risks
            .choose(caution)
            .unwrap_or(Choice { shape: 0, log_area: self.shapes[0].doubled_area() })
    }

    /// Weighs in runs that show only part of their demand. They can enlarge a choice, and no more.
    ///
    /// One that broke off counts only if it had outgrown the choice by then. One that was throttled
    /// did all its work, so it always counts: otherwise only small runs would be learnt from.
    pub fn raise(
        &self,
        choice: Choice,
        caution: usize,
        partial: &[Run],
    ) -> Result<Choice, EstimateError> {
        let shape = &self.shapes[choice.shape];
        let mut needs: Vec<_> =
            self.times.iter().copied().zip(self.needs[choice.shape].iter().copied()).collect();
        for run in partial {
            let need = shape.need(&self.axes.demand(run, run.start_ms())?, self.max_slowdown);
            if need.is_finite() && (need > choice.log_area || run.status() == Status::Succeeded) {
                needs.push((run.submit_ms(), need));
            }
        }
        needs.sort_by_key(|(time, _)| *time);
        let needs: Vec<_> = needs.into_iter().map(|(_, need)| need).collect();
        let raised = Risks::new([(choice.shape, &needs[..])].into_iter()).choose(caution);
        Ok(raised
            .filter(|raised| needs.len() > self.times.len() && raised.log_area > choice.log_area)
            .unwrap_or(choice))
    }

    pub fn skyline(&self, choice: Choice) -> Result<Skyline, EstimateError> {
        Ok(self.axes.skyline(&self.shapes[choice.shape].with_area(choice.log_area))?)
    }
}

//! A pipeline's candidate shapes, with what each past run needed of them.
//!
//! A run's need is always measured against shapes that were fitted without it, so a shape that only
//! memorises its runs does not win.

use super::axes::Axes;
use super::calibration::Trial;
use super::replay::Demand;
use super::risk::{CAUTIONS, Choice, Risks};
use super::shapes::Shape;
use super::{EstimateError, Model, Settings};
use crate::model::{Run, Skyline};

const FOLDS: usize = 5;
/// No estimate is late for more of its own runs than this multiple of the allowed share, or one.
const GIVEN_UP: f64 = 2.0;

pub(super) struct Forecast {
    axes: Axes,
    /// Fitted on every run.
    pub shapes: Vec<Shape>,
    /// For each shape, each run's need.
    needs: Vec<Vec<f64>>,
    /// The shapes that the settings allow.
    allowed: Vec<usize>,
    pub risks: Risks,
}

impl Forecast {
    /// `runs` show their whole demand, and there is at least one.
    pub fn new(runs: &[Run], settings: &Settings) -> Result<Self, EstimateError> {
        let (axes, demands) = Axes::with_demands(runs, Run::start_ms)?;
        let mostly_rigid = 2 * demands.iter().filter(|run| run.rigid).count() >= runs.len();
        let shaped = !mostly_rigid && settings.model != Model::Rectangle;
        let fit =
            |runs: Vec<&Demand>| Shape::fit(&runs, shaped, settings).map_err(EstimateError::Solver);

        let shapes = fit(demands.iter().collect())?;
        let mut needs = vec![vec![0.0; runs.len()]; shapes.len()];
        let mut measure = |fitted_on: Vec<&Demand>, unseen: Vec<usize>| {
            for ((shape, fitted), needs) in shapes.iter().zip(fit(fitted_on)?).zip(&mut needs) {
                for &run in &unseen {
                    needs[run] = shape.need(&fitted, &demands[run], settings.max_slowdown);
                }
            }
            Ok::<_, EstimateError>(())
        };
        if shaped && runs.len() > 1 {
            for fold in 0..runs.len().min(FOLDS) {
                let (unseen, others): (Vec<_>, Vec<_>) =
                    (0..runs.len()).partition(|run| run % FOLDS == fold);
                measure(others.into_iter().map(|run| &demands[run]).collect(), unseen)?;
            }
        } else {
            // Rectangles are cheap enough to fit for each run on just those before it.
            for run in 0..runs.len() {
                measure(demands.iter().take(run.max(2)).collect(), vec![run])?;
            }
        }
        let wanted = |shape: &usize| {
            !shaped || [Model::Auto, shapes[*shape].model].contains(&settings.model)
        };
        let allowed: Vec<_> = (0..shapes.len()).filter(wanted).collect();
        let risks = Risks::new(allowed.iter().map(|shape| (*shape, &needs[*shape][..])));

        Ok(Self { axes, shapes, needs, allowed, risks })
    }

    /// Each run from the third on, predicted from the needs of those before it.
    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        (2..self.runs()).map(|history| {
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

    /// The least caution from `shared` up at which the pipeline's own past runs are not given up.
    /// A rare long run is dear to cover, and steady neighbours would make up the average.
    pub fn own_caution(&self, shared: usize, confidence: f64) -> usize {
        let tolerated =
            (GIVEN_UP * (1.0 - confidence) * self.runs() as f64 + 1e-9).max(1.0) as usize;
        let late = |caution: usize| {
            let Choice { shape, log_area } = self.choose(caution);
            self.needs[shape].iter().filter(|need| need.is_finite() && **need > log_area).count()
        };
        (shared..CAUTIONS).find(|caution| late(*caution) <= tolerated).unwrap_or(shared)
    }

    pub fn runs(&self) -> usize {
        self.needs[0].len()
    }

    pub fn skyline(&self, choice: Choice) -> Result<Skyline, EstimateError> {
        Ok(self.axes.skyline(&self.shapes[choice.shape].with_area(choice.log_area))?)
    }
}

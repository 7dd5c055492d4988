//! A pipeline's estimate at every safety level, including what its failed runs add.
//!
//! A run that failed or broke off shows only a lower bound on its demand, so it must never lower an
//! estimate. If some such runs had already outgrown the successful ones, a second estimate is made
//! with them, and the higher of the two holds at each moment.

use super::candidates::Candidates;
use super::evidence::is_on_time;
use super::risk::ShapeChoice;
use super::selection::SelectedRuns;
use super::tuning::FAILED_RUN_SAFETY_LEVEL;
use super::{EstimateError, Settings};
use crate::model::{Run, Skyline};

pub(super) struct Forecast {
    pub runs: SelectedRuns,
    /// Fitted on the successful runs.
    pub candidates: Candidates,
    /// Fitted on those and on the failed runs that outgrew them, if there are any.
    with_failed_runs: Option<Candidates>,
}

impl Forecast {
    pub fn new(
        history: &[Run],
        weekday: Option<usize>,
        settings: &Settings,
    ) -> Result<Self, EstimateError> {
        let runs =
            SelectedRuns::comparable(history, weekday, settings)?.adjusted_for_trend(settings)?;
        let candidates = Candidates::fit(&runs.succeeded, settings)?;
        let ordinary = candidates.skyline(candidates.choose(FAILED_RUN_SAFETY_LEVEL))?;
        let mut counted = runs.succeeded.clone();
        for run in &runs.unsuccessful {
            if !is_on_time(run, &ordinary, settings.max_slowdown)? {
                counted.push(run.clone());
            }
        }
        let mut with_failed_runs = None;
        if counted.len() > runs.succeeded.len() {
            counted.sort_by_key(Run::submit_ms);
            let counted = SelectedRuns { succeeded: counted, ..SelectedRuns::default() };
            let counted = counted.adjusted_for_trend(settings)?;
            with_failed_runs = Some(Candidates::fit(&counted.succeeded, settings)?);
        }
        Ok(Self { runs, candidates, with_failed_runs })
    }

    /// What [`Self::skyline`] is made from. Equal choices give equal skylines.
    pub fn choices(&self, safety: usize) -> (ShapeChoice, Option<ShapeChoice>) {
        let with_failed_runs = self.with_failed_runs.as_ref();
        (self.candidates.choose(safety), with_failed_runs.map(|fitted| fitted.choose(safety)))
    }

    pub fn skyline(&self, safety: usize) -> Result<Skyline, EstimateError> {
        let mut skyline = Skyline::default();
        for candidates in [&self.candidates].into_iter().chain(&self.with_failed_runs) {
            skyline.raise_to(&candidates.skyline(candidates.choose(safety))?);
        }
        Ok(skyline)
    }
}

//! Sizes each step of a workflow, so that the chain as a whole keeps the asked confidence.
//!
//! Adding up each step's own worst case would book far too long, since steps are seldom all slow
//! at once. So the chain's length is estimated as one: each past run is replayed with no waiting in
//! queues, and those lengths go through the calibrated estimator. Every step then gets its median
//! length, and a share of the chain's margin in proportion to how much it varies.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::timeline::StepDurations;
use super::{PastRun, Workflow, quantile};
use crate::estimate::{self, Calibration, Estimate, EstimateError, Model, Settings};
use crate::model::{Job, Millis, Resources, Run, RunId, Skyline, Span};

/// With more steps than this, each is a rectangle. Fitting shapes would take seconds, and steps
/// are then too short for their shapes to matter.
const MAX_SHAPED_STEPS: usize = 50;
/// A step that has never varied still gets this share of its length as its spread.
const LEAST_SPREAD: f64 = 0.05;
/// The most spreads that a step's margin may be.
const MAX_SPREADS: f64 = 1e4;

#[derive(Clone, Debug)]
pub(crate) struct StepEstimate {
    /// From when those before it end until it is usually submitted.
    pub delay_ms: Millis,
    pub length_ms: Millis,
    /// It lasts `length_ms`, or is zero if the step holds no containers.
    pub skyline: Skyline,
    pub container_sizes: Vec<Resources>,
}

impl Workflow {
    /// Returns the estimate of the chain's length, and each step's own. `history` is oldest first.
    pub fn estimate(
        &self,
        history: &[Run],
        settings: &Settings,
        calibration: &Calibration,
    ) -> Result<(Estimate, Vec<StepEstimate>), EstimateError> {
        let chains = self.past.iter().map(|run| self.as_one_container(run));
        let chain = estimate::estimate(
            &chains.collect::<Result<Vec<_>, _>>()?,
            &Settings { model: Model::Rectangle, ..settings.clone() },
            calibration,
        )?;
        let times = self.share(chain.skyline.span().end);

        // A step's length is given, so its levels must be enough with no slowdown.
        let model =
            if self.steps.len() > MAX_SHAPED_STEPS { Model::Rectangle } else { settings.model };
        let settings = Settings {
            model,
            max_slowdown: 1.0,
            min_runs: 1,
            input_bytes: None,
            ..settings.clone()
        };
        let mut histories = BTreeMap::<&str, Vec<Run>>::new();
        for run in history {
            for (step, jobs) in self.usual.jobs_by_step(run) {
                let (id, jobs) = (run.id.clone(), jobs.into_iter().cloned().collect());
                histories.entry(step).or_default().push(Run { id, excluded: false, jobs });
            }
        }
        let steps = self.steps.par_iter().zip(times).map(|(step, (delay_ms, length_ms))| {
            let own = histories.get(step.name.as_str()).map_or(&[][..], Vec::as_slice);
            let (skyline, container_sizes) = match estimate::estimate(own, &settings, calibration) {
                Ok(own) => (lasting(&own.skyline, length_ms)?, own.container_sizes),
                Err(EstimateError::TooFewRuns { .. }) => Default::default(),
                Err(error) => return Err(error),
            };
            Ok(StepEstimate { delay_ms, length_ms, skyline, container_sizes })
        });
        Ok((chain, steps.collect::<Result<_, _>>()?))
    }

    /// A run that lasts as long as `run` would have if no step had waited in a queue.
    fn as_one_container(&self, run: &PastRun) -> Result<Run, EstimateError> {
        let length = self.length(|step| run.steps[step].map_or(0, |own| own.total() - own.wait));
        let (submit_ms, finish_ms) = (run.submit_ms, run.submit_ms + length.max(1));
        let inputs = run.steps.iter().flatten().filter_map(|step| step.input_bytes);
        let input_bytes = inputs.reduce(|a, b| a + b);
        let span = Span { when: submit_ms..finish_ms, size: Resources::new(1, 1000), count: 1 };
        let job = Job { submit_ms, finish_ms, input_bytes, ..Job::default() }.holding([span]);
        let jobs = vec![job.map_err(EstimateError::Scaled)?];
        Ok(Run { id: RunId::default(), excluded: false, jobs })
    }

    /// Each step's delay and length, such that the longest chain lasts `length`, or a usual run's
    /// length if that is more.
    fn share(&self, length: Millis) -> Vec<(Millis, Millis)> {
        let parts = |step| {
            let past: Vec<_> = self.past_of(step).collect();
            let held = |share| quantile(past.iter().map(|one| one.retries + one.work), share);
            let spread = (held(0.9) - held(0.5)) as f64 + LEAST_SPREAD * held(0.5) as f64;
            (StepDurations::median(&past).gap.max(0), held(0.5), spread)
        };
        let parts: Vec<(Millis, Millis, f64)> = (0..self.steps.len()).map(parts).collect();
        let with_spreads = |step: usize, spreads: f64| {
            let (_, median, spread) = parts[step];
            median + (spreads * spread).ceil() as Millis
        };
        let (mut low, mut high) = (0.0, MAX_SPREADS);
        for _ in 0..50 {
            let middle = f64::midpoint(low, high);
            let total = |step: usize| parts[step].0 + with_spreads(step, middle);
            if self.length(total) < length { low = middle } else { high = middle }
        }
        (0..self.steps.len()).map(|step| (parts[step].0, with_spreads(step, high))).collect()
    }
}

/// The same levels, stretched or squeezed in time.
fn lasting(skyline: &Skyline, length: Millis) -> Result<Skyline, EstimateError> {
    let old = i128::from(skyline.span().end.max(1));
    let at = |time: Millis| (i128::from(time) * i128::from(length) / old) as Millis;
    let steps = skyline.steps().map(|(when, level)| (at(when.start)..at(when.end), level.clone()));
    Ok(Skyline::from_intervals(steps.filter(|(when, _)| !when.is_empty()))?)
}

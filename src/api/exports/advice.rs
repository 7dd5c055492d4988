//! What a pipeline's history says about how to submit its jobs.

use std::collections::BTreeSet;

use crate::estimate::Options;
use crate::export::Subject;
use crate::model::Run;
use crate::service::{Result, Service};
use crate::sizing::{self, StepAdvice};

#[derive(Default)]
pub(super) struct Advice {
    pub steps: Vec<StepAdvice>,
    pub warnings: Vec<String>,
    pub right_size: bool,
    pub newest: Option<Run>,
}

impl Advice {
    pub fn new(service: &Service, pipeline: Option<&str>, options: &Options) -> Result<Self> {
        let Some(pipeline) = pipeline else { return Ok(Self::default()) };
        let settings = service.estimator.settings(options)?.sizing();
        let mut history =
            service.store.read(|tx| tx.included_runs(pipeline, sizing::RECENT_RUNS))?;
        let recommendation = sizing::recommend(&history, &settings);
        let warnings = recommendation.warnings.clone();
        let steps = sizing::by_step(&history, recommendation);
        Ok(Self { steps, warnings, right_size: settings.may_lower, newest: history.pop() })
    }

    /// Stands in for an estimate. A job's settings need none, and one that is always killed, and so
    /// never gets an estimate, needs its raised limits most of all.
    pub fn newest_as_subject(&mut self) -> Option<Subject> {
        let run = self.newest.as_ref().filter(|run| run.spans().next().is_some())?;
        let sizes: BTreeSet<_> = run.spans().map(|span| span.size).collect();
        self.warnings.push(
            "too few runs have succeeded for an estimate, so the newest stands in for one".into(),
        );
        Some(Subject {
            title: run.id.pipeline.clone(),
            queue: queue_of(Some(run)),
            skyline: run.skyline().ok()?,
            container_sizes: sizes.into_iter().collect(),
            ..Subject::default()
        })
    }
}

/// The last part of a path like `root.etl`, by which YARN's reservations name a queue.
pub(super) fn queue_of(run: Option<&Run>) -> String {
    let queue = run.and_then(|run| run.jobs[0].queue.as_deref()?.rsplit('.').next());
    queue.unwrap_or("default").into()
}

//! A line about every pipeline, kept in memory so that thousands can be searched and sorted.
//!
//! They are worked out in the background once somebody asks, and again when a pipeline changes.

use std::collections::HashMap;
use std::sync::mpsc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rayon::prelude::*;

use super::{Error, Result, ScheduleOptions, Service};
use crate::estimate::{Estimate, Options};
use crate::model::time::{DAY, HOUR};
use crate::model::{Millis, Resource, Schedule, Skyline};
use crate::store::Version;

/// How long a caller waits for those that are out of date.
const PATIENCE: Duration = Duration::from_millis(400);
const BATCH: usize = 32;
const POINTS: usize = 60;

#[derive(Default)]
pub(crate) struct Summary {
    pub pipeline: String,
    /// Zero until it has been worked out.
    pub runs: i64,
    pub last_submit_ms: Millis,
    pub schedule: Option<Schedule>,
    pub outline: Option<Outline>,
}

/// An estimate in brief, and what its shape saves against a rectangle.
pub(crate) struct Outline {
    pub skyline: Skyline,
    pub length: Millis,
    pub share: f64,
    /// In a day, at the rate at which the pipeline has run.
    pub vcore_hours: f64,
    pub gib_hours: f64,
}

pub(crate) struct Summaries {
    /// By name.
    pub all: Vec<Arc<Summary>>,
    /// How many are missing or out of date.
    pub pending: usize,
}

#[derive(Default)]
pub(super) struct Cache {
    known: Mutex<HashMap<String, (Version, Arc<Summary>)>>,
    /// Held by the one thread that renews them.
    renewing: Mutex<()>,
}

impl Service {
    pub fn summaries(self: &Arc<Self>) -> Result<Summaries> {
        let pipelines = self.store.read(|tx| tx.versions())?;
        let stale = self.stale(&pipelines);
        if !stale.is_empty() && self.summaries.renewing.try_lock().is_ok() {
            let (service, (done, finished)) = (self.clone(), mpsc::channel::<()>());
            std::thread::spawn(move || {
                let (_done, Ok(_turn)) = (done, service.summaries.renewing.try_lock()) else {
                    return;
                };
                (stale.chunks(BATCH).try_for_each(|batch| service.summarise(batch)))
                    .unwrap_or_else(|error| tracing::warn!("summarising pipelines: {error}"));
            });
            _ = finished.recv_timeout(PATIENCE);
        }
        let pending = self.stale(&pipelines).len();
        let mut known = self.summaries.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|name, _| pipelines.binary_search_by(|(live, _)| live.cmp(name)).is_ok());
        let summary = |(pipeline, _): (String, _)| match known.get(&pipeline) {
            Some((_, summary)) => summary.clone(),
            None => Summary { pipeline, ..Summary::default() }.into(),
        };
        Ok(Summaries { all: pipelines.into_iter().map(summary).collect(), pending })
    }

    fn stale(&self, pipelines: &[(String, Version)]) -> Vec<(String, Version)> {
        let known = self.summaries.known.lock().unwrap_or_else(PoisonError::into_inner);
        let is_stale = |(name, version): &&(String, Version)| {
            known.get(name).is_none_or(|(had, _)| had != version)
        };
        pipelines.iter().filter(is_stale).cloned().collect()
    }

    fn summarise(&self, batch: &[(String, Version)]) -> Result<()> {
        let names = batch.iter().map(|(name, _)| name.clone()).collect();
        let estimates = self.estimate_each(names, &self.settings(&Options::default())?)?;
        let summary =
            |((name, version), (_, estimate)): (&(String, Version), (String, Result<Estimate>))| {
                let view = match self.pipeline(name, &ScheduleOptions::default()) {
                    Err(Error::UnknownPipeline(_)) => return Ok(None),
                    view => view?,
                };
                let times = self.store.read(|tx| tx.submissions(name, Schedule::RUNS))?;
                let span = times.last().zip(times.first()).map_or(0, |(last, first)| last - first);
                let daily =
                    times.len().saturating_sub(1) as f64 * DAY as f64 / span.max(DAY) as f64;
                let summary = Summary {
                    pipeline: view.pipeline,
                    runs: view.runs,
                    last_submit_ms: view.last_submit_ms,
                    schedule: view.schedule,
                    outline: estimate.ok().map(|estimate| Outline::new(&estimate, daily)),
                };
                Ok(Some((name.clone(), (version.clone(), Arc::new(summary)))))
            };
        let new: Vec<_> = self
            .solvers
            .install(|| batch.par_iter().zip(estimates).map(summary).collect::<Result<_>>())?;
        self.summaries
            .known
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(new.into_iter().flatten());
        Ok(())
    }
}

impl Outline {
    fn new(Estimate { skyline, evidence, .. }: &Estimate, runs_a_day: f64) -> Self {
        let share = evidence.saving.clamp(0.0, 0.999);
        let hours = |resource, unit: f64| {
            skyline.area(&resource) as f64 / unit / HOUR as f64 * share / (1.0 - share) * runs_a_day
        };
        Self {
            skyline: skyline.thinned(POINTS),
            length: skyline.span().end,
            share,
            vcore_hours: hours(Resource::Vcores, 1000.0),
            gib_hours: hours(Resource::Memory, 1024.0),
        }
    }
}

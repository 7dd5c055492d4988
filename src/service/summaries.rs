//! A line about every pipeline, kept in memory so that thousands can be searched and sorted.
//!
//! They are worked out in the background once somebody asks, and again when a pipeline changes.

use std::collections::HashMap;
use std::sync::mpsc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::estimator::Estimator;
use super::{Result, schedules};
use crate::clock::Clock;
use crate::estimate::{Estimate, Options};
use crate::model::time::{DAY, HOUR};
use crate::model::{Millis, Resource, Schedule, Skyline};
use crate::store::{PipelineVersion, Store};

/// How long a caller waits for those that are out of date.
const RENEWAL_TIMEOUT: Duration = Duration::from_millis(400);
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

/// Each pipeline's summary, with the version of the pipeline that it is of.
type Known = HashMap<String, (PipelineVersion, Arc<Summary>)>;

pub(crate) struct Summariser {
    store: Arc<Store>,
    estimator: Arc<Estimator>,
    clock: Clock,
    known: Mutex<Known>,
    /// Held by the one thread that renews them.
    renewing: Mutex<()>,
}

impl Summariser {
    pub(super) fn new(store: Arc<Store>, estimator: Arc<Estimator>, clock: Clock) -> Self {
        Self { store, estimator, clock, known: Mutex::default(), renewing: Mutex::default() }
    }

    pub fn summaries(self: &Arc<Self>) -> Result<Summaries> {
        let pipelines = self.store.read(|tx| tx.versions())?;
        let stale = self.stale(&pipelines);
        if !stale.is_empty() && self.renewing.try_lock().is_ok() {
            let (summariser, (done, finished)) = (self.clone(), mpsc::channel::<()>());
            std::thread::spawn(move || {
                let (_done, Ok(_turn)) = (done, summariser.renewing.try_lock()) else { return };
                (stale.chunks(BATCH).try_for_each(|batch| summariser.renew(batch)))
                    .unwrap_or_else(|error| tracing::warn!("summarising pipelines: {error}"));
            });
            _ = finished.recv_timeout(RENEWAL_TIMEOUT);
        }
        let pending = self.stale(&pipelines).len();
        let mut known = self.known();
        known.retain(|name, _| pipelines.binary_search_by(|(live, _)| live.cmp(name)).is_ok());
        let summary = |(pipeline, _): (String, _)| match known.get(&pipeline) {
            Some((_, summary)) => summary.clone(),
            None => Summary { pipeline, ..Summary::default() }.into(),
        };
        Ok(Summaries { all: pipelines.into_iter().map(summary).collect(), pending })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stale(&self, pipelines: &[(String, PipelineVersion)]) -> Vec<(String, PipelineVersion)> {
        let known = self.known();
        let is_stale = |(name, version): &&(String, PipelineVersion)| {
            known.get(name).is_none_or(|(had, _)| had != version)
        };
        pipelines.iter().filter(is_stale).cloned().collect()
    }

    fn renew(&self, batch: &[(String, PipelineVersion)]) -> Result<()> {
        let names: Vec<_> = batch.iter().map(|(name, _)| name.clone()).collect();
        let settings = self.estimator.settings(&Options::default())?;
        let estimates = self.estimator.estimate_each(&names, &settings)?;
        let histories = self.estimator.solve_each(&names, |name| self.history(name));
        for (((name, version), estimate), history) in batch.iter().zip(estimates).zip(histories) {
            let Some((summary, runs_a_day)) = history? else { continue };
            let outline = estimate.ok().map(|estimate| Outline::new(&estimate, runs_a_day));
            let summary = Arc::new(Summary { outline, ..summary });
            self.known().insert(name.clone(), (version.clone(), summary));
        }
        Ok(())
    }

    /// A summary without its estimate, and how often a day the pipeline has run.
    fn history(&self, name: &str) -> Result<Option<(Summary, f64)>> {
        self.store.read(|tx| {
            let Some(row) = tx.pipeline(name)? else { return Ok(None) };
            let times = tx.submissions(name, Schedule::RUNS)?;
            let span = times.last().zip(times.first()).map_or(0, |(last, first)| last - first);
            let runs_a_day =
                times.len().saturating_sub(1) as f64 * DAY as f64 / span.max(DAY) as f64;
            let summary = Summary {
                pipeline: row.name,
                runs: row.runs,
                last_submit_ms: row.last_submit_ms,
                schedule: schedules::detect(tx, name, None, self.clock.now())?,
                outline: None,
            };
            Ok(Some((summary, runs_a_day)))
        })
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

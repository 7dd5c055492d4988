//! A line about every pipeline, kept in memory so that thousands can be searched and sorted.
//!
//! They are worked out in the background once somebody asks, and again when a pipeline, the calibration or
//! the day of its next run changes. Until then, one that is out of date has no estimate.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::mpsc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::estimator::Estimator;
use super::{Result, schedules};
use crate::clock::Clock;
use crate::estimate::{Estimate, Options, Settings};
use crate::model::time::{DAY, HOUR, weekday};
use crate::model::{Cause, Millis, Resource, Schedule, Skyline};
use crate::sizing::was_killed;
use crate::store::{PipelineVersion, Store};

/// How long a caller waits for those that are out of date.
const RENEWAL_TIMEOUT: Duration = Duration::from_millis(400);
const BATCH: usize = 32;
const POINTS: usize = 60;
/// How many runs are searched for kills.
pub(crate) const RECENT_RUNS: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct Summary {
    pub pipeline: String,
    /// Zero until it has been worked out.
    pub runs: i64,
    pub last_submit_ms: Millis,
    pub schedule: Option<Schedule>,
    pub memory_kills: usize,
    /// Of the run that is due next.
    pub outline: Option<Outline>,
    pub is_current: bool,
}

/// An estimate in brief, and what its shape saves against a rectangle.
#[derive(Clone)]
pub(crate) struct Outline {
    pub skyline: Skyline,
    pub length: Millis,
    pub share: f64,
    /// Vcore-hours and GiB-hours a day, at the rate at which the pipeline has run. `None` if it has
    /// run for less than a day.
    pub daily_hours: Option<(f64, f64)>,
}

pub(crate) struct Summaries {
    /// By name.
    pub all: Vec<Arc<Summary>>,
    /// How many are missing or out of date.
    pub pending: usize,
}

type Known = HashMap<String, (Basis, Arc<Summary>)>;

/// What a summary was made from, and so how long it holds.
struct Basis {
    pipeline: PipelineVersion,
    calibration: Option<i64>,
    until_ms: Millis,
}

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
        let stale = self.stale(&pipelines)?;
        if !stale.is_empty() && self.renewing.try_lock().is_ok() {
            let (summariser, (done, finished)) = (self.clone(), mpsc::channel::<()>());
            std::thread::spawn(move || {
                let (_done, Ok(_turn)) = (done, summariser.renewing.try_lock()) else { return };
                (stale.chunks(BATCH).try_for_each(|batch| summariser.renew(batch)))
                    .unwrap_or_else(|error| tracing::warn!("summarising pipelines: {error}"));
            });
            _ = finished.recv_timeout(RENEWAL_TIMEOUT);
        }
        let stale: HashSet<_> = self.stale(&pipelines)?.into_iter().map(|(name, _)| name).collect();
        let mut known = self.known();
        known.retain(|name, _| pipelines.binary_search_by(|(live, _)| live.cmp(name)).is_ok());
        let summary = |(pipeline, _): (String, _)| match known.get(&pipeline) {
            Some((_, summary)) if !stale.contains(&pipeline) => summary.clone(),
            Some((_, old)) => {
                Summary { outline: None, is_current: false, ..Summary::clone(old) }.into()
            }
            None => Summary { pipeline, ..Summary::default() }.into(),
        };
        Ok(Summaries { all: pipelines.into_iter().map(summary).collect(), pending: stale.len() })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn calibration(&self) -> Result<Option<i64>> {
        let settings = self.estimator.settings(&Options::default())?.for_calibration();
        Ok(self.store.read(|tx| tx.calibration_version(&settings))?)
    }

    fn stale(
        &self,
        pipelines: &[(String, PipelineVersion)],
    ) -> Result<Vec<(String, PipelineVersion)>> {
        let (calibration, now, known) = (self.calibration()?, self.clock.now(), self.known());
        let is_current = |(name, version): &(String, PipelineVersion)| {
            known.get(name).is_some_and(|(basis, _)| {
                basis.pipeline == *version
                    && basis.calibration == calibration
                    && now < basis.until_ms
            })
        };
        Ok(pipelines.iter().filter(|one| !is_current(one)).cloned().collect())
    }

    fn renew(&self, batch: &[(String, PipelineVersion)]) -> Result<()> {
        let names: Vec<_> = batch.iter().map(|(name, _)| name.clone()).collect();
        let histories = self.estimator.solve_each(&names, |name| self.history(name));
        let mut by_day = BTreeMap::<_, Vec<_>>::new();
        for ((_, version), history) in batch.iter().zip(histories) {
            let Some((summary, runs_a_day)) = history? else { continue };
            let day = summary.schedule.as_ref().map(|schedule| weekday(schedule.upcoming.0));
            by_day.entry(day).or_default().push((version, summary, runs_a_day));
        }
        for (weekday, own) in by_day {
            let names: Vec<_> =
                own.iter().map(|(_, summary, _)| summary.pipeline.clone()).collect();
            let settings = Settings { weekday, ..self.estimator.settings(&Options::default())? };
            let estimates = self.estimator.estimate_each(&names, &settings)?;
            let calibration = self.calibration()?;
            for ((version, summary, runs_a_day), estimate) in own.into_iter().zip(estimates) {
                let until_ms = summary.schedule.as_ref().map_or(Millis::MAX, last_due_that_day);
                let basis = Basis { pipeline: version.clone(), calibration, until_ms };
                let outline = estimate.ok().map(|estimate| Outline::new(&estimate, runs_a_day));
                let summary = Arc::new(Summary { outline, ..summary });
                self.known().insert(summary.pipeline.clone(), (basis, summary));
            }
        }
        Ok(())
    }

    /// A summary without its estimate, and how often a day the pipeline has run, if it has for a day.
    fn history(&self, name: &str) -> Result<Option<(Summary, Option<f64>)>> {
        self.store.read(|tx| {
            let Some(row) = tx.pipeline(name)? else { return Ok(None) };
            let times = tx.submissions(name, Schedule::RUNS)?;
            let span = times.last().zip(times.first()).map_or(0, |(last, first)| last - first);
            let runs_a_day =
                (span >= DAY).then(|| (times.len() - 1) as f64 * DAY as f64 / span as f64);
            let recent = tx.included_runs(name, RECENT_RUNS)?;
            let summary = Summary {
                pipeline: row.name,
                runs: row.runs,
                last_submit_ms: row.last_submit_ms,
                schedule: schedules::detect(tx, name, None, self.clock.now())?,
                memory_kills: recent
                    .iter()
                    .filter(|run| was_killed(run, Cause::OutOfMemory))
                    .count(),
                outline: None,
                is_current: true,
            };
            Ok(Some((summary, runs_a_day)))
        })
    }
}

/// About when the next run comes to be due on another day, in UTC, and so may have another estimate.
fn last_due_that_day(Schedule { upcoming, period_ms, .. }: &Schedule) -> Millis {
    upcoming.0.max((upcoming.0 / DAY + 1) * DAY - period_ms) + 1
}

impl Outline {
    fn new(Estimate { skyline, evidence, .. }: &Estimate, runs_a_day: Option<f64>) -> Self {
        let share = evidence.saving.clamp(0.0, 0.999);
        let hours = |resource, unit: f64| {
            skyline.area(&resource) as f64 / unit / HOUR as f64 * share / (1.0 - share)
        };
        let (vcores, gib) = (hours(Resource::Vcores, 1000.0), hours(Resource::Memory, 1024.0));
        Self {
            skyline: skyline.thinned(POINTS),
            length: skyline.span().end,
            share,
            daily_hours: runs_a_day.map(|runs| (vcores * runs, gib * runs)),
        }
    }
}

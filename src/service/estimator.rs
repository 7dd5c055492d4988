//! Serves cached estimates, and renews those that are out of date.
//!
//! A cached estimate is current while its pipeline's revision, its calibration and this build are
//! the ones that it was made from. So nothing ever has to invalidate one.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::ThreadPool;
use rayon::prelude::*;

use super::bulk_work::{BulkWork, thread_pool};
use super::calibration::{Calibrator, VersionedCalibration};
use super::{Config, Error, Result};
use crate::estimate::{self, Estimate, EstimateError, Model, Options, Settings};
use crate::model::time::Duration;
use crate::model::{Cause, Run};
use crate::sizing::{self, was_killed};
use crate::store::{Store, Tx};
use crate::workflow::{StepEstimate, Workflow};

pub(crate) struct Estimator {
    store: Arc<Store>,
    /// The config's `[estimates]`.
    defaults: Options,
    hadoop_interval: Duration,
    solvers: ThreadPool,
    /// A pipeline's is held while it is estimated, so that simultaneous requests solve once.
    solving: [Mutex<()>; 32],
    calibrator: Calibrator,
    bulk_work: Arc<BulkWork>,
}

/// An estimate, with the pipeline's revision if it is new and still has to be cached.
type Renewed = (Estimate, Option<i64>);

impl Estimator {
    pub(super) fn new(
        store: Arc<Store>,
        config: &Config,
        bulk_work: Arc<BulkWork>,
    ) -> Result<Self> {
        Ok(Self {
            store,
            defaults: config.estimates.clone(),
            hadoop_interval: config.hadoop_interval(),
            solvers: thread_pool("solver")?,
            solving: Default::default(),
            calibrator: Calibrator::default(),
            bulk_work,
        })
    }

    /// Fills a request's options in from the config.
    pub fn settings(&self, options: &Options) -> Result<Settings> {
        options.or(&self.defaults).settings().map_err(Error::invalid)
    }

    /// The pinned estimate if there is one, and otherwise the current one.
    pub fn estimate(&self, pipeline: &str, settings: &Settings) -> Result<Estimate> {
        let pinned = self.store.read(|tx| pinned(tx, pipeline, settings))?;
        pinned.map_or_else(|| self.unpinned(pipeline, settings), Ok)
    }

    /// The same for many pipelines: in parallel, with one commit for all that are new.
    pub fn estimate_each(
        &self,
        pipelines: &[String],
        settings: &Settings,
    ) -> Result<Vec<Result<Estimate>>> {
        let calibration = self.calibration(settings)?;
        let all = self.solve_each(pipelines, |pipeline| {
            match self.store.read(|tx| pinned(tx, pipeline, settings))? {
                Some(estimate) => Ok((estimate, None)),
                None => self.renew(pipeline, settings, &calibration),
            }
        });
        let new = pipelines.iter().zip(&all).filter_map(|(pipeline, renewed)| match renewed {
            Ok((estimate, Some(revision))) => Some((pipeline.as_str(), *revision, estimate)),
            _ => None,
        });
        self.cache(settings, &calibration, &new.collect::<Vec<_>>())?;
        Ok(all.into_iter().map(|renewed| renewed.map(|(estimate, _)| estimate)).collect())
    }

    /// The estimate of a workflow's length, and each step's own. These are neither cached nor pinned.
    pub fn estimate_steps(
        &self,
        pipeline: &str,
        workflow: &Workflow,
        settings: &Settings,
    ) -> Result<(Estimate, Vec<StepEstimate>)> {
        let history = self.store.read(|tx| {
            revision(tx, pipeline)?;
            sized_runs(tx, pipeline, settings)
        })?;
        let calibration = self.calibration(&Settings { model: Model::Auto, ..settings.clone() })?;
        (self.solvers.install(|| workflow.estimate(&history, settings, &calibration.calibration)))
            .map_err(|cause| Error::NoEstimate { pipeline: pipeline.into(), cause })
    }

    /// The runs that an estimate is made from, oldest first.
    pub fn runs_behind(&self, pipeline: &str, settings: &Settings) -> Result<Vec<Run>> {
        self.store.read(|tx| sized_runs(tx, pipeline, settings))
    }

    /// Does some work for each pipeline on the solvers' pool.
    pub fn solve_each<T: Send>(
        &self,
        pipelines: &[String],
        work: impl Fn(&String) -> T + Sync + Send,
    ) -> Vec<T> {
        let _under_way = self.bulk_work.begin();
        self.solvers.install(|| pipelines.par_iter().map(work).collect())
    }

    /// The estimate that the history gives now.
    pub fn unpinned(&self, pipeline: &str, settings: &Settings) -> Result<Estimate> {
        // A newer calibration changes an estimate little, so it is not worth queueing for.
        let any_calibration = self.bulk_work.is_under_way();
        let cached = self.store.read(|tx| {
            revision(tx, pipeline)?;
            let cached = tx.estimate(pipeline, settings)?.filter(|cached| cached.same_history);
            let Some(cached) = cached else { return Ok(None) };
            let current = any_calibration
                || cached.calibration.is_none()
                || cached.calibration == tx.calibration_version(&settings.for_calibration())?;
            Ok::<_, Error>(current.then_some(cached.estimate))
        })?;
        if let Some(estimate) = cached {
            return Ok(estimate);
        }

        let calibration = self.calibration(settings)?;
        let mut hasher = DefaultHasher::new();
        pipeline.hash(&mut hasher);
        let turn = &self.solving[hasher.finish() as usize % self.solving.len()];
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
        let (estimate, revision) =
            self.solvers.install(|| self.renew(pipeline, settings, &calibration))?;
        let new = revision.map(|revision| (pipeline, revision, &estimate));
        self.cache(settings, &calibration, new.as_slice())?;
        Ok(estimate)
    }

    /// The bare LP as Hadoop's estimator runs it: over all runs, in time since their submission.
    pub fn hadoop_estimate(&self, pipeline: &str) -> Result<Estimate> {
        let [hadoops, coarser] = self.hadoop_settings()?;
        match self.unpinned(pipeline, &hadoops) {
            Err(Error::NoEstimate { cause: EstimateError::TooLarge { .. }, .. }) => {
                self.unpinned(pipeline, &coarser)
            }
            outcome => outcome,
        }
    }

    /// The same, but only if it has been asked for before.
    pub fn stored_hadoop_estimate(&self, pipeline: &str) -> Result<Option<Estimate>> {
        for settings in self.hadoop_settings()? {
            if self.store.read(|tx| tx.was_estimated(pipeline, &settings))? {
                return match self.hadoop_estimate(pipeline) {
                    Err(Error::NoEstimate { .. }) => Ok(None),
                    outcome => outcome.map(Some),
                };
            }
        }
        Ok(None)
    }

    /// Hadoop's own interval, and then an automatic one for runs that are too long for it.
    fn hadoop_settings(&self) -> Result<[Settings; 2]> {
        let options =
            Options { model: Some(Model::Lp), last: Some(Options::MAX_RUNS), ..Options::default() };
        let settings = Settings { from_submission: true, ..self.settings(&options)? };
        Ok([Some(self.hadoop_interval), None]
            .map(|interval| Settings { interval, ..settings.clone() }))
    }

    fn calibration(&self, settings: &Settings) -> Result<VersionedCalibration> {
        self.calibrator.current(&self.store, &self.solvers, &self.bulk_work, settings)
    }

    fn renew(
        &self,
        pipeline: &str,
        settings: &Settings,
        VersionedCalibration { version, calibration }: &VersionedCalibration,
    ) -> Result<Renewed> {
        self.store.read(|tx| {
            if let Some(cached) = tx.estimate(pipeline, settings)?
                && cached.same_history
                && cached.calibration >= *version
            {
                return Ok((cached.estimate, None));
            }
            let revision = revision(tx, pipeline)?;
            let estimate =
                estimate::estimate(&sized_runs(tx, pipeline, settings)?, settings, calibration)
                    .map_err(|cause| Error::NoEstimate { pipeline: pipeline.into(), cause })?;
            Ok((estimate, Some(revision)))
        })
    }

    fn cache(
        &self,
        settings: &Settings,
        calibration: &VersionedCalibration,
        new: &[(&str, i64, &Estimate)],
    ) -> Result<()> {
        if !new.is_empty() {
            self.store.write(|tx| {
                new.iter().try_for_each(|(pipeline, revision, estimate)| {
                    tx.save_estimate(pipeline, *revision, settings, calibration.version, estimate)
                })
            })?;
        }
        Ok(())
    }
}

/// The runs to estimate from, in the sizes that an export would have the job ask for. The bare LP
/// takes them as they were, unless it is asked to right-size.
fn sized_runs(tx: &Tx, pipeline: &str, settings: &Settings) -> Result<Vec<Run>> {
    let runs = tx.recent_runs(pipeline, settings.last)?;
    let needs_raising =
        settings.model != Model::Lp && runs.iter().any(|run| was_killed(run, Cause::OutOfMemory));
    if !(settings.right_size || needs_raising) {
        return Ok(runs);
    }
    let history = tx.included_runs(pipeline, sizing::RECENT_RUNS)?;
    sizing::right_sized(runs, &history, &settings.sizing()).map_err(|cause| Error::NoEstimate {
        pipeline: pipeline.into(),
        cause: EstimateError::Scaled(cause),
    })
}

fn revision(tx: &Tx, pipeline: &str) -> Result<i64> {
    tx.revision(pipeline)?.ok_or_else(|| Error::UnknownPipeline(pipeline.into()))
}

/// Asking for the bare LP always gets it.
fn pinned(tx: &Tx, pipeline: &str, settings: &Settings) -> Result<Option<Estimate>> {
    let Some((mut estimate, same_history)) =
        tx.pinned(pipeline)?.filter(|_| settings.model != Model::Lp)
    else {
        return Ok(None);
    };
    if !same_history {
        estimate.confidence = None;
        estimate
            .warnings
            .push("the history has changed since it was pinned, so it promises nothing".into());
    }
    Ok(Some(estimate))
}

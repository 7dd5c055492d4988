//! Serves stored estimates, and renews those whose history or settings have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, PoisonError};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::calibration::Calibrated;
use super::{Caller, Error, Page, PageQuery, Result, Role, Service};
use crate::estimate::{self, Estimate, EstimateError, Model, Options, Settings};
use crate::model::Skyline;
use crate::store::{PipelineRow, Tx};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = PipelineEstimate)]
pub(crate) struct EstimateView {
    pub pipeline: String,
    #[serde(flatten)]
    pub estimate: Estimate,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum EstimateEntry {
    Made(Box<EstimateView>),
    Missing {
        pipeline: String,
        /// Always null.
        skyline: Option<Skyline>,
        reason: String,
    },
}

/// An estimate, with the pipeline's revision if it is new and still has to be stored.
type Renewed = (Estimate, Option<i64>);

impl Service {
    pub fn estimate(&self, pipeline: &str, options: &Options) -> Result<EstimateView> {
        let settings = self.settings(options)?;
        let pinned = self.store.read(|tx| pinned(tx, pipeline, &settings))?;
        let estimate = pinned.map_or_else(|| self.current(pipeline, &settings), Ok)?;
        Ok(EstimateView { pipeline: pipeline.into(), estimate })
    }

    pub fn estimates(&self, options: &Options, page: &PageQuery) -> Result<Page<EstimateEntry>> {
        let settings = self.settings(options)?;
        let fetch = |from: String, limit| Ok(self.store.read(|tx| tx.pipelines(&from, limit))?);
        let Page { items, next } = page.fetch(|row: &PipelineRow| row.name.clone(), fetch)?;
        let items =
            self.estimate_each(items.into_iter().map(|row| row.name).collect(), &settings)?;
        Page { items, next }.try_map(|(pipeline, estimate)| {
            let reason = match estimate {
                Ok(estimate) => {
                    return Ok(EstimateEntry::Made(Box::new(EstimateView { pipeline, estimate })));
                }
                Err(Error::NoEstimate { cause, .. }) => cause.to_string(),
                Err(Error::UnknownPipeline(_)) => "it has just been deleted".into(),
                Err(error) => return Err(error),
            };
            Ok(EstimateEntry::Missing { pipeline, skyline: None, reason })
        })
    }

    /// In parallel, with one commit for all that are new.
    pub(super) fn estimate_each(
        &self,
        pipelines: Vec<String>,
        settings: &Settings,
    ) -> Result<Vec<(String, Result<Estimate>)>> {
        let _busy = self.bulk_work.clone();
        let calibrated = self.calibration(settings)?;
        let renew =
            |pipeline: &String| match self.store.read(|tx| pinned(tx, pipeline, settings))? {
                Some(estimate) => Ok((estimate, None)),
                None => self.renew(pipeline, settings, &calibrated),
            };
        let all: Vec<_> = self.solvers.install(|| pipelines.par_iter().map(renew).collect());
        let new = pipelines.iter().zip(&all).filter_map(|(pipeline, renewed)| match renewed {
            Ok((estimate, Some(revision))) => Some((pipeline.as_str(), *revision, estimate)),
            _ => None,
        });
        self.save(settings, &calibrated, &new.collect::<Vec<_>>())?;
        let estimates = all.into_iter().map(|renewed| renewed.map(|(estimate, _)| estimate));
        Ok(pipelines.into_iter().zip(estimates).collect())
    }

    /// Fixes the estimate that these options give now, until it is unpinned.
    pub fn pin(&self, by: &Caller, pipeline: &str, options: &Options) -> Result<EstimateView> {
        let estimate =
            Estimate { pinned: true, ..self.current(pipeline, &self.settings(options)?)? };
        self.set_pinned(by, pipeline, Some(&estimate))?;
        Ok(EstimateView { pipeline: pipeline.into(), estimate })
    }

    pub fn unpin(&self, by: &Caller, pipeline: &str) -> Result<()> {
        self.set_pinned(by, pipeline, None)
    }

    fn set_pinned(&self, by: &Caller, pipeline: &str, estimate: Option<&Estimate>) -> Result<()> {
        by.require(Role::Write)?;
        let action = if estimate.is_some() { "pin" } else { "unpin" };
        self.store.write(|tx| match tx.set_pinned(pipeline, estimate)? {
            true => Ok(tx.audit(&by.did(action, format!("pipeline {pipeline:?}")))?),
            false => Err(Error::UnknownPipeline(pipeline.into())),
        })
    }

    /// The bare LP as Hadoop's estimator runs it: over all runs, in time since their submission.
    pub fn hadoop_estimate(&self, pipeline: &str) -> Result<Estimate> {
        let mut settings = self.hadoop_settings()?;
        loop {
            match self.current(pipeline, &settings[0]) {
                Err(Error::NoEstimate { cause: EstimateError::TooLarge { .. }, .. })
                    if settings.len() > 1 =>
                {
                    settings.remove(0);
                }
                outcome => return outcome,
            }
        }
    }

    /// The same, but only if it has been asked for before.
    pub fn stored_hadoop_estimate(&self, pipeline: &str) -> Result<Option<Estimate>> {
        for settings in self.hadoop_settings()? {
            if self.store.read(|tx| tx.estimate(pipeline, &settings))?.is_some() {
                return match self.hadoop_estimate(pipeline) {
                    Err(Error::NoEstimate { .. }) => Ok(None),
                    outcome => outcome.map(Some),
                };
            }
        }
        Ok(None)
    }

    /// Hadoop's own interval, and then an automatic one for runs that are too long for it.
    fn hadoop_settings(&self) -> Result<Vec<Settings>> {
        let options =
            Options { model: Some(Model::Lp), last: Some(Options::MAX_RUNS), ..Options::default() };
        let settings = Settings { from_submission: true, ..self.settings(&options)? };
        Ok([Some(self.config.hadoop_interval()), None]
            .map(|interval| Settings { interval, ..settings.clone() })
            .into())
    }

    pub fn settings(&self, options: &Options) -> Result<Settings> {
        options.or(&self.config.estimates).settings().map_err(Error::Invalid)
    }

    fn current(&self, pipeline: &str, settings: &Settings) -> Result<Estimate> {
        // A newer calibration changes an estimate little, so it is not worth waiting for.
        let lag_allowed = Arc::strong_count(&self.bulk_work) > 1;
        let stored = self.store.read(|tx| {
            tx.revision(pipeline)?.ok_or_else(|| Error::UnknownPipeline(pipeline.into()))?;
            let Some(stored) =
                tx.estimate(pipeline, settings)?.filter(|stored| stored.same_history)
            else {
                return Ok(None);
            };
            let fresh = stored.calibration.is_none()
                || stored.calibration == tx.calibration_version(&settings.for_calibration())?;
            Ok::<_, Error>((fresh || lag_allowed).then_some(stored.estimate))
        })?;
        if let Some(estimate) = stored {
            return Ok(estimate);
        }

        let calibrated = self.calibration(settings)?;
        let mut hasher = DefaultHasher::new();
        pipeline.hash(&mut hasher);
        let turn = &self.solving[hasher.finish() as usize % self.solving.len()];
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
        let (estimate, revision) =
            self.solvers.install(|| self.renew(pipeline, settings, &calibrated))?;
        self.save(
            settings,
            &calibrated,
            revision.map(|revision| (pipeline, revision, &estimate)).as_slice(),
        )?;
        Ok(estimate)
    }

    fn renew(
        &self,
        pipeline: &str,
        settings: &Settings,
        calibrated: &Calibrated,
    ) -> Result<Renewed> {
        self.store.read(|tx| {
            let stored = tx.estimate(pipeline, settings)?;
            if let Some(stored) = stored
                .filter(|stored| stored.same_history && stored.calibration >= calibrated.version)
            {
                return Ok((stored.estimate, None));
            }
            let revision =
                tx.revision(pipeline)?.ok_or_else(|| Error::UnknownPipeline(pipeline.into()))?;
            let estimate = estimate::estimate(
                &tx.recent_runs(pipeline, settings.last)?,
                settings,
                &calibrated.calibration,
            );
            Ok((
                estimate.map_err(|cause| Error::NoEstimate { pipeline: pipeline.into(), cause })?,
                Some(revision),
            ))
        })
    }

    fn save(
        &self,
        settings: &Settings,
        calibrated: &Calibrated,
        new: &[(&str, i64, &Estimate)],
    ) -> Result<()> {
        if !new.is_empty() {
            self.store.write(|tx| {
                new.iter().try_for_each(|(pipeline, revision, estimate)| {
                    tx.save_estimate(pipeline, *revision, settings, calibrated.version, estimate)
                })
            })?;
        }
        Ok(())
    }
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

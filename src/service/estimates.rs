//! Serves stored estimates, and renews those whose history or settings have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::PoisonError;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Page, PageQuery, Result, Service};
use crate::estimate::{self, Estimate, EstimateError, Model, Options, Settings};
use crate::model::Skyline;
use crate::store::PipelineRow;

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
        let estimate = self.current(pipeline, &self.settings(options)?)?;
        Ok(EstimateView { pipeline: pipeline.into(), estimate })
    }

    pub fn estimates(&self, options: &Options, page: &PageQuery) -> Result<Page<EstimateEntry>> {
        let settings = self.settings(options)?;
        let fetch = |from: String, limit| Ok(self.store.read(|tx| tx.pipelines(&from, limit))?);
        let Page { items, next } = page.fetch(|row: &PipelineRow| row.name.clone(), fetch)?;
        let renew = |row: PipelineRow| (self.renew(&row.name, &settings), row.name);
        let items: Vec<_> = self.solvers.install(|| items.into_par_iter().map(renew).collect());

        let new = items.iter().filter_map(|(renewed, pipeline)| match renewed {
            Ok((estimate, Some(revision))) => Some((pipeline.as_str(), *revision, estimate)),
            _ => None,
        });
        self.save(&settings, &new.collect::<Vec<_>>())?;
        Page { items, next }.try_map(|(renewed, pipeline)| {
            let reason = match renewed {
                Ok((estimate, _)) => {
                    return Ok(EstimateEntry::Made(Box::new(EstimateView { pipeline, estimate })));
                }
                Err(Error::NoEstimate { cause, .. }) => cause.to_string(),
                Err(Error::UnknownPipeline(_)) => "it has just been deleted".into(),
                Err(error) => return Err(error),
            };
            Ok(EstimateEntry::Missing { pipeline, skyline: None, reason })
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

    fn settings(&self, options: &Options) -> Result<Settings> {
        options.or(&self.config.estimates).settings().map_err(Error::Invalid)
    }

    fn current(&self, pipeline: &str, settings: &Settings) -> Result<Estimate> {
        if let Some((estimate, true)) = self.store.read(|tx| tx.estimate(pipeline, settings))? {
            return Ok(estimate);
        }
        let mut hasher = DefaultHasher::new();
        pipeline.hash(&mut hasher);
        let turn = &self.solving[hasher.finish() as usize % self.solving.len()];
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
        let (estimate, revision) = self.solvers.install(|| self.renew(pipeline, settings))?;
        self.save(settings, revision.map(|revision| (pipeline, revision, &estimate)).as_slice())?;
        Ok(estimate)
    }

    fn renew(&self, pipeline: &str, settings: &Settings) -> Result<Renewed> {
        self.store.read(|tx| {
            if let Some((estimate, true)) = tx.estimate(pipeline, settings)? {
                return Ok((estimate, None));
            }
            let revision =
                tx.revision(pipeline)?.ok_or_else(|| Error::UnknownPipeline(pipeline.into()))?;
            let estimate = estimate::estimate(&tx.recent_runs(pipeline, settings.last)?, settings);
            Ok((
                estimate.map_err(|cause| Error::NoEstimate { pipeline: pipeline.into(), cause })?,
                Some(revision),
            ))
        })
    }

    fn save(&self, settings: &Settings, new: &[(&str, i64, &Estimate)]) -> Result<()> {
        if !new.is_empty() {
            self.store.write(|tx| {
                new.iter().try_for_each(|(pipeline, revision, estimate)| {
                    tx.save_estimate(pipeline, *revision, settings, estimate)
                })
            })?;
        }
        Ok(())
    }
}

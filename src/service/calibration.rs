//! Keeps the calibration that pipelines share, and refreshes it in batches.
//!
//! Between refreshes a new run renews only its own pipeline's estimate.

use std::sync::PoisonError;

use rayon::prelude::*;

use super::{Error, Result, Service};
use crate::estimate::{self, Calibration, Model, Settings};

/// A calibration lasts until a tenth of the runs have changed, and at least this many. One that
/// rests on few trials gains much from a few more, so it lasts for a quarter of its trials.
const BATCH: i64 = 20;

#[derive(Default)]
pub(super) struct Calibrated {
    /// `None` for the bare LP, which needs no calibration.
    pub version: Option<i64>,
    pub calibration: Calibration,
}

impl Service {
    pub(super) fn calibration(&self, settings: &Settings) -> Result<Calibrated> {
        if settings.model == Model::Lp {
            return Ok(Calibrated::default());
        }
        let settings = settings.for_calibration();
        let stored = || -> Result<Option<Calibrated>> {
            self.store.read(|tx| {
                let load = |version| {
                    Ok(Calibrated { version: Some(version), calibration: tx.calibration(version)? })
                };
                tx.calibration_version(&settings)?.map(load).transpose()
            })
        };
        if let Some(calibrated) = stored()? {
            return Ok(calibrated);
        }
        let _busy = self.bulk_work.clone();
        let _turn = self.calibrating.lock().unwrap_or_else(PoisonError::into_inner);
        stored()?.map_or_else(|| self.calibrate(&settings), Ok)
    }

    fn calibrate(&self, settings: &Settings) -> Result<Calibrated> {
        let ((revision, runs), sample) = self.store.read(|tx| {
            Ok::<_, Error>((tx.history_size()?, tx.sample_pipelines(Calibration::PIPELINES)?))
        })?;
        let trials = |pipeline: &String| {
            Ok(estimate::trials(
                &self.store.read(|tx| tx.recent_runs(pipeline, settings.last))?,
                settings,
            ))
        };
        let trials =
            self.solvers.install(|| sample.par_iter().map(trials).collect::<Result<Vec<_>>>())?;
        let batch = BATCH.min(trials.iter().map(Vec::len).sum::<usize>() as i64 / 4);
        let calibration = trials.into_iter().flatten().collect();
        let expires = revision + batch.max(runs / 10).max(1);
        let version =
            self.store.write(|tx| tx.save_calibration(settings, expires, &calibration))?;
        Ok(Calibrated { version: Some(version), calibration })
    }
}

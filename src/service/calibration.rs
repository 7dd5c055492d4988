//! Keeps the calibration that pipelines share, and refreshes it in batches.
//!
//! Between refreshes a new run renews only its own pipeline's estimate.

use std::sync::{Mutex, PoisonError};

use rayon::ThreadPool;
use rayon::prelude::*;

use super::bulk_work::BulkWork;
use super::{Error, Result};
use crate::estimate::{self, Calibration, Model, Settings};
use crate::store::Store;

/// A calibration lasts until a tenth of the runs have changed, and at least this many. One that
/// rests on few trials gains much from a few more, so it lasts for a quarter of its trials.
const BATCH: i64 = 20;

#[derive(Default)]
pub(super) struct VersionedCalibration {
    /// `None` for the bare LP, which needs no calibration.
    pub version: Option<i64>,
    pub calibration: Calibration,
}

/// Only one calibration is made at a time, so simultaneous requests make it once.
#[derive(Default)]
pub(super) struct Calibrator(Mutex<()>);

impl Calibrator {
    pub fn current(
        &self,
        store: &Store,
        solvers: &ThreadPool,
        bulk_work: &BulkWork,
        settings: &Settings,
    ) -> Result<VersionedCalibration> {
        if settings.model == Model::Lp {
            return Ok(VersionedCalibration::default());
        }
        let settings = settings.for_calibration();
        if let Some(cached) = cached(store, &settings)? {
            return Ok(cached);
        }
        let _under_way = bulk_work.begin();
        let _turn = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cached(store, &settings)?.map_or_else(|| calibrate(store, solvers, &settings), Ok)
    }
}

fn cached(store: &Store, settings: &Settings) -> Result<Option<VersionedCalibration>> {
    store.read(|tx| {
        let Some(version) = tx.calibration_version(settings)? else { return Ok(None) };
        let calibration = tx.calibration(version)?;
        Ok(Some(VersionedCalibration { version: Some(version), calibration }))
    })
}

fn calibrate(
    store: &Store,
    solvers: &ThreadPool,
    settings: &Settings,
) -> Result<VersionedCalibration> {
    let ((revision, runs), sample) = store.read(|tx| {
        Ok::<_, Error>((tx.history_size()?, tx.sample_pipelines(Calibration::PIPELINES)?))
    })?;
    let trials = |pipeline: &String| {
        Ok(estimate::trials(&store.read(|tx| tx.recent_runs(pipeline, settings.last))?, settings))
    };
    let trials = solvers.install(|| sample.par_iter().map(trials).collect::<Result<Vec<_>>>())?;
    let batch = BATCH.min(trials.iter().map(Vec::len).sum::<usize>() as i64 / 4);
    let calibration = trials.into_iter().flatten().collect();
    let expires = revision + batch.max(runs / 10).max(1);
    let version = store.write(|tx| tx.save_calibration(settings, expires, &calibration))?;
    Ok(VersionedCalibration { version: Some(version), calibration })
}

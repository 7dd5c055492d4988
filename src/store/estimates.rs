//! Pinned estimates, and the caches of estimates and calibrations.

use rusqlite::params;

use super::format::CODE_VERSION;
use super::records::{CacheColumn, JsonColumn};
use super::{Result, Tx};
use crate::estimate::{Calibration, Estimate, Settings};

/// How many different settings keep their estimates, in each pipeline, and their calibrations.
const KEPT_SETTINGS: i64 = 16;

pub(crate) struct CachedEstimate {
    pub estimate: Estimate,
    /// Its pipeline's runs have not changed since.
    pub same_history: bool,
    /// The version that it was made with, if its model needs one.
    pub calibration: Option<i64>,
}

impl Tx<'_> {
    /// The estimate that this build last made with these settings.
    pub fn estimate(&self, pipeline: &str, settings: &Settings) -> Result<Option<CachedEstimate>> {
        self.first(
            "SELECT body, estimates.revision = pipelines.revision, calibration
             FROM pipelines JOIN estimates ON pipeline_id = pipelines.id
             WHERE name = ? AND settings = ? AND code_version = ?",
            params![pipeline, JsonColumn(settings), CODE_VERSION],
            |row| {
                Ok(CachedEstimate {
                    estimate: row.get::<_, CacheColumn<_>>(0)?.0,
                    same_history: row.get(1)?,
                    calibration: row.get(2)?,
                })
            },
        )
    }

    /// Whether any build has made an estimate with these settings.
    pub fn was_estimated(&self, pipeline: &str, settings: &Settings) -> Result<bool> {
        self.value(
            "SELECT count(*) FROM pipelines JOIN estimates ON pipeline_id = pipelines.id
             WHERE name = ? AND settings = ?",
            params![pipeline, JsonColumn(settings)],
        )
    }

    /// Stores an estimate, unless the pipeline has moved on from the `revision` it was made from.
    pub fn save_estimate(
        &self,
        pipeline: &str,
        revision: i64,
        settings: &Settings,
        calibration: Option<i64>,
        estimate: &Estimate,
    ) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO estimates
                 (pipeline_id, settings, revision, calibration, body, code_version)
             SELECT id, ?, revision, ?, ?, ? FROM pipelines WHERE name = ? AND revision = ?",
            params![
                JsonColumn(settings),
                calibration,
                CacheColumn(estimate),
                CODE_VERSION,
                pipeline,
                revision
            ],
        )?;
        self.execute(
            "DELETE FROM estimates WHERE id IN (
                 SELECT estimates.id FROM pipelines JOIN estimates ON pipeline_id = pipelines.id
                 WHERE name = ? ORDER BY estimates.id DESC LIMIT -1 OFFSET ?)",
            params![pipeline, KEPT_SETTINGS],
        )?;
        Ok(())
    }

    /// A pinned estimate, and whether the history is still as it was then.
    pub fn pinned(&self, pipeline: &str) -> Result<Option<(Estimate, bool)>> {
        self.first(
            "SELECT pinned, pinned_revision = revision FROM pipelines
             WHERE name = ? AND pinned IS NOT NULL",
            [pipeline],
            |row| Ok((row.get::<_, JsonColumn<_>>(0)?.0, row.get(1)?)),
        )
    }

    /// False if there is no such pipeline.
    pub fn set_pinned(&self, pipeline: &str, estimate: Option<&Estimate>) -> Result<bool> {
        self.execute(
            "UPDATE reservations SET followed = NULL WHERE follows AND pipeline = ?",
            [pipeline],
        )?;
        let sql = "UPDATE pipelines SET pinned = ?, pinned_revision = revision WHERE name = ?";
        Ok(self.execute(sql, params![estimate.map(JsonColumn), pipeline])? > 0)
    }

    /// The version of the calibration for these settings, unless it has expired.
    pub fn calibration_version(&self, settings: &Settings) -> Result<Option<i64>> {
        self.first(
            "SELECT version FROM calibrations, state
             WHERE settings = ? AND history_revision < expires AND code_version = ?",
            params![JsonColumn(settings), CODE_VERSION],
            |row| row.get(0),
        )
    }

    pub fn calibration(&self, version: i64) -> Result<Calibration> {
        Ok(self
            .value::<CacheColumn<_>>("SELECT body FROM calibrations WHERE version = ?", [version])?
            .0)
    }

    /// The history revision, which counts changes to runs, and the number of runs.
    pub fn history_size(&self) -> Result<(i64, i64)> {
        Ok((
            self.value("SELECT history_revision FROM state", [])?,
            self.value("SELECT count(*) FROM runs", [])?,
        ))
    }

    /// Returns its version.
    pub fn save_calibration(
        &self,
        settings: &Settings,
        expires: i64,
        calibration: &Calibration,
    ) -> Result<i64> {
        let version = self.value(
            "INSERT OR REPLACE INTO calibrations (settings, expires, body, code_version)
             VALUES (?, ?, ?, ?) RETURNING version",
            params![JsonColumn(settings), expires, CacheColumn(calibration), CODE_VERSION],
        )?;
        self.execute(
            "DELETE FROM calibrations WHERE version IN (
                 SELECT version FROM calibrations ORDER BY version DESC LIMIT -1 OFFSET ?)",
            [KEPT_SETTINGS],
        )?;
        Ok(version)
    }
}

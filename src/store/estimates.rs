//! Stored estimates.

use rusqlite::params;

use super::codec::Json;
use super::{Result, Tx};
use crate::estimate::{Estimate, Settings};

/// A pipeline keeps the estimates of this many different settings.
const KEPT_PER_PIPELINE: i64 = 16;

impl Tx<'_> {
    /// The estimate last made with these settings, and whether the history is still the same.
    pub fn estimate(
        &self,
        pipeline: &str,
        settings: &Settings,
    ) -> Result<Option<(Estimate, bool)>> {
        self.first(
            "SELECT body, estimates.revision = pipelines.revision
             FROM pipelines JOIN estimates ON pipeline_id = pipelines.id
             WHERE name = ? AND settings = ?",
            params![pipeline, Json(settings)],
            |row| Ok((row.get::<_, Json<_>>(0)?.0, row.get(1)?)),
        )
    }

    /// Stores an estimate, unless the pipeline has moved on from the `revision` it was made from.
    pub fn save_estimate(
        &self,
        pipeline: &str,
        revision: i64,
        settings: &Settings,
        estimate: &Estimate,
    ) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO estimates (pipeline_id, settings, revision, body)
             SELECT id, ?, revision, ? FROM pipelines WHERE name = ? AND revision = ?",
            params![Json(settings), Json(estimate), pipeline, revision],
        )?;
        self.execute(
            "DELETE FROM estimates WHERE id IN (
                 SELECT estimates.id FROM pipelines JOIN estimates ON pipeline_id = pipelines.id
                 WHERE name = ? ORDER BY estimates.id DESC LIMIT -1 OFFSET ?)",
            params![pipeline, KEPT_PER_PIPELINE],
        )?;
        Ok(())
    }
}

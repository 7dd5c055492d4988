//! Finds a stored pipeline's schedule.

use super::Result;
use crate::model::time::Zone;
use crate::model::{Millis, Schedule};
use crate::store::Tx;

/// `None` if its runs follow none, or if there is no such pipeline. Without a `zone`, it is the one
/// that the pipeline's logs were read in, or else UTC.
pub(crate) fn detect(
    tx: &Tx,
    pipeline: &str,
    zone: Option<&Zone>,
    now: Millis,
) -> Result<Option<Schedule>> {
    let submissions = tx.submissions(pipeline, Schedule::RUNS)?;
    let zone = zone.cloned().map_or_else(|| tx.timezone(pipeline), |zone| Ok(Some(zone)))?;
    Ok(Schedule::detect(&submissions, &zone.unwrap_or(Zone::UTC), now))
}

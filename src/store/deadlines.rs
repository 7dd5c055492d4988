//! Dependencies and deadlines that users have set, and what has been announced about them.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::params;
use serde::Deserialize;

use super::records::{JsonColumn, WordColumn};
use super::{Result, Tx};
use crate::model::{Millis, Recurrence, ReservationId, RunId};
use crate::plan::PlanEventKind;
use crate::workflow::Verdict;

/// What a pipeline, or one of its steps, comes after. The config states them in the same form.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dependency {
    pub pipeline: String,
    pub step: Option<String>,
    /// Other steps of the pipeline, or with no `step` other pipelines.
    pub after: Vec<String>,
}

/// How one deadline stood when it was last looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct DeadlineState {
    pub deadline_ms: Millis,
    pub result: Option<Verdict>,
    pub at_risk: bool,
    /// It has passed, and its run is known not to have been complete.
    pub missed: bool,
}

/// An occurrence of a pipeline by its arrival, since a deadline from downstream moves. The
/// reservation is `NONE` unless it is a booking's.
pub(crate) type DeadlineKey = (Millis, ReservationId);

impl Tx<'_> {
    /// Those between the steps of one pipeline, or with `None` all that are between pipelines.
    pub fn dependencies(&self, within: Option<&str>) -> Result<Vec<Dependency>> {
        let clause = if within.is_some() {
            "pipeline = ? AND step != ''"
        } else {
            "? IS NULL AND step = ''"
        };
        let sql =
            format!("SELECT pipeline, nullif(step, ''), after FROM dependencies WHERE {clause}");
        self.all(&sql, [within], |row| {
            let (pipeline, step, JsonColumn(after)) = row.try_into()?;
            Ok(Dependency { pipeline, step, after })
        })
    }

    /// With `None`, it is as if the user had never said.
    pub fn set_dependency(
        &self,
        pipeline: &str,
        step: Option<&str>,
        after: Option<&Vec<String>>,
    ) -> Result<()> {
        let step = step.unwrap_or_default();
        match after {
            Some(after) => self.execute(
                "INSERT OR REPLACE INTO dependencies (pipeline, step, after) VALUES (?, ?, ?)",
                params![pipeline, step, JsonColumn(after)],
            ),
            None => self.execute(
                "DELETE FROM dependencies WHERE (pipeline, step) = (?, ?)",
                [pipeline, step],
            ),
        }?;
        // Bookings that follow an estimate by step have to be made again.
        self.execute("UPDATE reservations SET followed = NULL WHERE pipeline = ?", [pipeline])
            .map(drop)
    }

    pub fn optional_steps(&self, pipeline: &str) -> Result<BTreeSet<String>> {
        let sql = "SELECT step FROM optional_steps WHERE pipeline = ?";
        Ok(self.all(sql, [pipeline], |row| row.get(0))?.into_iter().collect())
    }

    pub fn set_optional(&self, pipeline: &str, step: &str, optional: bool) -> Result<()> {
        let sql = match optional {
            true => "INSERT OR IGNORE INTO optional_steps (pipeline, step) VALUES (?, ?)",
            false => "DELETE FROM optional_steps WHERE (pipeline, step) = (?, ?)",
        };
        self.execute(sql, [pipeline, step]).map(drop)
    }

    /// When each pipeline's deadline was set.
    pub fn deadlines_set(&self) -> Result<BTreeMap<String, Millis>> {
        let all = self.all("SELECT pipeline, set_ms FROM deadlines", [], |row| row.try_into());
        all.map(BTreeMap::from_iter::<Vec<(String, Millis)>>)
    }

    pub fn deadline(&self, pipeline: &str) -> Result<Option<Recurrence>> {
        let sql = "SELECT recurrence FROM deadlines WHERE pipeline = ?";
        self.first(sql, [pipeline], |row| Ok(row.get::<_, JsonColumn<_>>(0)?.0))
    }

    pub fn set_deadline(
        &self,
        pipeline: &str,
        new: Option<&Recurrence>,
        now: Millis,
    ) -> Result<()> {
        match new {
            Some(recurrence) => self.execute(
                "INSERT OR REPLACE INTO deadlines (pipeline, recurrence, set_ms) VALUES (?, ?, ?)",
                params![pipeline, JsonColumn(recurrence), now],
            ),
            None => self.execute("DELETE FROM deadlines WHERE pipeline = ?", [pipeline]),
        }
        .map(drop)
    }

    /// Those of a pipeline that were due `since`.
    pub fn deadline_states(
        &self,
        pipeline: &str,
        since: Millis,
    ) -> Result<BTreeMap<DeadlineKey, DeadlineState>> {
        let all =
            self.states_where("pipeline = ? AND deadline_ms >= ?", params![pipeline, since])?;
        Ok(all.into_iter().map(|(_, key, state)| (key, state)).collect())
    }

    /// The same of every pipeline, in order of deadline.
    pub fn all_deadline_states(
        &self,
        since: Millis,
    ) -> Result<Vec<(String, DeadlineKey, DeadlineState)>> {
        self.states_where("deadline_ms >= ? ORDER BY deadline_ms", [since])
    }

    /// With `None`, there is no such deadline any more.
    pub fn set_deadline_state(
        &self,
        pipeline: &str,
        (arrival_ms, reservation): DeadlineKey,
        state: Option<DeadlineState>,
    ) -> Result<()> {
        match state {
            Some(DeadlineState { deadline_ms, result, at_risk, missed }) => self.execute(
                "INSERT OR REPLACE INTO deadline_states
                     (pipeline, arrival_ms, reservation_id, deadline_ms, result, at_risk, missed)
                 VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![pipeline, arrival_ms, reservation.0, deadline_ms, result.map(WordColumn), at_risk, missed],
            ),
            None => self.execute(
                "DELETE FROM deadline_states WHERE (pipeline, arrival_ms, reservation_id) = (?, ?, ?)",
                params![pipeline, arrival_ms, reservation.0],
            ),
        }
        .map(drop)
    }

    /// The history's revision, and the pipelines with runs submitted `since` that have changed
    /// after those that were announced. `None` if nothing has changed.
    pub fn unannounced_pipelines(&self, since: Millis) -> Result<Option<(i64, Vec<String>)>> {
        let sql = "SELECT history_revision FROM state WHERE history_revision != announced_revision";
        let Some(revision) = self.first(sql, [], |row| row.get(0))? else { return Ok(None) };
        let sql = "SELECT name FROM pipelines WHERE revision > (SELECT announced_revision FROM state)
                   AND EXISTS (SELECT 1 FROM runs WHERE pipeline_id = pipelines.id AND submit_ms >= ?)";
        Ok(Some((revision, self.all(sql, [since], |row| row.get(0))?)))
    }

    /// Returns false if the run has already had an event of this kind.
    pub fn announce_run(&self, run: &RunId, kind: PlanEventKind, now: Millis) -> Result<bool> {
        let sql =
            "INSERT OR IGNORE INTO announced_runs (pipeline, run, kind, at_ms) VALUES (?, ?, ?, ?)";
        Ok(self.execute(sql, params![run.pipeline, run.run, WordColumn(kind), now])? > 0)
    }

    pub fn set_announced_revision(&self, revision: i64) -> Result<()> {
        self.execute("UPDATE state SET announced_revision = ?", [revision]).map(drop)
    }

    /// Forgets what was said of deadlines and runs before some time.
    pub fn forget_announcements(&self, before: Millis) -> Result<()> {
        self.execute("DELETE FROM deadline_states WHERE deadline_ms < ?", [before])?;
        self.execute("DELETE FROM announced_runs WHERE at_ms < ?", [before]).map(drop)
    }

    fn states_where(
        &self,
        clause: &str,
        params: impl rusqlite::Params,
    ) -> Result<Vec<(String, DeadlineKey, DeadlineState)>> {
        let sql = format!(
            "SELECT pipeline, arrival_ms, reservation_id, deadline_ms, result, at_risk, missed
             FROM deadline_states WHERE {clause}"
        );
        self.all(&sql, params, |row| {
            let (pipeline, arrival_ms, reservation, deadline_ms, result, at_risk, missed) =
                row.try_into()?;
            let result = Option::map(result, |WordColumn(verdict)| verdict);
            let state = DeadlineState { deadline_ms, result, at_risk, missed };
            Ok((pipeline, (arrival_ms, ReservationId(reservation)), state))
        })
    }
}

//! Finds and deletes what has grown old.

use rusqlite::named_params;

use super::history::TWO_WEEKENDS;
use super::records::JsonColumn;
use super::{Result, Tx};
use crate::model::Millis;

/// Few enough rows to delete without holding other writers up.
const BATCH: i64 = 500;

#[derive(Clone, Copy)]
pub(crate) enum Aged {
    /// A pipeline that is in use keeps this many of its newest whole runs, however old, and those
    /// of the two weekends before the newest.
    Runs {
        kept: usize,
    },
    Applications,
    /// One goes only with its applications, and those go if they ended before this.
    Reservations {
        applications_before: Millis,
    },
    Events,
    Audit,
}

impl Aged {
    pub fn table(self) -> &'static str {
        match self {
            Self::Runs { .. } => "runs",
            Self::Applications => "applications",
            Self::Reservations { .. } => "reservations",
            Self::Events => "events",
            Self::Audit => "audit",
        }
    }

    fn condition(self) -> String {
        match self {
            Self::Runs { kept } => format!(
                "submit_ms < :before AND (
                     submit_ms < (SELECT submit_ms FROM runs
                                  WHERE pipeline_id = old.pipeline_id AND whole AND NOT excluded
                                  ORDER BY submit_ms DESC LIMIT 1 OFFSET {kept} - 1)
                     AND submit_ms < (SELECT max(submit_ms) - {TWO_WEEKENDS} FROM runs
                                      WHERE pipeline_id = old.pipeline_id AND whole AND NOT excluded)
                     OR (SELECT pinned IS NULL
                             AND NOT EXISTS (SELECT 1 FROM runs WHERE pipeline_id = pipelines.id
                                             AND submit_ms >= :before)
                             AND NOT EXISTS (SELECT 1 FROM reservations
                                             WHERE follows AND pipeline = pipelines.name AND {OPEN})
                         FROM pipelines WHERE id = old.pipeline_id))"
            ),
            Self::Applications => "finish_ms < :before".into(),
            Self::Reservations { applications_before } => format!(
                "NOT {OPEN} AND accepted_ms < :before
                 AND NOT EXISTS (SELECT 1 FROM bookings WHERE reservation_id = old.id
                                 AND deadline_ms >= :before)
                 AND NOT EXISTS (SELECT 1 FROM applications WHERE reservation_id = old.id
                                 AND (finish_ms < {applications_before}) IS NOT TRUE)"
            ),
            Self::Events | Self::Audit => "at_ms < :before".into(),
        }
    }
}

/// Of a row of `reservations`.
pub(super) const OPEN: &str = "(next_arrival_ms IS NOT NULL
    OR EXISTS (SELECT 1 FROM bookings WHERE reservation_id = id AND NOT closed))";

impl Tx<'_> {
    /// The most runs that an open reservation has asked its estimate to learn from.
    pub fn longest_history_followed(&self) -> Result<usize> {
        let sql = format!(
            "SELECT coalesce(max(definition ->> '$.sizing.options.last'), 0)
             FROM reservations WHERE follows AND {OPEN}"
        );
        Ok(self.first(&sql, [], |row| row.get::<_, u32>(0))?.unwrap_or_default() as usize)
    }

    /// The ids of the next few rows that are from `before` some time, in order.
    pub fn aged(&self, kind: Aged, before: Millis, after_id: i64) -> Result<Vec<i64>> {
        let (table, condition) = (kind.table(), kind.condition());
        self.all(
            &format!(
                "SELECT id FROM {table} AS old WHERE id > :after AND {condition}
                 ORDER BY id LIMIT {BATCH}"
            ),
            named_params! {":after": after_id, ":before": before},
            |row| row.get(0),
        )
    }

    /// Deletes those of some rows that are still old, with all that belongs to them.
    pub fn delete_aged(&self, kind: Aged, before: Millis, ids: &[i64]) -> Result<usize> {
        let (table, condition) = (kind.table(), kind.condition());
        let rows = format!(
            "{table} AS old WHERE id IN (SELECT value FROM json_each(:ids)) AND {condition}"
        );
        let ids = ids.to_vec();
        let params = named_params! {":ids": JsonColumn(&ids), ":before": before};
        let Aged::Runs { .. } = kind else {
            return self.execute(&format!("DELETE FROM {rows}"), params);
        };
        let runs = self.all(&format!("SELECT id FROM {rows}"), params, |row| row.get(0))?;
        self.edit_history(|history| runs.iter().try_for_each(|run| history.clear_row(*run)))?;
        Ok(runs.len())
    }
}

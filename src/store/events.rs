//! The feed of what has happened to reservations.

use rusqlite::params;

use super::records::{JsonColumn, WordColumn};
use super::{Result, Tx};
use crate::model::time::Timestamp;
use crate::model::{Millis, ReservationId};
use crate::plan::{PlanEvent, PlanEventKind};

impl Tx<'_> {
    /// Oldest first, each with its number, from the first that is `from` or later.
    pub fn events(
        &self,
        from: i64,
        reservation: Option<ReservationId>,
        kinds: &[PlanEventKind],
        limit: usize,
    ) -> Result<Vec<(i64, PlanEvent)>> {
        let sql = format!(
            "SELECT id, at_ms, kind, reservation_id, occurrences, detail FROM events
             WHERE id >= ?1 AND {} AND kind IN (SELECT value FROM json_each(?3))
             ORDER BY id LIMIT ?4",
            if reservation.is_some() { "reservation_id = ?2" } else { "?2 IS NULL" }
        );
        self.all(
            &sql,
            params![from, reservation.map(|id| id.0), JsonColumn(&kinds.to_vec()), limit as i64],
            |row| {
                let (id, at, WordColumn(kind), reservation, JsonColumn(occurrences), detail) =
                    row.try_into()?;
                let (at, reservation) = (Timestamp(at), ReservationId(reservation));
                Ok((id, PlanEvent { at, kind, reservation, occurrences, detail }))
            },
        )
    }

    pub fn last_event_ms(&self) -> Result<Option<Millis>> {
        self.first("SELECT at_ms FROM events ORDER BY id DESC LIMIT 1", [], |row| row.get(0))
    }

    pub(super) fn save_plan_event(&self, event: &PlanEvent) -> Result<()> {
        let PlanEvent { at, kind, reservation, occurrences, detail } = event;
        self.execute(
            "INSERT INTO events (at_ms, kind, reservation_id, occurrences, detail)
             VALUES (?, ?, ?, ?, ?)",
            params![at.0, WordColumn(*kind), reservation.0, JsonColumn(occurrences), detail],
        )
        .map(drop)
    }
}

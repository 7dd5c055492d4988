//! The feed of what has happened to reservations, runs and watched sources.

use rusqlite::params;

use super::records::{JsonColumn, WordColumn};
use super::{Result, Tx};
use crate::model::time::Timestamp;
use crate::model::{BookingId, Millis, ReservationId};
use crate::plan::{PlanEvent, PlanEventKind};

impl Tx<'_> {
    /// Oldest first, each with its number, from the first that is `from` or later.
    pub fn events(
        &self,
        from: i64,
        reservation: Option<ReservationId>,
        pipeline: Option<&str>,
        kinds: &[PlanEventKind],
        limit: usize,
    ) -> Result<Vec<(i64, PlanEvent)>> {
        let sql = format!(
            "SELECT id, at_ms, kind, reservation_id, pipeline, occurrences, detail FROM events
             WHERE id >= ?1 AND {} AND {} AND kind IN (SELECT value FROM json_each(?3))
             ORDER BY id LIMIT ?4",
            if reservation.is_some() { "reservation_id = ?2" } else { "?2 IS NULL" },
            if pipeline.is_some() { "pipeline = ?5" } else { "?5 IS NULL" }
        );
        self.all(
            &sql,
            params![
                from,
                reservation.map(|id| id.0),
                JsonColumn(&kinds.to_vec()),
                limit as i64,
                pipeline
            ],
            |row| {
                let (
                    id,
                    at,
                    WordColumn(kind),
                    reservation,
                    pipeline,
                    JsonColumn(occurrences),
                    detail,
                ) = row.try_into()?;
                let (at, reservation) = (Timestamp(at), ReservationId(reservation));
                Ok((id, PlanEvent { at, kind, reservation, pipeline, occurrences, detail }))
            },
        )
    }

    /// Of a reservation's newest event among some kinds.
    pub fn last_detail(
        &self,
        id: ReservationId,
        kinds: &[PlanEventKind],
    ) -> Result<Option<String>> {
        self.first(
            "SELECT detail FROM events
             WHERE reservation_id = ? AND kind IN (SELECT value FROM json_each(?))
             ORDER BY id DESC LIMIT 1",
            params![id.0, JsonColumn(&kinds.to_vec())],
            |row| row.get(0),
        )
    }

    /// Of the newest event of a kind that names a booking first, since only that one is described.
    pub fn last_detail_of_booking(
        &self,
        id: BookingId,
        kind: PlanEventKind,
    ) -> Result<Option<String>> {
        self.first(
            "SELECT detail FROM events
             WHERE reservation_id = ? AND kind = ? AND occurrences ->> 0 = ?
             ORDER BY id DESC LIMIT 1",
            params![id.reservation.0, WordColumn(kind), id.occurrence],
            |row| row.get(0),
        )
    }

    /// Of a pipeline's newest event of a kind, if that came after some time.
    pub fn last_detail_of_pipeline(
        &self,
        pipeline: &str,
        kind: PlanEventKind,
        since: Millis,
    ) -> Result<Option<String>> {
        self.first(
            "SELECT detail FROM events WHERE pipeline = ? AND kind = ? AND at_ms >= ?
             ORDER BY id DESC LIMIT 1",
            params![pipeline, WordColumn(kind), since],
            |row| row.get(0),
        )
    }

    pub fn last_event_ms(&self) -> Result<Option<Millis>> {
        self.first("SELECT at_ms FROM events ORDER BY id DESC LIMIT 1", [], |row| row.get(0))
    }

    pub fn save_plan_event(&self, event: &PlanEvent) -> Result<()> {
        let PlanEvent { at, kind, reservation, pipeline, occurrences, detail } = event;
        self.execute(
            "INSERT INTO events (at_ms, kind, reservation_id, pipeline, occurrences, detail)
             VALUES (?, ?, ?, ?, ?, ?)",
            params![
                at.0,
                WordColumn(*kind),
                reservation.0,
                pipeline,
                JsonColumn(occurrences),
                detail
            ],
        )
        .map(drop)
    }
}

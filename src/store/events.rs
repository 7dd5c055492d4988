//! The feed of what has happened to reservations.

use rusqlite::params;

use super::records::{Json, Word};
use super::{Result, Tx};
use crate::model::time::Timestamp;
use crate::model::{Millis, ReservationId};
use crate::plan::{Notice, NoticeKind};

impl Tx<'_> {
    /// Oldest first, each with its number, from the first that is `from` or later.
    pub fn notices(
        &self,
        from: i64,
        reservation: Option<ReservationId>,
        kinds: &[NoticeKind],
        limit: usize,
    ) -> Result<Vec<(i64, Notice)>> {
        let sql = format!(
            "SELECT id, at_ms, kind, reservation_id, occurrences, detail FROM events
             WHERE id >= ?1 AND {} AND kind IN (SELECT value FROM json_each(?3))
             ORDER BY id LIMIT ?4",
            if reservation.is_some() { "reservation_id = ?2" } else { "?2 IS NULL" }
        );
        self.all(
            &sql,
            params![from, reservation.map(|id| id.0), Json(&kinds.to_vec()), limit as i64],
            |row| {
                let (id, at, Word(kind), reservation, Json(occurrences), detail) =
                    row.try_into()?;
                let (at, reservation) = (Timestamp(at), ReservationId(reservation));
                Ok((id, Notice { at, kind, reservation, occurrences, detail }))
            },
        )
    }

    pub fn last_notice_ms(&self) -> Result<Option<Millis>> {
        self.first("SELECT at_ms FROM events ORDER BY id DESC LIMIT 1", [], |row| row.get(0))
    }

    pub(super) fn save_notice(&self, notice: &Notice) -> Result<()> {
        let Notice { at, kind, reservation, occurrences, detail } = notice;
        self.execute(
            "INSERT INTO events (at_ms, kind, reservation_id, occurrences, detail)
             VALUES (?, ?, ?, ?, ?)",
            params![at.0, Word(*kind), reservation.0, Json(occurrences), detail],
        )
        .map(drop)
    }
}

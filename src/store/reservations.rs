//! Reservations and their bookings.

use rusqlite::{Params, params};

use super::codec::{Json, Word};
use super::{Result, Tx};
use crate::model::{Millis, ReservationId};
use crate::plan::{Definition, Reservation};

impl Tx<'_> {
    pub fn reservation(&self, id: ReservationId) -> Result<Option<Reservation>> {
        Ok(self.reservations_where("id = ?", [id.0])?.pop())
    }

    /// In order of id, from the first that is `from` or later: all, or those open at some time.
    pub fn reservations(
        &self,
        from: ReservationId,
        open_at: Option<Millis>,
        pipeline: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Reservation>> {
        self.reservations_where(
            "id >= ?1 AND (?2 IS NULL OR closes_ms > ?2 AND NOT cancelled)
             AND (?4 IS NULL OR pipeline = ?4) ORDER BY id LIMIT ?3",
            params![from.0, open_at, limit as i64, pipeline],
        )
    }

    pub(super) fn open_reservations(&self, now: Millis) -> Result<Vec<Reservation>> {
        self.reservations_where("closes_ms > ? AND NOT cancelled", [now])
    }

    fn reservations_where(&self, clause: &str, params: impl Params) -> Result<Vec<Reservation>> {
        let sql = format!(
            "SELECT * FROM reservations JOIN bookings ON reservation_id = id WHERE {clause}"
        );
        self.all(&sql, params, |row| {
            Ok(Reservation {
                id: ReservationId(row.get("id")?),
                definition: Definition {
                    pipeline: row.get("pipeline")?,
                    queue: row.get("queue")?,
                    user: row.get("user")?,
                    arrival_ms: row.get("arrival_ms")?,
                    deadline_ms: row.get("deadline_ms")?,
                    placement: row.get::<_, Word<_>>("placement")?.0,
                    skyline: row.get::<_, Json<_>>("skyline")?.0,
                    container_sizes: row.get::<_, Json<_>>("container_sizes")?.0,
                },
                accepted_ms: row.get("accepted_ms")?,
                start_ms: row.get("start_ms")?,
                claimed: row.get("claimed")?,
                cancelled: row.get("cancelled")?,
            })
        })
    }

    pub(super) fn save_reservation(&self, reservation: &Reservation) -> Result<()> {
        let Reservation { id, definition: asked, accepted_ms, start_ms, claimed, cancelled } =
            reservation;
        self.execute(
            "INSERT INTO reservations
                 (id, pipeline, queue, user, placement, container_sizes, accepted_ms, cancelled)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (id) DO UPDATE SET cancelled = excluded.cancelled",
            params![
                id.0,
                asked.pipeline,
                asked.queue,
                asked.user,
                Word(asked.placement),
                Json(&asked.container_sizes),
                accepted_ms,
                cancelled,
            ],
        )?;
        self.execute(
            "INSERT OR REPLACE INTO bookings
                 (reservation_id, occurrence, arrival_ms, deadline_ms, start_ms, closes_ms, skyline, claimed)
             VALUES (?, 0, ?, ?, ?, ?, ?, ?)",
            params![
                id.0, asked.arrival_ms, asked.deadline_ms, start_ms, reservation.closes_ms(),
                Json(&asked.skyline), claimed,
            ],
        )?;
        Ok(())
    }
}

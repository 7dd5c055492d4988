//! Reservations and their bookings.

use rusqlite::{Params, params};

use super::records::{JsonColumn, WordColumn};
use super::shapes::{ShapeReader, ShapeWriter};
use super::{Result, Tx};
use crate::model::{BookingId, Millis, ReservationId, Sums};
use crate::plan::{Booking, CalendarRecords, Reservation};
use crate::scheduler::Outcome;

/// Open, and arrived by the time `?1`. The day is spelled as in the index, so that the index is used.
const ARRIVED: &str = "closed = 0 AND arrival_ms / 86400000 <= ?1 / 86400000 AND arrival_ms <= ?1";
const TROUBLED: &str =
    "closed = 0 AND (status = 'dropped' OR (status = 'placed' AND (undersized OR at_risk)))";

/// A booking, with what its applications have done.
#[derive(Default)]
pub(crate) struct BookingRow {
    pub booking: Booking,
    pub finish: Option<(Millis, Outcome)>,
    /// Amount times seconds.
    pub used: Sums,
}

#[derive(Default)]
pub(crate) struct ReservationFilter {
    /// Only those with a run still to come.
    pub open: bool,
    pub pipeline: Option<String>,
    pub queue: Option<String>,
}

impl Tx<'_> {
    pub fn reservation(&self, id: ReservationId) -> Result<Option<Reservation>> {
        Ok(self.reservations_where("id = ?", [id.0])?.pop())
    }

    /// Those whose key has this name, oldest first. Each user has at most one.
    pub fn reservations_with_key(&self, name: &str) -> Result<Vec<Reservation>> {
        self.reservations_where("request_key = ? ORDER BY id", [name])
    }

    /// In order of id, from the first that is `from` or later.
    pub fn reservations(
        &self,
        filter: &ReservationFilter,
        from: ReservationId,
        limit: usize,
    ) -> Result<Vec<Reservation>> {
        self.reservations_where(
            "id >= ?1 AND (?2 IS NULL OR pipeline = ?2) AND (?3 IS NULL OR queue = ?3)
             AND (NOT ?4 OR next_arrival_ms IS NOT NULL OR EXISTS (
                 SELECT 1 FROM bookings
                 WHERE reservation_id = id AND NOT closed AND status != 'finished'))
             ORDER BY id LIMIT ?5",
            params![from.0, filter.pipeline, filter.queue, filter.open, limit as i64],
        )
    }

    pub fn has_open_reservations(&self) -> Result<bool> {
        let open = ReservationFilter { open: true, ..ReservationFilter::default() };
        Ok(!self.reservations(&open, ReservationId(0), 1)?.is_empty())
    }

    /// Those whose pipeline has changed since they were last given its estimate, with its revision.
    pub fn stale_followers(&self) -> Result<Vec<(ReservationId, i64)>> {
        self.all(
            "SELECT reservations.id, revision FROM reservations JOIN pipelines ON name = pipeline
             WHERE follows AND followed IS NOT revision",
            [],
            |row| Ok((ReservationId(row.get(0)?), row.get(1)?)),
        )
    }

    /// With `None`, it is over and follows no more.
    pub fn set_followed(&self, id: ReservationId, revision: Option<i64>) -> Result<()> {
        let sql = "UPDATE reservations SET followed = ?1, follows = follows AND ?1 IS NOT NULL
                   WHERE id = ?2";
        self.execute(sql, params![revision, id.0]).map(drop)
    }

    /// In order of occurrence, from the first that is `from` or later.
    pub fn bookings(
        &self,
        id: ReservationId,
        from: u32,
        closed_too: bool,
        limit: usize,
    ) -> Result<Vec<BookingRow>> {
        self.bookings_where(
            "reservation_id = ? AND occurrence >= ? AND (? OR NOT closed)
             ORDER BY occurrence LIMIT ?",
            params![id.0, from, closed_too, limit as i64],
        )
    }

    /// Those that are open and arrive by `until`, in order of id.
    pub fn placed_bookings(&self, until: Millis, limit: usize) -> Result<Vec<Booking>> {
        let clause =
            format!("{ARRIVED} AND status = 'placed' ORDER BY reservation_id, occurrence LIMIT ?2");
        let rows = self.bookings_where(&clause, params![until, limit as i64])?;
        Ok(rows.into_iter().map(|row| row.booking).collect())
    }

    /// For each pipeline, how many of its bookings have arrived by `now` and are due after `since`.
    pub fn booked_pipelines(&self, since: Millis, now: Millis) -> Result<Vec<(String, u32)>> {
        let sql = format!(
            "SELECT pipeline, count(*) FROM (
                 SELECT reservation_id FROM bookings INDEXED BY open_bookings_by_day WHERE {ARRIVED}
                 UNION ALL SELECT reservation_id FROM bookings
                 WHERE closed = 1 AND deadline_ms > ?2 AND arrival_ms <= ?1)
             CROSS JOIN reservations ON id = reservation_id
             WHERE pipeline IS NOT NULL GROUP BY pipeline"
        );
        self.all(&sql, [now, since], |row| row.try_into())
    }

    pub fn next_booked_deadline(&self, pipeline: &str, now: Millis) -> Result<Option<Millis>> {
        self.value(
            "SELECT min(deadline_ms) FROM reservations CROSS JOIN bookings ON reservation_id = id
             WHERE pipeline = ? AND deadline_ms > ? AND status IN ('placed', 'dropped')",
            params![pipeline, now],
        )
    }

    /// The newest of one pipeline's, oldest first, but for those that were skipped or cancelled.
    pub fn arrived_bookings(
        &self,
        pipeline: &str,
        since: Millis,
        now: Millis,
        limit: usize,
    ) -> Result<Vec<BookingRow>> {
        let mut rows = self.bookings_where(
            "reservation_id IN (SELECT id FROM reservations WHERE pipeline = ?)
             AND deadline_ms > ? AND arrival_ms <= ? AND status NOT IN ('skipped', 'cancelled')
             ORDER BY arrival_ms DESC LIMIT ?",
            params![pipeline, since, now, limit as i64],
        )?;
        rows.reverse();
        Ok(rows)
    }

    /// Those that are open and dropped, undersized or at risk, by deadline.
    pub fn troubled_bookings(&self, skipped: u32, limit: usize) -> Result<Vec<Booking>> {
        let clause = format!("{TROUBLED} ORDER BY deadline_ms, reservation_id LIMIT ? OFFSET ?");
        let rows = self.bookings_where(&clause, params![limit as i64, skipped])?;
        Ok(rows.into_iter().map(|row| row.booking).collect())
    }

    pub fn count_troubled_bookings(&self) -> Result<usize> {
        let count: u32 =
            self.value(&format!("SELECT count(*) FROM bookings WHERE {TROUBLED}"), [])?;
        Ok(count as usize)
    }

    /// The next one whose run is to come or under way, or else the last.
    pub fn current_booking(&self, id: ReservationId) -> Result<Option<BookingRow>> {
        let open = "reservation_id = ? AND NOT closed AND status IN ('placed', 'dropped')";
        match self.bookings_where(&format!("{open} ORDER BY occurrence LIMIT 1"), [id.0])?.pop() {
            None => Ok(self
                .bookings_where("reservation_id = ? ORDER BY occurrence DESC LIMIT 1", [id.0])?
                .pop()),
            found => Ok(found),
        }
    }

    /// The next one that has room, and whose run is to come or under way.
    pub fn next_placed_booking(&self, id: ReservationId) -> Result<Option<BookingRow>> {
        let clause = "reservation_id = ? AND NOT closed AND status = 'placed'
                      ORDER BY occurrence LIMIT 1";
        Ok(self.bookings_where(clause, [id.0])?.pop())
    }

    /// Adds an ended application to its booking's record.
    pub fn save_job_of(
        &self,
        id: BookingId,
        (at, outcome): (Millis, Outcome),
        mut used: Sums,
    ) -> Result<()> {
        let key = params![id.reservation.0, id.occurrence];
        let earlier = self.bookings_where("reservation_id = ? AND occurrence = ?", key)?;
        earlier.iter().for_each(|row| used.add_all(&row.used));
        self.execute(
            "UPDATE bookings SET (finish_ms, outcome, used) = (?3, ?4, ?5)
             WHERE reservation_id = ?1 AND occurrence = ?2",
            params![id.reservation.0, id.occurrence, at, WordColumn(outcome), JsonColumn(&used)],
        )
        .map(drop)
    }

    /// The bookings that are not closed or not due by `now`, those that were in the plan and due
    /// after `since`, and their reservations.
    pub(super) fn calendar(&self, since: Millis, now: Millis) -> Result<CalendarRecords> {
        let wanted = "closed = 0 OR (closed = 1 AND deadline_ms > ?1 AND status != 'cancelled'
                                     AND (deadline_ms > ?2 OR status IN ('placed', 'finished')))";
        let owners = format!("id IN (SELECT reservation_id FROM bookings WHERE {wanted})");
        let reservations = self.reservations_where(&owners, [since, now])?;
        let in_order = format!("{wanted} ORDER BY reservation_id, occurrence");
        let bookings = self.bookings_where(&in_order, [since, now])?;
        Ok(CalendarRecords {
            reservations: reservations.into_iter().map(|open| (open.id, open)).collect(),
            bookings: bookings.into_iter().map(|row| (row.booking.id, Some(row.booking))).collect(),
            events: Vec::new(),
        })
    }

    pub(super) fn save_calendar(&self, changes: &CalendarRecords) -> Result<()> {
        changes.reservations.values().try_for_each(|changed| self.save_reservation(changed))?;
        let mut shapes = ShapeWriter::default();
        for (id, booking) in &changes.bookings {
            match booking {
                Some(booking) => self.save_booking(booking, &mut shapes),
                None => self.execute(
                    "DELETE FROM bookings WHERE reservation_id = ? AND occurrence = ?",
                    params![id.reservation.0, id.occurrence],
                ),
            }?;
        }
        changes.events.iter().try_for_each(|event| self.save_plan_event(event))
    }

    fn reservations_where(&self, clause: &str, params: impl Params) -> Result<Vec<Reservation>> {
        let sql = format!(
            "SELECT id, definition, accepted_ms, cancelled, last_occurrence, next_arrival_ms
             FROM reservations WHERE {clause}"
        );
        self.all(&sql, params, |row| {
            let (
                id,
                JsonColumn(definition),
                accepted_ms,
                cancelled,
                last_occurrence,
                next_arrival_ms,
            ) = row.try_into()?;
            let id = ReservationId(id);
            Ok(Reservation {
                id,
                definition,
                accepted_ms,
                cancelled,
                last_occurrence,
                next_arrival_ms,
            })
        })
    }

    fn bookings_where(&self, clause: &str, params: impl Params) -> Result<Vec<BookingRow>> {
        let mut shapes = ShapeReader::default();
        let sql = format!(
            "SELECT reservation_id, occurrence, arrival_ms, deadline_ms, status, start_ms, shape,
                 undersized, claimed, jobs_done, extended, at_risk, closed, late, finish_ms,
                 outcome, used, shape_id
             FROM bookings WHERE {clause}"
        );
        self.all(&sql, params, |row| {
            let booking = Booking {
                id: BookingId { reservation: ReservationId(row.get(0)?), occurrence: row.get(1)? },
                window: row.get(2)?..row.get(3)?,
                status: row.get::<_, WordColumn<_>>(4)?.0,
                start_ms: row.get(5)?,
                shape: shapes.shape(self, row, [6, 17])?,
                undersized: row.get(7)?,
                joined: row.get(8)?,
                jobs_done: row.get(9)?,
                extended: row.get(10)?,
                at_risk: row.get(11)?,
                closed: row.get(12)?,
                late: row.get(13)?,
            };
            let outcome = row.get::<_, Option<WordColumn<_>>>(15)?.map(|word| word.0);
            let finish = row.get::<_, Option<_>>(14)?.zip(outcome);
            Ok(BookingRow { booking, finish, used: row.get::<_, JsonColumn<_>>(16)?.0 })
        })
    }

    fn save_reservation(&self, reservation: &Reservation) -> Result<()> {
        let Reservation {
            id,
            definition,
            accepted_ms,
            cancelled,
            last_occurrence,
            next_arrival_ms,
        } = reservation;
        self.execute(
            "INSERT INTO reservations
                 (id, definition, request_key, pipeline, queue, follows, accepted_ms, cancelled,
                  last_occurrence, next_arrival_ms)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT (id) DO UPDATE
             SET (definition, pipeline, follows, accepted_ms, cancelled, last_occurrence,
                  next_arrival_ms) = (?2, ?4, ?6, ?7, ?8, ?9, ?10)",
            params![
                id.0,
                JsonColumn(definition),
                definition.key.as_ref().map(|key| &key.name),
                definition.pipeline,
                definition.queue,
                definition.follows() && !cancelled,
                accepted_ms,
                cancelled,
                last_occurrence,
                next_arrival_ms,
            ],
        )
        .map(drop)
    }

    fn save_booking(&self, booking: &Booking, shapes: &mut ShapeWriter) -> Result<usize> {
        let (shape, shape_id) = shapes.columns(self, &booking.shape)?;
        self.execute(
            "INSERT INTO bookings
                 (reservation_id, occurrence, arrival_ms, deadline_ms, status, start_ms, shape,
                  undersized, claimed, jobs_done, extended, at_risk, closed, late, shape_id)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
             ON CONFLICT DO UPDATE
             SET (arrival_ms, deadline_ms, status, start_ms, shape, undersized, claimed, jobs_done,
                  extended, at_risk, closed, late, shape_id)
                 = (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)",
            params![
                booking.id.reservation.0,
                booking.id.occurrence,
                booking.window.start,
                booking.window.end,
                WordColumn(booking.status),
                booking.start_ms,
                shape,
                booking.undersized,
                booking.joined,
                booking.jobs_done,
                booking.extended,
                booking.at_risk,
                booking.closed,
                booking.late,
                shape_id,
            ],
        )
    }
}

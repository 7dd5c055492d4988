//! The applications of a booking that have failed, and that no other has tried again.

use rusqlite::params;

use super::records::WordColumn;
use super::{Result, Tx};
use crate::model::{ApplicationId, BookingId, Millis};
use crate::scheduler::Outcome;

pub(crate) struct OpenFailure {
    pub application: ApplicationId,
    pub name: String,
    pub finish_ms: Millis,
    pub outcome: Outcome,
}

impl Tx<'_> {
    /// Oldest first.
    pub fn open_failures(&self, booking: BookingId) -> Result<Vec<OpenFailure>> {
        self.all(
            "SELECT id, name, finish_ms, outcome
             FROM open_failures AS open JOIN applications ON id = application_id
             WHERE (open.reservation_id, open.occurrence) = (?, ?) ORDER BY id",
            params![booking.reservation.0, booking.occurrence],
            |row| {
                let (id, name, finish_ms, WordColumn(outcome)) = row.try_into()?;
                Ok(OpenFailure { application: ApplicationId(id), name, finish_ms, outcome })
            },
        )
    }

    pub fn open_failure(&self, booking: BookingId, application: ApplicationId) -> Result<()> {
        self.execute(
            "INSERT INTO open_failures (application_id, reservation_id, occurrence)
             VALUES (?, ?, ?)",
            params![application.0, booking.reservation.0, booking.occurrence],
        )
        .map(drop)
    }

    pub fn close_failure(&self, application: ApplicationId) -> Result<()> {
        self.execute("DELETE FROM open_failures WHERE application_id = ?", [application.0])
            .map(drop)
    }

    /// How many of a booking's applications before this one have succeeded.
    pub fn succeeded_before(&self, booking: BookingId, application: ApplicationId) -> Result<u32> {
        self.value(
            "SELECT count(*) FROM applications
             WHERE (reservation_id, occurrence) = (?, ?) AND id < ? AND outcome = 'succeeded'",
            params![booking.reservation.0, booking.occurrence, application.0],
        )
    }
}

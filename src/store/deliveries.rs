//! What other systems were last seen to have booked for us.

use std::collections::BTreeSet;

use rusqlite::params;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Result, Tx};
use crate::model::time::Timestamp;
use crate::model::{BookingId, Millis};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Delivery {
    pub name: String,
    /// The target's own id for it, if it gives one.
    pub id: Option<String>,
    /// Where the target placed it.
    pub start: Timestamp,
    pub end: Timestamp,
    /// Of its definition there.
    pub digest: String,
    /// The queue that a job must name together with the id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// Why naming the id would harm a job, if it would.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

impl Delivery {
    /// What a booking is called in another cluster, after its database's `prefix`.
    pub fn name(prefix: &str, BookingId { reservation, occurrence }: BookingId) -> String {
        format!("{prefix}{reservation}-{occurrence}")
    }

    fn booking(name: &str) -> Option<BookingId> {
        let mut parts = name.rsplit('-');
        let occurrence = parts.next()?.parse().ok()?;
        Some(BookingId { reservation: parts.next()?.parse().ok()?, occurrence })
    }
}

impl Tx<'_> {
    /// Random, and fixed when the database is made.
    pub fn tag(&self) -> Result<String> {
        self.value("SELECT tag FROM state", [])
    }

    pub fn deliveries(&self, target: &str) -> Result<Vec<Delivery>> {
        self.deliveries_where("target = ?", target)
    }

    /// Whether any booking has been applied to another cluster.
    pub fn has_deliveries(&self) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM deliveries)", [])
    }

    pub fn applied_bookings(&self) -> Result<BTreeSet<BookingId>> {
        let names: Vec<String> = self.all("SELECT name FROM deliveries", [], |row| row.get(0))?;
        Ok(names.iter().filter_map(|name| Delivery::booking(name)).collect())
    }

    pub fn other_targets(&self, target: &str, now: Millis) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT target FROM deliveries WHERE target != ? AND end_ms > ?";
        self.all(sql, params![target, now], |row| row.get(0))
    }

    /// The booking of this name, in a target that gave it an id.
    pub fn delivered_with_id(&self, name: &str) -> Result<Option<Delivery>> {
        Ok(self.deliveries_where("name = ? AND id IS NOT NULL LIMIT 1", name)?.pop())
    }

    pub fn set_deliveries(&self, target: &str, all: &[Delivery]) -> Result<()> {
        self.execute("DELETE FROM deliveries WHERE target = ?", [target])?;
        all.iter().try_for_each(|Delivery { name, id, start, end, digest, queue, obstacle }| {
            let sql = "INSERT OR IGNORE INTO deliveries
                           (name, target, id, start_ms, end_ms, digest, queue, obstacle)
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
            let values = params![name, target, id, start.0, end.0, digest, queue, obstacle];
            self.execute(sql, values).map(drop)
        })
    }

    fn deliveries_where(&self, clause: &str, value: &str) -> Result<Vec<Delivery>> {
        let sql = format!(
            "SELECT name, id, start_ms, end_ms, digest, queue, obstacle FROM deliveries
             WHERE {clause}"
        );
        self.all(&sql, [value], |row| {
            let (name, id, start, end, digest, queue, obstacle) = row.try_into()?;
            let (start, end) = (Timestamp(start), Timestamp(end));
            Ok(Delivery { name, id, start, end, digest, queue, obstacle })
        })
    }
}

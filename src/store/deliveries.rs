//! What other systems were last seen to have booked for us.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Result, Tx};
use crate::model::Millis;
use crate::model::time::Timestamp;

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
}

impl Tx<'_> {
    /// Random, and fixed when the database is made.
    pub fn tag(&self) -> Result<String> {
        self.value("SELECT tag FROM state", [])
    }

    pub fn deliveries(&self, target: &str) -> Result<Vec<Delivery>> {
        let sql = "SELECT name, id, start_ms, end_ms, digest FROM deliveries WHERE target = ?";
        self.all(sql, [target], |row| {
            let (name, id, start, end, digest) = row.try_into()?;
            Ok(Delivery { name, id, start: Timestamp(start), end: Timestamp(end), digest })
        })
    }

    pub fn other_targets(&self, target: &str, now: Millis) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT target FROM deliveries WHERE target != ? AND end_ms > ?";
        self.all(sql, params![target, now], |row| row.get(0))
    }

    pub fn delivered_id(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT id FROM deliveries WHERE name = ? AND id IS NOT NULL";
        self.first(sql, [name], |row| row.get(0))
    }

    pub fn set_deliveries(&self, target: &str, all: &[Delivery]) -> Result<()> {
        self.execute("DELETE FROM deliveries WHERE target = ?", [target])?;
        all.iter().try_for_each(|Delivery { name, id, start, end, digest }| {
            let sql =
                "INSERT OR IGNORE INTO deliveries (name, target, id, start_ms, end_ms, digest)
                       VALUES (?, ?, ?, ?, ?, ?)";
            self.execute(sql, params![name, target, id, start.0, end.0, digest]).map(drop)
        })
    }
}

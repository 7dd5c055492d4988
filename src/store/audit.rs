//! The audit log.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Result, Tx};
use crate::model::time::{HOUR, Timestamp};
use crate::model::{Millis, TokenId};

/// A change that somebody made.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct AuditEntry {
    /// Rises in the order of the changes.
    pub id: i64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub change: AuditedChange,
}

/// Who did what.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct AuditedChange {
    /// The user of the token, if there was one and it names one.
    pub user: Option<String>,
    pub token: Option<TokenId>,
    /// The address of a request, or the `uid` of a command that ran with no server.
    pub origin: String,
    /// For programs. It never changes.
    #[schema(example = "cancel")]
    pub action: String,
    /// For people.
    #[schema(example = "reservation 7")]
    pub subject: String,
}

impl Tx<'_> {
    pub fn audit(&self, now: Millis, change: &AuditedChange) -> Result<()> {
        let AuditedChange { user, token, origin, action, subject } = change;
        self.execute(
            "INSERT INTO audit (at_ms, user, token_id, origin, action, subject)
             VALUES (?, ?, ?, ?, ?, ?)",
            params![now, user, token.map(|id| id.0), origin, action, subject],
        )
        .map(drop)
    }

    /// For a change that recurs all day. It is left out if the same one was entered within an hour.
    pub fn audit_hourly(&self, now: Millis, change: &AuditedChange) -> Result<()> {
        let AuditedChange { user, token, action, subject, .. } = change;
        let is_repeated = self.value(
            "SELECT EXISTS (SELECT 1 FROM audit
                 WHERE id > (SELECT max(id) - 1000 FROM audit) AND at_ms > ?
                     AND user IS ? AND token_id IS ? AND action = ? AND subject = ?)",
            params![now - HOUR, user, token.map(|id| id.0), action, subject],
        )?;
        if is_repeated { Ok(()) } else { self.audit(now, change) }
    }

    /// In order of id, from the first that is `from` or later.
    pub fn audit_entries(
        &self,
        from: i64,
        since: Millis,
        user: Option<&str>,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        self.all(
            "SELECT id, at_ms, user, token_id, origin, action, subject FROM audit
             WHERE id >= ?1 AND at_ms >= ?2 AND (?3 IS NULL OR user = ?3)
             ORDER BY id LIMIT ?4",
            params![from, since, user, limit as i64],
            |row| {
                let (id, at, user, token, origin, action, subject) = row.try_into()?;
                let (at, token) = (Timestamp(at), Option::map(token, TokenId));
                Ok(AuditEntry {
                    id,
                    at,
                    change: AuditedChange { user, token, origin, action, subject },
                })
            },
        )
    }
}

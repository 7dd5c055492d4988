//! Tokens, of which only hashes are kept.

use rusqlite::params;

use super::{Result, Tx};
use crate::model::Millis;

impl Tx<'_> {
    pub fn has_token(&self, hash: &[u8]) -> Result<bool> {
        self.value("SELECT count(*) FROM tokens WHERE hash = ? AND revoked_ms IS NULL", [hash])
    }

    /// Adds a user's token, and revokes those that they had.
    pub fn replace_token(&self, hash: &[u8], user: &str, role: &str, now: Millis) -> Result<()> {
        self.execute(
            "UPDATE tokens SET revoked_ms = ? WHERE user = ? AND revoked_ms IS NULL",
            params![now, user],
        )?;
        self.execute(
            "INSERT INTO tokens (hash, user, role, created_ms) VALUES (?, ?, ?, ?)",
            params![hash, user, role, now],
        )
        .map(drop)
    }
}

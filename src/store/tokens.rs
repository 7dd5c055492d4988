//! Tokens, of which only hashes are kept.

use std::collections::BTreeSet;

use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::records::{JsonColumn, WordColumn};
use super::{Result, Tx};
use crate::model::time::Timestamp;
use crate::model::{Millis, Role, TokenId};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Token {
    pub id: TokenId,
    /// Null for the server's own, which may act for any user.
    pub user: Option<String>,
    pub role: Role,
    /// The only nodes that it may send heartbeats for. With none, it may send them for any.
    #[serde(default)]
    pub nodes: BTreeSet<String>,
    pub created: Timestamp,
    pub revoked: Option<Timestamp>,
}

impl Tx<'_> {
    /// Unless it was revoked.
    pub fn token_with_hash(&self, hash: &[u8]) -> Result<Option<Token>> {
        Ok(self.tokens_where("hash = ? AND revoked_ms IS NULL", [hash])?.pop())
    }

    /// In order of id, from the first that is `from` or later.
    pub fn tokens(&self, from: TokenId, limit: usize) -> Result<Vec<Token>> {
        self.tokens_where("id >= ? ORDER BY id LIMIT ?", [from.0, limit as i64])
    }

    /// A token without a user is the server's own, and revokes the one before it.
    pub fn add_token(
        &self,
        hash: &[u8],
        user: Option<String>,
        role: Role,
        nodes: BTreeSet<String>,
        now: Millis,
    ) -> Result<Token> {
        if user.is_none() {
            self.execute(
                "UPDATE tokens SET revoked_ms = ? WHERE user IS NULL AND revoked_ms IS NULL",
                [now],
            )?;
        }
        let id = self.value(
            "INSERT INTO tokens (hash, user, role, nodes, created_ms) VALUES (?, ?, ?, ?, ?)
             RETURNING id",
            params![hash, user, WordColumn(role), JsonColumn(&nodes), now],
        )?;
        Ok(Token { id: TokenId(id), user, role, nodes, created: Timestamp(now), revoked: None })
    }

    /// False if there is no such token.
    pub fn revoke_token(&self, id: TokenId, now: Millis) -> Result<bool> {
        let sql = "UPDATE tokens SET revoked_ms = coalesce(revoked_ms, ?) WHERE id = ?";
        Ok(self.execute(sql, [now, id.0])? > 0)
    }

    fn tokens_where(&self, clause: &str, params: impl Params) -> Result<Vec<Token>> {
        let sql = format!(
            "SELECT id, user, role, nodes, created_ms, revoked_ms FROM tokens WHERE {clause}"
        );
        self.all(&sql, params, |row| {
            let (id, user, WordColumn(role), JsonColumn(nodes), created, revoked) =
                row.try_into()?;
            let (created, revoked) = (Timestamp(created), Option::map(revoked, Timestamp));
            Ok(Token { id: TokenId(id), user, role, nodes, created, revoked })
        })
    }
}

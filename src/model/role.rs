//! What a token allows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// Look, and change nothing
    Read,
    /// Also change the history, and the user's own reservations and applications
    Write,
    /// Send heartbeats, and nothing else
    Agent,
    /// Do anything
    Admin,
}

impl Role {
    /// Whether this role may do all that `needed` may.
    pub fn includes(self, needed: Self) -> bool {
        self == needed || matches!((self, needed), (Self::Admin, _) | (Self::Write, Self::Read))
    }
}

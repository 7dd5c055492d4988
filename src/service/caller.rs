//! Who asks for something, and what they may do.
//!
//! Every use case that changes something takes a [`Caller`], checks it, and commits an entry of the
//! audit log with its change. So no route, page or command can forget either.

use super::{AuditEntry, Error, Result, Role, Token, now};
use crate::model::time::Timestamp;
use crate::model::{TokenId, word};

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    role: Role,
    /// Without one, the user that a request names is taken on trust.
    user: Option<String>,
    token: Option<TokenId>,
    /// It has a token, or the database itself. Every user of a machine can reach its loopback, so
    /// that alone is not enough to run commands as the server's agents.
    proven: bool,
    origin: String,
}

impl Caller {
    /// This process, which has the database open.
    pub fn local() -> Self {
        Self { proven: true, ..Self::anonymous(format!("uid {}", nix::unistd::getuid())) }
    }

    /// A request without a token, to a server that needs none.
    pub fn anonymous(origin: String) -> Self {
        Self { role: Role::Admin, user: None, token: None, proven: false, origin }
    }

    pub(super) fn bearing(Token { id, user, role, .. }: Token, origin: String) -> Self {
        Self { role, user, token: Some(id), proven: true, origin }
    }

    pub fn require(&self, role: Role) -> Result<()> {
        match (self.role, role) {
            (Role::Admin, _) | (Role::Write, Role::Read) => Ok(()),
            (own, _) if own == role => Ok(()),
            (own, _) => Err(Error::NotAllowed(format!(
                "this needs the {} role, and the token has {}",
                word(role),
                word(own)
            ))),
        }
    }

    /// For commands, their output, and whatever would lead to them.
    pub fn require_proven(&self, role: Role) -> Result<()> {
        if self.proven { self.require(role) } else { Err(Error::NeedsToken("none was given")) }
    }

    /// Admits an admin, or a writer who is the user that `owner` looks up.
    pub(super) fn require_owner(
        &self,
        what: impl FnOnce() -> String,
        owner: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<()> {
        self.require(Role::Write)?;
        if self.is_admin() || owner()? == self.user {
            return Ok(());
        }
        Err(Error::NotAllowed(format!("only its owner or an admin may do that with {}", what())))
    }

    pub(super) fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// Whom something new belongs to.
    pub(super) fn user_or(&self, named: Option<String>) -> Option<String> {
        self.user.clone().or(named)
    }

    pub(super) fn did(&self, action: &str, subject: String) -> AuditEntry {
        let Self { user, token, origin, .. } = self.clone();
        AuditEntry {
            id: 0,
            at: Timestamp(now()),
            user,
            token,
            origin,
            action: action.into(),
            subject,
        }
    }
}

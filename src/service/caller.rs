//! Who asks for something, and what they may do.

use std::collections::BTreeSet;

use super::{Error, Result};
use crate::model::{Role, TokenId, word};
use crate::store::{AuditedChange, Token};

/// What a use case demands of its caller.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rights {
    role: Role,
    /// Every user of a machine can reach its loopback, so that alone is not enough to run commands
    /// as the server's agents, to read their output, or to get a token that could.
    pub needs_token: bool,
}

impl Rights {
    pub const READ: Self = Self { role: Role::Read, needs_token: false };
    pub const WRITE: Self = Self { role: Role::Write, needs_token: false };
    pub const ADMIN: Self = Self { role: Role::Admin, needs_token: false };
    pub const AGENT: Self = Self { role: Role::Agent, needs_token: true };

    pub const fn with_token(self) -> Self {
        Self { needs_token: true, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    role: Role,
    /// Without one, the user that a request names is taken on trust.
    user: Option<String>,
    token: Option<TokenId>,
    /// The only nodes that it may speak for, if its token names any.
    nodes: BTreeSet<String>,
    /// It has a token, or the database itself.
    authenticated: bool,
    origin: String,
}

/// As the console names whoever is looking at it.
impl std::fmt::Display for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.user, self.token) {
            (Some(user), _) => write!(f, "{user}"),
            (None, Some(token)) => write!(f, "Token {token}"),
            (None, None) => write!(f, "Not signed in"),
        }?;
        write!(f, " ({})", word(self.role))
    }
}

impl Caller {
    /// This process, which has the database open.
    pub fn local() -> Self {
        Self { authenticated: true, ..Self::anonymous(format!("uid {}", nix::unistd::getuid())) }
    }

    /// A request without a token, to a server that needs none.
    pub fn anonymous(origin: String) -> Self {
        let nodes = BTreeSet::new();
        Self { role: Role::Admin, user: None, token: None, nodes, authenticated: false, origin }
    }

    pub(super) fn with_token(Token { id, user, role, nodes, .. }: Token, origin: String) -> Self {
        Self { role, user, token: Some(id), nodes, authenticated: true, origin }
    }

    pub fn require(&self, rights: Rights) -> Result<()> {
        if rights.needs_token && !self.authenticated {
            return Err(Error::NeedsToken("none was given"));
        } else if !self.role.includes(rights.role) {
            let (needed, own) = (word(rights.role), word(self.role));
            let message = format!("this needs the {needed} role, and the token has {own}");
            return Err(Error::NotAllowed(message));
        }
        Ok(())
    }

    /// Admits an admin, or a writer who is the user that `owner` looks up.
    pub fn require_owner(
        &self,
        what: impl FnOnce() -> String,
        owner: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<()> {
        self.require(Rights::WRITE)?;
        if self.is_admin() || owner()? == self.user {
            return Ok(());
        }
        Err(Error::NotAllowed(format!("only its owner or an admin may do that with {}", what())))
    }

    pub fn require_node(&self, name: &str) -> Result<()> {
        if self.nodes.is_empty() || self.nodes.contains(name) {
            return Ok(());
        }
        Err(Error::NotAllowed(format!("the token is bound to other nodes than {name:?}")))
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// Whom something new belongs to: the token's user, or else the one that the request names.
    pub fn user_or(&self, named: Option<String>) -> Option<String> {
        self.user.clone().or(named)
    }

    /// For the audit log, where it is committed in the same transaction as the change.
    pub fn did(&self, action: &str, subject: String) -> AuditedChange {
        let (user, origin) = (self.user.clone(), self.origin.clone());
        AuditedChange { user, token: self.token, origin, action: action.into(), subject }
    }
}

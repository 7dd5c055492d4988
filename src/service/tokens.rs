//! Makes, checks and revokes tokens.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Caller, Error, Page, PageQuery, Result, Role, Service, Token, now};
use crate::model::{TokenId, check_name, word};

/// It lets a scanner for secrets tell a token from a hash.
const PREFIX: &str = "skyline_";

#[derive(Debug, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenRequest {
    /// Whose it is. What it books and submits belongs to this user
    pub user: String,
    /// What it may do
    #[arg(long, value_enum)]
    pub role: Role,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct NewToken {
    #[serde(flatten)]
    pub token: Token,
    /// It is shown only this once.
    pub secret: String,
}

impl Service {
    pub fn authenticate(&self, secret: &str, origin: String) -> Result<Caller> {
        let token = self.store.read(|tx| tx.token_with_hash(&Sha256::digest(secret)))?;
        let token = token.ok_or(Error::NeedsToken("this one is unknown or revoked"))?;
        Ok(Caller::bearing(token, origin))
    }

    pub fn create_token(&self, by: &Caller, request: TokenRequest) -> Result<NewToken> {
        by.require_proven(Role::Admin)?;
        check_name("user", &request.user).map_err(Error::Invalid)?;
        self.issue(by, Some(request.user), request.role)
    }

    pub fn tokens(&self, by: &Caller, page: &PageQuery) -> Result<Page<Token>> {
        by.require_proven(Role::Admin)?;
        let fetch = |from, limit| Ok(self.store.read(|tx| tx.tokens(from, limit))?);
        page.fetch(|token: &Token| token.id, fetch)
    }

    pub fn revoke_token(&self, by: &Caller, id: TokenId) -> Result<()> {
        by.require_proven(Role::Admin)?;
        self.store.write(|tx| match tx.revoke_token(id, now())? {
            true => Ok(tx.audit(&by.did("revoke-token", format!("token {id}")))?),
            false => Err(Error::UnknownToken(id)),
        })
    }

    /// Keeps the server's own token in `file` if it is valid and still private, and otherwise
    /// writes a new one.
    pub fn provide_token(&self, file: &Path) -> Result<()> {
        let private = file.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 == 0);
        let kept = std::fs::read_to_string(file).ok().filter(|_| private).unwrap_or_default();
        match self.authenticate(kept.trim(), String::new()) {
            Err(Error::NeedsToken(_)) => {}
            outcome => return outcome.map(drop),
        }
        // A temporary file is private from the start.
        let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        writeln!(new, "{}", self.issue(&Caller::local(), None, Role::Admin)?.secret)?;
        new.persist(file).map_err(|error| error.error)?;
        Ok(())
    }

    fn issue(&self, by: &Caller, user: Option<String>, role: Role) -> Result<NewToken> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(std::io::Error::other)?;
        let secret = format!("{PREFIX}{}", hex::encode(random));
        let whose = user.as_ref().map_or("the server".into(), |user| format!("{user:?}"));
        self.store.write(|tx| {
            let token = tx.add_token(&Sha256::digest(&secret), user, role, now())?;
            let subject = format!("token {}, {} for {whose}", token.id, word(role));
            tx.audit(&by.did("create-token", subject))?;
            Ok(NewToken { token, secret })
        })
    }
}

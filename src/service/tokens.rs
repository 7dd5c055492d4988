//! Issues tokens, and checks them. Only their hashes are kept.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Caller, Error, Result, Service};
use crate::model::{Role, word};
use crate::store::{Store, Token};

/// It lets a scanner for secrets tell a token from a hash.
const PREFIX: &str = "skyline_";

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct NewToken {
    #[serde(flatten)]
    pub token: Token,
    /// It is shown only this once.
    pub secret: String,
}

pub(crate) fn authenticate(store: &Store, secret: &str, origin: String) -> Result<Caller> {
    let token = store.read(|tx| tx.token_with_hash(&Sha256::digest(secret)))?;
    let token = token.ok_or(Error::NeedsToken("this one is unknown or revoked"))?;
    Ok(Caller::with_token(token, origin))
}

/// Keeps the server's own token in `file` if it is valid and still private, and otherwise writes a
/// new one.
pub(crate) fn provide_servers_own(service: &Service, file: &Path) -> Result<()> {
    let private = file.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 == 0);
    let kept = std::fs::read_to_string(file).ok().filter(|_| private).unwrap_or_default();
    match authenticate(&service.store, kept.trim(), String::new()) {
        Err(Error::NeedsToken(_)) => {}
        outcome => return outcome.map(drop),
    }
    // A temporary file is private from the start.
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    let issued = issue(service, &Caller::local(), None, Role::Admin, BTreeSet::new())?;
    writeln!(new, "{}", issued.secret)?;
    new.persist(file).map_err(|error| error.error)?;
    Ok(())
}

pub(crate) fn issue(
    Service { store, clock, .. }: &Service,
    by: &Caller,
    user: Option<String>,
    role: Role,
    nodes: BTreeSet<String>,
) -> Result<NewToken> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(std::io::Error::other)?;
    let secret = format!("{PREFIX}{}", hex::encode(random));
    let whose = user.as_ref().map_or("the server".into(), |user| format!("{user:?}"));
    store.write(|tx| {
        let token = tx.add_token(&Sha256::digest(&secret), user, role, nodes, clock.now())?;
        let subject = format!("token {}, {} for {whose}", token.id, word(role));
        tx.audit(clock.now(), &by.did("create-token", subject))?;
        Ok(NewToken { token, secret })
    })
}

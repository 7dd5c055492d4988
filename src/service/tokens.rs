//! The token without which nobody may run a command.
//!
//! Loopback is no proof of anything: every user of the machine can reach it. So the server writes a
//! token to `<database>.token`, which only its owner can read.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{Error, Result, Service, now};

impl Service {
    /// Keeps the token in `file` if it is valid and still private, and otherwise writes a new one.
    pub fn provide_token(&self, file: &Path) -> Result<()> {
        let private = file.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 == 0);
        let kept = std::fs::read_to_string(file).ok().filter(|_| private);
        match self.require_token(kept.as_deref().map(str::trim)) {
            Err(Error::NeedsToken(_)) => {}
            outcome => return outcome,
        }
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| Error::Storage(error.to_string()))?;
        let token = hex::encode(secret);
        self.store
            .write(|tx| tx.replace_token(&Sha256::digest(&token), "local", "admin", now()))?;
        // A temporary file is private from the start.
        let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        writeln!(new, "{token}")?;
        new.persist(file).map_err(|error| error.error)?;
        Ok(())
    }

    pub fn require_token(&self, token: Option<&str>) -> Result<()> {
        let token = token.ok_or(Error::NeedsToken("none was given"))?;
        let known = self.store.read(|tx| tx.has_token(&Sha256::digest(token)))?;
        known.then_some(()).ok_or(Error::NeedsToken("this one is not valid"))
    }
}

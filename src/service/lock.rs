//! Tells commands and servers about each other, through a lock on `<database>.lock`.
//!
//! A server holds it alone and writes its URL there. Commands share it, and one that cannot get it
//! sends its work to that URL. The system frees the lock when a process dies.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;

const PAUSE: Duration = Duration::from_millis(50);

/// The path of a file that belongs to a database, by whichever link that was named.
pub(crate) fn beside(database: &Path, extension: &str) -> PathBuf {
    let path = database.canonicalize().or_else(|_| std::path::absolute(database));
    path.unwrap_or_else(|_| database.into()).with_added_extension(extension)
}

pub(crate) struct DatabaseLock(File);

impl DatabaseLock {
    pub fn open(database: &Path) -> anyhow::Result<Self> {
        let file =
            File::options().read(true).append(true).create(true).open(beside(database, "lock"));
        file.map(Self).with_context(|| format!("cannot open {} for writing", database.display()))
    }

    /// The URL of the server that has a database open, if any has. It creates no file.
    pub fn server_of(database: &Path) -> io::Result<Option<String>> {
        match File::open(beside(database, "lock")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Self(file?).share(),
        }
    }

    /// Takes the lock for a command, or returns the URL of the server that has it.
    pub fn share(&self) -> io::Result<Option<String>> {
        loop {
            match self.0.try_lock_shared() {
                Ok(()) => return Ok(None),
                Err(TryLockError::WouldBlock) => (&self.0).rewind()?,
                Err(TryLockError::Error(error)) => return Err(error),
            }
            match io::read_to_string(&self.0)? {
                url if url.is_empty() => sleep(PAUSE),
                url => return Ok(Some(url)),
            }
        }
    }

    /// Takes the lock alone, once running commands have finished, or returns the URL of the server
    /// that has it. Other commands wait from then on, until a URL is announced.
    pub fn take(&self) -> io::Result<Option<String>> {
        loop {
            if let Some(other) = self.share()? {
                return Ok(Some(other));
            }
            self.0.unlock()?;
            match self.0.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        self.0.set_len(0).map(|()| None)
    }

    pub fn announce(&self, url: &str) -> io::Result<()> {
        (&self.0).write_all(url.as_bytes())
    }
}

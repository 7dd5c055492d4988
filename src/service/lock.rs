//! Tells commands and servers about each other, through a lock on `<database>.lock`.
//!
//! A server holds it alone and writes its URL there. Commands share it, and one that cannot get it
//! sends its work to that URL. The system frees the lock when a process dies.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The path of a file that belongs to a database, by whichever link that was named.
pub(crate) fn beside(database: &Path, extension: &str) -> PathBuf {
    let path = database.canonicalize().or_else(|_| std::path::absolute(database));
    path.unwrap_or_else(|_| database.into()).with_added_extension(extension)
}

pub(crate) struct DatabaseLock(File);

impl DatabaseLock {
    pub fn open(database: &Path) -> io::Result<Self> {
        let path = beside(database, "lock");
        File::options().read(true).append(true).create(true).open(path).map(Self)
    }

    /// Takes the lock for a command, or returns the URL of the server that has it.
    pub fn share(&self) -> io::Result<Option<String>> {
        match self.0.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => io::read_to_string(&self.0).map(Some),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Takes the lock for a server, once running commands have finished, or returns the URL of the
    /// server that has it.
    pub fn serve(&self, url: &str) -> io::Result<Option<String>> {
        loop {
            if let Some(other) = self.share()? {
                return Ok(Some(other));
            }
            self.0.unlock()?;
            match self.0.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep(std::time::Duration::from_millis(50))
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        self.0.set_len(0)?;
        (&self.0).write_all(url.as_bytes()).map(|()| None)
    }
}

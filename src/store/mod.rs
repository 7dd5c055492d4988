//! SQLite: the only place with SQL.
//!
//! One connection writes, in WAL mode with `synchronous=FULL`, so a commit survives a crash. Others
//! read, each from one consistent snapshot, and never wait for the writer. Every statement names its
//! columns, and every structured value is stored as one of the [`records`].

mod applications;
mod audit;
mod backup;
mod containers;
mod coverage;
mod deadlines;
mod deliveries;
mod engine;
mod error;
mod estimates;
mod events;
mod failures;
mod format;
mod grouping;
mod history;
mod history_edit;
mod jobs;
mod records;
mod reservations;
mod retention;
mod shapes;
mod sources;
mod tokens;
mod tx;
mod webhooks;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior};

pub(crate) use applications::ApplicationFilter;
pub(crate) use audit::{AuditEntry, AuditedChange};
pub(crate) use backup::copy;
pub(crate) use containers::{Chunk, ContainerRow};
pub(crate) use coverage::CoveredSpan;
pub(crate) use deadlines::{DeadlineState, Dependency};
pub(crate) use deliveries::Delivery;
pub(crate) use error::StoreError;
pub(crate) use history::{PipelineRow, PipelineVersion, RunCursor};
pub(crate) use history_edit::{HistoryEdit, RunSummary, StoredJob};
pub(crate) use reservations::{BookingRow, ReservationFilter};
pub(crate) use retention::Aged;
pub(crate) use sources::SourceRow;
pub(crate) use tokens::Token;
pub(crate) use tx::Tx;
pub(crate) use webhooks::{EventFilter, WebhookProgress};

/// How long to wait for another process's lock before saying so. A server then gives up, since the
/// commands that could hold it for longer send their work to the server.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for one command to wait out another's large import.
const LONG_LOCK_TIMEOUT: Duration = Duration::from_secs(60);

const IDLE_READERS: usize = 8;

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Store {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    /// This lock is given in the order of asking, so that one busy writer cannot starve another.
    writer: tokio::sync::Mutex<Connection>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // It will hold commands, their environment and their output. SQLite reports any failure.
        _ = File::options().write(true).create_new(true).mode(0o600).open(path);
        let mut writer = connect(path)?;
        format::upgrade(&mut writer)?;
        writer.pragma_update(None, "journal_mode", "WAL")?;
        writer.pragma_update(None, "synchronous", "FULL")?;
        writer.pragma_update(None, "foreign_keys", true)?;
        writer.pragma_update(None, "cache_size", -32 * 1024)?;
        Ok(Self { path: path.into(), readers: Mutex::default(), writer: writer.into() })
    }

    /// Reads the whole file, so that a server never writes to a damaged one.
    pub fn prepare_to_serve(&self) -> Result<()> {
        let writer = self.writer.blocking_lock();
        writer.busy_timeout(LOCK_TIMEOUT)?;
        format::check(&writer, "quick_check")
    }

    #[cfg(test)]
    pub fn writer_is_free(&self) -> bool {
        self.writer.try_lock().is_ok()
    }

    pub fn read<T, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        let readers = || self.readers.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = readers().pop();
        let mut connection = idle.map_or_else(|| connect(&self.path), Ok)?;
        let result = work(&Tx(connection.transaction().map_err(StoreError::from)?));
        let mut readers = readers();
        if readers.len() < IDLE_READERS {
            readers.push(connection);
        }
        result
    }

    /// Commits all of `work`, or none of it if it fails.
    pub fn write<T, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        self.write_unless(false, work)
    }

    /// As [`Self::write`], but a dry run is rolled back once it has its result.
    pub fn write_unless<T, E: From<StoreError>>(
        &self,
        dry_run: bool,
        work: impl FnOnce(&Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut writer = self.writer.blocking_lock();
        let tx = Tx(writer
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map_err(StoreError::from)?);
        let result = work(&tx)?;
        if !dry_run {
            tx.0.commit().map_err(StoreError::from)?;
        }
        Ok(result)
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    // Otherwise SQLite plans a statement again for each new value that is bound to it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // On macOS a plain fsync leaves writes in the drive's cache. Elsewhere this does nothing.
    connection.pragma_update(None, "fullfsync", true)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

fn wait_for_lock(attempts: i32) -> bool {
    const PAUSE: Duration = Duration::from_millis(20);
    let waited = PAUSE * attempts.unsigned_abs();
    if waited == LOCK_TIMEOUT {
        tracing::warn!(
            "another program has the database locked; waiting up to {LONG_LOCK_TIMEOUT:?}"
        );
    }
    std::thread::sleep(PAUSE);
    waited < LONG_LOCK_TIMEOUT
}

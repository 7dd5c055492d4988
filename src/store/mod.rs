//! SQLite: the only place with SQL.
//!
//! One connection writes, in WAL mode with `synchronous=FULL`, so a commit survives a crash. Others
//! read, each from one consistent snapshot, and never wait for the writer.

mod applications;
mod codec;
mod containers;
mod deliveries;
mod engine;
mod estimates;
mod events;
mod history;
mod history_edit;
mod reservations;
mod tokens;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Params, Row, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

pub(crate) use applications::ApplicationFilter;
pub(crate) use containers::{Chunk, ContainerRow, Stream};
pub(crate) use deliveries::Delivery;
pub(crate) use history::{PipelineRow, RunCursor, Version};
pub(crate) use history_edit::{HistoryEdit, StoredJob};
pub(crate) use reservations::{BookingRow, ReservationFilter};

/// Never edit one that has been released: add another.
const MIGRATIONS: &[M<'static>] = &[M::up(include_str!("../../migrations/0001_initial.sql"))];

/// "SKYL", which tells our files from other SQLite databases.
const APPLICATION_ID: i32 = 0x534B_594C;

/// Long enough to wait out another command's large import.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

const IDLE_READERS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(
        "it was written by a newer Skyline (format {found}; this one reads up to {}), and was left \
         untouched",
        MIGRATIONS.len()
    )]
    Newer { found: i64 },
    #[error("it is some other program's database, and was left untouched")]
    Foreign,
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Migration(#[from] rusqlite_migration::Error),
}

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Store {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // It will hold commands, their environment and their output. SQLite reports any failure.
        _ = File::options().write(true).create_new(true).mode(0o600).open(path);
        let mut writer = connect(path)?;
        let (found, owner, tables): (i64, i32, i64) = writer.query_row(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_user_version, pragma_application_id",
            [],
            |row| row.try_into(),
        )?;
        if found > MIGRATIONS.len() as i64 && owner == APPLICATION_ID {
            return Err(StoreError::Newer { found });
        } else if owner != APPLICATION_ID && (found, owner, tables) != (0, 0, 0) {
            return Err(StoreError::Foreign);
        }
        if found < MIGRATIONS.len() as i64 {
            writer.pragma_update(None, "application_id", APPLICATION_ID)?;
            Migrations::from_slice(MIGRATIONS).to_latest(&mut writer)?;
        }
        writer.pragma_update(None, "journal_mode", "WAL")?;
        writer.pragma_update(None, "synchronous", "FULL")?;
        writer.pragma_update(None, "foreign_keys", true)?;
        writer.pragma_update(None, "cache_size", -32 * 1024)?;
        Ok(Self { path: path.into(), readers: Mutex::default(), writer: Mutex::new(writer) })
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
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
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
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Otherwise SQLite plans a statement again for each new value that is bound to it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// A transaction. Its queries are in the files beside this one.
pub(crate) struct Tx<'a>(rusqlite::Transaction<'a>);

impl Tx<'_> {
    /// Returns how many rows changed.
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.next().transpose()?)
    }

    /// The first column of a query that always has a row.
    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, |row| row.get(0))?)
    }
}

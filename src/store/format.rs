//! The database's format, and the migrations that bring an older one up to it.

use rusqlite::{Connection, TransactionBehavior};

use super::{Result, StoreError};

/// Format N is what the first N of these leave. Never edit one that has been released: add another.
const MIGRATIONS: [&str; 2] = [
    include_str!("../../migrations/0001_initial.sql"),
    include_str!("../../migrations/0002_attempts.sql"),
];

/// "SKYL", which tells our files from other SQLite databases.
const APPLICATION_ID: i32 = 0x534B_594C;

/// All the migrations that are due run in one transaction, so a kill leaves the old format whole.
pub(super) fn upgrade(connection: &mut Connection) -> Result<()> {
    if of(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have upgraded it while this one waited for the lock.
    MIGRATIONS[of(&tx)?..].iter().try_for_each(|migration| tx.execute_batch(migration))?;
    tx.pragma_update(None, "application_id", APPLICATION_ID)?;
    tx.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(tx.commit()?)
}

/// The format of a database that this build can read: 0 if it is empty.
pub(super) fn of(connection: &Connection) -> Result<usize> {
    let (found, owner, tables): (i64, i32, i64) = connection.query_row(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_user_version, pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    if owner != APPLICATION_ID && (found, owner, tables) != (0, 0, 0) {
        return Err(StoreError::Foreign);
    }
    let known = usize::try_from(found).ok().filter(|found| *found <= MIGRATIONS.len());
    known.ok_or(StoreError::Newer { found, newest_known: MIGRATIONS.len() })
}

/// Runs SQLite's `quick_check` or `integrity_check`.
pub(super) fn check(connection: &Connection, pragma: &str) -> Result<()> {
    let verdict: String = connection.pragma_query_value(None, pragma, |row| row.get(0))?;
    let flaw = verdict.lines().find(|line| !line.starts_with("***")).filter(|line| *line != "ok");
    flaw.map_or(Ok(()), |flaw| Err(StoreError::Damaged(flaw.into())))
}

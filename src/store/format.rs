//! The database's format, and the migrations that bring an older one up to it.

use rusqlite::{Connection, TransactionBehavior};

use super::{Result, StoreError};
use crate::model::Cron;
use crate::model::time::Zone;

/// What any other build has cached is never read. `build.rs` sets it.
pub(super) const CODE_VERSION: &str = env!("SKYLINE_CODE_VERSION");

/// Format N is what the first N of these leave. Never edit one that has been released: add another.
const MIGRATIONS: [fn(&Connection) -> Result<()>; 7] = [
    |tx| Ok(tx.execute_batch(include_str!("../../migrations/0001_initial.sql"))?),
    |tx| {
        tx.execute_batch(include_str!("../../migrations/0002_attempts.sql"))?;
        respell_schedules(tx)
    },
    |tx| Ok(tx.execute_batch(include_str!("../../migrations/0003_cpu_time.sql"))?),
    |tx| Ok(tx.execute_batch(include_str!("../../migrations/0004_watching.sql"))?),
    |tx| Ok(tx.execute_batch(include_str!("../../migrations/0005_deadlines.sql"))?),
    |tx| Ok(tx.execute_batch(include_str!("../../migrations/0006_shapes.sql"))?),
    |tx| Ok(tx.execute_batch(include_str!("../../migrations/0007_application_deadlines.sql"))?),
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
    MIGRATIONS[of(&tx)?..].iter().try_for_each(|migration| migration(&tx))?;
    tx.pragma_update(None, "application_id", APPLICATION_ID)?;
    tx.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(tx.commit()?)
}

/// Format 1 read `*/N` in a day field, and zones like `UTC+1`, in another way. Each is rewritten as
/// text that still means the same dates.
fn respell_schedules(tx: &Connection) -> Result<()> {
    respell(tx, "$.timing.repeats.cron", |text| Some(Cron::from_format_1(text).ok()?.to_string()))?;
    respell(tx, "$.timing.repeats.timezone", |text| {
        Some(Zone::from_format_1(text).ok()?.to_string())
    })
}

fn respell(tx: &Connection, path: &str, anew: fn(&str) -> Option<String>) -> Result<()> {
    let sql = "SELECT id, definition ->> ?1 AS old FROM reservations WHERE old IS NOT NULL";
    let all =
        tx.prepare(sql)?.query_map([path], |row| row.try_into())?.collect::<Result<Vec<_>, _>>()?;
    all.into_iter().try_for_each(|(id, old): (i64, String)| {
        if let Some(new) = anew(&old).filter(|new| *new != old) {
            let sql =
                "UPDATE reservations SET definition = json_set(definition, ?, ?) WHERE id = ?";
            tx.execute(sql, (path, new, id))?;
        }
        Ok(())
    })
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

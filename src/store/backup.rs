//! Copies of a database that may be in use.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::{Result, StoreError, format};

/// Writes one snapshot of `from` to the empty file `to`, and checks it. Writers are not held up,
/// and `from` is not migrated, since an older server may have it open.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if format::of(&source)? == 0 {
        return Err(StoreError::NotADatabase);
    }
    source.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()])?;
    format::check(&Connection::open(to)?, "integrity_check")
}

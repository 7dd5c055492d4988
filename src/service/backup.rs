//! Backs a database up, and restores it. Both work on files, so neither needs a service.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::{DatabaseLock, beside};
use crate::model::Millis;
use crate::model::time::Zone;
use crate::store;

/// The backup appears whole or not at all, and replaces nothing. Returns its size.
pub(crate) fn back_up(database: &Path, backup: &Path) -> Result<u64> {
    if backup.symlink_metadata().is_ok() {
        bail!("{} exists already", backup.display());
    }
    let bytes = copy(database, backup)?.persist_noclobber(backup)?.metadata()?.len();
    File::open(folder(backup)?)?.sync_all()?;
    Ok(bytes)
}

/// The database that it replaces is kept, and its new name returned.
pub(crate) fn restore(backup: &Path, database: &Path, now: Millis) -> Result<Option<PathBuf>> {
    let lock = DatabaseLock::open(database)?;
    if let Some(url) = lock.take()? {
        bail!("the server at {url} has {} open; stop it first", database.display());
    }
    let database = beside(database, "");
    let restored = copy(backup, &database)?;
    // Root may restore for a server that runs as another user.
    if let Ok(owner) = database.metadata()
        && nix::unistd::geteuid().is_root()
    {
        fchown(restored.as_file(), Some(owner.uid()), Some(owner.gid()))?;
    }
    let aside = beside(&database, &Zone::UTC.format(now, "replaced-%Y%m%dT%H%M%S%3fZ"));
    // A write-ahead log that stayed behind would be played into the restored file.
    for suffix in ["-shm", "-wal", ""] {
        let [mut from, mut to] = [&database, &aside].map(|path| path.as_os_str().to_owned());
        from.push(suffix);
        to.push(suffix);
        if Path::new(&from).exists() {
            std::fs::rename(from, to)?;
        }
    }
    restored.persist(&database)?;
    File::open(folder(&database)?)?.sync_all()?;
    Ok(Some(aside).filter(|aside| aside.exists()))
}

/// A checked and private copy, on disk in the folder of `target`.
fn copy(from: &Path, target: &Path) -> Result<NamedTempFile> {
    let failed = || format!("cannot copy {} to {}", from.display(), target.display());
    from.metadata().with_context(failed)?;
    let copy = NamedTempFile::new_in(folder(target)?).with_context(failed)?;
    store::copy(from, copy.path()).with_context(failed)?;
    copy.as_file().sync_all().with_context(failed)?;
    Ok(copy)
}

fn folder(file: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(file)?.with_file_name(""))
}

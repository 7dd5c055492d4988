//! What can be wrong with a database, and what to do about it.

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(
        "it was written by a newer Skyline (format {found}; this one reads up to {newest_known}), \
         and was left untouched"
    )]
    Newer { found: i64, newest_known: usize },
    #[error("it is some other program's database, and was left untouched")]
    Foreign,
    #[error("it is not a database, or its start is damaged; it was left untouched")]
    NotADatabase,
    #[error("another program has it locked; nothing was changed")]
    Locked,
    #[error("its disk is full; nothing was changed")]
    Full,
    #[error("it or its folder is read-only; nothing was changed")]
    ReadOnly,
    #[error("its disk is failing, full or over a quota; nothing was changed")]
    Disk,
    #[error("it is damaged ({0}); `skyline restore` a sound backup")]
    Damaged(String),
    #[error("{0}")]
    Other(String),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Self::Locked,
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::ReadOnly) => Self::ReadOnly,
            Some(ErrorCode::SystemIoFailure) => Self::Disk,
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            Some(ErrorCode::NotADatabase) => Self::NotADatabase,
            _ => Self::Other(error.to_string()),
        }
    }
}

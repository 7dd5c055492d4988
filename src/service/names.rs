//! Finds the pipeline that a user means by a name.

use std::borrow::Cow;

use super::{Error, Result};
use crate::grouping::normalize_name;
use crate::store::{Store, Tx};

pub(crate) fn resolve(store: &Store, name: String) -> Result<String> {
    store.read(|tx| current(tx, name))
}

/// The pipeline of that name, or else of its normal spelling, or else the one that it was regrouped
/// into. If there is none, it is the name in its normal spelling.
pub(super) fn current(tx: &Tx, name: String) -> Result<String> {
    let name = spelling(tx, name)?;
    match tx.revision(&name)? {
        Some(_) => Ok(name),
        None => Ok(tx.pipeline_formerly(&name)?.unwrap_or(name)),
    }
}

/// Names that look the same are one, but a pipeline that is stored under another spelling keeps it.
pub(super) fn spelling(tx: &Tx, name: String) -> Result<String> {
    Ok(match normalize_name(&name) {
        Cow::Owned(normal) if normal != name && tx.revision(&name)?.is_none() => normal,
        _ => name,
    })
}

/// The same, but there must be such a pipeline.
pub(crate) fn existing(store: &Store, name: String) -> Result<String> {
    store.read(|tx| {
        let name = current(tx, name)?;
        if tx.revision(&name)?.is_some() { Ok(name) } else { Err(Error::UnknownPipeline(name)) }
    })
}

pub(crate) fn resolve_any(store: &Store, name: Option<String>) -> Result<Option<String>> {
    name.map(|name| resolve(store, name)).transpose()
}

//! A folder, of which each poll imports the logs that are new or have changed.
//!
//! A folder that gets nothing looks the same whether no job ran or its logs have stopped coming. So
//! it covers time only up to the newest job that it has shown, and never across a quiet spell.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Result;

use super::Imports;
use crate::api::sources::SourceView;
use crate::ingest::{FileStamp, Input};
use crate::service::sources::{LoggedTime, Poll};

/// One import ends once it has this many files or bytes. Both are well within a server's limits.
const BATCH_FILES: usize = 50_000;
const BATCH_BYTES: u64 = 4 << 30;

pub(super) struct WatchedFolder {
    path: PathBuf,
    /// Each file as it was just before it was last imported.
    imported: HashMap<String, FileStamp>,
    /// From the first to the newest job since this process began, or since the last quiet spell.
    shown: Option<LoggedTime>,
}

impl WatchedFolder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, imported: HashMap::new(), shown: None }
    }

    pub fn poll(&mut self, before: &SourceView, imports: &mut Imports) -> Result<Poll> {
        let at = before.now;
        let files = match Input::find(std::slice::from_ref(&self.path)) {
            Ok(files) => files,
            Err(error) => {
                return Ok(Poll { at, error: Some(error.to_string()), ..Poll::default() });
            }
        };
        let Changes { batches, stamps, error } = self.changes(files);
        let mut shown = self.shown.filter(|_| !before.quiet);
        for batch in batches {
            shown = shown.into_iter().chain(imports.send(batch)?.covers).reduce(joined);
        }
        (self.imported, self.shown) = (stamps, shown);
        let heard = imports.added + imports.updated > 0;
        // A file that cannot be opened may hold the very run that seems to be missing.
        Ok(Poll { at, heard, covered: shown.filter(|_| error.is_none()), error })
    }

    /// A log of several files is read whole if any of them has changed.
    fn changes(&self, files: Vec<Input>) -> Changes {
        let mut changes = Changes::default();
        let mut logs = BTreeMap::<_, (bool, Vec<_>)>::new();
        for file in files {
            let stamped = file.stamp().and_then(|stamp| {
                let is_new = self.imported.get(&file.name) != Some(&stamp);
                if is_new { file.open().map(|_| (stamp, true)) } else { Ok((stamp, false)) }
            });
            match stamped {
                Ok((stamp, is_new)) => {
                    changes.stamps.insert(file.name.clone(), stamp);
                    let (changed, parts) = logs.entry(file.log_name()).or_default();
                    *changed |= is_new;
                    parts.push(file);
                }
                // It was renamed or cleared away after it was listed.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => _ = changes.error.get_or_insert(format!("{}: {error}", file.name)),
            }
        }
        let mut bytes = 0;
        for (_, parts) in logs.into_values().filter(|(changed, _)| *changed) {
            let size: u64 = parts.iter().filter_map(Input::bytes).sum();
            match changes.batches.last_mut() {
                Some(batch) if batch.len() < BATCH_FILES && bytes + size < BATCH_BYTES => {
                    batch.extend(parts);
                    bytes += size;
                }
                _ => {
                    changes.batches.push(parts);
                    bytes = size;
                }
            }
        }
        changes
    }
}

#[derive(Default)]
struct Changes {
    batches: Vec<Vec<Input>>,
    /// Of every file that is there and can be opened.
    stamps: HashMap<String, FileStamp>,
    /// About the first that cannot.
    error: Option<String>,
}

/// Old logs that are added later say nothing about the time between them and the rest.
fn joined(known: LoggedTime, new: LoggedTime) -> LoggedTime {
    LoggedTime {
        from: if new.to >= known.from { known.from.min(new.from) } else { known.from },
        to: known.to.max(new.to),
        shows_running: known.shows_running || new.shows_running,
    }
}

//! Keeps the history current, by reading a folder or running a command again and again.
//!
//! A poll asks where the source left off, imports what it finds, and only then records the time
//! that is covered. So a crash or an outage at any point makes the next poll repeat work, and never
//! skip any. It does all that through use cases, and so is the same on a local database, against a
//! server, and inside one. Every time comes from the side that has the database.

mod command;
mod folder;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration as Wait;

use anyhow::Result;
use serde::de::DeserializeOwned;

use self::command::PolledCommand;
use self::folder::WatchedFolder;
use crate::api::logs::Logs;
use crate::api::request::Part;
use crate::api::sources::{BEGIN_POLL, DELIVER_LOGS, RECORD_POLL, SourceView, Watching};
use crate::api::{Json, Path, UseCase};
use crate::ingest::{Input, LogProblem};
use crate::model::time::Duration;
use crate::service::importer::Imported;
use crate::service::{Caller, Service, SourceSettings};

/// Where a watcher's use cases run.
pub(crate) trait Destination {
    fn call<I: Part, O: DeserializeOwned>(&self, use_case: &UseCase<I, O>, request: I)
    -> Result<O>;
}

impl Destination for Service {
    fn call<I: Part, O>(&self, use_case: &UseCase<I, O>, request: I) -> Result<O> {
        Ok(use_case.call(self, &Caller::local(), request)?)
    }
}

pub(crate) struct Watcher {
    settings: SourceSettings,
    origin: Origin,
    /// What the last poll had to warn of, so that a lasting problem is logged once.
    said: BTreeSet<String>,
}

enum Origin {
    Folder(WatchedFolder),
    Command(PolledCommand),
}

/// What a poll did.
#[derive(Debug)]
pub(crate) struct Polled {
    pub source: SourceView,
    pub added: usize,
    pub updated: usize,
}

/// The imports of one poll.
struct Imports<'a> {
    import: &'a dyn Fn(Vec<Input>) -> Result<Imported>,
    added: usize,
    updated: usize,
    /// For the log of this process alone, since a command's words may hold a secret.
    warnings: BTreeSet<String>,
}

impl Imports<'_> {
    fn send(&mut self, files: Vec<Input>) -> Result<Imported> {
        let imported = (self.import)(files)?;
        self.added += imported.report.added;
        self.updated += imported.report.updated;
        // Without its line, which differs from one poll to the next.
        let describe = |problem: &LogProblem| format!("{}: {}", problem.file, problem.reason);
        let problems = imported.report.reasons.iter().chain(&imported.report.warnings);
        self.warnings.extend(problems.filter(|one| !one.is_waiting_job()).map(describe));
        Ok(imported)
    }
}

impl Watcher {
    /// The most new warnings that one poll logs.
    const SHOWN: usize = 20;

    pub fn new(settings: SourceSettings) -> Self {
        let origin = match &settings.folder {
            Some(path) => Origin::Folder(WatchedFolder::new(path.clone())),
            None => Origin::Command(PolledCommand::default()),
        };
        Self { settings, origin, said: BTreeSet::new() }
    }

    /// A source that fails is recorded as failing. An error here is the destination's.
    pub fn poll(&mut self, to: &impl Destination) -> Result<Polled> {
        let settings = &self.settings;
        let name = || Path(settings.name().to_owned());
        let watching = Watching { quiet_after: Duration(settings.quiet_after()) };
        let before = to.call(&BEGIN_POLL, (name(), Json(watching)))?;
        let import = |files: Vec<Input>| {
            to.call(&DELIVER_LOGS, (name(), Logs { read: settings.read.clone(), ..files.into() }))
        };
        let mut imports =
            Imports { import: &import, added: 0, updated: 0, warnings: BTreeSet::new() };
        let poll = match &mut self.origin {
            Origin::Folder(folder) => folder.poll(&before, &mut imports)?,
            Origin::Command(command) => command.poll(settings, &before, &mut imports)?,
        };
        let Imports { added, updated, mut warnings, .. } = imports;
        warnings.extend(poll.error.clone());
        let source = to.call(&RECORD_POLL, (name(), Json(poll)))?;
        self.warn(warnings);
        Ok(Polled { source, added, updated })
    }

    /// Waits and polls for ever, and tells `after` of each poll that was recorded.
    pub fn keep_polling(mut self, to: &impl Destination, mut after: impl FnMut(Polled)) -> ! {
        loop {
            std::thread::sleep(Wait::from_millis(self.settings.every().unsigned_abs()));
            self.poll_or_warn(to).map(&mut after);
        }
    }

    /// For a source in a server's config.
    pub fn serve(mut self, service: &Service) -> ! {
        self.poll_or_warn(service);
        self.keep_polling(service, drop)
    }

    fn poll_or_warn(&mut self, to: &impl Destination) -> Option<Polled> {
        let failed = |error| format!("{error:#}; the next poll tries again");
        self.poll(to).map_err(|error| self.warn([failed(error)].into())).ok()
    }

    fn warn(&mut self, warnings: BTreeSet<String>) {
        let name = self.settings.name();
        let mut new = warnings.difference(&self.said);
        for warning in new.by_ref().take(Self::SHOWN) {
            tracing::warn!("source {name:?}: {}", crate::words::printable(warning));
        }
        if let more @ 1.. = new.count() {
            tracing::warn!("source {name:?}: and {more} more");
        }
        self.said = warnings;
    }
}

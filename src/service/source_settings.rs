//! What to watch, and how: as flags of `import --watch`, and as `[[sources]]` in the config.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Deserialize;

use super::sources::MAX_SOURCES;
use crate::ingest::ReadOptions;
use crate::model::time::{DAY, Duration, HOUR, MINUTE};
use crate::model::{InvalidInput, Millis, check_name, invalid};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Watching")]
pub(crate) struct SourceSettings {
    /// What `skyline sources` calls it, and what its place is kept under (default: made from it)
    #[arg(long, requires = "watch")]
    pub name: Option<String>,
    /// How long to wait between polls (default: 1m)
    #[arg(long, value_name = "DURATION", requires = "watch")]
    every: Option<Duration>,
    /// Warn when no command has succeeded for this long (default: 15m), or a folder has had no
    /// news (default: 25h)
    #[arg(long, value_name = "DURATION", requires = "watch")]
    quiet_after: Option<Duration>,
    /// How far back a command is asked the first time (default: 30d)
    #[arg(long, value_name = "DURATION", requires = "watch")]
    history: Option<Duration>,
    /// How late a command's records may appear and still be found (default: 10m)
    #[arg(long, value_name = "DURATION", requires = "watch")]
    overlap: Option<Duration>,
    /// How long a command may take (default: 10m)
    #[arg(long, value_name = "DURATION", requires = "watch")]
    timeout: Option<Duration>,
    #[arg(skip)]
    pub folder: Option<PathBuf>,
    /// A program and its arguments. No shell is involved.
    #[arg(skip)]
    pub command: Vec<String>,
    #[arg(skip)]
    pub read: ReadOptions,
}

impl SourceSettings {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub fn every(&self) -> Millis {
        self.every.map_or(MINUTE, |given| given.0)
    }

    pub fn quiet_after(&self) -> Millis {
        let usual = if self.folder.is_some() { 25 * HOUR } else { 15 * MINUTE };
        self.quiet_after.map_or(usual.max(3 * self.every()), |given| given.0)
    }

    pub fn history(&self) -> Millis {
        self.history.map_or(30 * DAY, |given| given.0)
    }

    pub fn overlap(&self) -> Millis {
        self.overlap.map_or(10 * MINUTE, |given| given.0)
    }

    pub fn timeout(&self) -> Millis {
        self.timeout.map_or(10 * MINUTE, |given| given.0)
    }

    pub fn check(&self) -> Result<(), InvalidInput> {
        let name = self.name();
        check_name("a source's name", name)?;
        self.read.check().map_err(InvalidInput::new)?;
        let flaw = if self.folder.is_some() != self.command.is_empty() {
            "needs either a folder or a command"
        } else if self.folder.is_some() && self.history.or(self.overlap).or(self.timeout).is_some()
        {
            "is a folder, and history, overlap and timeout are for commands"
        } else if self.every() > DAY {
            "must be polled at least once a day"
        } else if self.quiet_after() <= self.every() {
            "would be quiet between any two polls; make quiet_after longer than every"
        } else {
            return Ok(());
        };
        Err(invalid!("source {name:?} {flaw}"))
    }

    pub(super) fn check_all(sources: &[Self]) -> Result<(), InvalidInput> {
        if sources.len() > MAX_SOURCES {
            return Err(invalid!("there may be {MAX_SOURCES} sources at most"));
        }
        let mut names = BTreeSet::new();
        sources.iter().try_for_each(|source| match names.insert(source.name()) {
            true => source.check(),
            false => Err(invalid!("two sources are named {:?}", source.name())),
        })
    }
}

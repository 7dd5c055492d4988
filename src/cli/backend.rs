//! Where a command runs: in this process, or on a server. Either way it ends in the same use case.

use std::cell::OnceCell;
use std::sync::Once;

use anyhow::Result;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::client::{Client, REPLY_TIMEOUT};
use super::options::Global;
use super::output::printable;
use crate::api::UseCase;
use crate::api::request::Part;
use crate::clock::Clock;
use crate::service::{Caller, Config, DatabaseLock, Service, upkeep};

/// Nothing is opened until the first call.
pub(super) struct Backend {
    global: Global,
    connection: OnceCell<Connection>,
    _folder: Option<TempDir>,
}

enum Connection {
    Local { service: Box<Service>, _lock: DatabaseLock, _scratch: Option<TempDir> },
    Remote(Client),
}

impl Backend {
    pub fn new(global: Global) -> Self {
        Self { global, connection: OnceCell::new(), _folder: None }
    }

    /// For when there is no call to make, but [`Self::follow_estimates`] is due.
    pub fn connected(global: Global) -> Result<Self> {
        let backend = Self::new(global);
        backend.connect(false)?;
        Ok(backend)
    }

    /// On an empty database of its own, which goes when it does.
    pub fn temporary(global: Global) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let global = Global { db: Some(folder.path().join("logs.db")), server: None, ..global };
        Ok(Self { _folder: Some(folder), ..Self::new(global) })
    }

    pub fn global(&self) -> &Global {
        &self.global
    }

    pub fn call<I: Part, O: DeserializeOwned>(
        &self,
        use_case: &UseCase<I, O>,
        request: I,
    ) -> Result<O> {
        match self.connect(use_case.only_reads(&request))? {
            Connection::Local { service, .. } => {
                Ok(use_case.call(service, &Caller::local(), request)?)
            }
            Connection::Remote(client) => client.call(use_case, request),
        }
    }

    /// Without a server to do it, each command ends by bringing reservations and events up to date.
    pub fn keep_up(&self) {
        if let Some(Connection::Local { service, .. }) = self.connection.get()
            && let Err(error) = upkeep::keep_up(service)
        {
            say!("warning: reservations and events were not brought up to date: {error}");
        }
    }

    fn connect(&self, only_reads: bool) -> Result<&Connection> {
        match self.connection.get() {
            Some(connection) => Ok(connection),
            None => open(&self.global, only_reads).map(|new| self.connection.get_or_init(|| new)),
        }
    }
}

fn open(global: &Global, only_reads: bool) -> Result<Connection> {
    let config = Config::load(&global.config)?;
    let remote = |url: &str| {
        if !global.config.is_empty() {
            // A watcher connects again and again.
            static SAID: Once = Once::new();
            SAID.call_once(|| {
                say!("warning: --config is ignored, because the server at {url} has its own")
            });
        }
        Client::new(url, global, REPLY_TIMEOUT).map(Connection::Remote)
    };
    if let Some(url) = &global.server {
        return remote(url);
    }
    let (mut database, mut scratch) = (global.database(), None);
    // A mistyped name must not leave a file behind, so the answer comes from an empty stand-in.
    if only_reads && matches!(database.try_exists(), Ok(false)) {
        say!("warning: there is no database {}", printable(&database.display().to_string()));
        database = scratch.insert(tempfile::tempdir()?).path().join("empty.db");
    }
    let lock = DatabaseLock::open(&database)?;
    if let Some(url) = lock.share()? {
        return remote(&url);
    }
    let service = Service::open(&database, config, Clock::system().clone())?.into();
    Ok(Connection::Local { service, _lock: lock, _scratch: scratch })
}

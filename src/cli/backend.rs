//! Where a command runs: in this process, or on a server. Either way it ends in the same use case.

use std::cell::OnceCell;

use anyhow::Result;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::client::{Client, REPLY_TIMEOUT};
use super::options::Global;
use super::output::printable;
use crate::api::UseCase;
use crate::api::request::Part;
use crate::clock::Clock;
use crate::service::{Caller, Config, DatabaseLock, Service, following};

/// Nothing is opened until the first call.
pub(super) struct Backend {
    global: Global,
    connection: OnceCell<Connection>,
}

enum Connection {
    Local { service: Box<Service>, _lock: DatabaseLock, _scratch: Option<TempDir> },
    Remote(Client),
}

impl Backend {
    pub fn new(global: Global) -> Self {
        Self { global, connection: OnceCell::new() }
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

    /// Without a server to do it, a command that changed the history resizes the reservations.
    pub fn follow_estimates(&self) {
        if let Some(Connection::Local { service, .. }) = self.connection.get()
            && let Err(error) = following::follow_estimates(service)
        {
            say!("warning: reservations were not resized: {error}");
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
            say!("warning: --config is ignored, because the server at {url} has its own");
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

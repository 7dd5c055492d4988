//! Where a command runs: in this process, or on a server. Either way it ends in the same service.

mod exports;
mod history;
mod operations;
mod reservations;
mod scheduling;

use anyhow::Result;

use super::arguments::Global;
use super::client::{Client, REPLY_TIMEOUT};
use crate::service::{Config, DatabaseLock, Service};

pub(super) enum Backend {
    Local { service: Box<Service>, _lock: DatabaseLock },
    Remote(Client),
}

use Backend::{Local, Remote};

impl Backend {
    pub fn open(global: &Global) -> Result<Self> {
        let config = Config::load(&global.config)?;
        let remote = |url: &str| {
            if !global.config.is_empty() {
                say!("warning: --config is ignored, because the server at {url} has its own");
            }
            Client::new(url, global, REPLY_TIMEOUT).map(Remote)
        };
        if let Some(url) = &global.server {
            return remote(url);
        }
        let database = global.database();
        let lock = DatabaseLock::open(&database)?;
        Ok(match lock.share()? {
            Some(url) => remote(&url)?,
            None => Local { service: Box::new(Service::open(&database, config)?), _lock: lock },
        })
    }

    /// Without a server to do it, a command that changed the history resizes the reservations.
    pub fn follow_estimates(&self) {
        if let Local { service, .. } = self
            && let Err(error) = service.follow_estimates()
        {
            say!("warning: reservations were not resized: {error}");
        }
    }
}

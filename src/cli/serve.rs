//! Starts a server on a database.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::http;
use crate::service::{Config, DatabaseLock, Service, beside};

pub(super) const DEFAULT_ADDRESS: &str = "127.0.0.1:9998";

/// A server that has its port and its database, and is about to answer.
pub(super) struct Server {
    pub service: Service,
    pub url: String,
    listener: TcpListener,
    _lock: DatabaseLock,
}

impl Server {
    pub fn open(database: &Path, mut config: Config, listen: Option<String>) -> Result<Self> {
        let lock = DatabaseLock::open(database)
            .with_context(|| format!("cannot open {}", database.display()))?;
        let taken = |other: Option<String>| match other {
            Some(url) => bail!("the server at {url} already has {} open", database.display()),
            None => Ok(()),
        };
        taken(lock.share()?)?;
        let listen = listen.or(config.listen.take()).unwrap_or_else(|| DEFAULT_ADDRESS.into());
        let listener =
            TcpListener::bind(&listen).with_context(|| format!("cannot listen on {listen}"))?;
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() {
            eprintln!("warning: anyone who can reach {address} can read and change everything");
        }
        let url = format!("http://{}", reachable(address));
        taken(lock.serve(&url)?)?;

        config.decides_cluster = true;
        let service = Service::open(database, config)?;
        service.start_engine()?;
        let token = beside(database, "token");
        service
            .provide_token(&token)
            .with_context(|| format!("cannot write {}", token.display()))?;
        Ok(Self { service, url, listener, _lock: lock })
    }

    pub fn run(self, log_root: Option<PathBuf>) -> Result<()> {
        let resolve = |root: PathBuf| {
            root.canonicalize().with_context(|| format!("--log-root {}", root.display()))
        };
        let log_root = log_root.map(resolve).transpose()?;
        eprintln!("Serving on {}", self.url);
        Ok(http::serve(self.service, self.listener, log_root)?)
    }
}

/// An address that this machine can connect to.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

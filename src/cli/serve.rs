//! Starts a server on a database.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::clock::Clock;
use crate::http;
use crate::service::{Config, DatabaseLock, Service, beside, tokens};

pub(super) const DEFAULT_ADDRESS: &str = "127.0.0.1:9998";
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A server that has its port and its database, and is about to answer.
pub(super) struct Server {
    pub service: Service,
    pub url: String,
    database: PathBuf,
    listener: TcpListener,
    options: http::ServerOptions,
    _lock: DatabaseLock,
}

impl Server {
    pub fn open(database: &Path, mut config: Config, listen: Option<String>) -> Result<Self> {
        raise_open_file_limit();
        let lock = DatabaseLock::open(database)?;
        let taken = |other: Option<String>| match other {
            Some(url) => bail!("the server at {url} already has {} open", database.display()),
            None => Ok(()),
        };
        taken(lock.share()?)?;
        let listen = listen.or(config.listen.clone()).unwrap_or_else(|| DEFAULT_ADDRESS.into());
        let listener =
            TcpListener::bind(&listen).with_context(|| format!("cannot listen on {listen}"))?;
        let address = listener.local_addr()?;
        let url = format!("http://{}", reachable(address));
        let options = http::ServerOptions {
            url: url.clone(),
            require_tokens: config.require_tokens == Some(true) || !address.ip().is_loopback(),
            stall_timeout: config
                .stall_timeout
                .map_or(STALL_TIMEOUT, |limit| Duration::from_millis(limit.0.unsigned_abs())),
            log_root: None,
        };
        if options.require_tokens && config.require_tokens == Some(false) {
            bail!("require_tokens can be false only on loopback, and {address} is not");
        }
        taken(lock.take()?)?;

        config.decides_cluster = true;
        let service = Service::open(database, config, Clock::system().clone())?;
        service.prepare_to_serve()?;
        let token = beside(database, "token");
        tokens::provide_servers_own(&service, &token)
            .with_context(|| format!("cannot write {}", token.display()))?;
        // Only now, or a command that started beside the server would find no token.
        lock.announce(&url)?;
        Ok(Self { service, url, database: database.into(), listener, options, _lock: lock })
    }

    pub fn run(self, log_root: Option<PathBuf>) -> Result<()> {
        let resolve = |root: PathBuf| {
            root.canonicalize().with_context(|| format!("--log-root {}", root.display()))
        };
        let log_root = log_root.map(resolve).transpose()?;
        say!("Serving on {}", self.url);
        self.log_start()?;
        if self.options.require_tokens {
            say!("Requests need a token. Make one with `skyline tokens create USER --role ROLE`.");
        }
        Ok(http::serve(
            self.service,
            self.listener,
            http::ServerOptions { log_root, ..self.options },
        )?)
    }

    fn log_start(&self) -> Result<()> {
        let (nodes, queues, reservations) = self.service.engine.read(|engine| {
            let (scheduler, reservations) = (engine.scheduler(), engine.calendar().reservations());
            (scheduler.records().count(), scheduler.cluster().queues.len(), reservations.count())
        })?;
        tracing::info!(
            "Skyline {} has {:?} open, with the config {:?}: {nodes} nodes, {queues} queues, \
             {reservations} open reservations",
            env!("CARGO_PKG_VERSION"),
            self.database,
            self.service.config.paths,
        );
        Ok(())
    }
}

/// Each agent keeps a connection, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    // macOS reports no hard limit, and refuses whatever is above one of its own.
    let halves = std::iter::successors(Some(hard.min(1 << 20)), |limit| Some(limit / 2));
    _ = (halves.take_while(|limit| *limit > soft))
        .find(|limit| setrlimit(Resource::RLIMIT_NOFILE, *limit, hard).is_ok());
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

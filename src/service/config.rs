//! Config files: our TOML, and Hadoop's `resourceestimator-config.xml`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::SourceSettings;
use super::webhooks::Webhook;
use crate::estimate::Options;
use crate::ingest::hadoop_xml;
use crate::machine::Machine;
use crate::model::time::{Duration, SECOND};
use crate::model::{BookingLimits, InvalidInput, Millis, Resources, invalid};
use crate::scheduler::{Cluster, NodeGroup, Queue, Timeouts};
use crate::sizing::Prices;
use crate::store::Dependency;

const MAX_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub listen: Option<String>,
    /// The address at which people reach the console, for links.
    pub public_url: Option<String>,
    /// Even on loopback, as behind a proxy.
    pub require_tokens: Option<bool>,
    /// How long a client may pause while it sends a body.
    pub stall_timeout: Option<Duration>,
    pub retention: Retention,
    nodes: Vec<NodeGroup>,
    queues: BTreeMap<String, Queue>,
    scheduler: Option<Timeouts>,
    pub estimates: Options,
    pub prices: Option<Prices>,
    pub sources: Vec<SourceSettings>,
    pub webhooks: Vec<Webhook>,
    pub dependencies: Vec<Dependency>,
    /// The files that it was read from.
    #[serde(skip)]
    pub paths: Vec<PathBuf>,
    /// Its cluster replaces the one that the database remembers, as a server's always does.
    #[serde(skip)]
    pub decides_cluster: bool,
}

impl Config {
    /// Reads files in order. Each replaces the keys and tables that it has, but `estimates` is
    /// merged, since Hadoop's file has only some of those.
    pub fn load(paths: &[PathBuf]) -> anyhow::Result<Self> {
        paths.iter().try_fold(Self::default(), |earlier, path| {
            let later = read_text(path)
                .map_err(Into::into)
                .and_then(|text| Self::parse(&text))
                .with_context(|| format!("config {}", path.display()))?;
            Ok(Self {
                listen: later.listen.or(earlier.listen),
                require_tokens: later.require_tokens.or(earlier.require_tokens),
                stall_timeout: later.stall_timeout.or(earlier.stall_timeout),
                retention: later.retention.or(earlier.retention),
                nodes: if later.nodes.is_empty() { earlier.nodes } else { later.nodes },
                queues: if later.queues.is_empty() { earlier.queues } else { later.queues },
                scheduler: later.scheduler.or(earlier.scheduler),
                estimates: later.estimates.or(&earlier.estimates),
                prices: later.prices.or(earlier.prices),
                public_url: later.public_url.or(earlier.public_url),
                sources: if later.sources.is_empty() { earlier.sources } else { later.sources },
                webhooks: if later.webhooks.is_empty() { earlier.webhooks } else { later.webhooks },
                dependencies: if later.dependencies.is_empty() {
                    earlier.dependencies
                } else {
                    later.dependencies
                },
                paths: paths.into(),
                decides_cluster: later.decides_cluster || earlier.decides_cluster,
            })
        })
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut config = if text.trim_start().starts_with('<') {
            Self::from_hadoop(text)?
        } else {
            toml::from_str(text).map_err(|error| without_secrets(error, text))?
        };
        config.decides_cluster =
            !(config.nodes.is_empty() && config.queues.is_empty() && config.scheduler.is_none());
        config.estimates.settings()?;
        config.retention.check()?;
        config.prices.iter().try_for_each(Prices::check)?;
        SourceSettings::check_all(&config.sources)?;
        Webhook::check_all(&config.webhooks)?;
        let is_web = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        if !config.public_url.iter().all(is_web) {
            bail!("public_url must begin with http:// or https://");
        }
        super::dependencies::check(&config.dependencies)?;
        config.cluster().check()?;
        Ok(config)
    }

    /// Hadoop's other settings choose Java classes, which have no counterpart here.
    fn from_hadoop(xml: &str) -> anyhow::Result<Self> {
        let properties = hadoop_xml::properties(xml)?;
        if !properties.keys().any(|name| name.starts_with("resourceestimator.")) {
            bail!("it has no resourceestimator.* property");
        }
        fn get<T: std::str::FromStr>(
            properties: &BTreeMap<String, String>,
            name: &str,
        ) -> anyhow::Result<Option<T>> {
            let name = format!("resourceestimator.{name}");
            let parse =
                |value: &String| value.parse().map_err(|_| anyhow!("{name} cannot be {value:?}"));
            properties.get(&name).map(parse).transpose()
        }
        let seconds = get::<std::num::NonZeroU16>(&properties, "timeInterval")?;
        Ok(Self {
            listen: get::<u16>(&properties, "service-port")?
                .map(|port| format!("127.0.0.1:{port}")),
            estimates: Options {
                alpha: get(&properties, "solver.lp.alpha")?,
                beta: get(&properties, "solver.lp.beta")?,
                min_runs: get(&properties, "solver.lp.minJobRuns")?,
                interval: seconds.map(|seconds| Duration(Millis::from(seconds.get()) * SECOND)),
                ..Options::default()
            },
            ..Self::default()
        })
    }

    /// The keys that differ, of those that a server reads only when it starts.
    pub fn needs_restart(&self, running: &Self) -> Vec<String> {
        let changed = [
            ("listen", self.listen != running.listen),
            ("require_tokens", self.require_tokens != running.require_tokens),
            ("stall_timeout", self.stall_timeout != running.stall_timeout),
            ("retention", self.retention != running.retention),
            ("estimates", self.estimates != running.estimates),
            ("public_url", self.public_url != running.public_url),
            ("sources", self.sources != running.sources),
            ("webhooks", self.webhooks != running.webhooks),
            ("prices", self.prices != running.prices),
            ("dependencies", self.dependencies != running.dependencies),
        ];
        changed.into_iter().filter(|(_, changed)| *changed).map(|(key, _)| key.into()).collect()
    }

    /// Hadoop's `timeInterval`: the step of its estimates, and of its native logs.
    pub fn hadoop_interval(&self) -> Duration {
        self.estimates.interval.unwrap_or(Duration(5 * SECOND))
    }

    /// What is declared. The defaults are one node like this machine, and one reservable queue.
    pub fn cluster(&self) -> Cluster {
        let (mut nodes, mut queues) = (self.nodes.clone(), self.queues.clone());
        let stand_in = nodes.is_empty();
        if stand_in {
            let Machine { memory_mb, processors, .. } = Machine::detect();
            let resources = Resources::new(memory_mb, processors * 1000);
            nodes.push(NodeGroup { name: "local".into(), resources, ..NodeGroup::default() });
        }
        if queues.is_empty() {
            queues.insert(
                "default".into(),
                Queue { capacity: 100.0, reservable: true, ..Queue::default() },
            );
        }
        Cluster { nodes, stand_in, queues, timing: self.scheduler.unwrap_or_default() }
    }
}

/// TOML's errors quote the line, and any string that has the wrong type. In a file with webhooks or
/// commands that may be a secret, and a reload sends the error to its caller.
fn without_secrets(error: toml::de::Error, text: &str) -> anyhow::Error {
    if !["webhook", "command", "://"].iter().any(|sign| text.contains(sign)) {
        return error.into();
    }
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let message = match error.message().split_once('"').zip(error.message().rsplit_once('"')) {
        Some(((start, _), (_, end))) if start.starts_with("invalid") => format!("{start}...{end}"),
        _ => error.message().into(),
    };
    anyhow!("line {}: {message}", before.matches('\n').count() + 1)
}

/// How long things are kept. What has no age here is kept for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    /// Runs that were submitted this long ago, like 400d, unless estimates still use them
    #[arg(long, value_name = "AGE")]
    pub runs: Option<Duration>,
    /// Applications that ended this long ago, with their containers and output
    #[arg(long, value_name = "AGE")]
    pub applications: Option<Duration>,
    /// Reservations that have been over this long, and events; 35d at least
    #[arg(long, value_name = "AGE")]
    pub reservations: Option<Duration>,
    /// Entries of the audit log
    #[arg(long, value_name = "AGE")]
    pub audit: Option<Duration>,
}

impl Retention {
    /// Its own ages, or if it has none the other's.
    pub fn or(self, other: Self) -> Self {
        if self == Self::default() { other } else { self }
    }

    pub(super) fn check(&self) -> Result<(), InvalidInput> {
        match self.reservations {
            Some(age) if age.0 < BookingLimits::MAX_WINDOW => Err(invalid!(
                "reservations are kept for {} at least, since users' booking limits count them",
                Duration(BookingLimits::MAX_WINDOW)
            )),
            _ => Ok(()),
        }
    }
}

/// Reads a file that a person may have saved, in the encoding that its byte order mark names.
pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let decoded = decoder.utf8_passthru(true).strip_bom(true).build(File::open(path)?);
    std::io::read_to_string(decoded.take(MAX_BYTES))
}

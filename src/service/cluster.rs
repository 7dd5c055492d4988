//! Shows and changes the nodes and queues.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Caller, Config, Error, Page, PageQuery, Result, Role, Service};
use crate::engine::Refusal;
use crate::model::Millis;
use crate::plan::Standing;
use crate::scheduler::{NodeView, QueueMetrics, Unfit};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeChange {
    /// A draining node gets no new containers, and its own run to their end.
    pub draining: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Reloaded {
    pub queues: usize,
    pub nodes: usize,
    /// Keys of the config that have changed, and take effect only after a restart.
    pub needs_restart: Vec<String>,
}

/// The queues and the nodes at one moment.
pub(crate) struct Overview {
    /// `root` comes first.
    pub queues: Vec<QueueMetrics>,
    pub nodes: Vec<NodeView>,
    pub reservations: Standing,
}

impl Service {
    pub fn nodes(&self, page: &PageQuery) -> Result<Page<NodeView>> {
        let fetch = |from: String, limit| {
            self.query(|engine| engine.scheduler().nodes(&from).take(limit).collect())
        };
        page.fetch(|node: &NodeView| node.spec.name.clone(), fetch)
    }

    pub fn node(&self, name: String) -> Result<NodeView> {
        Ok(self.query(|engine| engine.scheduler().node(&name).ok_or(Refusal::UnknownNode(name)))??)
    }

    pub fn change_node(&self, by: &Caller, name: String, change: NodeChange) -> Result<NodeView> {
        by.require(Role::Admin)?;
        let action = if change.draining { "drain" } else { "undrain" };
        let (entry, node) = (by.did(action, format!("node {name:?}")), name.clone());
        self.change(entry, move |engine| engine.drain(&node, change.draining))?;
        self.node(name)
    }

    pub fn remove_node(&self, by: &Caller, name: String) -> Result<()> {
        by.require(Role::Admin)?;
        let entry = by.did("remove-node", format!("node {name:?}"));
        self.change(entry, move |engine| engine.remove_node(&name))
    }

    /// Each queue comes before those below it.
    pub fn queues(&self, page: &PageQuery) -> Result<Page<QueueMetrics>> {
        let fetch = |from: usize, limit| {
            let all = self.query(|engine| engine.scheduler().metrics())?;
            Ok(all.into_iter().enumerate().skip(from).take(limit).collect())
        };
        page.fetch(|(at, _): &(usize, QueueMetrics)| *at, fetch)?.try_map(|(_, queue)| Ok(queue))
    }

    pub fn queue(&self, name: String) -> Result<QueueMetrics> {
        let mut all = self.query(|engine| engine.scheduler().metrics())?;
        match all.iter().position(|queue| queue.queue == name) {
            Some(at) => Ok(all.swap_remove(at)),
            None => {
                let known = all.into_iter().map(|queue| queue.queue).collect();
                Err(Refusal::from(Unfit::UnknownQueue { queue: name, known }).into())
            }
        }
    }

    pub fn overview(&self) -> Result<Overview> {
        self.query(|engine| Overview {
            queues: engine.scheduler().metrics(),
            nodes: engine.scheduler().nodes("").collect(),
            reservations: engine.calendar().standing(),
        })
    }

    /// When the database was made.
    pub fn created_ms(&self) -> Result<Millis> {
        Ok(self.store.read(|tx| tx.created_ms())?)
    }

    /// Reads the config files again, for their queues, nodes and timing. If they are wrong, or lack
    /// a queue that is in use, nothing changes.
    pub fn reload(&self, by: &Caller) -> Result<Reloaded> {
        by.require(Role::Admin)?;
        if self.config.paths.is_empty() {
            return Err(Error::Invalid("there is no --config file to read".into()));
        }
        let config = Config::load(&self.config.paths);
        let config = config.map_err(|error| Error::Invalid(format!("{error:#}")))?;
        let (cluster, needs_restart) = (config.cluster(), config.needs_restart(&self.config));
        if !needs_restart.is_empty() {
            tracing::warn!("restart the server for the new {}", needs_restart.join(", "));
        }
        let entry = by.did("reload", "the config".into());
        self.command_then(
            |engine, audit| engine.reconfigure(cluster).map(|()| audit.push(entry)),
            |engine, ()| Reloaded {
                queues: engine.scheduler().cluster().queues.len(),
                nodes: engine.scheduler().nodes("").count(),
                needs_restart,
            },
        )
    }
}

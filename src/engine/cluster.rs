//! Commands about nodes and queues.

use super::{Engine, Refusal};
use crate::model::{ContainerId, Millis, check_name};
use crate::scheduler::{Cluster, Ending, NodeSpec};

impl Engine {
    /// Replaces the queues, the declared nodes and the timing.
    pub fn reconfigure(&mut self, cluster: Cluster) -> Result<(), Refusal> {
        let reservable = |queue| cluster.queues.get(queue).is_some_and(|queue| queue.reservable);
        if let Some(open) = self.reservations.values().find(|r| !reservable(&r.definition.queue)) {
            let refusal = Refusal::NotReservable(open.definition.queue.clone());
            return Err(Refusal::InUse(format!("reservation {}: {refusal}", open.id)));
        }
        self.scheduler.reconfigure(cluster.clone()).map_err(Refusal::InUse)?;
        self.changes.cluster = Some(cluster);
        self.resize_plans();
        Ok(())
    }

    /// `ended` names each container by its id and its start, since an id alone could be from
    /// another database. A report that comes twice or late changes nothing.
    pub fn heartbeat(
        &mut self,
        node: NodeSpec,
        agent: String,
        ended: impl IntoIterator<Item = (ContainerId, Millis, Ending)>,
    ) -> Result<(), Refusal> {
        node.check().and(check_name("agent", &agent)).map_err(Refusal::Invalid)?;
        let name = node.name.clone();
        self.scheduler.hear(node, agent)?;
        for (id, start_ms, ending) in ended {
            let container = self.scheduler.container(id);
            if container.is_some_and(|live| *live.node == name && live.start_ms == start_ms) {
                self.scheduler.report(id, ending);
            }
        }
        self.resize_plans();
        Ok(())
    }

    /// For a driver that was held up, and so cannot have heard any agent.
    pub fn excuse_silence(&mut self) {
        self.scheduler.excuse_silence();
    }

    pub fn drain(&mut self, name: &str, draining: bool) -> Result<(), Refusal> {
        let found = self.scheduler.drain(name, draining);
        self.resize_plans();
        found.then_some(()).ok_or_else(|| Refusal::UnknownNode(name.into()))
    }

    /// An agent that is still running joins again with its next heartbeat.
    pub fn remove_node(&mut self, name: &str) -> Result<(), Refusal> {
        let node = self.scheduler.node(name).ok_or_else(|| Refusal::UnknownNode(name.into()))?;
        if node.heard.is_none() {
            let message = format!("node {name:?} is declared; take it out of the config file");
            return Err(Refusal::Invalid(message));
        }
        self.scheduler.remove_node(name);
        self.resize_plans();
        Ok(())
    }
}

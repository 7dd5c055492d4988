//! Commands about nodes and queues, and the capacity that they give the calendar.

use std::collections::{BTreeMap, BTreeSet};

use super::{Engine, EngineError};
use crate::model::{ContainerId, MaintenanceId, Millis, StepFunction, check_name, invalid};
use crate::plan::{Maintenance, Supply};
use crate::scheduler::{Cluster, Ending, NodeSpec, NodeState};

const MAX_WINDOWS: usize = 1000;

impl Engine {
    /// Replaces the queues, the declared nodes and the timing.
    pub fn reconfigure(&mut self, cluster: Cluster) -> Result<(), EngineError> {
        self.check_reservable(&cluster)?;
        self.scheduler.reconfigure(cluster.clone()).map_err(EngineError::in_use)?;
        self.changes.cluster = Some(cluster);
        self.update_supply();
        Ok(())
    }

    /// `ended` names each container by its id and its start, since an id alone could be from
    /// another database. A report that comes twice or late changes nothing.
    pub fn heartbeat(
        &mut self,
        node: NodeSpec,
        agent: String,
        ended: impl IntoIterator<Item = (ContainerId, Millis, Ending)>,
    ) -> Result<(), EngineError> {
        node.check().and(check_name("agent", &agent))?;
        let name = node.name.clone();
        self.scheduler.heartbeat(node, agent)?;
        for (id, start_ms, ending) in ended {
            let container = self.scheduler.container(id);
            if container.is_some_and(|live| *live.node == name && live.start_ms == start_ms) {
                self.scheduler.report_ending(id, ending);
            }
        }
        self.update_supply();
        Ok(())
    }

    /// For a simulation, whose nodes have no agents to fall silent.
    pub fn set_node_lost(&mut self, name: &str, down: bool) {
        self.scheduler.set_node_lost(name, down);
        self.update_supply();
    }

    /// For a driver that was held up, and so cannot have heard any agent.
    pub fn reset_heartbeats(&mut self) {
        self.scheduler.reset_heartbeats();
    }

    pub fn drain(&mut self, name: &str, draining: bool) -> Result<(), EngineError> {
        let found = self.scheduler.drain(name, draining);
        self.update_supply();
        found.then_some(()).ok_or_else(|| EngineError::UnknownNode(name.into()))
    }

    /// An agent that is still running joins again with its next heartbeat.
    pub fn remove_node(&mut self, name: &str) -> Result<(), EngineError> {
        let node =
            self.scheduler.node(name).ok_or_else(|| EngineError::UnknownNode(name.into()))?;
        if node.heard.is_none() {
            let message = invalid!("node {name:?} is declared; take it out of the config file");
            return Err(EngineError::Invalid(message));
        } else if node.state == NodeState::Active {
            let message = invalid!("node {name:?} is active; drain it and stop its agent first");
            return Err(EngineError::Invalid(message));
        }
        self.scheduler.remove_node(name);
        self.update_supply();
        Ok(())
    }

    pub fn maintenance(&self) -> &BTreeMap<MaintenanceId, Maintenance> {
        &self.maintenance
    }

    pub fn add_maintenance(&mut self, window: Maintenance) -> Result<MaintenanceId, EngineError> {
        window.check(self.now)?;
        let racks: BTreeSet<_> = self.scheduler.nodes("").map(|node| node.spec.rack).collect();
        if let Some(name) = window.nodes.iter().find(|name| self.scheduler.node(name).is_none()) {
            return Err(EngineError::UnknownNode(name.clone()));
        } else if let Some(rack) = window.racks.difference(&racks).next() {
            return Err(EngineError::Invalid(invalid!("no node is in rack {rack:?}")));
        } else if self.maintenance.len() >= MAX_WINDOWS {
            return Err(EngineError::Invalid(invalid!(
                "there may be {MAX_WINDOWS} maintenance windows"
            )));
        }
        self.last_maintenance.0 += 1;
        self.maintenance.insert(self.last_maintenance, window.clone());
        self.changes.maintenance.push((self.last_maintenance, Some(window)));
        self.supply_changes_ms = Some(self.now);
        self.update_supply();
        Ok(self.last_maintenance)
    }

    pub fn remove_maintenance(&mut self, id: MaintenanceId) -> Result<(), EngineError> {
        self.maintenance.remove(&id).ok_or(EngineError::UnknownMaintenance(id))?;
        self.changes.maintenance.push((id, None));
        self.supply_changes_ms = Some(self.now);
        self.update_supply();
        Ok(())
    }

    pub(super) fn check_reservable(&self, cluster: &Cluster) -> Result<(), EngineError> {
        let reservable = |queue| cluster.queues.get(queue).is_some_and(|queue| queue.reservable);
        let mut open = self.calendar.reservations();
        open.find(|open| !reservable(&open.definition.queue)).map_or(Ok(()), |open| {
            Err(EngineError::InUse(format!(
                "reservation {}: queue {:?} is not reservable",
                open.id, open.definition.queue
            )))
        })
    }

    /// Tells the calendar what there is to book, if that may have changed. A node that is down
    /// during its maintenance window is expected back at the end of it.
    pub(super) fn update_supply(&mut self) {
        let now = self.now;
        if !self.scheduler.take_topology_changed()
            && self.supply_changes_ms.is_none_or(|at| at > now)
        {
            return;
        }
        self.maintenance.retain(|_, window| window.end.0 > now);
        let edges = self.maintenance.values().flat_map(|window| [window.start.0, window.end.0]);
        self.supply_changes_ms = edges.filter(|at| *at > now).min();
        let away = |NodeSpec { name, rack, .. }: &NodeSpec| {
            let own = self.maintenance.values().filter(|window| window.covers(name, rack));
            let windows =
                StepFunction::from_intervals(own.map(|window| (window.start.0..window.end.0, 1)));
            windows.unwrap_or_default().map(|windows: &u64| (*windows).min(1))
        };
        self.scheduler.set_maintenance(|node| away(node).at(now) > 0);
        self.scheduler.take_topology_changed();

        let mut supplies = BTreeMap::<_, Supply>::new();
        for (queue, label, fraction, settings) in self.scheduler.reservable() {
            let supply = supplies.entry(label.clone()).or_default();
            supply.queues.insert(queue.into(), (fraction, settings.booking_limits));
        }
        for node in self.scheduler.nodes("") {
            let away = away(&node.spec);
            let counts = node.state == NodeState::Active || away.at(now) > 0;
            let Some(supply) = supplies.get_mut(&node.spec.label).filter(|_| counts) else {
                continue;
            };
            *supply.nodes.entry(node.spec.capacity.clone()).or_default() += 1;
            if !away.is_empty() {
                let all = supply.away.entry(node.spec.capacity).or_default();
                all.add_steps(&away).expect("there are few nodes");
            }
        }
        self.calendar.set_supply(supplies);
    }
}

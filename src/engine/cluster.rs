//! Commands about nodes and queues, and the capacity that they give the calendar.

use std::collections::{BTreeMap, BTreeSet};

use super::{Engine, EngineError, NodeWork};
use crate::model::{
    ContainerId, InvalidInput, MaintenanceId, Millis, StepFunction, check_name, invalid,
};
use crate::plan::{Maintenance, MaintenanceIndex, Supply};
use crate::scheduler::{Cluster, Ending, NodeRecord, NodeSpec, NodeState};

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
        check_sender(&node, &agent)?;
        let name = node.name.clone();
        self.scheduler.heartbeat(node, agent)?;
        for (id, start_ms, ending) in ended {
            let container = self.scheduler.container(id);
            if container.is_some_and(|live| *live.node == name && live.start_ms == start_ms) {
                self.scheduler.report_ending(id, ending);
            }
        }
        Ok(())
    }

    /// For a simulation, whose nodes have no agents to fall silent.
    pub fn set_node_lost(&mut self, name: &str, down: bool) {
        self.scheduler.set_node_lost(name, down);
        self.update_supply();
    }

    /// Notes a heartbeat at `now` that changes nothing that is stored, and so needs no commit.
    /// `None` if it would change something.
    pub fn hear(&mut self, node: &NodeSpec, agent: &str, now: Millis) -> Option<NodeWork> {
        self.scheduler.hear(node, agent, now).then(|| self.work_of(node.name.clone(), now))
    }

    /// Says how far the time is ahead of the clock by which agents' silence is measured. That one
    /// takes no notice of steps, and stands still while no agent could be heard.
    pub fn set_unheard(&mut self, unheard_ms: Millis) {
        self.scheduler.set_unheard(unheard_ms);
    }

    pub(super) fn work_of(&self, node: String, now: Millis) -> NodeWork {
        NodeWork {
            assignments: self.scheduler.assignments(&node).collect(),
            node,
            now,
            node_timeout_ms: self.scheduler.cluster().timing.node_timeout.0,
            agents: self.scheduler.agents(),
        }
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
        let racks: BTreeSet<_> = self.scheduler.records().map(|node| &node.spec.rack).collect();
        if let Some(name) = window.nodes.iter().find(|name| self.scheduler.node(name).is_none()) {
            return Err(EngineError::UnknownNode(name.clone()));
        } else if let Some(rack) = window.racks.iter().find(|rack| !racks.contains(rack)) {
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
        let windows = MaintenanceIndex::new(self.maintenance.values());
        let under_way = self.maintenance.values().filter(|window| window.start.0 <= now);
        let under_way = MaintenanceIndex::new(under_way);
        self.scheduler.set_maintenance(|node| under_way.covers(&node.name, &node.rack));
        self.scheduler.take_topology_changed();

        let mut supplies = BTreeMap::<_, Supply>::new();
        for (queue, label, fraction, settings) in self.scheduler.reservable() {
            let supply = supplies.entry(label.clone()).or_default();
            supply.queues.insert(queue.into(), (fraction, settings.booking_limits));
        }
        // Nodes of one size that have the same windows are worked out together.
        let mut groups = BTreeMap::<_, u64>::new();
        for NodeRecord { spec, draining, lost, .. } in self.scheduler.records() {
            if !(*draining || *lost) || under_way.covers(&spec.name, &spec.rack) {
                let group = windows.group_of(&spec.name, &spec.rack);
                *groups.entry((&spec.label, &spec.capacity, group)).or_default() += 1;
            }
        }
        let mut away = BTreeMap::<_, Vec<_>>::new();
        for ((label, capacity, group), count) in groups {
            let Some(supply) = supplies.get_mut(label) else { continue };
            *supply.nodes.entry(capacity.clone()).or_default() += count;
            let own = Some(windows.away(group, count)).filter(|own| !own.is_empty());
            own.into_iter().for_each(|own| away.entry((label, capacity)).or_default().push(own));
        }
        for ((label, capacity), parts) in away {
            let all = StepFunction::sum(parts).expect("there are few nodes");
            supplies.entry(label.clone()).or_default().away.insert(capacity.clone(), all);
        }
        self.calendar.set_supply(supplies);
    }
}

pub(super) fn check_sender(node: &NodeSpec, agent: &str) -> Result<(), InvalidInput> {
    node.check().and(check_name("agent", agent))
}

//! Loads the engine's state, and stores its changes.

use std::collections::BTreeMap;

use rusqlite::params;

use super::records::JsonColumn;
use super::{Result, Tx};
use crate::engine::{Changes, Snapshot};
use crate::model::{ApplicationId, ContainerId, MaintenanceId, Millis, ReservationId};
use crate::plan::{Links, Maintenance, Slice};
use crate::scheduler::{Cluster, NodeRecord, NodeSpec};

impl Tx<'_> {
    pub fn engine_revision(&self) -> Result<i64> {
        self.value("SELECT engine_revision FROM state", [])
    }

    pub fn created_ms(&self) -> Result<Millis> {
        self.value("SELECT created_ms FROM state", [])
    }

    pub fn next_yarn_id(&self) -> Result<i64> {
        self.execute("UPDATE state SET yarn_ids = yarn_ids + 1", [])?;
        self.value("SELECT yarn_ids FROM state", [])
    }

    /// The cluster that the engine last ran with.
    pub fn cluster(&self) -> Result<Option<Cluster>> {
        Ok(self.value::<Option<JsonColumn<_>>>("SELECT cluster FROM state", [])?.map(|json| json.0))
    }

    pub fn set_cluster(&self, cluster: &Cluster) -> Result<()> {
        // It writes nothing unless it must, so that the engine can be loaded from a full disk.
        self.execute("UPDATE state SET cluster = ?1 WHERE cluster IS NOT ?1", [JsonColumn(cluster)])
            .map(drop)
    }

    pub fn snapshot(&self, cluster: &Cluster, links: Links, now: Millis) -> Result<Snapshot> {
        let longest_average =
            cluster.queues.values().map(|queue| queue.booking_limits.window.0).max().unwrap_or(0);
        let last_id = |table| {
            self.value("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?", [table])
        };
        Ok(Snapshot {
            nodes: self.nodes()?,
            maintenance: self.maintenance(now)?,
            calendar: self.calendar(now - longest_average, now)?,
            links,
            applied: self.applied_bookings()?,
            slice: Slice::default(),
            last_maintenance: MaintenanceId(last_id("maintenance_windows")?),
            applications: self.live_applications()?,
            last_reservation: ReservationId(last_id("reservations")?),
            last_application: ApplicationId(last_id("applications")?),
            last_container: ContainerId(last_id("containers")?),
        })
    }

    /// Returns the new engine revision.
    pub fn save_changes(&self, changes: &Changes) -> Result<i64> {
        self.save_calendar(&changes.calendar)?;
        for (id, window) in &changes.maintenance {
            match window {
                Some(window) => self.execute(
                    "INSERT INTO maintenance_windows (id, end_ms, body) VALUES (?, ?, ?)",
                    params![id.0, window.end.0, JsonColumn(window)],
                ),
                None => self.execute("DELETE FROM maintenance_windows WHERE id = ?", [id.0]),
            }?;
        }
        changes.events.iter().try_for_each(|event| self.save_event(event))?;
        changes.cluster.iter().try_for_each(|cluster| self.set_cluster(cluster))?;
        if *changes != Changes::default() {
            self.execute("UPDATE state SET engine_revision = engine_revision + 1", [])?;
        }
        self.engine_revision()
    }

    fn maintenance(&self, now: Millis) -> Result<BTreeMap<MaintenanceId, Maintenance>> {
        let windows =
            self.all("SELECT id, body FROM maintenance_windows WHERE end_ms > ?", [now], |row| {
                let (id, JsonColumn(window)) = row.try_into()?;
                Ok((MaintenanceId(id), window))
            });
        windows.map(BTreeMap::from_iter)
    }

    fn nodes(&self) -> Result<Vec<NodeRecord>> {
        self.all(
            "SELECT name, rack, label, capacity, agent, draining, lost FROM nodes",
            [],
            |row| {
                let (name, rack, label, JsonColumn(capacity), agent, draining, lost) =
                    row.try_into()?;
                Ok(NodeRecord {
                    spec: NodeSpec { name, rack, label, capacity },
                    agent,
                    draining,
                    lost,
                })
            },
        )
    }

    pub(super) fn save_node(&self, node: &NodeRecord) -> Result<usize> {
        let NodeRecord { spec: NodeSpec { name, rack, label, capacity }, agent, draining, lost } =
            node;
        self.execute(
            "INSERT OR REPLACE INTO nodes (name, rack, label, capacity, agent, draining, lost)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![name, rack, label, JsonColumn(capacity), agent, draining, lost],
        )
    }
}

//! Loads the engine's state, and stores its changes.

use rusqlite::params;

use super::codec::Json;
use super::{Result, Tx};
use crate::engine::{Changes, Snapshot};
use crate::model::{ApplicationId, ContainerId, Millis, ReservationId};
use crate::scheduler::{Cluster, NodeRecord, NodeSpec};

impl Tx<'_> {
    pub fn engine_revision(&self) -> Result<i64> {
        self.value("SELECT engine_revision FROM state", [])
    }

    pub fn created_ms(&self) -> Result<Millis> {
        self.value("SELECT created_ms FROM state", [])
    }

    /// The cluster that the engine last ran with.
    pub fn cluster(&self) -> Result<Option<Cluster>> {
        Ok(self.value::<Option<Json<_>>>("SELECT cluster FROM state", [])?.map(|json| json.0))
    }

    pub fn set_cluster(&self, cluster: &Cluster) -> Result<()> {
        self.execute("UPDATE state SET cluster = ?", [Json(cluster)]).map(drop)
    }

    pub fn snapshot(&self, now: Millis) -> Result<Snapshot> {
        let last_id = |table| {
            self.value("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?", [table])
        };
        Ok(Snapshot {
            nodes: self.nodes()?,
            reservations: self.open_reservations(now)?,
            applications: self.live_applications()?,
            last_reservation: ReservationId(last_id("reservations")?),
            last_application: ApplicationId(last_id("applications")?),
            last_container: ContainerId(last_id("containers")?),
        })
    }

    /// Returns the new engine revision.
    pub fn save_changes(&self, changes: &Changes) -> Result<i64> {
        changes.reservations.iter().try_for_each(|changed| self.save_reservation(changed))?;
        changes.events.iter().try_for_each(|event| self.save_event(event))?;
        changes.cluster.iter().try_for_each(|cluster| self.set_cluster(cluster))?;
        if *changes != Changes::default() {
            self.execute("UPDATE state SET engine_revision = engine_revision + 1", [])?;
        }
        self.engine_revision()
    }

    fn nodes(&self) -> Result<Vec<NodeRecord>> {
        self.all(
            "SELECT name, rack, label, capacity, agent, draining, lost FROM nodes",
            [],
            |row| {
                let (name, rack, label, Json(capacity), agent, draining, lost) = row.try_into()?;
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
            "INSERT OR REPLACE INTO nodes VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![name, rack, label, Json(capacity), agent, draining, lost],
        )
    }
}

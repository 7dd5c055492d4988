//! The cluster that a replay runs on: its size, its failures, and where work goes in it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault};
use std::ops::Range;

use rustc_hash::FxHasher;

use super::workload::{LoggedRun, Wave};
use crate::engine::{Engine, Snapshot};
use crate::model::{Amount, InvalidInput, Job, Millis, Resources, Sums};
use crate::scheduler::{Cluster, MAX_PLACES, NodeGroup, Queue, QueueOrder, ROOT, Request};

/// The most that a node has, where none is declared and no container needs more.
const NODE_MB: u64 = 128 * 1024;
const NODE_VCORES: u64 = 32;
const RACK_NODES: u32 = 20;
/// What a priority queue leaves the others. It keeps their proportions, and is lost in rounding.
const REST_SHARE: f64 = 1e-12;

pub(super) struct Outage {
    pub node: String,
    pub when: Range<Millis>,
}

pub(super) struct SimulatedCluster {
    pub cluster: Cluster,
    /// The nodes without a label, which is where logged work runs.
    pub nodes: Vec<String>,
    pub capacity: Resources,
    /// The queues that take work, with the usual one first.
    leaves: Vec<String>,
    /// On how many hosts each piece of a pipeline's data is, or none if its jobs do not care.
    replicas: usize,
    seed: u64,
}

impl SimulatedCluster {
    pub fn new(cluster: Cluster, replicas: usize, seed: u64) -> Result<Self, InvalidInput> {
        cluster.check().map_err(InvalidInput::new)?;
        let (nodes, sizes): (Vec<_>, Vec<_>) = (cluster.expand())
            .filter(|node| node.label.is_none())
            .map(|node| (node.name, node.capacity))
            .unzip();
        let is_leaf = |name: &&String| cluster.children(name).next().is_none();
        let mut leaves: Vec<_> = cluster.queues.keys().filter(is_leaf).cloned().collect();
        leaves.sort_by_key(|name| (name != "default", cluster.queues[name].reservable));
        if !cluster.queues.values().any(|queue| queue.reservable) {
            return Err("no queue is reservable, so there is nothing to compare".into());
        } else if nodes.is_empty() {
            return Err("every node has a label, and logged work has none".into());
        }
        let capacity = sizes.iter().sum();
        Ok(Self { cluster, nodes, capacity, leaves, replicas, seed })
    }

    /// The same nodes as an operator would set them up for deadlines without reservations, and the
    /// queue for those. It is fair, is guaranteed everything, and takes that back with no delay.
    pub fn with_priority_queue(&self) -> Result<(Self, String), InvalidInput> {
        let mut cluster = self.cluster.clone();
        cluster.timing.starvation_timeout.0 = 0;
        for queue in cluster.queues.values_mut() {
            // It is a multiple of a guarantee that is now next to nothing.
            queue.user_limit_factor = None;
            queue.capacity *= if queue.parent() == ROOT { REST_SHARE } else { 1.0 };
        }
        let mut names = (1..).map(|number| format!("deadlines-{number}"));
        let name = names.find(|name| !cluster.queues.contains_key(name)).expect("there are few");
        let queue = Queue { capacity: 100.0, order: QueueOrder::Fair, ..Queue::default() };
        cluster.queues.insert(name.clone(), queue);
        let site = Self::new(cluster, self.replicas, self.seed)?;
        Ok((Self { leaves: self.leaves.clone(), ..site }, name))
    }

    pub fn engine(&self) -> Engine {
        Engine::restore(self.cluster.clone(), Snapshot::default(), 0).expect("no queue is in use")
    }

    /// The queue in its log, if the cluster has that.
    pub fn queue<'a>(&'a self, job: &'a Job) -> &'a str {
        // YARN's logs give the path from the root.
        let logged = job
            .queue
            .iter()
            .flat_map(|path| [path.as_str()].into_iter().chain(path.rsplit('.').take(1)));
        logged
            .into_iter()
            .find(|name| self.leaves.iter().any(|leaf| leaf == name))
            .unwrap_or(&self.leaves[0])
    }

    /// The same if that is reservable, and otherwise the first that is.
    pub fn booking_queue<'a>(&'a self, job: &'a Job) -> &'a str {
        let mut queues =
            [self.queue(job)].into_iter().chain(self.leaves.iter().map(String::as_str));
        queues.find(|name| self.cluster.queues[*name].reservable).expect("one is reservable")
    }

    /// Logs do not say where data was. So with replicas, each pipeline's is on random hosts: that
    /// many for each node's worth of a wave.
    pub fn request(&self, work: &LoggedRun, wave: &Wave) -> Request {
        let containers = wave.containers();
        let share = wave.size.dominant_share(&self.capacity) * containers as f64;
        let pieces = (share * self.nodes.len() as f64).ceil().min(MAX_PLACES as f64) as usize;
        let seed =
            BuildHasherDefault::<FxHasher>::new().hash_one((self.seed, &work.run.id.pipeline));
        let mut random = fastrand::Rng::with_seed(seed);
        let hosts: BTreeSet<_> = (0..MAX_PLACES.min(pieces * self.replicas))
            .map(|_| self.nodes[random.usize(..self.nodes.len())].clone())
            .collect();
        let (resources, gang) = (wave.size.clone(), work.run.jobs[wave.job].gang);
        Request { containers, resources, gang, hosts, ..Request::default() }
    }

    /// Random nodes, down for `length` from random times. A node's outages do not overlap.
    pub fn outages(&self, count: usize, within: Range<Millis>, length: Millis) -> Vec<Outage> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut starts: Vec<_> = (0..count)
            .map(|_| {
                (random.i64(within.clone()), (random.f64() * self.nodes.len() as f64) as usize)
            })
            .collect();
        starts.sort_unstable();
        let mut up_ms = vec![Millis::MIN; self.nodes.len()];
        let outage = |(start, node): (Millis, usize)| {
            let start = start.max(up_ms[node] + 1);
            up_ms[node] = start + length;
            Outage { node: self.nodes[node].clone(), when: start..up_ms[node] }
        };
        starts.into_iter().map(outage).collect()
    }
}

/// Makes clusters of any size for one workload.
pub(super) struct ClusterSizer<'a> {
    /// Its nodes are scaled, unless they only stand in for undeclared ones.
    pub template: &'a Cluster,
    pub works: &'a [LoggedRun<'a>],
    /// The mean, over the time that the log covers.
    pub demand: &'a Sums,
}

impl ClusterSizer<'_> {
    /// The cluster on which the scarcer resource has this load, to within rounding. It is larger
    /// where it could not otherwise run the largest container or gang.
    pub fn for_load(&self, load: f64) -> Cluster {
        let nodes = match self.template.stand_in {
            true => self.invented(load),
            false => self.scaled(load),
        };
        Cluster { nodes, stand_in: false, ..self.template.clone() }
    }

    fn scaled(&self, load: f64) -> Vec<NodeGroup> {
        let usable = self.template.expand().filter(|node| node.label.is_none());
        let capacity = usable.map(|node| node.capacity).sum();
        let factor = self.demand.dominant_share(&capacity) / load;
        let scale = |group: &NodeGroup| {
            let count = f64::from(group.count.unwrap_or(1)) * factor;
            NodeGroup { count: Some(count.round().max(1.0) as u32), ..group.clone() }
        };
        self.template.nodes.iter().map(scale).collect()
    }

    fn invented(&self, load: f64) -> Vec<NodeGroup> {
        let waves = || self.works.iter().flat_map(|work| work.waves.iter().map(move |w| (work, w)));
        let largest = waves().fold(Resources::default(), |most, (_, wave)| most.upper(&wave.size));
        let full = Resources::new(NODE_MB, NODE_VCORES * 1000).upper(&largest);
        let needed = self.demand.dominant_share(&full) / load;
        let vcores = (needed / needed.ceil() * NODE_VCORES as f64).round().max(1.0);
        let resources = full.scaled(vcores / NODE_VCORES as f64).upper(&largest);

        let gangs = waves().filter(|(work, wave)| work.run.jobs[wave.job].gang);
        let widths =
            gangs.map(|(_, wave)| wave.containers().div_ceil(wave.size.count_in(&resources)));
        let count = (self.demand.dominant_share(&resources) / load).round().max(1.0) as u64;
        // More than a cluster may have is refused when it is checked.
        let count = widths.fold(count, u64::max).min(1 << 20) as u32;
        let rack = |(number, first): (u32, u32)| NodeGroup {
            name: format!("rack-{number}"),
            count: Some(RACK_NODES.min(count - first)),
            rack: Some(format!("/rack-{number}")),
            label: None,
            resources: resources.clone(),
        };
        (1..).zip((0..count).step_by(RACK_NODES as usize)).map(rack).collect()
    }
}

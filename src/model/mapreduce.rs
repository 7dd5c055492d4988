//! The kinds of container that a MapReduce job has, and the settings that size them.

use super::{Job, MeasuredUse};

/// A JVM does not start if one of these is larger than its heap.
const HEAP_FLOORS: [&str; 5] = ["-Xms", "-Xmn", "NewSize=", "InitialHeapSize=", "MinHeapSize="];

/// The most memory that YARN gives one container, as far as the job's own configuration knows.
pub(crate) const MAXIMUM_ALLOCATION: &str = "yarn.scheduler.maximum-allocation-mb";

pub(crate) struct MapReduceRole {
    pub name: &'static str,
    pub memory: &'static str,
    pub vcores: &'static str,
    /// A job's `launch` has them only if they can hold no secret, and so can be given again whole.
    pub java_options: &'static str,
}

pub(crate) const MAP: MapReduceRole = MapReduceRole {
    name: "map",
    memory: "mapreduce.map.memory.mb",
    vcores: "mapreduce.map.cpu.vcores",
    java_options: "mapreduce.map.java.opts",
};

pub(crate) const REDUCE: MapReduceRole = MapReduceRole {
    name: "reduce",
    memory: "mapreduce.reduce.memory.mb",
    vcores: "mapreduce.reduce.cpu.vcores",
    java_options: "mapreduce.reduce.java.opts",
};

pub(crate) const MASTER: MapReduceRole = MapReduceRole {
    name: "master",
    memory: "yarn.app.mapreduce.am.resource.mb",
    vcores: "yarn.app.mapreduce.am.resource.cpu-vcores",
    java_options: "yarn.app.mapreduce.am.command-opts",
};

pub(crate) const ROLES: [&MapReduceRole; 3] = [&MAP, &REDUCE, &MASTER];

/// The part that some containers play, if they are a MapReduce job's.
pub(crate) fn role_of(used: &MeasuredUse) -> Option<&'static MapReduceRole> {
    ROLES.into_iter().find(|role| used.role.as_deref() == Some(role.name))
}

/// Whether a smaller heap could be put into the role's Java options, with the others as they are.
pub(crate) fn may_lower_heap(job: &Job, role: &MapReduceRole) -> bool {
    let options = job.launch.get(role.java_options);
    options.is_some_and(|options| !HEAP_FLOORS.iter().any(|floor| options.contains(floor)))
}

/// YARN runs a reservation's jobs in a queue that is named after it, and ends with it.
pub(crate) fn is_reservations_queue(queue: &str) -> bool {
    queue.rsplit('.').next().is_some_and(|name| name.starts_with("reservation_"))
}

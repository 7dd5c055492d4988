//! Records of the cluster, and of what applications ask for and how they end.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Stored, stored_as};
use crate::estimate::RunProfile;
use crate::model::time::{Delay, Duration};
use crate::model::{BookingLimits, ContainerId, Millis, Resources};
use crate::scheduler::{
    ApplicationState, Cluster, Exit, Failure, NodeGroup, Outcome, Queue, QueueOrder, Request,
    Timeouts,
};

stored_as! {
    Cluster => ClusterRecord,
    NodeGroup => NodeGroupRecord,
    Queue => QueueRecord,
    QueueOrder => QueueOrderRecord,
    BookingLimits => BookingLimitsRecord,
    Timeouts => TimeoutsRecord,
    Request => RequestRecord,
    ApplicationState => ApplicationStateRecord,
    Outcome => OutcomeRecord,
    Exit => ExitRecord,
    Failure => FailureRecord,
    RunProfile => RunProfileRecord,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Cluster")]
struct ClusterRecord {
    #[serde(with = "Stored")]
    nodes: Vec<NodeGroup>,
    stand_in: bool,
    #[serde(with = "Stored")]
    queues: BTreeMap<String, Queue>,
    #[serde(with = "Stored")]
    timing: Timeouts,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "NodeGroup")]
struct NodeGroupRecord {
    name: String,
    count: Option<u32>,
    rack: Option<String>,
    label: Option<String>,
    resources: Resources,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Queue")]
struct QueueRecord {
    parent: Option<String>,
    capacity: f64,
    max_capacity: Option<f64>,
    labels: BTreeMap<String, f64>,
    #[serde(with = "Stored")]
    order: QueueOrder,
    user_limit_factor: Option<f64>,
    min_user_percent: Option<f64>,
    reservable: bool,
    #[serde(with = "Stored")]
    booking_limits: BookingLimits,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "QueueOrder", rename_all = "snake_case")]
enum QueueOrderRecord {
    Fifo,
    Fair,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "BookingLimits")]
struct BookingLimitsRecord {
    instantaneous: Option<f64>,
    average: Option<f64>,
    window: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared_margin: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Timeouts")]
struct TimeoutsRecord {
    preemption_grace: Delay,
    starvation_timeout: Delay,
    host_delay: Delay,
    rack_delay: Delay,
    node_timeout: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Request")]
struct RequestRecord {
    containers: u64,
    resources: Resources,
    gang: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    duration_ms: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    hosts: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    racks: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    relax_locality: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    command: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    directory: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ApplicationState", rename_all = "snake_case")]
enum ApplicationStateRecord {
    Pending,
    Running,
    Succeeded,
    Failed,
    Killed,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Outcome", rename_all = "snake_case")]
enum OutcomeRecord {
    Succeeded,
    Failed,
    Killed,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Exit", rename_all = "snake_case")]
enum ExitRecord {
    Released,
    Preempted,
    Lost,
    Failed,
    OutOfMemory,
    TimedOut,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Failure")]
struct FailureRecord {
    container: ContainerId,
    #[serde(with = "Stored")]
    exit: Exit,
    exit_code: i32,
    detail: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RunProfile")]
struct RunProfileRecord {
    area: f64,
    length_ms: Millis,
    shortest_job_ms: Millis,
    longest_job_ms: Millis,
}

//! The cluster as a whole, its nodes, and its queues as a CapacityScheduler's.

use actix_web::get;
use actix_web::web::{self, Json, Path, ServiceConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use super::parameters::{Parameters, queue_path};
use super::replies::{YarnReply, memory, resource, words, wrapped};
use crate::api::cluster::{GET_NODE, Overview, overview};
use crate::export::vcores;
use crate::http::problem::Problem;
use crate::http::state::Shared;
use crate::model::{Millis, Resource, Resources, word};
use crate::scheduler::{Metrics, NodeState, NodeView, PartitionMetrics, QueueMetrics};
use crate::service::Caller;

const NODE_STATES: &[&str] = &[
    "NEW",
    "RUNNING",
    "UNHEALTHY",
    "DECOMMISSIONING",
    "DECOMMISSIONED",
    "LOST",
    "REBOOTED",
    "SHUTDOWN",
];

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(web::resource(["", "/info"]).get(info));
    config.service((metrics, list_nodes, get_node, scheduler));
}

/// In YARN it is when the ResourceManager started. Ours is when the database was made.
pub(super) async fn cluster_id(state: &Shared) -> Result<Millis, Problem> {
    state.run(|service| Ok(service.store.read(|tx| tx.created_ms())?)).await
}

pub(super) async fn info(state: Shared) -> YarnReply {
    let created = cluster_id(&state).await?;
    Ok(Json(json!({"clusterInfo": {
        "id": created,
        "startedOn": state.started_ms,
        "state": "STARTED",
        "haState": "ACTIVE",
        "resourceManagerVersion": concat!("Skyline ", env!("CARGO_PKG_VERSION")),
        // The version whose routes these follow.
        "hadoopVersion": "3.4.1",
    }})))
}

#[get("/metrics")]
async fn metrics(state: Shared) -> YarnReply {
    let Overview { queues, nodes, .. } = state.run(overview).await?;
    let Metrics { applications, allocated, pending, held, available, totals, .. } =
        &queues[0].metrics;
    let total = queues[0].partitions.iter().map(|one| &one.maximum).sum::<Resources>();
    let count = |state| nodes.iter().filter(|node| node.state == state).count();
    Ok(Json(json!({"clusterMetrics": {
        "appsSubmitted": totals.counts.applications_submitted,
        "appsCompleted": totals.counts.applications_succeeded,
        "appsPending": applications.pending,
        "appsRunning": applications.running,
        "appsFailed": totals.counts.applications_failed,
        "appsKilled": totals.counts.applications_killed,
        "reservedMB": memory(&held.resources),
        "availableMB": memory(available),
        "allocatedMB": memory(&allocated.resources),
        "pendingMB": memory(&pending.resources),
        "totalMB": memory(&total),
        "reservedVirtualCores": vcores(&held.resources),
        "availableVirtualCores": free_vcores(available),
        "allocatedVirtualCores": vcores(&allocated.resources),
        "pendingVirtualCores": vcores(&pending.resources),
        "totalVirtualCores": vcores(&total),
        "containersAllocated": allocated.containers,
        "containersReserved": held.containers,
        "containersPending": pending.containers,
        "totalNodes": nodes.len(),
        "activeNodes": count(NodeState::Active),
        "lostNodes": count(NodeState::Lost),
        "decommissioningNodes": count(NodeState::Draining),
        "decommissionedNodes": count(NodeState::Drained),
        "unhealthyNodes": count(NodeState::Maintenance),
        "rebootedNodes": 0,
        "shutdownNodes": 0,
    }})))
}

#[derive(Deserialize)]
struct WhichNodes {
    states: Option<String>,
}

#[get("/nodes")]
async fn list_nodes(state: Shared, Parameters(which): Parameters<WhichNodes>) -> YarnReply {
    let states = words(which.states.as_deref(), NODE_STATES)?;
    let nodes = state.run(overview).await?.nodes;
    let wanted =
        |node: &Value| states.is_empty() || states.iter().any(|state| node["state"] == *state);
    Ok(Json(wrapped("nodes", "node", nodes.iter().map(node).filter(wanted).collect())))
}

#[get("/nodes/{id}")]
async fn get_node(state: Shared, by: Caller, id: Path<String>) -> YarnReply {
    let found = state.call(by, &GET_NODE, crate::api::Path(id.into_inner())).await?;
    Ok(Json(json!({"node": node(&found)})))
}

#[get("/scheduler")]
async fn scheduler(state: Shared) -> YarnReply {
    let queues = state.run(overview).await?.queues;
    let mut root = queue(&queues[0], &queues[0], &queues);
    root["type"] = json!("capacityScheduler");
    Ok(Json(json!({"scheduler": {"schedulerInfo": root}})))
}

fn node(node: &NodeView) -> Value {
    json!({
        "id": node.spec.name,
        "rack": node.spec.rack,
        "state": match node.state {
            NodeState::Active => "RUNNING",
            NodeState::Draining => "DECOMMISSIONING",
            NodeState::Drained => "DECOMMISSIONED",
            NodeState::Maintenance => "UNHEALTHY",
            NodeState::Lost => "LOST",
        },
        "nodeHostName": node.spec.name,
        "nodeHTTPAddress": "",
        "lastHealthUpdate": node.heard.map_or(0, |heard| heard.0),
        "healthReport": "",
        "numContainers": node.containers,
        "usedMemoryMB": memory(&node.used),
        "availMemoryMB": memory(&node.free),
        "usedVirtualCores": vcores(&node.used),
        "availableVirtualCores": free_vcores(&node.free),
        "nodeLabels": node.spec.label.as_slice(),
        "usedResource": resource(&node.used),
        "availableResource": resource(&node.free),
    })
}

fn queue(own: &QueueMetrics, parent: &QueueMetrics, all: &[QueueMetrics]) -> Value {
    let by_partition: Vec<_> = own.partitions.iter().map(|own| capacities(own, parent)).collect();
    let Metrics { applications, allocated, pending, held, .. } = &own.metrics;
    let mut queue = json!({
        "queueName": own.queue,
        "queuePath": queue_path(own, all),
        "state": "RUNNING",
        "numApplications": applications.pending + applications.running,
        "resourcesUsed": resource(&allocated.resources),
        "allocatedContainers": allocated.containers,
        "pendingContainers": pending.containers,
        "reservedContainers": held.containers,
        "capacities": {"queueCapacitiesByPartition": by_partition},
    });
    let unlabelled = by_partition[0].as_object().into_iter().flatten();
    for (key, percent) in unlabelled.filter(|(key, _)| *key != "partitionName") {
        queue[key] = percent.clone();
    }
    if own.leaf {
        let users = own.users.iter().map(|user| {
            json!({
                "username": user.user.as_deref().unwrap_or_default(),
                "resourcesUsed": resource(&user.metrics.allocated.resources),
                "numPendingApplications": user.metrics.applications.pending,
                "numActiveApplications": user.metrics.applications.running,
            })
        });
        queue["type"] = json!("capacitySchedulerLeafQueueInfo");
        queue["numPendingApplications"] = json!(applications.pending);
        queue["numActiveApplications"] = json!(applications.running);
        queue["numContainers"] = json!(allocated.containers);
        queue["orderingPolicyInfo"] = json!(word(own.order));
        queue["users"] = wrapped("users", "user", users.collect())["users"].take();
    } else {
        let children = all.iter().filter(|child| child.parent.as_ref() == Some(&own.queue));
        let children: Vec<_> = children.map(|child| self::queue(child, own, all)).collect();
        queue["queues"] = json!({"queue": children});
    }
    queue
}

fn capacities(own: &PartitionMetrics, parent: &QueueMetrics) -> Value {
    let parent = parent.partitions.iter().find(|above| above.label == own.label).unwrap_or(own);
    let percent = |part: f64, whole: f64| if whole > 0.0 { part / whole * 100.0 } else { 0.0 };
    // Four decimals are about what YARN's single floats have.
    let [capacity, used, most, absolute, absolute_used, absolute_most] = [
        percent(own.absolute_capacity, parent.absolute_capacity),
        percent(own.absolute_used_capacity, own.absolute_capacity),
        percent(own.absolute_max_capacity, parent.absolute_max_capacity),
        own.absolute_capacity,
        own.absolute_used_capacity,
        own.absolute_max_capacity,
    ]
    .map(|percent| (percent * 1e4).round() / 1e4);
    json!({
        "partitionName": own.label.as_deref().unwrap_or_default(),
        "capacity": capacity,
        "usedCapacity": used,
        "maxCapacity": most,
        "absoluteCapacity": absolute,
        "absoluteUsedCapacity": absolute_used,
        "absoluteMaxCapacity": absolute_most,
    })
}

/// Rounded down, so that with what is used it makes the whole.
fn free_vcores(resources: &Resources) -> u64 {
    resources.get(&Resource::Vcores) / 1000
}

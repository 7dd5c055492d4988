//! Whether a queue and its nodes could ever take a request.

use super::state::{
    ClusterState, LocalityLevel, PartitionId, PartitionQueue, Queues, hardest_first, joint_request,
};
use super::{Application, Request};
use crate::model::{ApplicationId, Resources};

/// Why a request could never start.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error("there is no queue {queue:?}; the queues are {}", known.join(", "))]
    UnknownQueue { queue: String, known: Vec<String> },
    #[error("queue {0:?} has queues below it; use one of those")]
    NotALeaf(String),
    #[error("queue {queue:?} may not use nodes labelled {label:?}, or there are none")]
    Label { queue: String, label: String },
    #[error("no node that it may use has an agent to run its command; start `skyline agent`")]
    NoAgent,
    #[error(
        "no node of its partition is one of its hosts or in one of its racks; see `skyline nodes`"
    )]
    Places,
    #[error("even when empty, the nodes it may use cannot hold {containers} × ({size})")]
    Nodes { containers: u64, size: Resources },
    #[error("{containers} × ({size}) is more than the maximum of queue {queue:?}, {maximum}")]
    Maximum { containers: u64, size: Resources, queue: String, maximum: Resources },
    #[error("requests that start together must have the same label")]
    LabelsTogether,
    #[error("even when empty, the nodes that they may use cannot hold all its requests together")]
    NodesTogether,
}

/// A live application that a config has no place for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("application {application}: {cause}")]
pub(crate) struct StrandedApplication {
    application: ApplicationId,
    cause: Unfit,
}

/// The queue for a caller who names none: the only leaf, or else the one named `default`.
pub(super) fn default_queue(queues: &Queues) -> &str {
    let mut leaves = leaves(queues);
    leaves.next().filter(|_| leaves.next().is_none()).unwrap_or("default")
}

/// The leaf of this name, in the partition of this label.
pub(super) fn find_leaf<'a>(
    queues: &'a Queues,
    name: &str,
    label: Option<&str>,
) -> Result<&'a PartitionQueue, Unfit> {
    match queues.named(name, label).map(|id| &queues[id]) {
        Some(queue) if queue.is_leaf => Ok(queue),
        Some(_) => Err(Unfit::NotALeaf(name.into())),
        None if queues.named(name, None).is_some() => {
            Err(Unfit::Label { queue: name.into(), label: label.unwrap_or_default().into() })
        }
        None => Err(Unfit::UnknownQueue {
            queue: name.into(),
            known: leaves(queues).map(String::from).collect(),
        }),
    }
}

/// Whether each application's queue is a leaf that may use all the labels that it asks for.
pub(super) fn check_applications<'a>(
    queues: &Queues,
    applications: impl IntoIterator<Item = &'a Application>,
) -> Result<(), StrandedApplication> {
    for Application { id, queue, asks, .. } in applications {
        for label in asks.iter().map(|ask| ask.request.label.as_deref()).chain([None]) {
            find_leaf(queues, queue, label)
                .map_err(|cause| StrandedApplication { application: *id, cause })?;
        }
    }
    Ok(())
}

/// Whether a request could start on a leaf's nodes, were they all active and empty.
pub(super) fn check_nodes(
    state: &ClusterState,
    leaf: &PartitionQueue,
    request: &Request,
) -> Result<(), Unfit> {
    let (containers, mut room) = (request.min_containers(), 0u64);
    let fits = room_by_node(state, leaf.partition, request).any(|more| {
        room = room.saturating_add(more);
        room >= containers
    });
    if fits {
        return Ok(());
    }
    let no_node_for = |request| room_by_node(state, leaf.partition, request).next().is_none();
    let any_size = Request { resources: Resources::default(), ..request.clone() };
    let any_size_or_agent = Request { command: None, ..any_size.clone() };
    Err(if request.is_strict() && no_node_for(&any_size_or_agent) {
        Unfit::Places
    } else if request.command.is_some() && no_node_for(&any_size) {
        Unfit::NoAgent
    } else {
        Unfit::Nodes { containers, size: request.resources.clone() }
    })
}

/// Whether a request could start within a leaf's maximum, were all nodes active.
pub(super) fn check_maximum(
    queues: &Queues,
    leaf: &PartitionQueue,
    request: &Request,
) -> Result<(), Unfit> {
    let (containers, size) = (request.min_containers(), &request.resources);
    let maximum = queues[leaf.partition].capacity.known.scaled(leaf.max_fraction);
    if size.count_in(&maximum) < containers {
        let (size, queue) = (size.clone(), leaf.name.clone());
        return Err(Unfit::Maximum { containers, size, queue, maximum });
    }
    Ok(())
}

/// Whether some requests could all start at once, were all nodes active and empty.
pub(super) fn check_together(
    state: &ClusterState,
    queue: &str,
    requests: &[Request],
) -> Result<(), Unfit> {
    let joint = joint_request(requests.iter());
    if requests.iter().any(|request| request.label != joint.label) {
        return Err(Unfit::LabelsTogether);
    }
    let leaf = find_leaf(state.queues(), queue, joint.label.as_deref())?;
    let mut requests: Vec<_> = requests.iter().collect();
    let capacity = &state.queues()[leaf.partition].capacity.known;
    requests.sort_by_key(|request| hardest_first(request, capacity));
    if !state.nodes().could_hold_together(leaf.partition, requests.into_iter()) {
        return Err(Unfit::NodesTogether);
    }
    check_maximum(state.queues(), leaf, &joint)
}

/// How many of a request's containers each node that suits it could run, were it empty.
pub(super) fn room_by_node<'a>(
    state: &'a ClusterState,
    partition: PartitionId,
    request: &'a Request,
) -> impl Iterator<Item = u64> {
    let nodes = state.nodes().suitable(partition, request, LocalityLevel::Anywhere);
    nodes.map(|id| request.resources.count_in(state.nodes()[id].capacity()))
}

fn leaves(queues: &Queues) -> impl Iterator<Item = &str> {
    queues.unlabelled().filter(|queue| queue.is_leaf).map(|queue| queue.name.as_str())
}

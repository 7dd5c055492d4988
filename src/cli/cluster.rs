//! Nodes, queues and applications as people read them.

use std::collections::BTreeMap;

use super::output::{Listed, printable, table, time};
use crate::api::applications::{ApplicationView, ContainerRecord, Explanation};
use crate::model::{Resources, word};
use crate::scheduler::ApplicationState::{Pending, Running};
use crate::scheduler::{Metrics, NodeView, QueueMetrics};
use crate::words::{count, length};

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Listed for ApplicationView {
    const HEADER: &[&str] =
        &["ID", "NAME", "USER", "QUEUE", "RESERVATION", "STATE", "CONTAINERS", "WAITING"];
    const NONE: &str = "There are no applications.";

    fn row(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.name.clone(),
            optional(self.user.as_ref()),
            self.queue.clone(),
            optional(self.reservation),
            word(self.state),
            self.containers.len().to_string(),
            self.waiting.to_string(),
        ]
    }
}

impl Listed for ContainerRecord {
    const HEADER: &[&str] =
        &["ID", "NODE", "SIZE", "STARTED", "LENGTH", "EXIT", "STATUS", "PEAK MB", "CPU TIME"];
    const NONE: &str = "It has had no containers.";

    fn row(&self) -> Vec<String> {
        let container = &self.container;
        vec![
            container.id.to_string(),
            container.node.clone(),
            container.resources.to_string(),
            time(container.started.0),
            optional(self.ended.map(|ended| length(ended.0 - container.started.0))),
            optional(self.exit.map(word)),
            optional(self.exit_code),
            optional(self.peak_memory_mb),
            optional(self.cpu_ms.map(|cpu_ms| length(cpu_ms as i64))),
        ]
    }
}

impl Listed for NodeView {
    const HEADER: &[&str] =
        &["NODE", "RACK", "LABEL", "STATE", "AGENT", "CONTAINERS", "CAPACITY", "FREE"];
    const NONE: &str = "There are no nodes.";

    fn row(&self) -> Vec<String> {
        vec![
            self.spec.name.clone(),
            self.spec.rack.clone(),
            optional(self.spec.label.as_ref()),
            word(self.state),
            if self.heard.is_some() { "yes" } else { "no" }.into(),
            self.containers.to_string(),
            self.spec.capacity.to_string(),
            self.free.to_string(),
        ]
    }
}

const USAGE: [&str; 5] = ["RUNNING", "PENDING", "ALLOCATED", "WAITING FOR", "PREEMPTED"];

fn usage(metrics: &Metrics) -> [String; 5] {
    [
        metrics.applications.running.to_string(),
        metrics.applications.pending.to_string(),
        metrics.allocated.resources.to_string(),
        metrics.pending.resources.to_string(),
        metrics.totals.counts.containers_preempted.to_string(),
    ]
}

impl Listed for QueueMetrics {
    const HEADER: &[&str] =
        &["QUEUE", "PARENT", "GUARANTEED", USAGE[0], USAGE[1], USAGE[2], USAGE[3], USAGE[4]];
    const NONE: &str = "There are no queues.";

    fn row(&self) -> Vec<String> {
        let guaranteed = self.partitions.iter().map(|one| &one.guaranteed).sum::<Resources>();
        let own = [self.queue.clone(), optional(self.parent.as_ref()), guaranteed.to_string()];
        own.into_iter().chain(usage(&self.metrics)).collect()
    }
}

pub(super) fn queue(queue: &QueueMetrics) -> String {
    let partitions = queue.partitions.iter().map(|partition| {
        let label = partition.label.clone().unwrap_or_else(|| "(none)".into());
        let own = [label, partition.guaranteed.to_string(), partition.maximum.to_string()];
        own.into_iter().chain(usage(&partition.metrics)).collect()
    });
    let users = queue.users.iter().map(|user| {
        let name = user.user.clone().unwrap_or_else(|| "(none)".into());
        [name].into_iter().chain(usage(&user.metrics)).collect()
    });
    let counts = &queue.metrics.totals.counts;
    format!(
        "{}\n\n{}\n\nContainers so far: {} node-local, {} rack-local, {} elsewhere.",
        table(&[&["LABEL", "GUARANTEED", "MAXIMUM"][..], &USAGE].concat(), partitions),
        table(&[&["USER"][..], &USAGE].concat(), users),
        counts.containers_node_local,
        counts.containers_rack_local,
        counts.containers_off_switch,
    )
}

pub(super) fn node(node: &NodeView) -> String {
    let NodeView { spec, state, containers, .. } = node;
    printable(&format!(
        "Node {} is {}, with {}.",
        spec.name,
        word(state),
        count(*containers, "container")
    ))
}

pub(super) fn application(application: &ApplicationView) -> String {
    let ApplicationView { id, name, state, waiting, containers, .. } = application;
    let mut text = format!("Application {id} ({name}): {}", word(state));
    if let Some(failure) = &application.failure {
        text += &format!("; {}", failure.detail);
    } else if application.finished.is_none() {
        text += &format!(", with {} and {waiting} waiting", count(containers.len(), "container"));
    }
    match (application.reservation, &application.pipeline) {
        (Some(booked), _) => text += &format!(", in reservation {booked}"),
        (None, Some(_)) => text += ", outside any reservation",
        (None, None) => {}
    }
    let mut nodes = BTreeMap::<_, (usize, Resources)>::new();
    for container in containers {
        let (count, held) = nodes.entry(&container.node).or_default();
        (*count, *held) = (*count + 1, held.plus(&container.resources));
    }
    let rows = nodes
        .iter()
        .map(|(node, (count, held))| vec![node.to_string(), count.to_string(), held.to_string()]);
    match printable(&text) {
        text if nodes.is_empty() => text,
        text => format!("{text}\n\n{}", table(&["NODE", "CONTAINERS", "HOLDING"], rows)),
    }
}

pub(super) fn explanation(Explanation { id, state, waiting }: &Explanation) -> String {
    let verb = if matches!(state, Pending | Running) { "is" } else { "has ended as" };
    let head = format!("Application {id} {verb} {}", word(state));
    let lines = waiting.iter().map(|wait| {
        printable(&format!("  {} × ({}): {}", wait.containers, wait.resources, wait.detail))
    });
    match waiting[..] {
        [] => format!("{head}, and waits for nothing."),
        _ => format!("{head}, and waits for:\n{}", lines.collect::<Vec<_>>().join("\n")),
    }
}

//! The queues, the nodes, and the applications that are live.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::HtmlPage;
use super::parts::{bar, figures, legend, local_sentence, table};
use crate::api::applications::LiveApplication;
use crate::api::cluster::Overview;
use crate::model::time::Zone;
use crate::model::{Millis, Resources, word};
use crate::scheduler::{NodeState, NodeView, PartitionMetrics, QueueMetrics};
use crate::words::{count, length, percent};

pub(crate) const APPLICATIONS: usize = 100;
/// In a larger cluster, only the nodes that are not active are drawn one by one.
const NODES: usize = 1000;

const QUEUE_COLUMNS: &[&str] = &["Queue", "Share of the nodes", "#Used", "#Pending", "#Guaranteed"];
const APPLICATION_COLUMNS: &[&str] =
    &["Application", "Queue", "State", "#Age", "#Holds", "Why it waits"];

pub(crate) fn page(
    Overview { queues, nodes, .. }: &Overview,
    live: &[LiveApplication],
    zone: &Zone,
    now: Millis,
) -> HtmlPage {
    let all = &queues[0].metrics;
    let (capacity, applications) = (total(nodes, |node| &node.spec.capacity), all.applications);
    let active = nodes.iter().filter(|node| node.state == NodeState::Active).count();
    let live_count = (applications.running + applications.pending) as usize;
    let in_use = percent(all.allocated.resources.dominant_share(&capacity));
    let both = |name, running: u64, others: u64, state: &str| {
        (name, running.to_string(), format!("running, and {others} {state}"))
    };
    let headline = [
        ("In use", in_use, format!("of {capacity}")),
        ("Nodes", active.to_string(), format!("active, of {}", nodes.len())),
        both("Applications", applications.running, applications.pending, "pending"),
        both("Containers", all.allocated.containers, all.pending.containers, "waiting"),
    ];
    let body = html! {
        div.heading {
            h1 { "Cluster" }
            label.inline { input #follow type="checkbox" checked; "Keep up to date" }
        }
        div #cluster data-refresh {
            (figures(&headline))
            section.card {
                h2 { "Queues" }
                (table("Queues", QUEUE_COLUMNS, html! {
                    @for queue in queues {
                        @for partition in &queue.partitions {
                            (queue_row(queues, queue, partition))
                        }
                    }
                }))
                (legend([("c0", "Used"), ("pending", "Pending"), ("mark", "Guaranteed")]))
            }
            section.card {
                h2 { "Applications" }
                @if live.is_empty() { p.empty { "None is running or waiting." } } @else {
                    (table("Applications", APPLICATION_COLUMNS, html! {
                        @for application in live { (application_row(application, zone, now)) }
                    }))
                    @if live_count > live.len() {
                        p.muted {
                            "These are " (live.len()) " of " (live_count)
                            ", with those that have waited longest first."
                        }
                    }
                }
            }
            div.split {
                section.card { h2 { "Nodes by rack" } (racks(nodes)) }
                section.card { h2 { "Locality" } (locality(&queues[0])) }
            }
        }
    };
    HtmlPage::new("Cluster", "Cluster", body)
}

fn total<'a>(
    nodes: impl IntoIterator<Item = &'a NodeView>,
    part: fn(&NodeView) -> &Resources,
) -> Resources {
    nodes.into_iter().map(part).sum()
}

fn queue_row(all: &[QueueMetrics], queue: &QueueMetrics, own: &PartitionMetrics) -> Markup {
    let parent = |child: &&QueueMetrics| {
        all.iter().find(|other| Some(&other.queue) == child.parent.as_ref())
    };
    let depth = std::iter::successors(Some(queue), parent).count() - 1;
    let whole = all[0].partitions.iter().find(|root| root.label == own.label);
    let whole = whole.map(|root| root.maximum.clone()).unwrap_or_default();
    let (used, pending) = (&own.metrics.allocated.resources, &own.metrics.pending.resources);
    let shares = [used, pending, &own.guaranteed].map(|part| part.dominant_share(&whole));
    let [a, b, c] = shares.map(percent);
    let label = format!("{a} used, {b} pending, {c} guaranteed");
    let amount = |amount: &Resources| {
        html! {
            @if *amount == Resources::default() { span.muted { "–" } } @else { (amount) }
        }
    };
    html! {
        tr {
            td {
                @for _ in 0..depth { span.indent {} }
                (queue.queue)
                @if let Some(label) = &own.label { " " span.badge { (label) } }
                @if queue.reservable { " " span.badge { "reservable" } }
            }
            td { (bar(&[("c0", shares[0]), ("pending", shares[1])], Some(shares[2]), &label)) }
            td.number { (amount(used)) }
            td.number { (amount(pending)) }
            td.number { (amount(&own.guaranteed)) }
        }
    }
}

fn application_row(
    LiveApplication { application, held, waiting }: &LiveApplication,
    zone: &Zone,
    now: Millis,
) -> Markup {
    html! {
        tr {
            td {
                span.name { (application.name) } " " span.muted { "#" (application.id) }
                @if let Some(user) = &application.user { small { (user) } }
            }
            td {
                (application.queue)
                @if let Some(id) = application.reservation {
                    small { a href={ "/reservations/" (id) } { "reservation " (id) } }
                }
            }
            td { span.badge.warn[application.started.is_none()] { (word(application.state)) } }
            td.number { (length((now - application.submitted.0).max(0) / 1000 * 1000)) }
            td.number { (count(*held, "container")) }
            td.prose {
                @for one in waiting.iter().take(3) {
                    div {
                        (local_sentence(&one.detail, zone)) small {
                            (one.containers) " × " (one.resources)
                        }
                    }
                }
            }
        }
    }
}

fn racks(nodes: &[NodeView]) -> Markup {
    let mut racks = BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|node| racks.entry(&node.spec.rack).or_default().push(node));
    // So that worker-2 comes before worker-10.
    racks.values_mut().for_each(|own| own.sort_by_key(|node| node.spec.name.len()));
    let drawn = |node: &&&NodeView| nodes.len() <= NODES || node.state != NodeState::Active;
    html! {
        @for (rack, own) in racks.iter().take(NODES) {
            @let share = total(own.iter().copied(), |node| &node.used)
                .dominant_share(&total(own.iter().copied(), |node| &node.spec.capacity));
            h3 {
                span.name { (rack) }
                " " span.muted { (count(own.len(), "node")) ", " (percent(share)) " used" }
            }
            ul.nodes {
                @for node in own.iter().filter(drawn).take(NODES / racks.len() + 100) {
                    @let NodeView { spec, used, held, state, .. } = node;
                    @let share = |part: &Resources| part.dominant_share(&spec.capacity);
                    @let label = format!("{}: {used} of {} used", spec.name, spec.capacity);
                    li {
                        span { (spec.name) }
                        @if *state != NodeState::Active { span.badge.bad { (word(state)) } }
                        (bar(&[("c0", share(used)), ("pending", share(held))], None, &label))
                    }
                }
            }
        }
        (legend([("c0", "Used"), ("pending", "Held for a large container")]))
    }
}

fn locality(root: &QueueMetrics) -> Markup {
    let counts = root.metrics.totals.counts;
    let parts = [
        ("c0", "On a host that they asked for", counts.containers_node_local),
        ("c2", "In such a host's rack", counts.containers_rack_local),
        ("others", "Elsewhere, or with no preference", counts.containers_off_switch),
    ];
    let share = |some: u64| some as f64 / counts.containers_allocated.max(1) as f64;
    let labels =
        parts.map(|(class, label, some)| (class, format!("{label}: {}", percent(share(some)))));
    html! {
        p.muted {
            "Of " (count(counts.containers_allocated as usize, "container"))
            " since the server started."
        }
        (bar(&parts.map(|(class, _, some)| (class, share(some))), None, "Locality"))
        (legend(labels.iter().map(|(class, label)| (*class, label.as_str()))))
    }
}

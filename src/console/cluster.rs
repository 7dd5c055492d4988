//! The queues, the nodes, and the applications that are live.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::parts::{bar, figures, left_out, legend, pager, table};
use super::{HtmlPage, applications};
use crate::api::Page;
use crate::api::applications::LiveApplication;
use crate::api::cluster::Overview;
use crate::model::time::Zone;
use crate::model::{Millis, Resources, word};
use crate::scheduler::{NodeState, NodeView, PartitionMetrics, QueueMetrics};
use crate::words::{count, percent};

/// In a larger cluster, only the nodes that are not active are drawn one by one.
const NODES: usize = 1000;

const QUEUE_COLUMNS: &[&str] =
    &["Queue", "Share of the nodes", "#Allocated", "#Pending", "#Guaranteed"];

pub(crate) fn page(
    Overview { queues, nodes, .. }: &Overview,
    live: &[LiveApplication],
    zone: &Zone,
    now: Millis,
) -> HtmlPage {
    let all = &queues[0].metrics;
    let counts = all.applications;
    let active = nodes.iter().filter(|node| node.state == NodeState::Active).count();
    let live_count = (counts.running + counts.pending) as usize;
    let (in_use, of_what) = allocated(nodes);
    let both = |name, running: u64, others: u64, state: &str| {
        (name, running.to_string(), format!("running, and {others} {state}"))
    };
    let headline = [
        ("Allocated", in_use, of_what),
        ("Nodes", active.to_string(), format!("active, of {}", nodes.len())),
        both("Applications", counts.running, counts.pending, "pending"),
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
                (legend([("c0", "Allocated"), ("pending", "Pending"), ("mark", "Guaranteed")]))
            }
            section.card {
                div.heading { h2 { "Applications" } (applications::search("")) }
                @if live.is_empty() { p.empty { "None is running or waiting." } } @else {
                    (applications::list(live, zone, now))
                    (left_out(live.len(), live_count, "live application", "/applications"))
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

pub(crate) fn nodes(Page { items, next }: &Page<NodeView>) -> HtmlPage {
    let body = html! {
        h1 { "Nodes" }
        section.card {
            (table("Nodes", &["Node", "Rack", "State", "#Allocated", "#Capacity"], html! {
                @for NodeView { spec, state, used, .. } in items {
                    tr {
                        td.name { (spec.name) @if let Some(label) = &spec.label { " " span.badge { (label) } } }
                        td.name { (spec.rack) }
                        td { span.badge.bad[*state != NodeState::Active] { (word(state)) } }
                        td.number { (used) }
                        td.number { (spec.capacity) }
                    }
                }
            }))
            (pager("/nodes", (), next))
        }
    };
    HtmlPage::new("Cluster", "Nodes", body)
}

/// The share of the fullest resource of the active nodes, and what that is.
fn allocated<'a>(nodes: impl IntoIterator<Item = &'a NodeView>) -> (String, String) {
    let active: Vec<_> = nodes.into_iter().filter(|node| node.state == NodeState::Active).collect();
    let used = total(active.iter().copied(), |node| &node.used);
    let capacity = total(active, |node| &node.spec.capacity);
    let shares = capacity
        .iter()
        .map(|(resource, all)| (used.get(&resource) as f64 / all as f64, resource.describe(all)));
    match shares.reduce(|most, other| if other.0 > most.0 { other } else { most }) {
        Some((share, whole)) => (percent(share), format!("of the {whole} of the active nodes")),
        None => ("None".into(), "as no node is active".into()),
    }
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
    let label = format!("{a} allocated, {b} pending, {c} guaranteed");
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

fn racks(nodes: &[NodeView]) -> Markup {
    let mut racks = BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|node| racks.entry(&node.spec.rack).or_default().push(node));
    // So that worker-2 comes before worker-10.
    racks.values_mut().for_each(|own| own.sort_by_key(|node| node.spec.name.len()));
    let drawn = |node: &&&NodeView| nodes.len() <= NODES || node.state != NodeState::Active;
    let racks: Vec<_> = (racks.iter().take(NODES))
        .map(|(rack, own)| (rack, own, own.iter().filter(drawn).take(NODES).collect::<Vec<_>>()))
        .collect();
    html! {
        @for (rack, own, shown) in &racks {
            @let (share, of_what) = allocated(own.iter().copied());
            h3 {
                span.name { (rack) }
                " " span.muted { (count(own.len(), "node")) " · " (share) " allocated " (of_what) }
            }
            ul.nodes {
                @for node in shown {
                    @let NodeView { spec, used, held, state, .. } = node;
                    @let share = |part: &Resources| part.dominant_share(&spec.capacity);
                    @let label = format!("{}: {used} of {} allocated", spec.name, spec.capacity);
                    li {
                        span { (spec.name) }
                        @if *state != NodeState::Active { span.badge.bad { (word(state)) } }
                        (bar(&[("c0", share(used)), ("pending", share(held))], None, &label))
                    }
                }
            }
        }
        (left_out(racks.iter().map(|(.., shown)| shown.len()).sum(), nodes.len(), "node", "/nodes"))
        (legend([("c0", "Allocated"), ("pending", "Held for a large container")]))
    }
}

fn locality(root: &QueueMetrics) -> Markup {
    let counts = root.metrics.totals.counts;
    if counts.containers_allocated == 0 {
        return html! { p.empty { "No container has started since the server did." } };
    }
    let parts = [
        ("c0", "On a host that they asked for", counts.containers_node_local),
        ("c2", "In such a host's rack", counts.containers_rack_local),
        ("others", "Elsewhere, or with no preference", counts.containers_off_switch),
    ];
    let share = |some: u64| some as f64 / counts.containers_allocated as f64;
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

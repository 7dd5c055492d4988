//! `/metrics`, in Prometheus's text format and its base units.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use actix_web::{HttpResponse, get};
use clap::ValueEnum;
use prometheus::core::Collector;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::problem::Problem;
use super::state::Shared;
use crate::api::cluster::{Overview, overview};
use crate::api::deadlines::{self, RecentDeadlines};
use crate::api::sources;
use crate::model::{Resource, Resources, word};
use crate::plan::{PlanEventKind, StateCounts};
use crate::scheduler::{Metrics, NodeState};
use crate::service::{Service, webhooks};
use crate::workflow::Verdict;

/// How many pipelines get series of their own.
const MAX_PIPELINES: usize = 500;

type Labels<'a> = [(&'a str, &'a str)];

#[get("/metrics")]
pub(super) async fn scrape(state: Shared) -> Result<HttpResponse, Problem> {
    let text = state.run(|service| Ok(encode(&overview(service)?, watching(service)?))).await?;
    Ok(HttpResponse::Ok().content_type(TEXT_FORMAT).body(text.map_err(Problem::internal)?))
}

/// The series of the engine's thread, deadlines, sources and webhooks. There are at most 100 of each of the last two.
fn watching(service: &Service) -> crate::service::Result<Families> {
    let mut families = Families::new();
    for source in sources::all(service)? {
        let labels = [("source", source.name.as_str())];
        let mut series = Series { families: &mut families, scope: "source", labels: &labels };
        series.add("quiet", "1 if it has been silent for too long.", &[], source.quiet.into());
        if let Some(heard) = source.heard {
            let seconds = heard.0 as f64 / 1000.0;
            series.add("last_heard_timestamp_seconds", "When it last showed life.", &[], seconds);
        }
    }
    for webhook in webhooks::all(service)? {
        let labels = [("webhook", webhook.name.as_str())];
        let mut series = Series { families: &mut families, scope: "webhook", labels: &labels };
        series.add("waiting_events", "Events not yet delivered.", &[], webhook.waiting as f64);
        series.add("dropped_events_total", "Events given up on.", &[], webhook.dropped as f64);
    }
    add_deadlines(&mut families, deadlines::recent(service)?);
    add_vitals(&mut families, service)?;
    Ok(families)
}

fn add_vitals(families: &mut Families, service: &Service) -> crate::service::Result<()> {
    let vitals = service.engine.vitals();
    for family in
        [&vitals.queue_seconds, &vitals.commit_seconds].into_iter().flat_map(Collector::collect)
    {
        families.insert(family.name().into(), family);
    }
    let mut series = Series { families, scope: "engine", labels: &[] };
    for (name, help, count) in [
        ("panics_total", "Transactions that met a bug.", &vitals.panics),
        ("accounting_mismatches", "Sums that differed from the last recount.", &vitals.mismatches),
    ] {
        series.add(name, help, &[], count.load(Ordering::Relaxed) as f64);
    }
    let repairing = service.engine.read(|engine| engine.calendar().repaired_until().is_some())?;
    series.add("repairing", "1 while the plan is being repaired.", &[], repairing.into());
    Ok(())
}

fn encode(overview: &Overview, mut families: Families) -> prometheus::Result<String> {
    for queue in &overview.queues {
        for partition in &queue.partitions {
            let label = partition.label.as_deref().unwrap_or_default();
            let labels = [("queue", queue.queue.as_str()), ("partition", label)];
            let mut series = Series { families: &mut families, scope: "queue", labels: &labels };
            series.resources("guaranteed", "The queue's guarantee.", &partition.guaranteed);
            series.resources("maximum", "The most that the queue may use.", &partition.maximum);
            let active = partition.metrics.active_users as f64;
            series.add("active_users", "Users who wait for containers.", &[], active);
            series.metrics(&partition.metrics);
            for user in &partition.users {
                let labels =
                    [labels[0], labels[1], ("user", user.user.as_deref().unwrap_or_default())];
                Series { families: &mut families, scope: "user", labels: &labels }
                    .metrics(&user.metrics);
            }
        }
    }
    let mut series = Series { families: &mut families, scope: "cluster", labels: &[] };
    for state in [
        NodeState::Active,
        NodeState::Draining,
        NodeState::Drained,
        NodeState::Maintenance,
        NodeState::Lost,
    ] {
        let count = overview.nodes.iter().filter(|node| node.state == state).count();
        series.add("nodes", "Nodes, by state.", &[("state", &word(state))], count as f64);
    }
    for (queue, counts) in &overview.reservations.bookings {
        let StateCounts { placed, undersized, at_risk, dropped } = *counts;
        let states = [
            ("placed", placed),
            ("undersized", undersized),
            ("at_risk", at_risk),
            ("dropped", dropped),
        ];
        let mut series =
            Series { families: &mut families, scope: "queue", labels: &[("queue", queue)] };
        series.split("bookings", "Bookings whose run is not over.", "state", &states);
    }
    let mut series = Series { families: &mut families, scope: "reservation", labels: &[] };
    for kind in PlanEventKind::value_variants().iter().filter(|kind| kind.is_from_the_plan()) {
        let count = overview.reservations.events.get(kind).copied().unwrap_or(0) as f64;
        series.add("events_total", "What happened to bookings.", &[("kind", &word(kind))], count);
    }
    TextEncoder.encode_to_string(&families.into_values().collect::<Vec<_>>())
}

/// Past the limit, the pipelines that are at risk or have last missed are the ones that are kept.
fn add_deadlines(families: &mut Families, deadlines: BTreeMap<String, RecentDeadlines>) {
    let mut all: Vec<_> = deadlines.into_iter().collect();
    all.sort_by_key(|(_, own)| std::cmp::Reverse((own.at_risk, own.last_missed_ms)));
    let left_out = all.len().saturating_sub(MAX_PIPELINES) as f64;
    let mut series = Series { families, scope: "deadline", labels: &[] };
    series.add("pipelines_left_out", "Pipelines past the limit on labels.", &[], left_out);
    for (pipeline, own) in all.iter().take(MAX_PIPELINES) {
        let mut series = Series { families, scope: "deadline", labels: &[("pipeline", pipeline)] };
        series.add("at_risk", "1 while it will probably be late.", &[], f64::from(own.at_risk));
        for result in [Verdict::Met, Verdict::Late, Verdict::Failed, Verdict::Missing] {
            let count = own.results.get(&result).copied().unwrap_or(0) as f64;
            series.add(
                "results",
                "Deadlines of the last 7 days.",
                &[("result", &word(result))],
                count,
            );
        }
        let missed = own.last_missed_ms.unwrap_or(0) as f64 / 1000.0;
        series.add("last_missed_timestamp_seconds", "0 if none in the last 7 days.", &[], missed);
    }
}

type Families = BTreeMap<String, MetricFamily>;

/// Adds samples that share the start of their name, and some labels.
struct Series<'a> {
    families: &'a mut Families,
    scope: &'a str,
    labels: &'a Labels<'a>,
}

impl Series<'_> {
    fn metrics(&mut self, metrics: &Metrics) {
        let Metrics { applications: live, totals, .. } = metrics;
        let counts = &totals.counts;
        let states = [("pending", live.pending), ("running", live.running)];
        self.split("applications", "Live applications.", "state", &states);
        let ages = [
            ("under_1h", live.running_under_1h),
            ("1h_to_5h", live.running_1h_to_5h),
            ("5h_to_24h", live.running_5h_to_24h),
            ("over_24h", live.running_over_24h),
        ];
        self.split("running_applications", "Running applications, by age.", "age", &ages);
        let outcomes = [
            ("succeeded", counts.applications_succeeded),
            ("failed", counts.applications_failed),
            ("killed", counts.applications_killed),
        ];
        self.split("applications_finished_total", "Applications that ended.", "status", &outcomes);
        let localities = [
            ("node_local", counts.containers_node_local),
            ("rack_local", counts.containers_rack_local),
            ("off_switch", counts.containers_off_switch),
        ];
        self.split("containers_allocated_total", "Containers started.", "locality", &localities);
        for (name, help, count) in [
            ("active_applications", "Applications that wait for containers.", live.active),
            (
                "applications_submitted_total",
                "Applications accepted.",
                counts.applications_submitted,
            ),
            (
                "applications_started_total",
                "Applications that got a container.",
                counts.applications_started,
            ),
            (
                "containers_released_total",
                "Containers ended for any reason.",
                counts.containers_released,
            ),
            ("containers_preempted_total", "Containers preempted.", counts.containers_preempted),
            ("containers_lost_total", "Containers lost with their node.", counts.containers_lost),
        ] {
            self.add(name, help, &[], count as f64);
        }
        let waited = counts.first_container_wait_ms as f64 / 1000.0;
        self.add("first_container_wait_seconds_total", "Waits for a first container.", &[], waited);

        for (name, help, usage) in [
            ("allocated", "In live containers.", &metrics.allocated),
            ("pending", "Asked for and not yet given.", &metrics.pending),
            ("held", "Kept for containers that do not fit yet.", &metrics.held),
        ] {
            self.add(&format!("{name}_containers"), help, &[], usage.containers as f64);
            self.resources(name, help, &usage.resources);
        }
        self.resources("available", "Free, and within the limits.", &metrics.available);
        let (sizes, work) = (totals.preempted.0.clone(), totals.preempted_seconds.0.clone());
        self.amounts("preempted", "_total", "The sizes of preempted containers.", sizes);
        self.amounts("preempted", "_seconds_total", "Work lost to preemption.", work);
    }

    fn split(&mut self, name: &str, help: &str, label: &str, counts: &[(&str, u64)]) {
        for (value, count) in counts {
            self.add(name, help, &[(label, value)], *count as f64);
        }
    }

    fn resources(&mut self, name: &str, help: &str, resources: &Resources) {
        let amounts =
            resources.iter().map(|(kind, amount)| (kind.key().into(), kind.to_float(amount)));
        self.amounts(name, "", help, amounts.collect());
    }

    /// Memory and vcores have units, and so names of their own.
    fn amounts(
        &mut self,
        name: &str,
        suffix: &str,
        help: &str,
        mut amounts: BTreeMap<String, f64>,
    ) {
        let [memory, vcores] = [Resource::Memory, Resource::Vcores]
            .map(|resource| amounts.remove(resource.key()).unwrap_or_default());
        let plural = if suffix.starts_with("_seconds") { "" } else { "s" };
        self.add(&format!("{name}_memory_byte{plural}{suffix}"), help, &[], memory * 1048576.0);
        self.add(&format!("{name}_vcore{plural}{suffix}"), help, &[], vcores);
        for (resource, amount) in amounts {
            self.add(
                &format!("{name}_resource{plural}{suffix}"),
                help,
                &[("resource", &resource)],
                amount,
            );
        }
    }

    /// A name that ends in `_total` is a counter's.
    fn add(&mut self, name: &str, help: &str, more: &Labels, value: f64) {
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        let mut metric = Metric::from_label(self.labels.iter().chain(more).map(pair).collect());
        let kind = if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            MetricType::COUNTER
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            MetricType::GAUGE
        };
        let name = format!("skyline_{}_{name}", self.scope);
        let family = self.families.entry(name).or_insert_with_key(|name| {
            let mut family = MetricFamily::default();
            family.set_name(name.clone());
            family.set_help(help.into());
            family.set_field_type(kind);
            family
        });
        family.mut_metric().push(metric);
    }
}

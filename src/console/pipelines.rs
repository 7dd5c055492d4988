//! The list of pipelines.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::HtmlPage;
use super::attention::{self, Attention};
use super::chart::thumbnail;
use super::parts::{self, link, pipeline_link, time};
use crate::model::Millis;
use crate::model::time::Zone;
use crate::service::summaries::{Outline, Summaries, Summary};
use crate::words::{count, length, percent};

const PER_PAGE: usize = 50;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PipelineListQuery {
    search: String,
    sort: Sort,
    reversed: bool,
    /// From 0.
    page: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sort {
    Name,
    Schedule,
    Runs,
    Last,
    Kills,
    #[default]
    Saving,
}

/// Until the list is searched, sorted or turned, what needs attention comes before it.
pub(crate) fn page(
    found: Summaries,
    attention: &Attention,
    query: &PipelineListQuery,
    zone: &Zone,
    now: Millis,
) -> HtmlPage {
    let is_home = *query == PipelineListQuery::default();
    let attention = is_home.then(|| attention::cards(attention, &found, zone));
    let Summaries { mut all, pending } = found;
    let (total, wanted) = (all.len(), query.search.trim().to_lowercase());
    all.retain(|one| one.pipeline.to_lowercase().contains(&wanted));
    // They come by name, which then breaks ties.
    all.sort_by(|a, b| match query.sort {
        Sort::Name => std::cmp::Ordering::Equal,
        Sort::Schedule => period(a).cmp(&period(b)),
        Sort::Runs => b.runs.cmp(&a.runs),
        Sort::Last => b.last_submit_ms.cmp(&a.last_submit_ms),
        Sort::Kills => b.memory_kills.cmp(&a.memory_kills),
        Sort::Saving => saved(b).total_cmp(&saved(a)).then(b.runs.cmp(&a.runs)),
    });
    if query.reversed {
        all.reverse();
    }
    let last_page = all.len().saturating_sub(1) / PER_PAGE;
    let page = query.page.min(last_page);
    let turn = |page, label| {
        html! {
            a.button href=(link("/", PipelineListQuery { page, ..query.clone() })) { (label) }
        }
    };
    let body = html! {
        (attention.unwrap_or_default())
        div.heading {
            @if is_home { h2 { "Pipelines" } } @else { h1 { "Pipelines" } }
            form role="search" action="/" {
                input type="search" name="search" value=(query.search) aria-label="Search by name"
                    placeholder="Search by name";
                input type="hidden" name="sort" value=(crate::model::word(query.sort));
                button { "Search" }
            }
        }
        div #list data-refresh[pending > 0] {
            @if pending > 0 {
                p.notice role="status" {
                    progress max=(total) value=(total - pending) aria-label="Estimated" {}
                    " Estimating " (count(pending, "more pipeline")) ". The list follows."
                }
            }
            div.card.flush.scroll tabindex="0" role="region" aria-label="Pipelines" {
                table {
                    thead { tr {
                        (heading("Pipeline", Sort::Name, "", query))
                        (heading("Schedule", Sort::Schedule, "wide", query))
                        (heading("Runs", Sort::Runs, "number wide", query))
                        (heading("Last run", Sort::Last, "wide", query))
                        th scope="col" { "Estimate" }
                        (heading("Its shape saves", Sort::Saving, "number", query))
                    } }
                    tbody {
                        @for one in all.iter().skip(page * PER_PAGE).take(PER_PAGE) {
                            (row(one, zone, now))
                        }
                    }
                }
                @if all.is_empty() {
                    p.empty { "No pipeline has “" (query.search) "” in its name." }
                }
            }
            div.heading {
                p.muted {
                    (count(all.len(), "pipeline"))
                    ". The saving is what its next estimate leaves free, against a peak rectangle "
                    "with the same confidence. " a href="/grouping" { "Change how jobs are grouped" } "."
                }
                @if last_page > 0 {
                    nav.buttons aria-label="Pages" {
                        @if page > 0 { (turn(page - 1, "Previous")) }
                        span.muted { "Page " (page + 1) " of " (last_page + 1) }
                        @if page < last_page { (turn(page + 1, "Next")) }
                    }
                }
            }
        }
    };
    HtmlPage::new("Pipelines", "Pipelines", body)
}

fn period(summary: &Summary) -> i64 {
    summary.schedule.as_ref().map_or(i64::MAX, |schedule| schedule.period_ms)
}

/// Those with no estimate come last.
fn saved(summary: &Summary) -> f64 {
    let daily =
        |outline: &Outline| outline.daily_hours.map_or(0.0, |(vcores, gib)| vcores + gib / 1e6);
    summary.outline.as_ref().map_or(-1.0, |outline| daily(outline) + outline.share / 1e9)
}

fn heading(name: &str, sort: Sort, class: &str, query: &PipelineListQuery) -> Markup {
    let current = query.sort == sort;
    let rises = matches!(sort, Sort::Name | Sort::Schedule) != query.reversed;
    let order = current.then_some(if rises { "ascending" } else { "descending" });
    let next =
        PipelineListQuery { sort, reversed: current && !query.reversed, page: 0, ..query.clone() };
    html! { th class=(class) scope="col" aria-sort=[order] { a href=(link("/", next)) { (name) } } }
}

fn row(summary: &Summary, zone: &Zone, now: Millis) -> Markup {
    let hours = |hours: f64| format!("{hours:.*}", usize::from(hours < 10.0));
    html! {
        tr {
            td {
                (pipeline_link(&summary.pipeline))
                @if summary.memory_kills > 0 { " " span.badge.bad { (count(summary.memory_kills, "kill")) } }
            }
            td.wide {
                @if let Some(schedule) = &summary.schedule {
                    (parts::schedule(schedule, zone))
                    @if schedule.not_seen_since.is_some() { small { "has stopped running" } }
                    @else if let Some(doubt) = &schedule.doubt { small title=(doubt) { "unsure" } }
                    @else if schedule.upcoming.0 >= now { small { "next " (time(schedule.upcoming.0, zone)) } }
                } @else {
                    span.muted { "–" }
                }
            }
            td.number.wide { @if summary.runs > 0 { (summary.runs) } }
            td.wide { @if summary.runs > 0 { (time(summary.last_submit_ms, zone)) } }
            @if let Some(outline) = &summary.outline {
                td { div.beside {
                    (thumbnail(&outline.skyline))
                    span.wide {
                        (length(outline.length))
                        @if let Some(schedule) = &summary.schedule { " on " (zone.format(schedule.upcoming.0, "%A")) }
                        small { (outline.skyline.peak()) }
                    }
                } }
                td.number {
                    @match outline.daily_hours {
                        _ if outline.share == 0.0 => span.muted title="A rectangle serves it best" { "–" },
                        Some((vcores, gib)) => {
                            (hours(vcores)) " vcore-h a day"
                            small { (hours(gib)) " GiB-h · " (percent(outline.share)) }
                        },
                        None => { (percent(outline.share)) small { "under a day of history" } },
                    }
                }
            } @else {
                td.muted colspan="2" {
                    @if summary.is_current { "Too few runs" } @else { "Estimating…" }
                }
            }
        }
    }
}

//! Waste by pipeline, user and queue, as a page and as a report.

use maud::{Markup, html};

use super::HtmlPage;
use super::parts::{figures, pipeline_link, sentence, table, time};
use crate::api::savings::{Ranking, Savings, SavingsOptions};
use crate::model::time::Zone;
use crate::sizing::savings::{ResourceHours, Waste};
use crate::words::{count, percent};

/// What each of [`Waste::HEADINGS`] means.
const REMARKS: [&str; 5] = [
    "to all attempts",
    "would have saved, net of retries",
    "would have saved against booking the peak",
    "burnt by attempts that did not succeed",
    "since requests were lowered",
];

/// A report has no server to link to.
pub(crate) fn page(found: &Savings, zone: &Zone, links: bool) -> HtmlPage {
    let total = &found.total.waste;
    let headline = Waste::HEADINGS.into_iter().zip(total.cells(found.prices)).zip(REMARKS);
    let headline: Vec<_> =
        headline.map(|((name, cell), remark)| (name, cell, remark.into())).collect();
    let body = html! {
        h1 { "Savings" }
        @if let (Some(from), Some(to)) = (found.from, found.to) {
            p.lead {
                (count(total.jobs as usize, "job")) " from " (time(from.0, zone)) " to "
                (time(to.0, zone)) " (" (zone) "). Figures are " (total.units(found.prices)) "."
            }
        }
        @for warning in &found.warnings { p.notice.warn { (sentence(warning)) } }
        @if found.from.is_some() {
            (figures(&headline))
            (ranking(found, "Pipeline", &found.pipelines, links))
            (ranking(found, "User", &found.users, links))
            (ranking(found, "Queue", &found.queues, links))
            p.muted {
                "Each run was sized from the runs before it, for a chance of a kill of at most "
                (percent(found.kill_risk)) ". That would have had "
                (count(total.retries as usize, "job")) " killed for memory, whose retries are taken off. "
                "Shape counts only what a backtest of a pipeline's newest runs bore out, so it may be less than its next estimate expects."
            }
        }
    };
    HtmlPage::new("Savings", "Savings", body)
}

/// For the first page, whose script takes the card.
pub(crate) fn largest(found: &Savings, zone: &Zone) -> HtmlPage {
    let rows = found
        .pipelines
        .rows
        .iter()
        .filter(|row| row.waste.right_sizing != ResourceHours::default());
    let rows: Vec<_> = rows.collect();
    let body = html! {
        section #largest-savings.card {
            div.heading { h2 { "Largest savings" } a href="/savings" { "All savings" } }
            @if let (Some(from), false) = (found.from, rows.is_empty()) {
                (table("Largest savings", &["Pipeline", "#Right-sizing saves", "Change"], html! {
                    @for row in rows {
                        @let [_, saved, ..] = row.waste.cells(found.prices);
                        tr {
                            td { (pipeline_link(row.name.as_deref().unwrap_or_default())) }
                            td.number { (saved) }
                            td { code { (row.line()) } }
                        }
                    }
                }))
                p.muted { "Figures are " (found.total.waste.units(found.prices)) ", since " (time(from.0, zone)) "." }
            } @else { p.muted { "Right-sizing saves nothing on the most wasteful pipelines, or their logs have no measured use." } }
        }
    };
    HtmlPage::new("Savings", "Largest savings", body)
}

fn ranking(
    found: &Savings,
    noun: &str,
    Ranking { rows, left_out }: &Ranking,
    links: bool,
) -> Markup {
    let amounts = Waste::HEADINGS.map(|heading| format!("#{heading}"));
    let headings: Vec<_> =
        [noun].into_iter().chain(amounts.iter().map(String::as_str)).chain(["Change"]).collect();
    html! {
        section.card {
            h2 { "By " (noun.to_lowercase()) }
            (table(noun, &headings, html! {
                @for row in rows {
                    tr {
                        td.name {
                            @match &row.name {
                                Some(name) if links && noun == "Pipeline" => (pipeline_link(name)),
                                Some(name) => (name),
                                None => span.muted { "not logged" },
                            }
                        }
                        @for cell in row.waste.cells(found.prices) { td.number { (cell) } }
                        td { code { (row.line()) } }
                    }
                }
            }))
            @if *left_out > 0 {
                p.muted {
                    (left_out) " more are counted in the totals. "
                    @if links { a href={ "/savings?top=" (SavingsOptions::MAX_ROWS) } { "List them" } "." }
                    @else { code { "skyline savings --csv" } " lists them." }
                }
            }
        }
    }
}

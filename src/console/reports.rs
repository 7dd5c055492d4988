//! Simulations and backtests.

use maud::{Markup, html};

use super::HtmlPage;
use super::axes::TimeAxis;
use super::chart::{Chart, Layer};
use super::parts::{bar, figures, sentence, table};
use crate::api::backtest::Backtest;
use crate::estimate::backtest::{Score, WARM_UP_RUNS};
use crate::model::time::Zone;
use crate::model::{Skyline, word};
use crate::simulate::{Policy, Results, Simulation};
use crate::words::{count, percent};

/// A pipeline's name, its newest runs, and its estimate.
pub(crate) type Example = (String, Vec<Skyline>, Skyline);

pub(crate) fn simulation(found: &Simulation, zone: &Zone) -> HtmlPage {
    let missed = found.policies.iter().filter(|one| one.runs > 0).map(|one| {
        let remark = format!("of deadlines missed: {} of {}", one.missed, one.runs);
        (title(one.policy), percent(one.missed as f64 / one.runs as f64), remark)
    });
    let span = |one: &Results| one.usage[0].span();
    let start = found.policies.iter().map(|one| span(one).start).min().unwrap_or(0);
    let end = found.policies.iter().map(|one| span(one).end).max().unwrap_or(0);
    let headings: Vec<_> =
        found.policies.iter().map(|one| format!("#{}", title(one.policy))).collect();
    let headings: Vec<_> =
        ["Measure"].into_iter().chain(headings.iter().map(String::as_str)).collect();
    let body = html! {
        h1 { "Simulation" }
        p.lead { (found.summary().join(" ")) }
        @for warning in &found.warnings { p.notice.warn { (sentence(warning)) } }
        (figures(&missed.collect::<Vec<_>>()))
        section.card {
            h2 { "The same work under each policy" }
            (table("Policies", &headings, html! {
                @for row in found.rows() {
                    tr {
                        th scope="row" { (row[0]) } @for cell in &row[1..] { td.number { (cell) } }
                    }
                }
            }))
        }
        @for one in &found.policies {
            @let [all, due] = one.usage.clone().map(|usage| vec![usage]);
            section.card id=(word(one.policy)) {
                h2 { (title(one.policy)) ": what was running" }
                (Chart {
                    axis: TimeAxis::Clock(start..end, zone),
                    layers: vec![
                        Layer::new("All work", "others", all),
                        Layer::new("Runs with a deadline", "c0", due),
                    ],
                    capacity: Some(Skyline::constant(start..end, found.cluster.capacity.clone())),
                    now: None,
                }.draw())
                @if !one.pipelines.is_empty() {
                    details {
                        summary { (count(one.pipelines.len(), "pipeline")) " missed a deadline" }
                        (table("Misses", &["Pipeline", "#Runs", "#Missed", "#Refused"], html! {
                            @for own in &one.pipelines {
                                tr {
                                    td.name { (own.pipeline) }
                                    @for figure in [own.runs, own.missed, own.refused] {
                                        td.number { (figure) }
                                    }
                                }
                            }
                        }))
                    }
                }
            }
        }
    };
    HtmlPage::new("", "Simulation", body)
}

fn title(policy: Policy) -> &'static str {
    match policy {
        Policy::None => "No reservations",
        Policy::Peak => "Peak rectangles",
        Policy::Skyline => "Skylines",
        Policy::Priority => "A priority queue",
    }
}

pub(crate) fn backtest(
    Backtest { confidence, total, pipelines, .. }: &Backtest,
    examples: Vec<Example>,
) -> HtmlPage {
    let scored = |label, rows: Vec<(&str, &Score)>| {
        let most = rows.iter().map(|(_, score)| score.reserved_over_used).fold(0.0, f64::max);
        table(
            label,
            &[label, "Within the estimate", "Reserved over allocated", "#Saving"],
            html! {
                @for (name, score) in rows { (score_row(name, score, *confidence, most)) }
            },
        )
    };
    let body = html! {
        h1.name { "Backtest" @if let [only] = &pipelines[..] { " of " (only.pipeline) } }
        @if total.runs == 0 {
            p.notice.warn {
                "No run has " (WARM_UP_RUNS)
                " successful runs before it, so there is nothing to predict."
            }
        } @else {
            p.lead {
                (count(total.runs, "run")) " of " (count(pipelines.len(), "pipeline"))
                ", each predicted from those before it at a confidence of " (percent(*confidence))
                "."
            }
            section.card {
                h2 { "Beside simple rules" }
                (scored("Rule", total.rules.iter().map(|score| (&*score.rule, score)).collect()))
                p.muted {
                    "The mark is at the confidence. Savings are against the rectangle "
                    "around all recent runs."
                }
            }
        }
        @for (name, runs, estimate) in examples {
            section.card { h2.name { (name) } (Chart::of_runs(runs, Some(&estimate)).draw()) }
        }
        @if pipelines.len() > 1 {
            section.card {
                h2 { "By pipeline" }
                @let rows = pipelines.iter().map(|one| (&*one.pipeline, &one.scores.rules[0]));
                (scored("Pipeline", rows.collect()))
            }
        }
    };
    HtmlPage::new("Pipelines", "Backtest", body)
}

fn score_row(name: &str, score: &Score, confidence: f64, dearest: f64) -> Markup {
    let (on_time, cost) = (percent(score.on_time), format!("{:.2}×", score.reserved_over_used));
    html! {
        tr {
            td.name { (name) }
            td {
                div.beside {
                    (bar(&[("c0", score.on_time)], Some(confidence), &on_time)) span { (on_time) }
                }
            }
            td {
                div.beside {
                    (bar(&[("others", score.reserved_over_used / dearest)], None, &cost)) span {
                        (cost)
                    }
                }
            }
            td.number { (percent(score.saving)) }
        }
    }
}

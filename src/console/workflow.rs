//! A pipeline's steps, its record against its deadline, and why a run was late.

use maud::{Markup, html};

use super::HtmlPage;
use super::parts::{
    bar, legend, local_sentence, pager, pipeline_link, repeats, sentence, table, time,
};
use super::pipeline::PipelineQuery;
use crate::api::Page;
use crate::api::deadlines::{DeadlineRecord, DeadlineView, DueView};
use crate::api::delays::DelayView;
use crate::api::steps::StepsView;
use crate::model::time::Zone;
use crate::model::{Millis, word};
use crate::words::{count, length, percent, signed_length};
use crate::workflow::Verdict;

/// A phone shows only the first two without scrolling, so a warning must be in those.
const RECORD_COLUMNS: &[&str] =
    &["Pipeline", "Next", "#Met", "#Late", "#Failed", "#Missing", "#Unknown"];

pub(super) fn steps(view: &StepsView, zone: &Zone) -> Markup {
    let StepsView { runs, length_ms, steps, critical_path, warnings, .. } = view;
    let share = |part: Millis| part.max(0) as f64 / (*length_ms).max(1) as f64;
    html! {
        section #steps.card {
            h2 { "Steps" }
            @for warning in warnings { p.notice.warn { (sentence(warning)) } }
            @if *runs == 0 { p.empty { "No recent run is complete, so there are no times." } } @else {
                p.muted { "A usual run takes " (length(*length_ms)) ", going by " (count(*runs, "run")) "." }
                (table("Steps", &["Step", "Timeline", "#Takes", "#Slack", "Latest start"], html! {
                    @for step in steps {
                        @let is_critical = critical_path.contains(&step.step);
                        @let parts = [
                            ("track", share(step.start_ms)),
                            (if is_critical { "c5" } else { "c0" }, share(step.length_ms)),
                            ("others", share(step.slack_ms)),
                        ];
                        tr {
                            td.name {
                                (step.step)
                                @if is_critical { " " span.badge { "critical" } }
                                @if !step.usual { " " span.badge { "sometimes" } }
                                @if !step.after.is_empty() { small { "after " (step.after.join(", ")) } }
                            }
                            td.timeline { (bar(&parts, None, &format!("Starts after {}", length(step.start_ms.max(0))))) }
                            td.number { (length(step.length_ms)) }
                            td.number { (length(step.slack_ms)) }
                            td {
                                @match step.latest_start {
                                    Some(at) => (time(at.0, zone)),
                                    None => { (length(step.lead_ms)) " before it is due" },
                                }
                            }
                        }
                    }
                }))
                (legend([("c5", "On the critical path"), ("c0", "Other steps"), ("others", "Slack")]))
            }
        }
    }
}

pub(super) fn deadline(view: &DeadlineView, query: &PipelineQuery, zone: &Zone) -> Markup {
    let DeadlineRecord { met, late, failed, missing, unknown } = view.record;
    let (fine, amiss): (Vec<_>, Vec<_>) =
        view.occurrences.iter().rev().partition(|one| one.result == Some(Verdict::Met));
    html! {
        section #deadline.card {
            h2 { "Deadline" }
            @for warning in &view.warnings { p.notice.warn { (sentence(warning)) } }
            p {
                @if let Some(repeat) = &view.repeat {
                    "It repeats " (repeats(repeat, view.next.as_ref().map_or(repeat.from, |next| next.arrival), zone)) ". "
                }
                @if !view.needed_by.is_empty() { "It is due in time for " (view.needed_by.join(", ")) ". " }
                @if let Some(next) = &view.next { "Next: " (standing(next, zone)) }
            }
            p.muted {
                "Of the last " (view.occurrences.len()) " deadlines, " (met) " were met, " (late)
                " late, " (failed) " failed, " (missing) " had no run, and " (unknown) " have no logs here."
            }
            @if !amiss.is_empty() { (occurrences("Deadlines not met", &amiss, query, zone)) }
            @if !fine.is_empty() {
                details { summary { "Those that were met" } (occurrences("Deadlines met", &fine, query, zone)) }
            }
        }
    }
}

/// `found` is an error if the run cannot be compared with any other.
pub(super) fn delay(found: &Result<DelayView, String>, zone: &Zone) -> Markup {
    let view = match found {
        Ok(view) => view,
        Err(why) => return html! { p #why.notice.warn { (sentence(why)) } },
    };
    let largest = view.parts.iter().map(|part| part.delay_ms.abs()).fold(1, Millis::max) as f64;
    html! {
        section #why.card {
            h2 { "Where the time of run " span.name { (view.run) } " went" }
            p { (local_sentence(&view.summary(), zone)) }
            @if !view.parts.is_empty() {
                (table("Delay", &["Cause", "Step or pipeline", "#Delay", "Size"], html! {
                    @for part in &view.parts {
                        @let class = if part.delay_ms > 0 { "bad" } else { "c2" };
                        tr {
                            td { (part.cause()) }
                            td.name { (part.name.as_deref().unwrap_or_default()) }
                            td.number { (signed_length(part.delay_ms)) }
                            td { (bar(&[(class, part.delay_ms.abs() as f64 / largest)], None, &signed_length(part.delay_ms))) }
                        }
                    }
                }))
            }
            @for note in &view.notes { p.muted { (sentence(note)) } }
        }
    }
}

/// Every pipeline's record.
pub(crate) fn page(Page { items, next }: &Page<DeadlineView>, zone: &Zone) -> HtmlPage {
    let body = html! {
        h1 { "Deadlines" }
        p.lead { "Each pipeline's record over its last 30 deadlines. Those of reservations are on their own pages." }
        section.card {
            @if items.is_empty() {
                p.empty { "No pipeline has one. Set it with " code { "skyline deadline PIPELINE --by 06:00" } "." }
            } @else {
                (table("Deadlines", RECORD_COLUMNS, html! {
                    @for view in items {
                        @let DeadlineRecord { met, late, failed, missing, unknown } = view.record;
                        tr {
                            td { (pipeline_link(&view.pipeline)) }
                            td.prose { @if let Some(next) = &view.next { (standing(next, zone)) } }
                            @for figure in [met, late, failed, missing, unknown] { td.number { (figure) } }
                        }
                    }
                }))
            }
            (pager("/deadlines", (), next))
        }
    };
    HtmlPage::new("Deadlines", "Deadlines", body)
}

fn standing(due: &DueView, zone: &Zone) -> Markup {
    html! {
        (time(due.deadline.0, zone)) ". "
        @match (&due.risk, &due.detail) {
            (Some(risk), _) => {
                @if risk.at_risk {
                    span.badge.bad { "at risk" } " It is " (percent(risk.chance)) " likely to be late. "
                    (local_sentence(&risk.cause, zone)) " "
                }
                "As of " (time(risk.as_of.0, zone)) ", it should end at " (time(risk.expected_finish.0, zone)) "."
            },
            (None, Some(detail)) => (local_sentence(detail, zone)),
            (None, None) => {},
        }
    }
}

fn occurrences(label: &str, all: &[&DueView], query: &PipelineQuery, zone: &Zone) -> Markup {
    let rows = html! {
        @for due in all {
            @let is_bad = due.result.is_some_and(|result| result != Verdict::Met);
            tr {
                td { (time(due.deadline.0, zone)) }
                td { span.badge.bad[is_bad] { (due.result.map_or("unknown".into(), word)) } }
                td.prose { (local_sentence(due.detail.as_deref().unwrap_or("its logs are not here"), zone)) }
                td {
                    @if let Some(run) = &due.run {
                        @let why = PipelineQuery { why: Some(run.clone()), ..query.clone() };
                        a.name href=(why.to("/pipeline", "why")) { (run) }
                    }
                }
            }
        }
    };
    table(label, &["Due", "Result", "How it went", "Run"], rows)
}

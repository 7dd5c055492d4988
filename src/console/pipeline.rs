//! One pipeline: its runs, its estimate and what that costs, and what can be done with it.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::HtmlPage;
use super::chart::Chart;
use super::parts::{
    self, figures, link, reservation_link, sentence, state_badge, table, time, times,
};
use crate::api::history::{PipelineView, RunView};
use crate::api::reservations::ReservationView;
use crate::estimate::{Estimate, Model, OnTimeRecord, area};
use crate::export::Export;
use crate::model::time::Zone;
use crate::model::{Status, word};
use crate::words::{count, length, percent};

pub(crate) const CONFIDENCES: [f64; 4] = [0.8, 0.9, 0.95, 0.99];
pub(crate) const RUNS: usize = 30;

const RUN_COLUMNS: &[&str] = &["Run", "Submitted", "Status", "#Length", "#Peak", "#In estimates"];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PipelineQuery {
    pub name: String,
    pub confidence: Option<f64>,
    /// How many of the newest to show.
    pub runs: Option<usize>,
}

impl PipelineQuery {
    pub fn to(&self, path: &str, anchor: &str) -> String {
        format!("{}#{anchor}", link(path, self))
    }
}

pub(crate) struct PipelinePage {
    pub query: PipelineQuery,
    pub pipeline: PipelineView,
    /// Newest first.
    pub runs: Vec<RunView>,
    /// Or why there is none.
    pub estimate: Result<Estimate, String>,
    /// The one that was asked for, and the estimate at each of [`CONFIDENCES`].
    pub confidence: f64,
    pub prices: Vec<Estimate>,
    pub reservations: Vec<ReservationView>,
    pub exports: Vec<Export>,
}

pub(crate) fn page(view: &PipelinePage, reserve: Markup, zone: &Zone) -> HtmlPage {
    let PipelinePage { query, pipeline, runs, estimate, .. } = view;
    let past = runs.iter().filter(|run| !run.excluded).map(|run| run.skyline.clone());
    let chart = Chart::of_runs(past.collect(), estimate.as_ref().ok().map(|own| &own.skyline));
    let body = html! {
        h1.name { (query.name) }
        p.lead {
            (count(pipeline.runs as usize, "run")) " · "
            @if let Some(schedule) = &pipeline.schedule {
                (schedule.description)
                @match schedule.not_seen_since {
                    Some(last) => { " · not seen since " (time(last.0, zone)) }
                    None => { " · next due " (time(schedule.upcoming.0, zone)) }
                }
                @if let Some(doubt) = &schedule.doubt { " · unsure: " (doubt) }
            } @else { "no schedule found" }
        }
        @match estimate {
            Ok(estimate) => (headline(estimate)),
            Err(why) => p.notice.warn { "There is no estimate: " (why) "." },
        }
        section #estimate.card {
            h2 { "Past runs and the estimate" }
            (chart.draw())
            @if let Ok(estimate) = estimate {
                @for note in &estimate.notes { p.muted { (sentence(note)) } }
                @if !estimate.pinned { (prices(view, estimate)) }
            }
        }
        @if let Ok(estimate) = estimate {
            div.split {
                section #reserve.card {
                    h2 { "Reserve" } (booked(&view.reservations, zone)) (reserve)
                }
                div {
                    section.card { h2 { "Backtest record" } (record(estimate, query)) }
                    section.card { h2 { "Export" } (parts::exports(&view.exports)) }
                }
            }
        }
        section #runs.card {
            div.heading {
                h2 { "Runs" }
                @if (runs.len() as i64) < pipeline.runs {
                    @let more = PipelineQuery { runs: Some(4 * runs.len()), ..query.clone() };
                    a href=(more.to("/pipeline", "runs")) { "Show older runs" }
                }
            }
            (table("Runs", RUN_COLUMNS, html! {
                @for run in runs { (run_row(run, query, zone)) }
            }))
        }
    };
    HtmlPage::new("Pipelines", &query.name, body)
}

fn headline(estimate: &Estimate) -> Markup {
    let Estimate { skyline, evidence, max_slowdown, .. } = estimate;
    let promise = match estimate.confidence {
        Some(share) => {
            (percent(share), format!("of runs end within it, at most {max_slowdown}× slower"))
        }
        None => ("None".into(), "see the warning below".into()),
    };
    let saving = match estimate.model {
        Model::Rectangle => ("None".into(), "a rectangle serves it best".into()),
        _ => (percent(evidence.saving), "against a peak rectangle".into()),
    };
    html! {
        (figures(&[
            ("Estimate", length(skyline.span().end), format!("peaking at {}", skyline.peak())),
            ("Promise", promise.0, promise.1),
            ("Cost", format!("{:.2}×", evidence.reserved_over_used), "what a run uses".into()),
            ("Saving", saving.0, saving.1),
        ]))
        @for warning in &estimate.warnings { p.notice.warn { (sentence(warning)) } }
        @if estimate.pinned {
            p.notice { "It is pinned, so it follows neither runs nor confidence." }
        }
    }
}

fn prices(view: &PipelinePage, chosen: &Estimate) -> Markup {
    html! {
        nav.choices aria-label="Confidence" {
            h3 { "Confidence" small { "and its price" } }
            @for (confidence, estimate) in CONFIDENCES.into_iter().zip(&view.prices) {
                @let query = PipelineQuery { confidence: Some(confidence), ..view.query.clone() };
                @let current = confidence == view.confidence;
                @let more = 100.0 * (area(&estimate.skyline) / area(&chosen.skyline) - 1.0);
                a href=(link("/pipeline", query)) aria-current=[current.then_some("true")] {
                    strong { (percent(confidence)) }
                    @if current { " Chosen" }
                    @else if more < 0.0 { (format!(" {:.0}% less capacity", -more)) }
                    @else { (format!(" {more:.0}% more capacity")) }
                    small {
                        (length(estimate.skyline.span().end))
                        (format!(" · {:.2}× a run", estimate.evidence.reserved_over_used))
                        @if estimate.confidence.is_none() { " · unproven" }
                    }
                }
            }
        }
    }
}

fn record(Estimate { evidence, .. }: &Estimate, query: &PipelineQuery) -> Markup {
    let records = [("This pipeline", evidence.unseen), ("All pipelines", evidence.pooled)];
    html! {
        p.muted { "Past runs that were on time, each predicted from those before it." }
        dl.facts {
            @for (whose, OnTimeRecord { runs, on_time }) in records {
                @let share = f64::from(on_time) / f64::from(runs);
                dt { (whose) }
                dd.beside {
                    @if runs == 0 { span.muted { "too few runs" } } @else {
                        (parts::bar(&[("c0", share), ("bad", 1.0 - share)], None, &percent(share)))
                        span { (on_time) " of " (runs) }
                    }
                }
            }
        }
        p {
            a href=(link("/backtest", query)) { "Compare with simple rules" }
            span.muted { " (takes a while)" }
        }
    }
}

fn booked(reservations: &[ReservationView], zone: &Zone) -> Markup {
    html! {
        @for one in reservations {
            p.notice {
                (reservation_link(one.id.unwrap_or_default(), one.title())) " "
                (state_badge(&one.current)) " " (times(one.current.start, one.current.end, zone))
            }
        }
    }
}

fn run_row(run: &RunView, query: &PipelineQuery, zone: &Zone) -> Markup {
    let verb = if run.excluded { "Include" } else { "Exclude" };
    // A form's field would have its line breaks changed, so the run goes in the address.
    let which = link("", [("run", &*run.run), ("excluded", &(!run.excluded).to_string())]);
    let action = link("/exclude", query) + &which.replace('?', "&");
    html! {
        tr.muted[run.excluded] {
            td.name { (run.run) }
            td { (time(run.submit_ms, zone)) }
            td {
                span.badge.bad[run.status != Status::Succeeded] { (word(run.status)) }
                @if run.excluded { " " span.badge.warn { "excluded" } }
            }
            td.number { (length(run.skyline.span().end)) }
            td.number { (run.skyline.peak()) }
            td.number {
                form method="post" action=(action) {
                    button.small aria-label={ (verb) " run " (run.run) } { (verb) }
                }
            }
        }
    }
}

//! One pipeline: its runs, its estimate and what that costs, and what can be done with it.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::chart::Chart;
use super::parts::{
    self, figures, link, reservation_link, reservation_state, sentence, table, time,
};
use super::{HtmlPage, Viewer, recommendation, workflow};
use crate::api::Page;
use crate::api::deadlines::DeadlineView;
use crate::api::delays::DelayView;
use crate::api::history::{PipelineView, RunView};
use crate::api::reservations::ReservationView;
use crate::api::steps::StepsView;
use crate::estimate::{Estimate, Model, OnTimeRecord, Options, area};
use crate::export::Export;
use crate::model::time::Zone;
use crate::model::{Status, word};
use crate::service::Rights;
use crate::sizing::Recommendation;
use crate::words::{count, length, percent};

pub(crate) const CONFIDENCES: [f64; 4] = [0.8, 0.9, 0.95, 0.99];
pub(crate) const RUNS: usize = 30;

const RUN_COLUMNS: &[&str] = &["Run", "Submitted", "Status", "#Length", "#Peak", "#In estimates"];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PipelineQuery {
    pub name: String,
    pub confidence: Option<f64>,
    /// The estimate, exports and booking are for the recommended sizes.
    pub right_size: Option<bool>,
    /// How many of the newest runs the table leaves out.
    #[serde(default)]
    pub skipped: u32,
    /// The run whose delay is explained. By default, the newest that was late.
    pub why: Option<String>,
}

impl PipelineQuery {
    pub fn options(&self) -> Options {
        Options { confidence: self.confidence, right_size: self.right_size, ..Options::default() }
    }

    pub fn to(&self, path: &str, anchor: &str) -> String {
        format!("{}#{anchor}", link(path, self))
    }
}

pub(crate) struct PipelinePage {
    pub query: PipelineQuery,
    pub pipeline: PipelineView,
    /// Newest first.
    pub newest: Vec<RunView>,
    /// Those of the table, if it is past its first page.
    pub older: Option<Vec<RunView>>,
    /// Or why there is none.
    pub estimate: Result<Estimate, String>,
    /// The one that was asked for, and the estimate at each of [`CONFIDENCES`].
    pub confidence: f64,
    pub prices: Vec<Estimate>,
    pub reservations: Page<ReservationView>,
    pub exports: Vec<Export>,
    pub recommendation: Recommendation,
    /// The line that applies it, for each step that should change.
    pub changes: Vec<(String, String)>,
    pub is_right_sized: bool,
    pub steps: Result<StepsView, String>,
    pub deadline: Option<DeadlineView>,
    pub delay: Option<Result<DelayView, String>>,
}

pub(crate) fn page(view: &PipelinePage, reserve: Markup, viewer: &Viewer) -> HtmlPage {
    let (PipelinePage { query, pipeline, newest, estimate, .. }, zone) = (view, &viewer.zone);
    let past = newest.iter().filter(|run| !run.excluded).map(|run| run.skyline.clone());
    let chart = Chart::of_runs(past.collect(), estimate.as_ref().ok().map(|own| &own.skyline));
    let body = html! {
        h1.name { (query.name) }
        p.lead {
            (count(pipeline.runs as usize, "run")) " · "
            @if let Some(schedule) = &pipeline.schedule {
                (parts::schedule(schedule, zone))
                @match schedule.not_seen_since {
                    Some(last) => { " · not seen since " (time(last.0, zone)) }
                    None => { " · next due " (time(schedule.upcoming.0, zone)) " (" (zone) ")" }
                }
                @if let Some(doubt) = &schedule.doubt { " · unsure: " (doubt) }
            } @else { "no schedule found" }
        }
        @match estimate {
            Ok(estimate) => (headline(estimate)),
            Err(why) => p.notice.warn { "There is no estimate: " (why) "." },
        }
        section #estimate.card {
            h2 {
                "Past runs, and the estimate"
                @if let Some(schedule) = &pipeline.schedule { " for " (zone.format(schedule.upcoming.0, "%A %-d %B")) }
            }
            (chart.draw())
            @if let Ok(estimate) = estimate {
                @for note in &estimate.notes { p.muted { (sentence(note)) } }
                @if !estimate.pinned { (prices(view, estimate)) }
            }
        }
        (recommendation::card(view))
        @match &view.steps {
            Ok(steps) if steps.steps.len() > 1 => (workflow::steps(steps, zone)),
            Ok(_) => {},
            Err(why) => p.notice.warn { "Its steps cannot be shown: " (why) "." },
        }
        @if let Some(deadline) = &view.deadline { (workflow::deadline(deadline, query, zone)) }
        @if let Some(delay) = &view.delay { (workflow::delay(delay, zone)) }
        @if let Ok(estimate) = estimate {
            div.split {
                section #reserve.card {
                    h2 { "Reserve" } (booked(&view.reservations, &query.name, zone))
                    @if viewer.may(Rights::WRITE) { (reserve) } @else { p.muted { "Booking takes the write role." } }
                }
                div {
                    section.card { h2 { "Backtest record" } (record(estimate, query)) }
                    section.card { h2 { "Export" } (parts::exports(&view.exports)) }
                }
            }
        } @else if !view.exports.is_empty() {
            section.card { h2 { "Export" } (parts::exports(&view.exports)) }
        }
        (runs(view, viewer))
    };
    HtmlPage::new("Pipelines", &query.name, body)
}

fn runs(
    PipelinePage { query, pipeline, newest, older, .. }: &PipelinePage,
    viewer: &Viewer,
) -> Markup {
    let (shown, first) = (older.as_ref().unwrap_or(newest), query.skipped);
    let last = first.saturating_add(shown.len() as u32);
    let from = |skipped| PipelineQuery { skipped, ..query.clone() }.to("/pipeline", "runs");
    html! {
        section #runs.card {
            div.heading {
                h2 { "Runs" }
                nav.buttons aria-label="Pages of runs" {
                    @if first > 0 { a.button href=(from(first.saturating_sub(RUNS as u32))) { "Newer" } }
                    @if !shown.is_empty() { span.muted { (first + 1) " to " (last) " of " (pipeline.runs) } }
                    @if i64::from(last) < pipeline.runs { a.button href=(from(last)) { "Older" } }
                }
            }
            (table("Runs", RUN_COLUMNS, html! { @for run in shown { (run_row(run, query, viewer)) } }))
        }
    }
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
            ("Cost", format!("{:.2}×", evidence.reserved_over_used), "what a run is allocated".into()),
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
        p.muted { "Past runs that ended within their estimate, each predicted from those before it." }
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

fn booked(reservations: &Page<ReservationView>, pipeline: &str, zone: &Zone) -> Markup {
    html! {
        @for one in &reservations.items {
            p.notice { (reservation_link(one.id.unwrap_or_default(), one.title())) " " (reservation_state(one, zone)) }
        }
        @if reservations.next.is_some() {
            p { a href=(link("/reservations", [("pipeline", pipeline)])) { "It has more reservations" } }
        }
    }
}

fn run_row(run: &RunView, query: &PipelineQuery, viewer: &Viewer) -> Markup {
    let why = PipelineQuery { why: Some(run.run.clone()), ..query.clone() }.to("/pipeline", "why");
    let verb = if run.excluded { "Include" } else { "Exclude" };
    // A form's field would have its line breaks changed, so the run goes in the address.
    let which = link("", [("run", &*run.run), ("excluded", &(!run.excluded).to_string())]);
    let action = link("/exclude", query) + &which.replace('?', "&");
    html! {
        tr.muted[run.excluded] {
            td { a.name href=(why) title="Where its time went" { (run.run) } }
            td { (time(run.submit_ms, &viewer.zone)) }
            td {
                span.badge.bad[run.status != Status::Succeeded] { (word(run.status)) }
                @if run.excluded { " " span.badge.warn { "excluded" } }
            }
            td.number { (length(run.skyline.span().end)) }
            td.number { (run.skyline.peak()) }
            td.number {
                @if viewer.may(Rights::WRITE) {
                    form method="post" action=(action) {
                        button.small aria-label={ (verb) " run " (run.run) } { (verb) }
                    }
                } @else if run.excluded { "no" } @else { "yes" }
            }
        }
    }
}

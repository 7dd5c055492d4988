//! Applications: their table, and the page that searches them.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::HtmlPage;
use super::parts::{link, local_sentence, pipeline_link, table};
use crate::api::applications::LiveApplication;
use crate::model::time::Zone;
use crate::model::{ApplicationId, Millis, word};
use crate::scheduler::ApplicationState;
use crate::words::{count, length};

pub(crate) const PER_PAGE: usize = 100;
const REQUESTS_SHOWN: usize = 3;
const COLUMNS: &[&str] = &["Application", "Queue", "State", "#Age", "#Holds", "Why it waits"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ApplicationQuery {
    /// Part of a name, a user or a pipeline, or else an id.
    pub search: String,
    pub before: Option<ApplicationId>,
}

/// `found` is newest first, and has one more than a page if there are older ones.
pub(crate) fn page(
    found: &[LiveApplication],
    query: &ApplicationQuery,
    zone: &Zone,
    now: Millis,
) -> HtmlPage {
    let shown = &found[..found.len().min(PER_PAGE)];
    let before = shown.last().filter(|_| found.len() > PER_PAGE).map(|last| last.application.id);
    let body = html! {
        div.heading { h1 { "Applications" } (search(&query.search)) }
        section.card {
            @if shown.is_empty() { p.empty { "None was found." } } @else { (list(shown, zone, now)) }
            @if before.is_some() {
                p { a.button href=(link("/applications", ApplicationQuery { before, ..query.clone() })) { "Older" } }
            }
        }
    };
    HtmlPage::new("Cluster", "Applications", body)
}

pub(super) fn search(text: &str) -> Markup {
    let hint = "Name, user, pipeline or id";
    html! {
        form role="search" action="/applications" {
            input type="search" name="search" value=(text) aria-label=(hint) placeholder=(hint);
            button { "Search" }
        }
    }
}

pub(super) fn list(all: &[LiveApplication], zone: &Zone, now: Millis) -> Markup {
    table("Applications", COLUMNS, html! { @for one in all { (row(one, zone, now)) } })
}

fn row(
    LiveApplication { application, held, waiting }: &LiveApplication,
    zone: &Zone,
    now: Millis,
) -> Markup {
    let state = application.state;
    let explain = format!("/api/v1/applications/{}/explain", application.id);
    html! {
        tr #{ "application-" (application.id) } {
            td {
                span.name { (application.name) } " " span.muted { "#" (application.id) }
                @if let Some(user) = &application.user { small { (user) } }
                @if let (Some(pipeline), Some(_)) = (&application.pipeline, application.finished) {
                    small { (pipeline_link(pipeline)) }
                }
            }
            td {
                (application.queue)
                @if let Some(id) = application.reservation {
                    small { a href={ "/reservations/" (id) } { "reservation " (id) } }
                }
            }
            td {
                span.badge.warn[state == ApplicationState::Pending].bad[state == ApplicationState::Failed] { (word(state)) }
            }
            td.number { (length((now - application.submitted.0).max(0) / 1000 * 1000)) }
            td.number { @if application.finished.is_none() { (count(*held, "container")) } }
            td.prose {
                @for one in waiting.iter().take(REQUESTS_SHOWN) {
                    div { (local_sentence(&one.detail, zone)) small { (one.containers) " × " (one.resources) } }
                }
                @if waiting.len() > REQUESTS_SHOWN { a href=(explain) { "More of its requests wait" } }
            }
        }
    }
}

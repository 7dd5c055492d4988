//! The rules that group jobs into pipelines, and a preview of changing them.

use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{pipeline_link, sentence, table};
use super::{HtmlPage, Viewer};
use crate::service::Rights;
use crate::service::importer::RegroupReport;
use crate::words::count;

#[derive(Deserialize)]
pub(crate) struct Form {
    /// One on each line.
    pub rules: String,
    /// Without it, this is a preview.
    #[serde(default)]
    pub apply: bool,
}

impl Form {
    pub fn rules(&self) -> Vec<String> {
        self.rules.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect()
    }
}

pub(crate) fn page(
    rules: &str,
    outcome: Option<Result<RegroupReport, String>>,
    viewer: &Viewer,
) -> HtmlPage {
    let may_regroup = viewer.may(Rights::ADMIN);
    let body = html! {
        h1 { "Grouping" }
        p.lead {
            "Skyline groups jobs into pipelines by their names. A rule overrides that. It is a pattern "
            "that captures a " code { "pipeline" } ", and perhaps a " code { "run" } "."
        }
        form.card method="post" action="/grouping" {
            label.block {
                "Rules, one on each line. The first that matches counts."
                textarea name="rules" rows="5" readonly[!may_regroup] spellcheck="false"
                    placeholder=r"^(?<pipeline>load)_\w+_(?<run>\d+)$" { (rules) }
            }
            @if may_regroup {
                div.buttons { button { "Preview" } button.primary name="apply" value="true" { "Regroup" } }
            } @else { p.muted { "Only an admin may change them." } }
        }
        @match outcome {
            Some(Ok(report)) => (moves(&report)),
            Some(Err(why)) => p.notice.bad role="alert" { (sentence(&why)) },
            None => {},
        }
    };
    HtmlPage::new("Pipelines", "Grouping", body)
}

fn moves(RegroupReport { dry_run, moved, moves, kept, .. }: &RegroupReport) -> Markup {
    let unlisted = moved - moves.iter().map(|one| one.jobs).sum::<usize>().min(*moved);
    html! {
        section #moves.card {
            p role="status" {
                (count(*moved, "job")) @if *dry_run { " would move. Nothing has changed yet." } @else { " moved." }
                @if *kept > 0 { " " (kept) " more stay, because their pipelines are booked or pinned." }
            }
            @if !moves.is_empty() {
                (table("Moves", &["From", "To", "#Jobs", "Why"], html! {
                    @for one in moves {
                        tr {
                            td.name { (one.from) }
                            td.name { @if *dry_run { (one.to) } @else { (pipeline_link(&one.to)) } }
                            td.number { (one.jobs) }
                            td.prose { (sentence(one.reason.sentence())) }
                        }
                    }
                }))
            }
            @if unlisted > 0 { p.muted { "These are the largest moves. They leave out " (count(unlisted, "job")) "." } }
        }
    }
}

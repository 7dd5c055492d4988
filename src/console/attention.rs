//! What the console opens on: deadlines in danger, kills for memory, and the largest savings.

use std::sync::Arc;

use maud::{Markup, html};

use super::parts::{left_out, link, local_sentence, pipeline_link, table, time};
use crate::api::deadlines::DeadlineAlert;
use crate::model::time::Zone;
use crate::service::summaries::{RECENT_RUNS, Summaries, Summary};
use crate::words::count;

const SHOWN: usize = 10;

pub(crate) struct Attention {
    /// Those at risk first.
    pub deadlines: Vec<DeadlineAlert>,
    /// How many bookings are dropped, undersized or behind.
    pub troubled_bookings: usize,
}

pub(super) fn cards(found: &Attention, summaries: &Summaries, zone: &Zone) -> Markup {
    let mut killed: Vec<_> = summaries.all.iter().filter(|one| one.memory_kills > 0).collect();
    killed.sort_by_key(|one| std::cmp::Reverse(one.memory_kills));
    let is_calm = found.deadlines.is_empty() && found.troubled_bookings == 0 && killed.is_empty();
    html! {
        h1 { "What needs attention" }
        div #attention data-refresh[summaries.pending > 0] {
            @if is_calm && summaries.pending == 0 {
                p.lead {
                    "No " a href="/deadlines" { "deadline" } " is known to be at risk or to have been "
                    "missed this week, and no recent run was killed for memory."
                }
            }
            @if found.troubled_bookings > 0 {
                p.notice.warn {
                    "The plan lacks room for "
                    a href="/plan#at-risk" { (count(found.troubled_bookings, "booking")) } "."
                }
            }
            @if !found.deadlines.is_empty() { (deadlines(&found.deadlines, zone)) }
            @if !killed.is_empty() { (kills(&killed)) }
        }
        section #largest-savings.card data-load="/savings/largest" {
            h2 { "Largest savings" }
            p.muted { "They take a moment to work out. " a href="/savings" { "All savings" } }
        }
    }
}

fn deadlines(all: &[DeadlineAlert], zone: &Zone) -> Markup {
    html! {
        section.card {
            h2 { "Deadlines" }
            (table("Deadlines in danger", &["Pipeline", "State", "Due", "Why"], html! {
                @for DeadlineAlert { pipeline, deadline, missed, cause } in all.iter().take(SHOWN) {
                    tr {
                        td { (pipeline_link(pipeline)) }
                        td { span.badge.bad { @if *missed { "missed" } @else { "at risk" } } }
                        td { (time(deadline.0, zone)) }
                        td.prose {
                            @match cause {
                                Some(cause) => (local_sentence(cause, zone)),
                                None => a href={ (link("/pipeline", [("name", pipeline)])) "#deadline" } { "See its record" },
                            }
                        }
                    }
                }
            }))
            (left_out(SHOWN, all.len(), "pipeline", "/deadlines"))
        }
    }
}

fn kills(all: &[&Arc<Summary>]) -> Markup {
    html! {
        section.card {
            h2 { "Killed for memory" }
            (table("Killed for memory", &["Pipeline", "#Runs"], html! {
                @for one in all.iter().take(SHOWN) {
                    tr {
                        td { (pipeline_link(&one.pipeline)) }
                        td.number { (one.memory_kills) " of the last " (RECENT_RUNS.min(one.runs as usize)) }
                    }
                }
            }))
            (left_out(SHOWN, all.len(), "pipeline", "/?sort=kills"))
        }
    }
}

//! What a pipeline requested and used, and what it should ask for.

use maud::{Markup, html};

use super::parts::{bar, code, legend, sentence, table};
use super::pipeline::{PipelinePage, PipelineQuery};
use crate::sizing::{ContainerAdvice, ContainerSize, Recommendation};
use crate::words::percent;

pub(super) fn card(view: &PipelinePage) -> Markup {
    let PipelinePage { recommendation, changes, is_right_sized, query, .. } = view;
    let Recommendation { containers, warnings } = recommendation;
    let other = PipelineQuery { right_size: Some(!is_right_sized), ..query.clone() };
    let [shown, not_shown] =
        if *is_right_sized { ["recommended", "present"] } else { ["present", "recommended"] };
    html! {
        section #recommendation.card {
            h2 { "What to ask for" }
            @for warning in warnings { p.notice.warn { (warning) "." } }
            @for (step, line) in changes {
                @if containers.len() > 1 { small.name { (step) } }
                (code(line))
            }
            @if !changes.is_empty() {
                p {
                    "This page's estimate, exports and booking are for the " (shown) " sizes. "
                    a href=(other.to("/pipeline", "recommendation")) { "Use the " (not_shown) " sizes" }
                }
            }
            @for advice in containers {
                @if containers.len() > 1 { h3.name { (advice.title()) } }
                (table(&advice.title(), &["Amount", "#Requested", "#Used", "#Recommended"], html! {
                    @for [name, amounts @ ..] in advice.rows() {
                        tr { th scope="row" { (name) } @for amount in amounts { td.number { (amount) } } }
                    }
                }))
                (use_of(advice))
                p.muted {
                    @for reason in &advice.evidence.reasons { (sentence(reason)) " " }
                    @if let Some(chance) = advice.evidence.kill_chance {
                        "The chance of a kill for memory is " (percent(chance)) "."
                    }
                }
            }
            @if containers.iter().any(|advice| !use_of(advice).0.is_empty()) {
                (legend([("c0", "Used"), ("track", "Requested"), ("mark", "Recommended")]))
            }
        }
    }
}

/// A bar for each amount that was measured.
fn use_of(ContainerAdvice { requested, used, recommended, .. }: &ContainerAdvice) -> Markup {
    let one = |name: &str, amount: fn(&ContainerSize) -> Option<f64>| {
        let whole = amount(requested).filter(|whole| *whole > 0.0)?;
        let share = amount(used)? / whole;
        let label = format!("{} used", percent(share));
        let drawn = bar(&[("c0", share)], amount(recommended).map(|own| own / whole), &label);
        Some(html! { dt { (name) } dd.beside { (drawn) span { (label) } } })
    };
    let bars = [
        one("Memory", |size| size.memory_mb.map(|mb| mb as f64)),
        one("Cores", |size| size.vcores),
    ];
    html! { @if bars.iter().any(Option::is_some) { dl.facts.use { @for bar in bars.iter().flatten() { (bar) } } } }
}

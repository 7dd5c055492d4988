//! Small pieces that several pages share.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::{Captures, Regex};
use serde::Serialize;

use crate::api::occurrences::{OccurrenceState, OccurrenceView};
use crate::api::reservations::ReservationView;
use crate::export::Export;
use crate::model::time::{DAY, Timestamp, Zone};
use crate::model::{Millis, Recurrence, ReservationId, Schedule, Window};
use crate::words::count;
use crate::workflow::Verdict;

pub(super) fn link(path: &str, query: impl Serialize) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(query).expect("it is flat"))
}

/// The name is a parameter, since a browser would resolve one like `..` in a path.
pub(super) fn pipeline_link(name: &str) -> Markup {
    html! { a.name href=(link("/pipeline", [("name", name)])) { (name) } }
}

pub(super) fn reservation_link(id: ReservationId, title: &str) -> Markup {
    html! { a.name href={ "/reservations/" (id) } { (title) } " " span.muted { "#" (id) } }
}

pub(super) fn time(at: Millis, zone: &Zone) -> Markup {
    html! { time datetime=(Timestamp(at)) title=(zone) { (zone.format(at, "%-d %b %Y, %H:%M")) } }
}

/// The end has no date if it is on the same day.
pub(super) fn times(from: Timestamp, to: Timestamp, zone: &Zone) -> Markup {
    let same_day = zone.format(from.0, "%F") == zone.format(to.0, "%F");
    html! {
        (time(from.0, zone)) " to "
        @if same_day { (zone.format(to.0, "%H:%M")) } @else { (time(to.0, zone)) }
    }
}

/// One of our messages, which are written to follow a colon.
pub(super) fn sentence(message: &str) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.'))
}

/// The same, with its RFC 3339 times in a zone.
pub(super) fn local_sentence(message: &str, zone: &Zone) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").expect("it is valid"));
    sentence(&TIME.replace_all(message, |found: &Captures| match found[0].parse() {
        Ok(Timestamp(at)) => zone.format(at, "%-d %b %Y, %H:%M:%S"),
        Err(_) => found[0].into(),
    }))
}

/// A schedule keeps its own zone, so the viewer's time of its next run stands beside it.
pub(super) fn schedule(schedule: &Schedule, zone: &Zone) -> Markup {
    let (pattern, at) =
        (if schedule.period_ms > DAY { "%A %H:%M" } else { "%H:%M" }, schedule.upcoming.0);
    let local = zone.format(at, pattern);
    let differs = schedule.period_ms >= DAY && local != schedule.timezone.format(at, pattern);
    html! { (schedule.description) @if differs { " (" (local) " in " (zone) ")" } }
}

/// The same for the time of day at which the occurrence that arrives at `arrival` is due.
pub(super) fn repeats(repeat: &Recurrence, arrival: Timestamp, zone: &Zone) -> Markup {
    let due = |zone: &Zone| zone.format(repeat.deadline(arrival.0), "%H:%M");
    let differs =
        matches!(repeat.window, Some(Window::By(_))) && due(zone) != due(&repeat.timezone);
    html! { (repeat) @if differs { " " (repeat.timezone) " (" (due(zone)) " in " (zone) ")" } }
}

/// A heading that begins with `#` is of a column of numbers.
pub(super) fn table(label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" role="region" aria-label=(label) {
            table {
                thead { tr {
                    @for heading in headings {
                        th.number[heading.starts_with('#')] scope="col" {
                            (heading.trim_start_matches('#'))
                        }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}

/// Says what a list of `all` leaves out after so many, and where the rest is.
pub(super) fn left_out(shown: usize, all: usize, noun: &str, href: &str) -> Markup {
    html! {
        @if all > shown { p.muted { "These are " (shown) " of " a href=(href) { (count(all, noun)) } "." } }
    }
}

/// The link to a list's next page, if it has one.
pub(super) fn pager(path: &str, query: impl Serialize, next: &Option<String>) -> Markup {
    html! {
        @if let Some(cursor) = next {
            p { a.button href={ (link(path, query)) "&cursor=" (cursor) } { "Next page" } }
        }
    }
}

/// Text to be copied.
pub(super) fn code(text: &str) -> Markup {
    html! { div.code { pre tabindex="0" { (text) } button type="button" data-copy { "Copy" } } }
}

/// A repeating reservation goes on, whatever has become of its next occurrence.
pub(super) fn reservation_state(reservation: &ReservationView, zone: &Zone) -> Markup {
    let current = &reservation.current;
    html! {
        @if reservation.repeat.is_some() && current.state == OccurrenceState::Dropped {
            span.badge { "repeats" } " Its run of " (time(current.arrival.0, zone)) " has " span.badge.bad { "no room" }
        } @else {
            (state_badge(current))
            @if current.state.is_placed() { " " (times(current.start, current.end, zone)) }
        }
    }
}

/// Headline figures: what each is, its value, and a remark.
pub(super) fn figures(all: &[(&str, String, String)]) -> Markup {
    html! {
        dl.figures {
            @for (name, value, remark) in all {
                div { dt { (name) } dd { strong { (value) } span { (remark) } } }
            }
        }
    }
}

/// Shares side by side, each with its class, and perhaps a mark at another share.
pub(super) fn bar(parts: &[(&str, f64)], mark: Option<f64>, label: &str) -> Markup {
    let starts =
        parts.iter().scan(0.0, |sum, (_, share)| Some(std::mem::replace(sum, *sum + share)));
    html! {
        svg.bar role="img" {
            title { (label) }
            rect.track width="100%" height="100%" {}
            @for ((class, share), start) in parts.iter().zip(starts) {
                rect class=(class) x=(position(start)) width=(position(*share)) height="100%" {}
            }
            @if let Some(at) = mark.map(|share| position(share.min(0.995))) {
                line x1=(at) x2=(at) y2="100%" {}
            }
        }
    }
}

pub(super) fn position(share: f64) -> String {
    format!("{:.2}%", if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) * 100.0 })
}

pub(super) fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { ul.legend { @for (class, label) in entries { li { i class=(class) {} (label) } } } }
}

pub(super) fn state_badge(booking: &OccurrenceView) -> Markup {
    let bad = booking.state == OccurrenceState::Dropped
        || booking.at_risk
        || matches!(booking.result, Some(Verdict::Late | Verdict::Failed | Verdict::Missing));
    html! { span.badge.bad[bad].warn[booking.undersized && !bad] { (booking.summary()) } }
}

pub(super) fn exports(all: &[Export]) -> Markup {
    html! {
        @for Export { target, translation: export, warnings } in all {
            details name="export" {
                summary {
                    (target.title())
                    " " span.badge { @if export.enforced { "enforced" } @else { "advice only" } }
                }
                @if !export.text.is_empty() { (code(&export.text)) }
                @if !export.settings.is_empty() {
                    (table(
                        &format!("{} settings", target.title()),
                        &["Setting", "Present", "Ours", "If exceeded"],
                        html! {
                            @for setting in &export.settings {
                                tr { @for cell in setting.cells() { td { (cell) } } }
                            }
                        },
                    ))
                }
                p { (export.enforcement) }
                @for warning in warnings { p { (sentence(warning)) } }
                @if !export.losses.is_empty() {
                    p.muted { "Lost in translation: " (export.losses.join("; ")) "." }
                }
            }
        }
    }
}

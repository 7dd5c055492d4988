//! One reservation: what it holds, how it has gone, and what is to come.

use maud::{Markup, html};

use super::axes::TimeAxis;
use super::chart::{Chart, Layer};
use super::parts::{
    self, figures, link, local_sentence, pager, pipeline_link, repeats, reservation_link,
    reservation_state, state_badge, table, time, times,
};
use super::{HtmlPage, Viewer};
use crate::api::occurrences::{OccurrenceState, OccurrenceView};
use crate::api::reservations::{ReservationView, WhichReservations};
use crate::api::{Page, PageQuery};
use crate::export::Export;
use crate::model::time::Zone;
use crate::model::{Millis, ReservationId, word};
use crate::words::length;

pub(crate) struct ReservationPage {
    pub reservation: ReservationView,
    pub occurrences: Page<OccurrenceView>,
    /// Which page of them that is.
    pub page: PageQuery,
    /// The next that has room, which is drawn and exported.
    pub next_placed: Option<OccurrenceView>,
    pub exports: Vec<Export>,
    /// Why the change that was just tried was not made.
    pub refusal: Option<String>,
}

pub(crate) fn page(view: &ReservationPage, viewer: &Viewer, now: Millis) -> HtmlPage {
    let ReservationPage {
        reservation,
        occurrences: Page { items: occurrences, next },
        page,
        next_placed,
        exports,
        refusal,
    } = view;
    let (id, title, zone) = (reservation.id.unwrap_or_default(), reservation.title(), &viewer.zone);
    let may_change = viewer.may_change(&reservation.user);
    let current = next_placed.as_ref().unwrap_or(&reservation.current);
    let chart = Chart {
        axis: TimeAxis::Clock(current.arrival.0..current.deadline.0, zone),
        layers: vec![Layer::new(
            "Booked",
            "estimate",
            current.skyline.shifted(current.start.0).into_iter().collect(),
        )],
        capacity: None,
        now: Some(now),
    };
    let figure = |name, count: u32, remark: &str| (name, count.to_string(), remark.into());
    let record = reservation.record.as_ref().filter(|record| record.runs + record.unused > 0);
    let body = html! {
        div.heading {
            h1.name { (title) " " span.muted { "#" (id) } }
            @if may_change && !occurrences.is_empty() { (cancel(id, title, false)) }
        }
        p.lead {
            "In queue " (reservation.queue)
            @if let Some(repeat) = &reservation.repeat { ", " (repeats(repeat, reservation.current.arrival, zone)) }
            @if let Some(user) = &reservation.user { ", for " (user) }
            br; (reservation_state(reservation, zone))
        }
        @if let Some(why) = refusal { p.notice.bad role="alert" { (local_sentence(why, zone)) } }
        @if let Some(record) = record {
            (figures(&[
                figure("Deadlines met", record.deadlines_met, "runs"),
                figure("Missed", record.deadlines_missed, "runs"),
                figure("Failed", record.failed, "runs"),
                figure("Unused", record.unused, "bookings that no run joined"),
            ]))
        }
        @if matches!(current.state, OccurrenceState::Booked | OccurrenceState::Active) {
            section.card { h2 { "From its arrival to its deadline" } (chart.draw()) }
        }
        div.split {
            section.card {
                h2 { "Details" }
                dl.facts {
                    @if let Some(pipeline) = &reservation.pipeline {
                        dt { "Pipeline" }
                        dd {
                            (pipeline_link(pipeline)) @if reservation.follow {
                                ", whose estimate it follows"
                            }
                        }
                    }
                    dt { "Holds" }
                    dd {
                        "up to " (current.skyline.peak()) " for "
                        (length(current.skyline.span().end))
                    }
                    dt { "Placement" } dd { (word(reservation.placement)) }
                    dt { "Priority" } dd { (reservation.priority) }
                    dt { "Accepted" } dd { (time(reservation.accepted.0, zone)) }
                }
            }
            @if !exports.is_empty() { section.card { h2 { "Export for the run of " (time(current.arrival.0, zone)) } (parts::exports(exports)) } }
        }
        @if !occurrences.is_empty() {
            section #occurrences.card {
                h2 { "To come" }
                (table("Occurrences", &["Window", "State", "Booked", "#Action"], html! {
                    @for occurrence in occurrences { (row(id, occurrence, page, may_change, zone)) }
                }))
                (pager(&format!("/reservations/{id}"), (), next))
            }
        }
    };
    HtmlPage::new("Plan", format!("Reservation {id}"), body)
}

pub(crate) fn list(
    Page { items, next }: &Page<ReservationView>,
    which: &WhichReservations,
    zone: &Zone,
) -> HtmlPage {
    let other = link("/reservations", WhichReservations { all: !which.all, ..which.clone() });
    let body = html! {
        div.heading {
            h1.name { "Reservations" @if let Some(pipeline) = &which.pipeline { " of " (pipeline) } }
            a href=(other) { @if which.all { "Leave out" } @else { "Include" } " those that are over" }
        }
        section.card {
            @if items.is_empty() { p.empty { "There are none." } } @else {
                (table("Reservations", &["Reservation", "Queue", "Next or last booking", "Repeats"], html! {
                    @for one in items {
                        tr {
                            td { (reservation_link(one.id.unwrap_or_default(), one.title())) }
                            td { (one.queue) }
                            td { (reservation_state(one, zone)) }
                            td.prose { @if let Some(repeat) = &one.repeat { (repeats(repeat, one.current.arrival, zone)) } }
                        }
                    }
                }))
            }
            (pager("/reservations", which, next))
        }
    };
    HtmlPage::new("Plan", "Reservations", body)
}

pub(crate) fn link_to_occurrences(id: ReservationId, page: &PageQuery) -> String {
    link(&format!("/reservations/{id}"), page) + "#occurrences"
}

fn row(
    id: ReservationId,
    one: &OccurrenceView,
    page: &PageQuery,
    may_change: bool,
    zone: &Zone,
) -> Markup {
    let skipped = one.state == OccurrenceState::Skipped;
    let action = link(&format!("/reservations/{id}/occurrences/{}", one.occurrence), page);
    let has_run = one.joined || one.run.is_some();
    html! {
        tr {
            td { (times(one.arrival, one.deadline, zone)) }
            td { (state_badge(one)) }
            td {
                @if one.state.is_placed() {
                    (times(one.start, one.end, zone))
                }
            }
            td.number {
                @if may_change && (skipped || !has_run) && one.state != OccurrenceState::Ended {
                    form method="post" action=(action) {
                        button.small name="skipped" value=(!skipped) { @if skipped { "Book again" } @else { "Skip" } }
                    }
                }
            }
        }
    }
}

pub(super) fn cancel(id: ReservationId, title: &str, small: bool) -> Markup {
    html! {
        form method="post" action={ "/reservations/" (id) "/cancel" }
            data-confirm={ "Cancel “" (title) "”, with all its occurrences?" } {
            button.danger.small[small] aria-label={ "Cancel reservation " (id) } {
                @if small { "Cancel" } @else { "Cancel reservation" }
            }
        }
    }
}

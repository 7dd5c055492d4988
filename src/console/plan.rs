//! A queue's plan, by day or by week.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::axes::TimeAxis;
use super::chart::{Chart, Layer};
use super::parts::{link, local_sentence, reservation_link, state_badge, table, time, times};
use super::{HtmlPage, Viewer};
use crate::api::calendar::{PlanEntry, PlanView};
use crate::api::occurrences::{OccurrenceState, OccurrenceView};
use crate::api::reservations::ReservationView;
use crate::estimate::area;
use crate::model::time::{DAY, Timestamp, Zone};
use crate::model::{Amount, InvalidInput, Millis, ReservationId, Skyline, invalid};
use crate::plan::Maintenance;
use crate::words::count;

/// How many reservations get a colour of their own.
const COLOURS: usize = 7;
/// How many bookings at risk a page lists.
pub(crate) const RISKS: usize = 20;

const RESERVATION_COLUMNS: &[&str] =
    &["Reservation", "Occurrences", "First booking", "#Peak", "#Action"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PlanQuery {
    pub queue: Option<String>,
    pub label: Option<String>,
    /// The first day, like `2030-01-31`. By default today.
    pub day: Option<String>,
    pub week: bool,
    /// One that has just been booked.
    pub booked: Option<ReservationId>,
    pub risks_skipped: u32,
}

impl PlanQuery {
    /// From local midnight to local midnight.
    pub fn window(&self, zone: &Zone, now: Millis) -> Result<Range<Timestamp>, InvalidInput> {
        let day = self.day.clone().unwrap_or_else(|| zone.format(now, "%F"));
        let first = format!("{day}T00:00:00Z").parse::<Timestamp>();
        let first = first.map_err(|_| invalid!("{day:?} is not a day, like 2030-01-31"))?.0;
        let midnight = |wall| Timestamp(zone.instant(wall, 0).max(0));
        Ok(midnight(first)..midnight(first + self.days() * DAY))
    }

    /// The day of a reservation that has just been booked.
    pub fn showing(booked: &ReservationView, zone: &Zone) -> Self {
        let (queue, day) = (booked.queue.clone(), zone.format(booked.current.start.0, "%F"));
        Self { queue: Some(queue), day: Some(day), booked: booked.id, ..Self::default() }
    }

    fn days(&self) -> Millis {
        if self.week { 7 } else { 1 }
    }

    pub fn link(&self) -> String {
        link("/plan", self)
    }
}

pub(crate) struct PlanPage {
    pub query: PlanQuery,
    /// Each queue that has a plan, in each partition.
    pub plans: Vec<(String, Option<String>)>,
    pub plan: PlanView,
    /// The reservation that the query says was booked, if there is one.
    pub booked: Option<ReservationView>,
    /// In any queue, and at any time to come, each with its cause.
    pub at_risk: Vec<(PlanEntry, Option<String>)>,
    pub at_risk_count: usize,
    pub maintenance: Vec<Maintenance>,
}

pub(crate) fn page(view: &PlanPage, viewer: &Viewer, now: Millis) -> HtmlPage {
    let (PlanPage { query, plans, plan, .. }, zone) = (view, &viewer.zone);
    let booked = view.booked.as_ref().filter(|one| one.current.state != OccurrenceState::Cancelled);
    let here = PlanQuery { booked: None, ..query.clone() };
    let day_of = |at: Millis| PlanQuery { day: Some(zone.format(at, "%F")), ..here.clone() }.link();
    let dates = match query.week {
        true => format!(
            "{} to {}",
            zone.format(plan.from.0, "%-d %B"),
            zone.format(plan.to.0 - 1, "%-d %B %Y")
        ),
        false => zone.format(plan.from.0, "%A %-d %B %Y"),
    };
    let plan_of = |queue: &str, label: &Option<String>| {
        PlanQuery { queue: Some(queue.into()), label: label.clone(), ..here.clone() }.link()
    };
    let current = |is: bool| is.then_some("true");
    let body = html! {
        div.heading {
            h1 { "Plan" }
            nav.tabs aria-label="Queues" {
                @for (queue, label) in plans {
                    @let shown = (queue, label) == (&plan.queue, &plan.label);
                    a href=(plan_of(queue, label)) aria-current=[current(shown)] {
                        "Queue " (queue) @if let Some(label) = label { " · " (label) }
                    }
                }
            }
        }
        @if let Some(booked) = booked {
            p.notice.good role="status" {
                "Booked on " (time(booked.accepted.0, zone)) ": "
                (reservation_link(booked.id.unwrap_or_default(), booked.title())) "."
            }
        }
        section.card {
            div.heading {
                h2 { (dates) }
                div.buttons {
                    nav.tabs aria-label="Dates" {
                        a href=(day_of(plan.from.0 - query.days() * DAY + DAY / 2)) { "← Earlier" }
                        a href=(PlanQuery { day: None, ..here.clone() }.link()) { "Today" }
                        a href=(day_of(plan.to.0)) { "Later →" }
                    }
                    nav.tabs aria-label="Length" {
                        @for (week, name) in [(false, "Day"), (true, "Week")] {
                            a href=(PlanQuery { week, ..here.clone() }.link())
                                aria-current=[current(week == query.week)] { (name) }
                        }
                    }
                }
            }
            div.stacked { (chart(plan, None, zone, now)) }
        }
        @if !view.maintenance.is_empty() { (maintenance(&view.maintenance, zone)) }
        @if view.at_risk_count > 0 { (risks(view, &here, zone)) }
        section.card {
            div.heading { h2 { "Still to come in this time" } a href="/reservations" { "All reservations" } }
            (reservations(plan, viewer))
        }
    };
    HtmlPage::new("Plan", "Plan", body)
}

/// The largest reservations in colour, the rest in grey, and perhaps a new booking on top.
pub(super) fn chart(
    plan: &PlanView,
    new: Option<&OccurrenceView>,
    zone: &Zone,
    now: Millis,
) -> Markup {
    let window = plan.from.0..plan.to.0;
    let absolute = |own: &Skyline, start: Timestamp| {
        own.shifted(start.0).unwrap_or_default().clipped(window.clone())
    };
    let mut own: Vec<_> = (by_reservation(plan).into_values())
        .map(|entries| {
            let held = entries
                .iter()
                .map(|entry| &entry.booking)
                .filter(|booking| booking.state.is_placed());
            let held = held.map(|booking| absolute(&booking.skyline, booking.start));
            let PlanEntry { name, reservation, .. } = entries[0];
            (format!("{name} #{reservation}"), Skyline::sum(held.collect()).unwrap_or_default())
        })
        .collect();
    own.sort_by_cached_key(|(_, skyline)| Reverse(area(skyline).to_bits()));
    own.truncate(COLOURS);
    // The total may have been thinned out, and so is a little more than the sum of its parts.
    let mut rest = absolute(&plan.booked, plan.from);
    own.iter().for_each(|(_, skyline)| _ = rest.remove_steps(skyline));

    let coloured = (0..).zip(own).map(|(n, (label, skyline))| (label, format!("c{n}"), skyline));
    let new = new.map(|new| ("This one".into(), "new".into(), absolute(&new.skyline, new.start)));
    let others = ("Others, and those that are over".into(), "others".into(), rest);
    let layers = Layer::stack(coloured.chain([others]).chain(new));
    let mut capacity = Skyline::constant(window.clone(), plan.capacity.clone());
    _ = capacity.remove_steps(&absolute(&plan.closed, plan.from));
    let axis = TimeAxis::Clock(window.clone(), zone);
    Chart { axis, layers, capacity: Some(capacity), now: Some(now) }.draw()
}

fn by_reservation(plan: &PlanView) -> BTreeMap<ReservationId, Vec<&PlanEntry>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    plan.bookings.iter().for_each(|entry| all.entry(entry.reservation).or_default().push(entry));
    all
}

fn reservations(plan: &PlanView, viewer: &Viewer) -> Markup {
    let mut all: Vec<_> = by_reservation(plan).into_values().collect();
    all.sort_by_key(|entries| entries[0].booking.start);
    if all.is_empty() {
        return html! {
            p.empty {
                "Nothing is to come in this time. Book an estimate from its " a href="/" {
                    "pipeline"
                }
                "."
            }
        };
    }
    html! {
        (table("Reservations", RESERVATION_COLUMNS, html! {
            @for entries in all {
                (reservation_row(&entries, viewer))
            }
        }))
        @if plan.booking_count > plan.bookings.len() {
            p.muted {
                "This covers the first " (plan.bookings.len()) " of "
                (count(plan.booking_count, "booking")) ". A single day, or a reservation's own page, has the rest."
            }
        }
    }
}

fn reservation_row(entries: &[&PlanEntry], viewer: &Viewer) -> Markup {
    let PlanEntry { reservation, name, user, .. } = entries[0];
    let bookings = || entries.iter().map(|entry| &entry.booking);
    let placed = || bookings().filter(|booking| booking.state.is_placed());
    let peak = placed().map(|booking| booking.skyline.peak()).reduce(|a, b| a.upper(&b));
    let mut states = BTreeMap::new();
    bookings().for_each(|one| states.entry(one.summary()).or_insert((one, 0)).1 += 1);
    html! {
        tr {
            td { (reservation_link(*reservation, name)) }
            td { @for (one, count) in states.into_values() { div { (count) " " (state_badge(one)) } } }
            td { @if let Some(first) = placed().next() { (times(first.start, first.end, &viewer.zone)) } }
            td.number { @if let Some(peak) = peak { (peak) } }
            td.number { @if viewer.may_change(user) { (super::reservation::cancel(*reservation, name, true)) } }
        }
    }
}

fn maintenance(all: &[Maintenance], zone: &Zone) -> Markup {
    html! {
        section.card {
            h2 { "Maintenance" }
            (table("Maintenance", &["When", "Takes out", "Why"], html! {
                @for Maintenance { start, end, nodes, racks, reason } in all {
                    @let places: Vec<_> = racks.iter().chain(nodes).map(String::as_str).collect();
                    tr {
                        td { (times(*start, *end, zone)) }
                        td.prose { @if places.is_empty() { "All nodes" } @else { (places.join(", ")) } }
                        td.prose { (reason.as_deref().unwrap_or_default()) }
                    }
                }
            }))
        }
    }
}

fn risks(
    PlanPage { at_risk, at_risk_count, .. }: &PlanPage,
    here: &PlanQuery,
    zone: &Zone,
) -> Markup {
    let listed = here.risks_skipped.saturating_add(at_risk.len() as u32);
    html! {
        section #at-risk.card {
            h2 { "At risk" }
            (table("At risk", &["Reservation", "State", "Window", "Why"], html! {
                @for (PlanEntry { reservation, name, booking, .. }, cause) in at_risk {
                    tr {
                        td { (reservation_link(*reservation, name)) }
                        td { (state_badge(booking)) }
                        td { (times(booking.arrival, booking.deadline, zone)) }
                        td.prose { (trouble(booking)) @if let Some(cause) = cause { small { (local_sentence(cause, zone)) } } }
                    }
                }
            }))
            @if (listed as usize) < *at_risk_count {
                @let next = PlanQuery { risks_skipped: listed, ..here.clone() };
                p { a.button href={ (next.link()) "#at-risk" } { (at_risk_count - listed as usize) " more" } }
            }
        }
    }
}

fn trouble(booking: &OccurrenceView) -> &'static str {
    if !booking.state.is_placed() {
        "It has no room, and is booked again if some comes free."
    } else if booking.at_risk {
        "Its run may not end in time."
    } else {
        "It is smaller than its estimate, which does not fit."
    }
}

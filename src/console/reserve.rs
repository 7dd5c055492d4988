//! The form that books a pipeline's estimate, and its preview.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::parts::{local_sentence, repeats, reservation_link, sentence, time, times};
use super::pipeline::{PipelinePage, PipelineQuery};
use super::plan;
use crate::api::booking::{Repeat, ReservationRequest};
use crate::api::calendar::PlanView;
use crate::api::reservations::ReservationView;
use crate::model::time::{HOUR, MINUTE, SECOND, Timestamp, Zone};
use crate::model::{InvalidInput, Millis, Schedule, Window, invalid, word};
use crate::plan::{NoPlace, NoRoom, Placement};
use crate::words::length;

/// As a `datetime-local` field has it.
const LOCAL: &str = "%Y-%m-%dT%H:%M:%S";
const SHORTFALLS_SHOWN: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum When {
    #[default]
    Once,
    Schedule,
    Cron,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Form {
    when: When,
    arrival: String,
    deadline: String,
    cron: String,
    due: String,
    queue: String,
    placement: Placement,
    or_less: bool,
    /// Without it, this is a preview.
    pub book: bool,
}

pub(crate) enum Preview {
    /// With the plan around it.
    Fits(Box<ReservationView>, Box<PlanView>),
    AlreadyBooked(Box<ReservationView>),
    NoRoom(Box<NoRoom>),
    Invalid(String),
}

impl Form {
    /// For the next run that is due, by its deadline or else with time to spare, in the queue of the last.
    pub fn new(view: &PipelinePage, now: Millis, zone: &Zone) -> Self {
        let due = view
            .pipeline
            .schedule
            .as_ref()
            .map_or(now - now % MINUTE, |schedule| schedule.upcoming.0);
        let lasts = view.estimate.as_ref().map_or(0, |estimate| estimate.skyline.span().end);
        let own = view.deadline.as_ref().and_then(|deadline| deadline.repeat.as_ref());
        let ends = own.and_then(|own| own.deadline_near(due..due + HOUR));
        let ends = ends.filter(|ends| *ends > due);
        Self {
            arrival: zone.format(due, LOCAL),
            deadline: zone.format(ends.unwrap_or(due + HOUR.max(2 * lasts + MINUTE)), LOCAL),
            due: match own.and_then(|own| own.window).zip(ends) {
                Some((Window::Within(length), _)) => length.to_string(),
                Some((Window::By(_), ends)) => zone.format(ends, "%H:%M"),
                None => String::new(),
            },
            queue: own_queue(view).unwrap_or_default().into(),
            ..Self::default()
        }
    }

    pub fn request(
        &self,
        query: &PipelineQuery,
        schedule: Option<&Schedule>,
        zone: &Zone,
    ) -> Result<ReservationRequest, InvalidInput> {
        let instant = |what, text: &str| {
            // A browser leaves out seconds that are zero.
            let wall = format!("{text}Z").parse::<Timestamp>().or(format!("{text}:00Z").parse());
            let wall = wall.map_err(|_| invalid!("“{what}” needs a date and a time"))?;
            Ok::<_, InvalidInput>(Some(Timestamp(zone.instant(wall.0, 0))))
        };
        let request = ReservationRequest {
            pipeline: Some(query.name.clone()),
            queue: Some(self.queue.clone()).filter(|queue| !queue.is_empty()),
            placement: Some(self.placement),
            or_less: Some(self.or_less),
            estimate: query.options(),
            ..ReservationRequest::default()
        };
        if self.when == When::Once {
            let (arrival, deadline) =
                (instant("Arrives", &self.arrival)?, instant("Must end by", &self.deadline)?);
            return Ok(ReservationRequest { arrival, deadline, ..request });
        }
        let due = Some(self.due.trim()).filter(|due| !due.is_empty());
        let (by, within) = match due {
            Some(clock) if clock.contains(':') => (Some(clock.parse()?), None),
            length => (None, length.map(str::parse).transpose()?),
        };
        let cron = (self.when == When::Cron).then(|| self.cron.trim().parse()).transpose()?;
        let repeat = match (self.when, schedule) {
            (When::Schedule, None) => return Err("it has no schedule, so give a cron line".into()),
            // It keeps its own zone, or it would be an hour off whenever either clock changes.
            (When::Schedule, Some(schedule)) => {
                let by = by.map(|by| {
                    let due = Window::By(by).end(schedule.upcoming.0, zone);
                    schedule.timezone.format(due, "%H:%M").parse()
                });
                Repeat { by: by.transpose()?, within, ..Repeat::default() }
            }
            _ => Repeat { cron, by, within, timezone: Some(zone.clone()), ..Repeat::default() },
        };
        Ok(ReservationRequest { repeat: Some(repeat), ..request })
    }

    pub fn draw(
        &self,
        view: &PipelinePage,
        queues: &[String],
        outcome: Option<Preview>,
        zone: &Zone,
        now: Millis,
    ) -> Markup {
        let choice = |when: When, label: &str| {
            html! {
                label.inline {
                    input type="radio" name="when" value=(word(when)) checked[self.when == when];
                    (label)
                }
            }
        };
        let placements = [
            (Placement::LowestCost, "Where the plan stays lowest"),
            (Placement::Earliest, "As early as possible"),
            (Placement::Latest, "As late as possible"),
            (Placement::OnArrival, "On arrival, or not at all"),
        ];
        html! {
            // A field that is hidden must not block it, so only the server checks them.
            form.reserve novalidate method="post" action=(view.query.to("/pipeline", "reserve")) {
                fieldset {
                    legend.unseen { "When" }
                    (choice(When::Once, "Once"))
                    @if view.pipeline.schedule.is_some() {
                        (choice(When::Schedule, "On its schedule"))
                    }
                    (choice(When::Cron, "On a cron line"))
                }
                div.fields {
                    label.once {
                        "Arrives" input type="datetime-local" step="1" name="arrival" value=(self.arrival);
                    }
                    label.once {
                        "Must end by" input type="datetime-local" step="1" name="deadline"
                        value=(self.deadline);
                    }
                    label.cron {
                        "Cron line" input name="cron" value=(self.cron) placeholder="0 2 * * *";
                    }
                    label.repeats {
                        "Each is due by, or within"
                        input name="due" value=(self.due) placeholder="06:00, or 4h";
                    }
                    label {
                        "Queue"
                        select name="queue" {
                            @for queue in queues {
                                option value=(queue) selected[*queue == self.queue] { (queue) }
                            }
                        }
                    }
                    label {
                        "Placed"
                        select name="placement" {
                            @for (placement, label) in placements {
                                @let chosen = placement == self.placement;
                                option value=(word(placement)) selected[chosen] {
                                    (label)
                                }
                            }
                        }
                    }
                }
                label.inline {
                    input type="checkbox" name="or_less" value="true" checked[self.or_less];
                    "If it does not all fit, book the beginning"
                }
                p.muted {
                    "Times are in " (zone) "."
                    @if let Some(own) = own_queue(view).filter(|own| queues.iter().all(|one| one != own)) {
                        " Its last run was in queue " (own) ", which cannot be booked here."
                    }
                }
                div.buttons {
                    button { "Preview" } button.primary name="book" value="true" { "Reserve" }
                }
            }
            @if let Some(outcome) = outcome { (outcome.draw(zone, now)) }
        }
    }
}

/// That of its newest run. YARN's logs give a queue's path from the root.
fn own_queue(view: &PipelinePage) -> Option<&str> {
    view.newest.first()?.jobs[0].job.queue.as_deref()?.rsplit('.').next()
}

impl Preview {
    fn draw(self, zone: &Zone, now: Millis) -> Markup {
        match self {
            Self::Fits(booked, around) => html! {
                @let all_fit = booked.shortfalls.is_empty();
                div.notice.good[all_fit].warn[!all_fit] role="status" {
                    @if !all_fit { "It would be booked, but not every run fits" }
                    @else if booked.current.undersized { "Its beginning fits" } @else { "It fits" }
                    @if let Some(repeat) = &booked.repeat { ". It repeats " (repeats(repeat, booked.current.arrival, zone)) ". First" }
                    ": " (times(booked.current.start, booked.current.end, zone))
                    ". Nothing is booked yet."
                    @let (first, rest) = booked.shortfalls.split_at(booked.shortfalls.len().min(SHORTFALLS_SHOWN));
                    ul { @for line in first.iter().chain(&booked.warnings) { li { (local_sentence(line, zone)) } } }
                    @if !rest.is_empty() {
                        details {
                            summary { "Later runs that do not fit" }
                            ul { @for line in rest { li { (local_sentence(line, zone)) } } }
                        }
                    }
                }
                (plan::chart(&around, Some(&booked.current), zone, now))
            },
            Self::AlreadyBooked(earlier) => html! {
                p.notice role="status" {
                    "This is already booked, as " (reservation_link(earlier.id.unwrap_or_default(), earlier.title())) "."
                }
            },
            Self::NoRoom(why) => refusal(&why, zone),
            Self::Invalid(why) => {
                html! { p.notice.bad role="alert" { (local_sentence(&why, zone)) } }
            }
        }
    }
}

fn refusal(why: &NoRoom, zone: &Zone) -> Markup {
    let NoRoom { queue, arrival, miss, competing, overlaps_itself, earliest } = why;
    html! {
        div.notice.bad role="alert" {
            strong {
                "No room in " (queue)
                @if let Some(arrival) = arrival { " for the run of " (time(arrival.0, zone)) }
            }
            ul {
                li { @match miss {
                    NoPlace::Short(short) => {
                        "It needs " (short.describe(&short.needed))
                        " from " (times(short.from, short.to, zone))
                        ", and has " (short.describe(&short.available)) (short.limit.qualifier()) "."
                    },
                    NoPlace::Window { needed, available } => {
                        "It lasts " (length(needed.0)) ", and has only " (length(available.0))
                        " until its deadline."
                    },
                    other => (sentence(&other.to_string())),
                } }
                @if *overlaps_itself { li { "Its own occurrences overlap, and hold some of that room." } }
                @for other in competing {
                    li {
                        (reservation_link(other.reservation, &other.name)) " has that room from "
                        (times(other.start, other.end, zone)) "."
                    }
                }
                @if let Some(when) = earliest {
                    // Rounded outwards, so that these times are accepted.
                    @let [start, end] = [when.start.0, when.end.0 + SECOND - 1].map(|at| zone.format(at, "%-d %b %Y, %H:%M:%S"));
                    li { "The earliest that it could run is " time { (start) } " to " time { (end) } "." }
                }
            }
        }
    }
}

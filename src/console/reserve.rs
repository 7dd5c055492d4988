//! The form that books a pipeline's estimate, and its preview.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::parts::{local_sentence, reservation_link, sentence, time, times};
use super::pipeline::{PipelinePage, PipelineQuery};
use super::plan;
use crate::api::booking::{Repeat, ReservationRequest};
use crate::api::calendar::PlanView;
use crate::api::reservations::ReservationView;
use crate::estimate::Options;
use crate::model::time::{HOUR, MINUTE, Timestamp, Zone};
use crate::model::{InvalidInput, Millis, invalid, word};
use crate::plan::{NoPlace, NoRoom, Placement};
use crate::words::length;

/// As a `datetime-local` field has it.
const LOCAL: &str = "%Y-%m-%dT%H:%M";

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
    /// Drawn when the form is first shown, so that sending it twice books once.
    nonce: String,
    /// Without it, this is a preview.
    pub book: bool,
}

pub(crate) enum Preview {
    /// With the plan around it.
    Fits(Box<ReservationView>, Box<PlanView>),
    NoRoom(Box<NoRoom>),
    Invalid(String),
}

impl Form {
    /// For the next run that is due, with time to spare.
    pub fn new(view: &PipelinePage, now: Millis, zone: &Zone) -> Self {
        let due = view.pipeline.schedule.as_ref().map_or(now, |schedule| schedule.upcoming.0);
        let lasts = view.estimate.as_ref().map_or(0, |estimate| estimate.skyline.span().end);
        Self {
            arrival: zone.format(due, LOCAL),
            deadline: zone.format(due + HOUR.max(2 * lasts + MINUTE), LOCAL),
            nonce: format!("{:016x}", fastrand::u64(..)),
            ..Self::default()
        }
    }

    pub fn request(
        &self,
        query: &PipelineQuery,
        zone: &Zone,
    ) -> Result<ReservationRequest, InvalidInput> {
        let instant = |what, text: &str| {
            let wall = format!("{text}:00Z").parse::<Timestamp>();
            let wall = wall.map_err(|_| invalid!("the {what} needs a date and a time"))?;
            Ok::<_, InvalidInput>(Some(Timestamp(zone.instant(wall.0, 0))))
        };
        let fields = serde_json::to_vec(&(self, query)).unwrap_or_default();
        let request = ReservationRequest {
            pipeline: Some(query.name.clone()),
            queue: Some(self.queue.clone()).filter(|queue| !queue.is_empty()),
            placement: Some(self.placement),
            or_less: Some(self.or_less),
            estimate: Options { confidence: query.confidence, ..Options::default() },
            key: Some(format!("console-{}", hex::encode(&Sha256::digest(fields)[..12]))),
            ..ReservationRequest::default()
        };
        if self.when == When::Once {
            let (arrival, deadline) =
                (instant("arrival", &self.arrival)?, instant("deadline", &self.deadline)?);
            return Ok(ReservationRequest { arrival, deadline, ..request });
        }
        let due = Some(self.due.trim()).filter(|due| !due.is_empty());
        let (by, within) = match due {
            Some(clock) if clock.contains(':') => (Some(clock.parse()?), None),
            length => (None, length.map(str::parse).transpose()?),
        };
        let cron = (self.when == When::Cron).then(|| self.cron.trim().parse()).transpose()?;
        let repeat = Repeat { cron, by, within, timezone: Some(zone.clone()), ..Repeat::default() };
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
        ];
        html! {
            form.reserve method="post" action=(view.query.to("/pipeline", "reserve")) {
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
                        "Arrives" input type="datetime-local" name="arrival" value=(self.arrival);
                    }
                    label.once {
                        "Must end by" input type="datetime-local" name="deadline"
                        value=(self.deadline);
                    }
                    label.cron {
                        "Cron line" input name="cron" value=(self.cron) placeholder="0 2 * * *";
                    }
                    label.repeats {
                        "Each is due by, or within"
                        input name="due" value=(self.due) placeholder="06:00, 4h, or the next run";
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
                input type="hidden" name="nonce" value=(self.nonce);
                div.buttons {
                    button { "Preview" } button.primary name="book" value="true" { "Reserve" }
                }
            }
            @if let Some(outcome) = outcome { (outcome.draw(zone, now)) }
        }
    }
}

impl Preview {
    fn draw(self, zone: &Zone, now: Millis) -> Markup {
        match self {
            Self::Fits(booked, around) => html! {
                p.notice.good role="status" {
                    @if booked.current.undersized { "Its beginning fits" } @else { "It fits" }
                    @if let Some(repeat) = &booked.repeat { ", " (repeat) ". First" }
                    ": " (times(booked.current.start, booked.current.end, zone))
                    ". Nothing is booked yet."
                }
                (plan::chart(&around, Some(&booked.current), zone, now))
            },
            Self::NoRoom(why) => refusal(&why, zone),
            Self::Invalid(why) => {
                html! { p.notice.bad role="alert" { (local_sentence(&why, zone)) } }
            }
        }
    }
}

fn refusal(NoRoom { queue, arrival, miss, competing, earliest }: &NoRoom, zone: &Zone) -> Markup {
    html! {
        div.notice.bad role="alert" {
            strong {
                "No room in " (queue)
                @if let Some(arrival) = arrival { " for the run of " (time(arrival.0, zone)) }
            }
            ul {
                li { @match miss {
                    NoPlace::Short(short) => {
                        @let (needed, free) = short.amounts();
                        "It needs " (needed) " from " (times(short.from, short.to, zone))
                        ", and has " (free) (short.limit.qualifier()) "."
                    },
                    NoPlace::Window { needed, available } => {
                        "It lasts " (length(needed.0)) ", and has only " (length(available.0))
                        " until its deadline."
                    },
                    other => (sentence(&other.to_string())),
                } }
                @for other in competing {
                    li {
                        (reservation_link(other.reservation, &other.name)) " has that room from "
                        (times(other.start, other.end, zone)) "."
                    }
                }
                @if let Some(when) = earliest {
                    li {
                        "The earliest that it could run is " (times(when.start, when.end, zone)) "."
                    }
                }
            }
        }
    }
}

//! Says why an application waits.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::offer::{Wait, total};
use super::queues::{Account, Share};
use super::{AskId, Rises, Scheduler};
use crate::model::time::Timestamp;
use crate::model::{ApplicationId, Millis, Resources};

const MAX_EXPLAINED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    /// Its reservation has not started.
    ReservationNotStarted,
    /// Other containers have been given notice to make way for it.
    Preempting,
    /// Its queue, or one above it, is at its maximum.
    QueueLimit,
    UserLimit,
    /// The nodes that could run it are lost, draining or gone.
    NodesUnavailable,
    /// The nodes that could run it are busy.
    NoRoom,
    /// It is passing up room, in the hope of the hosts or racks that it named.
    Locality,
    /// It would still be running when a reservation needs the room.
    WouldBePreempted,
    /// A long line of similar work is ahead of it.
    InLine,
}

/// A request with containers still to come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Waiting {
    /// Which of the application's requests, counted from 0.
    pub request: usize,
    pub containers: u64,
    pub resources: Resources,
    pub reason: Reason,
    pub detail: String,
    /// When the reason will pass, or be looked at again, if that is known.
    pub until: Option<Timestamp>,
}

impl Scheduler {
    /// For a live application's first waiting requests. It is true just after a pass.
    pub fn explain(&self, application: ApplicationId, rises: Rises) -> Vec<Waiting> {
        let Some(live) = self.applications.get(&application) else { return Vec::new() };
        let asks = live.application.asks.iter().zip(&live.progress).enumerate();
        let waiting =
            asks.filter_map(|(index, (ask, progress))| Some((index, ask, progress.kind.as_ref()?)));
        let explained = waiting.take(MAX_EXPLAINED).map(|(index, ask, kind)| {
            let (reason, mut detail, until) = self.diagnose(AskId { application, index }, rises);
            if let ahead @ 1.. = self.lines[kind].range(..live.turn).count() {
                detail += &format!("; applications with the same need that go first: {ahead}");
            }
            let (containers, resources) = (ask.waiting, ask.request.resources.clone());
            Waiting {
                request: index,
                containers,
                resources,
                reason,
                detail,
                until: until.map(Timestamp),
            }
        });
        explained.collect()
    }

    fn diagnose(&self, id: AskId, rises: Rises) -> (Reason, String, Option<Millis>) {
        let (ask, progress) = self.ask_of(id);
        let room = self
            .active_nodes(ask, progress)
            .map(|at| ask.request.resources.count_in(self.nodes[at].capacity()));
        if room.sum::<u64>() < ask.least() {
            let detail = "the nodes that could run it are lost, draining or gone".into();
            return (Reason::NodesUnavailable, detail, None);
        }
        if let Some(until) = self.booking_begins(id) {
            let detail = format!("its reservation starts at {}", Timestamp(until));
            return (Reason::ReservationNotStarted, detail, Some(until));
        }
        if let Some(clearing) = self.clearings.iter().find(|clearing| clearing.ask == id) {
            let (count, due) = (progress.promised, Timestamp(clearing.due_ms));
            let detail = format!("other work has until {due} to make way for {count} of them");
            return (Reason::Preempting, detail, Some(due.0));
        }
        match self.offer(id, 1, rises) {
            Err(Wait::QueueLimit(at)) => {
                let Share { queue, used, maximum, held, .. } = &self.queues.shares[at];
                let detail = match ask.request.resources.count_in(maximum) < ask.least() {
                    true => format!("it needs more than the maximum of queue {queue:?}, {maximum}"),
                    false => format!(
                        "queue {queue:?} uses {used} of its maximum of {maximum}{}",
                        kept(held)
                    ),
                };
                (Reason::QueueLimit, detail, None)
            }
            Err(Wait::UserLimit) => {
                let Account { used, kept: held, .. } = &self.queues.accounts[progress.account];
                let limit = self.queues.user_limit(progress.share, &Resources::default());
                let limit = limit.unwrap_or_default();
                (
                    Reason::UserLimit,
                    format!("its user has {used}, and may have {limit}{}", kept(held)),
                    None,
                )
            }
            Err(Wait::Locality { until }) => {
                let detail = format!(
                    "the hosts or racks that it prefers are full; it looks further from {}",
                    Timestamp(until)
                );
                (Reason::Locality, detail, Some(until))
            }
            Err(Wait::Rise { at, until }) => {
                let detail = format!(
                    "it would not end before {}, when reservations need the room",
                    Timestamp(at)
                );
                (Reason::WouldBePreempted, detail, Some(until))
            }
            Err(Wait::NoRoom | Wait::Booking { .. } | Wait::Preemption) => self.diagnose_room(id),
            Ok(_) => (Reason::InLine, "there is room, but it is not yet its turn".into(), None),
        }
    }

    fn diagnose_room(&self, id: AskId) -> (Reason, String, Option<Millis>) {
        let (ask, progress) = self.ask_of(id);
        let size = &ask.request.resources;
        let (mut idle, mut free) = (0, 0);
        for node in self.active_nodes(ask, progress).map(|at| &self.nodes[at]) {
            idle += size.count_in(&node.idle());
            free += size.count_in(&node.free());
        }
        let mut detail = match ask.least() {
            1 => "no node that it may use has room".into(),
            gang => format!("the gang needs {gang} at once, and there is room for {free}"),
        };
        let mut until = None;
        if let Some(hold) =
            self.holds.values().find(|hold| hold.ask == id && !hold.spots.is_empty())
        {
            let first = &self.nodes[hold.spots[0].0].name;
            detail += &match total(&hold.spots) {
                1 => format!("; room that falls free on {first} is held for it"),
                _ => "; room that falls free is held for it".into(),
            };
            until = Some(hold.ready_ms).filter(|ready| *ready > self.now);
        } else if idle > free {
            detail += "; some idle room is held for other work";
        }
        if let Some(id) = self.applications[&id.application].application.booking {
            let booked = &self.bookings[&id];
            let level = booked.skyline.at(self.now);
            detail +=
                &format!("; its reservation has {level} booked now, and uses {}", booked.used);
        }
        if let Some(since) =
            self.starved_ms.get(&progress.share).filter(|_| self.owed_by_queue(id) > 0)
        {
            let at = since + self.cluster.timing.starvation_timeout.0;
            detail += &format!(
                "; its queue is below its guarantee, so borrowers get notice at {}",
                Timestamp(at)
            );
            until = Some(at);
        }
        (Reason::NoRoom, detail, until)
    }
}

fn kept(held: &Resources) -> String {
    if *held == Resources::default() {
        String::new()
    } else {
        format!(", with {held} held for what comes first")
    }
}

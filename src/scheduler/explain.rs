//! Says why an application waits.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Rises;
use super::pass::{Blocker, Holds, Preemptions, Starvation, owed_by_queue, propose};
use super::state::{AskId, AskView, ClusterState, PartitionQueue, total};
use crate::model::time::{Duration, Timestamp};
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

/// A reason, the same in words, and when it will pass or be looked at again.
type Diagnosis = (Reason, String, Option<Millis>);

/// The parts of the scheduler that can make an ask wait. Its answers are true just after a pass.
pub(super) struct Explainer<'a> {
    pub state: &'a ClusterState,
    pub holds: &'a Holds,
    pub preemptions: &'a Preemptions,
    pub starvation: &'a Starvation,
    pub rises: Rises<'a>,
}

impl Explainer<'_> {
    /// For a live application's first waiting requests.
    pub fn explain(&self, application: ApplicationId) -> Vec<Waiting> {
        let together = self.state.applications()[application].application.waits_together();
        let explained = self.state.waiting_asks(application).take(MAX_EXPLAINED).map(|id| {
            let (ask, in_line) =
                (self.state.ask(id), if together { AskId::joint(application) } else { id });
            let (reason, mut detail, until) = self.diagnose(self.state.ask(in_line));
            if let ahead @ 1.. = self.state.pending().applications_ahead(in_line) {
                detail += &format!("; applications with the same need that go first: {ahead}");
            }
            detail +=
                &self.mention_deadline(ask).map(|note| format!("; {note}")).unwrap_or_default();
            Waiting {
                request: id.index,
                containers: ask.waiting,
                resources: ask.size.clone(),
                reason,
                detail,
                until: until.map(Timestamp),
            }
        });
        explained.collect()
    }

    /// How deadlines, and the earlier runs that they are judged by, decide an ask's place in line.
    fn mention_deadline(&self, ask: AskView) -> Option<String> {
        let (now, own) =
            (self.state.now(), &self.state.applications()[ask.id.application].application);
        let Some(due) = own.deadline_ms.map(Timestamp) else {
            let is_behind = self.state.pending().urgent_asks(ask.queue).next().is_some();
            return is_behind.then(|| "work that can meet its deadline goes first".into());
        };
        Some(match own.profile {
            _ if due.0 <= now => format!("it was due at {due}, so it waits as ordinary work"),
            Some(profile) if !own.is_urgent(now) => format!(
                "by its earlier runs it needs at least {}, too long to end by {due}, so it waits \
                 as ordinary work",
                Duration(profile.shortest_job_ms)
            ),
            Some(profile) => format!(
                "it is due at {due}, and goes ahead of ordinary work and larger runs; by its \
                 earlier runs it may take {}",
                Duration(profile.length_ms)
            ),
            None => format!("it is due at {due}, and goes ahead of ordinary work and larger runs"),
        })
    }

    fn diagnose(&self, ask: AskView) -> Diagnosis {
        let (nodes, queues) = (self.state.nodes(), self.state.queues());
        let lacks_nodes = |member: AskView| {
            let usable = nodes.usable(member.partition, member.request);
            usable.map(|id| member.size.count_in(nodes[id].capacity())).sum::<u64>() < member.least
        };
        if self.state.members(ask).into_iter().any(lacks_nodes) {
            let detail = "the nodes that could run it are lost, draining or gone".into();
            return (Reason::NodesUnavailable, detail, None);
        }
        if let Some(until) = self.state.guarantees().future_start(ask, self.state.now()) {
            let detail = format!("its reservation starts at {}", Timestamp(until));
            return (Reason::ReservationNotStarted, detail, Some(until));
        }
        if let Some(preemption) = self.preemptions.iter().find(|own| own.ask == ask.id) {
            let count = if ask.id.is_joint() { "all".into() } else { ask.promised.to_string() };
            let due = Timestamp(preemption.due_ms);
            let detail = format!("other work has until {due} to make way for {count} of them");
            return (Reason::Preempting, detail, Some(due.0));
        }
        match propose(self.state, ask.id, 1, self.rises) {
            Err(Blocker::QueueLimit(id)) => {
                let PartitionQueue { name, used, maximum, held, .. } = &queues[id];
                let detail = if ask.size.count_in(maximum) < ask.least {
                    format!("it needs more than the maximum of queue {name:?}, {maximum}")
                } else {
                    let held = mention_held(held);
                    format!("queue {name:?} uses {used} of its maximum of {maximum}{held}")
                };
                (Reason::QueueLimit, detail, None)
            }
            Err(Blocker::UserLimit) => {
                let account = &queues[ask.account];
                let limit = queues.user_limit(ask.queue, &Resources::default()).unwrap_or_default();
                let (used, held) = (&account.used, mention_held(&account.set_aside()));
                let detail = format!("its user has {used}, and may have {limit}{held}");
                (Reason::UserLimit, detail, None)
            }
            Err(Blocker::Locality { until }) => {
                let detail = format!(
                    "the hosts or racks that it prefers are full; it looks further from {}",
                    Timestamp(until)
                );
                (Reason::Locality, detail, Some(until))
            }
            Err(Blocker::BookingRise { at, until }) => {
                let mut detail = format!(
                    "it would not end before {}, when reservations need the room",
                    Timestamp(at)
                );
                if let (None, Some(length)) = (ask.request.duration_ms, ask.expected_ms) {
                    detail += &format!("; by its earlier runs it may take {}", Duration(length));
                }
                (Reason::WouldBePreempted, detail, Some(until))
            }
            Err(Blocker::NoRoom | Blocker::BookingNotStarted | Blocker::Preempting) => {
                self.diagnose_no_room(ask)
            }
            Ok(_) => (Reason::InLine, "there is room, but it is not yet its turn".into(), None),
        }
    }

    fn diagnose_no_room(&self, ask: AskView) -> Diagnosis {
        let (state, nodes) = (self.state, self.state.nodes());
        let (mut idle, mut free) = (0, 0);
        for id in nodes.usable(ask.partition, ask.request) {
            idle += ask.size.count_in(&nodes[id].idle());
            free += ask.size.count_in(&nodes[id].free());
        }
        let mut detail = match ask.least {
            _ if ask.id.is_joint() => {
                format!("its first requests start together, and there is no room for {}", ask.size)
            }
            1 => "no node that it may use has room".into(),
            gang => format!("the gang needs {gang} at once, and there is room for {free}"),
        };
        let mut until = None;
        let hold = self.holds.iter().find(|hold| hold.ask == ask.id);
        if let Some((hold, first)) = hold.and_then(|hold| Some((hold, hold.nodes().next()?))) {
            let first = &nodes[first].name;
            detail += &match hold.placements.iter().map(|(_, nodes)| total(nodes)).sum() {
                1u64 => format!("; room that falls free on {first} is held for it"),
                _ => "; room that falls free is held for it".into(),
            };
            until = Some(hold.ready_ms).filter(|ready| *ready > state.now());
        } else if idle > free {
            detail += "; some idle room is held for other work";
        }
        if let Some(guarantee) = ask.booking.map(|id| &state.guarantees()[id]) {
            let (booked, used) = (guarantee.skyline.at(state.now()), &guarantee.used);
            detail += &format!("; its reservation has {booked} booked now, and uses {used}");
        }
        if let Some(at) = self.starvation.notice_ms(state, ask.queue)
            && owed_by_queue(state.queues(), ask) > 0
        {
            detail += &format!(
                "; its queue is below its guarantee, so borrowers get notice at {}",
                Timestamp(at)
            );
            until = Some(at);
        }
        (Reason::NoRoom, detail, until)
    }
}

fn mention_held(held: &Resources) -> String {
    if *held == Resources::default() {
        String::new()
    } else {
        format!(", with {held} held for what comes first")
    }
}

//! What the engine can be told to do, as data, and what it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::cluster::check_sender;
use super::{Changes, Engine, EngineError};
use crate::model::{ApplicationId, BookingId, ContainerId, MaintenanceId, Millis, ReservationId};
use crate::plan::{Accepted, Definition, Links, Maintenance, Need, StepProgress};
use crate::scheduler::{
    Application, Assignment, Cluster, Container, Ending, NodeSpec, Outcome, Request, Submission,
};

#[derive(Clone, Debug)]
pub(crate) enum Command {
    Submit(Submission),
    Ask(ApplicationId, Vec<Request>),
    Release(ApplicationId, ContainerId),
    Finish(ApplicationId, Outcome),
    /// Makes a reservation, or with `replaces` updates one.
    Reserve {
        replaces: Option<ReservationId>,
        definition: Box<Definition>,
        dry_run: bool,
    },
    Cancel(ReservationId),
    Skip(BookingId),
    Unskip(BookingId),
    Move(BookingId, Range<Millis>),
    /// Gives a reservation a new need, unless its definition is no longer the one in `was`.
    Follow {
        id: ReservationId,
        was: Arc<Definition>,
        need: Need,
    },
    /// Says how far the steps of a booking's run have got.
    Progress(BookingId, BTreeMap<String, StepProgress>),
    /// Says that a booking's run has succeeded on another cluster.
    EndEarly(BookingId),
    /// Replaces what each pipeline depends on.
    Link(Links),
    /// Replaces the bookings that other clusters have been given.
    Applied(BTreeSet<BookingId>),
    /// `ended` names each container by its id and its start.
    Heartbeat {
        node: NodeSpec,
        agent: String,
        ended: Vec<(ContainerId, Millis, Ending)>,
    },
    Drain {
        node: String,
        draining: bool,
    },
    RemoveNode(String),
    Reconfigure(Cluster),
    AddMaintenance(Maintenance),
    RemoveMaintenance(MaintenanceId),
}

pub(crate) enum Reply {
    Done,
    /// With its containers, unless it has already ended.
    Application(ApplicationId, Option<Box<(Application, Vec<Container>)>>),
    Reservation(Box<Accepted>),
    Maintenance(MaintenanceId),
    Node(NodeWork),
}

/// The commands that a node should be running, and what its agent needs to pace itself.
#[derive(Default)]
pub(crate) struct NodeWork {
    pub node: String,
    pub assignments: Vec<Assignment>,
    pub now: Millis,
    pub node_timeout_ms: Millis,
    pub agents: usize,
}

impl Engine {
    /// Applies commands in order, new nodes first, and then starts what they allow. Each reply shows
    /// the engine as it is after that.
    pub fn run(&mut self, commands: Vec<Command>) -> (Vec<Result<Reply, EngineError>>, Changes) {
        self.scheduler.join_together(commands.iter().filter_map(|command| match command {
            Command::Heartbeat { node, agent, .. } if check_sender(node, agent).is_ok() => {
                Some((node, agent.as_str()))
            }
            _ => None,
        }));
        let mut replies: Vec<_> = commands.into_iter().map(|command| self.apply(command)).collect();
        let changes = self.settle();
        replies.iter_mut().flatten().for_each(|reply| self.complete(reply));
        (replies, changes)
    }

    fn apply(&mut self, command: Command) -> Result<Reply, EngineError> {
        // The calendar hears once of all the nodes that have joined in a row.
        if !matches!(command, Command::Heartbeat { .. }) {
            self.update_supply();
        }
        let done = |()| Reply::Done;
        match command {
            Command::Submit(submission) => Ok(Reply::Application(self.submit(submission)?, None)),
            Command::Ask(id, more) => self.ask(id, more).map(|()| Reply::Application(id, None)),
            Command::Release(id, container) => self.release(id, container).map(done),
            Command::Finish(id, outcome) => {
                self.finish(id, outcome).map(|()| Reply::Application(id, None))
            }
            Command::Reserve { replaces, definition, dry_run } => {
                Ok(Reply::Reservation(self.reserve(replaces, *definition, dry_run)?.into()))
            }
            Command::Cancel(id) => self.cancel(id).map(done),
            Command::Skip(id) => self.skip(id).map(done),
            Command::Unskip(id) => self.reschedule(id, None).map(done),
            Command::Move(id, window) => self.reschedule(id, Some(window)).map(done),
            // One that was updated meanwhile has an estimate that is at least as new.
            Command::Follow { id, was, .. } if self.calendar.reservation(id)?.definition != was => {
                Ok(Reply::Done)
            }
            Command::Follow { id, need, .. } => self.follow(id, need).map(done),
            Command::Progress(id, steps) => {
                self.calendar.follow_progress(id, &steps);
                Ok(Reply::Done)
            }
            Command::EndEarly(id) => {
                self.calendar.end_early(id);
                Ok(Reply::Done)
            }
            Command::Link(links) => {
                self.calendar.set_links(links);
                Ok(Reply::Done)
            }
            Command::Applied(bookings) => {
                self.calendar.set_applied(bookings);
                Ok(Reply::Done)
            }
            Command::Heartbeat { node, agent, ended } => {
                let work = NodeWork { node: node.name.clone(), ..NodeWork::default() };
                self.heartbeat(node, agent, ended).map(|()| Reply::Node(work))
            }
            Command::Drain { node, draining } => self.drain(&node, draining).map(done),
            Command::RemoveNode(name) => self.remove_node(&name).map(done),
            Command::Reconfigure(cluster) => self.reconfigure(cluster).map(done),
            Command::AddMaintenance(window) => self.add_maintenance(window).map(Reply::Maintenance),
            Command::RemoveMaintenance(id) => self.remove_maintenance(id).map(done),
        }
    }

    /// Fills in what is known only once containers have been placed.
    fn complete(&self, reply: &mut Reply) {
        let scheduler = &self.scheduler;
        match reply {
            Reply::Application(id, live) => {
                *live = scheduler.application(*id).map(|application| {
                    Box::new((application.clone(), scheduler.containers_of(*id).cloned().collect()))
                });
            }
            Reply::Node(work) => *work = self.work_of(std::mem::take(&mut work.node), self.now),
            Reply::Done | Reply::Reservation(_) | Reply::Maintenance(_) => {}
        }
    }
}

//! Joins the plans to the scheduler: commands in, events out.
//!
//! The engine reads no clock and does no I/O. Its driver calls [`Engine::advance`] with the time,
//! gives commands, stores what [`Engine::settle`] returns, and only then replies. A refused command
//! changes nothing.

mod applications;
mod cluster;
mod refusal;
mod reservations;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(crate) use refusal::Refusal;

use crate::model::{ApplicationId, ContainerId, Millis, ReservationId, Resources, Skyline};
use crate::plan::{Plan, Reservation};
use crate::scheduler::{Application, Cluster, Container, Event, NodeRecord, Scheduler};

/// What the engine needs to go on after a restart.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub nodes: Vec<NodeRecord>,
    /// Those that are neither cancelled nor closed.
    pub reservations: Vec<Reservation>,
    /// Those that have not ended, each with its live containers.
    pub applications: Vec<(Application, Vec<Container>)>,
    pub last_reservation: ReservationId,
    pub last_application: ApplicationId,
    pub last_container: ContainerId,
}

/// What has happened since the last call, in order.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub cluster: Option<Cluster>,
    pub reservations: Vec<Reservation>,
    pub events: Vec<Event>,
}

type Plans = BTreeMap<String, Plan>;

#[derive(Debug)]
pub(crate) struct Engine {
    now: Millis,
    plans: Plans,
    /// The open reservations. Each is booked in its queue's plan.
    reservations: BTreeMap<ReservationId, Reservation>,
    closing: BTreeSet<(Millis, ReservationId)>,
    scheduler: Scheduler,
    last_reservation: ReservationId,
    last_application: ApplicationId,
    changes: Changes,
}

impl Engine {
    /// Fails, rather than drop anything, if `cluster` lacks a queue that is in use.
    pub fn restore(cluster: Cluster, snapshot: Snapshot, now: Millis) -> Result<Self, String> {
        let Snapshot { nodes, applications, last_container, .. } = snapshot;
        let mut engine = Self {
            now,
            plans: BTreeMap::new(),
            reservations: BTreeMap::new(),
            closing: BTreeSet::new(),
            scheduler: Scheduler::restore(cluster, nodes, applications, last_container, now)?,
            last_reservation: snapshot.last_reservation,
            last_application: snapshot.last_application,
            changes: Changes::default(),
        };
        engine.resize_plans();
        for reservation in snapshot.reservations {
            let id = reservation.id;
            engine.open(reservation).map_err(|refusal| format!("reservation {id}: {refusal}"))?;
        }
        engine.advance(now);
        Ok(engine)
    }

    /// Moves time on. A clock that steps back is ignored until it catches up.
    pub fn advance(&mut self, now: Millis) {
        self.now = self.now.max(now);
        self.scheduler.advance(self.now);
        while let Some(&(_, id)) = self.closing.first().filter(|(at, _)| *at <= self.now) {
            self.close(id);
        }
    }

    /// Starts whatever the commands so far allow, and returns all that has changed.
    pub fn settle(&mut self) -> Changes {
        self.scheduler.lose_silent_nodes();
        self.resize_plans();
        self.scheduler.schedule(&|label, window| rises(&self.plans, label, window));
        Changes { events: self.scheduler.take_events(), ..std::mem::take(&mut self.changes) }
    }

    /// When to advance and settle next, if no command comes first.
    pub fn next_wake(&self) -> Option<Millis> {
        self.scheduler.next_wake()
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// For questions. Commands go through the engine.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }
}

fn rises(plans: &Plans, label: Option<&str>, window: Range<Millis>) -> Vec<(Millis, Resources)> {
    let loads = || plans.values().filter(|_| label.is_none()).map(Plan::load);
    let starts = |load: &Skyline| -> Vec<_> {
        load.overlapping(window.clone())
            .map(|(when, _)| when.start)
            .filter(|at| window.contains(at) && !load.at(*at).fits_in(&load.at(at - 1)))
            .collect()
    };
    let moments: BTreeSet<_> = loads().flat_map(starts).collect();
    let booked = |at| loads().fold(Resources::default(), |sum, load| sum.plus(&load.at(at)));
    moments.into_iter().map(|at| (at, booked(at))).collect()
}

#[cfg(test)]
mod tests;

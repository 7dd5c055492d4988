//! Joins the calendar to the scheduler: commands in, events out.
//!
//! The engine reads no clock and does no I/O. Its driver calls [`Engine::advance`] with the time,
//! gives [`Command`]s to [`Engine::run`], stores the changes that this returns, and only then
//! replies. A refused command changes nothing.

mod applications;
mod cluster;
mod command;
mod error;
mod reservations;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use command::{Command, NodeWork, Reply};
pub(crate) use error::EngineError;

use crate::model::{ApplicationId, BookingId, ContainerId, MaintenanceId, Millis, ReservationId};
use crate::plan::{Calendar, CalendarRecords, Links, Maintenance, Slice};
use crate::scheduler::{Application, Cluster, Container, Event, NodeRecord, Outcome, Scheduler};

/// What the engine needs to go on after a restart.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub nodes: Vec<NodeRecord>,
    pub maintenance: BTreeMap<MaintenanceId, Maintenance>,
    /// The reservations that are not over, and those whose past bookings count towards averages.
    pub calendar: CalendarRecords,
    pub links: Links,
    /// The bookings that another cluster has been given.
    pub applied: BTreeSet<BookingId>,
    /// How much work on the plan to do at a time. By default, all of it.
    pub slice: Slice,
    /// Those that have not ended, each with its live containers.
    pub applications: Vec<(Application, Vec<Container>)>,
    pub last_reservation: ReservationId,
    pub last_maintenance: MaintenanceId,
    pub last_application: ApplicationId,
    pub last_container: ContainerId,
}

/// What has happened since the last call.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub cluster: Option<Cluster>,
    /// `None` for a window that was removed.
    pub maintenance: Vec<(MaintenanceId, Option<Maintenance>)>,
    pub calendar: CalendarRecords,
    /// In order.
    pub events: Vec<Event>,
}

#[derive(Debug)]
pub(crate) struct Engine {
    now: Millis,
    calendar: Calendar,
    scheduler: Scheduler,
    /// The windows that have not ended, and when the next of them begins or ends.
    maintenance: BTreeMap<MaintenanceId, Maintenance>,
    supply_changes_ms: Option<Millis>,
    /// When to see next whether a booking keeps up with its live applications.
    reviews: BTreeMap<BookingId, Millis>,
    last_maintenance: MaintenanceId,
    last_application: ApplicationId,
    changes: Changes,
}

impl Engine {
    /// Fails, rather than drop anything, if `cluster` lacks a queue that is in use.
    pub fn restore(cluster: Cluster, snapshot: Snapshot, now: Millis) -> Result<Self, EngineError> {
        let Snapshot { nodes, applications, last_container, .. } = snapshot;
        let joined: Vec<_> = applications.iter().filter_map(|(live, _)| live.booking).collect();
        let mut engine = Self {
            now,
            calendar: Calendar::restore(snapshot.calendar, snapshot.last_reservation, now),
            scheduler: Scheduler::restore(cluster, nodes, applications, last_container, now)
                .map_err(EngineError::in_use)?,
            maintenance: snapshot.maintenance,
            supply_changes_ms: None,
            reviews: BTreeMap::new(),
            last_maintenance: snapshot.last_maintenance,
            last_application: snapshot.last_application,
            changes: Changes::default(),
        };
        engine.calendar.set_slice(snapshot.slice);
        engine.calendar.set_applied(snapshot.applied);
        engine.check_reservable(engine.scheduler.cluster())?;
        engine.update_supply();
        joined.into_iter().for_each(|booking| engine.join(booking));
        engine.advance(now);
        engine.calendar.set_links(snapshot.links);
        Ok(engine)
    }

    /// Moves time on. A clock that steps back is ignored until it catches up.
    pub fn advance(&mut self, now: Millis) {
        self.now = self.now.max(now);
        self.scheduler.advance(self.now);
        // A run that ends at its deadline has met it.
        self.calendar.set_time(self.now);
        self.collect_events();
        self.calendar.close_and_roll();
        self.update_supply();
    }

    /// Starts whatever the commands so far allow, and returns all that has changed.
    pub fn settle(&mut self) -> Changes {
        self.scheduler.lose_silent_nodes();
        self.update_supply();
        self.collect_events();
        self.calendar.close_and_roll();
        self.calendar.replan();
        self.review_bookings();
        self.calendar.keep_order();
        for id in self.calendar.changed().collect::<Vec<_>>() {
            self.guarantee(id);
        }
        self.scheduler.schedule(&|label, window| self.calendar.rises(label, window));
        self.collect_events();
        Changes { calendar: self.calendar.take_changes(), ..std::mem::take(&mut self.changes) }
    }

    /// When to advance and settle next, if no command comes first.
    pub fn next_wake(&self) -> Option<Millis> {
        let wakes = [self.scheduler.next_wake(), self.calendar.next_wake(), self.supply_changes_ms];
        wakes.into_iter().flatten().chain(self.reviews.values().copied()).min()
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// Recounts what is in use from the containers and bookings, and says where the sums differ.
    pub fn mismatches(&self) -> Vec<String> {
        [self.scheduler.mismatches(), self.calendar.mismatches()].concat()
    }

    /// For questions. Commands go through the engine.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// For questions too.
    pub fn calendar(&self) -> &Calendar {
        &self.calendar
    }

    /// Takes the scheduler's events, and tells the calendar of the applications that have ended.
    fn collect_events(&mut self) {
        let events = self.scheduler.take_events();
        for event in &events {
            if let Event::Application(Application {
                booking: Some(id),
                finish: Some((_, outcome)),
                start_ms,
                ..
            }) = event
            {
                self.calendar.leave(*id, *outcome == Outcome::Succeeded && start_ms.is_some());
            }
        }
        match &mut self.changes.events {
            none if none.is_empty() => *none = events,
            earlier => earlier.extend(events),
        }
    }
}

#[cfg(test)]
mod tests;

//! Joins the plans to the scheduler: commands in, events out.
//!
//! The engine reads no clock and does no I/O. Its driver calls [`Engine::advance`] with the time,
//! gives commands, stores what [`Engine::take_changes`] returns, and only then replies. A refused
//! command changes nothing.

mod refusal;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use refusal::Refusal;

use crate::model::time::Timestamp;
use crate::model::{ApplicationId, ContainerId, Millis, ReservationId, Resources};
use crate::plan::{Definition, Placement, Plan, Reservation};
use crate::scheduler::{
    Application, Cluster, Container, Event, Exit, Guarantee, Node, Outcome, Request, Scheduler,
    Submission,
};

/// What the engine needs to go on after a restart.
#[derive(Debug)]
pub(crate) struct Snapshot {
    /// Those that are neither cancelled nor closed.
    pub reservations: Vec<Reservation>,
    /// Those that have not ended, each with its live containers.
    pub applications: Vec<(Application, Vec<Container>)>,
    pub last_reservation: ReservationId,
    pub last_application: ApplicationId,
    pub last_container: ContainerId,
}

/// What has happened since the last call, in order.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub reservations: Vec<Reservation>,
    pub events: Vec<Event>,
}

#[derive(Debug)]
pub(crate) struct Engine {
    now: Millis,
    queues: BTreeSet<String>,
    plans: BTreeMap<String, Plan>,
    /// The open reservations. Each is booked in its queue's plan.
    reservations: BTreeMap<ReservationId, Reservation>,
    closing: BTreeSet<(Millis, ReservationId)>,
    scheduler: Scheduler,
    last_reservation: ReservationId,
    last_application: ApplicationId,
    changed: Vec<Reservation>,
}

impl Engine {
    /// Fails, rather than drop anything, if `cluster` cannot honour what was already accepted.
    pub fn restore(cluster: &Cluster, snapshot: Snapshot, now: Millis) -> Result<Self, String> {
        let mut engine = Self {
            now,
            queues: cluster.queues.keys().cloned().collect(),
            plans: cluster
                .reservable()
                .map(|(name, share)| (name.clone(), Plan::new(share)))
                .collect(),
            reservations: BTreeMap::new(),
            closing: BTreeSet::new(),
            scheduler: Scheduler::new(cluster, snapshot.last_container),
            last_reservation: snapshot.last_reservation,
            last_application: snapshot.last_application,
            changed: Vec::new(),
        };
        for reservation in snapshot.reservations {
            let id = reservation.id;
            engine.open(reservation).map_err(|refusal| format!("reservation {id}: {refusal}"))?;
        }
        for (application, containers) in snapshot.applications {
            let id = application.id;
            engine
                .check_queue(&application.queue)
                .map_err(|refusal| format!("application {id}: {refusal}"))?;
            engine.scheduler.restore(application, containers, now);
        }
        engine.advance(now);
        Ok(engine)
    }

    /// Moves time on. A clock that steps back is ignored until it catches up.
    pub fn advance(&mut self, now: Millis) {
        self.now = self.now.max(now);
        self.scheduler.expire(self.now);
        while let Some(&(_, id)) = self.closing.first().filter(|(at, _)| *at <= self.now) {
            self.close(id);
        }
        self.allocate();
    }

    /// When [`Self::advance`] next has something to do for an application.
    pub fn next_wake(&self) -> Option<Millis> {
        let steps = self.in_use().filter_map(|reservation| {
            let next =
                reservation.definition.skyline.next_change(self.now - reservation.start_ms)?;
            Some(reservation.start_ms + next)
        });
        steps.chain(self.scheduler.next_expiry()).min()
    }

    pub fn take_changes(&mut self) -> Changes {
        Changes {
            reservations: std::mem::take(&mut self.changed),
            events: self.scheduler.take_events(),
        }
    }

    pub fn nodes(&self) -> &[Node] {
        self.scheduler.nodes()
    }

    /// How many containers of a size an empty cluster could give a queue's reservations, or any
    /// work if the queue has no plan.
    pub fn width(&self, queue: &str, size: &Resources) -> u64 {
        let on_nodes = self
            .nodes()
            .iter()
            .fold(0, |count, node| size.count_in(&node.capacity).saturating_add(count));
        self.plans.get(queue).map_or(on_nodes, |plan| on_nodes.min(size.count_in(plan.capacity())))
    }

    /// The queue for a caller who names none.
    pub fn default_queue(&self) -> String {
        self.queues
            .first()
            .filter(|_| self.queues.len() == 1)
            .map_or("default", String::as_str)
            .into()
    }

    pub fn reserve(&mut self, definition: Definition) -> Result<Reservation, Refusal> {
        let Definition { arrival_ms, deadline_ms, .. } = definition;
        let deadline = Timestamp(deadline_ms);
        if deadline_ms <= arrival_ms {
            return Err(Refusal::Invalid(format!(
                "the deadline, {deadline}, is not after the arrival"
            )));
        } else if deadline_ms <= self.now {
            return Err(Refusal::Invalid(format!("the deadline, {deadline}, has passed")));
        }
        let window = arrival_ms.max(self.now)..deadline_ms;
        let start_ms = (self.plan(&definition.queue)?)
            .place(&definition.skyline, window, definition.placement)
            .map_err(|cause| Refusal::NoRoom { queue: definition.queue.clone(), cause })?;
        // With one size, the peak says how many containers there are at once.
        let (sizes, peak) = (&definition.container_sizes, definition.skyline.peak());
        let at_once = |size: &Resources| Request {
            containers: if sizes.len() == 1 { size.count_in(&peak).max(1) } else { 1 },
            resources: size.clone(),
            gang: true,
            ..Request::default()
        };
        self.check_fit(&sizes.iter().map(at_once).collect::<Vec<_>>())?;
        self.last_reservation.0 += 1;
        let reservation = Reservation {
            id: self.last_reservation,
            definition,
            accepted_ms: self.now,
            start_ms,
            claimed: false,
            cancelled: false,
        };
        self.open(reservation.clone())?;
        self.changed.push(reservation.clone());
        Ok(reservation)
    }

    /// Frees a reservation's capacity. Its applications go on as ordinary work. Cancelling one
    /// that is already over does nothing.
    pub fn cancel(&mut self, id: ReservationId) -> Result<(), Refusal> {
        self.check_issued(id)?;
        if let Some(reservation) = self.close(id) {
            self.changed.push(Reservation { cancelled: true, ..reservation });
            self.allocate();
        }
        Ok(())
    }

    pub fn submit(&mut self, submission: Submission) -> Result<ApplicationId, Refusal> {
        submission.check().map_err(Refusal::Invalid)?;
        let Submission { name, queue, user, mut pipeline, reservation, priority, requests } =
            submission;
        let booked_queue = || Some(self.reservations.get(&reservation?)?.definition.queue.clone());
        let queue = queue.or_else(booked_queue).unwrap_or_else(|| self.default_queue());
        self.check_queue(&queue)?;
        Request::check_all(&requests, &[]).map_err(Refusal::Invalid)?;
        self.check_fit(&requests)?;
        if let Some(id) = reservation {
            self.check_issued(id)?;
            let booked =
                &self.reservations.get(&id).ok_or(Refusal::ReservationOver(id))?.definition;
            if booked.queue != queue {
                let message =
                    format!("reservation {id} is in queue {:?}, not {queue:?}", booked.queue);
                return Err(Refusal::Invalid(message));
            }
            pipeline.get_or_insert_with(|| booked.pipeline.clone());
            self.claim(id)?;
        }
        self.last_application.0 += 1;
        let id = self.last_application;
        self.scheduler.submit(Application {
            id,
            name,
            queue,
            user,
            pipeline,
            reservation,
            priority,
            submit_ms: self.now,
            start_ms: None,
            finish: None,
            throttled: false,
            asks: Vec::new(),
        });
        self.scheduler.ask(id, requests, self.now);
        self.advance(self.now);
        Ok(id)
    }

    /// Asks for more containers.
    pub fn ask(&mut self, id: ApplicationId, requests: Vec<Request>) -> Result<(), Refusal> {
        Request::check_all(&requests, &self.live(id)?.asks).map_err(Refusal::Invalid)?;
        self.check_fit(&requests)?;
        self.scheduler.ask(id, requests, self.now);
        self.allocate();
        Ok(())
    }

    pub fn release(&mut self, id: ApplicationId, container: ContainerId) -> Result<(), Refusal> {
        self.live(id)?;
        if self.scheduler.container(container).is_none_or(|held| held.application != id) {
            return Err(Refusal::UnknownContainer(id, container));
        }
        self.scheduler.end(container, self.now, Exit::Released);
        self.allocate();
        Ok(())
    }

    pub fn finish(&mut self, id: ApplicationId, outcome: Outcome) -> Result<(), Refusal> {
        self.live(id)?;
        self.scheduler.finish(id, self.now, outcome);
        self.allocate();
        Ok(())
    }

    /// An estimate holds only if the run starts when its booking does. So the first application
    /// moves the booking as close to this moment as the window and the plan allow.
    fn claim(&mut self, id: ReservationId) -> Result<(), Refusal> {
        if self.reservations[&id].claimed {
            return Ok(());
        }
        let mut reservation = self.close(id).ok_or(Refusal::ReservationOver(id))?;
        let Definition { queue, skyline, arrival_ms, deadline_ms, .. } = &reservation.definition;
        let plan = self.plan(queue)?;
        let waiting =
            plan.place(skyline, self.now.max(*arrival_ms)..*deadline_ms, Placement::Earliest);
        let begun = || plan.place(skyline, reservation.start_ms..*deadline_ms, Placement::Latest);
        reservation.start_ms = waiting.or_else(|_| begun()).unwrap_or(reservation.start_ms);
        reservation.claimed = true;
        self.changed.push(reservation.clone());
        self.open(reservation)
    }

    fn open(&mut self, reservation: Reservation) -> Result<(), Refusal> {
        let Definition { queue, skyline, .. } = &reservation.definition;
        self.plan(queue)?;
        if let Some(plan) = self.plans.get_mut(queue) {
            (plan.book(skyline, reservation.start_ms))
                .map_err(|cause| Refusal::NoRoom { queue: queue.clone(), cause })?;
        }
        self.closing.insert((reservation.closes_ms(), reservation.id));
        self.reservations.insert(reservation.id, reservation);
        Ok(())
    }

    fn close(&mut self, id: ReservationId) -> Option<Reservation> {
        let reservation = self.reservations.remove(&id)?;
        self.closing.remove(&(reservation.closes_ms(), id));
        let Definition { queue, skyline, .. } = &reservation.definition;
        self.plans.get_mut(queue)?.release(skyline, reservation.start_ms);
        Some(reservation)
    }

    /// The open reservations that have live applications.
    fn in_use(&self) -> impl Iterator<Item = &Reservation> {
        self.scheduler.reservations().filter_map(|id| self.reservations.get(&id))
    }

    fn allocate(&mut self) {
        let guarantees = self.in_use().map(|Reservation { id, definition, start_ms, .. }| {
            let skyline = &definition.skyline;
            (*id, Guarantee { now: skyline.at(self.now - start_ms), peak: skyline.peak() })
        });
        self.scheduler.allocate(self.now, &guarantees.collect());
    }

    fn plan(&self, queue: &str) -> Result<&Plan, Refusal> {
        self.check_queue(queue)?;
        self.plans.get(queue).ok_or_else(|| Refusal::NotReservable(queue.into()))
    }

    fn live(&self, id: ApplicationId) -> Result<&Application, Refusal> {
        let issued = (1..=self.last_application.0).contains(&id.0);
        let missing = if issued { Refusal::ApplicationOver } else { Refusal::UnknownApplication };
        self.scheduler.application(id).ok_or(missing(id))
    }

    fn check_issued(&self, id: ReservationId) -> Result<(), Refusal> {
        let issued = (1..=self.last_reservation.0).contains(&id.0);
        issued.then_some(()).ok_or(Refusal::UnknownReservation(id))
    }

    fn check_queue(&self, queue: &str) -> Result<(), Refusal> {
        self.queues.contains(queue).then_some(()).ok_or_else(|| Refusal::UnknownQueue {
            queue: queue.into(),
            known: self.queues.iter().cloned().collect(),
        })
    }

    fn check_fit(&self, requests: &[Request]) -> Result<(), Refusal> {
        match requests.iter().find(|request| !self.scheduler.could_hold(request)) {
            Some(request) => Err(Refusal::FitsNoNode {
                containers: if request.gang { request.containers } else { 1 },
                size: request.resources.clone(),
            }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;

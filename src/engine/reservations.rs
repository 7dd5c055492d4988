//! Commands about reservations.

use super::{Engine, Refusal};
use crate::model::time::{MINUTE, Timestamp};
use crate::model::{BookingId, ReservationId, Resources, Skyline};
use crate::plan::{Definition, Placement, Plan, Reservation};
use crate::scheduler::{Request, Submission};

impl Engine {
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
        sizes
            .iter()
            .try_for_each(|size| self.scheduler.check(&definition.queue, &at_once(size)))?;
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
        self.changes.reservations.push(reservation.clone());
        Ok(reservation)
    }

    /// Frees a reservation's capacity. Its applications go on as ordinary work. Cancelling one
    /// that is already over does nothing.
    pub fn cancel(&mut self, id: ReservationId) -> Result<(), Refusal> {
        self.check_issued(id)?;
        if let Some(reservation) = self.close(id) {
            self.changes.reservations.push(Reservation { cancelled: true, ..reservation });
        }
        Ok(())
    }

    /// An estimate holds only if the run starts when its booking does. So the first application
    /// moves the booking as close to this moment as the window and the plan allow.
    pub(super) fn claim(&mut self, id: BookingId) {
        let Some(mut reservation) = self.close(id.reservation) else { return };
        let Definition { queue, skyline, arrival_ms, deadline_ms, .. } = &reservation.definition;
        let plan = &self.plans[queue];
        let waiting =
            plan.place(skyline, self.now.max(*arrival_ms)..*deadline_ms, Placement::Earliest);
        let begun = || plan.place(skyline, reservation.start_ms..*deadline_ms, Placement::Latest);
        if !reservation.claimed {
            reservation.start_ms = waiting.or_else(|_| begun()).unwrap_or(reservation.start_ms);
        }
        reservation.claimed = true;
        self.changes.reservations.push(reservation.clone());
        drop(self.open(reservation));
    }

    pub(super) fn open(&mut self, reservation: Reservation) -> Result<(), Refusal> {
        let Definition { queue, skyline, .. } = &reservation.definition;
        self.plan(queue)?;
        if let Some(plan) = self.plans.get_mut(queue) {
            plan.book(skyline, reservation.start_ms);
        }
        let booking = BookingId { reservation: reservation.id, occurrence: 0 };
        self.scheduler.guarantee(
            booking,
            None,
            skyline.shifted(reservation.start_ms).unwrap_or_default(),
        );
        self.closing.insert((reservation.closes_ms(), reservation.id));
        self.reservations.insert(reservation.id, reservation);
        Ok(())
    }

    pub(super) fn close(&mut self, id: ReservationId) -> Option<Reservation> {
        let reservation = self.reservations.remove(&id)?;
        self.closing.remove(&(reservation.closes_ms(), id));
        self.scheduler.guarantee(
            BookingId { reservation: id, occurrence: 0 },
            None,
            Skyline::default(),
        );
        let Definition { queue, skyline, .. } = &reservation.definition;
        self.plans.get_mut(queue)?.release(skyline, reservation.start_ms);
        Some(reservation)
    }

    fn plan(&self, queue: &str) -> Result<&Plan, Refusal> {
        self.scheduler.check_queue(queue, None)?;
        self.plans.get(queue).ok_or_else(|| Refusal::NotReservable(queue.into()))
    }

    fn check_issued(&self, id: ReservationId) -> Result<(), Refusal> {
        let issued = (1..=self.last_reservation.0).contains(&id.0);
        issued.then_some(()).ok_or(Refusal::UnknownReservation(id))
    }

    /// The booking that a submission names, or else the one that is open for its pipeline.
    pub(super) fn booking_for(
        &self,
        submission: &Submission,
    ) -> Result<Option<BookingId>, Refusal> {
        let Submission { queue, pipeline, reservation, .. } = submission;
        let in_queue =
            |booked: &Definition| queue.as_ref().is_none_or(|queue| *queue == booked.queue);
        let found = match (reservation, pipeline) {
            (Some(id), _) => {
                self.check_issued(*id)?;
                let open = self.reservations.get(id).ok_or(Refusal::ReservationOver(*id))?;
                if !in_queue(&open.definition) {
                    let message =
                        format!("reservation {id} is in queue {:?}", open.definition.queue);
                    return Err(Refusal::Invalid(message));
                }
                Some(open)
            }
            (None, Some(pipeline)) => {
                self.reservations.values().find(|Reservation { definition, .. }| {
                    definition.pipeline == *pipeline
                        && in_queue(definition)
                        && definition.arrival_ms <= self.now + MINUTE
                })
            }
            (None, None) => None,
        };
        Ok(found.map(|open| BookingId { reservation: open.id, occurrence: 0 }))
    }

    pub(super) fn resize_plans(&mut self) {
        if self.scheduler.take_resized() {
            for (queue, _, share) in
                self.scheduler.reservable().filter(|(_, label, _)| label.is_none())
            {
                self.plans
                    .entry(queue.into())
                    .or_insert_with(|| Plan::new(share.clone()))
                    .resize(share.clone());
            }
        }
    }
}

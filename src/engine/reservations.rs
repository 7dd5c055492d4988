//! Commands about reservations, and how bookings reach the scheduler.

use std::ops::Range;

use super::{Engine, EngineError};
use crate::model::{BookingId, Millis, ReservationId, invalid};
use crate::plan::{Accepted, CalendarError, Definition, Demand, Interpreter, Need};
use crate::scheduler::{Request, Submission};

impl Engine {
    /// Makes a reservation, or with `replaces` updates one.
    pub fn reserve(
        &mut self,
        replaces: Option<ReservationId>,
        definition: Definition,
        dry_run: bool,
    ) -> Result<Accepted, EngineError> {
        let Definition { queue, label, need, .. } = &definition;
        self.scheduler.check_queue(queue, label.as_deref())?;
        let mut fits = need.usual.sizes().into_iter().map(|resources| {
            let one =
                Request { containers: 1, resources, label: label.clone(), ..Request::default() };
            self.scheduler.check_nodes(queue, &one)
        });
        match need.usual {
            Demand::Stages(Interpreter::Any, _) => fits.reduce(Result::or).unwrap_or(Ok(()))?,
            _ => fits.try_for_each(|fit| fit)?,
        }
        Ok(match replaces {
            Some(id) => self.calendar.update(id, definition, dry_run)?,
            None => self.calendar.reserve(definition, dry_run)?,
        })
    }

    pub fn cancel(&mut self, id: ReservationId) -> Result<(), EngineError> {
        Ok(self.calendar.cancel(id)?)
    }

    pub fn skip(&mut self, id: BookingId) -> Result<(), EngineError> {
        Ok(self.calendar.skip(id)?)
    }

    /// Places one occurrence in another window, or with `None` in its own again after a skip.
    pub fn reschedule(
        &mut self,
        id: BookingId,
        window: Option<Range<Millis>>,
    ) -> Result<(), EngineError> {
        Ok(self.calendar.reschedule(id, window)?)
    }

    /// Gives a reservation the latest estimate of its pipeline.
    pub fn follow(&mut self, id: ReservationId, need: Need) -> Result<(), EngineError> {
        Ok(self.calendar.follow(id, need)?)
    }

    /// The booking that a submission names, or else the one that is open for its pipeline.
    pub(super) fn booking_for(
        &self,
        submission: &Submission,
    ) -> Result<Option<BookingId>, EngineError> {
        let Submission { queue, user, pipeline, reservation, requests, .. } = submission;
        let may_join = |booked: &Definition| {
            !submission.own_bookings_only || booked.user.is_none() || booked.user == *user
        };
        let in_queue =
            |booked: &Definition| queue.as_ref().is_none_or(|queue| *queue == booked.queue);
        let Some(id) = *reservation else {
            let suits = |booked: &Definition| {
                in_queue(booked)
                    && may_join(booked)
                    && requests.iter().all(|own| own.label.is_none() || own.label == booked.label)
            };
            return Ok(pipeline
                .as_ref()
                .and_then(|pipeline| self.calendar.current_booking(pipeline, suits)));
        };
        let booked = &self.calendar.reservation(id)?.definition;
        if !may_join(booked) {
            return Err(EngineError::NotOwn(id));
        } else if !in_queue(booked) {
            return Err(CalendarError::Invalid(invalid!(
                "reservation {id} is in queue {:?}",
                booked.queue
            ))
            .into());
        }
        Ok(Some(self.calendar.booking_to_join(id)?))
    }

    /// For an application that the scheduler already has.
    pub(super) fn join(&mut self, id: BookingId) {
        self.calendar.join(id);
        self.guarantee(id);
        self.reviews.insert(id, self.now);
    }

    pub(super) fn guarantee(&mut self, id: BookingId) {
        let (label, skyline) = match self.calendar.booking(id) {
            Some((booked, booking)) if booking.joined => {
                (booked.label.as_deref(), booking.guarantee())
            }
            _ => Default::default(),
        };
        self.scheduler.set_guarantee(id, label, skyline);
    }

    /// Each looks one grace period ahead, so that no container is given notice for want of an
    /// extension that was about to be made.
    pub(super) fn review_bookings(&mut self) {
        let grace = self.scheduler.cluster().timing.preemption_grace.0;
        let changed = self.calendar.changed().filter(|id| self.calendar.has_live_applications(*id));
        self.reviews.extend(changed.map(|id| (id, self.now)));
        let at = self.now + grace;
        self.reviews.retain(|id, due| {
            if *due <= self.now {
                let live = self.calendar.has_live_applications(*id);
                let next = live.then(|| {
                    self.calendar
                        .extend_if_behind(*id, at, || self.scheduler.expected_demand(*id, at))
                });
                *due = next.flatten().map_or(Millis::MAX, |next| next - grace);
            }
            *due < Millis::MAX
        });
    }
}

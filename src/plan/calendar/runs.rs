//! Bookings while their runs go on: joined, extended, and freed.

use std::sync::Arc;

use super::{Calendar, CalendarError};
use crate::model::time::{MINUTE, SECOND, Timestamp};
use crate::model::{Amount, BookingId, Millis, ReservationId, Resources, Skyline, invalid};
use crate::plan::{Booking, BookingStatus, Definition, Demand, Placement, PlanEventKind, Shape};

/// A run may come this early, and still be taken for an occurrence's. It is never more than a tenth
/// of the window, or of the time since the arrival before.
const EARLY: Millis = MINUTE;
/// An extension is a tenth of the booking's length, but no less than this.
pub(super) const MIN_EXTENSION: Millis = 10 * SECOND;

impl Calendar {
    /// The booking for an application that names a reservation: the current one, or else the next.
    pub fn booking_to_join(&self, id: ReservationId) -> Result<BookingId, CalendarError> {
        self.reservation(id)?;
        let candidates =
            || self.bookings_of(id).filter(|booking| booking.status != BookingStatus::Skipped);
        let current =
            candidates().filter(|booking| self.has_arrived(booking)).max_by_key(|b| b.window.start);
        let next = || candidates().min_by_key(|booking| booking.window.start);
        let none = || {
            CalendarError::Invalid(invalid!(
                "every booked occurrence of reservation {id} is skipped"
            ))
        };
        current.or_else(next).map(|booking| booking.id).ok_or_else(none)
    }

    /// The booking that a pipeline's run belongs to at this moment: of those whose run is not
    /// over, the last to have arrived.
    pub fn current_booking(
        &self,
        pipeline: &str,
        suits: impl Fn(&Definition) -> bool,
    ) -> Option<BookingId> {
        let own = self.reservations_of(pipeline).filter(|own| suits(&own.definition));
        let bookings = own.flat_map(|own| self.bookings_of(own.id));
        bookings
            .filter(|booking| {
                matches!(booking.status, BookingStatus::Placed | BookingStatus::Dropped)
                    && self.has_arrived(booking)
            })
            .min_by_key(|booking| {
                (booking.status != BookingStatus::Placed, std::cmp::Reverse(booking.window.start))
            })
            .map(|booking| booking.id)
    }

    pub fn has_live_applications(&self, id: BookingId) -> bool {
        self.live.contains_key(&id)
    }

    /// Notes that an application has joined. An estimate holds only if the run starts when its booking does, so
    /// the first one moves the booking as close to this moment as the window and the plan allow.
    pub fn join(&mut self, id: BookingId) {
        *self.live.entry(id).or_default() += 1;
        if self.bookings.get(&id).is_none_or(|booking| booking.joined) {
            return;
        }
        let mut booking = Booking { joined: true, ..self.take_out(id) };
        if booking.status == BookingStatus::Placed {
            self.free(booking.window.clone());
            let (owner, same) = (self.definition(id), Demand::Whole(booking.shape.clone()));
            let partition = &self.partitions[&owner.label];
            let waiting = self.placed(&booking, &same, Placement::Earliest).map(|new| new.start_ms);
            let begun = || {
                partition.place(
                    &owner,
                    &same,
                    booking.start_ms..booking.window.end,
                    Placement::Latest,
                )
            };
            booking.start_ms =
                waiting.or_else(|_| begun().map(|(start, _)| start)).unwrap_or(booking.start_ms);
        }
        self.save(booking);
    }

    /// Notes that an application has ended. With the last job of the run, the rest of the booking is freed.
    /// One that failed frees nothing, since it will probably be tried again.
    pub fn leave(&mut self, id: BookingId, succeeded: bool) {
        let live = self.live.entry(id).or_insert(1);
        *live -= 1;
        let last = *live == 0 && self.live.remove(&id).is_some();
        if !(succeeded && self.bookings.contains_key(&id)) {
            return;
        }
        let mut booking = self.take_out(id);
        booking.jobs_done += 1;
        if last && booking.jobs_done >= self.definition(id).need.jobs {
            booking = self.finished(booking);
        }
        self.save(booking);
    }

    /// Frees the rest of a booking whose run has succeeded on another cluster.
    pub fn end_early(&mut self, id: BookingId) {
        let is_placed = |booking: &Booking| booking.status == BookingStatus::Placed;
        if self.bookings.get(&id).is_some_and(is_placed) && !self.has_live_applications(id) {
            let booking = self.take_out(id);
            let booking = self.finished(booking);
            self.save(booking);
        }
    }

    fn finished(&mut self, taken_out: Booking) -> Booking {
        self.free(self.now..taken_out.window.end);
        let shape = self.elapsed_part(&taken_out).unwrap_or_default();
        Booking { shape, status: BookingStatus::Finished, ..taken_out }
    }

    /// Extends a booking whose run, at the time `at`, will still want what the skyline has given
    /// up. Returns the next such time to look at.
    pub fn extend_if_behind(
        &mut self,
        id: BookingId,
        at: Millis,
        wanted: impl FnOnce() -> Resources,
    ) -> Option<Millis> {
        let booking = self
            .bookings
            .get(&id)
            .filter(|booking| booking.in_plan() && at < booking.window.end)?;
        let (skyline, offset) = (&booking.shape.skyline, at - booking.start_ms);
        let (level, reached) = (skyline.at(offset), skyline.window_max(0..offset + 1));
        let wanted = if reached.fits_in(&level) { reached } else { wanted().lower(&reached) };
        if wanted.fits_in(&level) {
            return skyline.next_change(offset).map(|change| booking.start_ms + change);
        }

        let step = MIN_EXTENSION.max(booking.shape.length() / 10);
        let old = self.take_out(id);
        // At best the rest of the skyline is delayed as well, since the whole run is behind.
        let tries = [(step, true), (step, false), (step / 4, false)];
        let Some(shape) =
            tries.into_iter().find_map(|(step, rest)| self.extended(&old, at, &wanted, step, rest))
        else {
            if old.at_risk {
                self.put_in(old);
            } else {
                let detail = || {
                    format!(
                        "its run is behind, and there is no room for {wanted} after {}",
                        Timestamp(at)
                    )
                };
                self.emit_for(PlanEventKind::AtRisk, id, detail);
                self.save(Booking { at_risk: true, ..old });
            }
            return Some(at + step / 4);
        };
        let next = shape.skyline.next_change(at - old.start_ms).map(|change| old.start_ms + change);
        if !old.extended {
            self.emit_for(PlanEventKind::Extended, id, || {
                format!("its run still needs {wanted} at {}", Timestamp(at))
            });
        }
        self.save(Booking {
            shape,
            status: BookingStatus::Placed,
            extended: true,
            at_risk: false,
            ..old
        });
        next
    }

    /// The part of a booking that has passed, if it was in the plan.
    pub(super) fn elapsed_part(&self, booking: &Booking) -> Option<Arc<Shape>> {
        let past = booking.shape.skyline.clipped(0..self.now - booking.start_ms);
        booking.in_plan().then(|| booking.shape.with(past).into())
    }

    /// The shape of a booking that was taken out, with `wanted` kept for `step` from `at`, if there is room.
    fn extended(
        &self,
        booking: &Booking,
        at: Millis,
        wanted: &Resources,
        step: Millis,
        rest: bool,
    ) -> Option<Arc<Shape>> {
        let (start, offset, length) =
            (booking.start_ms, at - booking.start_ms, booking.window.end - booking.start_ms);
        let mut skyline = booking.shape.skyline.clone();
        skyline.raise_to(&Skyline::constant(offset..offset + step, wanted.clone()));
        if rest {
            skyline.raise_to(&booking.shape.skyline.clipped(offset..length).shifted(step).ok()?);
        }
        let shape = booking.shape.with(skyline.clipped(0..length));

        let owner = self.definition(booking.id);
        let ahead = Demand::Whole(shape.with(shape.skyline.clipped(offset..length)).into());
        let placed = self.partitions[&owner.label].place(
            &owner,
            &ahead,
            at..start + shape.length(),
            Placement::Earliest,
        );
        placed.is_ok().then(|| shape.into())
    }

    fn has_arrived(&self, Booking { id, window, .. }: &Booking) -> bool {
        let early = window.start - self.now;
        let before = || self.definition(*id).recurrence()?.previous(window.start);
        early <= 0
            || (early <= EARLY.min((window.end - window.start) / 10)
                && before().is_none_or(|before| early <= (window.start - before) / 10))
    }
}

//! Time passes: bookings close, and the horizon rolls on. One occurrence can be skipped or moved.

use std::ops::Range;

use super::{Calendar, CalendarError, span};
use crate::model::time::{DAY, HOUR, Timestamp};
use crate::model::{BookingId, Millis, ReservationId};
use crate::plan::reservation::check_window;
use crate::plan::{Booking, BookingStatus, Demand, PlanEventKind, Reservation};

/// How far ahead occurrences are booked. It is longer than any month.
pub(super) const HORIZON: Millis = 35 * DAY;
/// No more of one reservation's are booked at a time, which shortens the horizon of short periods.
const MAX_OCCURRENCES: usize = 1000;
/// Nor more than have this many change points together, since each point is entered in the plan.
/// A daily reservation of the largest skyline still reaches the horizon.
const MAX_OPEN_POINTS: usize = 400_000;

impl Reservation {
    /// Generates its occurrences up to a horizon from `now`, beside the `open` ones that it has.
    /// If it has none, it gets the next however far away that is.
    pub(super) fn occurrences(&mut self, now: Millis, open: usize) -> Vec<Booking> {
        let most = MAX_OCCURRENCES.min(MAX_OPEN_POINTS.div_ceil(self.definition.need.points()));
        let mut new = Vec::new();
        while let Some((arrival, recurrence)) =
            self.next_arrival_ms.zip(self.definition.recurrence())
            && (arrival - HORIZON <= now || open + new.len() == 0)
            && open + new.len() < most
        {
            let window = arrival..recurrence.deadline(arrival);
            // Those that passed while no server ran are left out.
            self.next_arrival_ms =
                recurrence.arrival_from(if window.end > now { arrival + 1 } else { now });
            if window.end > now {
                self.last_occurrence += 1;
                let id = BookingId { reservation: self.id, occurrence: self.last_occurrence };
                new.push(Booking { id, start_ms: arrival, window, ..Booking::default() });
            }
        }
        new
    }
}

impl Calendar {
    pub fn set_time(&mut self, now: Millis) {
        self.now = now;
    }

    /// Closes the bookings whose deadline has come, and books those that are within the horizon.
    pub fn close_and_roll(&mut self) {
        let now = self.now;
        let mut due = Vec::new();
        while let Some((_, id)) = self.open.first().filter(|(at, _)| *at <= now) {
            self.close(id);
            due.push(id.reservation);
        }
        while let Some(&(_, id)) = self.rolling.first().filter(|(at, _)| *at <= now) {
            self.rolling.pop_first();
            due.push(id);
        }
        let due: Vec<_> = due.into_iter().map(|id| self.rank(id)).collect();
        self.backlog.to_roll.extend(&due);
        while !self.backlog.to_roll.is_empty() && !self.backlog.slice.is_over() {
            self.backlog.to_roll.pop_first().into_iter().for_each(|(_, id)| self.roll(id));
        }
        // The store knows a reservation to be open by its bookings, so one without any cannot wait.
        for (_, id) in due {
            if self.bookings_of(id).next().is_none() {
                self.roll(id);
            }
        }

        let oldest_kept = now - self.history_needed();
        if oldest_kept - self.oldest_kept > HOUR {
            self.oldest_kept = oldest_kept;
            self.partitions.values_mut().for_each(|partition| partition.forget_before(oldest_kept));
        }
    }

    pub fn next_wake(&self) -> Option<Millis> {
        let closing = self.open.first().map(|(at, _)| at);
        let rolling = self.rolling.first().map(|(at, _)| *at);
        [closing, rolling, self.has_backlog().then_some(self.now)].into_iter().flatten().min()
    }

    pub fn skip(&mut self, id: BookingId) -> Result<(), CalendarError> {
        self.check_to_come(id)?;
        let booking = self.take_out(id);
        if booking.status != BookingStatus::Skipped {
            self.free(booking.window.clone());
            let arrival = Timestamp(booking.window.start);
            self.emit_for(PlanEventKind::Skipped, id, || {
                format!("the one that arrives at {arrival}")
            });
        }
        self.save(Booking { status: BookingStatus::Skipped, undersized: false, ..booking });
        Ok(())
    }

    /// Places one occurrence in another window, or with `None` in its own again after a skip.
    pub fn reschedule(
        &mut self,
        id: BookingId,
        window: Option<Range<Millis>>,
    ) -> Result<(), CalendarError> {
        self.check_to_come(id)?;
        let window = window.unwrap_or(self.bookings[&id].window.clone());
        check_window(&window, self.now)?;
        let old = self.take_out(id);
        let wanted = Booking { window, ..old.clone() };
        match self.placed_for_need(&wanted) {
            Ok(new) => {
                self.free(old.window.clone());
                let kind =
                    if old.in_plan() { PlanEventKind::Moved } else { PlanEventKind::Restored };
                self.emit_for(kind, id, || format!("on request, to {}", span(&new)));
                self.save(new);
                Ok(())
            }
            Err(miss) => {
                let error = self.no_room(&wanted, miss);
                self.put_in(old);
                Err(error)
            }
        }
    }

    /// How much of the past the average limits need.
    fn history_needed(&self) -> Millis {
        let queues =
            self.partitions.values().flat_map(|partition| partition.supply.queues.values());
        queues.map(|(_, limits)| limits.window.0).fold(DAY, Millis::max)
    }

    fn check_to_come(&self, id: BookingId) -> Result<(), CalendarError> {
        self.reservation(id.reservation)?;
        let to_come = self.bookings.get(&id).is_some_and(|booking| !booking.joined);
        to_come.then_some(()).ok_or(CalendarError::UnknownOccurrence(id))
    }

    /// Its shape stays in the plan, as past use.
    fn close(&mut self, id: BookingId) {
        let booking = self.unlist(id);
        let (deadline, late) = (Timestamp(booking.window.end), self.live.contains_key(&id));
        if late {
            self.emit_for(PlanEventKind::DeadlineMissed, id, || {
                format!("its run was not over at {deadline}")
            });
        } else if booking.status == BookingStatus::Placed && !booking.joined {
            self.emit_for(PlanEventKind::Unused, id, || {
                format!("no application had joined it by {deadline}")
            });
        }
        self.changes.bookings.insert(id, Some(Booking { closed: true, late, ..booking }));
    }

    /// Books the occurrences that have come within the horizon. None displaces what is booked.
    fn roll(&mut self, id: ReservationId) {
        let Some(mut reservation) = self.reservations.get(&id).cloned() else { return };
        let new = reservation.occurrences(self.now, self.bookings_of(id).count());
        if reservation != self.reservations[&id] {
            self.edit(id, |old| *old = reservation);
        }
        // At the limit of open occurrences, the next is booked when one closes.
        if let Some(at) =
            self.reservations[&id].next_arrival_ms.filter(|at| at - HORIZON <= self.now)
        {
            self.rolling.remove(&(at - HORIZON, id));
        }
        for booking in new {
            let miss = match self.placed_for_need(&booking) {
                Ok(placed) => {
                    if placed.undersized {
                        let detail = self.describe_undersized(&placed);
                        self.emit_for(PlanEventKind::GrowthRefused, booking.id, || detail);
                    }
                    self.save(placed);
                    continue;
                }
                Err(miss) => miss,
            };
            let owner = self.definition(booking.id);
            let smaller = self
                .bookings_of(id)
                .rfind(|last| last.status == BookingStatus::Placed && !last.joined);
            let smaller =
                smaller.filter(|_| owner.follows()).map(|last| Demand::Whole(last.shape.clone()));
            match smaller.and_then(|demand| self.placed(&booking, &demand, owner.placement).ok()) {
                Some(placed) => {
                    self.emit_for(PlanEventKind::GrowthRefused, booking.id, || miss.to_string());
                    self.save(Booking { undersized: true, ..placed });
                }
                None => {
                    let why = self.no_room(&booking, miss);
                    self.emit_for(PlanEventKind::Dropped, booking.id, || why.to_string());
                    self.save(booking);
                }
            }
        }
        self.forget_if_over(id);
    }
}

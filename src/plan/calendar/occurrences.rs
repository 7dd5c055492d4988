//! Time passes: bookings close, and the horizon rolls on. One occurrence can be skipped or moved.

use std::ops::Range;

use super::{Calendar, Denial, only_part, span};
use crate::model::time::{DAY, HOUR, Timestamp};
use crate::model::{BookingId, Millis, ReservationId};
use crate::plan::reservation::check_window;
use crate::plan::{Booking, BookingStatus, Demand, NoticeKind, Reservation};

/// How far ahead occurrences are booked. It is longer than any month.
pub(super) const HORIZON: Millis = 35 * DAY;
/// No more of one reservation's are booked at a time, which shortens the horizon of short periods.
const MAX_OCCURRENCES: usize = 1000;

impl Reservation {
    /// Takes its next occurrences, up to a horizon from `now`. It always has at least one `open`.
    pub(super) fn occurrences(&mut self, now: Millis, open: usize) -> Vec<Booking> {
        let mut new = Vec::new();
        while let Some((arrival, recurrence)) =
            self.next_arrival_ms.zip(self.definition.recurrence())
            && (arrival - HORIZON <= now || open + new.len() == 0)
            && open + new.len() < MAX_OCCURRENCES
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
        while let Some(&(_, id)) = self.closing.first().filter(|(at, _)| *at <= now) {
            self.close(id);
            due.push(id.reservation);
        }
        while let Some(&(_, id)) = self.rolling.first().filter(|(at, _)| *at <= now) {
            self.rolling.pop_first();
            due.push(id);
        }
        due.sort_by_key(|id| self.rank(*id));
        due.dedup();
        for id in due {
            self.roll(id);
            self.forget_if_over(id);
        }

        let floor = now - self.memory();
        if floor - self.floor > HOUR {
            self.floor = floor;
            self.partitions.values_mut().for_each(|partition| partition.forget_before(floor));
        }
    }

    pub fn next_wake(&self) -> Option<Millis> {
        let closing = self.closing.first().map(|(at, _)| *at);
        closing.into_iter().chain(self.rolling.first().map(|(at, _)| *at)).min()
    }

    pub fn skip(&mut self, id: BookingId) -> Result<(), Denial> {
        self.check_to_come(id)?;
        let booking = self.lift(id);
        if booking.status != BookingStatus::Skipped {
            self.free(booking.window.clone());
            let arrival = Timestamp(booking.window.start);
            self.tell_of(NoticeKind::Skipped, id, || format!("the one that arrives at {arrival}"));
        }
        self.save(Booking { status: BookingStatus::Skipped, undersized: false, ..booking });
        Ok(())
    }

    /// Places one occurrence in another window, or with `None` in its own again after a skip.
    pub fn reschedule(
        &mut self,
        id: BookingId,
        window: Option<Range<Millis>>,
    ) -> Result<(), Denial> {
        self.check_to_come(id)?;
        let window = window.unwrap_or(self.bookings[&id].window.clone());
        check_window(&window, self.now).map_err(Denial::Invalid)?;
        let old = self.lift(id);
        let wanted = Booking { window, ..old.clone() };
        match self.placed_anew(&wanted) {
            Ok(new) => {
                self.free(old.window.clone());
                let kind = if old.in_plan() { NoticeKind::Moved } else { NoticeKind::Restored };
                self.tell_of(kind, id, || format!("on request, to {}", span(&new)));
                self.save(new);
                Ok(())
            }
            Err(miss) => {
                let denial = self.no_room(&wanted, miss);
                self.enter(old);
                Err(denial)
            }
        }
    }

    /// How much of the past the average limits need.
    fn memory(&self) -> Millis {
        let queues =
            self.partitions.values().flat_map(|partition| partition.supply.queues.values());
        queues.map(|(_, limits)| limits.window.0).fold(DAY, Millis::max)
    }

    fn check_to_come(&self, id: BookingId) -> Result<(), Denial> {
        self.reservation(id.reservation)?;
        let to_come = self.bookings.get(&id).is_some_and(|booking| !booking.claimed);
        to_come.then_some(()).ok_or(Denial::UnknownOccurrence(id))
    }

    /// Its shape stays in the plan, as past use.
    fn close(&mut self, id: BookingId) {
        let booking = self.bookings.remove(&id).expect("it is open");
        self.closing.remove(&(booking.window.end, id));
        self.wanting.remove(&id);
        let (deadline, late) = (Timestamp(booking.window.end), self.live.contains_key(&id));
        if late {
            self.tell_of(NoticeKind::DeadlineMissed, id, || {
                format!("its run was not over at {deadline}")
            });
        } else if booking.status == BookingStatus::Placed && !booking.claimed {
            self.tell_of(NoticeKind::Unused, id, || {
                format!("no application had joined it by {deadline}")
            });
        }
        self.changes.bookings.insert(id, Some(Booking { closed: true, late, ..booking }));
    }

    /// Books the occurrences that have come within the horizon. None displaces what is booked.
    fn roll(&mut self, id: ReservationId) {
        let mut reservation = self.reservations[&id].clone();
        let new = reservation.occurrences(self.now, self.bookings_of(id).count());
        if reservation != self.reservations[&id] {
            self.amend(id, |old| *old = reservation);
        }
        // While it has its most, the next comes when one closes.
        if let Some(at) =
            self.reservations[&id].next_arrival_ms.filter(|at| at - HORIZON <= self.now)
        {
            self.rolling.remove(&(at - HORIZON, id));
        }
        for booking in new {
            let miss = match self.placed_anew(&booking) {
                Ok(placed) => {
                    if placed.undersized {
                        self.tell_of(NoticeKind::GrowthRefused, booking.id, || only_part(&placed));
                    }
                    self.save(placed);
                    continue;
                }
                Err(miss) => miss,
            };
            let owner = self.definition(booking.id);
            let smaller = self
                .bookings_of(id)
                .rfind(|last| last.status == BookingStatus::Placed && !last.claimed);
            let smaller =
                smaller.filter(|_| owner.follows()).map(|last| Demand::Whole(last.shape.clone()));
            match smaller.and_then(|demand| self.placed(&booking, &demand, owner.placement).ok()) {
                Some(placed) => {
                    self.tell_of(NoticeKind::GrowthRefused, booking.id, || miss.to_string());
                    self.save(Booking { undersized: true, ..placed });
                }
                None => {
                    let why = self.no_room(&booking, miss);
                    self.tell_of(NoticeKind::Dropped, booking.id, || why.to_string());
                    self.save(booking);
                }
            }
        }
    }
}

//! Undoes what a clock that was ahead did to the bookings.

use std::collections::BTreeSet;

use super::Calendar;
use crate::model::{BookingId, Millis, ReservationId};
use crate::plan::{Booking, BookingStatus, PlanEventKind};

impl Calendar {
    /// Whether it was its deadline that closed a booking, and not a cancellation.
    pub(super) fn ended_by_time(&self, closed: &Booking) -> bool {
        match closed.status {
            BookingStatus::Cancelled => false,
            BookingStatus::Finished => !self.reservations[&closed.id.reservation].cancelled,
            _ => true,
        }
    }

    /// Takes in bookings that were closed although their deadline has not come.
    pub(super) fn reopen(&mut self, early: Vec<Booking>) {
        let mut reopened = BTreeSet::new();
        for booking in early {
            let id = booking.id;
            if self.reservations[&id.reservation].cancelled {
                self.discard(booking);
                continue;
            }
            self.emit_for(PlanEventKind::Restored, id, || {
                "it was ended by a clock that was ahead".into()
            });
            self.save(Booking { closed: false, late: false, ..booking });
            reopened.insert(id);
        }
        let owners: BTreeSet<_> = reopened.iter().map(|id| id.reservation).collect();
        owners.into_iter().for_each(|id| self.resume(id, &reopened));
    }

    /// A clock that jumped past the horizon left occurrences out. Those that it booked after the gap
    /// go, so that the horizon can roll on from where it was.
    fn resume(&mut self, id: ReservationId, reopened: &BTreeSet<BookingId>) {
        let definition = self.reservations[&id].definition.clone();
        let mut next_arrival_ms = None;
        if let Some(recurrence) = definition.recurrence() {
            let next = |arrival: &Millis| recurrence.arrival_from(arrival + 1);
            let all: Vec<_> = self.bookings_of(id).map(|own| (own.id, own.window.start)).collect();
            // Any may have been moved on request, but hardly two in step with each other.
            let in_step = |pair: &[(BookingId, Millis)]| {
                reopened.contains(&pair[0].0) && next(&pair[0].1) == Some(pair[1].1)
            };
            let first = all.windows(2).position(in_step).unwrap_or(0);
            let due = std::iter::successors(Some(all[first].1), next);
            let on_time = (first..all.len()).zip(due).filter(|(at, due)| all[*at].1 == *due);
            let last = on_time.last().map_or(first, |(at, _)| at);
            for (beyond, _) in &all[last + 1..] {
                let booking = self.take_out(*beyond);
                self.discard(booking);
            }
            next_arrival_ms = next(&all[last].1);
        }
        self.edit(id, |reservation| reservation.next_arrival_ms = next_arrival_ms);
    }

    /// One that an application has joined stays on record.
    fn discard(&mut self, booking: Booking) {
        let cancelled = Booking { status: BookingStatus::Cancelled, closed: true, ..booking };
        self.changes.bookings.insert(cancelled.id, cancelled.joined.then_some(cancelled));
    }
}

//! The calendar on its own, on a virtual clock.

mod admission;
mod changes;
mod crowding;
mod properties;
mod recurring;
mod slices;

use std::ops::Range;

use super::*;
use crate::model::time::SECOND;
use crate::model::{BookingId, BookingLimits, Millis, ReservationId, Resources};
use crate::testing::{once, shape, slots};

/// `nodes` of `each` slots, for the one queue.
fn supply(nodes: u64, each: u64, limits: BookingLimits) -> Supply {
    let queues = [("batch".into(), (1.0, limits))].into();
    Supply { nodes: [(slots(each), nodes)].into(), queues, ..Supply::default() }
}

fn calendar_with(supply: Supply, now: Millis) -> Calendar {
    let mut calendar = Calendar::restore(CalendarRecords::default(), ReservationId(0), now);
    calendar.set_supply([(None, supply)].into());
    calendar
}

/// One node.
fn calendar(capacity: u64) -> Calendar {
    calendar_with(supply(1, capacity, BookingLimits::default()), 0)
}

/// Steps of `(seconds, slots)`.
fn whole(steps: &[(Millis, u64)]) -> Demand {
    Demand::whole(&shape(steps), vec![slots(1)]).unwrap()
}

fn stage(containers: u64, gang_size: u64, seconds: Millis) -> Stage {
    Stage {
        containers,
        resources: slots(1),
        gang_size: Some(gang_size),
        duration_ms: seconds * SECOND,
    }
}

impl Calendar {
    fn book(&mut self, demand: Demand, window: Range<Millis>) -> Result<Booking, CalendarError> {
        self.reserve(once(demand, window), false).map(|accepted| accepted.first)
    }

    fn pass(&mut self, now: Millis) {
        self.set_time(now);
        self.close_and_roll();
        self.replan();
    }

    /// For each reservation, the second at which its first booking starts, if it is placed.
    fn starts(&self) -> Vec<Option<Millis>> {
        let first = |reservation: &Reservation| self.bookings_of(reservation.id).next().unwrap();
        self.reservations()
            .map(first)
            .map(|b| (b.status == BookingStatus::Placed).then_some(b.start_ms / SECOND))
            .collect()
    }

    /// Each notice since the last call, other than of new reservations.
    fn told(&mut self) -> Vec<(PlanEventKind, i64)> {
        let events = self.take_changes().events.into_iter();
        events
            .map(|told| (told.kind, told.reservation.0))
            .filter(|(kind, _)| *kind != PlanEventKind::Booked)
            .collect()
    }
}

fn no_room(error: CalendarError) -> NoRoom {
    let CalendarError::NoRoom(why) = error else { panic!("{error}") };
    *why
}

fn limit_of(error: CalendarError) -> Limit {
    let NoPlace::Short(short) = no_room(error).miss else { panic!("the window is too short") };
    short.limit
}

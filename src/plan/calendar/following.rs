//! Resizes bookings when their estimate changes.

use std::sync::Arc;

use super::{Calendar, CalendarError};
use crate::model::time::{DAY, Duration};
use crate::model::{Millis, ReservationId};
use crate::plan::{Booking, BookingStatus, Definition, Need, PlanEventKind};

impl Calendar {
    /// Resizes the bookings whose runs are still to come, if the need has changed materially. Each
    /// one that cannot grow stays as it was.
    pub fn follow(&mut self, id: ReservationId, need: Need) -> Result<(), CalendarError> {
        let old = self.reservation(id)?.definition.clone();
        let mut days = (0..7).map(|day| day * DAY);
        let material = days.any(|day| old.need.at(day).differs_materially(need.at(day)));
        let need = if material { need } else { Need { jobs: need.jobs, ..old.need.clone() } };
        if need == old.need || !old.follows() {
            return Ok(());
        }
        self.edit(id, |reservation| {
            reservation.definition = Arc::new(Definition { need, ..(*old).clone() })
        });
        let to_come = |booking: &&Booking| {
            material && !booking.joined && booking.status == BookingStatus::Placed
        };
        for id in self.bookings_of(id).filter(to_come).map(|booking| booking.id).collect::<Vec<_>>()
        {
            let old = self.take_out(id);
            match self.placed_for_need(&old) {
                Ok(cut) if cut.undersized => {
                    let detail = self.describe_undersized(&cut);
                    self.emit_for(PlanEventKind::GrowthRefused, id, || detail);
                    let longer = cut.shape.length() >= old.shape.length();
                    self.save(if longer { cut } else { Booking { undersized: true, ..old } });
                }
                Ok(new) => {
                    let (peak, length) = (new.shape.skyline.peak(), Duration(new.shape.length()));
                    self.emit_for(PlanEventKind::Resized, id, || {
                        format!("to follow its estimate: up to {peak}, for {length}")
                    });
                    self.save(new);
                }
                Err(miss) => {
                    self.emit_for(PlanEventKind::GrowthRefused, id, || {
                        format!("the old booking stays, because {miss}")
                    });
                    self.save(Booking { undersized: true, ..old });
                }
            }
        }
        self.free(self.now..Millis::MAX);
        Ok(())
    }
}

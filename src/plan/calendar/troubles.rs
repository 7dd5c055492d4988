//! Says in words why a booking has less room than it needs.

use super::Calendar;
use crate::model::{BookingId, Resources};
use crate::plan::{Booking, BookingStatus};
use crate::words::length;

impl Calendar {
    /// For a booking that is dropped or undersized, as the plan is now.
    pub fn why_short_of_room(&self, id: BookingId) -> Option<String> {
        let booking = self.bookings.get(&id)?;
        match booking.status {
            BookingStatus::Dropped => Some(self.placed_for_need(booking).err()?.to_string()),
            _ => booking.undersized.then(|| self.describe_undersized(booking)),
        }
    }

    pub(super) fn describe_undersized(&self, booking: &Booking) -> String {
        let owner = self.definition(booking.id);
        let (has, needs) =
            (booking.shape.length(), owner.need.at(booking.window.start).shortest().0);
        let what = if has < needs {
            format!(
                "only the first {} of the {} that it needs has room",
                length(has),
                length(needs)
            )
        } else {
            format!("it has room for no more than {}", booking.shape.skyline.peak())
        };
        let closed = &self.partitions[&owner.label].plans[&owner.queue].closed;
        if closed.window_max(booking.window.clone()) == Resources::default() {
            what
        } else {
            format!("{what}, with maintenance in its window")
        }
    }
}

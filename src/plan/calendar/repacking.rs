//! Makes room for a new booking by moving others within their windows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Calendar, span};
use crate::model::{BookingId, ReservationId};
use crate::plan::{Booking, BookingStatus, Demand, NoPlace, Placement, PlanEventKind};

/// How many bookings may make way for one.
const MAX_MOVED: usize = 12;
/// How many searches for a place one command may spend on that.
const MAX_SEARCHES: usize = 200;

/// The moves of one command, which are all kept or all undone.
#[derive(Default)]
pub(super) struct Repacking {
    /// Each booking that has moved, as it was before.
    before: BTreeMap<BookingId, Booking>,
    searches: usize,
}

impl Calendar {
    /// Says which bookings another cluster has been given. Those make way for no new one.
    pub fn set_applied(&mut self, applied: BTreeSet<BookingId>) {
        self.applied = applied;
    }

    /// Like [`Self::placed_for_need`], but others move before it is refused or cut short.
    pub(super) fn placed_with_repacking(
        &mut self,
        booking: &Booking,
        repacking: &mut Repacking,
    ) -> Result<Booking, NoPlace> {
        let as_things_are = self.placed_for_need(booking);
        let lacks_room =
            matches!(as_things_are, Err(NoPlace::Short(_)) | Ok(Booking { undersized: true, .. }));
        if !lacks_room || repacking.searches >= MAX_SEARCHES {
            return as_things_are;
        }
        let mut movable = self.movable_near(booking);
        while !movable.is_empty() && repacking.searches < MAX_SEARCHES {
            match self.place_before(booking, &movable, repacking) {
                Ok(placed) => return Ok(placed),
                Err(Some(stuck)) => movable.retain(|id| *id != stuck),
                Err(None) => break,
            }
        }
        as_things_are
    }

    pub(super) fn keep_moves(&mut self, repacking: Repacking, for_whom: ReservationId) {
        for id in repacking.before.into_keys() {
            let new = self.bookings[&id].clone();
            self.emit_for(PlanEventKind::Moved, id, || {
                format!("to make room for reservation {for_whom}, it runs from {}", span(&new))
            });
            self.changes.bookings.insert(id, Some(new));
        }
    }

    pub(super) fn undo_moves(&mut self, repacking: Repacking) {
        repacking.before.keys().for_each(|id| _ = self.take_out(*id));
        repacking.before.into_values().for_each(|old| self.put_in(old));
    }

    /// Of the bookings in its window that may move, those with the most slack, the tightest first.
    fn movable_near(&self, booking: &Booking) -> Vec<BookingId> {
        let label = &self.reservations[&booking.id.reservation].definition.label;
        let slack = |id: BookingId| {
            let (owner, other) = self.booking(id)?;
            let is_in_the_way = other.status == BookingStatus::Placed
                && (other.start_ms < booking.window.end && booking.window.start < other.end_ms())
                && owner.label == *label;
            let may_move = id.reservation != booking.id.reservation
                && other.start_ms > self.now
                && owner.placement != Placement::OnArrival
                && !(other.joined || self.is_awaited(owner) || self.applied.contains(&id));
            let slack = other.window.end - other.window.start.max(self.now) - other.shape.length();
            (is_in_the_way && may_move && slack > 0).then_some((Reverse(slack), id))
        };
        let mut all: Vec<_> =
            self.open.overlapping(booking.window.clone()).filter_map(slack).collect();
        all.sort_unstable();
        all.into_iter().take(MAX_MOVED).rev().map(|(_, id)| id).collect()
    }

    /// Unlike [`Self::still_fits`], this minds its user's limits, which the new booking may count towards.
    fn may_stay(&self, taken_out: &Booking) -> bool {
        let there = Booking { window: taken_out.start_ms..taken_out.end_ms(), ..taken_out.clone() };
        self.placed(&there, &Demand::Whole(there.shape.clone()), Placement::Earliest).is_ok()
    }

    /// Places a booking as if `others` were not there, and then those of them that no longer fit. If
    /// one then has no place, it is the error, and nothing has changed.
    fn place_before(
        &mut self,
        booking: &Booking,
        others: &[BookingId],
        repacking: &mut Repacking,
    ) -> Result<Booking, Option<BookingId>> {
        let others: Vec<_> = others.iter().map(|id| self.take_out(*id)).collect();
        repacking.searches += 1 + others.len();
        let Some(new) = self.placed_for_need(booking).ok().filter(|new| !new.undersized) else {
            others.into_iter().for_each(|old| self.put_in(old));
            return Err(None);
        };
        self.put_in(new);
        let mut displaced = Vec::new();
        for old in others {
            if self.may_stay(&old) { self.put_in(old) } else { displaced.push(old) }
        }
        let stuck = displaced
            .iter()
            .position(|old| self.moved_if_room(old).map(|moved| self.put_in(moved)).is_none());
        let new = self.take_out(booking.id);
        let Some(stuck) = stuck else {
            displaced.into_iter().for_each(|old| _ = repacking.before.entry(old.id).or_insert(old));
            return Ok(new);
        };
        displaced[..stuck].iter().for_each(|moved| _ = self.take_out(moved.id));
        let stuck = displaced[stuck].id;
        displaced.into_iter().for_each(|old| self.put_in(old));
        Err(Some(stuck))
    }
}

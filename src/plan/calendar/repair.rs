//! Keeps the plans true when the capacity or an estimate changes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Calendar, CalendarError, describe_undersized, span};
use crate::model::time::{DAY, Duration};
use crate::model::{BookingId, Millis, ReservationId, StepFunction};
use crate::plan::{
    Booking, BookingStatus, Definition, Demand, Need, NoPlace, Placement, PlanEventKind, Supply,
};

impl Calendar {
    /// Sets what each partition has, and repairs what that overbooks.
    pub fn set_supply(&mut self, mut supplies: BTreeMap<Option<String>, Supply>) {
        self.partitions.keys().for_each(|label| _ = supplies.entry(label.clone()).or_default());
        for (label, supply) in supplies {
            let partition = self.partitions.entry(label.clone()).or_default();
            if partition.supply != supply || supply == Supply::default() {
                partition.set_supply(supply);
                self.repair(&label);
                self.free(self.now..Millis::MAX);
            }
        }
    }

    /// Gives room that has come free to the bookings that were dropped, could not grow, or keep
    /// a run waiting.
    pub fn use_freed_room(&mut self) {
        let Some(freed) = self.freed.take() else { return };
        let near = |id: &BookingId| {
            let window = &self.bookings[id].window;
            window.start < freed.end && freed.start < window.end
        };
        let mut short_of_room: Vec<_> = self.short_of_room.iter().copied().filter(near).collect();
        short_of_room.sort_by_key(|id| {
            (self.bookings[id].status != BookingStatus::Dropped, self.rank(id.reservation))
        });
        for id in short_of_room {
            let old = self.take_out(id);
            let (kind, new) = match old.status {
                BookingStatus::Dropped if old.has_begun(self.now) && old.shape.length() > 0 => (
                    PlanEventKind::Restored,
                    Some(Booking { status: BookingStatus::Placed, ..old.clone() })
                        .filter(|new| self.still_fits(new)),
                ),
                BookingStatus::Dropped => (
                    PlanEventKind::Restored,
                    self.placed_for_need(&old).or_else(|_| self.moved(&old)).ok(),
                ),
                _ if old.joined => {
                    let sooner = |new: &Booking| new.start_ms < old.start_ms;
                    (PlanEventKind::Moved, self.moved(&old).ok().filter(sooner))
                }
                _ => {
                    let grew =
                        |new: &Booking| !new.undersized || new.shape.length() > old.shape.length();
                    (PlanEventKind::Resized, self.placed_for_need(&old).ok().filter(grew))
                }
            };
            match new {
                Some(new) => {
                    self.emit_for(kind, id, || format!("there is room now, from {}", span(&new)));
                    self.save(new);
                }
                None => self.put_in(old),
            }
        }
    }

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
                    self.emit_for(PlanEventKind::GrowthRefused, id, || describe_undersized(&cut));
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

    /// The lowest goes first: the highest priority, and then the oldest.
    pub(super) fn rank(&self, id: ReservationId) -> (Reverse<i32>, ReservationId) {
        (Reverse(self.reservations[&id].definition.priority), id)
    }

    /// First moves what can move, the least important first. Then all that is in the windows of the
    /// rest is placed again in order of rank, so what is dropped is what ranks lowest.
    fn repair(&mut self, label: &Option<String>) {
        let mut stuck = Vec::new();
        for id in
            self.overlapping(label, &self.partitions[label].overbooked(self.now)).into_iter().rev()
        {
            let old = self.take_out(id);
            if self.still_fits(&old) {
                self.put_in(old);
            } else if let Ok(new) = self.moved(&old) {
                self.save_move(new);
            } else {
                stuck.push(old.id);
                self.put_in(old);
            }
        }
        if stuck.is_empty() {
            return;
        }

        let overbooked = self.partitions[label].overbooked(self.now);
        let stuck = stuck
            .iter()
            .map(|id| &self.bookings[id])
            .filter(|booking| touches(booking, &overbooked));
        let windows =
            StepFunction::from_intervals(stuck.map(|booking| (booking.window.clone(), 1)));
        let near = self.overlapping(label, &windows.unwrap_or_default());
        for old in near.into_iter().map(|id| self.take_out(id)).collect::<Vec<_>>() {
            if self.still_fits(&old) {
                self.put_in(old);
                continue;
            }
            match self.moved(&old) {
                Ok(new) => self.save_move(new),
                Err(miss) => {
                    let why = miss.map_or("its run has begun, so it cannot move".into(), |miss| {
                        miss.to_string()
                    });
                    self.emit_for(PlanEventKind::Dropped, old.id, || {
                        format!("capacity was lost: {why}")
                    });
                    self.save(Booking { status: BookingStatus::Dropped, ..old });
                }
            }
        }
    }

    /// The placed bookings of a partition that still need room where `times` is not zero, by rank.
    fn overlapping(&self, label: &Option<String>, times: &StepFunction<u64>) -> Vec<BookingId> {
        if times.is_empty() {
            return Vec::new();
        }
        let near = self.bookings.values().filter(|booking| {
            booking.status == BookingStatus::Placed
                && booking.end_ms() > self.now
                && touches(booking, times)
        });
        let mut ids: Vec<_> = near
            .map(|booking| booking.id)
            .filter(|id| self.definition(*id).label == *label)
            .collect();
        ids.sort_by_cached_key(|id| self.rank(id.reservation));
        ids
    }

    fn still_fits(&self, taken_out: &Booking) -> bool {
        let owner = self.definition(taken_out.id);
        self.partitions[&owner.label].still_fits(
            &owner,
            &taken_out.shape,
            taken_out.start_ms,
            self.now,
        )
    }

    /// A booking that was taken out, at another time in its window. The error is `None` if it cannot move.
    fn moved(&self, old: &Booking) -> Result<Booking, Option<NoPlace>> {
        if old.has_begun(self.now) || old.shape.length() == 0 {
            return Err(None);
        }
        let owner = self.definition(old.id);
        let placement = if old.joined { Placement::Earliest } else { owner.placement };
        Ok(match owner.need.at(old.window.start) {
            stages @ Demand::Stages(..) => self.placed(old, stages, placement)?,
            Demand::Whole(_) => self.placed(old, &Demand::Whole(old.shape.clone()), placement)?,
        })
    }

    fn save_move(&mut self, new: Booking) {
        self.emit_for(PlanEventKind::Moved, new.id, || {
            format!("capacity was lost, so it runs from {}", span(&new))
        });
        self.save(new);
    }
}

fn touches(booking: &Booking, times: &StepFunction<u64>) -> bool {
    times.window_max(booking.start_ms..booking.end_ms()) > 0
}

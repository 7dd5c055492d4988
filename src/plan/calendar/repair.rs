//! Keeps the plans true when the capacity changes.
//!
//! A repair sweeps forward from the present to each time that is overbooked. It first moves what can
//! move, the least important first. If that is not enough, the bookings that rank too low to stay are
//! placed again in order of rank, so what is dropped is what ranks lowest.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Calendar, span};
use crate::model::{BookingId, Millis};
use crate::plan::{Booking, BookingStatus, Demand, NoPlace, Placement, PlanEventKind, Supply};

/// How far the repair of one partition has got.
#[derive(Debug, Default)]
pub(super) struct Repair {
    pub sound_until: Millis,
    /// The last is next.
    to_move: Vec<BookingId>,
    /// Those that have had their chance to move, by deadline.
    tried: BTreeSet<(Millis, BookingId)>,
}

impl Calendar {
    /// Sets what each partition has, and repairs what that overbooks, as far as the slice allows.
    pub fn set_supply(&mut self, mut supplies: BTreeMap<Option<String>, Supply>) {
        self.partitions.keys().for_each(|label| _ = supplies.entry(label.clone()).or_default());
        for (label, supply) in supplies {
            let partition = self.partitions.entry(label.clone()).or_default();
            if partition.supply != supply || supply == Supply::default() {
                partition.set_supply(supply);
                let repair = Repair { sound_until: self.now, ..Repair::default() };
                self.backlog.repairs.insert(label, repair);
            }
        }
        while !self.backlog.repairs.is_empty() && !self.backlog.slice.is_over() {
            self.repair_step();
        }
    }

    /// One step of the repair that is furthest behind.
    pub(super) fn repair_step(&mut self) {
        let behind = self.backlog.repairs.iter().min_by_key(|(_, repair)| repair.sound_until);
        let Some(label) = behind.map(|(label, _)| label.clone()) else { return };
        let mut repair = self.backlog.repairs.remove(&label).expect("it was just found");
        let (partition, from) = (&self.partitions[&label], repair.sound_until.max(self.now));
        if let Some(id) = repair.to_move.pop() {
            self.move_if_overbooked(&label, id);
        } else if let Some(stretch) = partition.next_stretch(from) {
            match partition.first_overbooked(stretch.clone()) {
                Some(when) => self.relieve(&label, &mut repair, when),
                None => repair.sound_until = stretch.end,
            }
        } else {
            return self.free(self.now..Millis::MAX);
        }
        self.backlog.repairs.insert(label, repair);
    }

    /// Queues what might move out of an overbooked time, or if all of that was tried, makes room.
    fn relieve(&mut self, label: &Option<String>, repair: &mut Repair, when: Range<Millis>) {
        repair.sound_until = when.start;
        repair.tried = repair.tried.split_off(&(when.start, BookingId::default()));
        let mut near = self.placed_near(label, when.clone());
        if self.queue_moves(repair, &near) {
            return;
        }
        near.retain(|id| touches(&self.bookings[id], &when));
        if let Some(stuck) = self.highest_without_room(label, &near, &when) {
            let window = &self.bookings[&stuck].window;
            let window = window.start.min(when.start)..window.end.max(when.end);
            let mut near = self.placed_near(label, window.clone());
            if self.queue_moves(repair, &near) {
                return;
            }
            near.drain(..near.iter().position(|id| *id == stuck).unwrap_or(0));
            near.retain(|id| touches(&self.bookings[id], &window));
            self.place_again(near);
        }
        repair.sound_until = when.end;
    }

    /// Returns whether any of them had not been tried yet.
    fn queue_moves(&self, repair: &mut Repair, by_rank: &[BookingId]) -> bool {
        let is_new = |id: &&BookingId| {
            let deadline = self.bookings[id].window.end;
            deadline > repair.sound_until && repair.tried.insert((deadline, **id))
        };
        repair.to_move = by_rank.iter().filter(is_new).copied().collect();
        !repair.to_move.is_empty()
    }

    fn move_if_overbooked(&mut self, label: &Option<String>, id: BookingId) {
        let is_overbooked = |booking: &Booking| {
            let rest = booking.start_ms.max(self.now)..booking.end_ms();
            booking.status == BookingStatus::Placed && self.partitions[label].is_overbooked(rest)
        };
        // A command may have come since it was queued.
        if !self.bookings.get(&id).is_some_and(is_overbooked) {
            return;
        }
        let old = self.take_out(id);
        match self.moved_if_room(&old).filter(|_| !self.still_fits(&old)) {
            Some(new) => self.save_move(new),
            None => self.put_in(old),
        }
    }

    /// The booking that, with all below it, must go for `when` to be no longer overbooked.
    fn highest_without_room(
        &mut self,
        label: &Option<String>,
        by_rank: &[BookingId],
        when: &Range<Millis>,
    ) -> Option<BookingId> {
        let mut out = Vec::new();
        for id in by_rank.iter().rev() {
            out.push(self.take_out(*id));
            if !self.partitions[label].is_overbooked(when.clone()) {
                break;
            }
        }
        let highest = out.last().map(|booking| booking.id);
        out.into_iter().for_each(|booking| self.put_in(booking));
        highest
    }

    fn place_again(&mut self, by_rank: Vec<BookingId>) {
        for old in by_rank.into_iter().map(|id| self.take_out(id)).collect::<Vec<_>>() {
            if self.still_fits(&old) {
                self.put_in(old);
            } else if let Some(new) = self.moved_if_room(&old) {
                self.save_move(new);
            } else {
                let detail = |calendar: &Self| match calendar.moved(&old) {
                    Err(Some(miss)) => format!("capacity was lost: {miss}"),
                    Err(None) => "capacity was lost: its run has begun, so it cannot move".into(),
                    Ok(_) => "capacity was lost".into(),
                };
                self.emit_in_bulk(PlanEventKind::Dropped, old.id, detail);
                self.save(Booking { status: BookingStatus::Dropped, ..old });
            }
        }
    }

    /// The placed bookings of a partition whose windows overlap `when`, by rank.
    fn placed_near(&self, label: &Option<String>, when: Range<Millis>) -> Vec<BookingId> {
        let needs_room = |id: &BookingId| {
            self.booking(*id).is_some_and(|(owner, booking)| {
                booking.status == BookingStatus::Placed
                    && booking.end_ms() > self.now
                    && owner.label == *label
            })
        };
        let mut ids: Vec<_> = self.open.overlapping(when).filter(needs_room).collect();
        ids.sort_by_cached_key(|id| (self.rank(id.reservation), *id));
        ids
    }

    pub(super) fn still_fits(&self, taken_out: &Booking) -> bool {
        let owner = self.definition(taken_out.id);
        self.partitions[&owner.label].still_fits(
            &owner,
            &taken_out.shape,
            taken_out.start_ms,
            self.now,
        )
    }

    /// A booking that was taken out, at another time in its window. The error is `None` if it cannot move.
    pub(super) fn moved(&self, old: &Booking) -> Result<Booking, Option<NoPlace>> {
        let demand = self.demand_to_move(old).ok_or(None)?;
        let placement =
            if old.joined { Placement::Earliest } else { self.definition(old.id).placement };
        Ok(self.placed(old, &demand, placement)?)
    }

    /// The same, without the work of saying why not.
    pub(super) fn moved_if_room(&self, old: &Booking) -> Option<Booking> {
        self.may_fit(old, &self.demand_to_move(old)?).then(|| self.moved(old).ok())?
    }

    pub(super) fn may_fit(&self, taken_out: &Booking, demand: &Demand) -> bool {
        let owner = self.definition(taken_out.id);
        let window = taken_out.window.start.max(self.now)..taken_out.window.end;
        self.partitions[&owner.label].may_fit(&owner, demand, window)
    }

    fn demand_to_move(&self, old: &Booking) -> Option<Demand> {
        let can_move = !old.has_begun(self.now) && old.shape.length() > 0;
        can_move.then(|| match self.definition(old.id).need.at(old.window.start) {
            Demand::Whole(_) => Demand::Whole(old.shape.clone()),
            parts => parts.clone(),
        })
    }

    fn save_move(&mut self, new: Booking) {
        self.emit_in_bulk(PlanEventKind::Moved, new.id, |_| {
            format!("capacity was lost, so it runs from {}", span(&new))
        });
        self.save(new);
    }
}

fn touches(booking: &Booking, when: &Range<Millis>) -> bool {
    booking.start_ms < when.end && when.start < booking.end_ms()
}

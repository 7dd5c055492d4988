//! Work on the plan that grows with its size, and so is done in slices, the nearest time first.
//!
//! That is repairing it, giving freed room to the bookings that lack some, and rolling the horizon
//! on. Each goes in small steps, between which the calendar takes commands as usual. None of it is
//! stored, since a restored calendar checks every plan again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::repair::Repair;
use super::{Calendar, Rank};
use crate::model::{BookingId, Millis, ReservationId};
use crate::plan::{Booking, BookingStatus, PlanEvent, PlanEventKind};

/// About how many bookings that lack room compete for it at once, strictly by rank.
const RETRIED_TOGETHER: usize = 1000;

/// Asked before each step whether to stop for now. The default never stops.
#[derive(Clone, Default)]
pub(crate) struct Slice(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Slice {
    pub fn until(is_over: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(is_over)))
    }

    pub(super) fn is_over(&self) -> bool {
        self.0.as_ref().is_some_and(|is_over| is_over())
    }
}

impl fmt::Debug for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Slice")
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub slice: Slice,
    pub repairs: BTreeMap<Option<String>, Repair>,
    /// The reservations that have occurrences to add.
    pub to_roll: BTreeSet<Rank>,
    /// The start and end of each time whose freed room has not been offered yet.
    freed: BTreeMap<Millis, Millis>,
    /// The bookings that are being offered it, the last first.
    to_retry: Vec<BookingId>,
    news: BTreeMap<(ReservationId, PlanEventKind), News>,
}

/// What has been said about one kind of change to one reservation. The first is told with its
/// slice, and the rest together at the end, or a long repair would give thousands of events.
#[derive(Debug)]
enum News {
    /// Its place among the events that have not been taken yet.
    Fresh(usize),
    Told,
    Held(PlanEvent),
}

impl Backlog {
    pub fn note_events_taken(&mut self) {
        let fresh = self.news.values_mut().filter(|news| matches!(news, News::Fresh(_)));
        fresh.for_each(|news| *news = News::Told);
    }

    fn repaired_until(&self) -> Option<Millis> {
        self.repairs.values().map(|repair| repair.sound_until).min()
    }

    /// Room is offered only where the repair has been, since what is displaced comes first.
    fn has_room_to_offer(&self) -> bool {
        let limit = self.repaired_until().unwrap_or(Millis::MAX);
        self.freed.first_key_value().is_some_and(|(_, end)| *end <= limit)
    }

    fn is_replanning(&self) -> bool {
        !(self.repairs.is_empty() && self.freed.is_empty() && self.to_retry.is_empty())
    }
}

impl Calendar {
    pub fn set_slice(&mut self, slice: Slice) {
        self.backlog.slice = slice;
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.is_replanning() || !self.backlog.to_roll.is_empty()
    }

    /// While a repair is under way, the time from which the plans may still be overbooked.
    pub fn repaired_until(&self) -> Option<Millis> {
        self.backlog.repaired_until()
    }

    /// Goes on with any repair, and gives room that has come free to the bookings that were
    /// dropped, could not grow, or keep a run waiting.
    pub fn replan(&mut self) {
        loop {
            if let Some(when) = self.freed.take() {
                let end = self.backlog.freed.entry(when.start).or_default();
                *end = when.end.max(*end);
            }
            if !self.backlog.is_replanning() {
                return self.tell_held_news();
            } else if self.backlog.slice.is_over() {
                return;
            }
            match self.backlog.to_retry.pop() {
                Some(id) => self.retry(id),
                None if self.backlog.has_room_to_offer() => self.queue_retries(),
                None => self.repair_step(),
            }
        }
    }

    /// Like [`Self::emit_for`], for changes that may come by the thousand over many slices.
    pub(super) fn emit_in_bulk(
        &mut self,
        kind: PlanEventKind,
        id: BookingId,
        detail: impl FnOnce(&Self) -> String,
    ) {
        *self.event_counts.entry(kind).or_default() += 1;
        let is_first = match self.backlog.news.get_mut(&(id.reservation, kind)) {
            Some(News::Fresh(at)) => {
                return self.changes.events[*at].occurrences.push(id.occurrence);
            }
            Some(News::Held(event)) => return event.occurrences.push(id.occurrence),
            Some(News::Told) => false,
            None => true,
        };
        let event = self.event(kind, id.reservation, Some(id.occurrence), detail(self));
        let news = if is_first {
            self.changes.events.push(event);
            News::Fresh(self.changes.events.len() - 1)
        } else {
            News::Held(event)
        };
        self.backlog.news.insert((id.reservation, kind), news);
    }

    fn tell_held_news(&mut self) {
        for news in std::mem::take(&mut self.backlog.news).into_values() {
            if let News::Held(mut event) = news {
                event.at.0 = self.now;
                self.changes.events.push(event);
            }
        }
    }

    /// Takes the bookings that lack room in the first part of the first freed time.
    fn queue_retries(&mut self) {
        let freed = &mut self.backlog.freed;
        let Some((start, mut end)) = freed.pop_first() else { return };
        while let Some(next) = freed.first_entry().filter(|next| *next.key() <= end) {
            end = end.max(next.remove());
        }
        let cut = self.short_of_room.after_deadlines(start, RETRIED_TOGETHER);
        let cut = cut.filter(|cut| *cut < end);
        freed.extend(cut.map(|cut| (cut, end)));
        let mut ids: Vec<_> = self.short_of_room.overlapping(start..cut.unwrap_or(end)).collect();
        ids.sort_by_cached_key(|id| {
            let is_dropped = self.bookings[id].status == BookingStatus::Dropped;
            std::cmp::Reverse((!is_dropped, self.rank(id.reservation), *id))
        });
        self.backlog.to_retry = ids;
    }

    fn retry(&mut self, id: BookingId) {
        if !self.bookings.get(&id).is_some_and(|booking| self.is_short_of_room(booking)) {
            return;
        }
        let old = self.take_out(id);
        match self.bettered(&old) {
            Some((kind, new)) => {
                let detail = |_: &Self| format!("there is room now, from {}", super::span(&new));
                self.emit_in_bulk(kind, id, detail);
                self.save(new);
            }
            None => self.put_in(old),
        }
    }

    /// A booking that was taken out, with a place, a sooner start or more of what it needs.
    fn bettered(&self, old: &Booking) -> Option<(PlanEventKind, Booking)> {
        let for_need = || {
            let owner = self.definition(old.id);
            let may_fit = owner.or_less || self.may_fit(old, owner.need.at(old.window.start));
            may_fit.then(|| self.placed_for_need(old).ok())?
        };
        Some(match old.status {
            BookingStatus::Dropped if old.has_begun(self.now) && old.shape.length() > 0 => {
                let new = Booking { status: BookingStatus::Placed, ..old.clone() };
                (PlanEventKind::Restored, self.still_fits(&new).then_some(new)?)
            }
            BookingStatus::Dropped => {
                (PlanEventKind::Restored, for_need().or_else(|| self.moved_if_room(old))?)
            }
            _ if old.joined => {
                let sooner = |new: &Booking| new.start_ms < old.start_ms;
                (PlanEventKind::Moved, self.moved_if_room(old).filter(sooner)?)
            }
            _ => {
                let grew =
                    |new: &Booking| !new.undersized || new.shape.length() > old.shape.length();
                (PlanEventKind::Resized, for_need().filter(grew)?)
            }
        })
    }
}

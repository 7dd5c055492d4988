//! Keeps each booking after those of the pipelines that it depends on.

use std::collections::{BTreeMap, BTreeSet};

use super::{Calendar, span};
use crate::model::time::Timestamp;
use crate::model::{BookingId, Millis};
use crate::plan::{Booking, BookingStatus, NoPlace, PlanEventKind};

/// For each pipeline, those that it depends on. There is no cycle.
pub(crate) type Links = BTreeMap<String, Vec<String>>;

impl Calendar {
    pub fn set_links(&mut self, links: Links) {
        self.downstream.clear();
        for (pipeline, upstream) in &links {
            for one in upstream {
                self.downstream.entry(one.clone()).or_default().push(pipeline.clone());
            }
        }
        self.links = links;
        self.put_in_order(self.bookings.keys().flat_map(|id| self.dependents(*id)).collect());
    }

    /// Moves the bookings that those which have changed now overlap.
    pub fn keep_order(&mut self) {
        self.put_in_order(self.changed().flat_map(|id| self.dependents(id)).collect());
    }

    /// The earliest that a booking may start.
    pub(super) fn ready_ms(&self, booking: &Booking) -> Millis {
        let ends = self.feeders(booking).map(Booking::end_ms);
        ends.fold(booking.window.start.max(self.now), Millis::max)
    }

    /// Names the booking upstream, if that is what left too little time.
    pub(super) fn blame_upstream(&self, booking: &Booking, miss: NoPlace) -> NoPlace {
        let last = self.feeders(booking).max_by_key(|feeder| feeder.end_ms());
        match (miss, last.filter(|last| last.end_ms() > booking.window.start.max(self.now))) {
            (NoPlace::Window { needed, .. }, Some(last)) => NoPlace::Upstream {
                needed,
                pipeline: self.definition(last.id).pipeline.clone().unwrap_or_default(),
                until: Timestamp(last.end_ms()),
            },
            (miss, _) => miss,
        }
    }

    /// The bookings whose results it reads. A run that has come waits for none of them.
    fn feeders(&self, booking: &Booking) -> impl Iterator<Item = &Booking> {
        let pipeline = self.reservations[&booking.id.reservation].definition.pipeline.as_ref();
        let upstream = pipeline.filter(|_| !booking.joined).and_then(|own| self.links.get(own));
        let reservations = upstream.into_iter().flatten().flat_map(|one| self.reservations_of(one));
        reservations.flat_map(move |theirs| {
            let window = &booking.window;
            let arrival = theirs.definition.recurrence().map(|own| own.feeding(window.clone()));
            self.bookings_of(theirs.id).filter(move |other| {
                other.status == BookingStatus::Placed
                    && other.window.start < window.end
                    && arrival.is_none_or(|arrival| arrival == Some(other.window.start))
            })
        })
    }

    /// The bookings that may read the results of this one.
    fn dependents(&self, id: BookingId) -> impl Iterator<Item = BookingId> {
        let downstream = self.booking(id).and_then(|(owner, booking)| {
            Some((self.downstream.get(owner.pipeline.as_ref()?)?, &booking.window))
        });
        downstream.into_iter().flat_map(move |(pipelines, window)| {
            let theirs = pipelines.iter().flat_map(|one| self.reservations_of(one));
            let bookings = theirs.flat_map(|theirs| self.bookings_of(theirs.id));
            let near =
                |other: &&Booking| other.start_ms < window.end && window.start < other.window.end;
            bookings.filter(near).map(|other| other.id)
        })
    }

    fn put_in_order(&mut self, mut to_check: BTreeSet<BookingId>) {
        while let Some(id) = to_check.pop_first() {
            let booking = &self.bookings[&id];
            let in_the_way =
                self.feeders(booking).filter(|feeder| feeder.end_ms() > booking.start_ms);
            let in_the_way: Vec<_> = in_the_way.map(|feeder| feeder.id).collect();
            if booking.status != BookingStatus::Placed || in_the_way.is_empty() {
                continue;
            }
            in_the_way.into_iter().for_each(|feeder| self.bring_forward(feeder));
            let old = self.take_out(id);
            match self.moved(&old) {
                _ if self.ready_ms(&old) <= old.start_ms => self.put_in(old),
                Ok(new) => {
                    self.emit_for(PlanEventKind::Moved, id, || {
                        format!("to follow what it depends on, it runs from {}", span(&new))
                    });
                    self.save(Booking { at_risk: false, ..new });
                    to_check.extend(self.dependents(id));
                }
                // What it has is still worth more than nothing, should its upstream be quick.
                Err(Some(miss)) if !old.at_risk => {
                    self.emit_for(PlanEventKind::AtRisk, id, || {
                        format!("it is booked before what it depends on, and cannot move: {miss}")
                    });
                    self.save(Booking { at_risk: true, ..old });
                }
                Err(_) => self.put_in(old),
            }
        }
    }

    /// It may have been placed late before anything depended on it.
    fn bring_forward(&mut self, id: BookingId) {
        let old = self.take_out(id);
        match self.moved(&old) {
            Ok(new) if new.end_ms() < old.end_ms() => {
                self.emit_for(PlanEventKind::Moved, id, || {
                    format!("ahead of what depends on it, it runs from {}", span(&new))
                });
                self.free(old.window);
                self.save(new);
            }
            _ => self.put_in(old),
        }
    }
}

//! Gives the applications of each booking its skyline, ahead of all other work.
//!
//! Room that a booking does not use is lent, and is taken back only for containers that have been
//! asked for. An estimate is meant to be more than most runs need, so clearing room for all of it
//! would mostly throw work away for nothing.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::nodes::Locality;
use super::offer::total;
use super::preemption::Cause;
use super::victims::Survey;
use super::{Application, Ask, AskId, PartitionIx, Progress, Scheduler};
use crate::model::time::SECOND;
use crate::model::{ApplicationId, BookingId, Millis, Resources, Skyline};

/// How soon to look again for room that could not be cleared.
const RETRY: Millis = SECOND;

#[derive(Debug, Default)]
pub(super) struct Booked {
    /// In absolute time. It is empty once the booking is over, which leaves ordinary work.
    pub skyline: Skyline,
    pub partition: PartitionIx,
    pub used: Resources,
    /// What preemption is making room for.
    pub promised: Resources,
    applications: BTreeSet<(Reverse<i32>, ApplicationId)>,
}

impl Scheduler {
    /// Sets what a booking promises its applications, in absolute time, if it has any.
    pub fn guarantee(&mut self, id: BookingId, label: Option<&str>, skyline: Skyline) {
        if let Some(booked) = self.bookings.get_mut(&id) {
            booked.partition = self.queues.partition(label).unwrap_or_default();
            booked.skyline = skyline;
        }
        self.reconsider();
    }

    /// What a booking's applications will hold or wait for at some time, as far as is known.
    pub fn wanted(&self, id: BookingId, at: Millis) -> Resources {
        let members = self.bookings.get(&id).into_iter().flat_map(|booked| &booked.applications);
        members.map(|(_, id)| &self.applications[id]).fold(Resources::default(), |sum, live| {
            let running = live.containers.iter().map(|id| &self.containers[id]);
            let staying = running.filter(|placed| placed.due_ms().is_none_or(|due| due > at));
            let sum = staying.fold(sum, |sum, placed| sum.plus(&placed.container.resources));
            let lasts = |ask: &&Ask| ask.request.duration_ms.is_none_or(|ms| self.now + ms > at);
            live.application.asks.iter().filter(lasts).fold(sum, |sum, ask| {
                sum.plus(&ask.request.resources.map(|each| each.saturating_mul(ask.waiting)))
            })
        })
    }

    pub(super) fn join_booking(&mut self, application: &Application) {
        if let Some(id) = application.booking {
            let member = (Reverse(application.priority), application.id);
            self.bookings.entry(id).or_default().applications.insert(member);
        }
    }

    pub(super) fn leave_booking(&mut self, application: &Application) {
        let Some(id) = application.booking else { return };
        let members = &mut self.bookings.entry(id).or_default().applications;
        members.remove(&(Reverse(application.priority), application.id));
        if members.is_empty() {
            self.bookings.remove(&id);
        }
    }

    /// When an ask's booking begins, if that is still to come. Until then it does not even borrow,
    /// since the estimate holds only if the run starts with the booking.
    pub(super) fn booking_begins(&self, id: AskId) -> Option<Millis> {
        let booking = self.applications[&id.application].application.booking?;
        Some(self.bookings[&booking].skyline.span().start).filter(|start| *start > self.now)
    }

    /// How many more of an ask's containers its booking covers at some time, beyond those promised.
    pub(super) fn owed_by_booking(&self, id: AskId, booking: BookingId, at: Millis) -> u64 {
        let booked = &self.bookings[&booking];
        self.fitting_unpromised(
            id,
            &booked.skyline.at(at).minus(&booked.used.plus(&booked.promised)),
        )
    }

    /// How many of an ask's waiting containers, beyond those promised, fit in `room`.
    pub(super) fn fitting_unpromised(&self, id: AskId, room: &Resources) -> u64 {
        let (ask, progress) = self.ask_of(id);
        let count = ask.request.resources.count_in(room).min(ask.waiting - progress.promised);
        if count < ask.least() { 0 } else { count }
    }

    /// Starts what is booked for now in room that is free. It does not wait for locality.
    pub(super) fn serve_bookings(&mut self) {
        for (booking, id) in self.reserved_asks(self.now) {
            self.start_booked(booking, id);
            if self.owed_by_booking(id, booking, self.now) > 0 && !self.holds.is_empty() {
                let partition = self.bookings[&booking].partition;
                self.drop_holds_on(|node| node.partition == partition);
                self.start_booked(booking, id);
            }
        }
    }

    /// Gives notice to whatever is in the way of what is booked one grace period from now.
    pub(super) fn clear_for_bookings(&mut self) {
        let (now, grace) = (self.now, self.cluster.timing.preemption_grace.0);
        let mut survey = None;
        for (booking, id) in self.reserved_asks(now + grace) {
            let owed = self.owed_by_booking(id, booking, now + grace);
            let Progress { partition, waits, .. } = *self.ask_of(id).1;
            let retry_ms = waits.clearing.map_or(now, |failed| failed + RETRY);
            if owed > 0 && now < retry_ms {
                self.pass_at(retry_ms);
            } else if owed > 0 {
                self.drop_holds_on(|node| node.partition == partition);
                let survey = survey.get_or_insert_with(|| Survey::new(self, now + grace));
                if self.clear(survey, id, Cause::Booking(booking), owed) < owed {
                    self.pass_at(now + RETRY);
                    self.progress(id).waits.clearing = Some(now);
                }
            }
        }
        let changes = self.bookings.values().flat_map(|Booked { skyline, .. }| {
            [skyline.next_change(now), skyline.next_change(now + grace).map(|at| at - grace)]
        });
        changes.flatten().min().into_iter().for_each(|at| self.pass_at(at));
    }

    fn start_booked(&mut self, booking: BookingId, id: AskId) {
        let booked = &self.bookings[&booking];
        let count = self.fitting_unpromised(id, &booked.skyline.at(self.now).minus(&booked.used));
        let (ask, progress) = self.ask_of(id);
        let spots = self.nodes.find(progress.partition, &ask.request, Locality::Anywhere, count);
        if total(&spots) >= ask.least() {
            self.start(id, &spots);
        }
    }

    /// The waiting asks of each booking that has room to spare at some time, in order of priority.
    fn reserved_asks(&self, at: Millis) -> Vec<(BookingId, AskId)> {
        let mut asks = Vec::new();
        for (booking, booked) in &self.bookings {
            let spare = booked.skyline.at(at).minus(&booked.used);
            for &(_, application) in &booked.applications {
                let live = &self.applications[&application];
                for indexes in live.waiting.values() {
                    // The asks of a line are alike, so those behind one that fills the room wait.
                    let mut room = spare.clone();
                    for &index in indexes {
                        let ask = &live.application.asks[index];
                        let count = ask.request.resources.count_in(&room).min(ask.waiting);
                        if count < ask.least() {
                            break;
                        }
                        asks.push((*booking, AskId { application, index }));
                        room = room.minus(&ask.request.resources.map(|amount| amount * count));
                    }
                }
            }
        }
        asks
    }
}

//! Makes, updates and cancels reservations. Each is done whole or not at all.

use std::cmp::Reverse;
use std::ops::Range;

use super::repacking::Repacking;
use super::{Calendar, CalendarError, span};
use crate::model::time::{HOUR, INSTANTS, Timestamp};
use crate::model::{BookingId, Millis, ReservationId, Resource};
use crate::plan::reservation::check_window;
use crate::plan::{
    Booking, BookingStatus, Competitor, Definition, IdempotencyKey, Limit, NoPlace, NoRoom,
    Placement, PlanEventKind, Reservation, Shortfall, Timing,
};

const MAX_COMPETITORS: usize = 10;
/// A daily reservation has no more occurrences within the horizon.
const MAX_SHORTFALLS: usize = 36;

/// A reservation with its first booking that is still to run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Accepted {
    pub reservation: Reservation,
    pub first: Booking,
    /// It had been made before, under the same key.
    pub repeated: bool,
    /// In words, each occurrence of a repeating one that was dropped or cut short.
    pub shortfalls: Vec<String>,
}

impl Calendar {
    /// With `dry_run`, answers as if it did and changes nothing.
    pub fn reserve(
        &mut self,
        definition: Definition,
        dry_run: bool,
    ) -> Result<Accepted, CalendarError> {
        if let Some(key) = &definition.key
            && let Some(&id) = self.keys.get(&key.identity())
        {
            let same = self.reservations[&id].definition.key.as_ref() == Some(key);
            return if same {
                Ok(self.accepted(id, true))
            } else {
                Err(CalendarError::KeyReused(id))
            };
        }
        let id = ReservationId(self.last_id.0 + 1);
        let (reservation, bookings) = self.draft(id, definition, 0, self.now)?;
        let accepted = self.admit(reservation, Vec::new(), bookings, dry_run)?;
        if !dry_run {
            self.last_id = id;
            self.emit(PlanEventKind::Booked, id, None, || describe(&accepted));
        }
        Ok(accepted)
    }

    /// Replaces what a reservation asks for. If that does not fit, the old bookings stay.
    ///
    /// Occurrences keep their numbers, skips and moves as long as the timing is the same, and their
    /// places if the need is the same too. One of several that is under way stays as it is.
    pub fn update(
        &mut self,
        id: ReservationId,
        mut definition: Definition,
        dry_run: bool,
    ) -> Result<Accepted, CalendarError> {
        let old = self.reservation(id)?.clone();
        let before = &*old.definition;
        if (&before.queue, &before.label) != (&definition.queue, &definition.label) {
            return Err(CalendarError::Invalid(
                "a reservation cannot move to another queue or label".into(),
            ));
        }
        if self.bookings_of(id).all(|booking| booking.status == BookingStatus::Finished)
            && old.next_arrival_ms.is_none()
        {
            return Err(CalendarError::Over(id));
        }
        // The key stays. An update that names it becomes the request that a retry must match.
        definition.key = match (definition.key, before.key.clone()) {
            (Some(new), Some(old)) if new.name == old.name => {
                Some(IdempotencyKey { digest: new.digest, ..old })
            }
            (_, old) => old,
        };
        let same_need =
            (
                &definition.need.usual,
                &definition.need.on_days,
                &definition.user,
                definition.placement,
            ) == (&before.need.usual, &before.need.on_days, &before.user, before.placement);
        let (one_off, same_timing) =
            (definition.recurrence().is_none(), definition.timing == before.timing);
        let is_kept = |booking: &&Booking| same_timing || booking.joined;
        let mut bookings: Vec<_> = self.bookings_of(id).filter(is_kept).cloned().collect();
        let (new, mut to_place) = if same_timing {
            definition.check()?;
            let definition = definition.into();
            (Reservation { definition, accepted_ms: self.now, ..old.clone() }, Vec::new())
        } else {
            let from =
                bookings.iter().map(|kept| kept.window.start + 1).fold(self.now, Millis::max);
            // A one-off reservation keeps its number, and one that used to recur goes on counting.
            let last = old.last_occurrence + u32::from(one_off && before.recurrence().is_some());
            self.draft(id, definition, last, from)?
        };
        if let ([running], [only]) = (&mut bookings[..], &to_place[..])
            && running.id == only.id
        {
            running.window = to_place.remove(0).window;
        }
        if !(same_timing && same_need) {
            let to_come = |booking: &mut Booking| {
                let (window, need) = (&booking.window, &new.definition.need);
                let too_late = window.start < self.now
                    && window.end - self.now < need.at(window.start).shortest().0;
                booking.status == BookingStatus::Placed && !booking.has_begun(self.now) && !too_late
            };
            to_place.extend(bookings.extract_if(.., |booking| one_off || to_come(booking)));
        }
        let replaced: Vec<_> =
            to_place.iter().filter(|old| old.has_begun(self.now)).cloned().collect();

        let (old, old_bookings) = self.withdraw(id);
        let outcome = self.admit(new, bookings, to_place, dry_run);
        match &outcome {
            Ok(accepted) if !dry_run => {
                for gone in old_bookings.iter().filter(|old| !self.bookings.contains_key(&old.id)) {
                    self.changes.bookings.insert(gone.id, None);
                }
                // What has passed still counts towards its user's average.
                for old in replaced {
                    let shape = self.elapsed_part(&old).unwrap_or_default();
                    self.apply_load(&Booking { shape, ..old }, true);
                }
                self.free(self.now..Millis::MAX);
                self.emit(PlanEventKind::Updated, id, None, || describe(accepted));
            }
            _ => {
                self.insert(old);
                old_bookings.into_iter().for_each(|booking| self.put_in(booking));
            }
        }
        outcome
    }

    /// Frees a reservation's capacity. Its applications go on as ordinary work.
    pub fn cancel(&mut self, id: ReservationId) -> Result<(), CalendarError> {
        self.reservation(id)?;
        let (reservation, bookings) = self.withdraw(id);
        for booking in bookings {
            self.free(booking.window.clone());
            let status = if booking.status == BookingStatus::Finished {
                booking.status
            } else {
                BookingStatus::Cancelled
            };
            let shape = self
                .elapsed_part(&booking)
                .filter(|_| booking.joined)
                .unwrap_or(booking.shape.clone());
            self.changes
                .bookings
                .insert(booking.id, Some(Booking { status, shape, closed: true, ..booking }));
        }
        self.changes
            .reservations
            .insert(id, Reservation { cancelled: true, next_arrival_ms: None, ..reservation });
        self.emit(PlanEventKind::Cancelled, id, None, || "it holds no capacity now".into());
        Ok(())
    }

    /// A reservation with its occurrences up to the horizon, none of them placed yet.
    fn draft(
        &self,
        id: ReservationId,
        definition: Definition,
        last_occurrence: u32,
        from: Millis,
    ) -> Result<(Reservation, Vec<Booking>), CalendarError> {
        definition.check()?;
        let partition = self.partitions.get(&definition.label);
        if partition
            .is_none_or(|partition| !partition.supply.queues.contains_key(&definition.queue))
        {
            return Err(CalendarError::NotReservable(definition.queue));
        }
        let mut reservation = Reservation {
            id,
            definition: definition.into(),
            accepted_ms: self.now,
            cancelled: false,
            last_occurrence,
            next_arrival_ms: None,
        };
        let bookings = match &reservation.definition.timing {
            Timing::Once { arrival_ms, deadline_ms } => {
                let window = *arrival_ms..*deadline_ms;
                check_window(&window, self.now)?;
                let id = BookingId { reservation: id, occurrence: last_occurrence };
                vec![Booking { id, window, ..Booking::default() }]
            }
            Timing::Repeats(recurrence) => {
                // The very first may have arrived already, as it has when it is asked for "now".
                let first = recurrence.arrival_from(0).filter(|at| {
                    from == self.now
                        && recurrence.deadline(*at) - from.max(*at)
                            >= reservation.definition.need.at(*at).shortest().0
                });
                let first = first.or_else(|| recurrence.arrival_from(from));
                let first = first
                    .ok_or_else(|| CalendarError::Invalid("it has no occurrence to come".into()))?;
                reservation.next_arrival_ms = Some(first);
                reservation.occurrences(first.max(self.now), 0)
            }
        };
        Ok((reservation, bookings))
    }

    /// Enters a reservation with the bookings that it keeps, and places the others. A day of
    /// maintenance is no reason to refuse all the other days, so that occurrence is only dropped.
    fn admit(
        &mut self,
        reservation: Reservation,
        kept: Vec<Booking>,
        to_place: Vec<Booking>,
        dry_run: bool,
    ) -> Result<Accepted, CalendarError> {
        let id = reservation.id;
        self.insert(reservation);
        kept.into_iter().for_each(|booking| self.put_in(booking));
        let (mut under_maintenance, mut spare) = (Vec::new(), to_place.len().saturating_sub(1));
        let mut repacking = Repacking::default();
        let placed = to_place.into_iter().try_for_each(|booking| {
            match self.placed_with_repacking(&booking, &mut repacking) {
                Ok(placed) => self.put_in(placed),
                Err(NoPlace::Short(short)) if short.limit == Limit::Maintenance && spare > 0 => {
                    spare -= 1;
                    under_maintenance.push((booking.id, short));
                    self.put_in(Booking { status: BookingStatus::Dropped, ..booking });
                }
                Err(miss) => return Err(self.no_room(&booking, miss)),
            }
            Ok(())
        });
        let accepted = placed.map(|()| Accepted {
            shortfalls: self.shortfalls(id, &under_maintenance),
            ..self.accepted(id, false)
        });
        if dry_run || accepted.is_err() {
            self.withdraw(id);
            self.undo_moves(repacking);
            return accepted;
        }
        self.keep_moves(repacking, id);
        self.changes.reservations.insert(id, self.reservations[&id].clone());
        let bookings = self.bookings.range(super::all_of(id));
        self.changes.bookings.extend(bookings.map(|(id, booking)| (*id, Some(booking.clone()))));
        for (id, short) in under_maintenance {
            self.emit_for(PlanEventKind::Dropped, id, || short.to_string());
        }
        accepted
    }

    fn withdraw(&mut self, id: ReservationId) -> (Reservation, Vec<Booking>) {
        let ids: Vec<_> = self.bookings_of(id).map(|booking| booking.id).collect();
        let bookings = ids.into_iter().map(|id| self.take_out(id)).collect();
        (self.extract(id), bookings)
    }

    fn accepted(&self, id: ReservationId, repeated: bool) -> Accepted {
        let mut bookings = self.bookings_of(id);
        let first = bookings
            .find(|booking| booking.status == BookingStatus::Placed)
            .or(self.bookings_of(id).next());
        Accepted {
            reservation: self.reservations[&id].clone(),
            first: first.cloned().unwrap_or_default(),
            repeated,
            shortfalls: Vec::new(),
        }
    }

    fn shortfalls(
        &self,
        id: ReservationId,
        dropped: &[(BookingId, Box<Shortfall>)],
    ) -> Vec<String> {
        let describe = |booking: &Booking| {
            let why = match dropped.iter().find(|(own, _)| *own == booking.id) {
                Some((_, short)) => format!("has no room: {short}"),
                None if booking.undersized => {
                    format!("is cut short: {}", self.describe_undersized(booking))
                }
                None => "has no room".into(),
            };
            format!("the occurrence that arrives at {} {why}", Timestamp(booking.window.start))
        };
        let repeats = self.reservations[&id].definition.recurrence().is_some();
        let mut short = (self.bookings_of(id))
            .filter(|one| repeats && (one.undersized || one.status == BookingStatus::Dropped));
        let mut all: Vec<_> = short.by_ref().take(MAX_SHORTFALLS).map(describe).collect();
        let more = Some(short.count()).filter(|more| *more > 0);
        all.extend(more.map(|more| format!("{more} later occurrences lack room too")));
        all
    }

    /// Adds the competing bookings and the earliest start that would work, for a booking that was
    /// taken out.
    pub(super) fn no_room(&self, booking: &Booking, miss: NoPlace) -> CalendarError {
        let owner = self.definition(booking.id);
        let (own, competing): (Vec<_>, _) = (self.competitors(&owner, &miss).into_iter())
            .partition(|other| other.reservation == booking.id.reservation);
        CalendarError::NoRoom(Box::new(NoRoom {
            queue: owner.queue.clone(),
            arrival: owner.recurrence().map(|_| Timestamp(booking.window.start)),
            competing,
            overlaps_itself: !own.is_empty(),
            earliest: self.earliest(booking, &owner),
            miss,
        }))
    }

    fn competitors(&self, owner: &Definition, miss: &NoPlace) -> Vec<Competitor> {
        let NoPlace::Short(short) = miss else { return Vec::new() };
        let (resource, when) = (Resource::from_key(&short.resource), short.from.0..short.to.0);
        let overlaps = |other: &&Booking| {
            other.start_ms < when.end && when.start < other.end_ms() && other.in_plan()
        };
        let share = |other: &Booking| {
            let theirs = &self.reservations[&other.id.reservation].definition;
            let competes = match short.limit {
                Limit::Nodes => true,
                Limit::Capacity | Limit::Maintenance => theirs.queue == owner.queue,
                Limit::User | Limit::UserAverage => {
                    (&theirs.queue, &theirs.user) == (&owner.queue, &owner.user)
                }
            };
            let amount = other
                .shape
                .skyline
                .window_max(when.start - other.start_ms..when.end - other.start_ms)
                .get(&resource);
            (competes && theirs.label == owner.label && amount > 0)
                .then_some((Reverse(amount), other.id))
        };
        let near = self.open.overlapping(when.clone()).map(|id| &self.bookings[&id]);
        let mut shares: Vec<_> = near.filter(overlaps).filter_map(share).collect();
        shares.sort_unstable();
        let competitor = |(_, id): (_, BookingId)| Competitor {
            reservation: id.reservation,
            occurrence: id.occurrence,
            name: self.definition(id).title().into(),
            start: Timestamp(self.bookings[&id].start_ms),
            end: Timestamp(self.bookings[&id].end_ms()),
        };
        shares.into_iter().take(MAX_COMPETITORS).map(competitor).collect()
    }

    /// Looks in ever longer windows, since room is usually near and the plan may be large.
    fn earliest(&self, booking: &Booking, owner: &Definition) -> Option<Range<Timestamp>> {
        let (demand, last) = (owner.need.at(booking.window.start), *INSTANTS.end());
        let mut window = self.ready_ms(booking)..booking.window.end;
        while window.end < last {
            window.end =
                last.min(window.end.max(window.start) + 8 * (window.end - window.start).max(HOUR));
            match self.partitions[&owner.label].place(
                owner,
                demand,
                window.clone(),
                Placement::Earliest,
            ) {
                Ok((start, shape)) => {
                    return Some(Timestamp(start)..Timestamp(start + shape.length()));
                }
                Err(NoPlace::Waves) => break,
                Err(_) => {}
            }
        }
        None
    }
}

fn describe(Accepted { reservation, first, .. }: &Accepted) -> String {
    match reservation.definition.recurrence() {
        Some(recurrence) => format!("{recurrence}; first from {}", span(first)),
        None => format!("from {}", span(first)),
    }
}

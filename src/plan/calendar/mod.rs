//! The reservations that are not over, and their bookings.
//!
//! A booking is changed by taking it out of every plan and index, and putting the new one in. A
//! change that fails puts the old one back, which leaves everything exactly as it was.

mod admission;
mod backlog;
mod excerpt;
mod following;
mod links;
mod occurrences;
mod progress;
mod repacking;
mod repair;
mod rewind;
mod runs;
mod timeline;
mod troubles;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

pub(crate) use admission::Accepted;
pub(crate) use backlog::Slice;
pub(crate) use excerpt::{BookingCounts, PlanExcerpt, StateCounts};
pub(crate) use links::Links;
pub(crate) use progress::StepProgress;

use self::backlog::Backlog;
use self::occurrences::HORIZON;
use self::timeline::Timeline;

use super::partition::Partition;
use super::{
    Booking, BookingStatus, Definition, Demand, NoPlace, NoRoom, Placement, PlanEvent,
    PlanEventKind, Reservation,
};
use crate::model::time::Timestamp;
use crate::model::{BookingId, InvalidInput, Millis, ReservationId};

/// Why the calendar turned a command down.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum CalendarError {
    #[error(transparent)]
    Invalid(#[from] InvalidInput),
    #[error("queue {0:?} is not reservable")]
    NotReservable(String),
    #[error(transparent)]
    NoRoom(Box<NoRoom>),
    #[error("there is no reservation {0}")]
    Unknown(ReservationId),
    #[error("reservation {0} has ended or was cancelled")]
    Over(ReservationId),
    #[error("reservation {} has no occurrence {} to come", .0.reservation, .0.occurrence)]
    UnknownOccurrence(BookingId),
    #[error("that key was used for reservation {0}, which was asked for differently")]
    KeyReused(ReservationId),
}

/// Reservations and bookings: all that are needed after a restart, or those that have changed.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct CalendarRecords {
    pub reservations: BTreeMap<ReservationId, Reservation>,
    /// `None` for one that no longer exists.
    pub bookings: BTreeMap<BookingId, Option<Booking>>,
    pub events: Vec<PlanEvent>,
}

/// The lowest goes first: the highest priority, and then the oldest.
type Rank = (Reverse<i32>, ReservationId);

#[derive(Debug, Default)]
pub(crate) struct Calendar {
    now: Millis,
    /// The plans remember nothing before this.
    oldest_kept: Millis,
    pub(super) partitions: BTreeMap<Option<String>, Partition>,
    reservations: BTreeMap<ReservationId, Reservation>,
    /// Those whose deadline has not passed.
    bookings: BTreeMap<BookingId, Booking>,
    keys: BTreeMap<(Option<String>, String), ReservationId>,
    pipelines: BTreeSet<(String, ReservationId)>,
    links: Links,
    /// The same the other way round: for each pipeline, those that depend on it.
    downstream: Links,
    /// Those that another cluster has been given.
    applied: BTreeSet<BookingId>,
    /// The open bookings, by time.
    open: Timeline,
    /// How many of them each queue has in each state. Every scrape of the metrics reads this.
    states: BTreeMap<String, StateCounts>,
    /// When each recurring reservation's next occurrence comes within the horizon.
    rolling: BTreeSet<(Millis, ReservationId)>,
    /// The bookings that are dropped, undersized or keeping a run waiting.
    short_of_room: Timeline,
    /// The time in which room has just come free.
    freed: Option<Range<Millis>>,
    backlog: Backlog,
    /// How many live applications each booking has.
    live: BTreeMap<BookingId, u32>,
    last_id: ReservationId,
    changes: CalendarRecords,
    event_counts: BTreeMap<PlanEventKind, u64>,
}

impl Calendar {
    /// Closed bookings are entered only as past use. It has no capacity until it is given a supply.
    pub fn restore(entries: CalendarRecords, last_id: ReservationId, now: Millis) -> Self {
        let mut calendar = Self { now, last_id, oldest_kept: Millis::MIN / 2, ..Self::default() };
        let ids: Vec<_> = entries.reservations.keys().copied().collect();
        entries.reservations.into_values().for_each(|reservation| calendar.insert(reservation));
        let mut closed_early = Vec::new();
        for booking in entries.bookings.into_values().flatten() {
            if !booking.closed {
                calendar.put_in(booking)
            } else if booking.window.end > now && calendar.ended_by_time(&booking) {
                closed_early.push(booking)
            } else {
                calendar.apply_load(&booking, true)
            }
        }
        calendar.reopen(closed_early);
        ids.into_iter().for_each(|id| calendar.forget_if_over(id));
        calendar
    }

    pub fn take_changes(&mut self) -> CalendarRecords {
        self.backlog.note_events_taken();
        std::mem::take(&mut self.changes)
    }

    /// The bookings that have changed since [`Self::take_changes`].
    pub fn changed(&self) -> impl Iterator<Item = BookingId> {
        self.changes.bookings.keys().copied()
    }

    pub fn reservation(&self, id: ReservationId) -> Result<&Reservation, CalendarError> {
        let missing = if (1..=self.last_id.0).contains(&id.0) {
            CalendarError::Over
        } else {
            CalendarError::Unknown
        };
        self.reservations.get(&id).ok_or(missing(id))
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.reservations.values()
    }

    pub fn booking(&self, id: BookingId) -> Option<(&Definition, &Booking)> {
        Some((&self.reservations.get(&id.reservation)?.definition, self.bookings.get(&id)?))
    }

    /// In order of occurrence.
    pub fn bookings_of(&self, id: ReservationId) -> impl DoubleEndedIterator<Item = &Booking> {
        self.bookings.range(all_of(id)).map(|(_, booking)| booking)
    }

    fn reservations_of(&self, pipeline: &str) -> impl Iterator<Item = &Reservation> + use<'_> {
        let own = (pipeline.into(), ReservationId(0))..=(pipeline.into(), ReservationId(i64::MAX));
        self.pipelines.range(own).map(|(_, id)| &self.reservations[id])
    }

    fn definition(&self, id: BookingId) -> Arc<Definition> {
        self.reservations[&id.reservation].definition.clone()
    }

    fn rank(&self, id: ReservationId) -> Rank {
        (Reverse(self.reservations[&id].definition.priority), id)
    }

    fn insert(&mut self, reservation: Reservation) {
        let Reservation { id, definition, next_arrival_ms, .. } = &reservation;
        // Its partition may be gone, which leaves a plan without capacity.
        let partition = self.partitions.entry(definition.label.clone()).or_default();
        partition.plans.entry(definition.queue.clone()).or_default();
        self.states.entry(definition.queue.clone()).or_default();
        self.keys.extend(definition.key.as_ref().map(|key| (key.identity(), *id)));
        self.pipelines.extend(definition.pipeline.clone().map(|pipeline| (pipeline, *id)));
        self.rolling.extend(next_arrival_ms.map(|at| (at - HORIZON, *id)));
        self.reservations.insert(*id, reservation);
    }

    /// Undoes [`Self::insert`], and leaves the bookings alone.
    fn extract(&mut self, id: ReservationId) -> Reservation {
        let reservation = self.reservations.remove(&id).expect("it is open");
        let Definition { key, pipeline, .. } = &*reservation.definition;
        key.iter().for_each(|key| _ = self.keys.remove(&key.identity()));
        pipeline.iter().for_each(|pipeline| _ = self.pipelines.remove(&(pipeline.clone(), id)));
        reservation
            .next_arrival_ms
            .iter()
            .for_each(|at| _ = self.rolling.remove(&(at - HORIZON, id)));
        reservation
    }

    /// Changes a reservation in a way that does not change where its bookings are entered.
    fn edit(&mut self, id: ReservationId, change: impl FnOnce(&mut Reservation)) {
        let mut reservation = self.extract(id);
        change(&mut reservation);
        self.changes.reservations.insert(id, reservation.clone());
        self.insert(reservation);
    }

    fn forget_if_over(&mut self, id: ReservationId) {
        if self.reservations[&id].next_arrival_ms.is_none() && self.bookings_of(id).next().is_none()
        {
            self.extract(id);
        }
    }

    fn apply_load(&mut self, booking: &Booking, add: bool) {
        if booking.in_plan() {
            let owner = &self.reservations[&booking.id.reservation].definition;
            let partition = self.partitions.entry(owner.label.clone()).or_default();
            partition.apply_load(owner, &booking.shape, booking.start_ms, self.oldest_kept, add);
        }
    }

    fn is_short_of_room(&self, booking: &Booking) -> bool {
        let waits = booking.status == BookingStatus::Placed && booking.start_ms > self.now;
        booking.status == BookingStatus::Dropped
            || if booking.joined { waits } else { booking.undersized }
    }

    /// The count that a booking is part of, if it is still to run.
    fn count_of(&mut self, booking: &Booking) -> Option<&mut u64> {
        let queue = &self.reservations[&booking.id.reservation].definition.queue;
        let counts = self.states.get_mut(queue)?;
        match booking.status {
            BookingStatus::Placed if booking.at_risk => Some(&mut counts.at_risk),
            BookingStatus::Placed if booking.undersized => Some(&mut counts.undersized),
            BookingStatus::Placed => Some(&mut counts.placed),
            BookingStatus::Dropped => Some(&mut counts.dropped),
            _ => None,
        }
    }

    fn put_in(&mut self, booking: Booking) {
        self.apply_load(&booking, true);
        self.open.insert(&booking);
        self.count_of(&booking).into_iter().for_each(|count| *count += 1);
        if self.is_short_of_room(&booking) {
            self.short_of_room.insert(&booking);
        }
        self.bookings.insert(booking.id, booking);
    }

    fn take_out(&mut self, id: BookingId) -> Booking {
        let booking = self.unlist(id);
        self.apply_load(&booking, false);
        booking
    }

    /// Takes a booking out of every index, and leaves its load in the plan.
    fn unlist(&mut self, id: BookingId) -> Booking {
        let booking = self.bookings.remove(&id).expect("it is open");
        self.open.remove(&booking);
        self.count_of(&booking).into_iter().for_each(|count| *count -= 1);
        self.short_of_room.remove(&booking);
        booking
    }

    /// Puts in a booking that has changed, and notes it for the store.
    fn save(&mut self, booking: Booking) {
        self.changes.bookings.insert(booking.id, Some(booking.clone()));
        self.put_in(booking);
    }

    /// A booking that was taken out, as it would be with `demand` placed in what is left of its window.
    /// It goes after the bookings that it depends on, and as early as it can if others depend on it.
    fn placed(
        &self,
        booking: &Booking,
        demand: &Demand,
        placement: Placement,
    ) -> Result<Booking, NoPlace> {
        let owner = &self.reservations[&booking.id.reservation].definition;
        let mut window = self.ready_ms(booking)..booking.window.end;
        if placement == Placement::OnArrival {
            window.end = window.end.min(window.start + demand.shortest().0);
        }
        let placement = if self.is_awaited(owner) { Placement::Earliest } else { placement };
        let placed = self.partitions[&owner.label].place(owner, demand, window, placement);
        let (start_ms, shape) = placed.map_err(|miss| self.blame_upstream(booking, miss))?;
        Ok(Booking { status: BookingStatus::Placed, start_ms, shape, ..booking.clone() })
    }

    /// Whether another pipeline depends on this reservation's.
    fn is_awaited(&self, owner: &Definition) -> bool {
        owner.pipeline.as_ref().is_some_and(|own| self.downstream.contains_key(own))
    }

    /// The same, for what its reservation needs now. A run that is waiting starts as soon as it
    /// can.
    fn placed_for_need(&self, booking: &Booking) -> Result<Booking, NoPlace> {
        let owner = self.definition(booking.id);
        let placement = if booking.joined { Placement::Earliest } else { owner.placement };
        let demand = owner.need.at(booking.window.start);
        let mut placed = self.placed(booking, demand, placement);
        let undersized = placed.is_err();
        if undersized && owner.or_less {
            for less in demand.beginnings(booking.window.end - booking.window.start.max(self.now)) {
                let tried = self.placed(booking, &less, placement);
                // If none fits, the longest that the window holds says best what is short.
                if tried.is_ok() || !matches!(placed, Err(NoPlace::Short(_))) {
                    placed = tried;
                }
                if placed.is_ok() {
                    break;
                }
            }
        }
        Ok(Booking { undersized, ..placed? })
    }

    /// Notes that bookings which lack room may find some within `when`.
    fn free(&mut self, when: Range<Millis>) {
        let both = self.freed.take().unwrap_or(when.clone());
        self.freed = Some(both.start.min(when.start)..both.end.max(when.end));
    }

    /// Events of one kind, about one reservation and at one moment, are merged into one, which has
    /// the detail of the first.
    fn emit(
        &mut self,
        kind: PlanEventKind,
        reservation: ReservationId,
        occurrence: Option<u32>,
        detail: impl FnOnce() -> String,
    ) {
        *self.event_counts.entry(kind).or_default() += 1;
        let at = Timestamp(self.now);
        let mut recent =
            self.changes.events.iter_mut().rev().take_while(|last| last.reservation == reservation);
        match recent
            .find(|last| last.kind == kind && last.at == at && !last.occurrences.is_empty())
            .zip(occurrence)
        {
            Some((last, occurrence)) => last.occurrences.push(occurrence),
            None => self.changes.events.push(self.event(kind, reservation, occurrence, detail())),
        }
    }

    fn event(
        &self,
        kind: PlanEventKind,
        reservation: ReservationId,
        occurrence: Option<u32>,
        detail: String,
    ) -> PlanEvent {
        // One that has just ended is only among the changes.
        let owner = self.reservations.get(&reservation);
        let owner = owner.or_else(|| self.changes.reservations.get(&reservation));
        let pipeline = owner.and_then(|owner| owner.definition.pipeline.clone());
        let occurrences = occurrence.into_iter().collect();
        PlanEvent { at: Timestamp(self.now), kind, reservation, pipeline, occurrences, detail }
    }

    fn emit_for(&mut self, kind: PlanEventKind, id: BookingId, detail: impl FnOnce() -> String) {
        self.emit(kind, id.reservation, Some(id.occurrence), detail);
    }
}

fn all_of(reservation: ReservationId) -> RangeInclusive<BookingId> {
    BookingId { reservation, occurrence: 0 }..=BookingId { reservation, occurrence: u32::MAX }
}

fn span(booking: &Booking) -> String {
    format!("{} to {}", Timestamp(booking.start_ms), Timestamp(booking.end_ms()))
}

//! Bookings by their windows, so that finding those near some time does not visit the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::model::{BookingId, Millis};
use crate::plan::Booking;

/// A deadline, whose it is, and the arrival.
type Entry = (Millis, BookingId, Millis);

/// Windows are grouped by their length, rounded up to a power of two. Within a group, one that
/// overlaps some time must end no more than that length after it.
#[derive(Debug, Default)]
pub(super) struct Timeline(BTreeMap<Millis, BTreeSet<Entry>>);

impl Timeline {
    pub fn insert(&mut self, booking: &Booking) {
        self.group_of(booking).insert(entry(booking));
    }

    pub fn remove(&mut self, booking: &Booking) {
        self.group_of(booking).remove(&entry(booking));
    }

    /// The earliest deadline.
    pub fn first(&self) -> Option<(Millis, BookingId)> {
        self.0.values().filter_map(BTreeSet::first).min().map(|(end, id, _)| (*end, *id))
    }

    /// Those whose window overlaps `when`, in no particular order.
    pub fn overlapping(&self, when: Range<Millis>) -> impl Iterator<Item = BookingId> {
        self.0.iter().flat_map(move |(longest, group)| {
            let near = group.range(after(when.start)..);
            near.take_while(move |(end, ..)| end - longest < when.end)
                .filter(move |(.., start)| *start < when.end)
                .map(|(_, id, _)| *id)
        })
    }

    /// A time after `from` by which at least `count` deadlines have come, and not many times more.
    pub fn after_deadlines(&self, from: Millis, count: usize) -> Option<Millis> {
        let ends = self.0.values().filter_map(|group| group.range(after(from)..).nth(count));
        ends.map(|(end, ..)| *end).min()
    }

    fn group_of(&mut self, Booking { window, .. }: &Booking) -> &mut BTreeSet<Entry> {
        let longest = window.end.abs_diff(window.start).next_power_of_two();
        self.0.entry(longest as Millis).or_default()
    }
}

fn entry(Booking { id, window, .. }: &Booking) -> Entry {
    (window.end, *id, window.start)
}

fn after(time: Millis) -> Entry {
    (time + 1, BookingId::default(), Millis::MIN)
}

//! Draws a queue's calendar in the terminal.

use std::ops::Range;

use super::chart::{COLUMNS, bars, columns, labelled};
use super::output::printable;
use crate::api::calendar::{PlanEntry, PlanView};
use crate::api::occurrences::OccurrenceState::{Booked, Dropped};
use crate::api::occurrences::OccurrenceView;
use crate::model::time::{Timestamp, Zone};
use crate::model::{Millis, Resource, Skyline};

/// Nothing, within a booking's window, and booked.
const MARKS: [char; 3] = [' ', '·', '█'];
const SHOWN: usize = 40;
const MAX_NAME: usize = 22;

pub(super) fn plan(plan: &PlanView, zone: &Zone) -> String {
    let length = plan.to.0 - plan.from.0;
    let clock = |at: Millis| Timestamp(zone.wall(at)).to_string()[5..16].replace('T', " ");
    // The resource that is nearest to running out.
    let peak = plan.booked.peak();
    let fullness =
        |(kind, most): &(Resource, u64)| (peak.get(kind) as f64 / *most as f64).to_bits();
    let resources: Vec<_> = plan.capacity.iter().collect();
    let (resource, top) =
        resources.into_iter().rev().max_by_key(fullness).unwrap_or((Resource::Memory, 1));

    let mut rows = bars(&plan.booked, length, &resource, top);
    let axis = format!("{}{:>rest$}", clock(plan.from.0), clock(plan.to.0), rest = COLUMNS - 11);
    rows.push((String::new(), format!(" {axis}")));
    if !plan.closed.is_empty() {
        let closed =
            columns(length).map(|when| if is_zero(&plan.closed, when) { ' ' } else { '×' });
        rows.push(("maintenance".into(), format!(" {}", closed.collect::<String>())));
    }
    // One lane for each reservation, in the order of their first bookings.
    let mut lanes = Vec::<Vec<&PlanEntry>>::new();
    for entry in &plan.bookings {
        match lanes.iter_mut().find(|lane| lane[0].reservation == entry.reservation) {
            Some(lane) => lane.push(entry),
            None => lanes.push(vec![entry]),
        }
    }
    for lane in lanes.iter().take(SHOWN) {
        let marks = columns(length).map(|when| {
            let when = plan.from.0 + when.start..plan.from.0 + when.end;
            lane.iter().map(|entry| mark(&entry.booking, &when)).max().unwrap_or(0)
        });
        let is_amiss = |booking: &&OccurrenceView| {
            booking.undersized || booking.at_risk || booking.state == Dropped
        };
        let amiss = lane.iter().map(|entry| &entry.booking).find(is_amiss);
        let note = match amiss.unwrap_or(&lane[0].booking) {
            first if first.state == Booked && amiss.is_none() => clock(first.start.0),
            other => other.summary(),
        };
        let name = printable(&format!("{} {}", lane[0].reservation, lane[0].name));
        let marks: String = marks.map(|mark| MARKS[mark]).collect();
        rows.push((name.chars().take(MAX_NAME).collect(), format!(" {marks} {note}")));
    }
    let shown: usize = lanes.iter().take(SHOWN).map(Vec::len).sum();
    let more = match plan.booking_count - shown {
        0 => String::new(),
        more => format!("\n... and {more} more bookings."),
    };
    let head = format!(
        "Queue {} has {}, and up to {peak} is booked. Times are {zone}.",
        plan.queue, plan.capacity
    );
    format!("{}\n\n{}{more}", printable(&head), labelled(&rows))
}

/// Which of the [`MARKS`] a booking makes over some time.
fn mark(booking: &OccurrenceView, when: &Range<Millis>) -> usize {
    let (start, holds) = (booking.start.0, booking.state.is_placed());
    let in_window = booking.arrival.0 < when.end && when.start < booking.deadline.0;
    usize::from(in_window)
        + usize::from(holds && !is_zero(&booking.skyline, when.start - start..when.end - start))
}

fn is_zero(skyline: &Skyline, when: Range<Millis>) -> bool {
    skyline.window_max(when) == Default::default()
}

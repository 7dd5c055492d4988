//! Draws a queue's calendar in the terminal.

use super::chart::{COLUMNS, bars, columns, labelled};
use super::output::printable;
use super::reservations::standing;
use crate::model::time::{Timestamp, Zone};
use crate::model::{Millis, Resource, Skyline};
use crate::service::{OccurrenceState, PlanView};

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
    for entry in plan.bookings.iter().take(SHOWN) {
        let booking = &entry.booking;
        let holds = !matches!(booking.state, OccurrenceState::Dropped | OccurrenceState::Skipped);
        let lane = columns(length).map(|when| {
            let (from, to) = (plan.from.0 + when.start, plan.from.0 + when.end);
            match booking.arrival.0 < to && from < booking.deadline.0 {
                true if holds
                    && !is_zero(&booking.skyline, from - booking.start.0..to - booking.start.0) =>
                {
                    '█'
                }
                true => '·',
                false => ' ',
            }
        });
        let note = match booking.state {
            OccurrenceState::Booked if !booking.undersized => clock(booking.start.0),
            _ => standing(booking),
        };
        let name: String = printable(&format!("{} {}", entry.reservation, entry.name))
            .chars()
            .take(MAX_NAME)
            .collect();
        rows.push((name, format!(" {} {note}", lane.collect::<String>())));
    }
    let more = match plan.booking_count.saturating_sub(SHOWN) {
        0 => String::new(),
        more => format!("\n... and {more} more."),
    };
    let head = format!(
        "Queue {} has {}, and up to {peak} is booked. Times are {zone}.",
        plan.queue, plan.capacity
    );
    format!("{}\n\n{}{more}", printable(&head), labelled(&rows))
}

fn is_zero(skyline: &Skyline, when: std::ops::Range<Millis>) -> bool {
    skyline.window_max(when) == Default::default()
}

//! Reservations, their events and maintenance as people read them.

use super::output::{Listed, printable, table, time};
use crate::api::calendar::EventView;
use crate::api::cluster::MaintenanceView;
use crate::api::occurrences::{OccurrenceState, OccurrenceView, ReservationRecord};
use crate::api::reservations::ReservationView;
use crate::model::{ReservationId, Resource, word};
use crate::words::count;

/// Its start, end and peak, if it has them.
fn place(booking: &OccurrenceView) -> Vec<String> {
    match booking.state {
        OccurrenceState::Dropped | OccurrenceState::Skipped => vec![String::new(); 3],
        _ => vec![time(booking.start.0), time(booking.end.0), booking.skyline.peak().to_string()],
    }
}

impl Listed for ReservationView {
    const HEADER: &[&str] = &["ID", "NAME", "QUEUE", "STATE", "START", "END", "PEAK", "REPEATS"];
    const NONE: &str =
        "There are no reservations. Make one with `skyline reserve PIPELINE --deadline 4h`.";

    fn row(&self) -> Vec<String> {
        let own = [
            self.id.unwrap_or_default().to_string(),
            self.title().into(),
            self.queue.clone(),
            self.current.summary(),
        ];
        own.into_iter()
            .chain(place(&self.current))
            .chain(self.repeat.iter().map(ToString::to_string))
            .collect()
    }
}

impl Listed for OccurrenceView {
    const HEADER: &[&str] = &["OCCURRENCE", "STATE", "ARRIVAL", "DEADLINE", "START", "END", "PEAK"];
    const NONE: &str = "None is to come. --all shows the past ones.";

    fn row(&self) -> Vec<String> {
        let own = [
            self.occurrence.to_string(),
            self.summary(),
            time(self.arrival.0),
            time(self.deadline.0),
        ];
        own.into_iter().chain(place(self)).collect()
    }
}

impl Listed for EventView {
    const HEADER: &[&str] =
        &["ID", "TIME", "PIPELINE", "RESERVATION", "OCCURRENCES", "EVENT", "DETAIL"];
    const NONE: &str = "There are no events.";

    fn row(&self) -> Vec<String> {
        let event = &self.event;
        let reservation = Some(event.reservation).filter(|id| *id != ReservationId::NONE);
        let occurrences = match event.occurrences[..] {
            [] | [0] => String::new(),
            [one] => one.to_string(),
            [first, ..] => format!("{first} and {} more", event.occurrences.len() - 1),
        };
        vec![
            self.id.to_string(),
            time(event.at.0),
            event.pipeline.clone().unwrap_or_default(),
            reservation.map(|id| id.to_string()).unwrap_or_default(),
            occurrences,
            word(event.kind),
            event.detail.clone(),
        ]
    }
}

impl Listed for MaintenanceView {
    const HEADER: &[&str] = &["ID", "START", "END", "NODES AND RACKS", "REASON"];
    const NONE: &str = "There are no maintenance windows.";

    fn row(&self) -> Vec<String> {
        let window = &self.window;
        let places: Vec<_> = window.nodes.iter().chain(&window.racks).cloned().collect();
        let places = if places.is_empty() { "all".into() } else { places.join(", ") };
        vec![
            self.id.to_string(),
            time(window.start.0),
            time(window.end.0),
            places,
            window.reason.clone().unwrap_or_default(),
        ]
    }
}

pub(super) fn occurrence(booking: &OccurrenceView) -> String {
    let OccurrenceView { occurrence, arrival, .. } = booking;
    let head = match occurrence {
        0 => format!("It is {}", booking.summary()),
        _ => format!(
            "Occurrence {occurrence}, which arrives at {}, is {}",
            time(arrival.0),
            booking.summary()
        ),
    };
    match &place(booking)[..] {
        [start, end, _] if !start.is_empty() => format!("{head}: {start} to {end}."),
        _ => head + ".",
    }
}

/// What `reserve` says.
pub(super) fn reserved(reservation: &ReservationView, dry_run: bool) -> String {
    let ReservationView { id, queue, current, repeat, booked_until, .. } = reservation;
    let who = id.map_or("It".into(), |id| format!("Reservation {id}"));
    let verb = match current.state {
        _ if dry_run => "would hold".into(),
        OccurrenceState::Booked | OccurrenceState::Active => "holds".into(),
        state => format!("is {}. It held", word(state)),
    };
    let (start, end) = (time(current.start.0), time(current.end.0));
    let mut text =
        format!("{who} {verb} {} in queue {queue} from {start} to {end}.", reservation.title());
    if let Some(repeat) = repeat {
        text += &format!(" It repeats {repeat}");
        text += &booked_until
            .map_or(".".into(), |until| format!(", and fits up to {}.", time(until.0)));
    }
    if current.undersized {
        text += " It is undersized: only the beginning of what it needs fits.";
    }
    printable(&(text + if dry_run { " This was a dry run: nothing was booked." } else { "" }))
        + &steps(current)
}

/// A table after an empty line, if it is booked by step.
fn steps(booking: &OccurrenceView) -> String {
    let rows =
        booking.steps.iter().map(|one| vec![one.step.clone(), time(one.start.0), time(one.end.0)]);
    if booking.steps.is_empty() {
        String::new()
    } else {
        format!("\n\n{}", table(&["STEP", "START", "END"], rows))
    }
}

pub(super) fn reservation(reservation: &ReservationView) -> String {
    let ReservationView { id, queue, priority, current, repeat, .. } = reservation;
    let id = id.unwrap_or_default();
    let mut lines = vec![format!(
        "Reservation {id} ({}) is in queue {queue}, with priority {priority}.",
        reservation.title()
    )];
    lines.extend(
        repeat.iter().map(|repeat| format!("It repeats {repeat}; see `skyline occurrences {id}`.")),
    );
    lines.extend(reservation.follow.then(|| "It follows its pipeline's estimate.".into()));
    lines.push(occurrence(current));
    let so_far = reservation
        .record
        .iter()
        .filter(|record| record.runs + record.unused + record.missing + record.dropped > 0);
    lines.extend(so_far.flat_map(record));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n") + &steps(current)
}

fn record(record: &ReservationRecord) -> Vec<String> {
    let ReservationRecord {
        runs,
        deadlines_met,
        deadlines_missed,
        failed,
        unused,
        missing,
        dropped,
        reserved,
        used,
    } = record;
    let areas = reserved.0.iter().map(|(key, reserved)| {
        let used = used.0.get(key).copied().unwrap_or(0.0);
        let (unit, scale) = match Resource::from_key(key) {
            Resource::Memory => ("GiB", 1024.0),
            Resource::Vcores => ("vcore", 1.0),
            Resource::Named(_) => (key.as_str(), 1.0),
        };
        format!(
            "It reserved {:.2} {unit}-hours, of which {:.2} were allocated.",
            reserved / scale / 3600.0,
            used / scale / 3600.0
        )
    });
    let runs = count(*runs as usize, "run");
    let first = format!(
        "So far {runs}: {deadlines_met} met their deadline, {deadlines_missed} late, {failed} failed. \
         Occurrences unused: {unused}; missing: {missing}; dropped: {dropped}."
    );
    [first].into_iter().chain(areas).collect()
}

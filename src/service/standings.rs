//! How a pipeline's recent deadlines stand: its own, those from downstream, and its bookings'.

use std::collections::HashMap;

use super::observed::{self, LiveRuns, Observed};
use super::{Config, Result, deadlines};
use crate::model::time::{DAY, Timestamp, whole_seconds};
use crate::model::{BookingId, Millis};
use crate::plan::{BookingStatus, PlanEventKind, Reservation};
use crate::store::{BookingRow, DeadlineState, Tx};
use crate::words::{length, percent};
use crate::workflow::{Judgement, Occurrence, Risk, Verdict};

/// How long after a deadline its logs still give an event, and how many are looked at in that time.
pub(super) const RECENT: Millis = 2 * DAY;
const MAX_OCCURRENCES: usize = 100;

/// How one deadline stands.
pub(super) struct Standing {
    pub occurrence: Occurrence,
    pub booking: Option<BookingId>,
    pub judgement: Judgement,
    risk: Option<Risk>,
    /// The engine announces a miss, or nobody was counting on it yet.
    is_silent: bool,
    /// Its booking should follow its steps.
    pub moves_steps: bool,
    /// Its run is over, and its booking still holds room.
    pub frees_room: bool,
}

/// One for each recent time that the pipeline is due, and when it next arrives. Deadlines of its own
/// from before `counted_from` give no event.
pub(super) fn of(
    tx: &Tx,
    config: &Config,
    pipeline: &str,
    counted_from: Millis,
    live: &LiveRuns,
    now: Millis,
) -> Result<(Vec<Standing>, Option<Millis>)> {
    let (deadlines, since) = (deadlines::of(tx, config, pipeline, now)?, now - RECENT);
    let recurrence = deadlines.0.get(pipeline).map(|own| &own.recurrence);
    let first = recurrence.and_then(|own| own.previous(since)).unwrap_or(since);
    let mut due = deadlines.occurrences(pipeline, first..now + 1, MAX_OCCURRENCES);
    let (mut booked, mut owners) = (Vec::new(), HashMap::new());
    for row in tx.arrived_bookings(pipeline, since, now, MAX_OCCURRENCES)? {
        let id = row.booking.id.reservation;
        if !owners.contains_key(&id) {
            owners.extend(tx.reservation(id)?.map(|owner| (id, owner)));
        }
        booked.push((observed::occurrence_of(&owners[&id], &row.booking), row));
    }
    let is_booked =
        |own: &Occurrence| booked.iter().any(|(one, _)| one.deadline_ms == own.deadline_ms);
    due.retain(|own| own.deadline_ms > since && !is_booked(own));

    let all = || due.iter().chain(booked.iter().map(|(occurrence, _)| occurrence));
    let from = all().map(|one| one.submissions.start).min().unwrap_or(now);
    let mut observed = Observed::load(tx, config, pipeline, from..Millis::MAX, live, now)?;
    if let Some(open) = all().find(|one| now < one.deadline_ms) {
        observed.look_upstream(tx, config, pipeline, open, live)?;
    }
    let mut standings = Vec::new();
    for (occurrence, row) in booked {
        let owner = &owners[&row.booking.id.reservation];
        standings.push(of_booking(&observed, owner, &row, occurrence, tx.has_deliveries()?, now));
    }
    let Some(recurrence) = recurrence else { return Ok((standings, None)) };
    standings.extend(due.into_iter().map(|occurrence| {
        let judgement = observed.judge(&occurrence);
        let is_open = now < occurrence.deadline_ms;
        let delays = || observed.arrival_delays(recurrence, 0..occurrence.submissions.start);
        Standing {
            risk: is_open.then(|| observed.risk(&occurrence, &judgement, &delays())).flatten(),
            is_silent: occurrence.deadline_ms <= counted_from,
            occurrence,
            booking: None,
            judgement,
            moves_steps: false,
            frees_room: false,
        }
    }));
    Ok((standings, recurrence.next(now + 1)))
}

fn of_booking(
    observed: &Observed,
    owner: &Reservation,
    row: &BookingRow,
    occurrence: Occurrence,
    is_applied_elsewhere: bool,
    now: Millis,
) -> Standing {
    let (booking, definition) = (&row.booking, &owner.definition);
    let mut judgement = observed.judge(&occurrence);
    let nothing_came = observed.runs_here && judgement.verdict == Some(Verdict::Missing);
    judgement.verdict = match observed.verdict(definition, row, &judgement) {
        Some(Verdict::Unused) if nothing_came => Some(Verdict::Missing),
        verdict => verdict,
    };
    // Until something shows otherwise, a booking's run is expected in our own scheduler.
    let ran_since = observed.history.last().is_some_and(|run| run.submit_ms() >= owner.accepted_ms);
    if !(booking.closed || ran_since || is_applied_elsewhere || observed.coverage.is_watched) {
        judgement.known_until = Some(now);
    }
    let booked_runs = owner.accepted_ms..occurrence.submissions.start;
    let delays = definition.recurrence().map(|own| observed.arrival_delays(own, booked_runs));
    let delays = (delays.filter(|delays| !delays.is_empty()))
        .unwrap_or(vec![booking.start_ms - booking.window.start]);
    let is_recognised = judgement.run.is_none() || judgement.has_usual_step;
    let is_live = observed.runs_here || observed.coverage.is_watched;
    let holds_room = booking.status == BookingStatus::Placed && now < booking.end_ms();
    Standing {
        frees_room: holds_room && !observed.runs_here && judgement.verdict == Some(Verdict::Met),
        risk: (is_recognised && !booking.closed && judgement.verdict != Some(Verdict::Met))
            .then(|| observed.risk(&occurrence, &judgement, &delays))
            .flatten(),
        occurrence,
        booking: Some(booking.id),
        judgement,
        is_silent: booking.late,
        moves_steps: is_live && !booking.closed && !booking.shape.steps.is_empty(),
    }
}

impl Standing {
    pub fn state(&self, old: DeadlineState, now: Millis) -> DeadlineState {
        let (result, deadline_ms) = (self.judgement.verdict, self.occurrence.deadline_ms);
        let at_risk = match &self.risk {
            Some(risk) => risk.warrants_warning(old.at_risk),
            // Without news, a warning stands.
            None => old.at_risk && result != Some(Verdict::Met),
        };
        let missed = old.missed || deadline_ms <= now && self.judgement.has_missed(deadline_ms);
        DeadlineState { deadline_ms, result, at_risk, missed }
    }

    /// The event that a change of state gives, if any.
    pub fn news(&self, old: DeadlineState, new: DeadlineState) -> Option<(PlanEventKind, String)> {
        let Occurrence { deadline_ms, needed_by, .. } = &self.occurrence;
        let needed_by = needed_by.as_ref().map(|reader| format!(" for {reader:?}"));
        let due = format!("due at {}{}", Timestamp(*deadline_ms), needed_by.unwrap_or_default());
        let second = |time: Millis| Timestamp(whole_seconds(time));
        match &self.risk {
            _ if new.missed => (!old.missed && !self.is_silent).then(|| {
                let what = self.judgement.describe(*deadline_ms);
                (PlanEventKind::DeadlineMissed, format!("it was {due}, and {what}"))
            }),
            _ if old.at_risk == new.at_risk => None,
            Some(Risk { chance, end_ms, cause }) if new.at_risk => Some((
                PlanEventKind::AtRisk,
                format!(
                    "it is {due}, and is {} likely to be late, ending at about {}: {cause}",
                    percent(*chance),
                    second(*end_ms)
                ),
            )),
            risk => {
                let end_ms = risk.as_ref().map(|risk| risk.end_ms).or(self.judgement.finish_ms)?;
                let spare = length((deadline_ms - end_ms).max(0));
                Some((
                    PlanEventKind::NoLongerAtRisk,
                    format!("it is {due}, and has about {spare} to spare"),
                ))
            }
        }
    }
}

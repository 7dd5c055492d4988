//! Gives an event when a run fails or is killed for memory, wherever it ran.

use super::{Result, Service, observed};
use crate::model::time::{DAY, Timestamp};
use crate::model::{BookingId, Cause, Job, Millis, ReservationId, Run, Source, Status};
use crate::plan::{PlanEvent, PlanEventKind};
use crate::store::Tx;
use crate::workflow;

/// Only a run that ended this recently is news, and only if it was submitted this long before.
const NEWS: Millis = DAY;
const LONGEST_RUN: Millis = 6 * DAY;

/// Looks at the runs that imports have changed since it last did. Work that has run only once is
/// somebody's trial, unless it has a deadline or a reservation.
pub(super) fn announce(service: &Service) -> Result<()> {
    let now = service.clock.now();
    let since = now - NEWS - LONGEST_RUN;
    let found = service.store.read(|tx| {
        let Some((revision, pipelines)) = tx.unannounced_pipelines(since)? else { return Ok(None) };
        let (in_use, mut news) = (tx.pipelines_in_use()?, Vec::new());
        for pipeline in pipelines {
            let runs = tx.runs_around(&pipeline, since..Millis::MAX, 1)?;
            if runs.len() > 1 || in_use.contains(&pipeline) {
                let recovered = runs.iter().rposition(|run| run.status() == Status::Succeeded);
                for (place, run) in
                    runs.iter().enumerate().filter(|(_, run)| run.end_ms() > now - NEWS)
                {
                    // A failure that has already been made good is not worth waking anybody for.
                    let is_made_good = recovered > Some(place) || !workflow::has_failed(run);
                    let mut events = of_run(tx, run, now)?;
                    events.retain(|event| event.kind != PlanEventKind::RunFailed || !is_made_good);
                    news.extend(events.into_iter().map(|event| (run.id.clone(), event)));
                }
            }
        }
        Ok::<_, super::Error>(Some((revision, news)))
    })?;
    let Some((revision, news)) = found else { return Ok(()) };
    service.store.write(|tx| {
        for (run, event) in news {
            if tx.announce_run(&run, event.kind, now)? {
                tx.save_plan_event(&event)?;
            }
        }
        Ok(tx.set_announced_revision(revision)?)
    })
}

/// What a job that has ended gives. One that its user cancelled has not failed.
pub(super) fn events(
    job: &Job,
    whose: &str,
    pipeline: Option<&str>,
    booking: Option<BookingId>,
    now: Millis,
) -> Vec<PlanEvent> {
    let cause = job.attempts.last.cause;
    let has_failed =
        job.status() == Status::Failed || job.status() == Status::Killed && cause.is_some();
    let ran_out = job.attempts.iter().any(|attempt| attempt.cause == Some(Cause::OutOfMemory));
    let why = match cause {
        Some(Cause::OutOfMemory) => " for want of memory",
        Some(Cause::Timeout) => " at its time limit",
        Some(Cause::Preempted) => " when it was preempted",
        Some(Cause::NodeFailure) => " with its node",
        None => "",
    };
    let event = |kind, what: &str| PlanEvent {
        at: Timestamp(now),
        kind,
        reservation: booking.map_or(ReservationId::NONE, |id| id.reservation),
        pipeline: pipeline.map(String::from),
        occurrences: booking.iter().map(|id| id.occurrence).collect(),
        detail: format!("{:?} ({whose}) {what}", job.step()),
    };
    let failed = (has_failed && !job.is_ignored_failure())
        .then(|| event(PlanEventKind::RunFailed, &format!("failed{why}")));
    let killed = ran_out.then(|| event(PlanEventKind::OutOfMemory, "was killed for memory"));
    killed.into_iter().chain(failed).collect()
}

/// Our own scheduler's jobs have had theirs as they ended.
fn of_run(tx: &Tx, run: &Run, now: Millis) -> Result<Vec<PlanEvent>> {
    let imported = || run.jobs.iter().filter(|job| job.source != Source::SCHEDULER);
    let (pipeline, whose) = (&run.id.pipeline, format!("run {:?}", run.id.run));
    let all = |booking| {
        imported()
            .flat_map(|job| events(job, &whose, Some(pipeline), booking, now))
            .collect::<Vec<_>>()
    };
    if all(None).is_empty() {
        return Ok(Vec::new());
    }
    let mut booking = None;
    for row in tx.arrived_bookings(pipeline, run.submit_ms() - DAY, run.end_ms(), 10)? {
        let owner = tx.reservation(row.booking.id.reservation)?;
        let occurrence = owner.map(|owner| observed::occurrence_of(&owner, &row.booking));
        if occurrence.is_some_and(|own| own.submissions.contains(&run.submit_ms())) {
            booking = Some(row.booking.id);
        }
    }
    Ok(all(booking))
}

//! Turns finished applications into history, and into their bookings' record.
//!
//! A booking is for one run, so its applications are that run's jobs. An application that tries a
//! failed one again is a further attempt of the same job, so the run and the booking's record agree.

use super::{Result, failed_runs};
use crate::engine::Engine;
use crate::model::{
    ApplicationId, Attempt, BookingId, Cause, Job, JobError, MeasuredUse, Millis, RunId, Source,
    Span, Sums,
};
use crate::scheduler::{Application, Event, Exit, Outcome, unthrottled_spans};
use crate::store::{HistoryEdit, StoredJob, Tx};

pub(super) fn record_finished(tx: &Tx, engine: &Engine, events: &[Event]) -> Result<()> {
    tx.edit_history(|history| {
        for event in events {
            let Event::Application(application) = event else { continue };
            let Some(finish) = application.finish else { continue };
            let run = run_of(application).filter(|_| application.start_ms.is_some());
            if application.booking.is_none() && run.is_none() {
                continue;
            }
            let held = tx.spans_of(application, finish.0)?;
            let retried = match application.booking {
                Some(booking) => add_to_booking(tx, booking, application, finish, &held)?,
                None => None,
            };
            let finished = FinishedJob::new(tx, engine, application, held)?;
            let (whose, pipeline) =
                (format!("application {}", application.id), application.pipeline.as_deref());
            let news =
                failed_runs::events(&finished.job, &whose, pipeline, application.booking, finish.0);
            news.iter().try_for_each(|event| tx.save_plan_event(event))?;
            if let Some(run) = run {
                add_to_run(history, run, finished, retried)?;
            }
        }
        Ok(())
    })
}

/// Returns the application that this one tried again, if any.
fn add_to_booking(
    tx: &Tx,
    booking: BookingId,
    application: &Application,
    (finish_ms, outcome): (Millis, Outcome),
    held: &[Span],
) -> Result<Option<ApplicationId>> {
    let mut retried = None;
    if application.start_ms.is_some() {
        retried = retried_by(tx, booking, application)?;
        retried.iter().try_for_each(|failed| tx.close_failure(*failed))?;
        if outcome != Outcome::Succeeded {
            tx.open_failure(booking, application.id)?;
        }
    } else if tx.succeeded_before(booking, application.id)? >= expected_jobs(tx, booking)? {
        // It never started, and the run was complete without it.
        return Ok(None);
    }
    let mut allocated = Sums::default();
    for Span { when, size, count } in held {
        allocated.add(size, (when.end - when.start) as f64 * *count as f64 / 1000.0);
    }
    let outcome = tx.open_failures(booking)?.first().map_or(outcome, |failed| failed.outcome);
    tx.save_job_of(booking, (finish_ms, outcome), allocated)?;
    Ok(retried)
}

/// An application retries one that had failed before it was submitted, if it has the same name, or
/// if the run already has all the jobs that its reservation expects.
fn retried_by(tx: &Tx, booking: BookingId, retry: &Application) -> Result<Option<ApplicationId>> {
    let failures = tx.open_failures(booking)?;
    let mut earlier = failures.iter().filter(|failed| failed.finish_ms <= retry.submit_ms);
    if let Some(namesake) = earlier.clone().find(|failed| failed.name == retry.name) {
        return Ok(Some(namesake.application));
    }
    let Some(oldest) = earlier.next() else { return Ok(None) };
    let jobs = tx.succeeded_before(booking, retry.id)? + failures.len() as u32;
    Ok((jobs >= expected_jobs(tx, booking)?).then_some(oldest.application))
}

fn expected_jobs(tx: &Tx, booking: BookingId) -> Result<u32> {
    Ok(tx.reservation(booking.reservation)?.map_or(1, |own| own.definition.need.jobs))
}

/// A job that is past the limits is left out, since that must not stop the engine's commit.
fn add_to_run(
    history: &mut HistoryEdit,
    run: RunId,
    finished: FinishedJob,
    retried: Option<ApplicationId>,
) -> Result<()> {
    let earlier = retried.map(|failed| history.job_in_run(&run, &job_id(failed))).transpose()?;
    let (row, earlier) = earlier.flatten().map_or((None, None), |own| (own.row, Some(own.job)));
    let id = finished.job.id.clone();
    match finished.after(earlier) {
        Ok(job) => _ = history.put(&StoredJob { row, run, placed: true, job })?,
        Err(error) => tracing::warn!("{id} is left out of the history: {error}"),
    }
    Ok(())
}

fn job_id(application: ApplicationId) -> String {
    format!("application-{application}")
}

/// `None` if it has no pipeline.
pub(super) fn run_of(application: &Application) -> Option<RunId> {
    let run = match application.booking {
        None => job_id(application.id),
        Some(BookingId { reservation, occurrence: 0 }) => format!("reservation-{reservation}"),
        Some(BookingId { reservation, occurrence }) => {
            format!("reservation-{reservation}-{occurrence}")
        }
    };
    Some(RunId { pipeline: application.pipeline.clone()?, run })
}

/// An application as a job, before its containers have been checked against the limits.
struct FinishedJob {
    job: Job,
    held: Vec<Span>,
    /// Empty unless it was throttled.
    wanted: Vec<Span>,
}

impl FinishedJob {
    fn new(tx: &Tx, engine: &Engine, application: &Application, held: Vec<Span>) -> Result<Self> {
        let mut job = Job {
            id: job_id(application.id),
            name: Some(application.name.clone()),
            user: application.user.clone(),
            queue: Some(application.queue.clone()),
            source: Source::SCHEDULER,
            attempts: attempt(tx, application)?.into(),
            submit_ms: application.submit_ms,
            finish_ms: application.finish.unwrap_or_default().0,
            gang: application.asks.iter().all(|ask| ask.request.gang),
            throttled: application.throttled,
            ..Job::default()
        };
        if let Some(peak) = job.attempts.peak_memory_mb() {
            job.note("peak_memory_mb", &peak.to_string());
        }
        let wanted = match application.throttled {
            true => unthrottled_spans(application, tx.lengths_of(application)?, |ask| {
                engine.max_concurrent(&application.queue, &ask.request)
            }),
            false => Vec::new(),
        };
        Ok(Self { job, held, wanted })
    }

    /// The job, with the earlier attempts that it tried again.
    fn after(self, earlier: Option<Job>) -> Result<Job, JobError> {
        let wanted = self.job.clone().holding(self.wanted)?.containers;
        let job = Job { wanted, ..self.job }.holding(self.held)?;
        match earlier {
            Some(earlier) => earlier.retried_as(job),
            None => Ok(job),
        }
    }
}

fn attempt(tx: &Tx, application: &Application) -> Result<Attempt> {
    let mut used = Vec::<MeasuredUse>::new();
    // A job's containers are told apart only by their size.
    for new in tx.measured_use(application)? {
        let Some(known) = used.iter_mut().find(|known| known.size == new.size) else {
            used.push(new);
            continue;
        };
        known.peak_memory_mb = known.peak_memory_mb.max(new.peak_memory_mb);
        known.cpu_ms = known.cpu_ms.into_iter().chain(new.cpu_ms).reduce(u64::saturating_add);
        known.held_ms = known.held_ms.into_iter().chain(new.held_ms).reduce(Millis::saturating_add);
        known.out_of_memory |= new.out_of_memory;
    }
    let cause = application.failure.as_ref().and_then(|failure| match failure.exit {
        Exit::OutOfMemory => Some(Cause::OutOfMemory),
        Exit::TimedOut => Some(Cause::Timeout),
        Exit::Preempted => Some(Cause::Preempted),
        Exit::Lost => Some(Cause::NodeFailure),
        Exit::Released | Exit::Failed => None,
    });
    Ok(Attempt {
        status: application.finish.unwrap_or_default().1.into(),
        cause,
        used,
        ..Attempt::default()
    })
}

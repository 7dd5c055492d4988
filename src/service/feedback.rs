//! Turns finished applications into history.

use super::Result;
use crate::engine::Engine;
use crate::model::{Job, JobError, RunId, Source, Span, Status, Sums};
use crate::scheduler::{Application, Event, unhindered};
use crate::store::{StoredJob, Tx};

/// Adds the applications that have just ended to their bookings' record and their pipelines'
/// history. A booking is for one run, so its applications are that run's jobs.
pub(super) fn record_finished(tx: &Tx, engine: &Engine, events: &[Event]) -> Result<()> {
    for event in events {
        if let Event::Application(
            application @ Application { booking: Some(booking), finish: Some(finish), .. },
        ) = event
        {
            let mut used = Sums::default();
            for Span { when, size, count } in tx.spans_of(application, finish.0)? {
                used.add(&size, (when.end - when.start) as f64 * count as f64 / 1000.0);
            }
            tx.save_job_of(*booking, *finish, used)?;
        }
    }
    tx.edit_history(|history| {
        for event in events {
            let Event::Application(
                application @ Application {
                    id,
                    pipeline: Some(pipeline),
                    start_ms: Some(_),
                    finish: Some(_),
                    ..
                },
            ) = event
            else {
                continue;
            };
            let run = match application.booking {
                None => format!("application-{id}"),
                Some(booking) if booking.occurrence == 0 => {
                    format!("reservation-{}", booking.reservation)
                }
                Some(booking) => {
                    format!("reservation-{}-{}", booking.reservation, booking.occurrence)
                }
            };
            let run = RunId { pipeline: pipeline.clone(), run };
            match job(tx, engine, application)? {
                Ok(job) => drop(history.put(&StoredJob { row: None, run, placed: true, job })?),
                Err(error) => {
                    tracing::warn!("application {id} is left out of the history: {error}")
                }
            }
        }
        Ok(())
    })
}

fn job(tx: &Tx, engine: &Engine, application: &Application) -> Result<Result<Job, JobError>> {
    let (finish_ms, outcome) = application.finish.unwrap_or_default();
    let mut job = Job {
        id: format!("application-{}", application.id),
        name: Some(application.name.clone()),
        user: application.user.clone(),
        queue: Some(application.queue.clone()),
        source: Source::Scheduler,
        attempts: Status::from(outcome).into(),
        submit_ms: application.submit_ms,
        finish_ms,
        gang: application.asks.iter().all(|ask| ask.request.gang),
        throttled: application.throttled,
        ..Job::default()
    };
    if let Some(peak) = tx.peak_memory_mb(application.id)? {
        job.note("peak_memory_mb", &peak.to_string());
    }
    let wanted = match application.throttled {
        true => unhindered(application, tx.lengths_of(application)?, |ask| {
            engine.width(&application.queue, &ask.request)
        }),
        false => Vec::new(),
    };
    let held = tx.spans_of(application, finish_ms)?;
    let wanted = job.clone().holding(wanted);
    Ok(wanted.and_then(|wanted| Job { wanted: wanted.containers, ..job }.holding(held)))
}

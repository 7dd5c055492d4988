//! Keeps reservations as large as their pipelines' estimates.

use super::{Caller, Error, Result, Service};
use crate::engine::{Command, EngineError};
use crate::estimate::{Estimate, Options};
use crate::model::ReservationId;
use crate::model::time::{DAY, Timestamp, weekday};
use crate::plan::{CalendarError, Demand, Need, Sizing, Timing};

/// Gives a new estimate to each reservation whose pipeline has changed. What was last given is in
/// the database, so nothing is missed across a restart, however the history was changed.
pub(crate) fn follow_estimates(service: &Service) -> Result<()> {
    for (id, revision) in service.store.read(|tx| tx.stale_followers())? {
        let followed = match follow(service, id) {
            Err(Error::Engine(EngineError::Calendar(CalendarError::Over(_)))) => None,
            // Without an estimate, what is booked is the best that is known.
            Ok(())
            | Err(Error::NoEstimate { .. } | Error::UnknownPipeline(_) | Error::Invalid(_)) => {
                Some(revision)
            }
            Err(error) => return Err(error),
        };
        service.store.write(|tx| tx.set_followed(id, followed))?;
    }
    Ok(())
}

/// Weekends may differ from weekdays, so a recurring reservation gets an estimate for each day.
/// Only the reservation's own options count, and never this process's config.
pub(crate) fn estimated_need(
    service: &Service,
    pipeline: &str,
    sizing: &Sizing,
    timing: &Timing,
) -> Result<Need> {
    let demand = |at| {
        let at = sizing.options.at.or(Some(Timestamp(at)));
        let settings = Options { at, ..sizing.options.clone() }.settings()?;
        let Estimate { skyline, container_sizes, .. } =
            service.estimator.estimate(pipeline, &settings)?;
        Demand::whole(&skyline, container_sizes).map_err(Error::invalid)
    };
    let (first, days) = match timing {
        Timing::Once { arrival_ms, .. } => (service.clock.now().max(*arrival_ms), 1),
        Timing::Repeats(_) => (0, 7),
    };
    let mut need = Need::from(demand(first)?);
    for at in (1..days).map(|day| first + day * DAY) {
        need.on_days.extend(Some((weekday(at), demand(at)?)).filter(|(_, own)| *own != need.usual));
    }
    need.jobs = match sizing.jobs {
        Some(jobs) => jobs,
        None => service.store.read(|tx| tx.most_jobs(pipeline, Need::RECENT_RUNS))?.max(1),
    };
    Ok(need)
}

fn follow(service: &Service, id: ReservationId) -> Result<()> {
    let open = service.engine.read(|engine| engine.calendar().reservation(id).cloned())?;
    let was = open?.definition;
    let Some((pipeline, sizing)) = was.pipeline.as_ref().zip(was.sizing.as_ref()) else {
        return Ok(());
    };
    let need = estimated_need(service, pipeline, sizing, &was.timing)?;
    service.engine.execute(&Caller::local(), Command::Follow { id, was, need }).map(drop)
}

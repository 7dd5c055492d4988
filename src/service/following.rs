//! Keeps reservations as large as their pipelines' estimates.

use super::{Caller, Error, Result, Service, dependencies};
use crate::engine::{Command, EngineError};
use crate::estimate::{Estimate, Options};
use crate::model::time::{DAY, Timestamp, weekday};
use crate::model::{Millis, ReservationId};
use crate::plan::{
    CalendarError, Demand, Need, PlanEvent, PlanEventKind, Shape, Sizing, StepDemand, Timing,
    merged_upward,
};
use crate::store::Tx;
use crate::workflow::{Step, StepEstimate};

/// Gives a new estimate to each reservation whose pipeline has changed. What was last given is in
/// the database, so nothing is missed across a restart, however the history was changed.
pub(crate) fn follow_estimates(service: &Service) -> Result<()> {
    for (id, revision) in service.store.read(|tx| tx.stale_followers())? {
        let (followed, failure) = match follow(service, id) {
            Ok(()) => (Some(revision), None),
            Err(Error::Engine(EngineError::Calendar(CalendarError::Over(_)))) => (None, None),
            // Without an estimate, what is booked is the best that is known.
            Err(
                error @ (Error::NoEstimate { .. } | Error::UnknownPipeline(_) | Error::Invalid(_)),
            ) => (Some(revision), Some(error)),
            Err(error) => return Err(error),
        };
        service.store.write(|tx| {
            failure.iter().try_for_each(|why| tell_failure(tx, id, why, service.clock.now()))?;
            Ok::<_, Error>(tx.set_followed(id, followed)?)
        })?;
    }
    Ok(())
}

/// The same reason is given again only if the reservation has been resized or updated since.
fn tell_failure(tx: &Tx, id: ReservationId, why: &Error, now: Millis) -> Result<()> {
    use PlanEventKind::{GrowthRefused, Resized, Updated};
    let detail = format!("it cannot follow its estimate, and stays as it is: {why}");
    if tx.last_detail(id, &[GrowthRefused, Resized, Updated])?.as_ref() == Some(&detail) {
        return Ok(());
    }
    Ok(tx.save_plan_event(&PlanEvent {
        at: Timestamp(now),
        kind: GrowthRefused,
        reservation: id,
        pipeline: tx.reservation(id)?.and_then(|own| own.definition.pipeline.clone()),
        occurrences: Vec::new(),
        detail,
    })?)
}

/// Weekends may differ from weekdays, so a recurring reservation gets an estimate for each day.
/// Only the reservation's own options count, and never this process's config. Booking by step adds
/// warnings, since no other reply shows those of the chain's estimate.
pub(crate) fn estimated_need(
    service: &Service,
    pipeline: &str,
    sizing: &Sizing,
    timing: &Timing,
    warnings: &mut Vec<String>,
) -> Result<Need> {
    let workflow =
        || service.store.read(|tx| dependencies::workflow(tx, &service.config, pipeline));
    let workflow = sizing.by_step.then(workflow).transpose()?;
    warnings.extend(workflow.iter().flat_map(|workflow| workflow.warnings.clone()));
    let mut demand = |at| -> Result<Demand> {
        let at = sizing.options.at.or(Some(Timestamp(at)));
        let settings = Options { at, ..sizing.options.clone() }.settings()?;
        let Some(workflow) = &workflow else {
            let Estimate { skyline, container_sizes, .. } =
                service.estimator.estimate(pipeline, &settings)?;
            let demand = Demand::whole(&skyline, merged_upward(container_sizes))?;
            if !sizing.shares_margin {
                return Ok(demand);
            }
            let runs = service.estimator.runs_behind(pipeline, &settings)?;
            return Ok(demand.sharing_margin(runs.iter().rev().take(settings.last)));
        };
        let (chain, steps) = service.estimator.estimate_steps(pipeline, workflow, &settings)?;
        let new: Vec<_> =
            chain.warnings.into_iter().filter(|one| !warnings.contains(one)).collect();
        warnings.extend(new);
        Ok(Demand::steps(workflow.steps.iter().zip(steps).map(step_demand).collect())?)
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

fn step_demand((step, estimate): (&Step, StepEstimate)) -> StepDemand {
    StepDemand {
        name: step.name.clone(),
        after: step.after.clone(),
        delay_ms: estimate.delay_ms,
        length_ms: estimate.length_ms,
        shape: Shape::new(estimate.skyline, merged_upward(estimate.container_sizes)),
        has_begun: false,
    }
}

fn follow(service: &Service, id: ReservationId) -> Result<()> {
    let open = service.engine.read(|engine| engine.calendar().reservation(id).cloned())?;
    let was = open?.definition;
    let Some((pipeline, sizing)) = was.pipeline.as_ref().zip(was.sizing.as_ref()) else {
        return Ok(());
    };
    let need = estimated_need(service, pipeline, sizing, &was.timing, &mut Vec::new())?;
    service.engine.execute(&Caller::local(), Command::Follow { id, was, need }).map(drop)
}

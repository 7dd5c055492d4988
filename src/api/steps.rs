//! A pipeline's steps: their order, the critical path, and corrections to what each waits for.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::dependencies::{After, save};
use super::request::{Json, Path};
use super::use_case::Method::{Delete, Get, Patch, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::model::time::Timestamp;
use crate::model::{Millis, check_name};
use crate::service::{Caller, Error, Result, Rights, Service, deadlines, dependencies, names};
use crate::store::Tx;
use crate::workflow::{Basis, Step, Workflow, check_acyclic};

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&GET_STEPS, &SET_STEP, &RESET_STEP, &CHANGE_STEP];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Steps)]
pub(crate) struct StepsView {
    pub pipeline: String,
    /// How many complete runs the times are from.
    pub runs: usize,
    /// Of a usual run, from its submission to its end.
    pub length_ms: Millis,
    /// Each comes after those that it waits for.
    pub steps: Vec<StepView>,
    /// The longest chain in a usual run.
    pub critical_path: Vec<String>,
    /// The next one, of its own, from downstream or of a booking.
    pub deadline: Option<Timestamp>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Step)]
pub(crate) struct StepView {
    pub step: String,
    /// The steps that it waits for. Learnt ones leave out what others imply.
    pub after: Vec<String>,
    pub basis: Basis,
    /// A run is not complete without it.
    pub usual: bool,
    /// In a usual run, counted from the submission.
    pub start_ms: Millis,
    pub length_ms: Millis,
    /// How much longer it could take without delaying a usual run.
    pub slack_ms: Millis,
    /// The time from its start that was enough to finish 95% of recent runs.
    pub lead_ms: Millis,
    /// The deadline less that time.
    pub latest_start: Option<Timestamp>,
}

pub(crate) const GET_STEPS: UseCase<Path<String>, StepsView> = UseCase {
    name: "get_steps",
    route: Route(Get, "/pipelines/{name}/steps"),
    rights: Rights::READ,
    about: "Get a pipeline's steps",
    reply: Success::Ok("With what each waits for, its slack and its latest start"),
    run: |service, _, Path(pipeline)| {
        let pipeline = names::existing(&service.store, pipeline)?;
        service.store.read(|tx| view(tx, service, pipeline))
    },
};

type SetStepRequest = (Path<String>, Path<String>, Json<After>);

pub(crate) const SET_STEP: UseCase<SetStepRequest, StepsView> = UseCase {
    name: "set_step_dependencies",
    route: Route(Put, "/pipelines/{name}/steps/{step}/dependencies"),
    rights: Rights::WRITE,
    about: "Say what a step waits for\n\n\
            This replaces what was learnt, logged or configured. A cycle is refused with its path.",
    reply: Success::Ok("The steps as they are now"),
    run: |service, by, (Path(pipeline), Path(step), Json(After { after }))| {
        set(service, by, pipeline, step, Some(after))
    },
};

pub(crate) const RESET_STEP: UseCase<(Path<String>, Path<String>), StepsView> = UseCase {
    name: "reset_step_dependencies",
    route: Route(Delete, "/pipelines/{name}/steps/{step}/dependencies"),
    rights: Rights::WRITE,
    about: "Take back what was said of a step",
    reply: Success::Ok("The steps as they are now"),
    run: |service, by, (Path(pipeline), Path(step))| set(service, by, pipeline, step, None),
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StepChange {
    /// A run is complete without it. Set to false to go by the history again.
    pub optional: bool,
}

type ChangeStepRequest = (Path<String>, Path<String>, Json<StepChange>);

pub(crate) const CHANGE_STEP: UseCase<ChangeStepRequest, StepsView> = UseCase {
    name: "change_step",
    route: Route(Patch, "/pipelines/{name}/steps/{step}"),
    rights: Rights::WRITE,
    about: "Mark a step as optional, or as removed for good",
    reply: Success::Ok("The steps as they are now"),
    run: |service, by, (Path(pipeline), Path(step), Json(StepChange { optional }))| {
        check_name("step", &step)?;
        let pipeline = names::existing(&service.store, pipeline)?;
        let history = service.store.read(|tx| tx.newest_runs(&pipeline, Workflow::RUNS))?;
        if optional && history.iter().flat_map(|run| &run.jobs).all(|job| job.step() != step) {
            return Err(no_such_step(&pipeline, &step));
        }
        let change =
            by.did("optional", format!("pipeline {pipeline:?}, step {step:?}: {optional}"));
        service.store.write(|tx| {
            tx.set_optional(&pipeline, &step, optional)?;
            tx.audit(service.clock.now(), &change)
        })?;
        service.monitor.look_again();
        service.store.read(|tx| view(tx, service, pipeline))
    },
};

fn no_such_step(pipeline: &str, step: &str) -> Error {
    Error::invalid(format!("recent runs of {pipeline:?} have no step {step:?}"))
}

fn set(
    service: &Service,
    by: &Caller,
    pipeline: String,
    step: String,
    after: Option<Vec<String>>,
) -> Result<StepsView> {
    let pipeline = names::existing(&service.store, pipeline)?;
    if let Some(after) = &after {
        let workflow =
            service.store.read(|tx| dependencies::workflow(tx, &service.config, &pipeline))?;
        let is_unknown = |name: &&String| workflow.steps.iter().all(|known| known.name != **name);
        if let Some(name) = after.iter().chain([&step]).find(is_unknown) {
            return Err(no_such_step(&pipeline, name));
        }
        // What was only learnt gives way.
        let stated = workflow.steps.iter().filter(|one| one.basis != Basis::Learnt);
        let graph = stated.map(|one| (one.name.clone(), workflow.names(&one.after)));
        check_acyclic(&graph.chain([(step.clone(), after.clone())]).collect(), &step)?;
    }
    service.store.write(|tx| save(tx, service, by, &pipeline, Some(&step), after.as_ref()))?;
    service.store.read(|tx| view(tx, service, pipeline))
}

fn view(tx: &Tx, service: &Service, pipeline: String) -> Result<StepsView> {
    let workflow = dependencies::workflow(tx, &service.config, &pipeline)?;
    let deadline = deadlines::next(tx, &service.config, &pipeline, service.clock.now())?;
    let steps = workflow.steps.iter().zip(workflow.paths()).map(|(step, path)| {
        let Step { name, after, basis } = step;
        StepView {
            step: name.clone(),
            after: workflow.names(after),
            basis: *basis,
            usual: workflow.is_usual(step),
            start_ms: path.start_ms,
            length_ms: path.length_ms,
            slack_ms: path.slack_ms,
            lead_ms: path.lead_ms,
            latest_start: deadline
                .filter(|_| workflow.runs() > 0)
                .map(|at| Timestamp(at - path.lead_ms)),
        }
    });
    Ok(StepsView {
        pipeline,
        runs: workflow.runs(),
        length_ms: workflow.usual_length(),
        steps: steps.collect(),
        critical_path: workflow.names(&workflow.critical_path()),
        deadline: deadline.map(Timestamp),
        warnings: workflow.warnings,
    })
}

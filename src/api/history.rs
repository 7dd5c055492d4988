//! Lists pipelines and runs, and excludes and deletes runs.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page::{Page, PageQuery};
use super::request::{Json, Path, Query};
use super::use_case::Method::{Delete, Get, Patch};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::grouping::GroupingReason;
use crate::model::time::Zone;
use crate::model::{Job, Millis, Run, RunId, Schedule, Skyline, Status, invalid};
use crate::service::{Error, Result, Rights, names, schedules};
use crate::store::{PipelineRow, RunCursor, Store, Tx};

pub(super) const USE_CASES: &[&dyn Endpoint] = &[
    &LIST_PIPELINES,
    &GET_PIPELINE,
    &LIST_ALL_RUNS,
    &LIST_RUNS,
    &GET_RUN,
    &CHANGE_RUN,
    &DELETE_RUN,
];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Pipeline)]
pub(crate) struct PipelineView {
    pub pipeline: String,
    pub runs: i64,
    pub last_submit_ms: Millis,
    /// Null if its submissions follow none.
    pub schedule: Option<Schedule>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
pub(crate) struct ScheduleOptions {
    /// The zone in which schedules are looked for, like Europe/London (default: the zone that the
    /// logs were read in, or UTC)
    #[arg(long, value_name = "ZONE")]
    #[param(inline)]
    pub timezone: Option<Zone>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Run)]
pub(crate) struct RunView {
    pub pipeline: String,
    pub run: String,
    pub status: Status,
    /// Estimates ignore it.
    pub excluded: bool,
    pub submit_ms: Millis,
    pub start_ms: Millis,
    /// Counted from `start_ms`.
    pub skyline: Skyline,
    pub jobs: Vec<JobView>,
    /// In the order of their first jobs.
    #[serde(default)]
    pub steps: Vec<StepView>,
}

/// The jobs of a run that play one part in it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = RunStep)]
pub(crate) struct StepView {
    pub step: String,
    pub status: Status,
    pub jobs: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct JobView {
    #[serde(flatten)]
    pub job: Job,
    /// Counted from the job's own `start_ms`.
    pub skyline: Skyline,
    /// The most that any one container was measured to use. Null if none was measured.
    pub peak_memory_mb: Option<u64>,
    /// Why it is in this pipeline. Null if its file named the pipeline, or if it was stored in
    /// format 1 and its family has not been grouped since.
    pub grouped_by: Option<GroupingReason>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunChange {
    /// Whether estimates ignore the run.
    pub excluded: bool,
}

impl RunView {
    fn new(tx: &Tx, run: Run) -> Result<Self> {
        let reasons = match run.jobs.iter().any(|job| job.identity.is_some()) {
            true => tx.grouping_reasons(&run.id)?,
            false => Default::default(),
        };
        let unusable = |error| Error::Invalid(invalid!("{}: {error}", run.id));
        let job = |job: &Job| {
            Ok(JobView {
                skyline: job.skyline(job.start_ms).map_err(unusable)?,
                peak_memory_mb: job.attempts.peak_memory_mb(),
                grouped_by: job
                    .identity
                    .as_ref()
                    .and_then(|identity| reasons.get(identity).copied()),
                job: job.clone(),
            })
        };
        let steps = run.steps().into_iter().map(|step| StepView {
            step: step.name.into(),
            status: step.status(),
            jobs: step.jobs.iter().map(|job| job.id.clone()).collect(),
        });
        Ok(Self {
            steps: steps.collect(),
            status: run.status(),
            excluded: run.excluded,
            submit_ms: run.submit_ms(),
            start_ms: run.start_ms(),
            skyline: run.skyline().map_err(unusable)?,
            jobs: run.jobs.iter().map(job).collect::<Result<_>>()?,
            pipeline: run.id.pipeline,
            run: run.id.run,
        })
    }
}

impl From<RunView> for Run {
    fn from(RunView { pipeline, run, excluded, jobs, .. }: RunView) -> Self {
        let jobs = jobs.into_iter().map(|view| view.job).collect();
        Self { id: RunId { pipeline, run }, excluded, jobs }
    }
}

pub(crate) const LIST_PIPELINES: UseCase<
    (Query<ScheduleOptions>, Query<PageQuery>),
    Page<PipelineView>,
> = UseCase {
    name: "list_pipelines",
    route: Route(Get, "/pipelines"),
    rights: Rights::READ,
    about: "List pipelines",
    reply: Success::Ok("In order of name"),
    run: |service, _, (Query(options), Query(page))| {
        service.store.read(|tx| {
            let fetch = |from: String, limit| Ok(tx.pipelines(&from, limit)?);
            let rows = page.fetch(|row: &PipelineRow| row.name.clone(), fetch)?;
            rows.try_map(|row| describe(tx, row, &options, service.clock.now()))
        })
    },
};

pub(crate) const GET_PIPELINE: UseCase<(Path<String>, Query<ScheduleOptions>), PipelineView> =
    UseCase {
        name: "get_pipeline",
        route: Route(Get, "/pipelines/{name}"),
        rights: Rights::READ,
        about: "Get a pipeline",
        reply: Success::Ok("The pipeline and its schedule"),
        run: |service, _, (Path(name), Query(options))| {
            let name = names::resolve(&service.store, name)?;
            service.store.read(|tx| {
                let row = tx.pipeline(&name)?.ok_or(Error::UnknownPipeline(name))?;
                describe(tx, row, &options, service.clock.now())
            })
        },
    };

pub(crate) const LIST_ALL_RUNS: UseCase<Query<PageQuery>, Page<RunView>> = UseCase {
    name: "list_all_runs",
    route: Route(Get, "/runs"),
    rights: Rights::READ,
    about: "List every run",
    reply: Success::Ok("By pipeline, then oldest first"),
    run: |service, _, Query(page)| runs(&service.store, None, &page),
};

pub(crate) const LIST_RUNS: UseCase<(Path<String>, Query<PageQuery>), Page<RunView>> = UseCase {
    name: "list_runs",
    route: Route(Get, "/pipelines/{name}/runs"),
    rights: Rights::READ,
    about: "List a pipeline's runs",
    reply: Success::Ok("Oldest first"),
    run: |service, _, (Path(name), Query(page))| {
        runs(&service.store, Some(&names::resolve(&service.store, name)?), &page)
    },
};

pub(crate) const GET_RUN: UseCase<(Path<String>, Path<String>), RunView> = UseCase {
    name: "get_run",
    route: Route(Get, "/pipelines/{name}/runs/{run}"),
    rights: Rights::READ,
    about: "Get a run",
    reply: Success::Ok("The run and its jobs"),
    run: |service, _, (Path(pipeline), Path(run))| {
        let pipeline = names::resolve(&service.store, pipeline)?;
        service.store.read(|tx| view(tx, &RunId { pipeline, run }))
    },
};

type RunChangeRequest = (Path<String>, Path<String>, Json<RunChange>);

pub(crate) const CHANGE_RUN: UseCase<RunChangeRequest, RunView> = UseCase {
    name: "change_run",
    route: Route(Patch, "/pipelines/{name}/runs/{run}"),
    rights: Rights::WRITE,
    about: "Exclude a run from estimates, or include it again",
    reply: Success::Ok("The run afterwards"),
    run: |service, by, (Path(pipeline), Path(run), Json(RunChange { excluded }))| {
        let pipeline = names::resolve(&service.store, pipeline)?;
        let (id, action) = (RunId { pipeline, run }, if excluded { "exclude" } else { "include" });
        service.store.write(|tx| {
            tx.edit_history(|history| history.set_excluded(&id, excluded))?;
            tx.audit(service.clock.now(), &by.did(action, id.to_string()))?;
            view(tx, &id)
        })
    },
};

pub(crate) const DELETE_RUN: UseCase<(Path<String>, Path<String>), ()> = UseCase {
    name: "delete_run",
    route: Route(Delete, "/pipelines/{name}/runs/{run}"),
    rights: Rights::WRITE,
    about: "Delete a run",
    reply: Success::NoContent("Deleted, with its jobs"),
    run: |service, by, (Path(pipeline), Path(run))| {
        let pipeline = names::resolve(&service.store, pipeline)?;
        let id = RunId { pipeline, run };
        service.store.write(|tx| match tx.edit_history(|history| history.clear_run(&id))? {
            true => Ok(tx.audit(service.clock.now(), &by.did("delete-run", id.to_string()))?),
            false => Err(Error::UnknownRun(id)),
        })
    },
};

/// By pipeline, and then oldest first.
pub(crate) fn runs(
    store: &Store,
    pipeline: Option<&str>,
    page: &PageQuery,
) -> Result<Page<RunView>> {
    store.read(|tx| {
        if let Some(name) = pipeline {
            tx.revision(name)?.ok_or_else(|| Error::UnknownPipeline(name.into()))?;
        }
        let fetch = |from, limit| Ok(tx.runs(pipeline, &from, limit)?);
        page.fetch(|run: &Run| RunCursor::from(run), fetch)?.try_map(|run| RunView::new(tx, run))
    })
}

/// Newest first.
pub(crate) fn newest_runs(
    store: &Store,
    pipeline: &str,
    skipped: u32,
    limit: usize,
) -> Result<Vec<RunView>> {
    store.read(|tx| {
        tx.older_runs(pipeline, skipped, limit)?
            .into_iter()
            .map(|run| RunView::new(tx, run))
            .collect()
    })
}

fn describe(
    tx: &Tx,
    row: PipelineRow,
    options: &ScheduleOptions,
    now: Millis,
) -> Result<PipelineView> {
    let schedule = schedules::detect(tx, &row.name, options.timezone.as_ref(), now)?;
    let PipelineRow { name: pipeline, runs, last_submit_ms } = row;
    Ok(PipelineView { pipeline, runs, last_submit_ms, schedule })
}

fn view(tx: &Tx, id: &RunId) -> Result<RunView> {
    RunView::new(tx, tx.run(id)?.ok_or_else(|| Error::UnknownRun(id.clone()))?)
}

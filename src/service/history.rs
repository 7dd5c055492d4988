//! Lists pipelines and runs, and excludes and deletes runs.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Caller, Error, Page, PageQuery, Result, Role, Service, now};
use crate::model::time::Zone;
use crate::model::{Job, Millis, Run, RunId, Schedule, Skyline, Status};
use crate::store::{PipelineRow, RunCursor, Tx};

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
#[into_params(parameter_in = Query)]
pub(crate) struct ScheduleOptions {
    /// The zone in which schedules are looked for, like Europe/London (default: UTC)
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
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct JobView {
    #[serde(flatten)]
    pub job: Job,
    /// Counted from the job's own `start_ms`.
    pub skyline: Skyline,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunChange {
    /// Whether estimates ignore the run.
    pub excluded: bool,
}

impl TryFrom<Run> for RunView {
    type Error = Error;

    fn try_from(run: Run) -> Result<Self> {
        let unusable = |error| Error::Invalid(format!("{}: {error}", run.id));
        let job = |job: &Job| {
            Ok(JobView { skyline: job.skyline(job.start_ms).map_err(unusable)?, job: job.clone() })
        };
        Ok(Self {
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

fn describe(tx: &Tx, row: PipelineRow, options: &ScheduleOptions) -> Result<PipelineView> {
    let submissions = tx.submissions(&row.name, Schedule::RUNS)?;
    let schedule =
        Schedule::detect(&submissions, options.timezone.as_ref().unwrap_or(&Zone::UTC), now());
    Ok(PipelineView {
        pipeline: row.name,
        runs: row.runs,
        last_submit_ms: row.last_submit_ms,
        schedule,
    })
}

impl Service {
    pub fn pipelines(
        &self,
        options: &ScheduleOptions,
        page: &PageQuery,
    ) -> Result<Page<PipelineView>> {
        self.store.read(|tx| {
            let rows = page.fetch(
                |row: &PipelineRow| row.name.clone(),
                |from, limit| Ok(tx.pipelines(&from, limit)?),
            )?;
            rows.try_map(|row| describe(tx, row, options))
        })
    }

    pub fn pipeline(&self, name: &str, options: &ScheduleOptions) -> Result<PipelineView> {
        self.store.read(|tx| {
            let row = tx.pipelines(name, 1)?.pop().filter(|row| row.name == name);
            describe(tx, row.ok_or_else(|| Error::UnknownPipeline(name.into()))?, options)
        })
    }

    /// By pipeline, and then oldest first.
    pub fn runs(&self, pipeline: Option<&str>, page: &PageQuery) -> Result<Page<RunView>> {
        let runs = self.store.read(|tx| {
            if let Some(name) = pipeline {
                tx.revision(name)?.ok_or_else(|| Error::UnknownPipeline(name.into()))?;
            }
            page.fetch(
                |run: &Run| RunCursor::from(run),
                |from, limit| Ok(tx.runs(pipeline, &from, limit)?),
            )
        });
        runs?.try_map(RunView::try_from)
    }

    /// Newest first.
    pub fn newest_runs(&self, pipeline: &str, limit: usize) -> Result<Vec<RunView>> {
        self.store
            .read(|tx| tx.newest_runs(pipeline, limit))?
            .into_iter()
            .map(RunView::try_from)
            .collect()
    }

    pub fn run(&self, id: &RunId) -> Result<RunView> {
        self.store.read(|tx| view(tx, id))
    }

    pub fn change_run(&self, by: &Caller, id: &RunId, change: &RunChange) -> Result<RunView> {
        by.require(Role::Write)?;
        let action = if change.excluded { "exclude" } else { "include" };
        self.store.write(|tx| {
            tx.edit_history(|history| history.set_excluded(id, change.excluded))?;
            tx.audit(&by.did(action, id.to_string()))?;
            view(tx, id)
        })
    }

    pub fn delete_run(&self, by: &Caller, id: &RunId) -> Result<()> {
        by.require(Role::Write)?;
        self.store.write(|tx| match tx.edit_history(|history| history.clear_run(id))? {
            true => Ok(tx.audit(&by.did("delete-run", id.to_string()))?),
            false => Err(Error::UnknownRun(id.clone())),
        })
    }
}

fn view(tx: &Tx, id: &RunId) -> Result<RunView> {
    tx.run(id)?.ok_or_else(|| Error::UnknownRun(id.clone()))?.try_into()
}

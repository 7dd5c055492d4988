//! Submits and steers applications, and turns finished ones into history.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Page, PageQuery, Result, Service};
use crate::engine::{Engine, Refusal};
use crate::model::time::Timestamp;
use crate::model::{ApplicationId, ContainerId, Job, ReservationId, Resources, RunId, Source};
use crate::scheduler::{
    Application, ApplicationState, Container, Event, Node, Outcome, Request, Submission, unhindered,
};
use crate::store::{StoredJob, Tx};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Application)]
pub(crate) struct ApplicationView {
    pub id: ApplicationId,
    pub name: String,
    pub queue: String,
    pub user: Option<String>,
    pub pipeline: Option<String>,
    pub reservation: Option<ReservationId>,
    pub priority: i32,
    pub state: ApplicationState,
    pub submitted: Timestamp,
    pub finished: Option<Timestamp>,
    /// How many containers it has asked for and not yet got.
    pub waiting: u64,
    /// Its live containers.
    pub containers: Vec<ContainerView>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Container)]
pub(crate) struct ContainerView {
    pub id: ContainerId,
    pub node: String,
    pub resources: Resources,
    /// Which of the application's requests it serves, counted from 0.
    pub request: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MoreRequests {
    pub requests: Vec<Request>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Finish {
    #[serde(default)]
    pub status: Outcome,
}

impl From<(Application, Vec<Container>)> for ApplicationView {
    fn from((application, containers): (Application, Vec<Container>)) -> Self {
        let container = |Container { id, node, resources, ask, .. }| ContainerView {
            id,
            node,
            resources,
            request: ask,
        };
        Self {
            state: application.state(),
            waiting: if application.finish.is_some() { 0 } else { application.waiting() },
            submitted: Timestamp(application.submit_ms),
            finished: application.finish.map(|(at, _)| Timestamp(at)),
            containers: containers.into_iter().map(container).collect(),
            id: application.id,
            name: application.name,
            queue: application.queue,
            user: application.user,
            pipeline: application.pipeline,
            reservation: application.reservation,
            priority: application.priority,
        }
    }
}

impl Service {
    pub fn submit(&self, submission: Submission) -> Result<ApplicationView> {
        self.application(self.command(|engine| engine.submit(submission))?)
    }

    pub fn ask(&self, id: ApplicationId, more: MoreRequests) -> Result<ApplicationView> {
        self.command(move |engine| engine.ask(id, more.requests))?;
        self.application(id)
    }

    pub fn release(&self, id: ApplicationId, container: ContainerId) -> Result<()> {
        self.command(move |engine| engine.release(id, container))
    }

    pub fn finish(&self, id: ApplicationId, finish: Finish) -> Result<ApplicationView> {
        self.command(move |engine| engine.finish(id, finish.status))?;
        self.application(id)
    }

    pub fn application(&self, id: ApplicationId) -> Result<ApplicationView> {
        self.start_engine()?;
        let found = self.store.read(|tx| tx.applications(id, 1))?.pop();
        Ok(found.filter(|(found, _)| found.id == id).ok_or(Refusal::UnknownApplication(id))?.into())
    }

    pub fn applications(&self, page: &PageQuery) -> Result<Page<ApplicationView>> {
        self.start_engine()?;
        let fetch =
            |from, limit| Ok(self.store.read(|tx| tx.applications(ApplicationId(from), limit))?);
        page.fetch(|(application, _): &(Application, _)| application.id.0, fetch)?
            .try_map(|found| Ok(found.into()))
    }

    pub fn nodes(&self, page: &PageQuery) -> Result<Page<Node>> {
        let fetch = |from: usize, limit| {
            self.command(move |engine| {
                Ok(engine
                    .nodes()
                    .iter()
                    .enumerate()
                    .skip(from)
                    .take(limit)
                    .map(|(at, node)| (at, node.clone()))
                    .collect())
            })
        };
        page.fetch(|(at, _): &(usize, Node)| *at, fetch)?.try_map(|(_, node)| Ok(node))
    }
}

/// Adds the applications that have just ended to their pipelines' history. A reservation is booked
/// for one run, so its applications are that run's jobs.
pub(super) fn record_finished(tx: &Tx, engine: &Engine, events: &[Event]) -> Result<()> {
    tx.edit_history(|history| {
        for event in events {
            let Event::Application(application) = event else { continue };
            let Application {
                id,
                pipeline: Some(pipeline),
                start_ms: Some(_),
                finish: Some((finish_ms, outcome)),
                ..
            } = application
            else {
                continue;
            };
            let job = Job {
                id: format!("application-{id}"),
                name: Some(application.name.clone()),
                user: application.user.clone(),
                queue: Some(application.queue.clone()),
                source: Source::Scheduler,
                status: (*outcome).into(),
                submit_ms: application.submit_ms,
                finish_ms: *finish_ms,
                gang: application.asks.iter().all(|ask| ask.request.gang),
                throttled: application.throttled,
                ..Job::default()
            };
            let run =
                application.reservation.map_or(job.id.clone(), |id| format!("reservation-{id}"));
            let run = RunId { pipeline: pipeline.clone(), run };
            let wanted = match application.throttled {
                true => unhindered(application, tx.lengths_of(application)?, |ask| {
                    engine.width(&application.queue, &ask.request.resources)
                }),
                false => Vec::new(),
            };
            let held = tx.spans_of(application)?;
            let job = job
                .clone()
                .holding(wanted)
                .and_then(|wanted| Job { wanted: wanted.containers, ..job }.holding(held));
            match job {
                Ok(job) => drop(history.put(&StoredJob { row: None, run, placed: true, job })?),
                Err(error) => {
                    tracing::warn!("application {id} is left out of the history: {error}")
                }
            }
        }
        Ok(())
    })
}

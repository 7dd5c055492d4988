//! Submits, steers and shows applications.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Audit, Caller, Page, PageQuery, Result, Role, Service, clock, now};
use crate::engine::{Engine, Refusal};
use crate::model::time::Timestamp;
use crate::model::{ApplicationId, ContainerId, ReservationId, Resources, Span, word};
use crate::scheduler::{
    Application, ApplicationState, Container, Exit, Failure, Outcome, Request, Submission, Waiting,
};
use crate::store::{ApplicationFilter, ContainerRow, Tx};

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
    /// When it got its first container.
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub failure: Option<Failure>,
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
    /// Its number within the request. A container that replaces a lost one has the same.
    pub index: u64,
    pub started: Timestamp,
    /// Set once it has been given notice: it will be taken away then, if the room is still needed.
    pub preempt_at: Option<Timestamp>,
}

/// A container that may have ended.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct ContainerRecord {
    #[serde(flatten)]
    pub container: ContainerView,
    pub ended: Option<Timestamp>,
    pub exit: Option<Exit>,
    /// Of its command, as a shell gives it.
    pub exit_code: Option<i32>,
    pub peak_memory_mb: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Explanation {
    pub id: ApplicationId,
    pub state: ApplicationState,
    /// Empty if it has all that it asked for.
    pub waiting: Vec<Waiting>,
}

pub(crate) struct LiveApplication {
    /// Without its containers, of which it has `held`.
    pub application: ApplicationView,
    pub held: usize,
    pub waiting: Vec<Waiting>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
pub(crate) struct WhichApplications {
    /// Only those in this state
    #[arg(long, value_enum)]
    pub state: Option<ApplicationState>,
    /// Only those in this queue
    #[arg(long)]
    pub queue: Option<String>,
    /// Only those of this user
    #[arg(long)]
    pub user: Option<String>,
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

impl From<&Container> for ContainerView {
    fn from(container: &Container) -> Self {
        Self {
            id: container.id,
            node: container.node.to_string(),
            resources: container.resources.clone(),
            request: container.ask,
            index: container.index,
            started: Timestamp(container.start_ms),
            preempt_at: container.preempt_ms.map(Timestamp),
        }
    }
}

impl ApplicationView {
    fn new<'a>(application: &Application, live: impl IntoIterator<Item = &'a Container>) -> Self {
        Self {
            id: application.id,
            name: application.name.clone(),
            queue: application.queue.clone(),
            user: application.user.clone(),
            pipeline: application.pipeline.clone(),
            reservation: application.booking.map(|booking| booking.reservation),
            priority: application.priority,
            state: application.state(),
            submitted: Timestamp(application.submit_ms),
            started: application.start_ms.map(Timestamp),
            finished: application.finish.map(|(at, _)| Timestamp(at)),
            failure: application.failure.as_deref().cloned(),
            waiting: if application.finish.is_some() { 0 } else { application.waiting() },
            containers: live.into_iter().map(Into::into).collect(),
        }
    }
}

impl Service {
    pub fn submit(&self, by: &Caller, submission: Submission) -> Result<ApplicationView> {
        require_for(by, &submission.requests)?;
        clock::check()?;
        let (by, user) = (by.clone(), by.user_or(submission.user));
        let submission = Submission { user, own_bookings_only: !by.is_admin(), ..submission };
        self.change_application(move |engine, audit| {
            let name = submission.name.clone();
            let id = engine.submit(submission)?;
            audit.push(by.did("submit", format!("application {id}, {name:?}")));
            Ok(id)
        })
    }

    pub fn ask(
        &self,
        by: &Caller,
        id: ApplicationId,
        more: MoreRequests,
    ) -> Result<ApplicationView> {
        require_for(by, &more.requests)?;
        self.require_submitter(by, id)?;
        let entry = by.did("ask", format!("application {id}"));
        self.change_application(move |engine, audit| {
            engine.ask(id, more.requests)?;
            audit.push(entry);
            Ok(id)
        })
    }

    pub fn release(&self, by: &Caller, id: ApplicationId, container: ContainerId) -> Result<()> {
        self.require_submitter(by, id)?;
        let entry = by.did("release", format!("application {id}, container {container}"));
        self.change(entry, move |engine| engine.release(id, container))
    }

    pub fn finish(
        &self,
        by: &Caller,
        id: ApplicationId,
        finish: Finish,
    ) -> Result<ApplicationView> {
        self.require_submitter(by, id)?;
        let entry = by.did("finish", format!("application {id}, as {}", word(finish.status)));
        self.change(entry, move |engine| engine.finish(id, finish.status))?;
        self.application(id)
    }

    pub fn application(&self, id: ApplicationId) -> Result<ApplicationView> {
        self.start_engine()?;
        let (application, containers) = self.store.read(|tx| stored(tx, id))?;
        Ok(ApplicationView::new(&application, &containers))
    }

    pub fn applications(
        &self,
        which: WhichApplications,
        page: &PageQuery,
    ) -> Result<Page<ApplicationView>> {
        self.start_engine()?;
        let WhichApplications { state, queue, user } = which;
        let filter = ApplicationFilter {
            states: state.map(|state| vec![state]),
            user,
            queue,
            ..Default::default()
        };
        let fetch =
            |from, limit| Ok(self.store.read(|tx| tx.applications(&filter, Some(from), limit))?);
        page.fetch(|(application, _): &(Application, _)| application.id, fetch)?.try_map(
            |(application, containers)| Ok(ApplicationView::new(&application, &containers)),
        )
    }

    /// Those that wait come first, and of each kind the oldest.
    pub fn live_applications(&self, limit: usize) -> Result<Vec<LiveApplication>> {
        self.query(|engine| {
            let mut all = engine.scheduler().applications();
            all.sort_by_cached_key(|application| application.waiting() == 0);
            let live = |application: &Application| LiveApplication {
                application: ApplicationView::new(application, []),
                held: engine.scheduler().containers_of(application.id).count(),
                waiting: engine.explain(application.id).unwrap_or_default(),
            };
            all.into_iter().take(limit).map(live).collect()
        })
    }

    /// The newest that match, each with what its containers have held so far.
    pub fn recent_applications(
        &self,
        filter: &ApplicationFilter,
        limit: usize,
    ) -> Result<Vec<(ApplicationView, Vec<Span>)>> {
        self.store.read(|tx| {
            tx.applications(filter, None, limit)?
                .into_iter()
                .map(|found| with_spans(tx, found))
                .collect()
        })
    }

    pub fn application_with_spans(
        &self,
        id: ApplicationId,
    ) -> Result<(ApplicationView, Vec<Span>)> {
        self.store.read(|tx| with_spans(tx, stored(tx, id)?))
    }

    /// Every container that an application has had.
    pub fn containers(&self, id: ApplicationId, page: &PageQuery) -> Result<Page<ContainerRecord>> {
        self.start_engine()?;
        let fetch = |from, limit| {
            self.store.read(|tx| Ok(tx.containers(&stored(tx, id)?.0, from, limit)?))
        };
        page.fetch(|row: &ContainerRow| row.container.id, fetch)?.try_map(|row| {
            Ok(ContainerRecord {
                container: (&row.container).into(),
                ended: row.end.map(|(at, _)| Timestamp(at)),
                exit: row.end.map(|(_, exit)| exit),
                exit_code: row.exit_code,
                peak_memory_mb: row.peak_memory_mb,
            })
        })
    }

    pub fn explain(&self, id: ApplicationId) -> Result<Explanation> {
        let live = self.query(|engine| {
            engine.live(id).map(Application::state).ok().zip(engine.explain(id).ok())
        })?;
        let (state, waiting) = match live {
            Some(found) => found,
            None => (self.application(id)?.state, Vec::new()),
        };
        Ok(Explanation { id, state, waiting })
    }

    pub(super) fn require_submitter(&self, by: &Caller, id: ApplicationId) -> Result<()> {
        by.require_owner(
            || format!("application {id}"),
            || {
                Ok(self
                    .store
                    .read(|tx| tx.application_user(id))?
                    .ok_or(Refusal::UnknownApplication(id))?)
            },
        )
    }

    /// A live application is shown from the engine's memory, which spares a busy server a read.
    fn change_application<F>(&self, command: F) -> Result<ApplicationView>
    where
        F: FnOnce(&mut Engine, &mut Audit) -> Result<ApplicationId, Refusal> + Send + 'static,
    {
        let shown = self.command_then(command, |engine, id| {
            let live = engine.live(id).map_err(|_| id)?;
            Ok(ApplicationView::new(live, engine.scheduler().containers_of(id)))
        })?;
        shown.or_else(|ended| self.application(ended))
    }
}

fn require_for(by: &Caller, requests: &[Request]) -> Result<()> {
    match requests.iter().any(|request| request.command.is_some()) {
        true => by.require_proven(Role::Write),
        false => by.require(Role::Write),
    }
}

pub(super) fn stored(tx: &Tx, id: ApplicationId) -> Result<(Application, Vec<Container>)> {
    Ok(tx.application(id)?.ok_or(Refusal::UnknownApplication(id))?)
}

fn with_spans(
    tx: &Tx,
    found: (Application, Vec<Container>),
) -> Result<(ApplicationView, Vec<Span>)> {
    Ok((ApplicationView::new(&found.0, &found.1), tx.spans_of(&found.0, now())?))
}

//! Submits, steers and shows applications.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::agents::{Bytes, MAX_OUTPUT_BYTES, OutputChunk};
use super::page::{Page, PageQuery};
use super::request::{Json, Path, Query};
use super::use_case::Method::{Delete, Get, Post};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::{Command, EngineError, Reply};
use crate::model::time::Timestamp;
use crate::model::{ApplicationId, ContainerId, Millis, ReservationId, Resources, Span};
use crate::scheduler::{
    Application, ApplicationState, Container, Exit, Failure, Outcome, Request, Submission, Waiting,
};
use crate::service::{Caller, Result, Rights, Service, names, profiles};
use crate::store::{ApplicationFilter, Chunk, ContainerRow, Store, Tx};

pub(super) const USE_CASES: &[&dyn Endpoint] = &[
    &SUBMIT,
    &LIST_APPLICATIONS,
    &GET_APPLICATION,
    &ASK,
    &RELEASE,
    &FINISH,
    &EXPLAIN,
    &LIST_CONTAINERS,
    &READ_OUTPUT,
];

const CHUNKS_PER_PAGE: usize = 64;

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
    /// Its own, its booking's or its pipeline's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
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
    /// The user and system time of all its command's processes.
    #[serde(default)]
    pub cpu_ms: Option<u64>,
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
pub(crate) struct WhichApplications {
    /// Only those in this state
    #[arg(long, value_enum)]
    #[param(inline)]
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
            deadline: application.deadline_ms.map(Timestamp),
            started: application.start_ms.map(Timestamp),
            finished: application.finish.map(|(at, _)| Timestamp(at)),
            failure: application.failure.as_deref().cloned(),
            waiting: if application.finish.is_some() { 0 } else { application.waiting() },
            containers: live.into_iter().map(Into::into).collect(),
        }
    }
}

pub(crate) const SUBMIT: UseCase<Json<Submission>, ApplicationView> = UseCase {
    name: "submit",
    route: Route(Post, "/applications"),
    rights: Rights::WRITE,
    about: "Submit an application\n\n\
            It gets containers as room allows. An agent runs a request's `command`, which needs \
            a token. Without one, the caller starts its own work in them.",
    reply: Success::Created { about: "Accepted", otherwise: None, id: |new| Some(new.id.0) },
    run: |service, by, Json(mut submission)| {
        require_token_for_commands(by, &submission.requests)?;
        service.check_clock()?;
        submission.pipeline = names::resolve_any(&service.store, submission.pipeline)?;
        let user = by.user_or(submission.user);
        let submission = Submission { user, own_bookings_only: !by.is_admin(), ..submission };
        change(service, by, Command::Submit(profiles::inform(service, submission)?))
    },
};

pub(crate) const LIST_APPLICATIONS: UseCase<
    (Query<WhichApplications>, Query<PageQuery>),
    Page<ApplicationView>,
> = UseCase {
    name: "list_applications",
    route: Route(Get, "/applications"),
    rights: Rights::READ,
    about: "List applications",
    reply: Success::Ok("In order of id"),
    run: |Service { store, engine, .. }, _, (Query(which), Query(page))| {
        engine.catch_up()?;
        let WhichApplications { state, queue, user } = which;
        let states = state.map(|state| vec![state]);
        let filter = ApplicationFilter { states, user, queue, ..ApplicationFilter::default() };
        let fetch = |from, limit| Ok(store.read(|tx| tx.applications(&filter, Some(from), limit))?);
        page.fetch(|(application, _): &(Application, _)| application.id, fetch)?
            .try_map(|(application, live)| Ok(ApplicationView::new(&application, &live)))
    },
};

pub(crate) const GET_APPLICATION: UseCase<Path<ApplicationId>, ApplicationView> = UseCase {
    name: "get_application",
    route: Route(Get, "/applications/{id}"),
    rights: Rights::READ,
    about: "Get an application",
    reply: Success::Ok("Its state and live containers"),
    run: |service, _, Path(id)| {
        service.engine.catch_up()?;
        let (application, live) = service.store.read(|tx| stored(tx, id))?;
        Ok(ApplicationView::new(&application, &live))
    },
};

pub(crate) const ASK: UseCase<(Path<ApplicationId>, Json<MoreRequests>), ApplicationView> =
    UseCase {
        name: "ask",
        route: Route(Post, "/applications/{id}/requests"),
        rights: Rights::WRITE,
        about: "Ask for more containers",
        reply: Success::Ok("The application afterwards"),
        run: |service, by, (Path(id), Json(MoreRequests { requests }))| {
            require_token_for_commands(by, &requests)?;
            require_owner(&service.store, by, id)?;
            change(service, by, Command::Ask(id, requests))
        },
    };

pub(crate) const RELEASE: UseCase<(Path<ApplicationId>, Path<ContainerId>), ()> = UseCase {
    name: "release",
    route: Route(Delete, "/applications/{id}/containers/{container}"),
    rights: Rights::WRITE,
    about: "Release a container",
    reply: Success::NoContent("Its room is free"),
    run: |service, by, (Path(id), Path(container))| {
        require_owner(&service.store, by, id)?;
        service.engine.execute(by, Command::Release(id, container)).map(drop)
    },
};

pub(crate) const FINISH: UseCase<(Path<ApplicationId>, Json<Finish>), ApplicationView> = UseCase {
    name: "finish",
    route: Route(Post, "/applications/{id}/finish"),
    rights: Rights::WRITE,
    about: "Finish or kill an application\n\n\
            Its containers are released. If it has a pipeline and ever ran, it joins that \
            history.",
    reply: Success::Ok("The application afterwards"),
    run: |service, by, (Path(id), Json(Finish { status }))| {
        require_owner(&service.store, by, id)?;
        change(service, by, Command::Finish(id, status))
    },
};

pub(crate) const EXPLAIN: UseCase<Path<ApplicationId>, Explanation> = UseCase {
    name: "explain",
    route: Route(Get, "/applications/{id}/explain"),
    rights: Rights::READ,
    about: "Explain why an application waits",
    reply: Success::Ok("A reason for each request"),
    run: |service, by, Path(id)| {
        let live = service.engine.read(|engine| {
            engine.live(id).map(Application::state).ok().zip(engine.explain(id).ok())
        })?;
        let (state, waiting) = match live {
            Some(found) => found,
            None => (GET_APPLICATION.call(service, by, Path(id))?.state, Vec::new()),
        };
        Ok(Explanation { id, state, waiting })
    },
};

pub(crate) const LIST_CONTAINERS: UseCase<
    (Path<ApplicationId>, Query<PageQuery>),
    Page<ContainerRecord>,
> = UseCase {
    name: "list_containers",
    route: Route(Get, "/applications/{id}/containers"),
    rights: Rights::READ,
    about: "List an application's containers\n\n\
            It includes those that have ended, with their exit status and peak memory.",
    reply: Success::Ok("In order of id"),
    run: |Service { store, engine, .. }, _, (Path(id), Query(page))| {
        engine.catch_up()?;
        let fetch =
            |from, limit| store.read(|tx| Ok(tx.containers(&stored(tx, id)?.0, from, limit)?));
        page.fetch(|row: &ContainerRow| row.container.id, fetch)?.try_map(|row| {
            Ok(ContainerRecord {
                container: (&row.container).into(),
                ended: row.end.map(|(at, _)| Timestamp(at)),
                exit: row.end.map(|(_, exit)| exit),
                exit_code: row.exit_code,
                peak_memory_mb: row.peak_memory_mb,
                cpu_ms: row.cpu_ms,
            })
        })
    },
};

#[derive(Serialize, Deserialize, IntoParams)]
pub(crate) struct After {
    /// The `id` of the last chunk that was read.
    pub after: Option<i64>,
}

type OutputRequest = (Path<ApplicationId>, Query<After>, Query<PageQuery>);

pub(crate) const READ_OUTPUT: UseCase<OutputRequest, Page<OutputChunk>> = UseCase {
    name: "output",
    route: Route(Get, "/applications/{id}/output"),
    rights: Rights::WRITE.with_token(),
    about: "Read what an application's commands printed",
    reply: Success::Ok("At most 64 chunks"),
    run: |Service { store, .. }, by, (Path(id), Query(After { after }), Query(page))| {
        require_owner(store, by, id)?;
        let first = after.unwrap_or(0).saturating_add(1);
        let fetch = |from: i64, limit| {
            store.read(|tx| {
                stored(tx, id)?;
                Ok(tx.output(id, from.max(first), limit)?)
            })
        };
        let limit = page.limit.unwrap_or(CHUNKS_PER_PAGE).min(CHUNKS_PER_PAGE);
        let page = PageQuery { limit: Some(limit), ..page };
        page.fetch(|(id, _): &(i64, Chunk)| *id, fetch)?.try_map(|(id, chunk)| {
            let Chunk { container, stream, offset, bytes } = chunk;
            let truncated = offset + bytes.len() as u32 >= MAX_OUTPUT_BYTES;
            Ok(OutputChunk { id, container, stream, base64: Bytes(bytes), truncated })
        })
    },
};

/// Those that wait come first, and of each kind the oldest.
pub(crate) fn live(service: &Service, limit: usize) -> Result<Vec<LiveApplication>> {
    service.engine.read(|engine| {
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

/// The newest that match, whether or not they have ended.
pub(crate) fn search(
    service: &Service,
    filter: &ApplicationFilter,
    limit: usize,
) -> Result<Vec<LiveApplication>> {
    let found = service.store.read(|tx| tx.applications(filter, None, limit))?;
    service.engine.read(|engine| {
        let with_reasons = |(application, live): &(Application, Vec<Container>)| LiveApplication {
            application: ApplicationView::new(application, []),
            held: live.len(),
            waiting: engine.explain(application.id).unwrap_or_default(),
        };
        found.iter().map(with_reasons).collect()
    })
}

/// An application, and what its containers have been allocated so far.
pub(crate) type WithSpans = (ApplicationView, Vec<Span>);

/// The newest that match.
pub(crate) fn newest(
    service: &Service,
    filter: &ApplicationFilter,
    limit: usize,
) -> Result<Vec<WithSpans>> {
    service.store.read(|tx| {
        let found = tx.applications(filter, None, limit)?.into_iter();
        found.map(|found| add_spans(tx, found, service.clock.now())).collect()
    })
}

pub(crate) fn with_spans(service: &Service, id: ApplicationId) -> Result<WithSpans> {
    service.store.read(|tx| add_spans(tx, stored(tx, id)?, service.clock.now()))
}

/// A live application comes with the engine's reply, which spares a busy server a read.
fn change(service: &Service, by: &Caller, command: Command) -> Result<ApplicationView> {
    match service.engine.execute(by, command)? {
        Reply::Application(_, Some(live)) => Ok(ApplicationView::new(&live.0, &live.1)),
        Reply::Application(ended, None) => GET_APPLICATION.call(service, by, Path(ended)),
        _ => unreachable!("these commands answer with their application"),
    }
}

fn require_owner(store: &Store, by: &Caller, id: ApplicationId) -> Result<()> {
    let owner = || {
        Ok(store.read(|tx| tx.application_user(id))?.ok_or(EngineError::UnknownApplication(id))?)
    };
    by.require_owner(|| format!("application {id}"), owner)
}

fn require_token_for_commands(by: &Caller, requests: &[Request]) -> Result<()> {
    match requests.iter().any(|request| request.command.is_some()) {
        true => by.require(Rights::WRITE.with_token()),
        false => Ok(()),
    }
}

fn stored(tx: &Tx, id: ApplicationId) -> Result<(Application, Vec<Container>)> {
    Ok(tx.application(id)?.ok_or(EngineError::UnknownApplication(id))?)
}

fn add_spans(
    tx: &Tx,
    (application, live): (Application, Vec<Container>),
    now: Millis,
) -> Result<WithSpans> {
    Ok((ApplicationView::new(&application, &live), tx.spans_of(&application, now)?))
}

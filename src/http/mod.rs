//! The server: our routes under `/api/v1`, Hadoop's under `/resourceestimator`, YARN's under
//! `/ws/v1/cluster`, Prometheus's `/metrics`, and the console.
//!
//! A handler only translates, and hands its work to the service on a blocking thread.

mod access;
mod applications;
mod calendar;
mod cluster;
mod console;
mod estimates;
mod exports;
mod hadoop;
mod history;
mod load;
mod logs;
mod openapi;
mod operations;
mod problem;
mod prometheus;
mod query;
mod reservations;
mod yarn;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::{DefaultHeaders, Next, from_fn};
use actix_web::rt::signal::unix::{SignalKind, signal};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, ResponseError, web};

pub(crate) use access::names_loopback;
pub(crate) use problem::Problem;

use self::load::{Lane, Places};
use crate::model::Millis;
use crate::service::{self, Caller, Service};

const MAX_JSON_BYTES: usize = 4 << 20;
/// How long the requests that were accepted have to finish, after SIGTERM.
const SHUTDOWN_SECONDS: u64 = 600;

pub(crate) struct Options {
    pub require_tokens: bool,
    pub stall_timeout: Duration,
    /// The folder whose files Hadoop's translator route may read.
    pub log_root: Option<PathBuf>,
}

struct State {
    service: Arc<Service>,
    options: Options,
    /// For checking tokens, for heartbeats, and for all else.
    door: Lane,
    heartbeats: Lane,
    calls: Lane,
    heartbeat_places: Places,
    places: Places,
    started_ms: Millis,
}

type Shared = web::Data<State>;
type Reply<T> = Result<web::Json<T>, Problem>;

async fn call<T: Send + 'static>(
    state: &Shared,
    work: impl FnOnce(&Service) -> service::Result<T> + Send + 'static,
) -> Result<T, Problem> {
    state.calls.run(state, work).await
}

/// Serves until the process is told to stop.
pub(crate) fn serve(
    service: Service,
    listener: TcpListener,
    options: Options,
) -> std::io::Result<()> {
    let state = web::Data::new(State {
        service: service.into(),
        options,
        door: Lane::new(),
        heartbeats: Lane::new(),
        calls: Lane::new(),
        heartbeat_places: Places::new(),
        places: Places::new(),
        started_ms: service::now(),
    });
    let service = state.service.clone();
    std::thread::spawn(move || service.keep_up());
    let reloads = reload_on_hangup(state.clone());
    let app = move || {
        App::new()
            .app_data(state.clone())
            .app_data(json_config().error_handler(|error, _| Problem::from(error).into()))
            .app_data(
                web::QueryConfig::default()
                    .error_handler(|error, _| Problem::invalid(error).into()),
            )
            .app_data(
                web::PathConfig::default().error_handler(|_, request| no_route(request).into()),
            )
            .wrap(from_fn(guard))
            .wrap(from_fn(load::discard_unread))
            .wrap(DefaultHeaders::new().add((header::X_CONTENT_TYPE_OPTIONS, "nosniff")))
            .route(
                "/healthz",
                web::get().to(async || web::Json(serde_json::json!({"status": "ok"}))),
            )
            .configure(openapi::viewer)
            .service(
                web::scope("/api/v1")
                    .configure(logs::routes)
                    .configure(history::routes)
                    .configure(estimates::routes)
                    .configure(exports::routes)
                    .configure(reservations::routes)
                    .configure(applications::routes)
                    .configure(calendar::routes)
                    .configure(cluster::routes)
                    .configure(operations::routes),
            )
            .service(prometheus::scrape)
            .configure(yarn::routes)
            .configure(console::routes)
            .service(web::scope("/resourceestimator").configure(hadoop::routes))
            .default_service(web::to(async |request: HttpRequest| {
                Err::<HttpResponse, _>(no_route(&request))
            }))
    };
    actix_web::rt::System::new().block_on(async {
        actix_web::rt::spawn(reloads);
        let server = HttpServer::new(app).worker_max_blocking_threads(load::MAX_THREADS);
        server.shutdown_timeout(SHUTDOWN_SECONDS).listen(listener)?.run().await
    })
}

async fn reload_on_hangup(state: Shared) -> std::io::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    while hangups.recv().await.is_some() {
        match call(&state, |service| service.reload(&Caller::local())).await {
            Ok(_) => say!("Reloaded the config"),
            Err(problem) => tracing::error!("the config was not reloaded: {problem}"),
        }
    }
    Ok(())
}

fn json_config() -> web::JsonConfig {
    web::JsonConfig::default().limit(MAX_JSON_BYTES).content_type_required(false)
}

fn no_route(request: &HttpRequest) -> Problem {
    let detail =
        format!("there is no route {} {}; see /api/v1/docs/", request.method(), request.path());
    Problem::new(StatusCode::NOT_FOUND, "unknown_route", detail)
}

/// Stands before every route but `/healthz`, which says nothing and is for those with no token.
async fn guard(
    state: Shared,
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    if request.path() == "/healthz" {
        return next.call(request).await;
    }
    let head = request.request();
    let places = if load::is_heartbeat(head) { &state.heartbeat_places } else { &state.places };
    let admitted = access::admit(&state, head).await.and_then(|()| query::check(head));
    let _place = match admitted.and_then(|()| places.take(head)) {
        Ok(place) => place,
        Err(problem) => {
            let refusal = refusal(head, problem);
            return Ok(request.into_response(refusal));
        }
    };
    let limit = state.options.stall_timeout;
    let stalled = load::limit_pauses(&mut request, limit);
    let response = next.call(request).await?;
    if !stalled.get() {
        return Ok(response);
    }
    let detail = format!("no more of the body came for {limit:?}, so none of it was used");
    let problem = Problem::new(StatusCode::REQUEST_TIMEOUT, "stalled", detail);
    let refusal = refusal(response.request(), problem);
    Ok(response.into_response(refusal))
}

/// In the form that the client expects.
fn refusal(request: &HttpRequest, problem: Problem) -> HttpResponse {
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    if accepted.is_some_and(|types| types.starts_with("text/html")) {
        console::ErrorPage::from(problem).error_response()
    } else if request.path().starts_with("/ws/") {
        yarn::RemoteException::from(problem).error_response()
    } else {
        problem.error_response()
    }
}

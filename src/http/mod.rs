//! The server: our routes under `/api/v1`, Hadoop's under `/resourceestimator`, YARN's under
//! `/ws/v1/cluster`, Prometheus's `/metrics`, and the console.
//!
//! A handler only translates. It hands its work to the service on a blocking thread, and past a
//! fixed number of such calls the server answers 503 instead of queueing without end.

mod applications;
mod bearer;
mod calendar;
mod cluster;
mod console;
mod estimates;
mod exports;
mod hadoop;
mod history;
mod logs;
mod openapi;
mod problem;
mod prometheus;
mod query;
mod reservations;
mod yarn;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::{DefaultHeaders, Next, from_fn};
use actix_web::rt::signal::unix::{SignalKind, signal};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use tokio::sync::Semaphore;

pub(crate) use problem::Problem;

use self::bearer::Bearer;
use crate::model::Millis;
use crate::service::{self, Service};

const MAX_CALLS: usize = 1024;
const MAX_JSON_BYTES: usize = 4 << 20;

struct State {
    service: Arc<Service>,
    /// The folder whose files Hadoop's translator route may read.
    log_root: Option<PathBuf>,
    calls: Semaphore,
    started_ms: Millis,
}

type Shared = web::Data<State>;
type Reply<T> = Result<web::Json<T>, Problem>;

/// Runs a service call off the HTTP workers.
async fn call<T: Send + 'static>(
    state: &Shared,
    work: impl FnOnce(&Service) -> service::Result<T> + Send + 'static,
) -> Result<T, Problem> {
    let _permit = state.calls.try_acquire().map_err(|_| service::Error::Busy)?;
    let owned = state.clone();
    let outcome = web::block(move || work(&owned.service)).await;
    Ok(outcome.map_err(Problem::internal)??)
}

/// Serves until the process is told to stop.
pub(crate) fn serve(
    service: Service,
    listener: TcpListener,
    log_root: Option<PathBuf>,
) -> std::io::Result<()> {
    let (calls, started_ms) = (Semaphore::new(MAX_CALLS), service::now());
    let state = web::Data::new(State { service: service.into(), log_root, calls, started_ms });
    let follower = state.clone();
    std::thread::spawn(move || follower.service.keep_following());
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
            .wrap(from_fn(same_origin_writes))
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
                    .configure(cluster::routes),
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
        HttpServer::new(app).listen(listener)?.run().await
    })
}

async fn reload_on_hangup(state: Shared) -> std::io::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    while hangups.recv().await.is_some() {
        match call(&state, Service::reload).await {
            Ok(_) => eprintln!("Reloaded the config"),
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

/// Keeps a web page that the user happens to visit from writing to a server on their machine.
async fn same_origin_writes(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let origin_host =
        header(header::ORIGIN).map(|origin| origin.split_once("://").map(|(_, host)| host));
    if !request.method().is_safe()
        && origin_host.is_some_and(|host| host.is_none() || host != header(header::HOST))
    {
        let detail = "a page from another origin may not change anything";
        return Err(Problem::new(StatusCode::FORBIDDEN, "foreign_origin", detail).into());
    }
    next.call(request).await
}

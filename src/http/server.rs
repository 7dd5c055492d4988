//! Starts the server, and admits each request.

use std::net::TcpListener;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::{DefaultHeaders, Next, from_fn};
use actix_web::rt::signal::unix::{SignalKind, signal};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, ResponseError, web};

use super::problem::{Problem, no_route};
use super::state::{ServerOptions, Shared, State};
use super::{access, console, endpoints, hadoop, load, openapi, prometheus, yarn};
use crate::api::cluster::RELOAD;
use crate::service::webhooks::Sender;
use crate::service::{Caller, Service, upkeep};
use crate::watch::Watcher;

/// How long the requests that were accepted have to finish, after SIGTERM.
const SHUTDOWN_SECONDS: u64 = 600;

/// Serves until the process is told to stop.
pub(crate) fn serve(
    service: Service,
    listener: TcpListener,
    options: ServerOptions,
) -> std::io::Result<()> {
    let state = web::Data::new(State::new(service, options));
    let service = state.service.clone();
    std::thread::spawn(move || upkeep::run(&service));
    let service = state.service.clone();
    std::thread::spawn(move || upkeep::listen(&service));
    for settings in state.service.config.sources.clone() {
        let service = state.service.clone();
        std::thread::spawn(move || Watcher::new(settings).serve(&service));
    }
    for sender in Sender::all(&state.service, &state.options.url).map_err(std::io::Error::other)? {
        let service = state.service.clone();
        std::thread::spawn(move || sender.serve(&service));
    }
    let reloads = reload_on_hangup(state.clone());
    let app = move || {
        App::new()
            .app_data(state.clone())
            .app_data(
                web::QueryConfig::default()
                    .error_handler(|error, _| Problem::invalid(error).into()),
            )
            .app_data(
                web::PathConfig::default().error_handler(|_, request| no_route(request).into()),
            )
            .app_data(
                web::FormConfig::default().error_handler(|error, _| Problem::invalid(error).into()),
            )
            .wrap(from_fn(guard))
            .wrap(from_fn(load::discard_unread))
            .wrap(DefaultHeaders::new().add((header::X_CONTENT_TYPE_OPTIONS, "nosniff")))
            .route("/healthz", web::get().to(health))
            .configure(openapi::viewer)
            .configure(endpoints::routes)
            .service(prometheus::scrape)
            .configure(console::routes)
            .configure(yarn::routes)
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

async fn health(state: Shared) -> Result<HttpResponse, Problem> {
    let unhealthy = |why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "unhealthy", why);
    state.service.engine.vitals().health().map_err(unhealthy)?;
    Ok(HttpResponse::Ok().json(serde_json::json!({"status": "ok"})))
}

async fn reload_on_hangup(state: Shared) -> std::io::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    while hangups.recv().await.is_some() {
        match state.call(Caller::local(), &RELOAD, ()).await {
            Ok(_) => say!("Reloaded the config"),
            Err(problem) => tracing::error!("the config was not reloaded: {problem}"),
        }
    }
    Ok(())
}

/// Stands before every route but `/healthz`, which gives nothing away and is for those with no token.
async fn guard(
    state: Shared,
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    if request.path() == "/healthz" {
        return next.call(request).await;
    }
    let head = request.request();
    let admitted = access::admit(&state, head).await;
    let _counted = match admitted.and_then(|()| state.traffic_of(head).open.admit(head)) {
        Ok(permit) => permit,
        Err(problem) => {
            let refusal = refusal(head, problem);
            return Ok(request.into_response(refusal));
        }
    };
    let limit = state.options.stall_timeout;
    let stalled = load::limit_pauses(&mut request, limit);
    let response = next.call(request).await?;
    if !stalled.get() {
        return Ok(console::with_error_page(response));
    }
    let detail = format!("no more of the body came for {limit:?}, so none of it was used");
    let problem = Problem::new(StatusCode::REQUEST_TIMEOUT, "stalled", detail);
    let refusal = refusal(response.request(), problem);
    Ok(response.into_response(refusal))
}

/// In the form that the client expects.
fn refusal(request: &HttpRequest, problem: Problem) -> HttpResponse {
    if console::accepts_pages(request.head()) {
        console::problem_page(request, &problem)
    } else if request.path().starts_with("/ws/") {
        yarn::RemoteException::from(problem).error_response()
    } else if request.headers().contains_key("x-requested-with") {
        // A browser would keep the script waiting while it asks for a password.
        let mut response = problem.error_response();
        response.headers_mut().remove(header::WWW_AUTHENTICATE);
        response
    } else {
        problem.error_response()
    }
}

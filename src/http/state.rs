//! What every handler shares, and how it calls the service.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix_web::{HttpRequest, web};

use super::console::LargestSavings;
use super::load::{Lane, OpenRequests};
use super::problem::Problem;
use crate::api::agents::HEARTBEAT;
use crate::api::request::Part;
use crate::api::{Route, UseCase};
use crate::model::Millis;
use crate::service::{self, Caller, Service};

pub(crate) struct ServerOptions {
    /// Where this machine reaches it.
    pub url: String,
    pub require_tokens: bool,
    pub stall_timeout: Duration,
    /// The folder whose files Hadoop's translator route may read.
    pub log_root: Option<PathBuf>,
}

pub(super) struct State {
    pub service: Arc<Service>,
    pub options: ServerOptions,
    pub started_ms: Millis,
    pub largest_savings: LargestSavings,
    /// Checking a token never waits behind other work.
    pub authentication: Lane,
    /// Heartbeats have limits of their own, or other load would make nodes seem lost.
    heartbeats: Traffic,
    others: Traffic,
}

/// The limits on one class of requests.
pub(super) struct Traffic {
    pub open: OpenRequests,
    pub lane: Lane,
}

pub(super) type Shared = web::Data<State>;

impl State {
    pub fn new(service: Service, options: ServerOptions) -> Self {
        let service = Arc::new(service);
        let traffic = || Traffic { open: OpenRequests::new(), lane: Lane::new(service.clone()) };
        Self {
            started_ms: service.clock.now(),
            authentication: Lane::new(service.clone()),
            largest_savings: LargestSavings::default(),
            heartbeats: traffic(),
            others: traffic(),
            service,
            options,
        }
    }

    pub fn traffic_of(&self, request: &HttpRequest) -> &Traffic {
        if is_heartbeat(request) { &self.heartbeats } else { &self.others }
    }

    /// Runs work that may block.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Service) -> service::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.others.lane.run(work).await
    }

    pub async fn call<I: Part, O: Send>(
        &self,
        by: Caller,
        use_case: &'static UseCase<I, O>,
        request: I,
    ) -> Result<O, Problem> {
        self.run(move |service| use_case.call(service, &by, request)).await
    }
}

pub(super) fn is_heartbeat(request: &HttpRequest) -> bool {
    request.path().strip_prefix(Route::PREFIX) == Some(HEARTBEAT.route.1)
}

//! Bounds on what requests can take, so that overload is a 503 and not the end of memory.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::body::BoxBody;
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::error::PayloadError;
use actix_web::http::header::{ContentLength, TRANSFER_ENCODING};
use actix_web::middleware::Next;
use actix_web::rt::time::timeout;
use actix_web::{HttpMessage, HttpRequest, web};
use futures_util::{StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::service::{self, Error, Service};

pub(super) const MAX_JSON_BYTES: usize = 4 << 20;

const MAX_WAITING: usize = 1024;
/// More than can make progress, so that the engine has batches to commit.
const MAX_RUNNING: usize = 64;
pub(super) const MAX_THREADS: usize = 3 * MAX_RUNNING;

const MAX_REQUESTS: usize = 1024;
const MAX_LARGE_REQUESTS: usize = 16;
const LARGE_BYTES: usize = 32 << 10;

/// Runs calls to the service off the HTTP workers, a few at a time.
pub(super) struct Lane {
    service: Arc<Service>,
    waiting: Semaphore,
    running: Arc<Semaphore>,
}

impl Lane {
    pub fn new(service: Arc<Service>) -> Self {
        Self {
            service,
            waiting: Semaphore::new(MAX_WAITING),
            running: Semaphore::new(MAX_RUNNING).into(),
        }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Service) -> service::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let _queued = self.waiting.try_acquire().map_err(|_| Error::Busy)?;
        let turn = self.running.clone().acquire_owned().await.map_err(Problem::internal)?;
        let service = self.service.clone();
        // The turn lasts as long as the work, even if the client has gone.
        let outcome = web::block(move || (work(&service), turn).0).await;
        Ok(outcome.map_err(Problem::internal)??)
    }
}

/// Limits the requests that are being received or answered. Their bodies are what takes memory.
pub(super) struct OpenRequests {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

impl OpenRequests {
    pub fn new() -> Self {
        let [small, large] = [MAX_REQUESTS, MAX_LARGE_REQUESTS].map(|n| Semaphore::new(n).into());
        Self { small, large }
    }

    /// The request counts until the permit is dropped.
    pub fn admit(&self, request: &HttpRequest) -> Result<OwnedSemaphorePermit, Problem> {
        let large = request.headers().contains_key(TRANSFER_ENCODING)
            || request.get_header::<ContentLength>().is_some_and(|length| length.0 > LARGE_BYTES);
        let permits = if large { &self.large } else { &self.small };
        Ok(permits.clone().try_acquire_owned().map_err(|_| Error::Busy)?)
    }
}

/// Makes reading the body fail if the client pauses for too long, and then sets the flag.
pub(super) fn limit_pauses(request: &mut ServiceRequest, limit: Duration) -> Rc<Cell<bool>> {
    let stalled = Rc::new(Cell::new(false));
    let start = (request.take_payload(), stalled.clone());
    let chunks = stream::unfold(start, move |(mut body, stalled)| async move {
        let next = timeout(limit, body.next()).await.unwrap_or_else(|_| {
            stalled.set(true);
            Some(Err(PayloadError::Incomplete(None)))
        });
        next.map(|chunk| (chunk, (body, stalled)))
    });
    request.set_payload(Payload::from(chunks.fuse().boxed_local()));
    stalled
}

/// Actix discards the rest of a chunked body that was dropped unread, but only if its task is woken
/// once more. Otherwise a client that sends everything before it reads would hang on a refusal.
pub(super) async fn discard_unread(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let chunked = request.headers().contains_key(TRANSFER_ENCODING);
    let response = next.call(request).await;
    if chunked {
        tokio::task::yield_now().await;
    }
    response
}

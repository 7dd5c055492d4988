//! Watched sources: what a watcher tells of its polls, and how each source is doing.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::logs::Logs;
use super::page::Page;
use super::request::{Json, Path};
use super::use_case::Method::{Delete, Get, Post, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::model::Millis;
use crate::model::time::{Duration, Timestamp};
use crate::service::importer::{ImportOptions, Imported};
use crate::service::sources::{self, Poll};
use crate::service::{Result, Rights, Service};
use crate::store::{SourceRow, Tx};

pub(super) const USE_CASES: &[&dyn Endpoint] =
    &[&LIST_SOURCES, &BEGIN_POLL, &DELIVER_LOGS, &RECORD_POLL, &FORGET_SOURCE];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = WatchedSource)]
pub(crate) struct SourceView {
    pub name: String,
    /// It has not been heard from for longer than `quiet_after`.
    pub quiet: bool,
    pub quiet_after: Duration,
    pub polled: Option<Timestamp>,
    /// When a command last succeeded, or a folder last had news of a job.
    pub heard: Option<Timestamp>,
    /// No run of its pipelines is called missing after this time.
    pub covered_until: Option<Timestamp>,
    /// How many it has delivered.
    pub pipelines: u32,
    /// Why its last poll failed.
    pub error: Option<String>,
    /// The server's time, by which polls are dated.
    pub now: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Watching {
    /// How long it may go unheard before that is an event.
    pub quiet_after: Duration,
}

pub(crate) const LIST_SOURCES: UseCase<(), Page<SourceView>> = UseCase {
    name: "list_sources",
    route: Route(Get, "/sources"),
    rights: Rights::READ,
    about: "List the watched sources",
    reply: Success::Ok("In order of name"),
    run: |service, _, ()| Ok(Page { items: all(service)?, next: None }),
};

pub(crate) const BEGIN_POLL: UseCase<(Path<String>, Json<Watching>), SourceView> = UseCase {
    name: "put_source",
    route: Route(Put, "/sources/{name}"),
    rights: Rights::WRITE,
    about: "Say that a source is watched\n\n\
            A watcher begins each poll with this, to learn the time and where it left off.",
    reply: Success::Ok("The source, which is added if it is new"),
    run: |service, by, (Path(name), Json(Watching { quiet_after }))| {
        let source = sources::announce(service, by, name, quiet_after)?;
        service.store.read(|tx| SourceView::new(tx, source, service.clock.now()))
    },
};

pub(crate) const DELIVER_LOGS: UseCase<(Path<String>, Logs), Imported> = UseCase {
    name: "upload_source_logs",
    route: Route(Post, "/sources/{name}/logs"),
    rights: Rights::WRITE,
    about: "Import logs from a watched source\n\n\
            Their pipelines count as the source's from then on. Logs with no jobs are no error.",
    reply: Success::Ok("What was added, and the time that the logs cover"),
    run: |service, by, (Path(name), Logs { upload, read, dry_run })| {
        service.store.read(|tx| sources::find(tx, &name))?;
        let options = ImportOptions { read, dry_run, source: Some(name), ..Default::default() };
        service.importer.import_in_full(by, upload.files, &options, &*upload.progress)
    },
};

pub(crate) const RECORD_POLL: UseCase<(Path<String>, Json<Poll>), SourceView> = UseCase {
    name: "record_poll",
    route: Route(Post, "/sources/{name}/polls"),
    rights: Rights::WRITE,
    about: "Say how a poll ended\n\nSend it once all the poll's logs have been imported.",
    reply: Success::Ok("The source as it now is"),
    run: |service, by, (Path(name), Json(poll))| {
        let source = sources::record(service, by, &name, poll)?;
        service.store.read(|tx| SourceView::new(tx, source, service.clock.now()))
    },
};

pub(crate) const FORGET_SOURCE: UseCase<Path<String>, ()> = UseCase {
    name: "forget_source",
    route: Route(Delete, "/sources/{name}"),
    rights: Rights::WRITE,
    about: "Forget a source that is no longer watched\n\n\
            Its runs stay, and so do the times that it has covered.",
    reply: Success::NoContent("It is no longer listed"),
    run: |service, by, Path(name)| sources::forget(service, by, &name),
};

pub(crate) fn all(service: &Service) -> Result<Vec<SourceView>> {
    let now = service.clock.now();
    service
        .store
        .read(|tx| tx.sources()?.into_iter().map(|row| SourceView::new(tx, row, now)).collect())
}

impl SourceView {
    fn new(tx: &Tx, source: SourceRow, now: Millis) -> Result<Self> {
        Ok(Self {
            quiet: sources::is_quiet(&source, now),
            quiet_after: Duration(source.quiet_after_ms),
            polled: source.polled_ms.map(Timestamp),
            heard: source.heard_ms.map(Timestamp),
            covered_until: tx.source_covered_until(source.id)?.map(Timestamp),
            pipelines: tx.count_pipelines_of_source(source.id)?,
            name: source.name,
            error: source.error,
            now: Timestamp(now),
        })
    }
}

//! Imports logs, and regroups the jobs that came from them.

use serde::{Deserialize, Serialize};
use utoipa::openapi::Content;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::page::Page;
use super::request::{BodyKind, Description, DryRun, Json, Message, Part, Path, Query, Upload};
use super::use_case::Method::{Get, Post, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::ingest::{Input, ReadOptions};
use crate::model::RunId;
use crate::service::importer::{ImportOptions, ImportReport, RegroupReport};
use crate::service::{Caller, Result, Rights, Service, names};

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&IMPORT_LOGS, &REPLACE_RUN, &LIST_RULES, &REGROUP];

/// Log files, and how to read them.
pub(crate) struct Logs {
    pub upload: Upload,
    pub read: ReadOptions,
    pub dry_run: bool,
}

/// Grouping rules to add in front of the stored ones.
pub(crate) struct NewRules(pub Vec<String>);

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Regroup {
    /// Patterns with a `pipeline` and perhaps a `run` capture, to replace the stored ones.
    pub rules: Option<Vec<String>>,
}

pub(crate) const IMPORT_LOGS: UseCase<(Logs, NewRules), ImportReport> = UseCase {
    name: "upload_logs",
    route: Route(Post, "/logs"),
    rights: Rights::WRITE,
    about: "Import logs\n\n\
            The body is one log, or several as `multipart/form-data`, compressed or not. Each \
            one's format is recognised from its content. Importing a log again changes nothing.",
    reply: Success::Ok("What was added, unchanged and skipped"),
    run: |service, by, (logs, NewRules(rules))| {
        if !rules.is_empty() {
            // A rule regroups everybody's jobs.
            by.require(Rights::ADMIN)?;
        }
        logs.import(service, by, rules, None)
    },
};

pub(crate) const REPLACE_RUN: UseCase<(Path<String>, Path<String>, Logs), ImportReport> = UseCase {
    name: "replace_run",
    route: Route(Put, "/pipelines/{name}/runs/{run}"),
    rights: Rights::WRITE,
    about: "Replace a run\n\n\
            The run, which need not exist, becomes the jobs in the body: any log, or a run as \
            JSON. If any of it cannot be read, nothing changes.",
    reply: Success::Ok("The jobs that it now has"),
    run: |service, by, (Path(pipeline), Path(run), logs)| {
        let run = RunId::new(names::resolve(&service.store, pipeline)?, run)?;
        logs.import(service, by, Vec::new(), Some(run))
    },
};

pub(crate) const LIST_RULES: UseCase<(), Page<String>> = UseCase {
    name: "list_rules",
    route: Route(Get, "/rules"),
    rights: Rights::READ,
    about: "List the grouping rules",
    reply: Success::Ok("In the order that they are tried"),
    run: |service, _, ()| Ok(Page { items: service.store.read(|tx| tx.rules())?, next: None }),
};

pub(crate) const REGROUP: UseCase<(DryRun, Json<Regroup>), RegroupReport> = UseCase {
    name: "regroup",
    route: Route(Post, "/regroup"),
    rights: Rights::ADMIN,
    about: "Regroup the history\n\n\
            Puts every job whose log named no pipeline where the rules and the rest of \
            the history now place it. Only a rule moves jobs out of a booked or pinned pipeline.",
    reply: Success::Ok("What moved"),
    run: |service, by, (DryRun(dry_run), Json(Regroup { rules }))| {
        service.importer.regroup(by, rules, dry_run)
    },
};

impl Logs {
    fn import(
        self,
        service: &Service,
        by: &Caller,
        rules: Vec<String>,
        replace: Option<RunId>,
    ) -> Result<ImportReport> {
        let Self { upload: Upload { files, progress }, read, dry_run } = self;
        let options = ImportOptions { read, rules, dry_run, replace, source: None };
        service.importer.import(by, files, &options, &*progress)
    }
}

impl From<Vec<Input>> for Logs {
    fn from(files: Vec<Input>) -> Self {
        Self { upload: files.into(), read: ReadOptions::default(), dry_run: false }
    }
}

/// The server uses it as it receives the body.
#[derive(Serialize, Deserialize, IntoParams)]
pub(crate) struct RawBodyName {
    /// What to call a raw body in the report.
    pub name: Option<String>,
}

impl Part for Logs {
    fn write(self, message: &mut Message) {
        message.upload = Some(self.upload);
        (DryRun(self.dry_run), Query(self.read)).write(message);
    }

    fn read(message: &mut Message) -> Result<Self> {
        let (DryRun(dry_run), Query(read)) = Part::read(message)?;
        let upload = message.upload.take().unwrap_or_else(|| Vec::new().into());
        Ok(Self { upload, read, dry_run })
    }

    fn describe(description: &mut Description) {
        <(Query<RawBodyName>, DryRun, Query<ReadOptions>)>::describe(description);
        let body = RequestBodyBuilder::new()
            .content("application/octet-stream", Content::default())
            .content("multipart/form-data", Content::default());
        description.operation.request_body = Some(body.build().into());
        description.body = BodyKind::Upload;
    }

    fn is_dry_run(&self) -> bool {
        self.dry_run
    }
}

/// The key is repeated, which a [`Query`] cannot say.
impl Part for NewRules {
    fn write(self, message: &mut Message) {
        message.query.extend(self.0.into_iter().map(|rule| ("rule".into(), rule)));
    }

    fn read(message: &mut Message) -> Result<Self> {
        let pairs = message.query.extract_if(.., |(key, _)| key == "rule");
        Ok(Self(pairs.map(|(_, rule)| rule).collect()))
    }

    fn describe(description: &mut Description) {
        let parameter = ParameterBuilder::new()
            .name("rule")
            .parameter_in(ParameterIn::Query)
            .description(Some("A grouping rule to store; for admins"))
            .schema(Some(Vec::<String>::schema()));
        description.add_parameter(parameter.build());
    }
}

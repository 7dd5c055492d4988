//! Uploads. A body is streamed to temporary files, and parsed once it has arrived whole.

use std::fmt::Display;
use std::io::Write;

use actix_multipart::Multipart;
use actix_web::http::header;
use actix_web::web::{self, Bytes, Json, Path, Payload, ServiceConfig};
use actix_web::{HttpMessage, HttpRequest, post, put};
use futures_util::{Stream, TryStreamExt};
use serde::Deserialize;
use tempfile::TempDir;
use utoipa::IntoParams;

use super::query::{pairs, split};
use super::{Problem, Reply, Shared, call};
use crate::ingest::{Input, ReadOptions};
use crate::model::RunId;
use crate::service::{Caller, ImportOptions, ImportReport};

const MAX_UPLOAD_BYTES: u64 = 16 << 30;
const MAX_FILES: usize = 200_000;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(upload_logs).service(replace_run);
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct UploadQuery {
    /// What to call a raw body in the report.
    name: Option<String>,
    /// Report what would happen, and store nothing.
    dry_run: Option<bool>,
}

/// Import logs
///
/// The body is one log, or several as `multipart/form-data`, compressed or not. Each one's format
/// is recognised from its content. Importing a log again changes nothing.
#[utoipa::path(
    tag = "history",
    params(
        UploadQuery,
        ReadOptions,
        ("rule" = Option<Vec<String>>, Query, description = "A grouping rule to store; for admins"),
    ),
    request_body(content(("application/octet-stream"), ("multipart/form-data"))),
    responses((
        status = 200,
        description = "What was added, unchanged and skipped",
        body = ImportReport,
    )),
)]
#[post("/logs")]
async fn upload_logs(
    state: Shared,
    by: Caller,
    request: HttpRequest,
    body: Payload,
) -> Reply<ImportReport> {
    import(&state, by, &request, body, None).await
}

/// Replace a run
///
/// The run, which need not exist, becomes the jobs in the body: any log, or a run as JSON. If any
/// of it cannot be read, nothing changes.
#[utoipa::path(
    tag = "history",
    params(UploadQuery, ReadOptions),
    request_body(content(("application/octet-stream"), ("multipart/form-data"))),
    responses((status = 200, description = "The jobs that it now has", body = ImportReport)),
)]
#[put("/pipelines/{name}/runs/{run}")]
async fn replace_run(
    state: Shared,
    by: Caller,
    path: Path<(String, String)>,
    request: HttpRequest,
    body: Payload,
) -> Reply<ImportReport> {
    let (name, run) = path.into_inner();
    import(&state, by, &request, body, Some(RunId::new(name, run).map_err(Problem::invalid)?)).await
}

pub(super) async fn import(
    state: &Shared,
    by: Caller,
    request: &HttpRequest,
    body: Payload,
    replace: Option<RunId>,
) -> Reply<ImportReport> {
    let (rules, others): (Vec<_>, _) =
        pairs(request)?.into_iter().partition(|(key, _)| key == "rule");
    let (UploadQuery { name, dry_run }, read) = split(others)?;
    let rules = rules.into_iter().map(|(_, rule)| rule).collect();
    let options = ImportOptions { read, rules, dry_run: dry_run.unwrap_or(false), replace };

    let mut upload = Upload { folder: TempDir::new()?, inputs: Vec::new(), bytes: 0 };
    upload
        .check(request.get_header::<header::ContentLength>().map_or(0, |length| length.0 as u64))?;
    if request.content_type().eq_ignore_ascii_case("multipart/form-data") {
        let mut parts = Multipart::new(request.headers(), body);
        while let Some(part) = parts.try_next().await.map_err(Problem::invalid)? {
            let file =
                part.content_disposition().and_then(|disposition| disposition.get_filename());
            upload.receive(file.or(part.name()).unwrap_or("upload").into(), part).await?;
        }
    } else {
        upload.receive(name.unwrap_or_else(|| "upload".into()), body).await?;
    }
    let Upload { folder, inputs, .. } = upload;
    let report = call(state, move |service| {
        let _kept_until_read = folder;
        service.import(&by, inputs, &options, &|_| {})
    });
    report.await.map(Json)
}

struct Upload {
    folder: TempDir,
    inputs: Vec<Input>,
    bytes: u64,
}

impl Upload {
    fn check(&self, bytes: u64) -> Result<(), Problem> {
        if bytes > MAX_UPLOAD_BYTES || self.inputs.len() >= MAX_FILES {
            let gib = MAX_UPLOAD_BYTES >> 30;
            return Err(Problem::too_large(format!(
                "an upload may hold {gib} GiB in {MAX_FILES} files"
            )));
        }
        Ok(())
    }

    /// The client's name for the file never becomes a path here.
    async fn receive<E: Display>(
        &mut self,
        name: String,
        mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    ) -> Result<(), Problem> {
        self.check(self.bytes)?;
        let path = self.folder.path().join(self.inputs.len().to_string());
        let mut file = std::fs::File::create(&path)?;
        while let Some(chunk) = chunks.try_next().await.map_err(Problem::invalid)? {
            self.bytes += chunk.len() as u64;
            self.check(self.bytes)?;
            let written = web::block(move || file.write_all(&chunk).map(|()| file)).await;
            file = written.map_err(std::io::Error::other)??;
        }
        self.inputs.push(Input::file(name, path));
        Ok(())
    }
}

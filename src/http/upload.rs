//! Uploads. A body is streamed to temporary files, and parsed once it has arrived whole.

use std::fmt::Display;
use std::io::Write;

use actix_multipart::Multipart;
use actix_web::http::header;
use actix_web::web::{self, Bytes, Payload};
use actix_web::{HttpMessage, HttpRequest};
use futures_util::{Stream, TryStreamExt};
use tempfile::TempDir;

use super::problem::Problem;
use crate::api::logs::RawBodyName;
use crate::ingest::Input;

const MAX_UPLOAD_BYTES: u64 = 16 << 30;
const MAX_FILES: usize = 200_000;

/// The files last as long as their folder.
pub(super) async fn receive(
    request: &HttpRequest,
    body: Payload,
) -> Result<(TempDir, Vec<Input>), Problem> {
    let RawBodyName { name } =
        serde_urlencoded::from_str(request.query_string()).map_err(Problem::invalid)?;
    let mut upload = Received { folder: TempDir::new()?, inputs: Vec::new(), bytes: 0 };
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
    Ok((upload.folder, upload.inputs))
}

struct Received {
    folder: TempDir,
    inputs: Vec<Input>,
    bytes: u64,
}

impl Received {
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

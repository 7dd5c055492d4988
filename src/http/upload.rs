//! Uploads. A body is streamed to a temporary file, and parsed once it has arrived whole.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use actix_multipart::Multipart;
use actix_web::http::header;
use actix_web::web::{self, Bytes, Payload};
use actix_web::{HttpMessage, HttpRequest};
use futures_util::{Stream, TryStreamExt};

use super::problem::Problem;
use crate::api::logs::RawBodyName;
use crate::ingest::Input;

const MAX_UPLOAD_BYTES: u64 = 16 << 30;
const MAX_FILES: usize = 200_000;

pub(super) async fn receive(request: &HttpRequest, body: Payload) -> Result<Vec<Input>, Problem> {
    let RawBodyName { name } =
        serde_urlencoded::from_str(request.query_string()).map_err(Problem::invalid)?;
    let mut upload = Received { spool: tempfile::tempfile()?.into(), inputs: Vec::new(), bytes: 0 };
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
    Ok(upload.inputs)
}

struct Received {
    /// All the files, end to end. It has no name, so a server that is killed leaves nothing behind.
    spool: Arc<File>,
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

    async fn receive<E: Display>(
        &mut self,
        name: String,
        mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    ) -> Result<(), Problem> {
        self.check(self.bytes)?;
        let start = self.bytes;
        while let Some(chunk) = chunks.try_next().await.map_err(Problem::invalid)? {
            self.bytes += chunk.len() as u64;
            self.check(self.bytes)?;
            let mut spool = self.spool.clone();
            web::block(move || spool.write_all(&chunk)).await.map_err(std::io::Error::other)??;
        }
        self.inputs.push(Input::part_of(name, self.spool.clone(), start..self.bytes));
        Ok(())
    }
}

//! Calls a server's `/api/v1`.

use std::fs::read_to_string;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use ureq::http::request::Builder;
use ureq::http::{Request, Uri, header};
use ureq::unversioned::multipart::{self, Form};
use ureq::{Agent, AsSendBody};

use super::options::Global;
use crate::api::request::{Message, Part, Upload};
use crate::api::{Route, UseCase};
use crate::http::Problem;
use crate::ingest::Input;
use crate::outbound::names_loopback;
use crate::service::{DatabaseLock, beside};
use crate::words::base_url;

/// Long enough for the server to import the largest upload.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Client {
    agent: Agent,
    url: String,
    token: Option<String>,
}

impl Client {
    /// For the server that `--server` names, or else the one that has the database open.
    pub fn find(global: &Global, timeout: Duration) -> Result<Self> {
        let database = global.database();
        let url = match &global.server {
            Some(url) => url.clone(),
            None => DatabaseLock::server_of(&database)?.with_context(|| {
                format!(
                    "no server has {} open; start `skyline serve`, or give --server",
                    database.display()
                )
            })?,
        };
        Self::new(&url, global, timeout)
    }

    pub fn new(url: &str, global: &Global, timeout: Duration) -> Result<Self> {
        let url = base_url(url);
        let uri: Uri = url.parse().with_context(|| format!("{url:?} is not a URL"))?;
        let local = uri.host().is_some_and(names_loopback);
        let mut config = crate::outbound::config()
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_send_body(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_recv_body(Some(timeout));
        if local {
            config = config.proxy(None);
        }
        let token = match (&global.token_file, std::env::var("SKYLINE_TOKEN")) {
            (Some(file), _) => {
                Some(read_to_string(file).with_context(|| file.display().to_string())?)
            }
            (None, Ok(token)) => Some(token),
            (None, Err(_)) => own_token(&global.database(), |own| {
                global.server.is_none() || (local && own.port() == uri.port())
            }),
        };
        Ok(Self {
            agent: config.build().into(),
            url,
            token: token.map(|token| token.trim().into()),
        })
    }

    pub fn call<I: Part, O: DeserializeOwned>(
        &self,
        use_case: &UseCase<I, O>,
        request: I,
    ) -> Result<O> {
        let mut message = Message::default();
        request.write(&mut message);
        let head = self.head(use_case.route, &mut message)?;
        match (message.json, message.upload) {
            (Some(json), _) => {
                self.run(head.header(header::CONTENT_TYPE, "application/json"), json)
            }
            (None, Some(upload)) => {
                let form = form(upload)?;
                let content_type = format!("multipart/form-data; boundary={}", form.boundary());
                self.run(head.header(header::CONTENT_TYPE, content_type), form)
            }
            (None, None) => self.run(head, ()),
        }
    }

    fn head(&self, Route(method, path): Route, message: &mut Message) -> Result<Builder> {
        let fill = |part: &str| match part.starts_with('{') {
            true => {
                let segment = message.segments.pop_front().unwrap_or_default();
                utf8_percent_encode(&segment, NON_ALPHANUMERIC).to_string()
            }
            false => part.into(),
        };
        let path = path.split('/').map(fill).collect::<Vec<_>>().join("/");
        let query = serde_urlencoded::to_string(&message.query)?;
        let url = format!("{}{}{path}?{query}", self.url, Route::PREFIX);
        let headers = [
            ("authorization", self.token.as_ref().map(|token| format!("Bearer {token}"))),
            ("idempotency-key", message.idempotency_key.take()),
        ];
        let set = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let head = Request::builder().method(method.as_str()).uri(url);
        Ok(set.fold(head, |head, (name, value)| head.header(name, value)))
    }

    fn run<T: DeserializeOwned>(&self, request: Builder, body: impl AsSendBody) -> Result<T> {
        let failed = || format!("the request to {} failed", self.url);
        let response =
            self.agent.run(request.body(body).with_context(failed)?).with_context(failed)?;
        let status = response.status();
        let body = BufReader::new(response.into_body().into_reader());
        let unexpected =
            || format!("{} answered {status}, and not as a Skyline server does", self.url);
        match status.as_u16() {
            204 => serde_json::from_str("null").with_context(unexpected),
            200..300 => serde_json::from_reader(body).with_context(unexpected),
            _ => Err(serde_json::from_reader::<_, Problem>(body).with_context(unexpected)?.into()),
        }
    }
}

/// Each file is opened only when its turn comes, since there may be thousands.
fn form(Upload { files, progress }: Upload) -> Result<Form<'static>> {
    if files.is_empty() {
        bail!("there are no files to import");
    }
    Ok(files.into_iter().fold(Form::new(), |form, file| {
        // The encoder puts a name between quotes as it is.
        let name = file.name.replace('\\', "/").replace(|c: char| c == '"' || c.is_control(), "_");
        let content = Sending { file, opened: None, progress: progress.clone() };
        form.part("log", multipart::Part::owned_reader(content).file_name(&name))
    }))
}

struct Sending {
    file: Input,
    opened: Option<Box<dyn Read + Send>>,
    progress: Arc<dyn Fn(u64) + Send + Sync>,
}

impl Read for Sending {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let named = |error| io::Error::other(format!("{}: {error}", self.file.name));
        let mut opened = self.opened.take().map_or_else(|| self.file.open().map_err(named), Ok)?;
        let bytes = opened.read(buffer)?;
        (self.progress)(bytes as u64);
        self.opened =
            Some(if bytes > 0 || buffer.is_empty() { opened } else { Box::new(io::empty()) });
        Ok(bytes)
    }
}

/// The token of the server that has a database open. It never goes to any other.
fn own_token(database: &Path, is_meant: impl FnOnce(&Uri) -> bool) -> Option<String> {
    let token = read_to_string(beside(database, "token")).ok()?;
    let url = DatabaseLock::server_of(database).ok()??;
    is_meant(&url.parse().ok()?).then_some(token)
}

//! Calls a server's `/api/v1`.

use std::fs::read_to_string;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::request::Builder;
use ureq::http::{Request, Uri, header};
use ureq::{Agent, AsSendBody, SendBody};

use super::arguments::Global;
use crate::http::{Problem, names_loopback};
use crate::ingest::{Input, concatenate};
use crate::service::{DatabaseLock, beside};
use crate::words::base_url;

/// Long enough for the server to import the largest upload.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(3600);

/// A path below `/api/v1`, and its query, with everything escaped.
pub(super) struct Route {
    path: String,
    query: Vec<String>,
}

impl Route {
    pub fn new<const N: usize>(segments: [&str; N]) -> Self {
        let path =
            segments.map(|segment| utf8_percent_encode(segment, NON_ALPHANUMERIC).to_string());
        Self { path: path.join("/"), query: Vec::new() }
    }

    pub fn query(mut self, parameters: &impl Serialize) -> Self {
        let encoded = serde_urlencoded::to_string(parameters).expect("options are flat");
        self.query.extend(Some(encoded).filter(|encoded| !encoded.is_empty()));
        self
    }
}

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
            None => DatabaseLock::open(&database)?.share()?.with_context(|| {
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

    pub fn get<T: DeserializeOwned>(&self, route: Route) -> Result<T> {
        self.run(self.request("GET", route), ())
    }

    pub fn delete(&self, route: Route) -> Result<()> {
        self.run(self.request("DELETE", route), ())
    }

    pub fn send<T: DeserializeOwned>(
        &self,
        method: &str,
        route: Route,
        body: &impl Serialize,
    ) -> Result<T> {
        self.run(
            self.request(method, route).header(header::CONTENT_TYPE, "application/json"),
            serde_json::to_vec(body)?,
        )
    }

    /// Streams files as `multipart/form-data`, opening one at a time.
    pub fn upload<T: DeserializeOwned>(
        &self,
        method: &str,
        route: Route,
        inputs: &[Input],
        bar: &ProgressBar,
    ) -> Result<T> {
        if inputs.is_empty() {
            bail!("there are no files to import");
        }
        let boundary = format!("skyline-{:032x}", fastrand::u128(..));
        let parts = inputs.iter().map(|input| -> io::Result<Box<dyn Read>> {
            let name =
                input.name.replace('\\', "/").replace(|c: char| c == '"' || c.is_control(), "_");
            let part = format!(r#"form-data; name="log"; filename="{name}""#);
            let head = format!("--{boundary}\r\nContent-Disposition: {part}\r\n\r\n");
            let content = input
                .open()
                .map_err(|error| io::Error::other(format!("{}: {error}", input.name)))?;
            Ok(Box::new(Cursor::new(head).chain(bar.wrap_read(content)).chain(&b"\r\n"[..])))
        });
        let mut body = concatenate(parts).chain(Cursor::new(format!("--{boundary}--\r\n")));
        let content_type = format!("multipart/form-data; boundary={boundary}");
        self.run(
            self.request(method, route).header(header::CONTENT_TYPE, content_type),
            SendBody::from_reader(&mut body),
        )
    }

    fn request(&self, method: &str, Route { path, query }: Route) -> Builder {
        let url = format!("{}/api/v1/{path}?{}", self.url, query.join("&"));
        self.token.iter().fold(Request::builder().method(method).uri(url), |request, token| {
            request.header(header::AUTHORIZATION, format!("Bearer {token}"))
        })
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

/// The token of the server that has a database open. It never goes to any other.
fn own_token(database: &Path, is_meant: impl FnOnce(&Uri) -> bool) -> Option<String> {
    let token = read_to_string(beside(database, "token")).ok()?;
    let url = DatabaseLock::open(database).ok()?.share().ok()??;
    is_meant(&url.parse().ok()?).then_some(token)
}

//! Requests to whichever of a cluster's ResourceManagers is active.
//!
//! A standby redirects every request to the active one. A redirect is never followed, so the user's
//! name and any password go only to the addresses that the user gave.

use std::cell::Cell;
use std::io::BufReader;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Response, Uri, header};

use crate::words::base_url;

const TIMEOUT: Duration = Duration::from_secs(60);
/// A machine that is down must leave time to try the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const JSON: &str = "application/json";

#[derive(clap::Args)]
pub(super) struct ResourceManagers {
    /// The ResourceManager, like http://rm:8088. With high availability, give them all
    #[arg(required = true, value_name = "URL", value_parser = address)]
    addresses: Vec<Address>,
    /// Who makes the reservations there
    #[arg(long, env = "USER", hide_env = true, default_value = "skyline")]
    user: String,
    /// The place of the address that last answered.
    #[arg(skip)]
    active: Cell<usize>,
}

#[derive(Clone)]
struct Address {
    url: String,
    /// Without any user and password.
    shown: String,
}

/// It never fails, since the message would quote a password.
fn address(typed: &str) -> Result<Address, std::convert::Infallible> {
    let url = base_url(typed);
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let shown = format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default());
    Ok(Address { url, shown })
}

type Sent = Result<Response<ureq::Body>, ureq::Error>;

impl ResourceManagers {
    /// The first address, which stands for the cluster.
    pub fn name(&self) -> &str {
        &self.addresses[0].shown
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str, query: &[(&str, &str)]) -> Result<T> {
        self.read(self.send(route, |agent, url| {
            let request = agent.get(url).query("user.name", &self.user);
            request.query_pairs(query.iter().copied()).header(header::ACCEPT, JSON).call()
        })?)
    }

    /// It may be sent to a second address when the first does not answer, so it must be safe to repeat.
    pub fn post(&self, route: &str, body: Option<&Value>) -> Result<ureq::Body> {
        self.send(route, |agent, url| {
            let request =
                agent.post(url).query("user.name", &self.user).header(header::ACCEPT, JSON);
            match body {
                Some(body) => request.send_json(body),
                None => request.send_empty(),
            }
        })
    }

    pub fn read<T: DeserializeOwned>(&self, body: ureq::Body) -> Result<T> {
        let address = &self.addresses[self.active.get()].shown;
        serde_json::from_reader(BufReader::new(body.into_reader()))
            .with_context(|| format!("{address} does not answer as a ResourceManager does"))
    }

    fn send(&self, route: &str, send: impl Fn(&ureq::Agent, String) -> Sent) -> Result<ureq::Body> {
        let config = crate::outbound::config().proxy(None).max_redirects(0);
        let config = config.timeout_global(Some(TIMEOUT)).timeout_connect(Some(CONNECT_TIMEOUT));
        let (agent, mut failures) = (config.build().into(), Vec::new());
        let all = self.addresses.iter().enumerate().cycle();
        for (place, Address { url, shown }) in
            all.skip(self.active.get()).take(self.addresses.len())
        {
            match send(&agent, format!("{url}/ws/v1/cluster/{route}")) {
                Err(error) => failures.push(format!("the request to {shown} failed: {error}")),
                Ok(response) => match standing_by(&response) {
                    Some(sign) => failures.push(format!("{shown} {sign}")),
                    None => {
                        self.active.set(place);
                        return accepted(response, shown);
                    }
                },
            }
        }
        bail!("no active ResourceManager answered: {}", failures.join("; "))
    }
}

/// How a reply shows that it is a standby's. One that knows of no active ResourceManager answers
/// 200, and asks to be tried again.
fn standing_by(response: &Response<ureq::Body>) -> Option<String> {
    let headers = response.headers();
    if !response.status().is_redirection() {
        return headers.contains_key(header::REFRESH).then(|| "is a standby".into());
    }
    let target = headers.get(header::LOCATION).and_then(|to| Uri::try_from(to.as_bytes()).ok());
    let origin =
        target.and_then(|to| address(&format!("{}://{}", to.scheme()?, to.authority()?)).ok());
    Some(match origin {
        Some(Address { shown, .. }) => {
            format!("points to {shown}, which is asked only if you give it too")
        }
        None => format!("answered {}", response.status()),
    })
}

fn accepted(response: Response<ureq::Body>, address: &str) -> Result<ureq::Body> {
    let (status, mut body) = (response.status(), response.into_body());
    if status.is_success() {
        return Ok(body);
    }
    match body.read_json::<Value>().unwrap_or_default()["RemoteException"]["message"].as_str() {
        Some(message) => bail!("{}", message.trim_start_matches("java.lang.Exception: ")),
        None => bail!("{address} answered {status}"),
    }
}

//! YARN, through the ResourceManager's REST API with Hadoop's simple authentication.

use std::convert::Infallible;
use std::io::BufReader;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Response, header};

use super::{ExternalCluster, ExternalReservation};
use crate::export::yarn::{Body, Capability, Number, YarnDefinition, one_or_many};
use crate::export::{Slot, Subject};
use crate::model::InvalidInput;
use crate::model::time::Timestamp;
use crate::words::base_url;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Yarn {
    /// The active ResourceManager, like http://rm:8088
    #[arg(value_parser = |url: &str| Ok::<_, Infallible>(base_url(url)))]
    url: String,
    /// YARN's reservable queue
    #[arg(long, value_name = "QUEUE", default_value = "default")]
    into: String,
    /// Who makes the reservations there
    #[arg(long, env = "USER", hide_env = true, default_value = "skyline")]
    user: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    #[serde(deserialize_with = "one_or_many")]
    reservations: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    reservation_id: String,
    reservation_definition: YarnDefinition,
    #[serde(default, deserialize_with = "one_or_many")]
    resource_allocations: Vec<Allocation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allocation {
    resource: Capability,
    start_time: Number,
    end_time: Number,
}

impl ExternalCluster for Yarn {
    type Spec = YarnDefinition;

    fn key(&self) -> Result<String> {
        Ok(format!("yarn {} {}", self.url, self.into))
    }

    fn spec(&self, subject: &Subject, slot: &Slot) -> Result<YarnDefinition, InvalidInput> {
        Ok(YarnDefinition::new(subject, slot))
    }

    fn list(&self, now: Timestamp) -> Result<Vec<ExternalReservation<YarnDefinition>>> {
        let query = [
            ("queue", self.into.as_str()),
            ("user.name", &self.user),
            ("start-time", &now.0.to_string()),
            ("include-resource-allocations", "true"),
        ];
        let request = agent().get(self.route("list")).query_pairs(query);
        let listing: Option<Listing> = self.read(request.header(header::ACCEPT, JSON).call())?;
        Ok(listing
            .unwrap_or_default()
            .reservations
            .into_iter()
            .map(ExternalReservation::from)
            .collect())
    }

    fn create(&self, _: &str, spec: &YarnDefinition, _: Timestamp) -> Result<()> {
        let issued: Body = self.read(self.post("new-reservation").send_empty())?;
        self.send("submit", issued.reservation_id, spec)
    }

    fn update(
        &self,
        old: &ExternalReservation<YarnDefinition>,
        spec: &YarnDefinition,
        _: Timestamp,
    ) -> Result<()> {
        self.send("update", old.id.clone().unwrap_or_default(), spec)
    }

    fn delete(&self, old: &ExternalReservation<YarnDefinition>) -> Result<()> {
        let body = serde_json::json!({"reservation-id": old.id});
        self.check(self.post("delete").send_json(body)).map(drop)
    }
}

const JSON: &str = "application/json";

type Sent = Result<Response<ureq::Body>, ureq::Error>;

impl Yarn {
    fn route(&self, name: &str) -> String {
        format!("{}/ws/v1/cluster/reservation/{name}", self.url)
    }

    fn post(&self, name: &str) -> ureq::RequestBuilder<ureq::typestate::WithBody> {
        agent().post(self.route(name)).query("user.name", &self.user).header(header::ACCEPT, JSON)
    }

    /// Only a submission names the queue.
    fn send(&self, route: &str, reservation_id: String, spec: &YarnDefinition) -> Result<()> {
        let queue = (route == "submit").then(|| self.into.clone());
        let body = Body { queue, reservation_id, reservation_definition: spec.clone() };
        self.check(self.post(route).send_json(body)).map(drop)
    }

    fn read<T: DeserializeOwned>(&self, sent: Sent) -> Result<T> {
        serde_json::from_reader(BufReader::new(self.check(sent)?.into_reader()))
            .with_context(|| format!("{} does not answer as a ResourceManager does", self.url))
    }

    fn check(&self, sent: Sent) -> Result<ureq::Body> {
        let response = sent.with_context(|| format!("the request to {} failed", self.url))?;
        let (status, mut body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        match body.read_json::<Value>().unwrap_or_default()["RemoteException"]["message"].as_str() {
            Some(message) => bail!("{}", message.trim_start_matches("java.lang.Exception: ")),
            None => bail!("{} answered {status}", self.url),
        }
    }
}

fn agent() -> ureq::Agent {
    let config = crate::outbound::config().proxy(None);
    config.timeout_global(Some(TIMEOUT)).build().into()
}

impl From<Entry> for ExternalReservation<YarnDefinition> {
    fn from(
        Entry { reservation_id, reservation_definition: spec, resource_allocations }: Entry,
    ) -> Self {
        let held =
            || resource_allocations.iter().filter(|step| step.resource != Capability::default());
        let name = spec.reservation_name.as_deref().unwrap_or_default();
        Self {
            name: name.split(' ').next().unwrap_or_default().into(),
            id: Some(reservation_id),
            start: Timestamp(held().map(|step| step.start_time.0).min().unwrap_or(spec.arrival.0)),
            end: Timestamp(held().map(|step| step.end_time.0).max().unwrap_or(spec.deadline.0)),
            spec,
        }
    }
}

//! Live work: an application, what it asks for, and the containers that it is given.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::time::MAX_DURATION;
use crate::model::{
    ApplicationId, ContainerId, Millis, ReservationId, Resources, Status, check_name,
};

/// The most containers that one application may ask for, over its whole life.
const MAX_CONTAINERS: u64 = 1_000_000;
const MAX_REQUESTS: usize = 10_000;

/// Equal containers that an application asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    #[schema(minimum = 1, example = 4)]
    pub containers: u64,
    /// For each container.
    pub resources: Resources,
    /// They start together or not at all, and are preempted together.
    #[serde(default)]
    pub gang: bool,
    /// Each container ends by itself after this long. Without it, the caller releases them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<Millis>,
    /// Nodes to try first.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<String>,
    /// Racks to try next, beside those of `hosts`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub racks: BTreeSet<String>,
    /// Set to false to run only on the named hosts and racks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relax_locality: Option<bool>,
    /// Refused: declared nodes have no agent to run it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
}

impl Request {
    /// What must be free at once for any of it to start, or `None` if that overflows.
    pub fn least(&self) -> Option<Resources> {
        self.resources.times(if self.gang { self.containers } else { 1 })
    }

    /// Checks requests that would be added to `earlier` ones.
    pub fn check_all(requests: &[Self], earlier: &[Ask]) -> Result<(), String> {
        for request in requests {
            if request.containers == 0 || request.resources == Resources::default() {
                return Err("a request needs at least one container, with some resources".into());
            }
            if request.command.is_some() {
                return Err("no node has an agent to run a command; start it yourself".into());
            }
            if let Some(ms) = request.duration_ms.filter(|ms| !(1..=MAX_DURATION).contains(ms)) {
                return Err(format!("duration_ms is {ms}; expected 1 to {MAX_DURATION}"));
            }
        }
        let all = earlier.iter().map(|ask| &ask.request).chain(requests);
        let total = all.fold(0, |total, request| request.containers.saturating_add(total));
        if total > MAX_CONTAINERS || earlier.len() + requests.len() > MAX_REQUESTS {
            return Err(format!(
                "an application may ask for {MAX_CONTAINERS} containers, in {MAX_REQUESTS} requests"
            ));
        }
        Ok(())
    }
}

/// A request, and how far it has been served.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ask {
    pub request: Request,
    pub asked_ms: Millis,
    /// Containers still to be given, including those lost to preemption.
    pub waiting: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Submission {
    #[schema(example = "rollup")]
    pub name: String,
    /// By default, its reservation's; else the only queue, or the one named `default`.
    #[schema(example = "default")]
    pub queue: Option<String>,
    pub user: Option<String>,
    /// The history that it joins when it ends. By default, its reservation's.
    pub pipeline: Option<String>,
    pub reservation: Option<ReservationId>,
    /// Higher goes first.
    #[serde(default)]
    pub priority: i32,
    pub requests: Vec<Request>,
}

impl Submission {
    pub fn check(&self) -> Result<(), String> {
        check_name("name", &self.name)?;
        self.user.iter().try_for_each(|user| check_name("user", user))?;
        self.pipeline.iter().try_for_each(|pipeline| check_name("pipeline", pipeline))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ApplicationState {
    Pending,
    Running,
    Succeeded,
    Failed,
    Killed,
}

/// How an application ends.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    #[default]
    Succeeded,
    Failed,
    Killed,
}

impl From<Outcome> for Status {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed => Self::Failed,
            Outcome::Killed => Self::Killed,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Application {
    pub id: ApplicationId,
    pub name: String,
    pub queue: String,
    pub user: Option<String>,
    pub pipeline: Option<String>,
    pub reservation: Option<ReservationId>,
    pub priority: i32,
    pub submit_ms: Millis,
    pub start_ms: Option<Millis>,
    pub finish: Option<(Millis, Outcome)>,
    /// After it started, a container had to wait or was taken away.
    pub throttled: bool,
    pub asks: Vec<Ask>,
}

impl Application {
    pub fn state(&self) -> ApplicationState {
        match self.finish {
            Some((_, Outcome::Succeeded)) => ApplicationState::Succeeded,
            Some((_, Outcome::Failed)) => ApplicationState::Failed,
            Some((_, Outcome::Killed)) => ApplicationState::Killed,
            None if self.start_ms.is_some() => ApplicationState::Running,
            None => ApplicationState::Pending,
        }
    }

    pub fn waiting(&self) -> u64 {
        self.asks.iter().map(|ask| ask.waiting).sum()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Container {
    pub id: ContainerId,
    pub application: ApplicationId,
    /// Which of its application's asks it serves.
    pub ask: usize,
    pub node: String,
    pub resources: Resources,
    pub start_ms: Millis,
}

/// Why a container ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Exit {
    /// Its time was up, or its application gave it back.
    Released,
    /// A reservation needed the room. It is asked for again.
    Preempted,
    /// Its node is gone or has shrunk. It is asked for again.
    Lost,
}

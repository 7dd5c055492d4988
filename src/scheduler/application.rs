//! Live work: an application, what it asks for, and the containers that it is given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::estimate::RunProfile;
use crate::model::time::{MAX_DURATION, Timestamp};
use crate::model::{
    ApplicationId, BookingId, ContainerId, InvalidInput, Millis, ReservationId, Resource,
    Resources, Status, check_name, invalid,
};

/// The most containers that one application may ask for, over its whole life.
pub(crate) const MAX_CONTAINERS: u64 = 1_000_000;
pub(crate) const MAX_REQUESTS: usize = 10_000;
/// The most requests that may start together.
pub(crate) const MAX_TOGETHER: usize = 100;
/// The most hosts and racks that one request may name.
pub(crate) const MAX_PLACES: usize = 1000;
/// The most bytes of a command, with its directory and environment.
const MAX_COMMAND_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidRequest {
    #[error("a request needs at least one container, with some resources")]
    Empty,
    #[error("duration_ms is {0}; expected 1 to {MAX_DURATION}")]
    Duration(Millis),
    #[error("strict locality needs some hosts or racks")]
    StrictWithoutPlaces,
    #[error("a request may name {MAX_PLACES} hosts and racks")]
    TooManyPlaces,
    #[error("{0}")]
    PlaceName(InvalidInput),
    #[error("directory and env need a command")]
    MissingCommand,
    #[error("the command is empty")]
    EmptyCommand,
    #[error("a command needs some memory_mb")]
    CommandWithoutMemory,
    #[error("a command cannot hold NUL")]
    NulInCommand,
    #[error("the name of a variable is empty or has an =")]
    VariableName,
    #[error("a command and its environment may be 64 KiB")]
    CommandTooLong,
    #[error("an application may ask for {MAX_CONTAINERS} containers, in {MAX_REQUESTS} requests")]
    TooMuchInAll,
}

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
    /// Each container ends after this long, and a command that overruns it is stopped. Work with
    /// a duration can use gaps that other work may not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<Millis>,
    /// Run on the nodes with this label, and not on those without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Nodes to try first.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<String>,
    /// Racks to try next, beside those of `hosts`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub racks: BTreeSet<String>,
    /// Set to false to run only on the named hosts and racks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relax_locality: Option<bool>,
    /// A program and its arguments, which an agent runs in each container. It needs a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// Where the command runs, if the node has such a directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// Variables to add to the command's environment.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

impl Request {
    /// The fewest containers that can start.
    pub fn min_containers(&self) -> u64 {
        if self.gang { self.containers } else { 1 }
    }

    pub fn has_places(&self) -> bool {
        !(self.hosts.is_empty() && self.racks.is_empty())
    }

    pub fn is_strict(&self) -> bool {
        self.relax_locality == Some(false)
    }

    /// Whether its containers end without the caller releasing them.
    pub fn ends_by_itself(&self) -> bool {
        self.duration_ms.is_some() || self.command.is_some()
    }

    /// Checks requests that would be added to `earlier` ones.
    pub fn check_all(requests: &[Self], earlier: &[Ask]) -> Result<(), InvalidRequest> {
        requests.iter().try_for_each(Self::check)?;
        Self::check_total(requests, earlier)
    }

    fn check_total(requests: &[Self], earlier: &[Ask]) -> Result<(), InvalidRequest> {
        let all = earlier.iter().map(|ask| &*ask.request).chain(requests);
        let total = all.fold(0, |total, request| request.containers.saturating_add(total));
        if total > MAX_CONTAINERS || earlier.len() + requests.len() > MAX_REQUESTS {
            return Err(InvalidRequest::TooMuchInAll);
        }
        Ok(())
    }

    fn check(&self) -> Result<(), InvalidRequest> {
        if self.containers == 0 || self.resources == Resources::default() {
            return Err(InvalidRequest::Empty);
        }
        if let Some(ms) = self.duration_ms.filter(|ms| !(1..=MAX_DURATION).contains(ms)) {
            return Err(InvalidRequest::Duration(ms));
        }
        if self.is_strict() && !self.has_places() {
            return Err(InvalidRequest::StrictWithoutPlaces);
        }
        if self.hosts.len() + self.racks.len() > MAX_PLACES {
            return Err(InvalidRequest::TooManyPlaces);
        }
        for name in self.hosts.iter().chain(&self.racks) {
            check_name("a place", name).map_err(InvalidRequest::PlaceName)?;
        }
        self.check_command()
    }

    fn check_command(&self) -> Result<(), InvalidRequest> {
        let variables = self.env.iter().flat_map(|(name, value)| [name, value]);
        let words = self.command.iter().flatten().chain(&self.directory).chain(variables);
        let Some(command) = &self.command else {
            return if words.count() == 0 { Ok(()) } else { Err(InvalidRequest::MissingCommand) };
        };
        if command.first().is_none_or(String::is_empty) {
            Err(InvalidRequest::EmptyCommand)
        } else if self.resources.get(&Resource::Memory) == 0 {
            Err(InvalidRequest::CommandWithoutMemory)
        } else if words.clone().any(|word| word.contains('\0')) {
            Err(InvalidRequest::NulInCommand)
        } else if self.env.keys().any(|name| name.is_empty() || name.contains('=')) {
            Err(InvalidRequest::VariableName)
        } else if words.map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
            Err(InvalidRequest::CommandTooLong)
        } else {
            Ok(())
        }
    }
}

/// A request, and how far it has been served.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ask {
    pub request: Arc<Request>,
    pub asked_ms: Millis,
    /// Containers still to be given, including those lost to preemption.
    pub waiting: u64,
    /// The indexes of those that were lost. They are given out before new ones.
    pub again: Vec<u64>,
}

impl Ask {
    /// The fewest containers that can start. A gang's members that have finished stay finished.
    pub fn min_containers(&self) -> u64 {
        if self.request.gang { self.waiting } else { 1 }
    }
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
    /// By default, the one that is open for its pipeline at this moment, if there is one.
    pub reservation: Option<ReservationId>,
    /// Higher goes first.
    #[serde(default)]
    pub priority: i32,
    /// While it can meet this, it goes ahead of other work of its priority. By default, that of its
    /// booking or its pipeline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    pub requests: Vec<Request>,
    /// These requests start all at once or not at all, such as a driver and its executors.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub together: bool,
    /// It may not join a reservation that belongs to another user.
    #[serde(skip)]
    pub own_bookings_only: bool,
    #[serde(skip)]
    pub profile: Option<RunProfile>,
}

impl Submission {
    pub fn check(&self) -> Result<(), InvalidInput> {
        check_name("name", &self.name)?;
        if self.together && self.requests.len() > MAX_TOGETHER {
            return Err(invalid!("{MAX_TOGETHER} requests at most may start together"));
        }
        self.user.iter().try_for_each(|user| check_name("user", user))?;
        self.pipeline.iter().try_for_each(|pipeline| check_name("pipeline", pipeline))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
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
    pub booking: Option<BookingId>,
    pub priority: i32,
    /// So many of its first requests start all at once or not at all.
    pub together: usize,
    pub deadline_ms: Option<Millis>,
    /// Of its pipeline, as that was at its submission.
    pub profile: Option<RunProfile>,
    pub submit_ms: Millis,
    pub start_ms: Option<Millis>,
    pub finish: Option<(Millis, Outcome)>,
    pub failure: Option<Box<Failure>>,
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

    pub fn waits_together(&self) -> bool {
        self.together > 0 && self.start_ms.is_none()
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
    /// Its number within that ask, from 0. A container that replaces a lost one has the same.
    pub index: u64,
    pub node: Arc<str>,
    pub resources: Resources,
    pub start_ms: Millis,
    /// When it will be preempted, once it has been given notice.
    pub preempt_ms: Option<Millis>,
}

/// Why a container ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exit {
    /// Its time was up, its command succeeded, or its application gave it back.
    Released,
    /// A reservation or a starved queue needed the room. It is asked for again.
    Preempted,
    /// Its node went silent, was removed or shrank. It is asked for again.
    Lost,
    /// Its command exited with a status other than 0.
    Failed,
    /// Its command used more memory than the container has.
    OutOfMemory,
    /// Its command outran its duration.
    TimedOut,
}

/// The container whose command failed an application.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Failure {
    pub container: ContainerId,
    pub exit: Exit,
    /// As a shell gives it: 128 and more for a signal.
    pub exit_code: i32,
    pub detail: String,
}

//! One application from a log, with the containers that it held.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::attempt::AttemptKeys;
use super::nextflow::{ERROR_ACTION, IGNORE};
use super::time::{INSTANTS, MAX_DURATION, Zone};
use super::{Attempts, Millis, Resources, Skyline, SkylineError, Status, StepFunction};

/// A thousand jobs of this size still add up without overflow.
const MAX_JOB_AMOUNT: u64 = Resources::MAX / 1000;
/// The detail that lists what a job was declared to wait for, as JSON.
const AFTER: &str = "after";

/// Where a job's record came from: the name of a log format, or `scheduler` for our own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, example = "sacct")]
pub(crate) struct Source(Cow<'static, str>);

impl Source {
    /// An application that ran in our own scheduler.
    pub const SCHEDULER: Self = Self::new("scheduler");

    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Source {
    fn default() -> Self {
        Self::new("csv")
    }
}

impl From<String> for Source {
    fn from(name: String) -> Self {
        Self(Cow::Owned(name))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How many containers of one size a job held, over time since its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Containers {
    pub size: Resources,
    /// Change points as `[at_ms, count]`, ending at zero.
    #[schema(value_type = Vec<Vec<i64>>)]
    pub counts: StepFunction<u64>,
}

/// Equal containers that were held over one interval of absolute time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub when: Range<Millis>,
    pub size: Resources,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum JobError {
    #[error("a time is outside the years 1970 to 8999")]
    Time,
    #[error("the job lasts more than ten years")]
    TooLong,
    #[error("the job holds more than any cluster has")]
    TooLarge,
    #[error("a container ends before it starts")]
    Backwards,
}

impl From<SkylineError> for JobError {
    fn from(error: SkylineError) -> Self {
        if error == SkylineError::OutOfOrder { Self::Backwards } else { Self::TooLarge }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Job {
    #[serde(rename = "job")]
    pub id: String,
    /// For a job from a cluster's log: the cluster and its id there, by which every log knows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The part that it plays in every run of its pipeline, where that is not simply its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(default)]
    pub source: Source,
    #[serde(flatten)]
    #[schema(value_type = AttemptKeys)]
    pub attempts: Attempts,
    pub submit_ms: Millis,
    /// When its first container started. Waiting in a queue is not demand.
    pub start_ms: Millis,
    /// When it ended by its log, or the last that was heard of it.
    pub finish_ms: Millis,
    /// The zone that its log was read in, where the user gave one. Schedules are found in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<Zone>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_bytes: Option<f64>,
    /// Its containers start together or not at all.
    #[serde(default)]
    pub gang: bool,
    /// Our scheduler delayed or preempted some of its containers, so it held less than it wanted.
    #[serde(default)]
    pub throttled: bool,
    /// The few further facts that are kept from its log, such as a workflow's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, String>,
    /// How it was launched, under the cluster's own names for the settings and as the user gave
    /// them. Each log format keeps a fixed list, since a whole configuration may hold passwords.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub launch: BTreeMap<String, String>,
    /// What all its attempts were allocated: one entry for each container size, smallest first.
    pub containers: Vec<Containers>,
    /// For a throttled job, what it would have held had it never waited. Estimates learn from this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wanted: Vec<Containers>,
}

impl Job {
    pub fn status(&self) -> Status {
        self.attempts.last.status
    }

    /// Whether its workflow was told to go on without it.
    pub fn is_ignored_failure(&self) -> bool {
        self.launch.get(ERROR_ACTION).is_some_and(|action| action == IGNORE)
    }

    /// The name of the step that it belongs to.
    pub fn step(&self) -> &str {
        self.step.as_deref().or(self.name.as_deref()).unwrap_or(&self.id)
    }

    /// Its attempts, ready to be joined to others: an only one is given the job's own times.
    pub fn dated_attempts(&self) -> Attempts {
        let mut attempts = self.attempts.clone();
        if attempts.earlier.is_empty() {
            (attempts.last.start_ms, attempts.last.end_ms) =
                (Some(self.start_ms), Some(self.end_ms()));
        }
        attempts
    }

    /// This job and a later try of it, as one job that is described by the later one.
    pub fn retried_as(self, retry: Self) -> Result<Self, JobError> {
        let both = |first: &Self, second: &Self| {
            Self::default().holding(first.spans().chain(second.spans()))
        };
        let throttled = self.throttled || retry.throttled;
        let wanted = match throttled {
            true => both(&self.clone().unthrottled(), &retry.clone().unthrottled())?.containers,
            false => Vec::new(),
        };
        let spans: Vec<_> = self.spans().chain(retry.spans()).collect();
        let attempts = self.dated_attempts().then(retry.dated_attempts());
        Self { submit_ms: self.submit_ms, attempts, throttled, wanted, ..retry }.holding(spans)
    }

    /// Sets `containers` and `start_ms` from what the job held, and checks it against the limits.
    pub fn holding(mut self, spans: impl IntoIterator<Item = Span>) -> Result<Self, JobError> {
        let mut spans: Vec<_> = spans.into_iter().collect();
        let edges = spans.iter().flat_map(|span| [span.when.start, span.when.end]);
        if !edges.chain([self.submit_ms, self.finish_ms]).all(|time| INSTANTS.contains(&time)) {
            return Err(JobError::Time);
        }
        spans.retain(|span| {
            span.count > 0 && span.when.start != span.when.end && span.size != Resources::default()
        });
        let start = spans.iter().map(|span| span.when.start).min().unwrap_or(self.submit_ms);
        spans.sort_unstable_by(|a, b| a.size.cmp(&b.size));
        self.start_ms = start;
        self.containers.clear();
        for equal in spans.chunk_by(|a, b| a.size == b.size) {
            let held = equal.iter().map(|s| (s.when.start - start..s.when.end - start, s.count));
            let counts = StepFunction::from_intervals(held)?;
            self.containers.push(Containers { size: equal[0].size.clone(), counts });
        }
        let most = self.containers.iter().try_fold(Resources::default(), |total, held| {
            Some(total.plus(&held.size.times(held.counts.peak())?))
        });
        if most.is_none_or(|most| most.iter().any(|(_, amount)| amount > MAX_JOB_AMOUNT)) {
            return Err(JobError::TooLarge);
        }
        if self.end_ms() - start > MAX_DURATION {
            return Err(JobError::TooLong);
        }
        Ok(self)
    }

    /// For one that was deserialised, and so has not been through [`Self::holding`].
    pub fn checked(self) -> Result<Self, JobError> {
        let sound = |job: Self| job.clone().holding(job.spans());
        let wanted = sound(Self { containers: self.wanted.clone(), ..self.clone() })?.containers;
        Ok(Self { wanted, ..sound(self)? })
    }

    /// The same job, holding what it wanted.
    pub fn unthrottled(mut self) -> Self {
        if !self.wanted.is_empty() {
            self.containers = std::mem::take(&mut self.wanted);
        }
        self
    }

    /// Keeps a fact from its log, or the start of a long one. An empty value is no fact.
    pub fn note(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.details.insert(key.into(), value[..value.floor_char_boundary(1000)].into());
        }
    }

    /// What another job may call it: its own id, and its array's.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(self.details.get("array")).map(String::as_str)
    }

    /// Keeps what its log says that it waits for: steps of its run, or jobs by their ids.
    pub fn state_after(&mut self, names: impl IntoIterator<Item = impl Into<String>>) {
        let names: serde_json::Value = names.into_iter().map(Into::<String>::into).collect();
        self.details.insert(AFTER.into(), names.to_string());
    }

    /// `None` if its log does not say.
    pub fn stated_after(&self) -> Option<Vec<String>> {
        serde_json::from_str(self.details.get(AFTER)?).ok()
    }

    /// What it held, in absolute time: the inverse of [`Self::holding`].
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let absolute = |time: Millis| self.start_ms.saturating_add(time);
        self.containers.iter().flat_map(move |held| {
            held.counts.steps().filter(|(_, count)| **count > 0).map(move |(when, count)| Span {
                when: absolute(when.start)..absolute(when.end),
                size: held.size.clone(),
                count: *count,
            })
        })
    }

    /// When its last container ended.
    pub fn end_ms(&self) -> Millis {
        self.start_ms + self.containers.iter().map(|held| held.counts.span().end).max().unwrap_or(0)
    }

    /// The sum of its containers, counted from `origin`.
    pub fn skyline(&self, origin: Millis) -> Result<Skyline, SkylineError> {
        Skyline::sum(self.per_size(origin, Resources::times).collect::<Result<_, _>>()?)
    }

    /// For each container size, `level(size, count)` over time, counted from `origin`.
    pub fn per_size(
        &self,
        origin: Millis,
        level: fn(&Resources, u64) -> Option<Resources>,
    ) -> impl Iterator<Item = Result<Skyline, SkylineError>> {
        self.containers.iter().map(move |Containers { size, counts }| {
            let points = counts
                .points()
                .iter()
                .map(|(at, count)| Some((self.start_ms - origin + at, level(size, *count)?)));
            Skyline::from_points(points.collect::<Option<Vec<_>>>().ok_or(SkylineError::Overflow)?)
        })
    }
}

//! The tries of a job: how each ended, and what it was measured to use.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Millis, Resources};

/// How an attempt, a job or a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    #[default]
    Succeeded,
    Killed,
    Failed,
    /// Its log was cut off, or is still being written.
    Incomplete,
}

impl Status {
    /// The status of a whole that has these two parts. It succeeds only if both do, and it has not
    /// ended while either is incomplete.
    pub fn worse(self, other: Self) -> Self {
        match (self, other) {
            (Self::Incomplete, _) | (_, Self::Incomplete) => Self::Incomplete,
            (Self::Failed, _) | (_, Self::Failed) => Self::Failed,
            (Self::Killed, _) | (_, Self::Killed) => Self::Killed,
            (Self::Succeeded, Self::Succeeded) => Self::Succeeded,
        }
    }
}

/// Why an attempt did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    /// It needed more memory than it was allocated, whatever its sampled peak says.
    OutOfMemory,
    /// It reached its time limit.
    Timeout,
    Preempted,
    NodeFailure,
}

/// What an attempt's containers of one kind were measured to use. What was not measured is null,
/// never zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct MeasuredUse {
    /// The part that they play, such as `executor` or `map`, where the log tells them apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// What each of those containers was allocated.
    pub size: Resources,
    /// The highest of any one of them.
    pub peak_memory_mb: Option<u64>,
    /// The CPU time of all of them together.
    pub cpu_ms: Option<u64>,
    /// How long they were held, all together. Left out if they are all its containers of that size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_ms: Option<Millis>,
    /// The cluster killed one of them for exceeding its memory, even if the attempt went on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_memory: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jvm: Option<JvmMemory>,
}

/// How a container that runs a JVM divides its memory. A JVM grows into the heap that it is given,
/// so the container's resident size does not show what it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct JvmMemory {
    /// The most that the heap may grow to.
    pub heap_mb: u64,
    /// The room for native memory and child processes. Any rest of the container is never resized.
    pub overhead_mb: u64,
    pub peak_heap_mb: Option<u64>,
    pub peak_overhead_mb: Option<u64>,
    /// One of them threw an `OutOfMemoryError` for its heap.
    pub heap_exhausted: bool,
}

/// One try of a job. A requeue, a resize or a retry adds another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Attempt {
    pub status: Status,
    /// Null if it succeeded, or if its log does not say.
    pub cause: Option<Cause>,
    /// When its first container started. A job's only attempt has the job's times instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_ms: Option<Millis>,
    /// When its last container ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_ms: Option<Millis>,
    /// How long the cluster would have let it run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_limit_ms: Option<Millis>,
    /// One entry for each kind of container of which the log tells more than its size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<MeasuredUse>,
}

/// A job's attempts. There is always a last one, and its status is the job's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "AttemptKeys", into = "AttemptKeys")]
pub(crate) struct Attempts {
    /// Oldest first.
    pub earlier: Vec<Attempt>,
    pub last: Attempt,
}

impl Attempts {
    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Attempt> {
        self.earlier.iter().chain([&self.last])
    }

    /// These attempts, and then the `later` ones.
    pub fn then(mut self, later: Self) -> Self {
        self.earlier.push(self.last);
        self.earlier.extend(later.earlier);
        Self { earlier: self.earlier, last: later.last }
    }

    /// The highest of any one container in any attempt, if any was measured.
    pub fn peak_memory_mb(&self) -> Option<u64> {
        self.iter().flat_map(|attempt| &attempt.used).filter_map(|used| used.peak_memory_mb).max()
    }
}

impl From<Attempt> for Attempts {
    fn from(only: Attempt) -> Self {
        Self { earlier: Vec::new(), last: only }
    }
}

impl From<Status> for Attempts {
    fn from(status: Status) -> Self {
        Attempt { status, ..Attempt::default() }.into()
    }
}

/// How attempts stand in a job's JSON. Either key may be left out. Where they disagree, `status`
/// wins, since that is the one that a user edits.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(super) struct AttemptKeys {
    /// That of its last attempt.
    #[schema(value_type = Status)]
    status: Option<Status>,
    /// Oldest first. It lists even a single one.
    attempts: Vec<Attempt>,
}

impl From<AttemptKeys> for Attempts {
    fn from(AttemptKeys { status, attempts: mut earlier }: AttemptKeys) -> Self {
        let last = earlier.pop().unwrap_or_default();
        match status.filter(|status| *status != last.status) {
            Some(status) => Self { earlier, last: Attempt { status, cause: None, ..last } },
            None => Self { earlier, last },
        }
    }
}

impl From<Attempts> for AttemptKeys {
    fn from(Attempts { earlier: mut attempts, last }: Attempts) -> Self {
        let status = Some(last.status);
        attempts.push(last);
        Self { status, attempts }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(keys: serde_json::Value) -> Attempts {
        serde_json::from_value(keys).unwrap()
    }

    #[test]
    fn a_status_alone_is_one_attempt() {
        assert_eq!(read(json!({"status": "killed"})), Status::Killed.into());
        assert_eq!(read(json!({})), Status::Succeeded.into());
    }

    #[test]
    fn the_last_attempt_gives_the_status_and_any_attempt_the_peak() {
        let used = |peak| json!([{"size": {"memory_mb": 4096}, "peak_memory_mb": peak}]);
        let attempts = read(json!({"attempts": [
            {"status": "failed", "cause": "out_of_memory", "used": used(4090)},
            {"status": "succeeded", "used": used(3000)},
        ]}));
        assert_eq!(attempts.peak_memory_mb(), Some(4090));
        let written = serde_json::to_value(&attempts).unwrap();
        assert_eq!(written["status"], "succeeded");
        assert_eq!(written["attempts"][0]["cause"], "out_of_memory");
        assert_eq!(read(written), attempts);
    }

    #[test]
    fn an_edited_status_replaces_the_last_attempts_and_its_cause() {
        let failed = json!([{"status": "failed", "cause": "timeout"}]);
        let edited = read(json!({"status": "succeeded", "attempts": failed}));
        assert_eq!(edited, Status::Succeeded.into());
    }
}

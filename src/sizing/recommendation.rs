//! What a pipeline should ask for, and why.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Recommendation {
    /// One for each kind of container. The kind that holds most comes first.
    pub containers: Vec<ContainerAdvice>,
    pub warnings: Vec<String>,
}

/// The advice for one kind of container: those that play one role in one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ContainerAdvice {
    pub step: String,
    /// Such as `executor` or `map`. Null where the log does not tell containers apart.
    pub role: Option<String>,
    /// What the first attempt of the newest run asked for.
    pub requested: ContainerSize,
    /// The most that any recent run was measured to use. `vcores` is a mean over its run.
    pub used: ContainerSize,
    /// It repeats `requested` wherever there is no evidence for a change.
    pub recommended: ContainerSize,
    pub evidence: SizingEvidence,
}

/// The amounts of one container. Null is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ContainerSize {
    pub memory_mb: Option<u64>,
    pub vcores: Option<f64>,
    /// The step's time limit, or under `used` its longest run.
    pub time_ms: Option<Millis>,
    /// For a JVM, the part of `memory_mb` that is its heap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_mb: Option<u64>,
    /// For a JVM, the part that is for native memory and child processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overhead_mb: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct SizingEvidence {
    /// How many recent runs had such containers.
    pub runs: usize,
    /// How many of those had their memory measured.
    pub measured_runs: usize,
    /// In how many one was killed for memory.
    pub memory_kills: usize,
    /// In how many the step reached its time limit.
    pub timeouts: usize,
    /// How many took longer than the recommended time limit.
    pub over_time_limit: usize,
    /// The chance that the next run is killed at the recommended memory. Null without measurements.
    pub kill_chance: Option<f64>,
    /// How each amount was arrived at.
    pub reasons: Vec<String>,
}

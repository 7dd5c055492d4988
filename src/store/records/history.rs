//! Records of jobs.

use serde::{Deserialize, Serialize};

use super::{Stored, stored_as};
use crate::grouping::GroupingReason;
use crate::model::{
    Attempt, Cause, Containers, JvmMemory, MeasuredUse, Millis, Resources, Status, StepFunction,
};

stored_as! {
    Status => StatusRecord,
    GroupingReason => GroupingReasonRecord,
    Cause => CauseRecord,
    Attempt => AttemptRecord,
    MeasuredUse => MeasuredUseRecord,
    JvmMemory => JvmMemoryRecord,
    Containers => ContainersRecord,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Status", rename_all = "snake_case")]
enum StatusRecord {
    Succeeded,
    Killed,
    Failed,
    Incomplete,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "GroupingReason", rename_all = "snake_case")]
enum GroupingReasonRecord {
    Rule,
    Workflow,
    GeneratedName,
    Query,
    Name,
    RunIdRemoved,
    RecurringPart,
    TooLittleHistory,
    User,
    Script,
    Size,
    TimeOfDay,
    Interactive,
    Unnamed,
    LeftAlone,
    Kept,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Cause", rename_all = "snake_case")]
enum CauseRecord {
    OutOfMemory,
    Timeout,
    Preempted,
    NodeFailure,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Attempt")]
struct AttemptRecord {
    #[serde(with = "Stored")]
    status: Status,
    #[serde(with = "Stored", default)]
    cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    start_ms: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    end_ms: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time_limit_ms: Option<Millis>,
    #[serde(with = "Stored", default)]
    used: Vec<MeasuredUse>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MeasuredUse")]
struct MeasuredUseRecord {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    size: Resources,
    peak_memory_mb: Option<u64>,
    cpu_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    held_ms: Option<Millis>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    out_of_memory: bool,
    #[serde(with = "Stored", default, skip_serializing_if = "Option::is_none")]
    jvm: Option<JvmMemory>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JvmMemory")]
struct JvmMemoryRecord {
    heap_mb: u64,
    overhead_mb: u64,
    peak_heap_mb: Option<u64>,
    peak_overhead_mb: Option<u64>,
    heap_exhausted: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Containers")]
struct ContainersRecord {
    size: Resources,
    counts: StepFunction<u64>,
}

//! Records of jobs.

use serde::{Deserialize, Serialize};

use super::{Stored, stored_as};
use crate::grouping::GroupingReason;
use crate::model::{Attempt, Cause, Containers, MeasuredUse, Resources, Status, StepFunction};

stored_as! {
    Status => StatusRecord,
    GroupingReason => GroupingReasonRecord,
    Cause => CauseRecord,
    Attempt => AttemptRecord,
    MeasuredUse => MeasuredUseRecord,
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
    #[serde(with = "Stored", default)]
    used: Vec<MeasuredUse>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MeasuredUse")]
struct MeasuredUseRecord {
    size: Resources,
    peak_memory_mb: Option<u64>,
    cpu_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Containers")]
struct ContainersRecord {
    size: Resources,
    counts: StepFunction<u64>,
}

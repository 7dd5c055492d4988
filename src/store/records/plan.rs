//! Records of reservations, their bookings and events, and maintenance windows.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Stored, stored_as};
use crate::estimate::Options;
use crate::model::time::{Duration, Timestamp, Zone};
use crate::model::{
    Containers, Cron, Millis, Pattern, Recurrence, Resources, Skyline, TimeOfDay, Window,
};
use crate::plan::{
    BookingStatus, Definition, Demand, IdempotencyKey, Interpreter, Maintenance, Need, PlacedStep,
    Placement, PlanEventKind, Shape, Sizing, Stage, StepDemand, Timing,
};
use crate::workflow::Verdict;

stored_as! {
    Definition => DefinitionRecord,
    IdempotencyKey => IdempotencyKeyRecord,
    Sizing => SizingRecord,
    Placement => PlacementRecord,
    Timing => TimingRecord,
    Recurrence => RecurrenceRecord,
    Pattern => PatternRecord,
    Window => WindowRecord,
    Need => NeedRecord,
    Demand => DemandRecord,
    Shape => ShapeRecord,
    Stage => StageRecord,
    StepDemand => StepDemandRecord,
    PlacedStep => PlacedStepRecord,
    Verdict => VerdictRecord,
    Interpreter => InterpreterRecord,
    BookingStatus => BookingStatusRecord,
    PlanEventKind => PlanEventKindRecord,
    Maintenance => MaintenanceRecord,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Definition")]
struct DefinitionRecord {
    name: Option<String>,
    pipeline: Option<String>,
    queue: String,
    label: Option<String>,
    user: Option<String>,
    priority: i32,
    #[serde(with = "Stored")]
    placement: Placement,
    #[serde(with = "Stored")]
    timing: Timing,
    #[serde(with = "Stored")]
    need: Need,
    #[serde(default)]
    or_less: bool,
    #[serde(with = "Stored", default)]
    sizing: Option<Sizing>,
    #[serde(with = "Stored", default)]
    key: Option<IdempotencyKey>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "IdempotencyKey")]
struct IdempotencyKeyRecord {
    user: Option<String>,
    name: String,
    digest: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Sizing")]
struct SizingRecord {
    #[serde(with = "Stored")]
    options: Options,
    jobs: Option<u32>,
    follows: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    by_step: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shares_margin: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Placement", rename_all = "kebab-case")]
enum PlacementRecord {
    Earliest,
    Latest,
    LowestCost,
    OnArrival,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Timing", rename_all = "snake_case")]
enum TimingRecord {
    Once { arrival_ms: Millis, deadline_ms: Millis },
    Repeats(#[serde(with = "Stored")] Recurrence),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Recurrence")]
struct RecurrenceRecord {
    #[serde(flatten, with = "Stored")]
    pattern: Pattern,
    timezone: Zone,
    #[serde(flatten, with = "Stored")]
    window: Option<Window>,
    from: Timestamp,
    until: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Pattern", rename_all = "snake_case")]
enum PatternRecord {
    Every(Duration),
    Cron(Cron),
    Crons(Vec<Cron>),
    EveryDays(NonZeroU16),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Window", rename_all = "snake_case")]
enum WindowRecord {
    Within(Duration),
    By(TimeOfDay),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Need")]
struct NeedRecord {
    #[serde(with = "Stored")]
    usual: Demand,
    #[serde(with = "Stored", default)]
    on_days: BTreeMap<usize, Demand>,
    jobs: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Demand", rename_all = "snake_case")]
enum DemandRecord {
    Whole(#[serde(with = "Stored")] Arc<Shape>),
    Stages(#[serde(with = "Stored")] Interpreter, #[serde(with = "Stored")] Vec<Stage>),
    Steps(#[serde(with = "Stored")] Arc<Vec<StepDemand>>),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Shape")]
struct ShapeRecord {
    skyline: Skyline,
    #[serde(with = "Stored")]
    containers: Vec<Containers>,
    #[serde(with = "Stored", default, skip_serializing_if = "Vec::is_empty")]
    steps: Vec<PlacedStep>,
    #[serde(default, skip_serializing_if = "Skyline::is_empty")]
    margin: Skyline,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "PlacedStep")]
struct PlacedStepRecord {
    name: String,
    when: Range<Millis>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StepDemand")]
struct StepDemandRecord {
    name: String,
    after: Vec<usize>,
    delay_ms: Millis,
    length_ms: Millis,
    #[serde(with = "Stored")]
    shape: Shape,
    #[serde(skip)]
    has_begun: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Verdict", rename_all = "snake_case")]
enum VerdictRecord {
    Met,
    Late,
    Failed,
    Unused,
    Missing,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stage")]
struct StageRecord {
    containers: u64,
    resources: Resources,
    gang_size: Option<u64>,
    duration_ms: Millis,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Interpreter", rename_all = "kebab-case")]
enum InterpreterRecord {
    Any,
    All,
    Order,
    OrderNoGap,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "BookingStatus", rename_all = "snake_case")]
enum BookingStatusRecord {
    Placed,
    Finished,
    Dropped,
    Skipped,
    Cancelled,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "PlanEventKind", rename_all = "snake_case")]
enum PlanEventKindRecord {
    Booked,
    Updated,
    Cancelled,
    Skipped,
    Moved,
    Resized,
    Extended,
    Restored,
    Unused,
    GrowthRefused,
    Dropped,
    AtRisk,
    DeadlineMissed,
    NoLongerAtRisk,
    RunFailed,
    OutOfMemory,
    SourceQuiet,
    SourceBack,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Maintenance")]
struct MaintenanceRecord {
    start: Timestamp,
    end: Timestamp,
    nodes: BTreeSet<String>,
    racks: BTreeSet<String>,
    reason: Option<String>,
}

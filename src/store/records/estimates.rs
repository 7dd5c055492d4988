//! Records of pinned estimates, and of the choices that estimates are made with.

use serde::{Deserialize, Serialize};

use super::{Stored, stored_as};
use crate::estimate::{Estimate, Evidence, Model, OnTimeRecord, Options, Settings, Solver};
use crate::model::time::{Duration, Timestamp};
use crate::model::{Resources, Skyline};

stored_as! {
    Estimate => EstimateRecord,
    Evidence => EvidenceRecord,
    OnTimeRecord => OnTimeRecordRecord,
    Model => ModelRecord,
    Solver => SolverRecord,
    Options => OptionsRecord,
    Settings => SettingsRecord,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Estimate")]
struct EstimateRecord {
    skyline: Skyline,
    container_sizes: Vec<Resources>,
    #[serde(with = "Stored")]
    model: Model,
    #[serde(with = "Stored")]
    solver: Solver,
    interval: Option<Duration>,
    confidence: Option<f64>,
    max_slowdown: f64,
    #[serde(with = "Stored")]
    evidence: Evidence,
    notes: Vec<String>,
    warnings: Vec<String>,
    pinned: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Evidence")]
struct EvidenceRecord {
    runs: Vec<String>,
    #[serde(with = "Stored")]
    unseen: OnTimeRecord,
    #[serde(with = "Stored")]
    pooled: OnTimeRecord,
    reserved_over_used: f64,
    saving: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "OnTimeRecord")]
struct OnTimeRecordRecord {
    runs: u32,
    on_time: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Model", rename_all = "kebab-case")]
enum ModelRecord {
    Auto,
    TunedLp,
    Quantile,
    Rectangle,
    Lp,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Solver", rename_all = "snake_case")]
enum SolverRecord {
    Auto,
    General,
    Flow,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Options")]
struct OptionsRecord {
    confidence: Option<f64>,
    max_slowdown: Option<f64>,
    input_bytes: Option<f64>,
    at: Option<Timestamp>,
    #[serde(with = "Stored", default)]
    model: Option<Model>,
    last: Option<usize>,
    min_runs: Option<usize>,
    interval: Option<Duration>,
    alpha: Option<f64>,
    beta: Option<f64>,
    #[serde(with = "Stored", default)]
    solver: Option<Solver>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    right_size: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kill_risk: Option<f64>,
}

/// The key of a cached estimate. It is compared as text, and outlives the cache: Hadoop's routes
/// answer by whether an estimate was ever asked for.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Settings")]
struct SettingsRecord {
    confidence: f64,
    max_slowdown: f64,
    input_bytes: Option<f64>,
    weekday: Option<usize>,
    #[serde(with = "Stored")]
    model: Model,
    last: usize,
    min_runs: usize,
    interval: Option<Duration>,
    alpha: f64,
    beta: f64,
    #[serde(with = "Stored")]
    solver: Solver,
    from_submission: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    right_size: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kill_risk: Option<f64>,
}

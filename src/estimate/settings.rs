//! What a user can choose about an estimate.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Solver;
use super::tuning::TUNED_ALPHA;
use crate::model::time::{Duration, Timestamp, weekday};
use crate::model::{InvalidInput, invalid};
use crate::sizing::{DEFAULT_KILL_RISK, SizingSettings};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Model {
    /// The cheapest of the next three that holds up on unseen runs
    #[default]
    Auto,
    /// The LP's shape, trimmed by replay, with a calibrated margin
    TunedLp,
    /// What nine in ten runs stay within at each moment, with a calibrated margin
    Quantile,
    /// Full width for a calibrated length
    Rectangle,
    /// The bare LP, with no margin
    Lp,
}

impl std::fmt::Display for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The same options serve as flags, query parameters and the config file's `[estimates]`.
#[derive(
    Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, IntoParams, clap::Args,
)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[schema(as = EstimateOptions)]
#[command(next_help_heading = "Estimate")]
#[group(id = "estimate_options")]
pub(crate) struct Options {
    /// The share of next runs that must stay within the estimate (default: 0.95)
    #[arg(long, value_name = "P")]
    pub confidence: Option<f64>,
    /// How many times its own length a run may take when it is held to the estimate (default: 1.25)
    #[arg(long, value_name = "TIMES")]
    pub max_slowdown: Option<f64>,
    /// The size of the next run's input, to which past runs are scaled
    #[arg(long, value_name = "BYTES")]
    pub input_bytes: Option<f64>,
    /// When the next run is, where weekends differ (default: by the pipeline's schedule)
    #[arg(long, value_name = "TIME")]
    #[param(inline)]
    pub at: Option<Timestamp>,
    /// How the estimate is made (default: auto)
    #[arg(long)]
    #[param(inline)]
    pub model: Option<Model>,
    /// How many recent runs to learn from; only the bare LP uses over 200 (default: 30)
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// The fewest runs that give an estimate (default: 2)
    #[arg(long, value_name = "N")]
    pub min_runs: Option<usize>,
    /// The length of one step, like 5s (default: chosen from the runs' length)
    #[arg(long)]
    #[param(inline)]
    pub interval: Option<Duration>,
    /// The LP's price for unused capacity, against 1 - alpha for unfinished work (default: 0.1 for
    /// the bare LP, otherwise 0.3)
    #[arg(long)]
    pub alpha: Option<f64>,
    /// The LP's price for a shortfall at any moment (default: 0.1)
    #[arg(long)]
    pub beta: Option<f64>,
    /// Which solver takes the LP (default: auto)
    #[arg(long)]
    #[param(inline)]
    pub solver: Option<Solver>,
    /// Lower containers to what was measured to be enough. Without it, they only grow, after a kill
    #[arg(long, num_args = 0, default_missing_value = "true")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub right_size: Option<bool>,
    /// The highest chance of a kill that recommended memory may have (default: 0.05)
    #[arg(long, value_name = "P")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kill_risk: Option<f64>,
}

/// Options with their defaults filled in. Equal settings and equal history give equal estimates.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Settings {
    pub confidence: f64,
    pub max_slowdown: f64,
    pub input_bytes: Option<f64>,
    /// The next run's day of the week in UTC, from 0 for Monday.
    pub weekday: Option<usize>,
    pub model: Model,
    pub last: usize,
    pub min_runs: usize,
    pub interval: Option<Duration>,
    pub alpha: f64,
    pub beta: f64,
    pub solver: Solver,
    /// Count time from each run's submission, as Hadoop does, and not from its first container.
    pub from_submission: bool,
    pub right_size: bool,
    /// Null for the default.
    pub kill_risk: Option<f64>,
}

impl Settings {
    /// The bare LP's default `alpha`, which is Hadoop's.
    pub const BARE_ALPHA: f64 = 0.1;

    /// The settings that a calibration depends on. The rest are blanked, so that requests which
    /// differ only in those share one calibration.
    pub fn for_calibration(&self) -> Self {
        let (input_bytes, weekday, right_size, kill_risk) = Default::default();
        Self {
            confidence: 0.0,
            min_runs: 2,
            input_bytes,
            weekday,
            right_size,
            kill_risk,
            ..self.clone()
        }
    }

    /// The part of them that containers are sized by.
    pub fn sizing(&self) -> SizingSettings {
        let kill_risk = self.kill_risk.unwrap_or(DEFAULT_KILL_RISK);
        SizingSettings { input_bytes: self.input_bytes, kill_risk, may_lower: self.right_size }
    }

    /// Calibrated models solve many LPs, so they use the faster solver unless told otherwise.
    pub(super) fn shape_solver(&self) -> Solver {
        if self.solver == Solver::General { Solver::General } else { Solver::Flow }
    }
}

impl Options {
    /// The most runs that the bare LP uses, and that the other models do.
    pub const MAX_RUNS: usize = 10_000;
    const MAX_CALIBRATED_RUNS: usize = 200;

    /// Takes each option that is not set from `other`.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            confidence: self.confidence.or(other.confidence),
            max_slowdown: self.max_slowdown.or(other.max_slowdown),
            input_bytes: self.input_bytes.or(other.input_bytes),
            at: self.at.or(other.at),
            model: self.model.or(other.model),
            last: self.last.or(other.last),
            min_runs: self.min_runs.or(other.min_runs),
            interval: self.interval.or(other.interval),
            alpha: self.alpha.or(other.alpha),
            beta: self.beta.or(other.beta),
            solver: self.solver.or(other.solver),
            right_size: self.right_size.or(other.right_size),
            kill_risk: self.kill_risk.or(other.kill_risk),
        }
    }

    pub fn settings(&self) -> Result<Settings, InvalidInput> {
        let model = self.model.unwrap_or_default();
        let (most_runs, alpha) = match model {
            Model::Lp => (Self::MAX_RUNS, Settings::BARE_ALPHA),
            _ => (Self::MAX_CALIBRATED_RUNS, TUNED_ALPHA),
        };
        let min_runs = within("min_runs", self.min_runs.unwrap_or(2), 1, most_runs)?;
        let last = within(
            "last",
            self.last.unwrap_or(min_runs.max(30)),
            self.min_runs.unwrap_or(1),
            Self::MAX_RUNS,
        )?
        .min(most_runs);
        Ok(Settings {
            confidence: within("confidence", self.confidence.unwrap_or(0.95), 0.5, 0.999)?,
            max_slowdown: within("max_slowdown", self.max_slowdown.unwrap_or(1.25), 1.0, 8.0)?,
            input_bytes: self
                .input_bytes
                .map(|bytes| within("input_bytes", bytes, 1.0, 1e21))
                .transpose()?,
            weekday: self.at.map(|at| weekday(at.0)),
            model,
            last,
            min_runs: min_runs.min(last),
            interval: self.interval,
            alpha: within("alpha", self.alpha.unwrap_or(alpha), 0.0, 1.0)?,
            beta: within("beta", self.beta.unwrap_or(0.1), 0.0, 1000.0)?,
            solver: self.solver.unwrap_or_default(),
            from_submission: false,
            right_size: self.right_size.unwrap_or_default(),
            kill_risk: self
                .kill_risk
                .map(|risk| within("kill_risk", risk, 0.001, 0.1))
                .transpose()?,
        })
    }
}

fn within<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    low: T,
    high: T,
) -> Result<T, InvalidInput> {
    if low <= value && value <= high {
        Ok(value)
    } else {
        Err(invalid!("{name} is {value}; expected {low} to {high}"))
    }
}

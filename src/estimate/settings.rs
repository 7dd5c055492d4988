//! What a user can choose about an estimate.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Solver;
use crate::model::time::Duration;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Model {
    /// The best model that there is for the pipeline
    #[default]
    Auto,
    /// The bare LP, with no margin
    Lp,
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
    /// How the estimate is made (default: auto)
    #[arg(long)]
    #[param(inline)]
    pub model: Option<Model>,
    /// How many recent runs to learn from (default: 30)
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// The fewest runs that give an estimate (default: 2)
    #[arg(long, value_name = "N")]
    pub min_runs: Option<usize>,
    /// The length of one step, like 5s (default: chosen from the runs' length)
    #[arg(long)]
    #[param(inline)]
    pub interval: Option<Duration>,
    /// The LP's price for unused capacity, against 1 - alpha for unfinished work (default: 0.1)
    #[arg(long)]
    pub alpha: Option<f64>,
    /// The LP's price for a shortfall at any moment (default: 0.1)
    #[arg(long)]
    pub beta: Option<f64>,
    /// Which solver takes the LP (default: auto)
    #[arg(long)]
    #[param(inline)]
    pub solver: Option<Solver>,
}

/// Options with their defaults filled in. Equal settings and equal history give equal estimates.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Settings {
    pub model: Model,
    pub last: usize,
    pub min_runs: usize,
    pub interval: Option<Duration>,
    pub alpha: f64,
    pub beta: f64,
    pub solver: Solver,
    /// Count time from each run's submission, as Hadoop does, and not from its first container.
    pub from_submission: bool,
}

impl Options {
    /// The most runs that one estimate uses.
    pub const MAX_RUNS: usize = 10_000;

    /// Fills the gaps from `other`.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            model: self.model.or(other.model),
            last: self.last.or(other.last),
            min_runs: self.min_runs.or(other.min_runs),
            interval: self.interval.or(other.interval),
            alpha: self.alpha.or(other.alpha),
            beta: self.beta.or(other.beta),
            solver: self.solver.or(other.solver),
        }
    }

    pub fn settings(&self) -> Result<Settings, String> {
        let min_runs = within("min_runs", self.min_runs.unwrap_or(2), 1, Self::MAX_RUNS)?;
        let last = within("last", self.last.unwrap_or(min_runs.max(30)), 1, Self::MAX_RUNS)?;
        Ok(Settings {
            model: self.model.unwrap_or_default(),
            last,
            min_runs: min_runs.min(last),
            interval: self.interval,
            alpha: within("alpha", self.alpha.unwrap_or(0.1), 0.0, 1.0)?,
            beta: within("beta", self.beta.unwrap_or(0.1), 0.0, 1000.0)?,
            solver: self.solver.unwrap_or_default(),
            from_submission: false,
        })
    }
}

fn within<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    low: T,
    high: T,
) -> Result<T, String> {
    if low <= value && value <= high {
        Ok(value)
    } else {
        Err(format!("{name} is {value}; expected {low} to {high}"))
    }
}

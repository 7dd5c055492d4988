//! What a user can tell us about a log that the log does not say.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::formats::Format;
use crate::model::check_name;
use crate::model::time::Zone;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DateOrder {
    /// 01/02/2024 is the first of February
    Dmy,
    /// 01/02/2024 is the second of January
    Mdy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decimal {
    /// 1.500 is one and a half
    Point,
    /// 1,500 is one and a half
    Comma,
}

/// The same options serve as flags and as query parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "Reading logs")]
pub(crate) struct ReadOptions {
    /// The logs' format (default: recognised from each one's content)
    #[arg(long)]
    #[param(inline)]
    pub format: Option<Format>,
    /// The columns of sacct output that has no header, as they were given to sacct
    #[arg(long, value_name = "A,B")]
    pub columns: Option<String>,
    /// The zone of times that name none, like Europe/London (default: UTC)
    #[arg(long, value_name = "ZONE")]
    #[param(inline)]
    pub timezone: Option<Zone>,
    /// How to read 01/02/2024, if nothing else in the file settles it
    #[arg(long)]
    #[param(inline)]
    pub date_order: Option<DateOrder>,
    /// The decimal mark, if nothing else in the file settles it
    #[arg(long)]
    #[param(inline)]
    pub decimal: Option<Decimal>,
    /// The cluster that the logs come from, which keeps equal job ids apart (default: default)
    #[arg(long)]
    pub cluster: Option<String>,
}

impl ReadOptions {
    pub fn check(&self) -> Result<(), String> {
        self.cluster.iter().try_for_each(|name| check_name("cluster", name))
    }
}

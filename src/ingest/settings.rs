//! What a user can tell a reader about a log that the log does not say.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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

/// The user's options, apart from the choice of format.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ReaderSettings {
    pub columns: Option<String>,
    pub timezone: Option<Zone>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<Decimal>,
    pub cluster: Option<String>,
    pub workflow: Option<String>,
}

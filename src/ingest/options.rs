//! The options for reading logs, as flags and as query parameters.

use std::fmt;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::IntoParams;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use super::format::LogFormat;
use super::formats;
use super::settings::{DateOrder, Decimal, ReaderSettings};
use crate::model::check_name;
use crate::model::time::Zone;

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
    /// The pipeline that Nextflow traces belong to (default: found from their processes)
    #[arg(long, value_name = "NAME")]
    pub workflow: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InvalidReadOption(String);

impl ReadOptions {
    pub fn check(&self) -> Result<(), InvalidReadOption> {
        let names = [("cluster", &self.cluster), ("workflow", &self.workflow)];
        let checked = (names.into_iter())
            .try_for_each(|(what, name)| name.iter().try_for_each(|name| check_name(what, name)));
        checked.map_err(InvalidReadOption::new)
    }

    pub(super) fn settings(&self) -> ReaderSettings {
        let Self { format: _, columns, timezone, date_order, decimal, cluster, workflow } =
            self.clone();
        ReaderSettings { columns, timezone, date_order, decimal, cluster, workflow }
    }
}

impl InvalidReadOption {
    fn new(reason: impl fmt::Display) -> Self {
        Self(reason.to_string())
    }
}

/// One of the listed log formats, as a user names it.
#[derive(Clone, Copy)]
pub(crate) struct Format(&'static LogFormat);

impl Format {
    pub(super) fn declaration(self) -> &'static LogFormat {
        self.0
    }

    fn names() -> Vec<&'static str> {
        formats::ALL.iter().map(|format| format.name).collect()
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name)
    }
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Format>> =
            LazyLock::new(|| formats::ALL.iter().map(Format).collect());
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.0.name).help(self.0.description))
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.name)
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        formats::named(&name).map(Self).ok_or_else(|| {
            let known = Self::names().join(", ");
            serde::de::Error::custom(format!("format is {name:?}; expected one of {known}"))
        })
    }
}

impl utoipa::PartialSchema for Format {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some(Self::names())).into()
    }
}

impl utoipa::ToSchema for Format {}

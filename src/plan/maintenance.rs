//! Times at which some nodes cannot be booked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::time::Timestamp;
use crate::model::{InvalidInput, Millis, check_name, invalid};

/// With neither nodes nor racks, it takes out the whole cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Maintenance {
    pub start: Timestamp,
    pub end: Timestamp,
    #[serde(default)]
    pub nodes: BTreeSet<String>,
    #[serde(default)]
    pub racks: BTreeSet<String>,
    pub reason: Option<String>,
}

impl Maintenance {
    pub fn check(&self, now: Millis) -> Result<(), InvalidInput> {
        self.reason.iter().try_for_each(|reason| check_name("reason", reason))?;
        match self.end {
            end if end <= self.start => Err(invalid!("the end, {end}, is not after the start")),
            end if end.0 <= now => Err(invalid!("the end, {end}, has passed")),
            _ => Ok(()),
        }
    }

    pub fn covers(&self, node: &str, rack: &str) -> bool {
        self.nodes.contains(node)
            || self.racks.contains(rack)
            || (self.nodes.is_empty() && self.racks.is_empty())
    }
}

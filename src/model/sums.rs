//! Totals that may outgrow [`Resources`], such as amounts times seconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Resources;

/// By resource, in the units of JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Sums(pub BTreeMap<String, f64>);

impl Sums {
    pub fn add(&mut self, amounts: &Resources, times: f64) {
        for (resource, amount) in amounts.iter() {
            *self.0.entry(resource.key().into()).or_default() += resource.to_float(amount) * times;
        }
    }

    pub fn add_all(&mut self, more: &Self) {
        more.0.iter().for_each(|(key, sum)| *self.0.entry(key.clone()).or_default() += sum);
    }
}

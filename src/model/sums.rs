//! Totals that may outgrow [`Resources`], such as amounts times seconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Resource, Resources};

/// By resource, in the units of JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Sums(pub BTreeMap<String, f64>);

impl Sums {
    pub fn add(&mut self, amounts: &Resources, times: f64) {
        for (resource, amount) in amounts.iter() {
            *self.0.entry(resource.key().into()).or_default() += resource.to_float(amount) * times;
        }
    }

    /// The largest share that it is of any resource of `whole`.
    pub fn dominant_share(&self, whole: &Resources) -> f64 {
        let share =
            |(kind, all): (Resource, u64)| Some(self.0.get(kind.key())? / kind.to_float(all));
        whole.iter().filter_map(share).fold(0.0, f64::max)
    }

    pub fn add_all(&mut self, more: &Self) {
        more.0.iter().for_each(|(key, sum)| *self.0.entry(key.clone()).or_default() += sum);
    }
}

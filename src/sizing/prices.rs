//! What resources cost, which is also how waste of different resources is compared.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::savings::ResourceHours;
use crate::model::{InvalidInput, invalid};

/// The config's `[prices]`, in any one currency. What has no price is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Prices {
    pub core_hour: f64,
    pub gb_hour: f64,
    pub gpu_hour: f64,
}

impl Prices {
    /// Ranks waste where there are no prices. A general-purpose node has 4 GB for each core, and
    /// a GPU costs about as much as a whole one.
    pub const FOR_RANKING: Self = Self { core_hour: 1.0, gb_hour: 0.25, gpu_hour: 64.0 };

    pub fn cost(&self, hours: ResourceHours) -> f64 {
        hours.core_hours * self.core_hour
            + hours.gb_hours * self.gb_hour
            + hours.gpu_hours * self.gpu_hour
    }

    pub fn check(&self) -> Result<(), InvalidInput> {
        let all = [self.core_hour, self.gb_hour, self.gpu_hour];
        match all.into_iter().find(|price| !(0.0..1e12).contains(price)) {
            Some(price) => Err(invalid!("a price is {price}; expected zero or more")),
            None if all == [0.0; 3] => {
                Err("[prices] needs a core_hour, gb_hour or gpu_hour".into())
            }
            None => Ok(()),
        }
    }
}

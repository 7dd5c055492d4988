//! How much of a queue's plan one user may book.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::time::{DAY, Duration};

/// Both limits are percentages of the plan's capacity, in each resource.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BookingLimits {
    /// At any moment.
    pub instantaneous: Option<f64>,
    /// Over any stretch of time as long as `window`, the past included.
    pub average: Option<f64>,
    pub window: Duration,
}

impl BookingLimits {
    pub const MAX_WINDOW: Millis = 35 * DAY;
}

impl Default for BookingLimits {
    fn default() -> Self {
        Self { instantaneous: None, average: None, window: Duration(DAY) }
    }
}

//! How much of a queue's plan one user may book.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::time::{DAY, Duration};

/// The limits on each user are percentages of the plan's capacity, in each resource.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BookingLimits {
    /// At any moment.
    pub instantaneous: Option<f64>,
    /// Over any stretch of time as long as `window`, the past included.
    pub average: Option<f64>,
    pub window: Duration,
    /// With this, the plan may be overbooked: it is the confidence, at any moment, that the runs
    /// need no more than there is.
    pub shared_margin: Option<f64>,
}

impl BookingLimits {
    pub const MAX_WINDOW: Millis = 35 * DAY;
}

impl Default for BookingLimits {
    fn default() -> Self {
        Self { instantaneous: None, average: None, window: Duration(DAY), shared_margin: None }
    }
}

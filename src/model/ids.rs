//! Typed ids, and the rule for names that users choose.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, ToSchema)]
        pub(crate) struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

id! {
    /// Counts up from 1, and is never reused.
    ReservationId
}
id! {
    /// Counts up from 1, and is never reused.
    ApplicationId
}
id! {
    /// Counts up from 1 in the order of allocation, so a higher id is a younger container.
    ContainerId
}
id! {
    /// Counts up from 1, and is never reused.
    MaintenanceId
}
id! {
    /// Counts up from 1, and is never reused. It is no secret.
    TokenId
}

use super::{InvalidInput, invalid};

impl ReservationId {
    /// In an event that is about no reservation.
    pub const NONE: Self = Self(0);
}

/// One occurrence of a reservation. They count from 1, and a one-off reservation's is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BookingId {
    pub reservation: ReservationId,
    pub occurrence: u32,
}

/// Short enough that two percent-encoded names fit in a request line.
const MAX_NAME_BYTES: usize = 1024;

/// A name may hold any character, but is neither empty nor huge.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), InvalidInput> {
    match name.len() {
        0 => Err(invalid!("{what} is empty")),
        1..=MAX_NAME_BYTES => Ok(()),
        bytes => Err(invalid!("{what} is {bytes} bytes long; the limit is {MAX_NAME_BYTES}")),
    }
}

//! Instants, durations and time zones, and how they are written.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use utoipa::ToSchema;

use super::Millis;

pub(crate) const SECOND: Millis = 1000;
pub(crate) const MINUTE: Millis = 60 * SECOND;
pub(crate) const HOUR: Millis = 60 * MINUTE;
pub(crate) const DAY: Millis = 24 * HOUR;

/// The years 1970 to 8999. Input is held to these, so arithmetic on times cannot overflow.
pub(crate) const INSTANTS: RangeInclusive<Millis> = 0..=221_845_391_999_999;

/// The longest job, container or interval: ten years.
pub(crate) const MAX_DURATION: Millis = 3653 * DAY;

/// From 0 for Monday. The epoch was a Thursday.
pub(crate) fn weekday(time: Millis) -> usize {
    (time.div_euclid(DAY) + 3).rem_euclid(7) as usize
}

/// Implements serde through `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(super) use serde_as_text;

/// An instant, written in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub(crate) struct Timestamp(pub Millis);

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DateTime::from_timestamp_millis(self.0) {
            Some(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            None => write!(f, "{} ms", self.0),
        }
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = DateTime::parse_from_rfc3339(text)
            .map_err(|_| format!("{text:?} is not an RFC 3339 time, like 2030-01-31T02:00:00Z"))?;
        Some(Self(time.timestamp_millis()))
            .filter(|time| INSTANTS.contains(&time.0))
            .ok_or_else(|| format!("{text:?} is outside the years 1970 to 8999"))
    }
}

serde_as_text!(Timestamp);

/// A length of time above zero, written like `5s` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "5s")]
pub(crate) struct Duration(pub Millis);

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Left to itself, humantime would count in months of 30.44 days.
        let (days, rest) = (self.0.abs() / DAY, (self.0 % DAY).unsigned_abs());
        let clock = humantime::format_duration(std::time::Duration::from_millis(rest));
        match (days, rest) {
            (0, _) => clock.fmt(f),
            (_, 0) => write!(f, "{days}d"),
            _ => write!(f, "{days}d {clock}"),
        }
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = humantime::parse_duration(text)
            .map_err(|_| format!("{text:?} is not a duration, like 5s or 1h30m"))?;
        Self::try_from(Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX))
            .map_err(|_| format!("{text:?} is not between 1ms and 10 years"))
    }
}

impl TryFrom<Millis> for Duration {
    type Error = String;

    fn try_from(millis: Millis) -> Result<Self, String> {
        let within = (1..=MAX_DURATION).contains(&millis).then_some(Self(millis));
        within.ok_or_else(|| format!("{millis} ms is not between 1ms and 10 years"))
    }
}

serde_as_text!(Duration);

/// A [`Duration`], or none at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Delay(pub Millis);

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Duration(self.0).fmt(f)
    }
}

impl FromStr for Delay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            Ok(std::time::Duration::ZERO) => Ok(Self(0)),
            _ => text.parse().map(|Duration(millis)| Self(millis)),
        }
    }
}

serde_as_text!(Delay);

/// A time zone: an IANA name such as `Europe/London`, or an offset such as `+05:30`.
///
/// A *wall* time is a reading of the zone's clock, counted as if that clock showed UTC.
#[derive(Clone, Debug, PartialEq, ToSchema)]
#[schema(value_type = String, example = "Europe/London")]
pub(crate) struct Zone(pub(super) TimeZone);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    /// The instant of a wall time. Where the clock showed it twice, the one nearest to `near`.
    pub fn instant(&self, wall: Millis, near: Millis) -> Millis {
        let Ok(reading) = jiff::Timestamp::from_millisecond(wall) else { return wall };
        let under = |offset: Offset| wall - Millis::from(offset.seconds()) * SECOND;
        match self.0.to_ambiguous_timestamp(Offset::UTC.to_datetime(reading)).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. } => under(offset),
            AmbiguousOffset::Fold { before, after } => {
                std::cmp::min_by_key(under(before), under(after), |time| time.abs_diff(near))
            }
        }
    }

    /// An instant on the zone's clock, by a `strftime` pattern.
    pub fn format(&self, instant: Millis, pattern: &str) -> String {
        let wall = jiff::Timestamp::from_millisecond(self.wall(instant)).unwrap_or_default();
        wall.strftime(pattern).to_string()
    }

    /// What the zone's clock showed at an instant.
    pub fn wall(&self, instant: Millis) -> Millis {
        jiff::Timestamp::from_millisecond(instant).map_or(instant, |time| {
            instant + Millis::from(self.0.to_offset(time).seconds()) * SECOND
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printer = jiff::fmt::temporal::DateTimePrinter::new();
        f.write_str(&printer.time_zone_to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        jiff::fmt::temporal::DateTimeParser::new()
            .parse_time_zone(text)
            .map(Self)
            .map_err(|_| format!("{text:?} is not a time zone, like Europe/London, UTC or +05:30"))
    }
}

serde_as_text!(Zone);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    #[test]
    fn a_repeated_hour_resolves_to_the_nearer_instant() {
        let london: Zone = "Europe/London".parse().unwrap();
        let wall = at("2025-10-26T01:30:00Z");
        assert_eq!(london.instant(wall, 0), wall - HOUR);
        assert_eq!(london.instant(wall, wall - MINUTE), wall);
        assert_eq!(london.wall(wall - HOUR), wall);
    }

    #[test]
    fn zones_and_durations_read_back_what_they_write() {
        for zone in ["UTC", "Asia/Tokyo", "+05:30"] {
            assert_eq!(zone.parse::<Zone>().unwrap().to_string(), zone);
        }
        for duration in ["1m 30s", "35d", "400d 2h 5ms"] {
            assert_eq!(duration.parse::<Duration>().unwrap().to_string(), duration);
        }
    }
}

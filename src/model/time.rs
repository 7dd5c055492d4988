//! Instants, durations and time zones, and how they are written.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use utoipa::ToSchema;

use super::{InvalidInput, Millis, invalid};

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

/// Rounds an instant or a length down.
pub(crate) fn whole_seconds(time: Millis) -> Millis {
    time - time.rem_euclid(SECOND)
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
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
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let time = DateTime::parse_from_rfc3339(text)
            .map_err(|_| invalid!("{text:?} is not an RFC 3339 time, like 2030-01-31T02:00:00Z"))?;
        Some(Self(time.timestamp_millis()))
            .filter(|time| INSTANTS.contains(&time.0))
            .ok_or_else(|| invalid!("{text:?} is outside the years 1970 to 8999"))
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
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let duration = humantime::parse_duration(text)
            .map_err(|_| invalid!("{text:?} is not a duration, like 5s or 1h30m"))?;
        Self::try_from(Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX))
            .map_err(|_| invalid!("{text:?} is not between 1ms and 10 years"))
    }
}

impl TryFrom<Millis> for Duration {
    type Error = InvalidInput;

    fn try_from(millis: Millis) -> Result<Self, InvalidInput> {
        let within = (1..=MAX_DURATION).contains(&millis).then_some(Self(millis));
        within.ok_or_else(|| invalid!("{millis} ms is not between 1ms and 10 years"))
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
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        match humantime::parse_duration(text) {
            Ok(std::time::Duration::ZERO) => Ok(Self(0)),
            _ => text.parse().map(|Duration(millis)| Self(millis)),
        }
    }
}

serde_as_text!(Delay);

/// A time zone: an IANA name such as `Europe/London`, or an offset such as `+05:30` or `UTC+1`.
///
/// A *wall* time is a reading of the zone's clock, counted as if that clock showed UTC.
#[derive(Clone, Debug, PartialEq, ToSchema)]
#[schema(value_type = String, example = "Europe/London")]
pub(crate) struct Zone(pub(super) TimeZone);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    /// Reads a zone from a database of format 1, where `UTC-1` had its POSIX meaning of an hour
    /// ahead of UTC. The result has the same offset, and prints as text that keeps it.
    pub fn from_format_1(text: &str) -> Result<Self, InvalidInput> {
        let parsed = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text);
        let zone = Self(parsed.map_err(|_| not_a_zone(text))?);
        if signed_offset(&zone.to_string()).is_none() {
            return Ok(zone);
        }
        Ok(Self(TimeZone::fixed(zone.0.to_offset(jiff::Timestamp::UNIX_EPOCH))))
    }

    /// The first instant at which the clock showed a wall time, or jumped past it.
    pub(super) fn first_instant(&self, wall: Millis) -> Millis {
        let instant = self.instant(wall, Millis::MIN);
        if self.wall(instant) == wall {
            return instant;
        }
        let after_jump = jiff::Timestamp::from_millisecond(instant + SECOND).ok();
        let jump = after_jump.and_then(|time| self.0.preceding(time).next());
        jump.map_or(instant, |jump| jump.timestamp().as_millisecond())
    }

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
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let Some((sign, amount)) = signed_offset(text) else { return Self::from_format_1(text) };
        let (hours, minutes) = match amount.split_once(':') {
            Some(parts) => parts,
            None if amount.len() > 2 => amount.split_at(amount.len() - 2),
            None => (amount, "00"),
        };
        let offset = match (hours.parse::<i32>(), minutes.parse::<i32>()) {
            (Ok(hours @ 0..=18), Ok(extra @ 0..60)) if minutes.len() == 2 => {
                Offset::from_seconds(sign * (hours * 60 + extra) * 60).ok()
            }
            _ => None,
        };
        offset.map(|offset| Self(TimeZone::fixed(offset))).ok_or_else(|| not_a_zone(text))
    }
}

/// Splits text like `UTC+1` or `GMT-03:30` into its sign and its digits. People mean a plus as
/// ahead of UTC, whereas POSIX, and so jiff, reads it as behind.
fn signed_offset(text: &str) -> Option<(i32, &str)> {
    let (name, rest) = text.split_at_checked(3)?;
    let mut rest = rest.trim_start().chars();
    let sign = match rest.next()? {
        '+' => 1,
        '-' | '\u{2212}' => -1,
        _ => return None,
    };
    let amount = rest.as_str().trim();
    let is_utc = name.eq_ignore_ascii_case("UTC") || name.eq_ignore_ascii_case("GMT");
    (is_utc && amount.chars().all(|c| c.is_ascii_digit() || c == ':')).then_some((sign, amount))
}

fn not_a_zone(text: &str) -> InvalidInput {
    invalid!("{text:?} is not a time zone, like Europe/London, UTC or +05:30")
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
    fn a_skipped_time_first_comes_when_the_clock_jumps() {
        let london: Zone = "Europe/London".parse().unwrap();
        for wall in ["2027-03-28T01:00:00Z", "2027-03-28T01:30:00Z", "2027-03-28T02:00:00Z"] {
            assert_eq!(london.first_instant(at(wall)), at("2027-03-28T01:00:00Z"));
        }
    }

    #[test]
    fn a_plus_after_utc_or_gmt_is_ahead_of_utc() {
        for (text, printed, minutes) in [
            ("UTC+1", "+01:00", 60),
            ("gmt+01", "+01:00", 60),
            ("UTC-8", "-08:00", -480),
            ("GMT+5:30", "+05:30", 330),
            ("UTC +0545", "+05:45", 345),
            ("UTC\u{2212}03:30", "-03:30", -210),
            ("UTC+0", "UTC", 0),
            ("Etc/GMT+1", "Etc/GMT+1", -60),
            ("JST-9", "JST-9", 540),
            ("<UTC>-1", "+01:00", 60),
        ] {
            let zone: Zone = text.parse().unwrap();
            assert_eq!((&*zone.to_string(), zone.wall(0)), (printed, minutes * MINUTE), "{text}");
        }
        for text in ["UTC+", "UTC+24", "UTC+1:60", "UTC+5:3", "UTC+5.5", "UTC+1:00:00"] {
            assert!(text.parse::<Zone>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_zone_of_format_1_keeps_its_offset() {
        for (old, minutes) in
            [("UTC1", -60), ("UTC+1", -60), ("UTC-1", 60), ("GMT-5:30", 330), ("Asia/Tokyo", 540)]
        {
            let stored = Zone::from_format_1(old).unwrap().to_string();
            assert_eq!(stored.parse::<Zone>().unwrap().wall(0), minutes * MINUTE, "{old}");
        }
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

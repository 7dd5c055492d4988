//! When something that repeats arrives, and when each time it is due.

use std::fmt;
use std::str::FromStr;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Millis;
use super::time::{DAY, Duration, HOUR, INSTANTS, MINUTE, SECOND, Timestamp, Zone, serde_as_text};

const MIN_PERIOD: Duration = Duration(10 * SECOND);

/// Five fields, read as Vixie cron reads them. When clocks change, a fixed time that is skipped
/// comes at the end of the gap, and one that is repeated comes once.
#[derive(Clone, Debug, PartialEq, ToSchema)]
#[schema(value_type = String, example = "0 2 * * *")]
pub(crate) struct Cron(Box<croner::Cron>);

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parser = (CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed))
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        parser.parse(text).map(|cron| Self(Box::new(cron))).map_err(|error| {
            format!("{text:?} is not a cron line of five fields, like \"0 2 * * *\": {error}")
        })
    }
}

serde_as_text!(Cron);

/// A time of day, like `06:00`.
#[derive(Clone, Copy, Debug, PartialEq, ToSchema)]
#[schema(value_type = String, example = "06:00")]
pub(crate) struct Clock(Millis);

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / HOUR, self.0 % HOUR / MINUTE)
    }
}

impl FromStr for Clock {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = jiff::civil::Time::strptime("%H:%M", text)
            .map_err(|_| format!("{text:?} is not a time of day, like 06:00"))?;
        Ok(Self(Millis::from(time.hour()) * HOUR + Millis::from(time.minute()) * MINUTE))
    }
}

serde_as_text!(Clock);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Pattern {
    /// A fixed period, which takes no notice of clock changes.
    Every(Duration),
    Cron(Cron),
}

/// From an arrival to its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Window {
    Within(Duration),
    /// Until the zone's clock next shows this.
    By(Clock),
}

/// At most one of these.
#[derive(ToSchema)]
#[schema(as = Window)]
#[expect(dead_code, reason = "utoipa would make a flattened `Option<Window>` required")]
struct WindowKeys {
    within: Option<Duration>,
    by: Option<Clock>,
}

impl Window {
    pub fn end(self, arrival: Millis, zone: &Zone) -> Millis {
        let deadline = match self {
            Self::Within(length) => arrival + length.0,
            Self::By(clock) => {
                let due = zone.wall(arrival).div_euclid(DAY) * DAY + clock.0;
                let days = (0..3).map(|day| zone.instant(due + day * DAY, arrival));
                // The clock may have jumped to the deadline at the very arrival, which it delayed
                // too.
                let before = zone.wall(arrival - 1) + 1;
                let jumped =
                    (before < due && due <= zone.wall(arrival)).then_some(arrival + due - before);
                days.chain(jumped).filter(|at| *at > arrival).min().unwrap_or(arrival + DAY)
            }
        };
        deadline.min(*INSTANTS.end())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Recurrence {
    #[serde(flatten)]
    pub pattern: Pattern,
    pub timezone: Zone,
    /// Without one, each occurrence is due when the next arrives.
    #[serde(flatten)]
    #[schema(value_type = WindowKeys)]
    pub window: Option<Window>,
    /// Nothing arrives before this, and a fixed period counts from it.
    pub from: Timestamp,
    /// Nothing arrives after this.
    pub until: Option<Timestamp>,
}

impl Recurrence {
    pub fn check(&self) -> Result<(), String> {
        match self.pattern {
            Pattern::Every(period) if period.0 < MIN_PERIOD.0 => {
                Err(format!("the period is {period}; expected {MIN_PERIOD} or more"))
            }
            _ => Ok(()),
        }
    }

    /// The first arrival at `time` or later.
    pub fn arrival_from(&self, time: Millis) -> Option<Millis> {
        self.next(time.max(self.from.0)).filter(|at| self.until.is_none_or(|until| *at <= until.0))
    }

    pub fn deadline(&self, arrival: Millis) -> Millis {
        let next = || self.next(arrival + 1).unwrap_or(arrival + DAY).min(*INSTANTS.end());
        self.window.map_or_else(next, |window| window.end(arrival, &self.timezone))
    }

    fn next(&self, time: Millis) -> Option<Millis> {
        let next = match &self.pattern {
            Pattern::Every(period) => time + (self.from.0 - time).rem_euclid(period.0),
            Pattern::Cron(cron) => {
                // The search is for what comes after a whole second.
                let before = jiff::Timestamp::from_second((time - 1).div_euclid(SECOND)).ok()?;
                let next = cron.0.find_next_occurrence(
                    &before.to_zoned_datetime(self.timezone.0.clone()),
                    false,
                );
                next.ok()?.timestamp().as_millisecond()
            }
        };
        INSTANTS.contains(&(next + 1)).then_some(next)
    }
}

impl fmt::Display for Recurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Pattern::Every(period) => write!(f, "every {period}")?,
            Pattern::Cron(cron) => write!(f, "at \"{cron}\" {}", self.timezone)?,
        }
        match self.window {
            Some(Window::Within(length)) => write!(f, ", within {length}"),
            Some(Window::By(clock)) => write!(f, ", by {clock}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::at;

    /// The next few windows from a time, in UTC, as `day hour:minute`.
    fn windows(recurrence: serde_json::Value, from: &str, count: usize) -> Vec<String> {
        let mut fields = json!({"timezone": "Europe/London", "from": from});
        fields.as_object_mut().unwrap().extend(recurrence.as_object().unwrap().clone());
        let recurrence: Recurrence = serde_json::from_value(fields).unwrap();
        let arrivals = std::iter::successors(recurrence.arrival_from(at(from)), |last| {
            recurrence.arrival_from(last + 1)
        });
        let short = |time| Timestamp(time).to_string()[8..16].replace('T', " ");
        arrivals
            .take(count)
            .map(|at| format!("{} to {}", short(at), short(recurrence.deadline(at))))
            .collect()
    }

    #[test]
    fn a_time_that_the_clock_skips_comes_once_and_its_deadline_stays_on_the_clock() {
        assert_eq!(
            windows(json!({"cron": "30 1 * * *", "by": "06:00"}), "2027-03-27T00:00:00Z", 3),
            ["27 01:30 to 27 06:00", "28 01:00 to 28 05:00", "29 00:30 to 29 05:00"]
        );
    }

    #[test]
    fn a_window_that_the_clock_skips_whole_does_not_last_until_the_next_day() {
        let skipped =
            windows(json!({"cron": "30 1 * * *", "by": "02:00"}), "2027-03-28T00:00:00Z", 1);
        assert_eq!(skipped, ["28 01:00 to 28 02:00"]);
    }

    #[test]
    fn a_time_that_the_clock_repeats_comes_once() {
        assert_eq!(
            windows(json!({"cron": "30 1,13 * * *", "within": "2h"}), "2027-10-30T12:00:00Z", 3),
            ["30 12:30 to 30 14:30", "31 00:30 to 31 02:30", "31 13:30 to 31 15:30"]
        );
    }

    #[test]
    fn an_interval_goes_on_through_the_repeated_hour() {
        assert_eq!(
            windows(json!({"cron": "0 * * * *"}), "2027-10-31T00:00:00Z", 3),
            ["31 00:00 to 31 01:00", "31 01:00 to 31 02:00", "31 02:00 to 31 03:00"]
        );
    }

    #[test]
    fn a_fixed_period_ignores_the_clock_and_stops_when_told() {
        assert_eq!(
            windows(
                json!({"every": "1d", "until": "2027-03-28T12:00:00Z"}),
                "2027-03-27T12:00:00Z",
                5
            ),
            ["27 12:00 to 28 12:00", "28 12:00 to 29 12:00"]
        );
    }

    #[test]
    fn a_line_with_seconds_is_refused_and_one_that_never_fires_has_no_arrival() {
        assert!("* * * * * *".parse::<Cron>().unwrap_err().contains("five fields"));
        assert!(windows(json!({"cron": "0 0 30 2 *"}), "2027-01-01T00:00:00Z", 1).is_empty());
    }
}

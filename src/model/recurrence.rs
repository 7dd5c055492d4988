//! When something that repeats arrives, and when each time it is due.

use std::fmt;
use std::num::NonZeroU16;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::time::{DAY, Duration, HOUR, INSTANTS, MINUTE, SECOND, Timestamp, Zone, serde_as_text};
use super::{Cron, InvalidInput, Millis, invalid};

const MIN_PERIOD: Duration = Duration(10 * SECOND);

/// A time of day, like `06:00`.
#[derive(Clone, Copy, Debug, PartialEq, ToSchema)]
#[schema(as = Clock, value_type = String, example = "06:00")]
pub(crate) struct TimeOfDay(Millis);

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / HOUR, self.0 % HOUR / MINUTE)
    }
}

impl FromStr for TimeOfDay {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let time = jiff::civil::Time::strptime("%H:%M", text)
            .map_err(|_| invalid!("{text:?} is not a time of day, like 06:00"))?;
        Ok(Self(Millis::from(time.hour()) * HOUR + Millis::from(time.minute()) * MINUTE))
    }
}

serde_as_text!(TimeOfDay);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pattern {
    /// A fixed period, which takes no notice of clock changes.
    Every(Duration),
    Cron(Cron),
    /// The times of all these lines, for a schedule that one line cannot say.
    Crons(Vec<Cron>),
    /// Every so many days, at the same time on the zone's clock.
    #[schema(value_type = u16)]
    EveryDays(NonZeroU16),
}

/// From an arrival to its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Window {
    Within(Duration),
    /// Until the zone's clock next shows this.
    By(TimeOfDay),
}

/// At most one of these.
#[derive(ToSchema)]
#[schema(as = Window)]
#[expect(dead_code, reason = "utoipa would make a flattened `Option<Window>` required")]
struct WindowKeys {
    within: Option<Duration>,
    by: Option<TimeOfDay>,
}

impl Window {
    pub fn end(self, arrival: Millis, zone: &Zone) -> Millis {
        let deadline = match self {
            Self::Within(length) => arrival + length.0,
            Self::By(time) => {
                let due = zone.wall(arrival).div_euclid(DAY) * DAY + time.0;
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
    pub fn check(&self) -> Result<(), InvalidInput> {
        match self.pattern {
            Pattern::Every(period) if period.0 < MIN_PERIOD.0 => {
                Err(invalid!("the period is {period}; expected {MIN_PERIOD} or more"))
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

    /// The last time before `time` that its pattern gives, whatever `from` and `until` say.
    pub fn previous(&self, time: Millis) -> Option<Millis> {
        let before = |from: Millis| self.next(from.max(0)).filter(|at| *at < time);
        // The longest look back is over ten years.
        let earlier = (0..14).find_map(|power| before(time - (MIN_PERIOD.0 << (2 * power))))?;
        std::iter::successors(Some(earlier), |at| before(at + 1)).last()
    }

    /// The arrival whose results a run in another pipeline's `window` reads: the nearest to that
    /// run's own arrival, of those before its deadline.
    pub fn feeding(&self, window: Range<Millis>) -> Option<Millis> {
        let nearest = [self.previous(window.start), self.next(window.start)].into_iter().flatten();
        nearest.filter(|at| *at < window.end).min_by_key(|at| at.abs_diff(window.start))
    }

    /// The deadline of the arrival that is nearest to the start of `window`, and before its end.
    pub fn deadline_near(&self, window: Range<Millis>) -> Option<Millis> {
        self.feeding(window).map(|arrival| self.deadline(arrival))
    }

    /// The first time from `time` on that its pattern gives, whatever `from` and `until` say.
    pub fn next(&self, time: Millis) -> Option<Millis> {
        let zone = &self.timezone;
        let next = match &self.pattern {
            Pattern::Every(period) => time + (self.from.0 - time).rem_euclid(period.0),
            Pattern::Cron(cron) => cron.next(time, zone)?,
            Pattern::Crons(lines) => lines.iter().filter_map(|cron| cron.next(time, zone)).min()?,
            Pattern::EveryDays(days) => {
                let (first, period) = (zone.wall(self.from.0), Millis::from(days.get()) * DAY);
                let passed = (zone.wall(time) - first).div_euclid(period);
                (passed..=passed + 2)
                    .map(|count| zone.first_instant(first + count * period))
                    .find(|arrival| *arrival >= time)?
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
            Pattern::Crons(lines) => {
                let quoted: Vec<_> = lines.iter().map(|cron| format!("\"{cron}\"")).collect();
                write!(f, "at {} {}", quoted.join(" and "), self.timezone)?;
            }
            Pattern::EveryDays(days) => {
                let time = self.timezone.format(self.from.0, "%H:%M");
                write!(f, "every {days}d at {time} {}", self.timezone)?;
            }
        }
        match self.window {
            Some(Window::Within(length)) => write!(f, ", within {length}"),
            Some(Window::By(time)) => write!(f, ", by {time}"),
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
    fn several_lines_take_turns_and_share_a_time_that_both_name() {
        assert_eq!(
            windows(json!({"crons": ["0 7,12 * * *", "0,30 12 * * *"]}), "2027-01-01T00:00:00Z", 3),
            ["01 07:00 to 01 12:00", "01 12:00 to 01 12:30", "01 12:30 to 02 07:00"]
        );
    }

    #[test]
    fn a_period_of_days_follows_the_clock() {
        assert_eq!(
            windows(json!({"every_days": 14}), "2027-03-08T09:00:00Z", 3),
            ["08 09:00 to 22 09:00", "22 09:00 to 05 08:00", "05 08:00 to 19 08:00"]
        );
    }

    #[test]
    fn a_line_for_every_second_is_refused_and_one_that_never_fires_has_no_arrival() {
        assert!("* * * * * *".parse::<Cron>().unwrap_err().to_string().contains("five fields"));
        assert!(windows(json!({"cron": "0 0 30 2 *"}), "2027-01-01T00:00:00Z", 1).is_empty());
    }
}

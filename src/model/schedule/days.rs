//! The days on which a schedule runs: some days of the week, or some days of the month.
//!
//! A day is a number, counted from 1 January 1970 on the zone's clock.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::tz::Offset;

use super::in_words;
use crate::model::time::{DAY, weekday};

pub(super) const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Whether it runs on each day of the week, from Monday.
pub(super) type Weekdays = [bool; 7];

pub(super) const EVERY_DAY: Weekdays = [true; 7];
pub(super) const MONDAY_TO_FRIDAY: Weekdays = [true, true, true, true, true, false, false];
const WEEKEND: Weekdays = [false, false, false, false, false, true, true];

/// The most days in one month that a monthly schedule may have.
const MAX_MONTH_DAYS: usize = 7;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DueDays {
    Weekly(Weekdays),
    /// In every `step`th month, from month `first` of the year, where January is 0.
    Monthly {
        days: Vec<MonthDay>,
        step: i8,
        first: i8,
    },
}

/// The ways in which cron can name a day of the month. Days of the week count from 0 for Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MonthDay {
    Number(i8),
    /// The day from Monday to Friday that is nearest to this one, within the month.
    WeekdayNearest(i8),
    /// Such as the second Tuesday.
    Nth(i8, usize),
    /// Such as the last Friday.
    LastOf(usize),
    LastWeekday,
    Last,
}

/// A day's month, where January is 0, and every name that the day has within it.
fn month_and_names(day: i64) -> (i8, impl Iterator<Item = MonthDay>) {
    let time = jiff::Timestamp::from_millisecond(day * DAY).unwrap_or_default();
    let date = Offset::UTC.to_datetime(time).date();
    let (number, left, weekday) =
        (date.day(), date.days_in_month() - date.day(), weekday(day * DAY));
    let (is_weekday, is_monday, is_friday) = (weekday < 5, weekday == 0, weekday == 4);
    let names = [
        (true, MonthDay::Number(number)),
        (number <= 28, MonthDay::Nth((number + 6) / 7, weekday)),
        (left < 7, MonthDay::LastOf(weekday)),
        (left == 0, MonthDay::Last),
        ((is_weekday && left == 0) || (is_friday && left <= 2), MonthDay::LastWeekday),
        (is_weekday, MonthDay::WeekdayNearest(number)),
        (is_friday && left >= 1, MonthDay::WeekdayNearest(number + 1)),
        (is_friday && left == 2, MonthDay::WeekdayNearest(number + 2)),
        (is_monday && number >= 2, MonthDay::WeekdayNearest(number - 1)),
        (is_monday && number == 3, MonthDay::WeekdayNearest(1)),
    ];
    (date.month() - 1, names.into_iter().filter_map(|(has, name)| has.then_some(name)))
}

impl MonthDay {
    fn cost(self) -> f64 {
        match self {
            Self::Number(1 | 15) | Self::Last => 2.0,
            Self::Number(_) => 4.0,
            Self::WeekdayNearest(1 | 15) | Self::LastWeekday | Self::Nth(..) | Self::LastOf(_) => {
                4.5
            }
            Self::WeekdayNearest(_) => 7.0,
        }
    }
}

impl fmt::Display for MonthDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ordinal = |number: i8| match number {
            1 | 21 | 31 => format!("{number}st"),
            2 | 22 => format!("{number}nd"),
            3 | 23 => format!("{number}rd"),
            _ => format!("{number}th"),
        };
        match *self {
            Self::Number(number) => write!(f, "the {}", ordinal(number)),
            Self::WeekdayNearest(1) => write!(f, "the first weekday"),
            Self::WeekdayNearest(number) => {
                write!(f, "the weekday nearest the {}", ordinal(number))
            }
            Self::Nth(nth, day) => write!(f, "the {} {}", ordinal(nth), WEEKDAYS[day]),
            Self::LastOf(day) => write!(f, "the last {}", WEEKDAYS[day]),
            Self::LastWeekday => write!(f, "the last weekday"),
            Self::Last => write!(f, "the last day"),
        }
    }
}

impl DueDays {
    /// The monthly rules that could explain runs on these days. Several are returned because a few
    /// months may not tell them apart, as with the fourth and the last Friday.
    pub fn monthly_candidates(ran: &BTreeSet<i64>) -> Vec<Self> {
        let (Some(&start), Some(&end)) = (ran.first(), ran.last()) else { return Vec::new() };
        if ran.len() as i64 * 3 > end - start {
            return Vec::new();
        }
        // A name that fewer than two runs share cannot be part of a rule.
        let mut runs_by_name: BTreeMap<MonthDay, usize> = BTreeMap::new();
        for name in ran.iter().flat_map(|day| month_and_names(*day).1) {
            *runs_by_name.entry(name).or_default() += 1;
        }
        runs_by_name.retain(|_, runs| *runs >= 2.max(ran.len() / (2 * MAX_MONTH_DAYS)));
        let mut named_days = Vec::new();
        for day in (start..=end).take_while(|_| !runs_by_name.is_empty()) {
            let (month, names) = month_and_names(day);
            let shared = names.filter(|name| runs_by_name.contains_key(name));
            named_days.extend(shared.map(|name| (name, day, month)));
        }
        let mut candidates = Vec::new();
        for (step, first) in [(1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)] {
            let in_months = ran.iter().filter(|day| month_and_names(**day).0 % step == first);
            if 3 * in_months.count() <= 2 * ran.len() {
                continue;
            }
            let mut dates: BTreeMap<MonthDay, BTreeSet<i64>> = BTreeMap::new();
            for (name, day, _) in named_days.iter().filter(|(.., month)| month % step == first) {
                dates.entry(*name).or_default().insert(*day);
            }
            // The runs that a name would explain beyond those chosen, less the days that it misses.
            let gain = |name: &MonthDay, chosen: &[MonthDay]| -> i64 {
                let is_new = |day: &&i64| !chosen.iter().any(|other| dates[other].contains(day));
                let days = dates[name].iter().filter(is_new);
                days.map(|day| if ran.contains(day) { 1 } else { -1 }).sum()
            };
            let mut likely: Vec<_> = dates.keys().filter(|name| gain(name, &[]) >= 2).collect();
            likely.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
            for seed in &likely {
                let mut days = vec![**seed];
                while let Some(best) = likely.iter().min_by_key(|name| -gain(name, &days))
                    && gain(best, &days) >= 2
                    && days.len() < MAX_MONTH_DAYS
                {
                    days.push(**best);
                }
                days.sort_unstable();
                candidates.push(Self::Monthly { days, step, first });
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }

    pub fn contains(&self, day: i64) -> bool {
        match self {
            Self::Weekly(weekdays) => weekdays[weekday(day * DAY)],
            Self::Monthly { days, step, first } => {
                let (month, mut names) = month_and_names(day);
                month % step == *first && names.any(|name| days.contains(&name))
            }
        }
    }

    /// How unusual this choice of days is, as in [`super::fit`].
    pub fn cost(&self) -> f64 {
        match self {
            Self::Weekly(EVERY_DAY) => 0.0,
            Self::Weekly(MONDAY_TO_FRIDAY) => 1.0,
            Self::Weekly(_) if self.only_weekday().is_some() => 2.5,
            Self::Weekly(WEEKEND | [true, true, true, true, true, true, false]) => 4.0,
            Self::Weekly(_) => 6.0,
            Self::Monthly { days, step, .. } => {
                days.iter().map(|day| day.cost()).sum::<f64>() + f64::from(*step)
            }
        }
    }

    /// The days of the week on which these days can fall.
    pub fn weekdays(&self) -> Weekdays {
        match self {
            Self::Weekly(weekdays) => *weekdays,
            Self::Monthly { days, .. } => std::array::from_fn(|weekday| {
                days.iter().any(|day| match *day {
                    MonthDay::Number(_) | MonthDay::Last => true,
                    MonthDay::WeekdayNearest(_) | MonthDay::LastWeekday => weekday < 5,
                    MonthDay::Nth(_, day) | MonthDay::LastOf(day) => day == weekday,
                })
            }),
        }
    }

    /// The day of a schedule that runs once a week.
    pub fn only_weekday(&self) -> Option<usize> {
        let Self::Weekly(weekdays) = self else { return None };
        let first = weekdays.iter().position(|runs| *runs)?;
        (!weekdays[first + 1..].contains(&true)).then_some(first)
    }

    /// The last three fields of a cron line.
    pub fn cron_fields(&self) -> String {
        let cron_weekday = |day: usize| (day + 1) % 7;
        let (mut of_month, mut months, mut of_week) = (Vec::new(), Vec::new(), Vec::new());
        match self {
            Self::Weekly(EVERY_DAY) => {}
            Self::Weekly(weekdays) => {
                let days = (0..7).filter(|day| weekdays[*day]);
                of_week.extend(days.map(|day| cron_weekday(day).to_string()));
            }
            Self::Monthly { days, step, first } => {
                if *step > 1 {
                    months.push(format!("{}-12/{step}", first + 1));
                }
                for day in days {
                    match *day {
                        MonthDay::Number(number) => of_month.push(number.to_string()),
                        MonthDay::WeekdayNearest(number) => of_month.push(format!("{number}W")),
                        MonthDay::LastWeekday => of_month.push("LW".into()),
                        MonthDay::Last => of_month.push("L".into()),
                        MonthDay::Nth(n, day) => of_week.push(format!("{}#{n}", cron_weekday(day))),
                        MonthDay::LastOf(day) => of_week.push(format!("{}L", cron_weekday(day))),
                    }
                }
            }
        }
        let field = |list: Vec<String>| if list.is_empty() { "*".into() } else { list.join(",") };
        [of_month, months, of_week].map(field).join(" ")
    }
}

impl fmt::Display for DueDays {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weekly(EVERY_DAY) => f.write_str("daily"),
            Self::Weekly(MONDAY_TO_FRIDAY) => f.write_str("weekdays"),
            Self::Weekly(weekdays) => {
                let names = (0..7).filter(|day| weekdays[*day]).map(|day| WEEKDAYS[day]);
                f.write_str(&names.collect::<Vec<_>>().join(", "))
            }
            Self::Monthly { days, step, .. } => {
                let days = in_words(days.iter().map(MonthDay::to_string));
                match step {
                    1 => write!(f, "monthly on {days}"),
                    _ => write!(f, "every {step} months on {days}"),
                }
            }
        }
    }
}

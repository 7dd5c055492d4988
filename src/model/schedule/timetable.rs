//! A schedule of the kind that cron keeps: when it is due, how to book it and how to say it.

use std::collections::{BTreeMap, BTreeSet};

use super::days::{DueDays, EVERY_DAY, Weekdays};
use super::{WEEK, gaps, hour_and_minute, in_words, quantile};
use crate::model::time::{DAY, Duration, HOUR, MINUTE, Zone};
use crate::model::{Cron, Millis, Pattern};

/// How many days ahead to look for a due time. The 31st of every third month can be a year away.
const SEARCH_DAYS: i64 = 400;
/// A description lists up to this many times of day.
const MAX_LISTED: usize = 8;

/// Times of day, in order, each with the days on which it is due. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Timetable(pub Vec<(Millis, DueDays)>);

impl Timetable {
    /// `times` may be in any order, and are taken modulo a day.
    pub fn new(times: impl IntoIterator<Item = Millis>, days: &DueDays) -> Self {
        let times: BTreeSet<_> = times.into_iter().map(|time| time.rem_euclid(DAY)).collect();
        Self(times.into_iter().map(|time| (time, days.clone())).collect())
    }

    /// The due times from a wall time on, as wall times.
    fn walls_from(&self, wall: Millis) -> impl Iterator<Item = Millis> {
        let today = wall.div_euclid(DAY);
        (today..today + SEARCH_DAYS).flat_map(move |day| {
            let times = self.0.iter().map(move |(time, days)| (day * DAY + time, days));
            times.filter(move |(due, days)| *due >= wall && days.contains(day)).map(|(due, _)| due)
        })
    }

    /// The first due time after an instant. Clock changes are treated as cron treats them: a job
    /// that runs every hour runs in the hours that there are, and any other runs once at each time.
    pub fn due_after(&self, instant: Millis, zone: &Zone) -> Option<Millis> {
        let offset_at = |time| zone.wall(time) - time;
        let offsets = [offset_at(instant - 2 * HOUR), offset_at(instant + 2 * HOUR)];
        let walls = || self.walls_from(instant + offsets[0].min(offsets[1]));
        let times: Vec<_> = self.0.iter().map(|(time, _)| *time).collect();
        if !even_step(&times).is_some_and(|step| HOUR % step == 0 && fills_day(&times, step)) {
            return walls().map(|wall| zone.first_instant(wall)).find(|due| *due > instant);
        }
        let first_under = |near: Millis| {
            let instants = walls().map(|wall| (wall, zone.instant(wall, near)));
            let mut shown = instants.filter(|(wall, due)| zone.wall(*due) == *wall);
            shown.find(|(_, due)| *due > instant).map(|(_, due)| due)
        };
        first_under(Millis::MIN).into_iter().chain(first_under(Millis::MAX)).min()
    }

    /// The usual gap between the due times that follow a wall time.
    pub fn period(&self, wall: Millis) -> Millis {
        match &self.0[..] {
            [(_, days)] if days.only_weekday().is_some() => WEEK,
            [(_, DueDays::Weekly(_))] => DAY,
            _ => {
                let due: Vec<_> = self.walls_from(wall).take(self.0.len() + 12).collect();
                if due.len() < 2 { 365 * DAY } else { quantile(gaps(&due), 0.49) }
            }
        }
    }

    pub fn weekdays(&self) -> Weekdays {
        std::array::from_fn(|day| self.0.iter().any(|(_, days)| days.weekdays()[day]))
    }

    /// Cron lines for the due times, each made `early` and rounded down to the minute.
    pub fn pattern(&self, early: Millis) -> Option<Pattern> {
        let mut minutes: BTreeMap<(DueDays, Millis), BTreeSet<Millis>> = BTreeMap::new();
        for (time, days) in &self.0 {
            let (mut arrival, mut days) = (time - early, days.clone());
            match &mut days {
                _ if arrival >= 0 => {}
                DueDays::Weekly(weekdays) => {
                    weekdays.rotate_left(1);
                    arrival += DAY;
                }
                // Cron has no name for the day before the first Monday, and the like.
                DueDays::Monthly { .. } => arrival = 0,
            }
            minutes.entry((days, arrival / HOUR)).or_default().insert(arrival % HOUR / MINUTE);
        }
        // One line says all the hours that have the same days and minutes.
        let mut hours: BTreeMap<_, BTreeSet<Millis>> = BTreeMap::new();
        for ((days, hour), minutes) in minutes {
            hours.entry((days, minutes)).or_default().insert(hour);
        }
        let list = |values: &BTreeSet<Millis>| {
            values.iter().map(Millis::to_string).collect::<Vec<_>>().join(",")
        };
        let lines = hours.iter().map(|((days, minutes), hours)| {
            let hours = if hours.len() == 24 { "*".into() } else { list(hours) };
            format!("{} {hours} {}", list(minutes), days.cron_fields()).parse().ok()
        });
        let mut lines: Vec<Cron> = lines.collect::<Option<_>>()?;
        Some(if lines.len() == 1 { Pattern::Cron(lines.remove(0)) } else { Pattern::Crons(lines) })
    }

    pub fn describe(&self, zone: &Zone) -> String {
        let mut by_days: BTreeMap<&DueDays, Vec<Millis>> = BTreeMap::new();
        self.0.iter().for_each(|(time, days)| by_days.entry(days).or_default().push(*time));
        let parts = by_days.iter().rev().map(|(days, times)| describe(times, days, zone));
        parts.collect::<Vec<_>>().join("; ")
    }
}

/// Times of day in order, starting after the longest pause. Those past midnight gain a day.
pub(super) fn from_longest_pause(times: &[Millis]) -> Vec<Millis> {
    let pause_before = |index: usize| match index {
        0 => times[0] + DAY - times[times.len() - 1],
        _ => times[index] - times[index - 1],
    };
    let first = (0..times.len()).min_by_key(|index| -pause_before(*index)).unwrap_or(0);
    times[first..].iter().copied().chain(times[..first].iter().map(|time| time + DAY)).collect()
}

/// The gap between times of day, if it is the same all through, apart from one pause.
fn even_step(times: &[Millis]) -> Option<Millis> {
    let times = from_longest_pause(times);
    let step = gaps(&times).next()?;
    gaps(&times).all(|gap| gap == step).then_some(step)
}

fn fills_day(times: &[Millis], step: Millis) -> bool {
    times.len() as Millis * step == DAY
}

fn describe(times: &[Millis], days: &DueDays, zone: &Zone) -> String {
    let on = match days {
        DueDays::Weekly(EVERY_DAY) => String::new(),
        DueDays::Weekly(_) => format!(" on {days}"),
        DueDays::Monthly { .. } => format!(", {days}"),
    };
    let in_order = from_longest_pause(times);
    let [first, last] = [in_order[0], in_order[times.len() - 1]].map(hour_and_minute);
    match even_step(times) {
        Some(step) if fills_day(times, step) => format!("every {}{on}", Duration(step)),
        Some(step) if times.len() > 3 => {
            format!("every {} from {first} to {last} {zone}{on}", Duration(step))
        }
        _ if times.len() > MAX_LISTED => {
            format!("{} times a day from {first} to {last} {zone}{on}", times.len())
        }
        _ => {
            let weekly = if days.only_weekday().is_some() { "weekly on " } else { "" };
            let times = in_words(times.iter().copied().map(hour_and_minute));
            format!("{weekly}{days} at {times} {zone}")
        }
    }
}

//! Finds a fixed period between runs.
//!
//! For each likely period, the longest chain of runs is found whose gaps are whole periods. Judging
//! gaps, not positions on a grid, also finds a job that sleeps between runs and so drifts.

use std::num::NonZeroU16;

use super::days::{DueDays, EVERY_DAY, Weekdays};
use super::fit::{Cadence, Regular, ScheduleFit};
use super::timetable::Timetable;
use super::{WEEK, gaps, hour_and_minute, periods, quantile};
use crate::model::time::{DAY, Duration, HOUR, MINUTE, SECOND, Zone, weekday};
use crate::model::{Millis, Pattern};

/// How far a gap may be from a whole number of periods, as a share of one period.
const TOLERANCE: f64 = 0.1;
/// The same for long periods. With more, the months would pass for a period of 30 days.
const MAX_TOLERANCE: Millis = 3 * HOUR;
/// The most extra runs between two regular ones.
const LOOK_BACK: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct FixedPeriod {
    pub length: Millis,
    /// An instant at which it was due.
    anchor: Millis,
    days: Weekdays,
    /// Whether it is whole days on the zone's clock. Otherwise it ignores clock changes.
    follows_clock: bool,
}

impl FixedPeriod {
    pub fn due_after(&self, instant: Millis, zone: &Zone) -> Option<Millis> {
        let passed = (instant - self.anchor).div_euclid(self.length);
        let mut due = (passed..passed + 3 + WEEK / self.length).map(|count| {
            if self.follows_clock {
                zone.first_instant(zone.wall(self.anchor) + count * self.length)
            } else {
                self.anchor + count * self.length
            }
        });
        due.find(|due| *due > instant && self.days[weekday(zone.wall(*due))])
    }

    pub fn weekdays(&self, zone: &Zone) -> Weekdays {
        match self.length % WEEK {
            0 => std::array::from_fn(|day| day == weekday(zone.wall(self.anchor))),
            _ => self.days,
        }
    }

    pub fn pattern(&self) -> Pattern {
        let days = u16::try_from(self.length / DAY).ok().and_then(NonZeroU16::new);
        let days = days.filter(|_| self.follows_clock);
        days.map_or(Pattern::Every(Duration(self.length)), Pattern::EveryDays)
    }

    pub fn describe(&self, zone: &Zone) -> String {
        let every = format!("every {}", Duration(self.length));
        if self.follows_clock {
            format!("{every} at {} {zone}", hour_and_minute(zone.wall(self.anchor)))
        } else if self.length % DAY == 0 {
            format!("{every} at {} UTC", hour_and_minute(self.anchor))
        } else if self.days == EVERY_DAY {
            every
        } else {
            format!("{every} on {}", DueDays::Weekly(self.days))
        }
    }
}

/// A fit for each likely period. `walls` are the `instants` on the zone's clock, in order.
pub(super) fn fits(instants: &[Millis], walls: &[Millis], zone: &Zone) -> Vec<ScheduleFit> {
    let days = active_days(walls);
    let clock_changed = instants.iter().zip(walls).any(|(a, b)| b - a != walls[0] - instants[0]);
    let mut fits = Vec::new();
    for length in candidates(walls) {
        // A job may keep to UTC, or to a timer, whatever the zone of its logs.
        if clock_changed {
            fits.extend(fit(instants, length, EVERY_DAY, None, zone));
        }
        if !clock_changed || HOUR % length != 0 {
            fits.extend(fit(walls, length, EVERY_DAY, Some(zone), zone));
        }
        if days != EVERY_DAY && length <= DAY {
            fits.extend(fit(walls, length, days, Some(zone), zone));
        }
    }
    fits
}

/// A day counts as off if it had far fewer runs than the busiest, or none if it came round once.
fn active_days(walls: &[Millis]) -> Weekdays {
    let mut runs = [0.0; 7];
    walls.iter().for_each(|wall| runs[weekday(*wall)] += 1.0);
    let span = walls[walls.len() - 1].div_euclid(DAY) - walls[0].div_euclid(DAY) + 1;
    let chances = |day: usize| (span + 6 - ((day + 7 - weekday(walls[0])) % 7) as Millis) / 7;
    let rate = |day: usize| runs[day] / chances(day).max(1) as f64;
    let busiest = (0..7).map(rate).fold(0.0, f64::max);
    std::array::from_fn(|day| match chances(day) {
        0 => true,
        1 => runs[day] > 0.0,
        _ => rate(day) > busiest / 3.0,
    })
}

/// Typical gaps, each refined by the gaps near it and then rounded if a round period is near.
fn candidates(walls: &[Millis]) -> Vec<Millis> {
    let refined = |share| {
        let typical = quantile(gaps(walls), share);
        let is_near =
            |gap: &Millis| gap.abs_diff(typical) as f64 <= 2.0 * TOLERANCE * typical as f64;
        let near: Vec<_> = gaps(walls).filter(is_near).collect();
        near.iter().sum::<Millis>() / near.len() as Millis
    };
    let rounded = |length: Millis| {
        let near =
            [DAY, HOUR, 5 * MINUTE, MINUTE, SECOND].map(|unit| periods(length, unit).0 * unit);
        let is_close = |round: &Millis| round.abs_diff(length) as f64 <= 0.02 * length as f64;
        near.into_iter().find(is_close).unwrap_or(length)
    };
    let mut candidates = [0.25, 0.5, 0.75].map(refined).map(rounded).to_vec();
    candidates.push(DAY);
    candidates.retain(|length| *length >= SECOND);
    candidates.sort_unstable();
    candidates.dedup();
    candidates
}

/// The indexes of the longest, and then tightest, chain of times whose gaps are whole periods.
fn longest_chain(times: &[Millis], length: Millis, tolerance: Millis) -> Vec<usize> {
    // For each time: the runs in the best chain that ends with it, that chain's summed errors as a
    // negative number, and the index before it.
    let mut best: Vec<(usize, Millis, Option<usize>)> = Vec::with_capacity(times.len());
    // For each time, the longest chain that ends with it or earlier.
    let mut longest: Vec<usize> = Vec::with_capacity(times.len());
    for (index, time) in times.iter().enumerate() {
        let mut chain = (1, 0, None);
        for earlier in (index.saturating_sub(LOOK_BACK + 1)..index).rev() {
            if longest[earlier] + 1 < chain.0 {
                break;
            }
            let (count, error) = periods(time - times[earlier], length);
            if count > 0 && error.abs() <= tolerance {
                let (runs, errors, _) = best[earlier];
                chain = chain.max((runs + 1, errors - error.abs(), Some(earlier)));
            }
        }
        longest.push(chain.0.max(longest.last().copied().unwrap_or(0)));
        best.push(chain);
    }
    let last = (0..times.len()).max_by_key(|index| best[*index]);
    let mut chain: Vec<_> = std::iter::successors(last, |index| best[*index].2).collect();
    chain.reverse();
    chain
}

/// The period that a chain really keeps, which differs from `length` if its errors lean one way by
/// more than chance.
fn without_drift(chain: &[Millis], length: Millis) -> Millis {
    let (counts, errors): (Vec<_>, Vec<_>) = gaps(chain).map(|gap| periods(gap, length)).unzip();
    let total: Millis = errors.iter().sum();
    let drift = total / counts.iter().sum::<Millis>();
    let scatter = counts.iter().zip(&errors).map(|(count, error)| (error - count * drift) as f64);
    let by_chance = 3.0 * scatter.map(|error| error * error).sum::<f64>().sqrt();
    // A few gaps that lean one way are more likely a change of time, or of the clock.
    let leaning = errors.iter().filter(|error| error.signum() == total.signum()).count();
    let drifts = total.abs() as f64 > by_chance && 2 * leaning > errors.len();
    let unit = if length >= 10 * MINUTE { SECOND } else { 1 };
    if drifts { length + periods(drift, unit).0 * unit } else { length }
}

/// `times` are wall times of `clock`, or instants if there is none.
fn fit(
    times: &[Millis],
    length: Millis,
    days: Weekdays,
    clock: Option<&Zone>,
    zone: &Zone,
) -> Option<ScheduleFit> {
    let tolerance = MAX_TOLERANCE.min((TOLERANCE * length as f64) as Millis);
    let indexes = longest_chain(times, length, tolerance);
    if !ScheduleFit::could_suffice(indexes.len(), times.len()) {
        return None;
    }
    let chain: Vec<_> = indexes.iter().map(|index| times[*index]).collect();
    let length = without_drift(&chain, length);

    let mut regular = vec![Regular { index: indexes[0], missed_before: 0, error: 0 }];
    for (pair, index) in chain.windows(2).zip(&indexes[1..]) {
        let (count, error) = periods(pair[1] - pair[0], length);
        let is_due = |count: &Millis| days[weekday(pair[0] + count * length)];
        // A gap of more than a week is an outage, whatever days it covers.
        let missed_before = if days == EVERY_DAY || (count - 1) * length > WEEK {
            (count - 1).max(0) as usize
        } else {
            (1..count).filter(is_due).count()
        };
        regular.push(Regular { index: *index, missed_before, error });
    }

    let last = chain[chain.len() - 1];
    let recent = chain.iter().rev().take(5).map(|time| periods(time - last, length).1);
    let due = last + quantile(recent, 0.5);
    let anchor = clock.map_or(due, |zone| zone.instant(due, Millis::MAX));
    let follows_clock = clock.is_some() && length % DAY == 0;
    let period = FixedPeriod { length, anchor, days, follows_clock };

    // A period that is not round is one more free number, fitted as finely as the first time.
    let is_round = length % if length > HOUR { 5 * MINUTE } else { MINUTE } == 0;
    Some(ScheduleFit {
        cadence: as_timetable(&period, clock.is_some(), zone)
            .map_or(Cadence::Period(period), Cadence::Timetable),
        runs: times.len(),
        regular,
        tolerance,
        errors_are_gaps: true,
        free_times: if is_round { 1 } else { 2 },
        range: length,
        cost: 2.0 + DueDays::Weekly(days).cost(),
        rival: None,
    })
}

/// The same times as cron would keep them, if that is likely to be what keeps them.
fn as_timetable(period: &FixedPeriod, on_clock: bool, zone: &Zone) -> Option<Timetable> {
    let length = period.length;
    let divides_day = DAY % length == 0 && (length % HOUR == 0 || period.days != EVERY_DAY);
    let suits_cron = HOUR % length == 0 || (on_clock && (divides_day || length == WEEK));
    (suits_cron && length % MINUTE == 0).then(|| {
        let first = zone.wall(period.anchor);
        let times = (first..first + DAY).step_by(length as usize);
        Timetable::new(times, &DueDays::Weekly(period.weekdays(zone)))
    })
}

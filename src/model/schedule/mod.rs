//! Detects when a pipeline runs, from the times of its submissions.
//!
//! There are two kinds of schedule. A [`timetable`] is what cron keeps: times of day, on some
//! [`days`] of the week or the month. A fixed [`period`] is what a job keeps if it sleeps between
//! runs, or repeats at a length that does not divide the day.
//!
//! [`search`] proposes timetables and [`period`] proposes periods. [`fit`] scores them all in one
//! way and picks the best, or none if the runs do not settle the matter: a wrong schedule books the
//! wrong hour, which is worse than having no schedule.
//!
//! A *due time* is a time at which a schedule expects a run. A run near one is *regular*, any other
//! run is *extra*, and a due time without a run is *missed*.

mod days;
mod fit;
mod period;
mod search;
mod timetable;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::days::WEEKDAYS;
use self::fit::{Cadence, ScheduleFit};
use super::time::{DAY, HOUR, MINUTE, Timestamp, Zone};
use super::{Millis, Pattern, Recurrence};

const WEEK: Millis = 7 * DAY;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Schedule {
    /// Such as `every 15m`, or `weekdays at 02:00 UTC`.
    pub description: String,
    /// Where the due times are not evenly spaced, the median gap between them.
    pub period_ms: Millis,
    /// Nine in ten gaps between runs are within this of what the schedule says.
    pub jitter_ms: Millis,
    /// The days on which it runs, from `Mon` to `Sun`.
    pub days: Vec<String>,
    pub missed_runs: usize,
    pub extra_runs: usize,
    /// When the run after the newest one is due.
    pub next: Timestamp,
    /// The first time that a run is due from now on.
    pub upcoming: Timestamp,
    /// The zone of its days and times of day.
    pub timezone: Zone,
    /// When a reservation on this schedule arrives: at the due times, early by the jitter.
    pub arrivals: Pattern,
    /// The time of the newest run, if so many have been due since that it seems to have stopped.
    pub not_seen_since: Option<Timestamp>,
    /// Why the schedule may be wrong, if there is a reason to think so.
    pub doubt: Option<String>,
}

impl Schedule {
    /// How many of the newest submissions are worth giving to [`Self::detect`].
    pub const RUNS: usize = 5000;

    /// Days and times of day are those of `zone`.
    pub fn detect(submissions: &[Millis], zone: &Zone, now: Millis) -> Option<Self> {
        let mut runs = submissions.to_vec();
        runs.sort_unstable();
        runs.dedup();
        let fit = ScheduleFit::current(&runs, zone)?;
        let newest = *runs.last()?;
        let due: Vec<_> = fit.due_after_run(newest, zone).take(3).collect();
        let [next, second, third] = due[..] else { return None };

        // Logs arrive late and runs get skipped, so one missed run is not a stop.
        let jitter = fit.jitter();
        let stopped = (now > third + jitter && now > newest + DAY)
            || (now > second + jitter && now > newest + WEEK);
        let weekdays = fit.cadence.weekdays(zone);
        Some(Self {
            description: fit.cadence.describe(zone),
            period_ms: match &fit.cadence {
                Cadence::Period(period) => period.length,
                Cadence::Timetable(timetable) => timetable.period(zone.wall(next)),
            },
            jitter_ms: jitter,
            days: (0..7).filter(|day| weekdays[*day]).map(|day| WEEKDAYS[day].into()).collect(),
            missed_runs: fit.missed(),
            extra_runs: fit.extra(),
            next: Timestamp(next),
            upcoming: Timestamp(if now < next {
                next
            } else {
                fit.cadence.due_after(now, zone)?
            }),
            timezone: zone.clone(),
            arrivals: match &fit.cadence {
                Cadence::Period(period) => period.pattern(),
                Cadence::Timetable(timetable) => timetable.pattern(jitter)?,
            },
            not_seen_since: stopped.then_some(Timestamp(newest)),
            doubt: doubt(&fit, &runs, zone),
        })
    }

    /// The `pattern` and `from` of a [`Recurrence`] that books this schedule, with no arrival
    /// before `earliest`. Its zone must be [`Self::timezone`].
    pub fn pattern(&self, earliest: Millis) -> (Pattern, Timestamp) {
        let from = match self.arrivals {
            Pattern::Cron(_) | Pattern::Crons(_) => earliest,
            // A period counts from `from`, which therefore has to be one of the arrivals.
            Pattern::Every(_) | Pattern::EveryDays(_) => {
                let recurrence = Recurrence {
                    pattern: self.arrivals.clone(),
                    timezone: self.timezone.clone(),
                    window: None,
                    from: Timestamp(self.upcoming.0 - self.jitter_ms),
                    until: None,
                };
                recurrence.arrival_from(earliest).unwrap_or(earliest)
            }
        };
        (self.arrivals.clone(), Timestamp(from))
    }
}

fn doubt(fit: &ScheduleFit, runs: &[Millis], zone: &Zone) -> Option<String> {
    let (earlier, fitted) = (&runs[..=runs.len() - fit.runs], &runs[runs.len() - fit.runs..]);
    let kept_for = fitted[fitted.len() - 1] - fitted[0];
    let longest_gap = |runs| gaps(runs).max().unwrap_or(0);
    if let Some(rival) = &fit.rival {
        Some(format!("the runs also fit \"{}\"", rival.describe(zone)))
    } else if fit.runs_astray(runs, zone) > 0 {
        Some("its newest run came in place of a missed one, so it may have moved".into())
    } else if fit.extras_recur(runs, zone) {
        Some("some of its other runs share a time of day, so this may not be all of it".into())
    } else if fit.jitter() > HOUR {
        Some("its runs often stray by more than an hour".into())
    } else if kept_for < WEEK - DAY {
        Some("it has been seen for less than a week, so it may have days or hours off".into())
    } else if kept_for < 31 * DAY && longest_gap(earlier) > 3 * longest_gap(fitted) {
        Some("it had long pauses before, so it may run for only part of each month".into())
    } else {
        None
    }
}

/// How many periods a gap is, to the nearest, and by how much it is off.
fn periods(gap: Millis, period: Millis) -> (Millis, Millis) {
    let count = (gap + period / 2).div_euclid(period);
    (count, gap - count * period)
}

/// There must be at least one value. Of two that are equally near the share, it is the higher.
fn quantile(values: impl IntoIterator<Item = Millis>, share: f64) -> Millis {
    let mut values: Vec<_> = values.into_iter().collect();
    let index = ((values.len() - 1) as f64 * share).round() as usize;
    *values.select_nth_unstable(index).1
}

fn gaps(times: &[Millis]) -> impl Iterator<Item = Millis> {
    times.windows(2).map(|pair| pair[1] - pair[0])
}

/// The time of day of a wall time, like `06:30`.
fn hour_and_minute(wall: Millis) -> String {
    let minute = wall.rem_euclid(DAY) / MINUTE;
    format!("{:02}:{:02}", minute / 60, minute % 60)
}

/// Like `a, b and c`.
fn in_words(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

#[cfg(test)]
mod tests;

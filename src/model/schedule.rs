//! Detects when a pipeline runs, from the times of its submissions.
//!
//! For each likely period, the longest chain of runs is found whose gaps are whole periods. Runs
//! outside the chain are extra, and periods without a run are missed. Judging gaps, not positions
//! on a grid, also finds a job that sleeps between runs and so drifts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::time::{DAY, Duration, HOUR, MINUTE, SECOND, Timestamp, Zone, weekday};
use super::{Millis, Pattern};

const MIN_RUNS: usize = 5;
/// How far a gap may be from a whole number of periods, as a share of one period.
const TOLERANCE: f64 = 0.1;
/// The share of runs that must be on schedule, and of scheduled times that must have a run.
const MIN_SHARE: f64 = 0.7;
/// The most extra runs between two scheduled ones.
const LOOK_BACK: usize = 30;

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Schedule {
    /// Such as `every 15m`, or `weekdays at 02:00 UTC`.
    pub description: String,
    pub period_ms: Millis,
    /// Nine in ten gaps are within this of a whole number of periods.
    pub jitter_ms: Millis,
    /// The days on which it runs, from `Mon` to `Sun`.
    pub days: Vec<String>,
    pub missed_runs: usize,
    pub extra_runs: usize,
    /// When the run after the newest one is due.
    pub next: Timestamp,
    /// The first time that a run is due from now on.
    pub upcoming: Timestamp,
}

struct Fit {
    period: Millis,
    chain: Vec<Millis>,
    missed: usize,
    extra: usize,
}

/// How many periods a gap is, and by how much it is off.
fn periods(gap: Millis, period: Millis) -> (Millis, Millis) {
    let count = (gap + period / 2).div_euclid(period);
    (count, gap - count * period)
}

fn quantile(mut values: Vec<Millis>, share: f64) -> Millis {
    let index = ((values.len() - 1) as f64 * share).round() as usize;
    *values.select_nth_unstable(index).1
}

impl Schedule {
    /// How many of the newest submissions are worth giving to [`Self::detect`].
    pub const RUNS: usize = 5000;

    /// `submissions` are in order. Days and times of day are those of `zone`.
    pub fn detect(submissions: &[Millis], zone: &Zone, now: Millis) -> Option<Self> {
        let mut walls: Vec<_> = submissions.iter().map(|time| zone.wall(*time)).collect();
        walls.sort_unstable();
        walls.dedup();
        let (Fit { period, chain, missed, extra }, days) = Fit::current(&walls)?;

        let errors = chain.windows(2).map(|pair| periods(pair[1] - pair[0], period).1.abs());
        let last = chain[chain.len() - 1];
        let recent = chain.iter().rev().take(5).map(|time| periods(time - last, period).1);
        let anchor = last + quantile(recent.collect(), 0.5);
        let days = if period > DAY { [true; 7] } else { days };
        let due_after = |wall: Millis| {
            let first = ((wall - anchor).div_euclid(period) + 1).max(1);
            let due =
                (first..).map(|count| anchor + count * period).find(|due| days[weekday(*due)]);
            Timestamp(zone.instant(due.unwrap_or(wall), 0))
        };
        let newest = walls[walls.len() - 1];
        Some(Self {
            description: describe(period, anchor, days, zone),
            period_ms: period,
            jitter_ms: quantile(errors.collect(), 0.9),
            days: (0..7)
                .filter(
                    |day| {
                        if period % (7 * DAY) == 0 { *day == weekday(anchor) } else { days[*day] }
                    },
                )
                .map(|day| WEEKDAYS[day].into())
                .collect(),
            missed_runs: missed,
            extra_runs: extra,
            next: due_after(newest),
            upcoming: due_after(newest.max(zone.wall(now))),
        })
    }

    /// The same as a pattern to book by, with the time of its first arrival. Arrivals come early by
    /// the jitter. A cron line is used wherever one can say it, since that follows the zone's
    /// clock.
    pub fn pattern(&self, zone: &Zone) -> (Pattern, Millis) {
        let wall = zone.wall(self.upcoming.0);
        let early = (wall - self.jitter_ms).max(wall - wall % DAY);
        let (period, minute) = (self.period_ms, early % DAY / MINUTE);
        let list = |step: Millis, first: Millis, end| {
            (first % step..end)
                .step_by(step as usize)
                .map(|at| at.to_string())
                .collect::<Vec<_>>()
                .join(",")
        };
        let times = if period % MINUTE == 0 && HOUR % period == 0 {
            format!("{} *", list(period / MINUTE, minute, 60))
        } else if (period % HOUR == 0 && DAY % period == 0) || period == 7 * DAY {
            format!("{} {}", minute % 60, list(period / HOUR, minute / 60, 24))
        } else {
            return (Pattern::Every(Duration(period)), self.upcoming.0 - self.jitter_ms);
        };
        let days = if self.days.len() == 7 { "*".into() } else { self.days.join(",") };
        let cron = format!("{times} * * {days}").parse().expect("this is a cron line");
        (Pattern::Cron(cron), self.upcoming.0 - (wall - early) - early % MINUTE)
    }
}

/// A day counts as off if it came round at least twice and had far fewer runs than the busiest.
fn active_days(walls: &[Millis]) -> [bool; 7] {
    let (mut runs, mut chances) = ([0.0; 7], [0.0; 7]);
    walls.iter().for_each(|wall| runs[weekday(*wall)] += 1.0);
    (walls[0] / DAY..=walls[walls.len() - 1] / DAY)
        .for_each(|day| chances[weekday(day * DAY)] += 1.0);
    let rate = |day: usize| runs[day] / f64::max(chances[day], 1.0);
    let busiest = (0..7).map(rate).fold(0.0, f64::max);
    std::array::from_fn(|day| chances[day] < 2.0 || rate(day) > busiest / 3.0)
}

/// Typical gaps, each refined by the gaps near it, and then the round periods near those.
fn candidates(walls: &[Millis]) -> Vec<Millis> {
    let gaps: Vec<_> = walls.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let mut found = Vec::new();
    for share in [0.25, 0.5, 0.75] {
        let typical = quantile(gaps.clone(), share);
        let near: Vec<_> = gaps
            .iter()
            .filter(|gap| gap.abs_diff(typical) as f64 <= 2.0 * TOLERANCE * typical as f64)
            .collect();
        found.push(near.iter().copied().sum::<Millis>() / near.len() as Millis);
    }
    let round = |period: Millis| {
        let nearest =
            [DAY, HOUR, 5 * MINUTE, MINUTE, SECOND].map(|unit| periods(period, unit).0 * unit);
        nearest.into_iter().find(|round| round.abs_diff(period) as f64 <= 0.02 * period as f64)
    };
    let mut candidates: Vec<_> =
        found.iter().map(|period| round(*period).unwrap_or(*period)).collect();
    candidates.push(DAY);
    candidates.retain(|period| *period >= SECOND);
    candidates.sort_by_key(|period| {
        ([SECOND, MINUTE, HOUR, 7 * DAY].map(|unit| period % unit == 0), *period)
    });
    candidates.dedup();
    candidates
}

impl Fit {
    /// The schedule that is in force, with its days. If the newest runs keep to a different one
    /// than the rest, it has been changed.
    fn current(walls: &[Millis]) -> Option<(Self, [bool; 7])> {
        if walls.len() < MIN_RUNS {
            return None;
        }
        let days = active_days(walls);
        let fits =
            candidates(walls).into_iter().filter_map(|period| Self::new(walls, period, days));
        // Round periods come last, and so win ties.
        let overall = fits.max_by_key(|fit| fit.chain.len() as i64 - fit.missed as i64);
        let newer = match &overall {
            Some(fit) => walls.partition_point(|wall| Some(wall) <= fit.chain.last()),
            // Among fewer runs than this, a half would too often fit by chance.
            None if walls.len() >= 6 * MIN_RUNS => walls.len() / 2,
            None => return None,
        };
        Self::current(&walls[newer..]).or(overall.map(|fit| (fit, days)))
    }

    fn new(walls: &[Millis], period: Millis, days: [bool; 7]) -> Option<Self> {
        let tolerance = (TOLERANCE * period as f64) as Millis;
        // For each run, the longest and then tightest chain that ends with it, and its last link.
        let mut best: Vec<((usize, Millis), Option<usize>)> = Vec::with_capacity(walls.len());
        for (index, wall) in walls.iter().enumerate() {
            let links = (index.saturating_sub(LOOK_BACK + 1)..index).filter_map(|earlier| {
                let (count, error) = periods(wall - walls[earlier], period);
                let (length, slack) = best[earlier].0;
                (count > 0 && error.abs() <= tolerance)
                    .then_some(((length + 1, slack - error.abs()), Some(earlier)))
            });
            best.push(links.max().unwrap_or(((1, 0), None)));
        }
        let last = (0..walls.len()).max_by_key(|index| best[*index].0);
        let mut chain: Vec<_> =
            std::iter::successors(last, |index| best[*index].1).map(|index| walls[index]).collect();
        chain.reverse();

        let missed_between = |pair: &[Millis]| {
            let skipped = periods(pair[1] - pair[0], period).0 - 1;
            // A gap of more than a week is an outage, whatever days it covers.
            let is_due = |count: &Millis| period > DAY || days[weekday(pair[0] + count * period)];
            if skipped * period > 7 * DAY {
                skipped as usize
            } else {
                (1..=skipped).filter(is_due).count()
            }
        };
        let missed: usize = chain.windows(2).map(missed_between).sum();
        let extra = walls.len() - chain.len();
        let share = |others: usize| chain.len() as f64 / (chain.len() + others) as f64;
        // A short chain turns up by chance among few runs, unless it leaves next to none out.
        let by_chance = chain.len() < MIN_RUNS + missed.min(2) + extra.min(2);
        (!by_chance && share(extra).min(share(missed)) >= MIN_SHARE).then_some(Self {
            period,
            chain,
            missed,
            extra,
        })
    }
}

fn describe(period: Millis, anchor: Millis, days: [bool; 7], zone: &Zone) -> String {
    let minute = anchor.rem_euclid(DAY) / MINUTE;
    let clock = format!("at {:02}:{:02} {zone}", minute / 60, minute % 60);
    let on = match days {
        [true, true, true, true, true, true, true] => None,
        [true, true, true, true, true, false, false] => Some("weekdays".into()),
        _ => Some(
            (0..7).filter(|day| days[*day]).map(|day| WEEKDAYS[day]).collect::<Vec<_>>().join(", "),
        ),
    };
    match on {
        _ if period == 7 * DAY => format!("weekly on {} {clock}", WEEKDAYS[weekday(anchor)]),
        on if period == DAY => format!("{} {clock}", on.unwrap_or("daily".into())),
        Some(on) => format!("every {} on {on}", Duration(period)),
        None => format!("every {}", Duration(period)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    /// `count` times from a Monday at 02:00, each up to `jitter` late.
    fn every(period: Millis, count: Millis, jitter: Millis) -> Vec<Millis> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..count)
            .map(|n| at("2025-03-03T02:00:00Z") + n * period + random.i64(0..=jitter))
            .collect()
    }

    fn detect(times: &[Millis]) -> Option<Schedule> {
        Schedule::detect(times, &Zone::UTC, at("2025-06-07T12:00:00Z"))
    }

    #[test]
    fn a_schedule_becomes_a_cron_line_where_one_can_say_it() {
        for (period, expected) in [
            (15 * MINUTE, r#"{"cron":"0,15,30,45 * * * *"}"#),
            (6 * HOUR, r#"{"cron":"0 2,8,14,20 * * *"}"#),
            (DAY, r#"{"cron":"0 2 * * *"}"#),
            (7 * DAY, r#"{"cron":"0 2 * * 1"}"#),
            (90 * MINUTE, r#"{"every":"1h 30m"}"#),
        ] {
            let (pattern, _) = detect(&every(period, 12, 0)).unwrap().pattern(&Zone::UTC);
            assert_eq!(serde_json::to_string(&pattern).unwrap(), expected);
        }
    }

    #[test]
    fn missed_and_extra_runs_are_tolerated() {
        let mut times = every(15 * MINUTE, 40, 20 * SECOND);
        times.extend([times[3] + 6 * MINUTE, times[20] + 4 * MINUTE]);
        times.drain(10..13);
        times.sort_unstable();
        let schedule = detect(&times).unwrap();
        assert_eq!(
            (&*schedule.description, schedule.missed_runs, schedule.extra_runs),
            ("every 15m", 3, 2)
        );
        assert!((5 * SECOND..=20 * SECOND).contains(&schedule.jitter_ms));
        assert!(schedule.next.0.abs_diff(at("2025-03-03T12:00:10Z")) <= 10_000);
    }

    #[test]
    fn a_schedule_that_was_moved_shows_its_new_time() {
        for moved_after in [20, 50] {
            let late =
                |(day, time): (usize, Millis)| time + if day < moved_after { 0 } else { 3 * HOUR };
            let times: Vec<_> = every(DAY, 60, 0).into_iter().enumerate().map(late).collect();
            assert_eq!(detect(&times).unwrap().description, "daily at 05:00 UTC");
        }
    }

    #[test]
    fn days_off_are_not_missed_runs() {
        let on = |period, count, days: &[usize]| {
            detect(
                &every(period, count, 0)
                    .into_iter()
                    .filter(|t| days.contains(&weekday(*t)))
                    .collect::<Vec<_>>(),
            )
            .unwrap()
        };
        let weekdays = on(DAY, 26, &[0, 1, 2, 3, 4]);
        assert_eq!((&*weekdays.description, weekdays.missed_runs), ("weekdays at 02:00 UTC", 0));
        assert_eq!(
            (weekdays.next.0, weekdays.upcoming.0),
            (at("2025-03-31T02:00:00Z"), at("2025-06-09T02:00:00Z"))
        );
        assert_eq!(on(DAY, 28, &[0, 2, 4]).description, "Mon, Wed, Fri at 02:00 UTC");
        assert_eq!(on(DAY, 60, &[1]).description, "weekly on Tue at 02:00 UTC");
        assert_eq!(on(HOUR, 500, &[0, 1, 2, 3, 4]).description, "every 1h on weekdays");
    }

    #[test]
    fn a_daily_job_keeps_its_local_time_across_a_clock_change() {
        let london: Zone = "Europe/London".parse().unwrap();
        let times: Vec<_> =
            every(DAY, 29, 0).into_iter().map(|wall| london.instant(wall, 0)).collect();
        let schedule = Schedule::detect(&times, &london, 0).unwrap();
        assert_eq!(
            (&*schedule.description, schedule.jitter_ms),
            ("daily at 02:00 Europe/London", 0)
        );
        assert_eq!(schedule.next.0, at("2025-04-01T01:00:00Z"));
    }

    #[test]
    fn random_submissions_seldom_look_scheduled() {
        let mut random = fastrand::Rng::with_seed(2);
        let found = (0..1000).filter(|case| {
            let mut times: Vec<_> = (0..5 + case % 30).map(|_| random.i64(0..DAY)).collect();
            times.sort_unstable();
            detect(&times).is_some()
        });
        assert!(found.count() <= 5);
    }
}

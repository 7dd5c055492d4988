mod families;

use super::*;
use crate::model::Cron;
use crate::model::time::{SECOND, weekday};
use crate::testing::at;

/// `count` times from a Monday at 02:00, each up to `jitter` late.
fn every(period: Millis, count: Millis, jitter: Millis) -> Vec<Millis> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|n| at("2025-03-03T02:00:00Z") + n * period + random.i64(0..=jitter)).collect()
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
        let (pattern, _) = detect(&every(period, 12, 0)).unwrap().pattern(0);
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
fn the_first_days_of_each_month_are_not_taken_for_every_day() {
    let month = |month| (1..=10).map(move |day| at(&format!("2024-{month:02}-{day:02}T04:00:00Z")));
    let runs: Vec<_> = (6..=12).flat_map(month).collect();
    assert!(detect(&runs).unwrap().doubt.unwrap().contains("part of each month"));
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
    let times: Vec<_> = every(DAY, 29, 0).into_iter().map(|wall| london.instant(wall, 0)).collect();
    let schedule = Schedule::detect(&times, &london, 0).unwrap();
    assert_eq!((&*schedule.description, schedule.jitter_ms), ("daily at 02:00 Europe/London", 0));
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

fn zone(name: &str) -> Zone {
    name.parse().unwrap()
}

/// The times of some cron lines, from one date to before another.
fn cron_runs(lines: &[&str], zone: &Zone, from: &str, to: &str) -> Vec<Millis> {
    let lines: Vec<Cron> = lines.iter().map(|line| line.parse().unwrap()).collect();
    let next = |time: &Millis| lines.iter().filter_map(|line| line.next(time + 1, zone)).min();
    let [from, to] = [from, to].map(|date| at(&format!("{date}T00:00:00Z")));
    std::iter::successors(next(&(from - 1)), next).take_while(|time| *time < to).collect()
}

/// The first arrivals of a reservation that is made on a schedule.
fn arrivals(schedule: &Schedule, earliest: Millis, count: usize) -> Vec<Millis> {
    let (pattern, from) = schedule.pattern(earliest);
    let timezone = schedule.timezone.clone();
    let recurrence = Recurrence { pattern, timezone, window: None, from, until: None };
    let next = |last: &Millis| recurrence.arrival_from(last + 1);
    std::iter::successors(recurrence.arrival_from(earliest), next).take(count).collect()
}

#[test]
fn a_timetable_is_described_foreseen_and_booked_exactly_across_clock_changes() {
    let berlin = zone("Europe/Berlin");
    let cases: [(&[&str], &str, &str); _] = [
        (&["0 4 1 * *"], "2026-01-01", "monthly on the 1st at 04:00 Z"),
        (&["0 4 31 * *"], "2025-01-01", "monthly on the 31st at 04:00 Z"),
        (&["30 23 L * *"], "2026-01-01", "monthly on the last day at 23:30 Z"),
        (&["0 18 LW * *"], "2026-01-01", "monthly on the last weekday at 18:00 Z"),
        (&["0 6 1W * *"], "2026-01-01", "monthly on the first weekday at 06:00 Z"),
        (&["0 6 15W * *"], "2026-01-01", "monthly on the weekday nearest the 15th at 06:00 Z"),
        (&["0 9 * * 1#1"], "2026-01-01", "monthly on the 1st Mon at 09:00 Z"),
        (&["0 9 * * 5L"], "2026-01-01", "monthly on the last Fri at 09:00 Z"),
        (&["0 4 1,15 * *"], "2026-06-01", "monthly on the 1st and the 15th at 04:00 Z"),
        (&["0 4 15,L * *"], "2026-06-01", "monthly on the 15th and the last day at 04:00 Z"),
        (
            &["0 4 1-5 * *"],
            "2026-05-01",
            "monthly on the 1st, the 2nd, the 3rd, the 4th and the 5th at 04:00 Z",
        ),
        (&["0 4 5 1/3 *"], "2025-01-01", "every 3 months on the 5th at 04:00 Z"),
        (&["0 0 * * 1-5"], "2026-10-05", "weekdays at 00:00 Z"),
        (&["30 2 * * *"], "2026-10-01", "daily at 02:30 Z"),
        (&["15 * * * *"], "2026-10-01", "every 1h"),
        (&["0 9,20 * * *"], "2026-10-14", "daily at 09:00 and 20:00 Z"),
        (&["0 7,12 * * *", "30 18 * * *"], "2026-10-14", "daily at 07:00, 12:00 and 18:30 Z"),
        (&["0 7-23 * * *"], "2026-10-14", "every 1h from 07:00 to 23:00 Z"),
        (&["0 22,23,0-5 * * *"], "2026-10-12", "every 1h from 22:00 to 05:00 Z"),
        (&["*/15 8-17 * * 1-5"], "2026-10-05", "every 15m from 08:00 to 17:45 Z on weekdays"),
        (&["0,30 9-11,14-16 * * *"], "2026-10-10", "12 times a day from 09:00 to 16:30 Z"),
        (
            &["0 7 * * 1-5", "0 10 * * 0,6"],
            "2026-09-14",
            "weekdays at 07:00 Z; Sat, Sun at 10:00 Z",
        ),
        (&["0 5 * * *", "0 14 * * 0"], "2026-09-01", "daily at 05:00 Z; weekly on Sun at 14:00 Z"),
    ];
    for (lines, since, description) in cases {
        let runs = cron_runs(lines, &berlin, since, "2026-10-18");
        let future = cron_runs(lines, &berlin, "2026-10-18", "2027-06-01");
        let schedule = Schedule::detect(&runs, &berlin, 0).expect(description);
        assert_eq!(schedule.description, description.replace('Z', "Europe/Berlin"));
        assert_eq!((schedule.missed_runs, schedule.next.0), (0, future[0]), "{description}");
        assert_eq!(arrivals(&schedule, future[0], future.len()), future, "{description}");
        for change in ["2026-10-25T00:20:00Z", "2026-10-25T01:05:00Z", "2027-03-28T00:50:00Z"] {
            let upcoming = Schedule::detect(&runs, &berlin, at(change)).unwrap().upcoming.0;
            let expected = future.iter().find(|due| **due > at(change));
            assert_eq!(Some(&upcoming), expected, "{description} after {change}");
        }
    }
}

#[test]
fn an_uneven_schedule_survives_jitter_missed_runs_and_manual_ones() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut runs =
        cron_runs(&["0 7,12 * * *", "30 18 * * *"], &Zone::UTC, "2025-05-01", "2025-05-21");
    runs.iter_mut().for_each(|run| *run += random.i64(-40..=40) * SECOND);
    runs.drain(20..23);
    runs.extend([at("2025-05-03T15:11:00Z"), at("2025-05-20T21:40:00Z")]);
    let schedule = detect(&runs).unwrap();
    assert_eq!(schedule.description, "daily at 07:00, 12:00 and 18:30 UTC");
    assert_eq!((schedule.missed_runs, schedule.extra_runs, &schedule.doubt), (3, 2, &None));
    assert_eq!(schedule.next.0, at("2025-05-21T07:00:00Z"));
    assert_eq!(
        serde_json::to_string(&schedule.arrivals).unwrap(),
        r#"{"crons":["29 18 * * *","59 6,11 * * *"]}"#
    );
}

#[test]
fn an_arrival_that_is_early_for_midnight_is_on_the_day_before() {
    let runs = cron_runs(&["0 0 * * 1-5"], &Zone::UTC, "2025-05-01", "2025-05-31");
    let jittered = runs.iter().zip([-SECOND, 0, SECOND].iter().cycle()).map(|(run, by)| run + by);
    let schedule = detect(&jittered.collect::<Vec<_>>()).unwrap();
    assert_eq!(arrivals(&schedule, at("2025-05-30T01:00:00Z"), 1), [at("2025-06-01T23:59:00Z")]);
}

#[test]
fn a_fortnightly_job_is_booked_on_the_clock() {
    let london = zone("Europe/London");
    let runs: Vec<_> = (0..6).map(|n| at("2024-12-30T09:00:00Z") + n * 2 * WEEK).collect();
    let schedule = Schedule::detect(&runs, &london, 0).unwrap();
    assert_eq!(schedule.description, "every 14d at 09:00 Europe/London");
    let expected = ["2025-03-24T09:00:00Z", "2025-04-07T08:00:00Z"].map(at);
    assert_eq!(arrivals(&schedule, runs[5], 2), expected);
    assert_eq!(arrivals(&schedule, expected[0] + 1, 1), expected[1..]);
}

#[test]
fn a_job_that_ignores_a_clock_change_is_not_put_on_the_clock() {
    for (period, description) in [(DAY, "every 1d at 02:00 UTC"), (7 * HOUR, "every 7h")] {
        let runs = every(period, 30 * DAY / period, 0);
        let schedule = Schedule::detect(&runs, &zone("Europe/London"), 0).unwrap();
        assert_eq!(schedule.description, description);
        assert_eq!(schedule.next.0, runs[runs.len() - 1] + period);
    }
}

#[test]
fn a_job_that_drifts_is_not_rounded_to_the_hour() {
    let schedule = detect(&every(HOUR + 40 * SECOND, 30, SECOND)).unwrap();
    assert_eq!(schedule.description, "every 1h 40s");
}

#[test]
fn a_time_of_day_that_was_added_or_dropped_is_noticed() {
    for (before, after, description) in [
        ("0 6 * * *", "0 6,15 * * *", "daily at 06:00 and 15:00 UTC"),
        ("0 6,15 * * *", "0 6 * * *", "daily at 06:00 UTC"),
        ("0 6 * * *", "20 6 * * *", "daily at 06:20 UTC"),
    ] {
        let mut runs = cron_runs(&[before], &Zone::UTC, "2025-02-01", "2025-05-01");
        runs.extend(cron_runs(&[after], &Zone::UTC, "2025-05-01", "2025-05-09"));
        assert_eq!(detect(&runs).unwrap().description, description);
    }
}

#[test]
fn a_move_is_first_doubted_then_unknown_and_then_followed() {
    let after = |days: usize| {
        let mut runs = every(DAY, 40, 0);
        runs[40 - days..].iter_mut().for_each(|run| *run += 5 * HOUR);
        detect(&runs)
    };
    assert!(after(1).unwrap().doubt.unwrap().contains("moved"));
    assert_eq!(after(2), None);
    assert_eq!(after(5).unwrap().description, "daily at 07:00 UTC");
}

#[test]
fn rules_that_the_runs_cannot_tell_apart_give_a_doubt_or_no_answer() {
    // From February to April 2025, the fourth Friday is also the last. In May it is not.
    let until = |end| detect(&cron_runs(&["0 9,16 * * 5#4"], &Zone::UTC, "2025-02-01", end));
    assert_eq!(until("2025-05-01"), None);
    assert_eq!(
        until("2025-07-01").unwrap().description,
        "monthly on the 4th Fri at 09:00 and 16:00 UTC"
    );
    assert!(detect(&every(DAY, 5, 0)).unwrap().doubt.unwrap().contains("less than a week"));
}

#[test]
fn extra_runs_that_keep_a_time_of_their_own_raise_a_doubt() {
    let runs = cron_runs(&["0 2 * * *", "0 12 1 * *"], &Zone::UTC, "2025-01-01", "2025-04-20");
    let schedule = detect(&runs).unwrap();
    assert_eq!((&*schedule.description, schedule.extra_runs), ("daily at 02:00 UTC", 4));
    assert!(schedule.doubt.unwrap().contains("share a time of day"));
}

#[test]
fn working_hours_may_be_shorter_on_saturdays() {
    let runs =
        cron_runs(&["0 9-17 * * 1-5", "0 10,14 * * 6"], &Zone::UTC, "2025-03-03", "2025-03-22");
    assert_eq!(detect(&runs).unwrap().next.0, at("2025-03-22T10:00:00Z"));
}

#[test]
fn a_pipeline_that_has_stopped_is_not_seen_since_its_newest_run() {
    for (line, since, still_due, stopped) in [
        ("0 2 * * *", "2025-04-01", "2025-05-03T01:00:00Z", "2025-05-03T03:00:00Z"),
        ("*/5 * * * *", "2025-04-30", "2025-05-01T20:00:00Z", "2025-05-02T00:00:00Z"),
        ("0 2 1 * *", "2024-06-01", "2025-05-31T00:00:00Z", "2025-06-02T00:00:00Z"),
    ] {
        let runs = cron_runs(&[line], &Zone::UTC, since, "2025-05-01");
        let [early, late] =
            [still_due, stopped].map(|now| Schedule::detect(&runs, &Zone::UTC, at(now)).unwrap());
        assert_eq!(early.not_seen_since, None, "{line}");
        assert_eq!(late.not_seen_since, runs.last().copied().map(Timestamp), "{line}");
        assert_eq!(late.next, early.next);
    }
}

#[test]
fn extreme_times_never_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    let end = *crate::model::time::INSTANTS.end();
    for _ in 0..500 {
        let period = 1 << random.u32(0..43);
        let start = [0, end / 2, end - 12 * period][random.usize(..3)];
        let jitter = period >> random.u32(0..20);
        let runs: Vec<_> =
            (0..random.i64(0..12)).map(|n| start + n * period + random.i64(0..=jitter)).collect();
        if let Some(schedule) = Schedule::detect(&runs, &zone("Australia/Lord_Howe"), end / 3) {
            assert!(schedule.next.0 > *runs.iter().max().unwrap());
            arrivals(&schedule, start, 2);
        }
    }
}

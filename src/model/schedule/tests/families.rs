//! Generated pipelines of known schedules, to count how often the next run is foreseen.
//!
//! To print the table: `cargo test --lib schedule::tests::families -- --ignored --nocapture`.

use fastrand::Rng;

use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Zone, weekday};
use crate::model::{Cron, Millis, Schedule};
use crate::testing::at;

pub const FAMILIES: [&str; 18] = [
    "even",
    "daily",
    "weekdays",
    "some days",
    "working hours",
    "uneven",
    "only a few days",
    "weekend differs",
    "day of month",
    "named day of month",
    "twice monthly",
    "every few days",
    "odd period",
    "drifting",
    "moved",
    "random",
    "random in office hours",
    "random bursts",
];

pub struct GeneratedPipeline {
    pub zone: Zone,
    pub runs: Vec<Millis>,
    /// When the next run is due, and by how much an answer may be off. None without a schedule.
    pub next: Option<(Millis, Millis)>,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn exponential(random: &mut Rng, mean: Millis) -> Millis {
    (-(1.0 - random.f64()).ln() * mean as f64) as Millis
}

/// The cron lines of a family, and the fewest and most days of history to give it.
fn lines(family: &str, random: &mut Rng) -> (Vec<String>, Millis, Millis) {
    let mut time = || format!("{} {}", pick(random, &[0, 0, 15, 30, 47]), random.u8(..24));
    let [time, other] = [time(), time()];
    let days = pick(random, &["*", "1-5"]);
    let one = |line: String, fewest, most| (vec![line], fewest, most);
    match family {
        "even" => {
            one(format!("{} * * *", pick(random, &["*/15 *", "7 *", "0 */6", "30 */12"])), 4, 30)
        }
        "daily" | "moved" => one(format!("{time} * * *"), 8, 90),
        "weekdays" => one(format!("{time} * * 1-5"), 12, 90),
        "some days" => one(
            format!("{time} * * {}", pick(random, &["2", "1,3,5", "2,4", "1-6", "0,6"])),
            42,
            180,
        ),
        "working hours" => {
            let minutes = pick(random, &["0", "0", "*/30", "*/15"]);
            one(format!("{minutes} {}-{} * * {days}", random.u8(6..10), random.u8(16..24)), 8, 40)
        }
        "uneven" => {
            let mut hours: Vec<_> = (0..12).map(|hour| 2 * hour).collect();
            random.shuffle(&mut hours);
            hours.truncate(random.usize(2..=5));
            let line = |hour| format!("{} {hour} * * {days}", pick(random, &[0, 0, 30, 45]));
            (hours.into_iter().map(line).collect(), 8, 60)
        }
        "only a few days" => {
            let hours = pick(random, &["7-23", "8-18", "9,20", "7,12,18", "0-5,22,23"]);
            one(format!("0 {hours} * * *"), 4, 7)
        }
        "weekend differs" => (vec![format!("{time} * * 1-5"), format!("{other} * * 0,6")], 21, 90),
        "day of month" => one(format!("{time} {} * *", random.u8(1..=28)), 190, 730),
        "named day of month" => {
            let names = ["L * *", "LW * *", "1W * *", "* * 1#1", "* * 2#2", "* * 5L"];
            one(format!("{time} {}", pick(random, &names)), 190, 730)
        }
        _ => {
            let names = ["1,15 * *", "15,L * *", "5,20 * *", "* * 1#1,1#3"];
            one(format!("{time} {}", pick(random, &names)), 120, 500)
        }
    }
}

fn due_times(family: &str, random: &mut Rng, start: Millis, zone: &Zone) -> Vec<Millis> {
    let count = random.i64(8..100);
    match family {
        "every few days" => {
            let period = pick(random, &[2, 3, 14]) * DAY;
            return (0..count).map(|n| zone.first_instant(zone.wall(start) + n * period)).collect();
        }
        "odd period" => {
            let period = pick(random, &[7, 50, 90, 300]) * MINUTE;
            return (0..count).map(|n| start + n * period).collect();
        }
        "drifting" => {
            let sleep = pick(random, &[10 * MINUTE, HOUR, 6 * HOUR]);
            let next = |time: &Millis| Some(time + sleep + random.i64(sleep / 100..sleep / 30));
            return std::iter::successors(Some(start), next).take(count as usize).collect();
        }
        _ => {}
    }
    let (lines, fewest, most) = lines(family, random);
    let lines: Vec<Cron> = lines.iter().map(|line| line.parse().unwrap()).collect();
    let next = |time: &Millis| lines.iter().filter_map(|line| line.next(time + 1, zone)).min();
    let end = start + random.i64(fewest * DAY..most * DAY);
    let mut due: Vec<_> =
        std::iter::successors(next(&start), next).take_while(|due| *due < end).collect();
    due.extend(next(&end));
    if family == "moved" {
        let (since, shift) = (random.usize(1..due.len() - 1), random.i64(1..12) * HOUR);
        due[since..].iter_mut().for_each(|due| *due += shift);
    }
    due
}

fn random_runs(family: &str, random: &mut Rng, start: Millis, zone: &Zone) -> Vec<Millis> {
    let mean = pick(random, &[10 * MINUTE, 2 * HOUR, 8 * HOUR, DAY, 5 * DAY]);
    let most = pick(random, &[10, 30, 300]);
    let count = random.usize(5..most);
    let next = |time: &Millis| {
        let in_burst = family == "random bursts" && random.f64() < 0.6;
        Some(time + exponential(random, if in_burst { mean / 50 } else { mean }))
    };
    let in_office = |wall| weekday(wall) < 5 && (9 * HOUR..17 * HOUR).contains(&(wall % DAY));
    std::iter::successors(Some(start), next)
        .filter(|time| family != "random in office hours" || in_office(zone.wall(*time)))
        .take(count)
        .collect()
}

/// Runs are late by a mean of up to 3 minutes, up to 10% are missed, and up to 10% are extra.
pub fn generate(family: &str, seed: u64) -> GeneratedPipeline {
    let random = &mut Rng::with_seed(seed);
    let zone: Zone = pick(random, &["UTC", "Europe/Berlin", "America/New_York"]).parse().unwrap();
    let start = at("2024-01-01T00:00:00Z") + random.i64(0..365 * DAY / MINUTE) * MINUTE;
    if family.starts_with("random") {
        return GeneratedPipeline {
            runs: random_runs(family, random, start, &zone),
            zone,
            next: None,
        };
    }
    let mut due = due_times(family, random, start, &zone);
    let shortest = super::gaps(&due).min().unwrap();
    let next = due.pop().unwrap();
    let delay = pick(random, &[0, 5 * SECOND, 30 * SECOND, 3 * MINUTE]).min(shortest / 30);
    let (missed, extra) = (pick(random, &[0.0, 0.03, 0.1]), pick(random, &[0.0, 0.03, 0.1]));
    let (first, last) = (due[0], due[due.len() - 1]);
    let mut runs = Vec::new();
    for time in due {
        if time == last || random.f64() >= missed {
            runs.push(time + exponential(random, delay));
        }
        if random.f64() < extra {
            runs.push(random.i64(first..last));
        }
    }
    runs.sort_unstable();
    let drift = if family == "drifting" { shortest / 30 } else { 0 };
    GeneratedPipeline { zone, runs, next: Some((next + delay, MINUTE + 3 * delay + drift)) }
}

/// How many answers were right, unknown, wrong with a doubt, and wrong without one. Any schedule
/// for random runs is wrong.
fn outcomes(family: &str, seeds: std::ops::Range<u64>) -> [usize; 4] {
    let mut counts = [0; 4];
    for GeneratedPipeline { zone, runs, next } in seeds.map(|seed| generate(family, seed)) {
        counts[match (Schedule::detect(&runs, &zone, 0), next) {
            (None, None) => 0,
            (Some(found), Some((due, slack))) if (found.next.0 - due).abs() <= slack => 0,
            (None, _) => 1,
            (Some(found), _) if found.doubt.is_some() => 2,
            (Some(_), _) => 3,
        }] += 1;
    }
    counts
}

#[test]
fn every_family_is_mostly_foreseen_and_seldom_mistaken() {
    for family in FAMILIES {
        let [right, _, _, wrong] = outcomes(family, 0..100);
        assert!(right >= 80 && wrong <= 2, "{family}: {right} right, {wrong} wrong");
    }
}

#[test]
#[ignore = "prints a table"]
fn measure() {
    for family in FAMILIES {
        let [right, unknown, doubted, wrong] = outcomes(family, 1_000_000..1_001_000);
        println!(
            "{family:24} {right:5} right {unknown:5} unknown {doubted:5} doubted {wrong:5} wrong"
        );
    }
}

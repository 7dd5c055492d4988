//! Tables of model-written families of job names, each with the pipelines that it should make.
//!
//! A line is `RUNS OPTION... | PATTERN`. Each choice in the pattern's `<a,b>` is one pipeline with
//! that many runs, and each `{field}` is filled anew for every run (see [`field`]). Without
//! options, the pipelines of a line start together every night, with one user and one size.
//!
//! | Option | Meaning |
//! |---|---|
//! | `hourly`, `weekly`, `monthly` | the period |
//! | `apart` | each pipeline starts three hours after the one before |
//! | `turns` | each pipeline starts when the one before has had all its runs |
//! | `sizes`, `users` | each pipeline has its own |
//! | `noisy` | durations vary tenfold, and starts by up to six hours |

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fastrand::Rng;
use regex::Regex;

use super::{START, pipelines, timed};
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Zone};
use crate::model::{Job, Millis};

const TUNED: &str = include_str!("families.txt");
const HELD_OUT: &str = include_str!("held_out.txt");
static FIELD: LazyLock<Regex> = lazy_regex!(r"\{\{|\}\}|\{([^{}]+)\}");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum GroupingGrade {
    Right,
    Split,
    Merged,
}

/// A job, with its line of the table and its pipeline on that line.
struct LabelledJob {
    line: &'static str,
    pipeline: usize,
    job: Job,
}

fn field(field: &str, run: i64, time: Millis, random: &mut Rng) -> String {
    let kind = field.trim_end_matches(|c: char| c.is_ascii_digit());
    let number: usize = field[kind.len()..].parse().unwrap_or(0);
    let mut draw = |alphabet: &str, length: usize| -> String {
        (0..length)
            .map(|_| char::from(alphabet.as_bytes()[random.usize(..alphabet.len())]))
            .collect()
    };
    let mixed = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    match kind {
        _ if field.starts_with('%') => Zone::UTC.format(time, field),
        "n+" => (number as i64 + run).to_string(),
        "ms" => time.to_string(),
        "seconds" => (time / SECOND).to_string(),
        "minutes" => (time / MINUTE).to_string(),
        // A hash that changes every ten runs.
        "release" => format!("{:07x}", 0x9fc_eb02 + run / 10 * 0x12_3457),
        "digits" => draw(&mixed[..10], number),
        "hex" => draw(&mixed[..16], number),
        "lower" => draw(&mixed[..36], number),
        "upper" => draw(&mixed[..36], number).to_uppercase(),
        "letters" => draw(&mixed[10..36], number),
        "mixed" => draw(mixed, number),
        "k8s" => draw("bcdfghjklmnpqrstvwxz2456789", 5),
        "uuid" => [8, 4, 4, 4, 12].map(|length| draw(&mixed[..16], length)).join("-"),
        _ => random.choice(field.split('|').collect::<Vec<_>>()).unwrap().into(),
    }
}

fn jobs_of(number: usize, line: &'static str, seed: u64) -> Vec<LabelledJob> {
    let mut random = Rng::with_seed(seed * 1000 + number as u64);
    let (options, pattern) = line.split_once(" | ").unwrap();
    let has = |option: &str| options.contains(option);
    let runs: i64 = options.split(' ').next().unwrap().parse().unwrap();
    let periods = [("hourly", HOUR), ("weekly", 7 * DAY), ("monthly", 31 * DAY)];
    let period = periods.into_iter().find(|(name, _)| has(name)).map_or(DAY, |(_, period)| period);
    let (before, rest) = pattern.split_once('<').unwrap_or((pattern, ">"));
    let (choices, after) = rest.split_once('>').unwrap();

    let mut jobs = Vec::new();
    for (pipeline, choice) in choices.split(',').enumerate() {
        let if_set = |option| if has(option) { pipeline as i64 } else { 0 };
        for run in 0..runs {
            let noise = if has("noisy") { random.i64(0..90) } else { 0 };
            let due = START + (run + if_set("turns") * runs) * period + if_set("apart") * 3 * HOUR;
            let time = due + noise * 4 * MINUTE + random.i64(0..20 * SECOND);
            let pattern = format!("{before}{choice}{after}");
            let name = FIELD.replace_all(&pattern, |found: &regex::Captures| match found.get(1) {
                Some(name) => field(name.as_str(), run, time, &mut random),
                None => found[0][..1].into(),
            });
            let minutes = 10 + 30 * if_set("sizes") + noise + random.i64(0..4);
            let job = Job {
                id: (number * 100_000 + jobs.len()).to_string(),
                user: Some(format!("user{number}-{}", if_set("users"))),
                ..timed(&name, time, 4_u64.pow(if_set("sizes") as u32), minutes)
            };
            jobs.push(LabelledJob { line, pipeline, job });
        }
    }
    jobs
}

fn families(table: &'static str, seed: u64) -> Vec<Vec<LabelledJob>> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.enumerate().map(|(number, line)| jobs_of(number, line, seed)).collect()
}

/// The lines that are not right. One that is both split and merged counts as merged.
fn faults(history: &[LabelledJob]) -> BTreeMap<&'static str, GroupingGrade> {
    let jobs: Vec<_> = history.iter().map(|labelled| labelled.job.clone()).collect();
    let found = pipelines(&jobs);
    let (mut truths, mut names) = (BTreeMap::new(), BTreeMap::new());
    for (labelled, name) in history.iter().zip(&found) {
        let truth = (labelled.line, labelled.pipeline);
        truths.entry(name).or_insert_with(BTreeSet::new).insert(truth);
        names.entry(truth).or_insert_with(BTreeSet::new).insert(name);
    }
    let mut grades = BTreeMap::new();
    for ((line, _), names) in names {
        let grade = match names.len() {
            _ if names.iter().any(|name| truths[name].len() > 1) => GroupingGrade::Merged,
            1 => GroupingGrade::Right,
            _ => GroupingGrade::Split,
        };
        let worst = grades.entry(line).or_insert(grade);
        *worst = grade.max(*worst);
    }
    grades.retain(|_, grade| *grade != GroupingGrade::Right);
    grades
}

pub(super) fn tuned_jobs() -> Vec<Job> {
    families(TUNED, 1).into_iter().flatten().map(|labelled| labelled.job).collect()
}

#[test]
fn each_family_is_grouped_right_alone() {
    let families = families(TUNED, 1);
    assert!(families.len() >= 100);
    let faults: Vec<_> = families.iter().flat_map(|family| faults(family)).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn all_families_are_grouped_right_in_one_history() {
    let history: Vec<_> = families(TUNED, 1).into_iter().flatten().collect();
    let faults = faults(&history);
    assert!(faults.is_empty(), "{faults:#?}");
}

/// Run it with `--nocapture` to see the families that are wrong.
#[test]
fn held_out_families_are_grouped_no_worse_than_measured() {
    let families = families(HELD_OUT, 1);
    let count = families.len();
    let faults = faults(&families.into_iter().flatten().collect::<Vec<_>>());
    let [split, merged] = [GroupingGrade::Split, GroupingGrade::Merged]
        .map(|wanted| faults.values().filter(|grade| **grade == wanted).count());
    println!("{} right, {split} split, {merged} merged: {faults:#?}", count - faults.len());
    assert!(merged <= 5 && split <= 6);
}

//! Which steps a pipeline has, and which of them a run needs in order to be complete.
//!
//! A step that has come twice is needed from then on, so a pipeline that keeps stopping half way
//! keeps failing. A step is excused only by evidence, or by a user:
//!
//! - It comes and goes, or it has never run on that day of the week.
//! - It was renamed: a new step first came in the very run that it first missed.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::time::weekday;
use crate::model::{Job, Millis, Run, Status};

/// How many successful runs are looked at.
const RUNS: usize = 30;
/// A step comes and goes if it was in less than this share of the runs from its first to its last.
const STEADY_SHARE: f64 = 2.0 / 3.0;
/// Such a step is still needed on a day of the week that it has kept this many times.
const RUNS_TO_KEEP_A_DAY: usize = 3;

pub(super) struct UsualSteps {
    /// Where jobs' names do not recur from run to run, all jobs are one step of this name.
    only_step: Option<String>,
    /// For each step that runs need, the days of the week on which they do, from Monday.
    needed: BTreeMap<String, [bool; 7]>,
    renamed: BTreeSet<String>,
}

/// For each step, the places in a history of the runs that had it, in order.
type Sightings<'a> = BTreeMap<&'a str, Vec<usize>>;

impl UsualSteps {
    /// For the run at some place in a history that is oldest first, or for one after them all. Later
    /// runs show only which days of the week a step keeps.
    pub fn at(history: &[Run], place: usize, optional: &BTreeSet<String>) -> Self {
        let succeeded = |run: &&Run| run.status() == Status::Succeeded;
        let mut earlier: Vec<_> =
            history[..place].iter().rev().filter(succeeded).take(RUNS).collect();
        earlier.reverse();
        if let Some(name) = only_step(&earlier, history) {
            let needed = [(name.clone(), [true; 7])].into();
            return Self { only_step: Some(name), needed, renamed: BTreeSet::new() };
        }
        let later = history.iter().skip(place + 1).filter(succeeded).take(RUNS);
        let others: Vec<_> = earlier.iter().copied().chain(later).collect();
        let so_far = sightings(earlier.iter().copied().chain(history.get(place)));
        let debuts: BTreeSet<_> = so_far.values().map(|seen| seen[0]).collect();
        let (mut needed, mut renamed) = (BTreeMap::new(), BTreeSet::new());
        for (name, seen) in sightings(others.iter().copied()) {
            let before = &seen[..seen.partition_point(|run| *run < earlier.len())];
            let [first, .., last] = *before else { continue };
            if so_far[name].last() == Some(&last) && debuts.contains(&(last + 1)) {
                renamed.insert(name.into());
            } else if !optional.contains(name) {
                let is_steady = before.len() as f64 >= STEADY_SHARE * (last - first + 1) as f64;
                let days = days_needed(&others, &seen, is_steady);
                needed.extend(days.contains(&true).then(|| (name.into(), days)));
            }
        }
        Self { only_step: None, needed, renamed }
    }

    /// Whether runs need a step, on some days at least.
    pub fn contains(&self, step: &str) -> bool {
        self.needed.contains_key(step)
    }

    pub fn was_renamed(&self, step: &str) -> bool {
        self.renamed.contains(step)
    }

    /// Whether a run that is submitted at some time falls on one of a step's days off.
    pub fn is_day_off(&self, step: &str, submit_ms: Millis) -> bool {
        self.needed.get(step).is_some_and(|days| !days[weekday(submit_ms)])
    }

    pub fn needed_at(&self, submit_ms: Millis) -> impl Iterator<Item = &str> {
        self.needed.keys().map(String::as_str).filter(move |step| !self.is_day_off(step, submit_ms))
    }

    pub fn step_of<'a>(&'a self, job: &'a Job) -> &'a str {
        self.only_step.as_deref().unwrap_or(job.step())
    }

    pub fn jobs_by_step<'a>(&'a self, run: &'a Run) -> BTreeMap<&'a str, Vec<&'a Job>> {
        let mut steps = BTreeMap::<_, Vec<_>>::new();
        run.jobs.iter().for_each(|job| steps.entry(self.step_of(job)).or_default().push(job));
        steps
    }
}

fn sightings<'a>(runs: impl Iterator<Item = &'a Run>) -> Sightings<'a> {
    let mut all = Sightings::new();
    for (place, run) in runs.enumerate() {
        run.steps().into_iter().for_each(|step| all.entry(step.name).or_default().push(place));
    }
    all
}

/// The name of the pipeline's one step, if no run has two, or if most of its jobs have names that
/// never come again, as ids do.
fn only_step(runs: &[&Run], history: &[Run]) -> Option<String> {
    let seen = sightings(runs.iter().copied());
    let all: usize = seen.values().map(Vec::len).sum();
    let one_offs = seen.values().filter(|places| places.len() == 1).count();
    let names_are_ids = runs.len() > 1 && 2 * one_offs > all;
    let shared_name = seen.keys().next().filter(|_| seen.len() == 1 && runs.len() > 1);
    let pipeline = history.first().map_or("", |run| &run.id.pipeline);
    (names_are_ids || all == runs.len()).then(|| shared_name.map_or(pipeline, |name| name).into())
}

/// A steady step is off on the days when runs have always lacked it. Any other is on only on the days
/// when they have always had it.
fn days_needed(runs: &[&Run], seen: &[usize], is_steady: bool) -> [bool; 7] {
    let (mut had, mut all) = ([0; 7], [0; 7]);
    let day = |place: usize| weekday(runs[place].submit_ms());
    (seen[0]..=seen[seen.len() - 1]).for_each(|place| all[day(place)] += 1);
    seen.iter().for_each(|place| had[day(*place)] += 1);
    std::array::from_fn(|day| match is_steady {
        true => had[day] > 0 || all[day] == 0,
        false => had[day] == all[day] && had[day] >= RUNS_TO_KEEP_A_DAY,
    })
}

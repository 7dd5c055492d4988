//! Works out what a pipeline should ask for, from what its runs were measured to use.
//! `docs/right-sizing.md` explains the method.
//!
//! 1. [`samples`] reduces each run to one sample for each kind of container.
//! 2. [`limit`] gathers what those show about one amount: a forecast of its [`peaks`], and its
//!    [`kills`].
//! 3. [`memory`], [`cores`] and [`time_limit`] each set an amount, and [`advice`] says why.
//! 4. [`resize`] rewrites runs with those amounts, so that they can be estimated and booked.
//! 5. [`backtest`] sizes each past run from earlier ones, which [`savings`] adds up.
//!
//! Need is learnt only from measurements and kills. A request may be our own earlier advice.

mod advice;
mod backtest;
mod cores;
mod kills;
mod limit;
mod memory;
mod peaks;
mod prices;
mod recommendation;
mod resize;
mod samples;
pub(crate) mod savings;
#[cfg(test)]
mod tests;
mod time_limit;
mod words;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(crate) use backtest::right_sized_in_turn;
pub(crate) use prices::Prices;
pub(crate) use recommendation::{ContainerAdvice, ContainerSize, Recommendation};
pub(crate) use samples::was_killed;

use self::advice::KindModel;
use self::samples::{Kind, Sample, Steps};
use crate::model::{Job, JobError, Run, Status};

/// It is a ceiling. Where more memory costs little, a pipeline gets it and runs a far lower risk.
pub(crate) const DEFAULT_KILL_RISK: f64 = 0.05;
/// How many of a pipeline's newest runs to pass to [`recommend`].
pub(crate) const RECENT_RUNS: usize = 200;
/// A kind that the newest run lacks is still advised on if it came twice within so many runs.
const RUNS_TO_RETIRE_A_KIND: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SizingSettings {
    /// The size of the next run's input, if it is known.
    pub input_bytes: Option<f64>,
    /// The share of runs that may be killed for memory.
    pub kill_risk: f64,
    /// Without this, memory and cores stay as requested unless a run was killed.
    pub may_lower: bool,
}

/// One step of a pipeline, as an export needs it.
#[derive(Clone, Debug, Default)]
pub(crate) struct StepAdvice {
    pub name: String,
    /// Its jobs in each recent run that had any, newest run first.
    pub runs: Vec<Vec<Job>>,
    /// The kind that holds most comes first.
    pub containers: Vec<ContainerAdvice>,
}

/// `history` is one pipeline's runs, oldest first.
pub(crate) fn recommend(history: &[Run], settings: &SizingSettings) -> Recommendation {
    let mut kinds: Vec<_> = current_kinds(history).into_iter().collect();
    kinds.sort_by_key(|(_, samples)| Reverse(samples.last().map(Sample::weight)));
    let mut recommendation = Recommendation::default();
    for (mut kind, samples) in kinds {
        kind.step = Steps::shown_name(&kind.step, &history[0]).into();
        let settings = SizingSettings { input_bytes: step_input(&samples, settings), ..*settings };
        let (advice, warnings) = advice::advise(kind, &samples, &settings);
        recommendation.containers.push(advice);
        recommendation.warnings.extend(warnings);
    }
    share_time_limits(&mut recommendation.containers);
    recommendation
}

/// Divides a recommendation by step, in its order, and gives each step its jobs.
pub(crate) fn by_step(history: &[Run], recommendation: Recommendation) -> Vec<StepAdvice> {
    let (mut steps, mut places) = (Vec::new(), BTreeMap::new());
    for advice in recommendation.containers {
        let place = *places.entry(advice.step.clone()).or_insert_with(|| {
            steps.push(StepAdvice { name: advice.step.clone(), ..StepAdvice::default() });
            steps.len() - 1
        });
        steps[place].containers.push(advice);
    }
    let naming = Steps::of(history);
    for run in history.iter().rev() {
        let mut jobs = BTreeMap::<usize, Vec<Job>>::new();
        for job in &run.jobs {
            if let Some(place) = places.get(Steps::shown_name(naming.name(job), run)) {
                jobs.entry(*place).or_default().push(job.clone());
            }
        }
        jobs.into_iter().for_each(|(place, jobs)| steps[place].runs.push(jobs));
    }
    steps
}

/// `runs` with the sizes that `history` recommends, to estimate the next run from.
pub(crate) fn right_sized(
    runs: Vec<Run>,
    history: &[Run],
    settings: &SizingSettings,
) -> Result<Vec<Run>, JobError> {
    // An estimate scales its runs to the input by itself.
    let settings = SizingSettings { input_bytes: None, ..*settings };
    let resizes: BTreeMap<_, _> = (current_kinds(history).into_iter())
        .map(|(kind, samples)| (kind, KindModel::fit(&samples, &settings).resize(&settings)))
        .collect();
    let steps = Steps::of(history);
    let resized = |run| {
        resize::resized(run, steps, |job, group| {
            resizes.get(&group.kind).copied().unwrap_or_default().assumed(&group.sample(job))
        })
    };
    runs.into_iter().map(resized).collect()
}

/// Each kind's samples, oldest first, but for the kinds that the pipeline no longer has.
fn current_kinds(history: &[Run]) -> BTreeMap<Kind, Vec<Sample>> {
    let steps = Steps::of(history);
    let sampled = history.iter().map(|run| (steps.samples(run), run.status()));
    let (runs, statuses): (Vec<_>, Vec<_>) = sampled.filter(|(run, _)| !run.is_empty()).unzip();
    // A run that is under way or has failed may not have reached every step.
    let newest_whole = statuses.iter().rev().position(|status| *status == Status::Succeeded);
    let mut sightings = BTreeMap::<Kind, usize>::new();
    for (age, run) in runs.iter().rev().take(RUNS_TO_RETIRE_A_KIND).enumerate() {
        let weight = if age <= newest_whole.unwrap_or(0) { 2 } else { 1 };
        run.keys().for_each(|kind| *sightings.entry(kind.clone()).or_default() += weight);
    }
    let mut kinds = BTreeMap::<Kind, Vec<Sample>>::new();
    for (kind, sample) in runs.into_iter().flatten() {
        if sightings.get(&kind) >= Some(&2) {
            kinds.entry(kind).or_default().push(sample);
        }
    }
    kinds
}

/// The user gives the input of a whole run. A job's is taken to be the same share of it as before.
fn step_input(samples: &[Sample], settings: &SizingSettings) -> Option<f64> {
    let shares = samples.iter().filter_map(|one| Some(one.input_bytes? / one.run_input_bytes?));
    Some(settings.input_bytes? * shares.reduce(f64::max)?)
}

/// A time limit is a whole job's, so the kinds of one step all get the longest that any needs.
fn share_time_limits(all: &mut [ContainerAdvice]) {
    let mut longest = BTreeMap::new();
    for advice in &*all {
        let limit = longest.entry(advice.step.clone()).or_insert(None);
        *limit = advice.recommended.time_ms.max(*limit);
    }
    all.iter_mut().for_each(|advice| advice.recommended.time_ms = longest[&advice.step]);
}

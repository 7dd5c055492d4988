//! A pipeline as steps that wait for each other, and its runs against their deadlines.
//! `docs/deadlines.md` explains the methods.
//!
//! - A [`Timeline`] is when each step of one run was submitted, started and ended.
//! - A [`Workflow`] is learnt from recent timelines. [`usual`] finds the steps that a run needs,
//!   [`order`] what each waits for, and [`paths`] the critical path.
//! - [`Deadlines`] says when each [`Occurrence`] is due, and [`judge`] how it went.
//! - [`risk`] forecasts a run that is under way, and [`delay`] explains one that was late.
//! - [`estimates`] sizes each step for a booking, and [`links`] relates whole pipelines.

mod deadlines;
mod delay;
mod estimates;
mod links;
mod order;
mod paths;
mod risk;
#[cfg(test)]
mod tests;
mod timeline;
mod usual;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use deadlines::{Deadlines, Occurrence, TimedPipeline, arrival_delays};
pub(crate) use delay::{Arrival, DelayPart, explain};
pub(crate) use estimates::StepEstimate;
pub(crate) use links::{LinkEvidence, check_acyclic};
pub(crate) use order::Basis;
pub(crate) use risk::{Risk, Situation};
pub(crate) use verdict::{Judgement, Verdict, judge};

use self::timeline::{StepDurations, Timeline};
use self::usual::UsualSteps;
use crate::model::{InvalidInput, Millis, Run, invalid};

const MAX_STEPS: usize = 1000;
/// A step that the newest run lacks is kept if it came twice, and once within so many runs.
const RUNS_TO_RETIRE_A_STEP: usize = 15;

pub(crate) struct Workflow {
    /// Each comes after all that it waits for.
    pub steps: Vec<Step>,
    /// Stated dependencies that could not be used, and why.
    pub warnings: Vec<String>,
    usual: UsualSteps,
    /// The recent runs that succeeded with all their usual steps, oldest first.
    past: Vec<PastRun>,
}

/// What users and the config say of a pipeline's steps.
#[derive(Default)]
pub(crate) struct Stated {
    pub order: order::StatedOrder,
    /// The steps without which a run is still complete.
    pub optional: BTreeSet<String>,
}

pub(crate) struct Step {
    pub name: String,
    /// The steps that it waits for, by their places in the workflow.
    pub after: Vec<usize>,
    pub basis: Basis,
}

struct PastRun {
    submit_ms: Millis,
    /// For each step of the workflow, if this run had it.
    steps: Vec<Option<StepDurations>>,
}

impl Workflow {
    /// How many of a pipeline's newest runs it learns from.
    pub const RUNS: usize = 30;

    /// `history` is one pipeline's runs, oldest first.
    pub fn learn(history: &[Run], stated: &Stated) -> Result<Self, InvalidInput> {
        let history = &history[history.len().saturating_sub(Self::RUNS)..];
        let usual = UsualSteps::at(history, history.len(), &stated.optional);
        let timelines: Vec<_> = history.iter().map(|run| Timeline::of(run, &usual)).collect();
        let mut names = current_steps(&timelines);
        names.retain(|name| !usual.was_renamed(name));
        if names.len() > MAX_STEPS {
            let (pipeline, steps) = (&history[0].id.pipeline, names.len());
            return Err(invalid!(
                "{pipeline:?} has {steps} steps, and a workflow may have {MAX_STEPS}"
            ));
        }
        let (steps, warnings) = order::find(&names, history, &timelines, &usual, &stated.order);
        let mut workflow = Self { steps, warnings, usual, past: Vec::new() };
        let complete = timelines.iter().filter(|timeline| timeline.is_complete(&workflow.usual));
        workflow.past = complete
            .map(|timeline| PastRun {
                submit_ms: timeline.submit_ms,
                steps: workflow.durations(timeline),
            })
            .collect();
        Ok(workflow)
    }

    /// How many runs its times are from.
    pub fn runs(&self) -> usize {
        self.past.len()
    }

    pub fn timeline(&self, run: &Run) -> Timeline {
        Timeline::of(run, &self.usual)
    }

    pub fn names(&self, steps: &[usize]) -> Vec<String> {
        steps.iter().map(|step| self.steps[*step].name.clone()).collect()
    }

    /// Whether a run needs the step in order to be complete.
    pub fn is_usual(&self, step: &Step) -> bool {
        self.usual.contains(&step.name)
    }

    /// Divides the time of each step that has started, from the moment that it was ready.
    fn durations(&self, timeline: &Timeline) -> Vec<Option<StepDurations>> {
        let mut all = Vec::with_capacity(self.steps.len());
        self.ends(timeline.submit_ms, |step, ready| {
            let durations = timeline.step(&self.steps[step].name).and_then(|one| one.since(ready));
            all.push(durations);
            ready + durations.map_or(0, |durations| durations.total())
        });
        all
    }

    /// When each step ends, given when it would if it were ready at some time.
    fn ends(&self, start: Millis, mut end: impl FnMut(usize, Millis) -> Millis) -> Vec<Millis> {
        let mut ends = Vec::<Millis>::with_capacity(self.steps.len());
        for (place, step) in self.steps.iter().enumerate() {
            let ready = step.after.iter().map(|before| ends[*before]).max();
            ends.push(end(place, ready.unwrap_or(start)));
        }
        ends
    }

    /// How long a run takes if its steps take so long.
    fn length(&self, of_step: impl Fn(usize) -> Millis) -> Millis {
        self.ends(0, |step, ready| ready + of_step(step)).into_iter().max().unwrap_or(0)
    }

    /// A step's durations in the past runs that had it.
    fn past_of(&self, step: usize) -> impl Iterator<Item = StepDurations> {
        self.past.iter().filter_map(move |run| run.steps[step])
    }
}

/// Whether some step of a run has failed, and has not been tried again.
pub(crate) fn has_failed(run: &Run) -> bool {
    let runs = std::slice::from_ref(run);
    Timeline::of(run, &UsualSteps::at(runs, 0, &BTreeSet::new())).failed_step().is_some()
}

/// In order of name.
fn current_steps(timelines: &[Timeline]) -> Vec<&str> {
    // For each step, how many runs had it and the age of the newest.
    let mut seen = BTreeMap::<&str, (usize, usize)>::new();
    for (age, timeline) in timelines.iter().rev().enumerate() {
        timeline.steps().for_each(|(name, _)| seen.entry(name).or_insert((0, age)).0 += 1);
    }
    // The newest run may be under way, so the one before it counts as new too.
    seen.retain(|_, (runs, age)| *age <= 1 || *runs >= 2 && *age < RUNS_TO_RETIRE_A_STEP);
    seen.into_keys().collect()
}

/// The least of some times that `share` of them do not exceed; zero if there are none.
pub(crate) fn quantile(times: impl IntoIterator<Item = Millis>, share: f64) -> Millis {
    crate::estimate::quantile(times.into_iter().map(|time| time as f64), share) as Millis
}

//! Finds which steps each step waits for.
//!
//! What is stated for a step decides. Any other step comes after those that had always ended when
//! it started. Edges are added in order of their authority, and one that would close a cycle is left
//! out, so what a user says always holds.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::timeline::Timeline;
use super::usual::UsualSteps;
use super::{Step, quantile};
use crate::model::{Millis, Run, Status};

/// Where a dependency is from. The first has the most authority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = DependencyBasis)]
pub(crate) enum Basis {
    User,
    Config,
    Log,
    Learnt,
}

/// For some steps of a pipeline, the steps that a user or the config says they wait for.
pub(crate) type StatedOrder = BTreeMap<String, (Basis, Vec<String>)>;

/// A graph with no cycle, which knows each step's ancestors.
struct Graph {
    after: Vec<Vec<usize>>,
    /// `ancestors[step][other]` is whether `step` waits for `other`, directly or not.
    ancestors: Vec<Vec<bool>>,
}

/// Returns the steps, each after all that it waits for, and warnings.
pub(super) fn find(
    names: &[&str],
    history: &[Run],
    timelines: &[Timeline],
    usual: &UsualSteps,
    stated: &StatedOrder,
) -> (Vec<Step>, Vec<String>) {
    let places: HashMap<_, _> = names.iter().copied().zip(0..).collect();
    let (mut graph, mut warnings) = (Graph::new(names.len()), Vec::new());
    let mut bases = vec![Basis::Learnt; names.len()];

    let mut all_stated = stated_in_logs(history, usual);
    all_stated.extend(stated.clone());
    let mut all_stated: Vec<_> = all_stated.into_iter().collect();
    all_stated.sort_by_key(|(_, (basis, _))| *basis);
    for (name, (basis, after)) in all_stated {
        let Some(&step) = places.get(name.as_str()) else { continue };
        bases[step] = basis;
        for before in after {
            let flaw = match places.get(before.as_str()) {
                Some(before) if graph.add(*before, step) => continue,
                Some(_) => "which would make a cycle",
                None => "which recent runs do not have",
            };
            warnings.push(format!("{name:?} is said to come after {before:?}, {flaw}"));
        }
    }

    let spans = spans(names, timelines);
    let usual_start = |step: &usize| quantile(spans[*step].iter().flatten().map(|own| own.0), 0.5);
    let mut by_start: Vec<_> = (0..names.len()).collect();
    by_start.sort_by_cached_key(usual_start);
    let learnt = || by_start.iter().copied().filter(|step| bases[*step] == Basis::Learnt);
    for step in learnt() {
        // The latest come first, since they imply most of the others.
        for &before in by_start.iter().rev() {
            if !graph.ancestors[step][before] && always_follows(&spans[step], &spans[before]) {
                graph.add(before, step);
            }
        }
    }
    learnt().for_each(|step| graph.remove_implied(step));

    let order = graph.sorted(by_start);
    let new_places: HashMap<_, _> = order.iter().zip(0..).collect();
    let step = |old: &usize| {
        let mut after: Vec<_> = graph.after[*old].iter().map(|old| new_places[old]).collect();
        after.sort_unstable();
        Step { name: names[*old].into(), after, basis: bases[*old] }
    };
    (order.iter().map(step).collect(), warnings)
}

/// What the newest job of each step says. A name that is not of its run is of another pipeline, or
/// of a step that was skipped.
fn stated_in_logs(history: &[Run], usual: &UsualSteps) -> StatedOrder {
    let mut stated = StatedOrder::new();
    for run in history {
        let mut steps = HashMap::new();
        for job in &run.jobs {
            let step = usual.step_of(job);
            steps.extend(job.ids().chain([step]).map(|name| (name, step)));
        }
        for (step, jobs) in usual.jobs_by_step(run) {
            let lists: Vec<_> = jobs.iter().filter_map(|job| job.stated_after()).collect();
            let named = lists.iter().flatten().filter_map(|name| steps.get(name.as_str()));
            let after: Vec<_> = named.filter(|other| **other != step).map(|&s| s.into()).collect();
            match after.is_empty() && !lists.iter().any(Vec::is_empty) {
                true => stated.remove(step),
                false => stated.insert(step.into(), (Basis::Log, after)),
            };
        }
    }
    // A column that is empty in every row says nothing.
    if stated.values().all(|(_, after)| after.is_empty()) { StatedOrder::new() } else { stated }
}

/// In each run, when a step started and ended, counted from the run's submission.
type Spans = Vec<Option<(Millis, Millis)>>;

/// A step that is still running has not ended before anything.
fn spans(names: &[&str], timelines: &[Timeline]) -> Vec<Spans> {
    let span = |name, timeline: &Timeline| {
        let times = timeline.step(name)?;
        let end = if times.status == Status::Incomplete { Millis::MAX } else { times.end_ms };
        Some((times.start_ms? - timeline.submit_ms, end - timeline.submit_ms))
    };
    names.iter().map(|name| timelines.iter().map(|run| span(*name, run)).collect()).collect()
}

fn always_follows(step: &Spans, before: &Spans) -> bool {
    let mut both = step.iter().zip(before).filter_map(|(own, other)| own.zip(*other)).peekable();
    both.peek().is_some() && both.all(|((start, _), (_, end))| end <= start)
}

impl Graph {
    fn new(steps: usize) -> Self {
        Self { after: vec![Vec::new(); steps], ancestors: vec![vec![false; steps]; steps] }
    }

    /// Returns false, and adds nothing, if the edge would close a cycle.
    fn add(&mut self, before: usize, step: usize) -> bool {
        if before == step || self.ancestors[before][step] {
            return false;
        }
        if !self.ancestors[step][before] {
            let mut inherited = self.ancestors[before].clone();
            inherited[before] = true;
            for (other, own) in self.ancestors.iter_mut().enumerate() {
                if other == step || own[step] {
                    own.iter_mut().zip(&inherited).for_each(|(own, more)| *own |= more);
                }
            }
        } else if self.after[step].contains(&before) {
            return true;
        }
        self.after[step].push(before);
        true
    }

    fn remove_implied(&mut self, step: usize) {
        let direct = self.after[step].clone();
        self.after[step].retain(|one| !direct.iter().any(|other| self.ancestors[*other][*one]));
    }

    /// Keeps the order of `steps`, but for bringing forward what each waits for.
    fn sorted(&self, steps: Vec<usize>) -> Vec<usize> {
        let (mut order, mut placed) = (Vec::new(), vec![false; steps.len()]);
        let mut stack: Vec<_> = steps.into_iter().rev().collect();
        while let Some(&step) = stack.last() {
            let depth = stack.len();
            stack.extend(self.after[step].iter().filter(|before| !placed[**before]));
            if stack.len() == depth {
                stack.pop();
                order.extend((!std::mem::replace(&mut placed[step], true)).then_some(step));
            }
        }
        order
    }
}

//! The line that applies a recommendation, as a row of savings ends in.

use super::Target;
use super::exporter::Translation;
use super::subject::quoted;
use crate::model::slurm::ran_in_slurm;
use crate::model::{Job, nextflow};
use crate::sizing::{ContainerAdvice, ContainerSize, StepAdvice};
use crate::words::length;

/// The logs, other than Slurm's, from which an export can set a job's sizes.
const EXPORTED_SOURCES: [&str; 3] = ["spark", "jhist", nextflow::SOURCE];

/// What the step that holds most, of those with something to change, should ask for.
pub(crate) fn line_to_change(steps: Vec<StepAdvice>) -> Option<String> {
    let several = steps.len() > 1;
    let mut changing = changing(&steps);
    let (step, ours) = changing.next()?;
    let mut line = line_for(step, ours);
    if several {
        line = format!("{}: {line}", step.name);
    }
    Some(match changing.count() {
        0 => line,
        more => format!("{line} (and {more} more)"),
    })
}

/// The name and the line of every step that has something to change.
pub(crate) fn lines_to_change(steps: &[StepAdvice]) -> Vec<(String, String)> {
    changing(steps).map(|(step, ours)| (step.name.clone(), line_for(step, ours))).collect()
}

fn changing(steps: &[StepAdvice]) -> impl Iterator<Item = (&StepAdvice, String)> {
    steps.iter().filter_map(|step| Some((step, step.containers.iter().find_map(in_our_terms)?)))
}

fn line_for(step: &StepAdvice, ours: String) -> String {
    in_its_clusters_terms(step).unwrap_or_else(|| match has_an_export(step) {
        true => format!("{ours} (by hand; its export says why)"),
        false => ours,
    })
}

fn has_an_export(step: &StepAdvice) -> bool {
    let has_one = |job: &Job| ran_in_slurm(job) || EXPORTED_SOURCES.contains(&job.source.as_str());
    step.runs.iter().take(1).flatten().any(has_one)
}

/// What its export has that an export of the present sizes would not. None if no export has more.
fn in_its_clusters_terms(step: &StepAdvice) -> Option<String> {
    // Each target knows its own jobs, except Slurm, which would take any.
    let in_slurm = step.runs.first()?.iter().all(ran_in_slurm);
    let mut targets = Target::ALL.iter().filter(|target| target.is_slurm() == in_slurm);
    let line = targets.find_map(|target| {
        let ours = target.advise(step.clone(), true).ok()?;
        let separator = if ours.arguments.is_empty() { "; " } else { " " };
        let (mut ours, present) =
            (entries(ours), entries(target.advise(unchanged(step), true).ok()?));
        ours.retain(|entry| !present.contains(entry));
        (!ours.is_empty()).then(|| ours.join(separator))
    })?;
    Some(match step.containers[0].idle_cores().filter(|_| in_slurm) {
        Some((busy, allocated)) => format!("{line} (only {busy} of {allocated} CPUs busy)"),
        None => line,
    })
}

/// A shorter time limit saves nothing, so only a longer one counts as a change.
fn unchanged(step: &StepAdvice) -> StepAdvice {
    let mut step = step.clone();
    for advice in &mut step.containers {
        let time_ms = advice.recommended.time_ms.filter(|_| !needs_longer(advice));
        advice.recommended = ContainerSize { time_ms, ..advice.requested.clone() };
    }
    step
}

fn needs_longer(ContainerAdvice { requested, recommended, .. }: &ContainerAdvice) -> bool {
    requested.time_ms.is_some() && recommended.time_ms > requested.time_ms
}

/// Its options, each with its value, or else the lines of its file.
fn entries(Translation { arguments, text, .. }: Translation) -> Vec<String> {
    if arguments.is_empty() {
        return text.lines().map(|line| line.trim().into()).collect();
    }
    arguments.chunk_by(|_, next| !next.starts_with('-')).map(quoted).collect()
}

fn in_our_terms(advice: &ContainerAdvice) -> Option<String> {
    let ContainerAdvice { requested, recommended, evidence, .. } = advice;
    // A job that asks for no memory saves nothing by asking.
    let matters = requested.memory_mb.is_some() || evidence.memory_kills > 0;
    let memory = recommended.memory_mb.filter(|mb| matters && Some(*mb) != requested.memory_mb);
    let cores = recommended.vcores.filter(|cores| Some(*cores) != requested.vcores);
    let time = recommended.time_ms.filter(|_| needs_longer(advice));
    let pairs = [
        memory.map(|mb| format!("memory_mb={mb}")),
        cores.map(|cores| format!("vcores={cores}")),
        time.map(|millis| format!("time={}", length(millis))),
    ];
    pairs.into_iter().flatten().reduce(|first, second| format!("{first},{second}"))
}

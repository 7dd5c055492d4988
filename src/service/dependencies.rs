//! What pipelines and steps depend on. What a user has set replaces what the config says.

use std::collections::{BTreeMap, BTreeSet};

use super::{Config, Error, Result};
use crate::model::time::{MINUTE, SECOND};
use crate::model::{InvalidInput, Run, check_name};
use crate::plan::Links;
use crate::store::{Dependency, Tx};
use crate::workflow::{Basis, LinkEvidence, Stated, Workflow, check_acyclic};

/// A link is suggested from so many runs, and its candidates are found from the newest few.
const RUNS_TO_COMPARE: usize = 20;
const RUNS_TO_SEARCH: usize = 3;

/// Refuses a cycle among the config's dependencies.
pub(super) fn check(dependencies: &[Dependency]) -> Result<(), InvalidInput> {
    let mut graphs = BTreeMap::<_, Links>::new();
    for Dependency { pipeline, step, after } in dependencies {
        let name = step.as_ref().unwrap_or(pipeline);
        [pipeline, name]
            .into_iter()
            .chain(after)
            .try_for_each(|one| check_name("dependency", one))?;
        let graph = graphs.entry(step.as_ref().map(|_| pipeline)).or_default();
        graph.entry(name.clone()).or_default().extend(after.iter().cloned());
        check_acyclic(graph, name)?;
    }
    Ok(())
}

/// The confirmed links between pipelines. One in the config gives way if it closes a cycle with
/// those that users have set.
pub(crate) fn links(tx: &Tx, config: &Config) -> Result<Links> {
    let set: Links =
        tx.dependencies(None)?.into_iter().map(|one| (one.pipeline, one.after)).collect();
    let mut links = set.clone();
    let configured = config.dependencies.iter().filter(|one| one.step.is_none());
    for Dependency { pipeline, after, .. } in
        configured.filter(|one| !set.contains_key(&one.pipeline))
    {
        links.entry(pipeline.clone()).or_default().extend(after.iter().cloned());
        if !set.is_empty() && check_acyclic(&links, pipeline).is_err() {
            links.remove(pipeline);
        }
    }
    Ok(links)
}

pub(crate) fn stated(tx: &Tx, config: &Config, pipeline: &str) -> Result<Stated> {
    let mut order = BTreeMap::new();
    for Dependency { step, after, .. } in
        config.dependencies.iter().filter(|one| one.pipeline == pipeline)
    {
        let Some(step) = step else { continue };
        order.entry(step.clone()).or_insert((Basis::Config, Vec::new())).1.extend(after.clone());
    }
    let set = tx.dependencies(Some(pipeline))?.into_iter();
    order.extend(set.filter_map(|one| Some((one.step?, (Basis::User, one.after)))));
    Ok(Stated { order, optional: tx.optional_steps(pipeline)? })
}

/// As its newest runs show it.
pub(crate) fn workflow(tx: &Tx, config: &Config, pipeline: &str) -> Result<Workflow> {
    let history = tx.included_runs(pipeline, Workflow::RUNS)?;
    Workflow::learn(&history, &stated(tx, config, pipeline)?).map_err(Error::from)
}

/// The pipelines that this one seems to depend on, by name.
pub(crate) fn suggestions(tx: &Tx, pipeline: &str) -> Result<Vec<(String, LinkEvidence)>> {
    let runs = tx.included_runs(pipeline, RUNS_TO_COMPARE)?;
    let Some((first, last)) = runs.first().zip(runs.last()) else { return Ok(Vec::new()) };
    let mut candidates = BTreeSet::new();
    for run in runs.iter().rev().take(RUNS_TO_SEARCH) {
        let named = run.jobs.iter().filter_map(|job| job.stated_after()).flatten().collect();
        let ended = run.submit_ms() - LinkEvidence::SOON..run.start_ms() + MINUTE;
        candidates.extend(tx.pipelines_ending(run.start_ms(), ended, &named)?);
    }
    candidates.remove(pipeline);
    let mut found = Vec::new();
    for candidate in candidates {
        let theirs: Vec<Run> =
            tx.runs_around(&candidate, first.start_ms()..last.start_ms() + SECOND, 1)?;
        found.extend(LinkEvidence::of(&runs, &theirs).map(|evidence| (candidate, evidence)));
    }
    Ok(found)
}

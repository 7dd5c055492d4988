//! Links between pipelines: those that are confirmed, and those that the history suggests.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{Json, Path};
use super::use_case::Method::{Delete, Get, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::Command;
use crate::service::{Caller, Error, Result, Rights, Service, dependencies, names};
use crate::store::Tx;
use crate::workflow::{LinkEvidence, check_acyclic};

pub(super) const USE_CASES: &[&dyn Endpoint] =
    &[&GET_DEPENDENCIES, &SET_DEPENDENCIES, &RESET_DEPENDENCIES];

const MAX_AFTER: usize = 1000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct After {
    /// All that it waits for. It may be empty.
    pub after: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Dependencies)]
pub(crate) struct DependenciesView {
    pub pipeline: String,
    /// The pipelines that it is confirmed to depend on, and those that depend on it.
    pub after: Vec<String>,
    pub before: Vec<String>,
    /// Others that it seems to depend on. These are never used until they are confirmed.
    pub suggestions: Vec<Suggestion>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Suggestion {
    pub pipeline: String,
    pub evidence: LinkEvidence,
}

pub(crate) const GET_DEPENDENCIES: UseCase<Path<String>, DependenciesView> = UseCase {
    name: "get_dependencies",
    route: Route(Get, "/pipelines/{name}/dependencies"),
    rights: Rights::READ,
    about: "Get the pipelines that a pipeline depends on",
    reply: Success::Ok("Those that are confirmed, and those that its history suggests"),
    run: |service, _, Path(pipeline)| view(service, names::existing(&service.store, pipeline)?),
};

pub(crate) const SET_DEPENDENCIES: UseCase<(Path<String>, Json<After>), DependenciesView> =
    UseCase {
        name: "set_dependencies",
        route: Route(Put, "/pipelines/{name}/dependencies"),
        rights: Rights::WRITE,
        about: "Confirm the pipelines that a pipeline depends on\n\n\
            They get deadlines from its own, and its bookings go after theirs. A cycle is refused \
            with its path.",
        reply: Success::Ok("As they are now"),
        run: |service, by, (Path(pipeline), Json(After { after }))| {
            let existing = |name| names::existing(&service.store, name);
            let mut after = after.into_iter().map(existing).collect::<Result<Vec<_>>>()?;
            after.sort();
            after.dedup();
            set(service, by, existing(pipeline)?, Some(after))
        },
    };

pub(crate) const RESET_DEPENDENCIES: UseCase<Path<String>, DependenciesView> = UseCase {
    name: "reset_dependencies",
    route: Route(Delete, "/pipelines/{name}/dependencies"),
    rights: Rights::WRITE,
    about: "Take back what was confirmed of a pipeline\n\nWhat the config says of it holds again.",
    reply: Success::Ok("As they are now"),
    run: |service, by, Path(name)| set(service, by, names::resolve(&service.store, name)?, None),
};

/// Stores what a user has said of a pipeline or a step, with its entry in the audit log.
pub(super) fn save(
    tx: &Tx,
    service: &Service,
    by: &Caller,
    pipeline: &str,
    step: Option<&str>,
    after: Option<&Vec<String>>,
) -> Result<()> {
    if after.is_some_and(|after| after.len() > MAX_AFTER) {
        return Err(Error::invalid(format!("after may have {MAX_AFTER} names")));
    }
    tx.set_dependency(pipeline, step, after)?;
    let step = step.map(|step| format!(", step {step:?}")).unwrap_or_default();
    let what = after.map_or("as before".into(), |after| format!("after {after:?}"));
    Ok(tx.audit(
        service.clock.now(),
        &by.did("depend", format!("pipeline {pipeline:?}{step}: {what}")),
    )?)
}

fn set(
    service: &Service,
    by: &Caller,
    pipeline: String,
    after: Option<Vec<String>>,
) -> Result<DependenciesView> {
    let links = service.store.write(|tx| {
        let mut links = dependencies::links(tx, &service.config)?;
        links.insert(pipeline.clone(), after.clone().unwrap_or_default());
        check_acyclic(&links, &pipeline)?;
        save(tx, service, by, &pipeline, None, after.as_ref())?;
        dependencies::links(tx, &service.config)
    })?;
    service.engine.execute(by, Command::Link(links))?;
    service.monitor.look_again();
    view(service, pipeline)
}

fn view(service: &Service, pipeline: String) -> Result<DependenciesView> {
    service.store.read(|tx| {
        let mut links = dependencies::links(tx, &service.config)?;
        let after = links.remove(&pipeline).unwrap_or_default();
        links.retain(|_, theirs| theirs.contains(&pipeline));
        let mut suggestions = dependencies::suggestions(tx, &pipeline)?;
        suggestions.retain(|(name, _)| !after.contains(name) && !links.contains_key(name));
        let suggestions =
            suggestions.into_iter().map(|(pipeline, evidence)| Suggestion { pipeline, evidence });
        let before = links.into_keys().collect();
        Ok(DependenciesView { pipeline, after, before, suggestions: suggestions.collect() })
    })
}

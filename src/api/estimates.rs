//! Shows and pins estimates.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::page::{Page, PageQuery};
use super::request::{Path, Query};
use super::use_case::Method::{Delete, Get, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::estimate::{Estimate, Options};
use crate::model::Skyline;
use crate::service::{Caller, Error, Result, Rights, Service, names};
use crate::store::PipelineRow;

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&GET_ESTIMATE, &LIST_ESTIMATES, &PIN, &UNPIN];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = PipelineEstimate)]
pub(crate) struct EstimateView {
    pub pipeline: String,
    #[serde(flatten)]
    pub estimate: Estimate,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum EstimateEntry {
    Made(Box<EstimateView>),
    Missing {
        pipeline: String,
        /// Always null.
        skyline: Option<Skyline>,
        reason: String,
    },
}

pub(crate) const GET_ESTIMATE: UseCase<(Path<String>, Query<Options>), EstimateView> = UseCase {
    name: "get_estimate",
    route: Route(Get, "/pipelines/{name}/estimate"),
    rights: Rights::READ,
    about: "Get a pipeline's estimate\n\n\
            It is stored, and made again only when the history or the options change.",
    reply: Success::Ok("The skyline predicted for its next run"),
    run: |Service { estimator, store, .. }, _, (Path(pipeline), Query(options))| {
        let pipeline = names::resolve(store, pipeline)?;
        let estimate = estimator.estimate(&pipeline, &estimator.settings(&options)?)?;
        Ok(EstimateView { pipeline, estimate })
    },
};

pub(crate) const LIST_ESTIMATES: UseCase<(Query<Options>, Query<PageQuery>), Page<EstimateEntry>> =
    UseCase {
        name: "list_estimates",
        route: Route(Get, "/estimates"),
        rights: Rights::READ,
        about: "List every pipeline's estimate",
        reply: Success::Ok("With a reason for each pipeline that has none"),
        run: |Service { estimator, store, .. }, _, (Query(options), Query(page))| {
            let settings = estimator.settings(&options)?;
            let fetch = |from: String, limit| Ok(store.read(|tx| tx.pipelines(&from, limit))?);
            let Page { items, next } = page.fetch(|row: &PipelineRow| row.name.clone(), fetch)?;
            let names: Vec<_> = items.into_iter().map(|row| row.name).collect();
            let estimates = estimator.estimate_each(&names, &settings)?;
            let entries = names.into_iter().zip(estimates).map(|(name, made)| entry(name, made));
            Ok(Page { items: entries.collect::<Result<_>>()?, next })
        },
    };

pub(crate) const PIN: UseCase<(Path<String>, Query<Options>), EstimateView> = UseCase {
    name: "pin",
    route: Route(Put, "/pipelines/{name}/pin"),
    rights: Rights::WRITE,
    about: "Pin a pipeline's estimate\n\n\
            The estimate that these options give now is served and booked from here on, whatever \
            the history or the options, unless the bare LP is asked for.",
    reply: Success::Ok("The pinned estimate"),
    run: |service, by, (Path(pipeline), Query(options))| {
        let pipeline = names::resolve(&service.store, pipeline)?;
        let settings = service.estimator.settings(&options)?;
        let estimate =
            Estimate { pinned: true, ..service.estimator.unpinned(&pipeline, &settings)? };
        set_pinned(service, by, &pipeline, Some(&estimate))?;
        Ok(EstimateView { pipeline, estimate })
    },
};

pub(crate) const UNPIN: UseCase<Path<String>, ()> = UseCase {
    name: "unpin",
    route: Route(Delete, "/pipelines/{name}/pin"),
    rights: Rights::WRITE,
    about: "Unpin a pipeline's estimate",
    reply: Success::NoContent("It follows the history again"),
    run: |service, by, Path(pipeline)| {
        set_pinned(service, by, &names::resolve(&service.store, pipeline)?, None)
    },
};

fn entry(pipeline: String, estimate: Result<Estimate>) -> Result<EstimateEntry> {
    let reason = match estimate {
        Ok(estimate) => return Ok(EstimateEntry::Made(EstimateView { pipeline, estimate }.into())),
        Err(Error::NoEstimate { cause, .. }) => cause.to_string(),
        Err(Error::UnknownPipeline(_)) => "it has just been deleted".into(),
        Err(error) => return Err(error),
    };
    Ok(EstimateEntry::Missing { pipeline, skyline: None, reason })
}

fn set_pinned(
    service: &Service,
    by: &Caller,
    pipeline: &str,
    estimate: Option<&Estimate>,
) -> Result<()> {
    let action = if estimate.is_some() { "pin" } else { "unpin" };
    let change = by.did(action, format!("pipeline {pipeline:?}"));
    service.store.write(|tx| match tx.set_pinned(pipeline, estimate)? {
        true => Ok(tx.audit(service.clock.now(), &change)?),
        false => Err(Error::UnknownPipeline(pipeline.into())),
    })
}

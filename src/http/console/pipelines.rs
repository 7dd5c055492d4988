//! The pages of pipelines, and their forms.

use actix_web::web::{self, Form, ServiceConfig};
use actix_web::{get, post};
use serde::Deserialize;

use super::replies::{PageReply, Viewer, go_to};
use crate::api::backtest::{BACKTEST, BacktestOptions};
use crate::api::booking::{KeyHeader, RESERVE};
use crate::api::calendar::{self, GET_PLAN, WhichPlan};
use crate::api::estimates::GET_ESTIMATE;
use crate::api::exports::{EXPORT, WhatToExport};
use crate::api::history::{self, CHANGE_RUN, GET_PIPELINE, RunChange, ScheduleOptions};
use crate::api::reservations::{LIST_RESERVATIONS, WhichReservations};
use crate::api::{DryRun, Json, PageQuery, Path, Query};
use crate::console::reserve::{self, Preview};
use crate::console::{HtmlPage, import, pipeline, pipelines, plan, reports};
use crate::engine::EngineError;
use crate::estimate::Options;
use crate::export::Target;
use crate::http::state::Shared;
use crate::model::time::Zone;
use crate::plan::CalendarError;
use crate::service::{Caller, Error, Result, Service, names};

const MAX_RUNS: usize = 500;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((list, show, send_form, exclude, backtest));
}

#[get("/")]
async fn list(
    state: Shared,
    viewer: Viewer,
    query: web::Query<pipelines::PipelineListQuery>,
) -> PageReply {
    let found = state.run(|service| service.summariser.summaries()).await?;
    viewer.show(match found.all.is_empty() {
        true => import::page(true, None),
        false => pipelines::page(found, &query, &viewer.0),
    })
}

#[get("/pipeline")]
async fn show(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(query): web::Query<pipeline::PipelineQuery>,
) -> PageReply {
    let zone = viewer.0.clone();
    viewer.show(state.run(move |service| page(service, &by, query, None, &zone)).await?)
}

/// Books and goes to the plan, or else shows the page again with a preview or a refusal.
#[post("/pipeline")]
async fn send_form(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(query): web::Query<pipeline::PipelineQuery>,
    Form(form): Form<reserve::Form>,
) -> PageReply {
    let zone = viewer.0.clone();
    let sent = state.run(move |service| {
        let request = form.request(&query, &zone).map_err(Error::invalid);
        let outcome = match request.and_then(|request| {
            RESERVE.call(service, &by, (DryRun(!form.book), Json(request), KeyHeader::default()))
        }) {
            Ok(booked) if form.book => return Ok(Ok(plan::PlanQuery::showing(&booked, &zone))),
            Ok(booked) => {
                let (from, to) = (Some(booked.current.arrival), Some(booked.current.deadline));
                let which = WhichPlan { queue: Some(booked.queue.clone()), label: None, from, to };
                Preview::Fits(booked.into(), GET_PLAN.call(service, &by, Query(which))?.into())
            }
            Err(Error::Engine(EngineError::Calendar(CalendarError::NoRoom(why)))) => {
                Preview::NoRoom(why)
            }
            Err(error) => Preview::Invalid(error.to_string()),
        };
        page(service, &by, query, Some((form, outcome)), &zone).map(Err)
    });
    sent.await?.map_or_else(|page| viewer.show(page), |plan| go_to(plan.link() + "#"))
}

#[derive(Deserialize)]
struct Exclusion {
    run: String,
    excluded: bool,
}

#[post("/exclude")]
async fn exclude(
    state: Shared,
    by: Caller,
    query: web::Query<pipeline::PipelineQuery>,
    web::Query(which): web::Query<Exclusion>,
) -> PageReply {
    let change = Json(RunChange { excluded: which.excluded });
    state.call(by, &CHANGE_RUN, (Path(query.name.clone()), Path(which.run), change)).await?;
    go_to(query.to("/pipeline", "runs"))
}

#[get("/backtest")]
async fn backtest(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(query): web::Query<pipeline::PipelineQuery>,
) -> PageReply {
    let options = Options { confidence: query.confidence, ..Options::default() };
    let which = BacktestOptions { pipeline: Some(query.name), runs: None };
    let found = state.call(by, &BACKTEST, (Query(which), Query(options))).await?;
    viewer.show(reports::backtest(&found, Vec::new()))
}

fn page(
    service: &Service,
    by: &Caller,
    query: pipeline::PipelineQuery,
    sent: Option<(reserve::Form, Preview)>,
    zone: &Zone,
) -> Result<HtmlPage> {
    let view = gather(service, by, query)?;
    let (form, outcome) = sent.unzip();
    let now = service.clock.now();
    let form = form.unwrap_or_else(|| reserve::Form::new(&view, now, zone));
    let plans = calendar::plans(service)?.into_iter();
    let queues: Vec<_> =
        plans.filter_map(|(queue, label)| label.is_none().then_some(queue)).collect();
    Ok(pipeline::page(&view, form.draw(&view, &queues, outcome, zone, now), zone))
}

fn gather(
    service: &Service,
    by: &Caller,
    mut query: pipeline::PipelineQuery,
) -> Result<pipeline::PipelinePage> {
    query.name = names::resolve(&service.store, query.name)?;
    let name = &query.name;
    let pipeline =
        GET_PIPELINE.call(service, by, (Path(name.clone()), Query(ScheduleOptions::default())))?;
    let runs = history::newest_runs(
        &service.store,
        name,
        query.runs.unwrap_or(pipeline::RUNS).clamp(1, MAX_RUNS),
    )?;
    let with = |confidence| Options { confidence, ..Options::default() };
    let options = with(query.confidence);
    let estimate_with =
        |options| GET_ESTIMATE.call(service, by, (Path(name.clone()), Query(options)));
    let estimate = match estimate_with(options.clone()) {
        Err(Error::NoEstimate { cause, .. }) => Err(cause.to_string()),
        outcome => Ok(outcome?.estimate),
    };
    let prices = pipeline::CONFIDENCES.into_iter().filter(|_| estimate.is_ok());
    let prices = prices.map(|share| Ok(estimate_with(with(Some(share)))?.estimate));

    let has_user = runs.first().is_some_and(|run| run.jobs[0].job.user.is_some());
    let due = pipeline.schedule.as_ref().map(|schedule| schedule.upcoming);
    let export = |&target: &Target| {
        let arrival = due.filter(|_| has_user || !target.books_for_a_user());
        let what = WhatToExport { pipeline: Some(name.clone()), arrival, ..target.into() };
        EXPORT.call(service, by, (Query(what), Query(options.clone()))).ok()
    };
    let which = WhichReservations { pipeline: Some(name.clone()), ..WhichReservations::default() };
    Ok(pipeline::PipelinePage {
        confidence: service.estimator.settings(&options)?.confidence,
        prices: prices.collect::<Result<_>>()?,
        reservations: LIST_RESERVATIONS
            .call(service, by, (Query(which), Query(PageQuery::first(5))))?
            .items,
        exports: Target::ALL.iter().filter_map(export).collect(),
        query,
        pipeline,
        runs,
        estimate,
    })
}

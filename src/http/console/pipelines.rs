//! The pages of pipelines, and their forms.

use actix_web::web::{Form, Query, ServiceConfig};
use actix_web::{get, post};
use serde::Deserialize;

use super::{Reply, Viewer, go_to};
use crate::console::reserve::{self, Outcome};
use crate::console::{Page, import, pipeline, pipelines, plan, reports};
use crate::engine::Refusal;
use crate::estimate::Options;
use crate::export::Target;
use crate::http::{Shared, call};
use crate::model::RunId;
use crate::model::time::Zone;
use crate::plan::Denial;
use crate::service::{
    BacktestOptions, Caller, Error, PageQuery, Result, RunChange, ScheduleOptions, Service,
    WhatToExport, WhichPlan, WhichReservations, now,
};

const MAX_RUNS: usize = 500;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((list, show, send_form, exclude, backtest));
}

#[get("/")]
async fn list(state: Shared, viewer: Viewer, query: Query<pipelines::Query>) -> Reply {
    let service = state.service.clone();
    let found = call(&state, move |_| service.summaries()).await?;
    viewer.show(match found.all.is_empty() {
        true => import::page(true, None),
        false => pipelines::page(found, &query, &viewer.0),
    })
}

#[get("/pipeline")]
async fn show(state: Shared, viewer: Viewer, Query(query): Query<pipeline::Query>) -> Reply {
    let zone = viewer.0.clone();
    viewer.show(call(&state, move |service| page(service, query, None, &zone)).await?)
}

/// Books and goes to the plan, or else shows the page again with a preview or a refusal.
#[post("/pipeline")]
async fn send_form(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    Query(query): Query<pipeline::Query>,
    Form(form): Form<reserve::Form>,
) -> Reply {
    let zone = viewer.0.clone();
    let sent = call(&state, move |service| {
        let request = form.request(&query, &zone).map_err(Error::Invalid);
        let outcome = match request
            .and_then(|request| service.reserve(&by, None, request, !form.book))
        {
            Ok((booked, _)) if form.book => return Ok(Ok(plan::Query::showing(&booked, &zone))),
            Ok((booked, _)) => {
                let (from, to) = (Some(booked.current.arrival), Some(booked.current.deadline));
                let which = WhichPlan { queue: Some(booked.queue.clone()), label: None, from, to };
                Outcome::Fits(booked.into(), service.plan(which)?.into())
            }
            Err(Error::Refused(Refusal::Denied(Denial::NoRoom(why)))) => Outcome::NoRoom(why),
            Err(error) => Outcome::Invalid(error.to_string()),
        };
        page(service, query, Some((form, outcome)), &zone).map(Err)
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
    query: Query<pipeline::Query>,
    Query(which): Query<Exclusion>,
) -> Reply {
    let id = RunId { pipeline: query.name.clone(), run: which.run };
    call(&state, move |service| {
        service.change_run(&by, &id, &RunChange { excluded: which.excluded })
    })
    .await?;
    go_to(query.to("/pipeline", "runs"))
}

#[get("/backtest")]
async fn backtest(state: Shared, viewer: Viewer, Query(query): Query<pipeline::Query>) -> Reply {
    let options = Options { confidence: query.confidence, ..Options::default() };
    let which = BacktestOptions { pipeline: Some(query.name), runs: None };
    let found = call(&state, move |service| service.backtest(&which, &options)).await?;
    viewer.show(reports::backtest(&found, Vec::new()))
}

fn page(
    service: &Service,
    query: pipeline::Query,
    sent: Option<(reserve::Form, Outcome)>,
    zone: &Zone,
) -> Result<Page> {
    let view = gather(service, query)?;
    let (form, outcome) = sent.unzip();
    let form = form.unwrap_or_else(|| reserve::Form::new(&view, now(), zone));
    let plans = service.plans()?.into_iter();
    let queues: Vec<_> =
        plans.filter_map(|(queue, label)| label.is_none().then_some(queue)).collect();
    Ok(pipeline::page(&view, form.draw(&view, &queues, outcome, zone), zone))
}

fn gather(service: &Service, query: pipeline::Query) -> Result<pipeline::View> {
    let name = &query.name;
    let pipeline = service.pipeline(name, &ScheduleOptions::default())?;
    let runs =
        service.newest_runs(name, query.runs.unwrap_or(pipeline::RUNS).clamp(1, MAX_RUNS))?;
    let with = |confidence| Options { confidence, ..Options::default() };
    let options = with(query.confidence);
    let estimate = match service.estimate(name, &options) {
        Err(Error::NoEstimate { cause, .. }) => Err(cause.to_string()),
        outcome => Ok(outcome?.estimate),
    };
    let prices = pipeline::CONFIDENCES.into_iter().filter(|_| estimate.is_ok());
    let prices = prices.map(|share| Ok(service.estimate(name, &with(Some(share)))?.estimate));

    // Slurm can be asked to reserve only if the runs say for whom.
    let has_user = runs.first().is_some_and(|run| run.jobs[0].job.user.is_some());
    let due = pipeline.schedule.as_ref().map(|schedule| schedule.upcoming);
    let export = |target: Target| {
        let arrival = due.filter(|_| has_user || target != Target::Slurm);
        let what = WhatToExport { pipeline: Some(name.clone()), arrival, ..target.into() };
        service.export(what, &options).ok()
    };
    let which = WhichReservations { pipeline: Some(name.clone()), ..WhichReservations::default() };
    Ok(pipeline::View {
        confidence: service.settings(&options)?.confidence,
        prices: prices.collect::<Result<_>>()?,
        reservations: service.reservations(&which, &PageQuery::first(5))?.items,
        exports: Target::ALL.into_iter().filter_map(export).collect(),
        query,
        pipeline,
        runs,
        estimate,
    })
}

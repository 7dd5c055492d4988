//! The page of one pipeline, and its forms.

use actix_web::web::{self, Form, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use serde::Deserialize;

use super::replies::{PageReply, go_to, respond, show};
use crate::api::backtest::{BACKTEST, BacktestOptions};
use crate::api::booking::{self, KeyHeader, RESERVE};
use crate::api::calendar::{self, GET_PLAN, WhichPlan};
use crate::api::deadlines::{DeadlineView, GET_DEADLINE, WhichRecord};
use crate::api::delays::{EXPLAIN_DELAY, WhichRun};
use crate::api::estimates::GET_ESTIMATE;
use crate::api::exports::{EXPORT, WhatToExport};
use crate::api::history::{
    self, CHANGE_RUN, GET_PIPELINE, PipelineView, RunChange, ScheduleOptions,
};
use crate::api::recommendations::{self, RecommendOptions};
use crate::api::reservations::{LIST_RESERVATIONS, WhichReservations};
use crate::api::steps::GET_STEPS;
use crate::api::{DryRun, Json, PageQuery, Path, Query};
use crate::console::pipeline::{self, PipelinePage, PipelineQuery};
use crate::console::reserve::{self, Preview};
use crate::console::{HtmlPage, Viewer, plan, reports};
use crate::engine::EngineError;
use crate::estimate::Options;
use crate::export::{Target, lines_to_change};
use crate::http::state::Shared;
use crate::plan::CalendarError;
use crate::service::{Caller, Error, Result, Service, names};
use crate::workflow::Verdict;

const RESERVATIONS_SHOWN: usize = 5;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((show_pipeline, send_form, exclude, backtest));
}

#[get("/pipeline")]
async fn show_pipeline(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(query): web::Query<PipelineQuery>,
) -> PageReply {
    show(&state, viewer, move |service, viewer| page(service, &by, query, None, viewer)).await
}

/// Books and goes to the plan, or else shows the page again with a preview or a refusal.
#[post("/pipeline")]
async fn send_form(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(query): web::Query<PipelineQuery>,
    Form(form): Form<reserve::Form>,
) -> PageReply {
    let own = viewer.clone();
    let sent = state.run(move |service| {
        let schedule = describe(service, &by, &query.name)?.schedule;
        let request = form.request(&query, schedule.as_ref(), &own.zone).map_err(Error::invalid);
        let outcome = match request.and_then(|request| {
            let request = booking::at_most_once(service, &by, request)?;
            RESERVE.call(service, &by, (DryRun(!form.book), Json(request), KeyHeader::default()))
        }) {
            Ok(booked) if booked.is_new => {
                return Ok(Ok(plan::PlanQuery::showing(&booked, &own.zone)));
            }
            Ok(earlier) if earlier.id.is_some() => Preview::AlreadyBooked(earlier.into()),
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
        page(service, &by, query, Some((form, outcome)), &own).map(Err)
    });
    match sent.await? {
        Ok(plan) => go_to(plan.link() + "#"),
        Err(page) => Ok(respond(HttpResponse::Ok(), page, &viewer)),
    }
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
    query: web::Query<PipelineQuery>,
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
    web::Query(query): web::Query<PipelineQuery>,
) -> PageReply {
    let options = query.options();
    let which = BacktestOptions { pipeline: Some(query.name), runs: None };
    show(&state, viewer, move |service, _| {
        let found = BACKTEST.call(service, &by, (Query(which), Query(options)))?;
        Ok(reports::backtest(&found, Vec::new()))
    })
    .await
}

fn page(
    service: &Service,
    by: &Caller,
    query: PipelineQuery,
    sent: Option<(reserve::Form, Preview)>,
    viewer: &Viewer,
) -> Result<HtmlPage> {
    let view = gather(service, by, query)?;
    let (form, outcome) = sent.unzip();
    let (now, zone) = (service.clock.now(), &viewer.zone);
    let plans = calendar::plans(service)?.into_iter();
    let queues: Vec<_> =
        plans.filter_map(|(queue, label)| label.is_none().then_some(queue)).collect();
    let form = form.unwrap_or_else(|| reserve::Form::new(&view, now, zone));
    Ok(pipeline::page(&view, form.draw(&view, &queues, outcome, zone, now), viewer))
}

fn describe(service: &Service, by: &Caller, name: &str) -> Result<PipelineView> {
    GET_PIPELINE.call(service, by, (Path(name.into()), Query(ScheduleOptions::default())))
}

fn gather(service: &Service, by: &Caller, mut query: PipelineQuery) -> Result<PipelinePage> {
    query.name = names::resolve(&service.store, query.name)?;
    let (name, path) = (&query.name, || Path(query.name.clone()));
    let pipeline = describe(service, by, name)?;
    let runs_from = |skipped| history::newest_runs(&service.store, name, skipped, pipeline::RUNS);
    let newest = runs_from(0)?;

    // The chart, the prices and the exports are all for the run that is due next.
    let due = pipeline.schedule.as_ref().map(|schedule| schedule.upcoming);
    let with = |confidence| Options { confidence, at: due, ..query.options() };
    let options = with(query.confidence);
    let estimate_with = |options| GET_ESTIMATE.call(service, by, (path(), Query(options)));
    let estimate = match estimate_with(options.clone()) {
        Err(Error::NoEstimate { cause, .. }) => Err(cause.to_string()),
        outcome => Ok(outcome?.estimate),
    };
    let prices = pipeline::CONFIDENCES.into_iter().filter(|_| estimate.is_ok());
    let prices = prices.map(|share| Ok(estimate_with(with(Some(share)))?.estimate));
    let has_user = newest.first().is_some_and(|run| run.jobs[0].job.user.is_some());
    let export = |&target: &Target| {
        let arrival = due.filter(|_| estimate.is_ok() && (has_user || !target.books_for_a_user()));
        let what = WhatToExport { pipeline: Some(name.clone()), arrival, ..target.into() };
        EXPORT.call(service, by, (Query(what), Query(options.clone()))).ok()
    };

    let deadline = match GET_DEADLINE.call(service, by, (path(), Query(WhichRecord::default()))) {
        Err(Error::NoDeadline(_)) => None,
        outcome => Some(outcome?),
    };
    let explain = |run| {
        let delay = EXPLAIN_DELAY.call(service, by, (path(), Query(WhichRun { run: Some(run) })));
        delay.map_err(|error| error.to_string())
    };
    let which = WhichReservations { pipeline: Some(name.clone()), ..WhichReservations::default() };
    let reservations = (Query(which), Query(PageQuery::first(RESERVATIONS_SHOWN)));
    let sizing = RecommendOptions::default().settings(service)?;
    let settings = service.estimator.settings(&options)?;
    let (recommendation, advice) = recommendations::advice_by_step(service, name, &sizing)?;
    Ok(PipelinePage {
        confidence: settings.confidence,
        is_right_sized: settings.right_size,
        prices: prices.collect::<Result<_>>()?,
        reservations: LIST_RESERVATIONS.call(service, by, reservations)?,
        exports: Target::ALL.iter().filter_map(export).collect(),
        changes: lines_to_change(&advice),
        recommendation,
        steps: GET_STEPS.call(service, by, path()).map_err(|error| error.to_string()),
        delay: query.why.clone().or(deadline.as_ref().and_then(newest_late)).map(explain),
        older: (query.skipped > 0).then(|| runs_from(query.skipped)).transpose()?,
        query,
        pipeline,
        newest,
        estimate,
        deadline,
    })
}

fn newest_late(deadline: &DeadlineView) -> Option<String> {
    let mut all = deadline.occurrences.iter();
    all.rfind(|one| matches!(one.result, Some(Verdict::Late | Verdict::Failed)))?.run.clone()
}

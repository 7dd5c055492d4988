//! Deadlines that book nothing, and each pipeline's record against its own.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page::{Page, PageQuery};
use super::repeat::Repeat;
use super::request::{Json, Path, Query};
use super::use_case::Method::{Delete, Get, Put};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::model::time::{HOUR, Timestamp};
use crate::model::{Millis, Recurrence, ReservationId, Window};
use crate::plan::PlanEventKind;
use crate::service::observed::{self, LiveRuns, Observed};
use crate::service::{
    Caller, Error, Result, Rights, Service, deadlines, dependencies, monitor, names,
};
use crate::store::DeadlineState;
use crate::words::length;
use crate::workflow::{Occurrence, Verdict, quantile};

pub(super) const USE_CASES: &[&dyn Endpoint] =
    &[&LIST_DEADLINES, &GET_DEADLINE, &SET_DEADLINE, &REMOVE_DEADLINE];

const DEFAULT_LAST: usize = 30;
const MAX_LAST: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
pub(crate) struct WhichRecord {
    /// How many occurrences to judge, back from the newest logs (default: 30)
    #[arg(long, value_name = "N")]
    #[param(minimum = 1, maximum = 1000)]
    pub last: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Deadline)]
pub(crate) struct DeadlineView {
    pub pipeline: String,
    /// Null if it has only a deadline from downstream.
    pub repeat: Option<Recurrence>,
    /// The pipelines downstream that give it deadlines.
    pub needed_by: Vec<String>,
    pub record: DeadlineRecord,
    /// The first occurrence whose deadline is still to come.
    pub next: Option<DueView>,
    /// Those of the record, oldest first. Lists leave them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub occurrences: Vec<DueView>,
    /// Why it may not mean what was intended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct DeadlineRecord {
    pub met: usize,
    pub late: usize,
    pub failed: usize,
    pub missing: usize,
    /// Their deadlines have passed, and their logs are not here.
    pub unknown: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = DueOccurrence)]
pub(crate) struct DueView {
    pub arrival: Timestamp,
    pub deadline: Timestamp,
    /// The pipeline downstream that the deadline is from.
    pub needed_by: Option<String>,
    /// Null until it is known.
    pub result: Option<Verdict>,
    /// The run that completed it, or else its newest.
    pub run: Option<String>,
    pub finish: Option<Timestamp>,
    /// How it went or how it stands, in words. Null if nothing is known.
    pub detail: Option<String>,
    /// Only while it is open, and its logs are here.
    pub risk: Option<RiskView>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Risk)]
pub(crate) struct RiskView {
    pub at_risk: bool,
    /// Of missing the deadline.
    pub chance: f64,
    pub expected_finish: Timestamp,
    pub cause: String,
    /// How far the logs that it is from reach.
    pub as_of: Timestamp,
}

pub(crate) const LIST_DEADLINES: UseCase<
    (Query<WhichRecord>, Query<PageQuery>),
    Page<DeadlineView>,
> = UseCase {
    name: "list_deadlines",
    route: Route(Get, "/deadlines"),
    rights: Rights::READ,
    about: "List each pipeline's record against its deadline",
    reply: Success::Ok("In order of name"),
    run: |service, _, (Query(which), Query(page))| {
        let all = service
            .store
            .read(|tx| deadlines::pipelines(tx, &dependencies::links(tx, &service.config)?))?;
        let fetch = |from: String, limit| {
            Ok(all.range(from..).map(|(name, _)| name.clone()).take(limit).collect())
        };
        let live = observed::live_runs(service)?;
        page.fetch(String::clone, fetch)?.try_map(|name| {
            Ok(DeadlineView { occurrences: Vec::new(), ..view(service, name, &live, &which)? })
        })
    },
};

pub(crate) const GET_DEADLINE: UseCase<(Path<String>, Query<WhichRecord>), DeadlineView> =
    UseCase {
        name: "get_deadline",
        route: Route(Get, "/pipelines/{name}/deadline"),
        rights: Rights::READ,
        about: "Get a pipeline's record against its deadline\n\n\
            It is worked out from the runs each time, so logs that arrive late correct it.",
        reply: Success::Ok("With each occurrence, and the risk of the one that is open"),
        run: |service, _, (Path(pipeline), Query(which))| {
            let pipeline = names::resolve(&service.store, pipeline)?;
            view(service, pipeline, &observed::live_runs(service)?, &which)
        },
    };

pub(crate) const SET_DEADLINE: UseCase<(Path<String>, Json<Repeat>), DeadlineView> = UseCase {
    name: "set_deadline",
    route: Route(Put, "/pipelines/{name}/deadline"),
    rights: Rights::WRITE,
    about: "Set a pipeline's deadline\n\n\
            Nothing is booked. Its runs are judged against it from any cluster, past ones too.",
    reply: Success::Ok("With the record of its past runs"),
    run: |service, by, (Path(pipeline), Json(repeat))| {
        let pipeline = names::existing(&service.store, pipeline)?;
        // A fixed period counts from the newest run, since that shows when the runs come.
        let newest = service.store.read(|tx| tx.submissions(&pipeline, 1))?.pop();
        let from = newest.filter(|_| repeat.every.is_some()).unwrap_or(service.clock.now());
        let mut warnings = Vec::new();
        let recurrence =
            repeat.recurrence(service, Some(&pipeline), Timestamp(from), &mut warnings)?;
        recurrence.check()?;
        save(service, by, &pipeline, Some(&recurrence))?;
        let view =
            GET_DEADLINE.call(service, by, (Path(pipeline), Query(WhichRecord::default())))?;
        Ok(DeadlineView { warnings: [warnings, view.warnings].concat(), ..view })
    },
};

pub(crate) const REMOVE_DEADLINE: UseCase<Path<String>, ()> = UseCase {
    name: "remove_deadline",
    route: Route(Delete, "/pipelines/{name}/deadline"),
    rights: Rights::WRITE,
    about: "Remove a pipeline's deadline",
    reply: Success::NoContent("It has none of its own now"),
    run: |service, by, Path(pipeline)| {
        let pipeline = names::resolve(&service.store, pipeline)?;
        service
            .store
            .read(|tx| tx.deadline(&pipeline))?
            .ok_or(Error::NoDeadline(pipeline.clone()))?;
        save(service, by, &pipeline, None)
    },
};

/// How one pipeline's deadlines, its bookings' included, have gone of late.
#[derive(Default)]
pub(crate) struct RecentDeadlines {
    pub at_risk: bool,
    pub results: BTreeMap<Verdict, u64>,
    pub last_missed_ms: Option<Millis>,
}

/// As they were last looked at, by pipeline.
pub(crate) fn recent(service: &Service) -> Result<BTreeMap<String, RecentDeadlines>> {
    let (now, mut all) = (service.clock.now(), BTreeMap::<_, RecentDeadlines>::new());
    for (pipeline, _, state) in
        service.store.read(|tx| tx.all_deadline_states(now - monitor::REMEMBERED))?
    {
        let own = all.entry(pipeline).or_default();
        own.at_risk |= state.at_risk && state.deadline_ms > now;
        state.result.into_iter().for_each(|result| *own.results.entry(result).or_default() += 1);
        own.last_missed_ms = own.last_missed_ms.max(state.missed.then_some(state.deadline_ms));
    }
    Ok(all)
}

/// A pipeline whose open deadline is at risk, or else that has lately missed one.
pub(crate) struct DeadlineAlert {
    pub pipeline: String,
    pub deadline: Timestamp,
    pub missed: bool,
    /// As its event gave it.
    pub cause: Option<String>,
}

/// Those at risk first, the soonest due first. Then the misses, the newest first.
pub(crate) fn alerts(service: &Service) -> Result<Vec<DeadlineAlert>> {
    let now = service.clock.now();
    service.store.read(|tx| {
        let mut states = tx.all_deadline_states(now - monitor::REMEMBERED)?;
        states.retain(|(.., state)| state.missed || (state.at_risk && state.deadline_ms > now));
        states.sort_by_key(|(.., state)| (state.missed, state.deadline_ms.abs_diff(now)));
        let mut seen = BTreeSet::new();
        states.retain(|(pipeline, ..)| seen.insert(pipeline.clone()));
        let mut all = Vec::new();
        for (pipeline, (arrival_ms, _), DeadlineState { deadline_ms, missed, .. }) in states {
            let kind = if missed { PlanEventKind::DeadlineMissed } else { PlanEventKind::AtRisk };
            let cause = tx.last_detail_of_pipeline(&pipeline, kind, arrival_ms)?;
            all.push(DeadlineAlert { pipeline, deadline: Timestamp(deadline_ms), missed, cause });
        }
        Ok(all)
    })
}

fn save(service: &Service, by: &Caller, pipeline: &str, new: Option<&Recurrence>) -> Result<()> {
    let (now, what) = (service.clock.now(), new.map_or("none".into(), ToString::to_string));
    service.store.write(|tx| {
        tx.set_deadline(pipeline, new, now)?;
        tx.audit(now, &by.did("deadline", format!("pipeline {pipeline:?}: {what}")))
    })?;
    service.monitor.look_again();
    Ok(())
}

fn view(
    service: &Service,
    pipeline: String,
    live: &LiveRuns,
    which: &WhichRecord,
) -> Result<DeadlineView> {
    let (now, last) = (service.clock.now(), which.last.unwrap_or(DEFAULT_LAST));
    if !(1..=MAX_LAST).contains(&last) {
        return Err(Error::invalid(format!("last is {last}; expected 1 to {MAX_LAST}")));
    }
    service.store.read(|tx| {
        let deadlines = deadlines::of(tx, &service.config, &pipeline, now)?;
        let timed = deadlines.0.get(&pipeline).ok_or(Error::NoDeadline(pipeline.clone()))?;
        let past = deadlines::past(tx, &deadlines, &pipeline, last, now)?;
        let next = deadlines.next(&pipeline, now);
        let from = past.iter().chain(&next).map(|one| one.submissions.start).min().unwrap_or(now);
        let mut seen =
            Observed::load(tx, &service.config, &pipeline, from..Millis::MAX, live, now)?;
        next.iter()
            .try_for_each(|next| seen.look_upstream(tx, &service.config, &pipeline, next, live))?;
        let states = tx.deadline_states(&pipeline, now)?;
        let view = |occurrence: &Occurrence| {
            let found = seen.judge(occurrence);
            let delays = || seen.arrival_delays(&timed.recurrence, 0..occurrence.submissions.start);
            let is_open = (occurrence.arrival_ms..occurrence.deadline_ms).contains(&now);
            let state = states.get(&(occurrence.arrival_ms, ReservationId::NONE));
            let risk = is_open.then(|| seen.risk(occurrence, &found, &delays())).flatten();
            DueView {
                arrival: Timestamp(occurrence.arrival_ms),
                deadline: Timestamp(occurrence.deadline_ms),
                needed_by: occurrence.needed_by.clone(),
                result: found.verdict,
                finish: found.finish_ms.map(Timestamp),
                detail: (found.verdict.is_some() || found.run.is_some())
                    .then(|| found.describe(occurrence.deadline_ms)),
                risk: risk.map(|risk| RiskView {
                    at_risk: risk.warrants_warning(state.is_some_and(|state| state.at_risk)),
                    chance: risk.chance,
                    expected_finish: Timestamp(risk.end_ms),
                    cause: risk.cause,
                    as_of: Timestamp(found.known_until.unwrap_or(now)),
                }),
                run: found.run,
            }
        };
        let mut occurrences: Vec<_> = past.iter().map(view).collect();
        occurrences.retain(|one| one.result.is_some() || one.deadline.0 <= now);
        let count = |result| occurrences.iter().filter(|one| one.result == result).count();
        Ok(DeadlineView {
            repeat: timed.has_own_deadline.then(|| timed.recurrence.clone()),
            needed_by: timed.downstream.clone(),
            record: DeadlineRecord {
                met: count(Some(Verdict::Met)),
                late: count(Some(Verdict::Late)),
                failed: count(Some(Verdict::Failed)),
                missing: count(Some(Verdict::Missing)),
                unknown: count(None),
            },
            next: next.as_ref().map(view),
            occurrences,
            warnings: doubts(&timed.recurrence, &past, &seen),
            pipeline: pipeline.clone(),
        })
    })
}

/// The ways in which a deadline may be met too easily.
fn doubts(recurrence: &Recurrence, past: &[Occurrence], seen: &Observed) -> Vec<String> {
    let window = quantile(past.iter().map(|one| one.deadline_ms - one.arrival_ms), 0.5);
    let runs = quantile(past.iter().map(|one| one.runs(&seen.history).len() as Millis), 0.5);
    let is_by_clock = matches!(recurrence.window, Some(Window::By(_)));
    let wraps = (is_by_clock && window > 18 * HOUR).then(|| {
        let (zone, window) = (&recurrence.timezone, length(window));
        format!("that time in {zone} comes {window} after it arrives; if it is a local time, give the timezone")
    });
    let several = (runs > 1).then(|| {
        format!("it runs {runs} times for each deadline, which the first complete run meets")
    });
    wraps.into_iter().chain(several).collect()
}

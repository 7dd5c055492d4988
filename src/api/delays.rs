//! Explains why a run ended later than usual.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::request::{Path, Query};
use super::use_case::Method::Get;
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::model::time::{Timestamp, whole_seconds};
use crate::model::{Millis, Recurrence, ReservationId, Run, RunId, Status};
use crate::service::observed::{LiveRuns, Observed};
use crate::service::{Error, Result, Rights, Service, deadlines, dependencies, names};
use crate::store::{ReservationFilter, Tx};
use crate::words::length;
use crate::workflow::{
    Arrival, Deadlines, DelayPart, Occurrence, TimedPipeline, Verdict, quantile,
};

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&EXPLAIN_DELAY];

/// How many occurrences are searched for the newest that was late.
const SEARCHED: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
pub(crate) struct WhichRun {
    /// By default the newest that was late or failed, or else the newest.
    pub run: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Delay)]
pub(crate) struct DelayView {
    pub pipeline: String,
    pub run: String,
    /// Without this, it is compared with a usual run as far as it got.
    pub complete: bool,
    pub failed_step: Option<String>,
    pub end: Timestamp,
    pub usual_end: Timestamp,
    pub deadline: Option<Timestamp>,
    /// From the usual end to its own. It is negative for a quick run.
    pub delay_ms: Millis,
    /// They add up to the delay. The largest comes first.
    pub parts: Vec<DelayPart>,
    pub notes: Vec<String>,
}

impl DelayView {
    /// When it ended, against a usual run and its deadline.
    pub fn summary(&self) -> String {
        let against = |by: Millis, [after, before]: [&str; 2]| {
            format!("{} {}", length(by.abs()), if by > 0 { after } else { before })
        };
        let how = match &self.failed_step {
            Some(step) => format!("failed in step {step}. It got that far"),
            None if self.complete => "ended".into(),
            None => "is not complete. It was last seen".into(),
        };
        let usual = match self.delay_ms {
            0 => "as usual".into(),
            by => against(by, ["later than usual", "earlier than usual"]),
        };
        let end = self.end.0;
        let due = self
            .deadline
            .map(|due| format!(" and {} its deadline", against(end - due.0, ["after", "before"])));
        let end = Timestamp(whole_seconds(end));
        format!("Run {} {how} at {end}, {usual}{}", self.run, due.unwrap_or_default())
    }
}

pub(crate) const EXPLAIN_DELAY: UseCase<(Path<String>, Query<WhichRun>), DelayView> = UseCase {
    name: "explain_delay",
    route: Route(Get, "/pipelines/{name}/delay"),
    rights: Rights::READ,
    about: "Explain why a run ended later than usual",
    reply: Success::Ok("Its delay against a usual run, in parts that add up"),
    run: |service, _, (Path(pipeline), Query(WhichRun { run }))| {
        let pipeline = names::existing(&service.store, pipeline)?;
        service.store.read(|tx| {
            let deadlines = timing(tx, service, &pipeline)?;
            let run = match run {
                Some(run) => run,
                None => newest_late(tx, service, &deadlines, &pipeline)?,
            };
            let id = RunId { pipeline, run };
            explain(tx, service, &deadlines, &tx.run(&id)?.ok_or(Error::UnknownRun(id))?)
        })
    },
};

/// When a pipeline arrives and is due: by its deadline, its repeating reservation or its schedule.
fn timing(tx: &Tx, service: &Service, pipeline: &str) -> Result<Deadlines> {
    let now = service.clock.now();
    let mut deadlines = deadlines::of(tx, &service.config, pipeline, now)?;
    if !deadlines.0.contains_key(pipeline) {
        let filter = ReservationFilter { open: true, pipeline: Some(pipeline.into()), queue: None };
        let booked = tx.reservations(&filter, ReservationId(0), SEARCHED)?;
        let booked = booked.iter().find_map(|one| one.definition.recurrence().cloned());
        let has_own_deadline = booked.is_some();
        let timed = |recurrence| TimedPipeline {
            recurrence,
            has_own_deadline,
            lead_ms: 0,
            downstream: Vec::new(),
        };
        let recurrence =
            booked.map_or_else(|| deadlines::detected(tx, pipeline, now), |own| Ok(Some(own)))?;
        deadlines.0.extend(recurrence.map(|recurrence| (pipeline.into(), timed(recurrence))));
    }
    Ok(deadlines)
}

fn newest_late(
    tx: &Tx,
    service: &Service,
    deadlines: &Deadlines,
    pipeline: &str,
) -> Result<String> {
    let now = service.clock.now();
    let past = deadlines::past(tx, deadlines, pipeline, SEARCHED, now)?;
    let from = past.first().map_or(Millis::MAX, |first| first.submissions.start);
    let seen =
        Observed::load(tx, &service.config, pipeline, from..Millis::MAX, &LiveRuns::new(), now)?;
    let late = past
        .iter()
        .rev()
        .map(|one| seen.judge(one))
        .find(|one| matches!(one.verdict, Some(Verdict::Late | Verdict::Failed)));
    let newest = seen.history.last().map(|run| run.id.run.clone());
    Ok(late.and_then(|late| late.run).or(newest).unwrap_or_default())
}

fn explain(tx: &Tx, service: &Service, deadlines: &Deadlines, run: &Run) -> Result<DelayView> {
    let (pipeline, submit_ms) = (&run.id.pipeline, run.submit_ms());
    let recurrence = deadlines.0.get(pipeline).map(|own| &own.recurrence);
    let occurrence = recurrence.map(|own| occurrence_of(tx, run, own)).transpose()?.flatten();
    let from = occurrence.as_ref().map_or(submit_ms, |own| own.submissions.start.min(submit_ms));
    let mut seen = Observed::load(
        tx,
        &service.config,
        pipeline,
        from..submit_ms + 1,
        &LiveRuns::new(),
        service.clock.now(),
    )?;
    // The runs that failed just before it are its earlier tries.
    let earlier = seen.history.iter().rev().skip_while(|other| other.id != run.id).skip(1);
    let tries =
        earlier.take_while(|one| one.submit_ms() >= from && one.status() != Status::Succeeded);
    let first_ms = tries.last().map_or(submit_ms, Run::submit_ms);
    let mut tries =
        seen.history.split_off(seen.history.partition_point(|one| one.submit_ms() < first_ms));
    tries.retain(|one| one.id == run.id || one.submit_ms() < submit_ms);

    let usual_ms = recurrence
        .zip(occurrence.as_ref())
        .and_then(|(own, occurrence)| usual_submission(&seen, own, occurrence));
    let (ended, unfinished): (Vec<_>, Vec<_>) =
        upstream_ends(tx, service, run)?.into_iter().partition(|(_, end)| *end <= run.start_ms());
    let upstream = ended.into_iter().max_by_key(|(_, end)| *end);
    let arrival = Arrival { usual_ms: usual_ms.unwrap_or(first_ms), upstream };
    seen.history.retain(|one| !one.excluded);
    let delay = crate::workflow::explain(&seen.history, &tries, &seen.stated, arrival)?;
    let delay = delay.ok_or_else(|| {
        Error::invalid(format!("{} has no complete run before it to be compared with", run.id))
    })?;
    let due = occurrence.and_then(|own| {
        deadlines.occurrences(pipeline, own.arrival_ms..own.arrival_ms + 1, 1).pop()
    });
    let unscheduled =
        "it has no usual time to arrive, so only its delay since it was submitted is counted";
    let too_soon = unfinished
        .iter()
        .map(|(name, _)| format!("it started before {name:?}, which it depends on, had ended"));
    Ok(DelayView {
        pipeline: pipeline.clone(),
        run: run.id.run.clone(),
        complete: delay.is_complete,
        end: Timestamp(delay.end_ms),
        usual_end: Timestamp(delay.usual_end_ms),
        deadline: due.map(|due| Timestamp(due.deadline_ms)),
        delay_ms: delay.end_ms - delay.usual_end_ms,
        parts: delay.parts,
        failed_step: delay.failed_step,
        notes: usual_ms.is_none().then(|| unscheduled.into()).into_iter().chain(too_soon).collect(),
    })
}

/// The one in whose time it was submitted, or the next if it was plainly early for that.
fn occurrence_of(tx: &Tx, run: &Run, recurrence: &Recurrence) -> Result<Option<Occurrence>> {
    let Some(own) = Occurrence::of_run(run.submit_ms(), recurrence) else { return Ok(None) };
    let history = tx.runs_around(&run.id.pipeline, own.span(), 2)?;
    let is_its_own = history[own.runs(&history)].iter().any(|one| one.id == run.id);
    Ok(if is_its_own { Some(own) } else { Occurrence::of_run(own.submissions.end, recurrence) })
}

fn usual_submission(
    seen: &Observed,
    recurrence: &Recurrence,
    occurrence: &Occurrence,
) -> Option<Millis> {
    let delays = seen.arrival_delays(recurrence, 0..occurrence.submissions.start);
    (!delays.is_empty()).then(|| occurrence.arrival_ms + quantile(delays, 0.5))
}

/// For each pipeline that it depends on, the end of the last run to be submitted before it started.
fn upstream_ends(tx: &Tx, service: &Service, run: &Run) -> Result<Vec<(String, Millis)>> {
    let (start_ms, mut ends) = (run.start_ms(), Vec::new());
    for upstream in
        dependencies::links(tx, &service.config)?.remove(&run.id.pipeline).unwrap_or_default()
    {
        let end_ms = tx.runs_around(&upstream, start_ms..start_ms, 1)?.first().map(Run::end_ms);
        ends.extend(end_ms.map(|end| (upstream, end)));
    }
    Ok(ends)
}

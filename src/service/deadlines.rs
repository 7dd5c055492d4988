//! Gathers the deadlines that bear on a pipeline: its own, and those downstream of it.

use std::collections::BTreeMap;

use super::{Config, Error, Result, dependencies, schedules};
use crate::model::{Millis, Recurrence, Run};
use crate::plan::Links;
use crate::store::{RunCursor, Tx};
use crate::workflow::{Deadlines, Occurrence, TimedPipeline};

/// Every pipeline that has a deadline or is upstream of one, and since when.
pub(crate) fn pipelines(tx: &Tx, links: &Links) -> Result<BTreeMap<String, Millis>> {
    let mut set: Vec<_> = tx.deadlines_set()?.into_iter().collect();
    // The oldest is taken first, and so is the one that reaches an upstream pipeline.
    set.sort_by_key(|(_, set_ms)| std::cmp::Reverse(*set_ms));
    let mut all = BTreeMap::new();
    while let Some((pipeline, since)) = set.pop() {
        all.entry(pipeline).or_insert_with_key(|pipeline| {
            set.extend(links.get(pipeline).into_iter().flatten().map(|one| (one.clone(), since)));
            since
        });
    }
    Ok(all)
}

/// It lacks the pipeline itself if no deadline bears on it.
pub(crate) fn of(tx: &Tx, config: &Config, pipeline: &str, now: Millis) -> Result<Deadlines> {
    let links = dependencies::links(tx, config)?;
    let due = pipelines(tx, &links)?;
    let mut deadlines = Deadlines::default();
    let mut stack: Vec<_> = due.get_key_value(pipeline).map(|(name, _)| name).into_iter().collect();
    while let Some(&name) = stack.last() {
        let readers =
            links.iter().filter(|(one, after)| after.contains(name) && due.contains_key(*one));
        let downstream: Vec<_> = readers.map(|(one, _)| one).collect();
        if let Some(unseen) = downstream.iter().find(|one| !deadlines.0.contains_key(**one)) {
            stack.push(unseen);
            continue;
        }
        stack.pop();
        let own = tx.deadline(name)?;
        let has_own_deadline = own.is_some();
        let recurrence = match own {
            Some(own) => own,
            // With no schedule of its own, it is taken to arrive when its reader does.
            None => detected(tx, name, now)?
                .unwrap_or_else(|| deadlines.0[downstream[0]].recurrence.clone()),
        };
        let lead_ms = match (name != pipeline).then(|| dependencies::workflow(tx, config, name)) {
            Some(Ok(workflow)) => workflow.lead(),
            None | Some(Err(Error::Invalid(_))) => 0,
            Some(Err(error)) => return Err(error),
        };
        let downstream = downstream.into_iter().cloned().collect();
        let timed = TimedPipeline { recurrence, has_own_deadline, lead_ms, downstream };
        deadlines.0.insert(name.clone(), timed);
    }
    Ok(deadlines)
}

/// Of a pipeline's `last` arrivals, from its first run to the end of its logs, those that were due.
pub(crate) fn past(
    tx: &Tx,
    deadlines: &Deadlines,
    pipeline: &str,
    last: usize,
    now: Millis,
) -> Result<Vec<Occurrence>> {
    let (Some(timed), Some(newest)) =
        (deadlines.0.get(pipeline), tx.newest_runs(pipeline, 1)?.pop())
    else {
        return Ok(Vec::new());
    };
    let arrival =
        |submit_ms| Occurrence::of_run(submit_ms, &timed.recurrence).map(|own| own.arrival_ms);
    let first =
        tx.runs(Some(pipeline), &RunCursor::default(), 1)?.first().map_or(0, Run::submit_ms);
    let runs_here = newest.ran_here();
    let covered = tx.coverage(pipeline)?.spans.last().map(|span| span.end);
    let until =
        runs_here.then_some(now).max(covered).max(arrival(newest.submit_ms())).unwrap_or(now);
    let mut past =
        deadlines.occurrences(pipeline, arrival(first).unwrap_or(first)..until + 1, last);
    past.retain(|occurrence| first < occurrence.deadline_ms);
    Ok(past)
}

/// The next time that a pipeline is due, a booking's deadline included.
pub(crate) fn next(
    tx: &Tx,
    config: &Config,
    pipeline: &str,
    now: Millis,
) -> Result<Option<Millis>> {
    let due = of(tx, config, pipeline, now)?.next(pipeline, now).map(|next| next.deadline_ms);
    Ok(due.into_iter().chain(tx.next_booked_deadline(pipeline, now)?).min())
}

/// When a pipeline arrives: as its deadline says, or else on its detected schedule.
pub(crate) fn arrivals(tx: &Tx, pipeline: &str, now: Millis) -> Result<Option<Recurrence>> {
    tx.deadline(pipeline)?.map_or_else(|| detected(tx, pipeline, now), |own| Ok(Some(own)))
}

/// The arrivals of a pipeline's detected schedule.
pub(crate) fn detected(tx: &Tx, pipeline: &str, now: Millis) -> Result<Option<Recurrence>> {
    Ok(schedules::detect(tx, pipeline, None, now)?.map(|schedule| {
        let (pattern, from) = schedule.pattern(now);
        Recurrence { pattern, timezone: schedule.timezone, window: None, from, until: None }
    }))
}

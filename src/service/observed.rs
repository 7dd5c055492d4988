//! What has been seen of a pipeline, from any cluster, and how its occurrences stand by that.

use std::collections::HashMap;
use std::ops::Range;

use super::{Config, Result, Service, deadlines, dependencies, feedback};
use crate::model::time::whole_seconds;
use crate::model::{Coverage, Job, Millis, Recurrence, Run, Source, Span, Status, Sums};
use crate::plan::{Booking, BookingStatus, Definition, Reservation};
use crate::scheduler::Outcome;
use crate::store::{BookingRow, Tx};
use crate::workflow::{
    Judgement, Occurrence, Risk, Situation, Stated, Verdict, Workflow, arrival_delays, judge,
};

pub(crate) struct Observed {
    /// Oldest first, with enough earlier runs to show what is usual.
    pub history: Vec<Run>,
    pub coverage: Coverage,
    /// Its newest run was in our own scheduler, where nothing goes unseen.
    pub runs_here: bool,
    pub stated: Stated,
    /// The pipeline upstream that is expected to end last, and when, once that has been looked for.
    upstream: Option<(String, Millis)>,
    now: Millis,
}

/// For each pipeline, its live applications in our own scheduler, as runs of one job.
pub(crate) type LiveRuns = HashMap<String, Vec<Run>>;

pub(crate) fn live_runs(service: &Service) -> Result<LiveRuns> {
    service.engine.read(|engine| {
        let mut runs = HashMap::<_, Vec<_>>::new();
        for application in engine.scheduler().applications() {
            let Some(id) = feedback::run_of(application) else {
                continue;
            };
            let job = Job {
                name: Some(application.name.clone()),
                source: Source::SCHEDULER,
                attempts: Status::Incomplete.into(),
                submit_ms: application.submit_ms,
                finish_ms: engine.now(),
                ..Job::default()
            };
            let size = application.asks.first().map(|ask| ask.request.resources.clone());
            let held = application.start_ms.zip(size).map(|(start, size)| Span {
                when: start..engine.now().max(start + 1),
                size,
                count: 1,
            });
            let jobs = job.holding(held).into_iter().collect();
            runs.entry(id.pipeline.clone()).or_default().push(Run { id, excluded: false, jobs });
        }
        runs
    })
}

impl Observed {
    /// With the runs that were submitted within some time, and those that are `live`.
    pub fn load(
        tx: &Tx,
        config: &Config,
        pipeline: &str,
        submitted: Range<Millis>,
        live: &LiveRuns,
        now: Millis,
    ) -> Result<Self> {
        let mut history = tx.runs_around(pipeline, submitted, Workflow::RUNS)?;
        for run in live.get(pipeline).into_iter().flatten().cloned() {
            match history.iter_mut().rfind(|known| known.id == run.id) {
                Some(known) => known.jobs.extend(run.jobs),
                None => history.push(run),
            }
        }
        history.sort_by_cached_key(Run::submit_ms);
        let mut coverage = tx.coverage(pipeline)?;
        let here_since =
            history.iter().rev().take_while(|run| run.ran_here()).last().map(Run::submit_ms);
        if let Some(since) = here_since {
            coverage.spans =
                Coverage::merged(coverage.spans.into_iter().chain(Some(since..now)).collect());
            coverage.shows_running = true;
        }
        let stated = dependencies::stated(tx, config, pipeline)?;
        Ok(Self { history, coverage, runs_here: here_since.is_some(), stated, upstream: None, now })
    }

    pub fn judge(&self, occurrence: &Occurrence) -> Judgement {
        judge(occurrence, &self.history, &self.coverage, &self.stated)
    }

    /// As the runs up to the end of some time show it.
    fn workflow(&self, until: Millis) -> Result<Workflow> {
        let runs = self.history.iter().filter(|run| !run.excluded && run.submit_ms() < until);
        let mut newest: Vec<_> = runs.rev().take(Workflow::RUNS).cloned().collect();
        newest.reverse();
        Ok(Workflow::learn(&newest, &self.stated)?)
    }

    /// How long after their arrivals the runs within some time were submitted.
    pub fn arrival_delays(&self, recurrence: &Recurrence, within: Range<Millis>) -> Vec<Millis> {
        let submissions = self.history.iter().map(Run::submit_ms).filter(|at| within.contains(at));
        arrival_delays(submissions, recurrence)
    }

    /// `None` unless the occurrence is open, its logs are here, and there are runs to go by.
    pub fn risk(
        &self,
        occurrence: &Occurrence,
        judgement: &Judgement,
        arrival_delays: &[Millis],
    ) -> Option<Risk> {
        self.forecast(occurrence, judgement, arrival_delays)
            .filter(|_| self.now < occurrence.deadline_ms)
    }

    fn forecast(
        &self,
        occurrence: &Occurrence,
        judgement: &Judgement,
        arrival_delays: &[Millis],
    ) -> Option<Risk> {
        let known_until = judgement.known_until.filter(|_| judgement.finish_ms.is_none())?;
        self.workflow(occurrence.submissions.end).ok()?.risk(&Situation {
            occurrence,
            timeline: judgement.timeline.as_ref(),
            known_until,
            shows_running: self.coverage.shows_running,
            arrival_delays,
            upstream: self.upstream.as_ref(),
        })
    }

    /// Finds when the pipelines that an open occurrence depends on are expected to end.
    pub fn look_upstream(
        &mut self,
        tx: &Tx,
        config: &Config,
        pipeline: &str,
        open: &Occurrence,
        live: &LiveRuns,
    ) -> Result<()> {
        for name in dependencies::links(tx, config)?.remove(pipeline).unwrap_or_default() {
            let Some(recurrence) = deadlines::arrivals(tx, &name, self.now)? else { continue };
            let Some(arrival) = recurrence.feeding(open.arrival_ms..open.deadline_ms) else {
                continue;
            };
            let theirs = Occurrence::new(arrival..open.deadline_ms, Some(&recurrence));
            let seen = Self::load(tx, config, &name, theirs.span(), live, self.now)?;
            let delays = seen.arrival_delays(&recurrence, 0..theirs.submissions.start);
            let expected = seen
                .forecast(&theirs, &seen.judge(&theirs), &delays)
                .map(|risk| (name, risk.end_ms));
            self.upstream =
                self.upstream.take().into_iter().chain(expected).max_by_key(|(_, end)| *end);
        }
        Ok(())
    }

    /// What the runs of an occurrence were allocated, as amount times seconds.
    pub fn allocated(&self, occurrence: &Occurrence) -> Sums {
        let mut allocated = Sums::default();
        for Span { when, size, count } in
            self.history[occurrence.runs(&self.history)].iter().flat_map(Run::spans)
        {
            allocated.add(&size, (when.end - when.start) as f64 * count as f64 / 1000.0);
        }
        allocated
    }

    /// How a booking went, wherever its run was. `logged` is what the history says of its time.
    pub fn verdict(
        &self,
        owner: &Definition,
        row: &BookingRow,
        logged: &Judgement,
    ) -> Option<Verdict> {
        let (here, booking) = (verdict_here(row, owner.jobs_given()), &row.booking);
        let is_called_off =
            matches!(booking.status, BookingStatus::Skipped | BookingStatus::Cancelled);
        let is_ours = ran_here(row) || self.runs_here && (booking.joined || logged.run.is_none());
        if !is_ours && !is_called_off {
            return logged.verdict.or(here.filter(|_| logged.run.is_none()));
        }
        match here {
            Some(Verdict::Met) if logged.unfinished.is_empty() => here,
            Some(Verdict::Met) if logged.has_usual_step => Some(Verdict::Failed),
            // Its applications are not named as the steps are, so only their number can tell.
            Some(Verdict::Met) => here.filter(|_| booking.jobs_done >= owner.need.jobs),
            _ => here,
        }
    }
}

/// A run may come a little early, but not before its reservation was made. Logs give whole seconds.
pub(crate) fn occurrence_of(reservation: &Reservation, booking: &Booking) -> Occurrence {
    let mut own = Occurrence::new(booking.window.clone(), reservation.definition.recurrence());
    let made = reservation.accepted_ms.min(own.arrival_ms);
    own.submissions.start = own.submissions.start.max(whole_seconds(made));
    own
}

/// Whether an application of our scheduler has ended in a booking, or outlived it.
pub(crate) fn ran_here(row: &BookingRow) -> bool {
    row.finish.is_some() || row.booking.late
}

/// How a booking went by its applications alone, where a run needs so many `jobs`.
pub(crate) fn verdict_here(row: &BookingRow, jobs: Option<u32>) -> Option<Verdict> {
    let Booking { status, closed, joined, late, window, jobs_done, .. } = &row.booking;
    let is_over = *closed || *status == BookingStatus::Finished;
    match row.finish {
        _ if *status == BookingStatus::Cancelled || !is_over => None,
        _ if !joined => (*status == BookingStatus::Placed).then_some(Verdict::Unused),
        _ if *late => Some(Verdict::Late),
        Some((at, _)) if at > window.end => Some(Verdict::Late),
        Some((_, Outcome::Succeeded)) if Some(*jobs_done) >= jobs => Some(Verdict::Met),
        _ => Some(Verdict::Failed),
    }
}

//! How early warning would have done on the runs as they were logged.
//!
//! Each run with a deadline is looked at as a server would: many times in its window, with only what
//! had happened by then, and with the runs that had ended before it was submitted.

use rayon::prelude::*;
use serde::Serialize;

use super::deadlines::{self, Deadline};
use super::report::rounded;
use super::workload::LoggedRun;
use crate::model::time::Zone;
use crate::model::{Job, Millis, Run, Span, Status};
use crate::workflow::{Occurrence, Situation, Stated, Workflow, quantile};

/// How often a run is looked at in its window.
const LOOKS: Millis = 100;
/// The rivals: a timer that goes off if a run is not over by this percentage of its window.
const TIMERS: [Millis; 3] = [50, 75, 90];

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct WarningBacktest {
    /// Runs with a deadline.
    pub runs: usize,
    /// Those that ended after it, in their log.
    pub missed: usize,
    pub methods: Vec<WarningRecord>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct WarningRecord {
    pub method: String,
    /// Misses that were warned of before their deadline.
    pub warned: usize,
    /// Runs that were warned of, and met their deadline.
    pub false_warnings: usize,
    /// How long before its deadline the median of those misses was warned of: as a time, and as a
    /// share of its window.
    pub median_notice_ms: Millis,
    pub median_notice_share: f64,
}

/// A run with a deadline, and when we first warned of it.
struct Watched {
    submit_ms: Millis,
    end_ms: Millis,
    deadline_ms: Millis,
    warned_ms: Option<Millis>,
}

/// `runs` are by pipeline, and then oldest first.
pub(crate) fn backtest_warnings(runs: &[Run], given: &[Deadline], zone: &Zone) -> WarningBacktest {
    let watch_pipeline = |own: &[Run]| {
        let works: Vec<_> = own.iter().map(LoggedRun::new).collect();
        let due = deadlines::deadlines(&works, given, zone).into_iter().enumerate();
        due.filter_map(|(at, due)| Some(watch(&own[..at], &own[at], due?))).collect::<Vec<_>>()
    };
    let pipelines = runs.par_chunk_by(|a, b| a.id.pipeline == b.id.pipeline);
    let all: Vec<_> = pipelines.flat_map(watch_pipeline).collect();
    let timer = |percent: Millis| {
        record(&all, format!("timer at {percent}%"), |run| {
            let at = run.submit_ms + (run.deadline_ms - run.submit_ms) * percent / 100;
            (at < run.end_ms).then_some(at)
        })
    };
    let ours = record(&all, "skyline".into(), |run| run.warned_ms);
    WarningBacktest {
        runs: all.len(),
        missed: all.iter().filter(|run| run.end_ms > run.deadline_ms).count(),
        methods: [ours].into_iter().chain(TIMERS.map(timer)).collect(),
    }
}

fn watch(earlier: &[Run], run: &Run, deadline_ms: Millis) -> Watched {
    let (submit_ms, end_ms) = (run.submit_ms(), run.end_ms());
    let ended = earlier.iter().rev().filter(|other| other.end_ms() <= submit_ms);
    let mut history: Vec<_> = ended.take(Workflow::RUNS).cloned().collect();
    history.reverse();
    let occurrence = &Occurrence::new(submit_ms..deadline_ms, None);
    let warns_at = |workflow: &Workflow, now: Millis| {
        let timeline = workflow.timeline(&as_of(run, now));
        let situation = Situation {
            occurrence,
            timeline: Some(&timeline),
            known_until: now,
            shows_running: true,
            arrival_delays: &[],
            upstream: None,
        };
        workflow.risk(&situation).is_some_and(|risk| risk.warrants_warning(false))
    };
    let looks = (0..LOOKS).map(|look| submit_ms + (deadline_ms - submit_ms) * look / LOOKS);
    let warned_ms = Workflow::learn(&history, &Stated::default()).ok().and_then(|workflow| {
        looks.take_while(|now| *now < end_ms).find(|now| warns_at(&workflow, *now))
    });
    Watched { submit_ms, end_ms, deadline_ms, warned_ms }
}

/// A run as its log would have shown it at some time.
fn as_of(run: &Run, now: Millis) -> Run {
    let so_far = |job: &Job| {
        if job.end_ms() <= now {
            return Some(job.clone());
        }
        let held = job.spans().filter(|span| span.when.start < now);
        let held = held.map(|span| Span { when: span.when.start..span.when.end.min(now), ..span });
        Job { attempts: Status::Incomplete.into(), finish_ms: now, ..job.clone() }
            .holding(held)
            .ok()
    };
    let jobs = run.jobs.iter().filter(|job| job.submit_ms <= now).filter_map(so_far).collect();
    Run { id: run.id.clone(), excluded: false, jobs }
}

fn record(
    all: &[Watched],
    method: String,
    warned_ms: impl Fn(&Watched) -> Option<Millis>,
) -> WarningRecord {
    let warnings = all.iter().filter_map(|run| Some((run, run.deadline_ms - warned_ms(run)?)));
    let (right, wrong): (Vec<_>, Vec<_>) =
        warnings.partition(|(run, _)| run.end_ms > run.deadline_ms);
    let shares =
        right.iter().map(|(run, notice)| *notice as f64 / (run.deadline_ms - run.submit_ms) as f64);
    WarningRecord {
        method,
        warned: right.len(),
        false_warnings: wrong.len(),
        median_notice_ms: quantile(right.iter().map(|(_, notice)| *notice), 0.5),
        median_notice_share: rounded(crate::estimate::quantile(shares, 0.5)),
    }
}

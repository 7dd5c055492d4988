//! Judges an occurrence by the runs that were submitted for it.
//!
//! Nothing is stored, so a log that arrives days later corrects the record by itself.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::timeline::Timeline;
use super::usual::UsualSteps;
use super::{Occurrence, Stated};
use crate::model::{Coverage, Millis, Run, Status};
use crate::words::length;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// All its usual steps had succeeded by the deadline.
    Met,
    Late,
    /// A step failed and was not tried again successfully, or a usual step never ran.
    Failed,
    /// Nothing joined its booking, and there are no logs to say whether it ran elsewhere.
    Unused,
    /// The logs of that time are here, and have no run.
    Missing,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Judgement {
    /// `None` until it is known.
    pub verdict: Option<Verdict>,
    /// The run that completed it, or else its newest.
    pub run: Option<String>,
    /// Of its runs together.
    pub timeline: Option<Timeline>,
    /// When it was complete.
    pub finish_ms: Option<Millis>,
    /// The steps of its runs that have not succeeded, or not been seen.
    pub unfinished: Vec<String>,
    /// Its runs have some step that usual runs have.
    pub has_usual_step: bool,
    /// How far its logs reach.
    pub known_until: Option<Millis>,
}

impl Judgement {
    /// Whether it is known not to have been complete at a deadline that has passed.
    pub fn has_missed(&self, deadline_ms: Millis) -> bool {
        match self.verdict {
            Some(verdict) => matches!(verdict, Verdict::Late | Verdict::Failed | Verdict::Missing),
            None => {
                self.run.is_none() && self.known_until.is_some_and(|until| until >= deadline_ms)
            }
        }
    }

    /// How it went, in words.
    pub fn describe(&self, deadline_ms: Millis) -> String {
        let timeline = match &self.timeline {
            Some(timeline) => timeline,
            None if self.verdict == Some(Verdict::Missing) => return "no run started".into(),
            None => return "no run has finished".into(),
        };
        match (self.finish_ms, timeline.failed_step(), &self.unfinished[..]) {
            (Some(end), ..) if end > deadline_ms => {
                format!("it ended {} late", length(end - deadline_ms))
            }
            (Some(end), ..) => format!("it ended with {} to spare", length(deadline_ms - end)),
            (_, Some(step), _) => format!("step {step:?} failed"),
            (.., [step]) => format!("step {step:?} has not finished"),
            (.., steps) => format!("{} steps have not finished", steps.len()),
        }
    }
}

/// `history` is oldest first, with the runs before the occurrence that show what is usual.
pub(crate) fn judge(
    occurrence: &Occurrence,
    history: &[Run],
    coverage: &Coverage,
    stated: &Stated,
) -> Judgement {
    let Occurrence { arrival_ms, deadline_ms, submissions, .. } = occurrence;
    let covered_from = |time: Millis| {
        coverage
            .spans
            .iter()
            .find(|span| (span.start..=span.end).contains(&time))
            .map(|own| own.end)
    };
    let own = occurrence.runs(history);
    let Some((run, later)) = history[own.clone()].split_first() else {
        let known_until = covered_from(*arrival_ms);
        // Logs of finished jobs cannot tell a run that never came from one that is still going.
        let certain_from =
            if coverage.shows_running { *deadline_ms } else { submissions.end.max(*deadline_ms) };
        let verdict = known_until.filter(|until| *until >= certain_from).map(|_| Verdict::Missing);
        return Judgement { verdict, known_until, ..Judgement::default() };
    };

    let usual = UsualSteps::at(history, own.start, &stated.optional);
    let (mut timeline, mut run) = (Timeline::of(run, &usual), run);
    for rerun in later {
        if timeline.is_complete(&usual) {
            break;
        }
        (timeline, run) = (timeline.then(Timeline::of(rerun, &usual)), rerun);
    }
    let unfinished: Vec<_> = timeline.unfinished(&usual).map(String::from).collect();
    let finish_ms = unfinished.is_empty().then(|| timeline.end_ms());
    let known_until = covered_from(timeline.end_ms()).unwrap_or(timeline.end_ms());
    let is_running = timeline.steps().any(|(_, step)| step.status == Status::Incomplete);
    let verdict = match finish_ms {
        Some(finish) => Some(if finish <= *deadline_ms { Verdict::Met } else { Verdict::Late }),
        None if timeline.failed_step().is_some() => Some(Verdict::Failed),
        None if known_until < *deadline_ms => None,
        None if is_running || known_until < submissions.end => Some(Verdict::Late),
        None => Some(Verdict::Failed),
    };
    let has_usual_step = timeline.steps().any(|(name, _)| usual.contains(name));
    Judgement {
        verdict,
        run: Some(run.id.run.clone()),
        has_usual_step,
        timeline: Some(timeline),
        finish_ms,
        unfinished,
        known_until: Some(known_until),
    }
}

//! Splits how much later than usual a run ended into parts that add up.
//!
//! Only the chain of steps that ended last can have delayed it. Each part of each of those steps is
//! compared with its median in earlier runs.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::timeline::{StepDurations, Timeline};
use super::{Stated, Workflow};
use crate::model::{InvalidInput, Millis, Run, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DelayKind {
    /// The run, or a step that was ready, was submitted later than usual.
    LateArrival,
    /// A pipeline that it depends on ended after it would usually have been submitted.
    Upstream,
    QueueWait,
    Retry,
    LargerInput,
    SlowerStep,
    /// The chain that ended last is usually not the longest, so this much of its delay cost nothing.
    Slack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct DelayPart {
    pub kind: DelayKind,
    /// The step, or the upstream pipeline. Null for the run as a whole.
    pub name: Option<String>,
    /// It is negative where the run was quicker than usual.
    pub delay_ms: Millis,
}

impl DelayPart {
    pub fn cause(&self) -> &'static str {
        match (self.kind, &self.name) {
            (DelayKind::LateArrival, None) => "the run's submission",
            (DelayKind::LateArrival, Some(_)) => "being submitted once ready",
            (DelayKind::Upstream, _) => "waiting for an upstream pipeline",
            (DelayKind::QueueWait, _) => "waiting in the queue",
            (DelayKind::Retry, _) => "retries",
            (DelayKind::LargerInput, _) => "a larger input",
            (DelayKind::SlowerStep, _) => "running",
            (DelayKind::Slack, _) => "slack that these steps usually have",
        }
    }
}

pub(crate) struct Delay {
    pub is_complete: bool,
    pub failed_step: Option<String>,
    pub end_ms: Millis,
    /// When a usual run would have got as far.
    pub usual_end_ms: Millis,
    /// The largest first. They add up to the difference of the two ends.
    pub parts: Vec<DelayPart>,
}

/// How a run came to be submitted when it was.
pub(crate) struct Arrival {
    pub usual_ms: Millis,
    /// The upstream pipeline that ended last before the run started, and when.
    pub upstream: Option<(String, Millis)>,
}

/// `tries` is a run, after any that failed just before it. `None` if no `earlier` run is complete.
pub(crate) fn explain(
    earlier: &[Run],
    tries: &[Run],
    stated: &Stated,
    arrival: Arrival,
) -> Result<Option<Delay>, InvalidInput> {
    // It is learnt with the run, so that it has all the run's steps.
    let workflow = Workflow::learn(&[earlier, tries].concat(), stated)?;
    let timeline = tries.iter().map(|run| workflow.timeline(run)).reduce(Timeline::then);
    Ok(timeline.and_then(|timeline| workflow.delay(&timeline, arrival)))
}

impl Workflow {
    fn delay(mut self, timeline: &Timeline, arrival: Arrival) -> Option<Delay> {
        self.past.retain(|run| run.submit_ms < timeline.submit_ms);
        self.past.first()?;
        let (own, mut usual) = (self.durations(timeline), self.usual_durations());
        // A step that was cut short was not quick.
        for ((step, own), usual) in self.steps.iter().zip(&own).zip(&mut usual) {
            if timeline.step(&step.name).is_some_and(|times| times.status != Status::Succeeded) {
                usual.work = usual.work.min(own.map_or(0, |own| own.work));
            }
        }
        let ends = self.ends(timeline.submit_ms, |step, ready| {
            ready + own[step].map_or(0, StepDurations::total)
        });
        let mut path = self.path_to_end(&ends);
        // A run that is not complete is compared as far as it got.
        let is_complete = timeline.is_complete(&self.usual);
        while path.pop_if(|step| own[*step].is_none() && !is_complete).is_some() {}
        let usual_ends = self.ends(0, |step, ready| ready + usual[step].total());
        let usual_length = match path.last() {
            Some(last) if !is_complete => usual_ends[*last],
            None => 0,
            Some(_) => self.usual_length(),
        };

        let part = |kind, name: Option<&str>, delay_ms| DelayPart {
            kind,
            name: name.map(String::from),
            delay_ms,
        };
        let late = timeline.submit_ms - arrival.usual_ms;
        let (upstream, until) = arrival.upstream.unzip();
        let held_up = until.map_or(0, |end| (end - arrival.usual_ms).min(late).max(0));
        let on_path: Millis = path.iter().map(|step| usual[*step].total()).sum();
        let mut parts = vec![
            part(DelayKind::Upstream, upstream.as_deref(), held_up),
            part(DelayKind::LateArrival, None, late - held_up),
            part(DelayKind::Slack, None, on_path - usual_length),
        ];
        for &step in &path {
            let (own, usual) = (own[step].unwrap_or_default(), usual[step]);
            let slower = own.work - usual.work;
            let growth = own
                .input_bytes
                .zip(usual.input_bytes)
                .map_or(1.0, |(own, usual)| (own / usual).powf(self.input_power(step)));
            let by_input = ((usual.work as f64 * (growth - 1.0)) as Millis).min(slower).max(0);
            let delays = [
                (DelayKind::LateArrival, own.gap - usual.gap),
                (DelayKind::QueueWait, own.wait - usual.wait),
                (DelayKind::Retry, own.retries - usual.retries),
                (DelayKind::LargerInput, by_input),
                (DelayKind::SlowerStep, slower - by_input),
            ];
            parts.extend(
                delays.map(|(kind, delay)| part(kind, Some(&self.steps[step].name), delay)),
            );
        }
        parts.retain(|part| part.delay_ms != 0);
        parts.sort_by_key(|part| Reverse(part.delay_ms));
        let end_ms = path.last().map_or(timeline.submit_ms, |last| ends[*last]);
        let failed_step = timeline.failed_step().map(String::from);
        Some(Delay {
            is_complete,
            failed_step,
            end_ms,
            usual_end_ms: arrival.usual_ms + usual_length,
            parts,
        })
    }
}

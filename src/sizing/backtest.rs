//! Goes through a pipeline's runs in order, sizing each from those that had ended before it came.

use std::collections::{BTreeMap, VecDeque};

use super::advice::KindModel;
use super::resize::{self, Outcome, Resize};
use super::samples::{Group, Kind, Sample, Steps};
use super::{RECENT_RUNS, SizingSettings};
use crate::model::{Job, JobError, Millis, Run, Status};

/// A kind is fitted again once its history has grown by this part, as a user might look again.
const REFIT_PART: usize = 5;

pub(super) struct Backtest {
    pub steps: Steps,
    settings: SizingSettings,
    /// The ends and samples of runs that nothing has been learnt from yet.
    running: VecDeque<(Millis, BTreeMap<Kind, Sample>)>,
    kinds: BTreeMap<Kind, KindHistory>,
}

#[derive(Default)]
struct KindHistory {
    samples: Vec<Sample>,
    /// How many of those are newer than the model.
    unfitted: usize,
    model: Option<KindModel>,
    /// The model's newest answer, and the input size that it was for.
    answer: Option<(Option<f64>, Resize)>,
}

impl Backtest {
    pub fn new(steps: Steps, settings: &SizingSettings) -> Self {
        Self { steps, settings: *settings, running: VecDeque::new(), kinds: BTreeMap::new() }
    }

    /// Learns from the runs that had ended when this one was submitted, and notes this one.
    pub fn advance_to(&mut self, run: &Run) {
        while let Some((_, samples)) = self.running.pop_front_if(|(end, _)| *end <= run.submit_ms())
        {
            for (kind, sample) in samples {
                let history = self.kinds.entry(kind).or_default();
                history.samples.push(sample);
                history.unfitted += 1;
            }
        }
        let place = self.running.partition_point(|(end, _)| *end <= run.end_ms());
        self.running.insert(place, (run.end_ms(), self.steps.samples(run)));
    }

    /// How a group of the newest run would have fared. An attempt that failed stays as it was.
    pub fn outcome(&mut self, job: &Job, group: &Group) -> Outcome {
        let settings = SizingSettings { input_bytes: job.input_bytes, ..self.settings };
        let history = self.kinds.get_mut(&group.kind);
        let sized = history.filter(|_| group.attempt.status == Status::Succeeded);
        sized
            .map(|history| history.resize(&settings))
            .unwrap_or_default()
            .tested(&group.sample(job))
    }
}

impl KindHistory {
    fn resize(&mut self, settings: &SizingSettings) -> Resize {
        if self.unfitted * REFIT_PART >= self.samples.len() {
            self.samples.drain(..self.samples.len().saturating_sub(RECENT_RUNS));
            (self.unfitted, self.model, self.answer) = (0, None, None);
        }
        let model = self.model.get_or_insert_with(|| KindModel::fit(&self.samples, settings));
        let input_bytes = settings.input_bytes.filter(|_| model.follows_input());
        let known = self.answer.filter(|(asked, _)| *asked == input_bytes);
        let answer = known.unwrap_or_else(|| {
            (input_bytes, model.resize(&SizingSettings { input_bytes, ..*settings }))
        });
        self.answer.insert(answer).1
    }
}

/// One pipeline's runs, oldest first, as they would have gone if each had followed the advice.
pub(crate) fn right_sized_in_turn(
    runs: &[Run],
    settings: &SizingSettings,
) -> Result<Vec<Run>, JobError> {
    let steps = Steps::of(runs);
    let mut backtest = Backtest::new(steps, settings);
    let resized = runs.iter().map(|run| {
        backtest.advance_to(run);
        resize::resized(run.clone(), steps, |job, group| backtest.outcome(job, group))
    });
    resized.collect()
}

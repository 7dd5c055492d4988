//! The critical path of a usual run, and how long before a deadline each step has to start.

use super::timeline::StepDurations;
use super::{PastRun, Workflow, quantile};
use crate::estimate::{MIN_EFFECT, Regression};
use crate::model::Millis;

/// The share of recent runs that a safe time would have been enough for.
const SAFE_SHARE: f64 = 0.95;

/// A step in a usual run, which is one where every part of every step takes its median time.
pub(crate) struct StepPath {
    /// Counted from the run's submission.
    pub start_ms: Millis,
    pub length_ms: Millis,
    /// How much longer it could take without delaying the run. It is zero on the critical path.
    pub slack_ms: Millis,
    /// A safe time from its start to the end of the run, if nothing else holds that up.
    pub lead_ms: Millis,
}

impl Workflow {
    pub fn paths(&self) -> Vec<StepPath> {
        let usual = self.usual_durations();
        let total = |step: usize| usual[step].total();
        let (ends, tails) = (self.ends(0, |step, ready| ready + total(step)), self.tails(total));
        let length = ends.iter().copied().max().unwrap_or(0);
        let past_tails: Vec<_> = self.past.iter().map(|run| self.tails(run.totals())).collect();
        let path = |step: usize| {
            let length_ms = usual[step].retries + usual[step].work;
            let leads = self.past.iter().zip(&past_tails).filter_map(|(run, tails)| {
                run.steps[step].map(|own| own.retries + own.work + tails[step])
            });
            StepPath {
                start_ms: ends[step] - length_ms,
                length_ms,
                slack_ms: length - ends[step] - tails[step],
                lead_ms: quantile(leads, SAFE_SHARE),
            }
        };
        (0..self.steps.len()).map(path).collect()
    }

    /// The longest chain of steps in a usual run, first step first.
    pub fn critical_path(&self) -> Vec<usize> {
        let usual = self.usual_durations();
        self.path_to_end(&self.ends(0, |step, ready| ready + usual[step].total()))
    }

    /// From a usual run's submission to its end.
    pub fn usual_length(&self) -> Millis {
        let usual = self.usual_durations();
        self.length(|step| usual[step].total())
    }

    /// A safe time from a run's submission to its end.
    pub fn lead(&self) -> Millis {
        quantile(self.past.iter().map(|run| self.length(run.totals())), SAFE_SHARE)
    }

    /// The chain that leads to the last of `ends`, each step held up by the one before it.
    pub(super) fn path_to_end(&self, ends: &[Millis]) -> Vec<usize> {
        let last = (0..ends.len()).max_by_key(|step| ends[*step]);
        let held_up_by =
            |step: &usize| self.steps[*step].after.iter().copied().max_by_key(|one| ends[*one]);
        let mut path: Vec<_> = std::iter::successors(last, held_up_by).collect();
        path.reverse();
        path
    }

    /// A step that runs do not need, and mostly lack, takes no time.
    pub(super) fn usual_durations(&self) -> Vec<StepDurations> {
        let usual = |step| match self.past_of(step).collect::<Vec<_>>() {
            few if 2 * few.len() < self.past.len() && !self.is_usual(&self.steps[step]) => {
                StepDurations::default()
            }
            all => StepDurations::median(&all),
        };
        (0..self.steps.len()).map(usual).collect()
    }

    /// The power of its input size that a step's work grows with. If past inputs hardly varied
    /// there is nothing to fit, and it is taken to grow in proportion.
    pub(super) fn input_power(&self, step: usize) -> f64 {
        let logs = |one: StepDurations| Some((one.input_bytes?.ln(), log(one.work)));
        let points: Vec<_> = self.past_of(step).filter_map(logs).collect();
        let input = |share| crate::estimate::quantile(points.iter().map(|point| point.0), share);
        match input(1.0) - input(0.0) < MIN_EFFECT {
            true => 1.0,
            false => significant_slope(&points).min(2.0),
        }
    }

    /// For each step, the longest that those after it take.
    fn tails(&self, of_step: impl Fn(usize) -> Millis) -> Vec<Millis> {
        let mut tails = vec![0; self.steps.len()];
        for (place, step) in self.steps.iter().enumerate().rev() {
            let own = of_step(place) + tails[place];
            step.after.iter().for_each(|before| tails[*before] = own.max(tails[*before]));
        }
        tails
    }
}

impl PastRun {
    fn totals(&self) -> impl Fn(usize) -> Millis {
        |step| self.steps[step].map_or(0, StepDurations::total)
    }
}

pub(super) fn log(time: Millis) -> f64 {
    (time.max(1) as f64).ln()
}

/// Zero unless the points rise by more than chance explains.
pub(super) fn significant_slope(points: &[(f64, f64)]) -> f64 {
    let line = Regression::fit(points).filter(|line| points.len() > 3 && line.t_statistic > 2.0);
    line.map_or(0.0, |line| line.slope.max(0.0))
}

//! Runs that were killed for memory or for time. They did not end within what they were given, so
//! they count against an estimate's confidence.

use crate::model::{Cause, Run};
use crate::sizing::was_killed;
use crate::words::{count, percent};

const CAUSES: [(Cause, &str); 2] = [
    (Cause::OutOfMemory, "had a container killed for memory"),
    (Cause::Timeout, "reached a time limit"),
];

pub(super) struct Kills {
    runs: usize,
    /// For each of [`CAUSES`], the runs that met it, even if a retry saved them.
    by_cause: [usize; 2],
    /// The runs that no retry saved.
    pub lost_runs: u32,
}

impl Kills {
    pub fn of(succeeded: &[Run], unsuccessful: &[Run]) -> Self {
        let all = || succeeded.iter().chain(unsuccessful);
        let is_lost = |run: &&Run| CAUSES.iter().any(|(cause, _)| was_killed(run, *cause));
        Self {
            runs: all().count(),
            by_cause: CAUSES.map(|(cause, _)| all().filter(|run| was_killed(run, cause)).count()),
            lost_runs: unsuccessful.iter().filter(is_lost).count() as u32,
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let met = self.by_cause.into_iter().zip(CAUSES).filter(|(runs, _)| *runs > 0);
        met.map(|(runs, (_, what))| {
            format!(
                "{runs} of {} {what}; the pipeline's recommendation says what to ask for",
                count(self.runs, "recent run")
            )
        })
    }

    pub fn why_no_confidence(&self, confidence: f64) -> Option<String> {
        let finished = 1.0 - f64::from(self.lost_runs) / self.runs as f64;
        (finished < confidence - 1e-9).then(|| {
            format!(
                "only {} of recent runs escaped a kill, so it promises nothing",
                percent(finished)
            )
        })
    }
}

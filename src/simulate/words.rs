//! A simulation as people read it, in the terminal and in a report.

use super::report::ImpossibleRun;
use super::{Results, Simulation, Size};
use crate::words::{count, length, percent};

/// How many impossible runs a summary names.
const SHOWN: usize = 5;

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", count(self.nodes, "node"), self.capacity)
    }
}

impl Simulation {
    pub fn summary(&self) -> Vec<String> {
        let Self { cluster, replayed, impossible, left_out, policies, .. } = self;
        let (runs, load, due) = (count(*replayed, "run"), cluster.load, policies[0].runs);
        let mut lines = vec![
            format!("Replayed {runs} on {cluster}, at a load of {load:.2}."),
            format!(
                "Deadlines: {due} that can be met, and {impossible} that cannot even on the \
                 empty cluster."
            ),
        ];
        lines.extend(self.impossible_runs.iter().take(SHOWN).map(|one| {
            let ImpossibleRun { pipeline, run, length_ms, window_ms } = one;
            let why = if length_ms > window_ms {
                "it takes"
            } else {
                "it is too wide for the cluster, takes"
            };
            format!(
                "Run {run:?} of {pipeline:?} cannot: {why} {} and has {}.",
                length(*length_ms),
                length(*window_ms)
            )
        }));
        lines.extend(
            (*impossible > SHOWN)
                .then(|| format!("{} more cannot; --json names them.", impossible - SHOWN)),
        );
        lines.extend((*left_out > 0).then(|| format!("Left out: {}.", count(*left_out, "run"))));
        lines
    }

    /// Each is the name of a measure, and then its value under each policy.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let row = |name: &str, cell: &dyn Fn(&Results) -> Option<String>| {
            let cells: Vec<_> = self.policies.iter().map(cell).collect();
            cells.iter().any(Option::is_some).then(|| {
                let cells = cells.into_iter().map(|cell| cell.unwrap_or("-".into()));
                [name.to_owned()].into_iter().chain(cells).collect()
            })
        };
        let waits = |one: &Results, millis| (one.best_effort.runs > 0).then(|| length(millis));
        let of_runs = |one: &Results, some: usize| {
            (one.runs > 0).then(|| format!("{some} ({})", percent(some as f64 / one.runs as f64)))
        };
        let rows = [
            row("Deadlines missed", &|one| of_runs(one, one.missed)),
            row("Bookings refused", &|one| one.reserved_over_used.and(of_runs(one, one.refused))),
            row("Reserved over allocated", &|one| {
                one.reserved_over_used.map(|ratio| format!("{ratio:.2}"))
            }),
            row("Utilisation", &|one| Some(percent(one.utilisation))),
            row("Containers preempted", &|one| Some(one.preempted.to_string())),
            row("Work lost", &|one| Some(percent(one.work_lost))),
            row("Best-effort wait, mean", &|one| waits(one, one.best_effort.mean_wait_ms)),
            row("Best-effort wait, p95", &|one| waits(one, one.best_effort.p95_wait_ms)),
            row("Best-effort delay, mean", &|one| waits(one, one.best_effort.mean_delay_ms)),
            row("On a preferred host", &|one| {
                one.locality.as_ref().map(|on| percent(on.node_local))
            }),
            row("In such a host's rack", &|one| {
                one.locality.as_ref().map(|on| percent(on.rack_local))
            }),
            row("Smallest cluster", &|one| {
                one.smallest.as_ref().map(|size| count(size.nodes, "node"))
            }),
            row("Its capacity", &|one| one.smallest.as_ref().map(|size| size.capacity.to_string())),
            row("Its load", &|one| one.smallest.as_ref().map(|size| format!("{:.2}", size.load))),
        ];
        rows.into_iter().flatten().collect()
    }
}

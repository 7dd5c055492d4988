//! What each policy books for a run, knowing only the runs that had ended when it was submitted.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::workload::LoggedRun;
use crate::estimate::{self, Calibration, Settings};
use crate::model::time::weekday;
use crate::model::{Millis, Run};
use crate::plan::{Demand, Need};

#[derive(Debug)]
pub(super) struct Needs {
    pub peak: Need,
    pub skyline: Need,
}

/// Each pipeline's runs, in the order in which they ended.
struct Histories<'a>(BTreeMap<&'a str, (Vec<Millis>, Vec<Run>)>);

impl Histories<'_> {
    /// As much of a pipeline's history as a server would have looked at.
    fn at(&self, pipeline: &str, now: Millis, settings: &Settings) -> &[Run] {
        let (ends, runs) = &self.0[pipeline];
        let ended = ends.partition_point(|end| *end <= now);
        &runs[ended.saturating_sub(settings.last + estimate::EXTRA_RUNS_FOR_WEEKENDS)..ended]
    }

    fn calibration(&self, now: Millis, settings: &Settings) -> Calibration {
        let known = self.0.keys().map(|pipeline| self.at(pipeline, now, settings));
        let known: Vec<_> = known.filter(|runs| runs.len() > 2).collect();
        let sample = known.par_iter().step_by(known.len().div_ceil(Calibration::PIPELINES).max(1));
        let trials: Vec<_> = sample.flat_map(|runs| estimate::trials(runs, settings)).collect();
        trials.into_iter().collect()
    }
}

/// One for each of `booked`, unless its history was too short. The calibration is renewed whenever
/// the history has doubled, which is less often than on a server.
pub(super) fn needs(
    all: &[LoggedRun],
    booked: &[&LoggedRun],
    settings: &Settings,
) -> Vec<Option<Needs>> {
    let mut by_end: Vec<_> = all.iter().map(|work| (work.run.end_ms(), work.run)).collect();
    by_end.sort_by_key(|(end, _)| *end);
    let mut histories = Histories(BTreeMap::new());
    for (end, run) in &by_end {
        let (ends, runs) = histories.0.entry(&run.id.pipeline).or_default();
        ends.push(*end);
        runs.push((*run).clone());
    }
    let renewal = |work: &LoggedRun| {
        let ended = by_end.partition_point(|(end, _)| *end <= work.submit_ms);
        ended.checked_ilog2().map_or(0, |power| by_end[(1 << power) - 1].0)
    };
    let mut calibrations = BTreeMap::new();
    for at in booked.iter().map(|work| renewal(work)) {
        calibrations.entry(at).or_insert_with(|| histories.calibration(at, settings));
    }
    let of = |work: &&LoggedRun| {
        let history = histories.at(&work.run.id.pipeline, work.submit_ms, settings);
        let settings = Settings { weekday: Some(weekday(work.submit_ms)), ..settings.clone() };
        Needs::new(history, &settings, &calibrations[&renewal(work)])
    };
    booked.par_iter().map(of).collect()
}

impl Needs {
    fn new(history: &[Run], settings: &Settings, calibration: &Calibration) -> Option<Self> {
        let estimate = estimate::estimate(history, settings, calibration).ok()?;
        let whole = |run: &&Run| run.is_whole() && !run.excluded;
        let recent = || history.iter().rev().filter(whole);
        let jobs = recent().take(Need::RECENT_RUNS).map(|run| run.jobs.len() as u32).max()?;
        let need = |skyline| {
            let demand = Demand::whole(skyline, estimate.container_sizes.clone()).ok()?;
            Some(Need { jobs, ..demand.into() })
        };
        let rectangle = estimate::peak_rectangle(recent().take(settings.last)).ok()?;
        Some(Self { peak: need(&rectangle)?, skyline: need(&estimate.skyline)? })
    }
}

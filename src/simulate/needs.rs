//! What each policy books for a run and expects of it, knowing only the runs that had ended when it was submitted.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::workload::LoggedRun;
use crate::estimate::{self, Calibration, RunProfile, Settings};
use crate::model::time::weekday;
use crate::model::{Millis, Run};
use crate::plan::{Demand, Need};
use crate::scheduler::Cluster;

#[derive(Debug)]
pub(super) struct Needs {
    pub peak: Need,
    pub skyline: Need,
}

pub(super) struct Histories<'a> {
    /// Each pipeline's runs, in the order in which they ended.
    pipelines: BTreeMap<&'a str, (Vec<Millis>, Vec<Run>)>,
    /// When every run ended, in order.
    ends: Vec<Millis>,
}

impl<'a> Histories<'a> {
    pub fn new(all: &[LoggedRun<'a>]) -> Self {
        let mut by_end: Vec<_> = all.iter().map(|work| (work.run.end_ms(), work.run)).collect();
        by_end.sort_by_key(|(end, _)| *end);
        let mut pipelines = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for &(end, run) in &by_end {
            let (ends, runs) = pipelines.entry(run.id.pipeline.as_str()).or_default();
            ends.push(end);
            runs.push(run.clone());
        }
        Self { pipelines, ends: by_end.into_iter().map(|(end, _)| end).collect() }
    }

    /// One for each of `works`, unless none of its pipeline's runs had ended.
    pub fn profiles(&self, works: &[LoggedRun], settings: &Settings) -> Vec<Option<RunProfile>> {
        works.par_iter().map(|work| RunProfile::of(self.before(work, settings))).collect()
    }

    /// One for each of `booked`, unless its history was too short. The calibration is renewed whenever
    /// the history has doubled, which is less often than on a server.
    pub fn needs(
        &self,
        booked: &[&LoggedRun],
        settings: &Settings,
        cluster: &Cluster,
    ) -> Vec<Option<Needs>> {
        let renewal = |work: &LoggedRun| {
            let ended = self.ends.partition_point(|end| *end <= work.submit_ms);
            ended.checked_ilog2().map_or(0, |power| self.ends[(1 << power) - 1])
        };
        let mut calibrations = BTreeMap::new();
        for at in booked.iter().map(|work| renewal(work)) {
            calibrations.entry(at).or_insert_with(|| self.calibration(at, settings));
        }
        let with_margin = cluster.queues.keys().any(|queue| cluster.shares_margins(queue));
        let of = |work: &&LoggedRun| {
            let settings = Settings { weekday: Some(weekday(work.submit_ms)), ..settings.clone() };
            Needs::new(
                self.before(work, &settings),
                &settings,
                &calibrations[&renewal(work)],
                with_margin,
            )
        };
        booked.par_iter().map(of).collect()
    }

    fn before(&self, work: &LoggedRun, settings: &Settings) -> &[Run] {
        self.at(&work.run.id.pipeline, work.submit_ms, settings)
    }

    /// As much of a pipeline's history as a server would have looked at.
    fn at(&self, pipeline: &str, now: Millis, settings: &Settings) -> &[Run] {
        let (ends, runs) = &self.pipelines[pipeline];
        let ended = ends.partition_point(|end| *end <= now);
        &runs[ended.saturating_sub(settings.last + estimate::EXTRA_RUNS_FOR_WEEKENDS)..ended]
    }

    fn calibration(&self, now: Millis, settings: &Settings) -> Calibration {
        let known = self.pipelines.keys().map(|pipeline| self.at(pipeline, now, settings));
        let known: Vec<_> = known.filter(|runs| runs.len() > 2).collect();
        let sample = known.par_iter().step_by(known.len().div_ceil(Calibration::PIPELINES).max(1));
        let trials: Vec<_> = sample.flat_map(|runs| estimate::trials(runs, settings)).collect();
        trials.into_iter().collect()
    }
}

impl Needs {
    fn new(
        history: &[Run],
        settings: &Settings,
        calibration: &Calibration,
        with_margin: bool,
    ) -> Option<Self> {
        let estimate = estimate::estimate(history, settings, calibration).ok()?;
        let whole = |run: &&Run| run.is_whole() && !run.excluded;
        let recent = || history.iter().rev().filter(whole);
        let jobs = recent().take(Need::RECENT_RUNS).map(|run| run.jobs.len() as u32).max()?;
        let need = |skyline| {
            let mut demand = Demand::whole(skyline, estimate.container_sizes.clone()).ok()?;
            if with_margin {
                demand = demand.sharing_margin(recent().take(settings.last));
            }
            Some(Need { jobs, ..demand.into() })
        };
        let rectangle = estimate::peak_rectangle(recent().take(settings.last)).ok()?;
        Some(Self { peak: need(&rectangle)?, skyline: need(&estimate.skyline)? })
    }
}

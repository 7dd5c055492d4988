//! Replays a history through the engine, under each policy. `docs/simulation.md` has the method.
//!
//! ```text
//! runs -> workload, deadlines, needs -> a trial on each cluster -> a replay for each policy
//! ```
//!
//! The same runs and options always give the same result.

mod deadlines;
mod needs;
mod options;
mod progress;
mod replay;
mod report;
mod site;
mod trial;
mod warnings;
mod words;
mod workload;

use std::ops::Range;
use std::panic::resume_unwind;

pub(crate) use deadlines::Deadline;
pub(crate) use options::ReplayOptions;
pub(crate) use report::{Policy, Results, Simulation, Size};
pub(crate) use warnings::{WarningBacktest, backtest_warnings};

use self::needs::{Histories, Needs};
use self::site::ClusterSizer;
use self::trial::Experiment;
use self::workload::LoggedRun;
use crate::estimate::{RunProfile, Settings};
use crate::model::time::Zone;
use crate::model::{InvalidInput, Millis, Run, Sums, invalid};
use crate::plan::Need;
use crate::scheduler::Cluster;
use crate::sizing::right_sized_in_turn;

/// How many runs each list of a report names.
const NAMED: usize = 1000;
const DEFAULT_LOAD: f64 = 0.7;
/// In all the runs together.
const MAX_CONTAINERS: u64 = 50_000_000;
/// The loads that a search covers. Above 1, work would pile up for ever, whoever went first.
const SEARCHED: Range<f64> = 0.001..1.0;
/// A search ends once it knows the size to within this factor.
const PRECISION: f64 = 1.02;

/// A run, with all that is settled before the cluster is.
struct PreparedRun<'a> {
    work: &'a LoggedRun<'a>,
    deadline: Option<Millis>,
    needs: Option<Needs>,
    profile: Option<RunProfile>,
}

impl PreparedRun<'_> {
    fn need(&self, policy: Policy) -> Option<&Need> {
        match policy {
            Policy::None | Policy::Priority => None,
            Policy::Peak => self.needs.as_ref().map(|needs| &needs.peak),
            Policy::Skyline => self.needs.as_ref().map(|needs| &needs.skyline),
        }
    }

    /// Whether it has a deadline that some cluster could meet.
    fn is_short_enough(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.work.submit_ms + self.work.length <= deadline)
    }
}

struct Scenario<'a> {
    cases: Vec<PreparedRun<'a>>,
    /// From the first submission to the last end, if nothing waits.
    span: Range<Millis>,
    /// The mean over that time.
    demand: Sums,
    options: &'a ReplayOptions,
}

/// `runs` are by pipeline, and then oldest first. Without a load, `cluster` is taken as it is,
/// unless its nodes only stand in for undeclared ones.
pub(crate) fn simulate(
    runs: &[Run],
    cluster: &Cluster,
    options: &ReplayOptions,
    settings: &Settings,
    zone: &Zone,
) -> Result<Simulation, InvalidInput> {
    options.check()?;
    let resized = settings.right_size.then(|| right_sized(runs, settings)).transpose()?;
    let runs = resized.as_deref().unwrap_or(runs);
    let works: Vec<_> = runs.iter().map(LoggedRun::new).filter(|work| work.length > 0).collect();
    let scenario = Scenario::new(&works, cluster, options, settings, zone)?;
    let sizing = ClusterSizer { template: cluster, works: &works, demand: &scenario.demand };
    let load = options.load.or(cluster.stand_in.then_some(DEFAULT_LOAD));
    let trial =
        Experiment::new(&scenario, load.map_or(cluster.clone(), |load| sizing.for_load(load)))?;
    if trial.replayed() == 0 {
        return Err(invalid!("the cluster can run none of the runs, such as {}", trial.unfit[0]));
    }
    let due = scenario.cases.iter().any(|case| case.deadline.is_some());
    let smallest = options.smallest.filter(|_| due);
    let of = |policy: Policy| {
        let search = smallest.map(|rate| scenario.smallest(&sizing, policy, rate));
        Ok(Results { smallest: search.transpose()?.flatten(), ..trial.run(policy)? })
    };
    // A thread each: some replays take far longer than others.
    let policies = std::thread::scope(|scope| {
        let replays = Policy::ALL.map(|policy| scope.spawn(move || of(policy)));
        replays.map(|replay| replay.join().unwrap_or_else(|panic| resume_unwind(panic)))
    });
    let policies = policies.into_iter().collect::<Result<Vec<_>, InvalidInput>>()?;

    let size = trial.size();
    let too_wide = works
        .iter()
        .filter(|work| !work.run.skyline().is_ok_and(|own| own.peak().fits_in(&size.capacity)))
        .count();
    let unfit = |first| format!("runs that do not fit are left out, such as {first}");
    let rounded = |load| {
        format!(
            "the load is {}, not {load}: the cluster needs whole nodes, and room for the largest \
             container or gang",
            size.load
        )
    };
    let unmet = smallest.and(policies.iter().find(|one| one.smallest.is_none()));
    let warnings = [
        trial.unfit.first().map(unfit),
        load.filter(|load| (size.load / load - 1.0).abs() > 0.05).map(rounded),
        (load.is_some() && too_wide * 10 > works.len()).then(|| {
            format!(
                "{too_wide} runs peaked above this whole cluster, so the logs are too sparse for \
                 that load; give your nodes with --config"
            )
        }),
        unmet.map(|_| scenario.why_no_cluster(&sizing)).transpose()?,
        (!due).then(|| {
            "no run has a deadline, so the policies cannot differ; give some with --deadline".into()
        }),
    ];
    Ok(Simulation {
        cluster: size,
        replayed: trial.replayed(),
        impossible: trial.impossible().count(),
        impossible_runs: trial.impossible().take(NAMED).collect(),
        left_out_runs: trial.unfit.iter().take(NAMED).cloned().collect(),
        left_out: trial.unfit.len(),
        warnings: warnings.into_iter().flatten().collect(),
        policies,
    })
}

/// Every policy then replays the same runs: each sized from those before it, and retried if killed.
fn right_sized(runs: &[Run], settings: &Settings) -> Result<Vec<Run>, InvalidInput> {
    let mut resized = Vec::with_capacity(runs.len());
    for own in runs.chunk_by(|a, b| a.id.pipeline == b.id.pipeline) {
        let own = right_sized_in_turn(own, &settings.sizing());
        resized.extend(own.map_err(|error| invalid!("right-sized, {error}"))?);
    }
    Ok(resized)
}

impl<'a> Scenario<'a> {
    fn new(
        works: &'a [LoggedRun<'a>],
        cluster: &Cluster,
        options: &'a ReplayOptions,
        settings: &Settings,
        zone: &Zone,
    ) -> Result<Self, InvalidInput> {
        let start = works.iter().map(|work| work.submit_ms).min();
        let start = start.ok_or("there is no run that held any containers")?;
        let end = works.iter().map(|work| work.submit_ms + work.length).fold(start, Millis::max);
        let waves = works.iter().flat_map(|work| &work.waves);
        let containers = waves.fold(0, |sum, wave| wave.containers().saturating_add(sum));
        let mut named = options.deadline.iter().filter_map(|deadline| deadline.pipeline.as_ref());
        if let Some(name) =
            named.find(|name| works.iter().all(|work| work.run.id.pipeline != **name))
        {
            return Err(invalid!("a deadline is for {name:?}, and there is no such pipeline"));
        } else if containers > MAX_CONTAINERS {
            return Err(invalid!(
                "the runs have {containers} containers, and a replay may have {MAX_CONTAINERS}; \
                 choose fewer with --from and --to"
            ));
        }
        let mut demand = Sums::default();
        let held = works.iter().flat_map(LoggedRun::held);
        held.for_each(|(size, millis)| demand.add(size, millis / (end - start) as f64));

        let pipelines = works.chunk_by(|a, b| a.run.id.pipeline == b.run.id.pipeline);
        let deadlines =
            pipelines.flat_map(|own| deadlines::deadlines(own, &options.deadline, zone));
        let histories = Histories::new(works);
        let mut cases: Vec<_> = (works
            .iter()
            .zip(deadlines)
            .zip(histories.profiles(works, settings)))
        .map(|((work, deadline), profile)| PreparedRun { work, deadline, needs: None, profile })
        .collect();
        let booked: Vec<_> = cases.iter_mut().filter(|case| case.deadline.is_some()).collect();
        let own: Vec<_> = booked.iter().map(|case| case.work).collect();
        for (case, needs) in booked.into_iter().zip(histories.needs(&own, settings, cluster)) {
            case.needs = needs;
        }
        Ok(Self { cases, span: start..end, demand, options })
    }

    /// Why a search for the smallest cluster found none.
    fn why_no_cluster(&self, sizing: &ClusterSizer) -> Result<String, InvalidInput> {
        Ok(match Experiment::new(self, sizing.for_load(SEARCHED.start))?.unfit.first() {
            Some(unfit) => format!("no number of these nodes is enough, because of {unfit}"),
            None => format!("under some policy, even a load of {} misses too many", SEARCHED.start),
        })
    }

    /// Bisects the load. Runs that a cluster is too small for count against it, or a tiny one
    /// would do best.
    fn smallest(
        &self,
        sizing: &ClusterSizer,
        policy: Policy,
        rate: f64,
    ) -> Result<Option<Size>, InvalidInput> {
        let possible = self.cases.iter().filter(|case| case.is_short_enough()).count();
        let meets = |load| {
            let trial = Experiment::new(self, sizing.for_load(load))?;
            let Results { runs, missed, .. } = trial.run(policy)?;
            let few = (possible - runs + missed) as f64 <= rate * possible as f64;
            Ok::<_, InvalidInput>((few && trial.unfit.is_empty()).then(|| trial.size()))
        };
        // Large clusters are slow to replay, so they are tried last.
        let (mut low, mut high, mut best) = (SEARCHED.end, SEARCHED.end, meets(SEARCHED.end)?);
        while best.is_none() && low > SEARCHED.start {
            (high, low) = (low, SEARCHED.start.max(low / 2.0));
            best = meets(low)?;
        }
        while best.is_some() && high > low * PRECISION {
            let middle = (low * high).sqrt();
            match meets(middle)? {
                Some(size) => (best, low) = (Some(size), middle),
                None => high = middle,
            }
        }
        Ok(best)
    }
}

#[cfg(test)]
mod tests;

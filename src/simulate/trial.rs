//! A scenario on one cluster: which runs count there, and how each policy does.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::replay::{Arrival, Replayed, RunOutcome, replay};
use super::report::{ImpossibleRun, Locality, Misses, Policy, Results, Size, Waits, rounded};
use super::site::{Outage, SimulatedCluster};
use super::{PreparedRun, Scenario};
use crate::engine::EngineError;
use crate::estimate;
use crate::model::{InvalidInput, Millis, RunId, Skyline, Sums, invalid};
use crate::plan::{Demand, Need};
use crate::scheduler::{Cluster, MAX_CONTAINERS};

pub(super) struct Experiment<'a> {
    scenario: &'a Scenario<'a>,
    site: SimulatedCluster,
    outages: Vec<Outage>,
    /// The runs that the cluster can run, each with its deadline if that can be met.
    cases: Vec<(&'a PreparedRun<'a>, Option<Millis>)>,
    /// Why each of the others cannot.
    pub unfit: Vec<String>,
}

impl<'a> Experiment<'a> {
    pub fn new(scenario: &'a Scenario<'a>, cluster: Cluster) -> Result<Self, InvalidInput> {
        let options = scenario.options;
        let site = SimulatedCluster::new(cluster, options.replicas.into(), options.seed)?;
        let (engine, mut unfit) = (site.engine(), Vec::new());
        let fits = |PreparedRun { work, .. }: &PreparedRun| {
            let mut containers = 0;
            work.waves.iter().try_for_each(|wave| {
                let (job, request) = (&work.run.jobs[wave.job], site.request(work, wave));
                containers += request.containers;
                if containers > MAX_CONTAINERS {
                    return Err(invalid!("it has more than {MAX_CONTAINERS} containers"));
                }
                let mut queues =
                    [site.queue(job), site.booking_queue(&work.run.jobs[0])].into_iter();
                (queues.try_for_each(|queue| engine.scheduler().check(queue, &request)))
                    .map_err(|unfit| invalid!("job {:?}: {unfit}", job.id))
            })
        };
        let fitting = scenario.cases.iter().filter(|case| {
            let id = &case.work.run.id;
            let note = |why| unfit.push(format!("{id}: {why}"));
            fits(case).map_err(note).is_ok()
        });
        let with_deadline = |case: &'a PreparedRun<'a>| {
            let Some(deadline) = case.deadline.filter(|_| case.is_short_enough()) else {
                return Ok((case, None));
            };
            let alone = replay(&site, &[Arrival::best_effort(case.work)], &[])?.fates[0];
            Ok((case, Some(deadline).filter(|deadline| alone.end_ms <= *deadline)))
        };
        let cases = (fitting.collect::<Vec<_>>().into_par_iter().map(with_deadline))
            .collect::<Result<_, EngineError>>()
            .map_err(InvalidInput::new)?;
        let outages =
            site.outages(options.failures as usize, scenario.span.clone(), options.outage.0);
        Ok(Self { scenario, site, outages, cases, unfit })
    }

    pub fn size(&self) -> Size {
        let load = rounded(self.scenario.demand.dominant_share(&self.site.capacity));
        Size { nodes: self.site.nodes.len(), capacity: self.site.capacity.clone(), load }
    }

    pub fn replayed(&self) -> usize {
        self.cases.len()
    }

    /// The runs that would miss their deadline even on the empty cluster.
    pub fn impossible(&self) -> impl Iterator<Item = ImpossibleRun> {
        self.cases.iter().filter(|(_, kept)| kept.is_none()).filter_map(|(case, _)| {
            let (RunId { pipeline, run }, length_ms) = (case.work.run.id.clone(), case.work.length);
            Some(ImpossibleRun {
                pipeline,
                run,
                length_ms,
                window_ms: case.deadline? - case.work.submit_ms,
            })
        })
    }

    /// A run that cannot meet its deadline is booked all the same, since nobody knows that yet.
    pub fn run(&self, policy: Policy) -> Result<Results, InvalidInput> {
        let prioritised = (policy == Policy::Priority).then(|| self.site.with_priority_queue());
        let prioritised = prioritised.transpose()?;
        let (site, queue) = match &prioritised {
            Some((site, queue)) => (site, Some(queue.as_str())),
            None => (&self.site, None),
        };
        let arrivals = self.cases.iter().map(|(case, _)| Arrival {
            work: case.work,
            is_due: case.deadline.is_some(),
            deadline_ms: case.deadline.filter(|_| policy.uses_history()),
            profile: case.profile.filter(|_| policy.uses_history()),
            need: case.need(policy),
            queue: case.deadline.and(queue),
        });
        let Replayed { fates, preempted, lost, locality, usage } =
            replay(site, &arrivals.collect::<Vec<_>>(), &self.outages)
                .map_err(InvalidInput::new)?;
        let outcomes = || self.cases.iter().zip(&fates);
        let due = || outcomes().filter_map(|((case, kept), fate)| Some((case, (*kept)?, fate)));

        let mut done = Sums::default();
        let held = self.cases.iter().flat_map(|(case, _)| case.work.held());
        held.for_each(|(size, millis)| done.add(size, millis));
        let share = |sums: &Sums| sums.dominant_share(&self.site.capacity);
        let Scenario { span, options, .. } = self.scenario;
        let end = fates.iter().map(|fate| fate.end_ms).fold(span.end, Millis::max);
        let [node_local, rack_local, off_switch] =
            locality.map(|count| rounded(count as f64 / locality.iter().sum::<u64>() as f64));
        let best_effort = outcomes().filter(|((case, _), _)| case.deadline.is_none());
        let mut refusals = BTreeMap::new();
        due()
            .filter_map(|(.., fate)| fate.refused)
            .for_each(|why| *refusals.entry(why).or_default() += 1);
        let pipelines = misses(&due().collect::<Vec<_>>());
        Ok(Results {
            policy,
            runs: due().count(),
            missed: pipelines.iter().map(|pipeline| pipeline.missed).sum(),
            refused: refusals.values().sum(),
            refusals,
            pipelines,
            reserved_over_used: excess(
                due().filter_map(|(case, ..)| Some((*case, case.need(policy)?))),
            ),
            utilisation: rounded(share(&done) / (end - span.start) as f64),
            preempted,
            work_lost: rounded(share(&lost) / share(&done)),
            best_effort: waits(best_effort.map(|((case, _), fate)| (*case, *fate))),
            locality: (options.replicas > 0).then_some(Locality {
                node_local,
                rack_local,
                off_switch,
            }),
            smallest: None,
            usage: usage.map(|points| Skyline::from_points(points).expect("every container ends")),
        })
    }
}

fn misses(due: &[(&&PreparedRun, Millis, &RunOutcome)]) -> Vec<Misses> {
    let of = |own: &[(&&PreparedRun, Millis, &RunOutcome)]| Misses {
        pipeline: own[0].0.work.run.id.pipeline.clone(),
        runs: own.len(),
        missed: own.iter().filter(|(_, deadline, fate)| fate.end_ms > *deadline).count(),
        refused: own.iter().filter(|(.., fate)| fate.refused.is_some()).count(),
    };
    let pipelines = due.chunk_by(|a, b| a.0.work.run.id.pipeline == b.0.work.run.id.pipeline);
    let mut all: Vec<_> = pipelines.map(of).filter(|one| one.missed > 0).collect();
    all.sort_by_key(|one| std::cmp::Reverse(one.missed));
    all
}

fn excess<'a>(booked: impl Iterator<Item = (&'a PreparedRun<'a>, &'a Need)>) -> Option<f64> {
    let log_ratio = |(case, need): (&PreparedRun, &Need)| {
        let Demand::Whole(shape) = &need.usual else { return None };
        Some((estimate::area(&shape.skyline) / estimate::area(&case.work.run.skyline().ok()?)).ln())
    };
    let logs: Vec<_> = booked.filter_map(log_ratio).collect();
    (!logs.is_empty()).then(|| rounded((logs.iter().sum::<f64>() / logs.len() as f64).exp()))
}

fn waits<'a>(runs: impl Iterator<Item = (&'a PreparedRun<'a>, RunOutcome)>) -> Waits {
    let (mut waits, delays): (Vec<_>, Vec<_>) = runs
        .map(|(PreparedRun { work, .. }, fate)| {
            (fate.start_ms - work.submit_ms, fate.end_ms - work.submit_ms - work.length)
        })
        .unzip();
    waits.sort_unstable();
    let mean = |all: &[Millis]| all.iter().map(|ms| *ms as f64 / all.len() as f64).sum::<f64>();
    Waits {
        runs: waits.len(),
        mean_wait_ms: mean(&waits).round() as Millis,
        p95_wait_ms: waits.get(waits.len() * 95 / 100).copied().unwrap_or(0),
        mean_delay_ms: mean(&delays).round() as Millis,
    }
}

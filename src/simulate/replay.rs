//! Drives the engine through a workload on a virtual clock, as its applications would.
//!
//! Each job is an application. No request states a duration, since real ones seldom know it, so
//! the scheduler learns nothing of the future except from bookings, deadlines and earlier runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;

use super::progress::{Next, RunProgress};
use super::report::Shortage;
use super::site::{Outage, SimulatedCluster};
use super::workload::{LoggedRun, Wave};
use crate::engine::{Engine, EngineError};
use crate::estimate::RunProfile;
use crate::model::time::{INSTANTS, Timestamp};
use crate::model::{ApplicationId, ContainerId, Millis, ReservationId, Resources, Sums};
use crate::plan::{Definition, Need, Placement, Timing};
use crate::scheduler::{Container, Event, Exit, MAX_REQUESTS, Outcome, Submission};

/// A run, and what its policy does for it when it is submitted.
pub(super) struct Arrival<'a> {
    pub work: &'a LoggedRun<'a>,
    /// It has a deadline, whether or not the scheduler is told.
    pub is_due: bool,
    /// The deadline that the scheduler is told of.
    pub deadline_ms: Option<Millis>,
    pub profile: Option<RunProfile>,
    /// What to book.
    pub need: Option<&'a Need>,
    /// In place of those in its log.
    pub queue: Option<&'a str>,
}

impl<'a> Arrival<'a> {
    pub fn best_effort(work: &'a LoggedRun<'a>) -> Self {
        Self { work, is_due: false, deadline_ms: None, profile: None, need: None, queue: None }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RunOutcome {
    pub start_ms: Millis,
    pub end_ms: Millis,
    /// Why its booking was refused, if it was.
    pub refused: Option<Shortage>,
}

#[derive(Debug, Default)]
pub(super) struct Replayed {
    /// One for each arrival.
    pub fates: Vec<RunOutcome>,
    pub preempted: u64,
    /// Resources times milliseconds, of containers that were preempted or lost.
    pub lost: Sums,
    /// Containers on a host that they asked for, in its rack, and elsewhere.
    pub locality: [u64; 3],
    /// What all runs held, and what those with a deadline did, as change points.
    pub usage: [Vec<(Millis, Resources)>; 2],
}

/// What a run has in the engine.
struct LiveRun {
    progress: RunProgress,
    reservation: Option<ReservationId>,
    /// The application that takes each job's next request.
    applications: BTreeMap<usize, ApplicationId>,
    /// For each job that has not ended, how many of its containers have not.
    left: BTreeMap<usize, u64>,
    wake: Option<Millis>,
}

struct ReplayedJob {
    run: usize,
    /// The wave of each of its requests.
    waves: Vec<usize>,
    containers: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wakeup {
    End(ContainerId),
    Node { outage: usize, down: bool },
    Wave(usize),
    Arrival(usize),
}

struct Replay<'a> {
    site: &'a SimulatedCluster,
    arrivals: &'a [Arrival<'a>],
    engine: Engine,
    excerpt: BinaryHeap<Reverse<(Millis, Wakeup)>>,
    runs: FxHashMap<usize, LiveRun>,
    applications: FxHashMap<ApplicationId, ReplayedJob>,
    containers: FxHashMap<ContainerId, Container>,
    outcome: Replayed,
}

/// Every run must fit the site, and be within the limits of an application.
pub(super) fn replay(
    site: &SimulatedCluster,
    arrivals: &[Arrival],
    outages: &[Outage],
) -> Result<Replayed, EngineError> {
    let submissions = (0..)
        .zip(arrivals)
        .map(|(run, Arrival { work, .. })| (work.submit_ms, Wakeup::Arrival(run)));
    let failures = (0..).zip(outages).flat_map(|(outage, Outage { when, .. })| {
        [(when.start, true), (when.end, false)]
            .map(|(at, down)| (at, Wakeup::Node { outage, down }))
    });
    let mut replay = Replay {
        site,
        arrivals,
        engine: site.engine(),
        excerpt: submissions.chain(failures).map(Reverse).collect(),
        runs: FxHashMap::default(),
        applications: FxHashMap::default(),
        containers: FxHashMap::default(),
        outcome: Replayed {
            fates: vec![RunOutcome::default(); arrivals.len()],
            ..Replayed::default()
        },
    };
    while !(replay.excerpt.is_empty() && replay.runs.is_empty()) {
        let next = replay.excerpt.peek().map(|Reverse((at, _))| *at);
        let now = next.into_iter().chain(replay.engine.next_wake()).min();
        let Some(now) = now.filter(|now| INSTANTS.contains(now)) else {
            return Err(EngineError::Invalid("some runs would never end on this cluster".into()));
        };
        replay.engine.advance(now);
        while let Some(&Reverse((_, due))) = replay.excerpt.peek().filter(|due| due.0.0 <= now) {
            replay.excerpt.pop();
            match due {
                Wakeup::End(container) => replay.end(container)?,
                Wakeup::Node { outage, down } => {
                    replay.engine.set_node_lost(&outages[outage].node, down)
                }
                Wakeup::Wave(run) => replay.ask(run)?,
                Wakeup::Arrival(run) => replay.arrive(run)?,
            }
        }
        replay.engine.settle().events.into_iter().try_for_each(|event| replay.on_event(event))?;
    }
    let all = &replay.engine.scheduler().metrics()[0].metrics.totals.counts;
    let locality =
        [all.containers_node_local, all.containers_rack_local, all.containers_off_switch];
    Ok(Replayed { locality, ..replay.outcome })
}

impl<'a> Replay<'a> {
    fn arrive(&mut self, run: usize) -> Result<(), EngineError> {
        let Arrival { work, deadline_ms, need, .. } = self.arrivals[run];
        let reservation = need.zip(deadline_ms).and_then(|(need, deadline_ms)| {
            let definition = Definition {
                name: None,
                pipeline: None,
                queue: self.site.booking_queue(&work.run.jobs[0]).into(),
                label: None,
                user: work.run.jobs[0].user.clone(),
                priority: 0,
                placement: Placement::OnArrival,
                timing: Timing::Once { arrival_ms: work.submit_ms, deadline_ms },
                need: need.clone(),
                or_less: true,
                sizing: None,
                key: None,
            };
            let accepted = self.engine.reserve(None, definition, false);
            self.outcome.fates[run].refused = accepted.as_ref().err().map(Shortage::from);
            accepted.ok().map(|accepted| accepted.reservation.id)
        });
        let mut left = BTreeMap::new();
        work.waves.iter().for_each(|wave| *left.entry(wave.job).or_default() += wave.containers());
        let (progress, applications) = (RunProgress::new(work), BTreeMap::new());
        self.runs.insert(run, LiveRun { progress, reservation, applications, left, wake: None });
        self.ask(run)
    }

    /// Asks for each of a run's waves that is due.
    fn ask(&mut self, run: usize) -> Result<(), EngineError> {
        let (work, now) = (self.arrivals[run].work, self.engine.now());
        while let Some(live) = self.runs.get_mut(&run) {
            match live.progress.next(work, now) {
                Next::Wave(wave) => self.ask_for(run, wave)?,
                Next::At(at) if live.wake.replace(at) != Some(at) => {
                    self.excerpt.push(Reverse((at, Wakeup::Wave(run))));
                }
                _ => break,
            }
        }
        Ok(())
    }

    fn ask_for(&mut self, run: usize, index: usize) -> Result<(), EngineError> {
        let Arrival { work, deadline_ms, profile, queue, .. } = self.arrivals[run];
        let live = self.runs.get_mut(&run).expect("it is live");
        let wave = &work.waves[index];
        let (job, requests) = (&work.run.jobs[wave.job], vec![self.site.request(work, wave)]);
        // A job with more waves than an application may have requests goes on as another.
        let open = |id: &&ApplicationId| self.applications[*id].waves.len() < MAX_REQUESTS;
        let id = match live.applications.get(&wave.job).filter(open) {
            Some(id) => self.engine.ask(*id, requests).map(|()| *id)?,
            None => {
                let reservation =
                    live.reservation.filter(|id| self.engine.calendar().reservation(*id).is_ok());
                self.engine.submit(Submission {
                    name: "replay".into(),
                    queue: reservation
                        .is_none()
                        .then(|| queue.unwrap_or(self.site.queue(job)).into()),
                    deadline: deadline_ms.map(Timestamp),
                    profile,
                    user: job.user.clone(),
                    reservation,
                    requests,
                    ..Submission::default()
                })?
            }
        };
        live.applications.insert(wave.job, id);
        let new = ReplayedJob { run, waves: Vec::new(), containers: 0 };
        let application = self.applications.entry(id).or_insert(new);
        application.waves.push(index);
        application.containers += wave.containers();
        Ok(())
    }

    fn on_event(&mut self, event: Event) -> Result<(), EngineError> {
        match event {
            Event::Started(container) => {
                let (run, wave) = self.wave_of(&container);
                let end = container.start_ms + wave.end_of(container.index) - wave.at;
                self.excerpt.push(Reverse((end, Wakeup::End(container.id))));
                let progress = &mut self.runs.get_mut(&run).expect("it is live").progress;
                progress.on_start(container.start_ms);
                self.tally(&container, Resources::plus);
                self.containers.insert(container.id, container);
                self.ask(run)?;
            }
            Event::Ended { container, at, exit } => {
                if let Some(taken) = self.containers.remove(&container) {
                    self.tally(&taken, Resources::minus);
                    self.outcome.preempted += u64::from(exit == Exit::Preempted);
                    self.outcome.lost.add(&taken.resources, (at - taken.start_ms) as f64);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives back a container whose work is done, unless it was taken away first.
    fn end(&mut self, id: ContainerId) -> Result<(), EngineError> {
        let Some(container) = self.containers.remove(&id) else { return Ok(()) };
        let ((run, wave), now) = (self.wave_of(&container), self.engine.now());
        self.engine.release(container.application, id)?;
        self.tally(&container, Resources::minus);
        let live = self.runs.get_mut(&run).expect("it is live");
        live.progress.on_end(wave.end_of(container.index), now);
        let left = live.left.entry(wave.job).and_modify(|left| *left -= 1).or_default();
        let application = self.applications.get_mut(&container.application).expect("it is live");
        application.containers -= 1;
        if *left == 0 {
            live.left.remove(&wave.job);
            live.applications.remove(&wave.job);
        }
        if application.containers == 0
            && live.applications.get(&wave.job) != Some(&container.application)
        {
            self.applications.remove(&container.application);
            self.engine.finish(container.application, Outcome::Succeeded)?;
        }
        if live.left.is_empty() {
            let fate = &mut self.outcome.fates[run];
            (fate.start_ms, fate.end_ms) = (live.progress.start_ms.unwrap_or(now), now);
            self.runs.remove(&run);
        }
        self.ask(run)
    }

    fn tally(&mut self, container: &Container, change: fn(&Resources, &Resources) -> Resources) {
        let (now, due) = (self.engine.now(), self.arrivals[self.wave_of(container).0].is_due);
        for points in &mut self.outcome.usage[..1 + usize::from(due)] {
            let before = points.last().map(|(_, level)| level.clone()).unwrap_or_default();
            points.pop_if(|(at, _)| *at == now);
            points.push((now, change(&before, &container.resources)));
        }
    }

    fn wave_of(&self, container: &Container) -> (usize, &'a Wave) {
        let ReplayedJob { run, waves, .. } = &self.applications[&container.application];
        (*run, &self.arrivals[*run].work.waves[waves[container.ask]])
    }
}

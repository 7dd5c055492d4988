//! Adds up what a pipeline's runs were allocated, and how much of that need not have been.

use std::collections::BTreeMap;
use std::ops::Range;

use derive_more::AddAssign;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::SizingSettings;
use super::backtest::Backtest;
use super::samples::{Group, Kind, Steps};
use crate::model::time::HOUR;
use crate::model::{Amount, Job, Millis, Resource, Resources, Run, Status};

/// Resources over time. Less than nothing is a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign, Serialize, Deserialize, ToSchema)]
pub(crate) struct ResourceHours {
    pub core_hours: f64,
    /// Of memory, in GB of 2^30 bytes.
    pub gb_hours: f64,
    pub gpu_hours: f64,
}

/// What some jobs were allocated, and what could have been saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign, Serialize, Deserialize, ToSchema)]
pub(crate) struct Waste {
    pub jobs: u64,
    pub allocated: ResourceHours,
    /// The part of that whose use was measured. Right-sizing can judge only this.
    pub measured: ResourceHours,
    /// What following each recommendation would have saved, net of the retries that it caused.
    pub right_sizing: ResourceHours,
    /// How many jobs that would have had killed for memory, and retried.
    pub retries: u64,
    /// What booking estimates would have saved over booking peak rectangles.
    pub shape: ResourceHours,
    /// What attempts that did not succeed were allocated.
    pub failed: ResourceHours,
    /// What has been saved since requests were lowered, net of the runs then killed for memory.
    pub realised: ResourceHours,
}

/// A job's user and queue.
pub(crate) type Owner = (Option<String>, Option<String>);

/// Takes one pipeline's runs, oldest first.
pub(crate) struct WasteTally {
    backtest: Backtest,
    period: Range<Millis>,
    found: PipelineWaste,
    requests: BTreeMap<Kind, Vec<Request>>,
}

#[derive(Default)]
pub(crate) struct PipelineWaste {
    /// `shape` is left at zero, since it takes a backtest of estimates.
    pub by_owner: BTreeMap<Owner, Waste>,
    /// What its runs left empty of their own peak rectangles. No booking of a shape can save more.
    pub under_the_peak: ResourceHours,
    /// From its first submission in the period to its last end.
    pub span: Option<Range<Millis>>,
}

/// Successive jobs that asked for one size of a kind.
struct Request {
    size: Resources,
    owner: Owner,
    /// How many succeeded and how long their containers were held: in all, and within the period.
    ever: (f64, f64),
    within: (f64, f64),
    /// What the attempts within the period that succeeded, or were killed for memory, were allocated.
    allocated: ResourceHours,
}

impl ResourceHours {
    pub fn of(size: &Resources, held_ms: f64) -> Self {
        let amount = |resource: Resource| resource.to_float(size.get(&resource));
        let gpus =
            size.iter().filter(|(resource, _)| resource.key() == "gpu").map(|(_, count)| count);
        let at_once = Self {
            core_hours: amount(Resource::Vcores),
            gb_hours: amount(Resource::Memory) / 1024.0,
            gpu_hours: gpus.sum::<u64>() as f64,
        };
        at_once.times(held_ms / HOUR as f64)
    }

    pub fn times(self, factor: f64) -> Self {
        self.zip(self, |own, _| own * factor)
    }

    pub fn minus(self, other: Self) -> Self {
        self.zip(other, |own, other| own - other)
    }

    pub fn zip(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            core_hours: join(self.core_hours, other.core_hours),
            gb_hours: join(self.gb_hours, other.gb_hours),
            gpu_hours: join(self.gpu_hours, other.gpu_hours),
        }
    }
}

impl std::iter::Sum for ResourceHours {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| sum.zip(one, |a, b| a + b))
    }
}

impl Waste {
    /// The three that are still to be had.
    pub fn avoidable(&self) -> ResourceHours {
        [self.right_sizing, self.shape, self.failed].into_iter().sum()
    }
}

impl PipelineWaste {
    pub fn allocated(&self) -> ResourceHours {
        self.by_owner.values().map(|waste| waste.allocated).sum()
    }

    /// Takes what a backtest of estimates saved, as a multiple of what its runs were allocated.
    /// Only as much as lies under the peaks is due to the shape.
    pub fn save_by_shape(&mut self, times_allocated: f64) {
        let most = self
            .under_the_peak
            .zip(self.allocated(), |room, all| if all > 0.0 { room / all } else { 0.0 });
        for waste in self.by_owner.values_mut() {
            waste.shape =
                waste.allocated.zip(most, |own, most| own * times_allocated.min(most).max(0.0));
        }
    }
}

impl WasteTally {
    /// `recent` shows how the pipeline's jobs are told apart. Runs that were submitted before the
    /// period are only learnt from.
    pub fn new(recent: &[Run], period: Range<Millis>, settings: &SizingSettings) -> Self {
        let backtest = Backtest::new(Steps::of(recent), settings);
        Self { backtest, period, found: PipelineWaste::default(), requests: BTreeMap::new() }
    }

    pub fn add(&mut self, run: &Run) {
        self.backtest.advance_to(run);
        let counts = self.period.contains(&run.submit_ms());
        for job in &run.jobs {
            let (owner, groups) =
                ((job.user.clone(), job.queue.clone()), self.backtest.steps.groups(job));
            self.note_requests(job, &groups, &owner, counts);
            if counts {
                let waste = self.waste_of(job, &groups);
                *self.found.by_owner.entry(owner).or_default() += waste;
            }
        }
        if counts {
            let span = self.found.span.get_or_insert(run.submit_ms()..run.end_ms());
            span.end = span.end.max(run.end_ms());
            self.found.under_the_peak += under_the_peak(run);
        }
    }

    pub fn finish(mut self) -> PipelineWaste {
        for (owner, saved) in self.requests.values().flat_map(|requests| realised(requests)) {
            self.found.by_owner.entry(owner.clone()).and_modify(|waste| waste.realised += saved);
        }
        self.found
    }

    fn waste_of(&mut self, job: &Job, groups: &[Group]) -> Waste {
        let outcomes: Vec<_> =
            groups.iter().map(|group| self.backtest.outcome(job, group)).collect();
        // A job is retried as a whole, and holds all its containers for as long as its slowest.
        let kills = outcomes.iter().map(|outcome| outcome.kills).max().unwrap_or(0);
        let slowdown = outcomes.iter().map(|outcome| outcome.slowdown).fold(1.0, f64::max);
        let mut waste = Waste { jobs: 1, retries: u64::from(kills > 0), ..Waste::default() };
        for (group, outcome) in groups.iter().zip(outcomes) {
            let allocated = ResourceHours::of(&group.size, group.held_ms as f64);
            waste.allocated += allocated;
            if group.is_measured() {
                waste.measured += allocated;
            }
            match group.attempt.status {
                Status::Failed | Status::Killed => waste.failed += allocated,
                Status::Incomplete => {}
                Status::Succeeded => {
                    let held_ms = group.held_ms as f64 * slowdown;
                    let attempts = (0..=kills)
                        .map(|kills| ResourceHours::of(&outcome.size_after(kills), held_ms));
                    waste.right_sizing += attempts.fold(allocated, ResourceHours::minus);
                }
            }
        }
        waste
    }

    fn note_requests(&mut self, job: &Job, groups: &[Group], owner: &Owner, counts: bool) {
        for (index, group) in groups.iter().enumerate() {
            let succeeded = group.attempt.status == Status::Succeeded;
            if !succeeded && !group.sample(job).was_killed_for_memory() {
                continue;
            }
            let requests = self.requests.entry(group.kind.clone()).or_default();
            let is_retry = groups[..index].iter().any(|earlier| earlier.kind == group.kind);
            if requests.last().is_none_or(|last| last.size != group.size && !is_retry) {
                let (ever, within, allocated) = Default::default();
                requests.push(Request {
                    size: group.size.clone(),
                    owner: owner.clone(),
                    ever,
                    within,
                    allocated,
                });
            }
            let Some(request) = requests.last_mut() else { continue };
            let held_ms = group.held_ms as f64;
            let add = |(jobs, held): (f64, f64)| {
                if succeeded { (jobs + 1.0, held + held_ms) } else { (jobs, held) }
            };
            request.ever = add(request.ever);
            if counts {
                request.within = add(request.within);
                request.allocated += ResourceHours::of(&group.size, held_ms);
            }
        }
    }
}

/// What each request saved against the one before the first lasting cut: one after which no
/// request was as large again. Sizes that only vary show none.
fn realised(requests: &[Request]) -> impl Iterator<Item = (&Owner, ResourceHours)> {
    let mut most_since: Vec<_> = (requests.iter().rev())
        .scan(Resources::default(), |most, request| {
            *most = most.upper(&request.size);
            Some(most.clone())
        })
        .collect();
    most_since.reverse();
    let least_before = requests.iter().scan(None, |least: &mut Option<Resources>, request| {
        Some(
            least
                .insert(
                    least.as_ref().map_or(request.size.clone(), |least| least.lower(&request.size)),
                )
                .clone(),
        )
    });
    let mut pairs = least_before.zip(most_since.into_iter().skip(1));
    let last_before = pairs.position(|(before, since)| since != before && since.fits_in(&before));
    let last_before = last_before.filter(|index| requests[*index].ever.0 > 0.0);
    last_before.into_iter().flat_map(move |index| {
        let before = &requests[index];
        requests[index + 1..].iter().map(move |after| {
            // Fewer cores may have made it slower, so it is then compared with the earlier length.
            let same_cores =
                after.size.get(&Resource::Vcores) == before.size.get(&Resource::Vcores);
            let held_ms = if same_cores {
                after.within.1
            } else {
                after.within.0 * before.ever.1 / before.ever.0
            };
            (&after.owner, ResourceHours::of(&before.size, held_ms).minus(after.allocated))
        })
    })
}

fn under_the_peak(run: &Run) -> ResourceHours {
    let is_rectangle = run.spans().nth(1).is_none();
    let Some(skyline) = (!is_rectangle && run.is_whole()).then(|| run.skyline().ok()).flatten()
    else {
        return ResourceHours::default();
    };
    let held = run.spans().map(|span| {
        ResourceHours::of(&span.size, span.count as f64 * (span.when.end - span.when.start) as f64)
    });
    held.fold(ResourceHours::of(&skyline.peak(), skyline.span().end as f64), ResourceHours::minus)
}

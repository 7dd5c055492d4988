//! The few facts about a job, and about a run, that grouping looks at.

use super::normalize_name;
use crate::model::time::{MINUTE, SECOND};
use crate::model::{Job, Millis, Resource, Resources, Status};

/// Runs of one pipeline seldom differ by more than these factors.
const SIZE_FACTOR: u64 = 3;
const DURATION_FACTOR: u64 = 4;

/// What grouping needs to know about a job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JobTraits {
    pub(super) submit_ms: Millis,
    /// The name of its run, unless a rule or a workflow gives one.
    pub(super) own_run: Box<str>,
    /// `None` while its log has yet to give one, and empty if the log never will.
    pub(super) name: Option<Box<str>>,
    pub(super) user: Option<Box<str>>,
    pub(super) footprint: Footprint,
    /// It comes from a log made for Hadoop's estimator, which wants jobs named `pipeline-run`.
    pub(super) hadoop_naming: bool,
    /// It comes from a Nextflow trace, whose reader has already settled the workflow's name.
    pub(super) is_traced: bool,
    /// Those of its `details` that matter here. Most jobs have none.
    details: Box<[(&'static str, Box<str>)]>,
}

impl From<&Job> for JobTraits {
    fn from(job: &Job) -> Self {
        let name = job.name.as_deref().or(is_batch_job(job).then_some(""));
        let details = ["execution", "workflow", "signature", "script", "directory"]
            .into_iter()
            .filter_map(|key| Some((key, normalize_name(job.details.get(key)?).into())))
            .filter(|(_, value): &(_, Box<str>)| !value.is_empty());
        Self {
            submit_ms: job.submit_ms,
            own_run: own_run(job).into(),
            name: name.map(|name| normalize_name(name).trim().into()),
            user: job.user.as_deref().map(Into::into),
            footprint: Footprint::of(job),
            hadoop_naming: job.source.as_str() == "wrapped-rm",
            is_traced: job.source.as_str() == crate::model::nextflow::SOURCE,
            details: details.collect(),
        }
    }
}

impl JobTraits {
    pub(super) fn detail(&self, key: &str) -> Option<&str> {
        self.details.iter().find(|(known, _)| *known == key).map(|(_, value)| &**value)
    }
}

/// Whether it comes from a batch system such as Slurm, which numbers its jobs and reuses numbers.
fn is_batch_job(job: &Job) -> bool {
    job.gang && job.id.starts_with(|c: char| c.is_ascii_digit())
}

fn own_run(job: &Job) -> String {
    let array_in_id = job.id.split_once(['_', '+']).filter(|_| is_batch_job(job));
    let array = job.details.get("array").map(String::as_str).or(array_in_id.map(|(id, _)| id));
    let id = match (array.filter(|id| !id.is_empty()), job.id.strip_prefix("job_")) {
        // The time would split an array, because a requeued task gets a new one.
        (Some(array), _) => array.into(),
        (None, Some(number)) => format!("application_{number}"),
        (None, None) if is_batch_job(job) || job.id.is_empty() => {
            format!("{}@{}", job.id, job.submit_ms / SECOND)
        }
        (None, None) => job.id.clone(),
    };
    match &job.cluster {
        Some(cluster) => format!("{cluster}/{id}"),
        None => id,
    }
}

/// Roughly how large a job is. Zero stands for unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Footprint {
    /// The millicores and MB that its owner chose: for the whole of a gang, and otherwise for its
    /// largest container, since the number of those changes with the input.
    pub request: [u64; 2],
    /// The most millicores and MB that it held.
    peak: [u64; 2],
    /// Known only if it succeeded. Less than a minute is mostly start-up, and counts as a minute.
    duration_ms: u64,
}

impl Footprint {
    fn of(job: &Job) -> Self {
        let amounts = |size: &Resources| [size.get(&Resource::Vcores), size.get(&Resource::Memory)];
        let peak = job.containers.iter().fold([0_u64; 2], |total, held| {
            let (size, count) = (amounts(&held.size), held.counts.peak());
            [0, 1].map(|axis| total[axis].saturating_add(size[axis].saturating_mul(count)))
        });
        let largest = job.containers.iter().map(|held| amounts(&held.size)).max();
        // The wait between attempts would count as running time.
        let timed = job.status() == Status::Succeeded && job.attempts.earlier.is_empty();
        Self {
            request: if job.gang { peak } else { largest.unwrap_or_default() },
            peak,
            duration_ms: if timed { (job.end_ms() - job.start_ms).max(MINUTE) as u64 } else { 0 },
        }
    }

    /// Whether these could be runs of one pipeline. The highest and lowest tenth are ignored.
    pub fn are_alike(all: impl Iterator<Item = Self> + Clone) -> bool {
        let within = |factor: u64, measure: fn(Self) -> u64| {
            let known = sorted_known(all.clone().map(measure));
            let tenth = known.len() / 10;
            known.is_empty() || known[known.len() - 1 - tenth] / factor <= known[tenth]
        };
        within(SIZE_FACTOR, |one| one.peak[0])
            && within(SIZE_FACTOR, |one| one.peak[1])
            && within(DURATION_FACTOR, |one| one.duration_ms)
    }

    pub fn without_duration(self) -> Self {
        Self { duration_ms: 0, ..self }
    }

    /// The median of each measure that [`Self::are_alike`] compares.
    pub fn typical(all: impl Iterator<Item = Self> + Clone) -> Self {
        let median = |measure: fn(Self) -> u64| {
            let known = sorted_known(all.clone().map(measure));
            known.get(known.len() / 2).copied().unwrap_or(0)
        };
        Self {
            peak: [median(|one| one.peak[0]), median(|one| one.peak[1])],
            duration_ms: median(|one| one.duration_ms),
            ..Self::default()
        }
    }
}

fn sorted_known(measures: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut known: Vec<_> = measures.filter(|measure| *measure > 0).collect();
    known.sort_unstable();
    known
}

/// The jobs of one run that have the same name.
#[derive(Clone, Copy, Debug)]
pub(super) struct RunTraits<'a> {
    /// The earliest of them.
    pub first: &'a JobTraits,
    /// The index of their name.
    pub name: usize,
    /// A workflow's id ties them together, perhaps with jobs of other names.
    pub in_workflow: bool,
    /// That of the largest and of the longest of them.
    pub footprint: Footprint,
}

impl<'a> RunTraits<'a> {
    pub fn new(first: &'a JobTraits, name: usize, in_workflow: bool) -> Self {
        Self { first, name, in_workflow, footprint: first.footprint }
    }

    pub fn add(&mut self, job: &'a JobTraits) {
        self.first = self.first.min(job);
        self.footprint = Footprint {
            request: self.footprint.request.max(job.footprint.request),
            peak: self.footprint.peak.max(job.footprint.peak),
            duration_ms: self.footprint.duration_ms.max(job.footprint.duration_ms),
        };
    }

    pub fn submit_ms(&self) -> Millis {
        self.first.submit_ms
    }
}

//! Reduces each run to one sample for each kind of container.
//!
//! The tasks of one run are not independent evidence about the next run, so they make one sample,
//! of the most that any of them needed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::{
    Amount, Attempt, Cause, Job, MeasuredUse, Millis, Resource, Resources, Run, Span, Status,
    mapreduce, nextflow, slurm, spark,
};

/// YARN rounds containers up to a multiple of this, unless its sizes show that it is set lower.
const YARN_UNIT_MB: u64 = 1024;

/// Containers that are sized together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub step: String,
    pub role: Option<String>,
    /// Where a log names no roles, a job's sizes are told apart by how much they hold: 0 holds most.
    pub rank: usize,
}

/// What one run shows about one amount that has a limit, such as memory or time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Reading {
    /// The limit of its first attempt.
    pub requested: Option<u64>,
    /// The limit of its last attempt.
    pub allocated: Option<u64>,
    pub peak: Option<u64>,
    /// The highest limit at which it was killed. It needed more than that.
    pub killed_at: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Sample {
    /// Its jobs succeeded in the end, so its peaks were not cut short.
    pub succeeded: bool,
    /// The largest input of any of its jobs.
    pub input_bytes: Option<f64>,
    pub run_input_bytes: Option<f64>,
    /// The size of its first attempt.
    pub requested: Resources,
    pub memory: Reading,
    pub heap: Reading,
    pub overhead: Reading,
    pub time: Reading,
    /// The mean number of busy cores in the busiest container.
    pub busy_cores: Option<f64>,
    /// Its cores may be ranks or task slots, so fewer could change what the job does.
    pub cores_are_fixed: bool,
    /// Something that was not measured may rely on the memory that it has.
    pub memory_is_fixed: bool,
    /// The most that its cluster could have rounded its memory up to a multiple of.
    pub memory_unit_mb: u64,
    /// How long its containers were held, all together.
    pub held_ms: Millis,
}

/// The containers of one kind in one attempt.
pub(super) struct Group<'a> {
    pub kind: Kind,
    pub attempt: &'a Attempt,
    pub size: Resources,
    pub used: Option<&'a MeasuredUse>,
    pub held_ms: Millis,
    /// How long the whole attempt took.
    pub elapsed_ms: Millis,
    /// The attempt was killed for memory, and its log blames no other kind.
    blamed: bool,
}

impl Reading {
    fn new(limit: Option<u64>, peak: Option<u64>, killed: bool) -> Self {
        let limit = limit.filter(|limit| *limit > 0);
        let killed_at = limit.or(peak).filter(|_| killed);
        Self { requested: limit, allocated: limit, peak: peak.filter(|peak| *peak > 0), killed_at }
    }

    /// This and a later attempt of the same job.
    fn then(self, later: Self) -> Self {
        Self { requested: self.requested, allocated: later.allocated, ..self.beside(later) }
    }

    /// This and another task of the same run.
    fn beside(self, other: Self) -> Self {
        Self {
            requested: self.requested.max(other.requested),
            allocated: self.allocated.max(other.allocated),
            peak: self.peak.max(other.peak),
            killed_at: self.killed_at.max(other.killed_at),
        }
    }
}

impl Sample {
    pub fn is_jvm(&self) -> bool {
        self.heap.allocated.is_some()
    }

    pub fn was_killed_for_memory(&self) -> bool {
        [self.memory, self.heap, self.overhead].iter().any(|one| one.killed_at.is_some())
    }

    pub fn weight(&self) -> [u128; 2] {
        weight(&self.requested, self.held_ms)
    }

    fn ran_in_another_size(&self, other: &Self) -> bool {
        self.held_ms > 0 && other.held_ms > 0 && self.requested != other.requested
    }

    fn join(self, other: Self, readings: fn(Reading, Reading) -> Reading) -> Self {
        let higher = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
        Self {
            succeeded: self.succeeded && other.succeeded,
            input_bytes: higher(self.input_bytes, other.input_bytes),
            run_input_bytes: self.run_input_bytes,
            requested: self.requested,
            memory: readings(self.memory, other.memory),
            heap: readings(self.heap, other.heap),
            overhead: readings(self.overhead, other.overhead),
            time: readings(self.time, other.time),
            busy_cores: higher(self.busy_cores, other.busy_cores),
            cores_are_fixed: self.cores_are_fixed || other.cores_are_fixed,
            memory_is_fixed: self.memory_is_fixed || other.memory_is_fixed,
            memory_unit_mb: self.memory_unit_mb.min(other.memory_unit_mb),
            held_ms: self.held_ms.saturating_add(other.held_ms),
        }
    }

    fn then(self, later: Self) -> Self {
        self.join(later, Reading::then)
    }

    fn beside(self, other: Self) -> Self {
        let requested = self.requested.upper(&other.requested);
        Self { requested, ..self.join(other, Reading::beside) }
    }
}

impl Group<'_> {
    pub fn is_measured(&self) -> bool {
        self.used.is_some_and(|used| {
            let heap = used.jvm.as_ref().and_then(|jvm| jvm.peak_heap_mb);
            used.peak_memory_mb.or(heap).or(used.cpu_ms).is_some()
        })
    }

    pub fn sample(&self, job: &Job) -> Sample {
        let (used, jvm) = (self.used, self.used.and_then(|used| used.jvm.as_ref()));
        let killed = self.blamed || used.is_some_and(|used| used.out_of_memory);
        let timed_out = self.attempt.cause == Some(Cause::Timeout);
        let limit = self.attempt.time_limit_ms.map(Millis::unsigned_abs);
        let measured_ms = used.and_then(|used| used.held_ms).unwrap_or(self.held_ms);
        let cpu_ms = used.and_then(|used| used.cpu_ms).filter(|_| measured_ms > 0);
        let memory_mb = self.size.get(&Resource::Memory);
        let peak_memory_mb = used.and_then(|used| used.peak_memory_mb);
        let on_yarn = ["application_", "job_"].iter().any(|start| job.id.starts_with(start));
        let tasks = job.launch.get("NTasks").and_then(|tasks| tasks.parse::<u32>().ok());
        let mapreduce_role = used.and_then(mapreduce::role_of);
        Sample {
            succeeded: job.status() == Status::Succeeded,
            input_bytes: job.input_bytes,
            run_input_bytes: None,
            requested: self.size.clone(),
            memory: Reading::new(Some(memory_mb), peak_memory_mb, killed),
            heap: jvm.map_or_else(Reading::default, |jvm| {
                Reading::new(Some(jvm.heap_mb), jvm.peak_heap_mb, jvm.heap_exhausted || self.blamed)
            }),
            overhead: jvm.map_or_else(Reading::default, |jvm| {
                Reading::new(Some(jvm.overhead_mb), jvm.peak_overhead_mb, killed)
            }),
            time: Reading::new(limit, Some(self.elapsed_ms.unsigned_abs()), timed_out),
            busy_cores: cpu_ms.map(|cpu_ms| cpu_ms as f64 / measured_ms as f64),
            cores_are_fixed: jvm.is_some()
                || mapreduce_role.is_some()
                || tasks > Some(1)
                || slurm::ran_in_slurm(job) && !slurm::may_cut_cpus(job)
                || job.gang && self.held_ms > self.elapsed_ms,
            // Child processes, such as Python's workers, may live in the room of an unused heap.
            memory_is_fixed: jvm.is_some_and(|jvm| jvm.overhead_mb > 0) && peak_memory_mb.is_none()
                || spark::has_further_profiles(self.attempt)
                || mapreduce_role
                    .is_some_and(|role| jvm.is_none() || !mapreduce::may_lower_heap(job, role))
                || slurm::why_memory_is_not_cut(job).is_some(),
            memory_unit_mb: if on_yarn {
                1 << (memory_mb | YARN_UNIT_MB).trailing_zeros()
            } else {
                1
            },
            held_ms: self.held_ms,
        }
    }
}

/// How a pipeline's jobs are told apart. Ids and names may differ from run to run, so where no run
/// has two steps, all its jobs are of one step, whatever they are called.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    only_one: bool,
}

impl Steps {
    pub fn of(history: &[Run]) -> Self {
        let has_one = |run: &Run| {
            run.jobs.iter().all(|job| job.step.is_none() && job.step() == run.jobs[0].step())
        };
        Self { only_one: history.iter().all(has_one) }
    }

    /// It is empty for a pipeline's only step.
    pub fn name(self, job: &Job) -> &str {
        if self.only_one { "" } else { job.step() }
    }

    /// A pipeline's only step is shown under the pipeline's name.
    pub fn shown_name<'a>(name: &'a str, run: &'a Run) -> &'a str {
        if name.is_empty() { &run.id.pipeline } else { name }
    }

    /// Oldest attempt first.
    pub fn groups(self, job: &Job) -> Vec<Group<'_>> {
        job.attempts
            .iter()
            .flat_map(|attempt| attempt_groups(job, attempt, self.name(job)))
            .collect()
    }

    /// Each kind's sample of one run.
    pub fn samples(self, run: &Run) -> BTreeMap<Kind, Sample> {
        let inputs = run.jobs.iter().filter_map(|job| job.input_bytes);
        let run_input_bytes = Some(inputs.sum()).filter(|bytes| *bytes > 0.0);
        let (mut of_run, is_whole) = (BTreeMap::new(), run.is_whole());
        for job in &run.jobs {
            // A few tasks that fail for reasons of their own leave the others' peaks whole.
            let is_minor = is_whole && job.attempts.last.cause.is_none();
            let mut of_job = BTreeMap::new();
            for group in self.groups(job) {
                let own = group.sample(job);
                let sample =
                    Sample { run_input_bytes, succeeded: own.succeeded || is_minor, ..own };
                add(&mut of_job, group.kind, sample, Sample::then);
            }
            for (kind, mut sample) in of_job {
                // A process that works out a size for each task cannot be given one for all.
                if job.source.as_str() == nextflow::SOURCE
                    && of_run.get(&kind).is_some_and(|other| sample.ran_in_another_size(other))
                {
                    (sample.memory_is_fixed, sample.cores_are_fixed) = (true, true);
                }
                add(&mut of_run, kind, sample, Sample::beside);
            }
        }
        of_run
    }
}

/// Whether any container of a run was killed for memory, or for time.
pub(crate) fn was_killed(run: &Run, cause: Cause) -> bool {
    let mut attempts = run.jobs.iter().flat_map(|job| job.attempts.iter());
    attempts.any(|one| {
        one.cause == Some(cause) || cause == Cause::OutOfMemory && one.used.iter().any(ran_out)
    })
}

fn ran_out(used: &MeasuredUse) -> bool {
    used.out_of_memory || used.jvm.as_ref().is_some_and(|jvm| jvm.heap_exhausted)
}

fn add(
    all: &mut BTreeMap<Kind, Sample>,
    kind: Kind,
    new: Sample,
    join: fn(Sample, Sample) -> Sample,
) {
    let joined = match all.remove(&kind) {
        Some(known) => join(known, new),
        None => new,
    };
    all.insert(kind, joined);
}

/// What an attempt held. Where a log does not date its attempts, the last is given all of it.
fn spans_of(job: &Job, attempt: &Attempt) -> impl Iterator<Item = Span> {
    let is_last = std::ptr::eq(attempt, &job.attempts.last);
    let from = attempt.start_ms.unwrap_or(Millis::MIN);
    let to = attempt.end_ms.unwrap_or(if is_last { Millis::MAX } else { Millis::MIN });
    job.spans()
        .map(move |span| Span { when: span.when.start.max(from)..span.when.end.min(to), ..span })
        .filter(|span| !span.when.is_empty())
}

fn attempt_groups<'a>(job: &'a Job, attempt: &'a Attempt, step: &str) -> Vec<Group<'a>> {
    let (mut held, mut from, mut to) = (BTreeMap::<Resources, Millis>::new(), Millis::MAX, 0);
    for Span { when, size, count } in spans_of(job, attempt) {
        let total = held.entry(size).or_default();
        *total = total.saturating_add((when.end - when.start).saturating_mul(count as Millis));
        (from, to) = (from.min(when.start), to.max(when.end));
    }
    let group = |size: &Resources, used: Option<&'a MeasuredUse>, held_ms| Group {
        kind: Kind { step: step.into(), role: used.and_then(|used| used.role.clone()), rank: 0 },
        attempt,
        size: size.clone(),
        used,
        held_ms,
        elapsed_ms: (to - from).max(0),
        blamed: false,
    };
    // Roles of one size share what that size held, by the times that their log gives each.
    let described = attempt.used.iter().map(|used| {
        let Some(&all) = held.get(&used.size) else {
            return group(&used.size, Some(used), 0);
        };
        let part = |one: &MeasuredUse| one.held_ms.unwrap_or(all).max(1) as f64;
        let parts: f64 = attempt.used.iter().filter(|one| one.size == used.size).map(part).sum();
        group(&used.size, Some(used), (all as f64 * part(used) / parts) as Millis)
    });
    let others =
        held.iter().filter(|(size, _)| attempt.used.iter().all(|used| used.size != **size));
    let mut groups: Vec<_> =
        described.chain(others.map(|(size, held_ms)| group(size, None, *held_ms))).collect();
    groups.sort_by_key(|group| Reverse(weight(&group.size, group.held_ms)));

    // The nodes of a gang differ only where its total does not divide evenly.
    let unnamed = groups.iter_mut().filter(|group| group.kind.role.is_none() && !job.gang);
    unnamed.enumerate().for_each(|(rank, group)| group.kind.rank = rank);
    if attempt.cause == Some(Cause::OutOfMemory) && !attempt.used.iter().any(ran_out) {
        groups.iter_mut().take(1).for_each(|main| main.blamed = true);
    }
    groups
}

/// Orders kinds by how much they hold: by memory, and where that is unknown by cores.
fn weight(size: &Resources, held_ms: Millis) -> [u128; 2] {
    [Resource::Memory, Resource::Vcores]
        .map(|resource| u128::from(size.get(&resource)) * u128::from(held_ms.unsigned_abs()))
}

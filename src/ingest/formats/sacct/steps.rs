//! Works out what a job used from the rows of its steps.
//!
//! Slurm measures tasks, and a container is a node. Where the rows do not settle a node's peak, it
//! is bounded from above, since a figure that is too low would get the next run killed.

use std::ops::Range;

use super::columns::{CPUS, NODES, ending};
use super::row::SacctRow;
use super::submit_line::SubmitLine;
use crate::ingest::batch;
use crate::ingest::cells::{Cells, MB};
use crate::model::slurm::{JOB_TASKS, STEP_MEMORY};
use crate::model::time::{MINUTE, SECOND};
use crate::model::{Cause, Job, MeasuredUse, Millis, Resource, Status};

/// Slurm samples memory when a task starts, and then every 30 seconds unless a site has chosen
/// otherwise. A step that lasts this long is taken to have been sampled again.
const LONGEST_SAMPLING_INTERVAL: Millis = MINUTE;
/// The sample at a task's start is below this, so a higher figure is from a later one.
const STARTING_BYTES: f64 = 32.0 * MB;

#[derive(Clone, Copy, PartialEq)]
enum StepKind {
    /// The job's script, or the shell of salloc. It is one task on the first node.
    Script,
    /// It holds what Slurm did not launch, such as ssh sessions, and is usually empty.
    Extern,
    /// One that srun launched, which has a number.
    Launched,
}

pub(super) struct Step {
    kind: StepKind,
    ending: Option<(Status, Option<Cause>)>,
    when: Option<Range<Millis>>,
    elapsed_ms: Option<Millis>,
    nodes: Option<f64>,
    /// As the row states it.
    tasks: Option<u32>,
    /// The most that it can have had, where the row does not state it.
    most_tasks: Option<f64>,
    tasks_per_node: Option<f64>,
    allocated_bytes: Option<f64>,
    /// Its srun command asked for memory.
    asks_for_memory: bool,
    /// Its command is a plain `srun PROGRAM`, so it has the job's own tasks.
    inherits_shape: bool,
    /// The peak of its largest task.
    largest_bytes: Option<f64>,
    /// The sum of its tasks' peaks.
    total_bytes: Option<f64>,
    cpu_ms: Option<Millis>,
}

impl Step {
    /// `name` is what follows the dot in its id. A cell that cannot be read counts as empty.
    pub fn read(name: &str, row: &SacctRow, cells: &mut Cells) -> Self {
        let kind = match name {
            _ if name.starts_with(|c: char| c.is_ascii_digit()) => StepKind::Launched,
            _ if name.starts_with("ex") => StepKind::Extern,
            _ if name.starts_with(['b', 'i']) => StepKind::Script,
            _ => match row.get("JobName") {
                Some("extern") => StepKind::Extern,
                Some("batch" | "interactive") => StepKind::Script,
                _ => StepKind::Launched,
            },
        };
        let [start, end] =
            ["Start", "End"].map(|column| cells.time(column, row.get(column)?, 0).ok());
        let elapsed_ms = row.first(&["ElapsedRaw", "Elapsed"]).and_then(batch::length);
        let elapsed_ms = elapsed_ms.or(end.zip(start).map(|(end, start)| end - start));
        let mut amount = |cell: Option<&str>, unit| {
            cells.bytes("", cell.filter(|cell| !row.is_cut(cell))?, unit).ok()
        };
        let ending = row.get("State").and_then(ending);
        let column = |name| row.get(name).and_then(cpu_time);
        let total_cpu_ms =
            column("TotalCPU").or_else(|| Some(column("UserCPU")? + column("SystemCPU")?));
        // `TotalCPU` can miss the processes of a step that was killed, which only the samples have.
        let sampled_cpu_ms = row.tres("TRESUsageInTot", "cpu").and_then(cpu_time);
        let was_killed = ending.is_some_and(|(status, _)| status == Status::Killed);
        let cpu_ms =
            total_cpu_ms.filter(|_| !was_killed || sampled_cpu_ms.is_some()).max(sampled_cpu_ms);
        let tasks = amount(row.get("NTasks"), 1.0).map(|tasks| tasks as u32).filter(|n| *n > 0);
        let counted = total_cpu_ms.zip(column("AveCPU")).and_then(count_tasks);
        let cpus = amount(row.tres("AllocTRES", "cpu").or(row.first(CPUS)), 1.0);
        let mean_bytes = amount(row.get("AveRSS"), 1.0).filter(|bytes| *bytes > 0.0);
        let command = row.get("SubmitLine").map(SubmitLine::parse).unwrap_or_default();
        Self {
            kind,
            ending,
            // Times are in whole seconds, and a step of none still needed its memory.
            when: start
                .zip(elapsed_ms)
                .map(|(start, length)| start..(start + length.max(1)).max(end.unwrap_or(0))),
            elapsed_ms,
            nodes: amount(row.tres("AllocTRES", "node").or(row.first(NODES)), 1.0),
            tasks,
            most_tasks: counted.or(cpus),
            tasks_per_node: command.value("ntasks-per-node").and_then(|tasks| tasks.parse().ok()),
            allocated_bytes: amount(row.tres("AllocTRES", "mem"), MB).filter(|bytes| *bytes > 0.0),
            asks_for_memory: command.options.iter().any(|(name, _)| name.starts_with("mem")),
            inherits_shape: row.whole("SubmitLine").is_some_and(is_plain_srun),
            largest_bytes: amount(row.get("MaxRSS").or(row.tres("TRESUsageInMax", "mem")), 1.0),
            total_bytes: amount(row.tres("TRESUsageInTot", "mem"), 1.0)
                .or(mean_bytes.zip(tasks).map(|(mean, tasks)| mean * f64::from(tasks))),
            cpu_ms,
        }
    }

    fn nodes(&self, job: &Allocation) -> f64 {
        match self.kind {
            StepKind::Script => 1.0,
            _ => self.nodes.unwrap_or(job.nodes).max(1.0),
        }
    }

    fn tasks(&self, job: &Allocation) -> f64 {
        let tasks = match self.kind {
            StepKind::Launched => self.tasks.map(f64::from).or(self.most_tasks).unwrap_or(job.cpus),
            _ => 1.0,
        };
        tasks.max(self.nodes(job))
    }

    /// What a node with that many of its tasks can have held.
    fn bytes_of(&self, tasks: f64) -> f64 {
        let bounds = [self.largest_bytes.map(|largest| largest * tasks), self.total_bytes];
        bounds.into_iter().flatten().filter(|bytes| *bytes > 0.0).reduce(f64::min).unwrap_or(0.0)
    }

    /// Unless it was told how many tasks to put on a node, Slurm may put just one on each but one.
    fn most_on_a_node(&self, job: &Allocation) -> f64 {
        let uneven = self.tasks(job) - self.nodes(job) + 1.0;
        let told = self.tasks_per_node.or(job.tasks_per_node);
        let told = told.filter(|each| each * self.nodes(job) >= self.tasks(job));
        self.bytes_of(told.map_or(uneven, |each| each.min(uneven)))
    }

    /// What its fullest node is known to have held.
    fn least_on_a_node(&self, job: &Allocation) -> f64 {
        let mean = self.total_bytes.map_or(0.0, |total| total / self.nodes(job));
        mean.max(self.largest_bytes.unwrap_or(0.0))
    }

    /// Without cgroups, OverMemoryKill cancels a step that a sample shows to be over its limit, and
    /// the job then fails.
    fn ran_out_of_memory(&self, job: &Allocation) -> bool {
        let limit = self.allocated_bytes.map_or(job.node_bytes, |all| all / self.nodes(job));
        match self.ending {
            // Old versions blame the extern step of jobs that came to no harm.
            Some((_, Some(Cause::OutOfMemory))) => {
                self.kind != StepKind::Extern || job.status != Status::Succeeded
            }
            Some((Status::Killed, None)) if job.status == Status::Failed => {
                limit > 0.0 && self.least_on_a_node(job) > limit
            }
            _ => false,
        }
    }

    /// Whether it needs memory of its own choosing, which a smaller job might not have to give.
    fn has_own_memory(&self, job: &Allocation) -> bool {
        let share = self.allocated_bytes.map(|all| all / self.nodes(job) / job.node_bytes);
        self.kind == StepKind::Launched
            && (self.asks_for_memory || share.is_some_and(|share| share < 0.99))
    }
}

fn is_plain_srun(line: &str) -> bool {
    let mut words = line.split_whitespace();
    words.next().is_some_and(|program| program.ends_with("srun"))
        && words.next().is_some_and(|word| !word.starts_with('-'))
}

/// Unlike other lengths of time, it has parts of a second.
fn cpu_time(cell: &str) -> Option<Millis> {
    let fraction = cell.find('.').map_or(Some(0.0), |at| cell[at..].parse::<f64>().ok());
    Some(batch::length(cell)? + (fraction?.min(1.0) * SECOND as f64).round() as Millis)
}

/// The CPU time of all tasks over that of the mean task is their number, if both are complete.
fn count_tasks((all_ms, mean_ms): (Millis, Millis)) -> Option<f64> {
    let ratio = all_ms as f64 / mean_ms as f64;
    let is_whole = (ratio - ratio.round()).abs() < 0.02 * ratio;
    (mean_ms >= MINUTE && is_whole).then(|| ratio.round())
}

/// What the steps ran in.
struct Allocation {
    status: Status,
    elapsed_ms: Millis,
    nodes: f64,
    cpus: f64,
    /// Zero where none is on record.
    node_bytes: f64,
    tasks_per_node: Option<f64>,
}

/// Adds to a job what its steps show: its use, why it failed, and how it launches its tasks.
pub(super) fn add_to(job: &mut Job, steps: &[Step]) {
    let launched = steps.iter().filter(|step| step.kind == StepKind::Launched);
    if let Some(tasks) = launched.clone().filter_map(|step| step.tasks).max() {
        job.launch.insert("NTasks".into(), tasks.to_string());
    }
    if let Some(tasks) =
        launched.filter(|step| step.inherits_shape).filter_map(|step| step.tasks).max()
    {
        job.launch.insert(JOB_TASKS.into(), tasks.to_string());
    }
    let Some(size) = job.containers.first().map(|held| &held.size) else { return };
    let nodes: f64 = job.containers.iter().map(|held| held.counts.peak() as f64).sum();
    let allocation = Allocation {
        status: job.status(),
        elapsed_ms: job.end_ms() - job.start_ms,
        nodes,
        cpus: nodes * Resource::Vcores.to_float(size.get(&Resource::Vcores)),
        node_bytes: size.get(&Resource::Memory) as f64 * MB,
        tasks_per_node: job.launch.get("--ntasks-per-node").and_then(|tasks| tasks.parse().ok()),
    };
    if steps.iter().any(|step| step.has_own_memory(&allocation)) {
        job.launch.insert(STEP_MEMORY.into(), "own".into());
    }
    // When a step runs out of memory, its job often says only FAILED, or even COMPLETED.
    let out_of_memory = steps.iter().any(|step| step.ran_out_of_memory(&allocation));
    let attempt = &mut job.attempts.last;
    if out_of_memory && attempt.status == Status::Failed {
        attempt.cause = attempt.cause.or(Some(Cause::OutOfMemory));
    }

    // Ranks that were started over ssh are on nodes where nothing was measured.
    let work: Vec<_> = steps.iter().filter(|step| step.kind != StepKind::Extern).collect();
    let is_covered = allocation.status != Status::Incomplete
        && work.iter().map(|step| step.nodes(&allocation)).sum::<f64>() >= nodes;
    let peak_memory_mb =
        (is_covered && was_sampled(&work, &allocation)).then(|| peak_mb(steps, &allocation));
    let cpu_ms = (is_covered && work.iter().all(|step| step.cpu_ms.is_some()))
        .then(|| steps.iter().filter_map(|step| step.cpu_ms).fold(0, Millis::saturating_add))
        .filter(|cpu_ms| *cpu_ms > 0);
    if peak_memory_mb.is_some() || cpu_ms.is_some() || out_of_memory {
        let used = job.containers.iter().map(|held| MeasuredUse {
            size: held.size.clone(),
            peak_memory_mb,
            cpu_ms: cpu_ms.map(|all| (all as f64 * held.counts.peak() as f64 / nodes) as u64),
            out_of_memory,
            ..MeasuredUse::default()
        });
        attempt.used = used.collect();
    }
}

/// Whether the samples cover all but a tenth of the job's time.
fn was_sampled(steps: &[&Step], job: &Allocation) -> bool {
    let elapsed = |step: &Step| step.elapsed_ms.unwrap_or(job.elapsed_ms);
    // A short step with a high figure shows that this site samples more often.
    let telling = steps.iter().filter(|step| step.bytes_of(1.0) > STARTING_BYTES);
    let interval = telling.map(|step| elapsed(step)).fold(LONGEST_SAMPLING_INTERVAL, Millis::min);
    let is_sampled = |step: &Step| step.bytes_of(1.0) > 0.0 && elapsed(step) >= interval;
    // A script that only waits for srun can be too small to count.
    let is_idle = |step: &Step| step.kind == StepKind::Script && step.largest_bytes == Some(0.0);
    let unseen = steps.iter().filter(|step| !is_sampled(step) && !is_idle(step));
    let unseen_ms = unseen.map(|step| elapsed(step)).fold(0, Millis::saturating_add);
    steps.iter().any(|step| is_sampled(step)) && unseen_ms <= SECOND.max(job.elapsed_ms / 10)
}

/// Steps that ran at the same time are taken to have had their peaks together, on one node.
fn peak_mb(steps: &[Step], job: &Allocation) -> u64 {
    let mut changes: Vec<_> = (steps.iter())
        .flat_map(|step| {
            let when = step.when.clone().unwrap_or(Millis::MIN..Millis::MAX);
            let bytes = step.most_on_a_node(job);
            [(when.start, bytes), (when.end, -bytes)]
        })
        .collect();
    changes.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let (_, bound) = changes.iter().fold((0.0, 0.0), |(level, most), (_, change)| {
        (level + change, f64::max(most, level + change))
    });
    let known = steps.iter().map(|step| step.least_on_a_node(job)).fold(0.0, f64::max);
    // A loose bound must not show a job as over its allocation. Only a measurement can.
    let ceiling = if job.node_bytes > 0.0 { job.node_bytes.max(known) } else { f64::INFINITY };
    (bound.min(ceiling) / MB).ceil() as u64
}

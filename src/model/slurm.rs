//! What a Slurm job's launch settings allow to be changed. Recommendations, savings and exports all
//! ask here, so that none promises a cut that another would not make.

use super::{Job, Resource};

/// The launch settings that show how memory was asked for, under scontrol's names. They hold MB.
pub(crate) const MEMORY_PER_NODE: &str = "MinMemoryNode";
pub(crate) const MEMORY_PER_CPU: &str = "MinMemoryCPU";
pub(crate) const MEMORY_PER_GPU: &str = "MemPerTres";
/// Set if one of its srun steps took memory of its own choosing.
pub(crate) const STEP_MEMORY: &str = "StepMemory";
/// The job's own number of tasks, where an srun step that named none shows it.
pub(crate) const JOB_TASKS: &str = "NumTasks";

/// Whether a job's containers are Slurm's nodes, and its queue is a partition.
pub(crate) fn ran_in_slurm(job: &Job) -> bool {
    job.source.as_str().starts_with("sacct")
}

pub(crate) fn is_heterogeneous(job: &Job) -> bool {
    ran_in_slurm(job) && job.id.contains('+')
}

pub(crate) fn node_count(job: &Job) -> u64 {
    job.containers.iter().map(|held| held.counts.peak()).sum()
}

/// Why no option of sbatch can set its memory, if there is a reason.
pub(crate) fn why_memory_stays(job: &Job) -> Option<&'static str> {
    if is_heterogeneous(job) {
        Some("each part of a heterogeneous job has its own")
    } else {
        (number(job, MEMORY_PER_NODE) == Some(0)).then_some("it asks for all of a node's")
    }
}

/// Why less memory would save nothing or break the job, if there is a reason.
pub(crate) fn why_memory_is_not_cut(job: &Job) -> Option<&'static str> {
    if has_whole_nodes(job) {
        Some("it has its nodes to itself")
    } else if job.launch.contains_key(STEP_MEMORY) {
        Some("its srun steps take memory of their own, which must be lowered with it")
    } else {
        why_memory_stays(job)
    }
}

/// Whether `--cpus-per-task` is known to set all its CPUs. If its script asks for them as tasks,
/// that option would multiply them instead.
pub(crate) fn may_cut_cpus(job: &Job) -> bool {
    let [held] = &job.containers[..] else { return false };
    let cpus = Some(allocated_cpus(job));
    // With GPUs, the script may have --cpus-per-gpu, beside which sbatch refuses the option.
    let has_gpus = held.size.iter().any(|(kind, _)| matches!(kind, Resource::Named(_)));
    let is_one_task = number(job, "--ntasks").or(number(job, JOB_TASKS)) == Some(1);
    let are_threads = number(job, "--cpus-per-task") == cpus
        || is_one_task && number(job, "ReqCPUS") == cpus && !has_gpus;
    // Memory may be tied to the CPUs, so it has to be set together with them.
    let may_set_memory =
        held.size.get(&Resource::Memory) > 0 && why_memory_is_not_cut(job).is_none();
    are_threads && node_count(job) == 1 && may_set_memory
}

/// An `--exclusive` in the script, or a partition's, shows only as more CPUs than rounding up to
/// whole cores explains.
fn has_whole_nodes(job: &Job) -> bool {
    let rounded_up = |asked: u64| asked.saturating_mul(2).max(4);
    job.launch.contains_key("--exclusive")
        || number(job, "ReqCPUS").is_some_and(|asked| allocated_cpus(job) > rounded_up(asked))
}

fn allocated_cpus(job: &Job) -> u64 {
    let thousandths = (job.containers.iter())
        .map(|held| held.size.get(&Resource::Vcores).saturating_mul(held.counts.peak()));
    thousandths.fold(0, u64::saturating_add) / 1000
}

/// A spreadsheet may have written `8` as `8.0`.
fn number(job: &Job, setting: &str) -> Option<u64> {
    job.launch.get(setting)?.parse().ok().map(|number: f64| number as u64)
}

//! The options of `sbatch` for one step.
//!
//! An option on the command line overrides the job's script, which we never see. So the job's shape
//! is never worked out from its size. The options that its own command line had are repeated, the
//! recommendation changes a few, and everything else is left to the script.

use crate::export::exporter::{Circumstances, Setting};
use crate::export::subject::Subject;
use crate::ingest::SBATCH_OPTIONS;
use crate::model::slurm::{self, MEMORY_PER_CPU, MEMORY_PER_GPU, MEMORY_PER_NODE, ran_in_slurm};
use crate::model::time::{Duration, MINUTE};
use crate::model::{Job, Millis};
use crate::sizing::{ContainerAdvice, StepAdvice};
use crate::words::{count, length};

const OUT_OF_MEMORY: &str = "Slurm kills the job, where it enforces memory";
/// The ways to ask for memory, which exclude each other, and the launch setting that shows each.
const MEMORY_OPTIONS: [(&str, &str); 3] = [
    ("--mem", MEMORY_PER_NODE),
    ("--mem-per-cpu", MEMORY_PER_CPU),
    ("--mem-per-gpu", MEMORY_PER_GPU),
];

#[derive(Default)]
pub(super) struct Submission {
    pub options: Vec<String>,
    pub settings: Vec<Setting>,
    pub losses: Vec<String>,
}

/// A step's newest run, and the advice for it.
struct Present<'a> {
    /// An array has several, and so does a step that is submitted more than once in a run.
    jobs: &'a [Job],
    advice: &'a ContainerAdvice,
    in_slurm: bool,
}

impl Present<'_> {
    /// A launch setting on which all its jobs agree.
    fn setting(&self, name: &str) -> Option<&str> {
        agreed(self.jobs, |job| job.launch.get(name)).filter(|_| self.in_slurm)
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.setting(name)?.parse().ok()
    }

    fn any_has(&self, name: &str) -> bool {
        self.jobs.iter().any(|job| job.launch.contains_key(name))
    }

    /// Why its memory is best left as it is, if there is a reason.
    fn memory_obstacle(&self, lowers: bool) -> Option<&'static str> {
        let kinds = MEMORY_OPTIONS.iter().filter(|(_, setting)| self.any_has(setting));
        if !self.in_slurm && self.jobs.iter().any(|job| slurm::node_count(job) > 1) {
            Some("its containers did not run in Slurm, and may not be nodes")
        } else if kinds.count() > 1 {
            Some("its jobs ask for it in different ways")
        } else if lowers {
            self.jobs.iter().find_map(slurm::why_memory_is_not_cut)
        } else {
            self.jobs.iter().find_map(slurm::why_memory_stays)
        }
    }

    /// Those of its jobs that have started.
    fn started(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| !job.containers.is_empty())
    }
}

fn agreed<'a>(
    jobs: impl IntoIterator<Item = &'a Job>,
    value: impl Fn(&'a Job) -> Option<&'a String>,
) -> Option<&'a str> {
    let mut values = jobs.into_iter().map(value);
    let first = values.next()??;
    values.all(|other| other == Some(first)).then_some(first)
}

impl Submission {
    pub fn new(step: &StepAdvice, subject: &Subject, circumstances: &Circumstances) -> Self {
        let mut submission = Self::default();
        let (Some(jobs), Some(advice)) = (step.runs.first(), step.containers.first()) else {
            return submission;
        };
        let present = Present { jobs, advice, in_slurm: jobs.iter().all(ran_in_slurm) };
        // Runs are grouped by name, so a name is written only where that keeps them together.
        let name = match present.in_slurm {
            true => agreed(step.runs.iter().flatten(), |job| job.name.as_ref()),
            false => (step.name == subject.title).then_some(subject.title.as_str()),
        };
        name.into_iter().for_each(|name| submission.set("--job-name", name));
        submission.repeat_command_line(step, &present);
        let cpus_before_to_after = submission.size_cpus(&present, circumstances.right_size);
        submission.size_memory(&present, cpus_before_to_after, circumstances.right_size);
        submission.limit_time(&present, circumstances);
        submission
    }

    /// Gives an option, in the place of any earlier value. A switch has an empty one.
    fn set(&mut self, name: &str, value: &str) {
        self.options.retain(|option| option.split('=').next() != Some(name));
        self.options.push(match value {
            "" => name.into(),
            _ => format!("{name}={}", value.replace(char::is_control, " ")),
        });
    }

    /// Shows the job's present value beside the one that is being written.
    fn show(&mut self, name: &str, present: Option<String>, if_exceeded: impl Into<String>) {
        let value =
            |option: &String| Some(option.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        let ours = self.options.iter().find_map(value);
        let (name, if_exceeded) = (name.into(), if_exceeded.into());
        self.settings.push(Setting { step: None, name, present, ours, if_exceeded });
    }

    fn repeat_command_line(&mut self, step: &StepAdvice, present: &Present) {
        for name in SBATCH_OPTIONS.iter().map(|(name, _)| format!("--{name}")) {
            // An array's range often follows the day's input, or only repeats the tasks that failed.
            let value = match name == "--array" {
                true => agreed(step.runs.iter().flatten(), |job| job.launch.get(&name)),
                false => present.setting(&name),
            };
            match value.filter(|_| present.in_slurm) {
                Some(value) => self.set(&name, value),
                None if present.any_has(&name) => {
                    self.losses.push(format!("{name} varies, so it is yours to add"));
                }
                None => {}
            }
        }
        if !present.in_slurm {
            self.losses
                .push("it did not run in Slurm, so give its nodes, tasks and CPUs yourself".into());
        } else if present.jobs.iter().any(slurm::is_heterogeneous) {
            self.losses.push("the parts of a heterogeneous job are yours to add".into());
        }
        let nodes = present.setting("--nodes").or(present.setting("ReqNodes"));
        self.show("--nodes", nodes.map(String::from), "srun refuses the step");
        let tasks = present.setting("--ntasks").or(present.setting(slurm::JOB_TASKS));
        self.show("--ntasks", tasks.map(String::from), "srun refuses the step");
    }

    /// Returns the CPUs of a task before and after, if it lowered them.
    fn size_cpus(&mut self, present: &Present, right_size: bool) -> Option<(u64, u64)> {
        let ContainerAdvice { requested, recommended, .. } = present.advice;
        let [allocated, enough] = [requested, recommended]
            .map(|size| size.vcores.map(|vcores| (vcores.ceil() as u64).max(1)));
        let are_threads = present.in_slurm && present.started().all(slurm::may_cut_cpus);
        let cut = allocated.zip(enough).filter(|(allocated, enough)| {
            are_threads && enough < allocated && present.memory_obstacle(true).is_none()
        });
        if let Some((_, enough)) = cut {
            self.set("--cpus-per-task", &enough.to_string());
        } else if let Some((busy, allocated)) = present.advice.idle_cores()
            && (right_size && !are_threads)
        {
            self.losses.push(format!(
                "on average at most {busy} of its {allocated} CPUs were busy, but they are not \
                 known to be one task's threads, so they are yours to lower"
            ));
        }
        let had = present.number("--cpus-per-task").or(allocated.filter(|_| are_threads));
        self.show("--cpus-per-task", had.map(|had| had.to_string()), "its threads share the CPUs");
        cut
    }

    fn size_memory(&mut self, present: &Present, cpus: Option<(u64, u64)>, right_size: bool) {
        let ContainerAdvice { requested, recommended, evidence, .. } = present.advice;
        let known = MEMORY_OPTIONS.into_iter().find(|(_, setting)| present.any_has(setting));
        let given = MEMORY_OPTIONS.into_iter().find(|(option, _)| present.any_has(option));
        let (name, setting) = known.or(given).unwrap_or(MEMORY_OPTIONS[0]);
        let had = match name {
            "--mem" => requested.memory_mb,
            _ => present.jobs.iter().filter_map(|job| job.launch.get(setting)?.parse().ok()).max(),
        };
        if let (Some(had), Some(before), Some(after)) =
            (had, requested.memory_mb.filter(|mb| *mb > 0), recommended.memory_mb)
        {
            // Without the command line, the present amount may be from an earlier export, and
            // leaving it out would go back to the script's.
            let may_be_ours = (evidence.memory_kills > 0
                || right_size && evidence.measured_runs > 0)
                && !present.jobs.iter().any(|job| job.details.contains_key("script"));
            let (cpus_before, cpus_after) =
                cpus.filter(|_| name == "--mem-per-cpu").unwrap_or((1, 1));
            let amount = (u128::from(had) * u128::from(after))
                .saturating_mul(cpus_before.into())
                .div_ceil(u128::from(before) * u128::from(cpus_after));
            match present.memory_obstacle(after < before) {
                Some(why) if after != before => self.losses.push(format!(
                    "{after} MB is recommended for each container, but memory is left as it is: {why}"
                )),
                None if after != before || cpus.is_some() || may_be_ours => {
                    self.set(name, &format!("{amount}M"));
                    if known.or(given).is_none() && present.in_slurm {
                        let on_a_node = cpus.map_or(requested.vcores.unwrap_or(1.0) as u64, |cut| cut.1);
                        self.losses.push(either_way(after, on_a_node));
                    }
                }
                _ => {}
            }
        }
        self.show(name, had.map(|mb| format!("{mb}M")), OUT_OF_MEMORY);
    }

    fn limit_time(&mut self, present: &Present, circumstances: &Circumstances) {
        let ContainerAdvice { requested, used, recommended, evidence, .. } = present.advice;
        let had = requested.time_ms;
        let limit = present.setting("Timelimit").or(present.setting("TimelimitRaw"));
        // A limit that is on record and is no number is UNLIMITED, or the partition's.
        let is_open = had.is_none() && limit.is_some();
        let mut past = Vec::new();
        if evidence.timeouts > 0 && limit == Some("Partition_Limit") {
            self.losses
                .push("it timed out at its partition's limit, which cannot be raised".into());
        } else if let Some(wanted) = recommended.time_ms {
            let ours = if !circumstances.right_size && (is_open || had > Some(wanted)) {
                past.push(format!("--right-size would give {}", minutes(wanted)));
                had
            } else {
                Some(self.within_max_time(wanted, had, circumstances.slurm.max_time))
            };
            ours.into_iter().for_each(|ours| self.set("--time", &minutes(ours)));
            if ours == Some(wanted) {
                let (over, runs) = (evidence.over_time_limit, count(evidence.runs, "recent run"));
                past.push(format!("{over} of {runs} took longer than ours"));
            }
        }
        past.extend(
            used.time_ms.map(|longest| format!("the longest run took {}", length(longest))),
        );
        past.extend((evidence.timeouts > 0).then(|| format!("{} timed out", evidence.timeouts)));
        past.insert(0, "Slurm kills the job".into());
        self.show("--time", had.map(minutes), past.join("; "));
    }

    fn within_max_time(
        &mut self,
        wanted: Millis,
        had: Option<Millis>,
        most: Option<Duration>,
    ) -> Millis {
        match most.map(|most| most.0 - most.0 % MINUTE) {
            Some(most) if most < wanted => {
                self.losses.push(format!("--time is held to MaxTime, from {}", minutes(wanted)));
                return most;
            }
            None if had < Some(wanted) => self.losses.push(
                "a job whose --time is over its partition's MaxTime never starts; see --max-time"
                    .into(),
            ),
            _ => {}
        }
        wanted
    }
}

/// Never 0, which Slurm takes for no limit.
fn minutes(time: Millis) -> String {
    time.unsigned_abs().div_ceil(MINUTE.unsigned_abs()).max(1).to_string()
}

/// What to do if the script turns out to ask for memory by CPU. `cpus` are those of one node.
fn either_way(memory_mb: u64, cpus: u64) -> String {
    format!(
        "this log does not say how the script asks for memory; if sbatch refuses --mem, give \
         --mem-per-cpu={}M instead, or import `sacct --json`, which says",
        memory_mb.div_ceil(cpus.max(1))
    )
}

//! Spark's settings, as `--conf` arguments of `spark-submit`.
//!
//! The next export sees the runs that used this one, and cannot tell our settings from the job's
//! own. So a setting that the newest run had is repeated, unless there is evidence for another
//! value. Otherwise a job that had adopted a size would fall back to its old one.

use super::exporter::{Exporter, Setting, Translation};
use crate::model::spark::{CLUSTER_MANAGER, DRIVER, EXECUTOR, KUBERNETES, MOST_EXECUTORS, YARN};
use crate::model::{Job, Status};
use crate::sizing::{ContainerAdvice, StepAdvice};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "spark",
    title: "Spark",
    about: "Arguments for spark-submit",
    books_for_a_user: false,
    export: |_, circumstances| Ok(export(&circumstances.steps)),
};

/// Spark does not start with under 450 MB of usable heap, and a collector keeps some back.
const MIN_HEAP_MB: u64 = 512;
/// How many runs must have succeeded for their number of executors to count as the job's need.
const MIN_RUNS_FOR_A_COUNT: usize = 3;
/// What YARN and Kubernetes are asked for when a job names no number.
const DEFAULT_INSTANCES: u64 = 2;

const INSTANCES: &str = "spark.executor.instances";
const MAX_EXECUTORS: &str = "spark.dynamicAllocation.maxExecutors";

const ENFORCEMENT: &str = "Nothing is booked. Spark keeps to these settings, unless the job's code \
    or a flag such as --executor-memory gives others. Give each with --conf, as --arguments prints \
    them, since --properties-file would replace spark-defaults.conf.";
const NO_EVENT_LOG: &str = "everything, since only Spark's own event logs say how the job divides \
    its memory and gets its executors; import those";

fn export(steps: &[StepAdvice]) -> Translation {
    let applications: Vec<_> = steps.iter().filter_map(Application::new).collect();
    let mut settings = Vec::new();
    for application in &applications {
        let step = (steps.len() > 1).then(|| application.step.name.clone());
        let own = application.settings().into_iter();
        settings.extend(own.map(|setting| Setting { step: step.clone(), ..setting }));
    }
    let (written, loss) = match &applications[..] {
        [] => (&[][..], NO_EVENT_LOG),
        [only] if only.is_launched_alike() => (&settings[..], "all timing"),
        [_] => (&[][..], "everything, since the applications of its newest run differ in settings"),
        _ => (&[][..], "everything, since its steps need different arguments; export one --step"),
    };
    let pairs: Vec<_> = written
        .iter()
        .filter_map(|one| Some(format!("{}={}", one.name, one.ours.as_ref()?)))
        .collect();
    Translation {
        text: pairs.join("\n"),
        arguments: pairs.into_iter().flat_map(|pair| ["--conf".into(), pair]).collect(),
        enforced: false,
        enforcement: ENFORCEMENT.into(),
        losses: vec![loss.into()],
        settings,
    }
}

/// A step that is known from Spark's own log.
struct Application<'a> {
    step: &'a StepAdvice,
    newest: &'a Job,
}

impl<'a> Application<'a> {
    fn new(step: &'a StepAdvice) -> Option<Self> {
        let newest = step.runs.first()?.first()?;
        newest.details.contains_key(CLUSTER_MANAGER).then_some(Self { step, newest })
    }

    fn is_launched_alike(&self) -> bool {
        self.step.runs[0].iter().all(|job| job.launch == self.newest.launch)
    }

    fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        for role in [EXECUTOR, DRIVER] {
            let plays = |advice: &&ContainerAdvice| advice.role.as_deref() == Some(role);
            if let Some(advice) = self.step.containers.iter().find(plays) {
                settings.extend(self.memory(role, advice));
            }
        }
        settings.extend(self.executor_count());
        settings
    }

    /// The heap and the overhead. Off-heap and PySpark memory always stay the job's own.
    fn memory(&self, role: &str, advice: &ContainerAdvice) -> Vec<Setting> {
        let ContainerAdvice { requested, recommended, .. } = advice;
        let Some(had_mb) = requested.heap_mb else { return Vec::new() };
        let heap_mb = recommended.heap_mb.unwrap_or(had_mb).max(MIN_HEAP_MB.min(had_mb));
        let or_default = |setting: Setting, mb: u64| Setting {
            present: setting.present.or_else(|| Some(format!("{mb}m by default"))),
            ..setting
        };
        let heap = self.setting(
            &format!("spark.{role}.memory"),
            (heap_mb != had_mb).then(|| format!("{heap_mb}m")),
            match role {
                DRIVER => "The driver throws an OutOfMemoryError, and the application fails.",
                _ => "Tasks spill to disk or throw an OutOfMemoryError, and are tried again.",
            },
        );
        let mut settings = vec![or_default(heap, had_mb)];
        // Only YARN and Kubernetes give an overhead.
        if let Some((overhead_mb, had_overhead_mb)) =
            recommended.overhead_mb.zip(requested.overhead_mb)
        {
            // By default it is a share of the heap, so it would shrink with a smaller one.
            let is_needed = overhead_mb != had_overhead_mb || heap_mb < had_mb;
            let [name, before_2_3] =
                ["spark", "spark.yarn"].map(|prefix| format!("{prefix}.{role}.memoryOverhead"));
            let has_only_old = self.present(&name).is_none() && self.present(&before_2_3).is_some();
            let overhead = self.setting(
                if has_only_old { &before_2_3 } else { &name },
                is_needed.then(|| format!("{overhead_mb}m")),
                "The cluster kills the container.",
            );
            settings.push(or_default(overhead, had_overhead_mb));
        }
        settings
    }

    /// A limit on executors hides whether more were wanted, so one that the job has is never
    /// lowered. Dynamic allocation stays on or off, as it is.
    fn executor_count(&self) -> Option<Setting> {
        let is_dynamic = self
            .present("spark.dynamicAllocation.enabled")
            .is_some_and(|enabled| enabled.eq_ignore_ascii_case("true"));
        let (name, count, if_exceeded) = if is_dynamic {
            // Spark refuses to start with a cap under any of these.
            let floors = [
                INSTANCES,
                "spark.dynamicAllocation.minExecutors",
                "spark.dynamicAllocation.initialExecutors",
            ];
            let floors = floors.iter().filter_map(|name| self.present(name)?.parse().ok());
            let cap = self.most_executors().map(|most| floors.fold(most, u64::max));
            (MAX_EXECUTORS, cap, "Tasks wait for a free executor, so the run takes longer.")
        } else if [YARN, KUBERNETES].contains(&self.newest.details[CLUSTER_MANAGER].as_str()) {
            let count = self.most_executors().filter(|most| *most >= DEFAULT_INSTANCES);
            (INSTANCES, count, "It cannot be: the job gets no more.")
        } else {
            return None;
        };
        let ours = count.filter(|_| self.present(name).is_none());
        Some(self.setting(name, ours.map(|count| count.to_string()), if_exceeded))
    }

    /// The most that any recent run had at once, if there are enough runs to go by.
    fn most_executors(&self) -> Option<u64> {
        let count = |job: &Job| job.details.get(MOST_EXECUTORS)?.parse::<u64>().ok();
        let shows_need = |job: &Job| job.status() == Status::Succeeded && count(job) > Some(0);
        let runs = self.step.runs.iter().filter(|jobs| jobs.iter().all(shows_need)).count();
        let most = self.step.runs.iter().flatten().filter_map(count).max();
        most.filter(|_| runs >= MIN_RUNS_FOR_A_COUNT)
    }

    fn present(&self, name: &str) -> Option<&'a str> {
        self.newest.launch.get(name).map(String::as_str)
    }

    /// Without a `change`, it repeats the present value. That comes from a log and goes to a shell,
    /// so it must be a plain amount.
    fn setting(&self, name: &str, change: Option<String>, if_exceeded: &str) -> Setting {
        let present = self.present(name);
        let is_plain =
            |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric());
        Setting {
            step: None,
            name: name.into(),
            present: present.map(String::from),
            ours: change.or_else(|| present.filter(is_plain).map(String::from)),
            if_exceeded: if_exceeded.into(),
        }
    }
}

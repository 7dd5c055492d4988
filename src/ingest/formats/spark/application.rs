//! Gathers the events of one attempt of an application, and makes a job of them.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::FORMAT;
use super::ending::EndingSigns;
use super::metrics::{self, JvmUse, Metrics};
use super::properties::SparkProperties;
use super::sizes::{ClusterManager, ExecutorInfo, ResourceProfile, SparkContainer};
use crate::ingest::collector::Findings;
use crate::ingest::details;
use crate::ingest::error::SkippedLine;
use crate::ingest::fragment::Fragment;
use crate::model::spark::{CLUSTER_MANAGER, DRIVER, EXECUTOR, MOST_EXECUTORS, PROFILE_EXECUTOR};
use crate::model::{Job, JobError, MeasuredUse, Millis, Span, StepFunction, check_name};

/// A JVM that lived through fewer sampling intervals than this counts as not sampled.
const MIN_SAMPLES: Millis = 3;

/// The fields that we use, from all kinds of event that are parsed.
#[derive(Deserialize)]
pub(super) struct SparkEvent {
    #[serde(rename = "Timestamp")]
    pub time: Option<Millis>,
    #[serde(rename = "App ID")]
    id: Option<String>,
    #[serde(rename = "App Attempt ID")]
    attempt: Option<String>,
    #[serde(rename = "App Name")]
    name: Option<String>,
    #[serde(rename = "User")]
    user: Option<String>,
    #[serde(rename = "ExitCode")]
    exit_code: Option<i64>,
    #[serde(rename = "Executor ID")]
    executor: Option<String>,
    #[serde(rename = "Executor Info")]
    info: Option<ExecutorInfo>,
    #[serde(rename = "Block Manager ID")]
    block_manager: Option<Box<SparkEvent>>,
    #[serde(rename = "Resource Profile Id")]
    profile_id: Option<i64>,
    #[serde(rename = "Executor Resource Requests")]
    profile: Option<ResourceProfile>,
}

struct Executor {
    info: ExecutorInfo,
    added: Option<Millis>,
    removed: Option<Millis>,
}

/// The containers of one role and size.
#[derive(Default)]
struct Group {
    spans: Vec<Span>,
    used: Vec<JvmUse>,
}

type Groups = BTreeMap<(String, SparkContainer), Group>;

#[derive(Default)]
pub(super) struct SparkAttempt {
    pub last_seen: Millis,
    pub signs: EndingSigns,
    pub metrics: Metrics,
    pub input_bytes: f64,
    pub settings: SparkProperties,
    start: Option<SparkEvent>,
    end: Option<Millis>,
    profiles: HashMap<i64, ResourceProfile>,
    executors: BTreeMap<String, Executor>,
    /// Before Spark 1.3, these are the only sign of executors.
    block_managers: BTreeMap<String, Executor>,
}

impl SparkAttempt {
    pub fn has_started(&self) -> bool {
        self.start.is_some()
    }

    /// Whether it has started under another id than that in this `ApplicationStart` event.
    pub fn is_other_than(&self, event: &SparkEvent) -> bool {
        let ids = (&event.id, &event.attempt);
        self.start.as_ref().is_some_and(|start| (&start.id, &start.attempt) != ids)
    }

    pub fn note(&mut self, kind: &str, event: SparkEvent) {
        let (executors, id) = match event.block_manager.as_ref() {
            Some(manager) => (&mut self.block_managers, manager.executor.clone()),
            None => (&mut self.executors, event.executor.clone()),
        };
        match (kind, id) {
            ("ApplicationStart", _) => self.start = self.start.take().or(Some(event)),
            ("ApplicationEnd", _) => {
                self.end = event.time;
                self.signs.end = event.time.map(|_| event.exit_code);
            }
            ("ResourceProfileAdded", _) => {
                self.profiles.extend(event.profile_id.zip(event.profile))
            }
            ("ExecutorAdded" | "BlockManagerAdded", Some(id)) => {
                let info = event.info.unwrap_or_default();
                executors.entry(id).or_insert(Executor { info, added: event.time, removed: None });
            }
            (_, Some(id)) => {
                if let Some(executor) = executors.get_mut(&id) {
                    executor.removed = executor.removed.or(event.time);
                }
            }
            _ => {}
        }
    }

    /// `lacks` is what is known to be missing from its log.
    pub fn report(
        mut self,
        lacks: Option<&str>,
        findings: &mut Findings,
    ) -> Result<(), SkippedLine> {
        let (start, started) =
            (self.start.take().and_then(|start| start.time.map(|at| (start, at)))).ok_or(
                "it has no ApplicationStart event; for a rolled log, import the whole folder",
            )?;
        let id = start.id.unwrap_or_else(|| format!("spark-{started}"));
        check_name("the application's id", &id).map_err(SkippedLine::new)?;
        let mut job = Job {
            id: id.clone(),
            name: start.name,
            user: start.user,
            source: FORMAT.source(),
            submit_ms: started,
            finish_ms: self.end.unwrap_or(self.last_seen).max(started),
            input_bytes: Some(self.input_bytes).filter(|bytes| *bytes > 0.0),
            ..Job::default()
        };
        job.note(details::LACKS, lacks.unwrap_or_default());
        let job = self.complete(job, lacks.is_none())?;
        match start.attempt {
            Some(number) => findings.fragment(&id, Fragment::Attempts([(number, job)].into())),
            None => findings.job(&id, job)?,
        }
        Ok(())
    }

    /// Adds its containers, their use, its settings and its ending.
    fn complete(&self, mut job: Job, log_is_whole: bool) -> Result<Job, JobError> {
        let manager = self.settings.manager(&job.id);
        let groups = self.groups(&job, manager);
        let spans = groups.values().flat_map(|group| group.spans.iter().cloned());
        // This checks the times, before anything is worked out from them.
        job = job.holding(spans)?;

        let (mut attempt, evidence) = self.signs.infer(self.settings.is_databricks_job());
        attempt.used = (groups.iter())
            .map(|((role, container), group)| {
                self.measured(role, container, group, manager, log_is_whole)
            })
            .collect();
        job.attempts = attempt.into();
        self.settings.describe(&mut job);
        job.note(details::STATUS_FROM, evidence);
        job.note(CLUSTER_MANAGER, manager.name());
        job.note(MOST_EXECUTORS, &most_executors(&groups)?.to_string());
        Ok(job)
    }

    fn groups(&self, job: &Job, manager: ClusterManager) -> Groups {
        let (started, ended) = (job.submit_ms, job.finish_ms);
        let mut groups = Groups::new();
        let mut add = |role: String, container: SparkContainer, from: Millis, to: Millis, used| {
            let span = Span {
                when: from..to.min(ended).max(from),
                size: container.size.clone(),
                count: 1,
            };
            let group = groups.entry((role, container)).or_default();
            group.spans.push(span);
            group.used.push(used);
        };

        let mut driver = self.metrics.of(DRIVER);
        driver.heap_exhausted |= self.signs.driver_ran_out() && !self.metrics.any_was_killed();
        let executors =
            if self.executors.is_empty() { &self.block_managers } else { &self.executors };
        for (id, Executor { info, added, removed }) in executors {
            let (from, to) = (added.unwrap_or(started), removed.unwrap_or(ended));
            if !id.contains(DRIVER) {
                let profile = info.profile.and_then(|id| self.profiles.get(&id));
                let container = self.settings.executor(manager, info, profile);
                let role = match info.profile {
                    None | Some(0) => EXECUTOR.into(),
                    Some(profile) => format!("{PROFILE_EXECUTOR}{profile}"),
                };
                add(role, container, from, to, self.metrics.of(id));
            } else if manager.is_local() || !self.executors.is_empty() {
                add(DRIVER.into(), self.settings.local_driver(info), from, to, driver);
            }
        }
        if manager.is_local() || self.executors.contains_key(DRIVER) {
            // The driver is the only executor.
        } else if self.settings.is_cluster_mode() {
            add(DRIVER.into(), self.settings.master(manager, "driver"), started, ended, driver);
        } else {
            // A client's driver takes nothing from the cluster, but its heap can still run out.
            add(
                DRIVER.into(),
                self.settings.client_driver(),
                started,
                started,
                driver.unmeasured(),
            );
            if manager == ClusterManager::Yarn {
                let master = self.settings.master(manager, "yarn.am");
                add("master".into(), master, started, ended, JvmUse::default());
            }
        }
        groups
    }

    fn measured(
        &self,
        role: &str,
        container: &SparkContainer,
        group: &Group,
        manager: ClusterManager,
        log_is_whole: bool,
    ) -> MeasuredUse {
        let runs_tasks = role != DRIVER || manager.is_local();
        let has_workers = (runs_tasks && self.metrics.tasks_had_workers)
            || (role == DRIVER && self.settings.is_outside_jvm());
        let lives = || group.spans.iter().map(|span| span.when.end - span.when.start);
        let was_sampled =
            lives().max() >= Some(MIN_SAMPLES * self.settings.sampling_ms(runs_tasks));
        let reliable = |used: &JvmUse| match (log_is_whole, was_sampled) {
            (true, true) => *used,
            (true, false) => used.without_samples(),
            (false, _) => used.unmeasured(),
        };
        let all: Vec<_> = group.used.iter().map(reliable).collect();
        MeasuredUse {
            role: Some(role.into()),
            held_ms: Some(lives().fold(0, Millis::saturating_add)),
            ..metrics::summarise(container, &all, has_workers)
        }
    }
}

/// The most that ran at once. Spark's limits on their number apply to each profile apart.
fn most_executors(groups: &Groups) -> Result<u64, JobError> {
    let mut by_role = BTreeMap::<_, Vec<_>>::new();
    for ((role, _), group) in groups.iter().filter(|((role, _), _)| role.starts_with(EXECUTOR)) {
        let lives = group.spans.iter().map(|span| (span.when.clone(), span.count));
        by_role.entry(role).or_default().extend(lives);
    }
    let peak = |lives| Ok(StepFunction::<u64>::from_intervals(lives)?.peak());
    by_role.into_values().try_fold(0, |most, lives| peak(lives).map(|peak: u64| peak.max(most)))
}

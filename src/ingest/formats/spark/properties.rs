//! An application's properties. They hold passwords, so only those that are named here are kept.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::ingest::cells::{MB, size_unit};
use crate::ingest::details;
use crate::model::time::{MINUTE, SECOND};
use crate::model::{Job, Millis};

/// The settings that say how an application was launched, without their `spark.` prefix.
const LAUNCH: &[&str] = &[
    "submit.deployMode",
    "cores.max",
    "executor.instances",
    "executor.cores",
    "executor.memory",
    "executor.memoryOverhead",
    "executor.memoryOverheadFactor",
    "executor.pyspark.memory",
    "executor.resource.gpu.amount",
    "memory.offHeap.enabled",
    "memory.offHeap.size",
    "driver.cores",
    "driver.memory",
    "driver.memoryOverhead",
    "driver.memoryOverheadFactor",
    "dynamicAllocation.enabled",
    "dynamicAllocation.minExecutors",
    "dynamicAllocation.initialExecutors",
    "dynamicAllocation.maxExecutors",
    "dynamicAllocation.shuffleTracking.enabled",
    "shuffle.service.enabled",
    "yarn.driver.memoryOverhead",
    "yarn.executor.memoryOverhead",
    "yarn.executor.memoryOverheadFactor",
    "kubernetes.memoryOverheadFactor",
    "kubernetes.executor.request.cores",
    "kubernetes.driver.request.cores",
];

/// The body of an `EnvironmentUpdate` event.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SparkProperties {
    #[serde(rename = "Spark Properties")]
    spark: HashMap<String, Value>,
    #[serde(rename = "Hadoop Properties")]
    hadoop: HashMap<String, Value>,
    #[serde(rename = "System Properties")]
    system: HashMap<String, Value>,
}

impl SparkProperties {
    /// The Spark property `spark.KEY`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.spark.get(&format!("spark.{key}"))?.as_str().map(str::trim)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.text(key).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.text(key)?.parse().ok().filter(|number| (0.0..1e9).contains(number))
    }

    /// A size in MB, where a bare number counts in `unit`.
    pub fn size(&self, key: &str, unit: f64) -> Option<u64> {
        let text = self.text(key)?;
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = if suffix.is_empty() { unit } else { size_unit(suffix)? };
        Some((number.parse::<f64>().ok()? * unit / MB).min(1e12) as u64)
    }

    /// A length of time, where a bare number counts in milliseconds.
    fn millis(&self, key: &str) -> Option<Millis> {
        let text = self.text(key)?;
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = match suffix {
            "" | "ms" => 1,
            "s" => SECOND,
            "m" | "min" => MINUTE,
            _ => return None,
        };
        Some(Millis::from(number.parse::<u32>().ok()?) * unit)
    }

    /// How often a JVM's memory is sampled: at each heartbeat, unless one that runs tasks is told
    /// to poll.
    pub fn sampling_ms(&self, runs_tasks: bool) -> Millis {
        let polling = self.millis("executor.metrics.pollingInterval");
        (polling.filter(|interval| runs_tasks && *interval > 0))
            .or(self.millis("executor.heartbeatInterval"))
            .unwrap_or(10 * SECOND)
    }

    /// Whether the application is written in Python or R, and so has a process beside the driver.
    pub fn is_outside_jvm(&self) -> bool {
        self.is_true("yarn.isPython")
            || matches!(self.text("kubernetes.resource.type"), Some("python" | "r"))
            || self.script().is_some_and(|script| script.ends_with(".py") || script.ends_with(".R"))
    }

    /// A Hadoop property, which Spark logs since version 3.0.
    pub fn hadoop(&self, key: &str) -> Option<&str> {
        let logged = self.hadoop.get(key).and_then(Value::as_str).map(str::trim);
        logged.or_else(|| self.text(&format!("hadoop.{key}")))
    }

    /// Whether the driver runs in the cluster. On Kubernetes, it then calls itself a client.
    pub fn is_cluster_mode(&self) -> bool {
        self.text("submit.deployMode") == Some("cluster")
            || self.text("master") == Some("yarn-cluster")
            || self.is_true("kubernetes.submitInDriver")
    }

    /// The job and the run that a Databricks cluster was made for, from a name like `job-7-run-9`.
    fn databricks_run(&self) -> Option<(&str, &str)> {
        let cluster = self.text("databricks.clusterUsageTags.clusterName")?;
        let (job, run) = cluster.split_once("-run-").filter(|_| cluster.starts_with("job-"))?;
        Some((job, run.split('-').next().unwrap_or(run)))
    }

    /// Whether it ran on a Databricks cluster that exists for one run of a job.
    pub fn is_databricks_job(&self) -> bool {
        self.text("databricks.clusterSource")
            .map_or(self.databricks_run().is_some(), |s| s == "JOB")
    }

    /// The main class or script, from the JVM's command line. Its other words are not kept.
    fn script(&self) -> Option<&str> {
        let command = self.system.get("sun.java.command")?.as_str()?;
        let words: Vec<_> = command.split_whitespace().collect();
        let after = |option| words.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1]);
        let class = after("--class").filter(|class| !class.starts_with("org.apache.spark.deploy."));
        // Every option of spark-submit takes a value, so the first word after none is the program.
        let is_program = |pair: &&[&str]| {
            !pair[0].starts_with("--")
                && !pair[1].contains('=')
                && [".py", ".R", ".jar"].iter().any(|ending| pair[1].ends_with(ending))
        };
        let file = (after("--primary-py-file").or(after("--primary-r-file")))
            .or_else(|| words.windows(2).find(is_program).map(|pair| pair[1]));
        // A URL may hold a password, and a staging folder differs from run to run.
        class.or(file.and_then(|path| path.rsplit('/').next()))
    }

    /// Copies the only settings that are kept.
    pub fn describe(&self, job: &mut Job) {
        job.queue = self.text("yarn.queue").map(String::from);
        let kept = |key: &&str| Some((format!("spark.{key}"), self.text(key)?.to_owned()));
        job.launch = LAUNCH.iter().filter_map(kept).collect();
        job.note(details::SCRIPT, self.script().unwrap_or_default());
        // A driver in the cluster works in a folder that is made for it.
        let directory = self.system.get("user.dir").filter(|_| !self.is_cluster_mode());
        job.note(details::DIRECTORY, directory.and_then(Value::as_str).unwrap_or_default());
        job.note("execution", self.text("oozie.job.id").unwrap_or_default());
        // Every Databricks application is called `Databricks Shell`; a job's cluster names the job.
        if let Some((workflow, run)) = self.databricks_run() {
            job.note("workflow", &format!("databricks-{workflow}"));
            job.note("execution", run);
        }
    }
}

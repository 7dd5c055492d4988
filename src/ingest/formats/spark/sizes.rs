//! How large Spark's containers are, by the rules of its `ResourceProfile` class.
//!
//! On YARN and Kubernetes a container is the heap, plus overhead, off-heap and PySpark memory.
//! Overhead is its setting, or else a share of the heap with a floor. Elsewhere it is the heap.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::ingest::cells::{MB, size_unit};
use crate::model::{Job, Resource, Resources};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClusterManager {
    Local,
    Yarn,
    Kubernetes,
    Other,
}

impl ClusterManager {
    pub fn is_local(self) -> bool {
        self == Self::Local
    }
}

#[derive(Default, Deserialize)]
pub(super) struct ExecutorInfo {
    #[serde(rename = "Total Cores")]
    cores: Option<u32>,
    #[serde(rename = "Resource Profile Id")]
    pub profile: Option<i64>,
    #[serde(rename = "Resources", default)]
    devices: HashMap<String, Devices>,
}

#[derive(Deserialize)]
struct Devices {
    addresses: Vec<IgnoredAny>,
}

pub(super) type ResourceProfile = HashMap<String, ProfileAmount>;

#[derive(Deserialize)]
pub(super) struct ProfileAmount {
    #[serde(rename = "Amount")]
    amount: u32,
}

/// An application's Spark properties. They hold passwords, so none leaves this type but by name.
#[derive(Default, Deserialize)]
pub(super) struct SparkProperties(HashMap<String, serde_json::Value>);

impl SparkProperties {
    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(&format!("spark.{key}"))?.as_str().map(str::trim)
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.text(key)?.parse().ok().filter(|number| (0.0..1e9).contains(number))
    }

    /// A size in MB, where a bare number counts in `unit`.
    fn size(&self, key: &str, unit: f64) -> Option<u64> {
        let text = self.text(key)?;
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = if suffix.is_empty() { unit } else { size_unit(suffix)? };
        Some((number.parse::<f64>().ok()? * unit / MB).min(1e12) as u64)
    }

    /// `spark.master` can be missing or redacted, and then the id's form tells.
    pub fn manager(&self, id: &str) -> ClusterManager {
        match self.text("master").unwrap_or_default() {
            master if master.starts_with("yarn") || id.starts_with("application_") => {
                ClusterManager::Yarn
            }
            master
                if master.starts_with("k8s") || id.starts_with("spark-") && master.is_empty() =>
            {
                ClusterManager::Kubernetes
            }
            master
                if master == "local"
                    || master.starts_with("local[")
                    || id.starts_with("local-") =>
            {
                ClusterManager::Local
            }
            _ => ClusterManager::Other,
        }
    }

    fn overhead(&self, manager: ClusterManager, role: &str, heap: u64) -> u64 {
        let explicit = [format!("{role}.memoryOverhead"), format!("yarn.{role}.memoryOverhead")];
        let kubernetes = || {
            self.number("kubernetes.memoryOverheadFactor")
                .filter(|_| manager == ClusterManager::Kubernetes)
        };
        let factor =
            self.number(&format!("{role}.memoryOverheadFactor")).or_else(kubernetes).unwrap_or(0.1);
        let floor = self.size(&format!("{role}.minMemoryOverhead"), MB).unwrap_or(384);
        explicit
            .iter()
            .find_map(|key| self.size(key, MB))
            .unwrap_or(((heap as f64 * factor).min(1e12) as u64).max(floor))
    }

    pub fn executor_size(
        &self,
        manager: ClusterManager,
        info: &ExecutorInfo,
        profile: Option<&ResourceProfile>,
    ) -> Resources {
        let requested = |name| Some(u64::from(profile?.get(name)?.amount));
        let heap = requested("memory").or(self.size("executor.memory", MB)).unwrap_or(1024);
        if !matches!(manager, ClusterManager::Yarn | ClusterManager::Kubernetes) {
            return self.with_cores(heap, info);
        }
        let overhead =
            requested("memoryOverhead").unwrap_or(self.overhead(manager, "executor", heap));
        let off_heap = self
            .size("memory.offHeap.size", 1.0)
            .filter(|_| self.text("memory.offHeap.enabled") == Some("true"));
        let is_python = self.text("yarn.isPython") == Some("true")
            || self.text("kubernetes.resource.type") == Some("python");
        let python = requested("pyspark.memory")
            .or(self.size("executor.pyspark.memory", MB).filter(|_| is_python));
        self.with_cores(
            heap + overhead + requested("offHeap").or(off_heap).unwrap_or(0) + python.unwrap_or(0),
            info,
        )
    }

    /// In local mode the driver is the only executor.
    pub fn local_size(&self, info: &ExecutorInfo) -> Resources {
        self.with_cores(self.size("driver.memory", MB).unwrap_or(1024), info)
    }

    /// The container that runs beside the executors: the driver in cluster mode, or YARN's master.
    pub fn master_size(&self, manager: ClusterManager) -> Option<Resources> {
        let in_cluster = self.text("submit.deployMode") == Some("cluster")
            || self.text("master") == Some("yarn-cluster");
        let (role, default_heap) = match manager {
            ClusterManager::Local => return None,
            _ if in_cluster => ("driver", 1024),
            ClusterManager::Yarn => ("yarn.am", 512),
            _ => return None,
        };
        let heap = self.size(&format!("{role}.memory"), MB).unwrap_or(default_heap);
        let overhead =
            if manager == ClusterManager::Other { 0 } else { self.overhead(manager, role, heap) };
        let cores = self.number(&format!("{role}.cores")).unwrap_or(1.0);
        Some(Resources::new(heap + overhead, (cores * 1000.0) as u64))
    }

    /// A profile can say one core for an executor that has sixteen, so the executor's word counts.
    fn with_cores(&self, memory_mb: u64, info: &ExecutorInfo) -> Resources {
        let cores = info.cores.map(f64::from).or(self.number("executor.cores")).unwrap_or(1.0);
        let gpus = info.devices.get("gpu").map_or(0, |gpus| gpus.addresses.len() as u64);
        Resources::new(memory_mb, (cores * 1000.0) as u64).with(&Resource::from_key("gpu"), gpus)
    }

    /// Copies the only settings that are kept.
    pub fn describe(&self, job: &mut Job) {
        job.queue = self.text("yarn.queue").map(String::from);
        job.note("execution", self.text("oozie.job.id").unwrap_or_default());
        // Every Databricks application is called `Databricks Shell`; a job's cluster names the job.
        let cluster = self.text("databricks.clusterUsageTags.clusterName").unwrap_or_default();
        if let Some((workflow, run)) =
            cluster.split_once("-run-").filter(|_| cluster.starts_with("job-"))
        {
            job.note("workflow", &format!("databricks-{workflow}"));
            job.note("execution", run.split('-').next().unwrap_or(run));
        }
    }
}

//! How large Spark's containers are, by the rules of its `ResourceProfile` class.
//!
//! On YARN and Kubernetes a container is the heap, plus overhead, off-heap and PySpark memory.
//! Overhead is its setting, or else a share of the heap with a floor. Elsewhere it is the heap and
//! off-heap memory. YARN then rounds the request up, and Kubernetes may give a part of a core.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::properties::SparkProperties;
use crate::ingest::cells::MB;
use crate::model::{Resource, Resources, spark};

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

    /// Whether it gives room beside the heap, and kills a container that outgrows it.
    fn limits_memory(self) -> bool {
        matches!(self, Self::Yarn | Self::Kubernetes)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Yarn => spark::YARN,
            Self::Kubernetes => spark::KUBERNETES,
            Self::Other => "other",
        }
    }
}

/// A container's size, and how its memory is divided.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SparkContainer {
    pub size: Resources,
    pub heap_mb: u64,
    /// It includes what YARN adds by rounding up, since the JVM can use that in the same way.
    pub overhead_mb: u64,
    pub python_mb: u64,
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

impl SparkProperties {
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
        let managers_factor = || match manager {
            ClusterManager::Kubernetes => {
                let outside_jvm =
                    matches!(self.text("kubernetes.resource.type"), Some("python" | "r"));
                self.number("kubernetes.memoryOverheadFactor").or(outside_jvm.then_some(0.4))
            }
            // Only Amazon EMR has this setting.
            _ => self.number(&format!("yarn.{role}.memoryOverheadFactor")),
        };
        let factor = self.number(&format!("{role}.memoryOverheadFactor"));
        let factor = factor.or_else(managers_factor).unwrap_or(0.1);
        let floor = self.size(&format!("{role}.minMemoryOverhead"), MB).unwrap_or(384);
        explicit
            .iter()
            .find_map(|key| self.size(key, MB))
            .unwrap_or(((heap as f64 * factor).min(1e12) as u64).max(floor))
    }

    fn off_heap(&self) -> u64 {
        let size = self.size("memory.offHeap.size", 1.0);
        size.filter(|_| self.is_true("memory.offHeap.enabled")).unwrap_or(0)
    }

    pub fn executor(
        &self,
        manager: ClusterManager,
        info: &ExecutorInfo,
        profile: Option<&ResourceProfile>,
    ) -> SparkContainer {
        let requested = |name| Some(u64::from(profile?.get(name)?.amount));
        let heap_mb = requested("memory").or(self.size("executor.memory", MB)).unwrap_or(1024);
        let off_heap_mb = requested("offHeap").unwrap_or(self.off_heap());
        let (mut overhead_mb, mut python_mb) = (0, 0);
        if manager.limits_memory() {
            let is_python = self.is_true("yarn.isPython")
                || self.text("kubernetes.resource.type") == Some("python");
            python_mb = requested("pyspark.memory")
                .or(self.size("executor.pyspark.memory", MB).filter(|_| is_python))
                .unwrap_or(0);
            overhead_mb =
                requested("memoryOverhead").unwrap_or(self.overhead(manager, "executor", heap_mb));
        }
        let size = self.with_cores(heap_mb + off_heap_mb + overhead_mb + python_mb, info);
        // `request.cores` applies only to the default profile.
        let role = info.profile.is_none_or(|id| id == 0).then_some("executor");
        self.granted(manager, role, SparkContainer { size, heap_mb, overhead_mb, python_mb })
    }

    /// In local mode the driver is the only executor.
    pub fn local_driver(&self, info: &ExecutorInfo) -> SparkContainer {
        let driver = self.client_driver();
        SparkContainer { size: self.with_cores(driver.heap_mb + self.off_heap(), info), ..driver }
    }

    /// A driver that runs where it was submitted has a heap, and no container.
    pub fn client_driver(&self) -> SparkContainer {
        let heap_mb = self.size("driver.memory", MB).unwrap_or(1024);
        SparkContainer { heap_mb, ..SparkContainer::default() }
    }

    /// The container that runs beside the executors. `role` is the prefix of its settings: `driver`
    /// in cluster mode, or `yarn.am` for YARN's master in client mode.
    pub fn master(&self, manager: ClusterManager, role: &str) -> SparkContainer {
        let default_heap = if role == "driver" { 1024 } else { 512 };
        let heap_mb = self.size(&format!("{role}.memory"), MB).unwrap_or(default_heap);
        let overhead_mb =
            if manager.limits_memory() { self.overhead(manager, role, heap_mb) } else { 0 };
        let cores = self.number(&format!("{role}.cores")).unwrap_or(1.0);
        let size = Resources::new(heap_mb + overhead_mb, (cores * 1000.0) as u64);
        self.granted(
            manager,
            Some(role),
            SparkContainer { size, heap_mb, overhead_mb, python_mb: 0 },
        )
    }

    /// A profile can say one core for an executor that has sixteen, so the executor's word counts.
    fn with_cores(&self, memory_mb: u64, info: &ExecutorInfo) -> Resources {
        let cores = info.cores.map(f64::from).or(self.number("executor.cores")).unwrap_or(1.0);
        let gpus = info.devices.get("gpu").map_or(0, |gpus| gpus.addresses.len() as u64);
        Resources::new(memory_mb, (cores * 1000.0) as u64).with(&Resource::from_key("gpu"), gpus)
    }

    /// What the cluster gives for a container of the size that Spark works out.
    fn granted(
        &self,
        manager: ClusterManager,
        role: Option<&str>,
        mut container: SparkContainer,
    ) -> SparkContainer {
        let asked_mb = container.size.get(&Resource::Memory);
        if manager == ClusterManager::Yarn
            && let Some(rounded_mb) = self.rounded_by_yarn(asked_mb)
        {
            container.size = container.size.with(&Resource::Memory, rounded_mb);
            container.overhead_mb += rounded_mb - asked_mb;
        }
        if manager == ClusterManager::Kubernetes
            && let Some(millicores) = role.and_then(|role| self.pod_millicores(role))
        {
            container.size = container.size.with(&Resource::Vcores, millicores);
        }
        container
    }

    /// The CapacityScheduler rounds up to a multiple of the minimum allocation. The FairScheduler
    /// has an increment of its own. `None` if the log does not state the minimum.
    fn rounded_by_yarn(&self, memory_mb: u64) -> Option<u64> {
        let setting =
            |key| self.hadoop(key)?.parse::<u32>().ok().filter(|mb| *mb > 0).map(u64::from);
        let minimum = setting("yarn.scheduler.minimum-allocation-mb")?;
        let increment = setting("yarn.resource-types.memory-mb.increment-allocation")
            .or(setting("yarn.scheduler.increment-allocation-mb"));
        let step = match self.hadoop("yarn.resourcemanager.scheduler.class") {
            Some(class) if class.ends_with("FairScheduler") => increment.unwrap_or(1024),
            Some(_) => minimum,
            None => increment.unwrap_or(minimum),
        };
        Some(memory_mb.max(minimum).next_multiple_of(step))
    }

    /// A quantity such as `2`, `0.5` or `500m`.
    fn pod_millicores(&self, role: &str) -> Option<u64> {
        let text = self.text(&format!("kubernetes.{role}.request.cores"))?;
        let (digits, scale) = text.strip_suffix('m').map_or((text, 1.0), |digits| (digits, 0.001));
        Resource::Vcores.amount_of(digits.parse::<f64>().ok()? * scale).ok()
    }
}

//! What the driver and the executors were measured to use.
//!
//! Since version 3.0, Spark samples each JVM's memory and logs the peaks with every task, and if
//! asked with every stage. A task during which no sample was taken has zeros. Resident sizes are
//! there only with `spark.executor.processTreeMetrics.enabled`.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::bytes::Regex;
use rustc_hash::FxHashMap;

use super::kills::MemoryKill;
use super::scan::{after, number_after, text_after};
use super::sizes::SparkContainer;
use crate::model::{JvmMemory, MeasuredUse};

const MB: u64 = 1 << 20;

/// The highest sample of each metric in one JVM, in bytes.
#[derive(Clone, Copy, Default)]
struct Peaks {
    heap: u64,
    /// What the JVM itself counts beside the heap: classes, compiled code and direct buffers.
    non_heap: u64,
    /// What Spark took of `spark.memory.offHeap.size`.
    off_heap: u64,
    jvm_resident: u64,
    python_resident: u64,
    other_resident: u64,
}

/// What the log says about one executor, or the driver.
#[derive(Clone, Copy, Default)]
pub(super) struct JvmUse {
    peaks: Peaks,
    /// The most that one task held for sorts, joins and aggregations. Spark counts this exactly.
    task_bytes: u64,
    cpu_nanos: u64,
    pub heap_exhausted: bool,
    pub container_killed: bool,
}

#[derive(Default)]
pub(super) struct Metrics {
    by_executor: FxHashMap<String, JvmUse>,
    /// Some tasks handed their work to Python, R or a pipe, which the JVM's own figures leave out.
    pub tasks_had_workers: bool,
}

struct Keys {
    executor: Finder<'static>,
    end_reason: Finder<'static>,
    task_info: Finder<'static>,
    /// It ends both `Executor Metrics` and `Task Executor Metrics`.
    samples: Finder<'static>,
    cpu: [Finder<'static>; 2],
    task_memory: Finder<'static>,
    heap: Finder<'static>,
    others: [Finder<'static>; 6],
}

static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys {
    executor: Finder::new("\"Executor ID\""),
    end_reason: Finder::new("\"Reason\""),
    task_info: Finder::new("\"Task Info\""),
    samples: Finder::new("Executor Metrics\":"),
    cpu: ["\"Executor Deserialize CPU Time\"", "\"Executor CPU Time\""].map(Finder::new),
    task_memory: Finder::new("\"Peak Execution Memory\""),
    heap: Finder::new("\"JVMHeapMemory\""),
    others: [
        "\"JVMOffHeapMemory\"",
        "\"DirectPoolMemory\"",
        "\"OffHeapUnifiedMemory\"",
        "\"ProcessTreeJVMRSSMemory\"",
        "\"ProcessTreePythonRSSMemory\"",
        "\"ProcessTreeOtherRSSMemory\"",
    ]
    .map(Finder::new),
});

impl Metrics {
    /// Most of a log is these events, so this passes over each only once.
    pub fn on_task_end(&mut self, event: &[u8]) {
        let keys = &*KEYS;
        let (ending, rest) = event.split_at(keys.task_info.find(event).unwrap_or(0));
        let Some(used) = self.of_executor_in(rest) else { return };
        // A task that was killed, or could not fetch its input, quotes some other task's failure.
        if matches!(
            text_after(ending, &keys.end_reason),
            Some("ExceptionFailure" | "ExecutorLostFailure")
        ) {
            used.note_kill(ending);
        }
        let samples = after(rest, &keys.samples);
        if let Some(samples) = samples {
            used.peaks.add(samples);
        }
        let task_metrics = samples.unwrap_or(rest);
        let number = |key| number_after::<u64>(task_metrics, key).unwrap_or(0);
        used.cpu_nanos = keys.cpu.iter().map(number).fold(used.cpu_nanos, u64::saturating_add);
        used.task_bytes = used.task_bytes.max(number(&keys.task_memory));
    }

    /// A `StageExecutorMetrics` or `ExecutorMetricsUpdate` event.
    pub fn on_samples(&mut self, event: &[u8]) {
        if let Some(used) = self.of_executor_in(event) {
            KEYS.samples.find_iter(event).for_each(|at| used.peaks.add(&event[at..]));
        }
    }

    pub fn on_executor_removed(&mut self, event: &[u8]) {
        if let Some(used) = self.of_executor_in(event) {
            used.note_kill(event);
        }
    }

    pub fn on_stage_completed(&mut self, event: &[u8]) {
        // The name of an RDD, or of an SQL operator in an RDD's scope.
        static WORKERS: LazyLock<Regex> = LazyLock::new(|| {
            pattern!(r#"(?-u)"(Python|R|Piped)RDD"|\\"name\\":\\"\w*(Python|Pandas|Arrow|InR)"#)
        });
        self.tasks_had_workers = self.tasks_had_workers || WORKERS.is_match(event);
    }

    pub fn of(&self, executor: &str) -> JvmUse {
        self.by_executor.get(executor).copied().unwrap_or_default()
    }

    pub fn any_was_killed(&self) -> bool {
        self.by_executor.values().any(|used| used.heap_exhausted || used.container_killed)
    }

    fn of_executor_in(&mut self, event: &[u8]) -> Option<&mut JvmUse> {
        let id = text_after(event, &KEYS.executor)?;
        if !self.by_executor.contains_key(id) {
            self.by_executor.insert(id.into(), JvmUse::default());
        }
        self.by_executor.get_mut(id)
    }
}

impl Peaks {
    /// Takes in the object of metrics that `json` begins with.
    fn add(&mut self, json: &[u8]) {
        let object = &json[..memchr::memchr(b'}', json).unwrap_or(0)];
        // Some versions write -1 for a metric that has no sample.
        let bytes = |key| number_after::<u64>(object, key).filter(|bytes| *bytes < 1 << 60);
        let Some(heap) = bytes(&KEYS.heap).filter(|heap| *heap > 0) else { return };
        let [classes, direct, off_heap, jvm, python, other] =
            KEYS.others.each_ref().map(|key| bytes(key).unwrap_or(0));
        *self = Self {
            heap: self.heap.max(heap),
            non_heap: self.non_heap.max(classes + direct),
            off_heap: self.off_heap.max(off_heap),
            jvm_resident: self.jvm_resident.max(jvm),
            python_resident: self.python_resident.max(python),
            other_resident: self.other_resident.max(other),
        };
    }

    /// What lay outside the heap and outside the parts that have a setting of their own.
    ///
    /// How much of the heap was resident is not logged, but it was at least what was in use. So
    /// this errs upwards.
    fn overhead(&self, container: &SparkContainer) -> Option<u64> {
        let native = self.jvm_resident.saturating_sub(self.heap + self.off_heap);
        let python = self.python_resident.saturating_sub(container.python_mb.saturating_mul(MB));
        (self.jvm_resident > 0).then(|| native.max(self.non_heap) + python + self.other_resident)
    }

    /// The whole container. Without resident sizes, that is known only if the JVM is alone in it.
    fn total(&self, has_workers: bool) -> Option<u64> {
        match self.jvm_resident {
            0 => (!has_workers).then_some(self.heap + self.non_heap + self.off_heap),
            jvm => Some(jvm + self.python_resident + self.other_resident),
        }
    }
}

impl JvmUse {
    fn note_kill(&mut self, message: &[u8]) {
        let kill = MemoryKill::in_message(message);
        self.heap_exhausted |= kill == Some(MemoryKill::Heap);
        self.container_killed |= kill == Some(MemoryKill::Container);
    }

    /// Keeps the kills and the CPU time, which do not rest on samples.
    pub fn without_samples(self) -> Self {
        Self { peaks: Peaks::default(), ..self }
    }

    /// Keeps only the kills.
    pub fn unmeasured(self) -> Self {
        Self { cpu_nanos: 0, ..self.without_samples() }
    }
}

/// The use of some equal containers. `has_workers` says that other processes ran beside each JVM.
pub(super) fn summarise(
    container: &SparkContainer,
    all: &[JvmUse],
    has_workers: bool,
) -> MeasuredUse {
    let highest_mb = |bytes: &dyn Fn(&JvmUse) -> Option<u64>| {
        let sampled = all.iter().filter(|used| used.peaks.heap > 0);
        sampled.filter_map(bytes).max().map(|bytes| bytes.div_ceil(MB))
    };
    // Samples can miss a task's peak. It may have been off the heap, so the heap's size bounds it.
    let task_mb = all.iter().map(|used| used.task_bytes.div_ceil(MB).min(container.heap_mb)).max();
    let cpu_nanos = all.iter().map(|used| used.cpu_nanos).fold(0, u64::saturating_add);
    MeasuredUse {
        size: container.size.clone(),
        peak_memory_mb: highest_mb(&|used| used.peaks.total(has_workers)),
        cpu_ms: Some(cpu_nanos / 1_000_000).filter(|ms| *ms > 0 && !has_workers),
        out_of_memory: all.iter().any(|used| used.container_killed),
        jvm: Some(JvmMemory {
            heap_mb: container.heap_mb,
            overhead_mb: container.overhead_mb,
            peak_heap_mb: highest_mb(&|used| Some(used.peaks.heap))
                .map(|sampled| sampled.max(task_mb.unwrap_or(0))),
            peak_overhead_mb: highest_mb(&|used| used.peaks.overhead(container))
                .filter(|_| container.overhead_mb > 0),
            heap_exhausted: all.iter().any(|used| used.heap_exhausted),
        }),
        ..MeasuredUse::default()
    }
}

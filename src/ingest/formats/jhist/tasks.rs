//! The attempts of a job's maps and reduces, and what their counters show that they used.
//!
//! No counter has a heap's peak. A task reports its resident memory, which takes in its child
//! processes, and the heap that its JVM had committed at the end. Each overstates what the heap
//! needs, so the heap's peak here is an upper bound. Together with the overhead's it always covers
//! the resident peak.

use serde::Deserialize;

use crate::ingest::diagnostics;
use crate::model::{Cause, JvmMemory, MeasuredUse, Millis, Resource, Resources};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Counters {
    groups: Vec<CounterGroup>,
}

#[derive(Deserialize)]
struct CounterGroup {
    counts: Vec<Counter>,
}

#[derive(Deserialize)]
struct Counter {
    name: String,
    value: f64,
}

impl Counters {
    /// Hadoop leaves at zero what it could not measure.
    pub fn get(&self, name: &str) -> Option<f64> {
        let mut all = self.groups.iter().flat_map(|group| &group.counts);
        all.rfind(|counter| counter.name == name).map(|one| one.value).filter(|value| *value > 0.0)
    }

    fn megabytes(&self, name: &str) -> Option<u64> {
        self.get(name).map(|bytes| (bytes / f64::from(1 << 20)).ceil() as u64)
    }
}

#[derive(Default)]
pub(super) struct TaskAttempt {
    pub is_map: bool,
    pub start: Millis,
    /// A finished map can fail later, when its output is lost, so this is its first end.
    pub end: Option<Millis>,
    peak_resident_mb: Option<u64>,
    peak_heap_mb: Option<u64>,
    cpu_ms: Option<u64>,
    heap_exhausted: bool,
    /// It ran out of some memory other than its heap.
    out_of_memory: bool,
}

impl TaskAttempt {
    pub fn new(is_map: bool, start: Millis) -> Self {
        Self { is_map, start, ..Self::default() }
    }

    /// `samples_kb` is its mean resident memory over each part of its progress. Hadoop 2 has no
    /// counter of the peak, so that is the only sign of one that came before the end.
    pub fn note_success(&mut self, counters: &Counters, samples_kb: &[i64]) {
        let last = counters.megabytes("PHYSICAL_MEMORY_BYTES");
        let highest = counters.megabytes(match self.is_map {
            true => "MAP_PHYSICAL_MEMORY_BYTES_MAX",
            false => "REDUCE_PHYSICAL_MEMORY_BYTES_MAX",
        });
        let sampled = || samples_kb.iter().max().and_then(|kb| u64::try_from(kb / 1024).ok());
        self.peak_resident_mb = last.map(|last| last.max(highest.or_else(sampled).unwrap_or(0)));
        self.peak_heap_mb = self.peak_resident_mb.zip(last).map(|(peak, last)| {
            // A collector may have given back as much as the resident size fell by.
            let committed = counters.megabytes("COMMITTED_HEAP_BYTES");
            committed.map_or(peak, |committed| committed.saturating_add(peak - last).min(peak))
        });
        self.cpu_ms = counters.get("CPU_MILLISECONDS").map(|cpu_ms| cpu_ms as u64);
    }

    pub fn note_failure(&mut self, message: &str) {
        if diagnostics::cause(message.as_bytes()) == Some(Cause::OutOfMemory) {
            let of_heap = diagnostics::is_about_the_heap(message.as_bytes());
            self.heap_exhausted |= of_heap;
            self.out_of_memory |= !of_heap;
        }
    }

    /// The same failures, with no measurements.
    pub fn unmeasured(&self) -> Self {
        Self { peak_resident_mb: None, peak_heap_mb: None, cpu_ms: None, ..*self }
    }

    fn held_ms(&self) -> Millis {
        self.end.map_or(0, |end| end.saturating_sub(self.start).max(0))
    }
}

/// What some attempts that ran in containers of one size and heap used.
pub(super) fn measured_use(
    role: &str,
    size: &Resources,
    heap_mb: Option<u64>,
    attempts: &[&TaskAttempt],
) -> MeasuredUse {
    let any = |test: fn(&TaskAttempt) -> bool| attempts.iter().any(|attempt| test(attempt));
    let memory_mb = size.get(&Resource::Memory);
    // A heap that is allowed to outgrow its container does not divide it.
    let jvm = heap_mb.filter(|heap_mb| *heap_mb < memory_mb).map(|heap_mb| {
        let overhead_mb = memory_mb - heap_mb;
        let peaks = attempts.iter().filter_map(|attempt| {
            let (resident, heap) = (attempt.peak_resident_mb?, attempt.peak_heap_mb?.min(heap_mb));
            // Where the heap could be all that is resident, so could the overhead. That tells
            // something only about an overhead that is far larger.
            let at_most = || Some(resident).filter(|mb| *mb <= overhead_mb / 2);
            Some((heap, Some(resident - heap).filter(|mb| *mb > 0).or_else(at_most)))
        });
        JvmMemory {
            heap_mb,
            overhead_mb,
            peak_heap_mb: peaks.clone().map(|(heap, _)| heap).max(),
            peak_overhead_mb: peaks.filter_map(|(_, overhead)| overhead).max(),
            heap_exhausted: any(|attempt| attempt.heap_exhausted),
        }
    });
    let cpu_ms = attempts.iter().filter_map(|attempt| attempt.cpu_ms).reduce(u64::saturating_add);
    let timed = attempts.iter().filter(|attempt| attempt.cpu_ms.is_some() == cpu_ms.is_some());
    MeasuredUse {
        role: Some(role.into()),
        size: size.clone(),
        peak_memory_mb: attempts.iter().filter_map(|attempt| attempt.peak_resident_mb).max(),
        cpu_ms,
        held_ms: timed.map(|attempt| attempt.held_ms()).reduce(Millis::saturating_add),
        out_of_memory: any(|attempt| attempt.out_of_memory)
            || jvm.is_none() && any(|attempt| attempt.heap_exhausted),
        jvm,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_child_process_holds_is_overhead_and_a_counter_of_zero_is_unknown() {
        let with_counters = |counters: &[(&str, u64)]| {
            let counts: Vec<_> = (counters.iter())
                .map(|(name, mb)| serde_json::json!({"name": name, "value": mb << 20}))
                .collect();
            let counters =
                serde_json::from_value(serde_json::json!({"groups": [{"counts": counts}]}));
            let mut attempt = TaskAttempt::new(true, 0);
            attempt.note_success(&counters.unwrap(), &[]);
            let used = measured_use("map", &Resources::new(8192, 1000), Some(6000), &[&attempt]);
            let jvm = used.jvm.unwrap();
            (used.peak_memory_mb, jvm.peak_heap_mb, jvm.peak_overhead_mb, used.cpu_ms)
        };
        let (last, committed) = ("PHYSICAL_MEMORY_BYTES", ("COMMITTED_HEAP_BYTES", 200));
        assert_eq!(
            with_counters(&[(last, 3200), committed]),
            (Some(3200), Some(200), Some(3000), None)
        );
        let shrunk = [(last, 500), committed, ("MAP_PHYSICAL_MEMORY_BYTES_MAX", 3500)];
        assert_eq!(with_counters(&shrunk), (Some(3500), Some(3200), Some(300), None));
        let unsampled = [(last, 0), committed, ("CPU_MILLISECONDS", 0)];
        assert_eq!(with_counters(&unsampled), (None, None, None, None));
    }
}

//! What a Spark log shows of the memory and CPU that were used, and of kills for memory.

use serde_json::{Value, json};

use super::spark::{added, end, lines, start};
use super::*;
use crate::model::{Attempt, JvmMemory, MeasuredUse, Resources, Source, Span};

const MB: u64 = 1 << 20;

/// An application on YARN with two executors, each with a heap of 4096 MB and 409 MB of overhead.
fn application(settings: Value, events: &[Value], seconds: i64) -> Job {
    let mut all = json!({"spark.executor.memory": "4g"});
    all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let executors = ["1", "2"].map(|id| added(id, 0, json!({"Total Cores": 2})));
    let log = [&start(&all, None, 0)[..], &executors, events, &[end(seconds, 0)]].concat();
    read_one(lines(&log)).clean().remove(0)
}

fn role<'a>(job: &'a Job, role: &str) -> (&'a MeasuredUse, &'a JvmMemory) {
    let used = job.attempts.last.used.iter().find(|used| used.role.as_deref() == Some(role));
    let used = used.unwrap_or_else(|| panic!("no {role} in {job:?}"));
    (used, used.jvm.as_ref().unwrap())
}

/// In MB: the heap, the JVM's other memory, and the resident sizes of the JVM and of Python.
fn samples([heap, other, jvm, python]: [u64; 4]) -> Value {
    json!({"JVMHeapMemory": heap * MB, "JVMOffHeapMemory": other * MB,
           "ProcessTreeJVMRSSMemory": jvm * MB, "ProcessTreePythonRSSMemory": python * MB})
}

fn task(executor: &str, peaks: [u64; 4]) -> Value {
    json!({"Event": "SparkListenerTaskEnd", "Task End Reason": {"Reason": "Success"},
        "Task Info": {"Executor ID": executor, "Finish Time": 1000},
        "Task Executor Metrics": samples(peaks),
        "Task Metrics": {"Executor Deserialize CPU Time": 1e9 as u64, "Executor CPU Time": 4e9 as u64}})
}

fn removed(reason: &str) -> Value {
    json!({"Event": "SparkListenerExecutorRemoved", "Timestamp": 5000, "Executor ID": "1",
           "Removed Reason": reason})
}

fn python_stage() -> Value {
    json!({"Event": "SparkListenerStageCompleted", "Stage Info": {"RDD Info": [
        {"Name": "MapPartitionsRDD", "Scope": r#"{"id":"7","name":"ArrowEvalPython"}"#}]}})
}

#[test]
fn a_real_log_shows_peaks_and_a_full_heap_although_the_application_succeeded() {
    let job = read_one(fixture("spark/measured")).clean().remove(0);
    let (used, jvm) = role(&job, "executor");
    assert_eq!(endings(&job), [(Status::Succeeded, None)]);
    assert_eq!((jvm.heap_mb, jvm.peak_heap_mb, jvm.heap_exhausted), (512, Some(82), true));
    // The JVM and Python together. A standalone cluster has no overhead, and Python's CPU time is
    // not logged.
    assert_eq!((used.peak_memory_mb, jvm.peak_overhead_mb, used.cpu_ms), (Some(867), None, None));
    assert!(!used.out_of_memory && !role(&job, "driver").1.heap_exhausted);
    assert_eq!(job.details["most_executors"], "2");
}

#[test]
fn heap_and_overhead_each_have_their_own_peak() {
    let stage = json!({"Event": "SparkListenerStageExecutorMetrics", "Executor ID": "2",
                       "Executor Metrics": samples([700, 90, 900, 300])});
    let events = [task("1", [1500, 100, 1750, 0]), task("1", [0; 4]), stage, python_stage()];
    let job = application(json!({}), &events, 600);
    let (used, jvm) = role(&job, "executor");
    assert_eq!((jvm.heap_mb, jvm.overhead_mb, used.held_ms), (4096, 409, Some(1_200_000)));
    assert_eq!((jvm.peak_heap_mb, jvm.peak_overhead_mb), (Some(1500), Some(200 + 300)));
    assert_eq!(used.peak_memory_mb, Some(1750));

    // Python's own allowance is not overhead.
    let allowance = json!({"spark.yarn.isPython": "true", "spark.executor.pyspark.memory": "1g"});
    let job = application(allowance, &events, 600);
    assert_eq!(role(&job, "executor").1.peak_overhead_mb, Some(250));
}

#[test]
fn what_was_not_sampled_is_unknown() {
    let peaks = |settings, events: &[Value], seconds| {
        let job = application(settings, events, seconds);
        let (used, jvm) = role(&job, "executor");
        (jvm.peak_heap_mb, jvm.peak_overhead_mb, used.peak_memory_mb, used.cpu_ms)
    };
    let jvm_only = [task("1", [900, 100, 0, 0]), task("2", [0; 4]), python_stage()];
    assert_eq!(peaks(json!({}), &[], 600), (None, None, None, None));
    assert_eq!(peaks(json!({}), &jvm_only[1..2], 600), (None, None, None, Some(5000)));
    assert_eq!(peaks(json!({}), &jvm_only[..2], 600), (Some(900), None, Some(1000), Some(10_000)));
    assert_eq!(peaks(json!({}), &jvm_only, 600), (Some(900), None, None, None));

    // One heartbeat says little about a run of twelve seconds.
    assert_eq!(peaks(json!({}), &jvm_only[..1], 12).0, None);
    let polling = json!({"spark.executor.metrics.pollingInterval": "1s"});
    assert_eq!(peaks(polling, &jvm_only[..1], 12).0, Some(900));
}

#[test]
fn a_tasks_own_count_raises_a_peak_that_the_samples_missed() {
    let mut unsampled = task("2", [0; 4]);
    unsampled["Task Metrics"]["Peak Execution Memory"] = json!(2000 * MB);
    let job = application(json!({}), &[task("1", [300, 0, 0, 0]), unsampled], 600);
    assert_eq!(role(&job, "executor").1.peak_heap_mb, Some(2000));
}

#[test]
fn a_kill_is_put_down_to_the_heap_or_to_the_overhead() {
    let (heap, overhead, neither) = ((true, false), (false, true), (false, false));
    let launched = "/bin/java -XX:OnOutOfMemoryError='kill %p' -Xmx4096m";
    for (reason, expected) in [
        ("Command exited with code 52", heap),
        ("Container from a bad node: container_1 on host: n1. Exit status: 52. Diagnostics:", heap),
        ("The executor with id 1 exited with exit code 52(JVM OOM).", heap),
        (
            "Container killed by YARN for exceeding physical memory limits. 4.5 GB of 4.4 GB",
            overhead,
        ),
        (&format!("is running 512B beyond the 'PHYSICAL' memory limit. {launched}"), overhead),
        ("exited with exit code 137. termination reason: OOMKilled", overhead),
        (&format!("Exit status: 1. Diagnostics: {launched}"), neither),
        ("Command exited with code 137", neither),
        ("Command exited with code 520", neither),
        ("Executor killed by driver.", neither),
    ] {
        let job = application(json!({}), &[removed(reason)], 600);
        let (used, jvm) = role(&job, "executor");
        assert_eq!((jvm.heap_exhausted, used.out_of_memory), expected, "{reason}");
        assert_eq!(endings(&job), [(Status::Succeeded, None)]);
    }
    for (reason, exhausted) in [("ExceptionFailure", true), ("FetchFailed", false)] {
        let mut failed = task("2", [0; 4]);
        failed["Task End Reason"] = json!({"Reason": reason, "Class Name": "org.apache.spark.memory.SparkOutOfMemoryError"});
        let job = application(json!({}), &[failed], 600);
        assert_eq!(role(&job, "executor").1.heap_exhausted, exhausted);
    }
}

#[test]
fn the_drivers_own_error_is_not_blamed_on_executors() {
    let exhausted = |mode: &str, error: &str| {
        let kind = "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd";
        let query = json!({"Event": kind, "errorMessage": error});
        let job = application(json!({"spark.submit.deployMode": mode}), &[query], 600);
        assert_eq!(endings(&job), [(Status::Failed, Some(Cause::OutOfMemory))]);
        ["driver", "executor"].map(|name| role(&job, name).1.heap_exhausted)
    };
    for mode in ["client", "cluster"] {
        assert_eq!(exhausted(mode, "java.lang.OutOfMemoryError: Java heap space"), [true, false]);
        assert!(!exhausted(mode, "Job aborted due to stage failure: OutOfMemoryError")[0]);
    }
}

#[test]
fn a_driver_of_an_executors_size_is_still_the_driver() {
    let settings = json!({"spark.submit.deployMode": "cluster", "spark.driver.memory": "4g",
                          "spark.driver.cores": "2"});
    let update = json!({"Event": "SparkListenerExecutorMetricsUpdate", "Executor ID": "driver",
        "Executor Metrics Updated": [{"Executor Metrics": samples([200, 0, 0, 0])},
                                     {"Executor Metrics": samples([350, 0, 0, 0])}]});
    let job = application(settings, &[update, task("1", [900, 0, 0, 0])], 600);
    assert_eq!((sizes(&job).len(), &*job.details["most_executors"]), (1, "2"));
    let (driver, jvm) = role(&job, "driver");
    assert_eq!((driver.held_ms, jvm.peak_heap_mb), (Some(600_000), Some(350)));
}

#[test]
fn what_yarn_adds_by_rounding_is_room_for_overhead() {
    let job =
        application(json!({"spark.hadoop.yarn.scheduler.minimum-allocation-mb": "1024"}), &[], 9);
    let (used, jvm) = role(&job, "executor");
    assert_eq!(
        (used.size.get(&Resource::Memory), jvm.heap_mb, jvm.overhead_mb),
        (5120, 4096, 1024)
    );
}

#[test]
fn the_resourcemanagers_record_keeps_what_spark_measured() {
    let own = application(json!({}), &[task("1", [900, 100, 0, 0])], 600);
    // It rounded the sizes up, counts no cores, and saw the master killed.
    let [executor, master] = [5120, 1024].map(|memory_mb| Resources::new(memory_mb, 1000));
    let killed = MeasuredUse { size: master.clone(), out_of_memory: true, ..Default::default() };
    let exact = Job {
        identity: own.identity.clone(),
        source: Source::new("yarn-rm"),
        attempts: Attempt { used: vec![killed], ..Attempt::default() }.into(),
        ..Job::default()
    };
    let span = |size: &Resources, count| Span { when: 0..600_000, size: size.clone(), count };
    let exact = exact.holding([span(&executor, 2), span(&master, 1)]).unwrap();

    let job = reconcile(&own, exact.clone(), OnTie::TakeNew).job;
    let (used, jvm) = role(&job, "executor");
    assert_eq!((&used.size, used.out_of_memory), (&executor, false));
    assert_eq!((jvm.heap_mb, jvm.overhead_mb, jvm.peak_heap_mb), (4096, 1024, Some(900)));
    let (used, _) = role(&job, "master");
    assert_eq!((&used.size, used.out_of_memory), (&master, true));
    for (stored, new) in [(&exact, &own), (&job, &own), (&job, &exact)] {
        assert_eq!(reconcile(stored, new.clone(), OnTie::TakeNew).job, job);
    }
    let fuller = application(json!({}), &[task("1", [1200, 100, 0, 0])], 600);
    let job = reconcile(&job, fuller, OnTie::TakeNew).job;
    assert_eq!(role(&job, "executor").1.peak_heap_mb, Some(1200));
    assert!(role(&job, "master").0.out_of_memory);
}

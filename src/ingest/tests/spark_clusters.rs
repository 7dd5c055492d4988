//! What each kind of cluster grants a Spark application, and how its end is inferred.

use serde_json::{Value, json};

use super::spark::{added, end, lines, start};
use super::*;

fn job_end(result: &str) -> Value {
    let (kind, message) = result.split_once(": ").unwrap_or((result, ""));
    json!({"Event": "SparkListenerJobEnd", "Completion Time": 8000,
           "Job Result": {"Result": kind, "Exception": {"Message": message}}})
}

/// An application with one executor of four cores.
fn log(spark: Value, hadoop: Value, events: &[Value]) -> String {
    let [mut environment, mut start] = start(&spark, None, 0);
    environment["Hadoop Properties"] = hadoop;
    start["App ID"] = json!("app-1");
    lines(&[environment, start, added("1", 0, json!({"Total Cores": 4}))]) + &lines(events)
}

/// Each container's MB and thousandths of a vcore.
fn granted(spark: Value, hadoop: Value) -> Vec<[u64; 2]> {
    let job = read_one(log(spark, hadoop, &[end(9, 0)])).clean().remove(0);
    let sizes = job.containers.iter().map(|held| &held.size);
    sizes.map(|size| [Resource::Memory, Resource::Vcores].map(|kind| size.get(&kind))).collect()
}

#[test]
fn off_heap_memory_counts_on_a_standalone_cluster_if_it_is_enabled() {
    for (enabled, memory) in [("true", 3072), ("false", 1024)] {
        let spark = json!({"spark.master": "spark://head", "spark.memory.offHeap.size": "2g",
                           "spark.memory.offHeap.enabled": enabled});
        assert_eq!(granted(spark, json!({})), [[memory, 4000]]);
    }
}

#[test]
fn emr_has_its_own_overhead_factor() {
    let spark = json!({"spark.master": "yarn", "spark.executor.memory": "8g",
                       "spark.yarn.executor.memoryOverheadFactor": "0.1875"});
    assert_eq!(granted(spark, json!({})), [[896, 1000], [8192 + 1536, 4000]]);
}

#[test]
fn a_pod_has_the_cores_that_it_requested_and_the_driver_is_one() {
    let spark = json!({"spark.master": "k8s://api", "spark.submit.deployMode": "client",
        "spark.kubernetes.submitInDriver": "true", "spark.executor.memory": "2g",
        "spark.kubernetes.executor.request.cores": "3.5",
        "spark.kubernetes.driver.request.cores": "100m"});
    assert_eq!(granted(spark, json!({})), [[1408, 100], [2432, 3500]]);
    let python = json!({"spark.master": "k8s://api", "spark.executor.memory": "5g", "spark.kubernetes.resource.type": "python"});
    assert_eq!(granted(python, json!({})), [[5120 + 2048, 4000]]);
}

#[test]
fn yarn_rounds_up_as_its_scheduler_does() {
    let rounded = |class: &str| {
        let hadoop = json!({"yarn.resourcemanager.scheduler.class": class,
            "yarn.scheduler.minimum-allocation-mb": "1024",
            "yarn.scheduler.increment-allocation-mb": "256"});
        granted(json!({"spark.master": "yarn"}), hadoop)
    };
    assert_eq!(rounded("capacity.CapacityScheduler"), [[1024, 1000], [2048, 4000]]);
    assert_eq!(rounded("fair.FairScheduler"), [[1024, 1000], [1536, 4000]]);
    let hadoop = json!({"yarn.scheduler.minimum-allocation-mb": "4096"});
    assert_eq!(granted(json!({"spark.master": "spark://head"}), hadoop), [[1024, 4000]]);
}

#[test]
fn exit_code_zero_does_not_hide_a_failed_last_job() {
    let ending = |events: &[Value]| {
        let job =
            read_one(log(json!({}), json!({}), events) + &lines(&[end(9, 0)])).clean().remove(0);
        (endings(&job)[0], job.details["status_from"].contains("despite exit code 0"))
    };
    let (fine, crashed) = (((Status::Succeeded, None), false), ((Status::Failed, None), true));
    let query = |error| {
        let kind = "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd";
        json!({"Event": kind, "errorMessage": error})
    };
    assert_eq!(ending(&[job_end("JobFailed")]), crashed);
    assert_eq!(ending(&[job_end("JobSucceeded"), query("[PATH_NOT_FOUND]")]), crashed);
    assert_eq!(ending(&[job_end("JobFailed"), job_end("JobSucceeded"), query("")]), fine);
    assert_eq!(
        ending(&[job_end("JobFailed: Adaptive query execution has replanned the query")]),
        fine
    );
    let out_of_memory = ending(&[job_end("JobFailed: java.lang.OutOfMemoryError")]);
    assert_eq!(out_of_memory.0, (Status::Failed, Some(Cause::OutOfMemory)));
}

#[test]
fn a_databricks_job_ends_with_its_last_job() {
    let status = |source: &str, events: &[Value], tail: &str| {
        let spark = json!({"spark.databricks.clusterSource": source});
        read_one(log(spark, json!({}), events) + tail).jobs[0].status()
    };
    let (begun, done) = (json!({"Event": "SparkListenerJobStart"}), job_end("JobSucceeded"));
    let ran = [begun.clone(), done.clone()];
    assert_eq!(status("JOB", &ran, ""), Status::Succeeded);
    assert_eq!(status("JOB", &[begun.clone(), job_end("JobFailed")], ""), Status::Failed);
    assert_eq!(status("JOB", &[begun.clone(), done, begun], ""), Status::Incomplete);
    assert_eq!(status("JOB", &ran, r#"{"Event":"SparkLis"#), Status::Incomplete);
    assert_eq!([status("JOB", &[], ""), status("UI", &ran, "")], [Status::Incomplete; 2]);
}

#[test]
fn a_compacted_or_gapped_log_warns_and_replaces_no_whole_one() {
    let (first, last) = (log(json!({}), json!({}), &[]), lines(&[end(9, 0)]));
    let whole = read_one(first.replace(r#"Cores":4"#, r#"Cores":8"#) + &last).clean().remove(0);
    for (name, sign) in
        [("events_2_app-1.zstd.compact", "compacted"), ("events_1_app-1", "numbered")]
    {
        let files = [(name, first.as_bytes()), ("events_3_app-1", last.as_bytes())];
        let mut outcome = read_files(&files, &ReadOptions::default());
        assert!(outcome.warnings[0].contains(sign), "{outcome:?}");
        assert_eq!(reconcile(&whole, outcome.jobs.remove(0), OnTie::TakeNew).job, whole);
    }
}

#[test]
fn launch_settings_are_kept_as_they_were_given() {
    let spark = json!({"spark.executor.memory": "4g", "spark.executor.memoryOverhead": "4096",
        "spark.dynamicAllocation.enabled": "false", "spark.ssl.keyPassword": "swordfish"});
    for (command, script) in [
        ("SparkSubmit --class com.shop.Etl --conf a=swordfish etl.jar swordfish", "com.shop.Etl"),
        ("SparkSubmit --py-files lib.py s3a://me:swordfish@jobs/etl.py", "etl.py"),
    ] {
        let mut events = start(&spark, None, 0);
        events[0]["System Properties"] = json!({"sun.java.command": command, "user.dir": "/etl"});
        let job = read_one(lines(&events)).clean().remove(0);
        assert_eq!(
            launch(&job),
            [
                "spark.dynamicAllocation.enabled=false",
                "spark.executor.memory=4g",
                "spark.executor.memoryOverhead=4096"
            ]
        );
        assert_eq!([&job.details["script"], &job.details["directory"]], [script, "/etl"]);
        assert!(!format!("{job:?}").contains("swordfish"));
    }
}

//! The loop with Spark: run, import the event logs, export, and run with our arguments.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Site, fixture};

/// A site's own defaults, which our arguments must leave in force.
const DEFAULTS: &str = "
spark.eventLog.enabled true
spark.eventLog.dir events
spark.executor.cores 1
spark.executor.metrics.pollingInterval 200ms
spark.executor.processTreeMetrics.enabled true
";

/// A site whose jobs go to the cluster of `tests/spark.sh`.
fn spark_site(job_settings: &str) -> Site {
    let (site, cluster) = (Site::new(), std::env::var("SPARK_CONF_DIR").unwrap());
    let cluster = std::fs::read_to_string(format!("{cluster}/spark-defaults.conf")).unwrap();
    site.write("conf/spark-defaults.conf", format!("{cluster}{DEFAULTS}{job_settings}"));
    std::fs::create_dir(site.path("events")).unwrap();
    site
}

/// Runs the job with a line of arguments, imports its log, and gives what was recorded of it.
fn submit(site: &Site, arguments: &str, mode: &str) -> Value {
    let output = Command::new("sh")
        .args(["-c", &format!("spark-submit {} \"$0\" {mode}", arguments.trim())])
        .arg(fixture("spark/job.py"))
        .env("SPARK_CONF_DIR", site.path("conf"))
        .current_dir(site.path(""))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(site.path("events").read_dir().unwrap().next().is_some(), "{said}");
    assert_eq!(site.json(&["import", "events"])["added"], 1, "{said}");
    let runs = site.json(&["runs", "totals"]);
    let newest = runs.as_array().unwrap().iter().max_by_key(|run| run["submit_ms"].as_i64());
    let job = newest.unwrap()["jobs"][0].clone();
    assert_eq!(job["status"] == "succeeded", output.status.success(), "{job}: {said}");
    job
}

fn executors(job: &Value) -> &Value {
    let used = job["attempts"][0]["used"].as_array().unwrap();
    used.iter().find(|used| used["role"] == "executor").unwrap()
}

fn shape(job: &Value) -> Value {
    json!([job["status"], executors(job)["size"], job["details"]["most_executors"]])
}

fn heap_mb(arguments: &str) -> u64 {
    let (_, rest) = arguments.split_once("spark.executor.memory=").unwrap();
    rest.split_once('m').unwrap().0.parse().unwrap()
}

#[test]
#[ignore = "needs tests/spark.sh"]
fn spark_runs_a_job_in_the_same_shape_and_then_right_sized_without_drift() {
    let site = spark_site(
        "spark.executor.memory 4g
         spark.executor.memoryOverhead 1g
         spark.memory.offHeap.enabled true
         spark.memory.offHeap.size 64m
         spark.cores.max 2
         spark.dynamicAllocation.enabled true
         spark.dynamicAllocation.initialExecutors 2
         spark.dynamicAllocation.shuffleTracking.enabled true",
    );
    let own = [(); 3].map(|()| submit(&site, "", "modest"));
    assert_eq!(shape(&own[2]), json!(["succeeded", {"memory_mb": 4160, "vcores": 1}, "2"]));

    let export =
        |more: &[&str]| site.text(&[&["export", "spark", "totals", "--arguments"], more].concat());
    let ours = export(&[]);
    assert_eq!(
        ours,
        "--conf spark.executor.memory=4g --conf spark.dynamicAllocation.maxExecutors=2\n"
    );
    assert_eq!(shape(&submit(&site, &ours, "modest")), shape(&own[2]));
    assert_eq!(export(&[]), ours);

    let smaller = export(&["--right-size"]);
    assert!(heap_mb(&smaller) <= 2048, "{smaller}");
    let job = submit(&site, &smaller, "modest");
    let size = json!({"memory_mb": heap_mb(&smaller) + 64, "vcores": 1});
    assert_eq!(shape(&job), json!(["succeeded", size, "2"]));
    assert_eq!(job["launch"]["spark.executor.memoryOverhead"], "1g");
    // The size is kept once it is adopted, and further evidence moves it only a little.
    assert_eq!(export(&[]), smaller);
    let again = heap_mb(&export(&["--right-size"]));
    assert!(again.abs_diff(heap_mb(&smaller)) <= heap_mb(&smaller) / 4, "{smaller}, then {again}");
}

#[test]
#[ignore = "needs tests/spark.sh"]
fn spark_runs_a_job_that_ran_out_of_heap_with_the_heap_that_we_raise() {
    let site = spark_site(
        "spark.executor.memory 512m
         spark.cores.max 2
         spark.task.maxFailures 1",
    );
    let failed = submit(&site, "", "hungry");
    assert_eq!(failed["attempts"][0]["cause"], "out_of_memory");
    let ours = site.text(&["export", "spark", "totals", "--arguments"]);
    let job = submit(&site, &ours, "hungry");
    assert_eq!(job["status"], "succeeded", "{ours}");
    assert_eq!(executors(&job)["jvm"]["heap_mb"], heap_mb(&ours));
}

/// An event log from YARN, of a run on some day with four executors.
fn event_log(day: i64, heap: &str) -> String {
    let at = |seconds: i64| (1_772_400_000 + day * 86_400 + seconds) * 1000;
    let settings = json!({"spark.master": "yarn", "spark.executor.memory": heap});
    let added = |id: u32| {
        json!({"Event": "SparkListenerExecutorAdded", "Timestamp": at(0),
               "Executor ID": id.to_string(), "Executor Info": {"Total Cores": 4}})
    };
    let events = [
        json!({"Event": "SparkListenerEnvironmentUpdate", "Spark Properties": settings}),
        json!({"Event": "SparkListenerApplicationStart", "App Name": "etl", "Timestamp": at(0),
               "App ID": format!("application_1_000{day}")}),
    ];
    let end = json!({"Event": "SparkListenerApplicationEnd", "Timestamp": at(600)});
    events
        .into_iter()
        .chain((1..=4).map(added))
        .chain([end])
        .map(|one| format!("{one}\n"))
        .collect()
}

#[test]
fn a_retuned_job_keeps_its_new_size_and_its_number_of_executors() {
    let site = Site::new();
    for (day, heap) in (1..).zip(["8g", "8g", "8g", "8g", "7g"]) {
        site.write(&format!("events/{day}"), event_log(day, heap));
    }
    site.text(&["import", "events"]);
    for more in [&[][..], &["--right-size"]] {
        assert_eq!(
            site.text(&[&["export", "spark", "etl", "--arguments"], more].concat()),
            "--conf spark.executor.memory=7g --conf spark.executor.instances=4\n"
        );
    }
}

#[test]
fn an_executor_that_ran_out_of_heap_raises_it_although_the_job_succeeded() {
    let site = Site::new();
    site.text(&["import", &fixture("spark/measured")]);
    assert!(heap_mb(&site.text(&["export", "spark", "totals", "--arguments"])) > 512);
}

#[test]
fn a_heap_is_lowered_only_on_request_and_not_if_other_profiles_may_inherit_it() {
    let sampled = json!({"Event": "SparkListenerStageExecutorMetrics", "Executor ID": "1",
                         "Executor Metrics": {"JVMHeapMemory": 500 << 20}});
    let heaps = |last_executor: &str| {
        let site = Site::new();
        for day in 1..=5 {
            let log = event_log(day, "8g").replace(r#""Total Cores":4"#, "CORES");
            let log =
                log.replacen("CORES", r#""Total Cores":4"#, 3).replace("CORES", last_executor);
            site.write(&format!("events/{day}"), format!("{log}{sampled}\n"));
        }
        site.text(&["import", "events"]);
        [&[][..], &["--right-size"]]
            .map(|more| site.text(&[&["export", "spark", "etl", "--arguments"], more].concat()))
    };
    let [own, lowered] = heaps(r#""Total Cores":4"#);
    assert!(own.contains("memory=8g") && (925..2048).contains(&heap_mb(&lowered)), "{lowered}");
    assert!(lowered.contains("memoryOverhead=819m"), "{lowered}");
    let [own, lowered] = heaps(r#""Total Cores":4,"Resource Profile Id":1"#);
    assert_eq!(own, lowered);
}

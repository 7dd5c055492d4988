use serde_json::{Value, json};

use super::*;

pub(super) fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

pub(super) fn start(settings: &Value, attempt: Option<&str>, second: i64) -> [Value; 2] {
    [
        json!({"Event": "SparkListenerEnvironmentUpdate", "Spark Properties": settings}),
        json!({"Event": "SparkListenerApplicationStart", "App ID": "application_1_0001", "App Name": "etl",
               "App Attempt ID": attempt, "Timestamp": second * 1000}),
    ]
}

pub(super) fn added(id: &str, second: i64, info: Value) -> Value {
    json!({
        "Event": "SparkListenerExecutorAdded",
        "Executor ID": id,
        "Timestamp": second * 1000,
        "Executor Info": info,
    })
}

pub(super) fn end(second: i64, exit_code: i64) -> Value {
    json!({
        "Event": "SparkListenerApplicationEnd",
        "Timestamp": second * 1000,
        "ExitCode": exit_code,
    })
}

#[test]
fn every_codec_gives_the_same_job_without_its_passwords() {
    let plain = read_one(fixture("spark/events")).clean();
    assert_eq!(
        (sizes(&plain[0]), plain[0].status()),
        (vec!["2 x 600 MiB, 1 vcore".into()], Status::Succeeded)
    );
    assert!(
        text("spark/events").contains("swordfish") && !format!("{plain:?}").contains("swordfish")
    );
    for packed in ["lz4", "snappy", "zstd"].map(|codec| fixture(&format!("spark/events.{codec}"))) {
        assert_eq!(read_one(&packed).clean(), plain);
        // A second stream in the same file is read too, so its damage shows.
        assert_eq!(read_one([&packed, &packed[..packed.len() / 2]].concat()).skipped.len(), 1);
        assert_eq!(read_one(&packed[..packed.len() * 3 / 4]).jobs[0].status(), Status::Incomplete);
    }
    assert_eq!(read_one(gzip(&fixture("spark/events"))).clean(), plain);
}

#[test]
fn rolled_parts_are_read_in_their_own_order() {
    let log = text("spark/events");
    let (older, newer) =
        log.as_bytes().split_at(log.find(r#"{"Event":"SparkListenerTaskEnd""#).unwrap());
    let spark =
        [("events_10_app-1", newer), ("appstatus_app-1", b""), ("events_9_app-1.gz", &gzip(older))];
    let databricks = [("eventlog", newer), ("eventlog-2026-03-02--02-00.gz", &gzip(older))];
    for parts in [&spark[..], &databricks] {
        assert_eq!(read_files(parts, &ReadOptions::default()).clean(), read_one(&log).clean());
    }
    assert!(read_one(newer).refused[0].contains("import the whole folder"));
}

#[test]
fn executors_are_as_large_as_spark_itself_asks() {
    for case in serde_json::from_slice::<Vec<Value>>(&fixture("spark/sizes.json")).unwrap() {
        let log = lines(&start(&case["settings"], None, 0))
            + &lines(&[added("1", 0, json!({"Total Cores": 2})), end(9, 0)]);
        let executor = &read_one(log).clean()[0].containers[1].size;
        assert_eq!(json!(executor.get(&Resource::Memory)), case["memory_mb"], "{case}");
    }
}

#[test]
fn dynamic_executors_follow_their_profiles() {
    let settings = json!({
        "spark.submit.deployMode": "cluster",
        "spark.driver.memory": "640m",
        "spark.executor.memory": "1664m",
    });
    let log = lines(&start(&settings, None, 0))
        + &lines(&[
            json!({"Event": "SparkListenerResourceProfileAdded", "Resource Profile Id": 1, "Executor Resource Requests":
                   {"memory": {"Amount": 6144}, "memoryOverhead": {"Amount": 2048}, "cores": {"Amount": 1}}}),
            added("1", 10, json!({"Total Cores": 2, "Resource Profile Id": 0})),
            added(
                "2",
                20,
                json!({
                    "Total Cores": 8,
                    "Resource Profile Id": 1,
                    "Resources": {"gpu": {"addresses": ["0", "1"]}},
                }),
            ),
            json!({
                "Event": "SparkListenerExecutorRemoved",
                "Executor ID": "1",
                "Timestamp": 30_000,
            }),
            end(100, 0),
        ]);
    let job = &read_one(log).clean()[0];
    assert_eq!(
        sizes(job),
        ["1 x 1 GiB, 1 vcore", "1 x 2 GiB, 2 vcores", "1 x 8 GiB, 8 vcores, 2 gpu"]
    );
    assert_eq!(mb_seconds(job), 1024 * 100 + 2048 * 20 + 8192 * 80);
}

#[test]
fn attempts_sum_into_one_job_with_the_last_status() {
    let attempt = |number, from, code| {
        lines(&start(&json!({}), Some(number), from)) + &lines(&[end(from + 10, code)])
    };
    let (first, second) = (attempt("1", 0, 1), attempt("2", 15, 0));
    let jobs =
        read_files(&[("b", second.as_bytes()), ("a", first.as_bytes())], &ReadOptions::default())
            .clean();
    assert_eq!(
        (jobs.len(), jobs[0].status(), jobs[0].submit_ms, mb_seconds(&jobs[0])),
        (1, Status::Succeeded, 0, 896 * 20)
    );
    assert_eq!(endings(&jobs[0]), [(Status::Failed, None), (Status::Succeeded, None)]);
}

#[test]
fn a_log_from_before_executor_events_uses_block_managers() {
    let manager = |id| {
        json!({
            "Event": "SparkListenerBlockManagerAdded",
            "Block Manager ID": {"Executor ID": id},
        })
    };
    let log = lines(&start(&json!({}), None, 0))
        + &lines(&[manager("<driver>"), manager("1"), manager("2"), end(9, 0)]);
    assert_eq!(sizes(&read_one(log).clean()[0]), ["1 x 896 MiB, 1 vcore", "2 x 1.4 GiB, 1 vcore"]);
}

#[test]
fn a_damaged_event_is_not_quoted() {
    let outcome = read_one(
        text("spark/events")
            .replace(r#""Spark Properties":{"#, r#""Spark Properties":"swordfish","x":{"#),
    );
    assert!(outcome.skipped[0].ends_with("the event is cut off or damaged"), "{outcome:?}");
}

#[test]
fn files_are_one_log_only_if_they_tell_of_one_application() {
    let (first, header) = (text("spark/events"), "pipeline,run,start,end");
    let second = first.replace("\"App ID\":\"app-", "\"App ID\":\"app-9");
    assert_eq!(read_one(format!("{first}{second}")).clean().len(), 2);
    assert!(
        read_one(format!("{first}{}", second.split_once('\n').unwrap().1)).refused[0]
            .contains("two applications")
    );

    let (one, other) = (
        format!("{header},memory_mb,vcores\np,1,0,9,1024,1"),
        format!("{header},vcores,memory_mb\np,2,0,9,1,1024"),
    );
    let files = [("events_1_jobs.csv", one.as_bytes()), ("events_2_jobs.csv", other.as_bytes())];
    let jobs = read_files(&files, &ReadOptions::default()).clean();
    assert_eq!(sizes(&jobs[0]), sizes(&jobs[1]));
}

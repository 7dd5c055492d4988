//! Airflow's task instances, as they change from one import to the next.

use serde_json::{Value, json};

use super::TestService;
use super::service::with;
use crate::ingest::ReadOptions;
use crate::service::importer::ImportReport;

/// A record of task `load`, from one minute of 2029's last hour to another.
fn record(number: u32, state: Option<&str>, minutes: [Option<u32>; 2]) -> Value {
    let [start, end] = minutes.map(|at| at.map(|at| format!("2029-12-31T23:{at:02}:00Z")));
    json!({
        "dag_id": "etl", "dag_run_id": "first", "task_id": "load", "map_index": -1,
        "try_number": number, "state": state, "start_date": start, "end_date": end,
    })
}

fn ran(number: u32, state: &str, start: u32, end: u32) -> Value {
    record(number, Some(state), [Some(start), Some(end)])
}

fn import(site: &TestService, records: &[Value]) -> ImportReport {
    site.import(&json!({"task_instances": records}).to_string(), ReadOptions::default())
}

fn jobs(site: &TestService) -> Vec<Value> {
    site.get("/runs")["items"][0]["jobs"].as_array().unwrap().clone()
}

/// The statuses of the attempts of `load` after an import.
fn after(site: &TestService, records: &[Value]) -> Value {
    let first = with(ran(1, "success", 0, 1), json!({"task_id": "extract"}));
    let all = [&[first], records].concat();
    assert_eq!(import(site, &all).skipped, 0);
    assert_eq!(import(site, &all).updated, 0, "a second import changes nothing");
    let load = jobs(site).into_iter().find(|job| job["job"] == "load").unwrap();
    load["attempts"].as_array().unwrap().iter().map(|one| one["status"].clone()).collect()
}

#[test]
fn replies_of_the_api_give_steps_their_dependencies_and_tries() {
    let site = TestService::new("");
    let replies = include_str!("../../../fixtures/airflow/replies.json");
    let report = site.import(replies, ReadOptions::default());
    assert!(matches!(&report.warnings[..], [only] if only.reason.contains("1 vcore and 0 MB")));
    let told = |job: &Value| {
        json!([job["job"], job["details"]["after"], job["attempts"].as_array().unwrap().len()])
    };
    let mut told: Vec<_> = jobs(&site).iter().map(told).collect();
    told.sort_by_key(Value::to_string);
    let expected = json!([
        ["check", r#"["extract"]"#, 2],
        ["extract", "[]", 1],
        ["publish", r#"["check","transform"]"#, 1],
        ["transform", r#"["extract"]"#, 1],
    ]);
    assert_eq!(json!(told), expected);
    let steps = site.get("/pipelines/nightly_report/steps")["steps"].clone();
    let publish = steps.as_array().unwrap().iter().find(|step| step["step"] == "publish").unwrap();
    assert_eq!(publish["after"].as_array().unwrap().len(), 2, "{steps}");
    let advice = &site.get("/pipelines/nightly_report/recommendation")["containers"][0];
    assert!(
        advice["requested"]["memory_mb"].is_null() && advice["recommended"]["memory_mb"].is_null()
    );

    let one_page = site.import(replies.lines().nth(1).unwrap(), ReadOptions::default());
    assert!(one_page.warnings.iter().any(|one| one.reason.contains("3 of 4 task instances")));
    assert_eq!(one_page.updated, 0, "what it lacks is kept");
}

#[test]
fn a_task_is_incomplete_until_its_last_try_has_ended() {
    let site = TestService::new("");
    let waiting = json!(["incomplete"]);
    assert_eq!(after(&site, &[record(0, None, [None, None])]), waiting);
    let queued = with(
        record(1, Some("queued"), [None, None]),
        json!({"queued_when": "2029-12-31T23:02:00Z"}),
    );
    assert_eq!(after(&site, &[queued]), waiting);
    assert_eq!(after(&site, &[record(1, Some("running"), [Some(5), None])]), waiting);
    let retrying = json!(["failed", "incomplete"]);
    assert_eq!(after(&site, &[ran(1, "up_for_retry", 5, 6)]), retrying);
    assert_eq!(after(&site, &[ran(2, "scheduled", 5, 6)]), retrying);
    let done = json!(["failed", "succeeded"]);
    assert_eq!(after(&site, &[ran(2, "success", 8, 9)]), done);
    assert_eq!(after(&site, &[record(2, Some("running"), [Some(8), None])]), done, "old news");

    let load = &jobs(&site)[1];
    let waited = load["start_ms"].as_i64().unwrap() - load["submit_ms"].as_i64().unwrap();
    assert_eq!(waited, 3 * 60_000, "from when it was queued, and not from when its run began");
    assert_eq!(
        load["containers"][0]["counts"],
        json!([[0, 1], [60_000, 0], [180_000, 1], [240_000, 0]])
    );
}

#[test]
fn a_task_that_is_cleared_or_marked_by_hand_follows_airflow() {
    let site = TestService::new("");
    assert_eq!(after(&site, &[ran(0, "upstream_failed", 2, 2)]), json!(["killed"]));
    assert_eq!(after(&site, &[record(0, None, [Some(2), Some(2)])]), json!(["incomplete"]));
    assert_eq!(after(&site, &[ran(0, "skipped", 3, 3)]), json!(["succeeded"]));
    assert_eq!(after(&site, &[record(1, Some("running"), [Some(5), None])]), json!(["incomplete"]));
    assert_eq!(after(&site, &[ran(1, "failed", 5, 6)]), json!(["failed"]));
    assert_eq!(
        after(&site, &[record(1, None, [Some(5), Some(6)])]),
        json!(["failed", "incomplete"])
    );
    assert_eq!(after(&site, &[ran(1, "success", 5, 6)]), json!(["succeeded"]));
}

#[test]
fn a_tasks_own_report_and_airflows_list_add_up_in_either_order() {
    let size =
        json!({"memory_mb": 2048, "vcores": 2, "peak_memory_mb": 2040, "cause": "out_of_memory"});
    let report = [with(ran(1, "up_for_retry", 5, 6), json!({"skyline": size}))];
    let list = [ran(1, "failed", 5, 6), ran(2, "success", 8, 9)];
    let [one, other] = [[&report[..], &list], [&list, &report]].map(|imports| {
        let site = TestService::new("");
        imports.into_iter().for_each(|records| _ = import(&site, records));
        let exported = site.get("/runs")["items"].to_string();
        assert_eq!(site.import(&exported, ReadOptions::default()).unchanged, 1);
        jobs(&site).remove(0)
    });
    assert_eq!(one, other);
    assert_eq!((&one["status"], &one["peak_memory_mb"]), (&json!("succeeded"), &json!(2040)));
    assert_eq!(one["attempts"][0]["cause"], "out_of_memory");
    assert_eq!(one["containers"][1]["size"], json!({"memory_mb": 2048, "vcores": 2}));
}

#[test]
fn a_mapped_task_is_one_step_and_leaves_no_stand_in_behind() {
    let site = TestService::new("");
    after(&site, &[record(0, None, [None, None])]);
    after(&site, &[0, 1].map(|index| with(ran(1, "success", 5, 6), json!({"map_index": index}))));
    assert_eq!(site.get("/runs")["items"][0]["status"], "succeeded");
    assert_eq!(
        (&jobs(&site)[2]["job"], &jobs(&site)[2]["step"]),
        (&json!("load[1]"), &json!("load"))
    );
}

#[test]
fn a_record_that_makes_no_sense_is_skipped_with_its_reason() {
    let other = |task: &str, record| with(record, json!({"task_id": task}));
    let records = [
        ran(1, "success", 5, 6),
        other("a", ran(1, "dozing", 5, 6)),
        other("b", with(ran(1, "success", 5, 6), json!({"start_date": "yesterday"}))),
        other("c", ran(1, "success", 6, 5)),
        other(
            "d",
            with(ran(1, "success", 5, 6), json!({"skyline": {"memory_mb": -1, "vcores": 1}})),
        ),
    ];
    let report = import(&TestService::new(""), &records);
    assert_eq!((report.added, report.skipped), (1, 4));
    assert!(report.reasons[2].reason.ends_with("it ends before it starts"), "{report:?}");
}

//! A booking's applications become one run, which has the same result as the booking.

use serde_json::{Value, json};

use super::service::{TestService, with};
use crate::model::time::{HOUR, SECOND};

/// Books a run of so many jobs, and runs applications one after another, each with its status.
/// Returns the booking's result and the run.
fn run(jobs: u32, applications: &[(&str, &str)]) -> (Value, Value) {
    let test = TestService::new("");
    test.post(
        "/reservations",
        with(TestService::short_reservation(), json!({"pipeline": "etl", "jobs": jobs})),
    );
    for (name, status) in applications {
        let requests = json!([{"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}}]);
        let submitted = test
            .post("/applications", json!({"name": name, "pipeline": "etl", "requests": requests}));
        test.advance(10 * SECOND);
        test.post(&format!("/applications/{}/finish", submitted["id"]), json!({"status": status}));
    }
    test.advance(HOUR);
    // A command is answered only after the timed work, where a read would give up waiting for it.
    test.post("/applications", json!({"name": "later", "requests": []}));
    let runs = test.get("/runs")["items"].take();
    assert_eq!(runs.as_array().unwrap().len(), 1);
    (test.get("/reservations/1")["result"].take(), runs[0].clone())
}

fn attempts(run: &Value) -> Value {
    let statuses = |job: &Value| -> Value {
        job["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|attempt| attempt["status"].clone())
            .collect()
    };
    run["jobs"].as_array().unwrap().iter().map(statuses).collect()
}

#[test]
fn a_job_that_fails_and_is_tried_again_is_one_job_that_succeeded() {
    let (result, run) = run(1, &[("load", "failed"), ("load", "killed"), ("again", "succeeded")]);
    assert_eq!((result, &run["status"]), (json!("met"), &json!("succeeded")));
    assert_eq!(attempts(&run), json!([["failed", "killed", "succeeded"]]));
    assert_eq!(run["skyline"][1]["at_ms"], 30_000, "every attempt was allocated its container");
}

#[test]
fn a_retry_goes_to_the_step_of_its_name() {
    let (result, run) = run(2, &[("load", "failed"), ("join", "succeeded"), ("load", "succeeded")]);
    assert_eq!((result, &run["status"]), (json!("met"), &json!("succeeded")));
    assert_eq!(attempts(&run), json!([["failed", "succeeded"], ["succeeded"]]));
    assert_eq!(
        (&run["steps"][0]["step"], &run["steps"][1]["step"]),
        (&json!("load"), &json!("join"))
    );
}

#[test]
fn another_steps_success_does_not_make_up_for_a_failure() {
    let (result, run) = run(2, &[("load", "failed"), ("join", "succeeded")]);
    assert_eq!((result, &run["status"]), (json!("failed"), &json!("failed")));
}

#[test]
fn a_duplicate_that_never_started_does_not_fail_a_run_that_succeeded() {
    let test = TestService::new("");
    test.post("/reservations", with(TestService::short_reservation(), json!({"pipeline": "etl"})));
    let requests = json!([{"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}}]);
    test.post("/applications", json!({"name": "load", "pipeline": "etl", "requests": requests}));
    test.post("/applications", json!({"name": "load", "pipeline": "etl", "requests": []}));
    test.advance(10 * SECOND);
    test.post("/applications/1/finish", json!({"status": "succeeded"}));
    test.post("/applications/2/finish", json!({"status": "killed"}));
    test.advance(HOUR);
    test.post("/applications", json!({"name": "later", "requests": []}));
    assert_eq!(test.get("/reservations/1")["result"], "met");
}

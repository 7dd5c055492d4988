//! Booking by step, and links between pipelines.

use serde_json::{Value, json};

use super::service::{TestService, with};
use crate::api::Method;
use crate::model::Millis;
use crate::model::time::{HOUR, MINUTE};
use crate::service::Caller;
use crate::testing::at;

pub(super) type Steps = Vec<(&'static str, Millis, Millis, u64, &'static str)>;

/// From 02:00 to 03:00. Only `join` has large containers, and `audit` runs beside it.
pub(super) fn usual_steps(_day: Millis) -> Steps {
    let steps = [
        ("extract", 120, 130, 1),
        ("join", 130, 170, 4),
        ("audit", 130, 140, 1),
        ("publish", 170, 180, 1),
    ];
    steps.map(|(step, start, end, gib)| (step, start, end, gib, "ok")).into()
}

pub(super) fn with_history(config: &str) -> TestService {
    let skyline = TestService::new(config);
    skyline.import_days("etl", -25..0, usual_steps);
    skyline
}

pub(super) fn tonight(pipeline: &str) -> Value {
    json!({"pipeline": pipeline, "arrival": "2030-01-01T02:00:00Z", "deadline": "2030-01-01T06:00:00Z"})
}

/// Submits a step of `etl` to our own scheduler.
pub(super) fn submit(skyline: &TestService, step: &str) -> String {
    let requests = json!([{"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}}]);
    let submitted = skyline
        .post("/applications", json!({"name": step, "pipeline": "etl", "requests": requests}));
    format!("/applications/{}/finish", submitted["id"])
}

fn time(value: &Value) -> Millis {
    at(value.as_str().unwrap())
}

fn step(booking: &Value, name: &str) -> std::ops::Range<Millis> {
    let step =
        booking["steps"].as_array().unwrap().iter().find(|step| step["step"] == name).unwrap();
    time(&step["start"])..time(&step["end"])
}

#[test]
fn each_step_is_booked_after_what_it_needs_with_its_own_size() {
    for placement in ["earliest", "latest", "lowest-cost"] {
        let request = with(tonight("etl"), json!({"by_step": true, "placement": placement}));
        let booked = with_history("").post("/reservations", request);
        let [extract, join, audit, publish] =
            ["extract", "join", "audit", "publish"].map(|name| step(&booked, name));
        assert!(
            extract.end <= join.start.min(audit.start) && join.end.max(audit.end) <= publish.start
        );
        assert!(join.end - join.start >= 40 * MINUTE);
        assert_eq!(booked["skyline"][0]["resources"]["memory_mb"], 1024);
        assert_eq!(booked["end"] == "2030-01-01T06:00:00Z", placement == "latest");
    }
}

#[test]
fn a_step_with_slack_is_packed_where_there_is_room() {
    let skyline = with_history("");
    let stage = json!({"containers": 1, "resources": {"memory_mb": 4096, "vcores": 1}, "duration_ms": 20 * MINUTE});
    let other = json!({"stages": [stage], "arrival": "2030-01-01T02:10:00Z", "deadline": "2030-01-01T02:30:00Z"});
    skyline.post("/reservations", other);
    let booked = skyline.post(
        "/reservations",
        with(tonight("etl"), json!({"by_step": true, "placement": "earliest"})),
    );
    assert_eq!(step(&booked, "join").start, step(&booked, "extract").end);
    assert_eq!(step(&booked, "audit").start, at("2030-01-01T02:30:00Z"));
    assert_eq!(step(&booked, "publish").start, step(&booked, "join").end);
}

#[test]
fn the_steps_after_a_late_one_move() {
    let skyline = with_history("");
    let booked = skyline.post(
        "/reservations",
        with(tonight("etl"), json!({"by_step": true, "placement": "earliest"})),
    );
    skyline.advance(2 * HOUR);
    let finish = submit(&skyline, "extract");
    skyline.advance(30 * MINUTE);
    skyline.post(&finish, json!({}));
    skyline.keep_up();
    let skyline = skyline.reopen(Default::default());
    let now = skyline.get("/reservations/1");
    assert_eq!(step(&now, "extract"), at("2030-01-01T02:00:00Z")..at("2030-01-01T02:30:00Z"));
    let [was, is] = [&booked, &now].map(|booking| step(booking, "join"));
    assert_eq!((is.start, is.end - is.start), (at("2030-01-01T02:30:00Z"), was.end - was.start));
    assert_eq!(step(&now, "publish").start, is.end);
}

#[test]
fn a_correction_changes_the_booking_and_a_cycle_is_refused() {
    let skyline =
        with_history("[[dependencies]]\npipeline = 'etl'\nstep = 'join'\nafter = ['extract']");
    skyline.post(
        "/reservations",
        with(tonight("etl"), json!({"by_step": true, "placement": "earliest"})),
    );
    skyline.put("/pipelines/etl/steps/audit/dependencies", json!({"after": ["join"]}));
    skyline.keep_up();
    let booked = skyline.get("/reservations/1");
    assert_eq!(step(&booked, "audit").start, step(&booked, "join").end);

    let path = "/pipelines/etl/steps/extract/dependencies";
    let error =
        skyline.send(&Caller::local(), Method::Put, path, json!({"after": ["audit"]})).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"that makes a cycle: "extract" after "audit" after "join" after "extract""#
    );
}

/// `load` takes 40 to 50 minutes from 02:00, and `report` comes a minute after it ends.
pub(super) fn two_pipelines() -> TestService {
    let (skyline, end) = (TestService::new(""), |day: Millis| 160 + (day * 7).rem_euclid(11));
    skyline.import_days("load", -25..0, |day| vec![("t", 120, end(day), 1, "ok")]);
    skyline.import_days("report", -25..0, |day| vec![("t", end(day) + 1, end(day) + 31, 1, "ok")]);
    skyline
}

#[test]
fn a_link_is_suggested_and_orders_bookings_only_once_it_is_confirmed() {
    let skyline = two_pipelines();
    let found = skyline.get("/pipelines/report/dependencies");
    assert_eq!(
        (&found["after"], &found["suggestions"][0]["pipeline"]),
        (&json!([]), &json!("load"))
    );
    assert_eq!(skyline.get("/pipelines/load/dependencies")["suggestions"], json!([]));

    skyline.post("/reservations", with(tonight("report"), json!({"placement": "earliest"})));
    skyline.post("/reservations", with(tonight("load"), json!({"placement": "latest"})));
    let gap = || {
        time(&skyline.get("/reservations/1")["start"])
            - time(&skyline.get("/reservations/2")["end"])
    };
    assert!(gap() < 0);
    skyline.put("/pipelines/report/dependencies", json!({"after": ["load"]}));
    assert_eq!(gap(), 0);

    let error = skyline.send(
        &Caller::local(),
        Method::Put,
        "/pipelines/load/dependencies",
        json!({"after": ["report"]}),
    );
    assert_eq!(
        error.unwrap_err().to_string(),
        r#"that makes a cycle: "load" after "report" after "load""#
    );
}

#[test]
fn repeating_bookings_stay_in_order_whichever_is_made_first() {
    for order in [["load", "report"], ["report", "load"]] {
        let skyline = two_pipelines();
        skyline.put("/pipelines/report/dependencies", json!({"after": ["load"]}));
        let repeat = json!({"cron": "0 2 * * *", "by": "06:00"});
        let ids = order.map(|name| {
            skyline.post("/reservations", json!({"pipeline": name, "repeat": repeat}))["id"].take()
        });
        let nights = |name| {
            let id = &ids[usize::from(order[1] == name)];
            skyline.get(&format!("/reservations/{id}/occurrences"))["items"]
                .as_array()
                .unwrap()
                .clone()
        };
        assert_eq!(nights("report").len(), 36);
        assert!(nights("load").iter().zip(nights("report")).all(|(load, report)| time(
            &load["end"]
        ) <= time(
            &report["start"]
        )));
    }
}

#[test]
fn a_booking_that_its_upstream_leaves_no_time_for_is_refused_with_that_cause() {
    let skyline = two_pipelines();
    skyline.put("/pipelines/report/dependencies", json!({"after": ["load"]}));
    skyline.post("/reservations", tonight("load"));
    let request = with(tonight("report"), json!({"deadline": "2030-01-01T03:00:00Z"}));
    let error = skyline.send(&Caller::local(), Method::Post, "/reservations", request).unwrap_err();
    assert!(
        error.to_string().contains(r#""load", which it depends on, is booked until"#),
        "{error}"
    );
}

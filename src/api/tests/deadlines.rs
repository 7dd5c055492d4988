//! Deadlines judged from any cluster, and their events.

use serde_json::{Value, json};

use super::service::{TestService, with};
use super::workflows::{Steps, submit, tonight, two_pipelines, usual_steps, with_history};
use crate::api::delays::{EXPLAIN_DELAY, WhichRun};
use crate::api::request::{Path, Query};
use crate::model::Millis;
use crate::model::time::{DAY, HOUR, MINUTE};

fn later_by(minutes: Millis) -> impl Fn(Millis) -> Steps {
    move |day| {
        let moved =
            |(step, start, end, gib, status)| (step, start + minutes, end + minutes, gib, status);
        usual_steps(day).into_iter().map(moved).collect()
    }
}

fn results(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|one| one["result"].as_str().unwrap_or("unknown")).collect()
}

fn kinds(skyline: &TestService) -> Vec<String> {
    skyline.news().iter().map(|line| line.split(':').next().unwrap().into()).collect()
}

#[test]
fn the_record_is_corrected_by_logs_that_arrive_days_later() {
    let skyline = with_history("");
    assert_eq!(skyline.put("/pipelines/etl/deadline", json!({"by": "04:00"}))["record"]["met"], 25);
    skyline.advance(5 * DAY);
    skyline.import_days("etl", 4..5, usual_steps);
    let newest =
        || skyline.get("/pipelines/etl/deadline")["occurrences"].as_array().unwrap()[25..].into();
    assert_eq!(results(&newest()), ["unknown", "unknown", "unknown", "unknown", "met"]);

    skyline.import_days("etl", 0..5, |day| match day {
        0 => later_by(90)(day),
        1 => Vec::new(),
        2 => usual_steps(day)[..1].into(),
        3 => vec![("extract", 120, 125, 1, "failed")],
        _ => usual_steps(day),
    });
    assert_eq!(results(&newest()), ["late", "missing", "failed", "failed", "met"]);
    let why = skyline.get("/pipelines/etl/delay");
    assert_eq!((&why["run"], &why["failed_step"]), (&json!("day3"), &json!("extract")));
    let day0 = (Path("etl".into()), Query(WhichRun { run: Some("day0".into()) }));
    let why = json!(skyline.call(&EXPLAIN_DELAY, day0));
    assert_eq!(
        why["parts"],
        json!([{"kind": "late_arrival", "name": null, "delay_ms": 90 * MINUTE}])
    );
}

#[test]
fn imported_runs_decide_the_results_of_bookings() {
    let skyline = with_history("");
    let repeat = json!({"cron": "0 2 * * *", "by": "04:00", "until": "2030-01-04T12:00:00Z"});
    skyline.post("/reservations", json!({"pipeline": "etl", "repeat": repeat}));
    skyline.advance(4 * DAY);
    skyline.import_days(
        "etl",
        0..3,
        |day| if day == 1 { Vec::new() } else { later_by(45 * day)(day) },
    );
    let reservation = skyline.get("/reservations/1");
    let counts = ["deadlines_met", "missing", "deadlines_missed", "unused"]
        .map(|key| &reservation["record"][key]);
    assert_eq!(counts, [1, 1, 1, 1]);
    assert_eq!(reservation["record"]["used"]["vcores"], 2.0 * 70.0 * 60.0);
}

#[test]
fn a_booking_in_which_one_step_of_several_ran_is_not_met() {
    let skyline = with_history("");
    skyline.post("/reservations", with(tonight("etl"), json!({"placement": "earliest"})));
    skyline.advance(2 * HOUR);
    let finish = submit(&skyline, "extract");
    skyline.advance(10 * MINUTE);
    skyline.post(&finish, json!({}));
    skyline.advance(4 * HOUR);
    assert_eq!(skyline.get("/reservations/1")["result"], "failed");
    let missed =
        "deadline_missed: it was due at 2030-01-01T06:00:00Z, and 3 steps have not finished";
    assert_eq!(skyline.news().last().unwrap(), missed);
}

#[test]
fn a_warning_is_raised_once_from_imported_logs_and_cleared_when_the_run_catches_up() {
    let skyline = with_history("");
    skyline.put("/pipelines/etl/deadline", json!({"by": "03:30"}));
    skyline.advance(2 * HOUR + 45 * MINUTE);
    skyline.import_days("etl", 0..1, |_| vec![("extract", 120, 165, 1, "running")]);
    let news = skyline.news();
    assert!(
        news[0].starts_with("at_risk: it is due at 2030-01-01T03:30:00Z, and is 100% likely"),
        "{news:?}"
    );
    assert!(news[0].ends_with(r#"step "extract" has run 35m longer than usual"#));

    let skyline = skyline.reopen(Default::default());
    assert_eq!(skyline.get("/pipelines/etl/deadline")["next"]["risk"]["at_risk"], true);
    skyline.advance(10 * MINUTE);
    let steps =
        [("extract", 120, 166), ("join", 166, 170), ("audit", 166, 170), ("publish", 170, 175)];
    skyline.import_days("etl", 0..1, |_| {
        steps.map(|(step, start, end)| (step, start, end, 1, "ok")).into()
    });
    skyline.advance(HOUR);
    assert_eq!(kinds(&skyline), ["at_risk", "no_longer_at_risk"]);
}

#[test]
fn nothing_is_said_of_a_deadline_whose_logs_are_not_here() {
    let skyline = with_history("");
    skyline.put("/pipelines/etl/deadline", json!({"by": "03:30"}));
    for _ in 0..12 {
        skyline.advance(30 * MINUTE);
        assert_eq!(skyline.news(), [""; 0]);
    }
}

#[test]
fn a_booked_run_that_does_not_arrive_is_warned_of_before_its_deadline() {
    let skyline = with_history("");
    skyline.post("/reservations", with(tonight("etl"), json!({"placement": "earliest"})));
    skyline.advance(2 * HOUR + 30 * MINUTE);
    assert_eq!(kinds(&skyline), [""; 0]);
    skyline.advance(2 * HOUR + 31 * MINUTE);
    assert_eq!(kinds(&skyline), ["at_risk"]);
    assert_eq!(skyline.get("/reservations/1")["at_risk"], true);
}

#[test]
fn a_deadline_downstream_gives_its_upstream_one() {
    let skyline = two_pipelines();
    skyline.put("/pipelines/report/deadline", json!({"cron": "40 2 * * *", "by": "04:00"}));
    skyline.put("/pipelines/report/dependencies", json!({"after": ["load"]}));
    let next = skyline.get("/pipelines/load/deadline")["next"].take();
    assert_eq!(
        (&next["deadline"], &next["needed_by"]),
        (&json!("2030-01-01T03:30:00Z"), &json!("report"))
    );

    skyline.advance(5 * HOUR);
    skyline.import_days("load", 0..1, |_| vec![("t", 120, 225, 1, "ok")]);
    skyline.import_days("report", 0..1, |_| vec![("t", 226, 256, 1, "ok")]);
    let missed = r#"deadline_missed: it was due at 2030-01-01T03:30:00Z for "report", and it ended 15m late"#;
    assert_eq!(skyline.news()[0], missed);
    let largest = skyline.get("/pipelines/report/delay")["parts"][0].take();
    assert_eq!((&largest["kind"], &largest["name"]), (&json!("upstream"), &json!("load")));
}

#[test]
fn a_slow_upstream_puts_its_reader_at_risk_before_that_is_itself_late() {
    let skyline = two_pipelines();
    skyline.put("/pipelines/report/deadline", json!({"cron": "0 2 * * *", "by": "04:00"}));
    skyline.put("/pipelines/report/dependencies", json!({"after": ["load"]}));
    skyline.advance(3 * HOUR + 5 * MINUTE);
    // One log has both pipelines, and shows that `load` began an hour late.
    let log = "pipeline,run,job,start,end,memory_mb,vcores,status\n\
        report,day-1,t,2029-12-31T02:45:00Z,2029-12-31T03:15:00Z,1024,1,ok\n\
        load,day0,t,2030-01-01T03:00:00Z,2030-01-01T03:05:00Z,1024,1,running\n";
    skyline.import(log, Default::default());
    let news = skyline.news();
    assert!(
        news[1].starts_with("at_risk") && news[1].contains(r#"it depends on "load""#),
        "{news:?}"
    );
}

#[test]
fn a_failed_run_gives_one_event_wherever_it_ran_and_an_old_one_gives_none() {
    let skyline = with_history("");
    skyline.advance(3 * HOUR);
    let failed = |_| vec![("extract", 120, 125, 1, "failed")];
    skyline.import_days("etl", -30..-29, failed);
    for _ in 0..2 {
        skyline.import_days("etl", 0..1, failed);
    }
    skyline.post(&submit(&skyline, "join"), json!({"status": "failed"}));
    let expected = [
        r#"run_failed: "extract" (run "day0") failed"#,
        r#"run_failed: "join" (application 1) failed"#,
    ];
    assert_eq!(skyline.news(), expected);
}

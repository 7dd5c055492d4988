//! Jobs are regrouped as the history grows, except out of the pipelines that people rely on.

use std::ops::Range;

use serde_json::{Value, json};

use super::service::{TestService, with};
use crate::ingest::ReadOptions;
use crate::model::time::{DAY, HOUR, SECOND, Timestamp};
use crate::testing::at;

/// A job at 02:00 on each of some days of December 2029, named after its day.
fn nightly(days: Range<i64>, name: impl Fn(i64) -> String) -> String {
    let row = |day| {
        let start = at("2029-12-01T02:00:00Z") + day * DAY;
        let [start, end] =
            [start, start + HOUR].map(|time| Timestamp(time).to_string().replace('Z', ""));
        format!(
            "{}|{}|ana|COMPLETED|{start}|{start}|{end}|cpu=2,mem=2G,node=1\n",
            100 + day,
            name(day)
        )
    };
    format!(
        "JobID|JobName|User|State|Submit|Start|End|AllocTRES\n{}",
        days.map(row).collect::<String>()
    )
}

/// Only a few nights show that the number is a run's id.
fn numbered(days: Range<i64>) -> String {
    nightly(days, |day| format!("load{}", 17 + day))
}

fn pipelines(test: &TestService) -> Vec<(String, i64)> {
    let all = test.get("/pipelines")["items"].take();
    let counted =
        |one: &Value| (one["pipeline"].as_str().unwrap().into(), one["runs"].as_i64().unwrap());
    all.as_array().unwrap().iter().map(counted).collect()
}

fn import(test: &TestService, log: &str) -> usize {
    test.import(log, ReadOptions::default()).regrouped
}

#[test]
fn a_later_import_regroups_earlier_jobs_and_their_old_name_still_answers() {
    let test = TestService::new("");
    import(&test, &numbered(0..1));
    assert_eq!(pipelines(&test), [("load17".into(), 1)]);

    assert_eq!(import(&test, &numbered(1..12)), 1);
    assert_eq!(pipelines(&test), [("load".into(), 12)]);
    assert_eq!(test.get("/pipelines/load17/estimate")["pipeline"], "load");
    let job = &test.get("/pipelines/load17/runs")["items"][0]["jobs"][0];
    assert_eq!(job["grouped_by"], "run_id_removed");
}

#[test]
fn the_order_of_imports_makes_no_difference() {
    let runs_after = |parts: &[Range<i64>]| {
        let test = TestService::new("");
        parts.iter().for_each(|days| _ = import(&test, &numbered(days.clone())));
        test.get("/runs")
    };
    assert_eq!(runs_after(&[11..12, 0..1, 1..11]), runs_after(&[0..6, 6..12]));
}

#[test]
fn a_booked_pipeline_keeps_its_jobs_and_gets_the_new_ones() {
    let test = TestService::new("");
    import(&test, &numbered(0..1));
    book(&test, "load17");
    assert_eq!(import(&test, &numbered(1..12)), 0);
    assert_eq!(pipelines(&test), [("load17".into(), 12)]);
    assert_eq!(test.post("/regroup", json!({}))["kept"], 12);

    let moved = test.post("/regroup", json!({"rules": ["^(?<pipeline>lo)ad"]}));
    assert_eq!(
        moved["moves"],
        json!([{"from": "load17", "to": "lo", "jobs": 12, "reason": "rule"}])
    );
}

fn book(test: &TestService, pipeline: &str) {
    test.post(
        "/reservations",
        with(TestService::short_reservation(), json!({"pipeline": pipeline})),
    );
}

#[test]
fn older_logs_of_other_work_do_not_join_a_booked_namesake() {
    let test = TestService::new("");
    import(&test, &nightly(10..16, |_| "backup".into()));
    book(&test, "backup");
    let bobs = nightly(0..8, |_| "backup".into()).replace("ana", "bob").replace("cpu=2", "cpu=64");
    import(&test, &bobs);
    let apart = [("backup".into(), 6), ("backup (since 2029-12-01)".into(), 8)];
    assert_eq!(pipelines(&test), apart);
    assert_eq!(test.post("/regroup", json!({}))["moved"], 0);
}

#[test]
fn a_fuller_log_of_the_same_jobs_does_not_empty_a_booked_pipeline() {
    let test = TestService::new("");
    import(&test, &nightly(0..6, |_| "etl".into()));
    book(&test, "etl");
    import(&test, &nightly(0..7, |_| "extract".into()));
    assert_eq!(pipelines(&test), [("etl".into(), 7)]);
}

#[test]
fn an_export_from_before_a_regrouping_does_not_undo_it() {
    let test = TestService::new("");
    import(&test, &numbered(0..1));
    let export = test.get("/runs")["items"].to_string();
    import(&test, &numbered(1..12));
    import(&test, &export);
    assert_eq!(pipelines(&test), [("load".into(), 12)]);
}

#[test]
fn a_run_stays_excluded_when_its_job_is_joined_to_an_earlier_attempt() {
    let test = TestService::new("");
    let attempt = |state: &str, hour: u32| {
        let [start, end] = [hour, hour + 1].map(|hour| format!("2029-12-01T{hour:02}:00:00"));
        format!(
            "JobID|JobName|State|Submit|Start|End|AllocTRES\n\
             7|etl|{state}|{start}|{start}|{end}|cpu=1,mem=1G"
        )
    };
    import(&test, &attempt("FAILED", 0));
    import(&test, &attempt("COMPLETED", 20));
    test.sqlite().execute_batch("UPDATE runs SET excluded = whole").unwrap();
    import(&test, &attempt("REQUEUED", 2));
    assert_eq!(pipelines(&test), [("etl".into(), 1)]);
    assert_eq!(test.get("/runs")["items"][0]["excluded"], true);
}

#[test]
fn new_runs_without_the_zone_of_earlier_ones_get_a_warning() {
    let test = TestService::new("");
    let berlin = ReadOptions { timezone: "Europe/Berlin".parse().ok(), ..ReadOptions::default() };
    assert!(test.import(&nightly(0..5, |_| "etl".into()), berlin).warnings.is_empty());
    let report = test.import(&nightly(5..6, |_| "etl".into()), ReadOptions::default());
    assert!(report.warnings[0].to_string().contains("--timezone Europe/Berlin"));
}

#[test]
fn a_pipeline_of_format_1_moves_only_on_request() {
    let test = TestService::new("");
    import(&test, &numbered(0..1));
    let as_upgraded = "UPDATE pipelines SET grouped_by_format_1 = 1; DELETE FROM grouped_jobs;
                       UPDATE state SET families_code_version = NULL";
    test.sqlite().execute_batch(as_upgraded).unwrap();
    import(&test, &numbered(1..12));
    assert_eq!(pipelines(&test), [("load".into(), 11), ("load17".into(), 1)]);

    assert_eq!(test.post("/regroup", json!({}))["moved"], 1);
    assert_eq!(pipelines(&test), [("load".into(), 12)]);
}

#[test]
fn names_in_a_csv_that_look_the_same_are_one() {
    let test = TestService::new("");
    let rows = ["caf\u{e9} 1", "cafe\u{301}\u{a0}1", "caf\u{e9} 2"].into_iter().zip(1..);
    let rows: String =
        rows.map(|(name, run)| format!("{name},{run},{run}00,{run}50,64,1\n")).collect();
    import(&test, &format!("pipeline,run,start,end,memory_mb,vcores\n{rows}"));
    assert_eq!(pipelines(&test), [("caf\u{e9} 1".into(), 2), ("caf\u{e9} 2".into(), 1)]);
    assert_eq!(test.get("/pipelines/cafe\u{301} 1")["runs"], 2);
}

#[test]
fn a_schedule_is_stated_and_booked_in_the_zone_that_its_logs_were_read_in() {
    let test = TestService::new("");
    let berlin = ReadOptions { timezone: "Europe/Berlin".parse().ok(), ..ReadOptions::default() };
    test.import(&nightly(0..31, |_| "etl".into()), berlin);
    let schedule = test.get("/pipelines/etl")["schedule"].take();
    assert_eq!(schedule["next"], "2030-01-01T01:00:00Z");

    let summer = Timestamp(at("2030-07-01T00:00:00Z") - SECOND);
    let booked =
        test.post("/reservations", json!({"pipeline": "etl", "repeat": {}, "arrival": summer}));
    assert_eq!(booked["arrival"], "2030-07-01T00:00:00Z", "02:00 in Berlin's summer time");
}

#[test]
fn booking_the_schedule_of_a_pipeline_that_has_stopped_says_so() {
    let test = TestService::new("");
    import(&test, &nightly(0..14, |_| "etl".into()));
    let booked = test.post("/reservations", json!({"pipeline": "etl", "repeat": {}}));
    assert_eq!(
        booked["warnings"],
        json!([r#""etl" has not been seen since 2029-12-14T02:00:00Z"#])
    );
}

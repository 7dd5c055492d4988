//! What imports are taken to cover, and events that are about no reservation.

use serde_json::json;

use super::TestService;
use crate::api::calendar::{LIST_EVENTS, WhichEvents};
use crate::api::{Method, Query};
use crate::ingest::ReadOptions;
use crate::model::time::{HOUR, SECOND, Timestamp};
use crate::model::{Coverage, Millis, ReservationId};
use crate::plan::{PlanEvent, PlanEventKind};
use crate::service::Caller;
use crate::testing::at;

const HEADER: &str = "pipeline,run,start,end,status,memory_mb,vcores\n";

/// Runs of `(pipeline, start, end, status)`, in hours from the start of 2030.
fn import(site: &TestService, runs: &[(&str, Millis, Millis, &str)]) {
    let seconds = |hours| (at("2030-01-01T00:00:00Z") + hours * HOUR) / SECOND;
    let rows = runs.iter().map(|(pipeline, start, end, status)| {
        format!("{pipeline},{start},{},{},{status},1024,1\n", seconds(*start), seconds(*end))
    });
    site.import(&(HEADER.to_owned() + &rows.collect::<String>()), ReadOptions::default());
}

fn coverage(site: &TestService, pipeline: &str) -> Coverage {
    site.service.store.read(|tx| tx.coverage(pipeline)).unwrap()
}

fn hours(site: &TestService, pipeline: &str) -> Vec<(Millis, Millis)> {
    let hour = |time| (time - at("2030-01-01T00:00:00Z")) / HOUR;
    coverage(site, pipeline).spans.iter().map(|span| (hour(span.start), hour(span.end))).collect()
}

#[test]
fn imports_cover_their_own_time_and_leave_gaps() {
    let site = TestService::new("");
    import(&site, &[("etl", -50, -49, "succeeded"), ("other", -45, -40, "succeeded")]);
    import(&site, &[("etl", -10, -9, "succeeded")]);
    assert_eq!(hours(&site, "etl"), [(-50, -40), (-10, -9)]);
    assert_eq!(hours(&site, "other"), [(-49, -40)]);
    assert!(!coverage(&site, "etl").shows_running && !coverage(&site, "etl").is_watched);

    import(&site, &[("etl", -41, -39, "succeeded"), ("etl", -11, 5, "running")]);
    assert_eq!(hours(&site, "etl"), [(-50, 0)], "and never beyond now");
    assert!(coverage(&site, "etl").shows_running);
    assert_eq!(coverage(&site, "unknown"), Coverage::default());
}

#[test]
fn one_long_job_does_not_vouch_for_the_logs_of_others() {
    let site = TestService::new("");
    import(&site, &[("training", -200, -6, "succeeded"), ("etl", -3, -2, "succeeded")]);
    assert_eq!(hours(&site, "etl"), [(-6, -2)]);
    assert_eq!(hours(&site, "training"), [(-200, -2)]);
}

#[test]
fn coverage_follows_jobs_to_their_new_pipeline() {
    let site = TestService::new("");
    let log = "JobID|JobName|Submit|Start|End|State|AllocTRES\n\
        1|load|2029-12-31T20:00:00|2029-12-31T20:00:00|2029-12-31T22:00:00|COMPLETED|cpu=1,mem=1G\n";
    site.import(log, ReadOptions::default());
    site.post("/regroup", json!({"rules": ["^(?<pipeline>lo)ad$"]}));
    assert_eq!(hours(&site, "lo"), [(-4, -2)]);
    let rows = site.sqlite().query_row("SELECT count(*) FROM pipeline_spans", [], |row| row.get(0));
    assert_eq!(rows, Ok(1), "those of the old pipeline went with it");
}

#[test]
fn events_name_their_pipeline_with_or_without_a_reservation() {
    let site = TestService::new("");
    site.import_runs([60; 5].into_iter());
    site.post("/reservations", json!({"pipeline": "etl", "deadline": "2030-01-01T01:00:00Z"}));
    site.send(&Caller::local(), Method::Delete, "/reservations/1", json!(null)).unwrap();
    let failed = PlanEvent {
        at: Timestamp(site.now()),
        kind: PlanEventKind::RunFailed,
        reservation: ReservationId::NONE,
        pipeline: Some("other".into()),
        occurrences: Vec::new(),
        detail: "it failed".into(),
    };
    site.service.store.write(|tx| tx.save_plan_event(&failed)).unwrap();
    let events = site.get("/events")["items"].clone();
    let told = events.as_array().unwrap().iter();
    let told: Vec<_> = told.map(|e| json!([e["kind"], e["pipeline"], e["reservation"]])).collect();
    let expected =
        json!([["booked", "etl", 1], ["cancelled", "etl", 1], ["run_failed", "other", 0]]);
    assert_eq!(json!(told), expected);

    let which = WhichEvents { pipeline: Some("other".into()), ..Default::default() };
    let request = (Query(which), Query(Default::default()));
    let found = site.call(&LIST_EVENTS, request).items;
    assert!(matches!(&found[..], [only] if only.event == failed && only.warning));
}

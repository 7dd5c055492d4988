//! Pages at a time that the test sets.

use serde_json::json;

use super::{cluster, plan};
use crate::api::calendar::{GET_PLAN, WhichPlan};
use crate::api::cluster::overview;
use crate::api::tests::TestService;
use crate::api::{Query, applications};
use crate::model::time::{HOUR, MINUTE, Timestamp, Zone};
use crate::testing::at;

#[test]
fn the_plan_opens_on_today_by_the_viewers_clock() {
    let now = at("2030-03-30T23:30:00Z");
    let day = |zone: &str| plan::PlanQuery::default().window(&zone.parse().unwrap(), now).unwrap();
    assert_eq!(day("UTC").start, Timestamp(at("2030-03-30T00:00:00Z")));
    // It is already the 31st there, when the clocks go forward.
    let berlin = day("Europe/Berlin");
    assert_eq!(berlin.start, Timestamp(at("2030-03-30T23:00:00Z")));
    assert_eq!(berlin.end.0 - berlin.start.0, 23 * HOUR);
}

#[test]
fn the_plan_marks_the_present_only_on_a_day_that_has_it() {
    let test = TestService::new("");
    test.post("/reservations", TestService::short_reservation());
    let shown = test.call(&GET_PLAN, Query(WhichPlan::default()));
    let marks_now = |now| plan::chart(&shown, None, &Zone::UTC, now).0.contains(r#"class="now""#);
    assert!(marks_now(test.now() + HOUR));
    assert!(!marks_now(test.now() - HOUR));
}

#[test]
fn an_applications_age_is_counted_up_to_now() {
    let test = TestService::new("");
    let requests = json!([{"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}}]);
    test.post("/applications", json!({"name": "load", "requests": requests}));
    test.advance(90 * MINUTE);
    let live = applications::live(&test.service, 10).unwrap();
    let page = cluster::page(&overview(&test.service).unwrap(), &live, &Zone::UTC, test.now());
    assert!(page.body.0.contains(">1h 30m<"));
}

#[test]
fn the_list_follows_the_calibration_and_agrees_with_each_pipelines_own_estimate() {
    let test = TestService::new("");
    let steps = |day: i64| vec![("main", 120, 150 + day.rem_euclid(7) * 3, 1, "ok")];
    test.import_days("etl", -25..0, steps);
    let listed = || loop {
        let found = test.service.summariser.summaries().unwrap();
        if found.pending == 0 {
            let etl = found.all.iter().find(|one| one.pipeline == "etl").unwrap();
            return etl.outline.as_ref().unwrap().length;
        }
    };
    let before = listed();
    for other in ["a", "b", "c", "d", "e", "f"] {
        test.import_days(other, -30..0, |day| {
            vec![("main", 0, 9 + (day + 30).pow(2) % 17 * (day + 31), 1, "ok")]
        });
    }
    let own = test.get("/pipelines/etl/estimate")["skyline"][1]["at_ms"].take();
    assert!(listed() != before && own == listed(), "{before} {own}");
}

//! Pages at a time that the test sets.

use serde_json::json;

use super::{cluster, plan};
use crate::api::calendar::{GET_PLAN, WhichPlan};
use crate::api::cluster::overview;
use crate::api::tests::Site;
use crate::api::{Query, applications};
use crate::model::time::{HOUR, MINUTE, Timestamp, Zone};
use crate::testing::at;

#[test]
fn the_plan_opens_on_today_by_the_viewers_clock() {
    let now = at("2030-03-30T23:30:00Z");
    let day = |zone: &str| plan::Query::default().window(&zone.parse().unwrap(), now).unwrap();
    assert_eq!(day("UTC").start, Timestamp(at("2030-03-30T00:00:00Z")));
    // It is already the 31st there, when the clocks go forward.
    let berlin = day("Europe/Berlin");
    assert_eq!(berlin.start, Timestamp(at("2030-03-30T23:00:00Z")));
    assert_eq!(berlin.end.0 - berlin.start.0, 23 * HOUR);
}

#[test]
fn the_plan_marks_the_present_only_on_a_day_that_has_it() {
    let site = Site::new("");
    site.post("/reservations", Site::short_reservation());
    let shown = site.call(&GET_PLAN, Query(WhichPlan::default()));
    let marks_now = |now| plan::chart(&shown, None, &Zone::UTC, now).0.contains(r#"class="now""#);
    assert!(marks_now(site.now() + HOUR));
    assert!(!marks_now(site.now() - HOUR));
}

#[test]
fn an_applications_age_is_counted_up_to_now() {
    let site = Site::new("");
    let requests = json!([{"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}}]);
    site.post("/applications", json!({"name": "load", "requests": requests}));
    site.advance(90 * MINUTE);
    let live = applications::live(&site.service, 10).unwrap();
    let page = cluster::page(&overview(&site.service).unwrap(), &live, &Zone::UTC, site.now());
    assert!(page.body.0.contains(">1h 30m<"));
}

//! What the history tells the scheduler and the plan.

use serde_json::{Value, json};

use super::service::{TestService, with};
use super::workflows::{usual_steps, with_history};
use crate::api::exports::{DeliveryList, SET_DELIVERIES, WhichDeliveries};
use crate::api::{Json, Method, Query};
use crate::model::time::{HOUR, MINUTE, SECOND, Timestamp};
use crate::service::{Caller, Config};
use crate::store::Delivery;

fn slots(containers: u64) -> Value {
    json!({"containers": containers, "resources": {"memory_mb": 1024, "vcores": 1}})
}

#[test]
fn a_run_is_scheduled_by_its_pipelines_deadline_and_earlier_runs_even_after_a_restart() {
    let skyline = with_history("");
    skyline.put("/pipelines/etl/deadline", json!({"by": "06:00"}));
    skyline.advance(2 * HOUR);
    skyline.post("/applications", json!({"name": "other", "requests": [slots(8)]}));
    let run = json!({"name": "extract", "pipeline": "etl", "together": true, "requests": [slots(1), slots(2)]});
    assert_eq!(skyline.post("/applications", run)["deadline"], "2030-01-01T06:00:00Z");

    let skyline = skyline.reopen(Config::default());
    let why = skyline.get("/applications/2/explain")["waiting"][0]["detail"].to_string();
    assert!(why.contains("start together") && why.contains("by its earlier runs"), "{why}");
    skyline.advance(2 * HOUR);
    assert_eq!(skyline.get("/applications/2")["containers"], json!([]), "it can still wait");
    skyline.post("/applications/1/finish", json!({}));
    assert_eq!(skyline.get("/applications/2")["containers"].as_array().unwrap().len(), 3);
}

#[test]
fn a_run_that_has_succeeded_on_another_cluster_gives_its_room_back() {
    let skyline = with_history("");
    let window = json!({"arrival": "2030-01-01T02:00:00Z", "deadline": "2030-01-01T12:00:00Z"});
    skyline.post("/reservations", with(window, json!({"pipeline": "etl", "placement": "latest"})));
    skyline.advance(5 * HOUR);
    assert_ne!(skyline.get("/plan")["booked"], json!([]));
    skyline.import_days("etl", 0..1, usual_steps);
    let booking = skyline.get("/reservations/1");
    assert_eq!((&booking["state"], &booking["result"]), (&json!("ended"), &json!("met")));
    assert_eq!(skyline.get("/plan")["booked"], json!([]));
}

#[test]
fn a_run_from_just_before_a_reservation_was_made_is_not_its_run() {
    let skyline = TestService::new("");
    skyline.advance(2 * HOUR + 2 * MINUTE);
    skyline.import_days("etl", -5..1, |_| vec![("load", 120, 121, 1, "ok")]);
    skyline.post("/reservations", json!({"pipeline": "etl", "deadline": "2030-01-01T12:00:00Z"}));
    skyline.advance(SECOND);
    assert_eq!(skyline.get("/reservations/1")["result"], Value::Null);
    assert_ne!(skyline.get("/plan")["booked"], json!([]));
}

#[test]
fn a_booking_makes_way_only_until_it_is_applied_to_another_cluster() {
    let book = |skyline: &TestService, deadline: &str| {
        let stage = with(slots(8), json!({"duration_ms": HOUR}));
        let request = json!({"stages": [stage], "placement": "earliest", "arrival": "2030-01-01T01:00:00Z", "deadline": deadline});
        skyline.send(&Caller::local(), Method::Post, "/reservations", request)
    };
    let skyline = TestService::new("");
    book(&skyline, "2030-01-01T09:00:00Z").unwrap();
    book(&skyline, "2030-01-01T02:00:00Z").unwrap();
    assert_eq!(skyline.get("/reservations/1")["start"], "2030-01-01T02:00:00Z");

    let (start, end) = (Timestamp(0), Timestamp(1));
    let (name, digest) = ("skyline-tag-1-0".into(), String::new());
    let applied = Delivery { name, id: None, start, end, digest, queue: None, obstacle: None };
    let which = WhichDeliveries { target: "slurm".into(), until: None };
    skyline.call(&SET_DELIVERIES, (Query(which), Json(DeliveryList(vec![applied]))));
    assert!(book(&skyline, "2030-01-01T03:00:00Z").is_err());
    assert!(book(&skyline.reopen(Config::default()), "2030-01-01T03:00:00Z").is_err());
}

#[test]
fn a_queue_with_a_shared_margin_books_estimates_over_one_anothers_margins() {
    let mut skyline = TestService::new("");
    skyline.import_runs([600, 100, 100, 100].repeat(5).into_iter());
    let config = |limits: &str| {
        let nodes = "nodes = [{ name = 'n', resources = { memory_mb = 40960, vcores = 40 } }]";
        Config::parse(&format!(
            "{nodes}\nqueues.default = {{ capacity = 100, reservable = true{limits} }}"
        ))
        .unwrap()
    };
    let fill = |skyline: &TestService, request: Value| {
        let book =
            || skyline.send(&Caller::local(), Method::Post, "/reservations", request.clone());
        std::iter::repeat_with(book).take_while(Result::is_ok).count()
    };
    let mut others = Vec::new();
    for (day, limits) in [(2, ""), (3, ", booking_limits.shared_margin = 0.9")] {
        let mut config = config(limits);
        config.decides_cluster = true;
        skyline = skyline.reopen(config);
        let at = |time: &str| format!("2030-01-0{day}T00:{time}Z");
        let estimate = json!({"pipeline": "etl", "placement": "on-arrival", "arrival": at("00:00"), "deadline": at("59:00")});
        assert_eq!(fill(&skyline, estimate), 20);
        let stage = with(slots(1), json!({"duration_ms": 60_000}));
        others.push(fill(
            &skyline,
            json!({"stages": [stage], "arrival": at("05:00"), "deadline": at("06:00")}),
        ));
    }
    assert!(others[0] == 0 && others[1] > 15, "{others:?}");
}

//! A reservation keeps what it was made with.

use serde_json::{Value, json};

use super::service::{TestService, with};
use crate::api::Method;
use crate::model::Millis;
use crate::service::{Caller, Config, following};

fn booked_ms(reservation: &Value) -> Millis {
    reservation["skyline"].as_array().unwrap().last().unwrap()["at_ms"].as_i64().unwrap()
}

fn varied() -> impl ExactSizeIterator<Item = Millis> {
    (0..30).map(|run| 600 + Millis::from(run) * 37 % 11 * 60)
}

fn daily() -> Value {
    json!({"pipeline": "etl", "repeat": {"every": "1d"}, "arrival": "2030-01-02T00:00:00Z"})
}

fn update(test: &TestService, body: Value) -> Value {
    test.send(&Caller::local(), Method::Put, "/reservations/1", body).unwrap()
}

#[test]
fn a_process_without_the_config_resizes_it_with_the_same_confidence() {
    let test = TestService::new("estimates.confidence = 0.999");
    test.import_runs(varied());
    let booked = booked_ms(&test.post("/reservations", daily()));

    let test = test.reopen(Config::default());
    test.send(&Caller::local(), Method::Patch, "/pipelines/etl/runs/3", json!({"excluded": true}))
        .unwrap();
    following::follow_estimates(&test.service).unwrap();
    let by_default = booked_ms(&test.get("/pipelines/etl/estimate"));
    let resized = booked_ms(&test.get("/reservations/1"));
    assert!(by_default * 10 < booked * 9, "the test needs {by_default} to be well below {booked}");
    assert!(resized * 10 >= booked * 9, "it shrank from {booked} to {resized}");
}

#[test]
fn a_server_without_its_config_keeps_the_nodes_that_were_booked_on() {
    let test = TestService::new("");
    test.post("/reservations", TestService::short_reservation());
    let as_a_server = || {
        let mut config = Config::default();
        config.decides_cluster = true;
        config
    };
    let test = test.reopen(as_a_server());
    assert_eq!(test.get("/nodes")["items"][1]["name"], "worker-2");

    test.send(&Caller::local(), Method::Delete, "/reservations/1", Value::Null).unwrap();
    assert_eq!(test.reopen(as_a_server()).get("/nodes")["items"][0]["name"], "local");
}

#[test]
fn an_update_keeps_whatever_it_is_not_given() {
    let test = TestService::new("");
    test.import_runs(varied());
    let chosen = json!({
        "name": "nightly", "priority": 7, "placement": "latest", "or_less": true, "follow": false,
        "jobs": 3, "estimate": {"confidence": 0.999},
    });
    let made = test.post("/reservations", with(daily(), chosen));
    let updated =
        update(&test, json!({"repeat": {"every": "2d"}, "arrival": "2030-01-02T00:00:00Z"}));
    assert_eq!(updated["repeat"]["every"], "2d");
    for key in ["name", "pipeline", "priority", "placement", "or_less", "follow", "jobs", "skyline"]
    {
        assert_eq!(updated[key], made[key], "{key}");
    }

    let updated =
        update(&test, with(daily(), json!({"priority": 0, "or_less": false, "follow": true})));
    let now = ["name", "priority", "or_less", "follow"].map(|key| updated[key].clone());
    assert_eq!(now, [json!("nightly"), json!(0), json!(false), json!(true)]);
}

#[test]
fn an_update_of_the_times_alone_keeps_the_stages() {
    let test = TestService::new("");
    let made = test
        .post("/reservations", with(TestService::short_reservation(), json!({"pipeline": "etl"})));
    let updated = update(&test, json!({"deadline": "2030-01-01T05:00:00Z"}));
    assert_eq!((&updated["stages"], &updated["pipeline"]), (&made["stages"], &json!("etl")));
}

#[test]
fn an_estimate_that_another_build_cached_is_made_again() {
    let test = TestService::new("");
    test.import_runs(varied());
    let estimate = test.get("/pipelines/etl/estimate");
    let spoil = "UPDATE estimates SET code_version = 'other', body = 'not ours';
                 UPDATE calibrations SET code_version = 'other', body = 'not ours'";
    test.sqlite().execute_batch(spoil).unwrap();
    assert_eq!(test.get("/pipelines/etl/estimate"), estimate);
}

#[test]
fn a_reservation_follows_an_estimate_of_many_sizes_and_says_once_when_it_cannot_follow() {
    let test = TestService::new("");
    test.import_runs([600; 3].into_iter());
    let request = json!({"pipeline": "etl", "estimate": {"model": "lp", "last": 1},
                         "repeat": {"every": "7d"}, "arrival": "2030-01-02T00:00:00Z"});
    test.post("/reservations", request);
    let start = test.now() / 1000 - 20_000;
    let row = |n: i64| {
        format!("etl,wide,{n},{},{},{},1\n", start + 60 * n, start + 60 * n + 60, 1000 + n)
    };
    let header = "pipeline,run,job,start,end,memory_mb,vcores\n";
    test.import(&(header.to_owned() + &(0..150).map(row).collect::<String>()), Default::default());
    let sizes = test.get("/reservations/1")["container_sizes"].as_array().unwrap().len();
    assert!((2..=100).contains(&sizes), "{sizes} sizes; {:?}", test.news());

    for _ in 0..2 {
        let spoil = "UPDATE runs SET excluded = 1; UPDATE pipelines SET revision = revision + 1000";
        test.sqlite().execute_batch(spoil).unwrap();
        let news = test.news();
        let refusals =
            news.iter().filter(|one| one.starts_with("growth_refused: it cannot follow"));
        assert_eq!(refusals.count(), 1, "{news:?}");
    }
}

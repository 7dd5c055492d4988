//! A server that is paused, kept from its database, misled by its clock, or meets a bug.

use std::sync::atomic::Ordering;
use std::sync::mpsc;

use serde_json::{Value, json};

use super::TestService;
use super::service::with;
use crate::api::Method;
use crate::engine::Command;
use crate::model::Millis;
use crate::model::time::{DAY, HOUR, SECOND};
use crate::service::upkeep::Upkeep;
use crate::service::{Caller, Config, Error};

fn heartbeat(test: &TestService, name: &str, more: Value) -> Value {
    let node = json!({"name": name, "rack": "/r", "capacity": {"memory_mb": 1024, "vcores": 1}});
    let quiet = json!({"agent": name, "node": node, "output": [], "ended": []});
    test.post("/heartbeats", with(quiet, more))
}

/// Lets time pass as it does for a running server, in which some agents are heard each second.
fn listen(test: &TestService, seconds: Millis, agents: &[&str]) {
    for tick in 1..=10 * seconds {
        test.advance(SECOND / 10);
        test.service.engine.listen();
        for name in agents.iter().filter(|_| tick % 10 == 0) {
            heartbeat(test, name, json!({}));
        }
    }
}

fn states<const N: usize>(test: &TestService, nodes: [&str; N]) -> [Value; N] {
    test.service.engine.load().unwrap();
    nodes.map(|name| test.get(&format!("/nodes/{name}"))["state"].take())
}

/// Holds the database's writer meanwhile, as an import does while it is being stored.
fn during_an_import(test: &TestService, meanwhile: impl FnOnce()) {
    let held = test.service.store.write(|_| {
        meanwhile();
        Ok::<_, Error>(())
    });
    held.unwrap();
}

#[test]
fn neither_a_pause_nor_a_step_of_the_clock_counts_as_silence() {
    let test = TestService::new("");
    listen(&test, 1, &["alive", "dead"]);
    test.advance(HOUR);
    assert_eq!(states(&test, ["alive", "dead"]), ["active"; 2], "after a pause");
    test.step_clock(HOUR);
    assert_eq!(states(&test, ["alive", "dead"]), ["active"; 2], "after a step");
    // The time now stands still, and silence goes on counting.
    test.step_clock(-DAY);
    listen(&test, 29, &["alive"]);
    assert_eq!(states(&test, ["alive", "dead"]), ["active"; 2]);
    listen(&test, 1, &["alive"]);
    assert_eq!(states(&test, ["alive", "dead"]), ["active", "lost"]);
}

#[test]
fn heartbeats_are_answered_and_silence_counts_while_an_import_is_stored() {
    let test = TestService::new("");
    listen(&test, 1, &["alive", "dead"]);
    during_an_import(&test, || listen(&test, 30, &["alive"]));
    assert_eq!(states(&test, ["alive", "dead"]), ["active", "lost"]);
}

#[test]
fn reports_that_cannot_be_stored_yet_are_deferred_and_count_once() {
    let test = TestService::new("");
    heartbeat(&test, "a", json!({}));
    let resources = json!({"memory_mb": 1024, "vcores": 1});
    let request = json!({"containers": 1, "resources": resources, "command": ["true"]});
    test.post("/applications", json!({"name": "x", "requests": [request]}));
    let order = heartbeat(&test, "a", json!({}))["containers"][0].take();
    let key = json!({"container": order["container"], "start_ms": order["start_ms"]});
    let reports = json!({
        "resends": true,
        "output": [with(key.clone(), json!({"stream": "stdout", "offset": 0, "base64": "aGk="}))],
        "ended": [with(key, json!({"exit": "released", "peak_memory_mb": 1, "ago_ms": 0}))],
    });
    during_an_import(&test, || {
        for _ in 0..2 {
            let orders = heartbeat(&test, "a", reports.clone());
            assert_eq!((&orders["deferred"], &orders["containers"][0]), (&json!(true), &order));
        }
    });
    while heartbeat(&test, "a", reports.clone())["deferred"] == true {}
    assert_eq!(test.get("/applications/1")["state"], "succeeded");
    let output = test.get("/applications/1/output")["items"].take();
    assert_eq!((output.as_array().unwrap().len(), &output[0]["base64"]), (1, &json!("aGk=")));
}

#[test]
fn a_heartbeat_that_is_kept_waiting_stops_silence_from_counting() {
    let test = TestService::new("");
    listen(&test, 1, &["quiet"]);
    std::thread::scope(|scope| {
        during_an_import(&test, || {
            scope.spawn(|| heartbeat(&test, "joining", json!({})));
            // The engine's thread waits for the writer only once it has that heartbeat.
            while test.service.engine.vitals().health().is_ok() {
                test.advance(HOUR);
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            listen(&test, 60, &[]);
        });
    });
    assert_eq!(states(&test, ["quiet", "joining"]), ["active"; 2]);
}

fn occurrences(test: &TestService, id: u32) -> Vec<(Value, Value)> {
    test.service.engine.load().unwrap();
    let items = test.get(&format!("/reservations/{id}/occurrences"))["items"].take();
    let brief = |one: &Value| (one["start"].clone(), one["state"].clone());
    items.as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn bookings_that_a_clock_ended_by_jumping_ahead_come_back_when_it_is_put_right() {
    for (jump, restart) in [(3 * DAY, false), (400 * DAY, false), (400 * DAY, true)] {
        let mut test = TestService::new("retention.reservations = '35d'");
        let once = TestService::short_reservation();
        test.post("/reservations", once.clone());
        let daily = json!({"deadline": null, "repeat": {"every": "1d"}});
        test.post("/reservations", with(once, daily));
        for (occurrence, change) in [
            (2, json!({"skipped": true})),
            (9, json!({"arrival": "2030-01-20T00:00:00Z", "deadline": "2030-01-21T00:00:00Z"})),
        ] {
            let path = format!("/reservations/2/occurrences/{occurrence}");
            test.send(&Caller::local(), Method::Patch, &path, change).unwrap();
        }
        let before = [1, 2].map(|id| occurrences(&test, id));

        test.step_clock(jump);
        assert_eq!(occurrences(&test, 1), []);
        Upkeep::default().run_once(&test.service).unwrap();
        test.step_clock(-jump);
        if restart {
            test = test.reopen(Config::default());
        }
        assert_eq!(test.service.check_clock().ok(), Some(()));
        let after = [1, 2].map(|id| occurrences(&test, id));
        assert_eq!((&after[0], &after[1][..before[1].len()]), (&before[0], &before[1][..]));

        // The horizon rolls on from where it was, with no day left out or booked twice.
        test.advance(30 * DAY);
        let starts: Vec<_> = occurrences(&test, 2).iter().map(|(at, _)| at.to_string()).collect();
        assert_eq!(starts.len(), before[1].len(), "{starts:?}");
        assert!(starts.is_sorted_by(|a, b| a < b) && starts[35].contains("2030-03-07"));
    }
}

#[test]
fn a_panic_fails_its_commands_and_the_engine_goes_on() {
    let test = TestService::new("");
    let engine = &test.service.engine;
    let drain = Command::Drain { node: "worker-1".into(), draining: true };
    let drain = || engine.execute(&Caller::local(), drain.clone());
    test.on_next_clock_read(|| panic!("a bug"));
    assert!(matches!(drain(), Err(Error::Storage(_))));
    assert_eq!(engine.vitals().panics.load(Ordering::Relaxed), 1);
    assert!(drain().is_ok() && engine.vitals().health().is_ok());
}

#[test]
fn a_stall_is_unhealthy_while_it_lasts() {
    let test = TestService::new("");
    let engine = &test.service.engine;
    let ((stalled, has_stalled), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
    test.on_next_clock_read(move || stalled.send(()).map(|()| resumed.recv().unwrap()).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| engine.load().unwrap());
        has_stalled.recv().unwrap();
        let at_first = engine.vitals().health();
        test.advance(6 * SECOND);
        let later = engine.vitals().health();
        resume.send(()).unwrap();
        assert!(at_first.is_ok() && later.is_err());
    });
    assert!(engine.vitals().health().is_ok());
}

#[test]
fn an_engine_that_cannot_commit_is_unhealthy() {
    let test = TestService::new("");
    test.sqlite().execute_batch("ALTER TABLE nodes RENAME TO hidden").unwrap();
    assert!(test.service.engine.load().is_err() && test.service.engine.vitals().health().is_err());
    test.sqlite().execute_batch("ALTER TABLE hidden RENAME TO nodes").unwrap();
    assert!(test.service.engine.load().is_ok() && test.service.engine.vitals().health().is_ok());
}

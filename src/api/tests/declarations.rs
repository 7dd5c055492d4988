//! What must hold of every use case.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::service::TestService;
use crate::api::request::Message;
use crate::api::{Method, Route, endpoints};
use crate::model::Role;
use crate::model::time::{MINUTE, SECOND};
use crate::service::{Caller, Error, tokens};

fn caller(test: &TestService, token: Value) -> Caller {
    let secret = &test.post("/tokens", token)["secret"];
    tokens::authenticate(&test.service.store, secret.as_str().unwrap(), "test".into()).unwrap()
}

#[test]
fn each_has_a_name_and_a_route_of_its_own_and_a_part_for_each_segment() {
    let (mut names, mut routes) = (BTreeSet::new(), BTreeSet::new());
    for (_, endpoint) in endpoints() {
        let (Route(method, path), description) = (endpoint.route(), endpoint.describe());
        assert!(description.segments.is_empty(), "{path}");
        assert!(names.insert(description.operation.operation_id), "{path}");
        assert!(routes.insert((method.as_str(), path)), "{path}");
    }
}

#[test]
fn a_reader_can_change_nothing() {
    let test = TestService::new("");
    let reader = caller(&test, json!({"user": "ana", "role": Role::Read}));
    let mut refused = 0;
    for (_, endpoint) in endpoints().filter(|(_, one)| one.route().0 != Method::Get) {
        let segments = ["1".into(), "1".into()].into();
        let message = Message { segments, json: Some(b"{}".into()), ..Message::default() };
        // Those whose body needs more than that are not understood, and so do not run at all.
        if let Ok(call) = endpoint.accept(message) {
            let outcome = call(&test.service, &reader).map(drop);
            assert!(matches!(outcome, Err(Error::NotAllowed(_))), "{:?}", endpoint.route());
            refused += 1;
        }
    }
    assert!(refused > 12);
}

#[test]
fn a_token_that_is_bound_to_nodes_speaks_for_no_other() {
    let test = TestService::new("");
    let agent = caller(&test, json!({"user": "rack", "role": "agent", "nodes": ["a", "b"]}));
    let heartbeat = |name: &str| {
        let node = json!({"name": name, "rack": "/r", "capacity": {"memory_mb": 64, "vcores": 1}});
        let body = json!({"agent": name, "node": node, "output": [], "ended": []});
        test.send(&agent, Method::Post, "/heartbeats", body)
    };
    assert!(heartbeat("b").is_ok());
    assert!(matches!(heartbeat("worker-1"), Err(Error::NotAllowed(_))));
    assert_eq!(test.get("/nodes/worker-1")["capacity"]["memory_mb"], 4096);

    let bound_writer = json!({"user": "ana", "role": "write", "nodes": ["a"]});
    let refused = test.send(&Caller::local(), Method::Post, "/tokens", bound_writer);
    assert!(matches!(refused, Err(Error::Invalid(_))));
}

#[test]
fn two_users_may_give_the_same_key() {
    let test = TestService::new("");
    let users = ["ana", "ben"].map(|user| caller(&test, json!({"user": user, "role": "write"})));
    let request = super::service::with(TestService::short_reservation(), json!({"key": "nightly"}));
    let reserve =
        |by| test.send(by, Method::Post, "/reservations", request.clone()).unwrap()["id"].take();
    let ids = [0, 1, 0, 1].map(|user| reserve(&users[user]));
    assert_eq!(ids, [1, 2, 1, 2]);
}

#[test]
fn reading_the_engine_needs_no_write_lock_and_sees_time_pass() {
    let test = TestService::new("");
    let requests = json!([{"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}}]);
    test.post("/applications", json!({"name": "x", "requests": requests}));
    let writer = test.sqlite();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();

    test.advance(61 * MINUTE);
    assert_eq!(test.get("/queues/default")["applications"]["running_1h_to_5h"], 1);
    // Had the read queued a write, that would hold our own connection while it waited for the lock.
    assert!(test.service.store.writer_is_free());
}

#[test]
fn no_new_work_is_taken_while_the_clock_is_far_behind() {
    let test = TestService::new("");
    let before = test.now();
    test.advance(-61 * SECOND);
    let reserve = || {
        test.send(&Caller::local(), Method::Post, "/reservations", TestService::short_reservation())
    };
    assert!(matches!(reserve(), Err(Error::ClockBehind(61_000))));
    assert_eq!(test.now(), before);
    test.advance(61 * SECOND);
    assert!(reserve().is_ok());
}

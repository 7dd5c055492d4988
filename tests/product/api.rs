//! The routes under `/api/v1`.

use serde_json::{Value, json};

use crate::harness::{Site, booking, each, history, slots};

#[test]
fn an_estimate_is_renewed_when_its_history_or_options_change() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 2));
    let vcores = |query| {
        server.get(&format!("pipelines/etl/estimate?model=lp{query}"))["skyline"][0]["resources"]["vcores"].clone()
    };
    assert_eq!(vcores(""), 2);

    let mut run = server.get("pipelines/etl/runs/3");
    run["jobs"][0]["containers"][0]["counts"][0][1] = json!(5);
    let (status, stale) =
        server.send("PUT", "pipelines/etl/runs/3", &[], run.to_string().as_bytes());
    assert!(
        status == 422 && stale["detail"].as_str().unwrap().contains("its skyline is not"),
        "{stale}"
    );
    (run["skyline"], run["jobs"][0]["skyline"]) = (Value::Null, Value::Null);
    assert_eq!(server.send("PUT", "pipelines/etl/runs/3", &[], run.to_string().as_bytes()).0, 200);
    assert_eq!((vcores(""), vcores("&alpha=0.9")), (json!(5), json!(2)));
    assert_eq!(server.delete("pipelines/etl/runs/3"), 204);
    assert_eq!(vcores(""), 2);

    assert_eq!(server.delete("pipelines/etl/runs/2"), 204);
    let entry = &server.get("estimates?limit=5")["items"][0];
    assert_eq!(
        (&entry["skyline"], &entry["reason"]),
        (&Value::Null, &json!("an estimate needs 2 successful runs, and there are 1"))
    );
    assert_eq!(server.delete("pipelines/etl/runs/1"), 204);
    assert_eq!(server.get("pipelines"), json!({"items": [], "next": null}));
}

#[test]
fn a_replacement_with_a_bad_line_changes_nothing() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 2));
    let before = server.get("runs");
    let (status, problem) =
        server.send("PUT", "pipelines/etl/runs/1", &[], (history("etl", 9) + "oops").as_bytes());
    assert_eq!(
        (status, &problem["code"], server.get("runs")),
        (422, &json!("unreadable_log"), before)
    );
}

#[test]
fn pages_cover_a_list_exactly_once() {
    let site = Site::new();
    let server = site.serve(&[]);
    ["a", "b&c=d", "é"].iter().for_each(|name| drop(server.upload(history(name, 1))));
    for list in ["runs", "pipelines", "estimates", "nodes", "pipelines/%C3%A9/runs"] {
        for limit in [1, 2] {
            let first = server.get(&format!("{list}?limit={limit}"));
            let next = |page: &Value| {
                Some(server.get(&format!("{list}?limit={limit}&cursor={}", page["next"].as_str()?)))
            };
            let items = std::iter::successors(Some(first), next)
                .flat_map(|page| page["items"].as_array().unwrap().clone());
            assert_eq!(items.collect::<Value>(), server.get(list)["items"], "{list}");
        }
    }
}

#[test]
fn a_caller_can_ask_for_more_release_and_kill() {
    let site = Site::new();
    let server = site.serve(&[]);
    let id = server.create(
        "applications",
        &json!({"name": "shell", "pipeline": "adhoc", "requests": slots(2)}),
    );
    let (_, grown) =
        server.post(&format!("applications/{id}/requests"), &json!({"requests": slots(7)}));
    assert_eq!((server.held(&id), &grown["waiting"]), (8, &json!(1)));
    assert_eq!(server.delete(&format!("applications/{id}/containers/1")), 204);
    assert_eq!(
        each(&server.get(&format!("applications/{id}"))["containers"], "id"),
        json!([2, 3, 4, 5, 6, 7, 8, 9])
    );

    let finish = || server.post(&format!("applications/{id}/finish"), &json!({"status": "killed"}));
    assert_eq!(
        (&finish().1["state"], &finish().1["code"]),
        (&json!("killed"), &json!("application_over"))
    );
    assert_eq!(server.get("pipelines/adhoc/runs/application-1")["status"], "killed");
}

#[test]
fn every_error_is_a_problem_with_a_stable_code() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 2));
    let get = |path| server.send("GET", path, &[], b"");
    let reserve =
        |arrival, deadline| server.post("reservations", &booking("etl", arrival, deadline));
    let submit = |more: Value| {
        let mut body = json!({"name": "x", "requests": slots(1)});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        server.post("applications", &body)
    };
    for ((status, problem), expected, naming) in [
        (get("nothing"), (404, "unknown_route"), "/api/v1/nothing"),
        (get("reservations/first"), (404, "unknown_route"), "first"),
        (get("reservations/7"), (404, "unknown_reservation"), "7"),
        (get("pipelines/nope/estimate"), (404, "unknown_pipeline"), "nope"),
        (
            get("pipelines/etl/estimate?alpha=2"),
            (400, "invalid_request"),
            "alpha is 2; expected 0 to 1",
        ),
        (get("pipelines/etl/estimate?alhpa=1"), (400, "invalid_request"), "alhpa"),
        (get("pipelines/etl/estimate?min_runs=9"), (422, "too_few_runs"), "needs 9"),
        (
            get("pipelines/etl/estimate?model=lp&interval=1ms"),
            (422, "no_estimate"),
            "longer interval",
        ),
        (server.send("POST", "logs?dry-run=true", &[], b"x"), (400, "invalid_request"), "dry-run"),
        (get("runs?cursor=x"), (400, "invalid_request"), "cursor"),
        (server.send("POST", "logs", &[], b"hello"), (422, "unreadable_log"), "not recognised"),
        (
            server.send("POST", "logs", &[("origin", "http://example.com")], b"x"),
            (403, "foreign_origin"),
            "origin",
        ),
        (reserve("tonight", "2998-01-01T00:00:00Z"), (400, "invalid_request"), "RFC 3339"),
        (
            reserve("2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z"),
            (400, "invalid_request"),
            "has passed",
        ),
        (
            reserve("2998-01-01T00:00:00Z", "2998-01-01T00:30:00Z"),
            (409, "no_room"),
            "it lasts 1h, but only 30m",
        ),
        (submit(json!({"queue": "gold"})), (404, "unknown_queue"), "the queues are batch"),
        (
            submit(json!({"requests": slots(1_000_000_000)})),
            (400, "invalid_request"),
            "1000000 containers",
        ),
        (
            submit(json!({"requests": [{"containers": 1, "resources": {"gpu": 1}}]})),
            (409, "fits_no_node"),
            "1 gpu",
        ),
    ] {
        assert_eq!((status, problem["code"].as_str().unwrap()), expected, "{problem}");
        assert!(problem["detail"].as_str().unwrap().contains(naming), "{problem}");
    }
    assert_eq!(
        server.send("POST", "logs", &[("origin", &server.url)], history("etl", 2).as_bytes()).0,
        200
    );
}

#[test]
fn the_openapi_document_is_whole_and_has_a_viewer() {
    let site = Site::new();
    let server = site.serve(&[]);
    let api = server.get("openapi.json");
    assert!(api["paths"]["/api/v1/reservations"]["post"]["responses"]["201"].is_object());
    for reference in api.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(api.pointer(pointer).is_some(), "{pointer}");
    }
    assert_eq!(server.send("GET", "docs/swagger-ui-bundle.js", &[], b"").0, 200);
}

#[test]
fn a_parameter_that_a_route_does_not_take_is_refused() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("a/b", 1));
    for (method, path) in [
        ("DELETE", "pipelines/a%2Fb/runs/1?dry_run=true"),
        ("GET", "reservations?pipline=etl"),
        ("GET", "pipelines/a%2Fb/runs?limt=1"),
    ] {
        let (status, problem) = server.send(method, path, &[], b"");
        assert_eq!((status, &problem["code"]), (400, &json!("invalid_request")), "{path}");
    }
    assert_eq!(server.get("pipelines/a%2Fb")["runs"], 3);
}

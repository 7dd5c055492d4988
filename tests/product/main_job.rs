//! From logs to a run in a reservation, and what survives a kill on the way.

use serde_json::json;

use crate::harness::{CLUSTER, Site, booking, each, fixture, history, slots};

const PAST: &str = "2020-01-01T00:00:00Z";
const FUTURE: &str = "2999-01-01T00:00:00Z";

#[test]
fn logs_become_a_booking_that_outlives_a_kill_and_then_a_run() {
    let site = Site::new();
    site.write("cluster.toml", format!("scheduler.preemption_grace = '0s'\n{CLUSTER}"));
    assert_eq!(site.json(&["import", &fixture("logs/native.txt")])["added"], 3);
    let server = site.serve(&[]);
    assert_eq!(server.upload(std::fs::read(fixture("logs/wrapped-rm.txt")).unwrap())["added"], 1);
    assert_eq!(server.upload(history("etl", 6))["added"], 3);
    assert_eq!(
        each(&server.get("pipelines")["items"], "pipeline"),
        json!(["etl", "order-sync", "scoring"])
    );

    let estimate = server.get("pipelines/etl/estimate?model=lp");
    let six = json!({"memory_mb": 6144, "vcores": 6});
    let nothing = json!({"memory_mb": 0, "vcores": 0});
    assert_eq!(
        estimate["skyline"],
        json!([{"at_ms": 0, "resources": six}, {"at_ms": 3_600_000, "resources": nothing}])
    );
    let hadoop = server.get("/resourceestimator/estimator/etl");
    assert_eq!(
        hadoop,
        json!({
            "resourceAllocation": {
                "0": {"memory": 6144, "vcores": 6},
                "3600": {"memory": 0, "vcores": 0},
            },
        })
    );

    let filler = server
        .create("applications", &json!({"name": "filler", "queue": "batch", "requests": slots(8)}));
    let reservation = server.create("reservations", &booking("etl", PAST, FUTURE));
    let submission =
        json!({"name": "etl", "queue": "batch", "reservation": reservation, "requests": slots(7)});
    let reserved = server.create("applications", &submission);
    assert_eq!((server.held(&reserved), server.held(&filler)), (6, 2));

    let state = |server: &crate::harness::Server| {
        ["applications", "reservations", "nodes", "runs"].map(|path| server.get(path))
    };
    let before = state(&server);
    drop(server);
    let server = site.serve(&[]);
    assert_eq!(state(&server), before);
    assert_eq!(server.get("/resourceestimator/skylinestore/estimation/etl"), hadoop);

    let (status, finished) = server.post(&format!("applications/{reserved}/finish"), &json!({}));
    assert_eq!((status, &finished["state"], server.held(&filler)), (200, &json!("succeeded"), 8));
    let run = server.get("pipelines/etl/runs/reservation-1");
    assert_eq!((&run["status"], &run["skyline"][0]["resources"]), (&json!("succeeded"), &six));
    assert_eq!(
        (&run["jobs"][0]["source"], &run["jobs"][0]["throttled"]),
        (&json!("scheduler"), &json!(true))
    );

    assert_eq!(run["jobs"][0]["wanted"][0]["counts"][0], json!([0, 7]));

    drop(server);
    assert_eq!(each(&site.json(&["reservations", "--all"]), "result"), json!(["met"]));
    assert_eq!(site.json(&["runs", "etl"]).as_array().unwrap().len(), 4);
}

#[test]
fn racing_requests_never_overbook() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 3));
    let request = booking("etl", "2998-01-01T00:00:00Z", "2998-01-01T02:00:00Z");
    let replies: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> =
            (0..24).map(|_| scope.spawn(|| server.post("reservations", &request))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    // Two fit side by side, in each of the two hours.
    let (booked, refused): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|(status, _)| *status == 201);
    assert_eq!(booked.len(), 4);
    assert!(refused.iter().all(|reply| *reply == refused[0]));
    assert_eq!(
        refused[0].1["shortfall"],
        json!({"resource": "memory_mb", "from": "2998-01-01T00:00:00Z", "to": "2998-01-01T01:00:00Z",
               "needed": 3072, "available": 2048, "short_by": 1024, "limit": "capacity"})
    );
    assert_eq!(server.delete(&format!("reservations/{}", booked[0].1["id"])), 204);
    server.create("reservations", &request);
}

#[test]
fn racing_commands_on_one_database_never_overbook() {
    let site = Site::new();
    site.write("etl.csv", history("etl", 3));
    site.json(&["import", "etl.csv"]);
    let window = ["--arrival", "2998-01-01T00:00:00Z", "--deadline", "2998-01-01T01:00:00Z"];
    let arguments =
        [&["reserve", "etl", "--model", "lp", "--config", "cluster.toml"], &window[..]].concat();
    let outputs: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> =
            (0..6).map(|_| scope.spawn(|| site.command(&arguments).output().unwrap())).collect();
        racers
            .into_iter()
            .map(|racer| String::from_utf8(racer.join().unwrap().stderr).unwrap())
            .collect()
    });
    assert_eq!(
        outputs.iter().filter(|error| error.contains("is short by")).count(),
        4,
        "{outputs:?}"
    );
    assert_eq!(each(&site.json(&["reservations"]), "id"), json!([1, 2]));
}

#[test]
fn a_config_without_a_queue_is_refused_until_its_reservations_are_cancelled() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 6));
    server.create("reservations", &booking("etl", PAST, FUTURE));
    drop(server);

    let error = site.error(&["serve", "--listen", "127.0.0.1:0"]);
    assert!(error.contains("no place for reservation 1"), "{error}");
    site.json(&["cancel", "1"]);
    assert_eq!(each(&site.start(&["serve"]).get("nodes")["items"], "name"), json!(["local"]));
}

#[test]
fn the_demo_leaves_an_application_running_in_a_booking() {
    let server = Site::new().start(&["demo"]);
    let application = server.get("applications/1");
    assert_eq!(
        (&application["state"], &application["reservation"]),
        (&json!("running"), &json!(1))
    );
    assert_eq!(server.get("reservations/1")["state"], "active");
    assert_eq!(
        server.get("pipelines/finance-report")["schedule"]["description"],
        "weekdays at 06:30 UTC"
    );
}

//! Reservations from outside: recurring, following, repaired, and through YARN's routes.

use serde_json::{Value, json};

use crate::harness::{CLUSTER, Site, booking, each, eventually, fixture, history};

const DAY: [&str; 2] = ["2998-01-01T00:00:00Z", "2998-01-02T00:00:00Z"];

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn a_nightly_reservation_is_said_once_and_follows_its_pipeline() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 2));
    let nightly = words(
        "reserve etl --model lp --timezone Europe/London --by 06:00 --arrival 2998-06-01T00:00:00Z --cron",
    );
    let booked = site.json(&[&nightly[..], &["0 2 * * *"]].concat());
    assert_eq!(
        [&booked["arrival"], &booked["deadline"]],
        ["2998-06-01T01:00:00Z", "2998-06-01T05:00:00Z"]
    );
    site.json(&["skip", "1", "2"]);
    site.json(&words("move 1 3 --arrival 2998-06-03T12:00:00Z --deadline 2998-06-03T13:00:00Z"));
    let stage = "containers=3,duration=1h,memory_mb=1024,vcores=1";
    site.json(&words(&format!(
        "reserve --stage {stage} --arrival 2998-06-03T12:00:00Z --deadline 2998-06-03T13:00:00Z"
    )));

    server.upload(history("etl", 6));
    eventually("it is resized", || {
        server.get("reservations/1")["skyline"][0]["resources"]["vcores"] == 6
    });
    drop(server);
    let occurrences = site.json(&["occurrences", "1"]);
    assert_eq!(occurrences.as_array().unwrap().len(), 36);
    assert_eq!(
        (&occurrences[1]["state"], &occurrences[2]["undersized"]),
        (&json!("skipped"), &json!(true))
    );
    let warnings = site.json(&["events", "--warnings"]);
    assert_eq!(
        (each(&warnings, "kind"), each(&warnings, "occurrences")),
        (json!(["growth_refused"]), json!([[3]]))
    );

    // Without a server, the command that changes the history does it.
    site.write("etl.csv", history("etl", 1));
    site.json(&["import", "etl.csv"]);
    assert_eq!(site.json(&["occurrences", "1"])[2]["undersized"], false);
}

#[test]
fn the_detected_schedule_is_the_default() {
    let site = Site::new();
    site.json(&["import", &fixture("history.csv")]);
    let booked =
        site.json(&["reserve", "finance-report", "--repeat", "--config", &fixture("cluster.toml")]);
    assert!(booked["repeat"]["cron"].as_str().unwrap().ends_with(" 6 * * 1,2,3,4,5"), "{booked}");
}

#[test]
fn a_dry_run_a_retry_and_a_failed_update_leave_one_booking() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 6));
    let mut request = booking("etl", DAY[0], DAY[1]);
    let (status, foreseen) = server.post("reservations?dry_run=true", &request);
    assert_eq!((status, &foreseen["id"], &foreseen["start"]), (200, &Value::Null, &json!(DAY[0])));
    request["key"] = json!("tonight");
    let id = server.create("reservations", &request);
    drop(server);

    let server = site.serve(&[]);
    let (status, again) = server.post("reservations", &request);
    assert_eq!((status, &again["id"]), (200, &id));
    request["deadline"] = json!("2998-01-01T00:30:00Z");
    assert_eq!(server.post("reservations", &request).1["code"], "key_reused");
    let (status, refusal) =
        server.send("PUT", "reservations/1", &[], request.to_string().as_bytes());
    assert_eq!((status, &refusal["earliest_end"]), (409, &json!("2998-01-01T01:00:00Z")));
    assert_eq!(each(&server.get("reservations?all=true")["items"], "deadline"), json!([DAY[1]]));
}

#[test]
fn a_smaller_cluster_drops_a_booking_aloud_and_a_larger_one_brings_it_back() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 6));
    server.create("reservations", &booking("etl", DAY[0], DAY[1]));
    drop(server);

    site.write("cluster.toml", CLUSTER.replace("count = 2", "count = 1"));
    let server = site.serve(&[]);
    assert_eq!(server.get("reservations/1")["state"], "dropped");
    assert!(
        server
            .text("/metrics")
            .contains("skyline_queue_bookings{queue=\"batch\",state=\"dropped\"} 1\n")
    );
    site.write("cluster.toml", CLUSTER);
    site.json(&["reload"]);
    assert_eq!(each(&site.json(&["events"]), "kind"), json!(["booked", "dropped", "restored"]));
}

#[test]
fn the_plan_is_drawn_with_its_maintenance() {
    let site = Site::new();
    site.write(
        "shape.json",
        r#"[{"at_ms": 0, "resources": {"vcores": 8}}, {"at_ms": 14400000, "resources": {}}]"#,
    );
    let reserve = words("reserve --config cluster.toml --name load --skyline shape.json");
    site.json(
        &[&reserve[..], &["--arrival", DAY[0], "--deadline", "2998-01-01T12:00:00Z"]].concat(),
    );
    site.json(&words(&format!(
        "maintenance add --node worker-1 --start {} --end 2998-01-01T02:00:00Z",
        DAY[0]
    )));
    let drawn = site.text(&["plan", "--from", DAY[0]]);
    let lane = format!("     1 load  ·····██████████···············{:31}01-01 02:00", "");
    assert!(drawn.ends_with(&format!("\nmaintenance  ×××××\n{lane}\n")), "{drawn}");
}

/// `.ci/run` sets `YARN_CLIENT_PYTHON` to a Python that has the `yarn-api-client` package.
#[test]
fn yarns_routes_take_and_give_its_notation() {
    let site = Site::new();
    let server = site.serve(&[]);
    let post = |route: &str, body: &Value| {
        server.post(&format!("/ws/v1/cluster/reservation/{route}?user.name=ann"), body)
    };
    let id = post("new-reservation", &Value::Null).1["reservation-id"].clone();
    let stage = json!({
        "capability": {"memory": "1024", "vCores": "1"},
        "num-containers": "8", "min-concurrency": "8", "duration": "1000",
    });
    let definition = json!({
        "arrival": "32000000000000", "deadline": "32000000001000",
        "reservation-name": "x", "priority": "0", "recurrence-expression": "0",
        "reservation-requests": {
            "reservation-request-interpreter": "3",
            "reservation-request": stage,
        },
    });
    let mut body =
        json!({"queue": "batch", "reservation-id": id, "reservation-definition": definition});
    assert_eq!([post("submit", &body).0, post("submit", &body).0], [202; 2]);
    let listed = &server.get("/ws/v1/cluster/reservation/list?queue=batch")["reservations"];
    assert_eq!(
        [&listed["reservation-id"], &listed["user"], &listed["reservation-definition"]],
        [&id, &json!("ann"), &definition]
    );

    body["reservation-id"] = json!("reservation_1_2");
    let (status, full) = post("submit", &body);
    assert!(
        status == 400 && full["RemoteException"]["message"].as_str().unwrap().contains("no room")
    );
    body["reservation-id"] = json!("application_1_2");
    assert_eq!(post("delete", &body).0, 404);
    body["reservation-id"] = id;
    assert_eq!(
        ["delete", "delete", "update", "submit"].map(|route| post(route, &body).0),
        [200, 400, 400, 400]
    );
    assert_eq!(server.get("/ws/v1/cluster/reservation/list?queue=batch"), json!({}));

    if let Some(python) = std::env::var_os("YARN_CLIENT_PYTHON") {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/yarn_client.py");
        assert!(
            std::process::Command::new(python)
                .args([script, &server.url])
                .status()
                .unwrap()
                .success()
        );
    }
}

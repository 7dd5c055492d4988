//! Exports and `skyline apply` on YARN, with our own routes standing in for it.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::clusters::{apply, daily, hours, site_with};
use crate::harness::{Server, Site, each};

const RESERVATIONS: &str = "/ws/v1/cluster/reservation";

fn yarn_post(yarn: &Server, route: &str, body: &Value) -> Value {
    let (status, reply) = yarn.post(&format!("{RESERVATIONS}/{route}"), body);
    assert!(status < 300, "{route}: {reply}");
    reply
}

#[test]
fn apply_keeps_yarn_in_step_and_touches_nothing_else() {
    let (site, theirs) = (site_with("etl"), Site::new());
    let yarn = theirs.serve(&[]);
    let target = ["yarn", &yarn.url, "--into", "batch"];
    let open = || each(&yarn.get("reservations")["items"], "name").as_array().unwrap().len();
    let changes = || apply(&site, &target).1;

    // Somebody else's reservation, made from an export.
    let exported = site.text(&["export", "yarn", "etl", "--queue", "batch", "--model", "lp"]);
    let mut body: Value = serde_json::from_str(&exported).unwrap();
    body["reservation-id"] =
        yarn_post(&yarn, "new-reservation", &json!({}))["reservation-id"].take();
    yarn_post(&yarn, "submit", &body);

    daily(&site, &[]);
    assert_eq!(apply(&site, &[&target[..], &["--dry-run"]].concat()).1, ["create"; 3]);
    assert_eq!(open(), 1);
    let (_, made, first) = apply(&site, &target);
    assert_eq!((made, changes(), open()), (vec!["create".into(); 3], vec!["keep".into(); 3], 4));
    let joins = site.json(&["export", "yarn", "--reservation", "1"])["arguments"].take();
    let id = format!("-Dmapreduce.job.reservation.id={}", first[0]["id"].as_str().unwrap());
    assert_eq!(joins, json!([id, "-Dmapreduce.job.queuename=root.batch"]));

    site.text(&["skip", "1", "1"]);
    site.text(&["move", "1", "2", "--arrival", &hours(30), "--deadline", &hours(33)]);
    yarn_post(&yarn, "delete", &json!({"reservation-id": first[2]["id"]}));
    assert_eq!(changes(), ["delete", "update", "create~"]);

    // YARN loses its nodes for the first hour of one, which it then moves.
    yarn.create("maintenance", &json!({"start": hours(30), "end": hours(31)}));
    assert_eq!(changes(), ["keep~", "keep"]);

    // There is no room there for more, and what it has stays.
    yarn.create("reservations", &json!({"arrival": hours(48), "deadline": hours(52), "stages": [
        {"containers": 5, "resources": {"memory_mb": 1024, "vcores": 1}, "duration_ms": 14_400_000}]}));
    daily(
        &site,
        &["--replace", "1", "--stage", "containers=4,duration=1h,memory_mb=1024,vcores=1"],
    );
    let (status, made, all) = apply(&site, &target);
    assert_eq!((status, made, open()), (1, vec!["update".into(), "update!".into()], 4));
    assert!(all[1]["refusal"].as_str().unwrap().contains("no room"), "{all}");

    let with = |more: &[&str]| apply(&site, &[&target[..], more].concat()).1;
    assert_eq!(with(&["--withdraw", "--dry-run"]), ["delete"; 2]);

    site.text(&["cancel", "1"]);
    assert_eq!((changes(), open()), (vec!["delete".into(); 2], 2));
}

/// Answers every request with this head, from a port of its own.
fn answering(head: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = write!(stream, "HTTP/1.1 {head}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    address
}

#[test]
fn standbys_are_passed_over_and_where_they_point_is_never_asked() {
    let (site, theirs) = (site_with("etl"), Site::new());
    let (active, stranger) = (theirs.serve(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let elsewhere = format!("http://{}", stranger.local_addr().unwrap());
    let pointing = answering(format!("307 Temporary Redirect\r\nLocation: {elsewhere}/ws"));
    let pointing = format!("http://ann:swordfish@{pointing}");
    let undecided = answering("200 OK\r\nRefresh: 3".into());
    daily(&site, &[]);

    let refusal = site.error(&["apply", "yarn", &pointing, &undecided, "--into", "batch"]);
    assert!(refusal.contains(&format!("points to {elsewhere},")), "{refusal}");
    assert!(refusal.contains("is a standby") && !refusal.contains("swordfish"), "{refusal}");
    let all = ["yarn", &pointing, &undecided, &active.url, "--into", "batch"];
    assert_eq!(apply(&site, &all).1, ["create"; 3]);
    assert!(!site.text(&["audit"]).contains("swordfish"));
    stranger.set_nonblocking(true).unwrap();
    assert_eq!(stranger.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn an_arrival_in_the_past_is_sent_as_now_and_then_left_alone() {
    let (site, theirs) = (site_with("etl"), Site::new());
    let yarn = theirs.serve(&[]);
    let before = jiff::Timestamp::now().as_second() * 1000;
    let when = ["etl", "--arrival", "2020-01-01T00:00:00Z", "--deadline", "5h", "--model", "lp"];
    let body: Value =
        serde_json::from_str(&site.text(&[&["export", "yarn"], &when[..]].concat())).unwrap();
    assert!(body["reservation-definition"]["arrival"].as_i64() >= Some(before), "{body}");

    site.text(&[&["reserve", "--config", "cluster.toml"], &when[..]].concat());
    // YARN places it later than now, so it could still be updated.
    let now = jiff::Timestamp::now();
    let later = now + jiff::SignedDuration::from_hours(1);
    yarn.create("maintenance", &json!({"start": now.to_string(), "end": later.to_string()}));
    let target = ["yarn", &yarn.url, "--into", "batch"];
    assert_eq!([(); 2].map(|()| apply(&site, &target).1), [["create"], ["keep"]]);
    let listed = &yarn.get(&format!("{RESERVATIONS}/list?queue=batch"))["reservations"];
    let arrival = listed["reservation-definition"]["arrival"].as_str().unwrap();
    assert!(arrival.parse::<i64>().unwrap() >= before, "{listed}");

    // YARN would refuse a job that named it now.
    let export = site.json(&["export", "yarn", "--reservation", "1"]);
    assert_eq!((&export["arguments"], &export["enforced"]), (&json!([]), &json!(false)));
    assert!(export["losses"].to_string().contains("only from"), "{export}");
}

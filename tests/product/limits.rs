//! Overload and absurd requests, on a server whose memory is capped.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Site, eventually, fixture, history, slots};

const CAPPED: &str = "ulimit -d 1000000";

#[test]
fn absurd_requests_are_refused_with_their_limit() {
    let site = Site::new();
    let server = site.serve_after(CAPPED);
    let year =
        "pipeline,run,start,end,memory_mb,vcores\nyear,1,0,31536000,1,1\nyear,2,0,31536001,1,1";
    server.upload(year);
    server.upload(history("etl", 1));
    let stage = |containers: u64| {
        json!([{
            "containers": containers,
            "resources": {"memory_mb": 1},
            "duration_ms": 1,
        }])
    };
    let repeating = |repeat: Value| json!({"stages": stage(1), "repeat": repeat});
    let until = "2998-01-01T00:00:00Z";
    for (path, body, limit) in [
        ("applications", json!({"name": "x", "requests": slots(1_000_000_000)}), "1000000"),
        ("reservations", json!({"stages": stage(1_000_000_000), "deadline": until}), "1000000"),
        ("reservations", repeating(json!({"cron": "* * * * * *"})), "five"),
        ("reservations", repeating(json!({"every": "1ms"})), "10s"),
        ("pipelines/year/estimate?model=lp&interval=1ms", Value::Null, "20000"),
        ("pipelines/etl/estimate?last=1000000000", Value::Null, "10000"),
        ("runs?limit=1000000000", Value::Null, "1000"),
        ("reservations", json!({"name": "x".repeat(5 << 20)}), "4194304"),
    ] {
        let (status, problem) = match body {
            Value::Null => server.send("GET", path, &[], b""),
            body => server.post(path, &body),
        };
        assert!((400..500).contains(&status), "{path}: {problem}");
        assert!(problem["detail"].as_str().unwrap().contains(limit), "{path}: {problem}");
    }
    let reply = std::io::read_to_string(server.begin("logs", 1 << 40, "")).unwrap();
    assert!(reply.starts_with("HTTP/1.1 413"), "{reply}");
}

#[test]
fn too_many_uploads_get_503_while_other_requests_go_on() {
    let site = Site::new();
    let server = site.serve_after(CAPPED);
    let uploads: Vec<_> = (0..17).map(|_| server.begin("logs", 1 << 20, "")).collect();
    uploads.iter().for_each(|upload| upload.set_nonblocking(true).unwrap());
    let answered = || uploads.iter().filter(|upload| upload.peek(&mut [0]).is_ok());
    eventually("one is refused", || answered().count() == 1);
    let refused = answered().next().unwrap();
    refused.set_nonblocking(false).unwrap();
    let reply = std::io::read_to_string(refused).unwrap();
    assert!(reply.starts_with("HTTP/1.1 503") && reply.contains("retry-after: 1"), "{reply}");
    server.create("applications", &json!({"name": "x", "requests": slots(1)}));

    drop(uploads);
    let large = history("etl", 1) + &"\n".repeat(1 << 16);
    let accepted = || server.request("POST", "logs", &[], large.as_bytes());
    eventually("there is room again", || accepted().is_ok_and(|reply| reply.status() == 200));
}

#[test]
fn hadoops_history_is_whole_across_pages() {
    let site = Site::new();
    let server = site.serve(&[]);
    let rows: String = (0..1100).map(|run| format!("etl,{run},{run},{run}1,1,1\n")).collect();
    server.upload(format!("pipeline,run,start,end,memory_mb,vcores\n{rows}"));
    for (which, runs) in [("*/*", 1100), ("etl/*", 1100), ("*/0", 1), ("*/1099", 1)] {
        let pairs = server.get(&format!("/resourceestimator/skylinestore/history/{which}"));
        assert_eq!(pairs.as_array().unwrap().len(), runs, "{which}");
    }
}

/// `SKYLINE_EXAMPLES` says how many requests to make up for each operation.
#[test]
#[ignore = "needs schemathesis"]
fn made_up_requests_get_no_500_and_no_reply_outside_the_schema() {
    let site = Site::new();
    let server = site.serve_after(CAPPED);
    server.upload(std::fs::read(fixture("history.csv")).unwrap());
    server.upload(history("0", 1));
    server.create("reservations", &json!({"pipeline": "0", "repeat": {"every": "1d"}}));
    server.create("applications", &json!({"name": "x", "pipeline": "0", "requests": slots(9)}));
    let examples = std::env::var("SKYLINE_EXAMPLES").unwrap_or("3".into());
    let token = site.text(&["tokens", "create", "fuzzer", "--role", "admin"]);
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
                  response_schema_conformance";
    let mut run = Command::new("schemathesis");
    run.args(["run", &format!("{}/api/v1/openapi.json", server.url), "--checks", checks]);
    run.args(["--header", &format!("Authorization: Bearer {}", token.trim()), "--seed", "1"]);
    run.args([
        "--max-examples",
        &examples,
        "--phases",
        "examples,fuzzing",
        "--request-timeout",
        "120",
    ]);
    // It would revoke its own token.
    run.args(["--exclude-operation-id", "revoke_token", "--suppress-health-check", "all"]);
    assert!(run.current_dir(site.path("")).env("no_proxy", "*").status().unwrap().success());
}

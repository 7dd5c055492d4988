//! Backups, pruning, and the files that come with the product.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{CLUSTER, Site, booking, each, eventually, history, slots};

fn request() -> Value {
    booking("etl", "2998-01-01T00:00:00Z", "2998-01-02T00:00:00Z")
}

#[test]
fn a_backup_of_a_live_server_restores_all_that_it_had() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 1));
    server.create("reservations", &request());
    server.create("applications", &json!({"name": "x", "requests": slots(2)}));
    let all = || {
        ["runs", "reservations", "applications", "tokens", "audit"].map(|list| site.json(&[list]))
    };
    let before = all();
    site.text(&["backup", "it's.db"]);
    assert_eq!(site.path("it's.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(site.error(&["backup", "it's.db"]).contains("exists already"));
    assert!(site.error(&["restore", "it's.db"]).contains("stop it first"));

    server.create("reservations", &request());
    // Killed, it leaves a write-ahead log that belongs to the old file.
    drop(server);
    site.write("empty", "");
    for other in ["cluster.toml", "empty"] {
        assert!(site.error(&["restore", other]).contains("not a database"));
    }
    let replaced = site.json(&["restore", "it's.db"])["replaced"].take();
    let server = site.serve(&[]);
    assert_eq!(all(), before);
    assert_eq!(server.create("reservations", &request()), 2);
    let kept = site.json(&["reservations", "--db", replaced.as_str().unwrap()]);
    assert_eq!(each(&kept, "id"), json!([1, 2]));
}

#[test]
fn pruning_keeps_the_runs_that_estimates_use() {
    let site = Site::new();
    site.write("cluster.toml", format!("estimates.last = 2\n{CLUSTER}"));
    let server = site.serve(&[]);
    let upload = |pipeline: &str, days: &[i64]| {
        let row = |day: &i64| format!("{pipeline},{day},{0},{0}.5,1,1\n", day * 86_400);
        let rows: String = days.iter().map(row).collect();
        server.upload(format!("pipeline,run,start,end,memory_mb,vcores\n{rows}"));
    };
    upload("etl", &[20, 40, 60, 80]);
    upload("gone", &[1]);
    upload("pinned", &[1, 50, 51, 52, 53]);
    upload("recent", &[20, 40, 60, 400_000]);
    site.text(&["pin", "pinned"]);
    server.create("reservations", &request());
    assert!(site.error(&["prune"]).contains("give an age"));
    assert_eq!(site.json(&["prune", "--runs", "1d", "--dry-run"])["runs"], 6);

    let mut longer = request();
    longer["estimate"]["last"] = 3.into();
    server.create("reservations", &longer);
    assert_eq!(site.json(&["prune", "--runs", "1d"])["runs"], 4);
    let kept = ["40", "60", "80", "50", "51", "52", "53", "40", "60", "400000"];
    assert_eq!(each(&site.json(&["runs"]), "run"), json!(kept));
    assert_eq!(site.json(&["prune", "--runs", "1d"])["runs"], 0);
}

#[test]
fn a_server_prunes_what_has_ended_and_never_what_is_live() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 1));
    for _ in 0..2 {
        server.create("reservations", &request());
        server.create("applications", &json!({"name": "x", "requests": slots(1)}));
    }
    server.delete("reservations/2");
    server.post("applications/2/finish", &json!({}));
    drop(server);
    let long_ago =
        "UPDATE applications SET submit_ms = 1, start_ms = 1, finish_ms = min(finish_ms, 2);
                    UPDATE reservations SET accepted_ms = 1;
                    UPDATE bookings SET arrival_ms = 1, deadline_ms = 2 WHERE closed;
                    UPDATE audit SET at_ms = 1";
    site.sqlite().execute_batch(long_ago).unwrap();

    site.sqlite().execute("UPDATE applications SET reservation_id = 2 WHERE id = 2", []).unwrap();
    let ages = ["prune", "--dry-run", "--reservations", "35d", "--applications", "1d"];
    assert_eq!([4, 6].map(|n| site.json(&ages[..n])["reservations"].take()), [0, 1]);

    let retention = r#"retention = { applications = "1d", reservations = "35d", audit = "1d" }"#;
    site.write("cluster.toml", format!("{retention}\n{CLUSTER}"));
    let server = site.serve(&[]);
    eventually("it prunes", || {
        each(&server.get("audit")["items"], "action") == json!(["prune", "prune", "prune"])
    });
    assert_eq!(each(&site.json(&["applications"]), "id"), json!([1]));
    assert_eq!(each(&site.json(&["reservations", "--all"]), "id"), json!([1]));
    assert_eq!(site.json(&["runs"]).as_array().unwrap().len(), 3);
    assert_eq!(server.create("reservations", &request()), 3, "an id is never used again");
}

#[test]
fn the_example_config_works_with_and_without_its_commented_keys() {
    let (site, example) = (Site::new(), include_str!("../../examples/skyline.toml"));
    let key = regex::Regex::new(r"(?m)^#(\S)").unwrap();
    let receiver = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", receiver.local_addr().unwrap());
    let local = example.replace("https://hooks.slack.com", &address).replace("sacct", "true");
    for config in [example, &key.replace_all(&local, "$1")] {
        site.write("cluster.toml", config);
        assert_eq!(site.serve(&[]).get("nodes")["items"].as_array().unwrap().len(), 11);
    }
    let line = example.lines().position(|line| line.starts_with("audit")).unwrap() + 1;
    site.write("cluster.toml", example.replace("audit =", "audits ="));
    let error = site.error(&["nodes", "--config", "cluster.toml"]);
    assert!(error.contains(&format!("line {line}")) && error.contains("`audits`"), "{error}");
}

#[test]
fn a_reload_names_the_keys_that_need_a_restart() {
    let site = Site::new();
    let _server = site.serve(&[]);
    assert_eq!(site.json(&["reload"])["needs_restart"], json!([]));
    site.write("cluster.toml", format!("require_tokens = true\n{CLUSTER}"));
    assert!(site.text(&["reload"]).contains("require_tokens needs a restart"));
}

#[test]
fn completions_know_commands_and_flags() {
    let site = Site::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = site.text(&["completions", shell]);
        assert!(script.contains("backtest") && script.contains("confidence"), "{shell}");
    }
}

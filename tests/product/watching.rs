//! Watched sources and webhooks, with real processes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::clusters::{shell, stdout};
use crate::harness::{CLUSTER, Site, each, eventually, history};

fn pipelines(site: &Site) -> Value {
    each(&site.json(&["pipelines"]), "pipeline")
}

#[test]
fn a_watcher_goes_on_while_a_server_starts_and_stops_beside_it() {
    let site = Site::new();
    site.write("logs/a.csv", history("a", 1));
    let _watcher =
        site.spawn(&["import", "--watch", "logs", "--every", "50ms", "--name", "nightly"]);
    eventually("it imports alone", || pipelines(&site) == json!(["a"]));
    let server = site.serve(&[]);
    site.write("logs/b.csv", history("b", 1));
    eventually("it imports through the server", || pipelines(&site) == json!(["a", "b"]));
    assert!(server.text("/metrics").contains("skyline_source_quiet{source=\"nightly\"} 0"));
    drop(server);
    site.write("logs/deeper/c.csv", history("c", 1));
    eventually("it imports alone again", || site.json(&["sources"])[0]["pipelines"] == 3);
    assert!(site.text(&["sources"]).contains("nightly  ok"));
}

#[test]
fn one_poll_of_a_command_goes_to_a_server_and_fails_if_the_command_does() {
    let (site, elsewhere) = (Site::new(), Site::new());
    let server = site.serve(&[]);
    elsewhere.write("runs.csv", history("a", 1));
    let poll =
        ["import", "--json", "--server", &server.url, "--watch", "--once", "--", "cat", "runs.csv"];
    let source: Value = serde_json::from_str(&elsewhere.text(&poll)).unwrap();
    assert_eq!((&source["pipelines"], &source["covered_until"]), (&json!(1), &source["heard"]));
    std::fs::remove_file(elsewhere.path("runs.csv")).unwrap();
    assert!(elsewhere.error(&poll).contains("No such file"));
    let after = &server.get("sources")["items"][0];
    assert_eq!(after["error"], "cat failed (exit status: 1)");
    assert_eq!(after["covered_until"], source["covered_until"]);

    site.json(&["sources", "forget", source["name"].as_str().unwrap()]);
    assert!(site.error(&["sources", "forget", "other"]).contains("there is no source"));
    assert!(site.error(&["import", "--watch", "absent"]).contains("absent"));
    assert!(site.error(&["import", "--watch", "a", "b"]).contains("one folder"));
    site.write("-dashed.csv", history("b", 1));
    site.text(&["import", "--", "-dashed.csv"]);
    assert_eq!(pipelines(&site), json!(["a", "b"]));
}

/// The status that a receiver answers with, and the bodies that it has accepted.
type Received = Arc<Mutex<(u16, Vec<Value>)>>;

pub fn receiver() -> (String, Received) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/T0KEN", listener.local_addr().unwrap());
    let state = Arc::new(Mutex::new((503, Vec::new())));
    let shared = state.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let lengths: Vec<u64> = head
                .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .collect();
            let body = serde_json::from_reader(stream.by_ref().take(lengths.iter().sum()));
            let (status, accepted) = &mut *shared.lock().unwrap();
            accepted.extend::<Option<Value>>(body.ok().filter(|_| *status == 200));
            _ = write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n");
        }
    });
    (url, state)
}

#[test]
fn a_servers_source_goes_quiet_and_its_webhook_hears_of_it_after_a_crash() {
    let (url, receiver) = receiver();
    // It takes connections, and never answers.
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::new();
    let config = format!(
        r#"public_url = "https://skyline.example/"
        {CLUSTER}
        [[sources]]
        name = "accounting"
        command = ["cat", "runs.csv"]
        every = "50ms"
        quiet_after = "1s"
        read = {{ timezone = "Europe/London" }}

        [[webhooks]]
        url = "http://{}/T0KEN"

        [[webhooks]]
        name = "chat"
        url = "{url}"
        secret = "S3CRET"
        events = ["source_quiet", "source_back"]"#,
        deaf.local_addr().unwrap()
    );
    site.write("cluster.toml", config);
    let server = site.serve(&[]);
    eventually("a delivery fails", || server.get("webhooks")["items"][1]["error"].is_string());
    let metrics = server.text("/metrics");
    assert!(metrics.contains("skyline_source_quiet{source=\"accounting\"} 1"));
    assert!(metrics.contains("skyline_webhook_waiting_events{webhook=\"chat\"} 1"));
    let mut shown = metrics + &site.text(&["webhooks"]) + &server.log();
    assert!(shown.contains("webhook chat failed: it answered 503"));

    receiver.lock().unwrap().0 = 200;
    site.write("runs.csv", history("a", 1));
    let server = site.serve(&[]);
    eventually("both arrive", || receiver.lock().unwrap().1.len() >= 2);
    let bodies = json!(receiver.lock().unwrap().1[..2]);
    assert_eq!(each(&bodies, "kind"), json!(["source_quiet", "source_back"]));
    assert_eq!(bodies[0]["link"], "https://skyline.example/");
    assert_eq!(site.json(&["runs"])[0]["jobs"][0]["timezone"], "Europe/London");

    shown += &server.log();
    for file in ["skyline.db", "skyline.db-wal"] {
        shown += &String::from_utf8_lossy(&std::fs::read(site.path(file)).unwrap_or_default());
    }
    assert!(!shown.contains("T0KEN") && !shown.contains("S3CRET"));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn polling_slurm_shows_a_job_while_it_runs_and_then_its_end() {
    let columns = "JobID,JobName,User,Partition,State,Submit,Eligible,Start,End,Elapsed,AllocTRES";
    let watch = |site: &Site, output: &[&str]| {
        let sacct = ["sacct", "--allusers", "--duplicates", "--starttime", "now-{seconds}"];
        let options = ["import", "--watch", "--every", "500ms", "--"];
        site.spawn(&[&options[..], &sacct, &["--name", "watched"], output].concat())
    };
    let sites = [Site::new(), Site::new()];
    let _watchers =
        [watch(&sites[0], &["--parsable2", "--format", columns]), watch(&sites[1], &["--json"])];
    for site in &sites {
        eventually("a poll ends", || site.json(&["sources"])[0]["polled"].is_string());
        assert_eq!(site.json(&["sources"])[0]["error"], Value::Null, "no jobs are no error");
    }
    let job = "until [ -e done ]; do sleep 0.2; done";
    stdout(&mut shell(&sites[0], &format!("sbatch --job-name watched --time 5 --wrap '{job}'")));
    for status in ["incomplete", "succeeded"] {
        for site in &sites {
            eventually(status, || each(&site.json(&["runs"]), "status") == json!([status]));
        }
        sites[0].write("done", "");
    }
}

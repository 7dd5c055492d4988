//! What imports do to a history that is already there.

use serde_json::{Value, json};

use crate::harness::{Site, each, fixture, history};

/// Added, updated, unchanged and skipped.
fn counts(report: &Value) -> [u64; 4] {
    ["added", "updated", "unchanged", "skipped"].map(|count| report[count].as_u64().unwrap())
}

#[test]
fn importing_a_folder_again_changes_nothing() {
    let site = Site::new();
    let import = || site.json(&["import", &fixture("logs"), &fixture("spark")]);
    let first = import();
    // Three files are not logs, and none stops the rest.
    assert_eq!(counts(&first), [17, 0, 0, 3], "{first}");
    let runs = site.json(&["runs"]);
    assert_eq!((counts(&import()), site.json(&["runs"])), ([0, 0, 17, 3], runs));
    assert!(
        !std::fs::read(site.path("skyline.db"))
            .unwrap()
            .windows(9)
            .any(|bytes| bytes == b"swordfish")
    );
}

#[test]
fn a_bad_line_is_reported_with_its_file_and_a_corrected_one_updates() {
    let site = Site::new();
    site.write("etl.csv", history("etl", 2) + "etl,4,soon,9,1,1024,1");
    let report = site.json(&["import", "etl.csv"]);
    assert_eq!(
        (counts(&report), &report["reasons"][0]["file"], &report["reasons"][0]["line"]),
        ([3, 0, 0, 1], &json!("etl.csv"), &json!(5))
    );

    site.write("etl.csv", history("etl", 2).replacen(",2,1024", ",3,1024", 1));
    let piped = site
        .command(&["import", "-", "--json"])
        .stdin(std::fs::File::open(site.path("etl.csv")).unwrap())
        .output();
    assert_eq!(counts(&serde_json::from_slice(&piped.unwrap().stdout).unwrap()), [0, 1, 2, 0]);
}

#[test]
fn later_imports_complete_a_job_in_any_order() {
    let log = std::fs::read_to_string(fixture("logs/resourcemanager.log")).unwrap();
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let whole = Site::new();
    whole.json(&["import", &fixture("logs/resourcemanager.log")]);
    for order in [[0, 1, 2], [2, 0, 1], [1, 2, 0]] {
        let site = Site::new();
        for part in order {
            assert!(
                site.json(&["runs"])
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|run| run["status"] == "incomplete")
            );
            site.write("part.log", lines.chunks(7).nth(part).unwrap().concat());
            site.json(&["import", "part.log"]);
        }
        assert_eq!(site.json(&["runs"]), whole.json(&["runs"]), "{order:?}");
        assert_eq!(counts(&site.json(&["import", "part.log"])), [0, 0, 1, 0]);
    }
}

#[test]
fn a_job_in_two_sources_is_one_job_from_the_more_exact() {
    let (own, exact) =
        (fixture("logs/job_1772400000000_0001.jhist"), fixture("logs/resourcemanager.log"));
    let [first, second] = [[&own, &exact], [&exact, &own]].map(|order| {
        let site = Site::new();
        order.iter().for_each(|log| drop(site.json(&["import", log])));
        let runs = site.json(&["runs"]);
        assert_eq!(counts(&site.json(&["import", &own, "--cluster", "other"])), [1, 0, 0, 0]);
        runs
    });
    assert_eq!(first, second);
    assert_eq!(
        (each(&first[0]["jobs"], "source"), each(&first[0]["jobs"], "input_bytes")),
        (json!(["yarn-rm"]), json!([5e6]))
    );
}

#[test]
fn rules_can_be_previewed_and_changed_without_the_logs() {
    let site = Site::new();
    let rows = ["load_eu_0301", "load_us_0301", "load_eu_0302"].iter().zip(1..);
    let rows =
        rows.map(|(name, id)| format!("{id}|{name}|2026-03-0{id}T02:00:00|10:00|cpu=1,mem=1G\n"));
    site.write(
        "sacct.txt",
        format!("JobID|JobName|Start|Elapsed|AllocTRES\n{}", rows.collect::<String>()),
    );
    site.write("named.csv", history("load_x_1", 1));
    let rule = r"^(?<pipeline>load)_\w+_(?<run>\d+)$";
    let pipelines = || each(&site.json(&["pipelines"]), "pipeline");

    let preview = site.json(&["import", "sacct.txt", "--rule", rule, "--dry-run"]);
    assert_eq!(
        preview["pipelines"],
        json!([{"pipeline": "load", "runs": 2, "jobs": 3, "example": "load_eu_0301"}])
    );
    assert_eq!((pipelines(), site.json(&["rules"])), (json!([]), json!([])));

    site.json(&["import", "sacct.txt", "named.csv"]);
    assert_eq!(pipelines(), json!(["load_eu", "load_us", "load_x_1"]));
    assert_eq!(site.json(&["regroup", "--rule", rule])["moved"], 3);
    assert_eq!(counts(&site.json(&["import", "sacct.txt"])), [0, 0, 3, 0]);
    assert_eq!(
        (pipelines(), each(&site.json(&["runs", "load"]), "run")),
        (json!(["load", "load_x_1"]), json!(["0301", "0302"]))
    );
    site.json(&["regroup", "--no-rules"]);
    assert_eq!(pipelines(), json!(["load_eu", "load_us", "load_x_1"]));
}

#[test]
fn an_upload_past_the_limit_is_refused_before_it_is_sent() {
    use std::io::{BufRead, BufReader, Write};
    let site = Site::new();
    let server = site.serve(&[]);
    let mut stream =
        std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream
        .write_all(
            b"POST /api/v1/logs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99000000000\r\n\r\n",
        )
        .unwrap();
    assert!(BufReader::new(stream).lines().next().unwrap().unwrap().contains("413"));
}

#[test]
fn an_export_is_the_same_jobs_as_the_logs_that_it_came_from() {
    let (site, copy, log) = (Site::new(), Site::new(), fixture("logs/sacct.txt"));
    site.json(&["import", &log]);
    site.json(&["exclude", "fold", "902"]);
    let export = site.json(&["runs"]);
    copy.write("runs.json", export.to_string());
    assert_eq!(counts(&copy.json(&["import", "runs.json"])), [3, 0, 0, 0]);
    assert_eq!(
        (counts(&copy.json(&["import", &log])), copy.json(&["runs"])),
        ([0, 0, 3, 0], export)
    );
    assert_eq!(copy.json(&["regroup", "--rule", "(?<pipeline>.)"])["moved"], 3);
}

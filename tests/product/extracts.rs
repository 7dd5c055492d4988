//! `skyline extract`, alone and under Spark.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Site, fixture};

/// Every format, two logs that were rolled in the middle of a job, and a bad line.
fn site_with_logs() -> Site {
    let site = Site::new();
    let copied =
        Command::new("cp").args(["-R", &fixture("logs")]).arg(site.path("my logs")).status();
    assert!(copied.unwrap().success());
    // It tells of the same job as the other, but differently, so which is kept depends on order.
    std::fs::remove_file(site.path("my logs/binary.jhist")).unwrap();
    site.write("my logs/bad.csv", crate::harness::history("etl", 1) + "etl,4,x,y,1,1,1\n");
    let spark = ["my logs/eventlog_v2_a/events_1_a", "my logs/eventlog_v2_a/events_2_a"];
    let yarn = ["my logs/resourcemanager.log.1", "my logs/resourcemanager.log"];
    for (whole, parts) in [("spark/events", spark), ("logs/resourcemanager.log", yarn)] {
        let log = std::fs::read_to_string(fixture(whole)).unwrap();
        let (first, second) = log.split_at(log[..log.len() / 2].rfind('\n').unwrap() + 1);
        site.write(parts[0], first);
        site.write(parts[1], second);
    }
    site
}

/// What an import counts, and the history that it leaves.
fn imported(site: &Site, path: &str) -> (Value, Value) {
    let db = format!("{path}.db");
    let report = site.json(&["import", path, "--db", &db]);
    (json!([report["added"], report["skipped"]]), site.json(&["runs", "--db", &db]))
}

#[test]
fn an_extract_imports_as_its_logs_do() {
    let site = site_with_logs();
    site.text(&["extract", "my logs", "--output", "all.gz"]);
    assert!(!site.path("skyline.db").exists());
    let direct = imported(&site, "my logs");
    assert_eq!(imported(&site, "all.gz"), direct);
    let again = site.json(&["import", "all.gz", "--db", "my logs.db"]);
    assert_eq!((&again["added"], &again["updated"]), (&json!(0), &json!(0)));
    assert!(again["reasons"].to_string().contains("bad.csv, line 5"), "{again}");
}

#[test]
fn an_extract_replaces_nothing_but_an_earlier_extract() {
    let site = site_with_logs();
    std::os::unix::fs::symlink("all.gz", site.path("link")).unwrap();
    for _ in 0..2 {
        site.text(&["extract", "my logs", "--output", "all.gz"]);
    }
    for path in ["my logs/bad.csv", "link", "my logs"] {
        assert!(site.error(&["extract", "my logs", "--output", path]).contains("left alone"));
    }
    let report = site.json(&["import", "all.gz", "--timezone", "Asia/Tokyo"]);
    assert!(report["warnings"].to_string().contains("do not apply to an extract"), "{report}");
}

#[test]
fn an_edited_extract_loses_only_its_bad_lines() {
    let site = site_with_logs();
    let extract = site.text(&["extract", "my logs"]);
    let mut lines: Vec<_> =
        extract.lines().filter(|line| line.contains("found")).map(String::from).collect();
    let part = lines.iter().find(|line| line.contains("last_seen")).unwrap().clone();
    let huge = regex::Regex::new(r#""last_seen":\d+"#)
        .unwrap()
        .replace(&part, r#""last_seen":9223372036854775807"#);
    lines.extend([huge.into(), part.replace("extract\":1", "extract\":2"), part[..90].into()]);
    site.write("edited", lines.join("\r\n"));
    let (counts, runs) = imported(&site, "edited");
    assert_eq!((&counts[1], runs), (&json!(3), imported(&site, "my logs").1));
}

#[test]
fn an_extract_of_the_first_version_still_imports() {
    let site = Site::new();
    let report = site.json(&["import", &fixture("formats/extract-1.gz")]);
    assert_eq!((&report["added"], &report["skipped"]), (&json!(16), &json!(0)));
}

#[test]
#[ignore = "needs Java, and a python3 with pyspark"]
fn the_spark_job_gives_the_same_history_as_a_direct_import() {
    let site = site_with_logs();
    let job = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/spark_extract.py");
    let output = Command::new("python3")
        .args([job, "--skyline", env!("CARGO_BIN_EXE_skyline"), "my logs", "extracts"])
        .envs([("SPARK_LOCAL_IP", "127.0.0.1"), ("PYSPARK_SUBMIT_ARGS", SUBMIT)])
        .current_dir(site.path(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(imported(&site, "extracts"), imported(&site, "my logs"));
}

const SUBMIT: &str = "--master local[2] --conf spark.ui.enabled=false pyspark-shell";

//! Calibrated estimates, as they are stored, renewed, overridden and backtested.

use serde_json::{Value, json};

use crate::harness::{Site, each, fixture};

fn with_demo_history() -> Site {
    let site = Site::new();
    site.json(&["import", &fixture("history.csv")]);
    site
}

/// A run of `finance-report` that is far longer than any other.
fn long_run(day: u32) -> String {
    format!(
        "pipeline,run,start,end,memory_mb,vcores\nfinance-report,long-{day},2026-04-{day:02} 06:30,2026-04-{day:02} 08:00,16384,4"
    )
}

fn length(estimate: &Value) -> i64 {
    estimate["skyline"].as_array().unwrap().last().unwrap()["at_ms"].as_i64().unwrap()
}

/// The row of each stored estimate. Storing one again gives it a new row.
fn stored(site: &Site) -> Vec<i64> {
    let database = rusqlite::Connection::open(site.path("skyline.db")).unwrap();
    let mut rows = database.prepare("SELECT id FROM estimates ORDER BY id").unwrap();
    rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn an_estimate_carries_its_evidence() {
    let site = with_demo_history();
    let all = site.json(&["estimate", "--all"]);
    assert_eq!(each(&all, "model"), json!(["tuned-lp", "rectangle", "rectangle", "tuned-lp"]));
    assert_eq!(each(&all, "confidence"), json!([0.95, 0.95, 0.95, 0.95]));
    let evidence = &all[3]["evidence"];
    assert_eq!(
        (evidence["runs"].as_array().unwrap().len(), &evidence["unseen"]["runs"]),
        (27, &json!(25))
    );
    assert!(
        evidence["saving"].as_f64() > Some(0.3)
            && evidence["reserved_over_used"].as_f64() > Some(1.0),
        "{evidence}"
    );
    assert!(
        site.text(&["estimate", "nightly-etl"])
            .contains("95% of runs end within it, slowed by at most 1.25 times")
    );

    let bold = site.json(&["estimate", "finance-report", "--confidence", "0.8"]);
    let rash = site.json(&["estimate", "finance-report", "--confidence", "0.999"]);
    assert!(length(&bold) < length(&all[1]) && length(&all[1]) < length(&rash));
    assert!(
        rash["confidence"].is_null() && rash["warnings"][0].as_str().unwrap().contains("too short")
    );
}

#[test]
fn simultaneous_requests_solve_once_and_a_new_run_renews_only_its_pipeline() {
    let site = with_demo_history();
    let server = site.serve(&[]);
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| server.get("pipelines/nightly-etl/estimate")))
    });
    assert_eq!(stored(&site), [1]);

    server.get("estimates");
    server.upload(long_run(1));
    server.get("estimates");
    assert_eq!(stored(&site), [1, 2, 4, 5]);
}

#[test]
fn a_user_can_exclude_runs_and_pin_an_estimate() {
    let site = with_demo_history();
    let estimate = || site.json(&["estimate", "finance-report"]);
    let before = site.json(&["pin", "finance-report"]);
    for day in [1, 2, 3] {
        site.write("long.csv", long_run(day));
        site.json(&["import", "long.csv"]);
    }
    let after = estimate();
    assert_eq!((&after["skyline"], &after["pinned"]), (&before["skyline"], &json!(true)));
    assert_eq!((&before["confidence"], &after["confidence"]), (&json!(0.95), &Value::Null));
    let booked = site.json(&[
        "reserve",
        "finance-report",
        "--deadline",
        "9h",
        "--config",
        &fixture("cluster.toml"),
    ]);
    assert_eq!(booked["skyline"], before["skyline"]);

    site.json(&["pin", "finance-report", "--undo"]);
    assert!(length(&estimate()) >= 5_400_000);
    for run in ["long-1", "long-2", "long-3"] {
        site.json(&["exclude", "finance-report", run]);
    }
    assert_eq!(estimate()["skyline"], before["skyline"]);
}

#[test]
fn a_backtest_compares_with_simple_rules() {
    let site = with_demo_history();
    let backtest = site.json(&["backtest", "nightly-etl"]);
    assert_eq!(
        (&backtest["runs"], each(&backtest["pipelines"], "pipeline")),
        (&json!(22), json!(["nightly-etl"]))
    );
    // The first five runs are only learnt from.
    assert_eq!(backtest["from"], "2026-03-07T02:00:02Z");
    site.text(&["backtest", "nightly-etl", "--report", "backtest.html"]);
    let report = std::fs::read_to_string(site.path("backtest.html")).unwrap();
    assert!(report.contains("7 Mar 2026, 02:00 to 29 Mar 2026, 02:37 (UTC)"));
    let rules = &backtest["rules"];
    assert_eq!(
        each(rules, "rule"),
        json!(["skyline", "bare-lp", "peak-rectangle", "pointwise-quantile", "last-run"])
    );
    assert!(
        rules[0]["on_time"].as_f64() >= Some(0.9) && rules[0]["saving"].as_f64() > Some(0.2),
        "{rules}"
    );
}

//! `skyline simulate`.

use crate::harness::{Site, each, fixture};

#[test]
fn logs_and_the_stored_history_replay_alike_and_nothing_is_stored() {
    let (site, history) = (Site::new(), fixture("history.csv"));
    let flags = ["--load", "0.3", "--failures", "3", "--replicas", "2", "--last", "5", "--json"];
    let from_logs = site.text(&[&["simulate", &history], &flags[..]].concat());
    assert!(!site.path("skyline.db").exists());
    site.text(&["import", &history]);
    let server = site.serve(&[]);
    assert_eq!(site.text(&[&["simulate"], &flags[..]].concat()), from_logs);
    drop(server);

    let found: serde_json::Value = serde_json::from_str(&from_logs).unwrap();
    assert_eq!(
        each(&found["policies"], "policy"),
        serde_json::json!(["none", "peak", "skyline", "priority"])
    );
    let skyline = &found["policies"][2];
    assert!(skyline["runs"].as_u64() > skyline["missed"].as_u64(), "{skyline}");
    assert!(
        skyline["utilisation"].as_f64() > Some(0.0)
            && skyline["locality"]["node_local"].is_number()
    );
}

#[test]
fn the_cluster_that_is_tried_does_not_become_the_real_one() {
    let site = Site::new();
    site.write("a.csv", crate::harness::history("etl", 2));
    site.text(&["import", "a.csv"]);
    site.text(&["reserve", "etl", "--deadline", "1d", "--config", "cluster.toml"]);
    site.write("what-if.toml", crate::harness::CLUSTER.replace("count = 2", "count = 7"));
    let shown = site.text(&["simulate", "--config", "what-if.toml", "--deadline", "etl=2h"]);
    assert!(shown.contains("on 7 nodes") && shown.contains("Deadlines missed"), "{shown}");
    assert_eq!(site.json(&["nodes"]).as_array().unwrap().len(), 2);

    assert!(site.error(&["simulate", "--load", "70"]).contains("like 0.7"));
    assert!(site.error(&["simulate", "--to", "1970-01-01T00:00:00Z"]).contains("no run"));
}

#[test]
fn the_policies_differ_on_the_readmes_example() {
    let (log, config) = (fixture("crowded.csv"), fixture("cluster.toml"));
    let found = Site::new().json(&["simulate", &log, "--config", &config]);
    let figure = |policy: usize, name: &str| found["policies"][policy][name].as_f64().unwrap();
    assert!(figure(0, "missed") > 10.0 && figure(2, "missed") == 0.0, "{found}");
    assert!(figure(2, "refused") < figure(1, "refused"));
}

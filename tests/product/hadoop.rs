//! The routes of Hadoop's estimator, and its settings.

use serde_json::{Value, json};

use crate::harness::{Site, fixture};

const HISTORY: &str = "/resourceestimator/skylinestore/history";

fn properties(pairs: &[(&str, &str)]) -> String {
    let property = |(name, value): &(&str, &str)| {
        format!("<property><name>resourceestimator.{name}</name><value>{value}</value></property>")
    };
    format!(
        "<?xml version=\"1.0\"?>\n<configuration>{}</configuration>",
        pairs.iter().map(property).collect::<String>()
    )
}

#[test]
fn history_has_hadoops_shape_and_counts_from_the_submission() {
    let site = Site::new();
    let server = site.serve(&["--log-root", &fixture("logs")]);
    assert_eq!(
        (server.get(&format!("{HISTORY}/*/*")), server.get(&format!("{HISTORY}/x/*"))),
        (json!({}), Value::Null)
    );
    assert_eq!(
        server.send("POST", "/resourceestimator/translator/wrapped-rm.txt", &[], b"").0,
        204
    );

    let containers = |count: u64| json!({"memory": 3072 * count, "vcores": 2 * count});
    let job = json!({
        "jobId": "application_1772400000000_0007",
        "jobInputDataSize": 0.0,
        "jobSubmissionTime": 1_772_416_800_000_u64,
        "jobFinishTime": 1_772_416_900_000_u64,
        "containerSpec": containers(1),
        "skylineList": {
            "resourceAllocation": {
                "2": containers(1),
                "30": containers(2),
                "90": containers(1),
                "100": containers(0),
            },
        },
    });
    for id in ["order-sync/41", "order-sync/*", "*/*"] {
        assert_eq!(
            server.get(&format!("{HISTORY}/{id}")),
            json!([[{"pipelineId": "order-sync", "runId": "41"}, [job]]])
        );
    }
    assert_eq!(server.delete(&format!("{HISTORY}/order-sync/41")), 204);
    assert_eq!(server.get(&format!("{HISTORY}/order-sync/41")), Value::Null);
}

#[test]
fn the_translator_reads_only_below_the_log_root() {
    let site = Site::new();
    let log = std::fs::read(fixture("logs/native.txt")).unwrap();
    site.write("outside.txt", &log);
    site.write("root/deep/inside.txt", &log);
    #[cfg(unix)]
    std::os::unix::fs::symlink(site.path("outside.txt"), site.path("root/link.txt")).unwrap();
    let translate = |server: &crate::harness::Server, path: &str| {
        server
            .send(
                "POST",
                &format!("/resourceestimator/translator/{}", path.replace('/', "%2F")),
                &[],
                b"",
            )
            .0
    };
    assert_eq!(translate(&site.serve(&[]), "outside.txt"), 403);
    let server = site.serve(&["--log-root", "root"]);
    let absolute = site.path("outside.txt").display().to_string();
    assert_eq!(
        ["../outside.txt", &absolute, "missing.txt", "deep/inside.txt"]
            .map(|path| translate(&server, path)),
        [403, 403, 404, 204]
    );
    #[cfg(unix)]
    assert_eq!(translate(&server, "link.txt"), 403);
}

#[test]
fn hadoops_config_file_sets_the_estimator() {
    let site = Site::new();
    site.json(&["import", &fixture("logs/native.txt")]);
    site.write(
        "hadoop.xml",
        properties(&[
            ("timeInterval", " 10 "),
            ("solver.lp.alpha", "0.9"),
            ("store.provider", "some.JavaClass"),
        ]),
    );
    let server = site.serve(&["--config", "hadoop.xml"]);
    assert_eq!(server.get("/resourceestimator/skylinestore/estimation/scoring"), Value::Null);
    let containers = |count: u64| json!({"memory": 1024 * count, "vcores": count});
    assert_eq!(
        server.get("/resourceestimator/estimator/scoring")["resourceAllocation"],
        json!({"0": containers(1), "10": containers(6), "20": containers(1), "30": containers(0)})
    );
    drop(server);

    site.write("hadoop.xml", properties(&[("solver.lp.minJobRuns", "4")]));
    assert!(site.error(&["estimate", "scoring", "--config", "hadoop.xml"]).contains("needs 4"));
    site.write("hadoop.xml", properties(&[("solver.lp.beta", "low")]));
    assert!(
        site.error(&["runs", "--config", "hadoop.xml"])
            .contains("resourceestimator.solver.lp.beta cannot be \"low\"")
    );
}

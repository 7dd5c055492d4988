//! Queues, nodes and metrics from outside.

use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Server, Site, each, eventually, slots};

const TREE: &str = r#"
nodes = [
    { name = "worker", count = 2, rack = "/r", resources = { memory_mb = 4096, vcores = 4 } },
    { name = "gpu", label = "fast", resources = { memory_mb = 4096, vcores = 4, gpu = 2 } },
]

[queues]
prod = { capacity = 50, max_capacity = 75 }
etl = { parent = "prod", capacity = 100 }
adhoc = { capacity = 50 }
"#;

const AWKWARD: &str = "a\"b\\c\nd";

/// Application 1 is at its queue's maximum, 2 has a GPU, and 3 was killed.
fn busy() -> (Site, Server) {
    let site = Site::new();
    site.write("cluster.toml", TREE);
    let server = site.serve(&[]);
    let gpu =
        json!([{"containers": 1, "label": "fast", "hosts": ["gpu"], "resources": {"gpu": 1}}]);
    for (queue, user, requests) in
        [("etl", "ann", slots(7)), ("etl", AWKWARD, gpu), ("adhoc", "ann", slots(1))]
    {
        server.create(
            "applications",
            &json!({"name": "x", "queue": queue, "user": user, "requests": requests}),
        );
    }
    site.json(&["finish", "3", "--status", "killed"]);
    (site, server)
}

#[test]
fn explain_and_the_metrics_agree_on_a_queue_at_its_maximum() {
    let (site, server) = busy();
    assert_eq!(
        site.text(&["explain", "1"]),
        "Application 1 is running, and waits for:\n  1 × (1 GiB, 1 vcore): \
         queue \"prod\" uses 6 GiB, 6 vcores of its maximum of 6 GiB, 6 vcores\n"
    );
    assert_eq!(
        server.get("applications/3/explain"),
        json!({"id": 3, "state": "killed", "waiting": []})
    );
    let prod = site.json(&["queues", "prod"]);
    assert_eq!(
        prod["allocated"],
        json!({"containers": 7, "resources": {"memory_mb": 6144, "vcores": 6, "gpu": 1}})
    );
    assert_eq!(each(&prod["partitions"], "label"), json!([null, "fast"]));
    assert_eq!(prod["users"][1]["pending"]["containers"], 1);
    assert_eq!(
        each(&site.json(&["applications", "--user", "ann", "--state", "running"]), "id"),
        json!([1])
    );
}

#[test]
fn a_reload_takes_a_good_config_and_keeps_the_old_one_otherwise() {
    let (site, server) = busy();
    for (config, complaint) in [
        (TREE.replace("max_capacity", "max"), "line 8"),
        (TREE.replace("etl =", "etl2 ="), "application 1"),
        (TREE.replace(r#"parent = "prod""#, r#"parent = "etl""#), "loop"),
        (TREE.replace("adhoc = { capacity = 50", "adhoc = { capacity = 60"), "add up to 110"),
    ] {
        site.write("cluster.toml", config);
        let error = site.error(&["reload"]);
        assert!(error.contains(complaint) && server.held(&json!(1)) == 6, "{error}");
    }
    site.write("cluster.toml", TREE.replace("75", "100"));
    server.process.signal(Signal::SIGHUP);
    eventually("the new maximum applies", || server.held(&json!(1)) == 7);

    assert_eq!(site.json(&["drain", "worker-2"])["state"], "draining");
    drop(server);
    assert_eq!(each(&site.json(&["nodes"]), "state"), json!(["active", "active", "draining"]));
}

/// `.ci/run` sets `PROMTOOL`. Without it, only the samples are checked.
#[test]
fn prometheus_gets_every_level_in_base_units() {
    let (_site, server) = busy();
    let text = server.text("/metrics");
    for sample in [
        r#"skyline_queue_allocated_memory_bytes{queue="root",partition=""} 6442450944"#,
        r#"skyline_queue_pending_containers{queue="prod",partition=""} 1"#,
        r#"skyline_queue_applications_finished_total{queue="adhoc",partition="",status="killed"} 1"#,
        r#"skyline_queue_containers_allocated_total{queue="etl",partition="fast",locality="node_local"} 1"#,
        r#"skyline_user_allocated_resources{queue="etl",partition="fast",user="a\"b\\c\nd",resource="gpu"} 1"#,
        r#"skyline_cluster_nodes{state="active"} 3"#,
    ] {
        assert!(text.lines().any(|line| line == sample), "{sample}\n{text}");
    }
    if let Some(promtool) = std::env::var_os("PROMTOOL") {
        let mut check = Command::new(promtool)
            .args(["check", "metrics"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        check.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(check.wait().unwrap().success());
    }
}

#[test]
fn yarns_routes_show_the_same_cluster() {
    let (_site, server) = busy();
    let get = |path: &str| server.get(&format!("/ws/v1/cluster/{path}"));
    let fields = |value: &Value, names: &str| {
        names.split(' ').map(|name| value[name].clone()).collect::<Value>()
    };
    assert_eq!(
        fields(
            &get("metrics")["clusterMetrics"],
            "appsSubmitted appsRunning appsKilled allocatedMB availableMB totalMB containersPending activeNodes"
        ),
        json!([3, 2, 1, 6144, 6144, 12288, 1, 3])
    );
    let prod = &get("scheduler")["scheduler"]["schedulerInfo"]["queues"]["queue"][1];
    assert_eq!(
        fields(
            &prod["queues"]["queue"][0],
            "queueName capacity absoluteCapacity usedCapacity absoluteMaxCapacity numApplications"
        ),
        json!(["etl", 100.0, 50.0, 150.0, 75.0, 2])
    );
    assert_eq!(
        each(&get("nodes?states=running")["nodes"]["node"], "usedMemoryMB"),
        json!([0, 4096, 2048])
    );

    let id = format!("application_{}_0003", server.get("/cluster")["clusterInfo"]["id"]);
    assert_eq!(each(&get("apps?states=killed,FAILED&user=ann")["apps"]["app"], "id"), json!([id]));
    assert_eq!(get(&format!("apps/{id}/state")), json!({"state": "KILLED"}));
    assert_eq!(
        each(&get("apps?limit=2&queue=etl")["apps"]["app"], "runningContainers"),
        json!([1, 6])
    );
    assert_eq!(get("apps?finalStatus=SUCCEEDED"), json!({"apps": {}}));
    let count = |query: &str| get(&format!("apps?{query}"))["apps"]["app"].as_array().map(Vec::len);
    assert_eq!(count("queue=&limit=&states=&startedTimeEnd="), Some(3));
    assert_eq!((count("queue=root.prod.etl"), count("name=nope")), (count("queue=etl"), None));
    assert_eq!(count("states=KILLED&states=RUNNING&limit=3&limit=1"), Some(3));
    for (path, exception) in [
        ("apps?queue=nope", "BadRequestException"),
        ("apps?states=busy", "BadRequestException"),
        ("apps/application_1_1", "NotFoundException"),
    ] {
        let (_, body) = server.send("GET", &format!("/ws/v1/cluster/{path}"), &[], b"");
        assert_eq!(body["RemoteException"]["exception"], exception);
    }
}

//! The walk-through of docs/airflow.md, on a real Airflow with our package installed.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::clusters::stdout;
use crate::harness::{Site, each};

fn installed(program: &str) -> String {
    format!("{}/{program}", std::env::var("AIRFLOW_BIN").expect("run it under tests/airflow.sh"))
}

/// Runs a DAG whose tasks know of Skyline at `server`. Gives whether it succeeded, and its log.
fn run_dag(dag: &str, server: &str) -> (bool, String) {
    let mut airflow = Command::new(installed("airflow"));
    let output =
        airflow.args(["dags", "test", dag]).env("SKYLINE_SERVER", server).output().unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

fn newest_run(site: &Site, dag: &str) -> Value {
    let runs = site.json(&["runs", dag]).as_array().unwrap().clone();
    runs.into_iter().max_by_key(|run| run["submit_ms"].as_i64()).unwrap()
}

fn task<'a>(run: &'a Value, id: &str) -> &'a Value {
    run["jobs"].as_array().unwrap().iter().find(|job| job["job"] == id).expect(id)
}

#[test]
#[ignore = "needs tests/airflow.sh"]
fn a_dag_is_imported_reports_itself_is_sized_and_runs_while_skyline_is_down() {
    let site = Site::new();
    let (export, url) =
        (installed("skyline-airflow-export"), std::env::var("AIRFLOW_URL").unwrap());
    let watch = ["import", "--watch", "--once", "--name", "airflow", "--"];
    let poll = || site.text(&[&watch[..], &[&export, &url, "--since", "{since}"]].concat());

    // Skyline is down: whatever connects is hung up on.
    let broken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = broken.local_addr().unwrap().to_string();
    std::thread::spawn(move || broken.incoming().for_each(drop));
    let (succeeded, log) = run_dag("nightly_report", &address);
    assert!(succeeded && log.contains("sorting in 4096 MB"), "{log}");
    assert!(log.contains("No size from Skyline") && log.contains("Not reported to Skyline"));

    // Airflow's own record fills the gap, without sizes.
    let server = site.serve(&[]);
    assert!(!run_dag("states", &server.url).0);
    poll();
    let run = newest_run(&site, "nightly_report");
    assert_eq!((&run["status"], run["jobs"].as_array().unwrap().len()), (&json!("succeeded"), 4));
    assert_eq!(task(&run, "publish")["details"]["after"], r#"["check","transform"]"#);
    assert_eq!(each(&task(&run, "check")["attempts"], "status"), json!(["failed", "succeeded"]));
    assert_eq!(task(&run, "transform")["containers"][0]["size"]["memory_mb"], 0);
    let run = newest_run(&site, "states");
    let statuses = ["not_chosen", "load", "load[2]", "publish"].map(|id| &task(&run, id)["status"]);
    assert_eq!(statuses, ["succeeded", "succeeded", "failed", "killed"]);
    let causes = ["slow", "hungry", "load[2]"].map(|id| &task(&run, id)["attempts"][0]["cause"]);
    assert_eq!(json!(causes), json!(["timeout", "out_of_memory", null]));

    // Each of the five tries reports its start and its end, as those two did.
    for runs in 1..=2 {
        let (succeeded, log) = run_dag("nightly_report", &server.url);
        assert!(succeeded && !log.contains("Not reported"), "{log}");
        let actions = each(&site.json(&["audit"]), "action");
        assert_eq!(
            actions.as_array().unwrap().iter().filter(|did| *did == "import").count(),
            4 + 10 * runs
        );
    }
    let reported = newest_run(&site, "nightly_report");
    assert_eq!(task(&reported, "publish")["details"]["after"], r#"["check","transform"]"#);
    poll();
    let peak = |run: &Value| task(run, "transform")["peak_memory_mb"].as_u64().unwrap();
    assert_eq!(peak(&newest_run(&site, "nightly_report")), peak(&reported), "a poll keeps it");

    let advice = &site.json(&["recommend", "nightly_report"])["containers"][0];
    let memory = advice["recommended"]["memory_mb"].as_u64().unwrap();
    assert!(advice["step"] == "transform" && (peak(&reported)..2048).contains(&memory), "{advice}");
    println!("{}", site.text(&["recommend", "nightly_report"]));
    let retry = "import types, skyline_airflow as s\n\
        ti = types.SimpleNamespace(dag_id='nightly_report', run_id='r', task_id='transform', \
        map_index=-1, try_number=2)\n\
        print(s.size(ti, memory_mb=4096, vcores=2).memory_mb)";
    let mut python = Command::new(installed("python"));
    assert_eq!(
        stdout(python.args(["-c", retry]).env("SKYLINE_SERVER", &server.url)).trim(),
        "4096"
    );

    let (succeeded, log) = run_dag("nightly_report", &server.url);
    assert!(succeeded && log.contains(&format!("sorting in {memory} MB")), "{log}");
    let run = newest_run(&site, "nightly_report");
    assert_eq!(task(&run, "transform")["containers"][0]["size"]["memory_mb"], memory);
}

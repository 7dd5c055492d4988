//! The loop with Nextflow: run, import the trace, export a config, and run with it.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Site, each, fixture};

/// Oldest first.
fn runs(site: &Site) -> Vec<Value> {
    let mut runs = site.json(&["runs"]).as_array().unwrap().clone();
    runs.sort_by_key(|run| run["submit_ms"].as_i64());
    runs
}

fn tasks<'a>(run: &'a Value, step: &'a str) -> impl Iterator<Item = &'a Value> {
    run["jobs"].as_array().unwrap().iter().filter(move |job| job["step"] == step)
}

#[test]
fn a_resumed_run_repeats_no_allocation_in_whatever_order_the_traces_come() {
    let [first, resumed] = ["raw", "resumed"].map(|name| fixture(&format!("nextflow/{name}.csv")));
    let history = |traces: [&str; 2]| {
        let site = Site::new();
        traces.iter().for_each(|trace| _ = site.text(&["import", trace]));
        let again = site.json(&["import", traces[0], traces[1]]);
        assert_eq!((&again["added"], &again["updated"]), (&json!(0), &json!(0)));
        runs(&site)
    };
    let runs = history([&first, &resumed]);
    assert_eq!(history([&resumed, &first]), runs);
    assert_eq!((runs.len(), &runs[0]["pipeline"]), (2, &runs[1]["pipeline"]));
    let ran =
        runs[1]["jobs"].as_array().unwrap().iter().filter(|job| job["containers"] != json!([]));
    assert_eq!(ran.map(|job| &job["step"]).collect::<Vec<_>>(), ["NOTIFY"]);
    assert_eq!(tasks(&runs[0], "READS:COUNT").count(), 2);
}

#[test]
fn a_trace_that_has_grown_or_been_named_since_its_import_is_still_one_run() {
    let (site, whole) = (Site::new(), fixture("nextflow/default.txt"));
    let text = std::fs::read_to_string(&whole).unwrap();
    site.write("so-far.txt", text.split_inclusive('\n').take(4).collect::<String>());
    site.text(&["import", "so-far.txt"]);
    site.text(&["import", &whole]);
    site.text(&["import", &whole, "--workflow", "reads"]);
    let runs = site.json(&["runs"]);
    assert_eq!(each(&runs, "pipeline"), json!(["reads"]));
    assert_eq!(runs[0]["jobs"].as_array().unwrap().len(), 7);
}

#[test]
#[ignore = "needs tests/nextflow.sh"]
fn nextflow_runs_a_workflow_right_sized_and_climbs_our_ladder() {
    let site = Site::new();
    // Tasks mostly sleep, so more may run at once than this machine has room for.
    site.write("nextflow.config", "executor { cpus = 8; memory = '64 GB' }");
    let run = |trace: &str, configs: &[&str]| {
        let mut nextflow = Command::new("nextflow");
        nextflow.args(["run", &fixture("nextflow/main.nf"), "-with-trace", trace]);
        nextflow.args(["-c", &fixture("nextflow/fields.config")]);
        nextflow.args(configs.iter().flat_map(|config| ["-c", config]));
        let output = nextflow.current_dir(site.path("")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        site.text(&["import", trace, "--workflow", "reads"]);
        runs(&site).pop().unwrap()
    };
    let export = || site.text(&["export", "nextflow", "reads", "--right-size"]);
    let attempts = |run: &Value, step| {
        tasks(run, step).map(|task| task["attempts"].as_array().unwrap().len()).max().unwrap()
    };
    let first_mb = |run: &Value, step| {
        let task = tasks(run, step).next().unwrap();
        task["attempts"][0]["used"][0]["size"]["memory_mb"].as_u64().unwrap()
    };
    let own = ["1.csv", "2.csv", "3.csv"].map(|trace| run(trace, &[]));
    assert_eq!(["READS:ALIGN", "REPORT"].map(|step| attempts(&own[2], step)), [2, 2]);

    let ours = export();
    site.write("skyline.config", &ours);
    let sized = run("4.csv", &["skyline.config"]);
    let count_mb = first_mb(&sized, "READS:COUNT");
    assert!((77..1024).contains(&count_mb), "{ours}");
    assert_eq!(["READS:ALIGN", "READS:COUNT", "REPORT"].map(|step| attempts(&sized, step)), [1; 3]);
    assert_eq!(tasks(&sized, "NOTIFY").next().unwrap()["launch"]["error_action"], "IGNORE");
    let selectors = |config: &str| config.matches("withName").count();
    assert_eq!(selectors(&export()), selectors(&ours));

    // It is now killed until it has all that it asked for at first.
    let needs_all = "process { withName: 'READS:COUNT' { beforeScript = \
                     { task.memory < 2.GB ? 'exit 137' : 'true' } } }";
    site.write("hungry.config", needs_all);
    let hungry = run("5.csv", &["skyline.config", "hungry.config"]);
    assert!(attempts(&hungry, "READS:COUNT") > 1);
    assert!(tasks(&hungry, "READS:COUNT").all(|task| task["status"] == "succeeded"));
}

//! From a workflow's log to its steps, its record, the cause of a late night, and alerts.

use std::process::Command;

use serde_json::json;

use crate::harness::{Site, each, fixture, history};

const RULE: &str = r"^(?<pipeline>load)-\w-(?<run>\d+)";

fn site() -> Site {
    let site = Site::new();
    site.text(&["import", &fixture("nightly.csv")]);
    site
}

/// The commands of docs/deadlines.md.
#[test]
fn a_late_night_is_found_and_explained_locally_and_through_a_server() {
    for serves in [false, true] {
        let site = site();
        let _server = serves.then(|| site.serve(&[]));
        assert!(
            site.text(&["steps", "sales"]).contains("critical path is orders > join > publish")
        );
        assert!(site.text(&["deadline", "sales", "--by", "04:15"]).contains("27 met, 1 late"));
        assert!(site.text(&["deadlines", "sales"]).contains("it ended 22m 38s late"));
        let why = site.json(&["why", "sales"]);
        let largest = &each(&why["parts"], "kind").as_array().unwrap()[..2].to_vec();
        assert_eq!(
            (&why["run"], json!(largest)),
            (&json!("2026-11-26"), json!(["larger_input", "queue_wait"]))
        );
        assert!(site.text(&["dependencies", "report"]).contains("It may depend on sales"));
        site.text(&["depend", "report", "--after", "sales"]);
        assert_eq!(site.json(&["why", "report", "2026-11-26"])["parts"][0]["kind"], "upstream");
        site.text(&["deadline", "sales", "--remove"]);
        assert!(site.error(&["deadlines", "sales"]).contains("has no deadline"));
    }
}

#[test]
fn a_csv_and_sacct_can_state_dependencies() {
    let site = Site::new();
    site.write(
        "a.csv",
        "pipeline,run,job,after,start,end,memory_mb,vcores\n\
         etl,1,a,,1700000000,1700000010,1,1\n\
         etl,1,b,,1700000010,1700000020,1,1\n\
         etl,1,c,a; b,1700000020,1700000030,1,1\n",
    );
    site.write(
        "sacct.txt",
        "JobID|JobName|State|Submit|Start|End|AllocTRES|SubmitLine\n\
         1|load-a-20260302|COMPLETED|2026-03-02T02:00:00|2026-03-02T02:00:00|2026-03-02T02:10:00|cpu=1,mem=1G,node=1|sbatch a.sh\n\
         2|load-b-20260302|COMPLETED|2026-03-02T02:00:00|2026-03-02T02:10:00|2026-03-02T02:20:00|cpu=1,mem=1G,node=1|sbatch -d afterok:1 b.sh\n\
         3|load-c-20260302|COMPLETED|2026-03-02T02:00:00|2026-03-02T02:20:00|2026-03-02T02:30:00|cpu=1,mem=1G,node=1|sbatch --dependency=afterok:1 c.sh\n",
    );
    site.text(&["import", "a.csv", "sacct.txt", "--rule", RULE]);
    let after = |pipeline| each(&site.json(&["steps", pipeline])["steps"], "after");
    assert_eq!(after("etl"), json!([[], [], ["a", "b"]]));
    assert_eq!(after("load"), json!([[], ["load-a"], ["load-a"]]));
}

#[test]
fn jobs_that_a_rule_groups_are_steps_and_a_retry_in_any_log_counts() {
    let (site, mut log) =
        (Site::new(), "JobID|JobName|State|Submit|Start|End|AllocTRES\n".to_owned());
    let mut job = |day: u32, name: &str, state: &str, minute: u32| {
        let [start, end] = [minute, minute + 5].map(|at| format!("2026-03-0{day}T02:{at:02}:00"));
        let name = name.replace('#', &format!("2026030{day}"));
        log +=
            &format!("{day}{minute:02}|{name}|{state}|{start}|{start}|{end}|cpu=1,mem=1G,node=1\n");
    };
    for day in 1..=6 {
        job(day, "load-a-#", "COMPLETED", 0);
        if day != 4 {
            job(day, "load-b-#", if day == 5 { "FAILED" } else { "COMPLETED" }, 10);
        }
    }
    job(5, "load-b-#_attempt_2", "COMPLETED", 20);
    site.write("sacct.txt", log);
    site.write(
        "a.csv",
        "pipeline,run,start,end,memory_mb,vcores,status\n\
         etl,1,2026-03-01 02:00,2026-03-01 02:05,1,1,failed\n\
         etl,1,2026-03-01 02:10,2026-03-01 02:30,1,1,succeeded\n",
    );
    site.text(&["import", "sacct.txt", "a.csv", "--rule", RULE]);
    let results = |pipeline| {
        each(
            &site.json(&["deadline", pipeline, "--cron", "0 2 * * *", "--by", "06:00"])["occurrences"],
            "result",
        )
    };
    assert_eq!(results("load"), json!(["met", "met", "met", "failed", "met", "met"]));
    assert_eq!(results("etl")[0], "met");
    assert_eq!(site.json(&["recommend", "load"])["containers"][0]["evidence"]["runs"], 6);
    site.text(&["optional", "load", "load-b"]);
    assert_eq!(results("load")[3], "met");
}

#[test]
fn early_warning_is_backtested_beside_timers() {
    let found = site().json(&["simulate", "--warnings", "--deadline", "sales=04:15"]);
    assert_eq!((&found["missed"], &found["methods"][0]["warned"]), (&json!(1), &json!(1)));
    assert_eq!(found["methods"][0]["false_warnings"], 0);
    assert!(found["methods"][0]["median_notice_ms"].as_i64() > Some(30 * 60_000));
}

#[test]
fn simulate_names_the_runs_that_could_never_be_on_time_and_the_job_that_fits_no_node() {
    let site = site();
    let found = site.json(&["simulate", "--deadline", "sales=2h", "--load", "0.01"]);
    assert_eq!(each(&found["impossible_runs"], "run"), json!(["2026-11-26"]));
    site.write(
        "small.toml",
        "nodes = [{ name = 'n', count = 9, resources = { memory_mb = 32768, vcores = 8 } }]",
    );
    let found = site.json(&["simulate", "--config", "small.toml", "--smallest", "0.1"]);
    assert!(found["warnings"].to_string().contains(r#"no number of these nodes is enough"#));
    assert!(found["left_out_runs"][0].as_str().unwrap().contains(r#"job "report""#));
}

#[test]
fn a_missed_deadline_reaches_the_metrics() {
    let site = Site::new();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    site.write(
        "a.csv",
        format!("pipeline,run,start,end,memory_mb,vcores\netl,1,{},{},1,1\n", now - 900, now - 60),
    );
    site.text(&["import", "a.csv"]);
    site.text(&["deadline", "etl", "--every", "1d", "--within", "10m"]);
    let metrics = site.serve(&[]).text("/metrics");
    let missed = format!(
        r#"skyline_deadline_last_missed_timestamp_seconds{{pipeline="etl"}} {}"#,
        now - 300
    );
    for sample in [r#"skyline_deadline_results{pipeline="etl",result="late"} 1"#, &missed] {
        assert!(metrics.lines().any(|line| line == sample), "{sample}\n{metrics}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_fire_as_their_tests_say() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/alerts.test.yml");
    assert!(Command::new("promtool").args(["test", "rules", tests]).status().unwrap().success());
}

#[test]
fn a_run_with_no_delay_ended_as_usual() {
    let site = Site::new();
    site.write("etl.csv", history("etl", 1));
    site.text(&["import", "etl.csv"]);
    assert!(
        site.text(&["why", "etl"]).starts_with("Run 3 ended at 1970-01-04T01:00:00Z, as usual")
    );
}

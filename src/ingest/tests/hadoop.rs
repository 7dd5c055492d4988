use super::*;
use crate::testing::{at, shape};

const JHIST: &str = "job_1772400000000_0001.jhist";
const CONF: &str = "job_1772400000000_0001_conf.xml";

#[test]
fn a_native_series_counts_from_the_submission() {
    let job = &read_one(fixture("logs/native.txt")).clean()[0];
    assert_eq!(job.skyline(job.submit_ms).unwrap(), shape(&[(10, 1), (10, 6), (5, 2)]));
    assert_eq!((job.finish_ms, &*job.details["launch_ms"]), (1_772_416_830_000, "1772416803000"));
}

#[test]
fn a_wrapped_log_ends_its_job_at_the_summary_line() {
    let job = &read_one(fixture("logs/wrapped-rm.txt")).clean()[0];
    assert_eq!(
        (sizes(job), mb_seconds(job)),
        (vec!["2 x 3 GiB, 2 vcores".into()], 3072 * (98 + 60))
    );
    assert_eq!(place_alone(job), crate::model::RunId::new("order-sync", "41").unwrap());
}

#[test]
fn a_stock_log_gives_each_container_its_size_and_recovers_the_zone() {
    let job = &read_one(fixture("logs/resourcemanager.log")).clean()[0];
    assert_eq!(sizes(job), ["1 x 2 GiB, 1 vcore", "2 x 4 GiB, 2 vcores"]);
    assert_eq!((mb_seconds(job), job.start_ms), (368_640, at("2026-03-02T02:00:01Z")));
    assert_eq!(
        (job.name.as_deref(), job.queue.as_deref()),
        (Some("sessions, day=2026-03-02"), Some("root.etl"))
    );
}

#[test]
fn a_finished_application_can_still_have_failed() {
    let log =
        text("logs/resourcemanager.log").replace("finalStatus=SUCCEEDED", "finalStatus=FAILED");
    assert_eq!(read_one(log).clean()[0].status(), Status::Failed);
}

#[test]
fn rotated_files_give_the_same_job_wherever_they_are_cut() {
    let log = text("logs/resourcemanager.log");
    let whole = read_one(&log).clean();
    let cuts = log.match_indices("\n2026").map(|(at, _)| at + 1);
    for (older, newer) in cuts.map(|cut| log.as_bytes().split_at(cut)) {
        assert_eq!(
            read_files(&[("rm.log", newer), ("rm.log.1", older)], &ReadOptions::default()).clean(),
            whole
        );
        assert_eq!(read_one([newer, older].concat()).clean(), whole);
        assert_eq!(read_one(older).clean()[0].status(), Status::Incomplete);
    }
}

#[test]
fn a_missing_middle_leaves_the_job_incomplete() {
    let log = text("logs/resourcemanager.log");
    let without_tasks: Vec<_> =
        log.lines().filter(|line| !line.contains("_000002") && !line.contains("_000003")).collect();
    assert_eq!(read_one(without_tasks.join("\n")).clean()[0].status(), Status::Incomplete);
}

#[test]
fn a_clock_change_is_corrected_by_the_zone_or_else_reported() {
    // In Berlin, 02:00 became 03:00.
    let shift = at("2026-03-29T00:59:30Z") - at("2026-03-02T02:00:00Z");
    let mut log = text("logs/resourcemanager.log");
    for epoch in [1_772_416_800_000, 1_772_416_800_005, 1_772_416_855_000] {
        log = log.replace(&epoch.to_string(), &(epoch + shift).to_string());
    }
    for second in 0..62 {
        let after = if second < 30 {
            format!("01:59:{}", second + 30)
        } else {
            format!("03:00:{:02}", second - 30)
        };
        log = log.replace(
            &format!("03-02 11:{:02}:{:02}", second / 60, second % 60),
            &format!("03-29 {after}"),
        );
    }
    assert!(read_one(&log).warnings.concat().contains("--timezone"));
    let options = ReadOptions { timezone: "Europe/Berlin".parse().ok(), ..ReadOptions::default() };
    assert_eq!(mb_seconds(&read_files(&[("log", log.as_bytes())], &options).clean()[0]), 368_640);
}

#[test]
fn a_job_history_takes_sizes_from_counters_and_then_from_its_conf() {
    let files =
        [(CONF, &*fixture(&format!("logs/{CONF}"))), (JHIST, &*fixture(&format!("logs/{JHIST}")))];
    let job = &read_files(&files, &ReadOptions::default()).clean()[0];
    assert_eq!(sizes(job), ["1 x 2 GiB, 1 vcore", "1 x 3 GiB, 1 vcore", "1 x 4 GiB, 2 vcores"]);
    assert_eq!((mb_seconds(job), job.input_bytes), (2048 * 50 + 3072 * 26 + 4096 * 26, Some(5e6)));
    assert!(!format!("{job:?}").contains("swordfish"));
}

#[test]
fn binary_and_json_histories_agree_and_survive_being_cut() {
    let (json, binary) = (fixture(&format!("logs/{JHIST}")), fixture("logs/binary.jhist"));
    assert_eq!(read_one(&binary).clean(), read_one(&json).clean());
    for log in [json, binary] {
        let outcome = read_one(&log[..log.len() - 20]);
        assert_eq!((outcome.jobs[0].status(), outcome.skipped.len()), (Status::Incomplete, 1));
    }
}

#[test]
fn an_uberized_job_holds_only_its_master() {
    let log = text(&format!("logs/{JHIST}"))
        + r#"{"type":"JOB_INITED","event":{"JobInited":{"uberized":true}}}"#;
    assert_eq!(sizes(&read_one(log).clean()[0]), ["1 x 2 GiB, 1 vcore"]);
}

#[test]
fn words_before_the_time_make_no_difference() {
    let log = text("logs/resourcemanager.log");
    for prefix in ["Mar 02 11:00:00 master yarn[812]: ", "resourcemanager-1  | ", "[INFO] "] {
        let lines = log.lines().map(|line| format!("{prefix}{line}\r\n"));
        assert_eq!(read_one(lines.collect::<String>()).clean(), read_one(&log).clean(), "{prefix}");
    }
}

#[test]
fn without_assignment_lines_sizes_come_from_the_audit_log() {
    let log = text("logs/resourcemanager.log").replace("vCores:2>", "vCores:2, yarn.io/gpu: 1>");
    let audited = log
        .replace("Assigned container ", "OPERATION=AM Allocated Container\tCONTAINERID=")
        .replace(" of capacity ", "\tRESOURCE=");
    assert_eq!(
        sizes(&read_one(audited).clean()[0]),
        ["1 x 2 GiB, 1 vcore", "2 x 4 GiB, 2 vcores, 1 gpu"]
    );
    assert!(
        read_one(log.replace("Assigned container", "")).warnings[0].contains("count as 1024 MB")
    );
}

#[test]
fn a_log_of_summaries_alone_says_that_it_has_no_containers() {
    let log = text("logs/resourcemanager.log");
    let outcome = read_one(log.lines().find(|line| line.contains("appId=")).unwrap());
    assert!(outcome.warnings[0].contains("no container lines"), "{outcome:?}");
    assert_eq!((outcome.jobs[0].status(), read_one(log).warnings), (Status::Incomplete, vec![]));
}

#[test]
fn each_master_is_an_attempt() {
    let log = text("logs/resourcemanager.log").replace("_01_000003", "_02_000001");
    let attempts = [(Status::Failed, None), (Status::Succeeded, None)];
    assert_eq!(endings(&read_one(log).clean()[0]), attempts);

    let master = r#"{"type":"AM_STARTED","event":{"AMStarted":{"startTime":1772416810000}}}"#;
    let log = text(&format!("logs/{JHIST}")) + master;
    assert_eq!(endings(&read_one(log).clean()[0]), attempts);
}

#[test]
fn a_failed_history_takes_its_cause_from_its_diagnostics() {
    let log = text(&format!("logs/{JHIST}"))
        + r#"{"type":"JOB_FAILED","event":{"E":{"diagnostics":{"string":"Error: Java heap space"}}}}"#;
    assert_eq!(endings(&read_one(log).clean()[0]), [(Status::Failed, Some(Cause::OutOfMemory))]);
}

#[test]
fn a_bad_line_far_into_a_log_has_its_number() {
    let bad = "2026-03-02 11:00:00,000 INFO Assigned container container_x";
    let log = text("logs/resourcemanager.log") + &"filler\n".repeat(100_000) + bad;
    let expected = format!("{}: the container's id cannot be read", log.lines().count());
    for line_end in ["\n", "\r\n", "\r"] {
        let outcome = read_one(log.replace('\n', line_end));
        assert_eq!((outcome.jobs.len(), outcome.skipped.concat()), (1, expected.clone()));
    }
}

#[test]
fn the_list_of_applications_gives_flat_skylines_of_the_right_area() {
    let outcome = read_one(fixture("batch/yarn-apps.json"));
    assert!(outcome.warnings[0].contains("flat"));
    let jobs = outcome.clean();
    assert_eq!(
        (sizes(&jobs[0]), mb_seconds(&jobs[0])),
        (vec!["4 x 2 GiB, 1 vcore".into()], 4_915_200)
    );
    assert_eq!(jobs[0].start_ms - jobs[0].submit_ms, 5000);
    assert_eq!(endings(&jobs[1]), [(Status::Failed, Some(Cause::OutOfMemory))]);
    assert_eq!((jobs[2].status(), mb_seconds(&jobs[2])), (Status::Incomplete, 61_440));

    let exact = read_one(fixture("logs/resourcemanager.log")).clean().remove(0);
    assert_eq!(exact.identity, jobs[0].identity);
    assert_eq!(reconcile(&exact, jobs[0].clone(), OnTie::TakeNew).job, exact);
    assert!(read_one(r#"{"apps":null}"#).refused[0].contains("no jobs"));
}

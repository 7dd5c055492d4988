//! Which of sacct's rows are one job, and which runs are whole.

use super::*;
use crate::model::Run;
use crate::testing::at;

/// Rows of job 7 as `State Submit Eligible Start End`, with times like `2T02:00` in March 2026.
fn records(rows: &[&str]) -> Vec<Job> {
    let row = |row: &&str| {
        let (state, times) = row.split_once(' ').unwrap();
        let time =
            |time| if time == "-" { "Unknown".into() } else { format!("2026-03-{time:0>8}:00") };
        let times: Vec<_> = times.split(' ').map(time).collect();
        format!("7|fit|ada|{state}|{}|cpu=1,mem=1G\n", times.join("|"))
    };
    let header = "JobID|JobName|User|State|Submit|Eligible|Start|End|AllocTRES";
    read_one(format!("{header}\n{}", rows.iter().map(row).collect::<String>())).clean()
}

#[test]
fn attempts_are_one_job_in_any_order_and_however_often_they_come() {
    let all = records(&[
        "RUNNING 2T02:00 2T02:00 2T02:00 -",
        "PREEMPTED 2T02:00 2T02:00 2T02:00 2T02:10",
        "NODE_FAIL 2T02:10 2T02:12 3T05:00 3T05:20",
        "COMPLETED 3T05:20 3T05:22 3T06:00 3T06:30",
    ]);
    let expected = joined(all.clone());
    let [job] = &expected[..] else { panic!("{expected:?}") };
    assert_eq!(
        endings(job),
        [
            (Status::Killed, Some(Cause::Preempted)),
            (Status::Failed, Some(Cause::NodeFailure)),
            (Status::Succeeded, None)
        ]
    );
    assert_eq!((job.submit_ms, mb_seconds(job)), (at("2026-03-02T02:00:00Z"), 1024 * 3600));
    // That of its first row, as it has been since the first release.
    assert_eq!(job.identity.as_deref(), Some("default 7@1772416800000"));
    for code in 0..256 {
        let first = [0, 2, 4, 6].map(|shift| all[code >> shift & 3].clone());
        assert_eq!(joined(first.into_iter().chain(all.iter().rev().cloned())), expected, "{code}");
    }
}

#[test]
fn a_job_that_was_running_and_comes_back_with_a_new_submission_was_requeued() {
    let jobs = joined(records(&[
        "RUNNING 2T02:00 2T02:00 2T02:00 -",
        "COMPLETED 4T02:00 4T02:02 4T02:05 4T03:00",
    ]));
    assert_eq!(endings(&jobs[0]), [(Status::Killed, None), (Status::Succeeded, None)]);
}

#[test]
fn a_resized_job_does_not_count_its_first_minutes_twice() {
    let log = "JobID|State|Submit|Start|Elapsed|AllocTRES
        7|RESIZING|2026-03-02T02:00:00|2026-03-02T02:01:00|09:00|cpu=4,mem=4G,node=4
        7|COMPLETED|2026-03-02T02:10:00|2026-03-02T02:01:00|29:00|cpu=1,mem=1G,node=1";
    let jobs = joined(read_one(log).clean());
    assert_eq!((jobs.len(), mb_seconds(&jobs[0])), (1, 1024 * (4 * 540 + 1200)));
}

#[test]
fn each_run_of_a_scrontab_entry_arrives_when_it_is_eligible() {
    for state in ["COMPLETED", "FAILED", "TIMEOUT", "NODE_FAIL", "REQUEUED"] {
        let jobs = joined(records(&[
            &format!("{state} 2T01:10 2T02:00 2T02:01 2T02:10"),
            "COMPLETED 2T02:10 2T03:00 2T03:01 2T03:10",
        ]));
        let arrivals: Vec<_> = jobs.iter().map(|job| job.submit_ms).collect();
        assert_eq!(arrivals, [at("2026-03-02T02:00:00Z"), at("2026-03-02T03:00:00Z")], "{state}");
    }
    // Slurm moves a requeued attempt's Eligible to its end.
    let requeued = &records(&["REQUEUED 2T02:00 2T02:10 2T02:01 2T02:10"])[0];
    assert_eq!(requeued.submit_ms, at("2026-03-02T02:00:00Z"));
}

#[test]
fn a_failed_run_of_a_frequent_scrontab_entry_is_no_attempt_of_the_next() {
    let jobs = joined(records(&[
        "FAILED 2T01:56 2T02:00 2T02:00 2T02:01",
        "TIMEOUT 2T02:01 2T02:05 2T02:05 2T02:08",
        "COMPLETED 2T02:08 2T02:10 2T02:10 2T02:11",
    ]));
    assert_eq!(jobs.len(), 3);
}

#[test]
fn a_reused_id_is_another_job() {
    let count = |state: &str, later: &str, user: &str| {
        let first = format!("{state} 2T02:00 - 2T02:00 2T02:10");
        let mut both = records(&[&first, &format!("COMPLETED {later} - {later} 30T00:00")]);
        both[1].user = Some(user.into());
        joined(both).len()
    };
    assert_eq!([count("REQUEUED", "2T02:10", "ada"), count("FAILED", "2T02:12", "ada")], [1, 1]);
    assert_eq!(
        [count("REQUEUED", "2T02:10", "bob"), count("CANCELLED", "29T02:00", "ada")],
        [2, 2]
    );
    assert_eq!([count("COMPLETED", "2T02:10", "ada"), count("FAILED", "3T02:00", "ada")], [2, 2]);
}

#[test]
fn a_new_name_means_another_job_only_after_a_pause() {
    for (submit, count) in [("2T02:10", 1), ("3T02:00", 2)] {
        let second = format!("COMPLETED {submit} - 4T02:00 4T03:00");
        let mut both = records(&["REQUEUED 2T02:00 - 2T02:00 2T02:10", &second]);
        both[1].name = Some("renamed".into());
        assert_eq!(joined(both).len(), count);
    }
}

#[test]
fn an_exported_job_is_not_doubled_by_the_rows_that_it_came_from() {
    let rows =
        records(&["REQUEUED 2T02:00 - 2T02:00 2T02:10", "COMPLETED 2T02:10 - 2T02:15 2T03:00"]);
    let exported = joined(rows.clone());
    for row in rows {
        let (chains, _) = add_attempt(exported.clone(), row, OnTie::TakeNew);
        let jobs: Vec<_> = chains.iter().map(|chain| chain.to_job().unwrap().0).collect();
        assert_eq!(jobs, exported);
    }
}

#[test]
fn an_array_with_a_few_failed_tasks_is_whole() {
    let is_whole = |failed: usize, more: &str| {
        let row = |task| {
            let state = if task < failed { "FAILED" } else { "COMPLETED" };
            format!("7_{task}|{state}|1772416800|1772416800|10:00|cpu=1,mem=1G\n")
        };
        let rows: String = (0..8).map(row).collect();
        let log = format!("JobID|State|Submit|Start|Elapsed|AllocTRES\n{rows}{more}");
        Run::would_be_whole(&read_one(log).clean())
    };
    assert_eq!([0, 1, 2, 3].map(|failed| is_whole(failed, "")), [true, true, true, false]);
    for more in [
        "7_8|RUNNING|1772416800|1772416800|10:00|cpu=1,mem=1G",
        "7_[8-99]|CANCELLED by 0|1772416800|None|00:00|",
        "8|FAILED|1772416800|1772416800|10:00|cpu=1,mem=1G",
    ] {
        assert!(!is_whole(0, more), "{more}");
    }
}

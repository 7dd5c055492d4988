//! What sacct's steps say that a job used. `fixtures/slurm` is from Slurm 22.05, where each task
//! held a known amount, on top of about 13 MB for Python.

use super::*;
use crate::model::time::MINUTE;

fn named<'a>(jobs: &'a [Job], name: &str) -> &'a Job {
    jobs.iter().find(|job| job.name.as_deref() == Some(name)).unwrap()
}

fn cpu_ms(job: &Job) -> Option<u64> {
    job.attempts.last.used.first()?.cpu_ms
}

/// A job of an hour on some nodes of 8 CPUs and 64 GB, with steps written as
/// `name|State|Start|Elapsed|NNodes|NTasks|MaxRSS|TRESUsageInTot`, where `Start` is like `02:00`.
fn with_steps(state: &str, nodes: u64, steps: &[&str]) -> Job {
    let mut log = format!(
        "JobID|State|Start|Elapsed|NNodes|NTasks|MaxRSS|TRESUsageInTot|AllocTRES\n\
         7|{state}|2026-03-02T02:00:00|01:00:00|{nodes}||||cpu={},mem={}G\n",
        8 * nodes,
        64 * nodes
    );
    for step in steps {
        let [name, state, start, rest] = step.splitn(4, '|').collect::<Vec<_>>()[..] else {
            panic!()
        };
        log += &format!("7.{name}|{state}|2026-03-02T{start}:00|{rest}|\n");
    }
    read_one(log).clean().remove(0)
}

fn peak(nodes: u64, steps: &[&str]) -> Option<u64> {
    with_steps("COMPLETED", nodes, steps).attempts.peak_memory_mb()
}

const SCRIPT: &str = "batch|COMPLETED|02:00|01:00:00|1|1|10M|";

#[test]
fn a_real_nodes_peak_is_that_of_the_steps_that_ran_together() {
    let jobs = read_one(fixture("slurm/steps.txt")).clean();
    let peak = |name| named(&jobs, name).attempts.peak_memory_mb();
    assert_eq!(peak("threaded"), Some(215));
    // Steps of 100 and 150 MB ran together, and then one of 200 MB.
    assert_eq!(peak("overlap"), Some(296));
    // Of six ranks of 100 MB, Slurm put four on one node. It could have been five.
    assert_eq!(peak("ranks"), Some(576));
    assert_eq!(peak("quick"), None);
    assert_eq!(cpu_ms(named(&jobs, "ranks")), Some(2306));
}

#[test]
fn real_kills_have_their_causes_and_a_cancellation_has_none() {
    let jobs = read_one(fixture("slurm/steps.txt")).clean();
    for name in ["oom", "oomstep", "oomranks"] {
        assert_eq!(endings(named(&jobs, name)), [(Status::Failed, Some(Cause::OutOfMemory))]);
    }
    assert_eq!(endings(named(&jobs, "cancelled")), [(Status::Killed, None)]);
    let slow = &named(&jobs, "slow").attempts.last;
    assert_eq!((slow.cause, slow.time_limit_ms), (Some(Cause::Timeout), Some(MINUTE)));
}

#[test]
fn json_gives_the_same_use_as_text() {
    let text = read_one(fixture("slurm/steps.txt")).clean();
    let json = read_one(fixture("slurm/steps.json")).clean();
    assert_eq!(json.len(), 4);
    for job in &json {
        assert_eq!(job.attempts, named(&text, job.name.as_deref().unwrap()).attempts);
    }
}

#[test]
fn how_memory_was_asked_for_is_kept_where_the_log_shows_it() {
    let asked = |file, name| {
        let jobs = read_one(fixture(file)).clean();
        launch(named(&jobs, name)).into_iter().find(|setting| setting.starts_with("MinMemory"))
    };
    for (file, name, expected) in [
        ("slurm/steps.txt", "threaded", None),
        ("slurm/steps.txt", "percpu", Some("MinMemoryCPU=500")),
        ("slurm/steps.txt", "ranks-percpu", Some("MinMemoryCPU=300")),
        ("slurm/steps.txt", "oom", Some("MinMemoryNode=100")),
        ("slurm/steps.json", "threaded", Some("MinMemoryNode=2048")),
        ("slurm/steps.json", "percpu", Some("MinMemoryCPU=500")),
        ("slurm/steps.json", "ranks", Some("MinMemoryNode=2048")),
    ] {
        assert_eq!(asked(file, name).as_deref(), expected, "{file} {name}");
    }
}

#[test]
fn only_an_srun_without_options_shows_the_jobs_own_tasks() {
    let jobs = read_one(fixture("slurm/steps.txt")).clean();
    let tasks = |name| named(&jobs, name).launch.get("NumTasks").map(String::as_str);
    let names = ["ranks", "oomstep", "overlap", "threaded"];
    assert_eq!(names.map(tasks), [Some("6"), Some("1"), None, None]);
}

#[test]
fn max_rss_is_for_one_task_and_the_total_is_tighter() {
    assert_eq!(peak(1, &[SCRIPT, "0|COMPLETED|02:00|01:00:00|1|8|1G|"]), Some(8202));
    assert_eq!(peak(1, &[SCRIPT, "0|COMPLETED|02:00|01:00:00|1|8|1G|mem=3G"]), Some(3082));
    assert_eq!(peak(4, &[SCRIPT, "0|COMPLETED|02:00|01:00:00|4|4|1G|mem=4G"]), Some(1034));
    // With `--noconvert`, sizes are in bytes.
    assert_eq!(peak(1, &["batch|COMPLETED|02:00|01:00:00|1|1|1073741824|"]), Some(1024));
}

#[test]
fn without_ntasks_cpu_times_count_the_tasks_or_else_each_cpu_may_have_had_one() {
    let peak = |cpu_times| {
        let row = "2026-03-02T02:00:00|01:00:00|cpu=8,mem=64G,node=1";
        let log = format!(
            "JobID|Start|Elapsed|AllocTRES|MaxRSS|TotalCPU|AveCPU\n7|{row}|||\n7.0|{row}|1G|{cpu_times}"
        );
        read_one(log).clean()[0].attempts.peak_memory_mb()
    };
    assert_eq!(["01:00:02|30:00", "40:00|30:00", "|"].map(peak), [2048, 8192, 8192].map(Some));
}

#[test]
fn only_a_measurement_can_exceed_the_allocation() {
    assert_eq!(peak(4, &[SCRIPT, "0|COMPLETED|02:00|01:00:00|4|32|4G|"]), Some(65_536));
    assert_eq!(peak(1, &["batch|COMPLETED|02:00|01:00:00|1|1|70G|"]), Some(71_680));
}

#[test]
fn what_was_not_sampled_is_unmeasured() {
    assert_eq!(peak(1, &[]), None);
    assert_eq!(peak(1, &["batch|COMPLETED|02:00|01:00:00|1|1|0|"]), None);
    assert_eq!(peak(1, &["batch|COMPLETED|02:00|00:20|1|1|1200K|"]), None);
    assert_eq!(peak(1, &[SCRIPT, "0|COMPLETED|02:00|01:00:00|1|1||"]), None);
    // The other node's ranks were started over ssh.
    assert_eq!(peak(2, &["batch|COMPLETED|02:00|01:00:00|1|1|9G|"]), None);
    // One short step is like a spike between samples, but these are much of the job.
    let short = "0|COMPLETED|02:00|00:20|1|1|1200K|";
    assert_eq!(peak(1, &[SCRIPT, short]), Some(12));
    assert_eq!(peak(1, &[&[SCRIPT], &[short; 100][..]].concat()), None);
}

#[test]
fn a_step_that_ran_out_of_memory_counts_even_if_its_script_went_on() {
    let job = with_steps("COMPLETED", 1, &[SCRIPT, "0|OUT_OF_MEMORY|02:00|00:05|1|1|1M|"]);
    assert_eq!(endings(&job), [(Status::Succeeded, None)]);
    assert!(job.attempts.last.used[0].out_of_memory);

    // A rank that aborts has its step cancelled too.
    let aborted = with_steps("FAILED", 2, &[SCRIPT, "0|CANCELLED|02:00|50:00|2|16|6G|mem=90G"]);
    assert_eq!(endings(&aborted), [(Status::Failed, None)]);
}

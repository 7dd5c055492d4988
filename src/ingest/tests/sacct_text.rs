//! sacct escapes nothing, and prints times as its environment says.

use super::*;

const HEADER: &str =
    "JobID|JobName|User|Partition|Constraints|State|Start|End|SubmitLine|AllocTRES|Comment";

fn row(id: usize, [name, features, command, comment]: [&str; 4]) -> String {
    format!(
        "{id}|{name}|ada|gpu|{features}|COMPLETED|2026-03-22T02:00:00|2026-03-22T02:10:00|\
         {command}|cpu=2,mem=8G,node=1|{comment}\n"
    )
}

#[test]
fn no_text_shifts_columns_or_drops_a_job() {
    let names = ["fit", "jobid", "a|b", "a||", "new\nline", "part\n2", "a|b\nc|d"];
    let texts = ["", "x | y", "one\ntwo", "a|b|c|d|e|f|g\n-----\n9 lives", "JobID"];
    let plain = ["fit", "a100", "sbatch x.sh", ""];
    for name in names {
        for features in ["", "a100", "a100|h100|v100"] {
            for (command, comment) in texts.iter().flat_map(|a| texts.map(|b| (*a, b))) {
                let odd = row(2, [name, features, command, comment]);
                let outcome =
                    read_one(format!("{HEADER}\n{}{odd}{}", row(1, plain), row(3, plain)));
                let jobs = outcome.jobs;
                assert_eq!((jobs.len(), outcome.skipped), (3, vec![]), "{odd}");
                let read = [&jobs[1].name, &jobs[1].user, &jobs[1].queue].map(Option::as_deref);
                assert_eq!(read, [name, "ada", "gpu"].map(Some), "{odd}");
                assert_eq!(jobs[1].containers, jobs[0].containers, "{odd}");
            }
        }
    }
}

#[test]
fn a_cut_row_is_reported_and_takes_no_other_with_it() {
    let rows = [row(1, ["fit", "", "", ""]), "2|fit|ada\n".into(), row(3, ["a\nb", "", "", ""])];
    let outcome = read_one(format!("{HEADER}\n{}sacct: error: lost it", rows.concat()));
    assert_eq!(outcome.jobs.iter().map(|job| &job.id).collect::<Vec<_>>(), ["1", "3"]);
    assert_eq!(
        outcome.skipped,
        ["3: the line has 3 cells for 11 columns", "6: the line has 1 cells for 11 columns"]
    );
}

#[test]
fn any_delimiter_gives_the_same_jobs_with_or_without_a_header() {
    let log = text("batch/sacct.txt").replace("tiles|", "jobid|");
    let (header, rows) = log.split_once('\n').unwrap();
    let headless =
        ReadOptions { columns: Some(header.replace('|', ",")), ..ReadOptions::default() };
    let expected = read_one(&log).clean();
    for delimiter in ["|", "^|^", "||", "@@", "~", ";", ",", "\t", "\u{1f}", "§"] {
        for line_end in ["\n", "|\n"] {
            let change = |log: &str| log.replace('\n', line_end).replace('|', delimiter);
            assert_eq!(read_one(change(&log)).clean(), expected, "{delimiter}");
            let jobs = read_files(&[("log", change(rows).as_bytes())], &headless).clean();
            assert_eq!(jobs, expected, "{delimiter}");
        }
    }
}

#[test]
fn relative_times_are_refused_by_name() {
    for time in
        ["02:00:00", "Ystday 02:00", "Tomorr  2:00", "Mon 02:00", "2 Nov 02:00", "2 Nov 2025"]
    {
        let refused =
            read_one(format!("JobID|Start|Elapsed|AllocTRES\n7|{time}|10:00|cpu=1")).refused;
        assert!(refused.concat().contains("SLURM_TIME_FORMAT=relative"), "{time}: {refused:?}");
    }
}

#[test]
fn launch_settings_and_causes_are_kept_and_passwords_are_not() {
    let jobs = joined(read_one(fixture("batch/sacct.txt")).clean());
    assert_eq!(
        launch(&jobs[0]).join(" "),
        "--cpus-per-task=2 --mem=16G --nodes=2 --ntasks=8 MinMemoryNode=16384 \
         NTasks=8 NumTasks=8 ReqCPUS=16 ReqMem=32G ReqNodes=2 Timelimit=02:00:00"
    );
    assert_eq!(
        endings(&jobs[0]),
        [(Status::Killed, Some(Cause::Preempted)), (Status::Failed, Some(Cause::OutOfMemory))]
    );
    let details = |job: &Job| ["script", "directory"].map(|key| job.details[key].clone());
    assert_eq!(details(&jobs[0]), ["solve.sh mesh", "/work/ada"]);
    assert_eq!(details(&jobs[1]), ["python3 tiles.py", "/work/bob"]);
    assert_eq!(jobs[1].details["array"], "42");
    assert!(!format!("{jobs:?}").contains("swordfish"));
}

#[test]
fn a_job_that_starts_in_a_repeated_hour_starts_after_its_submission() {
    let log = b"JobID|Submit|Start|End|AllocTRES
        7|2026-10-25T02:50:00|2026-10-25T02:05:00|2026-10-25T02:15:00|cpu=1,mem=1G";
    let job = &read_files(&[("log", log)], &in_zone("Europe/Berlin")).clean()[0];
    assert_eq!((job.start_ms - job.submit_ms, mb_seconds(job)), (900_000, 1024 * 600));
}

//! Nextflow's traces. The fixtures are real, from three runs of `fixtures/nextflow/main.nf`.

use super::*;
use crate::model::time::HOUR;

const OUT_OF_MEMORY: (Status, Option<Cause>) = (Status::Failed, Some(Cause::OutOfMemory));
const TIMEOUT: (Status, Option<Cause>) = (Status::Killed, Some(Cause::Timeout));
const SUCCEEDED: (Status, Option<Cause>) = (Status::Succeeded, None);
const FAILED: (Status, Option<Cause>) = (Status::Failed, None);

fn task<'a>(jobs: &'a [Job], name: &str) -> &'a Job {
    jobs.iter().find(|job| job.name.as_deref() == Some(name)).unwrap()
}

#[test]
fn a_raw_trace_with_commas_and_line_breaks_in_its_cells_is_read() {
    let jobs = read_one(fixture("nextflow/raw.csv")).clean();
    let retried = task(&jobs, "READS:ALIGN (b, big)");
    assert_eq!((jobs.len(), retried.step()), (7, "READS:ALIGN"));
    assert_eq!(endings(retried), [OUT_OF_MEMORY, SUCCEEDED]);
    assert_eq!(sizes(retried), ["1 x 1 GiB, 1 vcore", "1 x 2 GiB, 1 vcore"]);
    assert_eq!(endings(task(&jobs, "REPORT")), [TIMEOUT, SUCCEEDED]);
    assert_eq!(endings(task(&jobs, "NOTIFY")), [FAILED]);

    let count = task(&jobs, "READS:COUNT (1)");
    let (attempt, used) = (&count.attempts.last, &count.attempts.last.used[0]);
    assert_eq!((used.peak_memory_mb, used.cpu_ms), (Some(77), Some(160)));
    assert_eq!(attempt.time_limit_ms, Some(2 * HOUR));
    assert_eq!((count.start_ms, count.end_ms()), (1_798_531_339_733, 1_798_531_343_104));
    assert!(!format!("{jobs:?}").contains("sleep"), "a script may hold a password");
}

#[test]
fn the_default_fields_give_tasks_retries_and_peaks() {
    let outcome = read_one(fixture("nextflow/default.txt"));
    assert!(outcome.warnings.concat().contains("add cpus, memory"), "{outcome:?}");
    let jobs = outcome.clean();
    assert_eq!(endings(task(&jobs, "READS:ALIGN (b, big)")), [OUT_OF_MEMORY, SUCCEEDED]);
    // Without the field `time`, nothing shows that this was a time-out.
    assert_eq!(endings(task(&jobs, "REPORT")), [FAILED, SUCCEEDED]);
    let count = task(&jobs, "READS:COUNT (1)");
    assert_eq!(
        (count.attempts.peak_memory_mb(), count.end_ms() - count.start_ms),
        (Some(77), 3500)
    );
    assert_eq!(task(&jobs, "INDEX").attempts.peak_memory_mb(), None);
}

#[test]
fn any_separator_gives_the_same_jobs() {
    let log = text("nextflow/default.txt");
    for separator in [",", ";", "|", " ", " | ", "::"] {
        assert_eq!(read_one(log.replace('\t', separator)).clean(), read_one(&log).clean());
    }
}

#[test]
fn a_trace_that_was_edited_in_a_spreadsheet_gives_the_same_jobs() {
    let log = text("nextflow/default.txt");
    let (header, rows) = log.split_once('\n').unwrap();
    let noted = rows.replace('\n', "\tlooks fine\n");
    for edited in [
        format!("{}\n{rows}", header.to_uppercase()),
        format!("{}\n{rows}", header.replacen('\t', " \t", 1)),
        log.replace('\n', "\t\n"),
        format!("{header}\tMy notes (2)\n{noted}"),
    ] {
        assert_eq!(read_one(edited).clean(), read_one(&log).clean());
    }
    let jobs = read_one(log.replace(" (", "\u{a0}(")).clean();
    assert_eq!(jobs.iter().filter(|job| job.step() == "READS:COUNT").count(), 2);
}

#[test]
fn a_raw_length_with_its_thousands_apart_is_not_taken_for_a_fraction() {
    let read = |realtime| read_one(format!("name\tsubmit\trealtime\nA\t1772416800000\t{realtime}"));
    for realtime in ["6094", "6,094", "6\u{a0}094"] {
        assert_eq!(read(realtime).clean()[0].end_ms(), 1_772_416_806_094);
    }
    assert!(read("6.094").jobs.is_empty());
}

#[test]
fn an_exit_status_means_a_time_out_only_near_the_limit() {
    for (exit, realtime, time, expected) in [
        ("137", "10m", "1h", OUT_OF_MEMORY),
        ("137", "1h 2s", "1h", TIMEOUT),
        ("140", "58m 45s", "1h", TIMEOUT),
        ("140", "10m", "-", TIMEOUT),
        ("140", "10m", "1h", FAILED),
        ("143", "1d 1s", "1d", TIMEOUT),
        ("143", "10m", "1h", FAILED),
        ("1", "1h 2s", "1h", FAILED),
    ] {
        let log = format!(
            "process\texit\tstart\trealtime\ttime\nA\t{exit}\t2026-03-02 02:00:00.000\t{realtime}\t{time}"
        );
        assert_eq!(endings(&read_one(log).clean()[0]), [expected], "{exit} after {realtime}");
    }
}

#[test]
fn a_namesake_that_ran_beside_a_failed_task_is_not_its_retry() {
    let log = "name,status,submit,realtime,peak_rss\n\
               A (x),FAILED,1772416800000,60000,-\n\
               A (x),COMPLETED,1772416800500,900,5000000\n\
               A (x),COMPLETED,1772416861000,60000,5000000\n\
               A (y),ABORTED,1772416861000,-,-\n";
    let jobs = read_one(log).clean();
    let all: Vec<_> = jobs.iter().map(endings).collect();
    assert_eq!(all, [vec![FAILED, SUCCEEDED], vec![SUCCEEDED], vec![(Status::Killed, None)]]);
    // It ended before a second sample could be taken.
    assert_eq!(jobs[1].attempts.peak_memory_mb(), None);
}

#[test]
fn a_cached_task_holds_nothing_and_gives_way_to_the_row_that_it_repeats() {
    let [first, resumed] =
        ["raw", "resumed"].map(|name| read_one(fixture(&format!("nextflow/{name}.csv"))).clean());
    let [made, cached] = [&first, &resumed].map(|jobs| task(jobs, "READS:COUNT (1)"));
    assert_eq!((mb_seconds(cached), cached.attempts.peak_memory_mb()), (0, Some(77)));
    assert_eq!(made.identity, cached.identity);
    assert_eq!(&reconcile(made, cached.clone(), OnTie::TakeNew).job, made);
    assert_eq!(&reconcile(cached, made.clone(), OnTie::KeepStored).job, made);
}

#[test]
fn a_run_is_whole_despite_an_ignored_failure_but_not_if_it_was_resumed() {
    let is_whole = |log: String| crate::model::Run::would_be_whole(&read_one(log).clean());
    assert!(is_whole(text("nextflow/raw.csv")));
    assert!(!is_whole(text("nextflow/raw.csv").replace("IGNORE", "TERMINATE")));
    assert!(!is_whole(text("nextflow/resumed.csv")));
}

#[test]
fn a_trace_is_one_run_of_the_pipeline_that_its_processes_or_the_user_name() {
    let places = |log: &str, workflow: Option<&str>| {
        let options = ReadOptions { workflow: workflow.map(String::from), ..Default::default() };
        let jobs = read_files(&[("trace", log.as_bytes())], &options).clean();
        let places: std::collections::BTreeSet<_> = jobs.iter().map(place_alone).collect();
        places.into_iter().collect::<Vec<_>>()
    };
    let (monday, raw) = (text("nextflow/default.txt"), text("nextflow/raw.csv"));
    let ([one], [other]) = (&places(&monday, None)[..], &places(&raw, None)[..]) else { panic!() };
    assert!(one.pipeline == other.pipeline && one.run != other.run, "{one} and {other}");
    assert_ne!(places(&monday.replace("INDEX", "TRIM"), None)[0].pipeline, one.pipeline);
    assert_eq!(places(&monday, Some("reads 2026-03-02"))[0].pipeline, "reads 2026-03-02");

    let scoped = monday.lines().filter(|line| line.contains("READS") || line.contains("hash"));
    assert_eq!(places(&scoped.collect::<Vec<_>>().join("\n"), None)[0].pipeline, "READS");
    assert_eq!(places(&(monday.replace("12-29", "12-30") + &monday), None).len(), 2);
}

#[test]
fn a_trace_that_lacks_what_is_needed_says_what_to_add() {
    assert!(read_one("name\trealtime\tpeak_rss\nA\t1s\t1 MB").refused[0].contains("add submit"));
    assert!(read_one("hash\tsubmit\trealtime\nab/12\t1\t1").refused[0].contains("add name"));
    let outcome = read_one(text("nextflow/default.txt").replace("\t3.7s", "\tsoon"));
    assert!(outcome.skipped[0].starts_with("7: duration is \"soon\""), "{outcome:?}");
}

#[test]
fn our_csv_with_a_column_of_nextflows_is_still_our_csv() {
    let log = "pipeline,run,start,end,memory_mb,vcores,name,task_id\np,1,0,9,1024,1,a,7";
    assert_eq!(read_one(log).clean()[0].source.as_str(), "csv");
}

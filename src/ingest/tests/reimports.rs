//! A log that is imported again with less than it had before.

use super::*;

fn read_in(log: &[u8], zone: &str) -> Job {
    read_files(&[("log", log)], &in_zone(zone)).clean().remove(0)
}

#[test]
fn a_missing_zone_keeps_the_earlier_one_and_says_so() {
    for log in ["logs/sacct.txt", "logs/runs.csv", "logs/wrapped-rm.txt"].map(fixture) {
        let (tokyo, bare) = (read_in(&log, "Asia/Tokyo"), read_in(&log, ""));
        assert_eq!((&tokyo.timezone, &bare.timezone), (&"Asia/Tokyo".parse().ok(), &None));
        let outcome = reconcile(&tokyo, bare.clone(), OnTie::TakeNew);
        assert_eq!(outcome.job, tokyo);
        assert_eq!(outcome.warning.is_some(), bare.start_ms != tokyo.start_ms);

        assert_eq!(reconcile(&bare, tokyo.clone(), OnTie::TakeNew).job, tokyo);
        let utc = read_in(&log, "UTC");
        assert_eq!(reconcile(&tokyo, utc.clone(), OnTie::TakeNew).job, utc);
    }
}

#[test]
fn a_job_that_is_completed_without_its_zone_keeps_it() {
    let row =
        |rest| format!("JobID|Start|State|Elapsed|AllocTRES\n7|2026-03-02T11:00:00|{rest}|cpu=1");
    let (running, done) = (row("RUNNING|05:00"), row("COMPLETED|10:00"));
    let stored = read_in(running.as_bytes(), "Asia/Tokyo");
    let outcome = reconcile(&stored, read_in(done.as_bytes(), ""), OnTie::TakeNew);
    assert_eq!(outcome.job, read_in(done.as_bytes(), "Asia/Tokyo"));
    assert!(outcome.warning.unwrap().contains("--timezone"));
}

#[test]
fn a_zone_that_an_early_database_did_not_record_is_still_kept() {
    let log = fixture("logs/sacct.txt");
    let stored = Job { timezone: None, ..read_in(&log, "Asia/Tokyo") };
    let outcome = reconcile(&stored, read_in(&log, ""), OnTie::TakeNew);
    assert_eq!((outcome.job, outcome.warning.is_some()), (stored, true));
}

#[test]
fn parts_that_were_read_with_and_without_the_zone_fit_together() {
    let log = text("logs/resourcemanager.log");
    let (older, newer) = log.as_bytes().split_at(log.match_indices("\n2026").nth(8).unwrap().0);
    let part = |bytes: &[u8], zone| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("log"), bytes).unwrap();
        let (spool, options) = (Spool::default(), &in_zone(zone));
        let context = ReadContext { options, native_interval: SECOND, progress: &|_| {} };
        let logs = read(vec![Input::file("log", folder.path().join("log"))], context, &spool);
        let finding = spool.findings(&logs[0]).next().unwrap().unwrap().remove(0);
        let Finding::Part { fragment, .. } = finding else { panic!("{finding:?}") };
        fragment
    };
    let whole = Job { identity: None, ..read_in(log.as_bytes(), "Asia/Tokyo") };
    for [first, second] in [["Asia/Tokyo", ""], ["", "Asia/Tokyo"], ["Asia/Dubai", "Asia/Tokyo"]] {
        let mut fragment = part(older, first);
        fragment.absorb(part(newer, second));
        assert_eq!(fragment.to_job().unwrap(), whole, "{first} {second}");
    }
}

#[test]
fn a_history_without_its_conf_keeps_the_sizes_that_the_conf_gave() {
    let names = ["job_1772400000000_0001.jhist", "job_1772400000000_0001_conf.xml"];
    let [history, conf] = names.map(|name| fixture(&format!("logs/{name}")));
    let files = [(names[0], &*history), (names[1], &*conf)];
    let with = read_files(&files, &ReadOptions::default()).clean().remove(0);
    let without = read_in(&history, "");
    let outcome = reconcile(&with, without.clone(), OnTie::TakeNew);
    assert_eq!(outcome.job, with);
    assert!(outcome.warning.unwrap().contains("Hadoop configuration"));
    assert_eq!(reconcile(&without, with.clone(), OnTie::KeepStored).job, with);
}

#[test]
fn an_export_without_eligible_keeps_the_arrival() {
    let row = |name| {
        format!(
            "JobID|Submit|{name}|Start|Elapsed|AllocTRES\n7|1772400000|1772416800|1772416805|10:00|cpu=1"
        )
    };
    let [with, without] = ["Eligible", "Other"].map(|name| read_in(row(name).as_bytes(), ""));
    assert_eq!(reconcile(&with, without, OnTie::TakeNew).job, with);
}

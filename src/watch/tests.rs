//! Real folders and commands, polled on a clock that the test sets.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Polled, Watcher};
use crate::api::Method;
use crate::api::tests::TestService;
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Timestamp};
use crate::model::{Coverage, Millis};
use crate::service::{Caller, Config, SourceSettings, sources};
use crate::testing::at;

const HEADER: &str = "JobID|JobName|Submit|Start|End|Elapsed|State|AllocTRES\n";

struct Watched {
    site: TestService,
    folder: TempDir,
    settings: SourceSettings,
    watcher: Watcher,
}

/// Minutes from the start of 2030, where the clock begins.
fn minute(time: Millis) -> Millis {
    (time - at("2030-01-01T00:00:00Z")) / MINUTE
}

/// A row of sacct for a job from one minute to another.
fn job(id: u32, name: &str, start: Millis, end: Millis, state: &str) -> String {
    let time = |minute| {
        format!("{:.19}", Timestamp(at("2030-01-01T00:00:00Z") + minute * MINUTE).to_string())
    };
    let elapsed = format!("{:02}:{:02}:00", (end - start) / 60, (end - start) % 60);
    let (submit, started) =
        (time(start), if state == "PENDING" { "Unknown".into() } else { time(start) });
    let end = if state == "COMPLETED" { time(end) } else { "Unknown".into() };
    format!("{id}|{name}|{submit}|{started}|{end}|{elapsed}|{state}|cpu=1,mem=1G\n")
}

impl Watched {
    /// In `settings`, `@` stands for a scratch folder.
    fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = settings.replace('@', folder.path().to_str().unwrap());
        let config = Config::parse(&format!("[[sources]]\nname = 'logs'\n{settings}")).unwrap();
        let settings = config.sources[0].clone();
        Self {
            site: TestService::new(""),
            folder,
            watcher: Watcher::new(settings.clone()),
            settings,
        }
    }

    /// A command that notes what it was asked, and prints the file `out` if there is one.
    fn command() -> Self {
        Self::new(
            r#"command = ["sh", "-c", "echo $0 $1 $2 >@/asked; cat @/out", "{since}", "{since_ms}", "{seconds}"]"#,
        )
    }

    fn write(&self, name: &str, jobs: &[String]) {
        fs::write(self.folder.path().join(name), HEADER.to_owned() + &jobs.concat()).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.folder.path().join(name)).unwrap();
    }

    fn poll_after(&mut self, minutes: Millis) -> Polled {
        self.site.advance(minutes * MINUTE);
        self.watcher.poll(&self.site.service).unwrap()
    }

    fn restart(&mut self) {
        self.watcher = Watcher::new(self.settings.clone());
    }

    /// The minute that the command was last asked from.
    fn asked(&self) -> Millis {
        let asked = fs::read_to_string(self.folder.path().join("asked")).unwrap();
        let [since, since_ms, seconds] = asked.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{asked}")
        };
        assert_eq!(since_ms.parse(), Ok(at(since)));
        assert_eq!(seconds.parse(), Ok((self.site.now() - at(since)) / SECOND + 1));
        minute(at(since))
    }

    fn coverage(&self, pipeline: &str) -> Coverage {
        self.site.service.store.read(|tx| tx.coverage(pipeline)).unwrap()
    }

    fn covered(&self, pipeline: &str) -> Vec<(Millis, Millis)> {
        let spans = self.coverage(pipeline).spans;
        spans.iter().map(|span| (minute(span.start), minute(span.end))).collect()
    }

    fn listed(&self, path: &str, key: &str) -> Vec<Value> {
        self.site.get(path)["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one[key].clone())
            .collect()
    }
}

#[test]
fn a_running_job_is_seen_and_then_completed() {
    let mut watched = Watched::command();
    watched.write("out", &[job(1, "load", -90, -60, "COMPLETED"), job(2, "etl", -5, 0, "RUNNING")]);
    assert_eq!(watched.poll_after(0).added, 2);
    assert_eq!(watched.asked(), -30 * DAY / MINUTE);
    assert_eq!(watched.listed("/pipelines/etl/runs", "status"), ["incomplete"]);
    assert_eq!(watched.covered("etl"), [(-60, 0)], "not the 30 days, which may have been purged");
    assert!(watched.coverage("etl").shows_running && watched.coverage("etl").is_watched);

    watched.write("out", &[job(2, "etl", -5, 1, "COMPLETED")]);
    assert_eq!(watched.poll_after(2).updated, 1);
    assert_eq!(watched.asked(), -10);
    assert_eq!(watched.listed("/pipelines/etl/runs", "status"), ["succeeded"]);
    assert_eq!(watched.covered("load"), [(-60, 2)], "though this poll did not list it");
}

#[test]
fn a_poll_with_no_jobs_covers_its_time_and_one_that_cannot_be_read_does_not() {
    let mut watched = Watched::command();
    watched.write("out", &[job(1, "etl", -9, -8, "COMPLETED")]);
    watched.poll_after(0);
    let waiting = HEADER.to_owned() + &job(2, "etl", 1, 1, "PENDING");
    for nothing in ["", "\n", HEADER, &waiting, r#"{"apps": null}"#] {
        fs::write(watched.folder.path().join("out"), nothing).unwrap();
        let source = watched.poll_after(1).source;
        assert_eq!((source.error, source.covered_until), (None, Some(source.now)), "{nothing}");
    }
    for junk in ["<html>Bad gateway</html>", &format!("{HEADER}3|etl|x|y|z|1|COMPLETED|cpu=1\n")] {
        fs::write(watched.folder.path().join("out"), junk).unwrap();
        assert!(watched.poll_after(1).source.error.unwrap().starts_with("the command's output: "));
    }
    assert_eq!(watched.covered("etl"), [(-10, 5)]);
}

#[test]
fn an_outage_is_told_once_and_asked_about_until_late_records_can_have_come() {
    let mut watched = Watched::command();
    watched.write("out", &[job(1, "etl", -9, -8, "COMPLETED")]);
    watched.poll_after(0);
    watched.remove("out");
    let source = watched.poll_after(15).source;
    assert_eq!((source.quiet, source.error.unwrap()), (false, "sh failed (exit status: 1)".into()));
    assert!(watched.poll_after(1).source.quiet && watched.poll_after(44).source.quiet);
    assert_eq!(watched.listed("/events", "kind"), ["source_quiet"]);
    assert!(watched.listed("/events", "detail")[0].as_str().unwrap().contains("sh failed"));
    assert_eq!(watched.covered("etl"), [(-8, 0)]);

    watched.restart();
    watched.write("out", &[]);
    let asked = [60, 5, 5, 5, 5].map(|minutes| {
        watched.poll_after(minutes);
        watched.asked()
    });
    assert_eq!(asked, [-10, -10, -10, 110, 115]);
    assert_eq!(watched.listed("/events", "kind"), ["source_quiet", "source_back"]);
    assert_eq!(watched.covered("etl"), [(-10, 140)]);
}

#[test]
fn a_command_that_is_told_no_time_covers_no_outage() {
    let mut watched = Watched::new(r#"command = ["cat", "@/out"]"#);
    watched.write("out", &[job(1, "etl", -9, -8, "COMPLETED")]);
    watched.poll_after(0);
    watched.write("out", &[]);
    for minutes in [5, 120, 5] {
        watched.poll_after(minutes);
    }
    assert_eq!(watched.covered("etl"), [(-8, 5), (125, 130)]);
}

#[test]
fn a_command_that_hangs_or_is_not_there_fails_without_showing_its_arguments() {
    let mut hung = Watched::new("command = ['sh', '-c', 'sleep 600', 'secret']\ntimeout = '50ms'");
    assert_eq!(hung.poll_after(0).source.error.unwrap(), "sh did not finish within 50ms");
    let source = Watched::new("command = ['@/absent', 'secret']").poll_after(0).source;
    assert!(
        source.error.is_some_and(|why| why.starts_with("cannot run") && !why.contains("secret"))
    );
    assert_eq!((source.heard, source.covered_until), (None, None));
}

#[test]
fn a_server_notices_a_watcher_that_has_died_but_not_its_own_downtime() {
    let mut watched = Watched::command();
    watched.write("out", &[job(1, "etl", -9, -8, "COMPLETED")]);
    watched.poll_after(0);
    watched.site.advance(HOUR);
    let started = watched.site.now();
    for (minutes, events) in [(1, 0), (5, 1), (60, 1)] {
        watched.site.advance(minutes * MINUTE);
        sources::notice_quiet(&watched.site.service, started).unwrap();
        assert_eq!(watched.listed("/events", "kind").len(), events);
    }
    watched.site.send(&Caller::local(), Method::Delete, "/sources/logs", json!(null)).unwrap();
    assert_eq!(watched.covered("etl"), [(-8, 0)]);
    assert!(!watched.coverage("etl").is_watched && watched.listed("/sources", "name").is_empty());
}

#[test]
fn polls_leave_one_line_an_hour_in_the_audit_log() {
    let mut watched = Watched::command();
    for minute in 0..18 {
        watched.write("out", &[job(1, "etl", -1, 5 * minute, "RUNNING")]);
        watched.poll_after(5);
    }
    assert_eq!(watched.listed("/audit", "action"), ["watch", "poll", "poll"]);
}

#[test]
fn a_folder_is_read_where_it_changed_and_covers_only_up_to_its_newest_job() {
    let mut watched = Watched::new("folder = '@'");
    watched
        .write("a", &[job(1, "etl", -90, -80, "COMPLETED"), job(2, "load", -70, -60, "COMPLETED")]);
    fs::write(watched.folder.path().join("README"), "Not a log.").unwrap();
    assert_eq!(watched.poll_after(0).added, 2);
    watched.site.sqlite().execute("UPDATE jobs SET finish_ms = 1", []).unwrap();
    let idle = watched.poll_after(30);
    assert_eq!((idle.added + idle.updated, idle.source.error), (0, None), "nothing was read again");
    assert_eq!(watched.covered("etl"), [(-80, -60)]);

    watched.write("b", &[job(3, "other", 35, 40, "COMPLETED")]);
    assert_eq!(watched.poll_after(30).added, 1);
    assert_eq!(watched.covered("etl"), [(-80, 40)]);
    watched.write("old", &[job(4, "other", -900, -890, "COMPLETED")]);
    assert_eq!(watched.poll_after(30).added, 1);
    assert_eq!(watched.covered("etl"), [(-80, 40)], "old logs say nothing of the time since");

    assert!(watched.poll_after(26 * 60).source.quiet);
    watched.write(
        "c",
        &[job(5, "etl", 1600, 1610, "COMPLETED"), job(6, "other", 1615, 1620, "COMPLETED")],
    );
    assert!(!watched.poll_after(1).source.quiet);
    assert_eq!(
        watched.covered("etl"),
        [(-80, 40), (1610, 1620)],
        "logs may have been lost meanwhile"
    );
    assert_eq!(watched.listed("/events", "kind"), ["source_quiet", "source_back"]);
}

#[test]
fn a_restart_finds_what_came_meanwhile_and_takes_old_files_for_no_news() {
    let mut watched = Watched::new("folder = '@'");
    watched.write("a", &[job(1, "etl", -90, -80, "COMPLETED")]);
    watched.poll_after(0);
    watched.restart();
    assert_eq!(watched.poll_after(60).source.heard.map(|at| minute(at.0)), Some(0));
    watched.write("b", &[job(2, "etl", 70, 80, "COMPLETED")]);
    watched.restart();
    assert_eq!(watched.poll_after(60).added, 1);
    assert_eq!(watched.covered("etl"), [(-80, 80)]);

    fs::remove_dir_all(watched.folder.path()).unwrap();
    assert!(watched.poll_after(1).source.error.unwrap().contains("No such file"));
}

#[test]
fn a_log_of_several_files_is_read_whole_when_one_of_them_changes() {
    let fixture =
        |name| fs::read_to_string(format!("{}/fixtures/{name}", env!("CARGO_MANIFEST_DIR")));
    let events = fixture("spark/events").unwrap();
    let lines: Vec<_> = events.split_inclusive('\n').collect();
    let (first, rest) = lines.split_at(lines.len() / 2);
    let mut watched = Watched::new("folder = '@'");
    for (name, lines) in [("events_1_app", first), ("events_2_app", rest)] {
        fs::write(watched.folder.path().join(name), lines.concat()).unwrap();
        watched.poll_after(1);
    }
    let whole = TestService::new("");
    whole.import(&events, Default::default());
    assert_eq!(watched.site.get("/runs"), whole.get("/runs"));
}

#[test]
fn a_source_in_the_config_is_checked() {
    for (settings, flaw) in [
        ("folder = '/a'", "name is empty"),
        ("name = 'a'", "either a folder or a command"),
        ("name = 'a'\nfolder = '/a'\ncommand = ['x']", "either a folder or a command"),
        ("name = 'a'\ncommand = 'sacct -P'", "expected a sequence"),
        ("name = 'a'\nfolder = '/a'\ntimeout = '1m'", "are for commands"),
        ("name = 'a'\nfolder = '/a'\nevery = '1h'\nquiet_after = '1h'", "between any two polls"),
        ("name = 'a'\nfolder = '/a'\n[[sources]]\nname = 'a'\nfolder = '/b'", "two sources"),
    ] {
        let error = Config::parse(&format!("[[sources]]\n{settings}")).unwrap_err().to_string();
        assert!(error.contains(flaw), "{error}");
    }
}

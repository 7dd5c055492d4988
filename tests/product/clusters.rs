//! Exports, and what the tests of each cluster share.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::harness::{CLUSTER, Site, fixture, history};

const NASTY: &str = "a'b $(touch gone) `x`;\n-n é";

pub fn site_with(pipeline: &str) -> Site {
    let site = Site::new();
    site.write("a.csv", history(pipeline, 3));
    site.text(&["import", "a.csv"]);
    site
}

/// Books `etl` for an hour on each of three days.
pub fn daily(site: &Site, more: &[&str]) {
    let when = ["--arrival", &hours(0), "--until", &hours(48)];
    let how = ["--every", "1d", "--within", "4h", "--config", "cluster.toml", "--user", "root"];
    let what = if more.contains(&"--stage") { &[][..] } else { &["--model", "lp"] };
    site.text(&[&["reserve", "etl"], &when[..], &how, what, more].concat());
}

/// The exit status, and each change as `action` with a mark for drift (~) or a refusal (!).
pub fn apply(site: &Site, target: &[&str]) -> (i32, Vec<String>, Value) {
    let arguments = [&["apply"], target, &["--json", "--horizon", "7d"]].concat();
    let output = site.command(&arguments).output().unwrap();
    let reply: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let short = |change: &Value| {
        let mark = |key: &str, mark| if change[key].is_null() { "" } else { mark };
        format!(
            "{}{}{}",
            change["action"].as_str().unwrap(),
            mark("drift", "~"),
            mark("refusal", "!")
        )
    };
    let changes = reply["changes"].as_array().unwrap().iter().map(short).collect();
    (output.status.code().unwrap(), changes, reply["changes"].clone())
}

/// A folder for `PATH` whose `sbatch` and `scontrol` print their arguments, one to a line.
fn echoing(site: &Site) -> String {
    for program in ["bin/sbatch", "bin/scontrol"] {
        site.write(program, "#!/bin/sh\nprintf '%s\\n' \"$@\"\n");
        std::fs::set_permissions(site.path(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
    format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap())
}

pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn shell(site: &Site, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(site.path(""));
    shell
}

#[test]
fn names_stay_text_in_shell_lines() {
    let site = site_with(NASTY);
    let when = ["--arrival", "2100-01-01T00:00:00Z", "--user", "$(touch${IFS}gone)"];
    let script = site.text(&[&["export", "slurm", NASTY], &when[..]].concat());
    let seen = stdout(shell(&site, &script).env("PATH", echoing(&site)));
    assert!(seen.contains(&format!("\n--job-name={}\n", NASTY.replace('\n', " "))), "{seen}");
    assert!(seen.contains("\nUsers=$(touch${IFS}gone)\n") && !site.path("gone").exists());
}

#[test]
fn an_orchestrator_uses_the_advice_or_else_submits_the_job_as_it_is() {
    let site = site_with("etl");
    let server = site.serve(&[]);
    let (path, url) = (echoing(&site), server.url.clone());
    let submit = |pipeline| {
        let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/orchestrator.py");
        let mut python = Command::new("python3");
        stdout(
            python
                .args([example, &url, pipeline, "job.sh"])
                .env("PATH", &path)
                .env("no_proxy", "*"),
        )
    };
    assert!(submit("etl").starts_with("--job-name=etl\n"));
    assert_eq!(submit("new"), "job.sh\n");
    server.process.signal(nix::sys::signal::Signal::SIGSTOP);
    assert_eq!(submit("etl"), "job.sh\n");
    drop(server);
    assert_eq!(submit("etl"), "job.sh\n");
}

#[test]
fn apply_for_one_queue_leaves_even_the_obsolete_bookings_of_others() {
    let (site, theirs) = (site_with("etl"), Site::new());
    let queue = |name| format!("[queues.{name}]\ncapacity = 50\nreservable = true\n");
    let nodes = CLUSTER.split("[queues").next().unwrap();
    site.write("cluster.toml", format!("{nodes}{}{}", queue("a"), queue("b")));
    daily(&site, &["--queue", "a"]);
    daily(&site, &["--queue", "b"]);
    let other = theirs.serve(&[]);
    let target = ["yarn", &other.url, "--into", "batch"];
    let only = |queue| [&target[..], &["--queue", queue]].concat();
    assert_eq!(apply(&site, &only("b")).1, ["create"; 3]);

    site.text(&["cancel", "2"]);
    assert_eq!(apply(&site, &only("a")).1, ["create"; 3]);
    assert!(site.error(&[&["apply"], &only("typo")[..]].concat()).contains("typo"));
    assert_eq!(apply(&site, &only("b")).1, ["delete"; 3]);
}

#[test]
fn a_job_that_was_only_ever_killed_is_exported_with_more_and_shown_beside_its_own() {
    let site = Site::new();
    site.text(&["import", &fixture("slurm/steps.txt")]);
    let output = site.command(&["export", "slurm", "oom"]).output().unwrap();
    let [line, said] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    let row = said.lines().find(|row| row.starts_with("--mem ")).expect(&said);
    let [_, present, ours, ..] = row.split_whitespace().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(present, "100M");
    assert!(ours.trim_end_matches('M').parse::<u64>().unwrap() > 100);
    assert!(line.contains(&format!(" --mem={ours} ")), "{line}");

    assert!(site.error(&["export", "slurm", "oom", "--arrival", "1h"]).contains("no estimate"));
    assert!(site.error(&["export", "slurm", "oom", "--step", "typo"]).contains("typo"));
    let page = site.serve(&[]).text("/pipeline?name=oom");
    assert!(page.contains(&format!("<td>--mem</td><td>100M</td><td>{ours}</td>")));
}

/// From a midnight that is far enough ahead never to come during a test.
pub fn hours(hours: i64) -> String {
    let days = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 86_400;
    static FIRST: std::sync::OnceLock<i64> = std::sync::OnceLock::new();
    let midnight = FIRST.get_or_init(|| days + 3) * 86_400;
    jiff::Timestamp::from_second(midnight + hours * 3600).unwrap().to_string()
}

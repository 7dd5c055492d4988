//! Exports, and `skyline apply`.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Server, Site, each, history};

const NASTY: &str = "a'b $(touch gone) `x`;\n-n é";
const RESERVATIONS: &str = "/ws/v1/cluster/reservation";

fn site_with(pipeline: &str) -> Site {
    let site = Site::new();
    site.write("a.csv", history(pipeline, 3));
    site.text(&["import", "a.csv"]);
    site
}

/// Books `etl` for an hour on each of three days.
fn daily(site: &Site, more: &[&str]) {
    let when = ["--arrival", &hours(0), "--until", &hours(48)];
    let how = ["--every", "1d", "--within", "4h", "--config", "cluster.toml", "--user", "root"];
    let what = if more.contains(&"--stage") { &[][..] } else { &["--model", "lp"] };
    site.text(&[&["reserve", "etl"], &when[..], &how, what, more].concat());
}

/// The exit status, and each change as `action` with a mark for drift (~) or a refusal (!).
fn apply(site: &Site, target: &[&str]) -> (i32, Vec<String>, Value) {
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

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn shell(site: &Site, script: &str) -> Command {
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
fn an_orchestrator_uses_the_estimate_or_else_its_defaults() {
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
    assert!(submit("etl").contains("--ntasks=3\n--cpus-per-task=1\n--mem-per-cpu=1024M\n"));
    assert!(submit("new").contains("--ntasks=16\n"));
    server.process.signal(nix::sys::signal::Signal::SIGSTOP);
    assert!(submit("etl").contains("--ntasks=16\n"));
    drop(server);
    assert!(submit("etl").ends_with("--time=240\njob.sh\n"));
}

fn yarn_post(yarn: &Server, route: &str, body: &Value) -> Value {
    let (status, reply) = yarn.post(&format!("{RESERVATIONS}/{route}"), body);
    assert!(status < 300, "{route}: {reply}");
    reply
}

#[test]
fn apply_keeps_yarn_in_step_and_touches_nothing_else() {
    let (site, theirs) = (site_with("etl"), Site::new());
    let yarn = theirs.serve(&[]);
    let target = ["yarn", &yarn.url, "--into", "batch"];
    let open = || each(&yarn.get("reservations")["items"], "name").as_array().unwrap().len();
    let changes = || apply(&site, &target).1;

    // Somebody else's reservation, made from an export.
    let exported = site.text(&["export", "yarn", "etl", "--queue", "batch", "--model", "lp"]);
    let mut body: Value = serde_json::from_str(&exported).unwrap();
    body["reservation-id"] =
        yarn_post(&yarn, "new-reservation", &json!({}))["reservation-id"].take();
    yarn_post(&yarn, "submit", &body);

    daily(&site, &[]);
    assert_eq!(apply(&site, &[&target[..], &["--dry-run"]].concat()).1, ["create"; 3]);
    assert_eq!(open(), 1);
    let (_, made, first) = apply(&site, &target);
    assert_eq!((made, changes(), open()), (vec!["create".into(); 3], vec!["keep".into(); 3], 4));
    let joins = site.json(&["export", "yarn", "--reservation", "1"])["arguments"][0].take();
    assert_eq!(
        joins,
        format!("-Dmapreduce.job.reservation.id={}", first[0]["id"].as_str().unwrap())
    );

    site.text(&["skip", "1", "1"]);
    site.text(&["move", "1", "2", "--arrival", &hours(30), "--deadline", &hours(33)]);
    yarn_post(&yarn, "delete", &json!({"reservation-id": first[2]["id"]}));
    assert_eq!(changes(), ["delete", "update", "create~"]);

    // YARN loses its nodes for the first hour of one, which it then moves.
    yarn.create("maintenance", &json!({"start": hours(30), "end": hours(31)}));
    assert_eq!(changes(), ["keep~", "keep"]);

    // There is no room there for more, and what it has stays.
    yarn.create("reservations", &json!({"arrival": hours(48), "deadline": hours(52), "stages": [
        {"containers": 5, "resources": {"memory_mb": 1024, "vcores": 1}, "duration_ms": 14_400_000}]}));
    daily(
        &site,
        &["--replace", "1", "--stage", "containers=4,duration=1h,memory_mb=1024,vcores=1"],
    );
    let (status, made, all) = apply(&site, &target);
    assert_eq!((status, made, open()), (1, vec!["update".into(), "update!".into()], 4));
    assert!(all[1]["refusal"].as_str().unwrap().contains("no room"), "{all}");

    let with = |more: &[&str]| apply(&site, &[&target[..], more].concat()).1;
    assert_eq!(with(&["--queue", "another"]), [""; 0]);
    assert_eq!(with(&["--withdraw", "--dry-run"]), ["delete"; 2]);

    site.text(&["cancel", "1"]);
    assert_eq!((changes(), open()), (vec!["delete".into(); 2], 2));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn slurm_runs_a_job_inside_our_reservation_and_is_kept_in_step() {
    let site = site_with("etl");
    let run = |script: &str| stdout(&mut shell(&site, script));
    let changes = || apply(&site, &["slurm"]).1;
    run("scontrol create reservation ReservationName=skyline-other StartTime=now Duration=60 \
         CoreCnt=5 Users=nobody");
    let now = ["--deadline", "2h", "--placement", "earliest", "--config", "cluster.toml"];
    site.text(&[&["reserve", "etl", "--model", "lp", "--user", "root"], &now[..]].concat());
    let (_, made, all) = apply(&site, &["slurm"]);
    assert_eq!((made, changes()), (vec!["create".into()], vec!["keep".into()]));

    // All eight cores are now reserved, so only a job that names ours can run.
    site.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH --wait --output=out\necho $SLURM_JOB_RESERVATION $SLURM_NTASKS",
    );
    run("sbatch --job-name=outsider --mem=1 --wrap 'touch outsider'");
    let lines = site.text(&["export", "slurm", "--reservation", "1"]);
    run(lines.lines().last().unwrap());
    assert_eq!(run("cat out"), format!("{} 3\n", all[0]["name"].as_str().unwrap()));
    assert!(!site.path("outsider").exists());
    run("scancel --name=outsider");
    site.text(&["cancel", "1"]);

    // One is made from its exported line, and is recognised.
    daily(&site, &[]);
    run(site.text(&["export", "slurm", "--reservation", "2"]).lines().next().unwrap());
    let (_, made, all) = apply(&site, &["slurm"]);
    assert_eq!(made, ["delete", "create", "create", "keep"]);
    run(&format!(
        "scontrol update ReservationName={} Duration=5",
        all[1]["name"].as_str().unwrap()
    ));
    run(&format!("scontrol delete ReservationName={}", all[2]["name"].as_str().unwrap()));
    assert_eq!(changes(), ["update~", "create~", "keep"]);

    run(&format!(
        "TZ=UTC scontrol create reservation ReservationName=theirs Duration=60 CoreCnt=5 \
         Users=nobody StartTime={}",
        hours(0).trim_end_matches('Z')
    ));
    daily(
        &site,
        &["--replace", "2", "--stage", "containers=4,duration=1h,memory_mb=1024,vcores=1"],
    );
    let (status, made, all) = apply(&site, &["slurm"]);
    assert_eq!((status, made), (1, ["update!", "update", "update"].map(String::from).into()));
    assert!(all[0]["refusal"].as_str().unwrap().ends_with("busy; the old one stays"), "{all}");

    assert!(site.error(&["apply", "slurm", "--partition", "typo"]).contains("typo"));

    // New timing gives new names, and a waiting job keeps an old one from being deleted. It is
    // held, or FLEX would let it run at once.
    let waited_for = all[1]["name"].as_str().unwrap();
    run(&format!("sbatch --job-name=waits --hold --mem=1 --reservation={waited_for} --wrap true"));
    let stage = "containers=1,duration=1h,memory_mb=1024,vcores=1";
    let when = ["--arrival", &hours(24), "--until", &hours(24), "--every", "1d", "--within", "1h"];
    site.text(&[&["reserve", "etl", "--replace", "2", "--stage", stage], &when[..]].concat());
    assert_eq!(changes(), ["delete", "delete!", "delete", "create!"]);
    run("scancel --name=waits");

    site.text(&["cancel", "2"]);
    assert_eq!(changes(), ["delete"]);
    assert_eq!(run("scontrol --oneliner show reservation").lines().count(), 2);
}

/// From a midnight that is far enough ahead never to come during a test.
fn hours(hours: i64) -> String {
    let days = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 86_400;
    static FIRST: std::sync::OnceLock<i64> = std::sync::OnceLock::new();
    let midnight = FIRST.get_or_init(|| days + 3) * 86_400;
    jiff::Timestamp::from_second(midnight + hours * 3600).unwrap().to_string()
}

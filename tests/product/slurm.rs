//! Exports and `skyline apply` on a real Slurm, whose nodes have four cores of two threads.
//!
//! The tests run side by side, so each one that reserves cores has a partition to itself.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use crate::clusters::{apply, daily, hours, shell, site_with, stdout};
use crate::harness::Site;

/// The columns of the documented command.
const COLUMNS: &str = "JobID,JobName,User,Partition,State,Submit,Eligible,Start,End,Elapsed,\
    AllocTRES,ReqNodes,ReqCPUS,NTasks,ReqMem,Timelimit,MaxRSS,TotalCPU,TRESUsageInTot,WorkDir,\
    Comment,SubmitLine";
/// One partition, as our plan sees it.
const PARTITION: &str = "[[nodes]]\nname = 'node'\ncount = 2\n\
    resources = { memory_mb = 8192, vcores = 8 }\n[queues.batch]\ncapacity = 100\nreservable = true";
/// Holds 150 MB for long enough to be sampled.
const WORK: &str = "python3 -c 'import time; held = b\"x\" * (150 << 20); time.sleep(4)'";

/// A user with one recurring job, in `job.sh`.
struct User {
    site: Site,
    name: &'static str,
}

impl User {
    fn new(name: &'static str, directives: &str, command: &str) -> Self {
        let site = Site::new();
        site.write("cluster.toml", PARTITION);
        let shape = "$SLURM_JOB_NUM_NODES nodes, ${SLURM_NTASKS:-1} tasks of \
                     ${SLURM_CPUS_PER_TASK:-1} CPUs, ${SLURM_ARRAY_TASK_COUNT:-1} times";
        site.write(
            "job.sh",
            format!("#!/bin/sh\n#SBATCH --job-name={name} {directives}\necho {shape} >>shapes\necho $SLURM_JOB_RESERVATION >reservation\n{command}\n"),
        );
        Self { site, name }
    }

    fn shell(&self, script: &str) -> String {
        stdout(&mut shell(&self.site, script))
    }

    /// Runs an sbatch line, and waits until accounting has all of its jobs in this state.
    #[track_caller]
    fn run_to(&self, line: &str, state: &str) {
        let submitted = self.shell(line);
        let id = submitted.split_whitespace().last().unwrap();
        let sacct =
            |more: &str| self.shell(&format!("sacct --jobs={id} --noheader --parsable2 {more}"));
        wait_until(line, || {
            // Accounting can hear of a job's end before it hears of its name.
            let is_named = |name: &str| name == self.name;
            let is_queued =
                self.shell("squeue --noheader --format=%F").lines().any(|job| job == id);
            let ends = sacct("--format=End");
            !is_queued
                && ends.lines().count() > 1
                && !ends.contains("Unknown")
                && sacct("--allocations --format=JobName").lines().all(is_named)
        });
        let states = sacct("--allocations --format=State");
        assert!(states.lines().all(|ended| ended == state), "{line}: {states}");
    }

    fn import(&self) {
        self.import_from(&format!("--parsable2 --format={COLUMNS}"));
    }

    fn import_from(&self, form: &str) {
        let sacct = format!("TZ=UTC sacct --duplicates --starttime=now-1days --name={}", self.name);
        self.site.write("jobs", self.shell(&format!("{sacct} {form}")));
        self.site.text(&["import", "jobs", "--timezone", "UTC"]);
    }

    fn export(&self, more: &[&str]) -> String {
        self.site.text(&[&["export", "slurm", self.name], more].concat())
    }

    /// Every shape that the job has run in.
    fn shapes(&self) -> BTreeSet<String> {
        self.shell("cat shapes").lines().map(String::from).collect()
    }
}

/// The limit only keeps a failure from hanging.
#[track_caller]
fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(300), "never ended: {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// The number in an option such as `--mem=300M`.
fn amount(line: &str, option: &str) -> Option<u64> {
    let value =
        line.split_whitespace().find_map(|word| word.strip_prefix(option)?.strip_prefix('='));
    Some(value?.trim_end_matches('M').parse().unwrap())
}

/// One more run may move a limit a little, and changes nothing else.
#[track_caller]
fn assert_no_drift(first: &str, second: &str) {
    let names = |line: &str| line.replace(char::is_numeric, "");
    assert_eq!(names(first), names(second));
    for (before, after) in first.split_whitespace().zip(second.split_whitespace()) {
        let option = before.split('=').next().unwrap();
        if before != after {
            assert!(option.starts_with("--mem") || option == "--time", "{first}{second}");
            let [before, after] = [before, after].map(|word| amount(word, option).unwrap());
            assert!(before.abs_diff(after) <= 2.max(before / 4), "{first}{second}");
        }
    }
}

/// Runs a job, learns it, and runs it with our line while all the cores but ours are taken.
fn whole_loop(user: &User, line: &str, partition: &str, shape: &str, (nodes, cores): (u64, u64)) {
    (0..3).for_each(|_| user.run_to(line, "COMPLETED"));
    user.import();
    let first = user.export(&[]);

    // One interval makes the booking outlast the test, but not the job's time limit. Without $USER,
    // only the history names a user.
    let now = ["--deadline", "2h", "--placement", "earliest", "--config", "cluster.toml"];
    let estimate = ["--model", "lp", "--interval", "8m", "--no-follow"];
    let mut reserve = user.site.command(&[&["reserve", user.name], &now[..], &estimate].concat());
    stdout(reserve.env_remove("USER"));
    let (status, made, all) = apply(&user.site, &["slurm"]);
    assert_eq!((status, made), (0, vec!["create".into()]), "{all}");
    let name = all[0]["name"].as_str().unwrap();
    let shown = user.shell(&format!("scontrol show reservation {name}"));
    assert_eq!([amount(&shown, "NodeCnt"), amount(&shown, "CoreCnt")], [Some(nodes), Some(cores)]);
    assert_eq!(apply(&user.site, &["slurm"]).1, ["keep"]);

    let others = format!("--partition={partition} --job-name=others-{partition}");
    user.shell(&format!("sbatch {others} --array=1-8 --mem=50 --time=20 --wrap 'sleep 1000'"));
    let running = format!("squeue --noheader --partition={partition} --states=RUNNING");
    wait_until("the others start", || user.shell(&running).lines().count() as u64 == 8 - cores);
    let lines =
        user.site.text(&["export", "slurm", "--reservation", "1", "--threads-per-core", "2"]);
    assert_eq!(amount(&lines, "CoreCnt"), Some(cores));
    user.run_to(lines.lines().last().unwrap(), "COMPLETED");
    assert_eq!(user.shell("cat reservation").trim(), name);
    assert_eq!(user.shapes(), [shape.into()].into());
    user.shell(&format!("scancel --name=others-{partition}"));
    assert_eq!(apply(&user.site, &["slurm", "--withdraw"]).1, ["delete"]);

    user.import();
    assert_eq!(user.site.json(&["runs", user.name]).as_array().unwrap().len(), 4);
    assert_no_drift(&first, &user.export(&[]));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn a_threaded_job_stays_on_one_node() {
    let user = User::new("threaded", "--partition=first --cpus-per-task=6 --mem=1G --time=9", WORK);
    whole_loop(&user, "sbatch job.sh", "first", "1 nodes, 1 tasks of 6 CPUs, 1 times", (1, 3));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn ranks_that_the_command_line_asked_for_stay_on_their_nodes() {
    let user = User::new("ranks", "--time=9", "srun sleep 2");
    let line = "sbatch -p second -N2 -n8 --ntasks-per-node=4 --mem-per-cpu=200 job.sh";
    whole_loop(&user, line, "second", "2 nodes, 8 tasks of 1 CPUs, 1 times", (2, 4));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn an_arrays_tasks_stay_small() {
    let user = User::new("sweep", "--partition=third --array=1-3 --mem=400 --time=9", WORK);
    whole_loop(&user, "sbatch job.sh", "third", "1 nodes, 1 tasks of 1 CPUs, 3 times", (1, 3));
}

fn right_size(user: &User, import: impl Fn(), option: &str, enough: std::ops::Range<u64>) {
    (0..5).for_each(|_| user.run_to("sbatch job.sh", "COMPLETED"));
    import();
    assert_eq!(amount(&user.export(&[]), option), None);
    let first = user.export(&["--right-size"]);
    assert!(amount(&first, option).is_some_and(|mb| enough.contains(&mb)), "{first}");
    user.run_to(&first, "COMPLETED");
    assert_eq!(user.shapes().len(), 1);
    import();
    assert_no_drift(&first, &user.export(&["--right-size"]));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn a_job_that_over_asks_is_right_sized_and_still_succeeds() {
    let user = User::new("greedy", "--partition=open --cpus-per-task=2 --mem=4G --time=9", WORK);
    right_size(&user, || user.import(), "--mem", 160..1024);
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn a_job_of_one_task_loses_its_idle_cpus_and_still_succeeds() {
    let directives = "--partition=open --cpus-per-task=6 --mem=4G --time=60";
    let user = User::new("nightly", directives, &format!("srun {WORK}"));
    (0..5).for_each(|_| user.run_to("sbatch job.sh", "COMPLETED"));
    user.import();
    assert_eq!(user.export(&[]), "sbatch --job-name=nightly --time=60 job.sh\n");
    let first = user.export(&["--right-size"]);
    assert_eq!(amount(&first, "--cpus-per-task"), Some(1), "{first}");
    assert!(amount(&first, "--time") < Some(60), "{first}");
    user.run_to(&first, "COMPLETED");
    assert!(user.shapes().contains("1 nodes, 1 tasks of 1 CPUs, 1 times"));
    user.import();
    assert_eq!(user.export(&[]), first);
    assert_no_drift(&first, &user.export(&["--right-size"]));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn json_shows_that_a_script_asks_for_memory_by_cpu() {
    let directives = "--partition=open --ntasks=2 --nodes=1 --mem-per-cpu=2G --time=9";
    let user = User::new("by-cpu", directives, &format!("srun {WORK}"));
    // Slurm 22.05 ignores --name with --json, so the other tests' jobs are imported too.
    right_size(&user, || user.import_from("--json"), "--mem-per-cpu", 160..1024);
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn a_job_that_was_killed_for_memory_is_raised_and_succeeds() {
    let user = User::new("hungry", "--partition=open --mem=140 --time=9", WORK);
    user.run_to("sbatch job.sh", "FAILED");
    user.import();
    let raised = user.export(&[]);
    user.run_to(&raised, "COMPLETED");
    user.import();
    assert_eq!(amount(&user.export(&[]), "--mem"), amount(&raised, "--mem"));
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn a_job_that_timed_out_is_given_longer_and_succeeds() {
    // The least limit is a minute, and Slurm looks for jobs over theirs every 30 seconds.
    let user = User::new("slow", "--partition=open --mem=50 --time=1", "sleep 100");
    user.run_to("sbatch job.sh", "TIMEOUT");
    user.import();
    let raised = user.export(&[]);
    assert_eq!(amount(&raised, "--mem"), None);
    user.run_to(&raised, "COMPLETED");
}

/// A real Slurm cannot be made to refuse just this, so a script stands in for scontrol.
#[test]
fn a_move_that_leaves_nothing_booked_says_so() {
    let site = site_with("etl");
    daily(&site, &[]);
    let line = site.text(&["export", "slurm", "--reservation", "1"]);
    let name = line.split(' ').find(|word| word.starts_with("ReservationName=")).unwrap();
    let script = format!(
        "#!/bin/sh
        case \"$*\" in
          *config) echo 'ClusterName = test' ;;
          *nodes) echo CPUTot=8 Sockets=1 CoresPerSocket=8 Partitions=batch ;;
          *partitions) echo PartitionName=batch Default=YES ;;
          *reservations) [ -e deleted ] || echo {name} StartTime=4000000000 EndTime=4000000060 \
                           CoreCnt=3 Users=root ;;
          delete*) : >deleted ;;
          create*) echo 'Requested nodes are busy' >&2; exit 1 ;;
        esac"
    );
    site.write("bin/scontrol", script);
    std::fs::set_permissions(site.path("bin/scontrol"), PermissionsExt::from_mode(0o755)).unwrap();
    let output = site.command(&["apply", "slurm"]).env("PATH", site.path("bin")).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains("busy; the old one is gone, and NOTHING is booked"), "{said}");
}

#[test]
#[ignore = "needs tests/slurm.sh"]
fn apply_keeps_slurm_in_step_and_touches_nothing_else() {
    let site = site_with("etl");
    let run = |script: &str| stdout(&mut shell(&site, script));
    let changes = || apply(&site, &["slurm"]).1;
    let reserve = |name: &str, hour, cores: u32| {
        run(&format!(
            "TZ=UTC scontrol create reservation ReservationName={name} Duration=240 NodeCnt=2 \
             CoreCnt={cores} Users=nobody StartTime={}",
            hours(hour).trim_end_matches('Z')
        ))
    };

    // One is made from its exported line, and is recognised.
    daily(&site, &[]);
    run(site.text(&["export", "slurm", "--reservation", "1"]).lines().next().unwrap());
    let (_, made, all) = apply(&site, &["slurm"]);
    assert_eq!(made, ["create", "create", "keep"]);
    let [second, third, first] = [0, 1, 2].map(|at| all[at]["name"].as_str().unwrap());
    let show = |name: &str| run(&format!("scontrol show reservation {name}"));
    run(&format!("scontrol update ReservationName={second} Duration=5"));
    run(&format!("scontrol delete ReservationName={third}"));
    assert_eq!(changes(), ["update~", "create~", "keep"]);

    // Moving onto a time when others have all the cores is refused, and does not share them.
    reserve("skyline-other", 10, 8);
    site.text(&["move", "1", "1", "--arrival", &hours(10), "--deadline", &hours(14)]);
    let (status, made, all) = apply(&site, &["slurm"]);
    assert_eq!((status, made), (1, ["update!", "keep", "keep"].map(String::from).into()));
    assert!(all[0]["refusal"].as_str().unwrap().ends_with("busy; the old one stays"), "{all}");
    assert!(show(first).contains("CoreCnt=3 "));

    assert!(site.error(&["apply", "slurm", "--partition", "typo"]).contains("typo"));
    assert_eq!(apply(&site, &["slurm", "--partition", "open"]).1, ["update"; 3]);
    assert!(show(third).contains("PartitionName=open "));
    site.text(&["skip", "1", "1"]);
    assert_eq!(changes(), ["delete", "update", "update"]);

    // New timing gives new names, and a waiting job keeps an old one from being deleted. It is
    // held, or FLEX would let it run at once.
    run(&format!("sbatch --job-name=waits --hold --mem=1 --reservation={second} --wrap true"));
    let stage = "containers=1,duration=4h,memory_mb=1024,vcores=1";
    let when = ["--arrival", &hours(24), "--until", &hours(24), "--every", "1d", "--within", "5h"];
    site.text(&[&["reserve", "etl", "--replace", "1", "--stage", stage], &when[..]].concat());
    assert_eq!(changes(), ["delete!", "delete", "create!"]);
    run("scancel --name=waits");

    site.text(&["cancel", "1"]);
    assert_eq!(changes(), ["delete"]);
    run("scontrol delete ReservationName=skyline-other");
}

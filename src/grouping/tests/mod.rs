mod families;
mod names;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use proptest::prelude::*;

use super::GroupingReason::*;
use super::*;
use crate::model::time::{DAY, HOUR, MINUTE};
use crate::model::{Millis, Resources, Span};
use crate::testing::seeded;

/// 2026-01-05T02:00:00Z
const START: Millis = 1_767_578_400_000;

/// A Slurm job of the user `ann`.
fn timed(name: &str, submit_ms: Millis, vcores: u64, minutes: i64) -> Job {
    let when = submit_ms..submit_ms + minutes * MINUTE;
    let job = Job {
        id: "1".into(),
        name: Some(name.into()),
        user: Some("ann".into()),
        gang: true,
        submit_ms,
        finish_ms: when.end,
        ..Job::default()
    };
    job.holding([Span { when, size: Resources::new(1024, 1000), count: vcores }]).unwrap()
}

/// A YARN application.
fn application(id: &str, name: &str) -> Job {
    Job { id: id.into(), gang: false, ..timed(name, START, 1, 10) }
}

fn nightly<const N: usize>(names: [&str; N]) -> Vec<Job> {
    (0..).zip(names).map(|(day, name)| timed(name, START + day * DAY, 1, 10)).collect()
}

fn noting(mut job: Job, key: &str, value: &str) -> Job {
    job.note(key, value);
    job
}

/// Places each family on its own, as an import does.
fn place_with(rules: &Rules, jobs: &[Job]) -> Vec<PlacedJob> {
    let mut placed = BTreeMap::new();
    for family in group_by(0..jobs.len(), |job| rules.family(&jobs[*job])) {
        let traits: Vec<_> = family.iter().map(|job| JobTraits::from(&jobs[*job])).collect();
        placed.extend(family.into_iter().zip(rules.place(&traits)));
    }
    placed.into_values().collect()
}

fn place(jobs: &[Job]) -> Vec<PlacedJob> {
    place_with(&Rules::default(), jobs)
}

fn pipelines(jobs: &[Job]) -> Vec<String> {
    place(jobs).into_iter().map(|placed| placed.run.pipeline).collect()
}

fn run_of(job: Job) -> (String, String) {
    let RunId { pipeline, run } = place(&[job]).remove(0).run;
    (pipeline, run)
}

/// Each pipeline, with the reason given for its last job.
fn summary(jobs: &[Job]) -> Vec<(String, GroupingReason)> {
    let placed = place(jobs).into_iter().map(|placed| (placed.run.pipeline, placed.reason));
    placed.collect::<BTreeMap<_, _>>().into_iter().collect()
}

#[test]
fn the_first_matching_rule_wins() {
    let patterns = [r"^(?<pipeline>load)_\w+_(?<run>\d+)$".into(), r"^(?<pipeline>\w)".into()];
    let jobs = [application("1", "load_eu_7"), application("1", "other")];
    let by_rule =
        |pipeline, run| PlacedJob { run: RunId::new(pipeline, run).unwrap(), reason: Rule };
    let placed = place_with(&Rules::new(&patterns).unwrap(), &jobs);
    assert_eq!(placed, [by_rule("load", "7"), by_rule("o", "1")]);
}

#[test]
fn bad_rules_are_refused() {
    let error = |patterns: &[String]| Rules::new(patterns).unwrap_err().to_string();
    assert!(error(&["load".into()]).contains("no (?<pipeline>"));
    assert!(error(&["(".into()]).contains("is not valid"));
    assert!(error(&vec!["(?<pipeline>a)".into(); 201]).contains("the limit is 200"));
}

#[test]
fn the_jobs_of_one_execution_form_one_run() {
    let id = "0000042-240105020000123-oozie-oozi-W";
    for (kind, action) in [("launcher", "extract"), ("action", "load")] {
        let name = format!("oozie:{kind}:T=hive:W=ledger-20240105:A={action}:ID={id}");
        assert_eq!(run_of(application(action, &name)), ("ledger".into(), id.into()));
    }
    for stage in ["1", "2"] {
        let hive = application(stage, &format!("SELECT a FROM t WHERE b = 7 (Stage-{stage})"));
        let expected = ("SELECT a FROM t WHERE b = ?".into(), "query-1".into());
        assert_eq!(run_of(noting(hive, "execution", "query-1")), expected);
    }
    let databricks = noting(application("a", "Databricks Shell"), "workflow", "databricks-job-123");
    let expected = ("databricks-job-123".into(), "9".into());
    assert_eq!(run_of(noting(databricks, "execution", "9")), expected);
}

#[test]
fn an_array_is_one_run_whatever_the_sizes_of_its_tasks() {
    let task = |id: &str, vcores| Job { id: id.into(), ..timed("wrap", START, vcores, 10) };
    let tasks = [task("77_1", 1), task("77+2", 16), noting(task("80", 4), "array", "77")];
    for placed in place(&tasks) {
        assert_eq!(placed.run, RunId::new("wrap (ann)", "77").unwrap());
    }
}

#[test]
fn a_run_is_named_after_its_job() {
    assert_eq!(run_of(timed("etl", START, 1, 10)).1, "1@1767578400");
    let job = Job { cluster: Some("east".into()), ..application("job_17_0001", "etl") };
    assert_eq!(run_of(job).1, "east/application_17_0001");
}

#[test]
fn names_made_for_swf_and_for_hadoops_estimator_are_taken_as_they_are() {
    let swf = Job { user: Some("u7".into()), ..timed("u7-p4-t1800000", START, 4, 10) };
    assert_eq!(run_of(swf).0, "u7-p4-t1800000");
    let source = serde_json::from_str(r#""wrapped-rm""#).unwrap();
    let wrapped = Job { source, ..application("a", "order-sync-41") };
    assert_eq!(run_of(wrapped), ("order-sync".into(), "41".into()));
}

#[test]
fn a_job_without_a_name_waits_alone_unless_it_will_never_have_one() {
    assert_eq!(run_of(Job { name: None, ..application("a", "") }).0, "unnamed (a)");
    assert_eq!(run_of(Job { name: None, ..timed("", START, 1, 10) }).0, "unnamed (ann)");
}

#[test]
fn a_number_is_a_run_id_until_it_comes_back() {
    assert_eq!(summary(&nightly(["db-1", "db-2"])), [("db".into(), RunIdRemoved)]);
    let recurring = [("db-1".into(), RecurringPart), ("db-2".into(), RecurringPart)];
    assert_eq!(summary(&nightly(["db-1", "db-2", "db-1", "db-2"])), recurring);
    let together = [timed("db-1", START, 1, 10), timed("db-2", START, 1, 10)];
    assert_eq!(summary(&together)[0], ("db-1".into(), TooLittleHistory));
}

#[test]
fn a_run_that_is_repeated_by_hand_stays_in_its_pipeline() {
    let jobs = nightly(["etl-17", "etl-18", "etl-17", "etl-19", "etl-20"]);
    assert_eq!(summary(&jobs), [("etl".into(), RunIdRemoved)]);
}

#[test]
fn a_new_shard_is_not_taken_for_a_run() {
    let jobs = nightly(["db-1", "db-2", "db-1", "db-2", "db-3"]);
    assert_eq!(pipelines(&jobs)[4], "db-3");
}

#[test]
fn default_names_do_not_merge_different_work() {
    assert_eq!(summary(&nightly(["Spark shell"; 5])).len(), 5);
    assert_eq!(summary(&nightly(["run.sh"; 2])), [("run.sh (ann)".into(), User)]);
    let pig = noting(application("1", "PigLatin:DefaultJobName"), "signature", "5f2b");
    assert_eq!(run_of(pig).0, "PigLatin:DefaultJobName (5f2b)");

    let mut jobs = nightly(["wrap"; 3]);
    jobs.extend((0..3).map(|day| timed("wrap", START + day * DAY + 12 * HOUR, 1, 10)));
    jobs.push(timed("wrap", START + HOUR, 16, 10));
    jobs.push(timed("wrap", START + 6 * HOUR, 1, 10));
    let expected = [
        ("wrap (1@1767600000)".into(), LeftAlone),
        ("wrap (ann)".into(), TimeOfDay),
        ("wrap (ann, 1 vcores, 1024 MB, 14:00 UTC)".into(), TimeOfDay),
        ("wrap (ann, 16 vcores, 16384 MB)".into(), Size),
    ];
    assert_eq!(summary(&jobs), expected);
}

#[test]
fn a_default_name_survives_a_retuning_and_a_change_of_the_clocks() {
    let mut jobs = nightly(["wrap"; 3]);
    jobs.extend((3..6).map(|day| timed("wrap", START + day * DAY - HOUR, 2, 10)));
    assert_eq!(summary(&jobs), [("wrap (ann)".into(), User)]);
}

#[test]
fn scripts_tell_default_names_apart_and_their_arguments_are_not_shown() {
    let scripts = ["a.sh 2026-01-05", "/opt/b.py --key=secret", "a.sh 2026-01-07"];
    let jobs = nightly(["sbatch"; 3]).into_iter().zip(scripts);
    let jobs: Vec<_> = jobs.map(|(job, script)| noting(job, "script", script)).collect();
    let names = pipelines(&jobs);
    assert_eq!([&names[0], &names[2]], ["sbatch (ann)"; 2]);
    assert!(names[1].starts_with("sbatch (ann, b.py ") && !names[1].contains("secret"));
}

#[test]
fn a_chosen_name_is_shared_only_by_users_whose_jobs_are_alike() {
    let by = |user: &str, day, vcores| Job {
        user: Some(user.into()),
        ..timed("sales", START + day * DAY, vcores, 10)
    };
    let jobs = [by("ann", 0, 4), by("bob", 1, 4), by("eve", 2, 64)];
    assert_eq!(pipelines(&jobs), ["sales", "sales", "sales (eve)"]);
}

#[test]
fn names_that_look_the_same_are_one() {
    let jobs = nightly(["caf\u{e9} menu", "cafe\u{301} menu", "caf\u{e9}\u{a0}menu\u{a0}"]);
    assert_eq!(summary(&jobs), [("caf\u{e9} menu".into(), Name)]);
}

static TABLE: LazyLock<Vec<Job>> = LazyLock::new(families::tuned_jobs);

#[test]
fn the_jobs_of_a_pipeline_are_of_one_family() {
    let mut families = BTreeMap::new();
    for (job, pipeline) in TABLE.iter().zip(pipelines(&TABLE)) {
        let family = Rules::default().family(job);
        assert_eq!(*families.entry(pipeline).or_insert(family.clone()), family, "{:?}", job.name);
    }
}

#[test]
fn a_pipeline_keeps_its_name_as_its_history_grows() {
    let last = pipelines(&TABLE);
    for days in [1, 2, 4, 7, 20] {
        let early = TABLE.iter().zip(&last).filter(|(job, _)| job.submit_ms < START + days * DAY);
        let (jobs, later): (Vec<_>, Vec<_>) = early.map(|(job, name)| (job.clone(), name)).unzip();
        let pairs: Vec<_> = pipelines(&jobs).into_iter().zip(later).collect();
        for same in group_by(&pairs, |(early, _)| early) {
            let (early, later) = same[0];
            let later_count = pairs.iter().filter(|(_, name)| name == later).count();
            let is_unchanged =
                same.len() == later_count && same.iter().all(|(_, name)| name == later);
            // One run cannot show which part of its name is an id.
            if is_unchanged && same.len() > 1 {
                assert_eq!(&early, later);
            }
        }
    }
}

/// Jobs whose names, times and sizes often collide.
fn tangled_job() -> impl Strategy<Value = Job> {
    let word = "(db|sales|wrap|run|HIVE|Mon|hour|[1-3]|170[0-2]|20260105|abc123[45]|[bc2]{5}|é)";
    let name = proptest::string::string_regex(&format!("{word}([-_ ]{word}){{0,2}}")).unwrap();
    (name, 0..5_i64, 0..3_i64, 1..6_u64, "[12](_[12])?", "[ab]").prop_map(
        |(name, day, hour, vcores, id, user)| Job {
            id,
            user: Some(user),
            ..timed(&name, START + day * DAY + hour * 5 * HOUR, vcores, 10)
        },
    )
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn neither_order_nor_other_families_change_the_result(
        jobs in prop::collection::vec(tangled_job(), 0..80),
        seed: u64,
    ) {
        let mut shuffled: Vec<_> = jobs.iter().map(JobTraits::from).zip(place(&jobs)).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut shuffled);
        let (traits, expected): (Vec<_>, Vec<_>) = shuffled.into_iter().unzip();
        prop_assert_eq!(Rules::default().place(&traits), expected);
    }

    #[test]
    fn any_name_gives_a_valid_run(
        name in "(\\PC|[-_ :.(T\\x00]|[0-9]{1,9}|2026-01-05|Jan|年|[a-f]{3}|select a from ){0,300}",
        id in "\\PC{0,3}",
    ) {
        let (pipeline, run) = run_of(application(&id, &name));
        prop_assert!(RunId::new(pipeline, run).is_ok());
    }
}

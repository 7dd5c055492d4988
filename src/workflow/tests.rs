use proptest::prelude::*;

use super::delay::DelayKind;
use super::*;
use crate::estimate::{Calibration, Options};
use crate::model::time::{DAY, MINUTE};
use crate::model::{Attempt, Coverage, Job, RunId, Span, Status};
use crate::testing::{seeded, slots};

/// A job from and to some minutes of a day.
fn job(name: &str, day: Millis, start: Millis, end: Millis) -> Job {
    let [start, end] = [start, end].map(|minute| day * DAY + minute * MINUTE);
    let job = Job { id: name.into(), submit_ms: start, finish_ms: end, ..Job::default() };
    job.holding([Span { when: start..end, size: slots(1), count: 1 }]).unwrap()
}

fn run(day: Millis, steps: &[(&str, Millis, Millis)]) -> Run {
    let jobs = steps.iter().map(|(name, start, end)| job(name, day, *start, *end)).collect();
    Run { id: RunId::new("etl", day.to_string()).unwrap(), excluded: false, jobs }
}

/// `extract`, then a long `join` beside a short `audit`, and then `publish`: 60 minutes in all.
const DIAMOND: [(&str, Millis, Millis); 4] =
    [("extract", 0, 10), ("join", 10, 50), ("audit", 10, 20), ("publish", 50, 60)];

fn diamonds(days: Millis) -> Vec<Run> {
    (0..days).map(|day| run(day, &DIAMOND)).collect()
}

fn learn(history: &[Run]) -> Workflow {
    Workflow::learn(history, &Stated::default()).unwrap()
}

fn edges(workflow: &Workflow) -> Vec<String> {
    let edges = |step: &Step| format!("{}<{}", step.name, workflow.names(&step.after).join("+"));
    workflow.steps.iter().map(edges).collect()
}

/// Due 90 minutes into a day.
fn occurrence(day: Millis) -> Occurrence {
    let submissions = day * DAY..(day + 1) * DAY;
    let deadline_ms = submissions.start + 90 * MINUTE;
    Occurrence {
        arrival_ms: submissions.start,
        deadline_ms,
        submissions,
        previous_ms: Some((day - 1) * DAY),
        needed_by: None,
    }
}

fn covering(until: Millis) -> Coverage {
    Coverage { spans: Coverage::merged([0..until; 1].into()), ..Coverage::default() }
}

#[test]
fn a_step_comes_after_those_that_had_always_ended_without_the_implied_ones() {
    let expected = ["extract<", "audit<extract", "join<extract", "publish<audit+join"];
    assert_eq!(edges(&learn(&diamonds(5))), expected);
}

#[test]
fn one_overlap_is_enough_to_show_that_a_step_does_not_wait() {
    let mut history = diamonds(5);
    history[2].jobs[2] = job("audit", 2, 10, 55);
    assert_eq!(edges(&learn(&history))[3], "publish<join");
}

#[test]
fn what_is_stated_replaces_what_is_learnt_and_a_user_has_the_last_word() {
    let mut history: Vec<_> =
        (0..3).map(|day| run(day, &[("a", 0, 1), ("b", 1, 2), ("c", 2, 3)])).collect();
    history[2].jobs[2].state_after(["a"]);
    assert_eq!(edges(&learn(&history)), ["a<", "b<a", "c<a"]);

    let reversed = Stated {
        order: [("a".into(), (Basis::User, vec!["c".into()]))].into(),
        ..Stated::default()
    };
    let workflow = Workflow::learn(&history, &reversed).unwrap();
    assert_eq!(edges(&workflow), ["c<", "a<c", "b<a"]);
    assert_eq!(workflow.warnings, [r#""c" is said to come after "a", which would make a cycle"#]);
}

#[test]
fn jobs_whose_names_never_recur_are_one_step() {
    let named = |day| run(day, &[(&format!("{day}a"), 0, 1), (&format!("{day}b"), 1, 2)]);
    assert_eq!(edges(&learn(&(0..4).map(named).collect::<Vec<_>>())), ["etl<"]);
}

#[test]
fn too_many_steps_are_refused() {
    let names: Vec<_> = (0..=MAX_STEPS).map(|number| number.to_string()).collect();
    let steps: Vec<_> = names.iter().map(|name| (name.as_str(), 0, 1)).collect();
    let error = Workflow::learn(&[run(0, &steps)], &Stated::default()).err().unwrap();
    assert_eq!(error.to_string(), r#""etl" has 1001 steps, and a workflow may have 1000"#);
}

#[test]
fn the_critical_path_has_no_slack_and_each_step_has_its_lead() {
    let workflow = learn(&diamonds(5));
    assert_eq!(workflow.names(&workflow.critical_path()), ["extract", "join", "publish"]);
    let minutes = |path: &paths::StepPath| [path.slack_ms, path.lead_ms].map(|time| time / MINUTE);
    let paths: Vec<_> = workflow.paths().iter().map(minutes).collect();
    assert_eq!(paths, [[0, 60], [30, 20], [0, 50], [0, 10]]);
}

#[test]
fn a_cycle_is_refused_with_its_path() {
    let links = |last: &str| {
        [("a", "b"), ("b", "c"), ("c", last)]
            .map(|(one, after)| (one.into(), vec![after.into()]))
            .into()
    };
    assert!(check_acyclic(&links("d"), "a").is_ok());
    let error = check_acyclic(&links("a"), "a").unwrap_err().to_string();
    assert_eq!(error, r#"that makes a cycle: "a" after "b" after "c" after "a""#);
}

#[test]
fn a_run_is_met_only_with_all_its_usual_steps() {
    let mut history = diamonds(5);
    history.push(run(5, &DIAMOND[..1]));
    let verdict = |day, until| {
        judge(&occurrence(day), &history, &covering(until), &Stated::default()).verdict
    };
    assert_eq!(verdict(4, 0), Some(Verdict::Met));
    assert_eq!(verdict(5, 5 * DAY + 30 * MINUTE), None);
    assert_eq!(verdict(5, 5 * DAY + 91 * MINUTE), Some(Verdict::Late));
    assert_eq!(verdict(5, 7 * DAY), Some(Verdict::Failed));
}

/// The first letter of each day's result, where a day has the steps whose letters are given.
fn results(days: &[&str], stated: &Stated) -> String {
    let of = |(steps, day): (&&str, Millis)| {
        let steps = steps.split_inclusive(|_| true).zip(0..).map(|(name, at)| (name, at, at + 1));
        run(day, &steps.collect::<Vec<_>>())
    };
    let history: Vec<_> = days.iter().zip(0..).map(of).collect();
    let result = |day| judge(&occurrence(day), &history, &covering(999 * DAY), stated).verdict;
    (0..days.len() as Millis).map(|day| crate::model::word(result(day)).remove(0)).collect()
}

#[test]
fn a_pipeline_that_keeps_stopping_half_way_keeps_failing_until_a_user_says_otherwise() {
    let days = [&["abc"; 8][..], &["ab"; 12]].concat();
    assert_eq!(results(&days, &Stated::default()), "m".repeat(8) + &"f".repeat(12));
    assert_eq!(
        results(&days, &Stated { optional: ["c".into()].into(), ..Stated::default() }),
        "m".repeat(20)
    );
    assert_eq!(results(&["a", "a", "a", "abc", "abc", "a"], &Stated::default()), "mmmmmf");
}

#[test]
fn steps_that_keep_the_calendar_come_and_go_or_are_renamed_fail_no_run() {
    let week = |days: usize| [vec!["abc"; days], vec!["ab"; 7 - days]].concat().repeat(3);
    let renamed = [["abc"; 6], ["axc"; 6]].concat();
    let now_and_then = ["abc", "ab", "ab", "ab", "abc", "ab", "ab", "abc", "ab", "ab"];
    for days in [week(6), week(5), renamed, now_and_then.into()] {
        assert_eq!(results(&days, &Stated::default()), "m".repeat(days.len()), "{days:?}");
    }
}

#[test]
fn a_run_shortly_before_an_arrival_counts_for_it_only_if_nothing_else_explains_it() {
    // Each run is the minute at which it starts, counted from the arrival of day 5.
    let runs_of_day_5 = |starts: &[Millis]| {
        let history: Vec<_> = starts.iter().map(|at| run(5, &[("a", *at, at + 1)])).collect();
        starts[occurrence(5).runs(&history)].to_vec()
    };
    assert_eq!(runs_of_day_5(&[-1440, -70]), [-70]);
    assert_eq!(runs_of_day_5(&[-1440, -70, 1]), [1], "it has a run of its own");
    assert_eq!(runs_of_day_5(&[-2880, -70]), [0; 0], "the day before had none");
    assert_eq!(runs_of_day_5(&[-180, -120, -60]), [0; 0], "the pipeline is hourly");
}

#[test]
fn a_run_is_missing_only_where_the_logs_are_here() {
    let verdict =
        |until| judge(&occurrence(5), &diamonds(5), &covering(until), &Stated::default()).verdict;
    assert_eq!(verdict(5 * DAY + 89 * MINUTE), None);
    assert_eq!(verdict(6 * DAY), Some(Verdict::Missing));
}

#[test]
fn a_second_run_can_finish_what_the_first_failed_at() {
    let mut history = diamonds(5);
    history[4].jobs.truncate(3);
    history[4].jobs[1].attempts = Status::Failed.into();
    assert_eq!(
        judge(&occurrence(4), &history, &covering(0), &Stated::default()).verdict,
        Some(Verdict::Failed)
    );
    history.push(run(4, &[("join", 55, 95), ("publish", 95, 105)]));
    let found = judge(&occurrence(4), &history, &covering(0), &Stated::default());
    assert_eq!(found.describe(occurrence(4).deadline_ms), "it ended 15m late");
}

/// The risk of day 10, so many minutes in. A step with an end after that is still running.
fn risk(steps: &[(&str, Millis, Millis)], minute: Millis, shows_running: bool) -> Risk {
    let workflow = learn(&diamonds(10));
    let mut tonight = run(
        10,
        &steps.iter().map(|(name, from, to)| (*name, *from, minute.min(*to))).collect::<Vec<_>>(),
    );
    let running = tonight.jobs.iter_mut().zip(steps).filter(|(_, (.., end))| *end > minute);
    running.for_each(|(job, _)| job.attempts = Status::Incomplete.into());
    let timeline = workflow.timeline(&tonight);
    let situation = Situation {
        occurrence: &occurrence(10),
        timeline: (!steps.is_empty()).then_some(&timeline),
        known_until: 10 * DAY + minute * MINUTE,
        shows_running,
        arrival_delays: &[0; 10],
        upstream: None,
    };
    workflow.risk(&situation).unwrap()
}

#[test]
fn a_slow_first_step_is_warned_of_once_the_rest_cannot_fit() {
    assert_eq!(risk(&[("extract", 0, 99)], 8, true).chance, 0.0);
    assert!(!risk(&[("extract", 0, 99)], 15, true).warrants_warning(false));
    let found = risk(&[("extract", 0, 99)], 41, true);
    assert_eq!(
        (found.chance, &*found.cause),
        (1.0, r#"step "extract" has run 31m longer than usual"#)
    );
}

#[test]
fn a_failed_step_is_at_risk_however_much_time_is_left() {
    let (workflow, mut tonight) = (learn(&diamonds(10)), run(10, &[("extract", 0, 1)]));
    tonight.jobs[0].attempts = Status::Failed.into();
    let found = workflow.risk(&Situation {
        occurrence: &occurrence(10),
        timeline: Some(&workflow.timeline(&tonight)),
        known_until: tonight.end_ms(),
        shows_running: true,
        arrival_delays: &[],
        upstream: None,
    });
    assert_eq!(
        found.map(|risk| (risk.chance, risk.cause)),
        Some((1.0, r#"step "extract" has failed"#.into()))
    );
}

#[test]
fn a_slow_step_with_slack_is_no_risk() {
    let steps = [("extract", 0, 10), ("join", 10, 50), ("audit", 10, 99)];
    assert!(!risk(&steps, 35, true).warrants_warning(false));
}

#[test]
fn a_run_that_has_not_arrived_is_warned_of_unless_it_may_be_running_unseen() {
    assert!(!risk(&[], 5, true).warrants_warning(false));
    let found = risk(&[], 31, true);
    assert_eq!(
        (found.chance, &*found.cause),
        (1.0, "no run has started, 31m after the usual time")
    );
    assert!(!risk(&[], 9, false).warrants_warning(false));
}

#[test]
fn each_cause_of_a_delay_gets_its_own_part() {
    let mut history = diamonds(6);
    history.iter_mut().for_each(|run| run.jobs[1].input_bytes = Some(1e9));
    // It arrives 7 late, extract queues for 3, join has twice the input and takes 5 more still, and
    // publish fails after 4.
    let mut late =
        run(6, &[("extract", 10, 20), ("join", 20, 105), ("audit", 20, 30), ("publish", 105, 119)]);
    let at = |minute| 6 * DAY + minute * MINUTE;
    (late.jobs[0].submit_ms, late.jobs[1].input_bytes) = (at(7), Some(2e9));
    late.jobs[3].attempts.earlier.push(Attempt { status: Status::Failed, ..Attempt::default() });
    late.jobs[3].attempts.last.start_ms = Some(at(109));
    let arrival = Arrival { usual_ms: at(0), upstream: Some(("load".into(), at(6))) };
    let delay = explain(&history, &[late], &Stated::default(), arrival).unwrap().unwrap();
    let parts =
        delay.parts.iter().map(|part| (part.kind, part.name.as_deref(), part.delay_ms / MINUTE));
    let expected = [
        (DelayKind::LargerInput, Some("join"), 40),
        (DelayKind::Upstream, Some("load"), 6),
        (DelayKind::SlowerStep, Some("join"), 5),
        (DelayKind::Retry, Some("publish"), 4),
        (DelayKind::QueueWait, Some("extract"), 3),
        (DelayKind::LateArrival, None, 1),
    ];
    assert_eq!(parts.collect::<Vec<_>>(), expected);
}

#[test]
fn a_link_is_suggested_when_one_follows_the_other_and_not_when_both_keep_the_clock() {
    let end = |day: Millis| 40 + day * 7 % 11;
    let upstream: Vec<_> = (0..12).map(|day| run(day, &[("load", 0, end(day))])).collect();
    let reader = |start: &dyn Fn(Millis) -> Millis| -> Vec<_> {
        (0..12).map(|day| run(day, &[("read", start(day), 90)])).collect()
    };
    let evidence = LinkEvidence::of(&reader(&|day| end(day) + 1), &upstream).unwrap();
    assert_eq!((evidence.followed, evidence.lag_ms), (12, MINUTE));
    assert_eq!(LinkEvidence::of(&reader(&|_| 52), &upstream), None);
}

/// Eight steps one after another, each of which takes 10 to 30 minutes whatever the others do.
fn chain(day: Millis) -> Run {
    let (mut jobs, mut now) = (Vec::new(), 0);
    for step in 0..8 {
        let noise = ((day * 8 + step) as f64 * 12.9898).sin() * 43758.5453;
        let end = now + 10 + (noise.rem_euclid(1.0).powi(2) * 20.0) as Millis;
        jobs.push(job(&format!("step-{step}"), day, std::mem::replace(&mut now, end), end));
    }
    Run { jobs, ..run(day, &[]) }
}

#[test]
fn a_chain_keeps_its_confidence_with_less_than_the_sum_of_its_worst_cases() {
    let history: Vec<_> = (0..130).map(chain).collect();
    let settings = Options::default().settings().unwrap();
    let booked = |day: usize| {
        let earlier = &history[day - 30..day];
        let (_, steps) =
            learn(earlier).estimate(earlier, &settings, &Calibration::default()).unwrap();
        steps.iter().map(|step| step.length_ms).sum::<Millis>()
    };
    let lengths: Vec<_> = (30..130)
        .map(|day| (booked(day), history[day].end_ms() - history[day].start_ms()))
        .collect();
    assert!(lengths.iter().filter(|(booked, took)| took <= booked).count() >= 95);
    let on_its_own = |step: usize| {
        let alone = |run: &Run| Run { jobs: vec![run.jobs[step].clone()], ..run.clone() };
        let runs: Vec<_> = history[99..129].iter().map(alone).collect();
        let estimate = crate::estimate::estimate(&runs, &settings, &Calibration::default());
        estimate.unwrap().skyline.span().end
    };
    assert!(booked(129) < (0..8).map(on_its_own).sum::<Millis>() * 3 / 4);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_history_gives_an_order_and_delays_that_add_up(
        days in prop::collection::vec(prop::collection::vec(prop::option::weighted(0.9, (0..60i64, 1..30i64)), 5), 2..8),
    ) {
        let names = ["a", "b", "c", "d", "e"];
        let runs = days.iter().zip(0..).map(|(steps, day)| {
            let steps = names.iter().zip(steps).filter_map(|(name, own)| own.map(|(at, length)| (*name, at, at + length)));
            run(day, &steps.collect::<Vec<_>>())
        });
        let history: Vec<_> = runs.filter(|run| !run.jobs.is_empty()).collect();
        let workflow = learn(&history);
        prop_assert!(workflow.steps.iter().zip(0..).all(|(step, at)| step.after.iter().all(|before| *before < at)));
        prop_assert!(workflow.paths().iter().all(|path| path.slack_ms >= 0));
        let (last, earlier) = history.split_last().unwrap();
        let arrival = Arrival { usual_ms: last.submit_ms() - MINUTE, upstream: None };
        if let Some(delay) = explain(earlier, std::slice::from_ref(last), &Stated::default(), arrival).unwrap() {
            let sum: Millis = delay.parts.iter().map(|part| part.delay_ms).sum();
            prop_assert_eq!((sum, delay.end_ms), (delay.end_ms - delay.usual_end_ms, last.end_ms()));
        }
    }
}

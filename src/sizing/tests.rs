use proptest::prelude::*;

use super::savings::{Waste, WasteTally};
use super::*;
use crate::model::time::{DAY, HOUR, MINUTE};
use crate::model::{
    Attempt, Cause, JvmMemory, MeasuredUse, Millis, Resource, Resources, RunId, Span, Status,
};
use crate::testing::seeded;

const LOWERING: SizingSettings =
    SizingSettings { input_bytes: None, kill_risk: DEFAULT_KILL_RISK, may_lower: true };
const RAISING: SizingSettings = SizingSettings { may_lower: false, ..LOWERING };

/// A run of one container, which by default succeeds in an hour on one core, unmeasured.
#[derive(Clone, Default)]
struct Past {
    mb: u64,
    cores: Option<u64>,
    peak: Option<u64>,
    busy_cores: Option<f64>,
    input_bytes: Option<f64>,
    minutes: Option<Millis>,
    limit_minutes: Option<Millis>,
    cause: Option<Cause>,
    jvm: Option<JvmMemory>,
}

fn given(mb: u64) -> Past {
    Past { mb, ..Past::default() }
}

fn peaked(mb: u64, peak: u64) -> Past {
    Past { peak: Some(peak), ..given(mb) }
}

fn killed(mb: u64) -> Past {
    Past { cause: Some(Cause::OutOfMemory), ..given(mb) }
}

fn job(past: &Past, start: Millis) -> Job {
    let size = Resources::new(past.mb, past.cores.unwrap_or(1) * 1000);
    let length = past.minutes.map_or(HOUR, |minutes| minutes * MINUTE);
    let used = MeasuredUse {
        size: size.clone(),
        peak_memory_mb: past.peak,
        cpu_ms: past.busy_cores.map(|busy| (busy * length as f64) as u64),
        jvm: past.jvm.clone(),
        ..MeasuredUse::default()
    };
    let attempt = Attempt {
        status: if past.cause.is_some() { Status::Failed } else { Status::Succeeded },
        cause: past.cause,
        time_limit_ms: past.limit_minutes.map(|minutes| minutes * MINUTE),
        used: vec![used],
        ..Attempt::default()
    };
    let (id, attempts, input_bytes) = (start.to_string(), attempt.into(), past.input_bytes);
    let job =
        Job { id, attempts, input_bytes, submit_ms: start, finish_ms: start, ..Job::default() };
    job.holding([Span { when: start..start + length, size, count: 1 }]).unwrap()
}

/// One run a day: each of some runs, so many times.
fn daily(parts: &[(usize, Past)]) -> Vec<Run> {
    let all = parts.iter().flat_map(|(times, past)| std::iter::repeat_n(past, *times));
    let run = |(past, day): (_, Millis)| Run {
        id: RunId::new("etl", day.to_string()).unwrap(),
        excluded: false,
        jobs: vec![job(past, day * DAY)],
    };
    all.zip(1..).map(run).collect()
}

fn advice(history: &[Run], settings: SizingSettings) -> ContainerAdvice {
    recommend(history, &settings).containers.remove(0)
}

fn memory(parts: &[(usize, Past)], settings: SizingSettings) -> u64 {
    advice(&daily(parts), settings).recommended.memory_mb.unwrap()
}

fn minutes(parts: &[(usize, Past)]) -> Option<Millis> {
    advice(&daily(parts), LOWERING).recommended.time_ms.map(|limit| limit / MINUTE)
}

fn waste(parts: &[(usize, Past)]) -> Waste {
    let history = daily(parts);
    let mut tally = WasteTally::new(&history, 0..Millis::MAX, &LOWERING);
    history.iter().for_each(|run| tally.add(run));
    tally.finish().by_owner[&(None, None)]
}

#[test]
fn memory_closes_in_on_the_peak_as_runs_add_up_and_only_when_asked() {
    let [one, five, fifty] =
        [1, 5, 50].map(|runs| memory(&[(runs, peaked(262_144, 2048))], LOWERING));
    assert!(
        one > 4096 && (2200..3072).contains(&five) && (2049..2200).contains(&fifty),
        "{one} {five} {fifty}"
    );
    assert_eq!(memory(&[(50, peaked(262_144, 2048))], RAISING), 262_144);
}

#[test]
fn unmeasured_use_is_unknown_and_changes_nothing() {
    let found = advice(&daily(&[(10, Past { cores: Some(32), ..given(4096) })]), LOWERING);
    assert_eq!(
        (found.used.memory_mb, found.used.vcores, found.evidence.kill_chance),
        (None, None, None)
    );
    assert_eq!((found.recommended.memory_mb, found.recommended.vcores), (Some(4096), Some(32.0)));
}

#[test]
fn a_kill_raises_memory_alone_whatever_was_sampled() {
    let timed = |past| Past { limit_minutes: Some(180), ..past };
    let history = daily(&[
        (20, timed(peaked(8192, 1000))),
        (1, timed(Past { peak: Some(900), ..killed(8192) })),
    ]);
    for settings in [RAISING, LOWERING] {
        let Recommendation { containers, warnings } = recommend(&history, &settings);
        let ContainerSize { memory_mb, vcores, time_ms, .. } = containers[0].recommended;
        assert_eq!((memory_mb, vcores, time_ms), (Some(16_384), Some(1.0), Some(3 * HOUR)));
        assert_eq!(
            warnings,
            ["etl was killed for memory in 1 of 21 runs, most recently in the newest"]
        );
    }
}

#[test]
fn a_size_that_has_worked_since_a_kill_is_not_raised_again_or_lowered_back() {
    assert_eq!(memory(&[(2, killed(8192)), (3, given(12_000))], RAISING), 12_000);
    assert_eq!(memory(&[(2, killed(8192)), (9, peaked(12_000, 500))], LOWERING), 12_000);
    assert_eq!(memory(&[(1, killed(8192)), (40, given(8192))], RAISING), 8192);
}

#[test]
fn a_run_that_failed_early_lowers_nothing() {
    let failed = Past { cause: Some(Cause::NodeFailure), minutes: Some(1), ..peaked(8192, 10) };
    let [with, without] = [30, 0].map(|times| {
        advice(&daily(&[(5, peaked(8192, 4000)), (times, failed.clone())]), LOWERING).recommended
    });
    assert_eq!(with, without);
    assert_eq!(memory(&[(5, failed)], LOWERING), 8192);
}

#[test]
fn peaks_at_the_limit_are_no_evidence_and_no_more_is_asked_without_a_kill() {
    assert_eq!(memory(&[(10, peaked(10_000, 9990))], LOWERING), 10_000);
    assert_eq!(memory(&[(2, peaked(10_000, 9500)), (2, peaked(10_000, 4000))], LOWERING), 10_000);
}

#[test]
fn memory_follows_the_input_and_says_when_it_extrapolates() {
    let sized = |gb: u64| {
        (1, Past { input_bytes: Some(gb as f64 * 1e9), ..peaked(65_536, 500 + 1000 * gb) })
    };
    let history = daily(&(0..40).map(|run| sized(1 + run * 7 % 20)).collect::<Vec<_>>());
    for (gb, warnings) in [(2.0, 0), (20.0, 0), (100.0, 1)] {
        let found =
            recommend(&history, &SizingSettings { input_bytes: Some(gb * 1e9), ..LOWERING });
        let over =
            found.containers[0].recommended.memory_mb.unwrap() as f64 / (500.0 + 1000.0 * gb);
        assert!((1.0..1.25).contains(&over), "{gb} GB: {over}");
        assert_eq!(
            found.warnings.iter().filter(|one| one.contains("extrapolated")).count(),
            warnings
        );
    }
    assert!(advice(&history, LOWERING).recommended.memory_mb > Some(20_500));
}

#[test]
fn a_jvms_heap_and_overhead_each_follow_their_own_measure() {
    let jvm = JvmMemory {
        heap_mb: 16_384,
        overhead_mb: 4096,
        peak_heap_mb: Some(1000),
        peak_overhead_mb: Some(3000),
        heap_exhausted: false,
    };
    let with = |jvm, peak| Past { jvm: Some(jvm), peak, ..given(20_480) };
    let sizes = |past, settings| {
        let size = advice(&daily(&[(10, past)]), settings).recommended;
        [size.heap_mb, size.overhead_mb, size.memory_mb].map(Option::unwrap)
    };
    let [heap, overhead, whole] = sizes(with(jvm.clone(), Some(19_000)), LOWERING);
    assert!(
        (1500..2200).contains(&heap)
            && (3001..4096).contains(&overhead)
            && whole == heap + overhead
    );
    // Without the container's own peak, child processes may be living in the heap's room.
    assert_eq!(sizes(with(jvm.clone(), None), LOWERING), [16_384, 4096, 20_480]);
    // Garbage may be all that fills a heap.
    let full = JvmMemory { peak_heap_mb: Some(15_000), ..jvm.clone() };
    assert_eq!(sizes(with(full, Some(19_000)), LOWERING)[0], 16_384);
    let exhausted = JvmMemory { heap_exhausted: true, ..jvm };
    assert_eq!(sizes(with(exhausted, None), RAISING), [32_768, 4096, 36_864]);
}

#[test]
fn cores_are_cut_only_as_far_as_a_parallel_phase_allows_and_the_time_limit_grows() {
    let cut = |busy, limit_minutes| {
        let past = Past { cores: Some(32), busy_cores: Some(busy), limit_minutes, ..given(1024) };
        let size = advice(&daily(&[(30, past)]), LOWERING).recommended;
        (size.vcores.unwrap(), size.time_ms.unwrap() / MINUTE)
    };
    assert_eq!([0.98, 4.0, 31.5].map(|busy| cut(busy, None).0), [1.0, 9.0, 26.0]);
    assert!(cut(0.98, Some(70)).1 > 120);
}

#[test]
fn memory_is_never_cut_below_the_newest_peak_and_an_older_outlier_is_warned_of() {
    let (usual, large) = (
        Past { peak: Some(4000), ..given(131_072) },
        Past { peak: Some(100_000), ..given(131_072) },
    );
    let just_grown = daily(&[(39, usual.clone()), (1, large.clone())]);
    assert!(advice(&just_grown, LOWERING).recommended.memory_mb >= Some(100_000));
    let found = recommend(&daily(&[(20, usual.clone()), (1, large), (19, usual)]), &LOWERING);
    assert!(
        found.warnings[0].contains("needed more memory than is recommended in 1 of 40 runs"),
        "{found:?}"
    );
}

#[test]
fn an_array_that_loses_one_task_a_night_is_still_sized_from_the_others() {
    let mut history = daily(&[(6, Past { peak: Some(1000), ..given(16_384) })]);
    for run in &mut history {
        run.jobs[0].note("array", "7");
        run.jobs = vec![run.jobs[0].clone(); 8];
        run.jobs[0].attempts = Status::Failed.into();
    }
    let size = advice(&history, LOWERING).recommended;
    assert!(size.memory_mb < Some(2000) && size.time_ms.is_some(), "{size:?}");
}

#[test]
fn a_time_limit_has_headroom_needs_a_few_runs_and_does_not_drift() {
    let limited = |limit| Past { limit_minutes: Some(limit), ..given(1024) };
    assert_eq!((minutes(&[(2, given(1024))]), minutes(&[(2, limited(6000))])), (None, Some(6000)));
    let first = minutes(&[(6, limited(6000))]).unwrap();
    assert!((120..400).contains(&first), "{first}");
    assert_eq!(minutes(&[(6, limited(6000)), (2, limited(first))]), Some(first));
    assert!(minutes(&[(200, limited(6000))]) >= Some(95));
    // The queue may allow no more than runs have had.
    assert_eq!(minutes(&[(6, limited(70))]), Some(70));
}

#[test]
fn a_timeout_raises_time_alone() {
    let limited = Past { limit_minutes: Some(70), ..peaked(1024, 1000) };
    let timed_out = Past { minutes: Some(70), cause: Some(Cause::Timeout), ..limited.clone() };
    let found = advice(&daily(&[(6, limited), (1, timed_out)]), RAISING);
    assert_eq!(
        (found.recommended.time_ms, found.recommended.memory_mb),
        (Some(140 * MINUTE), Some(1024))
    );
    assert_eq!((found.evidence.timeouts, found.evidence.memory_kills), (1, 0));
}

#[test]
fn a_runs_tasks_are_one_sample_and_its_steps_are_sized_apart() {
    let mut history = daily(&[(5, given(1))]);
    for run in &mut history {
        let start = run.submit_ms();
        let task = |step: &str, past| Job { step: Some(step.into()), ..job(&past, start) };
        run.jobs = (1..=50).map(|n| task("align", peaked(16_384, 100 * n))).collect();
        run.jobs.push(
            task("report", killed(512)).retried_as(job(&peaked(1024, 700), start + HOUR)).unwrap(),
        );
        run.jobs[50].step = Some("report".into());
    }
    let found = recommend(&history, &RAISING).containers;
    let [align, report] = &found[..] else { panic!("{found:?}") };
    assert_eq!((&*align.step, align.evidence.runs, align.used.memory_mb), ("align", 5, Some(5000)));
    assert_eq!((&*report.step, report.requested.memory_mb), ("report", Some(512)));
    assert!((701..=1024).contains(&report.recommended.memory_mb.unwrap()));
}

#[test]
fn a_step_keeps_its_advice_until_a_whole_run_has_gone_without_it() {
    let mut history = daily(&[(2, peaked(4096, 500))]);
    let step = |run: &Run, name: &str| Job { step: Some(name.into()), ..run.jobs[0].clone() };
    history[0].jobs = ["load", "clean", "publish"].map(|name| step(&history[0], name)).into();
    history[1].jobs = ["load", "clean"].map(|name| step(&history[1], name)).into();
    assert_eq!(recommend(&history, &RAISING).containers.len(), 2);
    history[1].jobs[1].attempts.last.status = Status::Incomplete;
    assert_eq!(recommend(&history, &RAISING).containers.len(), 3);
}

#[test]
fn savings_are_net_of_retries_and_keep_failures_apart() {
    let steady = waste(&[
        (20, peaked(10_240, 1024)),
        (2, Past { cause: Some(Cause::NodeFailure), ..given(10_240) }),
    ]);
    assert_eq!(
        (steady.allocated.gb_hours, steady.failed.gb_hours, steady.retries),
        (220.0, 20.0, 0)
    );
    assert!((160.0..171.0).contains(&steady.right_sizing.gb_hours), "{steady:?}");

    // The last run is killed at a little over 1, 2 and 4 GB, and succeeds at a little over 8.
    let surprised = waste(&[(20, peaked(10_240, 1024)), (1, peaked(10_240, 8000))]);
    let lost = steady.right_sizing.gb_hours - surprised.right_sizing.gb_hours;
    assert!(surprised.retries == 1 && (5.0..8.0).contains(&lost), "{surprised:?}");
}

#[test]
fn what_a_lasting_cut_really_saved_is_net_of_its_kills() {
    let adopted = waste(&[(5, given(10_240)), (1, killed(1024)), (4, given(2048))]);
    assert_eq!(adopted.realised.gb_hours, 4.0 * 8.0 - 1.0);
    let varying = waste(&[(1, given(2048)), (1, given(4096)), (1, given(3072)), (1, given(2048))]);
    assert_eq!(varying.realised.gb_hours, 0.0);
}

#[test]
fn a_replayed_run_is_sized_from_earlier_ones_and_retried_if_killed() {
    let runs = right_sized_in_turn(
        &daily(&[(20, peaked(8192, 1000)), (1, peaked(8192, 1500))]),
        &LOWERING,
    )
    .unwrap();
    let sizes =
        |run: &Run| run.spans().map(|span| span.size.get(&Resource::Memory)).collect::<Vec<_>>();
    assert_eq!(sizes(&runs[0]), [8192]);
    let [first, retry] = sizes(&runs[20])[..] else { panic!("{:?}", runs[20]) };
    assert!(first < 1500 && retry == 2 * first && runs[20].is_whole());
    assert_eq!(runs[20].end_ms() - runs[20].start_ms(), 2 * HOUR);
}

#[test]
fn the_asked_risk_is_kept_on_heavy_tailed_peaks() {
    for kill_risk in [DEFAULT_KILL_RISK, 0.01, 0.002] {
        let (mut random, mut kills) = (fastrand::Rng::with_seed(1), 0);
        let mut peak = || (1000.0 * random.f64().powf(-0.2)) as u64;
        for _ in 0..100 {
            let past: Vec<_> = (0..20).map(|_| (1, peaked(1 << 20, peak()))).collect();
            let limit = memory(&past, SizingSettings { kill_risk, ..LOWERING });
            kills += (0..100).filter(|_| peak() > limit).count();
        }
        assert!(kills as f64 <= kill_risk * 1e4, "{kills} in 10,000 at {kill_risk}");
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_history_gets_finite_advice_that_is_above_its_newest_kill(
        runs in prop::collection::vec((1..1u64 << 30, prop::option::of(0..1u64 << 33), prop::option::of(0.0..1e18), any::<bool>()), 1..12),
        input_bytes in prop::option::of(1.0..1e21),
    ) {
        let past = |&(mb, peak, input_bytes, was_killed): &(_, _, _, bool)| {
            (1, Past { peak, input_bytes, ..if was_killed { killed(mb) } else { given(mb) } })
        };
        let parts: Vec<_> = runs.iter().map(past).collect();
        let found = advice(&daily(&parts), SizingSettings { input_bytes, ..LOWERING });
        let (newest, mb) = (&parts[parts.len() - 1].1, found.recommended.memory_mb.unwrap());
        prop_assert!(mb > newest.cause.map_or(0, |_| newest.mb));
        prop_assert!(found.evidence.kill_chance.is_none_or(|chance| (0.0..=1.0).contains(&chance)));
        prop_assert!(waste(&parts).right_sizing.gb_hours.is_finite());
    }
}

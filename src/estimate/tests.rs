//! The promise, and each way that an estimate follows its history, on generated pipelines.

use proptest::prelude::*;

use super::evidence::{area, is_on_time};
use super::units::Units;
use super::*;
use crate::model::time::{DAY, HOUR, SECOND};
use crate::model::{Job, Millis, Resource, Span, Status};
use crate::testing::{at, run, seeded, slots};

type Stages = Vec<(Millis, u64)>;

fn settings() -> Settings {
    Options::default().settings().unwrap()
}

/// A factor around one, by the Box-Muller transform.
fn noise(random: &mut fastrand::Rng, spread: f64) -> f64 {
    let normal =
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    (spread * normal).exp()
}

/// A run each day from a Monday, with each stage's length off by about `spread`.
fn daily(days: Millis, seed: u64, spread: f64, stages: impl Fn(Millis) -> Stages) -> Vec<Run> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut vary = |(seconds, count): (Millis, u64)| {
        ((seconds as f64 * noise(&mut random, spread)) as Millis + 1, count)
    };
    let days =
        (0..days).map(|day| (day, stages(day).into_iter().map(&mut vary).collect::<Stages>()));
    days.map(|(day, stages)| run(at("2026-03-02T02:00:00Z") + day * DAY, &stages)).collect()
}

fn alone(history: &[Run]) -> Estimate {
    estimate(history, &settings(), &Calibration::default()).unwrap()
}

fn calibrate(pipelines: &[Vec<Run>], seen: usize) -> Calibration {
    let mut calibration = Calibration::default();
    let all = pipelines.iter().flat_map(|runs| trials(&runs[..seen], &settings()));
    all.for_each(|trial| calibration.add(trial));
    calibration
}

fn serves(estimate: &Estimate, run: &Run) -> bool {
    is_on_time(run, &estimate.skyline, 1.25).unwrap()
}

fn seconds(estimate: &Estimate) -> Millis {
    estimate.skyline.span().end / SECOND
}

#[test]
fn replay_slows_a_run_in_whole_containers_and_never_speeds_it_up() {
    let on_time = |wanted: &[(Millis, u64)], booked: &[(Millis, u64)]| {
        is_on_time(&run(0, wanted), &crate::testing::shape(booked), 1.25).unwrap()
    };
    assert!(on_time(&[(100, 5)], &[(125, 4)]));
    assert!(!on_time(&[(100, 5)], &[(124, 4)]), "it does not end within the estimate");
    assert!(!on_time(&[(100, 4)], &[(999, 3)]), "it is slowed by a third");
    assert!(
        !on_time(&[(100, 5)], &[(50, 4), (55, 99)]),
        "spare capacity does not help it catch up"
    );
    assert!(on_time(&[(10, 2), (80, 0), (10, 2)], &[(10, 2), (80, 0), (10, 2)]));
}

#[test]
fn the_confidence_is_kept_on_steady_and_noisy_pipelines_alike() {
    let spread = |pipeline: u64| if pipeline.is_multiple_of(4) { 0.5 } else { 0.02 };
    let pipelines: Vec<_> =
        (0..120).map(|seed| daily(30, seed, spread(seed), |_| vec![(600, 1)])).collect();
    let calibration = calibrate(&pipelines, 20);
    let mut areas = Vec::new();
    for confidence in [0.8, 0.95] {
        let settings = Settings { confidence, ..settings() };
        let estimates: Vec<_> = pipelines
            .iter()
            .map(|runs| estimate(&runs[..20], &settings, &calibration).unwrap())
            .collect();
        let share = |step| {
            let each = estimates.iter().zip(&pipelines).step_by(step);
            let record: OnTimeRecord = each
                .flat_map(|(estimate, runs)| runs[20..].iter().map(|run| serves(estimate, run)))
                .collect();
            f64::from(record.on_time) / f64::from(record.runs)
        };
        let (all, noisy) = (share(1), share(4));
        assert!(
            all >= confidence - 0.01 && 1.0 - noisy <= 2.0 * (1.0 - confidence),
            "{confidence}: {all}, {noisy}"
        );
        assert!(seconds(&estimates[1]) < 700, "a steady pipeline does not pay for the noisy ones");
        areas.push(estimates.iter().map(|estimate| area(&estimate.skyline)).sum::<f64>());
    }
    assert!(areas[0] < areas[1]);
}

#[test]
fn steady_neighbours_do_not_excuse_missing_a_weekly_long_run() {
    let mut pipelines =
        vec![daily(30, 1, 0.0, |day| vec![(if day % 7 == 2 { 3000 } else { 600 }, 1)])];
    pipelines.extend((0..20).map(|seed| daily(30, seed, 0.0, |_| vec![(600, 1)])));
    let estimate = estimate(&pipelines[0], &settings(), &calibrate(&pipelines, 30)).unwrap();
    assert!(pipelines[0].iter().all(|run| serves(&estimate, run)));
}

/// One container a day, of a size that depends on the day.
fn resized(days: Millis, size: impl Fn(u64) -> Resources) -> Vec<Run> {
    let mut runs = daily(days, 1, 0.0, |_| vec![(600, 1)]);
    runs.iter_mut().zip(0..).for_each(|(run, day)| run.jobs[0].containers[0].size = size(day));
    runs
}

#[test]
fn container_sizes_are_followed_as_they_change() {
    let growing = resized(31, |day| Resources::new(4096 + 256 * day, 1000));
    assert!((10..31).all(|day| serves(&alone(&growing[..day]), &growing[day])));

    let gpu = Resource::from_key("gpu");
    let without_gpu = alone(&resized(20, |day| slots(1).with(&gpu, u64::from(day < 15))));
    assert_eq!(
        (without_gpu.skyline.peak(), without_gpu.container_sizes),
        (slots(1), vec![slots(1)])
    );
}

#[test]
fn one_run_with_a_huge_container_does_not_shorten_the_estimate() {
    let runs = resized(20, |day| Resources::new(if day == 19 { 16_384 } else { 1024 }, 1000));
    assert!(serves(&alone(&runs), &runs[0]));
}

#[test]
fn varying_container_sizes_get_room_to_spare_and_no_endless_margin() {
    let pipeline = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let sizes: Vec<_> = (0..20).map(|_| (4096.0 * noise(&mut random, 0.2)) as u64).collect();
        resized(20, |day| Resources::new(sizes[day as usize], 1000))
    };
    let pipelines: Vec<_> = (0..60).map(pipeline).collect();
    let calibration = calibrate(&pipelines, 10);
    let mut on_time = Vec::new();
    for runs in &pipelines {
        let estimate = estimate(&runs[..10], &settings(), &calibration).unwrap();
        assert!(seconds(&estimate) < 3 * 600, "{}", seconds(&estimate));
        on_time.extend(runs[10..].iter().map(|run| serves(&estimate, run)));
    }
    // The largest of ten sizes is exceeded once in eleven, so the highest peak alone falls short.
    let record: OnTimeRecord = on_time.into_iter().collect();
    assert!(f64::from(record.on_time) >= 0.95 * f64::from(record.runs), "{record:?}");
}

#[test]
fn a_pipeline_that_keeps_missing_claims_no_confidence() {
    let others: Vec<_> = (0..20).map(|seed| daily(8, seed, 0.02, |_| vec![(600, 1)])).collect();
    let runs = resized(6, |day| Resources::new(1024 << [0, 0, 2, 0, 4, 0][day as usize], 1000));
    let estimate = estimate(&runs, &settings(), &calibrate(&others, 8)).unwrap();
    assert!(
        estimate.confidence.is_none() && estimate.warnings[0].contains("only 2 of 4"),
        "{:?}",
        estimate.warnings
    );
}

#[test]
fn the_lp_wins_on_a_shaped_pipeline_and_saves_against_a_rectangle() {
    let runs = daily(50, 1, 0.05, |_| vec![(300, 4), (120, 40), (600, 6)]);
    let estimate = alone(&runs[..30]);
    assert_eq!(
        (estimate.model, estimate.evidence.runs.len(), estimate.evidence.unseen.runs),
        (Model::TunedLp, 30, 28)
    );
    assert!(
        estimate.evidence.saving > 0.6 && estimate.evidence.reserved_over_used < 1.6,
        "{:?}",
        estimate.evidence
    );
    assert!(runs[30..].iter().filter(|run| serves(&estimate, run)).count() >= 19);
    assert!(
        estimate.skyline.steps().all(|(_, level)| slots(slots(1).count_in(level)) == *level),
        "whole containers"
    );
}

#[test]
fn a_gang_gets_its_full_width_throughout() {
    let mut runs = daily(20, 1, 0.05, |_| vec![(600, 10)]);
    runs.iter_mut().for_each(|run| run.jobs[0].gang = true);
    let estimate = alone(&runs);
    assert_eq!(
        (estimate.model, estimate.skyline.points().len(), estimate.skyline.peak()),
        (Model::Rectangle, 2, slots(10))
    );
}

#[test]
fn with_several_sizes_each_step_has_room_for_the_usual_container() {
    let large = Resources::new(30_000, 500).with(&Resource::from_key("gpu"), 1);
    let mut runs = daily(12, 1, 0.0, |_| vec![(100, 8), (300, 2)]);
    for job in runs.iter_mut().map(|run| &mut run.jobs[0]) {
        let late =
            Span { when: job.start_ms + 300 * SECOND..job.end_ms(), size: large.clone(), count: 1 };
        *job = job.clone().holding(job.spans().chain([late])).unwrap();
    }
    for model in [Model::Auto, Model::Lp] {
        let settings = Options { model: Some(model), ..Options::default() }.settings().unwrap();
        let estimate = estimate(&runs, &settings, &Calibration::default()).unwrap();
        assert!(large.fits_in(&estimate.skyline.window_min(300 * SECOND..400 * SECOND)), "{model}");
        assert!(
            !large.fits_in(&estimate.skyline.at(0))
                && estimate.container_sizes == [slots(1), large.clone()]
        );
    }
}

#[test]
fn no_confidence_is_claimed_without_the_history_to_back_it() {
    let others: Vec<_> = (1..30).map(|seed| daily(12, seed, 0.1, |_| vec![(600, 1)])).collect();
    let (runs, borrowed) = (daily(6, 0, 0.1, |_| vec![(900, 1)]), calibrate(&others, 12));
    let claim = |runs: &[Run], calibration: &Calibration| {
        let estimate = estimate(runs, &settings(), calibration).unwrap();
        assert_eq!(estimate.confidence.is_none(), estimate.warnings.concat().contains("too short"));
        estimate.confidence
    };
    assert_eq!(claim(&runs, &calibrate(std::slice::from_ref(&runs), 6)), None);
    assert_eq!((claim(&runs, &borrowed), claim(&runs[..3], &borrowed)), (Some(0.95), None));
}

#[test]
fn an_estimate_recovers_within_a_few_runs_of_a_lasting_change() {
    let changing = |before: Stages, after: Stages| {
        daily(36, 1, 0.03, |day| if day < 25 { before.clone() } else { after.clone() })
    };
    for runs in
        [changing(vec![(600, 4)], vec![(1500, 4)]), changing(vec![(600, 4)], vec![(600, 12)])]
    {
        assert!(!serves(&alone(&runs[..25]), &runs[25]));
        assert!((28..36).all(|day| serves(&alone(&runs[..day]), &runs[day])));
    }
    let shrunk = changing(vec![(1500, 12)], vec![(600, 4)]);
    let (hasty, settled) = (alone(&shrunk[..27]), alone(&shrunk[..30]));
    assert!(serves(&hasty, &shrunk[0]), "two small runs are no lasting change");
    assert!(
        area(&settled.skyline) < 0.2 * area(&hasty.skyline)
            && settled.notes[0].contains("changed 5 runs ago")
    );
}

#[test]
fn steady_growth_is_allowed_for() {
    let runs = daily(31, 1, 0.01, |day| vec![((600.0 * 1.03f64.powi(day as i32)) as Millis, 1)]);
    let estimate = alone(&runs[..30]);
    assert!(
        serves(&estimate, &runs[30]) && estimate.notes[0].contains("grows by 3.0%"),
        "{:?}",
        estimate.notes
    );
    // Taken as they are, the same runs look noisy, and get a wider margin.
    let candidates = Candidates::fit(&runs[..30], &settings()).unwrap();
    let safety = Calibration::default().level_for(0.95, 30, candidates.is_noisy()).safety;
    let unadjusted = candidates.skyline(candidates.choose(safety)).unwrap();
    assert!(area(&estimate.skyline) < 0.9 * area(&unadjusted));
}

#[test]
fn a_known_input_size_scales_the_estimate() {
    let gigabytes = |day: Millis| 1 + day * 5 % 8;
    let mut runs =
        daily(30, 1, 0.02, |day| vec![(100 * gigabytes(day), 4), (50 * gigabytes(day), 1)]);
    runs.iter_mut()
        .zip(0..)
        .for_each(|(run, day)| run.jobs[0].input_bytes = Some(gigabytes(day) as f64 * 1e9));
    let calibration = calibrate(std::slice::from_ref(&runs), 30);
    let sized = |bytes| {
        estimate(&runs, &Settings { input_bytes: Some(bytes), ..settings() }, &calibration).unwrap()
    };
    let (blind, small, huge) = (alone(&runs), sized(2e9), sized(2e10));
    assert!(
        serves(&small, &run(0, &[(200, 4), (100, 1)]))
            && area(&small.skyline) < 0.3 * area(&blind.skyline)
    );
    assert!(
        serves(&huge, &run(0, &[(2000, 4), (1000, 1)]))
            && !serves(&blind, &run(0, &[(2000, 4), (1000, 1)]))
    );
    assert_eq!((small.confidence, huge.confidence), (Some(0.95), None));
    let absurd = estimate(&runs, &Settings { input_bytes: Some(1e18), ..settings() }, &calibration);
    assert!(matches!(absurd, Err(EstimateError::Scaled(_))));
    assert!(huge.warnings[0].contains("outside the 1000000000 to 8000000000"));
}

#[test]
fn weekends_neither_drag_down_monday_nor_pay_for_it() {
    let runs = daily(29, 1, 0.03, |day| vec![(if day % 7 < 5 { 3000 } else { 600 }, 1)]);
    let (saturday, monday) = (alone(&runs[..26]), alone(&runs[..28]));
    assert!(serves(&saturday, &runs[26]) && seconds(&saturday) < 1000, "{}", seconds(&saturday));
    assert!(serves(&monday, &runs[28]) && monday.notes[0].ends_with("for a weekday"));

    // An hourly job's last thirty runs on Sunday night are all quiet ones.
    let hourly = |hour| {
        run(
            at("2026-03-02T00:00:00Z") + hour * HOUR,
            &[(if hour / 24 % 7 < 5 { 900 + hour % 9 } else { 200 }, 1)],
        )
    };
    let runs: Vec<_> = (0..=14 * 24).map(hourly).collect();
    assert!(serves(&alone(&runs[..14 * 24]), &runs[14 * 24]));
}

#[test]
fn runs_that_were_killed_after_outgrowing_it_raise_the_estimate() {
    for outgrown in [(3000, 10), (300, 40)] {
        let mut runs = daily(28, 1, 0.02, |day| vec![if day < 25 { (600, 10) } else { outgrown }]);
        runs[25..].iter_mut().for_each(|run| run.jobs[0].attempts.last.status = Status::Killed);
        let (before, after) = (alone(&runs[..25]), alone(&runs));
        assert!(
            !serves(&before, &runs[27]) && serves(&after, &runs[27]) && serves(&after, &runs[24])
        );
    }
}

#[test]
fn a_backtest_sees_only_runs_that_had_ended() {
    // Each run lasts a day and a half, so the one before it is still going.
    let runs = daily(12, 1, 0.0, |day| vec![(if day < 10 { 130_000 } else { 400_000 }, 1)]);
    let predictions = [backtest::predict(&runs, 40, &settings()).unwrap()];
    let (_, total) = backtest::score(&predictions, 0.95);
    assert_eq!(total.runs, 6);
    assert!(total.rules.iter().all(|score| score.on_time == 4.0 / 6.0), "{total:?}");
}

fn stages() -> impl Strategy<Value = Stages> {
    (1..9u64, prop::collection::vec((1..400i64, 0..9u64), 0..4))
        .prop_map(|(first, rest)| [(30, first)].into_iter().chain(rest).collect())
}

/// From a millisecond to days, in sizes that may lack memory or vcores, or have a GPU.
fn span() -> impl Strategy<Value = Span> {
    (0..9u32, 0..9u32, 0..3u64, 0..3u64, 0..2u64, 1..2000u64).prop_map(
        |(from, lasts, memory, vcores, gpus, count)| {
            let size = Resources::new(memory * 1067, vcores * 500)
                .with(&Resource::from_key("gpu"), gpus.max(u64::from(memory + vcores == 0)));
            Span { when: 10i64.pow(from)..10i64.pow(from) + 10i64.pow(lasts), size, count }
        },
    )
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn runs_that_did_not_succeed_never_lower_an_estimate(
        good in prop::collection::vec(stages(), 2..8),
        bad in prop::collection::vec((stages(), 0..3usize), 1..6),
    ) {
        let mut runs: Vec<_> = good.iter().zip(0..).map(|(stages, hour)| run(hour * HOUR, stages)).collect();
        let before = alone(&runs).skyline;
        for ((stages, status), hour) in bad.iter().zip(10..) {
            let mut run = run(hour * HOUR, stages);
            run.jobs[0].attempts.last.status = [Status::Failed, Status::Killed, Status::Incomplete][*status];
            runs.push(run);
        }
        prop_assert!(alone(&runs).skyline.remove_steps(&before).is_ok());
    }

    #[test]
    fn any_history_gets_an_estimate_that_holds_its_own_container_sizes(
        jobs in prop::collection::vec((prop::collection::vec(span(), 1..5), any::<bool>(), 0.0..1e12), 1..9),
        model in prop::sample::select(vec![Model::Auto, Model::TunedLp, Model::Quantile, Model::Rectangle]),
        interval in prop::option::of(prop::sample::select(vec![1, SECOND, 3000 * DAY])),
        input_bytes in prop::option::of(1e9..1e10),
    ) {
        let runs = jobs.into_iter().zip(0..).map(|((spans, gang, input), day)| {
            let job = Job { submit_ms: day * DAY, gang, input_bytes: Some(input), ..Job::default() };
            Run { jobs: vec![job.holding(spans).unwrap()], ..run(day * DAY, &[]) }
        });
        let settings = Settings { model, min_runs: 1, interval: interval.map(Duration), input_bytes, ..settings() };
        match estimate(&runs.collect::<Vec<_>>(), &settings, &Calibration::default()) {
            Ok(Estimate { skyline, container_sizes, evidence, .. }) => {
                prop_assert!(!container_sizes.is_empty() && container_sizes.iter().all(|size| size.fits_in(&skyline.peak())));
                prop_assert!(evidence.saving.is_finite() && evidence.reserved_over_used.is_finite());
            }
            Err(error) => prop_assert!(matches!(error, EstimateError::Scaled(_)), "{error}"),
        }
    }

    #[test]
    fn trimming_keeps_every_run_on_time(runs in prop::collection::vec(stages(), 1..6), slowdown in 1.0..2.0) {
        let runs: Vec<_> = runs.iter().map(|stages| run(0, stages)).collect();
        let units = Units::of(&runs);
        let demands: Vec<_> = runs.iter().map(|run| units.demand(run, 0).unwrap()).collect();
        let flat = |level: f64| curve::Curve::from_cells(1, 20, 70_000.0, |_, _| level);
        let mut shape = flat(9.0);
        trim::trim(&mut shape, &flat(1.0), &demands.iter().collect::<Vec<_>>(), slowdown);
        prop_assert!(shape.area(0) < flat(9.0).area(0));
        prop_assert!(demands.iter().all(|run| run.is_on_time(&shape, slowdown + 1e-6)));
    }
}

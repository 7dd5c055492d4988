use proptest::prelude::*;

use super::replay::{Arrival, replay};
use super::report::Shortage;
use super::site::SimulatedCluster;
use super::*;
use crate::estimate;
use crate::model::time::{HOUR, SECOND};
use crate::model::{InvalidInput, Resource, RunId};
use crate::scheduler::{NodeGroup, Queue};
use crate::testing::{run, seeded, slots};

fn cluster(nodes: u32, each: u64) -> Cluster {
    let queue = Queue { capacity: 100.0, reservable: true, ..Queue::default() };
    let nodes = NodeGroup {
        name: "n".into(),
        count: Some(nodes),
        resources: slots(each),
        ..NodeGroup::default()
    };
    Cluster { nodes: vec![nodes], queues: [("batch".into(), queue)].into(), ..Cluster::default() }
}

fn named(pipeline: &str, run: Run) -> Run {
    Run { id: RunId { pipeline: pipeline.into(), ..run.id }, ..run }
}

fn hourly(pipeline: &str, count: Millis, steps: &[(Millis, u64)]) -> Vec<Run> {
    (1..=count).map(|hour| named(pipeline, run(hour * HOUR, steps))).collect()
}

/// `etl` runs twenty times. From just before its fifteenth, other work wants everything for hours.
fn crowded() -> Vec<Run> {
    let hog = named("hog", run(15 * HOUR - SECOND, &[(3 * 3600, 8)]));
    [hourly("etl", 20, &[(100, 4), (100, 1)]), vec![hog]].concat()
}

fn try_with(
    runs: &[Run],
    cluster: &Cluster,
    options: ReplayOptions,
) -> Result<Simulation, InvalidInput> {
    let settings = estimate::Options::default().settings().unwrap();
    simulate(runs, cluster, &options, &settings, &Zone::UTC)
}

fn with(runs: &[Run], options: ReplayOptions) -> Simulation {
    try_with(runs, &cluster(2, 4), options).unwrap()
}

fn due(deadlines: &[&str]) -> ReplayOptions {
    let deadline = deadlines.iter().map(|text| text.parse().unwrap()).collect();
    ReplayOptions { deadline, ..ReplayOptions::default() }
}

fn each<T>(found: &Simulation, figure: impl Fn(&Results) -> T) -> Vec<T> {
    found.policies.iter().map(figure).collect()
}

/// How long one run takes on a node of `slots`, in seconds.
fn alone(run: &Run, slots: u64) -> Millis {
    let site = SimulatedCluster::new(cluster(1, slots), 0, 0).unwrap();
    let fate = replay(&site, &[Arrival::best_effort(&LoggedRun::new(run))], &[]).unwrap().fates[0];
    (fate.end_ms - run.submit_ms()) / SECOND
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_run_that_never_waits_does_what_its_log_says(
        steps in prop::collection::vec((1..50i64, 0..9u64), 0..12),
    ) {
        let logged = run(HOUR, &[&[(5, 1)], &steps[..], &[(5, 1)]].concat());
        let skyline = logged.skyline().unwrap();
        let held: f64 = LoggedRun::new(&logged).held().map(|(_, millis)| millis * 1000.0).sum();
        prop_assert_eq!(held, skyline.area(&Resource::Vcores) as f64);
        prop_assert_eq!(alone(&logged, 8) * SECOND, skyline.span().end);
        prop_assert!(alone(&logged, 2) * SECOND >= skyline.span().end);
    }
}

#[test]
fn a_later_stage_waits_for_the_one_before_and_keeps_its_distance() {
    let staged = run(HOUR, &[(10, 4), (5, 0), (10, 1)]);
    assert_eq!([4, 2, 1].map(|slots| alone(&staged, slots)), [25, 35, 55]);
}

#[test]
fn a_job_with_more_waves_than_an_application_may_ask_for_is_replayed_whole() {
    let steps = [(1, 1), (1, 0)].repeat(crate::scheduler::MAX_REQUESTS + 5);
    assert_eq!(alone(&run(HOUR, &steps), 1), steps.len() as Millis - 1);
}

#[test]
fn bookings_keep_the_deadlines_that_other_work_would_break() {
    let found = with(&crowded(), ReplayOptions::default());
    assert_eq!(each(&found, |one| (one.runs, one.missed)), [(10, 3), (10, 0), (10, 0), (10, 0)]);
    assert_eq!(
        each(&found, |one| one.preempted > 0 && one.work_lost > 0.0),
        [false, true, true, true]
    );
    let [none, peak, skyline, _] = &found.policies[..] else { panic!() };
    assert!(skyline.best_effort.mean_delay_ms > none.best_effort.mean_delay_ms);
    assert_eq!(peak.reserved_over_used, Some(1.6));
    assert!(skyline.reserved_over_used < peak.reserved_over_used);
    assert_eq!((&*none.pipelines[0].pipeline, none.best_effort.runs), ("etl", 11));
}

#[test]
fn a_booking_knows_nothing_of_its_own_run_or_of_later_ones() {
    let mut runs = hourly("etl", 14, &[(100, 1)]);
    runs.push(run(15 * HOUR, &[(100, 7)]));
    runs.push(run(15 * HOUR + 50 * SECOND, &[(100, 8)]));
    runs.push(run(16 * HOUR, &[(100, 1)]));
    let works: Vec<_> = runs.iter().map(LoggedRun::new).collect();
    let settings = estimate::Options::default().settings().unwrap();
    let needs = Histories::new(&works).needs(
        &works[14..].iter().collect::<Vec<_>>(),
        &settings,
        &cluster(1, 8),
    );
    let profile = Histories::new(&works).profiles(&works, &settings)[15].unwrap();
    assert_eq!(Some(profile), RunProfile::of(&runs[..1]));
    let peak = |need: &Need| match &need.usual {
        crate::plan::Demand::Whole(shape) => shape.skyline.peak(),
        stages => panic!("{stages:?}"),
    };
    let peaks: Vec<_> = needs.iter().flatten().map(|needs| peak(&needs.peak)).collect();
    assert_eq!(peaks, [slots(1), slots(1), slots(8)]);
    assert_eq!(peak(&needs[1].as_ref().unwrap().skyline), slots(1));
}

#[test]
fn a_refused_run_still_runs_and_counts() {
    let runs = [hourly("a", 12, &[(100, 8)]), hourly("b", 12, &[(100, 8)])].concat();
    let found = with(&runs, due(&["105s"]));
    assert_eq!(
        each(&found, |one| (one.runs, one.missed)),
        [(24, 12), (24, 12), (24, 12), (24, 24)]
    );
    assert_eq!(found.policies[1].refusals, [(Shortage::Capacity, 10)].into());
}

#[test]
fn runs_that_no_policy_could_save_are_counted_apart() {
    let mut runs = hourly("etl", 12, &[(100, 1)]);
    runs.extend([run(13 * HOUR, &[(201, 1)]), run(14 * HOUR, &[(100, 17)])]);
    let mut giant = named("giant", run(HOUR, &[(10, 9)]));
    giant.jobs[0].gang = true;
    runs.push(giant);
    let found = with(&runs, ReplayOptions::default());
    assert_eq!((found.replayed, found.impossible, found.left_out), (14, 2, 1));
    assert_eq!(each(&found, |one| (one.runs, one.missed)), [(2, 0); 4]);
    assert!(found.warnings[0].contains("\"giant\""), "{:?}", found.warnings);
}

#[test]
fn the_users_deadlines_replace_the_default_ones() {
    let count = |given| with(&crowded(), due(given)).policies[0].runs;
    assert_eq!([&["hog=4h"][..], &["etl=1h"], &["etl=3x"], &["1d"]].map(count), [1, 20, 10, 21]);
    // The run at 06:00 is due the next day, and the one at 05:00 has an hour.
    assert_eq!(with(&crowded(), due(&["etl=06:00"])).policies[0].missed, 0);
    let unknown = try_with(&crowded(), &cluster(2, 4), due(&["elt=1h"])).unwrap_err();
    assert!(unknown.to_string().contains("\"elt\""), "{unknown}");
    assert!("etl=0.5x".parse::<Deadline>().is_err());
}

#[test]
fn a_cluster_is_sized_for_the_load_and_the_smallest_is_found() {
    let bulk = (1..=30).map(|hour| named("bulk", run(hour * HOUR - SECOND, &[(1800, 400)])));
    let runs = [hourly("etl", 30, &[(600, 50)]), bulk.collect()].concat();
    let stand_in = Cluster { stand_in: true, ..cluster(1, 1) };
    let options = ReplayOptions { load: Some(0.6), smallest: Some(0.0), ..due(&["etl=2x"]) };
    let found = try_with(&runs, &stand_in, options).unwrap();
    assert!((found.cluster.load - 0.6).abs() < 0.02, "{:?}", found.cluster);
    assert!((found.policies[0].utilisation - 0.6).abs() < 0.03);
    // Without bookings, half of `etl` must fit beside all of `bulk`. With them, the mean will do.
    let vcores = |one: &Results| one.smallest.as_ref().unwrap().capacity.get(&Resource::Vcores);
    let [none, peak, skyline, _] = each(&found, |one| vcores(one) / 1000)[..] else { panic!() };
    assert!((425..450).contains(&none) && peak.max(skyline) < 220, "{none} {peak} {skyline}");
}

#[test]
fn failures_and_locality_follow_the_seed() {
    let runs = hourly("long", 12, &[(3000, 5)]);
    let of = |seed| {
        let options = ReplayOptions { failures: 6, replicas: 1, seed, ..ReplayOptions::default() };
        try_with(&runs, &cluster(4, 2), options).unwrap()
    };
    let found = of(1);
    assert!(found == of(1) && found != of(2));
    let none = &found.policies[0];
    assert!(none.work_lost > 0.0 && none.preempted == 0);
    let on = none.locality.as_ref().unwrap();
    assert!(
        on.node_local > 0.0
            && on.rack_local > 0.0
            && (on.node_local + on.rack_local - 1.0).abs() < 1e-3,
        "{on:?}"
    );
}

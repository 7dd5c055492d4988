//! What the history learns from runs in the scheduler.

use super::*;
use crate::estimate::{self, Calibration, Options};
use crate::model::{Job, Resource, Run, RunId, Span};
use crate::scheduler::{Ask, unthrottled_spans};
use crate::testing::run;

/// A finished application as the history gets it.
pub(super) fn job(world: &World, id: ApplicationId) -> Job {
    let application = &world.applications[&id];
    let own = || world.ended.iter().filter(|(container, ..)| container.application == id);
    let lengths = (0..application.asks.len()).map(|ask| {
        let done = own().filter(|(held, _, exit)| held.ask == ask && *exit == Exit::Released);
        done.map(|(held, end, _)| end - held.start_ms).collect()
    });
    let width = |ask: &Ask| world.engine.max_concurrent("batch", &ask.request);
    let wanted = Job::default().holding(unthrottled_spans(application, lengths.collect(), width));
    let job = Job {
        submit_ms: application.submit_ms,
        finish_ms: application.finish.unwrap().0,
        throttled: application.throttled,
        wanted: if application.throttled { wanted.unwrap().containers } else { Vec::new() },
        ..Job::default()
    };
    let spans = own().map(|(held, end, _)| Span {
        when: held.start_ms..*end,
        size: held.resources.clone(),
        count: 1,
    });
    job.holding(spans).unwrap()
}

#[test]
fn a_throttled_application_wanted_its_work_as_wide_as_the_cluster_allows() {
    let mut world = World::new();
    world.submit(request(6));
    let id = world.submit(timed(12, 10));
    world.until(99);
    let job = job(&world, id);
    assert_eq!(job.skyline(0).unwrap(), shape(&[(60, 2)]));
    assert_eq!(job.unthrottled().skyline(0).unwrap(), shape(&[(10, 8), (10, 4)]));
}

/// Other work always wants the whole cluster, so each run gets little more than its booking. The
/// history begins with runs half as wide, which an estimate must grow out of and not learn again.
#[test]
fn fifty_cycles_of_estimate_book_run_and_learn_do_not_drift() {
    const CYCLE: Millis = 3600;
    let settings = Options { last: Some(20), ..Options::default() }.settings().unwrap();
    let mut history: Vec<_> =
        (0..6).map(|at| run(at * CYCLE * SECOND, &[(100, 3), (100, 1)])).collect();
    let mut random = fastrand::Rng::with_seed(5);
    let mut areas = Vec::new();
    for cycle in 6..56 {
        let mut world = World::new();
        let start = cycle * CYCLE;
        world.until(start);
        world.submit(request(8));
        let recent = &history[history.len().saturating_sub(20)..];
        let booked =
            estimate::estimate(recent, &settings, &Calibration::default()).unwrap().skyline;
        areas.push(booked.area(&Resource::Vcores) as f64 / 1e6);
        let window = (start + 60, start + CYCLE);
        let booking = world.try_reserve(booked, slots(1), window, Placement::Earliest).unwrap();

        world.until(start + 30);
        let id = world.submit_in(booking, timed(4, random.i64(95..=105)));
        world.engine.ask(id, vec![timed(2, random.i64(190..=210))]).unwrap();
        world.until(start + 1000);
        // Whatever outlasted the booking finishes once the other work has.
        world.finish(ApplicationId(1));
        world.until(start + CYCLE);
        let id_of_run = RunId::new("etl", cycle.to_string()).unwrap();
        history.push(Run { id: id_of_run, excluded: false, jobs: vec![job(&world, id)] });
    }
    // A run needs about 800 slot-seconds.
    let mean = |areas: &[f64]| areas.iter().sum::<f64>() / areas.len() as f64;
    let (earlier, later) = (mean(&areas[30..40]), mean(&areas[40..]));
    assert!(
        areas[0] < 700.0 && areas[25..].iter().all(|area| (800.0..1000.0).contains(area)),
        "{areas:?}"
    );
    assert!((later / earlier - 1.0).abs() < 0.03, "{areas:?}");
}

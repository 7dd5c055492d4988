//! Where containers go: resources, gangs, holds, backfill and locality.

use super::*;
use crate::model::Resource;

fn whole_node() -> Request {
    Request { resources: slots(4), ..request(1) }
}

#[test]
fn timed_containers_run_in_waves_and_end_their_application() {
    let mut world = World::new();
    let id = world.submit(timed(20, 10));
    world.until(29);
    assert_eq!(world.live(id).map(|held| held.index).collect::<Vec<_>>(), [16, 17, 18, 19]);
    world.until(99);
    assert_eq!(world.applications[&id].finish, Some((30 * SECOND, Outcome::Succeeded)));
}

#[test]
fn what_can_never_run_is_refused_at_submission() {
    let mut world = World::with(
        "nodes = [{ name = 'n', count = 2, resources = { memory_mb = 4096, vcores = 4, gpu = 4 } }]",
    );
    let gpus = |count| Request {
        resources: slots(1).with(&Resource::from_key("gpu"), count),
        ..request(1)
    };
    let mut error = |request| world.try_submit(Submission::default(), request).unwrap_err();
    for request in [gpus(8), Request { gang: true, ..request(9) }] {
        assert!(matches!(error(request), EngineError::Unfit(Unfit::Nodes { .. })));
    }
    assert_eq!(
        error(Request { command: Some(vec!["true".into()]), ..request(1) }),
        Unfit::NoAgent.into()
    );
    assert!(matches!(error(request(1_000_000_000)), EngineError::Request(_)));
    assert!(world.applications.is_empty());

    let ids = [gpus(3), gpus(3), gpus(2), request(2)].map(|request| world.submit(request));
    assert_eq!(
        world.held(ids),
        [1, 1, 0, 2],
        "work without GPUs goes past work that waits for them"
    );
}

#[test]
fn a_gang_starts_and_is_preempted_whole() {
    let mut world = World::new();
    let small = world.submit(timed(2, 5));
    let gang = world.submit(Request { gang: true, ..request(8) });
    assert_eq!(world.held([small, gang]), [2, 0]);
    world.until(5);
    assert_eq!(world.held([gang]), [8]);
    let booking = world.reserve(5, &[(60, 1)]);
    let reserved = world.submit_in(booking, request(1));
    assert_eq!(world.noticed(), 8);
    world.until(10);
    assert_eq!(world.held([reserved, gang]), [1, 0]);
}

/// Small containers that end one every ten seconds, with more always ready to replace them.
fn under_a_stream(toml: &str, queues: [&str; 2], large: Request) -> Millis {
    let mut world = World::with(toml);
    let mut stream: Vec<_> = (0..8).map(|_| world.submit_to(queues[0], request(1))).collect();
    // Alternate between the nodes, so that neither empties by chance.
    stream.sort_by_key(|id| (id.0 - 1) % 4);
    let large = world.submit_to(queues[1], large);
    for step in 1..30 {
        world.until(step * 10);
        stream.push(world.submit_to(queues[0], request(1)));
        let oldest = stream.iter().position(|id| world.held([*id]) == [1]).unwrap();
        world.finish(stream.remove(oldest));
        if let Some(start) = world.applications[&large].start_ms {
            return start / SECOND;
        }
    }
    Millis::MAX
}

#[test]
fn a_stream_of_small_work_starves_neither_a_large_container_nor_a_gang() {
    let two = "queues = { small.capacity = 100, large.capacity = 0 }";
    let fair = "queues.batch = { capacity = 100, order = 'fair' }";
    for (toml, queues) in [("", ["batch"; 2]), (fair, ["batch"; 2])] {
        assert!(under_a_stream(toml, queues, whole_node()) <= 80);
        assert!(under_a_stream(toml, queues, Request { gang: true, ..request(8) }) <= 80);
    }
    assert_eq!(
        under_a_stream(two, ["small", "large"], whole_node()),
        Millis::MAX,
        "it has no claim"
    );
}

#[test]
fn short_work_is_backfilled_into_held_room_and_long_work_is_not() {
    let mut world = World::new();
    world.submit(Request { resources: slots(4), ..timed(1, 1000) });
    world.submit(timed(1, 100));
    let large = world.submit(whole_node());
    let (long, endless) = (world.submit(timed(1, 101)), world.submit(request(1)));
    let short = world.submit(timed(1, 100));
    assert_eq!(world.held([large, long, endless, short]), [0, 0, 0, 1]);
    assert_eq!(world.metrics("batch").metrics.held.resources, slots(4));
    world.until(100);
    assert_eq!(world.held([large, long, endless]), [1, 0, 0]);
}

#[test]
fn a_hold_moves_off_a_node_whose_work_turns_out_never_to_end() {
    let mut world = World::new();
    world.submit(request(1));
    let brief = world.submit(request(3));
    world.submit(timed(4, 500));
    world.finish(brief);
    let large = world.submit(whole_node());
    let small = world.submit(request(100));
    assert_eq!(world.held([small]), [0]);
    world.until(500);
    assert_eq!((world.nodes_of(large), world.held([small])), (vec!["b"], [3]));
}

#[test]
fn a_hold_gives_way_to_higher_priority() {
    let mut world = World::new();
    world.submit(request(5));
    world.submit(whole_node());
    let low = world.submit(request(1));
    let high = world.try_submit(Submission { priority: 1, ..Submission::default() }, request(1));
    assert_eq!(world.held([low, high.unwrap()]), [0, 1]);
}

const RACKS: &str = "nodes = [
    { name = 'far', rack = '/1', resources = { memory_mb = 4096, vcores = 4 } },
    { name = 'near', count = 2, rack = '/2', resources = { memory_mb = 1024, vcores = 1 } },
]";

#[test]
fn relaxed_locality_waits_for_the_host_and_then_for_its_rack() {
    let mut world = World::with(RACKS);
    let id = world.submit(Request { hosts: ["near-2".into()].into(), ..request(3) });
    assert_eq!((world.nodes_of(id), world.reason(id)), (vec!["near-2"], Reason::Locality));
    world.until(3);
    assert_eq!(world.nodes_of(id), ["near-2", "near-1"]);
    world.until(6);
    assert_eq!(world.nodes_of(id), ["near-2", "near-1", "far"]);
    let counts = world.metrics("root").metrics.totals.counts;
    assert_eq!(
        [counts.containers_node_local, counts.containers_rack_local, counts.containers_off_switch],
        [1; 3]
    );
}

#[test]
fn patience_for_locality_counts_from_the_first_room_passed_up() {
    let mut world = World::with(RACKS);
    world.submit(timed(4, 100));
    world.submit(timed(2, 102));
    let id = world.submit(Request { racks: ["/2".into()].into(), ..request(1) });
    world.until(102);
    assert_eq!(world.nodes_of(id), ["near-1"]);
}

#[test]
fn nobody_waits_for_a_host_that_does_not_exist() {
    let mut world = World::with(RACKS);
    let id = world.submit(Request { hosts: ["datanode".into()].into(), ..request(1) });
    assert_eq!(world.nodes_of(id), ["far"]);
}

#[test]
fn strict_locality_never_widens() {
    let mut world = World::with(RACKS);
    let strict = Request { relax_locality: Some(false), ..request(3) };
    let on_host = world.submit(Request { hosts: ["near-2".into()].into(), ..strict.clone() });
    let on_rack = world.submit(Request { racks: ["/2".into()].into(), ..strict });
    world.until(1000);
    assert_eq!(
        (world.nodes_of(on_host), world.nodes_of(on_rack)),
        (vec!["near-2"], vec!["near-1"])
    );
}

#[test]
fn one_that_waits_for_a_busy_host_leaves_a_hold_for_the_others() {
    let mut world = World::new();
    world.submit(whole_node());
    (1..=4).for_each(|seconds| _ = world.submit(timed(1, seconds)));
    world.submit(Request { hosts: ["a".into()].into(), relax_locality: Some(false), ..request(1) });
    let large = world.submit(whole_node());
    world.submit(timed(200, 7));
    world.until(60);
    assert_eq!(world.applications[&large].start_ms, Some(4 * SECOND));
}

#[test]
fn short_work_uses_room_that_is_held_behind_a_service() {
    let mut world = World::new();
    let service = world.submit(request(1));
    let gang = world.submit(Request { gang: true, ..request(8) });
    let (short, long) = (world.submit(timed(100, 60)), world.submit(timed(1, 3600)));
    assert_eq!(world.held([gang, short, long]), [0, 7, 0]);
    world.finish(service);
    world.until(60);
    assert_eq!(world.held([gang, short, long]), [8, 0, 0]);
}

//! Nodes and queues change under live work, which keeps its notices, holds and timers.

use super::world::cluster;
use super::*;
use crate::scheduler::NodeSpec;

/// Declares nodes, each as `(name, slots, further settings)`.
fn nodes(all: &[(&str, u64, &str)]) -> String {
    let node = |(name, slots, more): &(&str, u64, &str)| {
        let resources = format!("{{ memory_mb = {}, vcores = {slots} }}", slots * 1024);
        format!("{{ name = '{name}', rack = '/{name}', resources = {resources} {more} }}")
    };
    format!("nodes = [{}]\n", all.iter().map(node).collect::<Vec<_>>().join(", "))
}

fn reload(world: &mut World, toml: &str) {
    world.engine.reconfigure(cluster(toml)).unwrap();
    world.settle();
}

/// An agent that is too small for any container here.
fn join_tiny(world: &mut World, name: &str, label: Option<&str>) {
    let (name, label) = (name.to_string(), label.map(String::from));
    let node = NodeSpec { name, rack: "/".into(), label, capacity: Resources::new(1, 1) };
    world.engine.heartbeat(node, "agent".into(), []).unwrap();
    world.settle();
}

/// A name, and a change that leaves the room on `a` and `b` as it is. It is given the second, and
/// the queues to keep.
type RepeatedChange = (&'static str, fn(&mut World, Millis, &str));

const CHANGES: [RepeatedChange; 10] = [
    ("the same config", |world, _, queues| reload(world, queues)),
    ("another queue", |world, second, queues| {
        reload(world, &format!("{queues}\nqueues.a{second}.capacity = 0"));
    }),
    ("a declared node comes and goes", |world, second, queues| {
        let all = [("c", 4, ", label = 'x'"), ("a", 4, ""), ("b", 4, "")];
        reload(world, &(nodes(&all[second as usize % 2..]) + queues));
    }),
    ("a node is resized", |world, second, queues| {
        let all = [("a", 4, ""), ("b", 4, ""), ("c", second as u64, ", label = 'x'")];
        reload(world, &(nodes(&all) + queues));
    }),
    ("an agent joins", |world, second, _| join_tiny(world, &format!("c{second}"), None)),
    ("an agent is relabelled", |world, second, _| join_tiny(world, "c", Some(&second.to_string()))),
    ("an agent leaves", |world, _, _| {
        join_tiny(world, "c", None);
        world.engine.drain("c", true).unwrap();
        world.engine.remove_node("c").unwrap();
    }),
    ("a node is drained", |world, second, _| {
        join_tiny(world, "c", None);
        world.engine.drain("c", second % 2 == 0).unwrap();
    }),
    ("a node is lost", |world, _, _| {
        join_tiny(world, "c", None);
        world.engine.set_node_lost("c", true);
    }),
    ("agents take over the declared nodes", |world, second, _| {
        world.heartbeat(["a", "b"][second as usize % 2], &[]);
    }),
];

/// Makes a change in each second before `end`, and then moves on to `end`.
fn change_until(world: &mut World, end: Millis, (_, change): RepeatedChange, queues: &str) {
    for second in world.engine.now / SECOND + 1..end {
        world.until(second);
        change(world, second, queues);
        world.settle();
    }
    world.until(end);
}

/// A full cluster, where a booking has just given notice for `count` containers.
fn under_notice(count: u64) -> (World, ApplicationId) {
    let mut world = World::new();
    world.submit(request(8));
    let booking = world.reserve(0, &[(600, count)]);
    let reserved = world.submit_in(booking, request(count));
    (world, reserved)
}

#[test]
fn a_reserved_run_starts_after_one_grace_period_whatever_changes_meanwhile() {
    for change in CHANGES {
        let (mut world, reserved) = under_notice(3);
        change_until(&mut world, 5, change, "queues.batch = { capacity = 100, reservable = true }");
        assert_eq!((world.held([reserved]), world.preempted()), ([3], 3), "{}", change.0);
    }
}

#[test]
fn a_starved_queue_is_served_on_time_whatever_changes_meanwhile() {
    let queues = "queues.x.capacity = 50\nqueues.y.capacity = 50";
    for change in CHANGES {
        let mut world = World::with(queues);
        world.submit_to("x", request(8));
        let starved = world.submit_to("y", request(4));
        change_until(&mut world, 15, change, queues);
        assert_eq!(world.held([starved]), [4], "{}", change.0);
    }
}

#[test]
fn a_wait_for_locality_ends_on_time_whatever_changes_meanwhile() {
    for change in CHANGES {
        let mut world = World::new();
        world.submit(request(4));
        let near_a = world.submit(Request { hosts: ["a".into()].into(), ..request(1) });
        change_until(&mut world, 6, change, "queues.batch.capacity = 100");
        assert_eq!(world.nodes_of(near_a), ["b"], "{}", change.0);
    }
}

#[test]
fn a_hold_stays_on_its_node_whatever_changes_meanwhile() {
    let queues = "queues.batch = { capacity = 100, order = 'fair' }";
    for change in CHANGES {
        let mut world = World::with(queues);
        world.submit(timed(5, 20));
        world.submit(Request { resources: slots(4), ..request(1) });
        let small = world.submit(request(1));
        world.finish(small);
        change_until(&mut world, 10, change, queues);
        assert_eq!(world.engine.scheduler.node("b").unwrap().held, slots(4), "{}", change.0);
    }
}

#[test]
fn only_the_room_on_a_node_that_goes_has_to_wait_for_new_notice() {
    let relabelled = nodes(&[("a", 4, ", label = 'x'"), ("b", 4, ""), ("c", 4, "")]);
    let removed = nodes(&[("b", 4, ""), ("c", 4, "")]);
    let changes: [&dyn Fn(&mut World); 4] = [
        &|world| world.engine.drain("a", true).unwrap(),
        &|world| world.engine.set_node_lost("a", true),
        &|world| reload(world, &relabelled),
        &|world| reload(world, &removed),
    ];
    for change in changes {
        let mut world = World::with(&nodes(&[("a", 4, ""), ("b", 4, ""), ("c", 4, "")]));
        world.submit(request(12));
        let booking = world.reserve(0, &[(600, 6)]);
        let reserved = world.submit_in(booking, request(6));
        let held = |world: &World, name| world.engine.scheduler.node(name).unwrap().held;
        let on_a = slots(1).count_in(&held(&world, "a")) as usize;
        assert!((1..6).contains(&on_a));
        world.until(3);
        change(&mut world);
        world.settle();
        world.until(5);
        assert_eq!(world.held([reserved]), [6 - on_a]);
        world.until(8);
        assert_eq!(world.held([reserved]), [6]);
    }
}

#[test]
fn a_node_that_shrinks_keeps_the_oldest_work_and_the_notices_that_still_help() {
    let mut world = World::with(&nodes(&[("a", 8, "")]));
    let (old, young) = (world.submit(request(4)), world.submit(request(4)));
    let booking = world.reserve(0, &[(600, 3)]);
    let reserved = world.submit_in(booking, request(3));
    world.until(3);
    reload(&mut world, &nodes(&[("a", 7, "")]));
    assert_eq!(world.held([old, young]), [4, 3]);
    world.until(5);
    assert_eq!(world.held([reserved]), [2]);
    world.until(8);
    assert_eq!(world.held([reserved, old, young]), [3, 4, 0]);
}

#[test]
fn a_shorter_grace_period_applies_to_notices_already_given_and_a_longer_one_does_not() {
    for (grace, start) in [("1s", 3), ("60s", 5)] {
        let (mut world, reserved) = under_notice(3);
        world.until(2);
        reload(&mut world, &format!("timing.preemption_grace = '{grace}'"));
        let notices = world.containers.values().filter_map(|container| container.preempt_ms);
        assert_eq!(notices.collect::<Vec<_>>(), [start * SECOND; 3]);
        world.until(start);
        assert_eq!(world.held([reserved]), [3]);
    }
}

#[test]
fn a_hold_that_no_longer_fits_its_node_or_its_queue_is_given_up() {
    let small_nodes = nodes(&[("a", 4, ""), ("b", 3, "")]);
    for toml in [&small_nodes, "queues.batch = { capacity = 40, max_capacity = 40 }"] {
        let mut world = World::new();
        world.submit(request(5));
        world.submit(Request { resources: slots(4), ..request(1) });
        world.submit(request(1));
        assert_eq!(world.engine.scheduler.node("b").unwrap().held, slots(4));
        reload(&mut world, toml);
        assert_eq!(world.engine.scheduler.node("b").unwrap().held, slots(0));
    }
}

#[test]
fn a_queue_takes_its_usage_along_to_a_new_parent() {
    let mut world = World::with("queues = { x.capacity = 50, y.capacity = 50 }");
    world.submit_to("x", request(3));
    reload(
        &mut world,
        "[queues]
         both = { capacity = 50, max_capacity = 50 }
         x = { parent = 'both', capacity = 50 }
         y = { parent = 'both', capacity = 50 }",
    );
    let late = world.submit_to("y", request(2));
    assert_eq!((world.held([late]), world.reason(late)), ([1], Reason::QueueLimit));
}

#[test]
fn a_queues_new_order_applies_to_the_work_that_already_waits() {
    for (before, after, expected) in [("fifo", "fair", [7, 1]), ("fair", "fifo", [8, 0])] {
        let order = |order| format!("queues.batch = {{ capacity = 100, order = '{order}' }}");
        let mut world = World::with(&order(before));
        let ids = [world.submit(request(20)), world.submit(request(20))];
        reload(&mut world, &order(after));
        world.release_one(ids[0]);
        assert_eq!(world.held(ids), expected);
    }
}

#[test]
fn a_label_stays_for_as_long_as_a_node_or_a_request_has_it() {
    let labelled = nodes(&[("a", 4, ""), ("b", 4, ", label = 'x'")]);
    let mut world = World::with(&labelled);
    let id = world.submit(Request { label: Some("x".into()), ..request(1) });
    reload(&mut world, "");
    assert_eq!(world.reason(id), Reason::NodesUnavailable);
    reload(&mut world, &labelled);
    assert_eq!(world.nodes_of(id), ["b"]);
    world.finish(id);
    world.engine.reconfigure(cluster("")).unwrap();
    assert_eq!(world.metrics("batch").partitions.len(), 1);
}

#[test]
fn declared_nodes_are_filled_in_the_order_of_the_new_config() {
    let group =
        |name| format!("{{ name = '{name}', resources = {{ memory_mb = 1024, vcores = 1 }} }}");
    let mut world = World::with(&format!("nodes = [{}]", group("old")));
    reload(&mut world, &format!("nodes = [{}, {}]", group("new"), group("old")));
    let id = world.submit(request(1));
    assert_eq!(world.nodes_of(id), ["new"]);
}

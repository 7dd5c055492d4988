//! Sharing among queues, users and applications.

use super::world::cluster;
use super::*;

const TREE: &str = "
[queues]
prod = { capacity = 75, max_capacity = 75 }
etl = { parent = 'prod', capacity = 66.67 }
web = { parent = 'prod', capacity = 33.33 }
adhoc = { capacity = 25 }";

const HALVES: &str = "queues = { x.capacity = 50, y.capacity = 50 }";

#[test]
fn room_is_shared_by_guarantee_at_each_level_and_lent_up_to_the_maximum() {
    let mut world = World::with(TREE);
    let blocker = world.submit_to("adhoc", request(8));
    assert_eq!(world.held([blocker]), [8]);
    let ids = ["etl", "web", "adhoc"].map(|queue| world.submit_to(queue, request(8)));
    world.finish(blocker);
    assert_eq!(world.held(ids), [4, 2, 2]);
    world.finish(ids[1]);
    world.finish(ids[2]);
    assert_eq!((world.held([ids[0]]), world.reason(ids[0])), ([6], Reason::QueueLimit));
}

#[test]
fn work_goes_only_to_leaves_and_must_fit_their_maximum() {
    let mut world = World::with(TREE);
    let mut error = |queue: &str, request| {
        world
            .try_submit(Submission { queue: Some(queue.into()), ..Submission::default() }, request)
            .unwrap_err()
    };
    assert_eq!(error("prod", request(1)), Unfit::NotALeaf("prod".into()).into());
    let gang = Request { gang: true, ..request(7) };
    assert!(matches!(error("etl", gang), EngineError::Unfit(Unfit::Maximum { .. })));
}

#[test]
fn fifo_serves_priority_and_then_age() {
    let mut world = World::new();
    let blocker = world.submit(request(8));
    let ids = [0, 0, 5].map(|priority| {
        world.try_submit(Submission { priority, ..Submission::default() }, request(5)).unwrap()
    });
    world.finish(blocker);
    assert_eq!(world.held(ids), [3, 0, 5]);
}

/// The example of Ghodsi and others, "Dominant Resource Fairness", section 4.1.
#[test]
fn a_fair_queue_equalises_dominant_shares() {
    let mut world = World::with(
        "nodes = [{ name = 'n', resources = { memory_mb = 18432, vcores = 9 } }]
         queues.batch = { capacity = 100, order = 'fair' }",
    );
    let blocker = world.submit(request(9));
    let ids = [Resources::new(4096, 1000), Resources::new(1024, 3000)]
        .map(|resources| world.submit(Request { resources, ..request(9) }));
    world.finish(blocker);
    assert_eq!(world.held(ids), [3, 2]);
}

#[test]
fn one_user_is_held_to_a_multiple_of_the_guarantee() {
    let mut world = World::with("queues.q = { capacity = 25, user_limit_factor = 1.5 }");
    let ids = ["ann@q", "ann@q", "bob@q"].map(|who| world.submit_to(who, request(8)));
    assert_eq!((world.held(ids), world.reason(ids[1])), ([3, 0, 3], Reason::UserLimit));
}

#[test]
fn competing_users_get_equal_parts_but_no_less_than_the_minimum() {
    for (capacity, percent, expected) in
        [(100, 25, [2, 2, 2, 2]), (100, 50, [4, 4, 0, 0]), (25, 25, [2, 2, 2, 2])]
    {
        let mut world = World::with(&format!(
            "queues.q = {{ capacity = {capacity}, min_user_percent = {percent} }}"
        ));
        let blocker = world.submit_to("q", request(8));
        let ids = ["a@q", "b@q", "c@q", "d@q"].map(|who| world.submit_to(who, request(8)));
        world.finish(blocker);
        assert_eq!(world.held(ids), expected, "{capacity} {percent}");
    }
}

#[test]
fn a_label_is_a_partition_for_the_queues_that_name_it() {
    let mut world = World::with(
        "nodes = [
            { name = 'plain', resources = { memory_mb = 2048, vcores = 2 } },
            { name = 'fast', label = 'ssd', resources = { memory_mb = 2048, vcores = 2 } },
         ]
         queues = { x = { capacity = 50, labels.ssd = 100 }, y.capacity = 50 }",
    );
    let ssd = Request { label: Some("ssd".into()), ..request(3) };
    let denied = world
        .try_submit(Submission { queue: Some("y".into()), ..Submission::default() }, ssd.clone());
    assert!(matches!(denied, Err(EngineError::Unfit(Unfit::Label { .. }))));
    let plain = world.submit_to("x", request(3));
    let labelled = world.submit_to("x", ssd);
    assert_eq!(
        (world.nodes_of(plain), world.nodes_of(labelled)),
        (vec!["plain"; 2], vec!["fast"; 2])
    );
}

#[test]
fn a_starved_queue_takes_back_its_guarantee_and_no_more() {
    let mut world = World::with(HALVES);
    let borrower = world.submit_to("x", request(8));
    let starved = [world.submit_to("y", request(3)), world.submit_to("y", request(3))];
    world.until(9);
    assert_eq!(world.noticed(), 0);
    world.until(10);
    assert_eq!((world.noticed(), world.held(starved)), (4, [0, 0]));
    world.until(1000);
    assert_eq!((world.held([borrower]), world.held(starved), world.preempted()), ([4], [3, 1], 4));
}

#[test]
fn a_queue_starved_by_its_parents_maximum_takes_from_its_sibling() {
    let mut world = World::with(TREE);
    let sibling = world.submit_to("web", request(8));
    let starved = world.submit_to("etl", request(8));
    assert_eq!((world.held([sibling]), world.reason(starved)), ([6], Reason::QueueLimit));
    world.until(1000);
    assert_eq!((world.held([sibling, starved]), world.preempted()), ([2, 4], 4));
}

#[test]
fn demand_at_a_host_its_rack_and_anywhere_is_preempted_for_once() {
    let mut world = World::with(HALVES);
    let borrower = world.submit_to("x", request(8));
    let (hosts, racks) = (["a".into()].into(), ["/a".into()].into());
    let starved = world.submit_to("y", Request { hosts, racks, ..request(2) });
    world.until(1000);
    assert_eq!(
        (world.nodes_of(starved), world.held([borrower]), world.preempted()),
        (vec!["a"; 2], [6], 2)
    );
}

#[test]
fn queues_are_replaced_while_work_runs_unless_one_in_use_would_go() {
    let mut world = World::with("queues = { x = { capacity = 25, max_capacity = 25 } }");
    let id = world.submit_to("x", request(8));
    let error = world.engine.reconfigure(cluster("queues.y.capacity = 100")).unwrap_err();
    assert!(error.to_string().contains("application 1"), "{error}");
    assert_eq!(world.held([id]), [2]);
    world.engine.reconfigure(cluster(HALVES)).unwrap();
    world.settle();
    assert_eq!(world.live(id).map(|held| held.id.0).collect::<Vec<_>>(), [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn room_that_is_won_back_follows_priority_fair_order_and_user_limits() {
    for (settings, work, expected) in [
        ("order = 'fifo'", [("u", 9, 1), ("u", 0, 3), ("v", 5, 3)], [1, 0, 3]),
        ("order = 'fair'", [("u", 0, 8), ("u", 0, 8), ("v", -1, 8)], [2, 2, 0]),
        ("user_limit_factor = 0.25", [("u", 0, 1), ("u", 0, 1), ("v", 0, 8)], [1, 0, 1]),
    ] {
        let mut world = World::with(&format!(
            "queues = {{ x.capacity = 50, y = {{ capacity = 50, {settings} }} }}"
        ));
        world.submit_to("x", request(8));
        let ids = work.map(|(user, priority, containers)| {
            let who = Submission {
                queue: Some("y".into()),
                user: Some(user.into()),
                priority,
                ..Submission::default()
            };
            world.try_submit(who, request(containers)).unwrap()
        });
        world.until(100);
        assert_eq!(
            (world.held(ids), world.preempted()),
            (expected, expected.iter().sum()),
            "{settings}"
        );
    }
}

#[test]
fn a_branch_that_is_within_its_guarantee_is_not_preempted() {
    let mut world = World::with(
        "[queues]
         prod.capacity = 50
         etl = { parent = 'prod', capacity = 50 }
         web = { parent = 'prod', capacity = 50 }
         adhoc.capacity = 25
         ml.capacity = 25",
    );
    let adhoc = world.submit_to("adhoc", request(4));
    world.until(50);
    let (etl, ml) = (world.submit_to("etl", request(4)), world.submit_to("ml", request(2)));
    world.until(100);
    assert_eq!(world.held([adhoc, etl, ml]), [2, 4, 2]);
}

#[test]
fn small_work_does_not_starve_large_work_of_its_place_under_a_limit() {
    for limit in ["max_capacity = 50", "user_limit_factor = 1"] {
        let mut world = World::with(&format!("queues.q = {{ capacity = 50, {limit} }}"));

        (1..=4).for_each(|seconds| _ = world.submit(timed(1, seconds)));
        let large = world.submit(Request { resources: slots(3), ..request(1) });
        world.submit(timed(200, 7));
        world.until(60);
        assert_eq!(world.applications[&large].start_ms, Some(3 * SECOND), "{limit}");
    }
}

#[test]
fn idle_users_are_forgotten_and_their_queue_keeps_their_totals() {
    let mut engine = World::new().engine;
    let mut submit = |user: String, request| {
        let requests = vec![request];
        let own = Submission { name: "x".into(), user: Some(user), requests, ..Default::default() };
        engine.submit(own).unwrap();
        engine.settle();
        engine.advance(engine.now() + 2 * SECOND);
    };
    submit("steady".into(), request(1));
    (0..1000).for_each(|number| submit(format!("user-{number}"), timed(1, 1)));
    engine.advance(engine.now() + 60 * SECOND);
    for queue in engine.scheduler().metrics() {
        let users: Vec<_> = queue.users.iter().filter_map(|own| own.user.as_deref()).collect();
        assert!(users.len() == 101 && users.contains(&"steady") && users.contains(&"user-999"));
        let counts = queue.metrics.totals.counts;
        assert_eq!((counts.applications_submitted, counts.applications_succeeded), (1001, 1000));
        assert_eq!(queue.metrics.allocated.containers, 1);
    }
}

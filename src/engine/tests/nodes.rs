//! Nodes that come and go, and the commands that run on them.

use super::*;
use crate::scheduler::{ApplicationState, JoinError, NodeSpec, NodeState};

fn command(containers: u64) -> Request {
    Request { command: Some(vec!["work".into()]), ..request(containers) }
}

fn state(world: &World, name: &str) -> Option<NodeState> {
    world.engine.scheduler.node(name).map(|node| node.state)
}

#[test]
fn a_silent_nodes_containers_are_asked_for_again_and_it_may_return() {
    let mut world = World::new();
    world.heartbeat("c", &[]);
    let id = world.submit(command(3));
    world.until(29);
    world.heartbeat("d", &[]);
    assert_eq!(world.nodes_of(id), ["c"; 3]);
    world.until(30);
    assert_eq!((world.nodes_of(id), state(&world, "c")), (vec!["d"; 3], Some(NodeState::Lost)));
    world.until(60);
    assert_eq!(world.reason(id), Reason::NodesUnavailable);
    // What it reports of the containers that were given up changes nothing.
    world.heartbeat("c", &[(ContainerId(1), Exit::Failed)]);
    assert_eq!((world.nodes_of(id), state(&world, "c")), (vec!["c"; 3], Some(NodeState::Active)));
}

#[test]
fn a_gang_that_loses_a_member_starts_again_whole() {
    let mut world = World::new();
    world.heartbeat("c", &[]);
    let gang = world.submit(Request { gang: true, ..request(10) });
    world.until(30);
    assert_eq!(world.held([gang]), [0]);
    world.heartbeat("c", &[]);
    assert_eq!(world.held([gang]), [10]);
}

#[test]
fn a_draining_node_keeps_its_containers_and_gets_no_more() {
    let mut world = World::new();
    let first = world.submit(request(1));
    world.engine.drain("a", true).unwrap();
    let second = world.submit(request(5));
    assert_eq!(
        (world.held([first, second]), state(&world, "a")),
        ([1, 4], Some(NodeState::Draining))
    );
    world.finish(first);
    world.restart();
    assert_eq!((world.held([second]), state(&world, "a")), ([4], Some(NodeState::Drained)));
    world.engine.drain("a", false).unwrap();
    world.settle();
    assert_eq!(world.held([second]), [5]);
}

#[test]
fn commands_decide_how_their_application_ends() {
    let mut world = World::new();
    world.heartbeat("c", &[]);
    let (good, bad) = (world.submit(command(2)), world.submit(command(2)));
    let ends = [(1, Exit::Released), (2, Exit::Preempted), (3, Exit::Failed)];
    world.heartbeat("c", &ends.map(|(id, exit)| (ContainerId(id), exit)));
    assert_eq!(world.applications[&bad].failure.as_ref().unwrap().exit_code, 3);
    assert_eq!(world.live(good).map(|held| (held.id.0, held.index)).collect::<Vec<_>>(), [(5, 1)]);
    world.heartbeat("c", &[(ContainerId(5), Exit::Released)]);
    let states = [good, bad].map(|id| world.applications[&id].state());
    assert_eq!(states, [ApplicationState::Succeeded, ApplicationState::Failed]);
}

#[test]
fn an_agent_replaces_a_declared_node_but_not_another_agent() {
    let mut world = World::new();
    let id = world.submit(request(8));
    world.heartbeat("a", &[]);
    assert_eq!((world.held([id]), world.ended.len()), ([8], 0));
    let node = NodeSpec { name: "a".into(), rack: "/".into(), label: None, capacity: slots(1) };
    let join = |world: &mut World| world.engine.heartbeat(node.clone(), "another".into(), []);
    assert_eq!(join(&mut world), Err(JoinError::Taken("a".into()).into()));
    world.until(30);
    join(&mut world).unwrap();
    world.settle();
    assert_eq!(world.held([id]), [5]);
}

#[test]
fn the_node_that_stands_in_for_a_cluster_gives_way_to_the_first_agent() {
    let mut world = World::with("stand_in = true");
    let id = world.submit(request(2));
    world.heartbeat("c", &[]);
    assert_eq!((world.nodes_of(id), state(&world, "a")), (vec!["c"; 2], None));
    world.engine.drain("c", true).unwrap();
    world.engine.remove_node("c").unwrap();
    world.settle();
    assert_eq!(world.nodes_of(id), ["a"; 2]);
}

#[test]
fn agents_that_join_together_fare_as_they_would_one_by_one() {
    let heartbeat = |(name, agent, count): (&str, &str, u64)| Command::Heartbeat {
        node: NodeSpec { name: name.into(), rack: "/".into(), label: None, capacity: slots(count) },
        agent: agent.into(),
        ended: Vec::new(),
    };
    let all =
        [("c", "1", 1), ("d", "2", 2), ("c", "3", 1), ("e", "4", 0), ("a", "5", 3), ("d", "2", 2)];
    for config in ["", "stand_in = true"] {
        let [together, one_by_one] = [all.len(), 1].map(|size| {
            let mut engine = World::with(config).engine;
            let batches =
                all.chunks(size).map(|some| some.iter().copied().map(heartbeat).collect());
            let replies = batches.flat_map(|batch| engine.run(batch).0);
            let refusals: Vec<_> = replies.map(Result::err).collect();
            (refusals, engine.scheduler.nodes("").collect::<Vec<_>>())
        });
        assert_eq!(together, one_by_one);
        assert_eq!(together.0.iter().flatten().count(), 2);
    }
}

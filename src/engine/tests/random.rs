//! Seeded random scenarios. [`World::recount`] checks the books after every step, and
//! [`Promises`] checks that reservations are served and that nobody is preempted without notice.

use fastrand::Rng;

use super::world::cluster;
use super::*;
use crate::estimate::RunProfile;
use crate::model::Resource;
use crate::model::time::Timestamp;
use crate::scheduler::{NodeSpec, NodeState, NodeView};
use crate::testing::run;

const GRACE: Millis = 2 * SECOND;

/// Nodes `n-1` to `n-{count}` have `slots` each.
fn config(batch: u32, count: u32, slots: u32) -> String {
    let (rest, memory) = (100 - batch, slots * 1024);
    format!(
        "timing = {{ preemption_grace = '2s', starvation_timeout = '3s', node_timeout = '20s' }}
         nodes = [
            {{ name = 'n', count = {count}, rack = '/1', resources = {{ memory_mb = {memory}, vcores = {slots} }} }},
            {{ name = 'g', rack = '/2', resources = {{ memory_mb = 6144, vcores = 4, gpu = 2 }} }},
            {{ name = 's', label = 'ssd', resources = {{ memory_mb = 4096, vcores = 4 }} }},
         ]
         [queues]
         batch = {{ capacity = {batch}, reservable = true }}
         rest = {{ capacity = {rest}, max_capacity = 75 }}
         fair = {{ parent = 'rest', capacity = 50, order = 'fair', min_user_percent = 30 }}
         capped = {{ parent = 'rest', capacity = 50, max_capacity = 80, user_limit_factor = 2 }}"
    )
}

fn any_request(random: &mut Rng, mixed: bool) -> Request {
    let mut request = request(random.u64(1..=6));
    request.duration_ms = random.bool().then(|| random.i64(1..30) * 700);
    if mixed {
        request.resources = Resources::new(random.u64(1..=3) * 1024, random.u64(1..=4) * 500);
        match random.u8(..12) {
            0 => request.resources = request.resources.with(&Resource::from_key("gpu"), 1),
            1 => request.label = Some("ssd".into()),
            2 | 3 => request.gang = true,
            4 | 5 => {
                request.hosts = [random.choice(["n-1", "g", "agent-0"]).unwrap().into()].into()
            }
            6 => request.racks = ["/1".into()].into(),
            7 => request.command = Some(vec!["work".into()]),
            _ => {}
        }
        request.relax_locality = Some(random.bool() || !request.has_places());
    }
    request
}

/// Any command may be refused.
fn act(world: &mut World, promises: &mut Promises, random: &mut Rng, mixed: bool) {
    let second = world.engine.now / SECOND;
    let live = world.applications.values().filter(|live| live.finish.is_none());
    let application =
        random.choice(live.map(|live| live.id).collect::<Vec<_>>()).unwrap_or_default();
    let container = random.choice(world.containers.values()).cloned();
    let reservation = world.reservations.keys().rev().nth(random.usize(..3)).copied();
    let user = random.choice([None, Some("ann"), Some("bob")]).flatten().map(String::from);
    let deadline = (random.u8(..3) == 0).then(|| Timestamp((second + random.i64(1..40)) * SECOND));
    let history = random.bool().then(|| run(0, &[(random.i64(1..20), 2)]));
    let (priority, profile) = (random.i32(0..2), RunProfile::of(history.as_slice()));
    let who = Submission { user, priority, deadline, profile, ..Submission::default() };
    let node = random.choice(["n-1", "g", "agent-0", "agent-1"]).unwrap();
    match (random.u8(..20), container) {
        (0, _) if mixed => {
            let queue =
                random.choice([None, Some("batch"), Some("fair")]).flatten().map(String::from);
            let reservation = reservation.filter(|_| queue.is_none());
            let requests = vec![any_request(random, mixed), any_request(random, mixed)];
            let name = "together".into();
            _ = world.engine.submit(Submission {
                name,
                queue,
                reservation,
                requests,
                together: true,
                ..who
            });
        }
        (0..=3, _) => {
            let queue = random.choice(["batch", "fair", "capped"]).map(String::from);
            _ = world.try_submit(Submission { queue, ..who }, any_request(random, mixed));
        }
        (4..=6, _) => {
            _ = world.try_submit(Submission { reservation, ..who }, any_request(random, mixed))
        }
        (7 | 8, _) => {
            let steps = [(); 3].map(|()| (random.i64(1..15), random.u64(1..=5)));
            let window = (second + random.i64(0..8), second + 60);
            _ = world.try_reserve(shape(&steps), slots(1), window, Placement::LowestCost);
        }
        (9, _) => _ = world.engine.ask(application, vec![any_request(random, mixed)]),
        (10 | 11, _) => _ = world.engine.finish(application, Outcome::Killed),
        (12, Some(held)) => _ = world.engine.release(held.application, held.id),
        (13, _) if random.u8(..4) == 0 => _ = world.engine.cancel(reservation.unwrap_or_default()),
        (14, Some(held)) if held.node.starts_with("agent") => {
            let exit = random.choice([Exit::Released, Exit::Failed, Exit::Lost]).unwrap();
            world.heartbeat(&held.node, &[(held.id, exit)]);
        }
        (14 | 15, _) if mixed => world.heartbeat(&format!("agent-{}", random.u8(..2)), &[]),
        (16, _) if mixed => _ = world.engine.drain(node, random.u8(..3) == 0),
        (17, _) if mixed => match random.u8(..3) {
            0 => {
                // Notices are not stored, so they are given again.
                world.restart();
                promises.short.clear();
            }
            _ => _ = world.engine.remove_node(node),
        },
        (18, _) => {
            let (count, slots) =
                if mixed { (random.u32(1..=3), random.u32(3..=5)) } else { (2, 4) };
            world.engine.reconfigure(cluster(&config(random.u32(50..=70), count, slots))).unwrap();
        }
        (19, _) if mixed => {
            let (name, rack) = ("agent-1".into(), "/agents".into());
            let label = (random.u8(..4) == 0).then(|| "ssd".into());
            let node = NodeSpec { name, rack, label, capacity: slots(random.u64(2..=5)) };
            world.engine.heartbeat(node, "agent of agent-1".into(), []).unwrap();
        }
        _ => {}
    }
    world.settle();
}

#[derive(Default)]
struct Promises {
    /// Since when each booking has been short, with no container started for it.
    short: BTreeMap<BookingId, (Millis, Option<ContainerId>)>,
    noticed_ms: BTreeMap<ContainerId, Millis>,
    /// The nodes that had room set aside at the last check.
    holding: Vec<NodeSpec>,
    /// How often a booking was seen to be short, and a container to be preempted.
    seen: [usize; 2],
}

impl Promises {
    fn check(&mut self, world: &World) {
        let now = world.engine.now;
        for (container, at, _) in world.ended.iter().filter(|(.., exit)| *exit == Exit::Preempted) {
            let noticed = self.noticed_ms.get(&container.id);
            assert!(noticed.is_some_and(|noticed| at - noticed >= GRACE - 250), "{container:?}");
            self.seen[1] += usize::from(*at == now);
        }
        for container in world.containers.values().filter(|held| held.preempt_ms.is_some()) {
            self.noticed_ms.entry(container.id).or_insert(now);
        }

        // If room goes while it is being made, other victims are owed a grace period of their own.
        let nodes = &world.engine.scheduler;
        let still_there = |before: &NodeSpec| {
            nodes.node(&before.name).is_some_and(|NodeView { spec, state, .. }| {
                let as_large = before.capacity.fits_in(&spec.capacity);
                state == NodeState::Active && spec.label == before.label && as_large
            })
        };
        if !self.holding.iter().all(still_there) {
            self.short.clear();
        }
        let holding = nodes.nodes("").filter(|node| node.held != slots(0));
        self.holding = holding.map(|node| node.spec).collect();

        let before = std::mem::take(&mut self.short);
        for id in world.bookings.keys().copied().filter(|id| is_short(world, *id)) {
            let newest = members(world, id).map(|held| held.id).max();
            let (since, _) = before
                .get(&id)
                .filter(|(_, seen)| newest <= *seen)
                .unwrap_or(&(now, None))
                .to_owned();
            assert!(now - since <= GRACE, "{id:?} has been short since {since}, at {now}");
            self.short.insert(id, (since, newest));
            self.seen[0] += 1;
        }
    }
}

fn members(world: &World, id: BookingId) -> impl Iterator<Item = &Container> {
    let containers = world.containers.values();
    containers.filter(move |held| world.applications[&held.application].booking == Some(id))
}

/// Whether a booking covers a waiting container that the nodes could hold beside reserved work.
fn is_short(world: &World, id: BookingId) -> bool {
    let covered =
        members(world, id).fold(world.booked(id), |room, held| room.minus(&held.resources));
    let room = |node: &NodeView, request: &Request| {
        let named =
            request.hosts.contains(&node.spec.name) || request.racks.contains(&node.spec.rack);
        let usable = node.state == NodeState::Active
            && node.spec.label == request.label
            && (named || !request.is_strict())
            && (node.heard.is_some() || request.command.is_none());
        let reserved = world.containers.values().filter(|held| {
            let booking = world.applications[&held.application].booking;
            *held.node == node.spec.name && booking.is_some_and(|id| world.booked(id) != slots(0))
        });
        let room =
            reserved.fold(node.spec.capacity.clone(), |room, held| room.minus(&held.resources));
        if usable { request.resources.count_in(&room) } else { 0 }
    };
    // With one size and a steady cluster, the plan itself promises that there is room.
    let uniform =
        world.records.is_empty() && world.containers.values().all(|c| c.resources == slots(1));
    let own =
        world.applications.values().filter(|own| own.booking == Some(id) && own.finish.is_none());
    let own = own.filter(|own| !own.waits_together());
    own.flat_map(|application| &application.asks).filter(|ask| ask.waiting > 0).any(|ask| {
        let nodes = world.engine.scheduler.nodes("");
        let simple =
            uniform && ask.request.resources == slots(1) && ask.request.relax_locality.is_none();
        ask.request.resources.count_in(&covered) >= ask.min_containers()
            && (simple
                || nodes.map(|node| room(&node, &ask.request)).sum::<u64>() >= ask.min_containers())
    })
}

fn scenario(seed: u64, mixed: bool) -> Promises {
    let (mut world, mut random) = (World::with(&config(60, 2, 4)), Rng::with_seed(seed));
    let mut promises = Promises::default();
    // It begins full, so that room has to be taken back.
    world.submit_to("batch", request(16));
    for tick in 1..240 {
        world.until_ms(tick * 250);
        if random.u8(..3) == 0 {
            act(&mut world, &mut promises, &mut random, mixed);
        }
        promises.check(&world);
    }
    promises
}

/// `SKYLINE_SEEDS` asks for a longer search.
fn scenarios(mixed: bool) {
    let seeds = std::env::var("SKYLINE_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    let mut seen = [0; 2];
    for seed in 0..seeds {
        println!("seed {seed}");
        let promises = scenario(seed, mixed);
        seen = [0, 1].map(|kind| seen[kind] + promises.seen[kind]);
    }
    assert!(seen.iter().all(|count| *count > 10), "the scenarios are too tame: {seen:?}");
}

#[test]
fn with_one_size_a_booking_is_served_within_the_grace_period() {
    scenarios(false);
}

#[test]
fn with_every_feature_at_once_the_accounts_balance_and_a_booking_is_served_within_the_grace_period()
{
    scenarios(true);
}

/// In this scenario, holds change hands in every pass while nothing starts.
#[test]
fn asks_that_keep_displacing_each_others_holds_do_not_make_passes_go_on_for_ever() {
    scenario(112, true);
}

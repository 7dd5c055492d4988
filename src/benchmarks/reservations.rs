//! How fast reservations are decided, on the workload that YARN's planner was measured with.
//!
//! Requests come from 50 users and are spread over a day. Each has one stage of 1 to 20 containers
//! for 60 to 600 s, in a window three times as long. The plan has a container for each reservation,
//! and no fewer than 10,000.

use std::time::Instant;

use fastrand::Rng;

use super::{engine, median, report};
use crate::engine::Engine;
use crate::model::time::{DAY, Duration, SECOND, Timestamp, Zone};
use crate::model::{Pattern, Recurrence, Window};
use crate::plan::{Definition, Demand, Interpreter, Placement, Stage, Timing};
use crate::testing::{once, slots};

/// YARN's decisions a second with 10,000 in the plan, and how many times as many we must make.
const CASES: [(bool, Placement, f64, f64); 4] = [
    (false, Placement::Earliest, 108.0, 100.0),
    (false, Placement::LowestCost, 77.0, 100.0),
    (true, Placement::Earliest, 55.0, 20.0),
    (true, Placement::LowestCost, 44.0, 20.0),
];

/// Half run as one gang, and half as containers that may go anywhere.
fn request(random: &mut Rng, daily: bool, placement: Placement) -> Definition {
    let (containers, seconds) = (random.u64(1..=20), random.i64(60..=600));
    let gang_size = random.bool().then_some(1);
    let stage = Stage { containers, resources: slots(1), gang_size, duration_ms: seconds * SECOND };
    let arrival = random.i64(0..86_400);
    let mut definition = once(
        Demand::stages(Interpreter::All, vec![stage]).unwrap(),
        arrival..arrival + 3 * seconds,
    );
    if daily {
        definition.timing = Timing::Repeats(Recurrence {
            pattern: Pattern::Every(Duration(DAY)),
            timezone: Zone::UTC,
            window: Some(Window::Within(Duration(3 * seconds * SECOND))),
            from: Timestamp(arrival * SECOND),
            until: None,
        });
    }
    Definition {
        placement,
        pipeline: None,
        user: Some(format!("user-{}", random.u8(..50))),
        ..definition
    }
}

/// Decisions a second once there are `booked`: the median of five batches.
fn rate(booked: u32, daily: bool, placement: Placement) -> f64 {
    let (mut engine, mut random) = (engine(booked.max(10_000) / 20, slots(20)), Rng::with_seed(1));
    let mut decide = |engine: &mut Engine, count: u32| {
        let started = Instant::now();
        for _ in 0..count {
            engine.reserve(None, request(&mut random, daily, placement), false).unwrap();
            engine.settle();
        }
        f64::from(count) / started.elapsed().as_secs_f64()
    };
    decide(&mut engine, booked);
    median((0..5).map(|_| decide(&mut engine, booked / 50)).collect())
}

pub fn run() -> bool {
    let mut holds = true;
    for (daily, placement, yarn, times) in CASES {
        let name = format!("{}, {placement:?}", if daily { "daily" } else { "one-off" });
        let [small, middle] = [1000, 10_000].map(|booked| rate(booked, daily, placement));
        let line = format!(
            "{name}: {small:.0} a second at 1000, {middle:.0} at 10000 ({:.0} times YARN)",
            middle / yarn
        );
        holds &= report(line, middle >= yarn * times);
    }
    holds
}

/// Filling these plans takes minutes.
pub fn run_large() -> bool {
    for (daily, placement, ..) in CASES {
        let name = if daily { "daily" } else { "one-off" };
        println!(
            "       {name}, {placement:?}: {:.0} a second at 100000",
            rate(100_000, daily, placement)
        );
    }
    true
}

//! The four shapes of the Kubernetes scheduler benchmark, a larger one, and a long queue.

use std::time::Instant;

use super::{engine, median, report};
use crate::engine::Engine;
use crate::model::Resources;
use crate::scheduler::{Event, Request, Submission};

const NODE: Resources = Resources::new(32 * 1024, 4000);
const CONTAINER: Resources = Resources::new(500, 100);
const TIMED: usize = 1000;
const ROUNDS: usize = 201;

fn submit(engine: &mut Engine, duration_ms: Option<i64>) {
    let request =
        Request { containers: 1, resources: CONTAINER, duration_ms, ..Request::default() };
    engine
        .submit(Submission { name: "pod".into(), requests: vec![request], ..Submission::default() })
        .unwrap();
}

fn settle(engine: &mut Engine) -> usize {
    engine.settle().events.iter().filter(|event| matches!(event, Event::Started(_))).count()
}

/// Placements a second. Each is an application of its own, and gets a pass of its own.
fn rate(nodes: u32, placed: usize) -> f64 {
    let mut engine = engine(nodes, NODE);
    let mut place = |count| {
        let started = Instant::now();
        for _ in 0..count {
            submit(&mut engine, None);
            assert_eq!(settle(&mut engine), 1);
        }
        count as f64 / started.elapsed().as_secs_f64()
    };
    place(placed);
    place(TIMED)
}

/// Placements a second on a full cluster, where each follows the end of another container.
fn rate_behind(waiting: usize) -> f64 {
    let mut engine = engine(100, NODE);
    for number in 0..4000 + waiting + TIMED {
        submit(&mut engine, Some(1000 + number as i64));
        settle(&mut engine);
    }
    let started = Instant::now();
    for now in 1000..1000 + TIMED as i64 {
        engine.advance(now);
        assert_eq!(settle(&mut engine), 1);
    }
    TIMED as f64 / started.elapsed().as_secs_f64()
}

pub fn run() -> bool {
    // A round takes milliseconds, so there are many, and the shapes take turns: noise then falls on
    // all alike. The large one comes last, since freeing it leaves the heap for the next to tidy.
    let shapes = [(100, 0), (100, 1000), (1000, 0), (1000, 1000)];
    let rounds = [(); ROUNDS].map(|()| shapes.map(|(nodes, placed)| rate(nodes, placed)));
    let rates = [0, 1, 2, 3].map(|at| median(rounds.map(|round| round[at]).into()));
    let large = median((0..9).map(|_| rate(10_000, 100_000)).collect());
    let mut holds = true;
    for ((nodes, placed), rate) in shapes.iter().zip(&rates) {
        let line = format!("{nodes} nodes, {placed} placed: {rate:.0} placements a second");
        holds &= report(line, *rate >= 200_000.0);
    }
    let cost = rates.iter().fold(0.0, |best, rate| rate.max(best)) / large;
    let line = format!("10000 nodes, 100000 placed: {large:.0} a second, {cost:.2} times the cost");
    holds &= report(line, cost <= 3.0);

    let [short, long] =
        [1000, 100_000].map(|waiting| median((0..5).map(|_| rate_behind(waiting)).collect()));
    let line = format!("full, with 1000 and 100000 waiting: {short:.0} and {long:.0} a second");
    holds & report(line, short / long <= 3.0)
}

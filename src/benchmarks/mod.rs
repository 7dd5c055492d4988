//! The engine alone, with no database or HTTP. They are in the library because the engine is private.

mod peaks;
mod placements;
mod reservations;

use std::process::ExitCode;

use crate::engine::{Engine, Snapshot};
use crate::model::Resources;
use crate::scheduler::{Cluster, NodeGroup, Queue};

type Benchmark = (&'static str, fn() -> bool);

/// Runs the benchmarks that the arguments name, or all.
pub fn main() -> ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let benchmarks: [Benchmark; _] = [
        ("placements", placements::run),
        ("reservations", reservations::run),
        ("peaks", peaks::run),
        ("large", reservations::run_large),
    ];
    let chosen = benchmarks
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string()));
    let missed = chosen.filter(|(_, run)| !run()).count();
    ExitCode::from(u8::from(missed > 0))
}

/// Equal nodes, and one reservable queue.
fn engine(nodes: u32, each: Resources) -> Engine {
    let nodes = NodeGroup {
        name: "node".into(),
        count: Some(nodes),
        resources: each,
        ..NodeGroup::default()
    };
    let queue = Queue { capacity: 100.0, reservable: true, ..Queue::default() };
    let cluster = Cluster {
        nodes: vec![nodes],
        queues: [("batch".into(), queue)].into(),
        ..Cluster::default()
    };
    Engine::restore(cluster, Snapshot::default(), 0).unwrap()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn report(line: String, holds: bool) -> bool {
    println!("{} {line}", if holds { "ok    " } else { "MISSED" });
    holds
}

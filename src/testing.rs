//! Builders that unit tests share.

use std::ops::Range;

use crate::model::time::{Duration, SECOND, Timestamp};
use crate::model::{
    Job, Millis, Pattern, Recurrence, Resources, Run, RunId, Skyline, Span, Window,
};
use crate::plan::{Definition, Demand, Placement, Sizing, Timing};

/// The same cases on every machine.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn at(rfc3339: &str) -> Millis {
    rfc3339.parse::<Timestamp>().unwrap().0
}

/// `count` containers of 1 GiB and one vcore.
pub fn slots(count: u64) -> Resources {
    Resources::new(1024 * count, 1000 * count)
}

/// Steps of `(seconds, slots)`, one after another from zero.
pub fn shape(steps: &[(Millis, u64)]) -> Skyline {
    Skyline::from_intervals(stages(0, steps).map(|span| (span.when, slots(span.count)))).unwrap()
}

/// A successful run of one job whose stages are `(seconds, slots)`.
pub fn run(start_ms: Millis, steps: &[(Millis, u64)]) -> Run {
    let job = Job { id: "job".into(), submit_ms: start_ms, finish_ms: start_ms, ..Job::default() };
    Run {
        id: RunId::new("etl", start_ms.to_string()).unwrap(),
        excluded: false,
        jobs: vec![job.holding(stages(start_ms, steps)).unwrap()],
    }
}

/// A reservation for pipeline `etl` in queue `batch`, as early as it fits in a window of seconds.
pub fn once(demand: Demand, window: Range<Millis>) -> Definition {
    Definition {
        name: None,
        pipeline: Some("etl".into()),
        queue: "batch".into(),
        label: None,
        user: None,
        priority: 0,
        placement: Placement::Earliest,
        timing: Timing::Once {
            arrival_ms: window.start * SECOND,
            deadline_ms: window.end * SECOND,
        },
        need: demand.into(),
        or_less: false,
        sizing: None,
        key: None,
    }
}

/// The sizing of a reservation that follows its pipeline's estimate.
pub fn following() -> Option<Sizing> {
    Some(Sizing { follows: true, ..Sizing::default() })
}

/// A reservation like [`once`], on a cron line.
pub fn repeating(demand: Demand, cron: &str, zone: &str, within_ms: Millis) -> Definition {
    let recurrence = Recurrence {
        pattern: Pattern::Cron(cron.parse().unwrap()),
        timezone: zone.parse().unwrap(),
        window: Some(Window::Within(Duration(within_ms))),
        from: Timestamp(0),
        until: None,
    };
    Definition { timing: Timing::Repeats(recurrence), ..once(demand, 0..0) }
}

fn stages(start_ms: Millis, steps: &[(Millis, u64)]) -> impl Iterator<Item = Span> {
    steps.iter().scan(start_ms, |now, (seconds, count)| {
        let when = *now..*now + seconds * SECOND;
        *now = when.end;
        Some(Span { when, size: slots(1), count: *count })
    })
}

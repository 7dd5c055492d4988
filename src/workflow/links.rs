//! Dependencies between whole pipelines: the evidence for one, and the check for a cycle.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::quantile;
use crate::model::time::{MINUTE, SECOND};
use crate::model::{InvalidInput, Millis, Run, invalid};

/// A link is suggested from timing if this share of at least so many runs came soon after.
const FOLLOWING_SHARE: f64 = 0.9;
const MIN_RUNS: usize = 5;
/// The upstream's length must vary this many times more than the lag does. Two pipelines that only
/// keep their own clocks have a lag that varies just as much.
const STEADIER: Millis = 3;

/// Why one pipeline seems to depend on another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct LinkEvidence {
    /// How many recent runs were compared.
    pub runs: usize,
    /// Those that were submitted within 15 minutes of a run of the other ending.
    pub followed: usize,
    /// Those whose log names a job of the other as a dependency.
    pub stated: usize,
    /// The median time from the other's end to the submission.
    pub lag_ms: Millis,
    /// How much that lag varied, and how much the other's length did.
    pub lag_spread_ms: Millis,
    pub upstream_spread_ms: Millis,
}

impl LinkEvidence {
    pub const SOON: Millis = 15 * MINUTE;

    /// `None` unless it is worth suggesting. Both histories are oldest first.
    pub fn of(runs: &[Run], upstream: &[Run]) -> Option<Self> {
        let submissions: Vec<_> = upstream.iter().map(Run::submit_ms).collect();
        let (mut lags, mut lengths, mut stated, mut last) = (Vec::new(), Vec::new(), 0, None);
        for run in runs {
            let place = submissions.partition_point(|time| *time < run.start_ms()).checked_sub(1);
            // One run upstream explains only one run.
            let Some(place) = place.filter(|place| last.replace(*place) != Some(*place)) else {
                continue;
            };
            let before = &upstream[place];
            let mut named = run.jobs.iter().filter_map(|job| job.stated_after()).flatten();
            let ids = || before.jobs.iter().flat_map(|job| job.ids());
            stated += usize::from(named.any(|name| ids().any(|id| id == name)));
            let lag = (run.submit_ms() - before.end_ms()).max(0);
            if before.end_ms() <= run.start_ms() && lag <= Self::SOON {
                lags.push(lag);
                lengths.push(before.end_ms() - submissions[place]);
            }
        }
        let spread = |times: &[Millis]| {
            quantile(times.iter().copied(), 0.9) - quantile(times.iter().copied(), 0.1)
        };
        let found = Self {
            runs: runs.len(),
            followed: lags.len(),
            stated,
            lag_spread_ms: spread(&lags),
            upstream_spread_ms: spread(&lengths),
            lag_ms: quantile(lags, 0.5),
        };
        let follows = found.followed >= MIN_RUNS
            && found.followed as f64 >= FOLLOWING_SHARE * found.runs as f64
            && found.upstream_spread_ms > STEADIER * found.lag_spread_ms.max(SECOND);
        (follows || 2 * stated > found.runs).then_some(found)
    }
}

/// Refuses a cycle through `name`, with its path. `after` has what each name waits for.
pub(crate) fn check_acyclic(
    after: &BTreeMap<String, Vec<String>>,
    name: &str,
) -> Result<(), InvalidInput> {
    let (mut waiter_of, mut queue) = (HashMap::new(), VecDeque::from([name]));
    while let Some(waiter) = queue.pop_front().filter(|_| !waiter_of.contains_key(name)) {
        for before in after.get(waiter).into_iter().flatten() {
            waiter_of.entry(before.as_str()).or_insert_with(|| {
                queue.push_back(before);
                waiter
            });
        }
    }
    let Some(&last) = waiter_of.get(name) else { return Ok(()) };
    let back = std::iter::successors(Some(last), |one| (*one != name).then(|| waiter_of[one]));
    let mut path: Vec<_> = [name].into_iter().chain(back).map(|one| format!("{one:?}")).collect();
    path.reverse();
    Err(invalid!("that makes a cycle: {}", path.join(" after ")))
}

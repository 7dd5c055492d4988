//! Sets a step's time limit. A limit saves no capacity and only helps backfill, while a run that
//! reaches it is lost. So it is far more cautious than an estimate, or than memory.

use super::cores::CoreUse;
use super::limit::LimitEvidence;
use super::samples::{Reading, Sample};
use crate::model::Millis;
use crate::model::time::MINUTE;

/// The share of runs that may reach the limit.
const RISK: f64 = 0.003;
/// Fewer successful runs than this give no limit, unless one timed out.
const MIN_RUNS: usize = 3;
/// The limit is at least this many times the longest run, and a slow start's worth more.
const HEADROOM: f64 = 1.5;
const SLOW_START: Millis = 5 * MINUTE;
/// A present limit within this factor of ours stays, so that every new run does not change it.
const NEAR_ENOUGH: f64 = 1.5;
/// A timeout is remembered for the inverse of this many runs.
const RARE: f64 = 0.01;

/// In whole minutes, or the present limit. `cores` is what the container is to be cut to.
pub(super) fn advise(
    samples: &[Sample],
    cores: Option<f64>,
    input_bytes: Option<f64>,
) -> Option<Millis> {
    let slowdown = |one: &Sample| {
        CoreUse::of(one).zip(cores).map_or(1.0, |(used, cores)| used.worst_slowdown(cores))
    };
    let slowed = |one: &Sample| {
        let peak = one.time.peak.map(|length| (length as f64 * slowdown(one)) as u64);
        Sample { time: Reading { peak, ..one.time }, ..one.clone() }
    };
    let samples: Vec<_> = samples.iter().map(slowed).collect();
    let evidence = LimitEvidence::new(&samples, |one| one.time, RARE);
    let [requested, most_allocated, longest, after_timeout] = [
        evidence.requested,
        evidence.most_allocated,
        evidence.highest_peak,
        evidence.enough_for_open_kills(),
    ]
    .map(|amount| amount.map(|millis| millis as f64));

    let least = longest? * HEADROOM + SLOW_START as f64;
    let forecast = evidence.forecast(input_bytes).filter(|_| evidence.measured_runs >= MIN_RUNS);
    let ours = forecast.map(|forecast| forecast.limit(RISK).max(least));
    let limit = match (after_timeout, ours, requested) {
        (Some(enough), ..) => enough.max(least),
        (None, None, present) => return present.map(|present| present as Millis),
        (None, Some(ours), None) => ours,
        (None, Some(ours), Some(present)) => {
            // More than any run was given may be more than the queue allows.
            let allowed = most_allocated.unwrap_or(present) * samples.last().map_or(1.0, slowdown);
            let ours = ours.min(allowed);
            if (least.min(ours)..=ours * NEAR_ENOUGH).contains(&present)
                && present * NEAR_ENOUGH >= ours
            {
                return Some(present as Millis);
            }
            ours
        }
    };
    Some((limit / MINUTE as f64).ceil() as Millis * MINUTE)
}

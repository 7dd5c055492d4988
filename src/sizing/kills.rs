//! What kills show. A run that was killed at a limit needed more, whatever its sampled peak says.

use super::samples::{Reading, Sample};

/// Until a run has got through, a limit that killed is multiplied by this.
pub(super) const RAISE: u64 = 2;

#[derive(Clone, Copy)]
pub(super) struct Kill {
    /// How many runs have come since.
    pub age: usize,
    pub limit: u64,
    /// What is known, or else expected, to be enough.
    pub enough: u64,
    /// A retry measured a peak above the limit, so the peaks already tell of this kill.
    pub is_explained: bool,
    pub input_bytes: Option<f64>,
}

/// The kills that still matter: those that would, by themselves, make a rate above `risk`.
pub(super) fn recent(samples: &[Sample], of: fn(&Sample) -> Reading, risk: f64) -> Vec<Kill> {
    let kill = |(index, killed): (usize, &Sample)| {
        let limit = of(killed).killed_at?;
        let later = samples[index..].iter().filter(|one| one.succeeded).map(of);
        let retry = later.into_iter().find(|one| one.allocated > Some(limit));
        let peak = retry.and_then(|retry| retry.peak).filter(|peak| *peak > limit);
        let raised = limit.saturating_mul(RAISE);
        let worked = retry.and_then(|retry| retry.allocated).map(|worked| worked.min(raised));
        Some(Kill {
            age: samples.len() - 1 - index,
            limit,
            enough: peak.or(worked).unwrap_or(raised),
            is_explained: peak.is_some(),
            input_bytes: killed.input_bytes,
        })
    };
    let first = samples.len().saturating_sub((1.0 / risk) as usize);
    samples.iter().enumerate().skip(first).filter_map(kill).collect()
}

//! What the readers of batch systems' accounting share: Slurm, PBS and Grid Engine.

use std::ops::Range;

use super::collector::Findings;
use super::error::SkippedLine;
use crate::model::time::{DAY, SECOND};
use crate::model::{MeasuredUse, Millis, Resource, Resources, Span};

/// What a job held on all its nodes together.
pub(super) struct JobTotals {
    pub nodes: f64,
    pub cpus: f64,
    /// Zero where none is on record.
    pub memory_mb: f64,
    pub gpus: f64,
}

impl JobTotals {
    /// One container on each node. GPUs that do not divide evenly make two sizes.
    pub fn spans(
        &self,
        when: Range<Millis>,
        findings: &mut Findings,
    ) -> Result<[Span; 2], SkippedLine> {
        if self.memory_mb == 0.0 && !when.is_empty() {
            findings.warn(
                "some jobs have no memory on record, or asked for whole nodes, and count as 0 MB",
            );
        }
        let nodes = self.nodes.round().max(1.0);
        let amount = |kind: &Resource, number| kind.amount_of(number).map_err(SkippedLine::new);
        let size = Resources::new(
            amount(&Resource::Memory, self.memory_mb / nodes)?,
            amount(&Resource::Vcores, self.cpus / nodes)?,
        );
        let gpu = Resource::from_key("gpu");
        let (gpus, nodes) = (amount(&gpu, self.gpus)?, nodes as u64);
        let span = |count, more: u64| Span {
            when: when.clone(),
            size: size.clone().with(&gpu, gpus / nodes + more),
            count,
        };
        Ok([span(nodes - gpus % nodes, 0), span(gpus % nodes, 1)])
    }
}

/// The use of a gang's containers, from the highest peak of any one and the CPU time of all. A
/// batch system writes zero for what it did not measure.
pub(super) fn gang_use(
    spans: &[Span],
    peak_mb: Option<f64>,
    cpu_ms: Option<f64>,
) -> Vec<MeasuredUse> {
    let measured = |amount: Option<f64>| amount.filter(|amount| *amount > 0.0 && *amount < 1e18);
    let (peak_mb, cpu_ms) = (measured(peak_mb), measured(cpu_ms));
    let containers: f64 = spans.iter().map(|span| span.count as f64).sum();
    let held = spans.iter().filter(|span| span.count > 0 && peak_mb.or(cpu_ms).is_some());
    held.map(|span| MeasuredUse {
        size: span.size.clone(),
        peak_memory_mb: peak_mb.map(|peak| peak.ceil() as u64),
        cpu_ms: cpu_ms.map(|all| (all * span.count as f64 / containers).round() as u64),
        ..MeasuredUse::default()
    })
    .collect()
}

/// Reads `[days-][[hours:]minutes:]seconds`.
pub(super) fn length(text: &str) -> Option<Millis> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let whole = |digits: &str| digits.parse::<u32>().ok().map(Millis::from);
    let clock = clock.split('.').next().unwrap_or(clock);
    let seconds = clock.splitn(3, ':').try_fold(0, |total, part| Some(total * 60 + whole(part)?));
    Some(whole(days)? * DAY + seconds? * SECOND)
}

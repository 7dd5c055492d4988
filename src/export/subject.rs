//! What is exported, and the arithmetic that targets share.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::slurm::{node_count, ran_in_slurm};
use crate::model::time::Timestamp;
use crate::model::{Amount, Millis, Resource, Resources, Run, Skyline};

/// What is to be exported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ExportSubject)]
pub(crate) struct Subject {
    pub title: String,
    pub queue: String,
    pub user: Option<String>,
    pub skyline: Skyline,
    /// The one that does most of the work is first. It may be empty.
    pub container_sizes: Vec<Resources>,
    /// The skyline is less than a run is expected to need.
    pub undersized: bool,
    /// The most nodes that one of its jobs had, if they ran in Slurm.
    #[serde(default)]
    pub job_nodes: Option<u64>,
    /// The Slurm partition that its jobs last ran in, if there was just one.
    #[serde(default)]
    pub partition: Option<String>,
    /// Null for an estimate that is not for any particular time.
    pub slot: Option<Slot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Slot {
    /// What the other system is to call it, in letters, digits, `-` and `_`.
    pub name: String,
    pub arrival: Timestamp,
    pub start: Timestamp,
    pub deadline: Timestamp,
}

impl Subject {
    /// With what its pipeline's newest run shows: whose it is, where it runs, and which size does
    /// most of the work.
    pub fn like(mut self, newest: Option<&Run>) -> Self {
        let Some(newest) = newest else { return self };
        self.container_sizes.sort_by_cached_key(|size| {
            let own = newest.spans().filter(|span| span.size == *size);
            let held =
                own.map(|span| (span.when.end - span.when.start).saturating_mul(span.count as i64));
            Reverse((held.fold(0, Millis::saturating_add), size.clone()))
        });
        let in_slurm = || newest.jobs.iter().filter(|job| ran_in_slurm(job));
        // A job that has not started lists every partition that it may go to.
        let mut partitions = in_slurm()
            .filter(|job| !job.containers.is_empty())
            .filter_map(|job| job.queue.as_ref());
        let partition = partitions.next().filter(|first| partitions.all(|other| other == *first));
        Self {
            user: self.user.or_else(|| newest.jobs.iter().find_map(|job| job.user.clone())),
            job_nodes: in_slurm().map(node_count).max(),
            partition: partition.cloned(),
            ..self
        }
    }

    /// The losses that come of [`tiled`], and of named resources other than those `kept`.
    pub(super) fn tiling_losses(&self, kept: &[&str]) -> Vec<String> {
        let sizes = &self.container_sizes;
        let fractional = sizes.iter().any(|size| size.get(&Resource::Vcores) % 1000 > 0);
        let peak = self.skyline.peak();
        let named = peak.iter().filter(|(kind, _)| matches!(kind, Resource::Named(_)));
        let left_out = named.filter(|(kind, _)| !kept.contains(&kind.key()));
        let losses = [
            (sizes.len() > 1).then(|| format!("its {} container sizes become one", sizes.len())),
            fractional.then(|| "vcores are rounded up to whole ones".into()),
        ];
        let left_out = left_out.map(|(kind, _)| format!("{} is left out", kind.key()));
        losses.into_iter().flatten().chain(left_out).collect()
    }

    /// What it costs to hold the peak throughout, if anything.
    pub(super) fn shape_loss(&self) -> Option<String> {
        let (peak, span) = (self.skyline.peak(), self.skyline.span());
        let ratio = |(kind, most): (Resource, u64)| {
            most as f64 * (span.end - span.start) as f64 / self.skyline.area(&kind) as f64
        };
        let ratio = peak.iter().map(ratio).fold(1.0, f64::max);
        (ratio > 1.005)
            .then(|| format!("the shape becomes its peak, which is {ratio:.2} times the area"))
    }
}

/// A level as equal containers with whole vcores, none larger than the largest of `sizes`.
pub(super) fn tiled(level: &Resources, sizes: &[Resources]) -> (u64, Resources) {
    // Without sizes, the largest container that YARN allows by default.
    let most =
        sizes.iter().cloned().reduce(|a, b| a.upper(&b)).unwrap_or(Resources::new(8192, 4000));
    let count = most.iter().map(|(kind, each)| level.get(&kind).div_ceil(each)).fold(1, u64::max);
    let each = level.map(|amount| amount.div_ceil(count));
    (count, Resources::new(each.get(&Resource::Memory).max(1), vcores(&each).max(1) * 1000))
}

/// In whole ones, which is all that other systems have.
pub(crate) fn vcores(resources: &Resources) -> u64 {
    resources.get(&Resource::Vcores).div_ceil(1000)
}

/// Text as a name that any system takes.
pub(crate) fn plain(text: &str) -> String {
    text.chars()
        .take(64)
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
        .collect()
}

/// Arguments as a shell reads them. Each is `KEY=VALUE` or a word of ours, so only values can need
/// quotes.
pub(crate) fn quoted(arguments: &[String]) -> String {
    let quoted = arguments.iter().map(|argument| match argument.split_once('=') {
        Some((key, value)) => {
            let value = value.replace('\0', " ");
            format!("{key}={}", shlex::try_quote(&value).expect("it has no NUL"))
        }
        None => argument.clone(),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

//! Spark's settings for executors.

use super::exporter::{Exporter, Translation};
use super::subject::{Subject, tiled, vcores};
use crate::model::Resource;

pub(super) const EXPORTER: Exporter = Exporter {
    name: "spark",
    title: "Spark",
    about: "Properties for spark-submit",
    books_for_a_user: false,
    export: |subject, _| Ok(export(subject)),
};

/// Spark's default overhead is a tenth of the heap, and at least this.
const MIN_OVERHEAD_MB: u64 = 384;
/// Spark refuses a smaller heap.
const MIN_HEAP_MB: u64 = 450;

fn export(subject: &Subject) -> Translation {
    let peak = subject.skyline.peak();
    let (executors, size) = match &subject.container_sizes[..] {
        [] => tiled(&peak, &subject.container_sizes),
        // The others are the driver's, as a rule.
        [main, others @ ..] => {
            (main.count_in(&others.iter().fold(peak, |rest, size| rest.minus(size))), main.clone())
        }
    };
    let container_mb = size.get(&Resource::Memory);
    let overhead_mb = MIN_OVERHEAD_MB.max(container_mb / 11);
    let heap_mb = container_mb.saturating_sub(overhead_mb).max(MIN_HEAP_MB);
    let settings = [
        format!("spark.executor.memory={heap_mb}m"),
        format!("spark.executor.memoryOverhead={overhead_mb}m"),
        format!("spark.executor.cores={}", vcores(&size).max(1)),
        "spark.dynamicAllocation.enabled=true".into(),
        format!("spark.dynamicAllocation.maxExecutors={}", executors.max(1)),
    ];
    let grown = (heap_mb + overhead_mb > container_mb)
        .then(|| format!("containers of {container_mb} MB grow to the least that Spark takes"));
    let timing = "time is left out: the peak becomes the most executors".into();
    Translation {
        text: settings.join("\n"),
        arguments: settings.into_iter().flat_map(|setting| ["--conf".into(), setting]).collect(),
        enforced: false,
        enforcement: "Nothing is booked. These settings only size and limit the executors.".into(),
        losses: [timing].into_iter().chain(grown).chain(subject.tiling_losses(&[])).collect(),
    }
}

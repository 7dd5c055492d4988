mod nextflow;
mod slurm;
mod spark;
mod yarn;

use super::exporter::Translation;
use super::{Circumstances, Slot, Subject, Target, line_to_change};
use crate::model::time::{HOUR, Timestamp};
use crate::model::{InvalidInput, Resources, Skyline};
use crate::sizing::StepAdvice;
use crate::testing::{at, shape, slots};

fn subject(skyline: Skyline, container_sizes: Vec<Resources>) -> Subject {
    let start = Timestamp(at("2030-01-31T02:00:00Z"));
    let slot =
        Slot { name: "r".into(), arrival: start, start, deadline: Timestamp(start.0 + HOUR) };
    let (title, queue, user) = ("etl".into(), "batch".into(), Some("ops".into()));
    Subject { title, queue, user, skyline, container_sizes, slot: Some(slot), ..Subject::default() }
}

fn try_export(subject: &Subject, target: &str) -> Result<Translation, InvalidInput> {
    let target: Target = clap::ValueEnum::from_str(target, false).unwrap();
    let circumstances = Circumstances::default();
    Ok(target.export(subject, circumstances)?.translation)
}

fn export(subject: &Subject, target: &str) -> Translation {
    try_export(subject, target).unwrap()
}

/// What a target makes of some steps of a pipeline.
fn export_steps(
    target: &str,
    steps: Vec<StepAdvice>,
    right_size: bool,
) -> Result<Translation, InvalidInput> {
    let target: Target = clap::ValueEnum::from_str(target, false).unwrap();
    let circumstances = Circumstances { steps, right_size, ..Circumstances::default() };
    Ok(target.export(&subject(shape(&[(60, 4)]), vec![slots(1)]), circumstances)?.translation)
}

//! An `scontrol` line for a booking, and an `sbatch` line for each step.

mod reservation;
mod sbatch;

use std::num::NonZeroU32;

pub(crate) use self::reservation::{Partition, SlurmReservation};
use self::sbatch::Submission;
use super::exporter::{Circumstances, Exporter, Setting, Translation};
use super::subject::{Subject, plain, quoted};
use crate::model::InvalidInput;
use crate::model::slurm::ran_in_slurm;
use crate::model::time::Duration;

pub(super) const EXPORTER: Exporter = Exporter {
    name: "slurm",
    title: "Slurm",
    about: "An scontrol line and an sbatch line",
    books_for_a_user: true,
    export,
};

/// What an export should know about a partition, and accounting does not say.
#[derive(Default)]
pub(crate) struct SlurmLimits {
    pub threads_per_core: Option<NonZeroU32>,
    pub max_time: Option<Duration>,
}

fn export(subject: &Subject, circumstances: Circumstances) -> Result<Translation, InvalidInput> {
    let (mut lines, mut losses, mut joining) = (Vec::new(), Vec::new(), Vec::new());
    let mut enforcement = "Nothing is booked.";
    if let Some(slot) = &subject.slot {
        let threads = circumstances.slurm.threads_per_core;
        let partition = Partition {
            name: subject.partition.clone(),
            cpus_per_core: threads.map_or(1, |threads| threads.get().into()),
            cores_per_node: None,
        };
        let creation = SlurmReservation::new(subject, slot, &partition, None)?.creation(&slot.name);
        lines.push(format!("TZ=UTC scontrol {}", quoted(&creation)));
        joining.push(format!("--reservation={}", slot.name));
        losses.extend(reservation_losses(subject, &circumstances));
        enforcement =
            "Slurm keeps the cores free. Making the reservation takes root or an operator.";
    }

    let (steps, mut settings) = (&circumstances.steps, Vec::new());
    let mut arguments = joining.clone();
    for step in steps {
        let Submission { options, settings: own, losses: lost } =
            Submission::new(step, subject, &circumstances);
        let options = [options, joining.clone()].concat();
        if steps.len() == 1 {
            arguments = options;
            (settings, losses) = (own, [losses, lost].concat());
        } else {
            lines.push(sbatch_line(&options, format!("./{}.sh", plain(&step.name))));
            let name = || Some(step.name.clone());
            settings.extend(own.into_iter().map(|one| Setting { step: name(), ..one }));
            losses.extend(lost.into_iter().map(|loss| format!("{}: {loss}", step.name)));
        }
    }
    if steps.len() > 1 {
        losses.push("each step has its own line; --step gives one step's as the arguments".into());
    } else {
        lines.push(sbatch_line(&arguments, "job.sh".into()));
    }
    Ok(Translation {
        text: lines.join("\n"),
        arguments,
        enforced: subject.slot.is_some(),
        enforcement: format!(
            "{enforcement} Add these options to the job's own sbatch command. They override its \
             script, which keeps every other setting."
        ),
        losses,
        settings,
    })
}

fn reservation_losses(subject: &Subject, circumstances: &Circumstances) -> Vec<String> {
    let newest = circumstances.steps.first().and_then(|step| step.runs.first()?.first());
    let submitter = newest.filter(|job| ran_in_slurm(job)).and_then(|job| job.user.as_ref());
    let losses = [
        subject.shape_loss(),
        Some("only cores are reserved, so other jobs may take the memory or GPUs".into()),
        Some("the reservation does not move with a late job, or end with an early one".into()),
        circumstances.slurm.threads_per_core.is_none().then(|| {
            "CoreCnt takes each CPU for a core; where cores have several threads, give \
             --threads-per-core, or use `skyline apply`, which asks Slurm"
                .into()
        }),
        submitter.filter(|user| Some(*user) != subject.user.as_ref()).map(|user| {
            format!("{user} ran the job last, and may not use this reservation; see --user")
        }),
    ];
    losses.into_iter().flatten().collect()
}

fn sbatch_line(options: &[String], script: String) -> String {
    format!("sbatch {}", quoted(&[options, &[script]].concat()))
}

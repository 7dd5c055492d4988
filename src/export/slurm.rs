//! Slurm's advance reservations, and the options of `sbatch`.

use serde::Serialize;

use super::exporter::{Exporter, Translation};
use super::subject::{Slot, Subject, tiled, vcores};
use crate::model::time::{MINUTE, SECOND, Timestamp};
use crate::model::{InvalidInput, Millis, Resource, invalid};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "slurm",
    title: "Slurm",
    about: "An scontrol line and an sbatch line",
    books_for_a_user: true,
    export: |subject, _| export(subject),
};

/// Without `FLEX` a job that outlasts its reservation is cancelled, and without the other, one that
/// is still waiting then is held.
const FLAGS: &str = "Flags=FLEX,NO_HOLD_JOBS_AFTER";

/// A rectangle of cores, in whole seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct SlurmReservation {
    pub start: Timestamp,
    pub end: Timestamp,
    pub cores: u64,
    /// `Users=...` or `Accounts=...`, or both.
    pub access: Vec<String>,
}

impl SlurmReservation {
    /// It is for an account if there is one, and otherwise for the subject's user.
    pub fn new(
        subject: &Subject,
        slot: &Slot,
        account: Option<&str>,
    ) -> Result<Self, InvalidInput> {
        let (key, name) = match (account, &subject.user) {
            (Some(account), _) => ("Accounts", account),
            (None, Some(user)) => ("Users", user.as_str()),
            (None, None) => return Err("Slurm must be told whose it is; give a user".into()),
        };
        // Slurm would read these as a list, or as everyone but this name.
        if name.starts_with(['-', '+']) || name.contains(|c: char| c == ',' || c <= ' ') {
            return Err(invalid!("{name:?} cannot be a name in Slurm"));
        }
        let (tasks, size) = tiled(&subject.skyline.peak(), &subject.container_sizes);
        let floor = |at: Millis| Timestamp(at - at % SECOND);
        Ok(Self {
            start: floor(slot.start.0),
            end: floor(slot.start.0 + subject.skyline.span().end + SECOND - 1),
            cores: tasks * vcores(&size),
            access: vec![format!("{key}={name}")],
        })
    }

    /// For `scontrol`, which must have `TZ=UTC`: it takes no zone in a time.
    pub fn times(&self) -> [String; 2] {
        [("StartTime", self.start), ("EndTime", self.end)]
            .map(|(key, at)| format!("{key}={}", at.to_string().trim_end_matches('Z')))
    }

    /// The arguments of `scontrol` that make it.
    pub fn creation(&self, name: &str) -> Vec<String> {
        let head = ["create".into(), "reservation".into(), format!("ReservationName={name}")];
        let size = [format!("CoreCnt={}", self.cores), FLAGS.into()];
        [&head[..], &self.times(), &size, &self.access].concat()
    }
}

fn export(subject: &Subject) -> Result<Translation, InvalidInput> {
    let peak = subject.skyline.peak();
    let (tasks, size) = tiled(&peak, &subject.container_sizes);
    let minutes = subject.skyline.span().end.unsigned_abs().div_ceil(MINUTE.unsigned_abs());
    let gpus = peak.get(&Resource::from_key("gpu"));
    let mut arguments = vec![
        format!("--job-name={}", subject.title.replace(char::is_control, " ")),
        format!("--ntasks={tasks}"),
        format!("--cpus-per-task={}", vcores(&size)),
        format!("--mem-per-cpu={}M", size.get(&Resource::Memory).div_ceil(vcores(&size))),
    ];
    // The run is expected to outlast a booking that is undersized, and would be killed.
    arguments.extend((!subject.undersized).then(|| format!("--time={minutes}")));
    arguments.extend((gpus > 0).then(|| format!("--gpus={gpus}")));
    let mut losses: Vec<_> = subject.shape_loss().into_iter().collect();
    losses.extend(subject.tiling_losses(&["gpu"]));

    let (mut lines, mut enforcement) = (Vec::new(), "Nothing is booked.");
    if let Some(slot) = &subject.slot {
        let creation = SlurmReservation::new(subject, slot, None)?.creation(&slot.name);
        lines.push(format!("TZ=UTC scontrol {}", quoted(&creation)));
        arguments.push(format!("--reservation={}", slot.name));
        losses.push("only cores are reserved, so other jobs may take the memory or GPUs".into());
        losses
            .push("the reservation does not move with a late job, or end with an early one".into());
        enforcement =
            "Slurm keeps the cores free. Making the reservation takes root or an operator.";
    }
    lines.push(format!("sbatch {} job.sh", quoted(&arguments)));
    Ok(Translation {
        text: lines.join("\n"),
        arguments,
        enforced: subject.slot.is_some(),
        enforcement: format!("{enforcement} A job that outlasts --time is killed."),
        losses,
    })
}

/// Each is `KEY=VALUE` or a word of ours, so only values can need quotes.
fn quoted(arguments: &[String]) -> String {
    let quoted = arguments.iter().map(|argument| match argument.split_once('=') {
        Some((key, value)) => format!("{key}={}", shlex::try_quote(value).expect("it has no NUL")),
        None => argument.clone(),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

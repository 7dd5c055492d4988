//! The columns that sacct can print, and what kind of value each holds.

use crate::model::{Cause, Status};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CellKind {
    Id,
    Time,
    /// A count, a size, a length of time or an exit code.
    Figure,
    State,
    /// A list like `cpu=8,mem=32G`.
    Tres,
    /// A user, a partition or the like, of which a cluster has few.
    Label,
    /// Node features, where a bar means "or".
    Features,
    /// Whatever a user typed.
    Text,
    Unknown,
}

const KNOWN: &[(CellKind, &str)] = &[
    (CellKind::Id, "JobID JobIDRaw"),
    (CellKind::Time, "Submit Eligible Start End"),
    (
        CellKind::Figure,
        "Elapsed ElapsedRaw Timelimit TimelimitRaw Suspended CPUTime CPUTimeRAW TotalCPU UserCPU \
         SystemCPU AllocCPUS NCPUS ReqCPUS AllocNodes NNodes ReqNodes NTasks ReqMem MaxRSS AveRSS \
         AveCPU MaxVMSize ExitCode DerivedExitCode Priority UID GID Restarts",
    ),
    (CellKind::State, "State"),
    (CellKind::Tres, "AllocTRES ReqTRES TRESUsageInTot TRESUsageInMax TRESUsageInAve"),
    (CellKind::Label, "User Group Account Partition QOS Cluster AllocGRES ReqGRES"),
    (CellKind::Features, "Constraints"),
    (CellKind::Text, "JobName Comment AdminComment SystemComment SubmitLine WorkDir Extra"),
];

pub(super) const ID: &[&str] = &["JobID", "JobIDRaw"];
pub(super) const CPUS: &[&str] = &["AllocCPUS", "NCPUS", "ReqCPUS"];
pub(super) const NODES: &[&str] = &["AllocNodes", "NNodes", "ReqNodes"];

pub(super) struct SacctColumns {
    /// As sacct spells them. One that we do not know has an empty name.
    pub all: Vec<(&'static str, CellKind)>,
    /// The output has fixed widths, and ends a value that it has cut with `+`.
    pub cuts_values: bool,
}

impl SacctColumns {
    pub fn new(names: &[impl AsRef<str>], cuts_values: bool) -> Self {
        let known = |name: &str| {
            KNOWN.iter().find_map(|(kind, names)| {
                Some((names.split(' ').find(|known| known.eq_ignore_ascii_case(name))?, *kind))
            })
        };
        let all = names.iter().map(|name| known(name.as_ref()).unwrap_or(("", CellKind::Unknown)));
        Self { all: all.collect(), cuts_values }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|(other, _)| *other == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// The columns without which no job can be read.
    pub fn missing(&self) -> Vec<&'static str> {
        let lacks = |names: &[&str]| !names.iter().any(|name| self.has(name));
        let needs = [
            ("JobID", lacks(ID)),
            ("Start", lacks(&["Start", "Submit"])),
            ("End", lacks(&["End", "Elapsed", "ElapsedRaw"])),
            ("AllocTRES", lacks(&["AllocTRES", "ReqTRES"]) && (lacks(&["ReqMem"]) || lacks(CPUS))),
        ];
        needs.into_iter().filter(|(_, missing)| *missing).map(|(name, _)| name).collect()
    }
}

impl CellKind {
    /// Whether a value looks like one of this kind. It may still fail to be read.
    pub fn admits(self, cell: &str) -> bool {
        let has_digit = || cell.bytes().any(|byte| byte.is_ascii_digit());
        match self {
            Self::Id => is_job_id(cell),
            _ if matches!(cell, "" | "Unknown" | "None") => true,
            Self::Time => cell.len() >= 8 && has_digit() && !cell.contains('='),
            Self::Figure => {
                cell.starts_with(|c: char| c.is_ascii_digit())
                    || matches!(cell, "UNLIMITED" | "Partition_Limit" | "INVALID")
            }
            Self::State => ending(cell).is_some(),
            Self::Tres => cell.contains('='),
            Self::Label => !cell.contains('\n'),
            Self::Features | Self::Text | Self::Unknown => true,
        }
    }
}

/// `7`, `7_3`, `7_[3-9%2]`, `7+1`, or a step of one of those.
fn is_job_id(cell: &str) -> bool {
    let job = cell.split(['.', '[']).next().unwrap_or(cell);
    job.starts_with(|c: char| c.is_ascii_digit())
        && job.bytes().all(|byte| byte.is_ascii_digit() || b"_+".contains(&byte))
}

/// What one of Slurm's states means. Nine letters are enough, and are all that fixed width leaves.
pub(super) fn ending(state: &str) -> Option<(Status, Option<Cause>)> {
    let word = state.split([' ', '+']).next().unwrap_or_default().to_ascii_uppercase();
    Some(match word.get(..9).unwrap_or(&word) {
        "" | "COMPLETED" => (Status::Succeeded, None),
        "OUT_OF_ME" => (Status::Failed, Some(Cause::OutOfMemory)),
        "NODE_FAIL" | "BOOT_FAIL" => (Status::Failed, Some(Cause::NodeFailure)),
        "FAILED" | "SPECIAL_E" | "LAUNCH_FA" => (Status::Failed, None),
        "TIMEOUT" => (Status::Killed, Some(Cause::Timeout)),
        "PREEMPTED" => (Status::Killed, Some(Cause::Preempted)),
        "CANCELLED" | "DEADLINE" | "REQUEUED" | "REQUEUE_H" | "REQUEUE_F" | "REVOKED"
        | "RESIZING" => (Status::Killed, None),
        "PENDING" | "RUNNING" | "SUSPENDED" | "COMPLETIN" | "CONFIGURI" | "STOPPED"
        | "STAGE_OUT" | "SIGNALING" => (Status::Incomplete, None),
        _ => return None,
    })
}

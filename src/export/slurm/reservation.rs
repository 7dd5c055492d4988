//! Slurm's advance reservations.

use serde::Serialize;

use crate::export::subject::{Slot, Subject, vcores};
use crate::model::time::{SECOND, Timestamp, whole_seconds};
use crate::model::{InvalidInput, Millis, invalid};

/// Without `FLEX` a job that outlasts its reservation is cancelled, and without the other, one that
/// is still waiting then is held.
const FLAGS: &str = "Flags=FLEX,NO_HOLD_JOBS_AFTER";

/// Where a reservation is made.
pub(crate) struct Partition {
    /// None for the cluster's default.
    pub name: Option<String>,
    /// Jobs count CPUs, which are often threads, whereas reservations count cores.
    pub cpus_per_core: u64,
    pub cores_per_node: Option<u64>,
}

/// A rectangle of cores, in whole seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct SlurmReservation {
    pub start: Timestamp,
    pub end: Timestamp,
    pub cores: u64,
    /// How many nodes share the cores equally. None leaves that to Slurm.
    pub nodes: Option<u64>,
    pub partition: Option<String>,
    /// `Users=...` or `Accounts=...`, or both.
    pub access: Vec<String>,
}

impl SlurmReservation {
    /// It is for an account if there is one, and otherwise for the subject's user.
    pub fn new(
        subject: &Subject,
        slot: &Slot,
        partition: &Partition,
        account: Option<&str>,
    ) -> Result<Self, InvalidInput> {
        let (key, name) = match (account, &subject.user) {
            (Some(account), _) => ("Accounts", account),
            (None, Some(user)) => ("Users", user.as_str()),
            (None, None) => return Err("Slurm must be told whose it is; give a user".into()),
        };
        // Slurm would read these as a list, or as everyone but this name.
        let is_odd = |name: &&str| {
            name.starts_with(['-', '+']) || name.contains(|c: char| c == ',' || c <= ' ')
        };
        if let Some(name) = [name].into_iter().chain(partition.name.as_deref()).find(is_odd) {
            return Err(invalid!("{name:?} cannot be a name in Slurm"));
        }
        let (cores, nodes) = cores_and_nodes(subject, partition);
        let floor = |at: Millis| Timestamp(whole_seconds(at));
        Ok(Self {
            start: floor(slot.start.0),
            end: floor(slot.start.0 + subject.skyline.span().end + SECOND - 1),
            cores,
            nodes,
            partition: partition.name.clone(),
            access: vec![format!("{key}={name}")],
        })
    }

    /// The arguments that make it. scontrol must have `TZ=UTC`, since it takes no zone in a time.
    pub fn creation(&self, name: &str) -> Vec<String> {
        let mut arguments =
            vec!["create".into(), "reservation".into(), format!("ReservationName={name}")];
        for (key, at) in [("StartTime", self.start), ("EndTime", self.end)] {
            arguments.push(format!("{key}={}", at.to_string().trim_end_matches('Z')));
        }
        arguments.extend(self.partition.iter().map(|name| format!("PartitionName={name}")));
        // Slurm takes cores that do not divide among the nodes as a count for each node.
        let nodes = self.nodes.filter(|nodes| self.cores.is_multiple_of(*nodes));
        arguments.extend(nodes.map(|nodes| format!("NodeCnt={nodes}")));
        arguments.extend([format!("CoreCnt={}", self.cores), FLAGS.into()]);
        [arguments, self.access.clone()].concat()
    }
}

/// Room for the peak, as containers that each take whole cores of one node.
fn cores_and_nodes(subject: &Subject, partition: &Partition) -> (u64, Option<u64>) {
    let cpus = vcores(&subject.skyline.peak()).max(1);
    let Some(largest) = subject.container_sizes.iter().map(vcores).max() else {
        return (cpus.div_ceil(partition.cpus_per_core), None);
    };
    let largest = largest.clamp(1, cpus);
    let (count, each) = (cpus.div_ceil(largest), largest.div_ceil(partition.cpus_per_core));
    let job_nodes = subject.job_nodes.unwrap_or(1).clamp(1, count);
    let fit_on_a_node = partition.cores_per_node.map(|cores| cores / each).filter(|fit| *fit > 0);
    let nodes = match fit_on_a_node {
        _ if count == job_nodes => Some(count),
        // Separate jobs of one core can use any cores.
        _ if job_nodes == 1 && each == 1 => None,
        Some(fit) => Some(count.div_ceil(fit).max(job_nodes)),
        None => None,
    };
    (count.next_multiple_of(nodes.unwrap_or(1)) * each, nodes)
}

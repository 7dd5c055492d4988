//! Slurm, through `scontrol`.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::{ExternalCluster, ExternalReservation};
use crate::export::slurm::{Partition, SlurmReservation};
use crate::export::{Slot, Subject};
use crate::model::time::{SECOND, Timestamp, whole_seconds};
use crate::model::{InvalidInput, invalid};

#[derive(clap::Args)]
pub(crate) struct Slurm {
    /// Reserve in this partition (default: the one that the job last ran in, or Slurm's default)
    #[arg(long)]
    partition: Option<String>,
    /// Reserve for this account (default: for each reservation's user)
    #[arg(long)]
    account: Option<String>,
    #[arg(skip)]
    hardware: OnceCell<Hardware>,
}

/// What a reservation's size depends on.
struct Hardware {
    default_partition: Option<String>,
    /// For each partition, its fewest CPUs in a core and its most cores in a node.
    partitions: BTreeMap<String, (u64, u64)>,
}

impl Slurm {
    fn partition(&self, usual: Option<&String>) -> Result<Partition, InvalidInput> {
        let Hardware { default_partition, partitions } = match self.hardware.get() {
            Some(known) => known,
            None => {
                let found = Hardware::find().map_err(|error| invalid!("{error:#}"))?;
                self.hardware.get_or_init(|| found)
            }
        };
        let name = self.partition.as_ref().or(usual).or(default_partition.as_ref());
        let name = name.ok_or("Slurm has no default partition; give --partition")?;
        let (cpus_per_core, cores) = (partitions.get(name))
            .ok_or_else(|| invalid!("Slurm has no nodes in a partition {name:?}"))?;
        Ok(Partition {
            name: Some(name.clone()),
            cpus_per_core: *cpus_per_core,
            cores_per_node: Some(*cores),
        })
    }
}

impl Hardware {
    fn find() -> Result<Self> {
        let mut partitions = BTreeMap::new();
        for node in show("nodes")?.lines().map(fields) {
            let number = |key| node.get(key).and_then(|number| number.parse::<u64>().ok());
            let cores = number("Sockets").zip(number("CoresPerSocket")).map(|(a, b)| a * b);
            let Some((cpus, cores)) = number("CPUTot").zip(cores.filter(|n| *n > 0)) else {
                continue;
            };
            for name in node.get("Partitions").into_iter().flat_map(|names| names.split(',')) {
                let (fewest, most) = partitions.entry(name.to_owned()).or_insert((u64::MAX, 0));
                (*fewest, *most) = ((cpus / cores).clamp(1, *fewest), cores.max(*most));
            }
        }
        let shown = show("partitions")?;
        let default = shown.lines().map(fields).find(|one| one.get("Default") == Some(&"YES"));
        let default_partition = default.and_then(|one| Some((*one.get("PartitionName")?).into()));
        Ok(Self { default_partition, partitions })
    }
}

impl ExternalCluster for Slurm {
    type Spec = SlurmReservation;

    fn key(&self) -> Result<String> {
        if self.partition.is_some() {
            self.partition(None)?;
        }
        let config = scontrol(&["show".into(), "config".into()])?;
        let name =
            config.lines().find_map(|line| line.strip_prefix("ClusterName")?.split_once('='));
        Ok(format!("slurm {}", name.context("scontrol shows no ClusterName")?.1.trim()))
    }

    fn spec(&self, subject: &Subject, slot: &Slot) -> Result<SlurmReservation, InvalidInput> {
        let partition = self.partition(subject.partition.as_ref())?;
        SlurmReservation::new(subject, slot, &partition, self.account.as_deref())
    }

    fn satisfies(&self, found: &SlurmReservation, wanted: &SlurmReservation, _: Timestamp) -> bool {
        *found == SlurmReservation { nodes: wanted.nodes.or(found.nodes), ..wanted.clone() }
    }

    fn list(&self, _: Timestamp) -> Result<Vec<ExternalReservation<SlurmReservation>>> {
        let shown = show("reservations")?;
        let lines = shown.lines().filter(|line| line.starts_with("ReservationName=skyline-"));
        lines.map(|line| parse(line).with_context(|| format!("scontrol shows {line:?}"))).collect()
    }

    fn create(&self, name: &str, spec: &SlurmReservation, now: Timestamp) -> Result<()> {
        // Slurm refuses a start that is long past.
        let start = spec.start.max(Timestamp(whole_seconds(now.0)));
        scontrol(&SlurmReservation { start, ..spec.clone() }.creation(name)).map(drop)
    }

    /// `scontrol update` would keep the same cores, even where another reservation has them at the
    /// new time. So the old one is deleted, which Slurm refuses while jobs wait for it.
    fn update(
        &self,
        old: &ExternalReservation<SlurmReservation>,
        spec: &SlurmReservation,
        now: Timestamp,
    ) -> Result<()> {
        if let Err(refusal) = self.delete(old) {
            bail!("{refusal}; the old one stays");
        }
        self.create(&old.name, spec, now).or_else(|refusal| {
            match self.create(&old.name, &old.spec, now) {
                Ok(()) => bail!("{refusal}; the old one stays"),
                Err(why) => bail!("{refusal}; the old one is gone, and NOTHING is booked ({why})"),
            }
        })
    }

    fn delete(&self, old: &ExternalReservation<SlurmReservation>) -> Result<()> {
        scontrol(&["delete".into(), format!("ReservationName={}", old.name)]).map(drop)
    }
}

fn parse(line: &str) -> Option<ExternalReservation<SlurmReservation>> {
    let fields = fields(line);
    let given = |key: &str| fields.get(key).copied().filter(|value| *value != "(null)");
    let time = |key| Some(Timestamp(given(key)?.parse::<i64>().ok()?.checked_mul(SECOND)?));
    let (start, end) = (time("StartTime")?, time("EndTime")?);
    let access = ["Users", "Accounts"].map(|key| Some(format!("{key}={}", given(key)?)));
    let spec = SlurmReservation {
        start,
        end,
        cores: given("CoreCnt")?.parse().ok()?,
        nodes: given("NodeCnt").and_then(|nodes| nodes.parse().ok()),
        partition: given("PartitionName").map(String::from),
        access: access.into_iter().flatten().collect(),
    };
    Some(ExternalReservation { name: given("ReservationName")?.into(), id: None, start, end, spec })
}

/// The `KEY=VALUE` words of a line. Free text may repeat a key, so the first counts.
fn fields(line: &str) -> BTreeMap<&str, &str> {
    line.split_whitespace().filter_map(|word| word.split_once('=')).rev().collect()
}

/// Hidden ones too, one to a line.
fn show(what: &str) -> Result<String> {
    scontrol(&["--all", "--oneliner", "show", what].map(String::from))
}

/// No shell is involved, so a name is never more than an argument.
fn scontrol(arguments: &[String]) -> Result<String> {
    let output = (Command::new("scontrol").args(arguments))
        .envs([("TZ", "UTC"), ("SLURM_TIME_FORMAT", "%s")])
        .output()
        .context("cannot run scontrol")?;
    let [out, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        bail!("{}", error.lines().chain(out.lines()).next().unwrap_or("scontrol failed"));
    }
    Ok(out.into())
}

//! Slurm, through `scontrol`.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::{ExternalCluster, ExternalReservation};
use crate::export::slurm::SlurmReservation;
use crate::export::{Slot, Subject};
use crate::model::InvalidInput;
use crate::model::time::{SECOND, Timestamp};

#[derive(clap::Args)]
pub(crate) struct Slurm {
    /// Reserve in this partition (default: Slurm's default)
    #[arg(long)]
    partition: Option<String>,
    /// Reserve for this account (default: for each reservation's user)
    #[arg(long)]
    account: Option<String>,
}

impl ExternalCluster for Slurm {
    type Spec = SlurmReservation;

    fn key(&self) -> Result<String> {
        // An update deletes before it creates, so a mistyped partition must be found first.
        if let Some(name) = &self.partition {
            scontrol(&["show".into(), "partition".into(), name.clone()])?;
        }
        let config = scontrol(&["show".into(), "config".into()])?;
        let name =
            config.lines().find_map(|line| line.strip_prefix("ClusterName")?.split_once('='));
        Ok(format!("slurm {}", name.context("scontrol shows no ClusterName")?.1.trim()))
    }

    fn spec(&self, subject: &Subject, slot: &Slot) -> Result<SlurmReservation, InvalidInput> {
        SlurmReservation::new(subject, slot, self.account.as_deref())
    }

    fn list(&self, _: Timestamp) -> Result<Vec<ExternalReservation<SlurmReservation>>> {
        let shown = scontrol(&["--oneliner", "show", "reservation"].map(String::from))?;
        let lines = shown.lines().filter(|line| line.starts_with("ReservationName=skyline-"));
        lines.map(|line| parse(line).with_context(|| format!("scontrol shows {line:?}"))).collect()
    }

    fn create(&self, name: &str, spec: &SlurmReservation, now: Timestamp) -> Result<()> {
        // Slurm refuses a start that is long past.
        let start = spec.start.max(Timestamp(now.0 / SECOND * SECOND));
        let mut arguments = SlurmReservation { start, ..spec.clone() }.creation(name);
        arguments.extend(self.partition.iter().map(|name| format!("PartitionName={name}")));
        scontrol(&arguments).map(drop)
    }

    /// Slurm can move a reservation of cores, even one that jobs wait for, but cannot resize it.
    fn update(
        &self,
        old: &ExternalReservation<SlurmReservation>,
        spec: &SlurmReservation,
        now: Timestamp,
    ) -> Result<()> {
        if (old.spec.cores, &old.spec.access) == (spec.cores, &spec.access) {
            let which = ["update".into(), format!("ReservationName={}", old.name)];
            return scontrol(&[which, spec.times()].concat()).map(drop);
        }
        self.delete(old)?;
        self.create(&old.name, spec, now).or_else(|refusal| {
            match self.create(&old.name, &old.spec, now) {
                Ok(()) => bail!("{refusal}; the old one stays"),
                Err(_) => bail!("{refusal}; the old one is gone"),
            }
        })
    }

    fn delete(&self, old: &ExternalReservation<SlurmReservation>) -> Result<()> {
        scontrol(&["delete".into(), format!("ReservationName={}", old.name)]).map(drop)
    }
}

fn parse(line: &str) -> Option<ExternalReservation<SlurmReservation>> {
    let pairs = line.split_whitespace().filter_map(|word| word.split_once('='));
    let fields: BTreeMap<_, _> = pairs.rev().collect();
    let time = |key| Some(Timestamp(fields.get(key)?.parse::<i64>().ok()?.checked_mul(SECOND)?));
    let (start, end) = (time("StartTime")?, time("EndTime")?);
    let access = ["Users", "Accounts"].into_iter().filter_map(|key| {
        fields.get(key).filter(|names| **names != "(null)").map(|names| format!("{key}={names}"))
    });
    let spec = SlurmReservation {
        start,
        end,
        cores: fields.get("CoreCnt")?.parse().ok()?,
        access: access.collect(),
    };
    Some(ExternalReservation {
        name: (*fields.get("ReservationName")?).into(),
        id: None,
        start,
        end,
        spec,
    })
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

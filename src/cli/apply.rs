//! `skyline apply`: shows how another cluster differs from the plan, and then changes it.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use anyhow::{Result, bail};
use serde_json::json;

use super::backend::Backend;
use super::output::{Printer, print, printable, table, time};
use crate::api::cluster::GET_QUEUE;
use crate::api::exports::{DeliveryList, GET_DELIVERIES, SET_DELIVERIES, WhichDeliveries};
use crate::api::reservations::{LIST_RESERVATIONS, WhichReservations};
use crate::api::{Json, PageQuery, Path, Query};
use crate::apply::{Action, Change, ExternalCluster, Scope, Slurm, Yarn, difference, take};
use crate::clock::Clock;
use crate::model::time::{Duration, Timestamp};
use crate::model::{ReservationId, word};
use crate::store::Delivery;
use crate::words::count;

#[derive(clap::Args)]
pub(super) struct ApplyArguments {
    #[command(subcommand)]
    target: OtherCluster,
    /// Book the occurrences that arrive within this time
    #[arg(long, global = true, value_name = "DURATION", default_value = "2d")]
    horizon: Duration,
    /// Touch only the bookings of this queue of ours
    #[arg(long, global = true)]
    queue: Option<String>,
    /// Delete all that this database has booked there
    #[arg(long, global = true, conflicts_with = "queue")]
    withdraw: bool,
    /// Show the difference, and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Do not ask first, even on a terminal
    #[arg(long, short, global = true)]
    yes: bool,
}

#[derive(clap::Subcommand)]
enum OtherCluster {
    /// Through the ResourceManager's REST API
    Yarn(Yarn),
    /// Through scontrol, which takes root or an operator
    Slurm(Slurm),
}

pub(super) fn run(backend: &Backend, arguments: &ApplyArguments, out: Printer) -> Result<()> {
    match &arguments.target {
        OtherCluster::Yarn(cluster) => apply(cluster, backend, arguments, out),
        OtherCluster::Slurm(cluster) => apply(cluster, backend, arguments, out),
    }
}

fn apply(
    cluster: &impl ExternalCluster,
    backend: &Backend,
    arguments: &ApplyArguments,
    out: Printer,
) -> Result<()> {
    let ApplyArguments { horizon, queue, withdraw, dry_run, yes, .. } = arguments;
    let reservations = queue.as_ref().map(|queue| reservations_of(backend, queue)).transpose()?;
    let clock = Clock::system();
    let now = Timestamp(clock.now());
    let found = cluster.list(now)?;
    let horizon = Timestamp(now.0 + horizon.0);
    // What an earlier run booked further ahead is kept up to date too.
    let later = found.iter().filter(|one| one.name.starts_with("skyline-")).map(|one| one.end);
    let which =
        WhichDeliveries { target: cluster.key()?, until: Some(later.fold(horizon, Ord::max)) };
    let mut ours = backend.call(&GET_DELIVERIES, Query(which.clone()))?;
    if *withdraw {
        ours.booked.clear();
    } else if queue.is_none() {
        for other in &ours.elsewhere {
            say!("warning: there are bookings in {other:?} too; --withdraw there deletes them");
        }
    }
    let admission = cluster.admission();
    if !ours.booked.is_empty() {
        admission.warnings.iter().for_each(|warning| say!("warning: {}", printable(warning)));
    }
    let scope = Scope { reservations, horizon };
    let mut steps = difference(cluster, &ours, &found, scope, now);
    if !out.json {
        print(planned(steps.iter().map(|step| &step.change)))?;
    }
    let mut recorded = Ok(());
    if !dry_run {
        let changes = steps.iter().any(|step| step.change.action != Action::Keep);
        if changes && !(*yes || out.json) && std::io::stdin().is_terminal() {
            confirm()?;
        }
        take(cluster, &mut steps, clock);
        // What was done must be shown even if the cluster or the server has gone since.
        let mut delivered = Vec::new();
        recorded = cluster.list(Timestamp(clock.now())).and_then(|after| {
            let own = after.iter().filter(|one| one.name.starts_with(&ours.prefix));
            delivered = own.map(|one| one.delivery(&admission)).collect();
            backend.call(&SET_DELIVERIES, (Query(which), Json(DeliveryList(delivered.clone()))))
        });
        for change in steps.iter_mut().map(|step| &mut step.change) {
            if let Some(Delivery { id, start, end, .. }) =
                delivered.iter().find(|one| one.name == change.name)
            {
                (change.id, change.start, change.end) = (id.clone(), *start, *end);
            }
        }
    }

    let changes: Vec<_> = steps.into_iter().map(|step| step.change).collect();
    out.one(&json!({"dry_run": dry_run, "changes": changes}), |_| outcome(&changes, *dry_run))?;
    recorded?;
    match changes.iter().filter(|change| change.refusal.is_some()).count() {
        0 => Ok(()),
        refused => bail!("{} could not be made", count(refused, "change")),
    }
}

/// Those that have ended or were cancelled too, since their bookings may still be there.
fn reservations_of(backend: &Backend, queue: &str) -> Result<BTreeSet<ReservationId>> {
    let queue = backend.call(&GET_QUEUE, Path(queue.to_owned()))?.queue;
    let which = WhichReservations { all: true, queue: Some(queue), pipeline: None };
    let mut ids = BTreeSet::new();
    PageQuery::each(
        |page| backend.call(&LIST_RESERVATIONS, (Query(which.clone()), Query(page))),
        |items| {
            ids.extend(items.iter().filter_map(|reservation| reservation.id));
            Ok(())
        },
    )?;
    Ok(ids)
}

fn confirm() -> Result<()> {
    eprint!("Make these changes? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    match answer.trim() {
        "y" | "Y" | "yes" => Ok(()),
        _ => bail!("nothing was changed"),
    }
}

fn row(change: &Change, last: Option<String>) -> Vec<String> {
    let Change { action, name, title, start, end, .. } = change;
    let (title, last) = (title.clone().unwrap_or_default(), last.unwrap_or_default());
    vec![word(action), name.clone(), title, time(start.0), time(end.0), last]
}

fn planned<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    let shown = changes.filter(|change| change.action != Action::Keep || change.drift.is_some());
    let rows: Vec<_> = shown.map(|change| row(change, change.drift.clone())).collect();
    match rows.is_empty() {
        true => String::new(),
        false => table(&["TO DO", "NAME", "FOR", "START", "END", ""], rows) + "\n\n",
    }
}

fn outcome(changes: &[Change], dry_run: bool) -> String {
    let made = || changes.iter().filter(|change| change.action != Action::Keep);
    let said = |change: &Change| match &change.refusal {
        Some(refusal) => Some(row(change, Some(format!("REFUSED: {refusal}")))),
        None => {
            (!dry_run && change.action != Action::Delete).then(|| row(change, change.id.clone()))
        }
    };
    let rows: Vec<_> = made().filter_map(said).collect();
    let done = count(made().filter(|change| change.refusal.is_none()).count(), "change");
    let summary = format!(
        "{done} {}; {} already as it should be.",
        if dry_run { "would be made" } else { "made" },
        changes.len() - made().count(),
    );
    match rows.is_empty() {
        true => summary,
        false => table(&["RESULT", "NAME", "FOR", "START", "END", ""], rows) + "\n\n" + &summary,
    }
}

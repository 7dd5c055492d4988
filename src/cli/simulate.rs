//! `skyline simulate`: gathers runs, replays them here, and shows how each policy did.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::arguments::{Global, time};
use super::backend::Backend;
use super::output::{Output, printable, warn_of};
use super::tables::{count, length, percent, table};
use crate::estimate;
use crate::ingest::{Input, ReadOptions};
use crate::model::time::{Timestamp, Zone};
use crate::model::{Run, word};
use crate::service::{Config, ImportOptions, PageQuery};
use crate::simulate::{self, Results, Simulation, Size};

#[derive(clap::Args)]
#[group(id = "simulate")]
pub(super) struct Arguments {
    /// Logs to replay, which are not stored (default: the stored history)
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A grouping rule for those logs, as for `import`
    #[arg(long, value_name = "PATTERN", requires = "paths")]
    rule: Vec<String>,
    /// Leave out runs submitted before this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Timestamp>,
    /// Leave out runs submitted from this RFC 3339 time on
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Timestamp>,
    #[command(flatten)]
    replay: simulate::Options,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    estimate: estimate::Options,
}

pub(super) fn run(global: &Global, arguments: Arguments, out: Output) -> Result<()> {
    let Arguments { paths, rule, from, to, replay, read, estimate } = arguments;
    replay.check().map_err(|error| anyhow!(error))?;
    let config = Config::load(&global.config)?;
    let settings = estimate.or(&config.estimates).settings().map_err(|error| anyhow!(error))?;
    let zone = read.timezone.clone().unwrap_or(Zone::UTC);

    let scratch = tempfile::tempdir()?;
    let backend = if paths.is_empty() {
        // The config describes the cluster to try, and must not become the real one.
        Backend::open(&Global { config: Vec::new(), ..global.clone() })?
    } else {
        let db = Some(scratch.path().join("logs.db"));
        let backend = Backend::open(&Global { db, server: None, ..global.clone() })?;
        let options = ImportOptions { read, rules: rule, ..ImportOptions::default() };
        let report = backend.import(Input::find(&paths)?, &options)?;
        warn_of(&report.reasons, &report.warnings);
        backend
    };
    let wanted = |run: &Run| {
        let submitted = Timestamp(run.submit_ms());
        from.is_none_or(|from| from <= submitted) && to.is_none_or(|to| submitted < to)
    };
    let mut runs = Vec::new();
    PageQuery::each(
        |page| backend.runs(None, page),
        |page| {
            runs.extend(page.into_iter().map(Run::from).filter(wanted));
            Ok(())
        },
    )?;

    let found = simulate::simulate(&runs, &config.cluster(), &replay, &settings, &zone);
    let found = found.map_err(|error| anyhow!(error))?;
    found.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    out.one(&found, |found| show(found, replay.smallest))
}

fn show(found: &Simulation, smallest: Option<f64>) -> String {
    let Simulation { cluster, replayed, impossible, left_out, policies, .. } = found;
    let size =
        |Size { nodes, capacity, .. }: &Size| format!("{} ({capacity})", count(*nodes, "node"));
    let row = |name: &str, cell: &dyn Fn(&Results) -> Option<String>| {
        let cells: Vec<_> = policies.iter().map(cell).collect();
        cells.iter().any(Option::is_some).then(|| {
            let cells = cells.into_iter().map(|cell| cell.unwrap_or("-".into()));
            [name.to_owned()].into_iter().chain(cells).collect()
        })
    };
    let waits = |one: &Results, millis| (one.best_effort.runs > 0).then(|| length(millis));
    let of_runs = |one: &Results, some: usize| {
        (one.runs > 0).then(|| format!("{some} ({})", percent(some as f64 / one.runs as f64)))
    };
    let rows = [
        row("Deadlines missed", &|one| of_runs(one, one.missed)),
        row("Bookings refused", &|one| one.booked_over_used.and(of_runs(one, one.refused))),
        row("Booked over used", &|one| one.booked_over_used.map(|ratio| format!("{ratio:.2}"))),
        row("Utilisation", &|one| Some(percent(one.utilisation))),
        row("Containers preempted", &|one| Some(one.preempted.to_string())),
        row("Work lost", &|one| Some(percent(one.work_lost))),
        row("Best-effort wait, mean", &|one| waits(one, one.best_effort.mean_wait_ms)),
        row("  95th percentile", &|one| waits(one, one.best_effort.p95_wait_ms)),
        row("Best-effort delay, mean", &|one| waits(one, one.best_effort.mean_delay_ms)),
        row("On a preferred host", &|one| one.locality.as_ref().map(|on| percent(on.host))),
        row("  or else in its rack", &|one| one.locality.as_ref().map(|on| percent(on.rack))),
    ];
    let names: Vec<_> = policies.iter().map(|one| word(one.policy).to_uppercase()).collect();
    let header: Vec<_> = [""].into_iter().chain(names.iter().map(String::as_str)).collect();
    let mut text = format!(
        "Replayed {} on {}, at a load of {:.2}.\nDeadlines: {} that can be met, and {impossible} that cannot even on the empty cluster.{}\n\n{}",
        count(*replayed, "run"),
        size(cluster),
        cluster.load,
        policies[0].runs,
        if *left_out > 0 {
            format!("\nLeft out: {}.", count(*left_out, "run"))
        } else {
            String::new()
        },
        table(&header, rows.into_iter().flatten()),
    );
    if let Some(rate) = smallest {
        let rows = policies.iter().map(|one| match &one.smallest {
            Some(found) => vec![word(one.policy), size(found), format!("{:.2}", found.load)],
            None => vec![word(one.policy), "none, even at a load of 0.05".into()],
        });
        let found = table(&["POLICY", "CLUSTER", "LOAD"], rows);
        text +=
            &format!("\n\nThe smallest clusters that miss {} at most:\n\n{found}", percent(rate));
    }
    text
}

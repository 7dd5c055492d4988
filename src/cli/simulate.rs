//! `skyline simulate`: gathers runs, replays them here, and shows how each policy did.

use std::path::PathBuf;

use anyhow::Result;

use super::import::LogsOrHistory;
use super::options::Global;
use super::output::{Printer, period, printable, table, write_report};
use crate::api::history::LIST_ALL_RUNS;
use crate::api::{PageQuery, Query};
use crate::console::reports;
use crate::estimate;
use crate::model::time::{Timestamp, Zone};
use crate::model::{Run, word};
use crate::service::Config;
use crate::simulate::{self, Simulation, WarningBacktest};
use crate::words::{count, length, percent};

#[derive(clap::Args)]
#[group(id = "simulate")]
pub(super) struct SimulateArguments {
    /// Leave out runs submitted before this time
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
    /// Leave out runs submitted from this time on
    #[arg(long, value_name = "TIME")]
    to: Option<Timestamp>,
    /// Also write a page with charts, which needs no other file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Instead of replaying, measure how early warning would have done on the runs as logged
    #[arg(long, conflicts_with_all = ["report", "load", "smallest"])]
    warnings: bool,
    #[command(flatten)]
    replay: simulate::ReplayOptions,
    #[command(flatten)]
    source: LogsOrHistory,
    #[command(flatten)]
    estimate: estimate::Options,
}

pub(super) fn run(global: &Global, arguments: SimulateArguments, out: Printer) -> Result<()> {
    let SimulateArguments { from, to, report, warnings, replay, source, estimate } = arguments;
    replay.check()?;
    let config = Config::load(&global.config)?;
    let settings = estimate.or(&config.estimates).settings()?;
    let zone = source.read.timezone.clone().unwrap_or(Zone::UTC);

    let mut about = global.sources(&source.paths);

    // The config describes the cluster to try, and must not become the real one.
    let backend = source.open(Global { config: Vec::new(), ..global.clone() })?;
    let wanted = |run: &Run| {
        let submitted = Timestamp(run.submit_ms());
        from.is_none_or(|from| from <= submitted) && to.is_none_or(|to| submitted < to)
    };
    let mut runs = Vec::new();
    PageQuery::each(
        |page| backend.call(&LIST_ALL_RUNS, Query(page)),
        |page| {
            runs.extend(page.into_iter().map(Run::from).filter(wanted));
            Ok(())
        },
    )?;

    if warnings {
        return out
            .one(&simulate::backtest_warnings(&runs, &replay.deadline, &zone), show_warnings);
    }
    let found = simulate::simulate(&runs, &config.cluster(), &replay, &settings, &zone)?;
    found.warnings.iter().for_each(|warning| say!("warning: {}", printable(warning)));
    if let Some(path) = report {
        let [first, last] =
            [runs.iter().map(Run::submit_ms).min(), runs.iter().map(Run::end_ms).max()]
                .map(Option::unwrap_or_default);
        let deadlines = if replay.deadline.is_empty() {
            "2x, for pipelines with a schedule"
        } else {
            "as the command gives them"
        };
        about.extend([
            ("Cluster", found.cluster.to_string()),
            period(first, last, &zone),
            ("Deadlines", deadlines.into()),
            (
                "Estimates",
                format!(
                    "at {}, from the last {}",
                    percent(settings.confidence),
                    count(settings.last, "run")
                ),
            ),
        ]);
        write_report(&path, reports::simulation(&found, &zone), about)?;
    }
    out.one(&found, show)
}

fn show(found: &Simulation) -> String {
    let names: Vec<_> = found.policies.iter().map(|one| word(one.policy).to_uppercase()).collect();
    let header: Vec<_> = [""].into_iter().chain(names.iter().map(String::as_str)).collect();
    format!(
        "{}\n\n{}",
        found.summary().iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"),
        table(&header, found.rows())
    )
}

fn show_warnings(WarningBacktest { runs, missed, methods }: &WarningBacktest) -> String {
    let part = |some: usize, all: usize| match all {
        0 => "-".into(),
        _ => format!("{some} ({})", percent(some as f64 / all as f64)),
    };
    let rows = methods.iter().map(|one| {
        let (time, share) = (length(one.median_notice_ms), percent(one.median_notice_share));
        let notice =
            if one.warned > 0 { format!("{time}, {share} of the window") } else { "-".into() };
        let wrong = part(one.false_warnings, one.warned + one.false_warnings);
        vec![one.method.clone(), part(one.warned, *missed), wrong, notice]
    });
    let header = ["METHOD", "MISSES WARNED OF", "FALSE WARNINGS", "MEDIAN NOTICE"];
    format!(
        "Of {} with a deadline, {missed} missed it.\n\n{}",
        count(*runs, "run"),
        table(&header, rows)
    )
}

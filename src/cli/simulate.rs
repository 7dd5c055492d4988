//! `skyline simulate`: gathers runs, replays them here, and shows how each policy did.

use std::path::PathBuf;

use anyhow::Result;

use super::backend::Backend;
use super::import::import;
use super::options::{Global, time};
use super::output::{Printer, printable, table, warn_of, write_report};
use crate::api::history::LIST_ALL_RUNS;
use crate::api::{PageQuery, Query};
use crate::console::reports;
use crate::estimate;
use crate::ingest::ReadOptions;
use crate::model::time::{Timestamp, Zone};
use crate::model::{Run, word};
use crate::service::Config;
use crate::simulate::{self, Simulation};

#[derive(clap::Args)]
#[group(id = "simulate")]
pub(super) struct SimulateArguments {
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
    /// Also write a page with charts, which needs no other file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    replay: simulate::ReplayOptions,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    estimate: estimate::Options,
}

pub(super) fn run(global: &Global, arguments: SimulateArguments, out: Printer) -> Result<()> {
    let SimulateArguments { paths, rule, from, to, report, replay, read, estimate } = arguments;
    replay.check()?;
    let config = Config::load(&global.config)?;
    let settings = estimate.or(&config.estimates).settings()?;
    let zone = read.timezone.clone().unwrap_or(Zone::UTC);

    let scratch = tempfile::tempdir()?;
    let backend = if paths.is_empty() {
        // The config describes the cluster to try, and must not become the real one.
        Backend::new(Global { config: Vec::new(), ..global.clone() })
    } else {
        let db = Some(scratch.path().join("logs.db"));
        let backend = Backend::new(Global { db, server: None, ..global.clone() });
        let report = import(&backend, &paths, read, rule, false)?;
        warn_of(&report.reasons, &report.warnings);
        backend
    };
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

    let found = simulate::simulate(&runs, &config.cluster(), &replay, &settings, &zone);
    let found = found?;
    found.warnings.iter().for_each(|warning| say!("warning: {}", printable(warning)));
    report.iter().try_for_each(|path| write_report(path, reports::simulation(&found, &zone)))?;
    out.one(&found, show)
}

fn show(found: &Simulation) -> String {
    let names: Vec<_> = found.policies.iter().map(|one| word(one.policy).to_uppercase()).collect();
    let header: Vec<_> = [""].into_iter().chain(names.iter().map(String::as_str)).collect();
    format!("{}\n\n{}", found.summary().join("\n"), table(&header, found.rows()))
}

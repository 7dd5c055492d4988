//! Logs, runs and estimates.

use anyhow::{Result, bail};

use super::Backend::{self, Local, Remote};
use crate::cli::client::Route;
use crate::cli::output::progress_bar;
use crate::estimate::Options;
use crate::ingest::{Flaw, Input};
use crate::model::RunId;
use crate::service::{
    Backtest, BacktestOptions, Caller, EstimateEntry, EstimateView, ImportOptions, ImportReport,
    Page, PageQuery, PipelineView, Regroup, RegroupReport, RunChange, RunView, ScheduleOptions,
};

impl Backend {
    /// Shows progress on a terminal.
    pub fn import(&self, mut inputs: Vec<Input>, options: &ImportOptions) -> Result<ImportReport> {
        let bar = progress_bar(&inputs)?;
        match self {
            Local { service, .. } => {
                Ok(service.import(&Caller::local(), inputs, options, &|bytes| bar.inc(bytes))?)
            }
            Remote(client) => {
                let rules: Vec<_> = options.rules.iter().map(|rule| ("rule", rule)).collect();
                let (method, route) = match &options.replace {
                    Some(id) => ("PUT", run_route(id)),
                    None => ("POST", Route::new(["logs"])),
                };
                let route =
                    route.query(&options.read).query(&rules).query(&[("dry_run", options.dry_run)]);
                // A file that cannot be opened is reported, as it would be without a server.
                let mut unopened = Vec::new();
                inputs.retain(|input| {
                    let Err(error) = input.open() else { return true };
                    unopened.push(Flaw {
                        file: input.name.clone(),
                        line: None,
                        reason: error.to_string(),
                    });
                    false
                });
                if let Some(first) =
                    unopened.first().filter(|_| inputs.is_empty() || options.replace.is_some())
                {
                    bail!("{first}");
                }
                let mut report: ImportReport = client.upload(method, route, &inputs, &bar)?;
                report.skipped += unopened.len() as u64;
                report.reasons.extend(unopened);
                Ok(report)
            }
        }
    }

    pub fn pipelines(
        &self,
        options: &ScheduleOptions,
        page: &PageQuery,
    ) -> Result<Page<PipelineView>> {
        match self {
            Local { service, .. } => Ok(service.pipelines(options, page)?),
            Remote(client) => client.get(Route::new(["pipelines"]).query(options).query(page)),
        }
    }

    pub fn runs(&self, pipeline: Option<&str>, page: &PageQuery) -> Result<Page<RunView>> {
        match (self, pipeline) {
            (Local { service, .. }, _) => Ok(service.runs(pipeline, page)?),
            (Remote(client), Some(name)) => {
                client.get(Route::new(["pipelines", name, "runs"]).query(page))
            }
            (Remote(client), None) => client.get(Route::new(["runs"]).query(page)),
        }
    }

    pub fn delete_run(&self, id: &RunId) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.delete_run(&Caller::local(), id)?),
            Remote(client) => client.delete(run_route(id)),
        }
    }

    pub fn change_run(&self, id: &RunId, change: &RunChange) -> Result<RunView> {
        match self {
            Local { service, .. } => Ok(service.change_run(&Caller::local(), id, change)?),
            Remote(client) => client.send("PATCH", run_route(id), change),
        }
    }

    pub fn rules(&self) -> Result<Vec<String>> {
        match self {
            Local { service, .. } => Ok(service.rules()?),
            Remote(client) => client.get(Route::new(["rules"])).map(|page: Page<_>| page.items),
        }
    }

    pub fn regroup(&self, regroup: Regroup, dry_run: bool) -> Result<RegroupReport> {
        match self {
            Local { service, .. } => Ok(service.regroup(&Caller::local(), regroup, dry_run)?),
            Remote(client) => client.send(
                "POST",
                Route::new(["regroup"]).query(&[("dry_run", dry_run)]),
                &regroup,
            ),
        }
    }

    pub fn estimate(&self, pipeline: &str, options: &Options) -> Result<EstimateView> {
        match self {
            Local { service, .. } => Ok(service.estimate(pipeline, options)?),
            Remote(client) => {
                client.get(Route::new(["pipelines", pipeline, "estimate"]).query(options))
            }
        }
    }

    pub fn estimates(&self, options: &Options, page: &PageQuery) -> Result<Page<EstimateEntry>> {
        match self {
            Local { service, .. } => Ok(service.estimates(options, page)?),
            Remote(client) => client.get(Route::new(["estimates"]).query(options).query(page)),
        }
    }

    pub fn pin(&self, pipeline: &str, options: &Options) -> Result<EstimateView> {
        match self {
            Local { service, .. } => Ok(service.pin(&Caller::local(), pipeline, options)?),
            Remote(client) => {
                client.send("PUT", Route::new(["pipelines", pipeline, "pin"]).query(options), &())
            }
        }
    }

    pub fn unpin(&self, pipeline: &str) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.unpin(&Caller::local(), pipeline)?),
            Remote(client) => client.delete(Route::new(["pipelines", pipeline, "pin"])),
        }
    }

    pub fn backtest(&self, which: &BacktestOptions, options: &Options) -> Result<Backtest> {
        match self {
            Local { service, .. } => Ok(service.backtest(which, options)?),
            Remote(client) => client.get(Route::new(["backtest"]).query(which).query(options)),
        }
    }
}

fn run_route(id: &RunId) -> Route {
    Route::new(["pipelines", &id.pipeline, "runs", &id.run])
}

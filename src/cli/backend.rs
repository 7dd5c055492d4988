//! Where a command runs: in this process, or on a server. Either way it ends in the same service.

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::arguments::Global;
use super::client::{Client, REPLY_TIMEOUT, Route};
use crate::estimate::Options;
use crate::ingest::{Input, Problem};
use crate::model::{ApplicationId, ReservationId, RunId};
use crate::scheduler::{NodeView, QueueMetrics, Submission};
use crate::service::{
    ApplicationView, Backtest, BacktestOptions, Config, ContainerRecord, DatabaseLock,
    EstimateEntry, EstimateView, Explanation, Finish, ImportOptions, ImportReport, NodeChange,
    Page, PageQuery, PipelineView, Regroup, RegroupReport, Reloaded, ReservationRequest,
    ReservationView, RunChange, RunView, ScheduleOptions, Service, WhichApplications,
    WhichReservations,
};

pub(super) enum Backend {
    Local { service: Box<Service>, _lock: DatabaseLock },
    Remote(Client),
}

use Backend::{Local, Remote};

impl Backend {
    pub fn open(global: &Global) -> Result<Self> {
        let config = Config::load(&global.config)?;
        let remote = |url: &str| {
            if !global.config.is_empty() {
                eprintln!("warning: --config is ignored, because the server at {url} has its own");
            }
            Client::new(url, global, REPLY_TIMEOUT).map(Remote)
        };
        if let Some(url) = &global.server {
            return remote(url);
        }
        let database = global.database();
        let lock = DatabaseLock::open(&database)
            .with_context(|| format!("cannot open {}", database.display()))?;
        Ok(match lock.share()? {
            Some(url) => remote(&url)?,
            None => Local { service: Box::new(Service::open(&database, config)?), _lock: lock },
        })
    }

    /// Shows progress on a terminal.
    pub fn import(&self, mut inputs: Vec<Input>, options: &ImportOptions) -> Result<ImportReport> {
        let bar = match inputs.iter().map(Input::bytes).sum() {
            Some(total) => ProgressBar::new(total).with_style(ProgressStyle::with_template(
                "{wide_bar} {bytes} of {total_bytes}, {eta} left",
            )?),
            None => {
                ProgressBar::no_length().with_style(ProgressStyle::with_template("{bytes} read")?)
            }
        };
        let bar = bar.with_finish(ProgressFinish::AndClear);
        match self {
            Local { service, .. } => Ok(service.import(inputs, options, &|bytes| bar.inc(bytes))?),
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
                    unopened.push(Problem {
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
            Local { service, .. } => Ok(service.delete_run(id)?),
            Remote(client) => client.delete(run_route(id)),
        }
    }

    pub fn change_run(&self, id: &RunId, change: &RunChange) -> Result<RunView> {
        match self {
            Local { service, .. } => Ok(service.change_run(id, change)?),
            Remote(client) => client.send("PATCH", run_route(id), change),
        }
    }

    pub fn rules(&self) -> Result<Vec<String>> {
        match self {
            Local { service, .. } => Ok(service.rules()?),
            Remote(client) => client.get(Route::new(["rules"])).map(|page: Page<_>| page.items),
        }
    }

    pub fn regroup(&self, regroup: Regroup) -> Result<RegroupReport> {
        match self {
            Local { service, .. } => Ok(service.regroup(regroup)?),
            Remote(client) => client.send("POST", Route::new(["regroup"]), &regroup),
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
            Local { service, .. } => Ok(service.pin(pipeline, options)?),
            Remote(client) => {
                client.send("PUT", Route::new(["pipelines", pipeline, "pin"]).query(options), &())
            }
        }
    }

    pub fn unpin(&self, pipeline: &str) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.unpin(pipeline)?),
            Remote(client) => client.delete(Route::new(["pipelines", pipeline, "pin"])),
        }
    }

    pub fn backtest(&self, which: &BacktestOptions, options: &Options) -> Result<Backtest> {
        match self {
            Local { service, .. } => Ok(service.backtest(which, options)?),
            Remote(client) => client.get(Route::new(["backtest"]).query(which).query(options)),
        }
    }

    pub fn reserve(&self, request: ReservationRequest) -> Result<ReservationView> {
        match self {
            Local { service, .. } => Ok(service.reserve(request)?),
            Remote(client) => client.send("POST", Route::new(["reservations"]), &request),
        }
    }

    pub fn reservations(
        &self,
        which: &WhichReservations,
        page: &PageQuery,
    ) -> Result<Page<ReservationView>> {
        match self {
            Local { service, .. } => Ok(service.reservations(which, page)?),
            Remote(client) => client.get(Route::new(["reservations"]).query(which).query(page)),
        }
    }

    pub fn cancel(&self, id: ReservationId) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.cancel(id)?),
            Remote(client) => client.delete(Route::new(["reservations", &id.to_string()])),
        }
    }

    pub fn submit(&self, submission: Submission) -> Result<ApplicationView> {
        match self {
            Local { service, .. } => Ok(service.submit(submission)?),
            Remote(client) => client.send("POST", Route::new(["applications"]), &submission),
        }
    }

    pub fn application(&self, id: ApplicationId) -> Result<ApplicationView> {
        match self {
            Local { service, .. } => Ok(service.application(id)?),
            Remote(client) => client.get(Route::new(["applications", &id.to_string()])),
        }
    }

    pub fn applications(
        &self,
        which: &WhichApplications,
        page: &PageQuery,
    ) -> Result<Page<ApplicationView>> {
        match self {
            Local { service, .. } => Ok(service.applications(which.clone(), page)?),
            Remote(client) => client.get(Route::new(["applications"]).query(which).query(page)),
        }
    }

    pub fn finish(&self, id: ApplicationId, finish: Finish) -> Result<ApplicationView> {
        match self {
            Local { service, .. } => Ok(service.finish(id, finish)?),
            Remote(client) => client.send(
                "POST",
                Route::new(["applications", &id.to_string(), "finish"]),
                &finish,
            ),
        }
    }

    pub fn containers(&self, id: ApplicationId, page: &PageQuery) -> Result<Page<ContainerRecord>> {
        match self {
            Local { service, .. } => Ok(service.containers(id, page)?),
            Remote(client) => {
                client.get(Route::new(["applications", &id.to_string(), "containers"]).query(page))
            }
        }
    }

    pub fn explain(&self, id: ApplicationId) -> Result<Explanation> {
        match self {
            Local { service, .. } => Ok(service.explain(id)?),
            Remote(client) => client.get(Route::new(["applications", &id.to_string(), "explain"])),
        }
    }

    pub fn nodes(&self, page: &PageQuery) -> Result<Page<NodeView>> {
        match self {
            Local { service, .. } => Ok(service.nodes(page)?),
            Remote(client) => client.get(Route::new(["nodes"]).query(page)),
        }
    }

    pub fn change_node(&self, name: String, change: NodeChange) -> Result<NodeView> {
        match self {
            Local { service, .. } => Ok(service.change_node(name, change)?),
            Remote(client) => client.send("PATCH", Route::new(["nodes", &name]), &change),
        }
    }

    pub fn remove_node(&self, name: &str) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.remove_node(name.into())?),
            Remote(client) => client.delete(Route::new(["nodes", name])),
        }
    }

    pub fn queues(&self, page: &PageQuery) -> Result<Page<QueueMetrics>> {
        match self {
            Local { service, .. } => Ok(service.queues(page)?),
            Remote(client) => client.get(Route::new(["queues"]).query(page)),
        }
    }

    pub fn queue(&self, name: String) -> Result<QueueMetrics> {
        match self {
            Local { service, .. } => Ok(service.queue(name)?),
            Remote(client) => client.get(Route::new(["queues", &name])),
        }
    }

    pub fn reload(&self) -> Result<Reloaded> {
        match self {
            Local { service, .. } => Ok(service.reload()?),
            Remote(client) => client.send("POST", Route::new(["reload"]), &()),
        }
    }
}

fn run_route(id: &RunId) -> Route {
    Route::new(["pipelines", &id.pipeline, "runs", &id.run])
}

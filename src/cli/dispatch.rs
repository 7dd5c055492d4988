//! Turns each command into calls of use cases, and prints what they answer.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use serde_json::json;

use super::arguments::{Cli, CliCommand, MaintenanceCommand};
use super::backend::Backend;
use super::output::{self, Printer, period, printable, write_report};
use super::{
    agent, apply, cluster, demo, estimates, extract, history, import, operations, plan, recommend,
    reservations, reserve, run, savings, serve, simulate, watch, workflows,
};
use crate::api::applications::{
    EXPLAIN, FINISH, Finish, GET_APPLICATION, LIST_APPLICATIONS, LIST_CONTAINERS, SUBMIT,
};
use crate::api::backtest::BACKTEST;
use crate::api::calendar::{GET_PLAN, LIST_EVENTS, WhichPlan};
use crate::api::cluster::{
    ADD_MAINTENANCE, CHANGE_NODE, GET_QUEUE, LIST_MAINTENANCE, LIST_NODES, LIST_QUEUES, NodeChange,
    RELOAD, REMOVE_MAINTENANCE, REMOVE_NODE,
};
use crate::api::estimates::{GET_ESTIMATE, LIST_ESTIMATES, PIN, UNPIN};
use crate::api::exports::EXPORT;
use crate::api::history::{
    CHANGE_RUN, DELETE_RUN, LIST_ALL_RUNS, LIST_PIPELINES, LIST_RUNS, RunChange,
};
use crate::api::logs::{LIST_RULES, REGROUP, Regroup};
use crate::api::recommendations::{GET_RECOMMENDATION, LIST_RECOMMENDATIONS};
use crate::api::reservations::{
    CANCEL, CHANGE_OCCURRENCE, GET_RESERVATION, LIST_OCCURRENCES, LIST_RESERVATIONS,
    OccurrenceChange,
};
use crate::api::{DryRun, Json, Path, Query};
use crate::model::RunId;
use crate::model::time::Zone;
use crate::plan::Maintenance;
use crate::service::Config;
use crate::words;

pub(super) fn dispatch(Cli { global, command }: Cli) -> Result<ExitCode> {
    let out = Printer { json: global.json };
    let backend = &Backend::new(global.clone());
    let done = match command {
        CliCommand::Demo { listen } => demo::run(&global, listen, out),
        CliCommand::Serve { listen, log_root } => {
            let config = Config::load(&global.config)?;
            serve::Server::open(&global.database(), config, listen)?.run(log_root)
        }
        CliCommand::Import { paths, read, watch, .. } if watch.watch => {
            watch::run(&global, &paths, read, *watch, out)
        }
        CliCommand::Sources { command } => watch::sources(backend, command, out),
        CliCommand::Import { mut paths, read, rule, dry_run, watch } => {
            // Without --watch, what follows -- is more paths.
            paths.extend(watch.command);
            history::imported(&import::import(backend, &paths, read, rule, dry_run)?, out)
        }
        CliCommand::Extract(arguments) => extract::run(&global, arguments, out),
        CliCommand::ReplaceRun { pipeline, run, paths, read } => {
            let id = RunId::new(pipeline, run)?;
            history::imported(&import::replace_run(backend, id, &paths, read)?, out)
        }
        CliCommand::DeleteRun { pipeline, run } => {
            let id = RunId { pipeline, run };
            backend.call(&DELETE_RUN, (Path(id.pipeline.clone()), Path(id.run.clone())))?;
            out.one(&json!({"deleted": id}), |_| format!("Deleted run {}.", printable(&id.run)))
        }
        CliCommand::Exclude { pipeline, run, undo } => {
            let run = backend.call(
                &CHANGE_RUN,
                (Path(pipeline), Path(run), Json(RunChange { excluded: !undo })),
            )?;
            out.one(&run, |run| {
                format!(
                    "Estimates now {} run {}.",
                    if undo { "use" } else { "ignore" },
                    printable(&run.run)
                )
            })
        }
        CliCommand::Rules => {
            out.one(&backend.call(&LIST_RULES, ())?.items, |rules| history::rules(rules))
        }
        CliCommand::Regroup { rule, no_rules, dry_run } => {
            let rules = (no_rules || !rule.is_empty()).then_some(rule);
            out.one(
                &backend.call(&REGROUP, (DryRun(dry_run), Json(Regroup { rules })))?,
                history::regrouped,
            )
        }
        CliCommand::Pipelines { options } => {
            out.list(|page| backend.call(&LIST_PIPELINES, (Query(options.clone()), page)))
        }
        CliCommand::Runs { pipeline: None } => out.list(|page| backend.call(&LIST_ALL_RUNS, page)),
        CliCommand::Runs { pipeline: Some(name) } => {
            out.list(|page| backend.call(&LIST_RUNS, (Path(name.clone()), page)))
        }
        CliCommand::Savings(arguments) => savings::run(&global, *arguments, out),
        CliCommand::Recommend { pipeline: Some(pipeline), options, .. } => out.one(
            &backend.call(&GET_RECOMMENDATION, (Path(pipeline), Query(options)))?,
            recommend::show,
        ),
        CliCommand::Recommend { pipeline: None, options, .. } => {
            out.list(|page| backend.call(&LIST_RECOMMENDATIONS, (Query(options.clone()), page)))
        }
        CliCommand::Estimate { pipeline: Some(pipeline), options, .. } => out.one(
            &backend.call(&GET_ESTIMATE, (Path(pipeline), Query(options)))?,
            estimates::estimate,
        ),
        CliCommand::Estimate { pipeline: None, options, .. } => {
            out.list(|page| backend.call(&LIST_ESTIMATES, (Query(options.clone()), page)))
        }
        CliCommand::Pin { pipeline, undo: false, options } => {
            out.one(&backend.call(&PIN, (Path(pipeline), Query(options)))?, estimates::estimate)
        }
        CliCommand::Pin { pipeline, undo: true, .. } => {
            backend.call(&UNPIN, Path(pipeline.clone()))?;
            out.one(&json!({"unpinned": pipeline}), |_| {
                "The estimate follows the history again.".into()
            })
        }
        CliCommand::Backtest { which, report, options } => {
            let found = backend.call(&BACKTEST, (Query(which), Query(options.clone())))?;
            if let Some(path) = report {
                let mut about = backend.global().sources(&[]);
                if let (Some(from), Some(to)) = (found.total.from, found.total.to) {
                    about.push(period(from.0, to.0, &Zone::UTC));
                }
                write_report(&path, estimates::report(backend, &found, &options)?, about)?;
            }
            out.one(&found, estimates::backtest)
        }
        CliCommand::Workflow(command) => workflows::run(backend, command, out),
        CliCommand::Simulate(arguments) => simulate::run(&global, *arguments, out),
        CliCommand::Reserve(arguments) => reserve::run(backend, *arguments, out),
        CliCommand::Reservations { id: Some(id), .. } => {
            out.one(&backend.call(&GET_RESERVATION, Path(id))?, reservations::reservation)
        }
        CliCommand::Reservations { id: None, which } => {
            out.list(|page| backend.call(&LIST_RESERVATIONS, (Query(which.clone()), page)))
        }
        CliCommand::Occurrences { id, which } => {
            out.list(|page| backend.call(&LIST_OCCURRENCES, (Path(id), Query(which.clone()), page)))
        }
        CliCommand::Skip { id, occurrence, undo } => {
            let change = OccurrenceChange { skipped: Some(!undo), ..OccurrenceChange::default() };
            out.one(
                &backend.call(&CHANGE_OCCURRENCE, (Path(id), Path(occurrence), Json(change)))?,
                reservations::occurrence,
            )
        }
        CliCommand::Move { id, occurrence, arrival, deadline } => {
            let change = OccurrenceChange {
                skipped: None,
                arrival: Some(arrival),
                deadline: Some(deadline),
            };
            out.one(
                &backend.call(&CHANGE_OCCURRENCE, (Path(id), Path(occurrence), Json(change)))?,
                reservations::occurrence,
            )
        }
        CliCommand::Plan { queue, label, from, to, timezone } => {
            let found = backend.call(&GET_PLAN, Query(WhichPlan { queue, label, from, to }))?;
            out.one(&found, |found| plan::plan(found, &timezone))
        }
        CliCommand::Events { which } => {
            out.list(|page| backend.call(&LIST_EVENTS, (Query(which.clone()), page)))
        }
        CliCommand::Maintenance { command: None } => {
            out.list(|page| backend.call(&LIST_MAINTENANCE, page))
        }
        CliCommand::Maintenance {
            command: Some(MaintenanceCommand::Add { start, end, node, rack, reason }),
        } => {
            let (nodes, racks) = (node.into_iter().collect(), rack.into_iter().collect());
            let added = backend
                .call(&ADD_MAINTENANCE, Json(Maintenance { start, end, nodes, racks, reason }))?;
            out.one(&added, |added| {
                format!(
                    "Added window {}. `skyline events` shows what it moved or dropped.",
                    added.id
                )
            })
        }
        CliCommand::Maintenance { command: Some(MaintenanceCommand::Remove { id }) } => {
            backend.call(&REMOVE_MAINTENANCE, Path(id))?;
            out.one(&json!({"removed": id}), |_| format!("Removed window {id}."))
        }
        CliCommand::Cancel { id } => {
            backend.call(&CANCEL, Path(id))?;
            out.one(&json!({"cancelled": id}), |_| {
                format!("Reservation {id} holds no capacity now.")
            })
        }
        CliCommand::Export { what, arguments, options } => {
            out.export(&backend.call(&EXPORT, (Query(what), Query(options)))?, arguments)
        }
        CliCommand::Apply(arguments) => apply::run(backend, &arguments, out),
        CliCommand::Run(arguments) => return run::run(&global, arguments, out),
        CliCommand::Submit { name, work } => {
            out.one(&backend.call(&SUBMIT, Json(work.into_submission(name)))?, cluster::application)
        }
        CliCommand::Applications { id: Some(id), .. } => {
            out.one(&backend.call(&GET_APPLICATION, Path(id))?, cluster::application)
        }
        CliCommand::Applications { id: None, which } => {
            out.list(|page| backend.call(&LIST_APPLICATIONS, (Query(which.clone()), page)))
        }
        CliCommand::Finish { id, status } => out.one(
            &backend.call(&FINISH, (Path(id), Json(Finish { status })))?,
            cluster::application,
        ),
        CliCommand::Explain { id } => {
            out.one(&backend.call(&EXPLAIN, Path(id))?, cluster::explanation)
        }
        CliCommand::Containers { id } => {
            out.list(|page| backend.call(&LIST_CONTAINERS, (Path(id), page)))
        }
        CliCommand::Output { id, follow } => run::output(&global, id, follow, out),
        CliCommand::Queues { queue: Some(name) } => {
            out.one(&backend.call(&GET_QUEUE, Path(name))?, cluster::queue)
        }
        CliCommand::Queues { queue: None } => out.list(|page| backend.call(&LIST_QUEUES, page)),
        CliCommand::Reload => out.one(&backend.call(&RELOAD, ())?, |now| {
            let (queues, nodes) =
                (words::count(now.queues, "queue"), words::count(now.nodes, "node"));
            let rest =
                now.needs_restart.iter().map(|key| format!(" The new {key} needs a restart."));
            format!("The cluster has {queues} and {nodes}.{}", rest.collect::<String>())
        }),
        CliCommand::Nodes => out.list(|page| backend.call(&LIST_NODES, page)),
        CliCommand::Drain { node, undo } => out.one(
            &backend.call(&CHANGE_NODE, (Path(node), Json(NodeChange { draining: !undo })))?,
            cluster::node,
        ),
        CliCommand::RemoveNode { node } => {
            backend.call(&REMOVE_NODE, Path(node.clone()))?;
            out.one(&json!({"removed": node}), |_| format!("Removed node {}.", printable(&node)))
        }
        CliCommand::Agent(arguments) => agent::run(&global, arguments),
        CliCommand::Operation(operation) => operations::run(&global, backend, operation, out),
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "skyline", &mut script);
            output::print(script)
        }
        CliCommand::Supervise { folder } => crate::agent::supervise(folder),
    };
    backend.keep_up();
    done.map(|()| ExitCode::SUCCESS)
}

//! Turns each command into calls of use cases, and prints what they answer.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use serde_json::json;

use super::arguments::{Cli, Command, MaintenanceCommand};
use super::backend::Backend;
use super::output::{self, Output, printable, write_report};
use super::{
    agent, apply, cluster, demo, estimates, extract, history, import, operations, plan,
    reservations, reserve, run, serve, simulate,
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
use crate::api::reservations::{
    CANCEL, CHANGE_OCCURRENCE, GET_RESERVATION, LIST_OCCURRENCES, LIST_RESERVATIONS,
    OccurrenceChange,
};
use crate::api::{DryRun, Json, Path, Query};
use crate::model::RunId;
use crate::plan::Maintenance;
use crate::service::Config;
use crate::words;

pub(super) fn dispatch(Cli { global, command }: Cli) -> Result<ExitCode> {
    let out = Output { json: global.json };
    let backend = &Backend::new(global.clone());
    let done = match command {
        Command::Demo { listen } => demo::run(&global, listen, out),
        Command::Serve { listen, log_root } => {
            let config = Config::load(&global.config)?;
            serve::Server::open(&global.database(), config, listen)?.run(log_root)
        }
        Command::Import { paths, read, rule, dry_run } => {
            history::imported(&import::import(backend, &paths, read, rule, dry_run)?, out)
        }
        Command::Extract(arguments) => extract::run(&global, arguments, out),
        Command::ReplaceRun { pipeline, run, paths, read } => {
            let id = RunId::new(pipeline, run).map_err(anyhow::Error::msg)?;
            history::imported(&import::replace_run(backend, id, &paths, read)?, out)
        }
        Command::DeleteRun { pipeline, run } => {
            let id = RunId { pipeline, run };
            backend.call(&DELETE_RUN, (Path(id.pipeline.clone()), Path(id.run.clone())))?;
            out.one(&json!({"deleted": id}), |_| format!("Deleted run {}.", printable(&id.run)))
        }
        Command::Exclude { pipeline, run, undo } => {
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
        Command::Rules => {
            out.one(&backend.call(&LIST_RULES, ())?.items, |rules| history::rules(rules))
        }
        Command::Regroup { rule, no_rules, dry_run } => {
            let rules = (no_rules || !rule.is_empty()).then_some(rule);
            out.one(
                &backend.call(&REGROUP, (DryRun(dry_run), Json(Regroup { rules })))?,
                history::regrouped,
            )
        }
        Command::Pipelines { options } => {
            out.list(|page| backend.call(&LIST_PIPELINES, (Query(options.clone()), page)))
        }
        Command::Runs { pipeline: None } => out.list(|page| backend.call(&LIST_ALL_RUNS, page)),
        Command::Runs { pipeline: Some(name) } => {
            out.list(|page| backend.call(&LIST_RUNS, (Path(name.clone()), page)))
        }
        Command::Estimate { pipeline: Some(pipeline), options, .. } => out.one(
            &backend.call(&GET_ESTIMATE, (Path(pipeline), Query(options)))?,
            estimates::estimate,
        ),
        Command::Estimate { pipeline: None, options, .. } => {
            out.list(|page| backend.call(&LIST_ESTIMATES, (Query(options.clone()), page)))
        }
        Command::Pin { pipeline, undo: false, options } => {
            out.one(&backend.call(&PIN, (Path(pipeline), Query(options)))?, estimates::estimate)
        }
        Command::Pin { pipeline, undo: true, .. } => {
            backend.call(&UNPIN, Path(pipeline.clone()))?;
            out.one(&json!({"unpinned": pipeline}), |_| {
                "The estimate follows the history again.".into()
            })
        }
        Command::Backtest { which, report, options } => {
            let found = backend.call(&BACKTEST, (Query(which), Query(options.clone())))?;
            if let Some(path) = report {
                write_report(&path, estimates::report(backend, &found, &options)?)?;
            }
            out.one(&found, estimates::backtest)
        }
        Command::Simulate(arguments) => simulate::run(&global, *arguments, out),
        Command::Reserve(arguments) => reserve::run(backend, *arguments, out),
        Command::Reservations { id: Some(id), .. } => {
            out.one(&backend.call(&GET_RESERVATION, Path(id))?, reservations::reservation)
        }
        Command::Reservations { id: None, which } => {
            out.list(|page| backend.call(&LIST_RESERVATIONS, (Query(which.clone()), page)))
        }
        Command::Occurrences { id, which } => {
            out.list(|page| backend.call(&LIST_OCCURRENCES, (Path(id), Query(which.clone()), page)))
        }
        Command::Skip { id, occurrence, undo } => {
            let change = OccurrenceChange { skipped: Some(!undo), ..OccurrenceChange::default() };
            out.one(
                &backend.call(&CHANGE_OCCURRENCE, (Path(id), Path(occurrence), Json(change)))?,
                reservations::occurrence,
            )
        }
        Command::Move { id, occurrence, arrival, deadline } => {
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
        Command::Plan { queue, label, from, to, timezone } => {
            let found = backend.call(&GET_PLAN, Query(WhichPlan { queue, label, from, to }))?;
            out.one(&found, |found| plan::plan(found, &timezone))
        }
        Command::Events { which } => {
            out.list(|page| backend.call(&LIST_EVENTS, (Query(which.clone()), page)))
        }
        Command::Maintenance { command: None } => {
            out.list(|page| backend.call(&LIST_MAINTENANCE, page))
        }
        Command::Maintenance {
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
        Command::Maintenance { command: Some(MaintenanceCommand::Remove { id }) } => {
            backend.call(&REMOVE_MAINTENANCE, Path(id))?;
            out.one(&json!({"removed": id}), |_| format!("Removed window {id}."))
        }
        Command::Cancel { id } => {
            backend.call(&CANCEL, Path(id))?;
            out.one(&json!({"cancelled": id}), |_| {
                format!("Reservation {id} holds no capacity now.")
            })
        }
        Command::Export { what, options } => {
            out.export(&backend.call(&EXPORT, (Query(what), Query(options)))?)
        }
        Command::Apply(arguments) => apply::run(backend, &arguments, out),
        Command::Run(arguments) => return run::run(&global, arguments, out),
        Command::Submit { name, work } => {
            out.one(&backend.call(&SUBMIT, Json(work.into_submission(name)))?, cluster::application)
        }
        Command::Applications { id: Some(id), .. } => {
            out.one(&backend.call(&GET_APPLICATION, Path(id))?, cluster::application)
        }
        Command::Applications { id: None, which } => {
            out.list(|page| backend.call(&LIST_APPLICATIONS, (Query(which.clone()), page)))
        }
        Command::Finish { id, status } => out.one(
            &backend.call(&FINISH, (Path(id), Json(Finish { status })))?,
            cluster::application,
        ),
        Command::Explain { id } => {
            out.one(&backend.call(&EXPLAIN, Path(id))?, cluster::explanation)
        }
        Command::Containers { id } => {
            out.list(|page| backend.call(&LIST_CONTAINERS, (Path(id), page)))
        }
        Command::Output { id, follow } => run::output(&global, id, follow, out),
        Command::Queues { queue: Some(name) } => {
            out.one(&backend.call(&GET_QUEUE, Path(name))?, cluster::queue)
        }
        Command::Queues { queue: None } => out.list(|page| backend.call(&LIST_QUEUES, page)),
        Command::Reload => out.one(&backend.call(&RELOAD, ())?, |now| {
            let (queues, nodes) =
                (words::count(now.queues, "queue"), words::count(now.nodes, "node"));
            let rest =
                now.needs_restart.iter().map(|key| format!(" The new {key} needs a restart."));
            format!("The cluster has {queues} and {nodes}.{}", rest.collect::<String>())
        }),
        Command::Nodes => out.list(|page| backend.call(&LIST_NODES, page)),
        Command::Drain { node, undo } => out.one(
            &backend.call(&CHANGE_NODE, (Path(node), Json(NodeChange { draining: !undo })))?,
            cluster::node,
        ),
        Command::RemoveNode { node } => {
            backend.call(&REMOVE_NODE, Path(node.clone()))?;
            out.one(&json!({"removed": node}), |_| format!("Removed node {}.", printable(&node)))
        }
        Command::Agent(arguments) => agent::run(&global, arguments),
        Command::Operation(operation) => operations::run(&global, backend, operation, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "skyline", &mut script);
            output::print(script)
        }
        Command::Supervise { folder } => crate::agent::supervise(folder),
    };
    backend.follow_estimates();
    done.map(|()| ExitCode::SUCCESS)
}

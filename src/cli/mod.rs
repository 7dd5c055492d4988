//! The command line: arguments in, tables or JSON out.

mod agent;
mod apply;
mod arguments;
mod backend;
mod chart;
mod client;
mod cluster;
mod demo;
mod estimates;
mod extract;
mod link;
mod operations;
mod output;
mod plan;
mod reservations;
mod reserve;
mod run;
mod serve;
mod simulate;
mod tables;
mod work;

use std::cell::OnceCell;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use serde_json::json;

use self::arguments::{Cli, Command, MaintenanceCommand};
use self::backend::Backend;
use self::output::{Output, printable, write_report};
use crate::ingest::Input;
use crate::model::RunId;
use crate::plan::Maintenance;
use crate::service::{
    Config, Finish, ImportOptions, NodeChange, OccurrenceChange, Regroup, RunChange, WhichPlan,
};
use crate::words;

/// Runs the `skyline` command line on this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .with_max_level(tracing::Level::WARN)
        .init();
    // A write past `ulimit -f` then fails like one to a full disk, and does not end the process.
    _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    match dispatch(cli) {
        Ok(status) => status,
        // Whoever read our output, such as `head`, has seen enough.
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
            say!("error: {}", lines.join("\n"));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(Cli { global, command }: Cli) -> Result<ExitCode> {
    let out = Output { json: global.json };
    let opened = OnceCell::new();
    let backend = || match opened.get() {
        Some(backend) => Ok(backend),
        None => Backend::open(&global).map(|backend| opened.get_or_init(|| backend)),
    };
    let done = match command {
        Command::Demo { listen } => demo::run(&global, listen, out),
        Command::Serve { listen, log_root } => {
            let config = Config::load(&global.config)?;
            serve::Server::open(&global.database(), config, listen)?.run(log_root)
        }
        Command::Import { paths, read, rule, dry_run } => {
            let inputs = Input::find(&paths)?;
            let options = ImportOptions { read, rules: rule, dry_run, replace: None };
            out.import(&backend()?.import(inputs, &options)?)
        }
        Command::Extract(arguments) => extract::run(&global, arguments, out),
        Command::ReplaceRun { pipeline, run, paths, read } => {
            let inputs = Input::find(&paths)?;
            let replace = Some(RunId::new(pipeline, run).map_err(anyhow::Error::msg)?);
            out.import(
                &backend()?
                    .import(inputs, &ImportOptions { read, replace, ..ImportOptions::default() })?,
            )
        }
        Command::DeleteRun { pipeline, run } => {
            let id = RunId { pipeline, run };
            backend()?.delete_run(&id)?;
            out.one(&json!({"deleted": id}), |_| format!("Deleted run {}.", printable(&id.run)))
        }
        Command::Exclude { pipeline, run, undo } => {
            let run =
                backend()?.change_run(&RunId { pipeline, run }, &RunChange { excluded: !undo })?;
            out.one(&run, |run| {
                format!(
                    "Estimates now {} run {}.",
                    if undo { "use" } else { "ignore" },
                    printable(&run.run)
                )
            })
        }
        Command::Rules => out.one(&backend()?.rules()?, |rules| tables::rules(rules)),
        Command::Regroup { rule, no_rules, dry_run } => {
            let rules = (no_rules || !rule.is_empty()).then_some(rule);
            out.one(&backend()?.regroup(Regroup { rules }, dry_run)?, tables::regrouped)
        }
        Command::Pipelines { options } => out.list(|page| backend()?.pipelines(&options, page)),
        Command::Runs { pipeline } => out.list(|page| backend()?.runs(pipeline.as_deref(), page)),
        Command::Estimate { pipeline: Some(pipeline), options, .. } => {
            out.one(&backend()?.estimate(&pipeline, &options)?, estimates::estimate)
        }
        Command::Estimate { pipeline: None, options, .. } => {
            out.list(|page| backend()?.estimates(&options, page))
        }
        Command::Pin { pipeline, undo: false, options } => {
            out.one(&backend()?.pin(&pipeline, &options)?, estimates::estimate)
        }
        Command::Pin { pipeline, undo: true, .. } => {
            backend()?.unpin(&pipeline)?;
            out.one(&json!({"unpinned": pipeline}), |_| {
                "The estimate follows the history again.".into()
            })
        }
        Command::Backtest { which, report, options } => {
            let found = backend()?.backtest(&which, &options)?;
            if let Some(path) = report {
                write_report(&path, estimates::report(backend()?, &found, &options)?)?;
            }
            out.one(&found, estimates::backtest)
        }
        Command::Simulate(arguments) => simulate::run(&global, *arguments, out),
        Command::Reserve(arguments) => {
            let (replaces, dry_run) = (arguments.replace, arguments.dry_run);
            let booked = backend()?.reserve(replaces, arguments.into_request()?, dry_run)?;
            out.one(&booked, |booked| reservations::reserved(booked, dry_run))
        }
        Command::Reservations { id: Some(id), .. } => {
            out.one(&backend()?.reservation(id)?, reservations::reservation)
        }
        Command::Reservations { id: None, which } => {
            out.list(|page| backend()?.reservations(&which, page))
        }
        Command::Occurrences { id, which } => {
            out.list(|page| backend()?.occurrences(id, &which, page))
        }
        Command::Skip { id, occurrence, undo } => {
            let change = OccurrenceChange { skipped: Some(!undo), ..OccurrenceChange::default() };
            out.one(
                &backend()?.change_occurrence(id, occurrence, change)?,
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
                &backend()?.change_occurrence(id, occurrence, change)?,
                reservations::occurrence,
            )
        }
        Command::Plan { queue, label, from, to, timezone } => {
            let found = backend()?.plan(WhichPlan { queue, label, from, to })?;
            out.one(&found, |found| plan::plan(found, &timezone))
        }
        Command::Events { which } => out.list(|page| backend()?.events(&which, page)),
        Command::Maintenance { command: None } => out.list(|page| backend()?.maintenance(page)),
        Command::Maintenance {
            command: Some(MaintenanceCommand::Add { start, end, node, rack, reason }),
        } => {
            let (nodes, racks) = (node.into_iter().collect(), rack.into_iter().collect());
            let added =
                backend()?.add_maintenance(Maintenance { start, end, nodes, racks, reason })?;
            out.one(&added, |added| {
                format!(
                    "Added window {}. `skyline events` shows what it moved or dropped.",
                    added.id
                )
            })
        }
        Command::Maintenance { command: Some(MaintenanceCommand::Remove { id }) } => {
            backend()?.remove_maintenance(id)?;
            out.one(&json!({"removed": id}), |_| format!("Removed window {id}."))
        }
        Command::Cancel { id } => {
            backend()?.cancel(id)?;
            out.one(&json!({"cancelled": id}), |_| {
                format!("Reservation {id} holds no capacity now.")
            })
        }
        Command::Export { what, options } => out.export(&backend()?.export(what, &options)?),
        Command::Apply(arguments) => apply::run(backend()?, &arguments, out),
        Command::Run(arguments) => return run::run(&global, arguments, out),
        Command::Submit { name, work } => {
            out.one(&backend()?.submit(work.into_submission(name))?, cluster::application)
        }
        Command::Applications { id: Some(id), .. } => {
            out.one(&backend()?.application(id)?, cluster::application)
        }
        Command::Applications { id: None, which } => {
            out.list(|page| backend()?.applications(&which, page))
        }
        Command::Finish { id, status } => {
            out.one(&backend()?.finish(id, Finish { status })?, cluster::application)
        }
        Command::Explain { id } => out.one(&backend()?.explain(id)?, cluster::explanation),
        Command::Containers { id } => out.list(|page| backend()?.containers(id, page)),
        Command::Output { id, follow } => run::output(&global, id, follow, out),
        Command::Queues { queue: Some(name) } => out.one(&backend()?.queue(name)?, cluster::queue),
        Command::Queues { queue: None } => out.list(|page| backend()?.queues(page)),
        Command::Reload => out.one(&backend()?.reload()?, |now| {
            let (queues, nodes) =
                (words::count(now.queues, "queue"), words::count(now.nodes, "node"));
            let rest =
                now.needs_restart.iter().map(|key| format!(" The new {key} needs a restart."));
            format!("The cluster has {queues} and {nodes}.{}", rest.collect::<String>())
        }),
        Command::Nodes => out.list(|page| backend()?.nodes(page)),
        Command::Drain { node, undo } => {
            out.one(&backend()?.change_node(node, NodeChange { draining: !undo })?, cluster::node)
        }
        Command::RemoveNode { node } => {
            backend()?.remove_node(&node)?;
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
    opened.get().into_iter().for_each(Backend::follow_estimates);
    done.map(|()| ExitCode::SUCCESS)
}

//! The command line: arguments in, tables or JSON out.

mod agent;
mod apply;
mod arguments;
mod backend;
mod chart;
mod client;
mod cluster;
mod demo;
mod dispatch;
mod estimates;
mod extract;
mod help;
mod history;
mod import;
mod link;
mod log;
mod operations;
mod options;
mod output;
mod plan;
mod recommend;
mod reservations;
mod reserve;
mod run;
mod savings;
mod serve;
mod simulate;
mod watch;
mod work;
mod workflows;

use std::process::ExitCode;

use clap::FromArgMatches;

use self::arguments::{Cli, CliCommand};
use self::dispatch::dispatch;
use self::output::printable;

/// Runs the `skyline` command line on this process's arguments.
pub fn main() -> ExitCode {
    let cli =
        Cli::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit());
    log::start(matches!(cli.command, CliCommand::Serve { .. }));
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

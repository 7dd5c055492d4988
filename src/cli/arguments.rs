//! The commands and their flags. The comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::options::Global;
use super::work::WorkArguments;
use super::{agent, apply, extract, operations, reserve, run, savings, simulate, watch, workflows};
use crate::api::applications::WhichApplications;
use crate::api::backtest::BacktestOptions;
use crate::api::calendar::WhichEvents;
use crate::api::exports::WhatToExport;
use crate::api::history::ScheduleOptions;
use crate::api::recommendations::RecommendOptions;
use crate::api::reservations::{WhichOccurrences, WhichReservations};
use crate::estimate;
use crate::ingest::ReadOptions;
use crate::model::time::{Timestamp, Zone};
use crate::model::{ApplicationId, MaintenanceId, ReservationId};
use crate::scheduler::Outcome;

#[derive(Parser)]
#[command(name = "skyline", version, about, max_term_width = 100)]
#[command(after_help = "Examples:
  skyline demo                                  # all of it, on a generated history
  skyline savings sacct.txt                     # what is wasted, and what to change
  skyline import /var/log/spark-events          # learn from logs
  skyline estimate nightly-etl                  # what the next run will need
  skyline reserve nightly-etl --repeat --by 06:00
  skyline serve                                 # the console and the API
  skyline help reserve                          # more about any command")]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: CliCommand,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Subcommand)]
pub(super) enum CliCommand {
    /// Try it all on generated logs, and leave the console up
    Demo {
        /// The address to serve on (default: 127.0.0.1:9998, or a free port)
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
    },
    /// Serve the console and the HTTP API
    ///
    /// Anywhere but on loopback, requests need a token.
    #[command(after_help = "Examples:
  skyline serve
  skyline serve --listen 0.0.0.0:9998 --config /etc/skyline.toml --db /var/lib/skyline/skyline.db")]
    Serve {
        /// The address to serve on (default: 127.0.0.1:9998)
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
        /// Let Hadoop's translator route read the files below this folder
        #[arg(long, value_name = "DIR")]
        log_root: Option<PathBuf>,
    },
    /// Add job logs to the history
    #[command(after_help = "Examples:
  skyline import /var/log/spark-events /var/log/hadoop-yarn
  sacct --allusers --duplicates --starttime now-30days --json | skyline import -
  skyline import --watch /var/log/spark-events
  skyline import --watch -- sacct --allusers --duplicates --starttime now-{seconds} --json
  skyline import logs --dry-run --rule '^(?<pipeline>load)_\\w+_(?<run>\\d+)$'")]
    Import {
        /// Files or folders, or - for standard input
        #[arg(required_unless_present = "command", value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Add a grouping rule: a pattern for job names, with `pipeline` and `run` captures
        #[arg(long, value_name = "PATTERN")]
        rule: Vec<String>,
        /// Show the pipelines that would result, and store nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        read: ReadOptions,
        #[command(flatten)]
        watch: Box<watch::WatchArguments>,
    },
    /// List the folders and commands that are watched, and say which have gone quiet
    Sources {
        #[command(subcommand)]
        command: Option<watch::SourceCommand>,
    },
    /// Turn logs into a small file that `import` reads, with no database
    #[command(after_help = "Examples:
  skyline extract /var/log/hadoop-yarn --output yarn.extract.gz
  ssh history-server skyline extract /var/log/spark-events | skyline import -")]
    Extract(extract::ExtractArguments),
    /// List pipelines and their schedules
    Pipelines {
        #[command(flatten)]
        options: ScheduleOptions,
    },
    /// List runs
    Runs { pipeline: Option<String> },
    /// Make the jobs in some logs the whole of one run
    ReplaceRun {
        pipeline: String,
        run: String,
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        read: ReadOptions,
    },
    /// Delete a run and its jobs
    DeleteRun { pipeline: String, run: String },
    /// Leave a run out of estimates
    Exclude {
        pipeline: String,
        run: String,
        /// Include it again
        #[arg(long)]
        undo: bool,
    },
    /// List the grouping rules
    Rules,
    /// Group the stored jobs into pipelines again
    #[command(after_help = "Example:
  skyline regroup --dry-run --rule '^(?<pipeline>load)_'")]
    Regroup {
        /// Replace the grouping rules with these; may be repeated
        #[arg(long, value_name = "PATTERN")]
        rule: Vec<String>,
        /// Remove every grouping rule
        #[arg(long, conflicts_with = "rule")]
        no_rules: bool,
        /// Show what would move, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Rank the waste in logs or in the history, with the line to change for each
    #[command(after_help = "Examples:
  skyline savings sacct.txt                  # needs no database
  skyline savings --period 30d --by user --report savings.html
  skyline savings --csv > savings.csv")]
    Savings(Box<savings::SavingsArguments>),
    /// Say what memory, cores and time limit a pipeline should ask for
    #[command(after_help = "Examples:
  skyline recommend nightly-etl
  skyline recommend nightly-etl --input-bytes 5e10 --kill-risk 0.005
  skyline recommend --all")]
    Recommend {
        #[arg(required_unless_present = "all")]
        pipeline: Option<String>,
        /// Recommend for every pipeline
        #[arg(long, conflicts_with = "pipeline")]
        all: bool,
        #[command(flatten)]
        options: RecommendOptions,
    },
    /// Predict a pipeline's next run
    #[command(after_help = "Examples:
  skyline estimate nightly-etl --confidence 0.99
  skyline estimate --all --json")]
    Estimate {
        #[arg(required_unless_present = "all")]
        pipeline: Option<String>,
        /// Estimate every pipeline
        #[arg(long, conflicts_with = "pipeline")]
        all: bool,
        #[command(flatten)]
        options: estimate::Options,
    },
    /// Fix a pipeline's estimate as it is now
    Pin {
        pipeline: String,
        /// Let it follow the history again
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        options: estimate::Options,
    },
    /// Show how estimates would have done on past runs, beside simple rules
    #[command(after_help = "Examples:
  skyline backtest nightly-etl
  skyline backtest --confidence 0.9 --report backtest.html")]
    Backtest {
        #[command(flatten)]
        which: BacktestOptions,
        /// Also write a page with charts, which needs no other file
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
        #[command(flatten)]
        options: estimate::Options,
    },
    #[command(flatten)]
    Workflow(workflows::WorkflowCommand),
    /// Replay logs or the history with and without reservations, and beside a priority queue
    #[command(after_help = "Examples:
  skyline simulate /var/log/spark-events --load 0.8
  skyline simulate --config cluster.toml --deadline nightly-etl=06:00 --deadline scoring=45m
  skyline simulate history.csv --smallest 0.01 --failures 10")]
    Simulate(Box<simulate::SimulateArguments>),
    /// Book a pipeline's estimate between an arrival and a deadline, once or on a schedule
    #[command(after_help = "Examples:
  skyline reserve nightly-etl --deadline 4h
  skyline reserve nightly-etl --cron '0 2 * * *' --timezone Europe/London --by 06:00
  skyline reserve nightly-etl --repeat --within 4h --dry-run
  skyline reserve --deadline 1d --stage containers=4,duration=2h,memory_mb=8192,gpu=1")]
    Reserve(Box<reserve::ReserveArguments>),
    /// List reservations, or show one with its record
    Reservations {
        id: Option<ReservationId>,
        #[command(flatten)]
        which: WhichReservations,
    },
    /// List a reservation's occurrences
    Occurrences {
        id: ReservationId,
        #[command(flatten)]
        which: WhichOccurrences,
    },
    /// Give up one occurrence of a reservation
    Skip {
        id: ReservationId,
        occurrence: u32,
        /// Book it again
        #[arg(long)]
        undo: bool,
    },
    /// Give one occurrence of a reservation another window
    #[command(after_help = "Example:
  skyline move 1 4 --arrival 2030-01-31T04:00:00Z --deadline 2030-01-31T08:00:00Z")]
    Move {
        id: ReservationId,
        occurrence: u32,
        /// An RFC 3339 time, or a time from now like 30m
        #[arg(long, value_name = "TIME")]
        arrival: Timestamp,
        /// An RFC 3339 time, or a time from now like 4h
        #[arg(long, value_name = "TIME")]
        deadline: Timestamp,
    },
    /// Draw a queue's calendar
    #[command(after_help = "Example:
  skyline plan batch --to 7d --timezone Europe/London")]
    Plan {
        /// (default: the only queue, or the one named default)
        queue: Option<String>,
        /// Show the nodes with this label
        #[arg(long)]
        label: Option<String>,
        /// An RFC 3339 time, or a time from now like 2d (default: now)
        #[arg(long, value_name = "TIME")]
        from: Option<Timestamp>,
        /// An RFC 3339 time, or a time from now like 7d (default: a day after --from)
        #[arg(long, value_name = "TIME")]
        to: Option<Timestamp>,
        /// The zone to show times in
        #[arg(long, value_name = "ZONE", default_value = "UTC")]
        timezone: Zone,
    },
    /// List what has happened to deadlines, runs and reservations
    Events {
        #[command(flatten)]
        which: WhichEvents,
    },
    /// List maintenance windows, or add or remove one
    #[command(after_help = "Example:
  skyline maintenance add --rack /rack-2 --start 2d --end 52h --reason 'new disks'")]
    Maintenance {
        #[command(subcommand)]
        command: Option<MaintenanceCommand>,
    },
    /// Cancel a reservation
    Cancel { id: ReservationId },
    /// Write an estimate or a booking for YARN, Spark, Slurm or Nextflow
    #[command(after_help = "Examples:
  skyline export spark nightly-etl --arguments  # --conf arguments for spark-submit
  skyline export nextflow rnaseq --right-size > skyline.config
  skyline export slurm --reservation 1
  skyline export yarn nightly-etl --arrival 2030-01-31T02:00:00Z --queue etl")]
    Export {
        #[command(flatten)]
        what: WhatToExport,
        /// Print only the arguments to add to the command that submits the job, quoted for a shell
        #[arg(long, conflicts_with = "json")]
        arguments: bool,
        #[command(flatten)]
        options: estimate::Options,
    },
    /// Book the upcoming occurrences in YARN or Slurm, and keep them up to date
    #[command(after_help = "Examples:
  skyline apply slurm --dry-run
  skyline apply yarn http://rm:8088 --into etl --horizon 7d")]
    Apply(apply::ApplyArguments),
    /// Submit an application that asks for equal containers
    #[command(after_help = "Example:
  skyline submit rollup --containers 4 --resources memory_mb=4096,vcores=1 --reservation 1")]
    Submit {
        name: String,
        #[command(flatten)]
        work: WorkArguments,
    },
    /// Run a command on an agent, show its output, and exit with its status
    #[command(after_help = "Examples:
  skyline run --pipeline nightly-etl -- python etl.py
  skyline run --containers 8 --resources memory_mb=512,vcores=1 -- sh -c './shard $SKYLINE_INDEX'")]
    Run(run::RunArguments),
    /// List applications, or show one
    Applications {
        id: Option<ApplicationId>,
        #[command(flatten)]
        which: WhichApplications,
    },
    /// Say why an application waits
    Explain { id: ApplicationId },
    /// List the containers that an application has had, with their exits and peak memory
    Containers { id: ApplicationId },
    /// Show what an application's commands have printed
    Output {
        id: ApplicationId,
        /// Go on until it ends
        #[arg(long, short)]
        follow: bool,
    },
    /// End an application
    Finish {
        id: ApplicationId,
        #[arg(long, value_enum, default_value_t)]
        status: Outcome,
    },
    /// List queues and what they are allocated, or show one by partition and user
    Queues { queue: Option<String> },
    /// Make the server read its queues, nodes and scheduler settings again
    Reload,
    /// List nodes and their free room
    Nodes,
    /// Give a node no new containers, and let its own run to their end
    Drain {
        node: String,
        /// Put it back in service
        #[arg(long)]
        undo: bool,
    },
    /// Forget the node of an agent that is gone for good
    RemoveNode { node: String },
    /// Offer this machine to a server, and run the commands that are placed on it
    #[command(after_help = "Examples:
  skyline agent
  skyline agent --server http://head:9998 --token-file token --rack /rack-2 --resources gpu=4")]
    Agent(agent::AgentArguments),
    #[command(flatten)]
    Operation(operations::Operation),
    /// Print a shell's completions
    #[command(after_help = "Examples:
  skyline completions bash > ~/.local/share/bash-completion/completions/skyline
  skyline completions fish > ~/.config/fish/completions/skyline.fish")]
    Completions { shell: clap_complete::Shell },
    /// What an agent starts for each container
    #[command(hide = true)]
    Supervise { folder: PathBuf },
}

#[derive(Subcommand)]
pub(super) enum MaintenanceCommand {
    /// Take nodes out of the plans for a time. Bookings that this leaves no room for move or drop
    Add {
        /// An RFC 3339 time, or a time from now like 30m
        #[arg(long, value_name = "TIME", default_value = "now")]
        start: Timestamp,
        /// An RFC 3339 time, or a time from now like 4h
        #[arg(long, value_name = "TIME")]
        end: Timestamp,
        /// A node to take out; may be repeated (default: all, unless there is a --rack)
        #[arg(long)]
        node: Vec<String>,
        /// A rack to take out; may be repeated
        #[arg(long)]
        rack: Vec<String>,
        /// A note for whoever lists the windows
        #[arg(long)]
        reason: Option<String>,
    },
    /// Call a window off, or end it early
    Remove { id: MaintenanceId },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_example_in_the_help_parses() {
        let cli = Cli::command();
        let helps = cli.get_subcommands().chain([&cli]).filter_map(|one| one.get_after_help());
        let text: String = helps.map(|help| format!("{help}\n")).collect();
        let examples: Vec<_> =
            text.lines().filter_map(|line| line.rsplit_once(" skyline ")).collect();
        assert!(examples.len() > 40);
        for (_, example) in examples
            .into_iter()
            .filter(|(_, line)| !line.contains("$(") && !line.starts_with("help"))
        {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");
            let parsed = Cli::try_parse_from(std::iter::once("skyline".into()).chain(words));
            assert_eq!(parsed.err().map(|error| error.to_string()), None, "{example}");
        }
    }

    #[test]
    fn every_option_that_takes_a_time_takes_one_from_now() {
        let (mut commands, mut options) = (vec![Cli::command()], 0);
        while let Some(command) = commands.pop() {
            commands.extend(command.get_subcommands().cloned());
            let parsers = command.get_arguments().map(|one| (one.get_id(), one.get_value_parser()));
            let time = std::any::TypeId::of::<Timestamp>();
            for (name, parser) in parsers.filter(|(_, parser)| parser.type_id() == time) {
                let alone = clap::Arg::new("time").value_parser(parser.clone());
                let alone = clap::Command::new("alone").no_binary_name(true).arg(alone);
                for text in ["now", "30m", "+2d", "2030-01-31T02:00:00Z"] {
                    let parsed = alone.clone().try_get_matches_from([text]);
                    assert!(parsed.is_ok(), "{} {name} {text}", command.get_name());
                }
                options += 1;
            }
        }
        assert!(options >= 14, "{options}");
    }
}

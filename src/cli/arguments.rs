//! The commands and their flags. The comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::estimate;
use crate::ingest::ReadOptions;
use crate::model::time::{Duration, Timestamp};
use crate::model::{ApplicationId, ReservationId, Resource, Resources};
use crate::plan::Placement;
use crate::scheduler::{Outcome, Request, Submission};
use crate::service::{BacktestOptions, ReservationRequest, ScheduleOptions, now};

#[derive(Parser)]
#[command(name = "skyline", version, about, max_term_width = 100)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Global {
    /// The database (default: skyline.db). If a server has it open, the command goes to that server
    #[arg(long, global = true, env = "SKYLINE_DB", value_name = "FILE")]
    pub db: Option<PathBuf>,
    /// Send the command to this server
    #[arg(long, global = true, env = "SKYLINE_SERVER", value_name = "URL")]
    pub server: Option<String>,
    /// Settings, as TOML or as Hadoop's resourceestimator-config.xml; may be repeated
    #[arg(long, global = true, env = "SKYLINE_CONFIG", value_name = "FILE")]
    pub config: Vec<PathBuf>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn database(&self) -> PathBuf {
        self.db.clone().unwrap_or_else(|| "skyline.db".into())
    }
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Estimate, book and run a generated pipeline, and leave the server up
    Demo {
        /// The address to serve on (default: 127.0.0.1:9998, or a free port)
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
    },
    /// Serve the HTTP API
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
  sacct --allusers --parsable2 --format JobID,JobName,User,State,Submit,Start,End,AllocTRES | skyline import -
  skyline import logs --dry-run --rule '^(?<pipeline>load)_\\w+_(?<run>\\d+)$'")]
    Import {
        /// Files or folders, or - for standard input
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Add a grouping rule: a pattern for job names, with `pipeline` and `run` captures
        #[arg(long, value_name = "PATTERN")]
        rule: Vec<String>,
        /// Show the pipelines that would result, and store nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        read: ReadOptions,
    },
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
    /// Predict a pipeline's next run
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
    Backtest {
        #[command(flatten)]
        which: BacktestOptions,
        #[command(flatten)]
        options: estimate::Options,
    },
    /// Book a pipeline's estimate between an arrival and a deadline
    #[command(after_help = "Examples:
  skyline reserve nightly-etl --deadline 4h
  skyline reserve nightly-etl --arrival 2030-01-31T02:00:00Z --deadline 2030-01-31T06:00:00Z")]
    Reserve(Reserve),
    /// List reservations
    Reservations {
        /// Include those that have ended or were cancelled
        #[arg(long)]
        all: bool,
    },
    /// Cancel a reservation
    Cancel { id: ReservationId },
    /// Submit an application that asks for equal containers
    Submit(Submit),
    /// List applications, or show one with its containers
    Applications { id: Option<ApplicationId> },
    /// End an application
    Finish {
        id: ApplicationId,
        #[arg(long, value_enum, default_value_t)]
        status: Outcome,
    },
    /// List nodes and their free room
    Nodes,
}

#[derive(Args)]
pub(super) struct Reserve {
    pipeline: String,
    /// The earliest start: an RFC 3339 time, or a time from now like 30m
    #[arg(long, value_name = "TIME", default_value = "now", value_parser = time)]
    arrival: Timestamp,
    /// The latest end: an RFC 3339 time, or a time from now like 4h
    #[arg(long, value_name = "TIME", value_parser = time)]
    deadline: Timestamp,
    /// (default: the only queue, or the one named default)
    #[arg(long)]
    queue: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    placement: Placement,
    #[command(flatten)]
    estimate: estimate::Options,
}

impl Reserve {
    pub fn into_request(self) -> ReservationRequest {
        let Self { pipeline, arrival, deadline, queue, placement, estimate } = self;
        ReservationRequest {
            pipeline,
            queue,
            arrival,
            deadline,
            placement: Some(placement),
            user: None,
            estimate,
        }
    }
}

#[derive(Args)]
pub(super) struct Submit {
    name: String,
    /// Run in this reservation, and join its pipeline's history afterwards
    #[arg(long, value_name = "ID")]
    reservation: Option<ReservationId>,
    /// The history to join afterwards
    #[arg(long)]
    pipeline: Option<String>,
    /// (default: the reservation's, the only queue, or the one named default)
    #[arg(long)]
    queue: Option<String>,
    #[arg(long, value_name = "N", default_value_t = 1)]
    containers: u64,
    /// What each container needs
    #[arg(long, value_name = "NAME=AMOUNT,...", default_value = "memory_mb=1024,vcores=1", value_parser = resources)]
    resources: Resources,
    /// End each container after this long (default: hold them until `skyline finish`)
    #[arg(long)]
    duration: Option<Duration>,
    /// Start the containers together or not at all
    #[arg(long)]
    gang: bool,
    /// Higher goes first
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
}

impl Submit {
    pub fn into_submission(self) -> Submission {
        let Self {
            name,
            reservation,
            pipeline,
            queue,
            containers,
            resources,
            duration,
            gang,
            priority,
        } = self;
        let duration_ms = duration.map(|duration| duration.0);
        let requests =
            vec![Request { containers, resources, gang, duration_ms, ..Request::default() }];
        Submission { name, queue, user: None, pipeline, reservation, priority, requests }
    }
}

fn time(text: &str) -> Result<Timestamp, String> {
    match text.trim_start_matches('+').parse::<Duration>() {
        Ok(from_now) => Ok(Timestamp(now() + from_now.0)),
        Err(_) if text == "now" => Ok(Timestamp(now())),
        Err(_) => text.parse(),
    }
}

fn resources(text: &str) -> Result<Resources, String> {
    let amount = |pair: &str| {
        let parsed = pair
            .split_once('=')
            .and_then(|(key, number)| Some((key.trim(), number.trim().parse().ok()?)));
        let (key, number) = parsed
            .filter(|(key, _)| !key.is_empty())
            .ok_or("expected pairs like memory_mb=2048,vcores=1")?;
        let resource = Resource::from_key(key);
        resource.amount_of(number).map(|amount| (resource, amount))
    };
    text.split(',').take(Resources::MAX_KINDS - 2).map(amount).collect()
}

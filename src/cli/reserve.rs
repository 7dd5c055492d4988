//! `skyline reserve`: its flags, and the request that they make.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::backend::Backend;
use super::output::{Printer, printable};
use super::reservations;
use crate::api::booking::{KeyHeader, RESERVE, Repeat, ReservationRequest, UPDATE_RESERVATION};
use crate::api::{DryRun, Json, Path};
use crate::estimate;
use crate::model::time::{Duration, Timestamp};
use crate::model::{InvalidInput, ReservationId, Resources, Skyline, invalid};
use crate::plan::{Interpreter, Placement, Stage};
use crate::service::read_text;

const GIVEN: &str = "Without an estimate";

#[derive(clap::Args)]
pub(super) struct ReserveArguments {
    /// The pipeline whose estimate is booked, and whose runs join the reservation
    pipeline: Option<String>,
    /// The earliest start: an RFC 3339 time, or a time from now like 30m (default: now)
    #[arg(long, value_name = "TIME")]
    arrival: Option<Timestamp>,
    /// The latest end: an RFC 3339 time, or a time from now like 4h
    #[arg(long, value_name = "TIME")]
    deadline: Option<Timestamp>,
    /// What to call it (default: its pipeline's name)
    #[arg(long)]
    name: Option<String>,
    /// The queue (default: the only one, or the one named default)
    #[arg(long)]
    queue: Option<String>,
    /// Book the nodes with this label
    #[arg(long)]
    label: Option<String>,
    /// Whose it is, unless a token says (default: $USER, or with --replace its owner)
    #[arg(long)]
    user: Option<String>,
    /// When capacity is lost, the lowest is dropped first (default: 0)
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Where in its window it goes (default: lowest-cost)
    #[arg(long, value_enum)]
    placement: Option<Placement>,
    /// Book each step with its own estimate and sizes, after the steps that it waits for
    #[arg(long, conflicts_with = "or_less")]
    by_step: bool,
    /// With --replace, take --by-step back
    #[arg(long, requires = "replace", conflicts_with = "by_step")]
    whole: bool,
    /// If the estimate does not fit, book as much of its beginning as does
    #[arg(long)]
    or_less: bool,
    /// With --replace, take --or-less back
    #[arg(long, requires = "replace", conflicts_with = "or_less")]
    all_or_nothing: bool,
    /// How many applications make up a run (default: as in recent runs, or one for each stage)
    #[arg(long, value_name = "N")]
    jobs: Option<u32>,
    /// Keep today's estimate, whatever later runs do
    #[arg(long)]
    no_follow: bool,
    /// With --replace, take --no-follow back
    #[arg(long, requires = "replace", conflicts_with = "no_follow")]
    follow: bool,
    /// Your own name for this request, so that sending it twice books once
    #[arg(long)]
    key: Option<String>,
    /// Update this reservation, which keeps whatever is not given but its times. If the result does
    /// not fit, the old one stays
    #[arg(long, value_name = "ID")]
    replace: Option<ReservationId>,
    /// Say where it would go, and book nothing
    #[arg(long)]
    dry_run: bool,

    /// Book a stage like containers=10,gang_size=5,duration=20m,memory_mb=2048,vcores=1; may be
    /// repeated
    #[arg(long, help_heading = GIVEN, value_name = "NAME=VALUE,...", value_parser = stage)]
    stage: Vec<Stage>,
    /// How the stages relate (default: order)
    #[arg(long, help_heading = GIVEN, value_enum)]
    interpreter: Option<Interpreter>,
    /// Book the skyline in this JSON file: its change points, or what `estimate --json` printed
    #[arg(long, help_heading = GIVEN, value_name = "FILE")]
    skyline: Option<PathBuf>,

    /// Repeat on the pipeline's detected schedule, unless --cron or --every gives another
    #[arg(long, help_heading = "Repeating")]
    repeat: bool,
    #[command(flatten, next_help_heading = "Repeating")]
    how: Repeat,
    #[command(flatten)]
    estimate: estimate::Options,
}

pub(super) fn run(backend: &Backend, arguments: ReserveArguments, out: Printer) -> Result<()> {
    let (replaces, dry_run) = (arguments.replace, arguments.dry_run);
    let request = Json(arguments.into_request()?);
    let booked = match replaces {
        Some(id) => backend.call(&UPDATE_RESERVATION, (Path(id), DryRun(dry_run), request)),
        None => backend.call(&RESERVE, (DryRun(dry_run), request, KeyHeader::default())),
    };
    let booked = booked?;
    booked
        .warnings
        .iter()
        .chain(&booked.shortfalls)
        .for_each(|warning| say!("warning: {}", printable(warning)));
    out.one(&booked, |booked| reservations::reserved(booked, dry_run))
}

impl ReserveArguments {
    fn into_request(self) -> Result<ReservationRequest> {
        let Repeat { cron, every, .. } = &self.how;
        let repeats = self.repeat || cron.is_some() || every.is_some();
        if !repeats && self.how != Repeat::default() {
            bail!("--by, --within, --until and --timezone need --cron, --every or --repeat");
        }
        let given = self
            .skyline
            .map(|path| read_skyline(&path).with_context(|| path.display().to_string()));
        let (skyline, sizes) = given.transpose()?.unzip();
        let me = std::env::var("USER").ok().filter(|_| self.replace.is_none());
        Ok(ReservationRequest {
            pipeline: self.pipeline,
            name: self.name,
            queue: self.queue,
            label: self.label,
            user: self.user.or(me).filter(|user| !user.is_empty()),
            priority: self.priority,
            arrival: self.arrival,
            deadline: self.deadline,
            repeat: repeats.then_some(self.how),
            // Keys' digests have the default placement in them.
            placement: self.placement.or(self.replace.is_none().then(Placement::default)),
            or_less: (self.or_less || self.all_or_nothing).then_some(self.or_less),
            estimate: self.estimate,
            follow: (self.follow || self.no_follow).then_some(self.follow),
            by_step: (self.by_step || self.whole).then_some(self.by_step),
            skyline,
            container_sizes: sizes.unwrap_or_default(),
            stages: Some(self.stage).filter(|stages| !stages.is_empty()),
            interpreter: self.interpreter,
            jobs: self.jobs,
            key: self.key,
        })
    }
}

fn read_skyline(path: &std::path::Path) -> Result<(Skyline, Vec<Resources>)> {
    #[derive(serde::Deserialize)]
    struct SkylineFile {
        skyline: Skyline,
        #[serde(default)]
        container_sizes: Vec<Resources>,
    }
    let text = read_text(path)?;
    if text.trim_start().starts_with('[') {
        return Ok((serde_json::from_str(&text)?, Vec::new()));
    }
    let SkylineFile { skyline, container_sizes } = serde_json::from_str(&text)?;
    Ok((skyline, container_sizes))
}

fn stage(text: &str) -> Result<Stage, InvalidInput> {
    let (mut containers, mut gang_size, mut duration, mut resources) = (1, None, None, Vec::new());
    for pair in text.split(',') {
        let count =
            |text: &str| text.parse::<u64>().map_err(|_| invalid!("{pair:?} is not a count"));
        match pair.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some(("containers", value)) => containers = count(value)?,
            Some(("gang_size", value)) => gang_size = Some(count(value)?),
            Some(("duration", value)) => duration = Some(value.parse::<Duration>()?.0),
            _ => resources.push(pair),
        }
    }
    let duration_ms = duration.ok_or("it needs a duration, like duration=20m")?;
    Ok(Stage { containers, resources: resources.join(",").parse()?, gang_size, duration_ms })
}

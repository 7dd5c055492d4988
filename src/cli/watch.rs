//! `skyline import --watch`, and the lists of sources and webhooks.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::backend::Backend;
use super::options::Global;
use super::output::{Listed, Printer, printable, time};
use crate::api::request::Part;
use crate::api::sources::{FORGET_SOURCE, LIST_SOURCES, SourceView};
use crate::api::{Path, UseCase};
use crate::ingest::ReadOptions;
use crate::model::time::Timestamp;
use crate::service::SourceSettings;
use crate::service::webhooks::WebhookView;
use crate::watch::{Destination, Polled, Watcher};

#[derive(clap::Args)]
#[command(next_help_heading = "Watching")]
pub(super) struct WatchArguments {
    /// Keep importing what is new in one folder, or what a command after -- prints
    #[arg(long, conflicts_with_all = ["dry_run", "rule"])]
    pub watch: bool,
    /// Poll once and exit, as from cron
    #[arg(long, requires = "watch")]
    once: bool,
    #[command(flatten)]
    settings: SourceSettings,
    /// In its arguments, {since}, {since_ms} and {seconds} stand for the time to ask from: in RFC
    /// 3339, in epoch milliseconds, and as seconds ago
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<PathBuf>,
}

#[derive(clap::Subcommand)]
pub(super) enum SourceCommand {
    /// Stop listing a source that is no longer watched. Its runs stay
    Forget { name: String },
}

/// It opens the database anew for each call, so a server can start or stop beside the watcher.
struct Reconnecting<'a>(&'a Global);

impl Destination for Reconnecting<'_> {
    fn call<I: Part, O: DeserializeOwned>(
        &self,
        use_case: &UseCase<I, O>,
        request: I,
    ) -> Result<O> {
        Backend::new(self.0.clone()).call(use_case, request)
    }
}

pub(super) fn run(
    global: &Global,
    paths: &[PathBuf],
    read: ReadOptions,
    WatchArguments { once, mut settings, command, .. }: WatchArguments,
    out: Printer,
) -> Result<()> {
    settings.folder = match (paths, &command[..]) {
        ([], [_, ..]) => None,
        ([path], []) if path.as_os_str() != "-" => {
            path.metadata().with_context(|| path.display().to_string())?;
            Some(std::path::absolute(path)?)
        }
        _ => bail!("--watch takes one folder, or a command after --"),
    };
    let words = command.into_iter().map(|word| word.into_os_string().into_string().ok());
    settings.command = words.collect::<Option<_>>().context("the command is not valid UTF-8")?;
    settings.read = read;
    settings.name = settings.name.clone().or_else(|| Some(default_name(&settings)));
    settings.check()?;

    let after = |polled: &Polled| {
        if polled.added + polled.updated > 0 {
            let Polled { source, added, updated } = polled;
            say!("{}: {added} added, {updated} updated.", time(source.now.0));
        }
        match Backend::connected(global.clone()) {
            Ok(backend) => backend.keep_up(),
            Err(error) => say!("warning: {error:#}"),
        }
    };
    // A wrong address or token is an error at the start. Later it is an outage to wait out.
    let (mut watcher, to) = (Watcher::new(settings), Reconnecting(global));
    let first = watcher.poll(&to)?;
    after(&first);
    let name = printable(&first.source.name);
    if !once {
        say!("Watching source {name}.");
        watcher.keep_polling(&to, |polled| after(&polled));
    }
    match &first.source.error {
        Some(error) => bail!("source {name} failed: {error}"),
        None => out.one(&first.source, |_| format!("Polled source {name}.")),
    }
}

/// Such as `sacct-3fa1c2`. Two sources that shared a name would skip each other's time.
fn default_name(SourceSettings { folder, command, read, .. }: &SourceSettings) -> String {
    let path = folder.clone().or(command.first().map(PathBuf::from)).unwrap_or_default();
    let identity = json!([path.to_string_lossy(), command, read.cluster]).to_string();
    let label = path.file_name().map_or("source".into(), |name| name.to_string_lossy());
    format!("{label}-{}", hex::encode(&Sha256::digest(identity)[..3]))
}

pub(super) fn sources(
    backend: &Backend,
    command: Option<SourceCommand>,
    out: Printer,
) -> Result<()> {
    let Some(SourceCommand::Forget { name }) = command else {
        return out.list(|_| backend.call(&LIST_SOURCES, ()));
    };
    backend.call(&FORGET_SOURCE, Path(name.clone()))?;
    out.one(&json!({"forgotten": name}), |_| format!("Forgot source {}.", printable(&name)))
}

fn if_ever(at: Option<Timestamp>) -> String {
    at.map_or("never".into(), |at| time(at.0))
}

impl Listed for SourceView {
    const HEADER: &[&str] =
        &["SOURCE", "STATE", "PIPELINES", "LAST HEARD", "COVERED UNTIL", "LAST POLL'S ERROR"];
    const NONE: &str = "No source is watched. Start with `skyline import --watch FOLDER`.";

    fn row(&self) -> Vec<String> {
        let state = match (self.quiet, &self.error) {
            (true, _) => "quiet",
            (false, Some(_)) => "failing",
            (false, None) => "ok",
        };
        vec![
            self.name.clone(),
            state.into(),
            self.pipelines.to_string(),
            if_ever(self.heard),
            self.covered_until.map(|at| time(at.0)).unwrap_or_default(),
            self.error.clone().unwrap_or_default(),
        ]
    }
}

impl Listed for WebhookView {
    const HEADER: &[&str] = &["WEBHOOK", "WAITING", "DROPPED", "LAST DELIVERY", "LAST ERROR"];
    const NONE: &str =
        "There are no webhooks. A server takes them from [[webhooks]] in its config.";

    fn row(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.waiting.to_string(),
            self.dropped.to_string(),
            if_ever(self.delivered),
            self.error.clone().unwrap_or_default(),
        ]
    }
}

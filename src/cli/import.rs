//! Sends logs to be imported, with a progress bar on a terminal.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::backend::Backend;
use super::options::Global;
use super::output::{progress_bar, warn_of};
use crate::api::Path;
use crate::api::logs::{IMPORT_LOGS, Logs, NewRules, REPLACE_RUN};
use crate::api::request::Upload;
use crate::ingest::{Input, LogProblem, ReadOptions};
use crate::model::RunId;
use crate::service::importer::ImportReport;

/// What a command that only analyses runs takes them from.
#[derive(clap::Args)]
pub(super) struct LogsOrHistory {
    /// Logs to read, which are not stored (default: the stored history)
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// A grouping rule for those logs, as for `import`
    #[arg(long, value_name = "PATTERN", requires = "paths")]
    rule: Vec<String>,
    #[command(flatten)]
    pub read: ReadOptions,
}

impl LogsOrHistory {
    pub fn open(self, global: Global) -> Result<Backend> {
        if self.paths.is_empty() {
            return Ok(Backend::new(global));
        }
        let backend = Backend::temporary(global)?;
        let report = import(&backend, &self.paths, self.read, self.rule, false)?;
        warn_of(&report.reasons, &report.warnings);
        Ok(backend)
    }
}

/// A file that cannot be opened is reported as skipped, and does not stop the others.
pub(super) fn import(
    backend: &Backend,
    paths: &[PathBuf],
    read: ReadOptions,
    rules: Vec<String>,
    dry_run: bool,
) -> Result<ImportReport> {
    let (upload, unopened) = find(paths)?;
    if let Some(first) = unopened.first().filter(|_| upload.files.is_empty()) {
        bail!("{first}");
    }
    let mut report =
        backend.call(&IMPORT_LOGS, (Logs { upload, read, dry_run }, NewRules(rules)))?;
    report.skipped += unopened.len() as u64;
    report.reasons.extend(unopened);
    Ok(report)
}

pub(super) fn replace_run(
    backend: &Backend,
    RunId { pipeline, run }: RunId,
    paths: &[PathBuf],
    read: ReadOptions,
) -> Result<ImportReport> {
    let (upload, unopened) = find(paths)?;
    if let Some(first) = unopened.first() {
        bail!("the run is unchanged, because of {first}");
    }
    backend.call(&REPLACE_RUN, (Path(pipeline), Path(run), Logs { upload, read, dry_run: false }))
}

fn find(paths: &[PathBuf]) -> Result<(Upload, Vec<LogProblem>)> {
    let (mut files, mut unopened) = (Vec::new(), Vec::new());
    for file in Input::find(paths)? {
        match check(&file) {
            Ok(()) => files.push(file),
            Err(error) => {
                unopened.push(LogProblem { file: file.name, line: None, reason: error.to_string() })
            }
        }
    }
    let bar = progress_bar(&files)?;
    Ok((Upload { files, progress: Arc::new(move |bytes| bar.inc(bytes)) }, unopened))
}

/// A pipe is left alone, since its writer would take our closing it for the end.
fn check(file: &Input) -> std::io::Result<()> {
    let is_pipe = std::fs::metadata(&file.name).is_ok_and(|found| !found.is_file());
    if is_pipe { Ok(()) } else { file.open().map(drop) }
}

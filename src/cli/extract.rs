//! `skyline extract`: reads logs with no database, and writes what `import` needs of them.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::json;

use super::options::Global;
use super::output::{Closed, Printer, progress_bar, warn_of};
use crate::ingest::{self, Input, LogReport, ReadOptions, Spool};
use crate::service::Config;

const HEAD: &str = r#"{"skyline_extract":"#;

#[derive(clap::Args)]
#[group(id = "extract")]
pub(super) struct ExtractArguments {
    /// Files or folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write to this file, with gzip (default: standard output, uncompressed)
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    read: ReadOptions,
}

pub(super) fn run(
    global: &Global,
    ExtractArguments { paths, output, read }: ExtractArguments,
    out: Printer,
) -> Result<()> {
    if out.json && output.is_none() {
        bail!("an extract is many JSON values, so --json needs --output");
    }
    read.check()?;
    if let Some(path) = output.as_ref().filter(|path| !is_replaceable(path)) {
        bail!("{} exists and is not an extract, so it is left alone", path.display());
    }
    let native_interval = Config::load(&global.config)?.hadoop_interval().0;
    let (inputs, spool) = (Input::find(&paths)?, Spool::default());
    let bar = progress_bar(&inputs)?;
    let context =
        ingest::ReadContext { options: &read, native_interval, progress: &|bytes| bar.inc(bytes) };
    let logs = ingest::read(inputs, context, &spool);
    drop(bar);
    let problems: Vec<_> = logs.iter().flat_map(LogReport::problems).collect();
    warn_of(&problems, &logs.iter().flat_map(LogReport::warnings).collect::<Vec<_>>());

    let Some(path) = output else {
        let mut stdout = BufWriter::new(std::io::stdout().lock());
        let written =
            ingest::write_extract(&logs, &spool, &mut stdout).and_then(|_| stdout.flush());
        return written.map_err(Closed::or_other);
    };
    // It appears whole or not at all, so that nobody imports half of it.
    let folder = std::path::absolute(&path)?.with_file_name("");
    let write = || -> Result<u64> {
        let file = tempfile::Builder::new().permissions(ordinary()).tempfile_in(&folder)?;
        let mut gzip = BufWriter::new(GzEncoder::new(file, Compression::default()));
        let found = ingest::write_extract(&logs, &spool, &mut gzip)?;
        gzip.into_inner().map_err(std::io::Error::from)?.finish()?.persist(&path)?;
        Ok(found)
    };
    let found = write().with_context(|| format!("cannot write {}", path.display()))?;
    let skipped: u64 = logs.iter().map(LogReport::all_skipped).sum();
    out.one(&json!({"found": found, "skipped": skipped}), |_| {
        format!("Found {found} jobs or parts of jobs; {skipped} skipped.")
    })
}

/// The new file takes the place of whatever has the name, even a log, a link or a device.
fn is_replaceable(path: &Path) -> bool {
    let head = || {
        let mut head = String::new();
        GzDecoder::new(File::open(path)?).take(HEAD.len() as u64).read_to_string(&mut head)?;
        std::io::Result::Ok(head)
    };
    path.symlink_metadata().ok().is_none_or(|old| {
        old.is_file() && (old.len() == 0 || head().is_ok_and(|head| HEAD.starts_with(&head)))
    })
}

/// Those of any new file, where a temporary one would be private.
fn ordinary() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o666)
}

//! A command that prints a log, such as sacct. Each poll asks it for the time since an earlier one.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration as Wait, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::Imports;
use crate::api::sources::SourceView;
use crate::ingest::Input;
use crate::model::Millis;
use crate::model::time::{Duration, SECOND, Timestamp, whole_seconds};
use crate::service::SourceSettings;
use crate::service::sources::{LoggedTime, Poll};

const MAX_OUTPUT_BYTES: u64 = 8 << 30;
/// How much of the end of its standard error is looked at.
const COMPLAINT_BYTES: u64 = 1000;

#[derive(Default)]
pub(super) struct PolledCommand {
    /// When recent successful polls began, oldest first.
    successes: VecDeque<Millis>,
}

impl PolledCommand {
    pub fn poll(
        &mut self,
        settings: &SourceSettings,
        before: &SourceView,
        imports: &mut Imports,
    ) -> Result<Poll> {
        let at = before.now;
        let since = self.since(settings, before);
        let words: Vec<_> = settings.command.iter().map(|word| fill(word, since, at.0)).collect();
        let failed = |error| Ok(Poll { at, error: Some(error), ..Poll::default() });
        let (output, mut complaints) = (NamedTempFile::new()?, tempfile::tempfile()?);
        let ran = run(&words, settings.timeout(), output.as_file(), &complaints);
        imports.warnings.extend(last_line(&mut complaints).map(|line| format!("it said: {line}")));
        if let Err(error) = ran {
            return failed(format!("{error:#}"));
        }
        let mut logged = None;
        if !is_blank(output.reopen()?)? {
            let imported =
                imports.send(vec![Input::file("the command's output", output.path())])?;
            if let Some(problem) = imported.report.reasons.first().filter(|_| imported.refused > 0)
            {
                return failed(problem.to_string());
            }
            logged = imported.covers;
        }
        let first_job = logged.map_or(at, |logged| logged.from);
        let from = match before.heard {
            // Its records may not go back as far as it was asked.
            None => first_job.max(Timestamp(since)),
            Some(_) if words != settings.command => Timestamp(since),
            // It was not told a time, so it may have forgotten what happened in an outage.
            Some(heard) if !before.quiet => heard.min(first_job),
            Some(_) => first_job,
        };
        let shows_running = logged.is_some_and(|logged| logged.shows_running);
        let covered = Some(LoggedTime { from, to: at, shows_running });
        Ok(Poll { at, heard: true, covered, error: None })
    }

    /// The overlap before the last success that is itself an overlap old. After an outage, records
    /// from all of it may still be on their way, so it is asked about again for that long.
    fn since(&mut self, settings: &SourceSettings, before: &SourceView) -> Millis {
        let now = before.now.0;
        let Some(Timestamp(heard)) = before.heard else {
            self.successes.clear();
            return (now - settings.history()).max(0);
        };
        self.successes.retain(|at| *at < heard);
        self.successes.push_back(heard);
        while self.successes.get(1).is_some_and(|next| *next <= heard - settings.overlap()) {
            self.successes.pop_front();
        }
        (self.successes[0].min(now) - settings.overlap()).max(0)
    }
}

/// Puts the time to ask from into an argument.
fn fill(word: &str, since: Millis, now: Millis) -> String {
    let since = whole_seconds(since);
    word.replace("{since}", &Timestamp(since).to_string())
        .replace("{since_ms}", &since.to_string())
        .replace("{seconds}", &((now - since) / SECOND + 1).to_string())
}

/// Its errors name the program alone, since an argument may be a secret.
fn run(words: &[String], timeout: Millis, output: &File, complaints: &File) -> Result<()> {
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let mut child = (Command::new(program).args(arguments))
        .env_remove("SKYLINE_TOKEN")
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(complaints.try_clone()?)
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run {program}"))?;
    let started = Instant::now();
    let bytes = |file: &File| file.metadata().map_or(0, |found| found.len());
    let reason = loop {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => bail!("{program} failed ({status})"),
            None if started.elapsed() > Wait::from_millis(timeout.unsigned_abs()) => {
                break anyhow!("{program} did not finish within {}", Duration(timeout));
            }
            None if bytes(output) + bytes(complaints) > MAX_OUTPUT_BYTES => {
                break anyhow!("{program} printed more than {} GiB", MAX_OUTPUT_BYTES >> 30);
            }
            None => std::thread::sleep(Wait::from_millis(10)),
        }
    };
    _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
    // A process that is stuck on a dead disk may take any time to go.
    std::thread::spawn(move || child.wait());
    Err(reason)
}

fn is_blank(file: File) -> std::io::Result<bool> {
    let mut bytes = std::io::BufReader::new(file).bytes();
    let other = bytes.find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
    Ok(other.transpose()?.is_none())
}

fn last_line(file: &mut File) -> Option<String> {
    let start = file.metadata().ok()?.len().saturating_sub(COMPLAINT_BYTES);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut end = Vec::new();
    file.take(COMPLAINT_BYTES).read_to_end(&mut end).ok()?;
    String::from_utf8_lossy(&end).lines().rfind(|line| !line.trim().is_empty()).map(String::from)
}

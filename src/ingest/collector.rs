//! Collects what a reader finds in one log, and what it could not read.

use std::io;

use super::codec;
use super::error::{SkippedLine, UnreadableLog};
use super::finding::{Finding, FoundJob};
use super::fragment::Fragment;
use super::records::FindingRecord;
use super::report::{LogProblem, LogReport};
use super::settings::ReaderSettings;
use super::spool::Spool;
use crate::model::{Job, RunId, check_name};

/// A log's skipped lines are all counted, but only this many are described.
const DESCRIBED_PER_LOG: usize = 100;
const CHUNK_BYTES: usize = 64 * 1024;

/// Takes what a reader finds in one log.
pub(super) struct Findings<'a> {
    /// The line that is being read.
    pub line: u64,
    /// What the log is, as in "a CSV".
    pub description: &'static str,
    /// A log with no jobs in it is refused, unless its reader sets this.
    pub may_be_empty: bool,
    settings: &'a ReaderSettings,
    spool: &'a Spool,
    chunk: Vec<u8>,
    spool_error: Option<io::Error>,
    report: LogReport,
}

impl<'a> Findings<'a> {
    pub fn new(file: String, settings: &'a ReaderSettings, spool: &'a Spool) -> Self {
        let report = LogReport { file, ..LogReport::default() };
        Self {
            line: 0,
            description: "a log",
            may_be_empty: false,
            settings,
            spool,
            chunk: Vec::new(),
            spool_error: None,
            report,
        }
    }

    /// A job whose pipeline and run the log names.
    pub fn job_in_run(&mut self, run: RunId, job: Job) -> Result<(), SkippedLine> {
        self.record(FoundJob { run: Some(run), excluded: None, job })
    }

    pub fn record(&mut self, mut record: FoundJob) -> Result<(), SkippedLine> {
        check_name("job", &record.job.id).map_err(SkippedLine::new)?;
        record.job.timezone = record.job.timezone.or_else(|| self.settings.timezone.clone());
        self.push(Finding::Whole(Box::new(record)));
        Ok(())
    }

    /// A job that its cluster knows by `key`, which is unique there.
    pub fn job(&mut self, key: &str, mut job: Job) -> Result<(), SkippedLine> {
        job.cluster =
            self.settings.cluster.clone().or(job.cluster).filter(|cluster| cluster != "default");
        job.identity = Some(identity(job.cluster.as_deref(), key));
        self.record(FoundJob { run: None, excluded: None, job })
    }

    pub fn fragment(&mut self, key: &str, mut fragment: Fragment) {
        fragment.set_zone(&self.settings.timezone);
        let cluster = self.settings.cluster.clone().filter(|cluster| cluster != "default");
        self.push(Finding::Part { identity: identity(cluster.as_deref(), key), cluster, fragment });
    }

    /// Reports that the current line was left out.
    pub fn skip(&mut self, reason: impl Into<SkippedLine>) {
        self.report.skipped += 1;
        if self.report.reasons.len() < DESCRIBED_PER_LOG {
            let (file, line) = (self.report.file.clone(), Some(self.line).filter(|line| *line > 0));
            self.report.reasons.push(LogProblem { file, line, reason: reason.into().to_string() });
        }
    }

    /// Counts lines that an earlier reading left out.
    pub fn skip_unseen(&mut self, lines: u64) {
        self.report.skipped += lines;
    }

    /// Reports something about the whole log, once.
    pub fn warn(&mut self, warning: impl Into<String>) {
        if self.report.warnings.len() < DESCRIBED_PER_LOG {
            self.report.warnings.insert(warning.into());
        }
    }

    /// Reports that the stream failed. What came before stands, unless a size limit was passed.
    pub fn broke_off(&mut self, error: io::Error) -> Result<(), UnreadableLog> {
        if codec::is_over_limit(&error) {
            return Err(error.into());
        }
        self.line += 1;
        self.skip(format!("the file is cut off or damaged from here on ({error})"));
        Ok(())
    }

    pub fn finish(mut self, outcome: Result<(), UnreadableLog>) -> LogReport {
        self.flush();
        let mut report = self.report;
        report.reasons.sort_by_key(|problem| problem.line);
        let nothing = || {
            let format = self.description;
            match report.reasons.first() {
                Some(LogProblem { line: Some(line), reason, .. }) => {
                    format!("nothing in it could be read as {format}; line {line}: {reason}")
                }
                Some(LogProblem { reason, .. }) => reason.clone(),
                None => format!("it is {format} with no jobs in it"),
            }
        };
        let has_no_jobs = outcome.is_ok()
            && self.spool_error.is_none()
            && report.reasons.iter().all(LogProblem::is_waiting_job);
        let refused = match (outcome, self.spool_error) {
            (Err(refused), _) => Some(refused.to_string()),
            (_, Some(error)) => Some(format!("a temporary file could not be written: {error}")),
            _ if self.may_be_empty => None,
            _ => report.chunks.is_empty().then(nothing),
        };
        match refused {
            Some(_) => {
                LogReport { file: report.file, refused, has_no_jobs, ..LogReport::default() }
            }
            None => report,
        }
    }

    pub fn push(&mut self, finding: Finding) {
        if let Err(error) = serde_json::to_writer(&mut self.chunk, &FindingRecord::from(finding)) {
            self.spool_error = Some(error.into());
        }
        if self.chunk.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if !self.chunk.is_empty() {
            match self.spool.append(&self.chunk) {
                Ok(place) => self.report.chunks.push(place),
                Err(error) => self.spool_error = Some(error),
            }
            self.chunk.clear();
        }
    }
}

/// A key holds no space, so the last space always ends the cluster's name.
fn identity(cluster: Option<&str>, key: &str) -> String {
    format!("{} {}", cluster.unwrap_or("default"), key.replace(' ', "_"))
}

//! What readers find in a log, and the spool where it waits for the store.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;
use utoipa::ToSchema;

use super::formats::{Format, spark, yarn_application};
use super::{Refused, codec};
use crate::model::{Job, JobError, RunId, Source, check_name};

/// A log's skipped lines are all counted, but only this many are described.
const DESCRIBED_PER_LOG: usize = 100;
const CHUNK_BYTES: usize = 64 * 1024;
const SPOOL_MEMORY_BYTES: usize = 8 << 20;

/// A job as one log tells it. It has an identity, a run, or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Its pipeline and run, where the log names them.
    pub run: Option<RunId>,
    /// Whether that run is left out of estimates, where the log says.
    pub excluded: Option<bool>,
    pub job: Job,
}

/// Part of a job whose other parts may be in other files, or in a later import.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fragment {
    Yarn(Box<yarn_application::Application>),
    SparkAttempts(BTreeMap<String, Job>),
}

impl Fragment {
    pub fn source(&self) -> Source {
        match self {
            Self::Yarn(application) => application.source,
            Self::SparkAttempts(_) => Source::Spark,
        }
    }

    /// Adds what `other` knows. Neither the order of parts nor repeats make a difference.
    pub fn absorb(&mut self, other: Self) {
        match (self, other) {
            (Self::Yarn(ours), Self::Yarn(theirs)) => ours.absorb(*theirs),
            (Self::SparkAttempts(ours), Self::SparkAttempts(theirs)) => spark::absorb(ours, theirs),
            _ => {}
        }
    }

    pub fn to_job(&self) -> Result<Job, JobError> {
        match self {
            Self::Yarn(application) => application.to_job(),
            Self::SparkAttempts(attempts) => spark::sum(attempts),
        }
    }
}

/// Extracts hold these, so their JSON must stay readable.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    Whole(Box<Record>),
    Part { identity: String, cluster: Option<String>, fragment: Fragment },
}

/// Something that was not imported, or that deserves a look.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Flaw {
    pub file: String,
    /// Counted from 1. Null where the whole file is meant.
    pub line: Option<u64>,
    pub reason: String,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file, self.reason),
            None => write!(f, "{}: {}", self.file, self.reason),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct LogReport {
    pub file: String,
    /// Why nothing was taken from it, if nothing was.
    pub refused: Option<String>,
    pub skipped: u64,
    pub reasons: Vec<Flaw>,
    pub warnings: BTreeSet<String>,
    /// Where its findings lie in the spool.
    chunks: Vec<(u64, usize)>,
}

impl LogReport {
    /// Its lines that were skipped, or itself.
    pub fn all_skipped(&self) -> u64 {
        self.skipped + u64::from(self.refused.is_some())
    }

    /// Why they were.
    pub fn problems(&self) -> impl Iterator<Item = Flaw> {
        self.refused.iter().map(|reason| self.about(reason)).chain(self.reasons.iter().cloned())
    }

    pub fn warnings(&self) -> impl Iterator<Item = Flaw> {
        self.warnings.iter().map(|warning| self.about(warning))
    }

    pub fn about(&self, reason: &str) -> Flaw {
        Flaw { file: self.file.clone(), line: None, reason: reason.into() }
    }
}

/// The findings of one import: in memory while they are few, and then in a temporary file.
pub(crate) struct Spool(Mutex<SpooledTempFile>);

impl Default for Spool {
    fn default() -> Self {
        Self(Mutex::new(SpooledTempFile::new(SPOOL_MEMORY_BYTES)))
    }
}

impl Spool {
    fn append(&self, chunk: &[u8]) -> io::Result<(u64, usize)> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(chunk).map(|()| (offset, chunk.len()))
    }

    /// A log's findings, in batches.
    pub fn findings(&self, report: &LogReport) -> impl Iterator<Item = io::Result<Vec<Finding>>> {
        report.chunks.iter().map(|&(offset, length)| {
            let mut chunk = vec![0; length];
            let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut chunk)?;
            let chunk = str::from_utf8(&chunk).map_err(io::Error::other)?;
            Ok(serde_json::Deserializer::from_str(chunk).into_iter().collect::<Result<_, _>>()?)
        })
    }
}

/// Takes what a reader finds in one log.
pub(super) struct Findings<'a> {
    /// The line that is being read.
    pub line: u64,
    pub format: Option<Format>,
    cluster: Option<String>,
    spool: &'a Spool,
    chunk: Vec<u8>,
    spool_error: Option<io::Error>,
    report: LogReport,
}

impl<'a> Findings<'a> {
    pub fn new(file: String, cluster: Option<String>, spool: &'a Spool) -> Self {
        let report = LogReport { file, ..LogReport::default() };
        Self { line: 0, format: None, cluster, spool, chunk: Vec::new(), spool_error: None, report }
    }

    /// A job whose pipeline and run the log names.
    pub fn placed(&mut self, run: RunId, job: Job) -> Result<(), String> {
        self.record(Record { run: Some(run), excluded: None, job })
    }

    pub fn record(&mut self, record: Record) -> Result<(), String> {
        check_name("job", &record.job.id)?;
        self.push(&Finding::Whole(Box::new(record)));
        Ok(())
    }

    /// A job that its cluster knows by `key`, which is unique there.
    pub fn job(&mut self, key: &str, mut job: Job) -> Result<(), String> {
        job.cluster = self.cluster.clone().or(job.cluster).filter(|cluster| cluster != "default");
        job.identity = Some(identity(job.cluster.as_deref(), key));
        self.record(Record { run: None, excluded: None, job })
    }

    pub fn fragment(&mut self, key: &str, fragment: Fragment) {
        let cluster = self.cluster.clone().filter(|cluster| cluster != "default");
        self.push(&Finding::Part {
            identity: identity(cluster.as_deref(), key),
            cluster,
            fragment,
        });
    }

    /// Reports that the current line was left out.
    pub fn skip(&mut self, reason: String) {
        self.report.skipped += 1;
        if self.report.reasons.len() < DESCRIBED_PER_LOG {
            let (file, line) = (self.report.file.clone(), Some(self.line).filter(|line| *line > 0));
            self.report.reasons.push(Flaw { file, line, reason });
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

    /// Damage keeps what came before it. Passing a limit refuses the log.
    pub fn broke_off(&mut self, error: io::Error) -> Result<(), Refused> {
        if codec::is_over_limit(&error) {
            return Err(error.into());
        }
        self.line += 1;
        self.skip(format!("the file is cut off or damaged from here on ({error})"));
        Ok(())
    }

    pub fn finish(mut self, outcome: Result<(), Refused>) -> LogReport {
        self.flush();
        let mut report = self.report;
        report.reasons.sort_by_key(|problem| problem.line);
        let nothing = || {
            let format = self.format.map_or("a log", Format::description);
            match report.reasons.first() {
                Some(Flaw { line: Some(line), reason, .. }) => {
                    format!("nothing in it could be read as {format}; line {line}: {reason}")
                }
                Some(Flaw { reason, .. }) => reason.clone(),
                None => format!("it is {format} with no jobs in it"),
            }
        };
        let refused = match (outcome, self.spool_error) {
            (Err(refused), _) => Some(refused.to_string()),
            (_, Some(error)) => Some(format!("a temporary file could not be written: {error}")),
            // One of many extracts may well hold only what was skipped.
            _ if self.format == Some(Format::Extract) => None,
            _ => report.chunks.is_empty().then(nothing),
        };
        match refused {
            Some(_) => LogReport { file: report.file, refused, ..LogReport::default() },
            None => report,
        }
    }

    pub fn push(&mut self, finding: &Finding) {
        if let Err(error) = serde_json::to_writer(&mut self.chunk, finding) {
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

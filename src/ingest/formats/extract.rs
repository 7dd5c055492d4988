//! What `skyline extract` writes: the findings of other readers, as JSON, one to a line.
//!
//! There is no header, so extracts may be joined or split at any line. Each line names its version,
//! and holds a job, a part of one, or something that was skipped.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::finding::{Finding, FoundJob};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::fragment::Fragment;
use crate::ingest::lines;
use crate::ingest::records::FindingRecord;
use crate::ingest::report::{LogProblem, LogReport};
use crate::ingest::settings::ReaderSettings;
use crate::ingest::spool::Spool;
use crate::model::time::INSTANTS;
use crate::model::{JobError, RunId, check_name};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct ExtractLine<T> {
    skyline_extract: u32,
    entry: T,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ExtractEntry {
    Found(FindingRecord),
    Skipped(ProblemRecord),
    /// How many lines were skipped beyond those that are described.
    Undescribed(u32),
    Warning(ProblemRecord),
}

#[derive(Serialize, Deserialize)]
struct ProblemRecord {
    file: String,
    line: Option<u64>,
    reason: String,
}

impl ProblemRecord {
    fn new(LogProblem { file, line, reason }: LogProblem) -> Self {
        Self { file, line, reason }
    }

    fn message(self) -> String {
        LogProblem { file: self.file, line: self.line, reason: self.reason }.to_string()
    }
}

/// Returns how many jobs and parts of jobs there were.
pub(crate) fn write(logs: &[LogReport], spool: &Spool, out: &mut dyn Write) -> io::Result<u64> {
    let mut found = 0;
    let mut put = |entry: ExtractEntry| {
        found += u64::from(matches!(entry, ExtractEntry::Found(_)));
        serde_json::to_writer(&mut *out, &ExtractLine { skyline_extract: VERSION, entry })?;
        out.write_all(b"\n")
    };
    for log in logs {
        for batch in spool.findings(log) {
            batch?
                .into_iter()
                .map(|finding| ExtractEntry::Found(finding.into()))
                .try_for_each(&mut put)?;
        }
        let undescribed = (log.skipped - log.reasons.len() as u64).try_into().unwrap_or(u32::MAX);
        (log.problems().map(ProblemRecord::new).map(ExtractEntry::Skipped))
            .chain((undescribed > 0).then_some(ExtractEntry::Undescribed(undescribed)))
            .chain(log.warnings().map(ProblemRecord::new).map(ExtractEntry::Warning))
            .try_for_each(&mut put)?;
    }
    Ok(found)
}

pub(super) const FORMAT: LogFormat = LogFormat::new(
    "extract",
    "an extract",
    Recognition::Signature(r#"\A \s* \{ \s* "skyline_extract" "#),
    Exactness::UNKNOWN,
    read,
);

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    // One of many extracts may well hold only what was skipped.
    findings.may_be_empty = true;
    if *log.settings != ReaderSettings::default() {
        findings.warn(
            "the options for reading logs do not apply to an extract; give them to `extract`"
                .to_owned(),
        );
    }
    lines::each(log.stream, findings, |line, findings| {
        let wrong = |error| format!("the line is not as `skyline extract` writes it: {error}");
        let ExtractLine::<&serde_json::value::RawValue> { skyline_extract: version, entry } =
            serde_json::from_slice(line).map_err(wrong)?;
        if version != VERSION {
            return Err(format!("it is an extract of version {version}; upgrade Skyline").into());
        }
        match serde_json::from_str(entry.get()).map_err(wrong)? {
            ExtractEntry::Found(record) => findings.push(checked(record.into())?),
            ExtractEntry::Skipped(problem) => return Err(problem.message().into()),
            ExtractEntry::Undescribed(lines) => findings.skip_unseen(lines.into()),
            ExtractEntry::Warning(problem) => findings.warn(problem.message()),
        }
        Ok(())
    })
}

/// Anyone can edit a file, so it is held to what a reader could have found.
fn checked(finding: Finding) -> Result<Finding, SkippedLine> {
    match finding {
        Finding::Whole(found) => {
            let FoundJob { run, excluded, job } = *found;
            let run = run.map(|id| RunId::new(id.pipeline, id.run));
            let run = run.transpose().map_err(SkippedLine::new)?;
            if run.is_none() && job.identity.is_none() {
                return Err("the job has neither a run nor an identity".into());
            }
            check_name("job", &job.id).map_err(SkippedLine::new)?;
            Ok(Finding::Whole(Box::new(FoundJob { run, excluded, job: job.checked()? })))
        }
        Finding::Part { identity, cluster, fragment } => {
            Ok(Finding::Part { identity, cluster, fragment: checked_fragment(fragment)? })
        }
    }
}

fn checked_fragment(fragment: Fragment) -> Result<Fragment, SkippedLine> {
    match fragment {
        Fragment::Yarn(application)
            if !application.times().all(|at| at.abs_diff(0) <= 2 * *INSTANTS.end() as u64) =>
        {
            Err(JobError::Time.into())
        }
        Fragment::Attempts(attempts) if attempts.is_empty() => Err("it has no attempts".into()),
        Fragment::Attempts(attempts) => {
            let checked = attempts.into_iter().map(|(id, job)| Ok((id, job.checked()?)));
            checked.collect::<Result<_, _>>().map(Fragment::Attempts)
        }
        yarn => Ok(yarn),
    }
}

//! What `skyline extract` writes: the findings of other readers, as JSON, one to a line.
//!
//! There is no header, so extracts may be joined or split at any line. Each line names its version,
//! and holds a job, a part of one, or something that was skipped.

use std::io::{self, BufRead, Write};

use serde::{Deserialize, Serialize};

use crate::ingest::findings::{Finding, Findings, Flaw, Fragment, LogReport, Record, Spool};
use crate::ingest::{ReadOptions, Refused, lines};
use crate::model::time::INSTANTS;
use crate::model::{Job, RunId};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Line<T> {
    skyline_extract: u32,
    entry: T,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Found(Finding),
    Skipped(Flaw),
    /// How many lines were skipped beyond those that are described.
    Undescribed(u32),
    Warning(Flaw),
}

/// Returns how many jobs and parts of jobs there were.
pub(crate) fn write(logs: &[LogReport], spool: &Spool, out: &mut dyn Write) -> io::Result<u64> {
    let mut found = 0;
    let mut put = |entry: Entry| {
        found += u64::from(matches!(entry, Entry::Found(_)));
        serde_json::to_writer(&mut *out, &Line { skyline_extract: VERSION, entry })?;
        out.write_all(b"\n")
    };
    for log in logs {
        for batch in spool.findings(log) {
            batch?.into_iter().map(Entry::Found).try_for_each(&mut put)?;
        }
        let undescribed = (log.skipped - log.reasons.len() as u64).try_into().unwrap_or(u32::MAX);
        (log.problems().map(Entry::Skipped))
            .chain((undescribed > 0).then_some(Entry::Undescribed(undescribed)))
            .chain(log.warnings().map(Entry::Warning))
            .try_for_each(&mut put)?;
    }
    Ok(found)
}

pub(super) fn read(
    stream: &mut dyn BufRead,
    options: &ReadOptions,
    findings: &mut Findings,
) -> Result<(), Refused> {
    if *options != (ReadOptions { format: options.format, ..ReadOptions::default() }) {
        findings.warn(
            "the options for reading logs do not apply to an extract; give them to `extract`"
                .to_owned(),
        );
    }
    lines::each(stream, findings, |line, findings| {
        let wrong = |error| format!("the line is not as `skyline extract` writes it: {error}");
        let Line::<&serde_json::value::RawValue> { skyline_extract: version, entry } =
            serde_json::from_slice(line).map_err(wrong)?;
        if version != VERSION {
            return Err(format!("it is an extract of version {version}; upgrade Skyline"));
        }
        match serde_json::from_str(entry.get()).map_err(wrong)? {
            Entry::Found(Finding::Whole(record)) => findings.record(checked(*record)?)?,
            Entry::Found(Finding::Part { identity, cluster, fragment }) => {
                findings.push(&Finding::Part { identity, cluster, fragment: sound(fragment)? });
            }
            Entry::Skipped(problem) => return Err(problem.to_string()),
            Entry::Undescribed(lines) => findings.skip_unseen(lines.into()),
            Entry::Warning(problem) => findings.warn(problem.to_string()),
        }
        Ok(())
    })
}

/// Anyone can edit a file, so it is held to what a reader could have found.
fn checked(Record { run, excluded, job }: Record) -> Result<Record, String> {
    let run = run.map(|id| RunId::new(id.pipeline, id.run)).transpose()?;
    if run.is_none() && job.identity.is_none() {
        return Err("the job has neither a run nor an identity".into());
    }
    Ok(Record { run, excluded, job: job.checked().map_err(|error| error.to_string())? })
}

fn sound(fragment: Fragment) -> Result<Fragment, String> {
    match fragment {
        Fragment::Yarn(application)
            if !application.times().all(|at| at.abs_diff(0) <= 2 * *INSTANTS.end() as u64) =>
        {
            Err("a time is outside the years 1970 to 8999".into())
        }
        Fragment::SparkAttempts(attempts) if attempts.is_empty() => {
            Err("it has no attempts".into())
        }
        Fragment::SparkAttempts(attempts) => {
            let checked =
                attempts.into_iter().map(|(number, job)| Ok((number, Job::checked(job)?)));
            let attempts: Result<_, crate::model::JobError> = checked.collect();
            attempts.map(Fragment::SparkAttempts).map_err(|error| error.to_string())
        }
        yarn => Ok(yarn),
    }
}

//! Brings together the rows of each job, wherever in the file they are.
//!
//! The rows wait in a temporary file. Memory holds only 16 bytes for each: a hash of its job's
//! name, its line, and its offset in that file. Sorting those puts the rows of a job side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;

use serde::{Deserialize, Serialize};

use crate::ingest::collector::Findings;
use crate::ingest::error::SkippedLine;
use crate::ingest::scratch::ScratchWriter;
use crate::model::{
    Attempt, Cause, Job, JobError, MeasuredUse, Millis, Resources, RunId, Source, Span, Status,
};

/// One group of equal containers. Its keys are short because each row is written with them.
#[derive(Serialize, Deserialize)]
pub(super) struct CsvRow {
    #[serde(rename = "l")]
    pub line: u64,
    /// Its pipeline, run and job.
    #[serde(rename = "j")]
    pub job: [String; 3],
    /// Its submission, start and end.
    #[serde(rename = "t")]
    pub times: [Millis; 3],
    /// How many containers, and their size.
    #[serde(rename = "c")]
    pub containers: (u64, Resources),
    #[serde(rename = "e")]
    pub ending: (Status, Option<Cause>),
    /// The peak MB of one container, and the CPU milliseconds of all.
    #[serde(rename = "u", default, skip_serializing_if = "is_unmeasured")]
    pub used: [Option<u64>; 2],
    /// The steps that it waits for, if the file has that column.
    #[serde(rename = "a", default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Vec<String>>,
    #[serde(rename = "g")]
    pub gang: bool,
    #[serde(rename = "i")]
    pub input_bytes: Option<f64>,
    /// Its name, user and queue.
    #[serde(rename = "n")]
    pub labels: [Option<String>; 3],
}

fn is_unmeasured(used: &[Option<u64>; 2]) -> bool {
    *used == [None; 2]
}

pub(super) struct CsvJobs {
    rows: ScratchWriter,
    /// For each row, the hash of its job, its line and its offset.
    index: Vec<(u32, u32, u64)>,
}

impl CsvJobs {
    pub fn new() -> Self {
        Self { rows: ScratchWriter::new(), index: Vec::new() }
    }

    pub fn add(&mut self, row: &CsvRow) {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&row.job);
        self.index.push((hash as u32, row.line as u32, self.rows.push(row)));
    }

    /// Reports each job, in the order of their first rows.
    pub fn report(self, source: &Source, findings: &mut Findings) -> io::Result<()> {
        let (mut rows, mut index) = (self.rows.into_reader()?, self.index);
        index.sort_unstable();
        // Each hash gives way to the line of its first row.
        for same_hash in index.chunk_by_mut(|a, b| a.0 == b.0) {
            let first = same_hash[0].1;
            same_hash.iter_mut().for_each(|(key, ..)| *key = first);
        }
        index.sort_unstable();
        for same_hash in index.chunk_by(|a, b| a.0 == b.0) {
            // Two jobs may share a hash.
            let mut jobs = BTreeMap::<_, Vec<CsvRow>>::new();
            for (.., offset) in same_hash {
                let mut row: CsvRow = rows.get(*offset)?;
                jobs.entry(std::mem::take(&mut row.job)).or_default().push(row);
            }
            for ([pipeline, run, id], rows) in jobs {
                findings.line = rows[0].line;
                let job = job_of(rows).map(|job| Job { id, source: source.clone(), ..job });
                let job = job.map_err(SkippedLine::from);
                if let Err(reason) =
                    job.and_then(|job| findings.job_in_run(RunId { pipeline, run }, job))
                {
                    findings.skip(reason);
                }
            }
        }
        Ok(())
    }
}

/// The rows that start once all that failed have ended, and have not failed themselves, are a retry.
fn job_of(mut rows: Vec<CsvRow>) -> Result<Job, JobError> {
    let has_failed = |row: &CsvRow| matches!(row.ending.0, Status::Failed | Status::Killed);
    let failure_ms = rows.iter().filter(|row| has_failed(row)).map(|row| row.times[2]).max();
    let is_retry =
        |row: &mut CsvRow| !has_failed(row) && failure_ms.is_some_and(|at| at <= row.times[1]);
    let retry: Vec<_> = rows.extract_if(.., is_retry).collect();
    let attempt = |rows: Vec<CsvRow>| {
        let (mut job, mut spans) = (Job { submit_ms: Millis::MAX, ..Job::default() }, Vec::new());
        rows.into_iter().for_each(|row| row.add_to(&mut job, &mut spans));
        job.holding(spans)
    };
    if retry.is_empty() { attempt(rows) } else { attempt(rows)?.retried_as(attempt(retry)?) }
}

impl CsvRow {
    fn add_use_to(&self, all: &mut Vec<MeasuredUse>) {
        let ([_, start, end], (count, size), [peak_mb, cpu_ms]) =
            (self.times, &self.containers, self.used);
        let out_of_memory = self.ending.1 == Some(Cause::OutOfMemory);
        if is_unmeasured(&self.used) && !out_of_memory {
            return;
        }
        // In order of size, so that the order of rows does not matter.
        let place = all.binary_search_by(|used| used.size.cmp(size)).unwrap_or_else(|place| {
            all.insert(place, MeasuredUse { size: size.clone(), ..MeasuredUse::default() });
            place
        });
        let used = &mut all[place];
        used.peak_memory_mb = used.peak_memory_mb.max(peak_mb);
        used.out_of_memory |= out_of_memory;
        if let Some(cpu_ms) = cpu_ms {
            used.cpu_ms = Some(cpu_ms.saturating_add(used.cpu_ms.unwrap_or(0)));
            let held_ms = (end - start).saturating_mul(*count as Millis);
            used.held_ms = Some(held_ms.saturating_add(used.held_ms.unwrap_or(0)));
        }
    }

    fn add_to(self, job: &mut Job, spans: &mut Vec<Span>) {
        self.add_use_to(&mut job.attempts.last.used);
        let ([submit, start, end], (count, size)) = (self.times, self.containers);
        spans.push(Span { when: start..end, size, count });
        job.submit_ms = job.submit_ms.min(submit);
        job.finish_ms = job.finish_ms.max(end);
        let (status, cause) = self.ending;
        let Attempt { status: worst, cause: first_cause, .. } = &mut job.attempts.last;
        (*worst, *first_cause) = (worst.worse(status), first_cause.or(cause));
        job.gang |= self.gang;
        if let Some(after) = self.after {
            let known = job.stated_after().into_iter().flatten();
            job.state_after(known.chain(after).collect::<BTreeSet<_>>());
        }
        job.input_bytes = job.input_bytes.into_iter().chain(self.input_bytes).reduce(f64::max);
        for (known, label) in
            [&mut job.name, &mut job.user, &mut job.queue].into_iter().zip(self.labels)
        {
            *known = known.take().or(label);
        }
    }
}

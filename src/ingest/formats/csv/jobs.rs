//! Brings together the rows of each job, wherever in the file they are.
//!
//! The rows wait in a temporary file. Memory holds only 16 bytes for each: a hash of its job's
//! name, its line, and its offset in that file. Sorting those puts the rows of a job side by side.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;

use serde::{Deserialize, Serialize};

use crate::ingest::collector::Findings;
use crate::ingest::error::SkippedLine;
use crate::ingest::scratch::ScratchWriter;
use crate::model::{Attempt, Cause, Job, Millis, Resources, RunId, Source, Span, Status};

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
    #[serde(rename = "g")]
    pub gang: bool,
    #[serde(rename = "i")]
    pub input_bytes: Option<f64>,
    /// Its name, user and queue.
    #[serde(rename = "n")]
    pub labels: [Option<String>; 3],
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
            let mut jobs = BTreeMap::new();
            for (.., offset) in same_hash {
                let mut row: CsvRow = rows.get(*offset)?;
                let (_, job, spans) =
                    jobs.entry(std::mem::take(&mut row.job)).or_insert_with(|| {
                        (row.line, Job { submit_ms: Millis::MAX, ..Job::default() }, Vec::new())
                    });
                row.add_to(job, spans);
            }
            for ([pipeline, run, id], (line, job, spans)) in jobs {
                findings.line = line;
                let job = Job { id, source: source.clone(), ..job }.holding(spans);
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

impl CsvRow {
    fn add_to(self, job: &mut Job, spans: &mut Vec<Span>) {
        let ([submit, start, end], (count, size)) = (self.times, self.containers);
        spans.push(Span { when: start..end, size, count });
        job.submit_ms = job.submit_ms.min(submit);
        job.finish_ms = job.finish_ms.max(end);
        let (status, cause) = self.ending;
        let Attempt { status: worst, cause: first_cause, .. } = &mut job.attempts.last;
        (*worst, *first_cause) = (worst.worse(status), first_cause.or(cause));
        job.gang |= self.gang;
        job.input_bytes = job.input_bytes.into_iter().chain(self.input_bytes).reduce(f64::max);
        for (known, label) in
            [&mut job.name, &mut job.user, &mut job.queue].into_iter().zip(self.labels)
        {
            *known = known.take().or(label);
        }
    }
}

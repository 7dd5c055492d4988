//! Reads real files through the whole of `ingest`.

mod batch;
mod csv;
mod damage;
mod hadoop;
mod mapreduce;
mod nextflow;
mod reimports;
mod requeues;
mod sacct_steps;
mod sacct_text;
mod slurm;
mod spark;
mod spark_clusters;
mod spark_use;

use std::io::Write;

use super::*;
use crate::model::time::SECOND;
use crate::model::{Cause, Job, Resource, Status};

fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn text(path: &str) -> String {
    String::from_utf8(fixture(path)).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[derive(Debug, Default)]
struct ReadOutcome {
    /// With the fragments of each job put together.
    jobs: Vec<Job>,
    /// `line: reason`
    skipped: Vec<String>,
    warnings: Vec<String>,
    refused: Vec<String>,
}

impl ReadOutcome {
    /// Its jobs, if nothing at all was left out.
    #[track_caller]
    fn clean(self) -> Vec<Job> {
        assert!(self.skipped.is_empty() && self.refused.is_empty(), "{self:?}");
        self.jobs
    }
}

fn read_files(files: &[(&str, &[u8])], options: &ReadOptions) -> ReadOutcome {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let inputs = files.iter().map(|(name, _)| Input::file(*name, folder.path().join(name)));
    let (spool, context) =
        (Spool::default(), ReadContext { options, native_interval: 5 * SECOND, progress: &|_| {} });
    let mut outcome = ReadOutcome::default();
    let mut fragments = std::collections::BTreeMap::<String, Fragment>::new();
    for log in read(inputs.collect(), context, &spool) {
        for finding in spool.findings(&log).flat_map(Result::unwrap) {
            match finding {
                Finding::Whole(record) => outcome.jobs.push(record.job),
                Finding::Part { identity, fragment, .. } => {
                    fragments.entry(identity).or_insert(fragment.clone()).absorb(fragment);
                }
            }
        }
        outcome
            .skipped
            .extend(log.reasons.iter().map(|p| format!("{}: {}", p.line.unwrap_or(0), p.reason)));
        outcome.warnings.extend(log.warnings);
        outcome.refused.extend(log.refused);
    }
    let mut pieced: Vec<_> = fragments
        .iter()
        .flat_map(|(identity, fragment)| {
            fragment.to_job().map(|job| Job { identity: Some(identity.clone()), ..job })
        })
        .collect();
    pieced.retain(|job| outcome.jobs.iter().all(|whole| whole.id != job.id));
    outcome.jobs.extend(pieced);
    outcome
}

fn read_one(bytes: impl AsRef<[u8]>) -> ReadOutcome {
    read_files(&[("log", bytes.as_ref())], &ReadOptions::default())
}

fn in_zone(zone: &str) -> ReadOptions {
    ReadOptions { timezone: zone.parse().ok(), ..ReadOptions::default() }
}

/// The jobs that some records of attempts form, in the order of their identities.
fn joined(records: impl IntoIterator<Item = Job>) -> Vec<Job> {
    let mut by_id = std::collections::BTreeMap::<String, Vec<Job>>::new();
    for record in records {
        let jobs = by_id.entry(identities_with_same_id(&record).unwrap().start).or_default();
        let (chains, _) = add_attempt(std::mem::take(jobs), record, OnTie::TakeNew);
        for chain in chains {
            match chain.to_job().unwrap() {
                (_, Some(Fragment::Attempts(attempts))) => jobs.extend(attempts.into_values()),
                (only, _) => jobs.push(only),
            }
        }
    }
    let chains = by_id.into_values().flat_map(|mut known| {
        let last = known.pop().unwrap();
        add_attempt(known, last, OnTie::TakeNew).0
    });
    chains.map(|chain| chain.to_job().unwrap().0).collect()
}

fn endings(job: &Job) -> Vec<(Status, Option<Cause>)> {
    job.attempts.iter().map(|attempt| (attempt.status, attempt.cause)).collect()
}

fn launch(job: &Job) -> Vec<String> {
    job.launch.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

fn mb_seconds(job: &Job) -> u128 {
    job.skyline(0).unwrap().area(&Resource::Memory) / 1000
}

/// Each container size, with the most that were held at once.
fn sizes(job: &Job) -> Vec<String> {
    job.containers.iter().map(|held| format!("{} x {}", held.counts.peak(), held.size)).collect()
}

fn place_alone(job: &Job) -> crate::model::RunId {
    crate::grouping::Rules::default().place(&[job.into()]).remove(0).run
}

//! Imports logs, replaces runs, and regroups jobs. Each lands whole or not at all.
//!
//! Logs are parsed first, into a spool, so the database is locked only while they are stored.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::bulk_work::{BulkWork, thread_pool};
use super::extent::{Covered, LogExtent};
use super::merge::{Effect, Merged, Merger};
use super::regrouping::{JobsMoved, Occasion, Regrouped, Regrouper};
use super::sources::{self, LoggedTime};
use super::{Caller, Config, Error, Result};
use crate::clock::Clock;
use crate::grouping::Rules;
use crate::ingest::{self, Input, LogProblem, LogReport, ReadContext, ReadOptions, Spool};
use crate::model::{Millis, RunId};
use crate::store::{HistoryEdit, Store, Tx};

/// The most entries in each list of a report. Its counts cover everything.
const LISTED: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct ImportOptions {
    pub read: ReadOptions,
    /// Added in front of the stored rules.
    pub rules: Vec<String>,
    pub dry_run: bool,
    /// The run that the logs' jobs replace.
    pub replace: Option<RunId>,
    /// The watched source that they come from. Its polls say what time is covered.
    pub source: Option<String>,
}

/// An import's report, with what a watcher needs besides.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Imported {
    #[serde(flatten)]
    pub report: ImportReport,
    /// Logs that could not be read at all. One that just has no jobs does not count.
    pub refused: usize,
    /// From the first of their jobs' ends to the last.
    pub covers: Option<LoggedTime>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct ImportReport {
    /// Nothing was stored.
    pub dry_run: bool,
    /// Jobs that are new.
    pub added: usize,
    /// Jobs that were completed, corrected, or taken from a more exact source.
    pub updated: usize,
    pub unchanged: usize,
    /// Lines that could not be read, and files with nothing readable.
    pub skipped: u64,
    /// Why they were skipped.
    pub reasons: Vec<LogProblem>,
    pub warnings: Vec<LogProblem>,
    /// Where the jobs went, those with the most runs first.
    pub pipelines: Vec<PipelineCount>,
    /// Jobs of earlier imports that belong elsewhere, in the light of these.
    #[serde(default)]
    pub regrouped: usize,
    /// Where those went, the most first.
    #[serde(default)]
    pub moves: Vec<JobsMoved>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct PipelineCount {
    pub pipeline: String,
    pub runs: usize,
    pub jobs: usize,
    /// The name of one of those jobs.
    pub example: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct RegroupReport {
    pub dry_run: bool,
    pub rules: Vec<String>,
    /// Jobs that changed their pipeline or run.
    pub moved: usize,
    /// Where they went.
    pub pipelines: Vec<PipelineCount>,
    /// The same with where they came from and why, the most first.
    #[serde(default)]
    pub moves: Vec<JobsMoved>,
    /// Jobs that would have moved, but whose pipeline is booked or pinned.
    #[serde(default)]
    pub kept: usize,
}

pub(crate) struct Importer {
    store: Arc<Store>,
    clock: Clock,
    parsers: ThreadPool,
    native_interval: Millis,
    bulk_work: Arc<BulkWork>,
    /// Only one at a time queues for the writer, so that other changes wait for no more than one.
    storing: Mutex<()>,
}

impl Importer {
    pub(super) fn new(
        store: Arc<Store>,
        config: &Config,
        clock: Clock,
        bulk_work: Arc<BulkWork>,
    ) -> Result<Self> {
        let native_interval = config.hadoop_interval().0;
        let (parsers, storing) = (thread_pool("parser")?, Mutex::default());
        Ok(Self { store, clock, parsers, native_interval, bulk_work, storing })
    }

    fn store<T>(&self, dry_run: bool, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let _turn = self.storing.lock().unwrap_or_else(PoisonError::into_inner);
        self.store.write_unless(dry_run, work)
    }

    pub fn import(
        &self,
        by: &Caller,
        inputs: Vec<Input>,
        options: &ImportOptions,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<ImportReport> {
        self.import_in_full(by, inputs, options, progress).map(|imported| imported.report)
    }

    pub fn import_in_full(
        &self,
        by: &Caller,
        inputs: Vec<Input>,
        options: &ImportOptions,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Imported> {
        Rules::new(&options.rules).map_err(Error::invalid)?;
        options.read.check().map_err(Error::invalid)?;
        let _under_way = self.bulk_work.begin();
        let files = match &inputs[..] {
            [only] => format!("{:?}", only.name),
            several => format!("{} files", several.len()),
        };
        let spool = Spool::default();
        let context =
            ReadContext { options: &options.read, native_interval: self.native_interval, progress };
        let mut logs = self.parsers.install(|| ingest::read(inputs, context, &spool));
        if options.source.is_some() {
            logs.retain(|log| !log.has_no_jobs);
        } else if logs.iter().all(|log| log.refused.is_some()) {
            return Err(unreadable(&logs));
        }
        // Replacing destroys the old run, so it takes nothing less than a clean read.
        let refuse = |flaw: Option<&LogProblem>| match flaw.filter(|_| options.replace.is_some()) {
            Some(flaw) => {
                Err(Error::Unreadable(format!("the run is unchanged, because of {flaw}")))
            }
            None => Ok(()),
        };
        refuse(logs.iter().flat_map(LogReport::problems).next().as_ref())?;

        let parsed_ms = self.clock.monotonic();
        let imported = self.store(options.dry_run, |tx| {
            let mut patterns = tx.rules()?;
            patterns.retain(|pattern| !options.rules.contains(pattern));
            patterns.splice(..0, options.rules.iter().cloned());
            let rules = Rules::new(&patterns).map_err(Error::invalid)?;
            let occasion =
                if options.rules.is_empty() { Occasion::Import } else { Occasion::ImportWithRules };
            let (mut report, mut regrouped, covered) = tx.edit_history(|history| {
                if occasion == Occasion::ImportWithRules {
                    history.set_rules(&patterns)?;
                    tx.audit(self.clock.now(), &by.did("regroup", format!("rules {patterns:?}")))?;
                }
                if let Some(run) = &options.replace {
                    history.clear_run(run)?;
                }
                merge_all(
                    history,
                    Regrouper::new(&rules, occasion),
                    options.replace.as_ref(),
                    &logs,
                    &spool,
                )
            })?;
            refuse(report.reasons.first())?;
            if options.read.timezone.is_none() && report.added > 0 {
                let warning = forgotten_zone(tx, &report.pipelines)?;
                report.warnings.extend(warning.map(|warning| logs[0].about(&warning)));
            }
            regrouped.keep_former_names(tx)?;
            let now = self.clock.now();
            if let Some(name) = &options.source {
                let source = sources::find(tx, name)?.id;
                covered.pipelines.iter().try_for_each(|(one, _)| tx.note_delivery(source, one))?;
                tx.audit_hourly(now, &by.did("poll", format!("source {name:?}")))?;
            } else {
                covered.save(tx, now)?;
                let change = match &options.replace {
                    Some(run) => by.did("replace-run", run.to_string()),
                    None => by.did(
                        "import",
                        format!("{files}: {} added, {} updated", report.added, report.updated),
                    ),
                };
                tx.audit(now, &change)?;
            }
            let moved = regrouped.moved();
            regrouped.moves.truncate(LISTED);
            let report = ImportReport {
                dry_run: options.dry_run,
                regrouped: moved,
                moves: regrouped.moves,
                ..report
            };
            let refused = logs.iter().filter(|log| log.refused.is_some()).count();
            Ok(Imported { report, refused, covers: covered.time })
        })?;
        let ImportReport { added, updated, skipped, dry_run, .. } = imported.report;
        // Most polls of a watched source find nothing new.
        if !dry_run && (options.source.is_none() || added + updated > 0) {
            tracing::info!(
                "imported {files}: {added} jobs added, {updated} updated, {skipped} lines skipped; \
                 stored in {} ms",
                self.clock.monotonic() - parsed_ms
            );
        }
        Ok(imported)
    }

    /// `rules` replace the stored ones.
    pub fn regroup(
        &self,
        by: &Caller,
        rules: Option<Vec<String>>,
        dry_run: bool,
    ) -> Result<RegroupReport> {
        self.store(dry_run, |tx| {
            let patterns = rules.map_or_else(|| tx.rules(), Ok)?;
            let rules = Rules::new(&patterns).map_err(Error::invalid)?;
            let mut tally = PipelineTally::default();
            let mut regrouped = tx.edit_history(|history| {
                history.set_rules(&patterns)?;
                let regrouper = Regrouper::new(&rules, Occasion::Request);
                regrouper.finish(history, &mut |row, run, name| tally.count(row, run, name))
            })?;
            regrouped.keep_former_names(tx)?;
            tx.audit(self.clock.now(), &by.did("regroup", format!("rules {patterns:?}")))?;
            let moved = regrouped.moved();
            regrouped.moves.truncate(LISTED);
            let Regrouped { moves, kept } = regrouped;
            Ok(RegroupReport {
                dry_run,
                rules: patterns,
                moved,
                pipelines: tally.largest(),
                moves,
                kept,
            })
        })
    }
}

/// A warning, if a pipeline's newest run was read without the zone that earlier ones were read in.
fn forgotten_zone(tx: &Tx, pipelines: &[PipelineCount]) -> Result<Option<String>> {
    for PipelineCount { pipeline, .. } in pipelines {
        if let Some(zone) = tx.timezone(pipeline)?
            && tx.timezone_of_newest(pipeline, 1)?.is_none()
        {
            return Ok(Some(format!(
                "earlier runs of {pipeline:?} were imported with --timezone {zone}; if these \
                 times are local too, import them again with it, since they were read as UTC"
            )));
        }
    }
    Ok(None)
}

fn unreadable(logs: &[LogReport]) -> Error {
    let causes: Vec<_> = logs
        .iter()
        .flat_map(LogReport::problems)
        .take(5)
        .map(|problem| problem.to_string())
        .collect();
    Error::Unreadable(match logs.len() {
        0 => "there are no files to import".into(),
        1 => causes.concat(),
        count => format!("none of the {count} files could be read. {}", causes.join(". ")),
    })
}

fn merge_all(
    history: &mut HistoryEdit,
    mut regrouper: Regrouper,
    replace: Option<&RunId>,
    logs: &[LogReport],
    spool: &Spool,
) -> Result<(ImportReport, Regrouped, Covered)> {
    let mut merger = Merger::new(history, &mut regrouper, replace);
    let (mut report, mut tally) = (ImportReport::default(), PipelineTally::default());
    for log in logs {
        report.skipped += log.all_skipped();
        report.reasons.extend(log.problems());
        report.warnings.extend(log.warnings());
        for batch in spool.findings(log) {
            for finding in batch? {
                match merger.merge(finding)? {
                    Merged::Job(row, run, name) => tally.count(row, run, name),
                    Merged::Skipped(reason) => {
                        report.skipped += 1;
                        report.reasons.push(log.about(&reason));
                    }
                }
            }
            report.reasons.truncate(LISTED);
        }
        report.warnings.extend(merger.take_warnings().map(|warning| log.about(warning)));
    }
    report.reasons.truncate(LISTED);
    report.warnings.truncate(LISTED);
    let Merger { effects, extent, .. } = merger;
    let regrouped = regrouper.finish(history, &mut |row, run, name| tally.count(row, run, name))?;
    tally.jobs.retain(|row, _| effects.contains_key(row));
    let count = |wanted| effects.values().filter(|effect| **effect == wanted).count();
    let [added, updated, unchanged] =
        [Effect::Added, Effect::Updated, Effect::Unchanged].map(count);
    let covered = tally.covered(&extent);
    Ok((
        ImportReport { added, updated, unchanged, pipelines: tally.largest(), ..report },
        regrouped,
        covered,
    ))
}

/// Counts jobs and runs by pipeline, in a few bytes a job.
#[derive(Default)]
struct PipelineTally {
    /// Each pipeline's number, and the name of one of its jobs.
    pipelines: HashMap<String, (u32, Option<String>)>,
    /// For each job's row, its pipeline's number and a hash of its run. A job that is pieced
    /// together can move, and only its last place counts.
    jobs: HashMap<i64, (u32, u64)>,
    hasher: RandomState,
}

impl PipelineTally {
    fn count(&mut self, row: i64, run: RunId, name: Option<String>) {
        let (hash, next) = (self.hasher.hash_one(&run), self.pipelines.len() as u32);
        let (pipeline, _) = self.pipelines.entry(run.pipeline).or_insert((next, name));
        self.jobs.insert(row, (*pipeline, hash));
    }

    fn covered(&self, extent: &LogExtent) -> Covered {
        let Some(time) = extent.time() else { return Covered::default() };
        let mut starts = vec![None; self.pipelines.len()];
        for (pipeline, _) in self.jobs.values() {
            starts[*pipeline as usize] = Some(time.from.0);
        }
        for (row, submit_ms) in &extent.early_jobs {
            if let Some((pipeline, _)) = self.jobs.get(row) {
                let start = &mut starts[*pipeline as usize];
                *start = (*start).min(Some(*submit_ms));
            }
        }
        let pipelines = (self.pipelines.iter())
            .filter_map(|(name, (number, _))| Some((name.clone(), starts[*number as usize]?)));
        Covered { time: Some(time), pipelines: pipelines.collect() }
    }

    fn largest(self) -> Vec<PipelineCount> {
        let (mut counts, mut runs) = (BTreeMap::<u32, (usize, usize)>::new(), HashSet::new());
        for (pipeline, run) in self.jobs.into_values() {
            let count = counts.entry(pipeline).or_default();
            *count = (count.0 + usize::from(runs.insert(run)), count.1 + 1);
        }
        let counted = self.pipelines.into_iter().filter_map(|(pipeline, (number, example))| {
            counts.get(&number).map(|&(runs, jobs)| PipelineCount { pipeline, runs, jobs, example })
        });
        let mut largest: Vec<_> = counted.collect();
        largest
            .sort_unstable_by(|a, b| b.runs.cmp(&a.runs).then_with(|| a.pipeline.cmp(&b.pipeline)));
        largest.truncate(LISTED);
        largest
    }
}

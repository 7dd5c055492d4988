//! Decides which pipeline and run each job belongs to.
//!
//! A job goes through up to four stages, and leaves at the first that settles its pipeline:
//!
//! 1. A user's rule matches its name.
//! 2. Its name is one that a known tool generates, such as Nextflow or dbt (`generators`).
//! 3. The parts of its name that identify one run are removed. Dates and times are known by their
//!    form (`dates`). Other numbers and ids are judged by the history (`words`, `sql`, `run_ids`).
//! 4. Jobs that are left with one name, but are different work, are told apart (`namesakes`).
//!
//! Stages 3 and 4 compare jobs, so a new job can move earlier ones. Only jobs of one *family* are
//! ever compared, and a job's family follows from that job alone. The result depends on the set of
//! jobs and never on their order.
//!
//! Merging different work spoils two estimates, while splitting a pipeline only delays one. So
//! where the evidence is thin, jobs stay apart.

/// A regular expression that is compiled on first use.
macro_rules! lazy_regex {
    ($text:expr) => {
        std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"))
    };
}

mod dates;
mod generators;
mod namesakes;
mod reason;
mod run_ids;
mod sql;
#[cfg(test)]
mod tests;
mod traits;
mod words;

use std::borrow::Cow;

use regex::Regex;
use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use crate::model::{Job, Run, RunId};
use generators::Naming;
pub(crate) use reason::GroupingReason;
pub(crate) use traits::JobTraits;
use traits::RunTraits;
use words::ParsedName;
pub(crate) use words::without_tries;

const MAX_RULES: usize = 200;
const MAX_NAME_BYTES: usize = 400;

/// Where a job belongs, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PlacedJob {
    pub run: RunId,
    pub reason: GroupingReason,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RuleError {
    #[error("there are {0} rules; the limit is {MAX_RULES}")]
    TooMany(usize),
    #[error("rule {pattern:?} is not valid: {error}")]
    Invalid { pattern: String, error: regex::Error },
    #[error("rule {0:?} has no (?<pipeline>...) capture")]
    NoPipeline(String),
}

/// Users' patterns for job names, which are tried in order before anything else.
#[derive(Debug, Default)]
pub(crate) struct Rules(Vec<Regex>);

impl Rules {
    pub fn new(patterns: &[String]) -> Result<Self, RuleError> {
        if patterns.len() > MAX_RULES {
            return Err(RuleError::TooMany(patterns.len()));
        }
        let compile = |pattern: &String| {
            let rule = Regex::new(&normalize_name(pattern))
                .map_err(|error| RuleError::Invalid { pattern: pattern.clone(), error })?;
            let captures_pipeline = rule.capture_names().flatten().any(|name| name == "pipeline");
            captures_pipeline.then_some(rule).ok_or_else(|| RuleError::NoPipeline(pattern.clone()))
        };
        patterns.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// A key that this job shares with every job that can affect where it goes.
    ///
    /// For most jobs it is the words of the name that no history could remove. A job whose pipeline
    /// is settled at stage 1 or 2 depends on no other, and its key is `=` and that pipeline.
    pub fn family(&self, job: &Job) -> String {
        shorten(match generators::read(&self.0, &JobTraits::from(job)).0 {
            Naming::Settled(pipeline, _) => format!("={pipeline}"),
            Naming::Open(name) => name.family(),
        })
    }

    /// Places all the jobs of a family, and answers in the same order.
    ///
    /// Several whole families may be passed together, with the same result for each.
    pub fn place(&self, jobs: &[JobTraits]) -> Vec<PlacedJob> {
        let mut placed = Vec::with_capacity(jobs.len());
        let mut open = OpenRuns::default();
        for (index, job) in jobs.iter().enumerate() {
            let (naming, execution) = generators::read(&self.0, job);
            let (pipeline, reason) = match naming {
                Naming::Settled(pipeline, reason) => (shorten(pipeline), reason),
                Naming::Open(name) => {
                    open.add(index, job, name, execution);
                    (String::new(), GroupingReason::Name)
                }
            };
            let run = shorten(execution.unwrap_or(&job.own_run).into());
            placed.push(PlacedJob { run: RunId { pipeline, run }, reason });
        }
        let templates = run_ids::remove(open.names, &open.runs);
        let pipelines = namesakes::tell_apart(&templates, &open.runs);
        for (job, run) in open.run_of_job {
            let (pipeline, reason) = &pipelines[run];
            (placed[job].run.pipeline, placed[job].reason) = (shorten(pipeline.clone()), *reason);
        }
        placed
    }
}

/// The runs that go on to stage 3. The tasks of an array count as one sighting of their name.
#[derive(Default)]
struct OpenRuns<'a> {
    /// Each distinct name, once its dates are marked.
    names: Vec<ParsedName>,
    runs: Vec<RunTraits<'a>>,
    run_of_job: Vec<(usize, usize)>,
    name_index: FxHashMap<(String, bool), usize>,
    run_index: FxHashMap<(usize, &'a str, bool), usize>,
}

impl<'a> OpenRuns<'a> {
    fn add(
        &mut self,
        index: usize,
        job: &'a JobTraits,
        name: ParsedName,
        execution: Option<&'a str>,
    ) {
        let name =
            *self.name_index.entry((name.text().into(), name.is_query)).or_insert_with(|| {
                self.names.push(name);
                self.names.len() - 1
            });
        let key = (name, execution.unwrap_or(&job.own_run), execution.is_some());
        let run = *self.run_index.entry(key).or_insert_with(|| {
            self.runs.push(RunTraits::new(job, name, execution.is_some()));
            self.runs.len() - 1
        });
        self.runs[run].add(job);
        self.run_of_job.push((index, run));
    }
}

/// Names the steps of a run whose jobs were put together by their names. Each is its job's name
/// without what differs from run to run: the run's own name, dates, and counts of tries.
pub(crate) fn name_steps(run: &mut Run) {
    for job in &mut run.jobs {
        let is_grouped = job.identity.is_some() && job.ids().all(|id| id != run.id.run);
        let Some(name) = job.name.as_ref().filter(|_| is_grouped && job.step.is_none()) else {
            continue;
        };
        let Some((before, after)) = name.rsplit_once(&run.id.run) else { continue };
        let name = format!("{before}{}{after}", dates::GAP);
        let step = ParsedName::new(&without_tries(&name)).render();
        job.step = Some(step).filter(|step| !step.is_empty());
    }
}

/// The one spelling of names that look the same: Unicode's NFC, with ordinary spaces.
pub(crate) fn normalize_name(name: &str) -> Cow<'_, str> {
    if name.is_ascii() {
        return name.into();
    }
    let is_non_breaking_space = |c| matches!(c, '\u{a0}' | '\u{2007}' | '\u{202f}');
    name.nfc().map(|c| if is_non_breaking_space(c) { ' ' } else { c }).collect()
}

/// Cuts an overlong name, and keeps it distinct with a checksum of the whole.
fn shorten(name: String) -> String {
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    format!("{}...{:08x}", &name[..name.floor_char_boundary(MAX_NAME_BYTES)], checksum(&name))
}

fn checksum(text: &str) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(text.as_bytes());
    crc.sum()
}

/// Splits `items` into groups with equal keys. Callers must not depend on the groups' order.
fn group_by<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut groups: FxHashMap<K, Vec<T>> = FxHashMap::default();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups.into_values().collect()
}

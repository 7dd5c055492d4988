//! One execution of a pipeline.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::nextflow::RESUMED;
use super::{InvalidInput, Job, Millis, Skyline, SkylineError, Source, Span, Status, check_name};

/// Names a run: its pipeline, and its name within that.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct RunId {
    pub pipeline: String,
    pub run: String,
}

impl std::fmt::Display for RunId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "run {:?} of {:?}", self.run, self.pipeline)
    }
}

impl RunId {
    pub fn new(pipeline: impl Into<String>, run: impl Into<String>) -> Result<Self, InvalidInput> {
        let id = Self { pipeline: pipeline.into(), run: run.into() };
        check_name("pipeline", &id.pipeline)?;
        check_name("run", &id.run)?;
        Ok(id)
    }
}

/// A run has at least one job.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    pub id: RunId,
    /// A user has asked that estimates ignore it.
    pub excluded: bool,
    pub jobs: Vec<Job>,
}

/// The jobs of a run that play one part in it, such as `join`.
pub(crate) struct Step<'a> {
    pub name: &'a str,
    pub jobs: Vec<&'a Job>,
}

impl Step<'_> {
    pub fn status(&self) -> Status {
        status_of(self.jobs.iter().copied())
    }
}

fn status_of<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Status {
    jobs.into_iter().map(Job::status).reduce(Status::worse).unwrap_or(Status::Incomplete)
}

impl Run {
    /// The worst of its jobs'. An attempt that was tried again does not count.
    pub fn status(&self) -> Status {
        status_of(&self.jobs)
    }

    /// Whether it shows its pipeline's whole demand, so that an estimate may learn from it.
    pub fn is_whole(&self) -> bool {
        Self::would_be_whole(&self.jobs)
    }

    /// A run of these jobs is whole if it was allocated something, and every job succeeded but for
    /// at most a quarter of an array's tasks. Tasks that never started do not count as a few
    /// failures, since one record may stand for any number of them. A workflow goes on past a
    /// failure that it ignores, while a resumed one leaves out the tasks that it had cached.
    pub fn would_be_whole(jobs: &[Job]) -> bool {
        // For each array, how many tasks it has and how many of them did not succeed.
        let mut arrays = HashMap::<_, (usize, usize)>::new();
        for job in jobs {
            let failed = job.status() != Status::Succeeded && !job.is_ignored_failure();
            let ran = job.status() != Status::Incomplete && !job.containers.is_empty();
            match job.details.get("array") {
                Some(array) if ran || !failed => {
                    let (tasks, failures) = arrays.entry(array).or_default();
                    (*tasks, *failures) = (*tasks + 1, *failures + usize::from(failed));
                }
                _ if failed => return false,
                _ => {}
            }
        }
        arrays.values().all(|(tasks, failures)| 4 * failures <= *tasks)
            && jobs.iter().any(|job| !job.containers.is_empty())
            && !jobs.iter().any(|job| job.details.contains_key(RESUMED))
    }

    /// Whether it ran in our own scheduler.
    pub fn ran_here(&self) -> bool {
        self.jobs.iter().all(|job| job.source == Source::SCHEDULER)
    }

    /// In the order of their first jobs.
    pub fn steps(&self) -> Vec<Step<'_>> {
        let (mut steps, mut positions) = (Vec::new(), HashMap::new());
        for job in &self.jobs {
            let at = *positions.entry(job.step()).or_insert_with(|| {
                steps.push(Step { name: job.step(), jobs: Vec::new() });
                steps.len() - 1
            });
            steps[at].jobs.push(job);
        }
        steps
    }

    pub fn submit_ms(&self) -> Millis {
        self.jobs.iter().map(|job| job.submit_ms).min().unwrap_or(0)
    }

    /// When its first container started; its submission, if it never had one.
    pub fn start_ms(&self) -> Millis {
        let started = self.jobs.iter().filter(|job| !job.containers.is_empty());
        started.map(|job| job.start_ms).min().unwrap_or_else(|| self.submit_ms())
    }

    /// When its last container ended.
    pub fn end_ms(&self) -> Millis {
        let started = self.jobs.iter().filter(|job| !job.containers.is_empty());
        started.map(Job::end_ms).max().unwrap_or_else(|| self.submit_ms())
    }

    /// The same run, with its jobs holding what they wanted.
    pub fn unthrottled(self) -> Self {
        Self { jobs: self.jobs.into_iter().map(Job::unthrottled).collect(), ..self }
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.jobs.iter().flat_map(Job::spans)
    }

    /// The sum of its jobs, counted from its first container.
    pub fn skyline(&self) -> Result<Skyline, SkylineError> {
        self.skyline_from(self.start_ms())
    }

    pub fn skyline_from(&self, origin: Millis) -> Result<Skyline, SkylineError> {
        Skyline::sum(self.jobs.iter().map(|job| job.skyline(origin)).collect::<Result<_, _>>()?)
    }
}

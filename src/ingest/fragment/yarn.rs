//! What a ResourceManager's log says of one application, gathered from any number of files.

use std::collections::BTreeMap;

use crate::ingest::diagnostics;
use crate::model::mapreduce::MASTER;
use crate::model::time::{HOUR, MINUTE, Zone};
use crate::model::{
    Attempt, Attempts, Cause, Job, JobError, MeasuredUse, Millis, Resource, Resources, Source,
    Span, Status,
};

/// For a container whose size the log does not give: YARN's default minimum.
const DEFAULT_SIZE: Resources = Resources::new(1024, 1000);

/// Orders containers by attempt, and then as they were allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct YarnContainerKey(pub u64);

impl YarnContainerKey {
    /// Numbers start again in each epoch, which is each restart of the ResourceManager.
    pub fn new(attempt: u64, epoch: u64, number: u64) -> Self {
        Self((attempt & 0xfff) << 52 | (epoch & 0xf_ffff) << 32 | number & 0xffff_ffff)
    }

    fn attempt(self) -> u64 {
        self.0 >> 52
    }

    /// The first master's container.
    fn is_first(self) -> bool {
        self.attempt() == 1 && self.0 & 0xffff_ffff == 1
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LoggedContainer {
    pub start: Option<Millis>,
    pub end: Option<Millis>,
    pub size: Option<Resources>,
}

/// The `ApplicationSummary` line.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ApplicationSummary {
    /// The time of the line. A restart writes the line again.
    pub logged: Millis,
    pub name: Option<String>,
    pub status: Status,
    /// It reached the end of its lifetime.
    pub timed_out: bool,
    pub is_mapreduce: bool,
    pub submit_epoch: Option<Millis>,
    pub finish_epoch: Option<Millis>,
    pub memory_seconds: Option<u64>,
}

/// Times are those of log lines, unless they are called epochs. Without a `zone`, they are what the
/// local clock showed, read as if it were UTC.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct YarnApplication {
    pub id: String,
    pub source: Source,
    /// Its log is in the wrapping that Hadoop's estimator reads, which has only the audit lines.
    pub wrapped: bool,
    pub user: Option<String>,
    pub queue: Option<String>,
    /// The Hive query or Oozie workflow that submitted it.
    pub execution: Option<String>,
    pub submitted: Option<Millis>,
    pub last_seen: Millis,
    /// The zone that its lines' times were read in, if the user gave one.
    pub zone: Option<Zone>,
    pub summary: Option<ApplicationSummary>,
    /// The zone's offset as other applications in the same file showed it.
    pub nearby_offset: Option<Millis>,
    /// For containers that have no size of their own.
    pub default_size: Option<Resources>,
    pub containers: BTreeMap<YarnContainerKey, LoggedContainer>,
    /// The exit status of the master of each attempt that failed, by the attempt's number.
    pub master_exits: BTreeMap<u64, i32>,
}

/// The earlier of two times, where either may be unknown.
pub(in crate::ingest) fn earliest(a: Option<Millis>, b: Option<Millis>) -> Option<Millis> {
    a.into_iter().chain(b).min()
}

impl YarnApplication {
    pub fn absorb(&mut self, mut other: Self) {
        // Times that were read in different zones cannot be compared. The newer zone wins.
        if let Some(zone) = other.zone.clone().or_else(|| self.zone.clone()) {
            self.read_in(&zone);
            other.read_in(&zone);
        }
        self.user = self.user.take().or(other.user);
        self.queue = self.queue.take().or(other.queue);
        self.execution = self.execution.take().or(other.execution);
        self.submitted = earliest(self.submitted, other.submitted);
        self.last_seen = self.last_seen.max(other.last_seen);
        self.summary = self
            .summary
            .take()
            .into_iter()
            .chain(other.summary)
            .min_by_key(|summary| summary.logged);
        self.nearby_offset = self.nearby_offset.or(other.nearby_offset);
        self.default_size = self.default_size.take().or(other.default_size);
        self.master_exits.extend(other.master_exits);
        for (key, theirs) in other.containers {
            let ours = self.containers.entry(key).or_default();
            ours.start = earliest(ours.start, theirs.start);
            ours.end = earliest(ours.end, theirs.end);
            ours.size = ours.size.take().or(theirs.size);
        }
    }

    /// Changes the times of its lines to what they would have been if read in `zone`.
    fn read_in(&mut self, zone: &Zone) {
        let old = self.zone.replace(zone.clone());
        let offset = self.offsets().into_iter().flatten().next().or(self.nearby_offset);
        // With no offset to add, the times are instants already.
        if old.as_ref() == Some(zone) || offset == Some(0) {
            return;
        }
        self.nearby_offset = None;
        let logged = self.summary.as_mut().map(|summary| &mut summary.logged);
        let containers = self.containers.values_mut().flat_map(|c| [&mut c.start, &mut c.end]);
        let times = containers.chain([&mut self.submitted]).flatten();
        for time in times.chain(logged).chain([&mut self.last_seen]) {
            *time = zone.instant(old.as_ref().map_or(*time, |old| old.wall(*time)), 0);
        }
    }

    pub fn times(&self) -> impl Iterator<Item = Millis> {
        let summary =
            self.summary.iter().flat_map(|s| [Some(s.logged), s.submit_epoch, s.finish_epoch]);
        let containers = self.containers.values().flat_map(|held| [held.start, held.end]);
        let own = [self.submitted, Some(self.last_seen), self.nearby_offset];
        own.into_iter().chain(summary).chain(containers).flatten()
    }

    /// What to add to its lines' times to get instants, by its submission and by its end.
    pub fn offsets(&self) -> [Option<Millis>; 2] {
        // Zones differ by quarters of an hour, and a line lags its event by far less.
        let offset = |(epoch, line): (Millis, Millis)| {
            let quarters = (epoch - line + 15 * MINUTE / 2).div_euclid(15 * MINUTE);
            Some(quarters * 15 * MINUTE).filter(|offset| offset.abs() <= 15 * HOUR)
        };
        let Some(summary) = &self.summary else { return [None; 2] };
        let logged = Some(summary.logged).filter(|_| !self.containers.is_empty());
        [summary.submit_epoch.zip(self.submitted), summary.finish_epoch.zip(logged)]
            .map(|pair| pair.and_then(offset))
    }

    /// The containers that were allocated, as opposed to those that only held room on a node.
    fn allocated(&self) -> impl Iterator<Item = (YarnContainerKey, Millis, &LoggedContainer)> {
        self.containers
            .iter()
            .filter_map(|(key, container)| Some((*key, container.start?, container)))
    }

    /// Whether its summary says that it held containers, and no line names one.
    pub fn has_only_a_summary(&self) -> bool {
        self.containers.is_empty()
            && self.summary.as_ref().is_some_and(|summary| summary.memory_seconds != Some(0))
    }

    pub fn lacks_sizes(&self) -> bool {
        self.allocated().any(|(.., container)| container.size.is_none())
            && self.default_size.is_none()
    }

    /// Whether it has ended and no further line can change it.
    pub fn is_settled(&self) -> bool {
        self.summary.is_some()
            && self.has_beginning()
            && self.allocated().all(|(.., container)| container.end.is_some())
    }

    pub fn has_beginning(&self) -> bool {
        self.submitted.is_some() || self.allocated().next().is_some_and(|(key, ..)| key.is_first())
    }

    pub fn to_job(&self) -> Result<Job, JobError> {
        let [by_start, by_end] = self.offsets();
        let offset = by_start.or(by_end).or(self.nearby_offset).unwrap_or(0);
        let ended = self.summary.as_ref().map_or(self.last_seen, |summary| summary.logged);
        let mut attempt_starts = BTreeMap::new();
        for (key, start, _) in self.allocated() {
            attempt_starts.entry(key.attempt()).or_insert(start);
        }
        let spans = self.allocated().map(|(key, start, container)| {
            // One whose end was never logged was lost with its attempt.
            let next_attempt =
                || attempt_starts.range(key.attempt() + 1..).next().map(|(_, start)| *start);
            let end = container.end.or_else(next_attempt).unwrap_or(ended).max(start);
            let size = container.size.as_ref().or(self.default_size.as_ref()).cloned();
            Span {
                when: start + offset..end + offset,
                size: size.unwrap_or(DEFAULT_SIZE),
                count: 1,
            }
        });
        let spans: Vec<_> = spans.collect();

        // Hadoop's estimator takes its times from the lines, and its users compare ours with them.
        let epochs = self.summary.as_ref().filter(|_| !self.wrapped);
        let first_line =
            earliest(self.submitted, attempt_starts.values().next().copied()).unwrap_or(ended);
        let summary = self
            .summary
            .as_ref()
            .filter(|_| self.has_beginning() && !self.is_missing_lines(&spans));
        let mut numbers = attempt_starts.keys().copied();
        let mut last = numbers.next_back().map(|number| self.failed(number)).unwrap_or_default();
        last.status = summary.map_or(Status::Incomplete, |summary| summary.status);
        last.cause = match last.status {
            Status::Failed => last.cause,
            Status::Killed => summary.filter(|summary| summary.timed_out).map(|_| Cause::Timeout),
            Status::Succeeded | Status::Incomplete => None,
        };
        // YARN starts another attempt only when one has failed.
        let attempts =
            Attempts { earlier: numbers.map(|number| self.failed(number)).collect(), last };
        let job = Job {
            id: self.id.clone(),
            name: self.summary.as_ref().and_then(|summary| summary.name.clone()),
            user: self.user.clone(),
            queue: self.queue.clone(),
            source: self.source.clone(),
            attempts,
            timezone: self.zone.clone(),
            submit_ms: epochs
                .and_then(|summary| summary.submit_epoch)
                .unwrap_or(first_line + offset),
            finish_ms: epochs.and_then(|summary| summary.finish_epoch).unwrap_or(ended + offset),
            details: self.execution.iter().map(|id| ("execution".into(), id.clone())).collect(),
            ..Job::default()
        };
        job.holding(spans)
    }

    /// An attempt that failed, for the reason that its master's exit status gives. Its first
    /// container is the master's.
    fn failed(&self, number: u64) -> Attempt {
        let cause =
            self.master_exits.get(&number).copied().and_then(diagnostics::cause_of_yarn_exit);
        let killed_master = (cause == Some(Cause::OutOfMemory)).then(|| {
            let (.., master) = self.allocated().find(|(key, ..)| key.attempt() == number)?;
            let is_mapreduce = self.summary.as_ref().is_some_and(|summary| summary.is_mapreduce);
            Some(MeasuredUse {
                role: is_mapreduce.then(|| MASTER.name.into()),
                size: master.size.clone()?,
                out_of_memory: true,
                ..MeasuredUse::default()
            })
        });
        let used = killed_master.flatten().into_iter().collect();
        Attempt { status: Status::Failed, cause, used, ..Attempt::default() }
    }

    /// Whether a file from the middle of its life is missing, by the summary's own total. Before
    /// Hadoop 2.7 there is none, and the only sign is a container of the last attempt with no end.
    fn is_missing_lines(&self, spans: &[Span]) -> bool {
        if self.wrapped {
            return false;
        }
        let stated = self.summary.as_ref().and_then(|summary| summary.memory_seconds);
        let Some(stated) = stated.filter(|_| !self.lacks_sizes()) else {
            let last = self.allocated().last().map(|(key, ..)| key.attempt());
            return self
                .allocated()
                .any(|(key, _, container)| Some(key.attempt()) == last && container.end.is_none());
        };
        let area = |span: &Span| {
            span.size.get(&Resource::Memory) as f64 * (span.when.end - span.when.start) as f64
        };
        let found = spans.iter().map(area).sum::<f64>() / 1000.0;
        let halves = self.containers.values().any(|c| c.start.is_some() != c.end.is_some());
        let clock_changed = matches!(self.offsets(), [Some(start), Some(end)] if start != end);
        !clock_changed && (found < 0.9 * stated as f64 || (halves && found > 1.1 * stated as f64))
    }
}

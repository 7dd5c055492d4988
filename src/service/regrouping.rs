//! Moves stored jobs to where [`crate::grouping`] places them.
//!
//! A new job can change where earlier ones belong, so an import regroups each family that it
//! touches. A pipeline that people rely on is *protected*: its jobs stay, and new jobs of the same
//! work join them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Result;
use crate::grouping::{GroupingReason, JobTraits, PlacedJob, Rules};
use crate::model::time::Timestamp;
use crate::model::{Job, Millis, RunId};
use crate::store::{HistoryEdit, RunSummary, StoredJob, Tx};

/// Why jobs are being regrouped. A pipeline that is booked or pinned is protected in every case.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The pipelines that format 1 grouped are protected too.
    Import,
    /// The same, except from the rules, since the user has just given some.
    ImportWithRules,
    /// The user has asked for it. No pipeline is protected from the rules.
    Request,
}

/// How a job comes to be grouped for the first time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Newcomer {
    /// Only its name says where it belongs.
    Unplaced,
    /// Its log has only now given it a name, so format 1 could not have grouped it either.
    Named,
    /// Its file names a run, as exported runs do. If grouping disagrees, the file wins for good.
    Suggested,
}

/// Stored jobs that went from one pipeline to another, or to another run of the same one.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct JobsMoved {
    pub from: String,
    pub to: String,
    pub jobs: usize,
    pub reason: GroupingReason,
}

/// Told of each job that moves, newcomers too: its row, its new run and its name.
pub(super) type OnMove<'a> = &'a mut dyn FnMut(i64, RunId, Option<String>);

#[derive(Default)]
pub(super) struct Regrouped {
    /// The largest first.
    pub moves: Vec<JobsMoved>,
    /// How many jobs are in a protected pipeline, and would otherwise be elsewhere.
    pub kept: usize,
}

pub(super) struct Regrouper<'a> {
    rules: &'a Rules,
    occasion: Occasion,
    /// The families to regroup. `None` until the stored families are known to be current.
    touched: Option<BTreeSet<String>>,
    newcomers: HashMap<i64, Newcomer>,
}

/// What is needed of a stored job to move it.
struct FamilyMember {
    row: i64,
    run: RunId,
    name: Option<String>,
    summary: RunSummary,
}

struct Protected {
    in_use: HashSet<String>,
    of_format_1: HashSet<String>,
}

impl<'a> Regrouper<'a> {
    pub fn new(rules: &'a Rules, occasion: Occasion) -> Self {
        Self { rules, occasion, touched: None, newcomers: HashMap::new() }
    }

    /// Where a new job waits until [`Self::finish`]. No user can give an empty name.
    pub fn waiting_run() -> RunId {
        RunId::default()
    }

    /// Call it before a job that is grouped by its name is stored.
    pub fn prepare(&mut self, tx: &Tx) -> Result<&mut BTreeSet<String>> {
        if self.touched.is_none() {
            tx.renew_families(|job| self.rules.family(job))?;
        }
        Ok(self.touched.get_or_insert_default())
    }

    /// Notes a job that has just been added or changed.
    pub fn add(&mut self, tx: &Tx, row: i64, job: &Job, newcomer: Option<Newcomer>) -> Result<()> {
        let (old, family) = (tx.family_of(row)?, self.rules.family(job));
        if old.as_ref() != Some(&family) {
            tx.set_family(row, &family)?;
        }
        if let Some(newcomer) = newcomer {
            self.newcomers.insert(row, newcomer);
        }
        self.prepare(tx)?.extend(old.into_iter().chain([family]));
        Ok(())
    }

    pub fn finish(mut self, history: &mut HistoryEdit, on_move: OnMove) -> Result<Regrouped> {
        let tx = history.tx;
        if self.occasion == Occasion::Request {
            tx.release_pipelines_of_format_1()?;
        }
        if self.occasion != Occasion::Import {
            self.prepare(tx)?.extend(tx.families()?);
        }
        let Some(families) = self.touched.take() else { return Ok(Regrouped::default()) };
        let protected =
            Protected { in_use: tx.pipelines_in_use()?, of_format_1: tx.pipelines_of_format_1()? };
        let (mut counts, mut kept) = (BTreeMap::<_, usize>::new(), 0);
        for family in families {
            for (member, PlacedJob { run, reason }) in self.place(tx, &family, &protected)? {
                let newcomer = self.newcomers.get(&member.row);
                if run != member.run && newcomer == Some(&Newcomer::Suggested) {
                    tx.stop_grouping(member.row)?;
                    continue;
                }
                tx.set_grouping_reason(member.row, reason)?;
                kept += usize::from(reason == GroupingReason::Kept);
                if run != member.run {
                    history.move_job(member.row, &run, member.summary)?;
                    if member.run != Self::waiting_run() {
                        *counts
                            .entry((member.run.pipeline, run.pipeline.clone(), reason))
                            .or_default() += 1;
                    }
                    on_move(member.row, run, member.name);
                }
            }
        }
        let moves = counts.into_iter().map(|((from, to, reason), jobs)| JobsMoved {
            from,
            to,
            jobs,
            reason,
        });
        let mut moves: Vec<JobsMoved> = moves.collect();
        for JobsMoved { from, to, .. } in moves.iter().filter(|moved| moved.from != moved.to) {
            tx.share_coverage(from, to)?;
        }
        moves.sort_by_key(|moved| Reverse(moved.jobs));
        Ok(Regrouped { moves, kept })
    }

    /// Where each job of a family is to be.
    fn place(
        &self,
        tx: &Tx,
        family: &str,
        protected: &Protected,
    ) -> Result<Vec<(FamilyMember, PlacedJob)>> {
        let members = tx.family(family, |StoredJob { row, run, job, .. }| {
            let (traits, summary) = (JobTraits::from(&job), RunSummary::from(&job));
            (FamilyMember { row: row.unwrap_or_default(), run, name: job.name, summary }, traits)
        });
        let (members, traits): (Vec<_>, Vec<_>) = members?.into_iter().unzip();
        let mut all = Vec::with_capacity(members.len());
        // For each pipeline that grouping finds, how many of its jobs stay in each protected one.
        let mut staying = HashMap::<String, BTreeMap<String, usize>>::new();
        for (member, found) in members.into_iter().zip(self.rules.place(&traits)) {
            let stays = self.stays(tx, &member, &found, protected)?;
            if stays {
                let homes = staying.entry(found.run.pipeline.clone()).or_default();
                *homes.entry(member.run.pipeline.clone()).or_default() += 1;
            }
            all.push((member, found, stays));
        }
        let homes: HashMap<_, _> = staying
            .iter()
            .filter_map(|(found, homes)| Some((found, protected.home(homes)?)))
            .collect();
        let renamed = names_apart(&all, &staying);
        let settle = |(member, PlacedJob { mut run, reason }, stays): (FamilyMember, _, bool)| {
            if let Some(name) = renamed.get(&run.pipeline)
                && !homes.contains_key(&run.pipeline)
            {
                run.pipeline.clone_from(name);
            }
            let pipeline = match homes.get(&run.pipeline) {
                _ if stays => member.run.pipeline.clone(),
                Some(home) if reason != GroupingReason::Rule => (*home).clone(),
                _ => run.pipeline.clone(),
            };
            let reason = if pipeline == run.pipeline { reason } else { GroupingReason::Kept };
            let run = if stays { member.run.clone() } else { RunId { pipeline, ..run } };
            (member, PlacedJob { run, reason })
        };
        Ok(all.into_iter().map(settle).collect())
    }

    fn stays(
        &self,
        tx: &Tx,
        member: &FamilyMember,
        found: &PlacedJob,
        protected: &Protected,
    ) -> Result<bool> {
        let pipeline = &member.run.pipeline;
        let is_protected = match self.newcomers.get(&member.row) {
            Some(Newcomer::Unplaced | Newcomer::Suggested) => false,
            Some(Newcomer::Named) => protected.in_use.contains(pipeline),
            None => protected.in_use.contains(pipeline) || protected.of_format_1.contains(pipeline),
        };
        if !is_protected {
            return Ok(false);
        }
        let rule = GroupingReason::Rule;
        Ok(self.occasion == Occasion::Import
            || (found.reason != rule && tx.grouping_reason(member.row)? != Some(rule)))
    }
}

/// New names for work whose own name is that of a protected pipeline of other work. That happens
/// when older logs arrive, since grouping gives the plainest name to the work that began first.
fn names_apart(
    all: &[(FamilyMember, PlacedJob, bool)],
    staying: &HashMap<String, BTreeMap<String, usize>>,
) -> HashMap<String, String> {
    let mut taken: HashSet<_> = staying.values().flat_map(BTreeMap::keys).collect();
    taken.retain(|name| !staying.get(*name).is_some_and(|homes| homes.contains_key(*name)));
    let mut first_runs = HashMap::<&String, Millis>::new();
    for (member, found, _) in all {
        if taken.contains(&found.run.pipeline) && found.reason != GroupingReason::Rule {
            let first = first_runs.entry(&found.run.pipeline).or_insert(Millis::MAX);
            *first = member.summary.submit_ms.min(*first);
        }
    }
    let rename = |(name, first): (&String, Millis)| {
        (name.clone(), format!("{name} (since {:.10})", Timestamp(first).to_string()))
    };
    first_runs.into_iter().map(rename).collect()
}

impl Protected {
    /// The protected pipeline that takes new jobs of some work, given how many of its earlier jobs
    /// each has. Work that format 1 split into a pipeline for each run has none, and starts afresh.
    fn home<'a>(&self, jobs: &'a BTreeMap<String, usize>) -> Option<&'a String> {
        let total: usize = jobs.values().sum();
        let (name, count) =
            jobs.iter().max_by_key(|(name, count)| (self.in_use.contains(*name), **count))?;
        (self.in_use.contains(name) || (*count > 1 && 2 * count > total)).then_some(name)
    }
}

impl Regrouped {
    /// Once the history has settled, lets each pipeline that is gone answer as the one that took
    /// most of its jobs.
    pub fn keep_former_names(&self, tx: &Tx) -> Result<()> {
        let mut seen = HashSet::new();
        for JobsMoved { from, to, .. } in &self.moves {
            if seen.insert(from) && tx.revision(from)?.is_none() {
                tx.add_former_name(from, to)?;
            }
        }
        Ok(())
    }

    pub fn moved(&self) -> usize {
        self.moves.iter().map(|moved| moved.jobs).sum()
    }
}

//! Makes jobs from sacct's rows.

use std::sync::LazyLock;

use csv::StringRecord;
use regex::Regex;

use super::columns::{ID, SacctColumns, ending};
use super::launch;
use super::row::SacctRow;
use super::steps::{self, Step};
use super::submit_line::SubmitLine;
use crate::ingest::cells::{CellError, Cells, RowReader};
use crate::ingest::collector::Findings;
use crate::ingest::error::quoted;
use crate::ingest::report::NOT_STARTED;
use crate::ingest::{batch, details};
use crate::model::time::{DAY, Zone};
use crate::model::{Attempt, Job, Millis, Source, Status};

pub(super) struct SacctReader<'a> {
    columns: &'a SacctColumns,
    source: Source,
    /// The zone in which the rows' times are printed.
    zone: Zone,
    /// The id in the last row that was not a step.
    last_id: String,
    /// That row's job and its key, held back because its steps may add to it.
    held: Option<(String, Job)>,
    steps: Vec<Step>,
    /// Why that row must come again later, if it must. Its steps then have to follow it.
    ambiguity: Option<String>,
}

impl<'a> SacctReader<'a> {
    pub fn new(columns: &'a SacctColumns, source: Source, zone: Zone) -> Self {
        let (last_id, held, steps, ambiguity) = Default::default();
        Self { columns, source, zone, last_id, held, steps, ambiguity }
    }

    /// Reports the job that is held back. Call it after the last row.
    pub fn flush(&mut self, findings: &mut Findings) {
        let Some((key, mut job)) = self.held.take() else { return };
        steps::add_to(&mut job, &std::mem::take(&mut self.steps));
        if let Err(reason) = findings.job(&key, job) {
            findings.skip(reason);
        }
    }

    fn note_step(&mut self, id: &str, row: &SacctRow, cells: &mut Cells) {
        let (job_id, name) = id.split_once('.').unwrap_or((id.trim_end_matches('+'), ""));
        // A cut id is only the beginning of its job's.
        let is_own = |job: &Job| job.id == job_id || name.is_empty() && job.id.starts_with(job_id);
        if self.held.as_ref().is_some_and(|(_, job)| is_own(job)) {
            self.steps.push(Step::read(name, row, cells));
        }
    }

    /// The row's job, and the key that makes it unique in its cluster.
    fn job(
        &self,
        id: &str,
        row: &SacctRow,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<(String, Job), CellError> {
        let RowTimes { submit, eligible, start, end } = RowTimes::read(row, cells)?;
        let state = row.get("State").unwrap_or_default();
        let is_pending = state.eq_ignore_ascii_case("PENDING");
        let started =
            if self.columns.has("Start") { start } else { submit }.filter(|_| !is_pending);
        // The tasks of an array that have not started share a row, like `7_[3-9]`. It is kept, as
        // its first task, so that the array does not look finished until they have run.
        let first_task = id.split_once("_[").map(|(array, tasks)| {
            let first = tasks.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            format!("{array}_{first}")
        });
        let start = started
            .or(submit.filter(|_| first_task.is_some()))
            .ok_or_else(|| format!("job {id} {NOT_STARTED}"))?;
        if start < 365 * DAY {
            let reason =
                "its time is in 1970; a spreadsheet may have turned dates into day numbers";
            return Err(reason.into());
        }
        let elapsed = row.first(&["ElapsedRaw", "Elapsed"]).map(|text| {
            batch::length(text).ok_or_else(|| {
                format!("Elapsed is {}; expected a time like 1-02:03:04", quoted(text))
            })
        });
        let finish_ms = elapsed.transpose()?.map(|length| start + length).or(end).unwrap_or(start);
        let (status, cause) = match end.is_none() && self.columns.has("End") && started.is_some() {
            true => (Status::Incomplete, None),
            false => ending(state).ok_or_else(|| {
                format!("State is {}, which is not one of Slurm's", quoted(state))
            })?,
        };
        let spans = match started {
            Some(_) => row.totals(cells)?.spans(start..finish_ms, findings)?.into(),
            None => Vec::new(),
        };

        let text = |name| row.get(name).map(String::from);
        let time_limit_ms = launch::time_limit_ms(row);
        let mut job = Job {
            id: id.into(),
            cluster: text("Cluster"),
            name: text("JobName"),
            user: text("User"),
            queue: text("Partition"),
            source: self.source.clone(),
            attempts: Attempt { status, cause, time_limit_ms, ..Attempt::default() }.into(),
            submit_ms: submit.unwrap_or(start),
            finish_ms,
            gang: true,
            ..Job::default()
        };
        if job.name.as_ref().is_some_and(|name| row.is_cut(name)) {
            findings.warn(
                "job names are cut off, which can merge pipelines; run sacct with --parsable2",
            );
        }
        // Ids are reused. The time is taken as printed, so that correcting the zone adds no copy.
        let key =
            format!("{}@{}", first_task.as_deref().unwrap_or(id), self.zone.wall(job.submit_ms));
        details::arrive_when_eligible(&mut job, eligible, start);
        describe(&mut job, row, cells);
        Ok((key, job.holding(spans)?))
    }
}

impl RowReader for SacctReader<'_> {
    fn row(
        &mut self,
        row: &StringRecord,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<(), CellError> {
        let row = SacctRow { columns: self.columns, cells: row };
        let id = row.first(ID).ok_or("JobID is empty")?;
        if row.is_step(id, &self.last_id) {
            self.note_step(id, &row, cells);
            return self.ambiguity.clone().map_or(Ok(()), |why| Err(CellError::Ambiguous(why)));
        }
        self.flush(findings);
        self.ambiguity = None;
        let id = [Some(id), row.get("JobIDRaw")].into_iter().flatten().find(|id| !row.is_cut(id));
        let id = id.ok_or("JobID is cut off; run sacct with --parsable2")?;
        if !id.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(format!("JobID is {}; expected a number", quoted(id)).into());
        }
        self.last_id = id.into();
        let job = self.job(id, &row, cells, findings);
        if let Err(CellError::Ambiguous(why)) = &job {
            self.ambiguity = Some(why.clone());
        }
        self.held = Some(job?);
        Ok(())
    }
}

/// Adds what the row says about how the job was launched, and what it is a part of.
fn describe(job: &mut Job, row: &SacctRow, cells: &mut Cells) {
    let submitted = row.whole("SubmitLine").map(SubmitLine::parse).unwrap_or_default();
    job.launch = launch::settings(row, &submitted, cells);
    if !submitted.after.is_empty() {
        job.state_after(submitted.after);
    }
    job.note(details::SCRIPT, &submitted.script);
    job.note(details::DIRECTORY, row.whole("WorkDir").unwrap_or_default());
    let array = job.id.split_once(['_', '+']).map(|(array, _)| array.to_owned());
    job.note(details::ARRAY, &array.unwrap_or_default());
    // Snakemake names a job after its execution, and comments `rule_NAME_wildcards_...`.
    if let Some(rule) = row.get("Comment").and_then(|comment| comment.strip_prefix("rule_")) {
        let rule = rule.split("_wildcards_").next().unwrap_or(rule);
        job.note("workflow", &format!("snakemake-{rule}"));
        job.note("execution", row.get("JobName").unwrap_or_default());
    }
}

struct RowTimes {
    submit: Option<Millis>,
    eligible: Option<Millis>,
    start: Option<Millis>,
    end: Option<Millis>,
}

impl RowTimes {
    /// Every time is read before any failure counts, since one may settle how to read another.
    fn read(row: &SacctRow, cells: &mut Cells) -> Result<Self, CellError> {
        static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
            pattern!(
                r"(?x-u) ^( \d\d:\d\d:\d\d | [A-Z][a-z]{2,5}\ +\d\d?:\d\d
                          | \d\d?\ [A-Z][a-z]{2}\ (\d\d:\d\d|\d{4}) )$"
            )
        });
        let mut latest = 0;
        let times = ["Submit", "Eligible", "Start", "End"].map(|name| {
            let Some(text) = row.get(name) else { return Ok(None) };
            if text.len() < 16 && RELATIVE.is_match(text) {
                return Err(CellError::from(format!(
                    "{name} is {}, as SLURM_TIME_FORMAT=relative prints it, which leaves out the \
                     date or the time; run sacct with SLURM_TIME_FORMAT=standard",
                    quoted(text)
                )));
            }
            // In a repeated hour, take the earliest reading that keeps the times in order.
            let mut time = cells.time(name, text, 0)?;
            if time < latest {
                time = cells.time(name, text, Millis::MAX)?;
            }
            latest = if name == "Eligible" { latest } else { time };
            Ok(Some(time))
        });
        let [submit, eligible, start, end] = times;
        Ok(Self { submit: submit?, eligible: eligible?, start: start?, end: end? })
    }
}

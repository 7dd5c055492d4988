//! The rows of Slurm's sacct. A job is a gang with one container on each of its nodes.
//!
//! Steps (`.batch`, `.extern`, `.0`) repeat their job's allocation, so only job rows count.

mod layout;

use csv::StringRecord;

use self::layout::{COMMAND, SacctLayout};
use crate::ingest::cells::{CellError, Cells, MB, RowReader};
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::lines;
use crate::model::time::{DAY, SECOND, Zone};
use crate::model::{Job, Millis, Resource, Resources, Span, Status};

const ID: &[&str] = &["JobID", "JobIDRaw"];
const CPUS: &[&str] = &["AllocCPUS", "NCPUS", "ReqCPUS"];
const NODES: &[&str] = &["AllocNodes", "NNodes", "ReqNodes"];

/// Old versions print a limit per CPU as this flag plus the MB, and label it per node.
const PER_CPU_FLAG: f64 = (1u64 << 31) as f64;

struct SacctReader {
    layout: SacctLayout,
    zone: Zone,
    last_job: String,
}

pub(super) const FORMAT: LogFormat = LogFormat::new(
    "sacct",
    "sacct output",
    Recognition::Resemblance(|head, settings| {
        settings.columns.is_some() || layout::resembles(head)
    }),
    Exactness::ACCOUNTING,
    read,
);

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let layout = SacctLayout::find(log.head, log.settings.columns.as_deref())?;
    let lacks = |names: &[&str]| layout.column(names).is_none();
    let needs = [
        ("JobID", lacks(ID)),
        ("Start", lacks(&["Start", "Submit"])),
        ("End", lacks(&["End", "Elapsed", "ElapsedRaw"])),
        ("AllocTRES", lacks(&["AllocTRES", "ReqTRES"]) && (lacks(&["ReqMem"]) || lacks(CPUS))),
    ];
    let missing: Vec<_> =
        needs.iter().filter(|(_, missing)| *missing).map(|(name, _)| *name).collect();
    if !missing.is_empty() {
        return Err(UnreadableLog::new(format!(
            "this sacct output lacks {}; get them with: {COMMAND}",
            missing.join(", ")
        )));
    }
    if lacks(&["Start"]) {
        findings
            .warn("there is no Start column, so each job is taken to start when it was submitted");
    }

    let mut cells = Cells::new(log.settings, layout.delimiter());
    let mut table = SacctReader {
        layout,
        zone: log.settings.timezone.clone().unwrap_or(Zone::UTC),
        last_job: String::new(),
    };
    lines::each(log.stream, findings, |line, findings| {
        if findings.line <= table.layout.header_lines {
            return Ok(());
        }
        let row = table.layout.cells(&String::from_utf8_lossy(line))?;
        row.map_or(Ok(()), |row| cells.offer(&row, &mut table, findings))
    })?;
    cells.finish(&mut table, findings)
}

struct SacctRow<'a> {
    layout: &'a SacctLayout,
    cells: &'a StringRecord,
}

impl<'a> SacctRow<'a> {
    /// The first of some alternative columns that has a value.
    fn get(&self, names: &[&str]) -> Option<&'a str> {
        let values = names.iter().filter_map(|name| self.cells.get(self.layout.column(&[name])?));
        values.into_iter().find(|value| !matches!(*value, "" | "Unknown" | "None"))
    }

    /// Fixed width ends a value that it has cut with `+`.
    fn is_cut(&self, value: &str) -> bool {
        self.layout.is_fixed_width() && value.ends_with('+')
    }

    /// A cut id can have lost the dot that marks a step.
    fn is_step(&self, id: &str, last_job: &str) -> bool {
        let only_jobs_have =
            ["User", "Partition"].into_iter().find(|name| self.layout.column(&[name]).is_some());
        let looks_like_step = || match only_jobs_have {
            Some(name) => self.get(&[name]).is_none(),
            None => {
                matches!(self.get(&["JobName"]), Some("batch" | "extern"))
                    || id.strip_suffix('+') == Some(last_job)
            }
        };
        id.contains('.')
            || self.get(&["JobIDRaw"]).is_some_and(|raw| raw.contains('.'))
            || self.is_cut(id) && looks_like_step()
    }

    /// One entry of a list like `cpu=8,mem=32G,gres/gpu=1`.
    fn tres(&self, column: &str, key: &str) -> Option<&'a str> {
        let entries = self.get(&[column])?.split(',').filter(|entry| !self.is_cut(entry));
        entries
            .filter_map(|entry| entry.split_once('='))
            .find(|(name, _)| *name == key)
            .map(|(_, value)| value)
    }

    /// `gres/gpu` is the total, and `gres/gpu:a100` repeats a part of it.
    fn gpus(&self, nodes: f64) -> f64 {
        let count = |value: &str| value.parse::<u32>().map_or(0.0, f64::from);
        let tres = |column| {
            let typed = self
                .get(&[column])?
                .split(',')
                .filter_map(|entry| entry.strip_prefix("gres/gpu:")?.split_once('='));
            self.tres(column, "gres/gpu")
                .map(count)
                .or(typed.map(|(_, value)| count(value)).reduce(|a, b| a + b))
        };
        // Before TRES, `gpu:a100:2` in a column of its own: per node where it is the request.
        let gres = |column| {
            let entry = self.get(&[column])?.split(',').find(|entry| entry.starts_with("gpu"))?;
            entry.rsplit(':').next().map(count)
        };
        let asked = || tres("ReqTRES").or_else(|| gres("ReqGRES").map(|each| each * nodes));
        tres("AllocTRES").or_else(|| gres("AllocGRES")).or_else(asked).unwrap_or(0.0)
    }

    /// What it held on each node, and on how many. GPUs that do not divide evenly make two sizes.
    fn allocation(&self, cells: &mut Cells) -> Result<[(u64, Resources); 2], CellError> {
        let mut amount = |key, columns| {
            let value =
                self.tres("AllocTRES", key).or(self.get(columns)).or(self.tres("ReqTRES", key));
            // Large counts are printed like sizes, as in `1.50K`.
            value.map(|value| cells.bytes(columns[0], value, 1.0)).transpose()
        };
        let cpus = amount("cpu", CPUS)?;
        let nodes = amount("node", NODES)?.unwrap_or(1.0).round().max(1.0);
        let cut = || format!("the job's size is missing or cut off; get it with: {COMMAND}");
        let memory_mb = match (self.tres("AllocTRES", "mem"), self.get(&["ReqMem"])) {
            (None, Some(asked)) => {
                let each = asked.trim_end_matches(['c', 'n', '?']);
                match cells.bytes("ReqMem", each, MB)? / MB {
                    mb if mb >= PER_CPU_FLAG => (mb - PER_CPU_FLAG) * cpus.ok_or_else(cut)?,
                    mb if asked.ends_with('c') => mb * cpus.ok_or_else(cut)?,
                    mb if asked.ends_with('n') => mb * nodes,
                    mb => mb,
                }
            }
            (total, _) => match total.or(self.tres("ReqTRES", "mem")) {
                Some(total) => cells.bytes("mem", total, MB)? / MB,
                None if self.get(&["AllocTRES"]).is_some_and(|tres| self.is_cut(tres)) => {
                    return Err(cut().into());
                }
                None => 0.0,
            },
        };
        let size = Resources::new(
            Resource::Memory.amount_of(memory_mb / nodes).map_err(SkippedLine::new)?,
            Resource::Vcores.amount_of(cpus.ok_or_else(cut)? / nodes).map_err(SkippedLine::new)?,
        );
        let gpu = Resource::from_key("gpu");
        let (gpus, nodes) =
            (gpu.amount_of(self.gpus(nodes)).map_err(SkippedLine::new)?, nodes as u64);
        let with = |more: u64| size.clone().with(&gpu, gpus / nodes + more);
        Ok([(nodes - gpus % nodes, with(0)), (gpus % nodes, with(1))])
    }
}

impl RowReader for SacctReader {
    fn row(
        &mut self,
        row: &StringRecord,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<(), CellError> {
        let row = SacctRow { layout: &self.layout, cells: row };
        let id = row.get(ID).ok_or_else(|| "JobID is empty".to_owned())?;
        if row.is_step(id, &self.last_job) {
            return Ok(());
        }
        let id =
            [Some(id), row.get(&["JobIDRaw"])].into_iter().flatten().find(|id| !row.is_cut(id));
        let id = id.ok_or_else(|| "JobID is cut off; run sacct with --parsable2".to_owned())?;
        if !id.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(format!("JobID is {}; expected a number", quoted(id)).into());
        }
        self.last_job = id.into();

        let mut time =
            |name, near| row.get(&[name]).map(|value| cells.time(name, value, near)).transpose();
        let (submit, start) = (time("Submit", 0), time("Start", 0));
        let end = time("End", *start.as_ref().unwrap_or(&None).as_ref().unwrap_or(&0));
        let (submit, start, end) = (submit?, start?, end?);
        let state = row.get(&["State"]).unwrap_or_default().to_uppercase();
        let start = if self.layout.column(&["Start"]).is_some() { start } else { submit };
        // The tasks of an array that have not started share a row, like `7_[3-9]`. It is kept, as
        // its first task, so that the array does not look finished until they have run.
        let first_task = id.split_once("_[").map(|(array, tasks)| {
            format!(
                "{array}_{}",
                tasks.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default()
            )
        });
        let started = start.filter(|_| state != "PENDING");
        let start = started
            .or(submit.filter(|_| first_task.is_some()))
            .ok_or_else(|| format!("job {id} has not started"))?;
        if start < 365 * DAY {
            return Err(
                "its time is in 1970; a spreadsheet may have turned dates into day numbers"
                    .to_owned()
                    .into(),
            );
        }
        let elapsed = row.get(&["ElapsedRaw", "Elapsed"]).map(elapsed).transpose()?;
        let finish_ms = elapsed.map(|elapsed| start + elapsed).or(end).unwrap_or(start);
        let unfinished =
            state == "PENDING" || (end.is_none() && self.layout.column(&["End"]).is_some());
        let held = started.map(|_| row.allocation(cells)).transpose()?.into_iter().flatten();
        let spans: Vec<_> =
            held.map(|(count, size)| Span { when: start..finish_ms, size, count }).collect();
        if finish_ms > start && spans.iter().any(|span| span.size.get(&Resource::Memory) == 0) {
            findings.warn(
                "some jobs have no memory on record, or asked for whole nodes, and count as 0 MB",
            );
        }

        let text = |name| row.get(&[name]).map(String::from);
        let mut job = Job {
            id: id.into(),
            cluster: text("Cluster"),
            name: text("JobName"),
            user: text("User"),
            queue: text("Partition"),
            source: FORMAT.source(),
            attempts: if unfinished { Status::Incomplete } else { status(&state)? }.into(),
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
        // Snakemake names a job after its execution, and comments `rule_NAME_wildcards_...`.
        if let Some(rule) = row.get(&["Comment"]).and_then(|comment| comment.strip_prefix("rule_"))
        {
            job.note(
                "workflow",
                &format!("snakemake-{}", rule.split("_wildcards_").next().unwrap_or(rule)),
            );
            job.note("execution", row.get(&["JobName"]).unwrap_or_default());
        }
        let job = job.holding(spans)?;
        // Ids are reused. The time is taken as printed, so that correcting the zone adds no copy.
        let key =
            format!("{}@{}", first_task.as_deref().unwrap_or(id), self.zone.wall(job.submit_ms));
        Ok(findings.job(&key, job)?)
    }
}

/// `[days-][[hours:]minutes:]seconds`
fn elapsed(text: &str) -> Result<Millis, SkippedLine> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let whole = |digits: &str| digits.parse::<u32>().ok().map(Millis::from);
    let clock = clock.split('.').next().unwrap_or(clock);
    let seconds = clock.splitn(3, ':').try_fold(0, |total, part| Some(total * 60 + whole(part)?));
    let millis = whole(days).zip(seconds).map(|(days, seconds)| days * DAY + seconds * SECOND);
    millis.ok_or_else(|| {
        format!("Elapsed is {}; expected a time like 1-02:03:04", quoted(text)).into()
    })
}

/// Nine letters are enough, and are all that fixed width leaves.
fn status(state: &str) -> Result<Status, SkippedLine> {
    let word = state.split([' ', '+']).next().unwrap_or_default();
    Ok(match word.get(..9).unwrap_or(word) {
        "" | "COMPLETED" => Status::Succeeded,
        "FAILED" | "NODE_FAIL" | "BOOT_FAIL" | "OUT_OF_ME" | "SPECIAL_E" | "LAUNCH_FA" => {
            Status::Failed
        }
        "CANCELLED" | "TIMEOUT" | "DEADLINE" | "PREEMPTED" | "REQUEUED" | "REVOKED"
        | "RESIZING" => Status::Killed,
        "RUNNING" | "SUSPENDED" | "COMPLETIN" | "CONFIGURI" | "STOPPED" | "STAGE_OUT" => {
            Status::Incomplete
        }
        _ => return Err(format!("State is {}, which is not one of Slurm's", quoted(state)).into()),
    })
}

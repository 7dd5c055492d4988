//! The output of `sacct --json`, whose jobs are turned into the rows that sacct would have printed.
//!
//! Its shape depends on the version of Slurm. Since 23.02 a number that may be absent is an object,
//! `{"set": true, "infinite": false, "number": 5}`, and since 23.11 a state is a list of words.

use csv::StringRecord;
use serde::Deserialize;
use serde_json::Value;

use super::columns::SacctColumns;
use super::jobs::SacctReader;
use crate::ingest::cells::Cells;
use crate::ingest::collector::Findings;
use crate::ingest::error::UnreadableLog;
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::json_list;
use crate::model::time::Zone;

pub(in crate::ingest::formats) const FORMAT: LogFormat = LogFormat {
    record_per_attempt: true,
    ..LogFormat::new(
        "sacct-json",
        "the JSON of sacct",
        Recognition::Signature(
            r#"\A \s* [\[{] (?s:.*) ( "submission" \s* : \s* "? [\d{]
                                  | "openapi\\?/(dbv|slurmdbd) )"#,
        ),
        Exactness::ACCOUNTING_IN_EPOCHS,
        read,
    )
};

/// Slurm's marks for "no value" and "infinite" are the two highest 32-bit numbers.
const NO_VALUE: f64 = (u32::MAX - 1) as f64;

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccountedJob {
    job_id: Value,
    name: Value,
    user: Value,
    partition: Value,
    cluster: Value,
    comment: Value,
    working_directory: Value,
    submit_line: Value,
    array: Value,
    het: Value,
    state: Value,
    time: Value,
    tres: Value,
    required: Value,
    steps: Option<Vec<AccountedStep>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccountedStep {
    step: Value,
    state: Value,
    tasks: Value,
    time: Value,
    tres: Value,
    submit_line: Value,
}

type CellOf = fn(&AccountedJob) -> Option<String>;

const COLUMNS: &[(&str, CellOf)] = &[
    ("JobID", AccountedJob::id),
    ("State", |job| state(&job.state["current"])),
    ("JobName", |job| text(&job.name)),
    ("User", |job| text(&job.user)),
    ("Partition", |job| text(&job.partition)),
    ("Cluster", |job| text(&job.cluster)),
    ("Comment", |job| text(&job.comment["job"])),
    ("WorkDir", |job| text(&job.working_directory)),
    ("SubmitLine", |job| text(&job.submit_line)),
    ("Submit", |job| positive(&job.time["submission"])),
    ("Eligible", |job| positive(&job.time["eligible"])),
    ("Start", |job| positive(&job.time["start"])),
    ("End", |job| positive(&job.time["end"])),
    ("ElapsedRaw", |job| number(&job.time["elapsed"]).map(|seconds| seconds.to_string())),
    ("TimelimitRaw", |job| positive(&job.time["limit"])),
    ("AllocTRES", |job| tres(&job.tres["allocated"])),
    ("ReqTRES", |job| tres(&job.tres["requested"])),
    ("ReqCPUS", |job| positive(&job.required["CPUs"])),
    ("ReqNodes", |job| count(&job.tres["requested"], "node").map(|nodes| nodes.to_string())),
    ("ReqMem", AccountedJob::requested_memory),
];

/// The columns that only steps fill.
const MEASURES: [&str; 4] = ["NTasks", "MaxRSS", "TotalCPU", "TRESUsageInTot"];

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let names: Vec<_> = COLUMNS.iter().map(|(name, _)| *name).chain(MEASURES).collect();
    let columns = SacctColumns::new(&names, false);
    let mut reader = SacctReader::new(&columns, FORMAT.source(), Zone::UTC);
    let mut cells = Cells::new(log.settings, b'|');
    json_list::each(log.stream, &["jobs"], findings, |job: AccountedJob, findings| {
        let row: StringRecord =
            COLUMNS.iter().map(|(_, of)| of(&job).unwrap_or_default()).collect();
        cells.offer(&row, &mut reader, findings)?;
        for step in job.steps.iter().flatten() {
            let step = names.iter().map(|name| step.cell(name, &row[0]).unwrap_or_default());
            cells.offer(&step.collect(), &mut reader, findings)?;
        }
        Ok(())
    })?;
    reader.flush(findings);
    Ok(())
}

impl AccountedJob {
    /// As sacct prints it: `7`, `7_3`, `7_[4-9]` or `7+1`.
    fn id(&self) -> Option<String> {
        let task = number(&self.array["task_id"]).map(|task| task.to_string());
        let waiting = || text(&self.array["task"]).map(|tasks| format!("[{tasks}]"));
        let task = positive(&self.array["job_id"]).zip(task.or_else(waiting));
        let part = positive(&self.het["job_id"]).zip(number(&self.het["job_offset"]));
        (task.map(|(array, task)| format!("{array}_{task}")))
            .or(part.map(|(leader, offset)| format!("{leader}+{offset}")))
            .or_else(|| positive(&self.job_id))
    }

    /// With `c` or `n` after it, as sacct once printed it, where that is known.
    fn requested_memory(&self) -> Option<String> {
        let [per_cpu, per_node, either] =
            ["memory_per_cpu", "memory_per_node", "memory"].map(|key| number(&self.required[key]));
        if let Some(mb) = per_cpu.filter(|mb| *mb > 0) {
            return Some(format!("{mb}Mc"));
        } else if let Some(mb) =
            per_node.filter(|mb| *mb > 0 || self.required["memory_per_node"]["set"] == true)
        {
            return Some(format!("{mb}Mn"));
        }
        // Before 23.02 there is one figure, and only the total shows what it is for.
        let (mb, asked) = (either?, |kind| count(&self.tres["requested"], kind));
        let total = asked("mem")?;
        match ["cpu", "node"].map(|kind| asked(kind).and_then(|n| n.checked_mul(mb)) == Some(total))
        {
            _ if mb == 0 => Some("0n".into()),
            [true, false] => Some(format!("{mb}Mc")),
            [false, true] => Some(format!("{mb}Mn")),
            _ => Some(format!("{total}M")),
        }
    }
}

impl AccountedStep {
    fn cell(&self, column: &str, job_id: &str) -> Option<String> {
        // What sacct prints as `TRESUsageIn` is called `requested` here, and is in bytes and ms.
        let used = |statistic, kind| count(&self.tres["requested"][statistic], kind);
        let seconds = |ms: u64| format!("{}.{:03}", ms / 1000, ms % 1000);
        match column {
            "JobID" => Some(format!("{job_id}.{}", self.name().unwrap_or_default())),
            "State" => state(&self.state),
            "Start" => positive(&self.time["start"]),
            "End" => positive(&self.time["end"]),
            "ElapsedRaw" => number(&self.time["elapsed"]).map(|seconds| seconds.to_string()),
            "AllocTRES" => tres(&self.tres["allocated"]),
            "SubmitLine" => text(&self.submit_line),
            "NTasks" => positive(&self.tasks["count"]),
            "MaxRSS" => used("max", "mem").map(|bytes| bytes.to_string()),
            "TotalCPU" => {
                let [whole, micro] =
                    ["seconds", "microseconds"].map(|unit| number(&self.time["total"][unit]));
                Some(seconds(whole? * 1000 + micro.unwrap_or(0) / 1000))
            }
            "TRESUsageInTot" => {
                let cpu = used("total", "cpu").map(|ms| format!("cpu={}", seconds(ms)));
                let memory = used("total", "mem").map(|bytes| format!("mem={bytes}"));
                Some(cpu.into_iter().chain(memory).collect::<Vec<_>>().join(","))
            }
            _ => None,
        }
    }

    /// Its id is `"7.batch"`, or in older versions `{"step_id": "batch"}`, `"batch"` or `0`.
    fn name(&self) -> Option<String> {
        let id = &self.step["id"];
        let id = if id.is_object() { &id["step_id"] } else { id };
        let name = id.as_str().and_then(|id| id.rsplit('.').next()).map(String::from);
        name.or_else(|| number(id).map(|number| number.to_string()))
    }
}

/// The amount of one kind in a list of TRES. Unlike other numbers, it may take 64 bits.
fn count(list: &Value, kind: &str) -> Option<u64> {
    let count = &list.as_array()?.iter().find(|one| one["type"] == kind)?["count"];
    count.as_i64().and_then(|count| count.try_into().ok()).or_else(|| number(count))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}

fn number(value: &Value) -> Option<u64> {
    let is_set = value["set"] != false && value["infinite"] != true;
    let value = if value.is_object() && is_set { &value["number"] } else { value };
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    number.filter(|number| (0.0..NO_VALUE).contains(number)).map(|number| number as u64)
}

/// Zero is another way to say that there is none.
fn positive(value: &Value) -> Option<String> {
    number(value).filter(|number| *number > 0).map(|number| number.to_string())
}

/// A list holds a base state and flags. The flags that end an attempt say more than the base.
fn state(value: &Value) -> Option<String> {
    let Some(words) = value.as_array() else { return text(value) };
    let flag = words.iter().find(|word| matches!(word.as_str(), Some("REQUEUED" | "RESIZING")));
    text(flag.or(words.first())?)
}

/// `[{"type": "gres", "name": "gpu", "count": 1}]` as `gres/gpu=1`. Memory counts in MB.
fn tres(list: &Value) -> Option<String> {
    let entry = |one: &Value| {
        let (kind, count) = (one["type"].as_str()?, number(&one["count"])?);
        Some(match text(&one["name"]) {
            Some(name) => format!("{kind}/{name}={count}"),
            None => format!("{kind}={count}"),
        })
    };
    Some(list.as_array()?.iter().filter_map(entry).collect::<Vec<_>>().join(","))
}

//! What a job's row says about how it was launched.

use std::collections::BTreeMap;

use super::row::{PER_CPU_FLAG, SacctRow};
use super::submit_line::SubmitLine;
use crate::ingest::batch;
use crate::ingest::cells::{Cells, MB};
use crate::model::Millis;
use crate::model::slurm::{MEMORY_PER_CPU, MEMORY_PER_GPU, MEMORY_PER_NODE};
use crate::model::time::MINUTE;

/// The columns that say what a job asked for.
const COLUMNS: [&str; 6] = ["ReqNodes", "ReqCPUS", "NTasks", "ReqMem", "Timelimit", "TimelimitRaw"];

/// Those columns, the options on the job's command line, and how it asked for memory.
pub(super) fn settings(
    row: &SacctRow,
    command: &SubmitLine,
    cells: &mut Cells,
) -> BTreeMap<String, String> {
    let columns =
        COLUMNS.into_iter().filter_map(|name| Some((name.into(), row.whole(name)?.into())));
    let options =
        command.options.iter().map(|(name, value)| (format!("--{name}"), (*value).into()));
    let memory = memory(row, command, cells).map(|(name, mb)| (name.into(), mb.ceil().to_string()));
    columns.chain(options).chain(memory).collect()
}

/// None if it was unlimited, or the partition's.
pub(super) fn time_limit_ms(row: &SacctRow) -> Option<Millis> {
    let minutes = row.get("TimelimitRaw").and_then(|minutes| minutes.parse::<f64>().ok());
    let limit = minutes.map(|minutes| Millis::from(minutes as u32) * MINUTE);
    limit.or_else(|| batch::length(row.get("Timelimit")?)).filter(|limit| *limit > 0)
}

/// Whether memory was asked for by node, CPU or GPU, under scontrol's name for that, and the MB.
///
/// sbatch refuses a job whose script and command line differ in this, so an export must know it.
/// Since 21.08 `ReqMem` is the job's total, which often leaves it open.
fn memory(row: &SacctRow, command: &SubmitLine, cells: &mut Cells) -> Option<(&'static str, f64)> {
    let mut mb = |cell: &str| Some(cells.bytes("ReqMem", cell, MB).ok()? / MB);
    for (option, name) in
        [("mem", MEMORY_PER_NODE), ("mem-per-cpu", MEMORY_PER_CPU), ("mem-per-gpu", MEMORY_PER_GPU)]
    {
        if let Some(amount) = command.value(option) {
            return Some((name, mb(amount)?));
        }
    }
    let asked = row.whole("ReqMem").or(row.tres("ReqTRES", "mem"))?.trim_end_matches('?');
    let amount = mb(asked.trim_end_matches(['c', 'n']))?;
    if amount >= PER_CPU_FLAG {
        return Some((MEMORY_PER_CPU, amount - PER_CPU_FLAG));
    } else if asked.ends_with('c') {
        return Some((MEMORY_PER_CPU, amount));
    } else if asked.ends_with('n') || amount == 0.0 {
        return Some((MEMORY_PER_NODE, amount));
    }

    // Slurm may allocate more CPUs than were asked for, and only memory by CPU grows with them.
    let count = |cell: Option<&str>| cell?.parse::<f64>().ok().filter(|n| *n > 0.0);
    let asked_cpus = count(row.get("ReqCPUS").or(row.tres("ReqTRES", "cpu")))?;
    let (cpus, nodes) =
        (count(row.tres("AllocTRES", "cpu"))?, count(row.tres("AllocTRES", "node"))?);
    let allocated = mb(row.tres("AllocTRES", "mem")?)?;
    if cpus == asked_cpus || row.gpus(nodes) > 0.0 {
        None
    } else if allocated == amount {
        Some((MEMORY_PER_NODE, amount / nodes))
    } else {
        (allocated * asked_cpus == amount * cpus).then_some((MEMORY_PER_CPU, amount / asked_cpus))
    }
}

//! One row of sacct's output, and the allocation that it shows.

use csv::StringRecord;

use super::columns::{CPUS, NODES, SacctColumns};
use crate::ingest::batch::JobTotals;
use crate::ingest::cells::{CellError, Cells, MB};

/// Gives everything that we use.
pub(crate) const COMMAND: &str = "sacct --allusers --duplicates --parsable2 --starttime now-30days \
    --format JobID,JobName,User,Partition,State,Submit,Eligible,Start,End,Elapsed,AllocTRES,\
    ReqNodes,ReqCPUS,NTasks,ReqMem,Timelimit,MaxRSS,TotalCPU,TRESUsageInTot,WorkDir,Comment,\
    SubmitLine";

/// Old versions print a limit per CPU as this flag plus the MB, and label it per node.
pub(super) const PER_CPU_FLAG: f64 = (1u64 << 31) as f64;

pub(super) struct SacctRow<'a> {
    pub columns: &'a SacctColumns,
    pub cells: &'a StringRecord,
}

impl<'a> SacctRow<'a> {
    /// A column's value, if it has one.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        let value = self.cells.get(self.columns.position(name)?);
        value.filter(|value| !matches!(*value, "" | "Unknown" | "None"))
    }

    /// The first of some alternative columns that has a value.
    pub fn first(&self, names: &[&str]) -> Option<&'a str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// Fixed width ends a value that it has cut with `+`.
    pub fn is_cut(&self, value: &str) -> bool {
        self.columns.cuts_values && value.ends_with('+')
    }

    /// A column's value, unless it was cut.
    pub fn whole(&self, name: &str) -> Option<&'a str> {
        self.get(name).filter(|value| !self.is_cut(value))
    }

    /// A cut id can have lost the dot that marks a step.
    pub fn is_step(&self, id: &str, last_job: &str) -> bool {
        let only_jobs_have = ["User", "Partition"].into_iter().find(|name| self.columns.has(name));
        let looks_like_step = || match only_jobs_have {
            Some(name) => self.get(name).is_none(),
            None => {
                matches!(self.get("JobName"), Some("batch" | "extern"))
                    || id.strip_suffix('+') == Some(last_job)
            }
        };
        id.contains('.')
            || self.get("JobIDRaw").is_some_and(|raw| raw.contains('.'))
            || self.is_cut(id) && looks_like_step()
    }

    /// One entry of a list like `cpu=8,mem=32G,gres/gpu=1`.
    pub fn tres(&self, column: &str, key: &str) -> Option<&'a str> {
        let entries = self.get(column)?.split(',').filter(|entry| !self.is_cut(entry));
        entries
            .filter_map(|entry| entry.split_once('='))
            .find(|(name, _)| *name == key)
            .map(|(_, value)| value)
    }

    /// `gres/gpu` is the total, and `gres/gpu:a100` repeats a part of it.
    pub fn gpus(&self, nodes: f64) -> f64 {
        let count = |value: &str| value.parse::<u32>().map_or(0.0, f64::from);
        let tres = |column| {
            let typed = self
                .get(column)?
                .split(',')
                .filter_map(|entry| entry.strip_prefix("gres/gpu:")?.split_once('='));
            self.tres(column, "gres/gpu")
                .map(count)
                .or(typed.map(|(_, value)| count(value)).reduce(|a, b| a + b))
        };
        // Before TRES, `gpu:a100:2` in a column of its own: per node where it is the request.
        let gres = |column| {
            let entry = self.get(column)?.split(',').find(|entry| entry.starts_with("gpu"))?;
            entry.rsplit(':').next().map(count)
        };
        let asked = || tres("ReqTRES").or_else(|| gres("ReqGRES").map(|each| each * nodes));
        tres("AllocTRES").or_else(|| gres("AllocGRES")).or_else(asked).unwrap_or(0.0)
    }

    pub fn totals(&self, cells: &mut Cells) -> Result<JobTotals, CellError> {
        let mut amount = |key, columns| {
            let value =
                self.tres("AllocTRES", key).or(self.first(columns)).or(self.tres("ReqTRES", key));
            // Large counts are printed like sizes, as in `1.50K`.
            value.map(|value| cells.bytes(columns[0], value, 1.0)).transpose()
        };
        let cpus = amount("cpu", CPUS)?;
        let nodes = amount("node", NODES)?.unwrap_or(1.0).round().max(1.0);
        let cut = || format!("the job's size is missing or cut off; get it with: {COMMAND}");
        let memory_mb = match (self.tres("AllocTRES", "mem"), self.get("ReqMem")) {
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
                None if self.get("AllocTRES").is_some_and(|tres| self.is_cut(tres)) => {
                    return Err(cut().into());
                }
                None => 0.0,
            },
        };
        Ok(JobTotals { nodes, cpus: cpus.ok_or_else(cut)?, memory_mb, gpus: self.gpus(nodes) })
    }
}

//! Turns log files into jobs.
//!
//! ```text
//! files -> logs -> decompress -> recognise -> the format's reader -> findings -> spool
//! ```
//!
//! Everything streams. Findings wait in a spool, so that the store can take a whole import in one
//! short transaction without the import being held in memory.
//!
//! To add a format, write one file that declares a [`format::LogFormat`], and list it in
//! [`formats`].

/// Compiles a regular expression that is part of the program, and so is known to be valid.
macro_rules! pattern {
    ($text:expr) => {
        Regex::new($text).expect("a valid pattern")
    };
}

mod batch;
mod cells;
mod codec;
mod collector;
mod details;
mod diagnostics;
mod discovery;
mod error;
mod finding;
mod format;
mod formats;
mod fragment;
pub(crate) mod hadoop_xml;
mod input;
mod json_list;
mod lines;
mod options;
mod precedence;
mod reading;
mod records;
mod report;
mod requeues;
mod scratch;
mod settings;
mod spool;
mod table;

pub(crate) use finding::{Finding, FoundJob};
pub(crate) use formats::extract::write as write_extract;
pub(crate) use formats::sacct::row::COMMAND as SACCT_COMMAND;
pub(crate) use formats::sacct::submit_line::KEPT as SBATCH_OPTIONS;
pub(crate) use fragment::Fragment;
pub(crate) use input::{FileStamp, Input};
pub(crate) use options::ReadOptions;
pub(crate) use precedence::{OnTie, filled, reconcile};
pub(crate) use reading::{ReadContext, read};
pub(crate) use records::UnreadableFragment;
pub(crate) use report::{LogProblem, LogReport};
pub(crate) use requeues::{add_attempt, identities_with_same_id};
pub(crate) use spool::Spool;

#[cfg(test)]
mod tests;

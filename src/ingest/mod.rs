//! Turns log files into jobs, and jobs into pipelines.
//!
//! ```text
//! inputs -> logs -> decompress -> recognise -> one reader per format -> findings -> spool
//! ```
//!
//! Everything streams. Findings go to a spool, so that the store can take a whole import in one
//! short transaction without the import being held in memory.

/// Compiles a regular expression that is part of the program, and so is known to be valid.
macro_rules! pattern {
    ($text:expr) => {
        Regex::new($text).expect("a valid pattern")
    };
}

mod cells;
mod codec;
mod findings;
mod formats;
mod grouping;
pub(crate) mod hadoop_xml;
mod input;
mod lines;
mod names;
mod options;

use std::io::{self, BufRead, Read};

use rayon::prelude::*;

pub(crate) use codec::concatenate;
pub(crate) use findings::{Finding, Flaw, Fragment, LogReport, Record, Spool};
pub(crate) use formats::extract::write as write_extract;
pub(crate) use grouping::Rules;
pub(crate) use input::Input;
pub(crate) use options::ReadOptions;

use self::findings::Findings;
use self::formats::Format;
use self::input::Log;
use crate::model::Millis;

/// Why a whole log was refused.
#[derive(Debug, thiserror::Error)]
enum Refused {
    #[error("{0}")]
    Because(String),
    #[error("{0}")]
    Io(#[from] io::Error),
}

impl From<String> for Refused {
    fn from(cause: String) -> Self {
        Self::Because(cause)
    }
}

/// Everything that a reader needs besides the log.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub options: &'a ReadOptions,
    /// How long one value of a native log lasts.
    pub native_interval: Millis,
    /// Told of each count of bytes read, before decompression.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

/// Reads the inputs on the current thread pool, and reports on each log in the inputs' order.
pub(crate) fn read(inputs: Vec<Input>, context: Context, spool: &Spool) -> Vec<LogReport> {
    let read_one = |log: Log| {
        let mut findings = Findings::new(log.name(), context.options.cluster.clone(), spool);
        let outcome = read_log(&log, context, &mut findings);
        findings.finish(outcome)
    };
    input::into_logs(inputs, may_be_spark).into_par_iter().with_max_len(1).map(read_one).collect()
}

/// A part that has just been rolled over is still empty.
fn may_be_spark(input: &Input) -> bool {
    let mut head = Vec::new();
    let _ = codec::open(std::slice::from_ref(input), &|_| {}).take(4096).read_to_end(&mut head);
    head.is_empty() || Format::recognise(&head, &ReadOptions::default()) == Ok(Format::Spark)
}

fn read_log(log: &Log, context: Context, findings: &mut Findings) -> Result<(), Refused> {
    let mut head = Vec::new();
    let mut stream = codec::open(&log.parts, context.progress);
    let damage = stream.by_ref().take(formats::HEAD_BYTES).read_to_end(&mut head).err();
    let recognised =
        context.options.format.map_or_else(|| Format::recognise(&head, context.options), Ok);
    let format = match (recognised, damage) {
        (recognised, None) => recognised?,
        (Err(_), Some(error)) => return Err(error.into()),
        // The reader meets the damage in its place, after what was readable.
        (Ok(format), Some(error)) => {
            stream = Box::new(concatenate([Err(error)].into_iter()));
            format
        }
    };
    findings.format = Some(format);
    let stream: &mut dyn BufRead =
        &mut io::BufReader::with_capacity(128 * 1024, head.chain(stream));
    format.read(formats::Opened { head: &head, stream, conf: log.conf.as_ref() }, context, findings)
}

#[cfg(test)]
mod tests;

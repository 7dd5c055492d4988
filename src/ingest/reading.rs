//! Opens each log, recognises its format, and runs that format's reader on it.

use std::io::{self, BufRead, Read};

use rayon::prelude::*;

use super::collector::Findings;
use super::discovery::{self, Log};
use super::error::UnreadableLog;
use super::format::OpenLog;
use super::input::Input;
use super::options::ReadOptions;
use super::report::LogReport;
use super::settings::ReaderSettings;
use super::spool::Spool;
use super::{codec, formats};
use crate::model::Millis;

/// How much of a log is looked at to recognise it. A ResourceManager starts by printing its class
/// path, which alone can take 100 KiB.
const HEAD_BYTES: u64 = 256 * 1024;

/// Everything that reading needs besides the logs.
#[derive(Clone, Copy)]
pub(crate) struct ReadContext<'a> {
    pub options: &'a ReadOptions,
    /// How long one value of a native log lasts.
    pub native_interval: Millis,
    /// Told of each count of bytes read, before decompression.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

/// Reads the inputs on the current thread pool, and reports on each log in the inputs' order.
pub(crate) fn read(inputs: Vec<Input>, context: ReadContext, spool: &Spool) -> Vec<LogReport> {
    let settings = context.options.settings();
    let read_one = |log: Log| {
        let mut findings = Findings::new(log.name(), &settings, spool);
        let outcome = read_log(&log, context, &settings, &mut findings);
        findings.finish(outcome)
    };
    discovery::into_logs(inputs).into_par_iter().with_max_len(1).map(read_one).collect()
}

fn read_log(
    log: &Log,
    context: ReadContext,
    settings: &ReaderSettings,
    findings: &mut Findings,
) -> Result<(), UnreadableLog> {
    let mut head = Vec::new();
    let mut stream = codec::open(&log.parts, context.progress);
    let damage = stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
    let recognised = match context.options.format {
        Some(chosen) => Ok(chosen.declaration()),
        None => formats::recognise(&head, settings),
    };
    let format = match (recognised, damage) {
        (recognised, None) => recognised?,
        (Err(_), Some(error)) => return Err(error.into()),
        // The reader meets the damage in its place, after what was readable.
        (Ok(format), Some(error)) => {
            stream = Box::new(codec::concatenate([Err(error)].into_iter()));
            format
        }
    };
    findings.description = format.description;
    let stream: &mut dyn BufRead =
        &mut io::BufReader::with_capacity(128 * 1024, head.chain(stream));
    let open = OpenLog {
        head: &head,
        stream,
        parts: &log.parts,
        companion: log.companion.as_ref(),
        settings,
        native_interval: context.native_interval,
    };
    (format.read)(open, findings)
}

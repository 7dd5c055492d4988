//! The list of log formats. Recognition, `--format` and the OpenAPI document all follow from it.

mod airflow;
mod csv;
pub(super) mod extract;
mod grid_engine;
mod jhist;
mod json;
mod native;
mod nextflow;
mod pbs;
pub(super) mod sacct;
mod spark;
mod swf;
mod unsupported;
mod yarn_apps;
mod yarn_rm;

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::error::UnreadableLog;
use super::format::{Exactness, LogFormat, Recognition};
use super::settings::ReaderSettings;
use crate::model::Source;

/// Formats are tried in this order, so one that wraps another is listed before it.
pub(super) static ALL: &[LogFormat] = &[
    extract::FORMAT,
    jhist::FORMAT,
    spark::FORMAT,
    sacct::json::FORMAT,
    yarn_apps::FORMAT,
    airflow::FORMAT,
    pbs::FORMAT,
    grid_engine::FORMAT,
    yarn_rm::WRAPPED,
    yarn_rm::STOCK,
    native::FORMAT,
    swf::FORMAT,
    json::FORMAT,
    nextflow::FORMAT,
    csv::FORMAT,
    sacct::FORMAT,
];

pub(super) fn named(name: &str) -> Option<&'static LogFormat> {
    ALL.iter().find(|format| format.name == name)
}

/// How exact the records of a source are.
pub(super) fn exactness(source: &Source) -> Exactness {
    match named(source.as_str()) {
        Some(format) => format.exactness,
        None if *source == Source::SCHEDULER => Exactness::OWN_SCHEDULER,
        None => Exactness::UNKNOWN,
    }
}

/// The format of a log that begins with `head`.
pub(super) fn recognise(
    head: &[u8],
    settings: &ReaderSettings,
) -> Result<&'static LogFormat, UnreadableLog> {
    static SIGNATURES: LazyLock<Vec<(&LogFormat, Regex)>> = LazyLock::new(|| {
        let signed = ALL.iter().filter_map(|format| match format.recognition {
            Recognition::Signature(text) => Some((format, pattern!(&format!("(?mRx-u){text}")))),
            Recognition::Resemblance(_) => None,
        });
        signed.collect()
    });
    if head.iter().all(u8::is_ascii_whitespace) {
        return Err(UnreadableLog::new("it is empty"));
    } else if head.get(257..262) == Some(b"ustar") {
        return Err(UnreadableLog::new("it is a tar archive; unpack it first"));
    }
    if let Some((format, _)) = SIGNATURES.iter().find(|(_, signature)| signature.is_match(head)) {
        return Ok(format);
    }
    if let Some(explanation) = unsupported::explain(head) {
        return Err(UnreadableLog::new(explanation));
    }
    let resembles = |format: &&LogFormat| match format.recognition {
        Recognition::Resemblance(test) => test(head, settings),
        Recognition::Signature(_) => false,
    };
    ALL.iter().find(resembles).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|format| format.name).collect();
        UnreadableLog::new(format!(
            "its format is not recognised as any of {}; a CSV needs the header \
             pipeline,run,start,end,memory_mb,vcores",
            names.join(", ")
        ))
    })
}

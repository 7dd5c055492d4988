//! One reader for each log format, and how a format is told from its first bytes.

mod csv;
mod csv_header;
mod csv_position;
pub(super) mod extract;
mod jhist;
mod json;
mod native;
mod sacct;
mod sacct_layout;
pub(super) mod spark;
mod spark_sizes;
mod swf;
pub(super) mod yarn_application;
mod yarn_rm;

use std::io::BufRead;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::findings::Findings;
use super::{Context, Input, ReadOptions, Refused};
use crate::model::Source;

/// How much of a log is looked at to recognise it. A ResourceManager starts by printing its class
/// path, which alone can take 100 KiB.
pub(super) const HEAD_BYTES: u64 = 256 * 1024;

pub(super) const AVRO_BINARY: &[u8] = b"Avro-Binary";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    /// pipeline,run,start,end,memory_mb,vcores
    Csv,
    /// What `skyline runs --json` prints
    Json,
    /// The native log of Hadoop's estimator
    Native,
    /// A ResourceManager log in the wrapping that Hadoop's estimator reads
    WrappedRm,
    /// A YARN ResourceManager log
    YarnRm,
    /// A MapReduce job history
    Jhist,
    /// A Spark event log
    Spark,
    /// The output of Slurm's sacct
    Sacct,
    /// The Standard Workload Format
    Swf,
    /// What `skyline extract` writes
    Extract,
}

/// A log that is ready to read. `stream` still begins with `head`.
pub(super) struct Opened<'a> {
    pub head: &'a [u8],
    pub stream: &'a mut dyn BufRead,
    pub conf: Option<&'a Input>,
}

static SIGNATURES: LazyLock<[(Format, Regex); 8]> = LazyLock::new(|| {
    [
        (Format::Extract, r#"\A \s* \{ \s* "skyline_extract" "#),
        (Format::Jhist, r"\A Avro-(Json|Binary)"),
        (Format::Spark, r#"^\{ .{0,400} "Event" \ ?:\ ? "(SparkListener|org\.apache|DBCEvent)"#),
        (Format::Json, r#"\A \s* \[? \s* \{ \s* "(pipeline|run|jobs|status|excluded)" \s* :"#),
        (
            Format::WrappedRm,
            r"^[^,\n]*, \d\d/\d\d/\d{4}\ \d\d:\d\d:\d\d, .* (resourcemanager|application_\d)",
        ),
        (
            Format::YarnRm,
            r"^.{0,100} \d\d[-/]\d\d[-/]\d\d . \d\d: .*
              ( (resourcemanager|rmapp|rmcontainer)\. | Container\ Transitioned
              | Assigned\ container\  | appId=application_ )",
        ),
        (Format::Native, r"^[\ \t]* \S+ ([\ \t]+\d+){4} [\ \t]+ \S+ [\ \t]+ \d+:\d+"),
        (
            Format::Swf,
            r"^;\ *(UnixStartTime|MaxProcs|MaxJobs):
            | ^[\ \t]* \d+ ([\ \t]+-?[\d.]+){17} [\ \t\r]*$",
        ),
    ]
    .map(|(format, signature)| (format, pattern!(&format!("(?mx-u){signature}"))))
});

impl Format {
    pub(super) fn recognise(head: &[u8], options: &ReadOptions) -> Result<Self, String> {
        if head.iter().all(u8::is_ascii_whitespace) {
            return Err("it is empty".into());
        } else if head.get(257..262) == Some(b"ustar") {
            return Err("it is a tar archive; unpack it first".into());
        }
        let signed = SIGNATURES.iter().find(|(_, signature)| signature.is_match(head));
        let sacct = || options.columns.is_some() || sacct_layout::resembles(head);
        match signed {
            Some((format, _)) => Ok(*format),
            None if csv_header::resembles(head) => Ok(Self::Csv),
            None if sacct() => Ok(Self::Sacct),
            None => Err(format!(
                "its format is not recognised: it is not a YARN, MapReduce, Spark, Slurm, SWF or \
                 Hadoop estimator log, nor a CSV with the header {}",
                csv_header::REQUIRED.join(",")
            )),
        }
    }

    pub(super) fn read(
        self,
        log: Opened,
        context: Context,
        findings: &mut Findings,
    ) -> Result<(), Refused> {
        match self {
            Self::Csv => csv::read(log, context.options, findings),
            Self::Json => json::read(log.stream, findings),
            Self::Native => native::read(log.stream, context.native_interval, findings),
            Self::WrappedRm => {
                yarn_rm::read(log.stream, Source::WrappedRm, context.options, findings)
            }
            Self::YarnRm => yarn_rm::read(log.stream, Source::YarnRm, context.options, findings),
            Self::Jhist => jhist::read(log, findings),
            Self::Spark => spark::read(log.stream, findings),
            Self::Sacct => sacct::read(log, context.options, findings),
            Self::Swf => swf::read(log.stream, findings),
            Self::Extract => extract::read(log.stream, context.options, findings),
        }
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Csv => "a CSV",
            Self::Json => "a JSON list of runs",
            Self::Native => "a native log",
            Self::WrappedRm => "a wrapped ResourceManager log",
            Self::YarnRm => "a ResourceManager log",
            Self::Jhist => "a MapReduce job history",
            Self::Spark => "a Spark event log",
            Self::Sacct => "sacct output",
            Self::Swf => "an SWF workload",
            Self::Extract => "an extract",
        }
    }
}

/// The first lines of a log, where a table's header may follow a title.
fn first_lines(head: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines =
        head.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).scan(0, |offset, line| {
            *offset += line.len();
            Some((*offset - line.len(), line.trim_ascii_end()))
        });
    lines.filter(|(_, line)| !line.is_empty()).take(50)
}

/// Splits one line as a spreadsheet would.
fn split(line: &[u8], delimiter: u8) -> Vec<String> {
    let mut reader =
        ::csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).from_reader(line);
    let record = reader.byte_records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect()
}

/// What a table may be delimited with.
const DELIMITERS: [u8; 4] = *b"|\t;,";

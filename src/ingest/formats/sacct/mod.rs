//! The output of Slurm's sacct, as a table or as JSON.
//!
//! A job is a gang with one container on each of its nodes. Each of its attempts has a row, and so
//! does each step (`.batch`, `.extern`, `.0`). Steps repeat their job's allocation, and add none.
//! They alone say what was used.

mod align;
mod columns;
mod jobs;
pub(super) mod json;
mod launch;
mod layout;
pub(in crate::ingest) mod row;
mod steps;
pub(in crate::ingest) mod submit_line;

use self::jobs::SacctReader;
use self::layout::SacctLayout;
use self::row::COMMAND;
use crate::ingest::cells::Cells;
use crate::ingest::collector::Findings;
use crate::ingest::error::UnreadableLog;
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::lines;
use crate::model::time::Zone;

pub(super) const FORMAT: LogFormat = LogFormat {
    record_per_attempt: true,
    ..LogFormat::new(
        "sacct",
        "sacct output",
        Recognition::Resemblance(|head, settings| {
            settings.columns.is_some() || layout::resembles(head)
        }),
        Exactness::ACCOUNTING,
        read,
    )
};

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let layout = SacctLayout::find(log.head, log.settings.columns.as_deref())?;
    let missing = layout.columns.missing().join(", ");
    if !missing.is_empty() {
        let reason = format!("this sacct output lacks {missing}; get them with: {COMMAND}");
        return Err(UnreadableLog::new(reason));
    }
    if !layout.columns.has("Start") {
        findings
            .warn("there is no Start column, so each job is taken to start when it was submitted");
    }

    let mut cells = Cells::new(log.settings, layout.delimiter());
    let zone = log.settings.timezone.clone().unwrap_or(Zone::UTC);
    let mut reader = SacctReader::new(&layout.columns, FORMAT.source(), zone);
    let mut read_row = |first_line: u64, text: &str, findings: &mut Findings| {
        let current = std::mem::replace(&mut findings.line, first_line);
        let outcome = layout
            .cells(text)
            .and_then(|row| row.map_or(Ok(()), |row| cells.offer(&row, &mut reader, findings)));
        if let Err(reason) = outcome {
            findings.skip(reason);
        }
        findings.line = current;
    };
    // A line break in a name or comment splits a row, so each is held until the next one begins.
    let (mut first_line, mut row) = (0, String::new());
    lines::each(log.stream, findings, |line, findings| {
        let line = String::from_utf8_lossy(line);
        if findings.line <= layout.header_lines {
            return Ok(());
        } else if !row.is_empty() && layout.continues(&row, &line) {
            row.push('\n');
        } else {
            read_row(first_line, &row, findings);
            first_line = findings.line;
            row.clear();
        }
        row.push_str(&line);
        Ok(())
    })?;
    read_row(first_line, &row, findings);
    cells.finish(&mut reader, findings)?;
    reader.flush(findings);
    Ok(())
}
